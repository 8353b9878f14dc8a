//! Reads the nodes that arrived after a run, and joins them to it.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::classify::Neighbour;
use crate::data::csr::Graph;
use crate::data::strings::Strings;
use crate::error::{Error, Result};
use crate::import::Kind;
use crate::import::source::Source;
use crate::input::Content;
use crate::input::Table;
use crate::math::sparse::SparseRows;
use crate::outcome::Outcome;
use crate::parallel::pieces;
use crate::progress::Progress;

pub const EDGES: Kind = Kind::Edges { directed: false };

/// Texts, numbered as they come.
#[derive(Default)]
struct Names(HashMap<Box<str>, u32>);

impl Names {
    fn number(&mut self, name: &str) -> u32 {
        self.0.get(name).copied().unwrap_or_else(|| {
            self.0.insert(name.into(), self.0.len() as u32);
            self.0.len() as u32 - 1
        })
    }

    /// The position of each name in `lists`, taken end to end.
    fn find_in(&self, lists: &[Strings], progress: &Progress) -> Result<Vec<Option<u32>>> {
        let (mut found, mut position) = (vec![None; self.0.len()], 0);
        for list in lists {
            let reader = list.open()?;
            for piece in pieces(0..list.len, 4096) {
                progress.check()?;
                reader.visit(piece, |text| {
                    self.0
                        .get(text)
                        .into_iter()
                        .for_each(|&number| found[number as usize] = Some(position));
                    position += 1;
                })?;
            }
        }
        Ok(found)
    }
}

/// What the files say, under provisional numbers.
#[derive(Default)]
pub struct Records {
    nodes: Names,
    keys: Names,
    /// For each node with content: its latest batch, and its cells there.
    content: BTreeMap<u32, (usize, Vec<(u32, f32)>)>,
    edges: HashMap<(u32, u32), f32>,
}

/// The nodes to score, in the order of their ids.
#[derive(Default)]
pub struct NewNodes {
    pub ids: Vec<String>,
    /// Each one's node in the run, if it has one.
    pub known: Vec<Option<u32>>,
    pub features: SparseRows,
    pub links: Vec<Vec<(Neighbour, f32)>>,
}

impl Records {
    pub fn read(sources: &[Source], progress: &Progress) -> Result<Self> {
        let mut all = Self::default();
        for (batch, source) in sources.iter().enumerate() {
            if let Some(table) = [Table::Edges, Table::Features]
                .into_iter()
                .find(|&table| source.dataset.is_positional(table))
            {
                let message =
                    "the rows of a matrix need ids to be told from the run's nodes: give `ids`";
                return Err(Error::in_file(&source.dataset.files(table)[0], message));
            }
            source.read(Kind::Content, |record| {
                let (latest, cells) = all.content.entry(all.nodes.number(record.node)).or_default();
                if std::mem::replace(latest, batch) != batch {
                    cells.clear();
                }
                cells.extend(
                    (!record.key.is_empty()).then(|| (all.keys.number(record.key), record.value)),
                );
                progress.check()
            })?;
            let mut edges = HashMap::default();
            let readings = source.read(EDGES, |record| {
                let from = all.nodes.number(record.node);
                let to = if record.key.is_empty() { from } else { all.nodes.number(record.key) };
                if from != to && record.value > 0.0 {
                    *edges.entry((from.min(to), from.max(to))).or_default() += record.value;
                }
                progress.check()
            })?;
            let is_weighted = readings.iter().any(|reading| reading.weighted);
            all.edges.extend(
                edges
                    .into_iter()
                    .map(|(ends, weight)| (ends, if is_weighted { weight } else { 1.0 })),
            );
        }
        Ok(all)
    }

    /// The run's column of each feature. Files about other features would give nonsense.
    fn columns(&self, run: &Outcome, progress: &Progress) -> Result<Vec<Option<u32>>> {
        let columns = self.keys.find_in(run.vocabulary.as_slice(), progress)?;
        let cells = || self.content.values().flat_map(|(_, cells)| cells);
        let matched = cells().filter(|(key, _)| columns[*key as usize].is_some()).count();
        let Some(vocabulary) = run.vocabulary.as_ref().filter(|_| 20 * matched < cells().count())
        else {
            return Ok(columns);
        };
        let example = self.keys.0.keys().min().map_or("", |key| key.trim());
        Err(Error::invalid(format!(
            "hardly any of the new content is known to the run: it has {example:?}, where the run has {:?}; the run read {}",
            vocabulary.open()?.get(0)?.trim(),
            match run.content {
                Content::Features => "`features`",
                Content::Text => "`text`",
                Content::Both => "`features` and `text`",
            },
        )))
    }

    /// For each node, the other ends and the weights of its edges that the run does not have.
    fn new_links(
        &mut self,
        graph: Option<&Graph>,
        known: &[Option<u32>],
        progress: &Progress,
    ) -> Result<Vec<Vec<(usize, f32)>>> {
        let mut edges: Vec<_> = self.edges.drain().collect();
        edges.sort_unstable_by_key(|&(ends, _)| ends);
        let mut links = vec![Vec::new(); known.len()];
        for from_one in edges.chunk_by(|a, b| a.0.0 == b.0.0) {
            progress.check()?;
            let from = from_one[0].0.0 as usize;
            let has_known_end = from_one.iter().any(|&((_, to), _)| known[to as usize].is_some());
            let old = old_links(graph, known[from].filter(|_| has_known_end))?;
            for &((_, to), weight) in from_one {
                let to = to as usize;
                let is_old =
                    |end| old.binary_search_by_key(&Neighbour::Old(end), |link| link.0).is_ok();
                if known[to].is_some_and(is_old) {
                    continue;
                }
                links[from].push((to, weight));
                links[to].push((from, weight));
            }
        }
        Ok(links)
    }

    /// The nodes to score are the unknown ones, and known ones with new content or a new edge to
    /// another known one.
    pub fn join(mut self, run: &Outcome, progress: &Progress) -> Result<NewNodes> {
        let (known, columns) =
            (self.nodes.find_in(&run.ids.0, progress)?, self.columns(run, progress)?);
        let graph = run.embeddings.graph.as_ref();
        let links = self.new_links(graph, &known, progress)?;
        let is_scored = |at: u32| {
            known[at as usize].is_none()
                || self.content.contains_key(&at)
                || links[at as usize].iter().any(|&(other, _)| known[other].is_some())
        };

        let mut scored: Vec<_> =
            self.nodes.0.into_iter().filter(|&(_, at)| is_scored(at)).collect();
        scored.sort_unstable();
        let mut position = vec![0; known.len()];
        (0..).zip(&scored).for_each(|(place, &(_, at))| position[at as usize] = place);
        let stored =
            run.embeddings.content.as_ref().map(|content| content.features.open()).transpose()?;
        let mut new_nodes = NewNodes::default();
        for (id, at) in scored {
            progress.check()?;
            let node = known[at as usize];
            match (self.content.remove(&at), node.zip(stored.as_ref())) {
                (None, Some((node, stored))) => {
                    new_nodes.features.push_row(stored.select([node])?.row(0))
                }
                (content, _) => {
                    push_cells(&mut new_nodes.features, content.unwrap_or_default().1, &columns)
                }
            }
            let end =
                |other: usize| known[other].map_or(Neighbour::New(position[other]), Neighbour::Old);
            let mut own = old_links(graph, node)?;
            own.extend(links[at as usize].iter().map(|&(other, weight)| (end(other), weight)));
            own.sort_unstable_by_key(|link| link.0);
            new_nodes.links.push(own);
            new_nodes.ids.push(id.into());
            new_nodes.known.push(node);
        }
        Ok(new_nodes)
    }
}

/// Adds a row of the cells that the run has columns for. Repeated ones add up.
fn push_cells(rows: &mut SparseRows, cells: Vec<(u32, f32)>, columns: &[Option<u32>]) {
    let mut cells: Vec<_> = cells
        .into_iter()
        .filter_map(|(key, value)| Some((columns[key as usize]?, value)))
        .collect();
    cells.sort_by_key(|cell| cell.0);
    for same in cells.chunk_by(|a, b| a.0 == b.0) {
        rows.push(same[0].0, same.iter().map(|cell| cell.1).sum());
    }
    rows.end_row();
}

/// The links that `node` had in the run, ascending.
fn old_links(graph: Option<&Graph>, node: Option<u32>) -> Result<Vec<(Neighbour, f32)>> {
    let Some((graph, node)) =
        graph.zip(node).filter(|(graph, node)| (*node as usize) < graph.shape.nodes)
    else {
        return Ok(Vec::new());
    };
    let csr = graph.open()?;
    let arcs = csr.rows().arcs(node);
    Ok(arcs
        .targets
        .iter()
        .enumerate()
        .map(|(at, &target)| (Neighbour::Old(target), arcs.weight(at) as f32))
        .collect())
}

//! Recommends references: gathers candidates for a query, and ranks them with the learned scorer.
//!
//! The scorer learns from the graph itself. One reference of a node is hidden, and it must be told
//! from the node's other candidates. The structure vectors have seen that edge, so they are unused.

use std::ops::Range;
use std::path::Path;

use super::features::{Describer, PairFeatures, thread_bytes};
use super::paths::Paths;
use super::query::Query;
use super::reader::{Direction, LinkInputs, LinkReader};
use super::scorer::{FEWEST_EXAMPLES, PairScorer};
use crate::budget::{MIB, require};
use crate::error::Result;
use crate::math::random::{Permutation, Random};
use crate::math::vector::{set_length, sigmoid};
use crate::parallel::map_few_in_order;
use crate::progress::Progress;
use crate::similar::{Finder, Match, sample};

/// The candidates that paths give, unless more are asked for.
const PATH_CANDIDATES: usize = 100;
/// The nodes with the nearest content. They are candidates, and so are their references.
const SIMILAR: usize = 16;
/// They are a few candidates among many, so an index may miss some.
const SIMILAR_RECALL: f64 = 0.7;
/// The much-cited nodes that fill a short list of candidates, and the sample that they come from.
const POPULAR: usize = 1024;
const POPULAR_SAMPLE: usize = 20_000;

/// The content of every node is compared with that of each training query. Past so many
/// multiplications, fewer references are hidden, down to the fewest.
const MOST_PRODUCTS: usize = 200_000_000_000;
const FEWEST_HIDDEN: usize = 1000;
/// One in so many of the other candidates is learned from.
const NEGATIVE_STEP: usize = 4;
/// A node with fewer references is less often chosen: it says little about what else it cites.
const TYPICAL_REFERENCES: usize = 6;
const MEMBERS: u64 = 2;

/// A paper that is not in the graph.
pub struct Manuscript {
    /// Its references, ascending.
    pub references: Vec<u32>,
    /// Its content vector; empty if it has none.
    pub content: Vec<f32>,
    /// Without one, it is as new as the newest node.
    pub year: Option<i16>,
}

/// Ranks the nodes that a node may cite.
pub struct Recommender<'a> {
    pub(super) reader: LinkReader,
    scorer: PairScorer,
    /// The most cited first.
    popular: Vec<u32>,
    k: usize,
    /// The memory for training, and later for the search of similar content.
    room: usize,
    /// How many threads may work.
    at_once: usize,
    progress: &'a Progress,
}

impl<'a> Recommender<'a> {
    /// The most references that are hidden, to be learned from.
    pub const HIDDEN: usize = 8000;

    fn thread_bytes(inputs: &LinkInputs, k: usize) -> usize {
        thread_bytes(inputs) + 4 * size_of::<PairFeatures>() * k.min(inputs.nodes)
    }

    /// The memory that recommending `k` nodes to so many `queries` can't do without.
    pub fn least_memory(inputs: &LinkInputs, k: usize, queries: usize) -> usize {
        let index =
            inputs.content.as_ref().map_or(0, |_| Finder::index_memory(queries, inputs.nodes));
        inputs.least_memory() + Self::thread_bytes(inputs, k) + (8 * MIB).max(2 * MIB + index)
    }

    /// Learns from the graph, to recommend `k` nodes to each of so many `queries`.
    pub fn fit(
        inputs: &LinkInputs,
        k: usize,
        queries: usize,
        working: usize,
        progress: &'a Progress,
    ) -> Result<Self> {
        let least = Self::least_memory(inputs, k, queries);
        require("recommending", least, working)?;
        // What is spare goes half to the reader, an eighth to more threads, and the rest to `room`.
        let spare = working - least;
        let reader = inputs.open(inputs.least_memory() + spare / 2)?;
        let thread_bytes = Self::thread_bytes(inputs, k);
        let at_once = 1 + (spare / 8).max(spare.min(2 * thread_bytes) / 2) / thread_bytes;
        let room = working - reader.bytes - at_once * thread_bytes;
        let popular = popular_nodes(&reader)?;
        let scorer = PairScorer::default();
        let k = k.min(inputs.nodes);
        let mut recommender = Self { reader, scorer, popular, k, room, at_once, progress };
        recommender.scorer = recommender.train()?;
        Ok(recommender)
    }

    /// Whether the graph had enough references to learn from.
    pub fn is_trained(&self) -> bool {
        self.scorer.is_trained()
    }

    /// Nodes and one reference of each, ascending. A small graph gives several of one node.
    fn choose_hidden(&self, count: usize) -> Result<Vec<(u32, u32)>> {
        let order = Permutation::new(self.reader.nodes, &[0]);
        let mut random = Random::new(&[0]);
        let mut hidden = Vec::new();
        for turn in 0..(TYPICAL_REFERENCES * self.reader.nodes).min(100 * count) {
            let node = order.at(turn % self.reader.nodes) as u32;
            let references = self.reader.graph.links(node)?.references();
            let place = random.below(references.len().max(TYPICAL_REFERENCES));
            hidden.extend(references.get(place).map(|&reference| (node, reference)));
            if hidden.len() == count {
                break;
            }
        }
        hidden.sort_unstable();
        hidden.dedup();
        Ok(hidden)
    }

    fn train(&self) -> Result<PairScorer> {
        let pairs_each = 1 + (PATH_CANDIDATES + SIMILAR).div_ceil(NEGATIVE_STEP);
        let fitting = (self.room - PairScorer::FIT_BYTES) / PairScorer::PAIR_BYTES / pairs_each;
        let scanned =
            self.reader.content.as_ref().map_or(1, |content| content.nodes * content.width());
        let affordable = (MOST_PRODUCTS / scanned).clamp(FEWEST_HIDDEN, Self::HIDDEN);
        let hidden = self.choose_hidden(affordable.min(fitting))?;
        let nodes = Vec::from_iter(hidden.iter().map(|&(node, _)| node));
        let examples = |place: usize, query: Query, paths: &mut Paths| {
            let reference = hidden[place].1;
            let query = query.hiding(reference);
            let describer = Describer::new(&query, paths)?;
            let mut candidates = self.candidates(&query, describer.paths, PATH_CANDIDATES);
            let Ok(found) = candidates.binary_search(&reference) else { return Ok(Vec::new()) };
            candidates.remove(found);
            Random::new(&[place as u64]).shuffle(&mut candidates);
            let chosen =
                [reference].into_iter().chain(candidates.into_iter().step_by(NEGATIVE_STEP));
            chosen.map(|node| describer.features(node)).collect()
        };
        let mut pairs = Vec::with_capacity(pairs_each * hidden.len());
        let mut is_edge = Vec::new();
        let finder = self.finder(self.room / 2)?;
        self.map_queries(&nodes, finder, examples, |_, examples: Vec<PairFeatures>| {
            is_edge.extend((0..examples.len()).map(|place| place == 0));
            pairs.extend(examples);
            Ok(())
        })?;
        let edges = is_edge.iter().filter(|&&is_edge| is_edge).count();
        if edges.min(pairs.len() - edges) < FEWEST_EXAMPLES {
            return Ok(PairScorer::default());
        }
        PairScorer::fit(&pairs, &is_edge, MEMBERS, 0, self.progress)
    }

    fn finder(&self, working: usize) -> Result<Option<Finder<'_>>> {
        let content = self.reader.content.as_ref();
        content
            .map(|content| Finder::new(content, SIMILAR, None, working, self.progress))
            .transpose()
    }

    /// Maps the query of each of `nodes`, with its place among them, and consumes them in order.
    fn map_queries<T: Send>(
        &self,
        nodes: &[u32],
        finder: Option<Finder>,
        map: impl Fn(usize, Query, &mut Paths) -> Result<T> + Sync,
        mut consume: impl FnMut(u32, T) -> Result<()> + Send,
    ) -> Result<()> {
        let mut first = 0;
        let mut map_batch = |batch: &[u32], similar: Vec<Vec<Match>>| {
            let map_tile = |tile: Range<usize>| -> Result<Vec<(u32, T)>> {
                self.progress.advance(tile.len() as u64)?;
                let mut paths = Paths::default();
                let results = tile.map(|at| {
                    let similar = similar.get(at).map_or(&[][..], Vec::as_slice);
                    let query = Query::of_node(&self.reader, batch[at], similar)?;
                    Ok((batch[at], map(first + at, query, &mut paths)?))
                });
                results.collect()
            };
            let step = (4096 / self.k).clamp(1, 32);
            map_few_in_order(0..batch.len(), step, self.at_once, map_tile, |tile| {
                tile.into_iter().try_for_each(|(node, result)| consume(node, result))
            })?;
            first += batch.len();
            Ok(())
        };
        match finder {
            Some(finder) => finder.batches(nodes, map_batch),
            None => map_batch(nodes, Vec::new()),
        }
    }

    /// About `count` nodes that `query` may cite, ascending.
    fn candidates(&self, query: &Query, paths: &Paths, count: usize) -> Vec<u32> {
        let mut candidates = Vec::from_iter(paths.candidates(query, count));
        let lacking = count - candidates.len();
        let popular = self.popular.iter().copied().filter(|&node| query.may_cite(node));
        candidates.extend(popular.take(lacking.min(self.k.max(SIMILAR))));
        let similar = query.similar.iter().map(|similar| similar.node);
        candidates.extend(similar.filter(|&node| query.may_cite(node)));
        candidates.sort_unstable();
        candidates.dedup();
        candidates
    }

    /// The best `k`. A score is the chance that the node is the missing reference, if one of the
    /// candidates is.
    fn rank(&self, query: &Query, paths: &mut Paths) -> Result<Vec<Match>> {
        let describer = Describer::new(query, paths)?;
        let candidates = self.candidates(query, describer.paths, PATH_CANDIDATES.max(2 * self.k));
        let pairs = candidates.iter().map(|&node| describer.features(node));
        let odds = self.scorer.scores(&pairs.collect::<Result<Vec<_>>>()?);
        let mut ranked = Vec::from_iter(
            candidates.into_iter().zip(odds).map(|(node, score)| Match { node, score }),
        );
        ranked.sort_unstable();
        ranked.truncate(self.k);
        // Learning from a sample of the wrong candidates multiplied the odds.
        let inflation = (NEGATIVE_STEP as f32).ln();
        ranked.iter_mut().for_each(|ranked| ranked.score = sigmoid(ranked.score - inflation));
        Ok(ranked)
    }

    /// Gives `found` each of `nodes` in turn with its recommendations, the best first. An index of
    /// the content may be kept in `scratch` meanwhile.
    pub fn recommend(
        &self,
        nodes: &[u32],
        scratch: &Path,
        found: impl FnMut(u32, Vec<Match>) -> Result<()> + Send,
    ) -> Result<()> {
        let mut finder = self.finder(self.room)?;
        if let Some(finder) = &mut finder
            && Finder::index_memory(nodes.len(), self.reader.nodes) > 0
        {
            finder.build_index(nodes, SIMILAR_RECALL, scratch)?;
        }
        self.progress.set_done(0);
        self.map_queries(nodes, finder, |_, query, paths| self.rank(&query, paths), found)
    }

    /// The recommendations for `manuscript`, the best first.
    pub fn recommend_to(&self, manuscript: Manuscript) -> Result<Vec<Match>> {
        let Manuscript { references, mut content, year } = manuscript;
        content.resize(self.reader.content.as_ref().map_or(0, |content| content.width()), 0.0);
        set_length(&mut content, 1.0);
        let similar = self.finder(self.room)?.map(|finder| finder.nearest_to(&content));
        let similar = similar.transpose()?.unwrap_or_default();
        let year = year.unwrap_or_else(|| self.reader.last_year());
        let query = Query::of_manuscript(&self.reader, references, year, content, &similar);
        self.rank(&query, &mut Paths::default())
    }
}

/// The nodes that a sample of all cites most often, the most cited first.
fn popular_nodes(reader: &LinkReader) -> Result<Vec<u32>> {
    let mut cited = Vec::new();
    for node in sample(reader.nodes, POPULAR_SAMPLE, 0) {
        reader
            .graph
            .links(node)?
            .visit(Direction::References, 16, |reference| cited.push(reference));
    }
    cited.sort_unstable();
    let counted =
        cited.chunk_by(u32::eq).map(|run| Match { node: run[0], score: run.len() as f32 });
    let mut counted = Vec::from_iter(counted);
    counted.sort_unstable();
    Ok(counted.iter().take(POPULAR).map(|cited| cited.node).collect())
}

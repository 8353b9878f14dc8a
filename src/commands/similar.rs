//! The command `similar`: the nearest nodes, with their titles and labels.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use super::finished::Finished;
use crate::budget::require;
use crate::data::ids::IdsReader;
use crate::data::labels::Labelled;
use crate::data::predictions::PredictionsReader;
use crate::error::{Error, Result};
use crate::input::visit_ids;
use crate::outcome::{Model, Outcome};
use crate::progress::Progress;
use crate::similar::{Match, Search, nearest};

/// What a listed node takes, with its title and labels, and as text.
const LISTED_BYTES: usize = 1024;

/// The nodes to search from.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
#[group(required = true)]
pub struct Queries {
    /// The ids of nodes
    #[arg(value_name = "NODE")]
    pub nodes: Vec<String>,
    /// A file of more ids, one a line
    #[arg(long, value_name = "FILE")]
    pub nodes_from: Option<PathBuf>,
}

/// A node as people know it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Node {
    /// Its id.
    pub node: String,
    /// The beginning of its text, if it has any.
    pub title: Option<String>,
    /// Its training labels if it has any, and otherwise its predicted ones.
    pub labels: Vec<String>,
    /// Whether the labels are predicted.
    pub predicted: bool,
}

/// A node near another: one row of the result.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Near {
    /// The id that was asked about.
    pub query: String,
    /// The node.
    #[serde(flatten)]
    pub node: Node,
    /// The cosine of the two vectors.
    pub similarity: f32,
}

/// A node and its nearest.
#[derive(Clone, Debug, Serialize)]
pub struct Similar {
    /// The node that was asked about.
    pub query: Node,
    /// The nearest first; none if its vector is zero.
    pub nearest: Vec<Near>,
}

/// What a run knows of its nodes besides their vectors.
struct NodeLookup<'a> {
    run: &'a Outcome,
    ids: IdsReader<'a>,
    labels: Option<(Labelled, PredictionsReader)>,
}

impl<'a> NodeLookup<'a> {
    fn open(run: &'a Outcome) -> Result<Self> {
        let labels = run.model.as_ref().map(|model| -> Result<_> {
            Ok((model.train.load()?, model.classified.predictions.open()?))
        });
        Ok(Self { run, ids: run.ids.open()?, labels: labels.transpose()? })
    }

    fn find(&self, queries: &Queries, progress: &Progress) -> Result<Vec<u32>> {
        let unknown = |id: &str| format!("the run has no node {id:?}");
        let find = |id: &String| self.ids.find(id)?.ok_or_else(|| Error::Invalid(unknown(id)));
        let mut nodes: Vec<u32> = queries.nodes.iter().map(find).collect::<Result<_>>()?;
        if let Some(path) = &queries.nodes_from {
            visit_ids(path, |id, line| {
                let missing = || Error::at_line(path, line, unknown(id));
                nodes.push(self.ids.find(id)?.ok_or_else(missing)?);
                progress.check()
            })?;
        }
        Ok(nodes)
    }

    fn labels(&self, node: u32) -> Result<(Vec<String>, bool)> {
        let Some((train, predictions)) = &self.labels else { return Ok(<_>::default()) };
        let name = |class: u32| train.names[class as usize].clone();
        if let Some(classes) = train.classes_of(node) {
            return Ok((classes.iter().copied().map(name).collect(), false));
        }
        let rankings = predictions.select(&[node])?;
        Ok((rankings.chosen(0).map(|candidate| name(candidate.class)).collect(), true))
    }

    fn list(&self, query: u32, matches: &[Match]) -> Result<Similar> {
        let query = self.describe(query)?;
        let near = |&Match { node, similarity }: &Match| {
            Ok(Near { query: query.node.clone(), node: self.describe(node)?, similarity })
        };
        Ok(Similar { nearest: matches.iter().map(near).collect::<Result<_>>()?, query })
    }

    fn describe(&self, node: u32) -> Result<Node> {
        let title = self.run.titles.as_ref().map(|titles| titles.get(node)).transpose()?;
        let (labels, predicted) = self.labels(node)?;
        Ok(Node {
            node: self.ids.get(node)?,
            title: title.filter(|it| !it.is_empty()),
            labels,
            predicted,
        })
    }
}

impl Finished {
    /// Gives `found` each of `queries` in turn with its nearest nodes, by an exact scan. An unknown
    /// id is refused before any is answered.
    pub fn similar(
        &self,
        queries: &Queries,
        search: Search,
        mut found: impl FnMut(Similar) -> Result<()> + Send,
    ) -> Result<()> {
        self.require_vectors()?;
        self.resources.run(|budget| {
            let (run, model) = (&self.outcome, self.outcome.model.as_ref());
            let graph = run.embeddings.graph.as_ref().filter(|_| search.unlinked);
            let labels = model.map(Model::label_files);
            self.verify(&(
                &run.ids,
                &run.titles,
                search.by.matrices(&run.embeddings)?,
                graph,
                labels,
            ))?;
            let label_bytes = model.map_or(0, |model| model.train.bytes());
            let held = label_bytes + LISTED_BYTES * search.k.min(run.ids.count());
            let room_beside = |held: usize| {
                require("the search", held + search.least_memory(&run.embeddings), budget.working())
                    .map(|()| budget.working() - held)
            };
            room_beside(held)?;
            let lookup = NodeLookup::open(run)?;
            let nodes = lookup.find(queries, &self.progress)?;
            let room = room_beside(held + 4 * nodes.len())?;
            let answer = |query, matches: &[Match]| found(lookup.list(query, matches)?);
            nearest(&run.embeddings, &nodes, search, room, &self.progress, answer)
        })
    }
}

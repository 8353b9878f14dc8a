//! Finds the nodes that the user asked about, and shows nodes with their titles and labels.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use crate::data::ids::IdsReader;
use crate::data::labels::Labelled;
use crate::data::predictions::PredictionsReader;
use crate::error::{Error, Result};
use crate::input::visit_ids;
use crate::outcome::Outcome;
use crate::progress::Progress;

/// The unknown ids that are named one by one.
const NAMED_UNKNOWN: usize = 20;

/// What to search from.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Queries {
    /// The ids of nodes
    #[arg(value_name = "NODE")]
    pub nodes: Vec<String>,
    /// A file of more ids, one a line
    #[arg(long, value_name = "FILE")]
    pub nodes_from: Option<PathBuf>,
    /// Every node
    #[arg(long, conflicts_with_all = ["nodes", "nodes_from"])]
    pub all: bool,
    /// A text, such as a title or a few words
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["nodes", "nodes_from", "all"])]
    pub query: Option<String>,
}

/// What a search did.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Searched {
    /// The queries that were answered.
    pub queries: usize,
    /// The ids that the run does not have, and that were skipped.
    pub unknown_ids: usize,
    /// If an approximate index was used: the share of the true nearest nodes that it finds, as
    /// measured on a sample of the queries.
    pub recall: Option<f64>,
    /// What the user should know, such as the first of the unknown ids.
    pub warnings: Vec<String>,
}

/// The nodes with these `ids` and those in the `file`, in order. Unknown ids are reported in
/// `searched`, and are an error only if no id is known.
pub fn find_nodes(
    run: &Outcome,
    ids: &[String],
    file: Option<&PathBuf>,
    searched: &mut Searched,
    progress: &Progress,
) -> Result<Vec<u32>> {
    let reader = run.ids.open()?;
    let mut nodes = Vec::new();
    let mut unknown = Vec::new();
    let mut find = |id: &str, place: Option<(&PathBuf, u64)>| {
        let found = reader.find(id)?;
        nodes.extend(found);
        searched.unknown_ids += usize::from(found.is_none());
        if found.is_none() && unknown.len() < NAMED_UNKNOWN {
            let message = format!("the run has no node {id:?}");
            unknown.push(match place {
                Some((path, line)) => Error::at_line(path, line, message),
                None => Error::Invalid(message),
            });
        }
        progress.check()
    };
    ids.iter().try_for_each(|id| find(id, None))?;
    if let Some(path) = file {
        visit_ids(path, |id, line| find(id, Some((path, line))))?;
    }
    if nodes.is_empty() && !unknown.is_empty() {
        return Err(unknown.swap_remove(0));
    }
    searched.warnings.extend(unknown.iter().map(|error| format!("{error}; it is skipped")));
    let unnamed = searched.unknown_ids - unknown.len();
    searched.warnings.extend((unnamed > 0).then(|| format!("so are {unnamed} more unknown ids")));
    Ok(nodes)
}

impl Queries {
    /// Whether it asks for any node of the run.
    pub(crate) fn has_nodes(&self) -> bool {
        self.all || self.nodes_from.is_some() || !self.nodes.is_empty()
    }

    /// The nodes that it asks for.
    pub(crate) fn find(
        &self,
        run: &Outcome,
        searched: &mut Searched,
        progress: &Progress,
    ) -> Result<Vec<u32>> {
        let nodes = match self.all {
            true => (0..run.ids.count() as u32).collect(),
            false => find_nodes(run, &self.nodes, self.nodes_from.as_ref(), searched, progress)?,
        };
        searched.queries = nodes.len();
        Ok(nodes)
    }
}

/// A node as people know it.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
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

/// What a run knows of its nodes besides their vectors.
pub struct NodeLookup<'a> {
    run: &'a Outcome,
    ids: IdsReader<'a>,
    labels: Option<(Labelled, PredictionsReader)>,
}

impl<'a> NodeLookup<'a> {
    /// The memory of one that shows `k` nodes at a time, with their titles and labels and as text.
    pub fn bytes(run: &Outcome, k: usize) -> usize {
        run.model.as_ref().map_or(0, |model| model.train.bytes()) + 1024 * k.min(run.ids.count())
    }

    pub fn open(run: &'a Outcome) -> Result<Self> {
        let labels = run.model.as_ref().map(|model| -> Result<_> {
            Ok((model.train.load()?, model.classified.predictions.open()?))
        });
        Ok(Self { run, ids: run.ids.open()?, labels: labels.transpose()? })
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

    pub fn describe(&self, node: u32) -> Result<Node> {
        let title = self.run.titles.as_ref().map(|titles| titles.get(node)).transpose()?;
        let title = title.filter(|title| !title.is_empty());
        let (labels, predicted) = self.labels(node)?;
        Ok(Node { node: self.ids.get(node)?, title, labels, predicted })
    }
}

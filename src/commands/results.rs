//! A finished run's ids, vectors, predictions and neighbours, as plain values.

use std::ops::Range;

use super::finished::Finished;
use super::similar::{Near, Queries};
use crate::data::predictions::Candidate;
use crate::error::{Error, Result};
use crate::similar::Search;

/// A label that a node is given.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    /// The class's name.
    pub label: String,
    /// How likely it is.
    pub probability: f32,
}

/// Nodes are numbered as in nodes.parquet. A range of them is read at once, so take a large run in
/// pieces.
///
/// ```
/// # use djcane::generate::Synthetic;
/// use djcane::pipeline::{Finished, Job, Settings, Until};
///
/// # let folder = tempfile::tempdir()?;
/// # let [data, out] = ["data", "run"].map(|name| folder.path().join(name));
/// # Synthetic { nodes: 300, edges: 1500, ..Default::default() }.write(&data, &Default::default())?;
/// let mut settings = Settings::default();
/// settings.inputs.edges = vec![data.join("edges.csv")];
/// settings.inputs.labels = vec![data.join("labels.csv")];
/// Job::new(settings, &out).run(Until::Run)?;
///
/// let run = Finished::open(&out)?;
/// assert_eq!(run.nodes(), 300);
/// let node = run.find("P7")?.expect("the graph has it");
/// assert_eq!(run.ids(node..node + 1)?, ["P7"]);
/// assert_eq!(run.vectors(node..node + 1)?[0].len(), 128);
/// assert!(run.predictions(node..node + 1)?[0][0].label.starts_with("topic-"));
/// assert_eq!(run.neighbours("P7", 5)?.len(), 5);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl Finished {
    /// The number of nodes.
    pub fn nodes(&self) -> usize {
        self.outcome.ids.count()
    }

    fn check_range(&self, nodes: &Range<usize>) -> Result<()> {
        if nodes.start > nodes.end || nodes.end > self.nodes() {
            let count = self.nodes();
            return Err(Error::invalid(format!("the run has {count} nodes, not {nodes:?}")));
        }
        Ok(())
    }

    /// The number of the node that has this id.
    pub fn find(&self, id: &str) -> Result<Option<usize>> {
        self.verify(&self.outcome.ids)?;
        Ok(self.outcome.ids.open()?.find(id)?.map(|node| node as usize))
    }

    /// The ids of `nodes`.
    pub fn ids(&self, nodes: Range<usize>) -> Result<Vec<String>> {
        self.check_range(&nodes)?;
        self.verify(&self.outcome.ids)?;
        let mut ids = Vec::with_capacity(nodes.len());
        self.outcome.ids.open()?.visit(nodes, |id| ids.push(id.to_owned()))?;
        Ok(ids)
    }

    /// The vectors of `nodes`, as in embeddings.parquet. In a packed run, each call encodes all
    /// content again.
    pub fn vectors(&self, nodes: Range<usize>) -> Result<Vec<Vec<f32>>> {
        self.require_vectors()?;
        self.check_range(&nodes)?;
        let run = self.unpacked()?;
        let vectors = run.outcome.embeddings.concatenated();
        run.verify(&vectors)?;
        let rows = vectors.open()?.select(&Vec::from_iter(nodes.start as u32..nodes.end as u32))?;
        Ok(rows.outer_iter().map(|row| row.to_vec()).collect())
    }

    /// The labels of `nodes`, as in predictions.parquet: one for each, unless a node may have
    /// several. The likeliest comes first.
    pub fn predictions(&self, nodes: Range<usize>) -> Result<Vec<Vec<Prediction>>> {
        self.check_range(&nodes)?;
        let no_model = || Error::in_file(self.path(), "this run has no classifier");
        let model = self.outcome.model.as_ref().ok_or_else(no_model)?;
        self.verify(&model.label_files())?;
        let names = model.train.load()?.names;
        let rankings = model.classified.predictions.open()?.rows(nodes)?;
        let named = |Candidate { class, probability }| Prediction {
            label: names[class as usize].clone(),
            probability,
        };
        Ok((0..rankings.nodes()).map(|at| rankings.chosen(at).map(named).collect()).collect())
    }

    /// The `k` nodes that are most like the one with this id, the nearest first.
    pub fn neighbours(&self, id: &str, k: usize) -> Result<Vec<Near>> {
        let queries = Queries { nodes: vec![id.into()], ..Queries::default() };
        let mut nearest = Vec::new();
        self.similar(&queries, Search { k, ..Search::default() }, |similar| {
            nearest = similar.nearest;
            Ok(())
        })?;
        Ok(nearest)
    }
}

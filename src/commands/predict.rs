//! The command `predict`: labels and vectors for nodes that arrived after a run.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_schema::Schema;
use ndarray::{Array2, Axis};
use schemars::JsonSchema;
use serde::Serialize;

use super::finished::Finished;
use crate::budget::{self, MIB};
use crate::classify::{self, Arrivals, neighbour_means};
use crate::data::predictions::{Rankings, rank};
use crate::error::{Error, Result};
use crate::export::node_table::{self, LabelColumns, vector_column};
use crate::export::{TableFormat, TableWriter};
use crate::import::Kind;
use crate::import::census::{Census, Distinct};
use crate::import::source::Source;
use crate::input::{Inputs, Table};
use crate::update::batches::batches;
use crate::update::new_nodes::{EDGES, NewNodes, Records};

const NO_NEWCOMERS: &str =
    "there is nothing to predict: give new nodes in a folder, `edges`, `features` or `text`";

/// What `predict` found.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Predicted {
    /// The nodes that were scored.
    pub nodes: usize,
    /// Those among them that the run already had.
    pub known_nodes: usize,
    /// Those with no content and no link that the run knows. They get the likeliest class overall.
    pub nodes_without_evidence: usize,
    /// `node`, `label`, `probability` and `vector`; without a model, only `node` and `vector`.
    #[serde(skip)]
    pub table: RecordBatch,
}

/// The schema of a [`Predicted::table`].
pub fn schema(has_model: bool, width: usize) -> Schema {
    node_table::schema(has_model, Some(width))
}

impl Finished {
    /// The newcomers are held in memory, all at once, since they may link to each other.
    fn require_room(&self, sources: &[Source], working: usize) -> Result<()> {
        let (mut distinct, mut bytes, mut nodes) = (Distinct::default(), 4 * MIB, 0);
        for (source, kind) in
            sources.iter().flat_map(|source| [(source, Kind::Content), (source, EDGES)])
        {
            let census = Census::take(source, kind, &mut distinct, &self.progress)?;
            bytes += census.records * if kind == EDGES { 128 } else { 24 }
                + census.keys * (census.key_bytes + 80);
            nodes = census.nodes;
        }
        let (embeddings, model) = (&self.outcome.embeddings, self.outcome.model.as_ref());
        let vectors = 4 * nodes * embeddings.concatenated().width();
        let scoring = model
            .map_or(0, |model| 2 * model.train.bytes() + model.classified.extending_bytes(nodes));
        // The vectors exist twice while they are scored, and five times while they are written.
        bytes += 400 * nodes + (2 * vectors + scoring).max(5 * vectors);
        bytes += embeddings.content.as_ref().map_or(0, |content| content.encoder_bytes());
        budget::require("predicting this many nodes at once", bytes, working)
    }

    fn embed(&self, new_nodes: &mut NewNodes) -> Result<Arrivals> {
        let (embeddings, none) =
            (&self.outcome.embeddings, Array2::zeros((new_nodes.ids.len(), 0)));
        let (features, links) =
            (std::mem::take(&mut new_nodes.features), std::mem::take(&mut new_nodes.links));
        let content = embeddings
            .content
            .as_ref()
            .map_or(Ok(none.clone()), |content| content.encode(&features))?;
        let mut structure = none;
        if let Some(stored) = &embeddings.structure {
            structure = neighbour_means(stored, &links)?;
            let reader = stored.open()?;
            for (mut row, node) in structure.outer_iter_mut().zip(&new_nodes.known) {
                let own = node.map(|node| reader.select(&[node])).transpose()?;
                if let Some(own) = own.filter(|own| own.iter().any(|&value| value != 0.0)) {
                    row.assign(&own.row(0));
                }
            }
        }
        Ok(Arrivals { features, content, structure, links })
    }

    fn score(&self, mut new_nodes: NewNodes) -> Result<Predicted> {
        let (embeddings, arrivals) = (&self.outcome.embeddings, self.embed(&mut new_nodes)?);
        let parts = [arrivals.structure.view(), arrivals.content.view()]
            .into_iter()
            .filter(|part| part.ncols() > 0);
        let vectors = embeddings.concatenated().join(new_nodes.ids.len(), parts);
        let (positions, labels) = match &self.outcome.model {
            Some(model) => {
                let probabilities =
                    classify::extend(&model.classified, embeddings, &model.train, &arrivals)?;
                let predictions = &model.classified.predictions;
                let rankings = Rankings {
                    ranked: rank(probabilities.view(), predictions.kept()),
                    threshold: predictions.threshold,
                };
                let names = model.train.load()?.names;
                let (positions, labels) =
                    LabelColumns::new(predictions, &names, None)?.of(&rankings);
                (positions, labels.to_vec())
            }
            None => ((0..new_nodes.ids.len()).collect(), Vec::new()),
        };
        let ids: ArrayRef =
            Arc::new(StringArray::from_iter_values(positions.iter().map(|&at| &new_nodes.ids[at])));
        let schema = Arc::new(schema(!labels.is_empty(), vectors.ncols()));
        let columns =
            [vec![ids], labels, vec![vector_column(vectors.select(Axis(0), &positions))]].concat();
        Ok(Predicted {
            nodes: new_nodes.ids.len(),
            known_nodes: new_nodes.known.iter().flatten().count(),
            nodes_without_evidence: vectors
                .outer_iter()
                .filter(|row| row.iter().all(|&value| value == 0.0))
                .count(),
            table: RecordBatch::try_new(schema, columns).map_err(Error::failed)?,
        })
    }

    /// Scores the nodes in `folders` and then in `inputs`, without retraining. Later files replace
    /// what earlier ones said of a node's content. An `output` is written as CSV if its name ends
    /// so, and otherwise as Parquet.
    pub fn predict(
        &self,
        folders: &[PathBuf],
        inputs: &Inputs,
        output: Option<&Path>,
    ) -> Result<Predicted> {
        self.require_vectors()?;
        self.resources.run(|budget| {
            let run = &self.outcome;
            self.verify(&(&run.ids, &run.vocabulary, &run.embeddings, &run.model))?;
            let temporary = self.resources.temporary_folder();
            let open = |inputs: &Inputs| Source::open(inputs, &temporary, budget.working());
            let batches = batches(folders, inputs, run.content);
            let sources: Vec<_> = batches.iter().map(open).collect::<Result<_>>()?;
            let files = sources
                .iter()
                .flat_map(|source| Table::ALL.map(|table| source.dataset.files(table)))
                .flatten();
            output.map_or(Ok(()), |output| self.check_output(output, &Vec::from_iter(files)))?;
            self.require_room(&sources, budget.working())?;
            let new_nodes = Records::read(&sources, &self.progress)?.join(run, &self.progress)?;
            if new_nodes.ids.is_empty() {
                return Err(Error::invalid(NO_NEWCOMERS));
            }
            let predicted = self.score(new_nodes)?;
            if let Some(output) = output {
                let mut table = predicted.table.clone();
                if run.model.is_some() && TableFormat::of(output)? != TableFormat::Parquet {
                    table.remove_column(3);
                }
                let mut writer = TableWriter::create(output, table.schema())?;
                writer.write(&table)?;
                writer.finish()?;
            }
            Ok(predicted)
        })
    }
}

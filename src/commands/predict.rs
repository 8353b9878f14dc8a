//! The command `predict`: an update that is not committed.

use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use arrow_select::concat::concat_batches;
use schemars::JsonSchema;
use serde::Serialize;

use super::finished::Finished;
use crate::budget::require;
use crate::classify::Embeddings;
use crate::data::matrix::tile_rows;
use crate::engine::runner::Runner;
use crate::engine::stage::Driver;
use crate::error::{Error, Result};
use crate::export::node_table::{self, LabelColumns, NodeTable, Selection};
use crate::export::{NO_PREDICTIONS, TableFormat};
use crate::import::Kind;
use crate::input::{Inputs, Reading};
use crate::outcome::Model;
use crate::report::metrics::Scores;
use crate::update::batches::{Batches, Request};
use crate::update::extended::Extended;
use crate::update::labels::SelectTruth;
use crate::update::node_set::{NodeSet, Union};

const NOTHING_TO_PREDICT: &str =
    "there is nothing to predict: give new nodes in a folder, `edges`, `features` or `text`";
const TABLES: [Kind; 3] = [Kind::Content, Kind::Edges { directed: false }, Kind::Labels];

/// What `predict` found.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Predicted {
    /// The nodes that were scored.
    pub nodes: usize,
    /// Those among them that the run already had.
    pub known_nodes: usize,
    /// Those with no content and no link that the run knows. They get the likeliest class overall.
    pub nodes_without_evidence: usize,
    /// The predictions against the labels that were given, for the nodes that did not train.
    pub scores: Option<Scores>,
    /// How each file was read.
    pub files: Vec<Reading>,
    /// `node`, `label`, `probability` and `vector`; without a model, only `node` and `vector`. It
    /// has no rows if they went to a file.
    #[serde(skip)]
    pub table: RecordBatch,
}

/// The schema of a [`Predicted::table`].
pub fn schema(has_model: bool, width: usize) -> Schema {
    node_table::schema(has_model, Some(width))
}

/// The nodes that the batches give: those with a record of content, new ones that cite, and known
/// ones with a new edge between them. An id that is only cited is none, unless edges are all there is.
fn given_nodes(
    driver: &mut impl Driver,
    extended: &Extended,
    batches: &Batches,
    keeps_cited: bool,
) -> Result<NodeSet> {
    let mut sets = Vec::from_iter(extended.content.iter().map(|added| added.given.clone()));
    sets.extend(extended.edges.iter().map(|added| added.relinked.clone()));
    let mut ranges = batches.edge_nodes.clone();
    if keeps_cited || !batches.content.is_empty() {
        sets.extend(extended.add_citations(driver, batches)?.map(|added| added.new_sources));
        ranges.clone_from(&batches.content_nodes);
    }
    driver.stage("nodes to predict", Union { universe: extended.universe, sets, ranges })
}

fn count_zero_vectors(embeddings: &Embeddings, rows: &[u32]) -> Result<usize> {
    let vectors = embeddings.concatenated().open()?;
    rows.chunks(tile_rows(vectors.width())).try_fold(0, |count, rows| {
        let vectors = vectors.select(rows)?;
        Ok(count + vectors.outer_iter().filter(|row| row.iter().all(|&value| value == 0.0)).count())
    })
}

/// The scores of `model` on the labels that the batches have for the `given` of its `nodes`.
fn score(driver: &mut impl Driver, model: &Model, stage: SelectTruth) -> Result<Option<Scores>> {
    if stage.batches.is_empty() {
        return Ok(None);
    }
    let truth = driver.stage("labels to score", stage)?;
    (truth.count > 0).then(|| model.score(driver, "new nodes", &truth)).transpose()
}

impl Finished {
    /// Scores the nodes in `folders` and then in `inputs`, without retraining. Later files replace
    /// what earlier ones said of a node's content. An `output` gets the format of its name.
    pub fn predict(
        &self,
        folders: &[PathBuf],
        inputs: &Inputs,
        output: Option<&Path>,
    ) -> Result<Predicted> {
        self.predict_top(folders, inputs, output, None)
    }

    /// [Predicts](Self::predict), with a row for each of a node's `top` likeliest classes.
    pub fn predict_top(
        &self,
        folders: &[PathBuf],
        inputs: &Inputs,
        output: Option<&Path>,
        top: Option<usize>,
    ) -> Result<Predicted> {
        self.require_vectors()?;
        if let Some(output) = output {
            self.check_output(output, &[])?;
            TableFormat::of(output)?;
        }
        if top.is_some() {
            let model =
                self.outcome.model.as_ref().ok_or_else(|| Error::invalid(NO_PREDICTIONS))?;
            LabelColumns::check_top(&model.classified.predictions, model.train.classes, top)?;
        }
        self.work(|budget| {
            let finished = self.refitted(budget)?;
            let run = &finished.outcome;
            finished.verify(&(
                &run.ids,
                &run.vocabulary,
                &run.embeddings,
                &run.citations,
                &run.model,
            ))?;
            let request = Request { run, folders, flags: inputs };
            finished.with_scratch_runner(budget, |runner| {
                finished.predict_in(runner, &request, output, top)
            })
        })
    }

    fn predict_in(
        &self,
        runner: &mut Runner,
        request: &Request,
        output: Option<&Path>,
        top: Option<usize>,
    ) -> Result<Predicted> {
        let run = request.run;
        let approve = |files: &[PathBuf]| output.map_or(Ok(()), |to| self.check_output(to, files));
        let batches = request.import(runner, &TABLES, approve)?;
        let extended = Extended::new(runner, run, &batches)?;
        let given = given_nodes(runner, &extended, &batches, request.settings()?.keep_cited)?;
        if given.count == 0 {
            return Err(Error::invalid(NOTHING_TO_PREDICT));
        }

        let nodes = match run.model {
            Some(_) => extended.around(runner, &given)?.nodes,
            None => given.clone(),
        };
        let embeddings = extended.select(runner, &nodes)?;
        let mut applied = None;
        let mut scores = None;
        if let Some(model) = &run.model {
            let applied = applied.insert(model.apply(runner, &nodes, &embeddings, &model.train)?);
            let truth = SelectTruth {
                train: model.train.clone(),
                batches: batches.labels.clone(),
                scored: given.clone(),
                nodes: nodes.clone(),
            };
            scores = score(runner, applied, truth)?;
        }
        if scores.is_none() && !batches.labels.is_empty() {
            self.progress
                .note("the labels were not scored: no predicted node has one that did not train");
        }

        let held = 8 * given.count + 2 * NodeSet::bytes(nodes.universe);
        let labels_bytes = applied.as_ref().map_or(0, |model| model.train.bytes());
        require("predicting this many nodes", held + labels_bytes, runner.budget.working())?;
        let index = nodes.index()?;
        let listed = Vec::from_iter(given.mask()?.iter());
        let rows = Vec::from_iter(listed.iter().filter_map(|&node| index.position(node)));
        let names =
            applied.as_ref().map(|model| model.train.load()).transpose()?.unwrap_or_default().names;
        let predictions = applied.as_ref().map(|model| &model.classified.predictions);
        let is_text = output
            .map(TableFormat::of)
            .transpose()?
            .is_some_and(|format| format != TableFormat::Parquet);
        let table = NodeTable {
            ids: &batches.ids,
            selection: Some(Selection { nodes: &listed, rows: &rows }),
            labels: predictions.map(|all| LabelColumns::new(all, &names, top)).transpose()?,
            vectors: (!is_text || predictions.is_none()).then(|| embeddings.concatenated()),
            held_bytes: held,
        };
        let nodes_without_evidence = count_zero_vectors(&embeddings, &rows)?;
        let mut parts = Vec::new();
        match output {
            Some(output) => table.write(output, runner.budget.working(), &self.progress)?,
            None => table.stream(runner.budget.working(), &self.progress, |part| {
                parts.push(part);
                Ok(())
            })?,
        }
        Ok(Predicted {
            nodes: given.count,
            known_nodes: listed.partition_point(|&node| (node as usize) < run.ids.count()),
            nodes_without_evidence,
            scores,
            table: concat_batches(&table.schema(), &parts).map_err(Error::failed)?,
            files: batches.readings,
        })
    }
}

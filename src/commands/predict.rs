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
use crate::engine::driver::{Driver, Within};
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

/// What the run says of the nodes around those that the batches give.
struct Applied {
    given: NodeSet,
    /// The nodes that `embeddings` and the model's predictions have rows for.
    nodes: NodeSet,
    embeddings: Embeddings,
    model: Option<Model>,
    scores: Option<Scores>,
}

impl Applied {
    fn new(driver: &mut impl Driver, request: &Request, batches: &Batches) -> Result<Self> {
        let extended = Extended::new(driver, request.run, batches)?;
        let given = given_nodes(driver, &extended, batches, request.settings()?.keep_cited)?;
        if given.count == 0 {
            return Err(Error::invalid(NOTHING_TO_PREDICT));
        }
        let Some(fitted) = &request.run.model else {
            let embeddings = extended.select(driver, &given)?;
            return Ok(Self { nodes: given.clone(), given, embeddings, model: None, scores: None });
        };
        let nodes = extended.around(driver, &given)?.nodes;
        let embeddings = extended.select(driver, &nodes)?;
        let model = fitted.apply(driver, &nodes, &embeddings, &fitted.train)?;
        let stage = SelectTruth {
            train: fitted.train.clone(),
            batches: batches.labels.clone(),
            scored: given.clone(),
            nodes: nodes.clone(),
        };
        let truth = driver.stage("labels to score", stage)?;
        let scores = (truth.count > 0).then(|| model.score(driver, "new nodes", &truth));
        Ok(Self { scores: scores.transpose()?, given, nodes, embeddings, model: Some(model) })
    }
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
            let request = Request { run, folders, flags: inputs, name: "predict" };
            let approve =
                |files: &[PathBuf]| output.map_or(Ok(()), |to| self.check_output(to, files));
            finished.with_scratch_runner(budget, |runner| {
                let batches = request.import(runner, &TABLES, approve)?;
                let applied = Applied::new(&mut Within(request.name, runner), &request, &batches)?;
                if applied.scores.is_none() && !batches.labels.is_empty() {
                    self.progress
                        .note("nothing was scored: no listed node has a label that did not train");
                }
                self.write_predicted(applied, batches, output, top, budget.working())
            })
        })
    }

    fn write_predicted(
        &self,
        Applied { given, nodes, embeddings, model, scores }: Applied,
        batches: Batches,
        output: Option<&Path>,
        top: Option<usize>,
        working: usize,
    ) -> Result<Predicted> {
        let held_bytes = 8 * given.count + 2 * NodeSet::bytes(nodes.universe);
        let labels_bytes = model.as_ref().map_or(0, |model| model.train.bytes());
        require("predicting this many nodes", held_bytes + labels_bytes, working)?;
        let index = nodes.index()?;
        let listed = Vec::from_iter(given.mask()?.iter());
        let rows = Vec::from_iter(listed.iter().filter_map(|&node| index.position(node)));
        let train = model.as_ref().map(|model| model.train.load()).transpose()?;
        let names = train.map(|train| train.names).unwrap_or_default();
        let predictions = model.as_ref().map(|model| &model.classified.predictions);
        let format = output.map_or(Ok(TableFormat::Parquet), TableFormat::of)?;
        let has_vectors = format == TableFormat::Parquet || predictions.is_none();
        let table = NodeTable {
            ids: &batches.ids,
            selection: Some(Selection { nodes: &listed, rows: &rows }),
            labels: predictions.map(|all| LabelColumns::new(all, &names, top)).transpose()?,
            vectors: has_vectors.then(|| embeddings.concatenated()),
            held_bytes,
        };
        let nodes_without_evidence = count_zero_vectors(&embeddings, &rows)?;
        let mut parts = Vec::new();
        match output {
            Some(output) => table.write(output, working, &self.progress)?,
            None => table.stream(working, &self.progress, |part| {
                parts.push(part);
                Ok(())
            })?,
        }
        Ok(Predicted {
            nodes: given.count,
            known_nodes: listed.partition_point(|&node| (node as usize) < self.outcome.ids.count()),
            nodes_without_evidence,
            scores,
            table: concat_batches(&table.schema(), &parts).map_err(Error::failed)?,
            files: batches.readings,
        })
    }
}

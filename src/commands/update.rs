//! The command `update`: folds new nodes, edges, content and labels into a finished run.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use super::command::Command;
use super::finished::Finished;
use crate::classify;
use crate::data::labels::Labels;
use crate::engine::driver::{Driver, Within};
use crate::engine::publish::Public;
use crate::error::{Error, Result};
use crate::export::tables::{Columns, OutputTable};
use crate::import::Kind;
use crate::input::{Inputs, Reading};
use crate::outcome::{Model, Outcome};
use crate::update::annotations::{MergeTitles, MergeYears};
use crate::update::batches::{Batches, Request};
use crate::update::extended::Extended;
use crate::update::labels::{AddLabels, AddedLabels};
use crate::update::node_set::{NodeSet, Union};
use crate::update::vectors::{Patch, select_rows};

const TABLES: [Kind; 6] = [
    Kind::Content,
    Kind::Titles,
    Kind::Edges { directed: false },
    Kind::Labels,
    Kind::Split,
    Kind::Years,
];
/// The classifier is fitted again once this share of its labels is new or corrected.
const REFIT_SHARE: f64 = 0.1;
/// A fresh run is advised once updates have brought this share of the nodes or edges, or when this
/// share of a batch's content is unknown to the encoder.
const DRIFT_SHARE: f64 = 1.0 / 3.0;

/// What `update` changed.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Updated {
    /// Whether anything was new. If not, the run is as it was.
    pub changed: bool,
    /// The nodes that the run now has.
    pub nodes: usize,
    /// Those that it did not have.
    pub new_nodes: usize,
    /// The edges that are new, or have a new weight; each counts once, whatever its direction.
    pub new_edges: usize,
    /// The nodes whose content is new or replaced.
    pub new_content: usize,
    /// The nodes that train now and did not before.
    pub new_labels: usize,
    /// The training nodes whose labels were replaced.
    pub corrected_labels: usize,
    /// The labels that do not train, since a split holds their nodes out.
    pub held_out_labels: usize,
    /// Whether the classifier was fitted again.
    pub refitted: bool,
    /// How far the graph has moved from the one that was embedded.
    pub drift: Drift,
    /// How each file was read.
    pub files: Vec<Reading>,
}

/// How much of a run came after its vectors were trained.
#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub struct Drift {
    /// The share of the nodes that updates brought.
    pub nodes: f64,
    /// The share of the edges that updates brought.
    pub edges: f64,
    /// The share of this update's words and feature values that the run has no column for.
    pub unknown_content: f64,
    /// Whether a fresh run on all the files is worth its time.
    pub needs_fresh_run: bool,
}

impl Drift {
    fn of(run: &Outcome, unknown_content: f64) -> Self {
        let arcs = run.embeddings.graph.as_ref().map_or(0, |graph| graph.shape.arcs);
        let nodes = run.updates.nodes as f64 / run.ids.count() as f64;
        let edges = (2.0 * run.updates.edges as f64 / arcs.max(1) as f64).min(1.0);
        let needs_fresh_run = nodes.max(edges).max(unknown_content) >= DRIFT_SHARE;
        Self { nodes, edges, unknown_content, needs_fresh_run }
    }
}

/// The training labels with those of the batches, if they have any.
fn add_labels(
    driver: &mut impl Driver,
    run: &Outcome,
    batches: &Batches,
    may_be_multi_label: bool,
) -> Result<Option<AddedLabels>> {
    if batches.labels.is_empty() {
        return Ok(None);
    }
    let train = run.model.as_ref().map(|model| model.train.clone());
    let has_several = batches.labels.iter().any(|labels| labels.multi_label);
    if has_several && train.is_some() && !may_be_multi_label {
        return Err(Error::invalid(
            "some nodes are given several labels, and the run has one for each: correct the labels, \
             or pass `multi-label`",
        ));
    }
    let stage = AddLabels {
        train,
        batches: batches.labels.clone(),
        held_out: run.held_out.clone(),
        splits: batches.splits.clone(),
        years: run.years.clone(),
        multi_label: has_several,
        universe: batches.ids.count(),
    };
    driver.stage("new labels", stage).map(Some)
}

/// `model` with the labels `train`, and new predictions around the `changed` nodes of `run`.
fn predict_around(
    driver: &mut impl Driver,
    run: &Outcome,
    model: &Model,
    train: Labels,
    changed: &NodeSet,
) -> Result<Model> {
    let whole = Extended::of(run);
    let around = whole.around(driver, changed)?;
    let within = &mut Within("neighbourhood", driver);
    let embeddings = whole.select(within, &around.nodes)?;
    let mut classified = model.apply(within, &around.nodes, &embeddings, &train)?.classified;
    if !around.inner.is_all() {
        let matrix = classified.predictions.matrix;
        let patch = Patch { replaced: around.inner, held: around.nodes, matrix };
        let old = &model.classified.predictions.matrix;
        let all = NodeSet::all(whole.universe);
        classified.predictions.matrix =
            select_rows(driver, "predictions", old, Some(&patch), &all)?;
    }
    Ok(Model { train, classified })
}

/// Brings the model of `run` up to date with its `changed` nodes and its new labels. Returns whether
/// it was fitted again.
fn update_model(
    driver: &mut impl Driver,
    run: &mut Outcome,
    labels: Option<AddedLabels>,
    changed: &NodeSet,
) -> Result<bool> {
    let mut train = run.model.as_ref().map(|model| model.train.clone());
    if let Some(added) = labels.filter(|added| added.changed.count > 0) {
        run.updates.unfitted_labels += added.changed.count;
        let is_of_same_kind = train.is_some_and(|old| old.multi_label == added.train.multi_label);
        let are_many = run.updates.unfitted_labels as f64 >= REFIT_SHARE * added.train.count as f64;
        if are_many || added.changes.has_other_classes || !is_of_same_kind {
            let method = run.method.resolve();
            let classified = classify::fit(
                driver,
                &run.embeddings,
                &added.train,
                method.classifier,
                method.seed,
            )?;
            run.model = Some(Model { train: added.train, classified });
            run.updates.unfitted_labels = 0;
            return Ok(true);
        }
        train = Some(added.train);
    }
    if let Some((model, train)) = run.model.as_ref().zip(train).filter(|_| changed.count > 0) {
        run.model = Some(predict_around(driver, run, model, train, changed)?);
    }
    Ok(false)
}

/// The run with the batches in it.
fn fold_in(
    driver: &mut impl Driver,
    request: &Request,
    batches: Batches,
) -> Result<(Outcome, Updated)> {
    let old = request.run;
    if batches.readings.is_empty() {
        return Err(Error::invalid(
            "there is nothing to add: give a folder, `edges`, `features`, `text` or `labels`",
        ));
    }
    let universe = batches.ids.count();
    let extended = Extended::new(driver, old, &batches)?;
    let citations = extended.add_citations(driver, &batches)?.filter(|_| old.citations.is_some());
    let mut run = Outcome { ids: batches.ids.clone(), ..old.clone() };
    let mut new_years = 0;
    if !batches.years.is_empty() {
        let stage =
            MergeYears { base: old.years.clone(), batches: batches.years.clone(), universe };
        let years;
        (years, new_years) = driver.stage("years", stage)?;
        run.years = Some(years);
    }
    let labels = add_labels(driver, &run, &batches, request.is_multi_label())?;
    let label_changes = labels.as_ref().map(|added| added.changes).unwrap_or_default();
    let unknown_content = extended.content.as_ref().map_or(0.0, |added| added.unknown_share);

    let mut sets = Vec::from_iter(extended.content.iter().map(|added| added.changed.clone()));
    sets.extend(extended.edges.iter().map(|added| added.relinked.clone()));
    sets.extend(labels.iter().map(|added| added.changed.clone()));
    let ranges = Vec::from_iter(std::iter::once(old.ids.count()..universe));
    let changed = driver.stage("changed nodes", Union { universe, sets, ranges })?;
    let new_citations = citations.as_ref().map_or(0, |added| added.graph.shape.arcs);
    let mut updated = Updated {
        changed: changed.count + new_citations + new_years > 0,
        nodes: universe,
        new_nodes: universe - old.ids.count(),
        new_edges: extended.edges.as_ref().map_or(0, |added| added.graph.shape.arcs / 2),
        new_content: extended.content.as_ref().map_or(0, |added| added.changed.count),
        new_labels: label_changes.added,
        corrected_labels: label_changes.corrected,
        held_out_labels: label_changes.held_out,
        refitted: false,
        drift: Drift::of(old, unknown_content),
        files: batches.readings.clone(),
    };
    if !updated.changed {
        return Ok((old.clone(), updated));
    }

    run.embeddings = extended.select(driver, &NodeSet::all(universe))?;
    run.is_packed = false;
    run.citations = extended.citations(driver, citations.as_ref())?;
    if !batches.titles.is_empty() {
        let tables = old.titles.iter().chain(&batches.titles).cloned().collect();
        run.titles = Some(driver.stage("titles", MergeTitles { tables, universe })?);
    }
    if label_changes.held_out > 0 {
        run.held_out.labels.extend(batches.label_tables);
    }
    updated.refitted = update_model(driver, &mut run, labels, &changed)?;
    run.updates.count += 1;
    run.updates.nodes += updated.new_nodes;
    run.updates.edges += updated.new_edges;
    updated.drift = Drift::of(&run, unknown_content);
    Ok((run, updated))
}

/// Writes the public tables of `run`.
fn write_tables(driver: &mut impl Driver, run: &Outcome) -> Result<Public> {
    let labels = run.model.as_ref().map(|model| Columns::Label {
        predictions: model.classified.predictions.clone(),
        train: model.train.clone(),
    });
    let all = [Columns::Index, Columns::Vector(run.embeddings.concatenated())].into_iter();
    let write = |columns| {
        let table = OutputTable { ids: run.ids.clone(), columns };
        Ok((table.name().into(), driver.stage(&format!("write {}", table.name()), table)?))
    };
    all.chain(labels).map(write).collect()
}

impl Finished {
    /// Folds the batches in `folders` and then in `inputs` into the run. Its folder changes all at
    /// once, or not at all. This value goes on reading the run as it was.
    pub fn update(&self, folders: &[PathBuf], inputs: &Inputs) -> Result<Updated> {
        self.require_vectors()?;
        self.work(|budget| {
            let finished = self.refitted(budget)?;
            let run = &finished.outcome;
            finished.verify(&Outcome { corpus: None, ..run.clone() })?;
            finished.with_session(Command::Update, budget, |session| {
                let name = &format!("update {}", run.updates.count + 1);
                let request = Request { run, folders, flags: inputs, name };
                let batches = request.import(&mut session.runner, &TABLES, |_| Ok(()))?;
                let driver = &mut Within(name, &mut session.runner);
                let (run, updated) = fold_in(driver, &request, batches)?;
                // Even if nothing is new, a killed update may have left the tables unpublished.
                if updated.changed || (run.updates.count > 0 && !run.is_packed) {
                    let tables = write_tables(driver, &run)?;
                    session.commit(&run, &tables)?;
                }
                Ok(updated)
            })
        })
    }
}

//! The command `explain`: why a node has its label.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::finished::Finished;
use crate::budget::require;
use crate::classify::Classifier;
use crate::data::labels::Labelled;
use crate::data::predictions::{Candidate, Rankings};
use crate::engine::driver::{Driver, Within};
use crate::error::{Error, Result};
use crate::export::NO_PREDICTIONS;
use crate::outcome::{Model, Outcome};
use crate::update::ablation::{Variant, predict_variants};
use crate::update::columns::is_word;

/// How many classes, neighbours and words are listed.
const LISTED_CLASSES: usize = 5;
const LISTED_NEIGHBOURS: usize = 10;
const LISTED_TERMS: usize = 10;
/// The most words and features that are left out in turn.
const TRIED_TERMS: usize = 256;

/// Why a node has its label. All effects are on the first of its `classes`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Explanation {
    /// Its id.
    pub node: String,
    /// The start of its text.
    pub title: Option<String>,
    /// Its training labels.
    pub given_labels: Vec<String>,
    /// Its likeliest classes, as in predictions.parquet.
    pub classes: Vec<LikelyClass>,
    /// What its content, its structure vector and its neighbours each say.
    pub sources: Vec<SourceEffect>,
    /// The number of its neighbours.
    pub degree: usize,
    /// How many of them train with each label, the commonest first.
    pub neighbour_labels: Vec<LabelCount>,
    /// Some of those neighbours, first those that have the predicted class.
    pub neighbours: Vec<LabelledNeighbour>,
    /// The words and features that count most for the prediction.
    pub terms: Vec<TermEffect>,
}

/// A class and its probability.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct LikelyClass {
    /// The class.
    pub label: String,
    /// Its probability.
    pub probability: f32,
}

/// What one kind of evidence says.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct SourceEffect {
    /// `content`, `structure` or `neighbours`.
    pub source: &'static str,
    /// The likeliest class if the node has nothing else.
    pub alone: LikelyClass,
    /// How far the probability falls without it.
    pub effect: f32,
}

/// A label and how many nodes have it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct LabelCount {
    /// The label.
    pub label: String,
    /// The nodes.
    pub nodes: usize,
}

/// A neighbour that trains.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct LabelledNeighbour {
    /// Its id.
    pub node: String,
    /// The start of its text.
    pub title: Option<String>,
    /// Its training labels.
    pub labels: Vec<String>,
}

/// What one word or feature adds.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct TermEffect {
    /// The word, or the feature's name.
    pub term: String,
    /// Whether it is a word of the text.
    pub is_word: bool,
    /// How far the probability falls without it.
    pub effect: f32,
}

/// A kind of evidence, with the variants that have only it and all but it.
type Source = (&'static str, [Variant; 2]);

/// Answers questions about one node.
struct Explainer<'a> {
    run: &'a Outcome,
    model: &'a Model,
    train: Labelled,
    node: u32,
}

impl Explainer<'_> {
    fn title(&self, node: u32) -> Result<Option<String>> {
        let title = self.run.titles.as_ref().map(|titles| titles.get(node)).transpose()?;
        Ok(title.filter(|title| !title.is_empty()))
    }

    fn name(&self, class: u32) -> String {
        self.train.names[class as usize].clone()
    }

    fn classes_of(&self, node: u32) -> &[u32] {
        self.train.classes_of(node).unwrap_or_default()
    }

    fn labels(&self, node: u32) -> Vec<String> {
        self.classes_of(node).iter().map(|&class| self.name(class)).collect()
    }

    fn named(&self, Candidate { class, probability }: Candidate) -> LikelyClass {
        LikelyClass { label: self.name(class), probability }
    }

    fn label_counts(&self, neighbours: &[u32]) -> Vec<LabelCount> {
        let mut counts = BTreeMap::new();
        for &class in neighbours.iter().flat_map(|&node| self.classes_of(node)) {
            *counts.entry(class).or_default() += 1;
        }
        let named = |(class, nodes)| LabelCount { label: self.name(class), nodes };
        let mut counts = Vec::from_iter(counts.into_iter().map(named));
        counts.sort_by_key(|count| std::cmp::Reverse(count.nodes));
        counts
    }

    fn labelled(&self, neighbours: &[u32], class: u32) -> Result<Vec<LabelledNeighbour>> {
        let trained = neighbours.iter().copied().filter(|&node| !self.classes_of(node).is_empty());
        let agrees = |node: &u32| self.classes_of(*node).contains(&class);
        let listed = trained.clone().filter(agrees).chain(trained.filter(|node| !agrees(node)));
        let ids = self.run.ids.open()?;
        let describe = |node| {
            let title = self.title(node)?;
            Ok(LabelledNeighbour { node: ids.get(node)?, title, labels: self.labels(node) })
        };
        listed.take(LISTED_NEIGHBOURS).map(describe).collect()
    }

    /// The columns of the node's content. Of too many, the large and rare values are taken.
    fn columns(&self) -> Result<Vec<u32>> {
        let Some(content) = &self.run.embeddings.content else { return Ok(Vec::new()) };
        let row = content.features.open()?.select([self.node])?;
        let frequencies = content.features.frequencies.open()?;
        let rows = content.features.profile.filled_rows as f32;
        let mut cells = Vec::new();
        for (&column, &value) in row.columns.iter().zip(&row.values).filter(|cell| *cell.1 != 0.0) {
            let frequency = frequencies.item::<u32>(column as usize)?.max(1) as f32;
            cells.push((column, value.abs() * (1.0 + (rows / frequency).ln())));
        }
        cells.sort_by(|a, b| b.1.total_cmp(&a.1));
        Ok(cells.into_iter().take(TRIED_TERMS).map(|cell| cell.0).collect())
    }

    /// The kinds of evidence that the node has.
    fn sources(&self, has_content: bool, has_neighbours: bool) -> Result<Vec<Source>> {
        let structure = self.run.embeddings.structure.as_ref();
        let vector = structure.map(|matrix| matrix.open()?.select(&[self.node])).transpose()?;
        let has_structure = vector.is_some_and(|vector| vector.iter().any(|&value| value != 0.0));
        // The other classifiers see only a node's own vectors.
        let reads_neighbours = self.run.method.resolve().classifier == Classifier::Auto;
        let whole = Variant::WHOLE;
        let none = Variant { content: false, structure: false, neighbours: false, ..whole };
        let content = [Variant { content: true, ..none }, Variant { content: false, ..whole }];
        let structure =
            [Variant { structure: true, ..none }, Variant { structure: false, ..whole }];
        let neighbours =
            [Variant { neighbours: true, ..none }, Variant { neighbours: false, ..whole }];
        let all = [
            has_content.then_some(("content", content)),
            has_structure.then_some(("structure", structure)),
            (has_neighbours && reads_neighbours).then_some(("neighbours", neighbours)),
        ];
        Ok(all.into_iter().flatten().collect())
    }

    /// The `columns` with the greatest positive `effects`.
    fn terms(
        &self,
        columns: &[u32],
        effects: impl Iterator<Item = f32>,
    ) -> Result<Vec<TermEffect>> {
        let Some(vocabulary) = &self.run.vocabulary else { return Ok(Vec::new()) };
        let names = vocabulary.open()?;
        let mut ranked = Vec::from_iter(columns.iter().zip(effects).filter(|term| term.1 > 0.0));
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let named = |(&column, effect): (&u32, f32)| {
            let name = names.get(column as usize)?;
            Ok(TermEffect { term: name.trim_start().into(), is_word: is_word(&name), effect })
        };
        ranked.into_iter().take(LISTED_TERMS).map(named).collect()
    }

    fn explain(&self, driver: &mut impl Driver, id: &str) -> Result<Explanation> {
        let stored = self.model.classified.predictions.open()?.select(&[self.node])?;
        let class = stored.likeliest(0).class;
        let graph = self.run.embeddings.graph.as_ref();
        let neighbours = graph.map(|graph| graph.read_neighbours(self.node)).transpose()?;
        let neighbours = neighbours.unwrap_or_default();
        let columns = self.columns()?;
        let sources = self.sources(!columns.is_empty(), !neighbours.is_empty())?;

        let mut variants = vec![Variant::WHOLE];
        variants.extend(sources.iter().flat_map(|source| source.1));
        let first_term = variants.len();
        let without = |&column| Variant { without_column: Some(column), ..Variant::WHOLE };
        variants.extend(columns.iter().map(without));
        let said = predict_variants(driver, self.run, self.model, self.node, &variants)?;
        let effect = |variant| probability(&said, 0, class) - probability(&said, variant, class);
        let source_effect = |(alone, &(source, _)): (usize, &Source)| SourceEffect {
            source,
            alone: self.named(said.likeliest(alone)),
            effect: effect(alone + 1),
        };

        Ok(Explanation {
            node: id.into(),
            title: self.title(self.node)?,
            given_labels: self.labels(self.node),
            classes: stored.candidates(0).take(LISTED_CLASSES).map(|it| self.named(it)).collect(),
            sources: (1..).step_by(2).zip(&sources).map(source_effect).collect(),
            degree: neighbours.len(),
            neighbour_labels: self.label_counts(&neighbours),
            neighbours: self.labelled(&neighbours, class)?,
            terms: self.terms(&columns, (first_term..).map(effect).take(columns.len()))?,
        })
    }
}

/// The probability of `class` in one row; zero if it is not among those that are kept.
fn probability(rankings: &Rankings, row: usize, class: u32) -> f32 {
    let found = rankings.candidates(row).find(|candidate| candidate.class == class);
    found.map_or(0.0, |candidate| candidate.probability)
}

impl Finished {
    /// Says why the node `id` has its label.
    pub fn explain(&self, id: &str) -> Result<Explanation> {
        self.require_vectors()?;
        self.work(|budget| {
            let finished = self.refitted(budget)?;
            let run = &finished.outcome;
            let model = run.model.as_ref().ok_or_else(|| Error::invalid(NO_PREDICTIONS))?;
            finished.verify(&(&run.ids, &run.titles, &run.vocabulary, &run.embeddings, model))?;
            let unknown = || Error::invalid(format!("the run has no node {id:?}"));
            let node = run.ids.open()?.find(id)?.ok_or_else(unknown)?;
            let most_neighbours = run.embeddings.graph.as_ref().map_or(0, |it| it.shape.max_degree);
            let held = model.train.bytes() + 4 * most_neighbours;
            require("explaining a node", 2 * held, budget.working())?;
            let explainer = Explainer { run, model, train: model.train.load()?, node };
            finished.with_scratch_runner(budget, |runner| {
                runner.planner.now.memory -= held;
                explainer.explain(&mut Within("explain", runner), id)
            })
        })
    }
}

//! The command `evaluate`: scores over repeated splits and training ratios.

use std::fs;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use super::command::Command;
use super::job::Job;
use super::session::Session;
use crate::classify::Embeddings;
use crate::engine::driver::{Driver, Within};
use crate::engine::folder::names_in;
use crate::engine::publish::EVALUATION;
use crate::engine::record::{self, RELEASE};
use crate::error::{AtPath, Error, Result};
use crate::import::roles::Rule;
use crate::import::source::Source;
use crate::import::tables::{InputTable, Tables};
use crate::import::{CellTable, Kind};
use crate::input::Inputs;
use crate::math::random::Random;
use crate::method::Steps;
use crate::report::metrics::Scores;
use crate::settings::check_share;

/// What a classifier is shown.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    /// The structure vectors and the edges
    Structure,
    /// The content alone
    Content,
    /// Everything, as in a run
    Both,
}

impl Part {
    /// Its name.
    pub fn name(self) -> &'static str {
        ["structure", "content", "both"][self as usize]
    }

    fn of(self, all: &Embeddings) -> Result<Embeddings> {
        let mut embeddings = all.clone();
        match self {
            Self::Structure => embeddings.content = None,
            Self::Content => (embeddings.graph, embeddings.structure) = (None, None),
            Self::Both => {}
        }
        if embeddings.structure.is_none() && embeddings.content.is_none() {
            return Err(Error::invalid(format!(
                "`parts`: this run has no {} vectors",
                self.name()
            )));
        }
        Ok(embeddings)
    }
}

/// Which splits are scored.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Protocol {
    /// The shares of the labels that train (0.1,0.5,0.8)
    #[arg(long, value_name = "SHARES", value_delimiter = ',')]
    pub ratios: Vec<f64>,
    /// Splits for each ratio (10, or as many as there are orders)
    #[arg(long, value_name = "N")]
    pub repeats: Option<usize>,
    /// What the classifier is shown (all that the run has)
    #[arg(long, value_name = "PARTS", value_delimiter = ',')]
    pub parts: Vec<Part>,
    /// Fixed shuffles: an id, then its rank in each (the folder's orders.*)
    #[arg(long, value_name = "FILE")]
    pub orders: Option<PathBuf>,
}

impl Protocol {
    fn ratios(&self) -> &[f64] {
        if self.ratios.is_empty() { &[0.1, 0.5, 0.8] } else { &self.ratios }
    }

    fn repeats(&self, orders: Option<&CellTable>) -> Result<usize> {
        let fixed = orders.map(|orders| orders.keys.len);
        let repeats = self.repeats.or(fixed).unwrap_or(10);
        let most = fixed.unwrap_or(1000);
        if !(1..=most).contains(&repeats) {
            return Err(Error::invalid(format!("`repeats` must be from 1 to {most}")));
        }
        Ok(repeats)
    }

    fn parts(&self, steps: &Steps) -> &[Part] {
        let has_structure =
            steps.tables.edges().is_some() || steps.method.walk.crosses_attributes();
        match (&self.parts[..], has_structure, steps.content_method()) {
            ([], true, Some(_)) => &[Part::Structure, Part::Content, Part::Both],
            ([], true, None) => &[Part::Structure],
            ([], false, _) => &[Part::Content],
            (parts, ..) => parts,
        }
    }
}

/// A score over several splits.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Spread {
    /// The mean.
    pub mean: f64,
    /// The sample's standard deviation; zero for one split.
    pub deviation: f64,
    /// The score on each split.
    pub splits: Vec<f64>,
}

impl Spread {
    fn of(scores: &[Scores], value: impl Fn(&Scores) -> Option<f64>) -> Option<Self> {
        let splits: Vec<f64> = scores.iter().map(value).collect::<Option<_>>()?;
        let mean = splits.iter().sum::<f64>() / splits.len() as f64;
        let squares: f64 = splits.iter().map(|score| (score - mean).powi(2)).sum();
        Some(Self { mean, deviation: (squares / (splits.len() - 1).max(1) as f64).sqrt(), splits })
    }
}

/// The scores of one part at one training ratio.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Trials {
    /// What the classifier was shown.
    pub part: Part,
    /// The share of the labels that trained.
    pub ratio: f64,
    /// Micro-F1.
    pub micro_f1: Spread,
    /// Macro-F1.
    pub macro_f1: Spread,
    /// For several labels: micro-F1 if each test node is told how many labels it has.
    pub top_k_micro_f1: Option<Spread>,
    /// Macro-F1 under that top-k protocol.
    pub top_k_macro_f1: Option<Spread>,
}

impl Trials {
    fn of(part: Part, ratio: f64, scores: &[Scores]) -> Option<Self> {
        Some(Self {
            part,
            ratio,
            micro_f1: Spread::of(scores, |scores| Some(scores.micro_f1))?,
            macro_f1: Spread::of(scores, |scores| Some(scores.macro_f1))?,
            top_k_micro_f1: Spread::of(scores, |scores| Some(scores.top_k?[0])),
            top_k_macro_f1: Spread::of(scores, |scores| Some(scores.top_k?[1])),
        })
    }
}

/// Scores over repeated splits: evaluation.json.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Evaluation {
    /// How the labels were split, in words.
    pub protocol: String,
    /// The scores, by ratio and then by part.
    pub results: Vec<Trials>,
}

/// Trains on one split and scores the rest. Stages that read no label are the same every time.
fn trial(driver: &mut impl Driver, steps: &Steps, split: &Rule, part: Part) -> Result<Scores> {
    let driver = &mut Within("trial", driver);
    let roles = steps.split(driver, split.clone())?.unwrap_or_default();
    let needs_walks = part != Part::Content || steps.content_method().is_none();
    let corpus = if needs_walks { steps.walks(driver, Some(&roles.train))? } else { None };
    let embeddings = part.of(&steps.embed(driver, corpus.as_ref(), Some(&roles.train))?)?;
    let driver = &mut Within(part.name(), driver);
    steps.fit(driver, &embeddings, &roles.train)?.score(driver, "test", &roles.test)
}

/// How the labels were split, in words.
fn describe(steps: &Steps, repeats: usize, has_orders: bool) -> String {
    let kind = if has_orders { "fixed" } else { "random" };
    let mut text = format!("{repeats} {kind} splits of all labelled nodes for each ratio.");
    if steps.method.walk.reads_labels() {
        text += " The walks and their vectors were redone for each.";
    }
    if steps.tables.get(Kind::Split).is_some() {
        text += " The data set's own split was not used.";
    }
    text
}

impl Session<'_> {
    /// The next trial's stages replace this one's, so its scores are saved apart.
    fn remembered_trial(&mut self, steps: &Steps, split: &Rule, part: Part) -> Result<Scores> {
        let folder = self.runner.folder.trials();
        let path =
            folder.join(record::fingerprint(&(RELEASE, &self.fingerprint, split, part))? + ".json");
        if let Some(scores) = record::read(&path)? {
            return Ok(scores);
        }
        let scores = trial(&mut self.runner, steps, split, part)?;
        let scores = Scores { classes: Vec::new(), confusion: Vec::new(), ..scores };
        fs::create_dir_all(&folder).at(&folder)?;
        record::write(&path, &scores).map(|()| scores)
    }
}

impl Job<'_> {
    fn orders(
        &self,
        session: &mut Session,
        tables: &Tables,
        protocol: &Protocol,
    ) -> Result<Option<CellTable>> {
        let inputs = &self.settings.inputs;
        // A data set's shuffles belong to its own labels.
        let own = inputs.folder.as_ref().filter(|_| inputs.labels.is_empty()).and_then(|folder| {
            names_in(folder)
                .iter()
                .find(|name| name.starts_with("orders."))
                .map(|name| folder.join(name))
        });
        let Some(file) = protocol.orders.clone().or(own) else { return Ok(None) };
        let inputs =
            Inputs { features: vec![file], encoding: inputs.encoding.clone(), ..Inputs::default() };
        let runner = &mut session.runner;
        let source = Source::open(&inputs, &runner.folder.scratch, runner.budget.working())?;
        let wanted = InputTable::find(&source, Kind::Orders, &mut runner.manifest, &self.progress)?;
        let import = |runner: &mut _| wanted.import(runner, Some(&source), tables.ids.clone());
        Ok(Some(runner.reading_inputs(import)?.table()))
    }

    fn score_splits(
        &self,
        session: &mut Session,
        tables: &Tables,
        protocol: &Protocol,
    ) -> Result<Evaluation> {
        let steps = Steps::new(&self.settings, tables);
        if tables.labels().is_none() {
            return Err(Error::invalid("evaluate needs labels: give `labels`"));
        }
        let orders = self.orders(session, tables, protocol)?;
        let repeats = protocol.repeats(orders.as_ref())?;
        let split = |ratio, repeat: usize| match &orders {
            Some(table) => Rule::Order { table: table.clone(), column: repeat as u32, ratio },
            None => {
                Rule::Ratio { ratio, seed: Random::new(&[steps.method.seed, repeat as u64]).bits() }
            }
        };
        let ratios = protocol.ratios();
        let parts = protocol.parts(&steps);
        let largest = split(ratios.iter().copied().fold(0.0, f64::max), 0);
        session.admit(|driver| {
            parts.iter().try_for_each(|&part| trial(driver, &steps, &largest, part).map(drop))
        })?;

        let mut results = Vec::new();
        for &ratio in ratios {
            let mut scores = vec![Vec::new(); parts.len()];
            for repeat in 0..repeats {
                for (&part, scores) in parts.iter().zip(&mut scores) {
                    let score = session.remembered_trial(&steps, &split(ratio, repeat), part)?;
                    let place = format!("split {} of {repeats}", repeat + 1);
                    let micro = 100.0 * score.micro_f1;
                    session.runner.progress.note(format!(
                        "ratio {ratio}, {place}, {}: micro-F1 {micro:.1}",
                        part.name()
                    ));
                    scores.push(score);
                }
            }
            results.extend(
                parts
                    .iter()
                    .zip(&scores)
                    .filter_map(|(&part, scores)| Trials::of(part, ratio, scores)),
            );
        }
        Ok(Evaluation { protocol: describe(&steps, repeats, orders.is_some()), results })
    }

    /// Scores the method over repeated splits, and writes evaluation.json.
    pub fn evaluate(&self, protocol: &Protocol) -> Result<Evaluation> {
        protocol.ratios.iter().try_for_each(|&ratio| check_share("`ratios`", ratio))?;
        if self.settings.splits() > 0 {
            return Err(Error::invalid(
                "evaluate draws its own splits: use `ratios`, or `djcane run` for one split",
            ));
        }
        self.session(Command::Evaluate, |session, tables| {
            let evaluation = self.score_splits(session, tables, protocol)?;
            session.publish_json(EVALUATION, &evaluation).map(|()| evaluation)
        })
    }
}

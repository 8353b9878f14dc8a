//! The method, as stages in order. A run and its forecast go through the same code.
//!
//! | Step | Function | Stages |
//! |---|---|---|
//! | import | `Tables::import`, [`Steps::split`] | one for each table, then the split |
//! | walks | [`Steps::walks`] | the walks over edges, and gat2vec's over attributes |
//! | structure | [`Steps::embed`] | Skip-gram |
//! | content | [`Steps::embed`] | those of [`content::fit`], a sentence encoder's, then the encoding |
//! | classifier | [`Steps::fit`] | those of [`classify::fit`] |
//! | report | [`Steps::assess`] | the scores, then the public files |

use crate::classify::{self, Embeddings};
use crate::content::{self, Embedded, TextInput};
use crate::data::csr::Graph;
use crate::data::labels::Labels;
use crate::data::matrix::Matrix;
use crate::encoder::{EncodeTexts, ModelFiles};
use crate::engine::cluster::WorkerStage;
use crate::engine::driver::Group;
use crate::engine::driver::{Driver, Within};
use crate::error::{Error, Result};
use crate::import::Kind;
use crate::import::roles::{Roles, Rule, SplitLabels};
use crate::import::tables::{NEEDS_ATTRIBUTES, NEEDS_LABELS, Tables};
use crate::outcome::Model;
use crate::progress::Progress;
use crate::report::metrics::{Metrics, Scores};
use crate::report::score::Score;
use crate::settings::method::Walk;
use crate::settings::{Resolved, Settings};
use crate::structure::skipgram::Skipgram;
use crate::structure::walk::attributes::AttributeGraph;
use crate::structure::walk::corpus::Corpus;
use crate::structure::walk::tokens::CountTokens;
use crate::structure::walk::{Bias, Walks};

const EDGE_WALKS: &str = "walks";
const ATTRIBUTE_WALKS: &str = "attribute walks";
/// The names of the stages that write shards of walks.
pub const WALK_STAGES: [&str; 2] = [EDGE_WALKS, ATTRIBUTE_WALKS];

/// The stages whose tasks a cluster's workers can run.
pub const WORKER_STAGES: &[WorkerStage] = &[
    WorkerStage::of::<Walks>(),
    WorkerStage::of::<Skipgram>(),
    WorkerStage::of::<EncodeTexts>(),
    WorkerStage::of::<content::Encode>(),
    WorkerStage::of::<crate::propagate::smooth::Smooth>(),
    WorkerStage::of::<crate::propagate::labels::CountLabels>(),
    WorkerStage::of::<crate::propagate::predictions::PropagatePredictions>(),
    WorkerStage::of::<classify::FitNetwork>(),
    WorkerStage::of::<classify::Predict>(),
];

/// The share of the labels that trains when a score needs a hold-out.
const HOLD_OUT_RATIO: f64 = 0.8;
/// With fewer labels a hold-out's score would be noise.
const FEWEST_FOR_HOLD_OUT: usize = 20;

/// The method applied to some tables.
pub struct Steps<'a> {
    pub settings: &'a Settings,
    /// The settings' method, with its defaults.
    pub method: Resolved,
    pub tables: &'a Tables,
    /// The graph as walks follow it, and with every edge both ways.
    pub graphs: Option<(Graph, Graph)>,
}

impl<'a> Steps<'a> {
    pub fn new(settings: &'a Settings, tables: &'a Tables) -> Self {
        Self {
            settings,
            method: settings.method.resolve(),
            tables,
            graphs: tables.edges().map(|edges| (edges.graph(), edges.both_ways())),
        }
    }

    /// Gives the labelled nodes their roles, if there are any.
    pub fn split(&self, driver: &mut impl Driver, split: Rule) -> Result<Option<Roles>> {
        let Some(labels) = self.tables.labels() else { return Ok(None) };
        let multi_label = self.settings.inputs.multi_label;
        let ids = self.tables.ids.clone();
        driver
            .stage("split", SplitLabels { labels: labels.table(), split, multi_label, ids })
            .map(Some)
    }

    /// Uniform walks from every node of `graph`, for a stage of that `name`.
    fn walk_stage(&self, name: &str, graph: &Graph) -> Walks {
        Walks {
            prefix: name.replace(' ', "-"),
            graph: graph.clone(),
            nodes: graph.shape.nodes,
            bias: Bias::Uniform,
            num_walks: self.method.num_walks(graph.shape),
            walk_length: self.method.walk_length,
            seed: self.method.seed,
        }
    }

    fn bias(&self, train: Option<&Labels>, directed: bool) -> Bias {
        let Resolved { walk, p, q, guidance, .. } = self.method;
        match (walk, train) {
            (Walk::Node2vec, _) => Bias::SecondOrder { p, q, directed },
            (Walk::Guided, Some(labels)) => Bias::Guided { guidance, labels: labels.clone() },
            _ => Bias::Uniform,
        }
    }

    /// The graph as walks follow it and with every edge both ways, if they cross its edges.
    fn walked_graphs(&self) -> Option<&(Graph, Graph)> {
        self.graphs.as_ref().filter(|_| self.method.walk != Walk::Gat2vecBip)
    }

    /// The walks, unless there is nothing to walk on. Only some kinds read `train`.
    pub fn walks(
        &self,
        driver: &mut impl Driver,
        train: Option<&Labels>,
    ) -> Result<Option<Corpus>> {
        driver.step("walks");
        let kind = self.method.walk;
        let labels = train.filter(|_| kind.reads_labels()).cloned();
        if kind.reads_labels() && labels.is_none() {
            return Err(Error::invalid(NEEDS_LABELS));
        }
        let mut structural = None;
        if let Some((graph, _)) = self.walked_graphs() {
            let bias = self.bias(train, self.settings.inputs.directed);
            let stage = Walks { bias, ..self.walk_stage(EDGE_WALKS, graph) };
            structural = Some(driver.stage(EDGE_WALKS, stage)?);
        }
        if !kind.crosses_attributes() {
            return Ok(structural);
        }
        let features = self.tables.content().map(|content| content.features());
        let nodes = match (&features, &labels) {
            (None, None) => {
                return Err(Error::invalid(NEEDS_ATTRIBUTES));
            }
            (Some(features), None) => features.profile.rows,
            (_, Some(_)) => self.tables.ids.count(),
        };
        let graph = driver.stage("attribute graph", AttributeGraph { nodes, features, labels })?;
        let stage = Walks { nodes, ..self.walk_stage(ATTRIBUTE_WALKS, &graph) };
        let attributed = driver.stage(ATTRIBUTE_WALKS, stage)?;
        Ok(Some(structural.unwrap_or_default().and(attributed)))
    }

    /// How the content becomes vectors, if there is any and it does.
    pub fn content_method(&self) -> Option<content::Method> {
        self.tables.content().and(self.method.content)
    }

    /// Skip-gram's vectors. In a citation graph, directed walks meet a dead end within a few steps,
    /// which tells little about a node. The steps that they lost are walked in either direction.
    fn structure(
        &self,
        driver: &mut impl Driver,
        corpus: &Corpus,
        train: Option<&Labels>,
    ) -> Result<Matrix> {
        driver.step("structure");
        let mut corpus = corpus.clone();
        let mut tokens = corpus.tokens();
        if let Some((_, both_ways)) = self.walked_graphs().filter(|_| self.settings.inputs.directed)
        {
            tokens = driver.stage("measure walks", CountTokens { corpus: corpus.clone() })?;
            let lost = (corpus.tokens() - tokens) as f64;
            let num_walks =
                (lost / (both_ways.shape.nodes * corpus.length) as f64).round() as usize;
            if num_walks > 0 {
                let name = "walks in both directions";
                let bias = self.bias(train, false);
                let more = driver
                    .stage(name, Walks { num_walks, bias, ..self.walk_stage(name, both_ways) })?;
                tokens += more.tokens();
                corpus = corpus.and(more);
            }
        }
        let Resolved { dimensions, window_size, negatives, epochs, partitions, seed, .. } =
            self.method;
        let stage = Skipgram {
            corpus,
            tokens,
            dimensions,
            window_size,
            negatives,
            epochs,
            partitions,
            seed,
        };
        driver.stage("Skip-gram", stage)
    }

    fn content(&self, driver: &mut impl Driver) -> Result<Option<Embedded>> {
        let Some((table, kind)) = self.tables.content().zip(self.method.content) else {
            return Ok(None);
        };
        driver.step("content");
        let features = table.features();
        let width = self.method.content_dimensions(features.profile.rows);
        let words = table.counts.keys.words;
        let mut fitted = content::fit(driver, &features, words, kind, width, self.method.seed)?;
        let model = self.settings.method.encoder.as_ref();
        if let Some((model, texts)) = model.zip(self.tables.get(Kind::Texts)) {
            let model = ModelFiles::find(model, &Progress::default())?;
            let input = TextInput { model, mode: self.method.encoder_mode, texts: texts.titles() };
            fitted.add_sentences(driver, input, width)?;
        }
        fitted.encode_rows(driver, &features).map(Some)
    }

    /// The vectors of both kinds.
    pub fn embed(
        &self,
        driver: &mut impl Driver,
        corpus: Option<&Corpus>,
        train: Option<&Labels>,
    ) -> Result<Embeddings> {
        let structure = corpus.map(|corpus| self.structure(driver, corpus, train)).transpose()?;
        let content = self.content(driver)?;
        if structure.is_none() && content.is_none() {
            return Err(Error::invalid(
                "there is nothing to embed: no edge joins two nodes, and no content is used",
            ));
        }
        let graph = self.graphs.as_ref().map(|(_, both_ways)| both_ways.clone());
        Ok(Embeddings { nodes: self.tables.ids.count(), graph, structure, content })
    }

    /// The walks, then the vectors.
    pub fn walk_and_embed(
        &self,
        driver: &mut impl Driver,
        train: Option<&Labels>,
    ) -> Result<Embeddings> {
        let corpus = self.walks(driver, train)?;
        self.embed(driver, corpus.as_ref(), train)
    }

    pub fn fit(
        &self,
        driver: &mut impl Driver,
        embeddings: &Embeddings,
        train: &Labels,
    ) -> Result<Model> {
        let method = self.method;
        if train.count == 0 {
            return Err(Error::invalid("the split leaves no labelled node to train on"));
        }
        driver.step("classifier");
        let classified = classify::fit(driver, embeddings, train, method.classifier, method.seed)?;
        Ok(Model { train: train.clone(), classified })
    }

    /// Scores the model as honestly as the split allows.
    pub fn assess(
        &self,
        driver: &mut impl Driver,
        embeddings: &Embeddings,
        model: &Model,
        roles: &Roles,
    ) -> Result<Metrics> {
        driver.step("report");
        let mut metrics = Metrics { training_nodes: roles.train.count, ..Metrics::default() };
        for (name, truth) in
            [("test", &roles.test), ("val", &roles.val)].into_iter().filter(|part| part.1.count > 0)
        {
            metrics.scores.insert(name.into(), model.score(driver, name, truth)?);
        }
        let is_label_free = !self.method.walk.reads_labels();
        let is_out_of_fold = model.classified.is_out_of_fold && is_label_free;
        if is_out_of_fold {
            let stage = Score { population: Some(embeddings.nodes), ..model.scoring(&roles.train) };
            metrics.scores.insert("out_of_fold".into(), driver.stage("score out of fold", stage)?);
        }
        let rule = self.tables.rule(self.settings);
        metrics.protocol = match rule {
            Rule::All if is_out_of_fold => {
                "All labels trained. The score is an out-of-fold estimate: \
                 each labelled node is predicted by models that did not see its label."
                    .into()
            }
            Rule::All if roles.train.count >= FEWEST_FOR_HOLD_OUT => {
                metrics.scores.insert(
                    "hold_out".into(),
                    self.hold_out(&mut Within("hold-out", driver), embeddings)?,
                );
                "All labels trained. The score is that of a second run, which held out a random 20% of them \
                 from every stage."
                    .into()
            }
            Rule::All => {
                "All labels trained, and they are too few to hold any out for a score.".into()
            }
            Rule::Ratio { ratio, .. } => {
                format!("A random share of {ratio} of the labels trained, and the rest tested.")
            }
            Rule::Year { year, .. } => {
                format!("Nodes from before {year} trained, and later ones tested.")
            }
            _ => {
                "The split's train rows were fitted. Its val and test rows were only scored.".into()
            }
        };
        Ok(metrics)
    }

    fn hold_out(&self, driver: &mut impl Driver, all: &Embeddings) -> Result<Scores> {
        let split = Rule::Ratio { ratio: HOLD_OUT_RATIO, seed: self.method.seed };
        let roles = self.split(driver, split)?.unwrap_or_default();
        let embeddings = match self.method.walk.reads_labels() {
            true => self.walk_and_embed(driver, Some(&roles.train))?,
            false => all.clone(),
        };
        self.fit(driver, &embeddings, &roles.train)?.score(driver, "test", &roles.test)
    }

    /// The structure's method, in one line.
    pub fn describe(&self, corpus: &Corpus) -> String {
        let method = self.method;
        let kind = clap::ValueEnum::to_possible_value(&method.walk).unwrap_or_default();
        let Corpus { walks, length, .. } = corpus;
        let window = method.window_size;
        format!(
            "{walks} {} walks of {length}, then Skip-gram with a window of {window}",
            kind.get_name()
        )
    }
}

/// [`Steps::fit`] as a group, which leaves no intermediate files.
pub struct Fit<'a> {
    pub steps: &'a Steps<'a>,
    pub embeddings: &'a Embeddings,
    pub train: &'a Labels,
}

impl Group for Fit<'_> {
    type Output = Model;

    fn run(&self, driver: &mut impl Driver) -> Result<Model> {
        self.steps.fit(driver, self.embeddings, self.train)
    }
}

impl Model {
    /// Its scores on `truth`, which is called `name`.
    pub fn score(&self, driver: &mut impl Driver, name: &str, truth: &Labels) -> Result<Scores> {
        driver.stage(&format!("score {name}"), self.scoring(truth))
    }

    fn scoring(&self, truth: &Labels) -> Score {
        Score {
            predictions: self.classified.predictions.clone(),
            train: self.train.clone(),
            truth: truth.clone(),
            population: None,
        }
    }
}

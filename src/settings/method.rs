//! The settings that decide the vectors and the predictions, as the user gives them.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::classify::Classifier;
use crate::content::EncoderMode;
use crate::error::{Error, Result};
use crate::structure::skipgram::MOST_WINDOW;
use crate::structure::walk::Guidance;
use crate::structure::walk::corpus::GROUP_TOKENS;

/// Skip-gram has a task for each pair of partitions, and lists them all.
pub(crate) const MOST_PARTITIONS: usize = 64;

/// How walks are made.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Walk {
    /// Uniform steps
    Deepwalk,
    /// Steps biased by p and q
    Node2vec,
    /// Steps biased by the training labels
    Guided,
    /// Uniform walks over the edges, and walks over shared attributes
    Gat2vec,
    /// Only walks over shared attributes
    Gat2vecBip,
    /// gat2vec with the training labels as attributes
    Gat2vecWl,
}

impl Walk {
    /// Whether the training labels reach the structure vectors.
    pub fn reads_labels(self) -> bool {
        matches!(self, Self::Guided | Self::Gat2vecWl)
    }

    pub(crate) fn crosses_attributes(self) -> bool {
        matches!(self, Self::Gat2vec | Self::Gat2vecBip | Self::Gat2vecWl)
    }
}

/// How content becomes vectors.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Content {
    /// The paper's autoencoder
    Autoencoder,
    /// Principal component analysis
    Pca,
    /// No content vectors
    None,
}

/// How nodes are embedded and classified. Whatever is not set has its default.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[command(about = None, long_about = None)]
pub struct Method {
    /// The kind of walk (deepwalk)
    #[arg(long, value_name = "KIND")]
    pub walk: Option<Walk>,
    /// Walks from each node (5; more on dense graphs, fewer on huge ones)
    #[arg(long, value_name = "N")]
    pub num_walks: Option<usize>,
    /// Nodes in a walk (40)
    #[arg(long, value_name = "N")]
    pub walk_length: Option<usize>,
    /// How far a context may lie from its centre (10; 5 for gat2vec)
    #[arg(long, value_name = "N")]
    pub window_size: Option<usize>,
    /// Columns of the structure vectors (128)
    #[arg(long, value_name = "N")]
    pub dimensions: Option<usize>,
    /// Passes of Skip-gram over the walks (1)
    #[arg(long, value_name = "N")]
    pub epochs: Option<usize>,
    /// Negatives for each pair (5)
    #[arg(long, value_name = "N")]
    pub negatives: Option<usize>,
    /// node2vec's return parameter (1); selects node2vec
    #[arg(long)]
    pub p: Option<f64>,
    /// node2vec's in-out parameter (1); selects node2vec
    #[arg(long)]
    pub q: Option<f64>,
    /// The constants of guided walks
    #[arg(skip)]
    pub guidance: Option<Guidance>,
    /// Train Skip-gram on disk, in partitions that this many workers can share
    #[arg(long, value_name = "N")]
    pub partitions: Option<usize>,
    /// How content becomes vectors (pca)
    #[arg(long, value_name = "METHOD")]
    pub content: Option<Content>,
    /// Columns of the content vectors (256; fewer past 500,000 nodes)
    #[arg(long, value_name = "N")]
    pub content_dimensions: Option<usize>,
    /// A pretrained sentence encoder for the text: a folder, or a Hugging Face name such as sentence-transformers/all-MiniLM-L6-v2
    #[arg(long, value_name = "NAME|FOLDER")]
    pub encoder: Option<PathBuf>,
    /// How the encoder is used (full)
    #[arg(long, value_name = "MODE")]
    pub encoder_mode: Option<EncoderMode>,
    /// The classifier (auto)
    #[arg(long, value_name = "KIND")]
    pub classifier: Option<Classifier>,
    /// Names every random choice (0)
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

impl Method {
    /// The kind of walk.
    pub fn walk(&self) -> Walk {
        self.resolve().walk
    }

    pub(crate) fn seed(&self) -> u64 {
        self.resolve().seed
    }

    /// Drops the settings of methods that `flags` replaces.
    pub(crate) fn give_way_to(&mut self, flags: &Self) {
        let chooses_walk = flags.walk.is_some() || flags.p.or(flags.q).is_some();
        if chooses_walk && flags.walk() != self.walk() {
            (self.walk, self.p, self.q, self.guidance) = <_>::default();
        }
        if flags.content == Some(Content::None) {
            self.content_dimensions = None;
        }
        if flags.content.is_some_and(|content| content != Content::Pca) {
            self.encoder = None;
            self.encoder_mode = None;
        }
        if flags.encoder.is_some() {
            self.content = None;
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        for (name, value, range) in [
            ("`num-walks`", self.num_walks, 1..=100_000),
            ("`walk-length`", self.walk_length, 2..=GROUP_TOKENS),
            ("`window-size`", self.window_size, 1..=MOST_WINDOW),
            ("`dimensions`", self.dimensions, 1..=4096),
            ("`epochs`", self.epochs, 1..=10_000),
            ("`negatives`", self.negatives, 1..=100),
            ("`partitions`", self.partitions, 1..=MOST_PARTITIONS),
            ("`content-dimensions`", self.content_dimensions, 1..=4096),
        ] {
            if value.is_some_and(|value| !range.contains(&value)) {
                let (least, most) = range.into_inner();
                return Err(Error::invalid(format!("{name} must be from {least} to {most}")));
            }
        }
        if self.p.iter().chain(&self.q).any(|bias| !(1e-6..=1e6).contains(bias)) {
            return Err(Error::invalid("`p` and `q` must be from 0.000001 to 1000000"));
        }
        let unused = if self.walk() != Walk::Node2vec && self.p.or(self.q).is_some() {
            "`p` and `q` are used only by `walk` node2vec"
        } else if self.walk() != Walk::Guided && self.guidance.is_some() {
            "guidance is used only by `walk` guided"
        } else if self.content == Some(Content::None) && self.content_dimensions.is_some() {
            "`content-dimensions` is not used with `content` none"
        } else if self.encoder.is_none() && self.encoder_mode.is_some() {
            "`encoder-mode` is used only with an `encoder`"
        } else if self.encoder.is_some() && self.content.is_some_and(|it| it != Content::Pca) {
            "an `encoder` is used only with `content` pca"
        } else if self.encoder_mode == Some(EncoderMode::Raw) && self.content_dimensions.is_some() {
            "`content-dimensions` is not used with `encoder-mode` raw"
        } else {
            return self.guidance.unwrap_or_default().check();
        };
        Err(Error::invalid(unused))
    }
}

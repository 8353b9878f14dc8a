//! Every default of the method, and every rule that depends on the graph's size.

use super::method::{Content, Method, Walk};
use crate::classify::Classifier;
use crate::content::{self, EncoderMode};
use crate::data::csr::Shape;
use crate::structure::walk::Guidance;

/// A [`Method`] with nothing left open but what follows from the graph's size.
#[derive(Clone, Copy, Debug)]
pub struct Resolved {
    pub walk: Walk,
    num_walks: Option<usize>,
    pub walk_length: usize,
    pub window_size: usize,
    pub dimensions: usize,
    pub epochs: usize,
    pub negatives: usize,
    pub p: f64,
    pub q: f64,
    pub guidance: Guidance,
    pub partitions: Option<usize>,
    pub content: Option<content::Method>,
    content_dimensions: Option<usize>,
    pub encoder_mode: EncoderMode,
    pub classifier: Classifier,
    pub seed: u64,
}

impl Method {
    /// Fills in the defaults.
    pub(crate) fn resolve(&self) -> Resolved {
        let is_biased = self.p.or(self.q).is_some();
        let walk = self.walk.unwrap_or(if is_biased { Walk::Node2vec } else { Walk::Deepwalk });
        Resolved {
            walk,
            num_walks: self.num_walks,
            walk_length: self.walk_length.unwrap_or(40),
            window_size: self.window_size.unwrap_or(if walk.crosses_attributes() { 5 } else { 10 }),
            dimensions: self.dimensions.unwrap_or(128),
            epochs: self.epochs.unwrap_or(1),
            negatives: self.negatives.unwrap_or(5),
            p: self.p.unwrap_or(1.0),
            q: self.q.unwrap_or(1.0),
            guidance: self.guidance.unwrap_or_default(),
            partitions: self.partitions,
            content: match self.content.unwrap_or(Content::Pca) {
                Content::Autoencoder => Some(content::Method::Autoencoder),
                Content::Pca => Some(content::Method::Pca),
                Content::None => None,
            },
            content_dimensions: self.content_dimensions,
            encoder_mode: self.encoder_mode.unwrap_or(EncoderMode::Full),
            classifier: self.classifier.unwrap_or(Classifier::Auto),
            seed: self.seed.unwrap_or(0),
        }
    }

    /// Every setting that is in force on this `graph` and so many `content_rows`.
    pub(crate) fn spelled_out(&self, graph: Option<Shape>, content_rows: Option<usize>) -> Self {
        let resolved = self.resolve();
        let is_node2vec = resolved.walk == Walk::Node2vec;
        let content_rows = resolved
            .content
            .and(content_rows)
            .filter(|_| resolved.encoder_mode != EncoderMode::Raw);
        Self {
            walk: Some(resolved.walk),
            num_walks: graph.map(|graph| resolved.num_walks(graph)).or(self.num_walks),
            walk_length: Some(resolved.walk_length),
            window_size: Some(resolved.window_size),
            dimensions: Some(resolved.dimensions),
            epochs: Some(resolved.epochs),
            negatives: Some(resolved.negatives),
            p: is_node2vec.then_some(resolved.p),
            q: is_node2vec.then_some(resolved.q),
            guidance: (resolved.walk == Walk::Guided).then_some(resolved.guidance),
            partitions: resolved.partitions,
            content: Some(self.content.unwrap_or(Content::Pca)),
            content_dimensions: content_rows
                .map(|rows| resolved.content_dimensions(rows))
                .or(self.content_dimensions),
            encoder: self.encoder.clone(),
            encoder_mode: self.encoder.as_ref().map(|_| resolved.encoder_mode),
            classifier: Some(resolved.classifier),
            seed: Some(resolved.seed),
        }
    }
}

impl Resolved {
    /// A node needs more walks the more neighbours it has. But Skip-gram's time grows with them,
    /// and their gain fades as the labels grow many.
    pub fn num_walks(&self, graph: Shape) -> usize {
        self.num_walks.unwrap_or(match graph.nodes {
            ..=1_000_000 => {
                (graph.arcs / 3).min(5_000_000).div_ceil(graph.nodes.max(1)).clamp(5, 20)
            }
            1_000_001..=10_000_000 => 2,
            _ => 1,
        })
    }

    /// Every later stage streams the vectors several times, so huge graphs get narrower ones.
    pub fn content_dimensions(&self, rows: usize) -> usize {
        self.content_dimensions.unwrap_or(match rows {
            ..500_000 => 256,
            500_000..2_000_000 => 128,
            _ => 64,
        })
    }
}

//! Link prediction: hold edges out, embed what is left, and see how well they are told from
//! non-edges.
//!
//! The learned scorer needs examples that look like the test's. So the graph that is left goes
//! through the same steps again, and the scorer learns from that second hold-out.

mod clues;
mod describe;
mod forest;
mod hold_out;
mod learn;
mod non_edges;
mod rank;
mod ranking;
mod scan;
#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::describe::{Describe, Described};
use self::hold_out::HoldOut;
pub use self::hold_out::{HeldOut, Pairs};
use self::{learn::Learn, rank::Rank};
use crate::classify::Embeddings;
use crate::data::csr::Graph;
use crate::engine::stage::Driver;
use crate::error::{Error, Result};
use crate::math::random::mix;

/// The most edges that the scorer learns from. It has a dozen inputs, and gains nothing from more.
const MOST_TRAINING_EDGES: usize = 25_000;

/// How well held-out edges were told from non-edges: links.json.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LinkScores {
    /// The pairs of nodes that an edge joins, in either direction.
    pub edges: usize,
    /// Those that were held out.
    pub held_out_edges: usize,
    /// The pairs without an edge that they were ranked among.
    pub non_edges: usize,
    /// The edges of the second hold-out that the learned scorer was fitted to. If it is 0 there
    /// were too few, and that scorer only adds up the structure's and the content's cosine.
    pub training_edges: usize,
    /// `learned`, `dot_product` and `adamic_adar`.
    pub scorers: Vec<ScorerScores>,
}

/// The quality of one scorer's ranking. Ties count as being in random order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScorerScores {
    /// The scorer.
    pub scorer: String,
    /// The chance that a held-out edge outranks a non-edge.
    pub roc_auc: f64,
    /// The mean, over held-out edges, of the precision at their rank.
    pub average_precision: f64,
    /// The precision at some ranks, the last of which is the number of held-out edges.
    pub precision_at: Vec<PrecisionAt>,
}

/// The share of edges among the best-ranked pairs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PrecisionAt {
    /// How many pairs count.
    pub k: usize,
    /// The share of them that are held-out edges.
    pub precision: f64,
}

/// Removes a random `share` of the edges, or as many as can go without splitting a component, and
/// draws as many non-edges. `graph` is the one that walks follow.
pub fn hold_out(
    driver: &mut impl Driver,
    graph: &Graph,
    both_ways: &Graph,
    share: f64,
    seed: u64,
) -> Result<HeldOut> {
    driver.stage("hold out edges", HoldOut::new(graph, both_ways, share, usize::MAX, seed))
}

/// Scores link prediction. `embed` makes the vectors of a graph, given as walks follow it and with
/// its edges both ways; it puts the text that it is given before the names of its stages.
pub fn evaluate<D: Driver>(
    driver: &mut D,
    graph: &Graph,
    both_ways: &Graph,
    share: f64,
    seed: u64,
    mut embed: impl FnMut(&mut D, &str, &Graph, &Graph) -> Result<Embeddings>,
) -> Result<LinkScores> {
    let test = hold_out(driver, graph, both_ways, share, seed)?;
    if test.pairs.edges == 0 {
        return Err(Error::invalid(
            "no edge can be held out: each is the only path between its ends",
        ));
    }
    if test.pairs.non_edges == 0 {
        return Err(Error::invalid(
            "there are no non-edges to rank: every pair of nodes is linked",
        ));
    }
    let second = HoldOut::new(&test.graph, &test.both_ways, share, MOST_TRAINING_EDGES, mix(seed));
    let practice = driver.stage("second hold-out: hold out edges", second)?;
    let mut describe = |driver: &mut D, step: &str, held: &HeldOut| -> Result<Described> {
        let embeddings = embed(driver, step, &held.graph, &held.both_ways)?;
        driver.stage(&format!("{step}: describe pairs"), Describe::new(held, embeddings))
    };
    let model = if Learn::has_enough(&practice.pairs) {
        let examples = describe(driver, "second hold-out", &practice)?;
        Some(driver.stage("train link scorer", Learn { examples, seed })?)
    } else {
        None
    };
    let (cases, is_trained) = (describe(driver, "hold-out", &test)?, model.is_some());
    Ok(LinkScores {
        edges: both_ways.shape.arcs / 2,
        held_out_edges: test.pairs.edges,
        non_edges: test.pairs.non_edges,
        training_edges: if is_trained { practice.pairs.edges } else { 0 },
        scorers: driver.stage("rank pairs", Rank { cases, model })?,
    })
}

//! Scores pairs of nodes, to recommend references and to measure link prediction.
//!
//! [`evaluate`] holds edges out, embeds what is left, and sees how well they are told from
//! non-edges. The learned scorer needs examples that look like the test's. So the graph that is
//! left goes through the same steps again, and the scorer learns from that second hold-out.

mod describe;
mod features;
mod forest;
mod hold_out;
mod learn;
mod non_edges;
mod paths;
mod per_node;
mod query;
mod rank;
mod ranking;
mod reader;
mod recommend;
mod scan;
mod scorer;
mod sides;
#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::describe::Describe;
use self::hold_out::{HeldOut, HoldOut};
use self::learn::Learn;
pub use self::non_edges::NonEdges;
use self::per_node::RankPerNode;
use self::rank::Rank;
pub use self::reader::{Citations, LinkInputs};
pub use self::recommend::{Manuscript, Recommender};
use self::scorer::FEWEST_EXAMPLES;
use crate::classify::Embeddings;
use crate::engine::driver::Driver;
use crate::error::{Error, Result};
use crate::import::CellTable;
use crate::math::random::mix;

/// The most edges that the scorer learns from. It is small, and gains nothing from more.
const MOST_TRAINING_EDGES: usize = 25_000;

/// What is held out, and what it is ranked among.
#[derive(Clone, Copy, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct LinkProtocol {
    /// The share of the edges to hold out
    #[arg(long, value_name = "SHARE", default_value_t = 0.15)]
    pub hold_out: f64,
    /// How the pairs without an edge are drawn
    #[arg(long, value_enum, value_name = "DRAW", default_value_t)]
    pub non_edges: NonEdges,
}

/// The default draw, with that share held out.
impl From<f64> for LinkProtocol {
    fn from(hold_out: f64) -> Self {
        Self { hold_out, non_edges: NonEdges::default() }
    }
}

/// How well held-out edges were told from non-edges: links.json.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LinkScores {
    /// The pairs of nodes that an edge joins, in either direction.
    pub edges: usize,
    /// Those that were held out.
    pub held_out_edges: usize,
    /// The pairs without an edge that they were ranked among.
    pub non_edges: usize,
    /// How those were drawn.
    pub non_edge_draw: NonEdges,
    /// The edges of the second hold-out that the learned scorer was fitted to. If it is 0 there
    /// were too few, and that scorer only adds up a few of its features.
    pub training_edges: usize,
    /// `learned`, `dot_product` and `adamic_adar`.
    pub scorers: Vec<ScorerScores>,
    /// How well `recommend` finds the held-out edges.
    pub per_node: NodeScores,
}

/// The ranks of a node's held-out references among all nodes, as means over nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeScores {
    /// The nodes that were scored: a sample of those with a held-out reference.
    pub nodes: usize,
    /// The mean reciprocal rank of the first held-out reference; 0 if it is past the last `k`.
    pub mrr: f64,
    /// The recall at some ranks.
    pub recall_at: Vec<RecallAt>,
}

/// The share of a node's held-out references that are among its best recommendations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecallAt {
    /// How many recommendations count.
    pub k: usize,
    /// The mean of that share.
    pub recall: f64,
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

/// Scores link prediction. `embed` makes the vectors of a graph; it puts the text that it is given
/// before the names of its stages.
pub fn evaluate<D: Driver>(
    driver: &mut D,
    graph: &Citations,
    years: Option<CellTable>,
    protocol: LinkProtocol,
    seed: u64,
    mut embed: impl FnMut(&mut D, &str, &Citations) -> Result<Embeddings>,
) -> Result<LinkScores> {
    let test = driver.stage("hold out edges", HoldOut::new(graph, protocol, usize::MAX, seed))?;
    if test.pairs.edges == 0 {
        return Err(Error::invalid(
            "no edge can be held out: each is the only path between its ends",
        ));
    }
    if test.pairs.non_edges == 0 {
        return Err(Error::invalid(match protocol.non_edges {
            NonEdges::Uniform => "there are no non-edges to rank: every pair of nodes is linked",
            NonEdges::Matched => {
                "there are no non-edges to rank: no swap of the held-out edges' ends gives one; \
                 raise `hold-out`, or set `non-edges` to uniform"
            }
        }));
    }
    let second = HoldOut::new(&test.rest, protocol, MOST_TRAINING_EDGES, mix(seed));
    let practice = driver.stage("second hold-out: hold out edges", second)?;
    let mut describe = |driver: &mut D, step: &str, held: &HeldOut| -> Result<_> {
        let Embeddings { nodes, structure, content, .. } = embed(driver, step, &held.rest)?;
        let content = content.map(|content| content.vectors);
        let inputs = LinkInputs {
            nodes,
            citations: held.rest.clone(),
            years: years.clone(),
            content,
            structure,
        };
        let stage = Describe { pairs: held.pairs.clone(), inputs: inputs.clone() };
        Ok((driver.stage(&format!("{step}: describe pairs"), stage)?, inputs))
    };
    let is_trained = practice.pairs.edges.min(practice.pairs.non_edges) >= FEWEST_EXAMPLES;
    let mut model = None;
    if is_trained {
        let (examples, _) = describe(driver, "second hold-out", &practice)?;
        model = Some(driver.stage("train link scorer", Learn { examples, seed })?);
    }
    let (cases, inputs) = describe(driver, "hold-out", &test)?;
    let inputs = LinkInputs { structure: None, ..inputs };
    Ok(LinkScores {
        edges: graph.both_ways.shape.arcs / 2,
        held_out_edges: test.pairs.edges,
        non_edges: test.pairs.non_edges,
        non_edge_draw: protocol.non_edges,
        training_edges: if is_trained { practice.pairs.edges } else { 0 },
        scorers: driver.stage("rank pairs", Rank { cases, model })?,
        per_node: driver
            .stage("rank per node", RankPerNode { inputs, whole: graph.clone(), seed })?,
    })
}

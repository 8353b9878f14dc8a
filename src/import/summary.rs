//! What import.json holds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::input::Reading;

/// What an import found: import.json.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ImportSummary {
    /// The nodes of all tables.
    pub nodes: usize,
    /// The edges after merging; undirected ones count once.
    pub edges: usize,
    /// The loops that were dropped.
    pub self_loops: usize,
    /// The edges that were merged into another.
    pub duplicate_edges: usize,
    /// The edges that were dropped for a weight of zero.
    pub zero_weight_edges: usize,
    /// The nodes without an edge.
    pub isolated_nodes: usize,
    /// For a directed graph: the share of its nodes that no edge leaves. Walks end there.
    pub dead_end_share: Option<f64>,
    /// Whether edges have weights.
    pub weighted: bool,
    /// The nodes that have a feature or a word.
    pub nodes_with_content: usize,
    /// The distinct features and words.
    pub features: usize,
    /// The nodes that have a label.
    pub labelled_nodes: usize,
    /// The distinct labels.
    pub classes: usize,
    /// The labelled nodes that the split leaves out, such as those without a year.
    #[serde(default)]
    pub labelled_nodes_in_no_part: usize,
    /// The first few features or words that alone give away the training labels.
    #[serde(default)]
    pub giveaways: Vec<String>,
    /// The files and columns that were not used, and other remarks on the data set as a whole.
    #[serde(default)]
    pub notes: Vec<String>,
    /// Each table, in the order in which they were joined.
    pub tables: Vec<TableSummary>,
}

impl ImportSummary {
    /// What the user may not expect.
    pub fn notices(&self) -> impl Iterator<Item = String> {
        let files = self.tables.iter().flat_map(|table| &table.files);
        let of_files = files.flat_map(|read| {
            read.notices.iter().map(|notice| format!("{}: {notice}", read.files()))
        });
        let dead_ends = self.dead_end_share.map(|share| {
            format!(
                "no edge leaves {:.0}% of the nodes, so directed walks end there",
                100.0 * share
            )
        });
        let left_out = (self.labelled_nodes_in_no_part > 0).then(|| {
            format!(
                "{} labelled nodes have no year or no part, and neither train nor test",
                self.labelled_nodes_in_no_part
            )
        });
        let giveaways = self.giveaways.iter().map(|name| format!("the feature {name:?} alone gives away the training labels; remove it if it was made from them"));
        self.notes.iter().cloned().chain(of_files).chain(dead_ends).chain(left_out).chain(giveaways)
    }
}

/// How one table was read and joined.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TableSummary {
    /// `edges`, `content`, `labels`, `split` or `years`.
    pub table: String,
    /// Its ids that an earlier table has too.
    pub matched_ids: usize,
    /// Its ids that no earlier table has.
    pub new_ids: usize,
    /// Its records that repeated another, and were merged.
    pub repeats: usize,
    /// How each file was read.
    pub files: Vec<Reading>,
}

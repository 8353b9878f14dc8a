//! What an import read, as people read it.

use super::text::{Text, lines};
use crate::import::summary::{ImportSummary, TableSummary};

/// More ways of reading one table are only counted.
const SHOWN_READINGS: usize = 4;

/// `1 node`, `2 nodes`.
fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// How a table's files were read, and how many of its ids no earlier table had.
fn described(table: &TableSummary, is_first: bool) -> Vec<String> {
    let (shown, others) = table.files.split_at(table.files.len().min(SHOWN_READINGS));
    let mut described: Vec<_> = shown
        .iter()
        .map(|read| format!("{}: {} ({})", table.table, read.files(), read.how))
        .collect();
    if !others.is_empty() {
        let files: u64 = others.iter().map(|read| 1 + read.more_files).sum();
        described.push(format!("  and {files} more files"));
    }
    if !is_first && table.new_ids > 0 {
        described.push(format!(
            "  {} of its {} ids are in none of the tables above",
            table.new_ids,
            table.new_ids + table.matched_ids
        ));
    }
    described
}

impl Text for ImportSummary {
    fn text(&self) -> String {
        let tables =
            self.tables.iter().enumerate().flat_map(|(at, table)| described(table, at == 0));
        let graph = format!(
            "{} and {}",
            counted(self.nodes, "node", "nodes"),
            counted(self.edges, "edge", "edges")
        );
        let parts = [
            (self.isolated_nodes * usize::from(self.edges > 0), "no edge".into()),
            (
                self.nodes_with_content,
                format!(
                    "content, with {}",
                    counted(
                        self.features,
                        "distinct feature or word",
                        "distinct features or words"
                    )
                ),
            ),
            (
                self.labelled_nodes,
                format!("a label, in {}", counted(self.classes, "class", "classes")),
            ),
        ];
        let parts = parts
            .into_iter()
            .filter(|&(count, _)| count > 0)
            .map(|(count, what)| format!("  {} {what}", counted(count, "node has", "nodes have")));
        let dropped = [
            (self.duplicate_edges, "repeat of an edge", "repeats of an edge"),
            (self.self_loops, "edge from a node to itself", "edges from a node to itself"),
            (self.zero_weight_edges, "edge of weight zero", "edges of weight zero"),
        ];
        let dropped: Vec<_> = dropped
            .into_iter()
            .filter(|&(count, ..)| count > 0)
            .map(|(count, one, many)| counted(count, one, many))
            .collect();
        let dropped =
            (!dropped.is_empty()).then(|| format!("  not counted: {}", dropped.join(", ")));
        lines(tables.chain([graph]).chain(parts).chain(dropped))
    }
}

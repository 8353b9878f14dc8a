//! What an import read, as people read it.

use super::text::{Text, lines};
use crate::import::summary::{ImportSummary, TableSummary};

fn described(table: &TableSummary) -> Vec<String> {
    let mut described: Vec<_> = table
        .files
        .iter()
        .take(3)
        .map(|read| format!("{}: {}: {}", table.table, read.file, read.how))
        .collect();
    described.extend(
        (table.files.len() > 3).then(|| format!("  and {} more files", table.files.len() - 3)),
    );
    let records: u64 = table.files.iter().map(|read| read.records).sum();
    described.push(format!(
        "  {records} records, {} merged; {} ids matched, {} new",
        table.repeats, table.matched_ids, table.new_ids
    ));
    described
}

impl Text for ImportSummary {
    fn text(&self) -> String {
        let Self {
            nodes,
            edges,
            self_loops,
            zero_weight_edges,
            isolated_nodes,
            nodes_with_content,
            features,
            labelled_nodes,
            classes,
            ..
        } = self;
        lines(self.tables.iter().flat_map(described).chain([
            format!("{nodes} nodes ({isolated_nodes} isolated), {edges} edges (dropped: {self_loops} loops, {zero_weight_edges} of weight zero)"),
            format!("{nodes_with_content} nodes have content ({features} features); {labelled_nodes} have labels ({classes} classes)"),
        ]))
    }
}

//! Finds the tables in a folder of the Open Graph Benchmark.

use std::path::Path;

use super::file::{InputFile, TableFiles};
use crate::error::Result;
use crate::input::files::paths::{children, plain_name};
use crate::input::formats::matrix::numpy;
use crate::input::layouts::Format;
use crate::input::record::Table;

/// The tables of an OGB folder, if it is one.
pub fn recognise(folder: &Path) -> Result<Option<TableFiles>> {
    let raw = folder.join("raw");
    if !raw.is_dir() {
        return Ok(None);
    }
    let mut tables = TableFiles::default();
    for file in children(&raw)? {
        let (held, format) = match plain_name(&file).as_str() {
            "edge.csv" => (vec![Table::Edges], Format::OgbRows),
            "num-node-list.csv" => (vec![Table::Edges], Format::OgbNodeCount),
            "node-feat.csv" => (vec![Table::Features], Format::OgbRows),
            "node-label.csv" => (vec![Table::Labels], Format::OgbRows),
            "node_year.csv" | "node-year.csv" => (vec![Table::Years], Format::OgbRows),
            "data.npz" | "node-label.npz" => (numpy::tables(&file)?, Format::Npz),
            _ => continue,
        };
        held.iter().for_each(|&table| tables[table as usize].push(InputFile::new(&file, format)));
    }
    if tables[Table::Edges as usize].is_empty() {
        return Ok(None);
    }
    let splits = folder.join("split");
    let splits = if splits.is_dir() { children(&splits)? } else { Vec::new() };
    if let Some(split) = splits.iter().find(|split| split.is_dir()) {
        for file in children(split)? {
            let name = plain_name(&file);
            let mut parts = ["train", "valid", "test"].into_iter();
            let part = parts.find(|&part| name.strip_suffix(".csv") == Some(part));
            tables[Table::Split as usize]
                .extend(part.map(|p| InputFile::new(&file, Format::OgbPart(p))));
        }
    }
    Ok(Some(tables))
}

//! The Open Graph Benchmark's folders, in which a node is its zero-based row.

use std::path::Path;

use crate::error::{Error, Result};
use crate::input::Table;
use crate::input::folder::Tables;
use crate::input::job::Job;
use crate::input::matrix::{self, numpy, with_id};
use crate::input::paths::{children, plain_name};
use crate::input::source::{Format, Source};
use crate::input::text::excerpt;

/// The tables of an OGB folder, if it is one.
pub fn recognise(folder: &Path) -> Result<Option<Tables>> {
    let raw = folder.join("raw");
    if !raw.is_dir() {
        return Ok(None);
    }
    let mut tables = Tables::default();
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
        held.iter().for_each(|&table| tables[table as usize].push(Source::new(&file, format)));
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
                .extend(part.map(|p| Source::new(&file, Format::OgbPart(p))));
        }
    }
    Ok(Some(tables))
}

fn index(job: &Job, cell: &str) -> Result<u64> {
    let index = cell.trim_ascii().parse::<u32>().map(u64::from);
    index.map_err(|_| job.fault(format!("{} is not a node number", excerpt(cell))))
}

/// Reads the edges, or a file with a line for each node.
pub fn read_rows(job: &mut Job) -> Result<()> {
    job.reading.how = "OGB rows".into();
    let mut first_width = (job.table == Table::Edges).then_some(2);
    job.for_each_line(|job, line| {
        let mut cells = line.split(',').map(str::trim_ascii);
        let width = line.bytes().filter(|&byte| byte == b',').count() + 1;
        let expected = *first_width.get_or_insert(width);
        if width != expected {
            return Err(job.fault(format!("expected {expected} fields but found {width}")));
        }
        if let (Table::Edges, Some((source, target))) = (job.table, line.split_once(',')) {
            return matrix::edge(job, index(job, source)?, index(job, target)?, 1.0);
        }
        // A blank line is a node without a value, so the line's number gives the row.
        with_id(job, job.line - 1, |job, node| match job.table {
            Table::Features => job.numbered_features(node, cells),
            _ if width == 1 => job.property(node, line.trim_matches('"')),
            _ => job.row(node, |job| {
                (0..).zip(&mut cells).try_for_each(|(task, cell)| match cell {
                    "1" | "1.0" => job.property(node, &u64::to_string(&task)),
                    _ => Ok(()),
                })
            }),
        })
    })
}

/// Declares the nodes, some of which may be in no edge.
pub fn read_node_count(job: &mut Job) -> Result<()> {
    job.reading.how = "OGB node count".into();
    let mut count = None;
    job.for_each_line(|job, line| match count.replace(index(job, line)?) {
        Some(_) => Err(job.fault("this data set holds many graphs, and only one can be read")),
        None => Ok(()),
    })?;
    let count = count.ok_or_else(|| Error::in_file(job.path, "the node count is missing"))?;
    // The files beside this one vouch for the count.
    let beside = children(job.path.parent().unwrap_or(job.path))?;
    let bytes = beside.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum();
    matrix::declare_rows(job, count, bytes)
}

/// Reads the nodes in one part of the split.
pub fn read_part(job: &mut Job, part: &str) -> Result<()> {
    job.reading.how = format!("OGB {part} nodes");
    job.for_each_line(|job, line| {
        with_id(job, index(job, line)?, |job, node| job.property(node, part))
    })
}

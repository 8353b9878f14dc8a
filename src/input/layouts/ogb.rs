//! The Open Graph Benchmark's files, in which a node is its zero-based row.

use crate::error::{Error, Result};
use crate::input::emit::emitter::Emitter;
use crate::input::emit::pieces::read_lines;
use crate::input::files::paths::children;
use crate::input::files::text::excerpt;
use crate::input::formats::matrix::entries::{declare_rows, row_edge, with_id};
use crate::input::record::Table;

fn index(out: &Emitter, cell: &str) -> Result<u64> {
    let index = cell.trim_ascii().parse::<u32>().map(u64::from);
    index.map_err(|_| out.fault(format!("{} is not a node number", excerpt(cell))))
}

/// Reads the edges, or a file with a line for each node.
pub fn read_rows(out: &mut Emitter) -> Result<()> {
    out.reading.how = "OGB rows".into();
    let first_width = (out.table == Table::Edges).then_some(2);
    read_lines(out, first_width, |out, first_width, line| {
        let mut cells = line.split(',').map(str::trim_ascii);
        let width = line.bytes().filter(|&byte| byte == b',').count() + 1;
        let expected = *first_width.get_or_insert(width);
        if width != expected {
            return Err(out.fault(format!("expected {expected} fields but found {width}")));
        }
        if let (Table::Edges, Some((source, target))) = (out.table, line.split_once(',')) {
            return row_edge(out, index(out, source)?, index(out, target)?, 1.0);
        }
        // A blank line is a node without a value, so the line's number gives the row.
        with_id(out, out.line - 1, |out, node| match out.table {
            Table::Features => out.numbered_features(node, cells),
            _ if width == 1 => out.property(node, line.trim_matches('"')),
            _ => out.row(node, |out| {
                (0..).zip(&mut cells).try_for_each(|(task, cell)| match cell {
                    "1" | "1.0" => out.property(node, &u64::to_string(&task)),
                    _ => Ok(()),
                })
            }),
        })
    })
}

/// Declares the nodes, some of which may be in no edge.
pub fn read_node_count(out: &mut Emitter) -> Result<()> {
    out.reading.how = "OGB node count".into();
    let mut count = None;
    out.for_each_line(|out, line| match count.replace(index(out, line)?) {
        Some(_) => Err(out.fault("this data set holds many graphs, and only one can be read")),
        None => Ok(()),
    })?;
    let count = count.ok_or_else(|| Error::in_file(out.path, "the node count is missing"))?;
    // The files beside this one vouch for the count.
    let beside = children(out.path.parent().unwrap_or(out.path))?;
    let bytes = beside.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum();
    declare_rows(out, count, bytes)
}

/// Reads the nodes in one part of the split.
pub fn read_part(out: &mut Emitter, part: &str) -> Result<()> {
    out.reading.how = format!("OGB {part} nodes");
    out.for_each_line(|out, line| {
        with_id(out, index(out, line)?, |out, node| out.property(node, part))
    })
}

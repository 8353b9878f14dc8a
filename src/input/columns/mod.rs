//! Turns a table into records.
//!
//! A column is found by a flag, else by a usual name, else by its position if the table is narrow
//! or has no header. Otherwise the error lists the columns and names the flag.

mod cells;
pub mod edge_shape;
pub mod feature_shape;
pub mod ids;
mod mapping;
mod pass;
pub mod property_shape;
pub mod shape;
pub mod text_shape;

use self::ids::id_column;
use self::mapping::Mapping;
use self::shape::{Columns, RowShape};
use crate::error::Result;
use crate::input::emit::emitter::Emitter;
use crate::input::formats::head::Head;
use crate::input::formats::{OpenTable, Storage};
use crate::input::names::expected::Names;
use crate::input::record::Table;

/// The columns that make up the table that `names` are for.
pub fn choose(head: &Head, names: Names) -> Result<Columns> {
    if names.table == Table::Edges {
        return edge_shape::choose(head, names);
    }
    let node = id_column(head, names)?;
    let others: Vec<_> = head.data_columns().filter(|&column| Some(column) != node).collect();
    match names.table {
        Table::Features => feature_shape::choose(head, names, node, others),
        Table::Text => text_shape::choose(head, names, node, others),
        _ => {
            Ok(Columns { node, shape: property_shape::choose(head, names, others)?, notice: None })
        }
    }
}

/// Reads the table that `out` is for.
pub fn read(out: &mut Emitter, storage: Storage) -> Result<()> {
    let (mut head, mut table) = storage.open(out.path, out.names(), out.opener)?;
    if head.names.is_empty() && head.width == out.context.header.len() {
        head.names = out.context.header.to_vec();
    }
    if head.width == 0 {
        out.reading.how = "empty".into();
        return Ok(());
    }
    let columns = choose(&head, out.names()).map_err(|error| out.placed(error))?;
    columns.notice.iter().for_each(|notice| out.notice(notice));
    out.reading.weighted = matches!(columns.shape, RowShape::Edge { weight: Some(_), .. });
    let mapping = Mapping::new(&head, columns);
    out.reading.how = mapping.describe();
    let needs_all = mapping.is_wide();

    let mut position = out.tracker.position().cloned();
    if table.skip_to(position.as_ref().map_or(0, |row| row.line), &|| out.tracker.sink.check())? {
        out.tracker.skip_to_position();
    } else {
        position = None;
    }
    // How columns are shared out among passes decides the order of the records.
    let passes = match &table {
        OpenTable::Columnar(table) => {
            let memory = position.as_ref().map_or(table.pass_memory(), |row| row.pass_memory);
            let pages = table.pages(&mapping.needs())?;
            mapping.in_passes(&pages, memory)
        }
        _ => vec![mapping],
    };
    for mapping in passes.into_iter().skip(position.as_ref().map_or(0, |row| row.pass)) {
        let needs = mapping.needs();
        pass::read(out, &mapping, table.rows(&needs, needs_all)?, position.take())?;
    }
    Ok(())
}

//! Chooses the column of a table of labels, parts or years.

use super::shape::{RowShape, flagged, no_column};
use crate::error::Result;
use crate::input::formats::head::Head;
use crate::input::names::expected::Names;
use crate::input::names::usual::{self, is_id};
use crate::input::record::Table;
use crate::input::values::openalex::{flattened, topic_level};
use crate::input::values::words::{is_bit, part_named};

/// The column that a flag gives, or else a usual name, among `columns`.
pub fn named_property(head: &Head, names: Names, columns: &[usize]) -> Option<RowShape> {
    if let Some(flag) = names.value_flags().first() {
        let topic = || {
            let level = topic_level(flag)?;
            let flat = head.flagged(&flattened(level, "display_name")).map(RowShape::Property);
            flat.or(head.flagged("primary_topic").map(|column| RowShape::Topic(column, level)))
        };
        return head
            .flagged(flag)
            .filter(|_| flag != "primary_topic")
            .map(RowShape::Property)
            .or_else(topic);
    }
    let own = head.database.map_or(&[][..], |database| match names.table {
        Table::Years => database.years,
        Table::Labels => database.labels,
        _ => &[],
    });
    let mut usual =
        [own, names.usual_values()].map(|list| usual::ranked(&head.names, list)).concat();
    usual.retain(|column| columns.contains(column));
    // Gephi's Label is the name that it shows.
    let is_caption = |column: usize| head.names[column] == "Label" && !head.has_repeats(column);
    usual
        .iter()
        .find(|&&column| !is_caption(column))
        .or(usual.first())
        .map(|&column| RowShape::Property(column))
}

/// The shape of the columns `others` beside that of the id.
pub fn choose(head: &Head, names: Names, others: Vec<usize>) -> Result<RowShape> {
    if let Some(shape) = named_property(head, names, &others) {
        return Ok(shape);
    }
    if !names.inputs.is_batch() {
        flagged(head, names.value_flags().first())?;
    }
    let is_mark = |&column: &usize| {
        head.values(column).all(is_bit)
            && head
                .is_named(column, |name| names.table == Table::Labels || part_named(name).is_some())
    };
    match (names.table, &others[..]) {
        (_, &[only]) if !head.is_named(only, is_id) || head.width > 1 => {
            Ok(RowShape::Property(only))
        }
        (Table::Labels | Table::Split, [_, _, ..]) if others.iter().all(is_mark) => {
            Ok(RowShape::Marks(others))
        }
        (Table::Labels, _) => Err(no_column(
            head,
            "labels beside the ids (see `label-column`, or `multi-label` for lists)",
        )),
        (Table::Years, _) => Err(no_column(head, "years beside the ids (see `year-column`)")),
        _ => Err(no_column(head, "column called split")),
    }
}

//! Chooses the columns of a table of text.

use super::shape::{Columns, NARROW, RowShape, flagged, no_column, withhold};
use crate::error::Result;
use crate::input::formats::head::Head;
use crate::input::names::databases::INVERTED_ABSTRACT;
use crate::input::names::expected::Names;
use crate::input::names::usual::{self, is_among};

/// The columns that have a usual name for text.
pub fn text_columns(head: &Head) -> Vec<usize> {
    match head.database {
        Some(database) => database.texts.iter().filter_map(|names| head.find(names)).collect(),
        None => (0..head.names.len())
            .filter(|&column| is_among(&head.names[column], usual::TEXTS))
            .collect(),
    }
}

/// The shape of the columns `others` beside that of the id.
pub fn choose(
    head: &Head,
    names: Names,
    node: Option<usize>,
    mut others: Vec<usize>,
) -> Result<Columns> {
    let given =
        names.inputs.text_column.iter().filter_map(|flag| flagged(head, Some(flag)).transpose());
    let mut columns = given.collect::<Result<Vec<_>>>()?;
    if columns.is_empty() {
        columns = text_columns(head);
        columns.retain(|column| others.contains(column));
    }
    if columns.is_empty() {
        let is_other_property = |name: &str| {
            [usual::LABELS, usual::SPLITS, usual::YEARS].iter().any(|list| is_among(name, list))
        };
        others.retain(|&column| !head.is_named(column, is_other_property));
        withhold(head, names.withheld, &mut others);
        if head.names.is_empty() || others.len() < NARROW {
            columns = others;
        }
    }
    let unused = withhold(head, names.withheld, &mut columns);
    if columns.is_empty() {
        return Err(no_column(head, "text other than the labels (see `text-column`)"));
    }
    let notice = (!unused.is_empty()).then(|| {
        format!(
            "column {} is not used as text, since it holds the labels",
            head.listed(unused.into_iter())
        )
    });
    let with_kind =
        |column| (column, head.is_named(column, |name| is_among(name, &[INVERTED_ABSTRACT])));
    Ok(Columns {
        node,
        shape: RowShape::Text(columns.into_iter().map(with_kind).collect()),
        notice,
    })
}

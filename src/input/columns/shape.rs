//! The parts that the columns of a table can play.

use crate::error::{Error, Result};
use crate::input::formats::head::Head;
use crate::input::formats::row::Need;
use crate::input::names::withheld::Withheld;
use crate::input::values::words::{is_bit, is_missing, whole_number};

/// A table with more columns than this is not read by position, unless it has no header.
pub const NARROW: usize = 3;

/// Where a row holds what it says about its node.
#[derive(Clone)]
pub enum RowShape {
    Edge {
        target: usize,
        weight: Option<usize>,
        targets: Targets,
    },
    /// An edge with NetworkX's dictionary of attributes in the third column.
    EdgeWithData,
    /// A column for each target.
    Adjacency,
    Long {
        name: usize,
        value: Option<usize>,
    },
    /// Each feature's column and name. A cell may also hold a list.
    Wide(Vec<(usize, String)>),
    /// Each text's column, and whether it holds OpenAlex's index of an abstract.
    Text(Vec<(usize, bool)>),
    Property(usize),
    /// OpenAlex's primary topic, and the level of it that is the label.
    Topic(usize, &'static str),
    /// Columns that are named after labels or parts, and hold 0 or 1.
    Marks(Vec<usize>),
}

/// How the cells of an edge's target are written.
#[derive(Clone, Copy, Default)]
pub struct Targets {
    /// What may stand between the items of a list, if a cell can be one.
    pub separators: Option<&'static [char]>,
    /// Whether `NA` and its like are no ids.
    pub marks_missing: bool,
    /// Whether whole numbers end in `.0`, as pandas writes a column that has gaps.
    pub has_fractions: bool,
}

impl Targets {
    /// The id in a cell or an item; empty if there is none.
    #[inline]
    pub fn id(self, text: &str) -> &str {
        match text {
            _ if self.marks_missing && is_missing(text) => "",
            _ if self.has_fractions => whole_number(text),
            _ => text,
        }
    }
}

/// The columns that make up a table.
#[derive(Clone)]
pub struct Columns {
    /// None if a node is known by its row.
    pub node: Option<usize>,
    pub shape: RowShape,
    /// What the user may not expect of this choice.
    pub notice: Option<String>,
}

impl Columns {
    /// The columns in use, the node's first.
    pub fn used(&self, head: &Head) -> Vec<(usize, Need)> {
        let numeric = |column: &usize| (*column, Need::Number);
        let mut used = Vec::from_iter(self.node.map(|node| (node, Need::Text)));
        match &self.shape {
            RowShape::Edge { target: key, weight: value, .. }
            | RowShape::Long { name: key, value } => {
                used.push((*key, Need::Words));
                used.extend(value.iter().map(numeric));
            }
            RowShape::EdgeWithData => used.extend([(1, Need::Text), (2, Need::Text)]),
            RowShape::Adjacency => used.extend((1..head.width).map(|column| numeric(&column))),
            RowShape::Wide(columns) => {
                used.extend(columns.iter().map(|(column, _)| numeric(column)))
            }
            RowShape::Text(columns) => {
                used.extend(columns.iter().map(|&(at, _)| (at, Need::Words)))
            }
            RowShape::Property(column) | RowShape::Topic(column, _) => {
                used.push((*column, Need::Words))
            }
            RowShape::Marks(columns) => used.extend(columns.iter().map(numeric)),
        }
        used
    }
}

/// The error for a table that lacks what is `wanted`.
pub fn no_column(head: &Head, wanted: &str) -> Error {
    Error::invalid(format!("found no {wanted}; the columns are {}", head.listed(0..head.width)))
}

/// The column that a flag gives, which must exist.
pub fn flagged(head: &Head, flag: Option<&String>) -> Result<Option<usize>> {
    let column = |flag: &String| {
        head.flagged(flag).ok_or_else(|| no_column(head, &format!("column {flag}")))
    };
    flag.map(column).transpose()
}

/// Takes out of `columns` those that stand for the labels, and returns them.
pub fn withhold(head: &Head, withheld: &Withheld, columns: &mut Vec<usize>) -> Vec<usize> {
    let may_be_one_hot =
        |column: usize| head.is_named(column, |name| withheld.may_be_one_hot(name));
    let is_one_hot = columns
        .iter()
        .filter(|&&column| may_be_one_hot(column))
        .all(|&column| head.values(column).all(is_bit));
    let is_withheld = |&mut column: &mut usize| match head.names.get(column) {
        Some(name) => {
            withheld.position == Some(column)
                || withheld.has(name)
                || (is_one_hot && may_be_one_hot(column))
        }
        None => withheld.position == Some(column),
    };
    columns.extract_if(.., is_withheld).collect()
}

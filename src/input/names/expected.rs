//! The names that one table may have, given the flags.

use super::usual::{
    FEATURES, LABELS, List, SOURCES, SPLITS, SURE_IDS, TARGETS, TEXTS, WEIGHTS, YEARS, is_among,
};
use super::withheld::Withheld;
use crate::input::options::Inputs;
use crate::input::record::Table;

/// The names to expect in the header of one table.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub table: Table,
    pub inputs: &'a Inputs,
    pub withheld: &'a Withheld,
}

impl<'a> Names<'a> {
    /// The usual names of the column that holds what the table says about a node.
    pub fn usual_values(self) -> List {
        [TARGETS, FEATURES, TEXTS, LABELS, SPLITS, YEARS][self.table as usize]
    }

    /// The user's names for that column.
    pub fn value_flags(self) -> &'a [String] {
        match self.table {
            Table::Edges => self.inputs.target_column.as_slice(),
            Table::Text => &self.inputs.text_column,
            Table::Labels => self.inputs.label_column.as_slice(),
            Table::Years => self.inputs.year_column.as_slice(),
            Table::Features | Table::Split => &[],
        }
    }

    /// Whether the name is that column's.
    pub fn is_value(self, name: &str) -> bool {
        match self.value_flags() {
            [] => is_among(name, self.usual_values()),
            _ => self.is_flagged_value(name),
        }
    }

    fn is_flagged_value(self, name: &str) -> bool {
        self.value_flags().iter().any(|flag| is_flag(name, flag))
    }

    /// Whether the user gave this name for any of the table's columns.
    pub fn is_flagged(self, name: &str) -> bool {
        let Inputs { source_column, weight_column, id_column, .. } = self.inputs;
        let flags = if self.table == Table::Edges {
            [source_column, weight_column]
        } else {
            [id_column; 2]
        };
        self.is_flagged_value(name) || flags.into_iter().flatten().any(|flag| is_flag(name, flag))
    }

    /// Whether the table would use a column of this name.
    pub fn is_used(self, name: &str) -> bool {
        let lists = if self.table == Table::Edges { [SOURCES, WEIGHTS] } else { [SURE_IDS; 2] };
        self.is_value(name)
            || self.is_flagged(name)
            || lists.iter().any(|list| is_among(name, list))
    }
}

/// Whether the flag gives this name; a number gives a position instead.
fn is_flag(name: &str, flag: &str) -> bool {
    flag.eq_ignore_ascii_case(name) && flag.parse::<usize>().is_err()
}

//! What is known of a table before its rows are read.

use std::collections::HashSet;

use crate::input::names::databases::Database;
use crate::input::names::usual::{self, List, is_index};

/// The most rows that are looked at.
pub const SAMPLE_ROWS: usize = 40;

/// A table's columns and first rows.
#[derive(Default)]
pub struct Head {
    pub how: String,
    /// Empty if the table has no header.
    pub names: Vec<String>,
    /// 0 for a file with nothing in it.
    pub width: usize,
    /// The first rows. A list starts with `[`, and some columns of a wide table may be blank.
    pub sample: Vec<Vec<String>>,
    /// Whether a comma in a number is surely its decimal mark.
    pub decimal_commas: bool,
    /// Whether all text is in quotes, as R writes it, so that a bare NA is already read as a null.
    pub quotes_text: bool,
    /// Whether the last cell of a row is the rest of its line, with a label between any two of these.
    pub ragged_at: Option<char>,
    /// The columns that pandas recorded as its index.
    pub index: Vec<usize>,
    /// The database that exported it.
    pub database: Option<&'static Database>,
    /// The last columns, which the file does not store.
    pub added: Vec<Added>,
}

/// The values of a column that is not stored.
pub enum Added {
    Constant(String),
    /// A range index of pandas.
    Range {
        start: i64,
        step: i64,
    },
}

impl Head {
    pub fn named(how: &str, names: Vec<String>) -> Self {
        Self { how: how.into(), width: names.len(), names, ..Self::default() }
    }

    /// Adds a column that the file does not store.
    pub fn add(&mut self, name: String, values: Added) {
        if self.names.is_empty() {
            self.names = (1..=self.width).map(|number| number.to_string()).collect();
        }
        self.names.push(name);
        self.added.push(values);
        self.width += 1;
    }

    /// The number of columns in the file itself.
    #[inline]
    pub fn stored(&self) -> usize {
        self.width - self.added.len()
    }

    /// Whether the column has a name that passes `test`.
    pub fn is_named(&self, column: usize, test: impl FnOnce(&str) -> bool) -> bool {
        self.names.get(column).is_some_and(|name| test(name))
    }

    /// The column that a flag names, or numbers from 1.
    pub fn flagged(&self, flag: &str) -> Option<usize> {
        let exact = self.names.iter().position(|name| name == flag);
        let any_case = || self.names.iter().position(|name| name.eq_ignore_ascii_case(flag));
        let numbered = || flag.parse::<usize>().ok()?.checked_sub(1).filter(|&at| at < self.width);
        exact.or_else(any_case).or_else(numbered)
    }

    /// The column with the likeliest name on the list.
    pub fn find(&self, list: List) -> Option<usize> {
        usual::ranked(&self.names, list).first().copied()
    }

    /// Adds a row to the sample.
    pub fn add_sample<'a>(&mut self, cells: impl Iterator<Item = &'a str>) {
        self.sample.push(cells.map(sampled).collect());
    }

    /// The first values of a column that are not blank.
    pub fn values(&self, column: usize) -> impl Iterator<Item = &str> {
        self.sample
            .iter()
            .filter_map(move |row| row.get(column))
            .map(String::as_str)
            .filter(|cell| !cell.is_empty())
    }

    /// Whether the column has values, and all of them pass `test`.
    pub fn holds_only(&self, column: usize, test: impl Fn(&str) -> bool) -> bool {
        self.values(column).next().is_some() && self.values(column).all(test)
    }

    /// How many of the column's first values differ.
    pub fn distinct(&self, column: usize) -> usize {
        self.values(column).collect::<HashSet<_>>().len()
    }

    /// Whether one of the column's first values comes twice.
    pub fn has_repeats(&self, column: usize) -> bool {
        self.distinct(column) < self.values(column).count()
    }

    /// Whether the column is a data frame's index.
    pub fn is_index(&self, column: usize) -> bool {
        self.index.contains(&column) || self.is_named(column, is_index)
    }

    /// The columns other than an index, or the margin of a spreadsheet.
    pub fn data_columns(&self) -> impl Iterator<Item = usize> {
        let is_margin =
            |&column: &usize| self.names.is_empty() && self.values(column).next().is_none();
        (0..self.width).skip_while(is_margin).filter(|&column| !self.is_index(column))
    }

    /// The first few of the columns, by name or number.
    pub fn listed(&self, columns: impl ExactSizeIterator<Item = usize>) -> String {
        const SHOWN: usize = 12;
        let more = columns.len().saturating_sub(SHOWN);
        let name = |column: usize| match self.names.get(column) {
            Some(name) if !name.is_empty() => name.chars().take(40).collect(),
            _ => (column + 1).to_string(),
        };
        let shown = columns.take(SHOWN).map(name).collect::<Vec<String>>().join(", ");
        if more == 0 { shown } else { format!("{shown} and {more} more") }
    }
}

/// As much of a cell as tells what it is.
pub fn sampled(cell: &str) -> String {
    cell[..cell.floor_char_boundary(200)].into()
}

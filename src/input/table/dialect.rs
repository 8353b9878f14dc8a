//! Tells a delimited file's delimiter and header from its first lines.

use super::Head;
use super::names::{Names, is_index};
use super::splitter::{Quoted, SPACES, Splitter};
use crate::input::Table;
use crate::input::text::{Blocks, is_comment};

/// In order of precedence: decimal commas may stand beside semicolons, and spaces beside any.
const DELIMITERS: [(u8, &str); 5] =
    [(b'\t', "tab"), (b';', "semicolon"), (b',', "comma"), (SPACES, "space"), (b'|', "bar")];
const SAMPLE_ROWS: usize = 40;
const SAMPLE_CELLS: usize = 4096;
const MOST_TITLE_ROWS: usize = 10;

/// How to read a delimited file.
pub struct Dialect {
    pub splitter: Splitter,
    /// Lines up to this one are comments, titles or the header.
    pub last_skipped_line: u64,
}

struct Row {
    cells: Vec<String>,
    first_line: u64,
    last_line: u64,
}

/// The first rows as one delimiter would cut them.
struct Trial {
    splitter: Splitter,
    name: &'static str,
    rows: Vec<Row>,
    /// The row that is a header by its words.
    header: Option<usize>,
}

/// Finds the dialect of the file whose first block is `blocks`.
pub fn sniff(blocks: &Blocks, names: Names) -> (Head, Dialect) {
    let mut best = Trial::new(blocks, DELIMITERS[0], names);
    for &delimiter in &DELIMITERS[1..] {
        let trial = Trial::new(blocks, delimiter, names);
        if trial.score() > best.score() {
            best = trial;
        }
    }
    let Trial { splitter, name, mut rows, header } = best;
    let header = header.or_else(|| {
        names.inputs.header.unwrap_or_else(|| stands_out(&rows, names.table)).then_some(0)
    });
    let header = header.and_then(|at| rows.drain(..rows.len().min(at + 1)).next_back());
    let last_skipped_line = match (&header, rows.first()) {
        (Some(header), _) => header.last_line,
        (None, Some(first)) => first.first_line - 1,
        (None, None) => blocks.lines().last().map_or(0, |(_, number)| number),
    };
    let sample: Vec<_> = rows.into_iter().map(|row| row.cells).collect();
    let row_width = sample.first().map_or(0, Vec::len);
    let mut column_names = match header {
        Some(header) => header.cells,
        None => commented_header(blocks, splitter, names, row_width).unwrap_or_default(),
    };
    let named = column_names.len();
    // R's write.table gives the row names no heading.
    let has_row_names = |(row, number): (&Vec<String>, usize)| {
        row.len() == named + 1 && (row[0] == number.to_string() || starts_quoted(blocks))
    };
    if named > 0 && row_width > 0 && sample.iter().zip(1..).all(has_row_names) {
        column_names.insert(0, String::new());
    }
    // Spreadsheets pad rows with empty columns.
    let mut width = if named > 0 { column_names.len() } else { row_width };
    let is_blank = |row: &Vec<String>, at: usize| row.get(at).is_none_or(String::is_empty);
    while width > 2 && sample.iter().chain([&column_names]).all(|row| is_blank(row, width - 1)) {
        width -= 1;
    }
    column_names.truncate(width);
    let how = format!("{name}-separated, {} header", if named > 0 { "with a" } else { "no" });
    let decimal_commas = splitter.delimiter == b';';
    let head = Head { how, names: column_names, width, sample, decimal_commas };
    (head, Dialect { splitter, last_skipped_line })
}

impl Trial {
    fn new(blocks: &Blocks, (delimiter, name): (u8, &'static str), names: Names) -> Self {
        let splitter = Splitter { delimiter, rest_after: None };
        let mut trial = Self { splitter, name, rows: sample(blocks, splitter), header: None };
        if names.inputs.header != Some(false) {
            trial.header = recognised_header(&trial.rows, names, delimiter);
        }
        let mut lines = blocks.lines().map(|(line, _)| line.trim_ascii());
        let first = lines.find(|line| !line.is_empty() && !is_comment(line)).unwrap_or_default();
        let ends_in_a_dictionary =
            first.ends_with("{}") || (first.ends_with('}') && first.contains("{'"));
        trial.splitter.rest_after = match names.table {
            Table::Edges if ends_in_a_dictionary => Some(2),
            Table::Text if delimiter == SPACES && trial.header.is_none() => Some(1),
            _ => return trial,
        };
        trial.rows = sample(blocks, trial.splitter);
        trial
    }

    /// Higher for a known header, then for a larger share of rows as wide as the first.
    fn score(&self) -> (bool, usize) {
        let rows = &self.rows[self.header.unwrap_or(0)..];
        let Some(first) = rows.first().filter(|row| row.cells.len() > 1) else { return (false, 0) };
        let width = first.cells.len();
        let cuts_a_dictionary = self.splitter.rest_after == Some(2)
            && !first.cells.get(2).is_some_and(|cell| cell.starts_with('{'));
        let has_two_values = |row: &Row| row.cells[1..].iter().any(|cell| !cell.is_empty());
        if cuts_a_dictionary || !rows.iter().any(has_two_values) {
            return (false, 0);
        }
        let agreeing = rows.iter().filter(|row| row.cells.len() == width).count();
        (self.header.is_some(), 1 + agreeing * 100 / rows.len())
    }
}

/// The first rows that are neither blank nor comments.
fn sample(blocks: &Blocks, splitter: Splitter) -> Vec<Row> {
    let mut quoted = Quoted::new(splitter.delimiter);
    let (mut rows, mut plain) = (Vec::<Row>::new(), Vec::new());
    let (mut first_line, mut cells_held) = (0, 0);
    for (line, number) in blocks.lines() {
        if !quoted.is_open() {
            first_line = number;
            if is_comment(line.trim_ascii_start()) {
                continue;
            }
        }
        let cells: Vec<String> = if quoted.is_open() || splitter.needs_quotes(line) {
            if !quoted.push(line) {
                continue;
            }
            quoted.cells().take(MOST_CELLS).map(String::from).collect()
        } else {
            let rest_after = splitter.rest_after.or(Some(MOST_CELLS));
            Splitter { rest_after, ..splitter }.split(line, &mut plain);
            plain.iter().copied().map(String::from).collect()
        };
        if cells.iter().any(|cell| !cell.trim_matches([',', ';']).is_empty()) {
            cells_held += cells.len();
            rows.push(Row { cells, first_line, last_line: number });
        }
        if rows.len() == SAMPLE_ROWS || (cells_held > SAMPLE_CELLS && rows.len() > 2) {
            break;
        }
    }
    rows
}

/// One more than a table may have, so that a wider one is noticed without being held.
const MOST_CELLS: usize = crate::input::limits::COLUMNS + 1;

/// A row of known names that has only titles above it, not rows that could be data.
fn recognised_header(rows: &[Row], names: Names, delimiter: u8) -> Option<usize> {
    let mut candidates = rows.iter().enumerate().take(MOST_TITLE_ROWS);
    let found = candidates.find(|&(at, Row { cells, .. })| {
        let is_title = |row: &Row| row.cells.len() != cells.len() || row.cells[1].is_empty();
        // Cut at spaces, a sentence could pass for a header; it would not fit the next row.
        let fits = |next: &Row| (cells.len()..=cells.len() + 1).contains(&next.cells.len());
        let is_prose = || cells.iter().any(|cell| cell.contains([',', ';']));
        names.is_header(cells)
            && rows[..at].iter().all(is_title)
            && (delimiter != SPACES || (rows.get(at + 1).is_none_or(fits) && !is_prose()))
    });
    found.map(|(at, _)| at)
}

/// Whether the first row differs from the rest as a header of unknown words would.
fn stands_out(rows: &[Row], table: Table) -> bool {
    let [first, rest @ ..] = rows else { return false };
    let is_number = |cell: &String| {
        cell.contains(|letter: char| letter.is_ascii_digit())
            && cell.replace(',', ".").parse::<f64>().is_ok()
    };
    let heads_numbers = |column: usize| {
        first.cells.get(column).is_some_and(|cell| !is_number(cell))
            && !rest.is_empty()
            && rest.iter().all(|row| row.cells.get(column).is_some_and(is_number))
    };
    // pandas numbers the columns of a frame that has no names.
    let counts_up = first.cells.iter().skip(1).zip(0..).all(|(cell, at)| *cell == at.to_string());
    match table {
        Table::Edges if first.cells.len() > 2 && is_index(&first.cells[0]) => {
            counts_up || heads_numbers(0)
        }
        Table::Edges => heads_numbers(0) && heads_numbers(1),
        _ if is_index(&first.cells[0]) => true,
        Table::Features | Table::Years => heads_numbers(0) || heads_numbers(first.cells.len() - 1),
        _ => heads_numbers(0),
    }
}

/// The names in the last comment above the data, as NumPy's `savetxt` and SNAP write them.
fn commented_header(
    blocks: &Blocks,
    splitter: Splitter,
    names: Names,
    width: usize,
) -> Option<Vec<String>> {
    let lines = blocks.lines().map(|(line, _)| line);
    let comment = lines.take_while(|line| is_comment(line)).last()?;
    let mut cells = Vec::new();
    splitter.split(&comment[1..], &mut cells);
    let cells: Vec<_> =
        (cells.len() == width).then(|| cells.into_iter().map(String::from))?.collect();
    (names.inputs.header != Some(false) && names.is_header(&cells)).then_some(cells)
}

fn starts_quoted(blocks: &Blocks) -> bool {
    blocks.lines().take(2).all(|(line, _)| line.starts_with('"'))
}

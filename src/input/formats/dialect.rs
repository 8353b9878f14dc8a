//! Tells a delimited file's delimiter and header from its first lines.

use super::head::{Head, SAMPLE_ROWS};
use super::header::{self, SampleRow};
use super::splitter::{Quoted, SPACES, Splitter};
use crate::input::files::text::{Blocks, is_comment};
use crate::input::names::expected::Names;
use crate::input::record::Table;

/// In order of precedence: decimal commas may stand beside semicolons, and spaces beside any.
const DELIMITERS: [(u8, &str); 5] =
    [(b'\t', "tab"), (b';', "semicolon"), (b',', "comma"), (SPACES, "space"), (b'|', "bar")];
const SAMPLE_CELLS: usize = 8192;
const MOST_TITLE_ROWS: usize = 12;

/// How to read a delimited file.
pub struct Dialect {
    pub splitter: Splitter,
    /// Lines up to this one are comments, titles or the header.
    pub last_skipped_line: u64,
    /// Whether an NA without quotes is a null, and one in quotes an id.
    pub has_bare_nulls: bool,
    /// The start of a header of known names, which can't be mistaken for data further on.
    pub known_header: Option<SampleRow>,
}

/// Where a row lies.
struct Place {
    first_line: u64,
    last_line: u64,
    has_spaces: bool,
}

/// The first rows that are neither blank nor comments, as one delimiter would cut them.
struct Candidate {
    splitter: Splitter,
    name: &'static str,
    rows: Vec<SampleRow>,
    places: Vec<Place>,
    header: Option<usize>,
    /// Whether the header has known names.
    is_known: bool,
}

/// Finds the dialect of the file whose first block is `blocks`. No row is cut into more than
/// `most_cells` and one.
pub fn sniff(blocks: &Blocks, names: Names, most_cells: usize) -> (Head, Dialect) {
    let candidates = DELIMITERS
        .into_iter()
        .map(|delimiter| Candidate::new(blocks, delimiter, names, most_cells));
    let best =
        candidates.reduce(|best, next| if next.score() > best.score() { next } else { best });
    let Candidate { splitter, name, rows: mut sample, places, header, is_known } =
        best.expect("there are delimiters");
    let last_skipped_line = match (header, places.first()) {
        (Some(header), _) => places[header].last_line,
        (None, Some(first)) => first.first_line - 1,
        (None, None) => blocks.lines().last().map_or(0, |(_, number)| number),
    };
    let header = header.and_then(|at| sample.drain(..=at).next_back());
    let known_header =
        header.as_ref().filter(|_| is_known).map(|cells| cells[..cells.len().min(8)].to_vec());
    sample.retain(|row| Some(row) != header.as_ref() || !is_known);
    let row_width = sample.first().map_or(0, Vec::len);
    let mut column_names =
        header.or_else(|| commented_header(blocks, splitter, names, &sample)).unwrap_or_default();
    let named = column_names.len();
    // R's write.table gives the row names no heading.
    let has_row_names = |(row, number): (&SampleRow, usize)| {
        row.len() == named + 1
            && !row[named].is_empty()
            && (row[0] == number.to_string() || starts_quoted(blocks))
    };
    if named > 0 && row_width > 0 && sample.iter().zip(1..).all(has_row_names) {
        column_names.insert(0, String::new());
    }
    // Spreadsheets pad rows with empty columns.
    let mut width = if named > 0 { column_names.len() } else { row_width };
    let is_blank = |row: &SampleRow, at: usize| row.get(at).is_none_or(String::is_empty);
    while width > 2 && sample.iter().chain([&column_names]).all(|row| is_blank(row, width - 1)) {
        width -= 1;
    }
    column_names.truncate(width);
    let how = format!("{name}-separated, {} header", if named > 0 { "with a" } else { "no" });
    let decimal_commas = splitter.delimiter == b';';
    let quotes_text = blocks
        .lines()
        .find(|&(_, number)| number >= last_skipped_line)
        .is_some_and(|(line, _)| line.starts_with('"'));
    let ragged_at = (names.table == Table::Labels && splitter.rest_after.is_some())
        .then_some(splitter.delimiter.into());
    let head = Head {
        how,
        names: column_names,
        width,
        sample,
        decimal_commas,
        quotes_text,
        ragged_at,
        ..Head::default()
    };
    let has_bare_nulls = quotes_text && names.table == Table::Edges;
    (head, Dialect { splitter, last_skipped_line, has_bare_nulls, known_header })
}

impl Candidate {
    fn new(
        blocks: &Blocks,
        (delimiter, name): (u8, &'static str),
        names: Names,
        most_cells: usize,
    ) -> Self {
        let splitter = Splitter { delimiter, rest_after: None };
        let (rows, places) = Default::default();
        let mut candidate = Self { splitter, name, rows, places, header: None, is_known: false };
        candidate.sample(blocks, most_cells);
        candidate.find_header(names);
        let mut lines = blocks.lines().map(|(line, _)| line.trim_ascii());
        let first = lines.find(|line| !line.is_empty() && !is_comment(line)).unwrap_or_default();
        let ends_in_a_dictionary =
            first.ends_with("{}") || (first.ends_with('}') && first.contains("{'"));
        let lists_labels = names.inputs.multi_label
            && names.inputs.label_column.is_none()
            && !blocks.text().contains('"');
        candidate.splitter.rest_after = match names.table {
            Table::Edges if ends_in_a_dictionary => Some(2),
            Table::Text if delimiter == SPACES && !candidate.is_known => Some(1),
            Table::Labels if lists_labels && candidate.header.is_none() => Some(1),
            _ => return candidate,
        };
        candidate.sample(blocks, most_cells);
        candidate.find_header(names);
        candidate
    }

    fn sample(&mut self, blocks: &Blocks, most_cells: usize) {
        let Self { splitter, rows, places, .. } = self;
        (*rows, *places) = Default::default();
        let (mut quoted, mut plain) = (Quoted::new(splitter.delimiter), Vec::new());
        let (mut first_line, mut cells_held) = (0, 0);
        for (line, number) in blocks.lines() {
            if !quoted.is_open() {
                first_line = number;
                // Excel takes a first line such as `sep=;` for a hint.
                let is_hint =
                    number == 1 && line.trim_matches('"').len() == 5 && line.contains("sep=");
                if is_hint || is_comment(line.trim_ascii_start()) {
                    continue;
                }
            }
            let cells: SampleRow =
                if !quoted.is_open() && splitter.split(line, &mut plain, most_cells) {
                    plain.iter().copied().map(String::from).collect()
                } else if quoted.push(line) {
                    quoted.cells().take(most_cells + 1).map(String::from).collect()
                } else {
                    continue;
                };
            if cells.iter().any(|cell| !cell.trim_matches([',', ';']).is_empty()) {
                cells_held += cells.len();
                rows.push(cells);
                places.push(Place {
                    first_line,
                    last_line: number,
                    has_spaces: line.contains(' '),
                });
            }
            if rows.len() == SAMPLE_ROWS || (cells_held > SAMPLE_CELLS && rows.len() > 2) {
                break;
            }
        }
    }

    /// Looks for a header that has only titles above it, not rows that could be data.
    fn find_header(&mut self, names: Names) {
        let (rows, spaces) = (&self.rows, self.splitter.delimiter == SPACES);
        let candidates = || 0..rows.len().min(MOST_TITLE_ROWS);
        let filled = |row: &SampleRow| row.iter().filter(|cell| !cell.is_empty()).count();
        let is_narrow = |above: usize, at: usize| {
            rows[above].len() != rows[at].len() || filled(&rows[above]) < 2
        };
        let is_known = |&at: &usize| {
            let (cells, below) = (&rows[at], &rows[at + 1..]);
            // A title with a comma in it is as wide as a pair.
            let is_prose = |above: usize| {
                !spaces && at < 4 && self.places[above].has_spaces && !self.places[at].has_spaces
            };
            // A spreadsheet's headings of merged cells leave gaps.
            let is_grouping = |above: usize| at < 3 && filled(&rows[above]) < rows[above].len();
            // Cut at spaces, a sentence could pass for a header; it would not fit the next row.
            let fits = |next: &SampleRow| (cells.len()..=cells.len() + 1).contains(&next.len());
            let is_sentence = || {
                !below.first().is_none_or(fits)
                    || cells.iter().any(|cell| cell.contains([',', ';']))
            };
            header::is_known(cells, below, names)
                && (0..at)
                    .all(|above| is_narrow(above, at) || is_prose(above) || is_grouping(above))
                && !(spaces && is_sentence())
        };
        let stands_out = |&at: &usize| {
            (0..at).all(|above| is_narrow(above, at))
                && header::stands_out(&rows[at..], names.table)
        };
        let known = candidates().find(is_known).filter(|_| names.inputs.header != Some(false));
        self.is_known = known.is_some();
        self.header = match names.inputs.header {
            Some(false) => None,
            Some(true) => known.or(candidates().find(stands_out)).or(candidates().next()),
            None => known.or_else(|| candidates().find(stands_out)),
        };
    }

    /// Higher for a known header, then for a larger share of rows as wide as the first.
    fn score(&self) -> (bool, usize) {
        let rows = &self.rows[self.header.unwrap_or(0)..];
        let Some(first) = rows.first().filter(|row| row.len() > 1) else { return (false, 0) };
        let cuts_a_dictionary = self.splitter.rest_after == Some(2)
            && !first.get(2).is_some_and(|cell| cell.starts_with('{'));
        let has_two_values = |row: &SampleRow| row[1..].iter().any(|cell| !cell.is_empty());
        // Cells aligned by several tabs, or a bar between spaces.
        let is_misfit =
            |row: &SampleRow| row.len() > 2 && !row[0].is_empty() && matches!(&*row[1], "" | "|");
        if cuts_a_dictionary
            || (!self.is_known && (!rows.iter().any(has_two_values) || rows.iter().all(is_misfit)))
        {
            return (false, 0);
        }
        let is_as_wide = |row: &&SampleRow| {
            row.get(first.len()..).is_some_and(|extra| extra.iter().all(String::is_empty))
        };
        let agreeing = rows.iter().filter(is_as_wide).count();
        (self.is_known, 1 + agreeing * 100 / rows.len())
    }
}

/// The names in the last comment above the data, as NumPy's `savetxt` and SNAP write them.
fn commented_header(
    blocks: &Blocks,
    splitter: Splitter,
    names: Names,
    sample: &[SampleRow],
) -> Option<SampleRow> {
    let lines = blocks.lines().map(|(line, _)| line).filter(|line| !line.is_empty());
    let comment = lines.take_while(|line| is_comment(line)).last()?;
    let (mut cells, width) = (Vec::new(), sample.first()?.len());
    let fits = splitter.split(&comment[1..], &mut cells, width) && cells.len() == width;
    let cells: SampleRow = fits.then(|| cells.into_iter().map(String::from))?.collect();
    (names.inputs.header != Some(false) && header::is_known(&cells, sample, names)).then_some(cells)
}

fn starts_quoted(blocks: &Blocks) -> bool {
    blocks.lines().take(2).all(|(line, _)| line.starts_with('"'))
}

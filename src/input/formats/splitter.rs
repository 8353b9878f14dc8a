//! Cuts lines into cells.

use std::borrow::Cow;

use csv_core::{ReadRecordResult, ReaderBuilder, Terminator};

use crate::input::files::text::find_each;

/// The delimiter that stands for any run of spaces and tabs.
pub const SPACES: u8 = b' ';

/// How the lines of one file are cut.
#[derive(Clone, Copy)]
pub struct Splitter {
    pub delimiter: u8,
    /// The number of cells after which the rest of the line is one more cell, quotes and all.
    pub rest_after: Option<usize>,
}

impl Splitter {
    /// Cuts a line in which quotes mean nothing, into `most` cells and one for the rest.
    #[inline(always)]
    pub fn split_plain<'a>(self, line: &'a str, cells: &mut Vec<&'a str>, most: usize) {
        cells.clear();
        let most = self.rest_after.unwrap_or(most);
        let spaces = self.delimiter == SPACES;
        let mut start = 0;
        find_each(line.as_bytes(), self.delimiters(), |at| {
            if !spaces || at > start {
                cells.push(line[start..at].trim_ascii());
            }
            start = at + 1;
            cells.len() < most
        });
        let last = line[start..].trim_ascii();
        if !spaces || !last.is_empty() {
            cells.push(last);
        }
    }

    /// Cuts a line whose quotes, if it has any, just enclose cells. Any other needs [`Quoted`].
    pub fn split<'a>(self, line: &'a str, cells: &mut Vec<&'a str>, most: usize) -> bool {
        if !line.contains('"') || (self.rest_after.is_some() && !line.starts_with('"')) {
            self.split_plain(line, cells, most);
            return true;
        }
        cells.clear();
        let is_delimiter = |byte: u8| self.delimiters().contains(&byte);
        let mut rest = if self.delimiter == SPACES { line.trim_ascii() } else { line };
        loop {
            let padded = rest.trim_start_matches(|letter| {
                letter == ' ' || (letter == '\t' && self.delimiter != b'\t')
            });
            let (cell, after) = match padded.strip_prefix('"').map(|inside| inside.split_once('"'))
            {
                Some(None) => return false,
                Some(Some((cell, after))) => (Some(cell), after),
                None => (None, padded),
            };
            let (outside, next) =
                after.split_at(after.bytes().position(is_delimiter).unwrap_or(after.len()));
            if cell.is_some_and(|cell| cell.ends_with('\\') || !outside.trim_ascii().is_empty()) {
                return false;
            }
            cells.push(cell.unwrap_or(outside).trim_ascii());
            if next.is_empty() || cells.len() > most {
                return true;
            }
            rest = &next[1..];
        }
    }

    #[inline]
    fn delimiters(self) -> [u8; 2] {
        [self.delimiter, if self.delimiter == SPACES { b'\t' } else { self.delimiter }]
    }
}

/// Gathers a record with quotes, which may run over several lines.
pub struct Quoted {
    reader: csv_core::Reader,
    delimiter: u8,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    bytes_used: usize,
    ends_used: usize,
    open: bool,
}

impl Quoted {
    pub fn new(delimiter: u8) -> Self {
        let reader =
            ReaderBuilder::new().delimiter(delimiter).terminator(Terminator::Any(b'\n')).build();
        let (bytes, ends) = (vec![0; 256], vec![0; 16]);
        Self { reader, delimiter, bytes, ends, bytes_used: 0, ends_used: 0, open: false }
    }

    /// Whether the last line ended inside quotes.
    pub fn is_open(&self) -> bool {
        self.open
    }

    /// The size of the record so far.
    pub fn bytes(&self) -> usize {
        self.bytes_used + size_of::<usize>() * self.ends_used
    }

    /// Forgets the open record.
    pub fn abandon(&mut self) {
        self.reader.reset();
        self.open = false;
    }

    /// Whether `line` would close the open quote in the middle of a cell. That quote was then a
    /// stray one, and has swallowed rows.
    pub fn is_misclosed_by(&self, line: &str) -> bool {
        let line = self.doubled(line).replace("\"\"", "");
        let after = line.split_once('"').map_or("", |(_, after)| after);
        let next =
            after.bytes().find(|&byte| byte == self.delimiter || !byte.is_ascii_whitespace());
        next.is_some_and(|byte| byte != self.delimiter)
    }

    /// The line with `""` for `\"`, if it escapes its quotes as Spark and R do.
    fn doubled<'a>(&self, line: &'a str) -> Cow<'a, str> {
        // Standard CSV has a second quote or the cell's end there.
        let is_escape = |(at, _)| {
            line.as_bytes().get(at + 2).is_some_and(|&next| next != b'"' && next != self.delimiter)
        };
        // At the end of a cell both look alike, but only one reading closes its quote.
        let stays_open = || self.open != (line.matches('"').count() % 2 == 1);
        let ends_cell =
            |(at, _)| line.as_bytes().get(at + 3).is_none_or(|&next| next == self.delimiter);
        let is_last_escape = || line.match_indices("\\\"\"").any(ends_cell) && stays_open();
        match line.match_indices("\\\"").any(is_escape) || is_last_escape() {
            true => line.replace("\\\\", "\0").replace("\\\"", "\"\"").replace('\0', "\\").into(),
            false => line.into(),
        }
    }

    /// Takes a line, and says whether it ends the record.
    pub fn push(&mut self, line: &str) -> bool {
        let line = self.doubled(line);
        if !self.open {
            (self.bytes_used, self.ends_used, self.open) = (0, 0, true);
        }
        for mut input in [line.as_bytes(), b"\n"] {
            while !input.is_empty() {
                let (bytes, ends) =
                    (&mut self.bytes[self.bytes_used..], &mut self.ends[self.ends_used..]);
                let (result, read, written, ended) = self.reader.read_record(input, bytes, ends);
                input = &input[read..];
                self.bytes_used += written;
                self.ends_used += ended;
                match result {
                    ReadRecordResult::OutputFull => self.bytes.resize(self.bytes.len() * 2, 0),
                    ReadRecordResult::OutputEndsFull => self.ends.resize(self.ends.len() * 2, 0),
                    ReadRecordResult::Record | ReadRecordResult::End => self.open = false,
                    ReadRecordResult::InputEmpty => {}
                }
            }
        }
        !self.open
    }

    /// The cells of the finished record.
    pub fn cells(&self) -> impl Iterator<Item = &str> {
        let mut start = 0;
        let cells = self.ends[..self.ends_used].iter().map(move |&end| {
            // Only ASCII was removed from valid text, so this can't fail.
            let cell = str::from_utf8(&self.bytes[start..end]).unwrap_or_default();
            start = end;
            // After `, ` the parser takes quotes for part of the value.
            let padded = cell.strip_prefix(' ').map(str::trim_ascii);
            let unquoted = padded.and_then(|cell| cell.strip_prefix('"')?.strip_suffix('"'));
            unquoted.unwrap_or(cell).trim_ascii()
        });
        cells.filter(|cell| !(self.delimiter == SPACES && cell.is_empty()))
    }
}

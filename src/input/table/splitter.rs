//! Cuts lines into cells.

use csv_core::{ReadRecordResult, ReaderBuilder, Terminator};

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
    /// Cuts a line in which quotes mean nothing.
    #[inline]
    pub fn split<'a>(self, line: &'a str, cells: &mut Vec<&'a str>) {
        cells.clear();
        let most = self.rest_after.unwrap_or(usize::MAX);
        let spaces = self.delimiter == SPACES;
        let other = if spaces { b'\t' } else { self.delimiter };
        let mut start = 0;
        // Cells are mostly too short for a vectorised search to pay.
        for (at, byte) in line.bytes().enumerate() {
            if byte == self.delimiter || byte == other {
                if !spaces || at > start {
                    cells.push(line[start..at].trim_ascii());
                }
                start = at + 1;
                if cells.len() == most {
                    break;
                }
            }
        }
        if !spaces || start < line.len() {
            cells.push(line[start..].trim_ascii());
        }
    }

    /// Whether the line must go through [`Quoted`].
    #[inline]
    pub fn needs_quotes(self, line: &str) -> bool {
        line.contains('"') && (self.rest_after.is_none() || line.starts_with('"'))
    }
}

/// Gathers a record with quotes, which may run over several lines.
pub struct Quoted {
    reader: csv_core::Reader,
    spaces: bool,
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
        let (spaces, bytes, ends) = (delimiter == SPACES, vec![0; 256], vec![0; 16]);
        Self { reader, spaces, bytes, ends, bytes_used: 0, ends_used: 0, open: false }
    }

    /// Whether the last line ended inside quotes.
    pub fn is_open(&self) -> bool {
        self.open
    }

    /// The size of the record so far.
    pub fn bytes(&self) -> usize {
        self.bytes_used + self.ends_used
    }

    /// Takes a line, and says whether it ends the record.
    pub fn push(&mut self, line: &str) -> bool {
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
        cells.filter(|cell| !(self.spaces && cell.is_empty()))
    }
}

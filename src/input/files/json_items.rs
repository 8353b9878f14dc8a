//! Turns a JSON array, or the pages of an API, into one item a line.

use std::io::{self, Read};

/// How the records of a JSON file are laid out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Framing {
    /// Whether the file is one array.
    in_array: bool,
    /// Whether its objects are pages, with the records under `results`.
    in_pages: bool,
    /// Whether a record takes several lines.
    is_indented: bool,
}

impl Framing {
    /// The framing of a file that starts with `text`, if that holds objects.
    pub fn of(text: &str) -> Option<Self> {
        let first = text.strip_prefix('[').unwrap_or(text).trim_ascii_start().strip_prefix('{')?;
        let key = first.trim_ascii_start().strip_prefix('"')?;
        let is_page = key.starts_with("meta\"") && key.contains("\"results\"");
        Some(Self {
            in_array: text.starts_with('['),
            in_pages: is_page || key.starts_with("results\""),
            is_indented: first.starts_with(['\n', '\r']),
        })
    }

    /// Whether each object stands by itself, outside any array.
    pub fn is_bare(self) -> bool {
        !self.in_array && !self.in_pages
    }

    /// The text with a record on each line. Unless it was so, line numbers then count the records.
    pub fn lines(self, text: impl Read + 'static) -> Box<dyn Read> {
        if self == Self::default() {
            return Box::new(text);
        }
        let page_depth = usize::from(self.in_array) + 1;
        let item_depth = usize::from(self.in_array) + 2 * usize::from(self.in_pages);
        let scanner = Scanner {
            page_depth: self.in_pages.then_some(page_depth),
            item_depth,
            ..Scanner::default()
        };
        Box::new(Items { text, scanner })
    }
}

struct Items<R> {
    text: R,
    scanner: Scanner,
}

/// Follows the brackets and strings. What it keeps is checked by the parser of JSON Lines.
#[derive(Default)]
struct Scanner {
    page_depth: Option<usize>,
    item_depth: usize,
    depth: usize,
    in_string: bool,
    is_escaped: bool,
    /// The start of the latest string directly inside a page.
    key: Vec<u8>,
    /// Whether a record ended with the last byte.
    owes_line_end: bool,
}

impl Scanner {
    /// Takes a byte, and says what stands for it.
    #[inline]
    fn scan(&mut self, byte: u8) -> Option<u8> {
        let is_in_page = self.page_depth == Some(self.depth);
        let is_wanted = self.page_depth.is_none() || self.key == b"results";
        if self.in_string {
            self.in_string = self.is_escaped || byte != b'"';
            self.is_escaped = !self.is_escaped && byte == b'\\';
            if is_in_page && self.in_string && self.key.len() < 8 {
                self.key.push(byte);
            }
            return (is_wanted && self.depth >= self.item_depth).then_some(byte);
        }
        let before = self.depth;
        match byte {
            b'"' => {
                self.in_string = true;
                self.key.truncate(if is_in_page { 0 } else { usize::MAX });
            }
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => self.depth = self.depth.saturating_sub(1),
            b' ' | b'\t' | b'\r' | b'\n' => {
                return (is_wanted && before > self.item_depth).then_some(b' ');
            }
            b',' if before == self.item_depth => return None,
            _ => {}
        }
        let is_kept = is_wanted && before.min(self.depth) >= self.item_depth;
        self.owes_line_end = is_kept && before > self.depth && self.depth == self.item_depth;
        is_kept.then_some(byte)
    }
}

impl<R: Read> Read for Items<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut written = 0;
        while written == 0 && !buffer.is_empty() {
            // A byte gives at most itself and a line end.
            let mut raw = [0; 1 << 12];
            let room = (buffer.len() / 2).clamp(1, raw.len());
            if std::mem::take(&mut self.scanner.owes_line_end) {
                buffer[0] = b'\n';
                return Ok(1);
            }
            let count = self.text.read(&mut raw[..room])?;
            if count == 0 && self.scanner.depth > 0 {
                return Err(io::Error::other("the JSON is cut off"));
            } else if count == 0 {
                break;
            }
            for &byte in &raw[..count] {
                let line_end = std::mem::take(&mut self.scanner.owes_line_end).then_some(b'\n');
                for kept in [line_end, self.scanner.scan(byte)].into_iter().flatten() {
                    buffer[written] = kept;
                    written += 1;
                }
            }
        }
        Ok(written)
    }
}

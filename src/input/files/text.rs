//! Text files as blocks of whole lines.

use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::path::Path;

use super::json_items::Framing;
use super::opener::{InFile, Opener};
use crate::budget::MIB;
use crate::error::{Error, Result};
use crate::input::limits::{COLUMNS, LINE_BYTES};

pub const BLOCK_BYTES: usize = 128 << 10;
/// The first block has a header and some rows to tell it by, even where lines are long.
const FIRST_LINES: u64 = 3;
/// How many times over a line may be held, with what is parsed from it.
const LINE_COPIES: usize = 4;
/// What a column takes in a table's header, sample and mapping.
pub const COLUMN_BYTES: usize = 400;

/// Whole lines of a file.
pub struct Block {
    pub text: String,
    /// Their one-based numbers.
    pub numbers: Range<u64>,
}

impl Block {
    /// Its lines with their numbers, without line ends.
    pub fn lines(&self) -> impl Iterator<Item = (&str, u64)> {
        lines(&self.text).zip(self.numbers.start..)
    }

    /// Its lines that aren't blank, trimmed, with their numbers.
    pub fn filled_lines(&self) -> impl Iterator<Item = (&str, u64)> {
        let trimmed = self.lines().map(|(line, number)| (line.trim_ascii(), number));
        trimmed.filter(|(line, _)| !line.is_empty())
    }
}

/// The lines of a text that ends with a line end.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text.as_bytes()).map(move |end| {
        let line = &text[start..end];
        start = end + 1;
        line.strip_suffix('\r').unwrap_or(line)
    })
}

/// A text file, one block of whole lines at a time.
pub struct Blocks<'a> {
    path: &'a Path,
    opener: Opener<'a>,
    reader: Box<dyn Read>,
    block: String,
    /// The start of the line that follows the block.
    rest: Vec<u8>,
    lines_before: u64,
    /// Whether lines end in a bare carriage return, as in Excel's "CSV (Macintosh)".
    bare_returns: Option<bool>,
}

impl<'a> Blocks<'a> {
    /// Opens the file at its first block.
    pub fn open(path: &'a Path, opener: Opener<'a>) -> Result<Self> {
        Self::framed(path, Framing::default(), opener)
    }

    /// Opens a file of JSON as one record a line.
    pub fn framed(path: &'a Path, framing: Framing, opener: Opener<'a>) -> Result<Self> {
        let reader = framing.lines(opener.text(path)?);
        let mut blocks = Self {
            path,
            opener,
            reader,
            block: String::new(),
            rest: Vec::new(),
            lines_before: 0,
            bare_returns: None,
        };
        blocks.advance()?;
        Ok(blocks)
    }

    /// The current block, which is empty at the end of the file.
    pub fn text(&self) -> &str {
        &self.block
    }

    /// The block's lines with their one-based numbers, without line ends.
    pub fn lines(&self) -> impl Iterator<Item = (&str, u64)> {
        lines(&self.block).zip(self.lines_before + 1..)
    }

    /// Takes the current block, or the next if that is taken. None at the end of the file.
    pub fn take(&mut self) -> Result<Option<Block>> {
        if self.block.is_empty() {
            self.advance()?;
        }
        let text = std::mem::take(&mut self.block);
        let first = self.lines_before + 1;
        self.lines_before += line_ends(text.as_bytes());
        Ok((!text.is_empty()).then(|| Block { text, numbers: first..self.lines_before + 1 }))
    }

    /// Moves to the next block.
    pub fn advance(&mut self) -> Result<()> {
        let mut bytes = std::mem::take(&mut self.block).into_bytes();
        self.lines_before += line_ends(&bytes);
        bytes.clear();
        bytes.append(&mut self.rest);
        self.fill(&mut bytes)?;
        let has_room = |bytes: &[u8]| 2 * LINE_COPIES * bytes.len() < self.opener.memory();
        let wants_more = self.lines_before == 0 && has_room(&bytes);
        for _ in 1..if wants_more { FIRST_LINES } else { 0 } {
            if line_ends(&bytes) < FIRST_LINES {
                bytes.append(&mut self.rest);
                self.fill(&mut bytes)?;
            }
        }
        self.opener.hold(LINE_COPIES * bytes.len());
        let (path, first_line) = (self.path, self.lines_before + 1);
        let not_text = |before: &[u8]| {
            let advice = "this is not UTF-8 text; name its encoding, as in `encoding` windows-1252";
            Error::at_line(path, first_line + line_ends(before), advice)
        };
        if let Some(zero) = memchr::memchr(0, &bytes).filter(|_| first_line == 1) {
            return Err(not_text(&bytes[..zero]));
        }
        self.block = String::from_utf8(bytes)
            .map_err(|error| not_text(&error.as_bytes()[..error.utf8_error().valid_up_to()]))?;
        Ok(())
    }

    /// Drops the lines before the one with that number, only counting them, unless `check` fails.
    pub fn skip_to(&mut self, line: u64, check: &dyn Fn() -> Result<()>) -> Result<()> {
        while self.lines_before + 1 < line && !self.block.is_empty() {
            check()?;
            let skipped = line - 1 - self.lines_before;
            match line_ends(self.block.as_bytes()) {
                lines if lines <= skipped => self.advance()?,
                _ => {
                    let lines = self.block.split_inclusive('\n').take(skipped as usize);
                    self.block.drain(..lines.map(str::len).sum::<usize>());
                    self.lines_before += skipped;
                }
            }
        }
        Ok(())
    }

    /// Reads on until `bytes` ends with a line end, or is empty at the end of the file.
    fn fill(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        let whole = memchr::memrchr(b'\n', bytes).map_or(0, |end| end + 1);
        loop {
            let start = bytes.len();
            if start - whole > longest_line(self.opener) {
                let rest = self.reader.by_ref().take(LINE_BYTES as u64);
                let rest = BufReader::new(rest).skip_until(b'\n').in_file(self.path)?;
                let line = self.lines_before + line_ends(bytes) + 1;
                let (seen, length) = (start - whole, start - whole + rest);
                // A header of many columns needs more than its length, and the refusal should say so.
                let columns =
                    memchr::memchr3_iter(b',', b';', b'\t', bytes).count() * length / seen;
                if line == 1
                    && !bytes.starts_with(b"{")
                    && length <= LINE_BYTES
                    && columns <= COLUMNS
                {
                    self.opener.require(
                        "the first line",
                        self.path,
                        (columns * COLUMN_BYTES).max(length * LINE_COPIES),
                    )?;
                }
                check_length(length, self.opener, self.path, line)?;
            }
            bytes.reserve(BLOCK_BYTES);
            let mut next = self.reader.by_ref().take(BLOCK_BYTES as u64);
            let at_end = next.read_to_end(bytes).in_file(self.path)? < BLOCK_BYTES;
            let new = &mut bytes[start..];
            let only_returns = || new.contains(&b'\r') && !new.contains(&b'\n');
            if *self.bare_returns.get_or_insert_with(only_returns) {
                new.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
            }
            if at_end {
                bytes.extend(bytes.last().filter(|&&last| last != b'\n').map(|_| b'\n'));
                return Ok(());
            }
            if let Some(last) = memchr::memrchr(b'\n', new) {
                self.rest.extend(bytes.drain(start + last + 1..));
                return Ok(());
            }
        }
    }

    /// Visits each line that isn't blank, trimmed, with its number.
    pub fn for_each_line(&mut self, mut visit: impl FnMut(&str, u64) -> Result<()>) -> Result<()> {
        while let Some(block) = self.take()? {
            block.filled_lines().try_for_each(|(line, number)| visit(line, number))?;
        }
        Ok(())
    }
}

fn line_ends(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

/// The longest line that is within both the limit and the budget.
pub fn longest_line(opener: Opener) -> usize {
    LINE_BYTES.min(opener.memory() / LINE_COPIES)
}

/// Refuses a line that is over the [longest](longest_line).
pub fn check_length(bytes: usize, opener: Opener, path: &Path, line: u64) -> Result<()> {
    if bytes <= LINE_BYTES {
        return opener.require(&format!("line {line}"), path, LINE_COPIES * bytes);
    }
    let limit = LINE_BYTES / MIB;
    let message = format!("a line or quoted field is too long: the limit is {limit} MiB");
    Err(Error::at_line(path, line, message))
}

/// Whether the line starts as comments do.
pub fn is_comment(line: &str) -> bool {
    line.starts_with(['#', '%'])
}

/// Whether it is a comment even where `#tag` would be an id.
pub fn is_remark(line: &str) -> bool {
    is_comment(line) && (line.len() == 1 || line[1..].starts_with(' '))
}

/// Passes `visit` the place of each `a` or `b`, until it returns false. Eight bytes are tested
/// at once, which beats a call to `memchr` where they lie close together.
#[inline(always)]
pub fn find_each(text: &[u8], [a, b]: [u8; 2], mut visit: impl FnMut(usize) -> bool) {
    const LOW_BITS: u64 = u64::from_le_bytes([0x7f; 8]);
    // The top bit of each byte of `word` that equals `byte`.
    let matches = |word: u64, byte: u8| {
        let difference = word ^ u64::from_le_bytes([byte; 8]);
        !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS)
    };
    for start in (0..text.len()).step_by(8) {
        let word = match (text[start..].first_chunk(), text.last_chunk()) {
            (Some(word), _) => u64::from_le_bytes(*word),
            (_, Some(last)) => u64::from_le_bytes(*last) >> (8 * (start + 8 - text.len())),
            _ => text.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        let mut found = matches(word, a) | matches(word, b);
        while found != 0 {
            if !visit(start + found.trailing_zeros() as usize / 8) {
                return;
            }
            found &= found - 1;
        }
    }
}

/// The start of a value, quoted for a message.
pub fn excerpt(text: &str) -> String {
    format!("{:?}", &text[..text.floor_char_boundary(60)])
}

/// Visits the id on each line that is not blank, with the line's number.
pub fn visit_ids(path: &Path, visit: impl FnMut(&str, u64) -> Result<()>) -> Result<()> {
    let opener = Opener { encoding: None, working: 16 * MIB, parts: 1, held: &0.into() };
    Blocks::open(path, opener)?.for_each_line(visit)
}

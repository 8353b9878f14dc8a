//! Bytes to lines: decompression, decoding, and blocks of whole lines.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use super::limits::LINE_BYTES;
use crate::budget::MIB;
use crate::error::{Error, Result};

const BLOCK_BYTES: usize = 128 << 10;

/// Blames a failure on the user's file.
pub trait InFile<T> {
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T, E: Display> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|error| Error::in_file(path, format!("can't be read: {error}")))
    }
}

/// The bytes of a plain, gzip or zstd file.
pub fn decompressed(path: &Path) -> Result<Box<dyn Read>> {
    let mut file = BufReader::with_capacity(32 << 10, File::open(path).in_file(path)?);
    Ok(match file.fill_buf().in_file(path)? {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(file)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            let mut decoder = zstd::Decoder::with_buffer(file).in_file(path)?;
            // 8 MiB serves every level up to 19; `--long` windows would break small budgets.
            decoder.window_log_max(23).in_file(path)?;
            Box::new(decoder)
        }
        _ => Box::new(file),
    })
}

/// The text of a file as unchecked UTF-8. A byte-order mark overrides `encoding`.
pub fn decoded(path: &Path, encoding: Option<&str>) -> Result<impl Read + use<>> {
    let named = |name: &str| {
        Encoding::for_label(name.replace("latin-1", "latin1").as_bytes()).ok_or_else(|| {
            Error::invalid(format!("--encoding {name} is unknown; try windows-1252 or utf-16"))
        })
    };
    // UTF-8 is left undecoded, so that a bad byte is refused and not replaced.
    let encoding = encoding.map(named).transpose()?.filter(|&named| named != encoding_rs::UTF_8);
    Ok(DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .utf8_passthru(true)
        .strip_bom(true)
        .bom_override(true)
        .build(decompressed(path)?))
}

/// A text file, one block of whole lines at a time.
pub struct Blocks<'a> {
    path: &'a Path,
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
    pub fn open(path: &'a Path, encoding: Option<&str>) -> Result<Self> {
        let reader = Box::new(decoded(path, encoding)?);
        let (block, rest) = Default::default();
        let mut blocks = Self { path, reader, block, rest, lines_before: 0, bare_returns: None };
        blocks.advance()?;
        Ok(blocks)
    }

    /// The current block, which is empty at the end of the file.
    pub fn text(&self) -> &str {
        &self.block
    }

    /// The block's lines with their one-based numbers, without line ends.
    pub fn lines(&self) -> impl Iterator<Item = (&str, u64)> {
        let mut start = 0;
        let lines = memchr::memchr_iter(b'\n', self.block.as_bytes()).map(move |end| {
            let line = &self.block[start..end];
            start = end + 1;
            line.strip_suffix('\r').unwrap_or(line)
        });
        lines.zip(self.lines_before + 1..)
    }

    /// Moves to the next block.
    pub fn advance(&mut self) -> Result<()> {
        let mut bytes = std::mem::take(&mut self.block).into_bytes();
        self.lines_before += line_ends(&bytes);
        bytes.clear();
        bytes.append(&mut self.rest);
        self.fill(&mut bytes)?;
        let (path, first_line) = (self.path, self.lines_before + 1);
        let not_text = |before: &[u8]| {
            let advice = "this is not UTF-8 text; name its encoding, as in --encoding windows-1252";
            Error::at_line(path, first_line + line_ends(before), advice)
        };
        if let Some(zero) = memchr::memchr(0, &bytes).filter(|_| first_line == 1) {
            return Err(not_text(&bytes[..zero]));
        }
        self.block = String::from_utf8(bytes)
            .map_err(|error| not_text(&error.as_bytes()[..error.utf8_error().valid_up_to()]))?;
        Ok(())
    }

    /// Reads on until `bytes` ends with a line end, or is empty at the end of the file.
    fn fill(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        loop {
            let start = bytes.len();
            if start > LINE_BYTES {
                return Err(too_long(self.path, self.lines_before + 1));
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
    pub fn for_each_line(mut self, mut visit: impl FnMut(&str, u64) -> Result<()>) -> Result<()> {
        while !self.block.is_empty() {
            let trimmed = self.lines().map(|(line, number)| (line.trim_ascii(), number));
            for (line, number) in trimmed.filter(|(line, _)| !line.is_empty()) {
                visit(line, number)?;
            }
            self.advance()?;
        }
        Ok(())
    }
}

fn line_ends(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

/// The refusal of a line past the limit.
pub fn too_long(path: &Path, line: u64) -> Error {
    let limit = LINE_BYTES / MIB;
    Error::at_line(path, line, format!("a line or quoted field is over the limit of {limit} MiB"))
}

/// Whether the line starts as comments do.
pub fn is_comment(line: &str) -> bool {
    line.starts_with(['#', '%'])
}

/// The start of a value, quoted for a message.
pub fn excerpt(text: &str) -> String {
    format!("{:?}", &text[..text.floor_char_boundary(60)])
}

//! Opens the user's files: their compression, their encoding, and the memory that reading may take.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::budget;
use crate::error::{Error, Result};

/// Blames a failure on the user's file.
pub trait InFile<T> {
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T, E: Display> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|error| Error::in_file(path, format!("can't be read: {error}")))
    }
}

/// How the files of one table are opened.
#[derive(Clone, Copy)]
pub struct Opener<'a> {
    pub encoding: Option<&'a str>,
    /// The working memory of the import.
    pub working: usize,
    /// Reading gets one such part of it.
    pub parts: usize,
    /// The most that was held so far.
    pub held: &'a AtomicUsize,
}

impl Opener<'_> {
    /// The bytes that reading may hold.
    pub fn memory(self) -> usize {
        self.working / self.parts
    }

    /// Notes that so many bytes are held.
    pub fn hold(self, bytes: usize) {
        self.held.fetch_max(bytes, Relaxed);
    }

    /// Refuses to hold `bytes` of the file unless they fit.
    pub fn require(self, what: &str, path: &Path, bytes: usize) -> Result<()> {
        self.hold(bytes);
        let needed = bytes.saturating_mul(self.parts);
        budget::require(&format!("{what} of {}", path.display()), needed, self.working)
    }

    /// The bytes of a plain, gzip or zstd file.
    pub fn bytes(self, path: &Path) -> Result<Box<dyn Read>> {
        let mut file = BufReader::with_capacity(32 << 10, File::open(path).in_file(path)?);
        Ok(match file.fill_buf().in_file(path)? {
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(file)),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => {
                let mut decoder = zstd::Decoder::with_buffer(file).in_file(path)?;
                // 8 MiB serves every level up to 19.
                let window = (self.memory() / 2).clamp(1 << 23, 1 << 31);
                decoder.window_log_max(window.ilog2()).in_file(path)?;
                Box::new(Zstd(decoder))
            }
            _ => Box::new(file),
        })
    }

    /// The text of a file as unchecked UTF-8. A byte-order mark overrides the encoding.
    pub fn text(self, path: &Path) -> Result<impl Read + use<>> {
        // UTF-8 is left undecoded, so that a bad byte is refused and not replaced.
        let encoding = self.encoding.map(encoding_named).transpose()?;
        Ok(DecodeReaderBytesBuilder::new()
            .encoding(encoding.filter(|&named| named != encoding_rs::UTF_8))
            .utf8_passthru(true)
            .strip_bom(true)
            .bom_override(true)
            .build(self.bytes(path)?))
    }
}

/// The encoding with that name on the web or in Python.
fn encoding_named(name: &str) -> Result<&'static Encoding> {
    let label = match name.to_lowercase().replace(['-', '_'], "").as_str() {
        "utf8sig" => "utf-8".into(),
        "utf16" | "utf16le" => "utf-16le".into(),
        "utf16be" => "utf-16be".into(),
        "latin1" => "latin1".into(),
        "macroman" => "macintosh".into(),
        "cp932" => "shift-jis".into(),
        _ => name.replace('_', "-"),
    };
    Encoding::for_label(label.as_bytes()).ok_or_else(|| {
        Error::invalid(format!("`encoding` {name} is unknown; try windows-1252 or utf-16"))
    })
}

/// Says what to do about a window that is too large.
struct Zstd<R>(R);

impl<R: Read> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.to_string().contains("too much memory") {
            true => io::Error::other("its zstd window is too large: raise `memory`, or unpack it"),
            false => error,
        })
    }
}

//! Opens the user's files: their compression, their encoding, and the memory that reading may take.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::budget;
use crate::error::{AtPath, Error, Result};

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

/// The first bytes that `reader` gives of the file at `path`.
pub fn first_bytes(reader: impl Read, length: u64, path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(length).read_to_end(&mut bytes).in_file(path)?;
    Ok(bytes)
}

/// Copies a user's file to one of ours. Unlike `io::copy`, it knows whose fault a failure is.
pub fn copy_out(mut reader: impl Read, from: &Path, copy: &mut File, to: &Path) -> Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        match reader.read(&mut buffer).in_file(from)? {
            0 => return Ok(()),
            count => copy.write_all(&buffer[..count]).at(to)?,
        }
    }
}

/// Stops a value that would outgrow the memory, as the limit on a line does elsewhere.
pub struct Metered<R> {
    pub text: R,
    /// The bytes that may still be read.
    pub room: Rc<std::cell::Cell<usize>>,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        let too_long = || io::Error::other("a value is over the limit of a line, or of `memory`");
        self.room.set(self.room.get().checked_sub(count).ok_or_else(too_long)?);
        Ok(count)
    }
}

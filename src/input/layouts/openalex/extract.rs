//! Parses files of works on all threads, and keeps what is wanted of each in a file of its own.
//!
//! An extract is a series of blocks. Each vouches for itself, so that an import that was cut off
//! goes on after the last whole one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;
use serde_json::Value;

use super::work::{Facts, Wanted, Work};
use crate::budget::MIB;
use crate::error::{AtPath, Error, Result};
use crate::input::files::opener::Opener;
use crate::input::files::paths;
use crate::input::files::text::{self, Blocks};
use crate::input::formats::Storage;
use crate::input::formats::row::{Cell, Need, Row};
use crate::input::limits::LINE_BYTES;
use crate::input::names::expected::Names;
use crate::parallel::{self, Emit};
use crate::progress::Progress;

/// The JSON that makes one block.
const BLOCK_BYTES: usize = MIB;
/// The working memory that one more file needs to be read beside the others, with its longest lines.
const FILE_MEMORY: usize = 48 * MIB;
/// The end of the last block.
const WHOLE_FILE: u64 = u64::MAX;

/// What stands before a block.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    /// The last line or row that it covers.
    end: u64,
    /// The bytes of each [`Section`].
    lengths: [u64; 3],
    digest: [u8; 32],
}

/// A block holds a list of each of these, so that a table need not read the others.
#[derive(Clone, Copy)]
pub enum Section {
    Facts,
    References,
    Texts,
}

/// Lines of JSON, and the number of the first.
struct Lines {
    text: String,
    first: u64,
}

/// The extracts of some files, which are deleted with it unless they are [kept](Self::keep).
#[derive(Debug)]
pub struct Extracts {
    folder: PathBuf,
    is_kept: AtomicBool,
}

impl Drop for Extracts {
    fn drop(&mut self) {
        if !*self.is_kept.get_mut() {
            fs::remove_dir_all(&self.folder).ok();
        }
    }
}

impl Extracts {
    /// Those in `folder`, which may hold what an earlier attempt wrote of the same files.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, is_kept: false.into() }
    }

    /// Leaves them for the next attempt.
    pub fn keep(&self) {
        self.is_kept.store(true, Relaxed);
    }

    fn path_of(&self, file: &Path) -> PathBuf {
        self.folder.join(&blake3::hash(file.as_os_str().as_encoded_bytes()).to_hex()[..32])
    }

    /// The disk that they take.
    pub fn bytes(&self) -> usize {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        files.filter_map(|file| file.metadata().ok()).map(|file| file.len() as usize).sum()
    }

    /// Writes what is missing of the extracts of `files`. Of several errors, it gives the first file's.
    pub fn complete(
        &self,
        files: &[(&Path, Storage)],
        wanted: &Wanted,
        names: Names,
        opener: Opener,
        progress: &Progress,
    ) -> Result<()> {
        fs::create_dir_all(&self.folder).at(&self.folder)?;
        // A Parquet file may take all that its opener allows.
        let has_pages = files.iter().any(|(_, storage)| matches!(storage, Storage::Columnar(_)));
        let most = if has_pages { opener.parts } else { usize::MAX };
        let at_once =
            (1 + opener.working / FILE_MEMORY).min(most).min(rayon::current_num_threads());
        let next = AtomicUsize::new(0);
        let work = |_| loop {
            let index = next.fetch_add(1, Relaxed);
            let &(path, storage) = files.get(index)?;
            let extraction = Extraction { path, storage, wanted, names, opener, progress };
            if let Err(error) = extraction.write(&self.path_of(path)) {
                next.store(files.len(), Relaxed);
                return Some((index, error));
            }
        };
        let failure = (0..at_once)
            .into_par_iter()
            .with_max_len(1)
            .filter_map(work)
            .min_by_key(|&(index, _)| index);
        failure.map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Visits the facts in each block of a file's extract, with the bytes of another section.
    pub fn visit(
        &self,
        file: &Path,
        other: Section,
        mut visit: impl FnMut(Vec<Facts>, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let path = &self.path_of(file);
        let extract = File::open(path).at(path)?;
        let mut start = 0;
        loop {
            let header = header_at(&extract, start).at(path)?;
            start += size_of::<Header>() as u64;
            let section = |section: Section| {
                let before: u64 = header.lengths[..section as usize].iter().sum();
                bytes_at(&extract, start + before, header.lengths[section as usize]).at(path)
            };
            visit(
                postcard::from_bytes(&section(Section::Facts)?).map_err(Error::failed)?,
                &section(other)?,
            )?;
            if header.end == WHOLE_FILE {
                return Ok(());
            }
            start += header.lengths.iter().sum::<u64>();
        }
    }
}

fn header_at(extract: &File, start: u64) -> io::Result<Header> {
    Ok(bytemuck::pod_read_unaligned(&bytes_at(extract, start, size_of::<Header>() as u64)?))
}

fn bytes_at(extract: &File, start: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    extract.read_exact_at(&mut bytes, start)?;
    Ok(bytes)
}

fn digest(end: u64, sections: &[Vec<u8>]) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new();
    hasher.update(&end.to_le_bytes());
    sections
        .iter()
        .for_each(|section| _ = hasher.update(&section.len().to_le_bytes()).update(section));
    hasher.finalize().into()
}

/// Cuts off what follows the extract's whole blocks, and returns the last line that they cover.
fn recover(extract: &File) -> io::Result<u64> {
    let length = extract.metadata()?.len();
    let mut whole = 0;
    let mut end = 0;
    while let Ok(header) = header_at(extract, whole) {
        let mut next = whole + size_of::<Header>() as u64;
        let mut sections = Vec::new();
        for bytes in
            header.lengths.into_iter().filter(|&bytes| bytes <= length.min(16 * LINE_BYTES as u64))
        {
            sections.extend(bytes_at(extract, next, bytes).ok());
            next += bytes;
        }
        if digest(header.end, &sections) != header.digest {
            break;
        }
        whole = next;
        end = header.end;
    }
    extract.set_len(whole).map(|()| end)
}

/// The parsing of one file.
struct Extraction<'a> {
    path: &'a Path,
    storage: Storage,
    wanted: &'a Wanted,
    names: Names<'a>,
    opener: Opener<'a>,
    progress: &'a Progress,
}

impl Extraction<'_> {
    fn write(&self, to: &Path) -> Result<()> {
        let mut extract = File::options().read(true).append(true).create(true).open(to).at(to)?;
        let done = recover(&extract).at(to)?;
        if done == WHOLE_FILE {
            return Ok(());
        }
        let dated = paths::partitions(self.path).filter(|(key, _)| *key == "updated_date");
        let date = dated.last().map_or("", |(_, date)| date);
        let mut append = |works: &[Work], end| -> Result<()> {
            let sections = [
                postcard::to_stdvec(&Vec::from_iter(works.iter().map(|work| &work.facts))),
                postcard::to_stdvec(&Vec::from_iter(works.iter().map(|work| &work.references))),
                postcard::to_stdvec(&Vec::from_iter(works.iter().map(|work| &work.text))),
            ];
            let sections =
                sections.into_iter().collect::<Result<Vec<_>, _>>().map_err(Error::failed)?;
            let lengths = std::array::from_fn(|at| sections[at].len() as u64);
            let header = Header { end, lengths, digest: digest(end, &sections) };
            extract.write_all(bytemuck::bytes_of(&header)).at(to)?;
            sections.iter().try_for_each(|section| extract.write_all(section)).at(to)
        };
        parallel::read_ahead(
            1,
            |emit| self.read(done + 1, emit),
            |Lines { text, first }| {
                self.progress.check()?;
                let mut lines: Vec<_> = text::lines(&text).zip(first..).collect();
                let end = first + lines.len() as u64 - 1;
                lines.retain(|(line, _)| !line.trim_ascii().is_empty());
                let parse = |&(line, number): &(&str, u64)| {
                    self.wanted.parse(line, date, (self.path, number))
                };
                let works: Vec<_> = lines.par_iter().with_min_len(16).map(parse).collect();
                append(&works.into_iter().collect::<Result<Vec<_>>>()?, end)
            },
        )?;
        append(&[], WHOLE_FILE)
    }

    /// Sends the records from line or row `first` on.
    fn read(&self, first: u64, emit: Emit<Lines>) -> Result<()> {
        let mut open = Lines { text: String::new(), first };
        let mut add = |line: &str, number: u64| {
            open.text.extend([line, "\n"]);
            if open.text.len() < BLOCK_BYTES {
                return Ok(());
            }
            emit(std::mem::replace(
                &mut open,
                Lines {
                    text: String::with_capacity(BLOCK_BYTES + BLOCK_BYTES / 8),
                    first: number + 1,
                },
            ))
        };
        if let Storage::Json(framing) = self.storage {
            let mut blocks = Blocks::framed(self.path, framing, self.opener)?;
            blocks.skip_to(first, &|| self.progress.check())?;
            while !blocks.text().is_empty() {
                blocks.lines().try_for_each(|(line, number)| add(line, number))?;
                blocks.advance()?;
            }
        } else {
            let (head, mut table) = self.storage.open(self.path, self.names, self.opener)?;
            let need =
                |name: &String| if self.wanted.reads(name) { Need::Json } else { Need::Nothing };
            let needs: Vec<_> = head.names[..head.stored()].iter().map(need).collect();
            table.skip_to(first, &|| self.progress.check())?;
            table.rows(&needs, false)?.for_each(&mut |row, number| match row {
                Row::Cells(cells) => add(&as_json(&head.names, cells), number),
                _ => Ok(()),
            })?;
        }
        if open.text.is_empty() { Ok(()) } else { emit(open) }
    }
}

/// A row as one line of JSON.
fn as_json(names: &[String], cells: &[Cell]) -> String {
    let field = |(name, cell): (&String, &Cell)| match *cell {
        Cell::Json(json) => Some(format!("{}:{json}", Value::from(&**name))),
        Cell::Text(text) if !text.is_empty() => {
            Some(format!("{}:{}", Value::from(&**name), Value::from(text)))
        }
        _ => None,
    };
    format!("{{{}}}", Vec::from_iter(names.iter().zip(cells).filter_map(field)).join(","))
}

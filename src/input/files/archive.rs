//! Unpacks zip archives.
//!
//! Text stays compressed: its deflated bytes are copied between a gzip header and trailer, so it
//! takes no more disk than the archive, and its checksum is compared as it is read.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::Path;

use zip::{CompressionMethod, ZipArchive};

use super::opener::{InFile, copy_out, first_bytes};
use crate::error::{AtPath, Error, Result};
use crate::input::limits::{ARCHIVE_FILES, unpacked_bytes};

/// A gzip header with no name and no time.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// How the files begin that are compressed themselves, or are not read from start to end.
const BINARY: [&[u8]; 8] = [
    b"\x1f\x8b",
    b"\x28\xb5\x2f\xfd",
    ZIP,
    b"PAR1",
    b"ARROW1",
    b"\xff\xff\xff\xff",
    b"MATLAB",
    b"\x93NUMPY",
];
const ZIP: &[u8] = b"PK\x03\x04";

pub type Archive = ZipArchive<BufReader<File>>;

pub fn open(path: &Path) -> Result<Archive> {
    ZipArchive::new(BufReader::new(File::open(path).in_file(path)?)).in_file(path)
}

/// Whether it is a zip archive, other than NumPy's of arrays.
pub fn holds_files(path: &Path) -> bool {
    let is_zip = File::open(path)
        .is_ok_and(|file| first_bytes(file, 4, path).is_ok_and(|start| start == ZIP));
    let is_numpy =
        |archive: Archive| archive.file_names().flatten().all(|name| name.ends_with(".npy"));
    is_zip && !open(path).is_ok_and(is_numpy)
}

/// Writes the archive's files into `folder`. An archive among them becomes a folder too.
pub fn unpack(path: &Path, folder: &Path) -> Result<()> {
    let bytes = fs::metadata(path).in_file(path)?.len();
    let mut room = Room { files: ARCHIVE_FILES, bytes: unpacked_bytes(bytes), levels: 2 };
    unpack_within(path, path, folder, &mut room)
}

/// What may still be unpacked.
struct Room {
    files: usize,
    bytes: u64,
    levels: usize,
}

impl Room {
    /// Takes what the archive says that it holds, before any of it is written.
    fn take(&mut self, archive: &mut Archive, name: &Path) -> Result<()> {
        let over =
            |what: &str| Error::in_file(name, format!("the archive {what}; unpack it yourself"));
        if archive
            .index_for_name("[Content_Types].xml")
            .or(archive.index_for_name("mimetype"))
            .is_some()
        {
            return Err(Error::in_file(name, "a workbook is not read; save its sheet as CSV"));
        }
        self.levels =
            self.levels.checked_sub(1).ok_or_else(|| over("nests deeper than the limit of 2"))?;
        let files = self.files.checked_sub(archive.len());
        self.files =
            files.ok_or_else(|| over(&format!("is over the limit of {ARCHIVE_FILES} files")))?;
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index).in_file(name)?;
            let bytes = self.bytes.checked_sub(entry.size().max(entry.compressed_size()));
            self.bytes =
                bytes.ok_or_else(|| over("expands past the limit of 100 times its size"))?;
        }
        Ok(())
    }
}

/// Unpacks the archive at `path`, which the user knows as `name`.
fn unpack_within(path: &Path, name: &Path, folder: &Path, room: &mut Room) -> Result<()> {
    let mut archive = ZipArchive::new(BufReader::new(File::open(path).at(path)?)).in_file(name)?;
    room.take(&mut archive, name)?;
    fs::create_dir_all(folder).at(folder)?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).in_file(name)?;
        if !entry.is_file() {
            continue;
        }
        let inner = entry
            .enclosed_name()
            .ok_or_else(|| Error::in_file(name, "a file's name leads out of the archive"))?;
        let name = &name.join(&inner);
        let target = &folder.join(&inner);
        // A name that the system refuses, or that is taken, is the archive's fault.
        fs::create_dir_all(target.parent().unwrap_or(folder)).in_file(name)?;
        let mut copy = File::create_new(target).in_file(name)?;
        let size = entry.size();
        let start = first_bytes(&mut entry, 8, name)?;
        if entry.compression() != CompressionMethod::Stored
            && !BINARY.iter().any(|magic| start.starts_with(magic))
        {
            let trailer = [entry.crc32(), size as u32].map(u32::to_le_bytes).concat();
            drop(entry);
            let deflated = archive.by_index_raw(index).in_file(name)?;
            copy_out(GZIP_HEADER.chain(deflated).chain(&*trailer), name, &mut copy, target)?;
            continue;
        }
        copy_out(start.chain(entry).take(size + 1), name, &mut copy, target)?;
        if copy.metadata().at(target)?.len() != size {
            return Err(Error::in_file(name, "is not of the size that the archive gives"));
        }
        if holds_files(target) {
            let packed = tempfile::NamedTempFile::new_in(folder).at(folder)?;
            fs::rename(target, packed.path()).at(target)?;
            unpack_within(packed.path(), name, target, room)?;
        }
    }
    room.levels += 1;
    Ok(())
}

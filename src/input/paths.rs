//! From what the user typed to a list of files.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::opener::InFile;
use crate::error::{AtPath, Error, Result};

/// Deep enough for any partitioning, and a stop for links that lead in a circle.
const DEEPEST: usize = 16;

/// The data files behind a file name, a folder or a glob, in a stable order.
pub fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    if path == Path::new("-") {
        return Ok(vec!["/dev/stdin".into()]);
    }
    let mut files = Vec::new();
    let pattern = path.to_str().filter(|text| text.contains(['*', '?', '[']) && !path.exists());
    if let Some(pattern) = pattern {
        for found in glob::glob(pattern).in_file(path)? {
            let found = found.in_file(path)?;
            let mut matched = found.ancestors().take_while(|above| !path.starts_with(above));
            if !matched.any(is_marker) {
                collect(found, 0, &mut files)?;
            }
        }
        // `**` matches both a folder and what it holds.
        files.sort();
        files.dedup();
    } else {
        collect(path.to_owned(), 0, &mut files)?;
    }
    if files.is_empty() {
        return Err(Error::in_file(path, "no data files were found"));
    }
    Ok(files)
}

fn collect(path: PathBuf, depth: usize, files: &mut Vec<PathBuf>) -> Result<()> {
    if !fs::metadata(&path).in_file(&path)?.is_dir() {
        files.push(path);
        return Ok(());
    }
    if depth == DEEPEST {
        return Err(Error::in_file(&path, format!("folders nest over {DEEPEST} deep")));
    }
    children(&path)?.into_iter().try_for_each(|child| collect(child, depth + 1, files))
}

/// The entries of a folder that may hold data, sorted.
pub fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).in_file(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths: Vec<_> = entries.collect::<io::Result<_>>().in_file(folder)?;
    paths.retain(|path| !is_marker(path));
    paths.sort();
    Ok(paths)
}

fn is_marker(path: &Path) -> bool {
    let name = plain_name(path);
    (name.starts_with(['.', '_', '~']) && !name.contains('='))
        || name.starts_with("readme")
        || matches!(name.as_str(), "manifest" | "manifest.json" | "license" | "license.txt")
        || matches!(name.as_str(), "thumbs.db" | "desktop.ini")
        || [".crc", ".md5", ".sha1", ".sha256"].iter().any(|end| name.ends_with(end))
}

/// The file's name in lower case, without the ending of its compression.
pub fn plain_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    [".gz", ".zst", ".zstd"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(&name).into()
}

/// The `key=value` folders above a file.
pub fn partitions(path: &Path) -> impl Iterator<Item = (&str, &str)> {
    path.parent().into_iter().flatten().filter_map(|folder| folder.to_str()?.split_once('='))
}

/// Copies a pipe to a file under `scratch`, so that it can be hashed and read again.
pub fn spool(pipe: &Path, scratch: &Path) -> Result<TempPath> {
    fs::create_dir_all(scratch).at(scratch)?;
    let mut copy = tempfile::Builder::new().prefix("pipe-").tempfile_in(scratch).at(scratch)?;
    let mut reader = File::open(pipe).in_file(pipe)?;
    let mut buffer = vec![0; 1 << 16];
    // Not `io::copy`: a failed read is the input's fault, and a failed write the disk's.
    loop {
        match reader.read(&mut buffer).in_file(pipe)? {
            0 => return Ok(copy.into_temp_path()),
            count => copy.write_all(&buffer[..count]).at(scratch)?,
        }
    }
}

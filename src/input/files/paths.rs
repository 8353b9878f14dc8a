//! From what the user typed to a list of files.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::opener::InFile;
use crate::engine::publish::is_run_file;
use crate::error::{Error, Result};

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
        let mut checked = PathBuf::from("/");
        for found in glob::glob(pattern).in_file(path)? {
            let found = found.in_file(path)?;
            let mut matched = found.ancestors().take_while(|above| !path.starts_with(above));
            if !matched.any(is_marker) && !is_run_file(&found) {
                if let Some(folder) = found.parent().filter(|&folder| checked != folder) {
                    refuse_logged_table(folder)?;
                    checked = folder.to_owned();
                }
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
    refuse_logged_table(&path)?;
    children(&path)?.into_iter().try_for_each(|child| collect(child, depth + 1, files))
}

/// Refuses a table whose folder also holds the parts that were overwritten or deleted.
pub fn refuse_logged_table(folder: &Path) -> Result<()> {
    let logs = [
        ("_delta_log", "a Delta"),
        (".hoodie", "a Hudi"),
        ("metadata/version-hint.text", "an Iceberg"),
    ];
    let Some((_, kind)) = logs.iter().find(|(log, _)| folder.join(log).exists()) else {
        return Ok(());
    };
    let advice = format!(
        "{kind} table is not read, since it keeps old parts; write it out as plain Parquet"
    );
    Err(Error::in_file(folder, advice))
}

/// The entries of a folder that may hold data, sorted. What a run wrote is none.
pub fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).in_file(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths: Vec<_> = entries.collect::<io::Result<_>>().in_file(folder)?;
    // An archive is unpacked among the run's own files.
    let is_unpacked = is_run_file(folder);
    paths.retain(|path| !is_marker(path) && (is_unpacked || !is_run_file(path)));
    paths.sort();
    Ok(paths)
}

fn is_marker(path: &Path) -> bool {
    let name = plain_name(path);
    (name.starts_with(['.', '_', '~']) && !name.contains('='))
        || name.starts_with("readme")
        || name.starts_with("release_notes")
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

//! A file's format, and the adapter that reads it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::job::Job;
use super::layout::{adjacency, linqs, musae, ogb, openalex, pubmed};
use super::matrix::{market, matlab, numpy};
use super::opener::{InFile, Opener};
use super::paths::plain_name;
use super::table::{self, Storage};
use crate::error::{Error, Result};

/// Enough of a file to see the fields of its first record.
const HEAD_BYTES: u64 = 1 << 16;

/// The ways in which a file can hold a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Table(Storage),
    Adjacency,
    LinqsCites,
    LinqsContent,
    Pubmed,
    Musae,
    OpenAlex,
    OgbRows,
    OgbNodeCount,
    OgbPart(&'static str),
    MatrixMarket,
    Npy,
    Npz,
    Matlab,
}

/// One file of a table.
#[derive(Clone, Debug)]
pub struct Source {
    /// What the user calls it.
    pub name: PathBuf,
    /// Where its bytes are, which differs for a pipe.
    pub path: PathBuf,
    pub format: Format,
    /// Whether nodes are known only by their row.
    pub lacks_ids: bool,
}

impl Source {
    pub fn new(path: &Path, format: Format) -> Self {
        Self { name: path.to_owned(), path: path.to_owned(), format, lacks_ids: format.is_matrix() }
    }
}

impl Format {
    /// Tells the format from the first bytes of the file at `path`, or else from its `name`.
    pub fn detect(path: &Path, name: &Path, opener: Opener) -> Result<Self> {
        let (name, name_of_folder) = (plain_name(name), name.parent().and_then(Path::file_name));
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        let bytes = head(opener.bytes(path)?, 8, path)?;
        let signatures: [(&[u8], _); 6] = [
            (b"PAR1\x15", Self::Table(Storage::Parquet)),
            (b"ARROW1\0", Self::Table(Storage::ArrowFile)),
            (b"\xff\xff\xff\xff", Self::Table(Storage::ArrowStream)),
            (b"\x93NUMPY", Self::Npy),
            (b"PK\x03\x04", Self::Npz),
            (b"MATLAB 5", Self::Matlab),
        ];
        if let Some((_, format)) = signatures.iter().find(|(start, _)| bytes.starts_with(start)) {
            if *format != Self::Npy && head(File::open(path).in_file(path)?, 8, path)? != bytes {
                return Err(Error::in_file(path, "unpack this file; it can't be read as a stream"));
            }
            return Ok(*format);
        }
        let text = head(opener.text(path)?, HEAD_BYTES, path)?;
        let text = String::from_utf8_lossy(&text);
        let text = text.trim_ascii_start();
        let uncommented = text.trim_start_matches('#');
        if let Some(kind) = foreign(extension, &bytes, text) {
            let advice = format!("{kind} is not read; give a table such as CSV or Parquet");
            return Err(Error::in_file(path, advice));
        }
        Ok(match extension {
            _ if bytes.is_empty() => Self::Table(Storage::Delimited),
            "parquet" => Self::Table(Storage::Parquet),
            "mat" if bytes.starts_with(b"MATLAB") => {
                return Err(Error::in_file(path, "save this MATLAB 7.3 file again with -v7"));
            }
            _ if text.starts_with("%%MatrixMarket") => Self::MatrixMarket,
            "mtx" => Self::MatrixMarket,
            "adjlist" => Self::Adjacency,
            "cites" => Self::LinqsCites,
            "content" => Self::LinqsContent,
            "tab" if ["DIRECTED\t", "NODE\tpaper"].iter().any(|s| uncommented.starts_with(s)) => {
                Self::Pubmed
            }
            _ if text.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"')) => {
                Self::of_json(text)
            }
            _ if matches!(name.as_str(), "node-feat.csv" | "node-label.csv")
                && name_of_folder == Some("raw".as_ref()) =>
            {
                Self::OgbRows
            }
            _ if name == "labels_maped.txt" => Self::Adjacency,
            _ => Self::Table(Storage::Delimited),
        })
    }

    fn of_json(head: &str) -> Self {
        if openalex::recognises(head) {
            Self::OpenAlex
        } else if musae::recognises(head) {
            Self::Musae
        } else {
            Self::Table(Storage::JsonLines)
        }
    }

    /// Whether the file is read in pieces that its writer chose, or needs an index.
    pub fn is_bulky(self) -> bool {
        use Storage::{ArrowFile, ArrowStream, Parquet};
        matches!(self, Self::OpenAlex | Self::Table(Parquet | ArrowFile | ArrowStream))
    }

    fn is_matrix(self) -> bool {
        matches!(self, Self::MatrixMarket | Self::Npy | Self::Npz | Self::Matlab | Self::OgbRows)
    }

    /// Reads the job's table. `works` must index the table's OpenAlex files, if it has any.
    pub fn read(self, job: &mut Job, works: &mut openalex::Index) -> Result<()> {
        match self {
            Self::Table(storage) => table::read(job, storage),
            Self::Adjacency => adjacency::read(job),
            Self::LinqsCites => linqs::read_cites(job),
            Self::LinqsContent => linqs::read_content(job),
            Self::Pubmed => pubmed::read(job),
            Self::Musae => musae::read(job),
            Self::OpenAlex => openalex::read(job, works),
            Self::OgbRows => ogb::read_rows(job),
            Self::OgbNodeCount => ogb::read_node_count(job),
            Self::OgbPart(part) => ogb::read_part(job, part),
            Self::MatrixMarket => market::read(job),
            Self::Npy => numpy::read_npy(job),
            Self::Npz => numpy::read_npz(job),
            Self::Matlab => matlab::read(job),
        }
    }
}

/// The name of a format that could be mistaken for one of ours.
fn foreign(extension: &str, bytes: &[u8], text: &str) -> Option<&'static str> {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| text.starts_with(prefix));
    Some(match (extension, bytes) {
        ("bz2" | "xz" | "lz4" | "tar" | "tgz" | "7z" | "rar", _) => "this kind of archive",
        (_, [0xfd, b'7', b'z', ..] | [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..]) => {
            "this kind of archive"
        }
        ("pkl" | "pickle" | "gpickle" | "pt", _) | (_, [0x80, 2..=5, ..]) => "a pickle",
        ("rds" | "rdata" | "rda", _) => "an R object",
        (_, [0xd0, 0xcf, 0x11, 0xe0, ..]) => "a workbook",
        _ if starts(&["<?xml", "<graphml", "<gexf", "<!DOCTYPE", "<html"]) => "XML or HTML",
        _ if extension == "gml" || starts(&["graph [", "graph\n["]) => "GML",
        _ if starts(&["*vertices ", "*Vertices ", "*network ", "*Network "]) => "Pajek",
        _ if starts(&["nodedef>"]) => "GDF",
        _ if starts(&["{"]) && text.contains("\"multigraph\":") => "node-link JSON",
        _ if starts(&["[{", "[[", "[\n"]) || (extension.contains("json") && starts(&["["])) => {
            "JSON that is not one object a line"
        }
        _ => return None,
    })
}

fn head(reader: impl Read, length: u64, path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(length).read_to_end(&mut bytes).in_file(path)?;
    Ok(bytes)
}

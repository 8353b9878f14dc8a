//! A file's format, and the readers of the layouts in which data sets are published.

mod adjacency;
mod foreign;
mod linqs;
mod musae;
mod ogb;
pub mod openalex;
mod pubmed;

use std::fs::File;
use std::path::Path;

use self::openalex::index::WorksIndex;
use crate::error::{Error, Result};
use crate::input::columns;
use crate::input::emit::emitter::Emitter;
use crate::input::files::json_items::Framing;
use crate::input::files::opener::{InFile, Opener, first_bytes};
use crate::input::files::paths::plain_name;
use crate::input::formats::Storage;
use crate::input::formats::columnar::Container;
use crate::input::formats::matrix::{market, matlab, numpy};

/// Enough of a file to see the fields of its first record.
const HEAD_BYTES: u64 = 1 << 16;

/// The ways in which a file can hold a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Table(Storage),
    /// OpenAlex's works, which are read through their extracts.
    Works(Storage),
    Adjacency,
    LinqsCites,
    LinqsContent,
    Pubmed,
    Musae,
    OgbRows,
    OgbNodeCount,
    OgbPart(&'static str),
    MatrixMarket,
    Npy,
    Npz,
    Matlab,
}

impl Format {
    pub const DELIMITED: Self = Self::Table(Storage::Delimited);
    pub const PARQUET: Self = Self::Table(Storage::Columnar(Container::Parquet));

    /// Tells the format from the first bytes of the file, or else from its name.
    pub fn detect(path: &Path, opener: Opener) -> Result<Self> {
        let name = plain_name(path);
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        let bytes = first_bytes(opener.bytes(path)?, 8, path)?;
        let signatures: [(&[u8], _); 6] = [
            (b"PAR1\x15", Self::PARQUET),
            (b"ARROW1\0", Self::Table(Storage::Columnar(Container::ArrowFile))),
            (b"\xff\xff\xff\xff", Self::Table(Storage::Columnar(Container::ArrowStream))),
            (b"\x93NUMPY", Self::Npy),
            (b"PK\x03\x04", Self::Npz),
            (b"MATLAB 5", Self::Matlab),
        ];
        if let Some((_, format)) = signatures.iter().find(|(start, _)| bytes.starts_with(start)) {
            if *format != Self::Npy
                && first_bytes(File::open(path).in_file(path)?, 8, path)? != bytes
            {
                return Err(Error::in_file(path, "unpack this file; it can't be read as a stream"));
            }
            return Ok(*format);
        }
        let text = first_bytes(opener.text(path)?, HEAD_BYTES, path)?;
        let text = String::from_utf8_lossy(&text);
        let text = text.trim_ascii_start();
        if text.starts_with('<') && text.contains("<graphml") {
            return Ok(Self::Table(Storage::GraphMl));
        }
        foreign::refuse(path, extension, &bytes, text)?;
        let uncommented = text.trim_start_matches('#');
        let is_raw = path.parent().is_some_and(|folder| folder.ends_with("raw"));
        Ok(match extension {
            _ if bytes.is_empty() => Self::DELIMITED,
            "parquet" => Self::PARQUET,
            _ if text.starts_with("%%MatrixMarket") => Self::MatrixMarket,
            "mtx" => Self::MatrixMarket,
            "adjlist" => Self::Adjacency,
            "cites" => Self::LinqsCites,
            "content" => Self::LinqsContent,
            "tab" if ["DIRECTED\t", "NODE\tpaper"].iter().any(|s| uncommented.starts_with(s)) => {
                Self::Pubmed
            }
            _ if let Some(framing) = Framing::of(text) => Self::of_json(text, framing),
            _ if is_raw && matches!(name.as_str(), "node-feat.csv" | "node-label.csv") => {
                Self::OgbRows
            }
            _ if name == "labels_maped.txt" => Self::Adjacency,
            _ => Self::DELIMITED,
        })
    }

    fn of_json(text: &str, framing: Framing) -> Self {
        if openalex::recognises(text) {
            Self::Works(Storage::Json(framing))
        } else if framing.is_bare() && musae::recognises(text) {
            Self::Musae
        } else {
            Self::Table(Storage::Json(framing))
        }
    }

    /// Whether the file is read in pieces that its writer chose, or needs an index.
    pub fn is_bulky(self) -> bool {
        matches!(self, Self::Works(_) | Self::Table(Storage::Columnar(_) | Storage::GraphMl))
    }

    pub fn is_works(self) -> bool {
        matches!(self, Self::Works(_))
    }

    pub fn is_matrix(self) -> bool {
        matches!(self, Self::MatrixMarket | Self::Npy | Self::Npz | Self::Matlab | Self::OgbRows)
    }

    /// Reads the table that `out` is for. `works` must index the file, if it holds works.
    pub fn read(self, out: &mut Emitter, works: &WorksIndex) -> Result<()> {
        match self {
            Self::Table(storage) => columns::read(out, storage),
            Self::Works(_) => works.read(out),
            Self::Adjacency => adjacency::read(out),
            Self::LinqsCites => linqs::read_cites(out),
            Self::LinqsContent => linqs::read_content(out),
            Self::Pubmed => pubmed::read(out),
            Self::Musae => musae::read(out),
            Self::OgbRows => ogb::read_rows(out),
            Self::OgbNodeCount => ogb::read_node_count(out),
            Self::OgbPart(part) => ogb::read_part(out, part),
            Self::MatrixMarket => market::read(out),
            Self::Npy => numpy::read_npy(out),
            Self::Npz => numpy::read_npz(out),
            Self::Matlab => matlab::read(out),
        }
    }
}

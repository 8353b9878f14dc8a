//! One file of a table.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use crate::error::{Error, Result};
use crate::input::files::copies::Copies;
use crate::input::files::opener::Opener;
use crate::input::files::text::BLOCK_BYTES;
use crate::input::formats::Storage;
use crate::input::formats::head::Head;
use crate::input::layouts::{Format, openalex};
use crate::input::names::expected::Names;
use crate::input::names::withheld::Withheld;
use crate::input::options::Inputs;
use crate::input::record::Table;

/// A file, and how it is read.
#[derive(Clone, Debug)]
pub struct InputFile {
    /// Shared among the tables that the file holds, since there may be very many files.
    pub path: Arc<Path>,
    pub format: Format,
}

/// The files of each table, indexed by [`Table`].
pub type TableFiles = [Vec<InputFile>; 6];

impl InputFile {
    pub fn new(path: &Path, format: Format) -> Self {
        Self { path: path.into(), format }
    }

    /// Whether it is a table of text that is too short to cut into pieces.
    pub fn is_small_text(&self) -> bool {
        matches!(self.format, Format::Table(Storage::Delimited | Storage::Json(_)))
            && self.path.metadata().is_ok_and(|file| file.len() <= BLOCK_BYTES as u64)
    }
}

/// Finds files and looks into them.
pub struct Inspector<'a> {
    pub inputs: &'a Inputs,
    pub opener: Opener<'a>,
    pub copies: &'a mut Copies,
}

impl Inspector<'_> {
    /// The files behind a path, each with its format.
    pub fn files(&mut self, pattern: &Path) -> Result<Vec<InputFile>> {
        let mut paths = self.copies.expand(pattern)?;
        paths.retain(|path| path == pattern || !openalex::is_list_of_ids(path));
        let detect = |path: PathBuf| Ok(InputFile::new(&path, Format::detect(&path, self.opener)?));
        let mut files = paths.into_iter().map(detect).collect::<Result<Vec<_>>>()?;
        self.recognise_works(&mut files)?;
        Ok(files)
    }

    /// Takes the parts of a snapshot for works, whatever their first records lack.
    pub fn recognise_works(&self, files: &mut [InputFile]) -> Result<()> {
        let names_ends = self.inputs.source_column.is_some() || self.inputs.target_column.is_some();
        let has_parquet =
            files.first().is_some_and(|file| file.format == Format::PARQUET) && !names_ends;
        let is_snapshot = has_parquet
            && self.head(files, Table::Text)?.is_some_and(|head| openalex::is_snapshot_part(&head));
        let folder = |file: &InputFile| Some(file.path.parent()?.parent()?.to_owned());
        let home = files.iter().find(|file| file.format.is_works()).map(folder);
        for file in files {
            file.format = match file.format {
                Format::Table(storage @ Storage::Json(_)) if home == Some(folder(file)) => {
                    Format::Works(storage)
                }
                Format::Table(storage @ Storage::Columnar(_)) if is_snapshot => {
                    Format::Works(storage)
                }
                format => format,
            };
        }
        Ok(())
    }

    /// The names to expect in a header, before it is known where the labels come from.
    pub fn names(&self, table: Table) -> Names<'_> {
        Names { table, inputs: self.inputs, withheld: &NOTHING_WITHHELD }
    }

    /// The head of the first of `files` that has columns. A fault is left for the reading to report.
    pub fn head(&self, files: &[InputFile], table: Table) -> Result<Option<Head>> {
        // The first parts of a folder may be empty, but not all of the first few.
        for file in files.iter().take(8) {
            let Format::Table(storage) = file.format else { break };
            match storage.open(&file.path, self.names(table), self.opener) {
                Ok((head, _)) if head.width == 0 => {}
                Ok((head, _)) => return Ok(Some(head)),
                Err(error @ Error::Memory { .. }) => return Err(error),
                Err(_) => break,
            }
        }
        Ok(None)
    }
}

static NOTHING_WITHHELD: LazyLock<Withheld> = LazyLock::new(Withheld::default);

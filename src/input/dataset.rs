//! Decides which files hold each table, and reads them.

use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::folder::{self, Tables};
use super::job::Job;
use super::layout::openalex;
use super::matrix::RowIds;
use super::source::{Format, Source};
use super::table::{self, Storage};
use super::{EdgeFormat, Inputs, Reading, Record, Sink, Table, paths};
use crate::error::{Error, Result};

/// The user's files, found and recognised but not yet read.
#[derive(Debug)]
pub struct Dataset {
    inputs: Inputs,
    tables: Tables,
    ids: Option<PathBuf>,
    /// Each pipe and its copy, which is deleted with the data set.
    pipes: Vec<(PathBuf, TempPath)>,
    working: usize,
}

impl Dataset {
    /// Finds the files and looks at their first bytes. Pipes are copied to files under `scratch`.
    /// `working` is the number of bytes that a reader which can't stream may hold.
    pub fn open(inputs: &Inputs, scratch: &Path, working: usize) -> Result<Self> {
        let tables = match &inputs.folder {
            Some(folder) => folder::recognise(folder, inputs)?,
            None => Tables::default(),
        };
        let mut dataset =
            Self { inputs: inputs.clone(), tables, ids: None, pipes: Vec::new(), working };
        dataset.choose_content();
        for table in Table::ALL.into_iter().filter(|&table| !inputs.paths(table).is_empty()) {
            dataset.tables[table as usize] = dataset.find(inputs.paths(table), scratch)?;
        }
        dataset.ids = inputs.ids.as_ref().map(|ids| dataset.keep(ids, scratch)).transpose()?;
        dataset.apply_edge_format();
        dataset.find_years()?;
        dataset.check_matrices()?;
        Ok(dataset)
    }

    /// Whether any file holds the table.
    pub fn has(&self, table: Table) -> bool {
        !self.sources(table).is_empty()
    }

    /// Every file whose content decides the table, in a stable order.
    pub fn files(&self, table: Table) -> Vec<PathBuf> {
        let ids = self.ids.iter().filter(|_| self.has_matrix(table));
        self.sources(table).iter().map(|source| &source.path).chain(ids).cloned().collect()
    }

    /// All that decides the table besides the content of its [files](Self::files).
    pub fn options(&self, table: Table) -> String {
        let describe =
            |source: &Source| (source.format, table::partition(&source.name, table, &self.inputs));
        let formats: Vec<_> = self.sources(table).iter().map(describe).collect();
        let first_id = self.has_matrix(table).then(|| self.first_id());
        format!("{} {formats:?} {first_id:?} {}", self.inputs.describe(table), self.has_openalex())
    }

    /// Whether the table is a matrix whose nodes are named by their row number.
    pub fn is_positional(&self, table: Table) -> bool {
        self.ids.is_none() && self.has_matrix(table)
    }

    /// Streams the table's records to `sink`, and says how each file was read.
    pub fn read(&self, table: Table, sink: Sink) -> Result<Vec<Reading>> {
        let (sources, encoding) = (self.sources(table), self.inputs.encoding.as_deref());
        let row_ids = match self.ids.as_deref().filter(|_| self.has_matrix(table)) {
            Some(ids) => RowIds::load(ids, encoding, self.working)?,
            None => RowIds::Numbered { first: self.first_id() },
        };
        let mut works = openalex::Index::build(sources, encoding, self.working)?;
        let mut read_all = |sink: Sink| -> Result<Vec<Reading>> {
            let read = |source: &Source| {
                let mut pass_on = |record: Record<'_>| sink(record);
                let mut job = self.job(source, table, &row_ids, &mut pass_on);
                source.format.read(&mut job, &mut works).map_err(|error| rename(error, source))?;
                Ok(job.reading)
            };
            sources.iter().map(read).collect()
        };
        let readings = if self.has_openalex() {
            read_all(&mut |record| sink(openalex::with_short_ids(record, table)))?
        } else {
            read_all(sink)?
        };
        let no_edges = table == Table::Edges && readings.iter().all(|read| read.records == 0);
        // Papers that cite only outside their subset still have text to go by.
        let has_content = self.has(Table::Features) || self.has(Table::Text);
        match sources.first() {
            Some(first) if no_edges && !(self.has_openalex() && has_content) => {
                Err(Error::in_file(&first.name, "no edges were found"))
            }
            _ => Ok(readings),
        }
    }

    fn job<'a>(
        &'a self,
        source: &'a Source,
        table: Table,
        row_ids: &'a RowIds,
        sink: Sink<'a>,
    ) -> Job<'a> {
        let (file, how) = (source.name.display().to_string(), String::new());
        let reading = Reading { file, how, records: 0, weighted: false, notices: Vec::new() };
        let (path, inputs, working) = (&source.path, &self.inputs, self.working);
        Job { path, table, inputs, row_ids, working, line: 0, reading, sink }
    }

    fn sources(&self, table: Table) -> &[Source] {
        &self.tables[table as usize]
    }

    fn has_matrix(&self, table: Table) -> bool {
        self.sources(table).iter().any(|source| source.format.is_matrix())
    }

    fn has_openalex(&self) -> bool {
        self.tables.iter().flatten().any(|source| source.format == Format::OpenAlex)
    }

    /// Matrices join by position, so all number their rows as the first does.
    fn first_id(&self) -> u64 {
        let first = self.tables.iter().flatten().find(|source| source.format.is_matrix());
        u64::from(first.is_some_and(|source| source.format == Format::MatrixMarket))
    }

    /// Of a folder's features and text, keeps what was asked for, or else the features.
    fn choose_content(&mut self) {
        let inputs = &self.inputs;
        let wants_text =
            inputs.prefer_text || !inputs.text.is_empty() || !inputs.text_column.is_empty();
        if wants_text && (self.has(Table::Text) || !inputs.text.is_empty()) {
            self.tables[Table::Features as usize].clear();
        } else if self.has(Table::Features) || !inputs.features.is_empty() {
            self.tables[Table::Text as usize].clear();
        }
    }

    fn find(&mut self, given: &[PathBuf], scratch: &Path) -> Result<Vec<Source>> {
        let mut sources = Vec::new();
        for pattern in given {
            for name in paths::expand(pattern)? {
                let path = self.keep(&name, scratch)?;
                let format = Format::detect(&path, &name, self.inputs.encoding.as_deref())?;
                sources.push(Source { name, path, format });
            }
        }
        Ok(sources)
    }

    /// A path at which the content of `name` can be read many times.
    fn keep(&mut self, name: &Path, scratch: &Path) -> Result<PathBuf> {
        if name.is_file() {
            return Ok(name.to_owned());
        }
        if let Some((_, copy)) = self.pipes.iter().find(|(pipe, _)| pipe == name) {
            return Ok(copy.to_path_buf());
        }
        let copy = paths::spool(name, scratch)?;
        let path = copy.to_path_buf();
        self.pipes.push((name.to_owned(), copy));
        Ok(path)
    }

    fn apply_edge_format(&mut self) {
        const PAIRS: Format = Format::Table(Storage::Delimited);
        for source in &mut self.tables[Table::Edges as usize] {
            source.format = match (self.inputs.edge_format, source.format) {
                (Some(EdgeFormat::Adjlist), PAIRS) => Format::Adjacency,
                (Some(EdgeFormat::Edgelist), Format::Adjacency | Format::LinqsCites) => PAIRS,
                (_, format) => format,
            };
        }
    }

    /// Without a table of years, looks for a year column in the other tables about nodes.
    fn find_years(&mut self) -> Result<()> {
        if self.has(Table::Years) {
            return Ok(());
        }
        let has_years = |source: &Source| match source.format {
            Format::Table(storage) => table::has_years(&source.path, storage, &self.inputs),
            format => format == Format::OpenAlex,
        };
        let edges = self.has_openalex().then_some(Table::Edges);
        let holders = [Table::Labels, Table::Text].into_iter().chain(edges);
        let mut candidates = holders.map(|table| self.sources(table));
        // The first parts of a folder may be empty, but not all of the first few.
        let found = candidates.find(|sources| sources.iter().take(8).any(has_years));
        if let (None, Some(column)) = (found, &self.inputs.year_column) {
            return Err(Error::invalid(format!(
                "neither the labels nor the text have a column {column}; give its file with --years"
            )));
        }
        self.tables[Table::Years as usize] = found.unwrap_or_default().to_vec();
        Ok(())
    }

    fn check_matrices(&self) -> Result<()> {
        if self.ids.is_some() && !Table::ALL.into_iter().any(|table| self.has_matrix(table)) {
            return Err(Error::invalid("--ids names the rows of a matrix, but none was given"));
        }
        for table in [Table::Features, Table::Labels] {
            let mut matrices =
                self.sources(table).iter().filter(|source| source.format.is_matrix());
            if let Some(second) = matrices.nth(1) {
                let message = format!("only one matrix can hold the {}", table.name());
                return Err(Error::in_file(&second.name, message));
            }
        }
        Ok(())
    }
}

/// Names the pipe in an error about its copy.
fn rename(mut error: Error, source: &Source) -> Error {
    if let Error::Input { place, .. } = &mut error
        && let Some(line) = place.strip_prefix(&*source.path.to_string_lossy())
    {
        *place = format!("{}{line}", source.name.display());
    }
    error
}

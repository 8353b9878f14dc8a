//! Decides which files hold each table, and reads them.

use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::folder::{self, Tables};
use super::job::Job;
use super::layout::openalex;
use super::matrix::RowIds;
use super::opener::Opener;
use super::source::{Format, Source};
use super::table::{self, Names, Storage};
use super::{EdgeFormat, Inputs, Reading, Sink, Table, paths};
use crate::error::{Error, Result};

/// With more files than this, those that were read alike share one line of the summary.
const LISTED_FILES: usize = 8;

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
    /// `working` is the memory of the import, of which reading gets [a part](Self::memory).
    pub fn open(inputs: &Inputs, scratch: &Path, working: usize) -> Result<Self> {
        let (tables, pipes) = Default::default();
        let mut dataset = Self { inputs: inputs.clone(), tables, ids: None, pipes, working };
        if let Some(folder) = &inputs.folder {
            dataset.tables = folder::recognise(folder, inputs, dataset.opener(Table::Edges))?;
        }
        for table in Table::ALL.into_iter().filter(|&table| !inputs.paths(table).is_empty()) {
            dataset.tables[table as usize] = dataset.find(inputs.paths(table), scratch)?;
        }
        dataset.ids = inputs.ids.as_ref().map(|ids| dataset.keep(ids, scratch)).transpose()?;
        dataset.apply_edge_format();
        dataset.tables.iter_mut().for_each(|sources| openalex::adopt_parts(sources));
        dataset.find_labels();
        dataset.find_years()?;
        dataset.choose_content();
        dataset.check_matrices()?;
        Ok(dataset)
    }

    /// The most bytes that reading the table holds.
    pub fn memory(&self, table: Table) -> usize {
        self.opener(table).memory()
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
            |source: &Source| (source.format, table::partitions(&source.name, table, &self.inputs));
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
        let (sources, opener) = (self.sources(table), self.opener(table));
        let row_ids = match self.ids.as_deref().filter(|_| self.has_matrix(table)) {
            Some(ids) => RowIds::load(ids, opener)?,
            None => RowIds::Numbered { first: self.first_id() },
        };
        let mut works = openalex::Index::build(sources, opener)?;
        let mut read_all = |sink: Sink| -> Result<Vec<Reading>> {
            let read = |source: &Source| {
                let mut job = self.job(source, table, &row_ids, &mut *sink);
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
        let mut readings = summarised(readings);
        readings.iter_mut().take(1).for_each(|first| first.notices.extend(works.notices()));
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
        let (path, inputs, opener) = (&source.path, &self.inputs, self.opener(table));
        Job { path, table, inputs, row_ids, opener, line: 0, reading, sink }
    }

    fn opener(&self, table: Table) -> Opener<'_> {
        let has_bulk = self.sources(table).iter().any(|source| source.format.is_bulky());
        let parts = if has_bulk || self.ids.is_some() { 2 } else { 4 };
        Opener { encoding: self.inputs.encoding.as_deref(), working: self.working, parts }
    }

    /// The columns to expect in a file of the table.
    fn names(&self, table: Table) -> Names<'_> {
        Names { table, inputs: &self.inputs }
    }

    fn sources(&self, table: Table) -> &[Source] {
        &self.tables[table as usize]
    }

    fn has_matrix(&self, table: Table) -> bool {
        self.sources(table).iter().any(|source| source.lacks_ids)
    }

    fn has_openalex(&self) -> bool {
        self.tables.iter().flatten().any(|source| source.format == Format::OpenAlex)
    }

    /// Matrices join by position, so all number their rows as the first does.
    fn first_id(&self) -> u64 {
        let first = self.tables.iter().flatten().find(|source| source.lacks_ids);
        u64::from(first.is_some_and(|source| source.format == Format::MatrixMarket))
    }

    /// Of a folder's features and text, keeps what was asked for, or else the features.
    fn choose_content(&mut self) {
        let inputs = &self.inputs;
        let wants_text =
            inputs.prefer_text || !inputs.text.is_empty() || !inputs.text_column.is_empty();
        let unasked = match wants_text && self.has(Table::Text) {
            true => Table::Features,
            false if self.has(Table::Features) => Table::Text,
            false => return,
        };
        if inputs.paths(unasked).is_empty() {
            self.tables[unasked as usize].clear();
        }
    }

    fn find(&mut self, given: &[PathBuf], scratch: &Path) -> Result<Vec<Source>> {
        let mut sources = Vec::new();
        for pattern in given {
            for name in paths::expand(pattern)? {
                let path = self.keep(&name, scratch)?;
                let format = Format::detect(&path, &name, self.opener(Table::Edges))?;
                sources.push(Source { name, ..Source::new(&path, format) });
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

    /// The files of the first of `holders` that has a column for `table`.
    fn holder_of(&self, table: Table, holders: &[Table]) -> Option<&[Source]> {
        let has_column = |source: &Source| match source.format {
            Format::Table(storage) => {
                table::has_values(&source.path, storage, self.names(table), self.opener(table))
            }
            format => format == Format::OpenAlex,
        };
        let edges = self.has_openalex().then_some(&Table::Edges);
        let mut candidates = holders.iter().chain(edges).map(|&holder| self.sources(holder));
        // The first parts of a folder may be empty, but not all of the first few.
        candidates.find(|sources| sources.iter().take(8).any(has_column))
    }

    /// Without a table of labels, looks for the column that the user named in the content.
    fn find_labels(&mut self) {
        if self.inputs.label_column.is_some() && !self.has(Table::Labels) {
            let found = self.holder_of(Table::Labels, &[Table::Text, Table::Features]);
            self.tables[Table::Labels as usize] = found.unwrap_or_default().to_vec();
        }
    }

    /// Without a table of years, looks for a year column in the other tables about nodes.
    fn find_years(&mut self) -> Result<()> {
        if self.has(Table::Years) {
            return Ok(());
        }
        let found = self.holder_of(Table::Years, &[Table::Labels, Table::Text]);
        if let (None, Some(column)) = (found, &self.inputs.year_column) {
            return Err(Error::invalid(format!(
                "neither the labels nor the text have a column {column}; give its file with --years"
            )));
        }
        self.tables[Table::Years as usize] = found.unwrap_or_default().to_vec();
        Ok(())
    }

    /// Notes the tables that have no column of ids, and refuses rows that can't be numbered.
    fn check_matrices(&mut self) -> Result<()> {
        for &table in &Table::ALL[1..] {
            let lacks_ids = |source: &Source| match source.format {
                Format::Table(storage) => {
                    table::lacks_ids(&source.path, storage, self.names(table), self.opener(table))
                }
                _ => source.lacks_ids,
            };
            if let Some(lacks_ids) = self.sources(table).first().map(lacks_ids) {
                self.tables[table as usize][0].lacks_ids = lacks_ids;
            }
        }
        if self.ids.is_some() && !Table::ALL.into_iter().any(|table| self.has_matrix(table)) {
            return Err(Error::invalid("--ids names the rows of a matrix, but none was given"));
        }
        for table in Table::ALL.into_iter().skip(1) {
            if let [first @ Source { lacks_ids: true, .. }, _, ..] = self.sources(table) {
                let message = "has no column of ids, so it must be its table's only file";
                return Err(Error::in_file(&first.name, message));
            }
        }
        Ok(())
    }
}

fn summarised(readings: Vec<Reading>) -> Vec<Reading> {
    if readings.len() <= LISTED_FILES {
        return readings;
    }
    let mut groups: Vec<(Reading, usize)> = Vec::new();
    for reading in readings {
        let is_alike = |(first, _): &&mut (Reading, usize)| {
            (&first.how, &first.notices, first.weighted)
                == (&reading.how, &reading.notices, reading.weighted)
        };
        match groups.iter_mut().find(is_alike) {
            Some((first, more)) => {
                (first.records, *more) = (first.records + reading.records, *more + 1)
            }
            None => groups.push((reading, 0)),
        }
    }
    let counted = |(first, more): (Reading, usize)| match more {
        0 => first,
        _ => Reading { file: format!("{} and {more} more", first.file), ..first },
    };
    groups.into_iter().map(counted).collect()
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

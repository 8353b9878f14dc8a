//! The files of each table, and their reading.

mod finding;

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use tempfile::TempPath;

use super::bookmark::{Bookmark, Sink, Tracker};
use super::folder::Tables;
use super::job::Job;
use super::layout::openalex;
use super::matrix::RowIds;
use super::opener::Opener;
use super::source::{Format, Source};
use super::{Fault, Inputs, Reading, Record, Table, table};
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
    held: AtomicUsize,
}

impl Dataset {
    /// The most bytes that reading the table holds.
    pub fn memory(&self, table: Table) -> usize {
        self.opener(table).memory()
    }

    /// The most bytes that reading has held since the last call.
    pub fn take_most_held(&self) -> usize {
        self.held.swap(0, Ordering::Relaxed)
    }

    /// Whether the user asked for years, so that one which can't be read is an error.
    pub fn requires_years(&self) -> bool {
        !self.inputs.years.is_empty() || self.inputs.year_column.is_some()
    }

    /// What the user gave.
    pub fn inputs(&self) -> &Inputs {
        &self.inputs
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
        let describe = |source: &Source| {
            (
                source.format,
                table::partitions(&source.name, table, &self.inputs),
                table == Table::Features && self.holds_labels(source),
            )
        };
        let formats: Vec<_> = self.sources(table).iter().map(describe).collect();
        let first_id = self.has_matrix(table).then(|| self.first_id());
        format!("{} {formats:?} {first_id:?} {}", self.inputs.describe(table), self.has_openalex())
    }

    /// Whether the table is a matrix whose nodes are named by their row number.
    pub fn is_positional(&self, table: Table) -> bool {
        self.ids.is_none() && self.has_matrix(table)
    }

    /// Streams the table's records to `visit`, and says how each file was read.
    pub fn read(
        &self,
        table: Table,
        mut visit: impl FnMut(Record) -> Result<()>,
    ) -> Result<Vec<Reading>> {
        self.read_from(table, Bookmark::default(), &mut visit)
    }

    /// [Reads](Self::read) the records after a bookmark that an earlier reading gave its sink.
    pub fn read_from(
        &self,
        table: Table,
        bookmark: Bookmark,
        sink: &mut dyn Sink,
    ) -> Result<Vec<Reading>> {
        let (sources, opener) = (self.sources(table), self.opener(table));
        let row_ids = match self.ids.as_deref().filter(|_| self.has_matrix(table)) {
            Some(ids) => RowIds::load(ids, opener)?,
            None => RowIds::Numbered { first: self.first_id() },
        };
        let mut tracker = Tracker::new(bookmark, sink);
        let mut works = openalex::Index::build(sources, opener, &mut tracker)?;
        for source in &sources[tracker.bookmark.readings.len()..] {
            let mut job = self.job(source, table, &row_ids, tracker);
            match source.format.read(&mut job, &mut works).map_err(|error| rename(error, source)) {
                Err(Error::Input { place, message })
                    if table == Table::Years && !self.requires_years() =>
                {
                    job.reading.fault = Some(Fault { place, message });
                }
                result => result?,
            }
            tracker = job.tracker;
            tracker.end_file(job.reading, works.tally)?;
        }
        let mut readings = summarised(tracker.bookmark.readings);
        readings.iter_mut().take(1).for_each(|first| first.notices.extend(works.tally.notices()));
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
        tracker: Tracker<'a>,
    ) -> Job<'a> {
        let (file, how) = (source.name.display().to_string(), String::new());
        let reading =
            Reading { file, how, records: 0, weighted: false, notices: Vec::new(), fault: None };
        let (path, inputs, opener) = (&source.path, &self.inputs, self.opener(table));
        Job {
            path,
            table,
            inputs,
            row_ids,
            opener,
            holds_labels: self.holds_labels(source),
            line: 0,
            has_emitted: false,
            reading,
            shortens_ids: self.has_openalex(),
            tracker,
        }
    }

    fn opener(&self, table: Table) -> Opener<'_> {
        let has_bulk = self.sources(table).iter().any(|source| source.format.is_bulky());
        let parts = if has_bulk || (self.ids.is_some() && self.has_matrix(table)) { 2 } else { 4 };
        Opener {
            encoding: self.inputs.encoding.as_deref(),
            working: self.working,
            parts,
            held: &self.held,
        }
    }

    fn holds_labels(&self, source: &Source) -> bool {
        self.sources(Table::Labels).iter().any(|labels| labels.path == source.path)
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

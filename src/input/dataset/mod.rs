//! The files of each table, and their reading.

mod file;
mod finding;
mod folder;
mod label_source;
mod ogb;
mod whole_table;

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use self::file::{InputFile, Inspector};
use self::finding::TablePlan;
use self::label_source::{are_one_hot, named_after};
use crate::budget::MIB;
use crate::error::{Error, Result};
use crate::input::emit::bookmark::{Bookmark, Tracker};
use crate::input::emit::context::{IdSet, RowIds, TableContext};
use crate::input::emit::emitter::Emitter;
use crate::input::emit::pieces::Attempt;
use crate::input::emit::sink::Sink;
use crate::input::files::copies::{Copies, remove_folders};
use crate::input::files::opener::{InFile, Opener};
use crate::input::files::paths;
use crate::input::formats::head::Head;
use crate::input::formats::{Storage, partition_columns};
use crate::input::layouts::openalex::extract::Extracts;
use crate::input::layouts::openalex::index::WorksIndex;
use crate::input::layouts::openalex::work::Wanted;
use crate::input::layouts::{Format, openalex};
use crate::input::names::expected::Names;
use crate::input::names::withheld::Withheld;
use crate::input::options::Inputs;
use crate::input::record::{LeftOut, Reading, Record, Table};
use crate::parallel::JobQueue;
use crate::progress::Progress;

/// How the folder of OpenAlex's extracts begins.
const EXTRACTS: &str = "works-";
/// What a thread may hold to read a small file. One that needs more is read again in its turn.
const SMALL_FILE_MEMORY: usize = 2 * MIB;
/// More distinct labels than this are not compared with the names of features.
const MOST_COMPARED: usize = 4096;

/// The user's files, found and recognised but not yet read.
#[derive(Debug)]
pub struct Dataset {
    inputs: Inputs,
    plans: [TablePlan; 6],
    ids: Option<PathBuf>,
    /// OpenAlex's lists of deleted works.
    deleted: Vec<PathBuf>,
    notices: Vec<String>,
    extracts: OnceLock<Extracts>,
    copies: Copies,
    working: usize,
    held: AtomicUsize,
}

impl Dataset {
    /// Finds the files and looks at their first bytes. Pipes and archives are copied under `scratch`.
    /// `working` is the memory of the import, of which reading gets [a part](Self::memory).
    pub fn open(inputs: &Inputs, scratch: &Path, working: usize) -> Result<Self> {
        let mut dataset = Self {
            inputs: inputs.clone(),
            plans: Default::default(),
            ids: None,
            deleted: Vec::new(),
            notices: Vec::new(),
            extracts: OnceLock::new(),
            copies: Copies::new(scratch),
            working,
            held: AtomicUsize::new(0),
        };
        match dataset.find_tables() {
            Ok(()) => Ok(dataset),
            Err(error) => Err(dataset.copies.blame(error)),
        }
    }

    fn find_tables(&mut self) -> Result<()> {
        let inputs = &self.inputs;
        let opener = Opener {
            encoding: inputs.encoding.as_deref(),
            working: self.working,
            parts: 2,
            held: &AtomicUsize::new(0),
        };
        self.ids = inputs.ids.as_ref().map(|ids| self.copies.readable(ids)).transpose()?;
        let mut inspector = Inspector { inputs, opener, copies: &mut self.copies };
        (self.plans, self.notices) = finding::find(&mut inspector)?;
        let [features, labels] = [Table::Features, Table::Labels]
            .map(|table| inspector.head(&self.plans[table as usize].files, table));
        let deleted: BTreeSet<_> =
            self.works().filter_map(|(path, _)| openalex::deleted_ids(path)).collect();
        self.deleted = deleted.into_iter().collect();
        features?
            .zip(labels?)
            .map_or(Ok(()), |(features, labels)| self.withhold_classes(&features, &labels))
    }

    /// Withholds the features that are the labels in one-hot form, under the names of the classes.
    fn withhold_classes(&mut self, features: &Head, labels: &Head) -> Result<()> {
        let first_cells = labels.sample.iter().flatten().map(String::as_str);
        if named_after(features, first_cells).is_empty() {
            return Ok(());
        }
        let mut classes = HashSet::new();
        self.read(Table::Labels, |Record { key, .. }| {
            if !key.is_empty()
                && key != "-1"
                && classes.len() <= MOST_COMPARED
                && !classes.contains(key)
            {
                classes.insert(key.to_owned());
            }
            Ok(())
        })?;
        let columns = named_after(features, classes.iter().map(String::as_str));
        if are_one_hot(features, &columns, classes.len()) {
            let withheld = &mut self.plans[Table::Features as usize].withheld;
            withheld
                .classes
                .extend(columns.into_iter().map(|column| features.names[column].clone()));
        }
        Ok(())
    }

    /// What the user gave.
    pub fn inputs(&self) -> &Inputs {
        &self.inputs
    }

    /// The name of the column that the labels are read from, if it has one.
    pub fn label_column(&self) -> Option<&String> {
        self.plan(Table::Text).withheld.name.as_ref()
    }

    /// What of the data set is not used.
    pub fn notices(&self) -> impl Iterator<Item = String> {
        self.notices.iter().map(|notice| self.copies.renamed(notice))
    }

    /// The most bytes that reading the table holds.
    pub fn memory(&self, table: Table) -> usize {
        self.opener(table).memory()
    }

    /// The most bytes that reading has held since the last call.
    pub fn take_most_held(&self) -> usize {
        self.held.swap(0, Relaxed)
    }

    /// Whether any file holds the table.
    pub fn has(&self, table: Table) -> bool {
        !self.plan(table).files.is_empty()
    }

    /// Every file whose content decides the table, in a stable order.
    pub fn files(&self, table: Table) -> Vec<PathBuf> {
        let plan = self.plan(table);
        let ids = self.ids.iter().filter(|_| plan.lacks_ids);
        let deleted = self.deleted.iter().filter(|_| self.has_works(table));
        let paths = plan
            .files
            .iter()
            .map(|file| &*file.path)
            .chain(ids.chain(deleted).map(PathBuf::as_path));
        let mut last_archive = None;
        let once = |path| match self.copies.archive_of(path) {
            archive if archive == path => Some(path),
            archive => (last_archive.replace(archive) != Some(archive)).then_some(archive),
        };
        paths.filter_map(once).map(Path::to_owned).collect()
    }

    /// A digest of all that decides the table besides the content of its [files](Self::files).
    pub fn options(&self, table: Table) -> String {
        let TablePlan { files, lacks_ids, withheld, cites_within, .. } = self.plan(table);
        let mut hasher = blake3::Hasher::new();
        for InputFile { path, format } in files {
            let member = (self.copies.archive_of(path) != &**path)
                .then(|| self.copies.renamed(&path.to_string_lossy()));
            let date = paths::partitions(path).filter(|_| format.is_works()).last();
            let partitions = partition_columns(path, self.names(table));
            hasher.update(format!("{:?}", (format, member, date, partitions)).as_bytes());
        }
        let first_id = lacks_ids.then(|| self.first_id());
        let whole =
            (self.inputs.describe(table), first_id, withheld, cites_within, self.inputs.is_batch());
        hasher.update(format!("{whole:?}").as_bytes()).finalize().to_string()
    }

    /// Whether the table is a matrix whose nodes are named by their row number.
    pub fn is_positional(&self, table: Table) -> bool {
        self.ids.is_none() && self.plan(table).lacks_ids
    }

    /// Does the work that the tables share, on all threads, unless it is done. What it writes into
    /// `home`, which must be this process's alone, outlasts a crash.
    pub fn prepare(&self, home: Option<&Path>, progress: &Progress) -> Result<()> {
        let mut files: Vec<_> = self.works().collect();
        home.iter().for_each(|home| self.copies.remove_abandoned(home));
        if files.is_empty() || self.extracts.get().is_some() {
            return Ok(());
        }
        files.sort_by_key(|&(path, _)| path);
        files.dedup();
        let inputs = &self.inputs;
        let label = self
            .has_works(Table::Labels)
            .then(|| inputs.label_column.clone().unwrap_or("label".into()));
        let mut texts = if inputs.text_column.is_empty() {
            vec!["title".into(), "abstract".into()]
        } else {
            inputs.text_column.clone()
        };
        texts.retain(|text| {
            self.has_works(Table::Text)
                && label.as_ref().is_none_or(|label| {
                    !Withheld::named(label).has(text) && !text.starts_with("primary_topic")
                })
        });
        let wanted = Wanted { label, texts };
        let extracts = Extracts::new(match home {
            Some(home) => {
                extracts_folder(home, &files, &format!("{wanted:?} {:?}", inputs.encoding))?
            }
            None => self.copies.folder(EXTRACTS)?.keep(),
        });
        let opener = Opener { parts: 2, ..self.opener(Table::Edges) };
        let completed =
            extracts.complete(&files, &wanted, self.names(Table::Text), opener, progress);
        if home.is_some() && completed.as_ref().is_err_and(|error| !error.is_bad_input()) {
            extracts.keep();
        }
        completed.map_err(|error| self.copies.blame(error))?;
        self.extracts.get_or_init(|| extracts);
        Ok(())
    }

    /// Leaves what was [prepared](Self::prepare) for the next attempt.
    pub fn keep_prepared(&self) {
        self.extracts.get().into_iter().for_each(Extracts::keep);
    }

    /// The disk that what was [prepared](Self::prepare) takes.
    pub fn prepared_bytes(&self) -> usize {
        self.extracts.get().map_or(0, Extracts::bytes)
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
        let context = self.context(table, sink);
        let readings = context
            .and_then(|(context, works)| self.read_files(table, &context, &works, bookmark, sink));
        let mut readings = readings.map_err(|error| self.copies.blame(error))?;
        let mut left_out = LeftOut::default();
        readings.iter().for_each(|reading| left_out.add(reading.left_out));
        // Every table of works skips the same records, which is said once.
        if table != Table::Edges && self.has_works(Table::Edges) {
            left_out = LeftOut { older_copies: 0, deleted_works: 0, ..left_out };
        }
        let is_edgeless = table == Table::Edges && readings.iter().all(|read| read.records == 0);
        let Some(first) = readings.first_mut() else { return Ok(readings) };
        first.notices.extend(left_out.notices());
        // Papers that cite only outside their subset still have their content to go by.
        let is_papers = self.has_works(table) || self.plan(table).cites_within;
        let has_content = self.has(Table::Features) || self.has(Table::Text);
        if is_edgeless && !(is_papers && has_content) && !self.inputs.is_batch() {
            let reasons = String::from_iter(left_out.notices().map(|notice| format!("; {notice}")));
            return Err(Error::Input {
                place: first.file.clone(),
                message: format!("no edges were found{reasons}"),
            });
        }
        Ok(readings)
    }

    /// Finds out what the table's readers must know, which may take a pass over its files.
    fn context(&self, table: Table, sink: &dyn Sink) -> Result<(TableContext<'_>, WorksIndex<'_>)> {
        let plan = self.plan(table);
        let opener = self.opener(table);
        let mut context = TableContext {
            row_ids: match self.ids.as_deref().filter(|_| plan.lacks_ids) {
                Some(ids) => RowIds::load(ids, opener)?,
                None => RowIds::Numbered { first: self.first_id() },
            },
            withheld: &plan.withheld,
            papers: None,
            known_nodes: self.inputs.known_nodes.open()?,
            label_separator: None,
            header: &plan.header,
        };
        let mut works = WorksIndex::default();
        let mut papers = Vec::new();
        if self.has_works(table) {
            self.prepare(None, &Progress::default())?;
            let extracts = self.extracts.get().expect("they were just prepared");
            let files: Vec<_> = plan
                .files
                .iter()
                .filter(|file| file.format.is_works())
                .map(|file| &*file.path)
                .collect();
            (works, papers) =
                WorksIndex::build(extracts, &files, &self.deleted, opener, &|| sink.check())?;
        }
        if plan.cites_within {
            context.papers = Some(IdSet::default());
            let mut count = papers.len();
            let mut collect = |record: Record| {
                count += 1;
                papers.extend(
                    (count * IdSet::ID_BYTES <= opener.memory()).then(|| IdSet::hash(record.node)),
                );
                sink.check()
            };
            self.read_files(table, &context, &works, Bookmark::default(), &mut collect)?;
            opener.require(
                "the ids of the papers",
                &plan.files[0].path,
                count * IdSet::ID_BYTES,
            )?;
        }
        if table == Table::Edges
            && (plan.cites_within || self.has_works(table))
            && !self.inputs.keep_cited
        {
            context.papers = Some(IdSet::new(papers));
        }
        if table == Table::Labels && self.inputs.multi_label {
            // The surest separator that any label has.
            let mut separators = &[';', '|', ','][..];
            let mut narrow = |Record { key, .. }: Record| {
                let found = separators.iter().position(|&separator| key.contains(separator));
                separators = &separators[..found.map_or(separators.len(), |at| at + 1)];
                sink.check()
            };
            self.read_files(table, &context, &works, Bookmark::default(), &mut narrow)?;
            context.label_separator = separators.last().copied();
        }
        Ok((context, works))
    }

    fn read_files(
        &self,
        table: Table,
        context: &TableContext,
        works: &WorksIndex,
        bookmark: Bookmark,
        sink: &mut dyn Sink,
    ) -> Result<Vec<Reading>> {
        let opener = self.opener(table);
        let read = |file: &InputFile, opener, tracker: &mut Tracker| -> Result<Reading> {
            let lent = Tracker::new(std::mem::take(&mut tracker.bookmark), tracker.sink);
            let mut out = Emitter::new(&file.path, (table, &self.inputs), context, opener, lent);
            out.reading.file = self.copies.renamed(&file.path.to_string_lossy());
            file.format.read(&mut out, works).or_else(|error| out.defer(error))?;
            if let Some(fault) = &mut out.reading.fault {
                fault.place = self.copies.renamed(&fault.place);
            }
            (tracker.bookmark, tracker.seen) = (out.tracker.bookmark, out.tracker.seen);
            Ok(out.reading)
        };
        let work = |(file, attempt): &mut (&InputFile, Attempt)| {
            let mut tracker = attempt.tracker();
            let reading =
                read(file, Opener { working: SMALL_FILE_MEMORY, parts: 1, ..opener }, &mut tracker);
            attempt.outcome = reading.ok().map(|reading| (tracker.seen, reading));
        };
        let mut tracker = Tracker::new(bookmark, sink);
        let settle = |file: &InputFile, attempt: Option<Attempt>, tracker: &mut Tracker| {
            let joined = attempt.map_or(Ok(None), |attempt| attempt.join(tracker))?;
            let reading = joined.map_or_else(|| read(file, opener, tracker), Ok)?;
            tracker.end_file(reading)
        };
        let files = &self.plan(table).files[tracker.bookmark.files..];
        // Small files are read side by side, and a large one is cut into pieces.
        JobQueue::run(tracker.sink.threads(), work, |queue| {
            for file in files.iter().map(Some).chain([None]) {
                let is_shared = files.len() > 1 && file.is_some_and(InputFile::is_small_text);
                let fork = is_shared.then(|| tracker.sink.fork()).flatten();
                while let Some((file, attempt)) =
                    if fork.is_some() { queue.pop_if_full() } else { queue.pop() }
                {
                    settle(file, Some(attempt), &mut tracker)?;
                }
                match (file, fork) {
                    (Some(file), Some(fork)) => queue.push((file, Attempt::new(fork))),
                    (Some(file), None) => settle(file, None, &mut tracker)?,
                    (None, _) => {}
                }
            }
            Ok(tracker.bookmark.readings)
        })
    }

    fn opener(&self, table: Table) -> Opener<'_> {
        let plan = self.plan(table);
        let is_bulky = plan.files.iter().take(8).any(|file| file.format.is_bulky());
        let parts = if is_bulky || plan.cites_within || (self.ids.is_some() && plan.lacks_ids) {
            2
        } else {
            4
        };
        Opener {
            encoding: self.inputs.encoding.as_deref(),
            working: self.working,
            parts,
            held: &self.held,
        }
    }

    fn plan(&self, table: Table) -> &TablePlan {
        &self.plans[table as usize]
    }

    fn names(&self, table: Table) -> Names<'_> {
        Names { table, inputs: &self.inputs, withheld: &self.plan(table).withheld }
    }

    /// Whether the table is read from OpenAlex's works.
    pub fn has_works(&self, table: Table) -> bool {
        self.plan(table).files.iter().any(|file| file.format.is_works())
    }

    /// The files of works in all tables.
    fn works(&self) -> impl Iterator<Item = (&Path, Storage)> {
        self.plans.iter().flat_map(|plan| &plan.files).filter_map(|file| match file.format {
            Format::Works(storage) => Some((&*file.path, storage)),
            _ => None,
        })
    }

    /// Matrices join by position, so all number their rows as the first does.
    fn first_id(&self) -> u64 {
        let first = self.plans.iter().find(|plan| plan.lacks_ids);
        u64::from(
            first.is_some_and(|plan| {
                plan.files.iter().any(|file| file.format == Format::MatrixMarket)
            }),
        )
    }
}

/// The folder in `home` for the extracts of these very files. Those of others are removed.
fn extracts_folder(home: &Path, files: &[(&Path, Storage)], options: &str) -> Result<PathBuf> {
    let mut hasher = blake3::Hasher::new();
    for (path, _) in files {
        let file = path.metadata().in_file(path)?;
        hasher.update(
            format!("{:?}", (path, file.len(), file.ino(), file.ctime(), file.ctime_nsec()))
                .as_bytes(),
        );
    }
    let digest =
        hasher.update(format!("{options} {}", env!("CARGO_PKG_VERSION")).as_bytes()).finalize();
    let folder = home.join(format!("{EXTRACTS}{}", &digest.to_hex()[..16]));
    remove_folders(home, EXTRACTS, |other| other == folder);
    Ok(folder)
}

//! A job: from settings to imported tables, in a folder that it owns.

use std::path::PathBuf;

use super::command::Command;
use super::recorded::RecordedCommand;
use super::session::Session;
use crate::budget::Budget;
use crate::encoder::ModelFiles;
use crate::engine::cluster::Workers;
use crate::engine::driver::Driver;
use crate::engine::folder::RunFolder;
use crate::engine::manifest::Unfinished;
use crate::engine::planner::Planner;
use crate::engine::record;
use crate::engine::stage::Limits;
use crate::error::Result;
use crate::import::Kind;
use crate::import::source::Source;
use crate::import::tables::{InputTable, Tables};
use crate::progress::Progress;
use crate::settings::method::MOST_PARTITIONS;
use crate::settings::{Settings, Until};
use crate::storage::file::Check;

/// From this many records on, an import is long work, and the files are counted first so that a
/// run which can't fit is refused before it.
const LONG_IMPORT: usize = 200_000_000;

/// Settings and the folder that they are to fill.
///
/// ```
/// use djcane::generate::Synthetic;
/// use djcane::pipeline::{Job, Settings, Until};
///
/// let folder = tempfile::tempdir()?;
/// let data = folder.path().join("data");
/// Synthetic { nodes: 500, edges: 2500, ..Default::default() }.write(&data, &Default::default())?;
///
/// let mut settings = Settings::pipeline("default")?;
/// settings.inputs.folder = Some(data);
/// let summary = Job::new(settings, folder.path().join("run")).run(Until::Run)?;
/// assert_eq!(summary.import.nodes, 500);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Job<'a> {
    /// What to do.
    pub settings: Settings,
    /// The run folder.
    pub out: PathBuf,
    /// Hears of the work, and can stop it.
    pub progress: Progress,
    /// Other processes that share the tasks.
    pub workers: Option<&'a dyn Workers>,
}

impl Job<'_> {
    /// A job that runs in this process and reports nothing.
    pub fn new(settings: Settings, out: impl Into<PathBuf>) -> Self {
        Self { settings, out: out.into(), progress: Progress::default(), workers: None }
    }

    /// The job of the latest `run`, `embed`, `walk` or `import` in the folder `out`, if any.
    pub fn recorded(out: impl Into<PathBuf>) -> Result<Option<Self>> {
        let out = out.into();
        let recorded = RecordedCommand::read(&RunFolder::new(&out, None)?)?;
        Ok(recorded.map(|recorded| Self::new(recorded.given, out)))
    }

    pub(crate) fn folder(&self) -> Result<RunFolder> {
        RunFolder::new(&self.out, self.settings.resources.scratch.as_deref())
    }

    pub(crate) fn fingerprint(&self, wanted: &[InputTable]) -> Result<String> {
        let files: Vec<_> = wanted.iter().map(|table| (table.kind, &table.files)).collect();
        record::fingerprint(&(
            files,
            &self.settings.split,
            &self.settings.method,
            self.settings.inputs.multi_label,
        ))
    }

    pub(crate) fn planner(
        &self,
        budget: Budget,
        unfinished: Option<&Unfinished>,
        fingerprint: &str,
    ) -> Result<Planner> {
        let workers = self.workers.map(|workers| workers.count().clamp(2, MOST_PARTITIONS));
        let spread = self.settings.method.partitions.or(workers).unwrap_or(1);
        let now = Limits { spread, ..self.settings.resources.limits(budget)? };
        let earlier = unfinished
            .and_then(|left| left.plan.as_ref())
            .filter(|(planned, _)| planned == fingerprint);
        Ok(Planner { now, earlier: earlier.map(|&(_, limits)| limits) })
    }

    /// Downloads or refuses the encoder before the long work, if the steps `until` then need one.
    pub(crate) fn fetch_encoder(&self, until: Until) -> Result<()> {
        let model = self.settings.method.encoder.as_ref().filter(|_| until >= Until::Embed);
        model.map_or(Ok(()), |model| ModelFiles::find(model, &self.progress).map(drop))
    }

    /// Takes the folder for `command`, imports, and runs `work`.
    pub(crate) fn session<T: Send>(
        &self,
        command: Command,
        work: impl FnOnce(&mut Session, &Tables) -> Result<T> + Send,
    ) -> Result<T> {
        self.settings.check()?;
        self.settings.resources.run(|budget| {
            let folder = self.folder()?;
            let limits = self.settings.resources.limits(budget)?;
            let source = Source::open(&self.settings.inputs, &folder.scratch, budget.working())?;
            InputTable::check(&source, &self.settings, command.until())?;
            self.check_unused_settings(&source, command.until())?;
            self.fetch_encoder(command.until())?;
            let caller = (&self.progress, self.workers);
            Session::run(command, folder, (budget, limits), caller, |session| {
                session.refuse_to_discard_updates()?;
                let folder = session.runner.folder.clone();
                let mut recorded = RecordedCommand::new(command, &self.settings, budget)?;
                recorded.save(&folder)?;
                let tables = self.import(command, session, &source)?;
                drop(source);
                recorded.settle(&tables);
                recorded.save(&folder)?;
                work(session, &tables)
            })
        })
    }

    fn import(&self, command: Command, session: &mut Session, source: &Source) -> Result<Tables> {
        let runner = &mut session.runner;
        let manifest = &mut runner.manifest;
        if manifest.attempt.command.is_some() && manifest.attempt.release.is_none() {
            runner.progress.note("an earlier release made this folder, so its stages are redone");
        }
        let mut wanted = InputTable::all(source, &self.settings, manifest, runner.progress)?;
        let fingerprint = self.fingerprint(&wanted)?;
        let unfinished = manifest.unfinished.get(command.name());
        runner.planner = self.planner(runner.budget, unfinished, &fingerprint)?;
        if runner.planner.earlier.is_some_and(|then| then.memory != runner.planner.now.memory) {
            runner.progress.note("keeping the plan that the run began with, wherever it fits");
        }
        // A driver that starts anew for each round would hash everything each time.
        if self.workers.is_some_and(Workers::is_detached) {
            runner.check = Check::Quick;
        }

        let planning = (runner.budget, runner.planner);
        let records: usize = wanted.iter().map(|table| table.census.records).sum();
        // An import that goes on would find its own files in the way.
        let was_counted =
            unfinished.is_some_and(|left| left.counted.as_ref() == Some(&fingerprint));
        if records > LONG_IMPORT && !was_counted && self.count(source, &mut wanted, planning)? {
            self.forecast(&wanted, command.until(), planning)?.check_disk(&runner.folder)?;
            let unfinished = manifest.unfinished.entry(command.name().into()).or_default();
            unfinished.counted = Some(fingerprint.clone());
        }

        // Labels and splits are left out, since some commands rightly go without them.
        let graph =
            wanted.iter().filter(|table| matches!(table.kind, Kind::Edges { .. } | Kind::Content));
        session.begin(record::fingerprint(&Vec::from_iter(graph.map(|table| &table.files)))?)?;
        session.fingerprint = fingerprint;
        session.runner.step("import");
        session.runner.reading_inputs(|runner| Tables::import(runner, &wanted, Some(source)))
    }
}

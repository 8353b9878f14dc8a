//! What every command that writes to a run folder does first and last.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use indicatif::HumanDuration;
use serde::Serialize;

use crate::budget::Budget;
use crate::engine::cluster::Workers;
use crate::engine::command::Command;
use crate::engine::document::Document;
use crate::engine::folder::{self, RunFolder};
use crate::engine::forecast::Forecaster;
use crate::engine::lock::Lock;
use crate::engine::manifest::{FinishedCommand, RunManifest, Unfinished};
use crate::engine::publish::Public;
use crate::engine::record;
use crate::engine::runner::{Planner, Runner};
use crate::engine::stage::Limits;
use crate::error::{AtPath, Error, Result};
use crate::import::Kind;
use crate::import::source::Source;
use crate::import::tables::{InputTable, Tables};
use crate::progress::Progress;
use crate::settings::Settings;
use crate::settings::method::MOST_PARTITIONS;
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

/// A command that owns its folder, and has imported its tables.
pub(crate) struct Session<'a> {
    command: Command,
    pub runner: Runner<'a>,
    /// The fingerprint of the inputs and the method.
    pub fingerprint: String,
}

impl Job<'_> {
    /// A job that runs in this process and reports nothing.
    pub fn new(settings: Settings, out: impl Into<PathBuf>) -> Self {
        Self { settings, out: out.into(), progress: Progress::default(), workers: None }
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
        let now = Limits {
            memory: budget.working(),
            task_seconds: self.settings.resources.task_seconds()?,
            spread: self.settings.method.partitions.or(workers).unwrap_or(1),
        };
        let earlier = unfinished
            .and_then(|left| left.plan.as_ref())
            .filter(|(planned, _)| planned == fingerprint);
        Ok(Planner { now, earlier: earlier.map(|&(_, limits)| limits) })
    }

    /// Takes the folder for `command`, imports, and runs `work`.
    pub(crate) fn session<T: Send>(
        &self,
        command: Command,
        work: impl FnOnce(&mut Session, &Tables) -> Result<T> + Send,
    ) -> Result<T> {
        self.settings.check()?;
        self.settings.resources.run(|budget| {
            let (folder, progress, until) = (self.folder()?, &self.progress, command.until());
            let source = Source::open(&self.settings.inputs, &folder.scratch, budget.working())?;
            InputTable::check(&source, &self.settings, until)?;
            self.check_unused_settings(&source, until)?;
            fs::create_dir_all(folder.stages()).at(&folder.root)?;
            let lock = Lock::take(&folder.lock(), progress)?;
            folder::remove_partial_files(&folder.state())?;
            folder::remove_folder(&folder.orders())?;

            let mut manifest = RunManifest::read(&folder)?;
            let mut wanted = InputTable::all(&source, &self.settings, &mut manifest, progress)?;
            let fingerprint = self.fingerprint(&wanted)?;
            let planner = self.planner(budget, manifest.unfinished.get(&command), &fingerprint)?;
            if planner.earlier.is_some_and(|earlier| earlier.memory != planner.now.memory) {
                progress.note("keeping the plan that the run began with, wherever it fits");
            }
            let records: usize = wanted.iter().map(|table| table.census.records).sum();
            // An import that goes on would find its own files in the way.
            let counted = manifest.unfinished.get(&command).and_then(|left| left.counted.as_ref());
            if records > LONG_IMPORT
                && counted != Some(&fingerprint)
                && self.count(&source, &mut wanted, (budget, planner))?
            {
                self.forecast(&wanted, until, (budget, planner))?.check_disk(&folder)?;
                manifest.unfinished.entry(command).or_default().counted = Some(fingerprint.clone());
            }
            // Labels and splits are left out, since some commands rightly go without them.
            let graph = wanted
                .iter()
                .filter(|table| matches!(table.kind, Kind::Edges { .. } | Kind::Content));
            let inputs = record::fingerprint(&Vec::from_iter(graph.map(|table| &table.files)))?;
            manifest.begin(command);
            let is_detached = self.workers.is_some_and(Workers::is_detached);
            let mut runner = Runner {
                folder,
                manifest,
                budget,
                planner,
                progress,
                workers: self.workers,
                // A driver that starts anew for each round would hash everything each time.
                check: if is_detached { Check::Quick } else { Check::Full },
                early_shards: &[],
                usage: Vec::new(),
                lock: &lock,
            };
            runner.publisher().reserve(command.public_names())?;

            let mut session = Session { command, runner, fingerprint };
            let tables = Tables::import(&mut session.runner, &wanted, Some(&source));
            drop(source);
            let result = tables.and_then(|tables| work(&mut session, &tables));
            lock.check()?;
            session.close(result, inputs)
        })
    }
}

impl Session<'_> {
    /// Refuses `steps` if memory or disk can't hold them. Otherwise their plan is saved.
    pub fn admit(&mut self, steps: impl Fn(&mut Forecaster) -> Result<()>) -> Result<()> {
        let Runner { folder, manifest, budget, planner, progress, .. } = &mut self.runner;
        let forecast = Forecaster::run((folder, progress), (*budget, *planner), steps)?;
        forecast.check_disk(folder)?;
        if forecast.seconds > 30.0 {
            progress.note(format!(
                "about {} of work lie ahead",
                HumanDuration(Duration::from_secs_f64(forecast.seconds))
            ));
        }
        manifest.attempt.expected = forecast.stages.into_iter().map(|stage| stage.name).collect();
        manifest.unfinished.entry(self.command).or_default().plan =
            Some((self.fingerprint.clone(), planner.earlier.unwrap_or(planner.now)));
        Ok(())
    }

    /// Writes `value` as the public JSON file `name`.
    pub fn publish_json(&mut self, name: &'static str, value: &impl Serialize) -> Result<()> {
        let file = Document::new(name, value)?.write(&mut self.runner)?;
        self.runner.publisher().publish(&Public::from([file]))
    }

    /// The keys of the stages that the command has reached.
    pub fn keys(&self) -> Vec<String> {
        self.runner.manifest.attempt.stages.iter().map(|(_, key)| key.clone()).collect()
    }

    fn close<T>(mut self, result: Result<T>, inputs: String) -> Result<T> {
        let stages = self.keys().into_iter().collect();
        let Runner { folder, manifest, progress, .. } = &mut self.runner;
        if let Err(error) = &result {
            manifest.attempt.error =
                (!matches!(error, Error::Interrupted)).then(|| error.to_string());
            // The first error is the one to report, and a full disk would fail this too.
            manifest.write(folder).ok();
            return result;
        }
        manifest.finish(self.command, FinishedCommand { inputs, stages });
        for other in manifest.outdated() {
            progress.note(format!(
                "the results of `djcane {other}` in this folder come from other files"
            ));
        }
        manifest.write(folder)?;
        self.remove_spare_files().and(result)
    }

    fn remove_spare_files(&self) -> Result<()> {
        let Runner { folder, manifest, .. } = &self.runner;
        let family = |key: &str| key.rsplit_once('.').map(|(family, _)| family.to_owned());
        let families: BTreeSet<_> = self.keys().iter().map(|key| family(key)).collect();
        // Only a whole run knows that a stage which no command claims is of no use.
        let is_spare = |key: &String| {
            !manifest.holds(key)
                && (self.command == Command::Run || families.contains(&family(key)))
        };
        folder.keys().into_iter().filter(is_spare).try_for_each(|key| folder.discard(&key))?;
        folder::remove_partial_files(&folder.scratch)?;
        // This fails, as it should, while an unfinished stage has files there.
        fs::remove_dir(&folder.scratch).ok();
        Ok(())
    }
}

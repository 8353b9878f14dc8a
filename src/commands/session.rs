//! What every command that writes to a run folder does first and last.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use indicatif::HumanDuration;
use serde::Serialize;

use super::command::Command;
use crate::budget::Budget;
use crate::engine::cluster::Workers;
use crate::engine::document::Document;
use crate::engine::driver::Driver;
use crate::engine::folder::{self, RunFolder};
use crate::engine::forecast::{Forecaster, StageForecast};
use crate::engine::lock::{Lock, ReadLock};
use crate::engine::log;
use crate::engine::manifest::RunManifest;
use crate::engine::publish::Public;
use crate::engine::record::RELEASE;
use crate::engine::runner::Runner;
use crate::engine::saved::stage_name;
use crate::engine::stage::Limits;
use crate::error::{AtPath, Error, Result};
use crate::outcome::Outcome;
use crate::progress::Progress;
use crate::settings::Until;
use crate::upgrade;

/// A command that owns its folder.
pub(crate) struct Session<'a> {
    command: Command,
    pub runner: Runner<'a>,
    /// The fingerprint of the inputs and the method.
    pub fingerprint: String,
    /// The fingerprint of the graph's files, once the command has [begun](Self::begin).
    graph: Option<String>,
}

impl Session<'_> {
    /// Takes `folder` for `command`, runs `work`, and records how it ended.
    pub fn run<T>(
        command: Command,
        folder: RunFolder,
        (budget, limits): (Budget, Limits),
        (progress, workers): (&Progress, Option<&dyn Workers>),
        work: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        fs::create_dir_all(folder.stages()).at(&folder.root)?;
        let lock = Lock::take(&folder.lock(), progress)?;
        let manifest = RunManifest::read(&folder)?.load_input_files(&folder)?;
        folder::remove_partial_files(&folder.state())?;
        folder::remove_folder(&folder.orders())?;

        let log_file = folder.log();
        log::write(&log_file, &format!("djcane {} {RELEASE}: started", command.name()));
        let events = folder.log();
        let progress = progress.also(move |event| log::write_event(&events, event));

        let mut runner = Runner::new(folder, budget, limits, &progress);
        runner.manifest = manifest;
        runner.lock = Some(&lock);
        runner.workers = workers;
        runner.step(command.name());
        let mut session = Session { command, runner, fingerprint: String::new(), graph: None };
        let result = work(&mut session);
        lock.check()?;
        let result = session.close(result);
        let end = result.as_ref().map_or_else(Error::to_string, |_| "finished".into());
        log::write(&log_file, &format!("djcane {}: {end}", command.name()));
        result
    }

    /// The results that the folder holds.
    pub fn outcome(&self) -> Result<Option<Outcome>> {
        upgrade::stored_outcome(&self.runner.manifest, &self.runner.folder)
    }

    /// Refuses a command that would replace results which have been updated since.
    pub fn refuse_to_discard_updates(&self) -> Result<()> {
        if Command::PARTS_OF_RUN.contains(&self.command)
            && self.outcome()?.is_some_and(|run| run.updates.count > 0)
        {
            let message = "this run has updates, which a new run would discard; choose another \
                `out`, and give it the updates' files too";
            return Err(Error::in_file(&self.runner.folder.root, message));
        }
        Ok(())
    }

    /// Makes this the folder's latest command. Its edges and content have the fingerprint `graph`.
    pub fn begin(&mut self, graph: String) -> Result<()> {
        self.runner.publisher().reserve(self.command.public_names())?;
        self.runner.manifest.begin(self.command.name());
        self.graph = Some(graph);
        Ok(())
    }

    /// Refuses `stages` if memory or disk can't hold them. Otherwise their plan is saved.
    pub fn admit(&mut self, stages: impl Fn(&mut Forecaster) -> Result<()>) -> Result<()> {
        let command = self.command.name();
        self.runner.step(command);
        let Runner { folder, manifest, budget, planner, progress, .. } = &mut self.runner;
        let forecast = Forecaster::run((folder, progress), (*budget, *planner), |driver| {
            driver.step(command);
            stages(driver)
        })?;
        forecast.check_disk(folder)?;
        if forecast.seconds > 30.0 {
            let time = HumanDuration(Duration::from_secs_f64(forecast.seconds));
            progress.note(format!("about {time} of work lie ahead"));
        }
        let planned = &mut manifest.attempt.planned;
        for stage in forecast.stages.into_iter().map(StageForecast::planned) {
            planned.retain(|other| other.name != stage.name);
            planned.push(stage);
        }
        manifest.unfinished.entry(command.into()).or_default().plan =
            Some((self.fingerprint.clone(), planner.earlier.unwrap_or(planner.now)));
        Ok(())
    }

    /// Writes `value` as the public JSON file `name`.
    pub fn publish_json(&mut self, name: &'static str, value: &impl Serialize) -> Result<()> {
        let file = Document::new(name, value)?.write(&mut self.runner)?;
        self.runner.publisher().publish(&Public::from([file]))
    }

    /// Makes `outcome` the folder's results in one step, and then publishes `files`.
    pub fn commit(&mut self, outcome: &Outcome, files: &Public) -> Result<()> {
        self.runner.manifest.set_outcome(Some(outcome))?;
        self.runner.publisher().publish(files)
    }

    /// The keys of the stages that the command has reached.
    pub fn keys(&self) -> Vec<String> {
        self.runner.manifest.attempt.stages.iter().map(|(_, key)| key.clone()).collect()
    }

    fn close<T>(mut self, result: Result<T>) -> Result<T> {
        let Some(graph) = self.graph.take() else { return result };
        let Runner { folder, manifest, progress, .. } = &mut self.runner;
        if let Err(error) = &result {
            manifest.attempt.error =
                (!matches!(error, Error::Interrupted)).then(|| error.to_string());
            // The first error is the one to report, and a full disk would fail this too.
            manifest.write(folder).ok();
            return result;
        }
        manifest.finish(self.command.name(), graph);
        if self.command == Command::Run {
            for done in Command::PARTS_OF_RUN.into_iter().chain([Command::Update]) {
                manifest.unfinished.remove(done.name());
            }
        }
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
        let keys = self.keys();
        let names: BTreeSet<_> = keys.iter().map(|key| stage_name(key)).collect();
        // Only a command that makes all the results knows that no other stage is of any use.
        let knows_all = self.command.until() == Until::Run;
        let is_spare =
            |key: &String| !manifest.holds(key) && (knows_all || names.contains(stage_name(key)));
        if let Some(_no_readers) = ReadLock::exclude(&folder.stages()) {
            folder.keys().into_iter().filter(is_spare).try_for_each(|key| folder.discard(&key))?;
        }
        folder::remove_partial_files(&folder.scratch)?;
        // This fails, as it should, while an unfinished stage has files there.
        fs::remove_dir(&folder.scratch).ok();
        Ok(())
    }
}

//! Runs stages in a run folder: reuses what is whole, and continues what is not.

use std::fs;
use std::path::PathBuf;

use rayon::prelude::*;
use serde_json::Value;

use super::any_stage::AnyStage;
use super::cluster::{self, TaskSpec, Workers};
use super::context::CommitRules;
use super::driver::Driver;
use super::driver::Group;
use super::folder::{self, RunFolder};
use super::group::{self, Replay};
use super::lock::Lock;
use super::manifest::{PlannedStage, RunManifest};
use super::planner::{Found, Planner};
use super::publish::{Public, Publisher, WALKS};
use super::record;
use super::saved::{self, SavedStage};
use super::stage::{Files, Limits, Retention, TaskContext};
use super::stage_dir::{StageDir, StageManifest};
use super::usage::{self, StageUsage};
use crate::budget::Budget;
use crate::error::{AtPath, Result};
use crate::math::pages;
use crate::progress::Progress;
use crate::storage::file::{self, Check};

/// The owner of a run folder.
pub struct Runner<'a> {
    pub folder: RunFolder,
    pub manifest: RunManifest,
    pub budget: Budget,
    pub planner: Planner,
    pub progress: &'a Progress,
    pub workers: Option<&'a dyn Workers>,
    pub check: Check,
    /// The stages whose shards get their public names as soon as they are whole.
    pub early_shards: &'static [&'static str],
    /// What each stage so far took.
    pub usage: Vec<StageUsage>,
    /// None where the stages are no command's, and the manifest is not to tell of them.
    pub lock: Option<&'a Lock>,
    /// Whether the folder goes with the process, so that nothing need be synced.
    pub is_temporary: bool,
    step: &'static str,
    is_reading_inputs: bool,
    /// The files of the intermediate stages, since the last group began.
    intermediates: Vec<PathBuf>,
}

/// Why a stage must run again, if the folder holds it as `old`.
fn changes(old: &StageManifest, version: u32, identity: &Value) -> String {
    if old.version != version {
        return "this release of djcane computes it differently".into();
    }
    let fields = identity.as_object().into_iter().flatten();
    let changed: Vec<_> = fields.filter(|&(name, value)| old.identity[name] != *value).collect();
    if changed.iter().any(|(_, value)| value.is_object() || value.is_array()) {
        return "its input has changed".into();
    }
    let describe = |(name, value): (&String, &Value)| {
        format!("{} is {value}, not {}", name.replace('_', "-"), old.identity[name])
    };
    changed.into_iter().map(describe).collect::<Vec<_>>().join(", ")
}

/// What a stage has taken in earlier commands.
fn earlier_usage(name: &str, reused: bool, stage_dir: &StageDir) -> Result<StageUsage> {
    let earlier = file::read_json(&stage_dir.usage_path())?.unwrap_or_default();
    Ok(StageUsage { name: name.into(), reused, ..earlier })
}

impl<'a> Runner<'a> {
    /// A runner with no workers, and an empty manifest that it does not write.
    pub fn new(folder: RunFolder, budget: Budget, limits: Limits, progress: &'a Progress) -> Self {
        Self {
            folder,
            manifest: RunManifest::default(),
            budget,
            planner: Planner { now: limits, earlier: None },
            progress,
            workers: None,
            check: Check::Full,
            early_shards: &[],
            usage: Vec::new(),
            lock: None,
            is_temporary: false,
            step: "",
            is_reading_inputs: false,
            intermediates: Vec::new(),
        }
    }

    /// Runs `stages` that read the user's files which were just hashed. Nothing is committed once
    /// such a file has changed, since a stage is named after the content that was hashed.
    pub fn reading_inputs<T>(&mut self, stages: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.lock.is_some() {
            self.manifest.input_files.save(&self.folder.input_files())?;
        }
        self.is_reading_inputs = true;
        let result = stages(self);
        self.is_reading_inputs = false;
        self.manifest.input_files.finish_reading();
        result
    }

    pub fn publisher(&mut self) -> Publisher<'_> {
        Publisher { folder: &self.folder, manifest: &mut self.manifest, progress: self.progress }
    }

    /// Notes that the command has reached a stage. One that it passed under the same name, as each
    /// trial of an evaluation does, has served its purpose.
    fn reach(&mut self, name: &str, key: &str) -> Result<()> {
        let planned = &mut self.manifest.attempt.planned;
        if planned.iter().all(|stage| stage.name != name) {
            planned.push(PlannedStage { name: name.into(), step: self.step.into(), seconds: None });
        }
        let stages = &mut self.manifest.attempt.stages;
        let passed = stages.iter().position(|(other, _)| other == name).map(|at| stages.remove(at));
        stages.push((name.into(), key.into()));
        match passed {
            Some((_, old)) if !self.is_reached(&old) && !self.manifest.holds(&old) => {
                self.folder.discard(&old)
            }
            _ => Ok(()),
        }
    }

    pub fn is_reached(&self, key: &str) -> bool {
        self.manifest.attempt.stages.iter().any(|(_, reached)| reached == key)
    }

    /// Says why a stage that the folder holds with another identity must run again.
    fn explain(&self, name: &str, stage: &dyn AnyStage, identity: &Value) -> Result<()> {
        let is_like =
            |key: &String| saved::stage_name(key) == stage.kind().name && !self.is_reached(key);
        for key in self.folder.keys().into_iter().filter(is_like) {
            let old = self.folder.stage_dir(&key).manifest()?.unwrap_or_default();
            if old.name == name && (old.version, &old.identity) != (stage.kind().version, identity)
            {
                let why = changes(&old, stage.kind().version, identity);
                self.progress.note(format!("redoing {name}: {why}"));
                break;
            }
        }
        Ok(())
    }

    /// The stage's key, and the stage as the folder holds it or, failing that, a new one.
    fn prepare(&self, name: &str, stage: &dyn AnyStage) -> Result<(String, SavedStage)> {
        let identity = record::identity(&stage.to_json()?)?;
        let check = |key: &str| if self.is_reached(key) { Check::Quick } else { self.check };
        let (key, found) =
            self.planner.find((stage, &identity), &self.folder, &check, self.progress)?;
        match found {
            Found::Usable(saved) => return Ok((key, saved)),
            Found::TooLarge(_) => {
                self.progress.note(format!("restarting {name}: its saved plan needs more memory"))
            }
            Found::Weaker => {
                self.progress.note(format!("redoing {name}: more memory allows a better result"))
            }
            Found::Nothing => self.explain(name, stage, &identity)?,
        }
        let stage_dir = self.folder.stage_dir(&key);
        let saved = SavedStage::fresh(self.planner.plan(stage)?);
        self.folder.discard(&key)?;
        fs::create_dir_all(&stage_dir.folder).at(&stage_dir.folder)?;
        let manifest = StageManifest {
            name: name.into(),
            version: stage.kind().version,
            identity,
            plan: saved.planned.plan.clone(),
            tasks: saved.planned.tasks.len(),
            work: saved.all_work(),
        };
        if self.is_temporary {
            file::write_disposable(&stage_dir.manifest_path(), &record::with_hash(&manifest)?)?;
        } else {
            record::write(&stage_dir.manifest_path(), &manifest)?;
            file::sync_path(&self.folder.stages())?;
        }
        Ok((key, saved))
    }

    /// Removes the files that no task will read again.
    fn retire(saved: &mut SavedStage, stage_dir: &StageDir) -> Result<()> {
        let spare: Vec<_> = saved.schedule().retire().into_iter().cloned().collect();
        for output in spare {
            saved.whole.remove(&output.name);
            file::remove(&stage_dir.path(&output.name, output.retention))?;
        }
        Ok(())
    }

    fn show_shards(&mut self, name: &str, saved: &SavedStage, stage_dir: &StageDir) -> Result<()> {
        if !self.early_shards.contains(&name) {
            return Ok(());
        }
        let shards = saved
            .files(stage_dir)
            .0
            .into_iter()
            .map(|(name, file)| (format!("{WALKS}{name}"), file));
        let published = &self.manifest.published;
        let mut shards: Public = shards.collect();
        shards.retain(|name, file| {
            published.get(name) != Some(&file.digest) || !self.folder.root.join(name).exists()
        });
        self.publisher().publish(&shards)
    }

    /// Runs the next tasks here, or the next round on the workers.
    fn advance(
        &self,
        stage: &dyn AnyStage,
        saved: &mut SavedStage,
        stage_dir: &StageDir,
        pending: &[usize],
    ) -> Result<()> {
        let mut round = cluster::round(&saved.planned.tasks, &saved.schedule(), pending);
        let Some(workers) = self.workers.filter(|_| stage.kind().is_distributed) else {
            let inputs = self.is_reading_inputs.then_some(&self.manifest.input_files);
            let rules = CommitRules { inputs, is_temporary: self.is_temporary };
            let working = self.budget.working();
            round.truncate(saved.planned.tasks_at_once(working));
            let memory = working / round.len();
            let progress = self.progress;
            let run = |&task: &usize| {
                let work = |ctx: &TaskContext| stage.run_task(&saved.planned.plan, task, ctx);
                stage_dir.run_and_commit(
                    rules,
                    &work,
                    (&saved.planned.tasks, task),
                    memory,
                    progress,
                )
            };
            let receipts = round.par_iter().with_max_len(1).map(run).collect::<Result<Vec<_>>>()?;
            receipts.into_iter().for_each(|receipt| saved.accept(receipt));
            return Ok(());
        };
        let spec = TaskSpec::new(stage, &saved.planned.plan, stage_dir, self.budget)?;
        let done = |orders: &[usize]| {
            self.progress.advance(saved.work(orders.iter().map(|&at| round[at])))
        };
        workers.run(&spec.issue(&round, &self.folder)?, &done)?;
        for task in round {
            saved.accept(cluster::await_receipt(stage_dir, task, self.progress)?);
        }
        folder::remove_folder(&self.folder.orders())
    }

    fn complete(
        &mut self,
        stage: &dyn AnyStage,
        saved: &mut SavedStage,
        stage_dir: &StageDir,
        usage: &mut StageUsage,
    ) -> Result<()> {
        let name = usage.name.clone();
        let total = saved.all_work();
        let mut pending = saved.schedule().pending();
        if !saved.damaged.is_empty() {
            self.progress.note(format!(
                "{name}: rebuilding damaged or missing {}",
                saved.damaged.join(", ")
            ));
        } else if pending.len() < saved.planned.tasks.len() {
            self.progress.note(format!(
                "continuing {name}: {} of {} tasks are left",
                pending.len(),
                saved.planned.tasks.len()
            ));
        }
        if self.lock.is_some() {
            self.manifest.write(&self.folder)?;
        }
        [&stage_dir.folder, &stage_dir.scratch]
            .into_iter()
            .try_for_each(|at| folder::remove_partial_files(at))?;
        self.progress.start(&name, total);
        while !pending.is_empty() {
            self.progress.set_done(total - saved.work(pending.iter().copied()));
            Self::retire(saved, stage_dir)?;
            let progress = self.progress;
            let seconds_before = usage.seconds;
            let tell_share = |seconds: f64| {
                let live = (progress.share_done(), seconds_before + seconds);
                file::write_disposable(&stage_dir.share_path(), &live).ok();
            };
            usage::measure(usage, tell_share, || self.advance(stage, saved, stage_dir, &pending))?;
            self.lock.map_or(Ok(()), Lock::check)?;
            pages::trim();
            file::write_disposable(&stage_dir.usage_path(), &*usage)?;
            self.show_shards(&name, saved, stage_dir)?;
            pending = saved.schedule().pending();
        }
        file::remove(&stage_dir.share_path())?;
        self.progress.finish(&name, usage.seconds);
        Ok(())
    }
}

impl Driver for Runner<'_> {
    fn drive(&mut self, name: &str, stage: &dyn AnyStage) -> Result<(Value, Files)> {
        self.progress.check()?;
        let (key, mut saved) = self.prepare(name, stage)?;
        let stage_dir = self.folder.stage_dir(&key);
        let is_repeat = self.is_reached(&key);
        self.reach(name, &key)?;
        let reused = saved.schedule().pending().is_empty();
        let mut usage = earlier_usage(name, reused, &stage_dir)?;
        if !reused {
            self.complete(stage, &mut saved, &stage_dir, &mut usage)?;
        } else if !is_repeat {
            self.progress.note(format!("reusing {name}"));
            self.show_shards(name, &saved, &stage_dir)?;
        }
        let outputs = saved.planned.tasks.iter().flat_map(|task| &task.outputs);
        let mut checkpoints = outputs
            .filter(|output| matches!(output.retention, Retention::Checkpoint | Retention::Draft));
        checkpoints
            .try_for_each(|output| file::remove(&stage_dir.path(&output.name, output.retention)))?;
        folder::remove_folder(&stage_dir.scratch)?;
        self.usage.extend((!is_repeat).then_some(usage));
        let files = saved.files(&stage_dir);
        if stage.kind().is_intermediate {
            self.intermediates.extend(files.0.values().map(|file| file.path.clone()));
        }
        Ok((saved.planned.plan, files))
    }

    fn group<G: Group>(&mut self, group: &G) -> Result<G::Output> {
        let replay = Replay::new(&self.folder, self.planner, self.check, self.progress);
        let (output, intermediates) = if let Some(finished) = replay.find(group)? {
            for stage in finished.stages {
                if !self.is_reached(&stage.key) {
                    self.progress.note(format!("reusing {}", stage.name));
                    let stage_dir = self.folder.stage_dir(&stage.key);
                    self.usage.push(earlier_usage(&stage.name, true, &stage_dir)?);
                }
                self.reach(&stage.name, &stage.key)?;
            }
            (finished.output, finished.intermediates)
        } else {
            self.intermediates.clear();
            (group.run(self)?, std::mem::take(&mut self.intermediates))
        };
        group::spare(intermediates, &output)?.iter().try_for_each(|path| file::remove(path))?;
        Ok(output)
    }

    fn step(&mut self, name: &'static str) {
        self.step = name;
    }
}

//! Runs stages in a run folder: reuses what is whole, and continues what is not.

use std::fs;

use serde_json::Value;

use super::cluster::{self, TaskSpec, Workers};
use super::context::CommitRules;
use super::folder::{self, RunFolder};
use super::lock::Lock;
use super::manifest::{PlannedStage, RunManifest};
use super::planner::{Found, Planner};
use super::publish::{Public, Publisher, WALKS};
use super::record;
use super::saved::{self, SavedStage};
use super::stage::{Driver, Limits, Retention, Stage};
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
    fn explain<S: Stage>(&self, name: &str, identity: &Value) -> Result<()> {
        let is_like = |key: &String| saved::stage_name(key) == S::NAME && !self.is_reached(key);
        for key in self.folder.keys().into_iter().filter(is_like) {
            let old = self.folder.stage_dir(&key).manifest()?.unwrap_or_default();
            if old.name == name && (old.version, &old.identity) != (S::VERSION, identity) {
                let why = changes(&old, S::VERSION, identity);
                self.progress.note(format!("redoing {name}: {why}"));
                break;
            }
        }
        Ok(())
    }

    /// The stage's key, and the stage as the folder holds it or, failing that, a new one.
    fn prepare<S: Stage>(&self, name: &str, stage: &S) -> Result<(String, SavedStage<S>)> {
        let identity = record::identity(stage)?;
        let check = |key: &str| if self.is_reached(key) { Check::Quick } else { self.check };
        let (key, found) =
            self.planner.find((stage, &identity), &self.folder, check, self.progress)?;
        match found {
            Found::Usable(saved) => return Ok((key, saved)),
            Found::TooLarge => {
                self.progress.note(format!("restarting {name}: its saved plan needs more memory"))
            }
            Found::Weaker => {
                self.progress.note(format!("redoing {name}: more memory allows a better result"))
            }
            Found::Nothing => self.explain::<S>(name, &identity)?,
        }
        let stage_dir = self.folder.stage_dir(&key);
        let saved = SavedStage::fresh(stage, self.planner.plan(stage)?);
        self.folder.discard(&key)?;
        fs::create_dir_all(&stage_dir.folder).at(&stage_dir.folder)?;
        let manifest = StageManifest {
            name: name.into(),
            version: S::VERSION,
            identity,
            plan: record::to_json(&saved.plan)?,
            tasks: saved.tasks.len(),
            work: saved.work(0..saved.tasks.len()),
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
    fn retire<S: Stage>(saved: &mut SavedStage<S>, stage_dir: &StageDir) -> Result<()> {
        let spare: Vec<_> = saved.schedule().retire().into_iter().cloned().collect();
        for output in spare {
            saved.whole.remove(&output.name);
            file::remove(&stage_dir.path(&output.name, output.retention))?;
        }
        Ok(())
    }

    fn show_shards<S: Stage>(
        &mut self,
        name: &str,
        saved: &SavedStage<S>,
        stage_dir: &StageDir,
    ) -> Result<()> {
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

    /// Runs the next task here, or the next round on the workers.
    fn advance<S: Stage>(
        &self,
        stage: &S,
        saved: &mut SavedStage<S>,
        stage_dir: &StageDir,
        pending: &[usize],
    ) -> Result<()> {
        let Some(workers) = self.workers.filter(|_| S::DISTRIBUTED) else {
            let inputs = self.is_reading_inputs.then_some(&self.manifest.input_files);
            let rules = CommitRules { inputs, is_temporary: self.is_temporary };
            let task = (&saved.tasks[..], pending[0]);
            let memory = self.budget.working();
            let receipt =
                stage_dir.run_under(rules, (stage, &saved.plan), task, memory, self.progress)?;
            saved.accept(receipt);
            return Ok(());
        };
        let round = cluster::round(&saved.tasks, &saved.schedule(), pending);
        let spec = TaskSpec::new(stage, &saved.plan, stage_dir, self.budget)?;
        let done = |orders: &[usize]| {
            self.progress.advance(saved.work(orders.iter().map(|&at| round[at])))
        };
        workers.run(&spec.issue(&round, &self.folder)?, &done)?;
        for task in round {
            saved.accept(cluster::await_receipt(stage_dir, task, self.progress)?);
        }
        folder::remove_folder(&self.folder.orders())
    }

    fn complete<S: Stage>(
        &mut self,
        stage: &S,
        saved: &mut SavedStage<S>,
        stage_dir: &StageDir,
        usage: &mut StageUsage,
    ) -> Result<()> {
        let name = usage.name.clone();
        let total = saved.work(0..saved.tasks.len());
        let mut pending = saved.schedule().pending();
        if !saved.damaged.is_empty() {
            self.progress.note(format!(
                "{name}: rebuilding damaged or missing {}",
                saved.damaged.join(", ")
            ));
        } else if pending.len() < saved.tasks.len() {
            self.progress.note(format!(
                "continuing {name}: {} of {} tasks are left",
                pending.len(),
                saved.tasks.len()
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
    fn stage<S: Stage>(&mut self, name: &str, stage: S) -> Result<S::Output> {
        self.progress.check()?;
        let (key, mut saved) = self.prepare(name, &stage)?;
        let stage_dir = self.folder.stage_dir(&key);
        let is_repeat = self.is_reached(&key);
        self.reach(name, &key)?;
        let reused = saved.schedule().pending().is_empty();
        let earlier = file::read_json(&stage_dir.usage_path())?.unwrap_or_default();
        let mut usage = StageUsage { name: name.into(), reused, ..earlier };
        if !reused {
            self.complete(&stage, &mut saved, &stage_dir, &mut usage)?;
        } else if !is_repeat {
            self.progress.note(format!("reusing {name}"));
            self.show_shards(name, &saved, &stage_dir)?;
        }
        let outputs = saved.tasks.iter().flat_map(|task| &task.outputs);
        let mut checkpoints = outputs
            .filter(|output| matches!(output.retention, Retention::Checkpoint | Retention::Draft));
        checkpoints
            .try_for_each(|output| file::remove(&stage_dir.path(&output.name, output.retention)))?;
        folder::remove_folder(&stage_dir.scratch)?;
        self.usage.extend((!is_repeat).then_some(usage));
        stage.output(&saved.plan, &saved.files(&stage_dir))
    }

    fn step(&mut self, name: &'static str) {
        self.step = name;
    }
}

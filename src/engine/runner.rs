//! Runs stages in a run folder: reuses what is whole, and continues what is not.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use super::cluster::{self, TaskSpec, Workers};
use super::folder::{self, RunFolder};
use super::lock::Lock;
use super::manifest::RunManifest;
use super::publish::{Public, Publisher, WALKS};
use super::record;
use super::saved::{self, Saved, StageManifest};
use super::stage::{Driver, Limits, Retention, Stage};
use super::stage_dir::StageDir;
use super::usage;
use crate::budget::Budget;
use crate::error::{AtPath, Error, Result};
use crate::math::pages;
use crate::progress::Progress;
use crate::report::metrics::StageUsage;
use crate::storage::file::{self, Check};

/// How stages that have not begun are planned.
#[derive(Clone, Copy)]
pub struct Planner {
    /// What this process has.
    pub now: Limits,
    /// What an unfinished run was planned for.
    pub earlier: Option<Limits>,
}

impl Planner {
    /// The plan that an uninterrupted run would have made, if it fits; otherwise a new one.
    pub fn plan<S: Stage>(&self, stage: &S) -> Result<S::Plan> {
        let limits = self
            .earlier
            .map(|earlier| Limits { spread: earlier.spread.max(self.now.spread), ..earlier });
        let earlier = limits.and_then(|limits| stage.plan(limits).ok());
        earlier.filter(|plan| self.fits(stage, plan)).map_or_else(|| stage.plan(self.now), Ok)
    }

    /// Whether a stage that the folder holds is finished, or can go on here.
    pub fn accepts<S: Stage>(&self, stage: &S, saved: &Saved<S>) -> bool {
        saved.schedule().pending().is_empty() || self.fits(stage, &saved.plan)
    }

    fn fits<S: Stage>(&self, stage: &S, plan: &S::Plan) -> bool {
        stage.cost(plan).memory <= self.now.memory
    }
}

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
    pub lock: &'a Lock,
}

fn usage_path(stage_dir: &StageDir) -> PathBuf {
    stage_dir.folder.join("usage.json")
}

impl Runner<'_> {
    pub fn publisher(&mut self) -> Publisher<'_> {
        Publisher { folder: &self.folder, manifest: &mut self.manifest, progress: self.progress }
    }

    /// Notes that the command has reached a stage. One that it passed under the same name, as each
    /// trial of an evaluation does, has served its purpose.
    fn reach(&mut self, name: &str, key: &str) -> Result<()> {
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

    /// Says why a stage that the folder holds in another version must run again.
    fn explain(&self, name: &str, identity: &Value) -> Result<()> {
        let family = saved::family(name);
        let mut keys = self.folder.keys().into_iter();
        let other = keys.find(|key| key.starts_with(&family) && !self.is_reached(key));
        let manifest = other
            .map(|key| StageManifest::read(&self.folder.stage_dir(&key)))
            .transpose()?
            .flatten();
        if let Some(manifest) = manifest.filter(|manifest| manifest.identity != *identity) {
            self.progress.note(format!("redoing {name}: {}", manifest.changes(identity)));
        }
        Ok(())
    }

    /// The stage as the folder holds it, or a new one if there is nothing to go on from.
    fn prepare<S: Stage>(
        &self,
        name: &str,
        key: &str,
        stage: &S,
        identity: Value,
    ) -> Result<Saved<S>> {
        let stage_dir = self.folder.stage_dir(key);
        let check = if self.is_reached(key) { Check::Quick } else { self.check };
        match Saved::find(stage, &stage_dir, check, self.progress)? {
            Some(saved) if self.planner.accepts(stage, &saved) => return Ok(saved),
            Some(_) => {
                self.progress.note(format!("restarting {name}: its saved plan needs more memory"))
            }
            None => self.explain(name, &identity)?,
        }
        let saved = Saved::fresh(stage, self.planner.plan(stage)?);
        self.folder.discard(key)?;
        fs::create_dir_all(&stage_dir.folder).at(&stage_dir.folder)?;
        let manifest = StageManifest {
            identity,
            plan: record::to_json(&saved.plan)?,
            tasks: saved.tasks.len(),
        };
        record::write(&StageManifest::path(&stage_dir), &manifest)?;
        file::sync_folder(&self.folder.stages())?;
        Ok(saved)
    }

    /// Removes the files that no task will read again.
    fn retire<S: Stage>(saved: &mut Saved<S>, stage_dir: &StageDir) -> Result<()> {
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
        saved: &Saved<S>,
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
        saved: &mut Saved<S>,
        stage_dir: &StageDir,
        pending: &[usize],
    ) -> Result<()> {
        let Some(workers) = self.workers.filter(|_| S::DISTRIBUTED) else {
            let (task, memory) = ((&saved.tasks[..], pending[0]), self.budget.working());
            let receipt = stage_dir.run((stage, &saved.plan), task, memory, self.progress)?;
            saved.accept(receipt);
            return Ok(());
        };
        let round = cluster::round(&saved.tasks, &saved.schedule(), pending);
        let (stage, plan) = (record::to_json(stage)?, record::to_json(&saved.plan)?);
        let memory = self.budget.total() as u64;
        let order = TaskSpec {
            kind: S::NAME.into(),
            stage,
            plan,
            stage_dir: stage_dir.clone(),
            memory,
            task: 0,
        };
        let (tasks, progress) = (&saved.tasks, self.progress);
        let done = |orders: &[usize]| {
            progress.advance(orders.iter().map(|&at| tasks[round[at]].work).sum())
        };
        workers.run(&order.issue(&round, &self.folder)?, &done)?;
        for task in round {
            saved.accept(stage_dir.receipt(task).ok_or_else(|| {
                let folder = self.folder.root.display();
                Error::failed(format!("a worker left no result: do all of them share {folder}?"))
            })?);
        }
        folder::remove_folder(&self.folder.orders())
    }

    fn complete<S: Stage>(
        &mut self,
        stage: &S,
        saved: &mut Saved<S>,
        stage_dir: &StageDir,
        usage: &mut StageUsage,
    ) -> Result<()> {
        let (name, total) = (usage.name.clone(), saved.tasks.iter().map(|task| task.work).sum());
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
        self.manifest.write(&self.folder)?;
        [&stage_dir.folder, &stage_dir.scratch]
            .into_iter()
            .try_for_each(|at| folder::remove_partial_files(at))?;
        self.progress.start(&name, total);
        while !pending.is_empty() {
            self.progress
                .set_done(total - pending.iter().map(|&task| saved.tasks[task].work).sum::<u64>());
            Self::retire(saved, stage_dir)?;
            usage::measure(usage, || self.advance(stage, saved, stage_dir, &pending))?;
            self.lock.check()?;
            pages::trim();
            file::write_disposable(&usage_path(stage_dir), &*usage)?;
            self.show_shards(&name, saved, stage_dir)?;
            pending = saved.schedule().pending();
        }
        self.progress.finish(&name, usage.seconds);
        Ok(())
    }
}

impl Driver for Runner<'_> {
    fn stage<S: Stage>(&mut self, name: &str, stage: S) -> Result<S::Output> {
        self.progress.check()?;
        let identity = record::identity(&stage)?;
        let key = saved::key(name, &identity);
        let (stage_dir, is_repeat) = (self.folder.stage_dir(&key), self.is_reached(&key));
        let mut saved = self.prepare(name, &key, &stage, identity)?;
        self.reach(name, &key)?;
        let reused = saved.schedule().pending().is_empty();
        let earlier = file::read_json(&usage_path(&stage_dir)).unwrap_or_default();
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
}

/// A driver that puts the name of a step before the names of its stages.
pub struct Within<'a, D>(pub &'a str, pub &'a mut D);

impl<D: Driver> Driver for Within<'_, D> {
    fn stage<S: Stage>(&mut self, name: &str, stage: S) -> Result<S::Output> {
        self.1.stage(&format!("{}: {name}", self.0), stage)
    }
}

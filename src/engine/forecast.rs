//! What the stages of a run will take, found by walking through them without running any.

use std::path::Path;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::any_stage::AnyStage;
use super::driver::Driver;
use super::driver::Group;
use super::folder::RunFolder;
use super::group::Replay;
use super::manifest::PlannedStage;
use super::planner::{Found, Planner};
use super::record;
use super::saved::SavedStage;
use super::schedule::disk_use;
use super::stage::{Files, Limits, Task};
use crate::budget::Budget;
use crate::error::{AtPath, Error, Result};
use crate::progress::Progress;
use crate::storage::file::Check;

/// What a run will take. Memory and disk are upper bounds; times are estimates.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Forecast {
    /// Each stage, in order.
    pub stages: Vec<StageForecast>,
    /// The most resident memory, in bytes.
    pub memory: u64,
    /// The most that the run adds to its folder and to scratch together, in bytes.
    pub disk: u64,
    /// The most in the run's folder, scratch apart.
    pub folder_disk: u64,
    /// The most in scratch.
    pub scratch_disk: u64,
    /// The time of the stages that are not done.
    pub seconds: f64,
}

/// What one stage will take.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct StageForecast {
    /// The stage.
    pub name: String,
    /// Whether the folder already holds it.
    pub done: bool,
    /// Its tasks; each ends in a checkpoint, and an import's has more inside.
    pub tasks: usize,
    /// The threads that it can keep busy, of those that it is given; none once it is done.
    pub threads: usize,
    /// The most resident memory, in bytes.
    pub memory: u64,
    /// The most that the run has added to the disk while this stage runs, in bytes.
    pub disk: u64,
    /// Its time.
    pub seconds: f64,
    /// The choices that the budget fixed.
    pub plan: Value,
    #[serde(skip)]
    step: &'static str,
    /// Its time, had none of it been done.
    #[serde(skip)]
    whole_seconds: f64,
}

impl StageForecast {
    pub(crate) fn planned(self) -> PlannedStage {
        PlannedStage { name: self.name, step: self.step.into(), seconds: Some(self.whole_seconds) }
    }
}

/// A driver that runs nothing.
pub(crate) struct Forecaster<'a> {
    folder: &'a RunFolder,
    budget: Budget,
    planner: Planner,
    progress: &'a Progress,
    forecast: Forecast,
    keys: Vec<String>,
    kept: usize,
    /// What each intermediate stage has added to that, since the last group began.
    intermediates: Vec<usize>,
    step: &'static str,
}

impl<'a> Forecaster<'a> {
    /// Forecasts `steps`. If the budget is too small, the error names one that suits every stage.
    pub fn run(
        (folder, progress): (&'a RunFolder, &'a Progress),
        (mut budget, mut planner): (Budget, Planner),
        steps: impl Fn(&mut Self) -> Result<()>,
    ) -> Result<Forecast> {
        let mut refusal = None;
        loop {
            let mut driver = Self {
                folder,
                budget,
                planner,
                progress,
                forecast: Forecast::default(),
                keys: Vec::new(),
                kept: 0,
                intermediates: Vec::new(),
                step: "",
            };
            match steps(&mut driver) {
                Err(Error::Memory { what, budget: needed }) => {
                    let needed =
                        needed.max(budget.total() as u64 / 32 * 33).next_multiple_of(1 << 20);
                    budget = Budget::new(needed)?;
                    planner.now = Limits { memory: budget.working(), ..planner.now };
                    refusal = Some(Error::Memory { what, budget: needed });
                }
                result => return result.and(refusal.map_or(Ok(driver.forecast), Err)),
            }
        }
    }
}

impl Driver for Forecaster<'_> {
    fn drive(&mut self, name: &str, stage: &dyn AnyStage) -> Result<(Value, Files)> {
        let identity = record::identity(&stage.to_json()?)?;
        let (key, found) =
            self.planner.find((stage, &identity), self.folder, &|_| Check::Quick, self.progress)?;
        let stage_dir = self.folder.stage_dir(&key);
        let saved = match found {
            Found::Usable(saved) => saved,
            _ => SavedStage::fresh(self.planner.plan(stage)?),
        };
        let pending = saved.schedule().pending();
        let cost = saved.planned.cost;
        let done = pending.is_empty();
        let files = if done { saved.files(&stage_dir) } else { Files::default() };
        let output = Ok((saved.planned.plan.clone(), files));
        // Stages whose inputs do not exist yet have no digests to tell them apart.
        if done && self.keys.contains(&key) {
            return output;
        }
        self.keys.push(key);

        let left: Vec<_> = pending.iter().map(|&task| saved.planned.tasks[task].clone()).collect();
        let work = |tasks: &[Task]| tasks.iter().map(|task| task.work + 1).sum::<u64>() as f64;
        let threads = rayon::current_num_threads();
        let whole_seconds = saved.planned.seconds(self.budget.working());
        let seconds = whole_seconds * work(&left) / work(&saved.planned.tasks);
        let at_once = saved.planned.tasks_at_once(self.budget.working());
        let working = (at_once * (cost.memory + cost.elastic)).min(self.budget.working());
        let memory =
            if done { 0 } else { (working + self.budget.overhead_of(threads, working)) as u64 };
        let disk = disk_use(&left);
        let in_folder = (self.kept + disk.peak) as u64;
        let scratch = (disk.scratch + usize::from(!done) * at_once * cost.spill) as u64;
        self.kept += disk.kept;
        if stage.kind().is_intermediate {
            self.intermediates.push(disk.kept);
        }

        let all = &mut self.forecast;
        all.stages.push(StageForecast {
            name: name.into(),
            done,
            tasks: saved.planned.tasks.len(),
            threads: if done {
                0
            } else {
                threads.min(at_once.saturating_mul(saved.planned.parallelism.threads))
            },
            memory,
            disk: in_folder + scratch,
            seconds,
            plan: saved.planned.plan.clone(),
            step: self.step,
            whole_seconds,
        });
        all.seconds += seconds;
        all.memory = all.memory.max(memory);
        all.disk = all.disk.max(in_folder + scratch);
        all.folder_disk = all.folder_disk.max(in_folder);
        all.scratch_disk = all.scratch_disk.max(scratch);
        output
    }

    fn group<G: Group>(&mut self, group: &G) -> Result<G::Output> {
        let replay = Replay::new(self.folder, self.planner, Check::Quick, self.progress);
        let Some(finished) = replay.find(group)? else {
            self.intermediates.clear();
            let output = group.run(self)?;
            self.intermediates.pop();
            self.kept -= self.intermediates.iter().sum::<usize>();
            return Ok(output);
        };
        for stage in finished.stages {
            if !self.keys.contains(&stage.key) {
                self.keys.push(stage.key);
                self.forecast.stages.push(StageForecast {
                    name: stage.name,
                    done: true,
                    tasks: stage.tasks,
                    threads: 0,
                    memory: 0,
                    disk: self.kept as u64,
                    seconds: 0.0,
                    plan: stage.plan,
                    step: self.step,
                    whole_seconds: stage.seconds,
                });
            }
        }
        Ok(finished.output)
    }

    fn step(&mut self, name: &'static str) {
        self.step = name;
    }
}

/// The file system that holds `path` or would, and its free bytes.
fn free_space(path: &Path) -> Result<(u64, u64)> {
    let existing = path.ancestors().find(|folder| folder.exists()).unwrap_or(path);
    let space = rustix::fs::statvfs(existing).at(existing)?;
    let device = std::os::unix::fs::MetadataExt::dev(&existing.metadata().at(existing)?);
    // Some network file systems report no size at all.
    Ok((device, if space.f_blocks == 0 { u64::MAX } else { space.f_bavail * space.f_frsize }))
}

impl Forecast {
    /// Raises the bounds to `other`'s where those are higher, and adds the stages that only it has.
    pub(crate) fn widen(&mut self, other: Self) {
        let mut next = 0;
        for stage in other.stages {
            let Some(at) = self.stages.iter().position(|own| own.name == stage.name) else {
                self.stages.insert(next, stage);
                next += 1;
                continue;
            };
            let own = &mut self.stages[at];
            own.memory = own.memory.max(stage.memory);
            own.disk = own.disk.max(stage.disk);
            next = at + 1;
        }
        self.memory = self.memory.max(other.memory);
        self.disk = self.disk.max(other.disk);
        self.folder_disk = self.folder_disk.max(other.folder_disk);
        self.scratch_disk = self.scratch_disk.max(other.scratch_disk);
    }

    /// Refuses a run that the disk can't hold.
    pub(crate) fn check_disk(&self, folder: &RunFolder) -> Result<()> {
        self.check_room(folder, [free_space(&folder.root)?, free_space(&folder.scratch)?])
    }

    fn check_room(&self, folder: &RunFolder, [run, scratch]: [(u64, u64); 2]) -> Result<()> {
        let in_folder = if run.0 == scratch.0 { self.disk } else { self.folder_disk };
        for (path, needed, free) in
            [(&folder.root, in_folder, run.1), (&folder.scratch, self.scratch_disk, scratch.1)]
        {
            if needed > free {
                let path = path.display();
                let [needed, free] = [needed, free].map(ByteSize);
                return Err(Error::invalid(format!(
                    "the run needs up to {needed} of free disk in {path}, which has {free}: make room, or put \
                     `out` or `scratch` on another disk"
                )));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_disk_is_refused_with_the_size_that_would_do() {
        let folder = RunFolder::new(Path::new("run"), Some(Path::new("fast"))).unwrap();
        let forecast = Forecast {
            disk: 5 << 30,
            folder_disk: 2 << 30,
            scratch_disk: 4 << 30,
            ..<_>::default()
        };
        let refusal = |disks| forecast.check_room(&folder, disks).unwrap_err().to_string();
        assert!(refusal([(1, 4 << 30), (1, 4 << 30)]).contains("up to 5.0 GiB"));
        assert!(refusal([(1, 4 << 30), (2, 3 << 30)]).contains("up to 4.0 GiB"));
        forecast.check_room(&folder, [(1, 2 << 30), (2, 4 << 30)]).unwrap();
    }
}

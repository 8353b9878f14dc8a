//! The command `status`. It only reads, so it is safe beside a running job.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;

use super::recorded::RecordedCommand;
use crate::engine::folder::RunFolder;
use crate::engine::lock::Owner;
use crate::engine::manifest::{Attempt, RunManifest};
use crate::engine::publish::METRICS;
use crate::engine::record::FORMAT_1_RELEASE;
use crate::engine::stage_dir::StageDir;
use crate::error::Result;
use crate::report::metrics::Metrics;
use crate::settings::Settings;
use crate::storage::file;

/// How the latest command stands.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// A live process owns the folder.
    Running,
    /// It ran to its end.
    Finished,
    /// It was stopped or killed.
    Interrupted,
    /// It ended in an error.
    Failed,
    /// It ran to its end, but a public file has gone since.
    Incomplete,
}

/// What a run folder holds.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Status {
    /// The latest command.
    pub command: String,
    /// How it stands.
    pub state: State,
    /// How much of its time lies behind it, from 0 to 1. Unknown until the files are imported.
    pub share_done: Option<f64>,
    /// An estimate of the time that lies ahead.
    pub seconds_left: Option<f64>,
    /// Its few steps, in order.
    pub steps: Vec<StepStatus>,
    /// The process that runs it, and its host.
    pub owner: Option<String>,
    /// Why it failed.
    pub error: Option<String>,
    /// Its stages, in order.
    pub stages: Vec<StageStatus>,
    /// The public files that exist.
    pub files: Vec<String>,
    /// Earlier commands whose results are still here, but come from other files.
    pub outdated: Vec<String>,
    /// The name and micro-F1 of the score in metrics.json.
    pub score: Option<(String, f64)>,
    /// The release that ran it.
    pub release: String,
    /// The settings of the run, with every default spelled out.
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    pub settings: Option<Settings>,
    /// The file that tells what each command did, and when.
    pub log: Option<PathBuf>,
    /// Changes whenever the vectors or the model are replaced.
    pub run_id: String,
}

/// How far one step has come.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct StepStatus {
    /// The step, such as import, walks, structure, content, classifier or report.
    pub name: String,
    /// How much of it is done, from 0 to 1.
    pub share_done: f64,
    /// Its time so far.
    pub seconds: f64,
}

/// How far one stage has come.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct StageStatus {
    /// The stage.
    pub name: String,
    /// The step that it belongs to.
    pub step: String,
    /// Its finished tasks.
    pub done: usize,
    /// All its tasks; zero if it has not begun.
    pub tasks: usize,
    /// Its time so far.
    pub seconds: f64,
    /// The share of its work that is done.
    #[serde(skip)]
    share: f64,
    #[serde(skip)]
    forecast: Option<f64>,
}

impl StageStatus {
    fn read(&mut self, stage_dir: &StageDir, is_running: bool) -> Result<()> {
        let manifest = stage_dir.manifest()?.unwrap_or_default();
        let receipts = stage_dir.receipts()?;
        self.tasks = manifest.tasks;
        self.done = receipts.len();
        self.seconds = receipts.iter().fold(0.0, |sum, receipt| sum + receipt.seconds);
        // Each task counts for something, even if it reports no work.
        let work: u64 = receipts.iter().map(|receipt| receipt.work + 1).sum();
        self.share = work as f64 / (manifest.work + self.tasks.max(1) as u64) as f64;
        if is_running && let Some((share, seconds)) = file::read_json(&stage_dir.share_path())? {
            self.share = self.share.max(share);
            self.seconds = self.seconds.max(seconds);
        }
        Ok(())
    }

    /// Its whole time, where forecasts are too short by the factor `slowness`.
    fn whole_seconds(&self, slowness: f64) -> f64 {
        self.forecast.map_or(self.seconds.max(0.01), |seconds| seconds * slowness)
    }
}

/// The stages that the command has reached, and those that lie ahead.
fn stages(attempt: &Attempt, folder: &RunFolder, is_running: bool) -> Result<Vec<StageStatus>> {
    let waiting = |name: &String| {
        let planned = attempt.planned.iter().find(|stage| stage.name == *name);
        let step = planned.map(|stage| &stage.step).or(attempt.command.as_ref());
        StageStatus {
            name: name.clone(),
            step: step.cloned().unwrap_or_default(),
            forecast: planned.and_then(|stage| stage.seconds),
            ..StageStatus::default()
        }
    };
    let mut stages = Vec::new();
    let mut keys = BTreeSet::new();
    for (name, key) in &attempt.stages {
        let mut stage = waiting(name);
        stage.read(&folder.stage_dir(key), is_running)?;
        // A stage that is met again under another name takes no more time.
        if !keys.insert(key) {
            stage.seconds = 0.0;
            stage.forecast = None;
        }
        stages.push(stage);
    }
    for planned in attempt.planned.iter().filter(|_| !attempt.finished) {
        if stages.iter().all(|stage| stage.name != planned.name) {
            stages.push(waiting(&planned.name));
        }
    }
    Ok(stages)
}

/// How much longer than forecast the work so far took. The first seconds tell little.
fn slowness(stages: &[StageStatus]) -> f64 {
    let mut taken = 2.0;
    let mut expected = 2.0;
    for stage in stages {
        if let Some(forecast) = stage.forecast {
            taken += stage.seconds;
            expected += forecast * stage.share;
        }
    }
    taken / expected
}

/// The share of the time of `stages` that is done, and the seconds that are left.
fn outlook(stages: &[&StageStatus], slowness: f64) -> (f64, f64) {
    let whole = stages.iter().map(|stage| stage.whole_seconds(slowness));
    let left = whole.clone().zip(stages).map(|(seconds, stage)| seconds * (1.0 - stage.share));
    let left: f64 = left.sum();
    (1.0 - left / whole.sum::<f64>().max(f64::MIN_POSITIVE), left)
}

fn steps(stages: &[StageStatus], slowness: f64) -> Vec<StepStatus> {
    let mut steps: Vec<StepStatus> = Vec::new();
    for StageStatus { step: name, .. } in stages {
        if steps.iter().all(|step| step.name != *name) {
            let own: Vec<_> = stages.iter().filter(|stage| stage.step == *name).collect();
            steps.push(StepStatus {
                name: name.clone(),
                share_done: outlook(&own, slowness).0,
                seconds: own.iter().map(|stage| stage.seconds).sum(),
            });
        }
    }
    steps
}

/// Looks at the run folder `run`.
pub fn status(run: &Path) -> Result<Status> {
    let folder = RunFolder::new(run, None)?;
    let owner = Owner::of(&folder.lock());
    // A command that was killed in its first moments has left a folder, but no manifest.
    let read = if folder.stages().is_dir() { RunManifest::read } else { RunManifest::existing };
    let manifest = read(&folder)?;
    let attempt = &manifest.attempt;
    let exists = |name: &String| folder.root.join(name).exists();
    let state = match (&owner, &attempt.error) {
        (Some(_), _) => State::Running,
        (_, Some(_)) => State::Failed,
        _ if !attempt.finished => State::Interrupted,
        _ if manifest.published.keys().all(exists) => State::Finished,
        _ => State::Incomplete,
    };

    let stages = stages(attempt, &folder, owner.is_some())?;
    let slowness = slowness(&stages);
    let is_forecast = stages.iter().any(|stage| stage.forecast.is_some());
    let outlook = match attempt.finished {
        true => Some((1.0, 0.0)),
        false => is_forecast.then(|| outlook(&Vec::from_iter(&stages), slowness)),
    };
    let metrics: Metrics = file::read_json(&folder.root.join(METRICS))?.unwrap_or_default();
    let unrecorded = if attempt.command.is_some() { FORMAT_1_RELEASE } else { "" };
    Ok(Status {
        command: attempt.command.clone().unwrap_or_default(),
        state,
        share_done: outlook.map(|(share, _)| share),
        seconds_left: outlook.map(|(_, seconds)| seconds),
        steps: steps(&stages, slowness),
        owner: owner.map(|owner| format!("process {} on {}", owner.process, owner.host)),
        error: attempt.error.clone(),
        stages,
        files: manifest.public_names().into_iter().filter(exists).collect(),
        outdated: manifest.outdated(),
        score: metrics.headline().map(|(name, scores)| (name.into(), scores.micro_f1)),
        release: attempt.release.clone().unwrap_or(unrecorded.into()),
        settings: RecordedCommand::read(&folder)?.map(|recorded| recorded.resolved),
        log: Some(folder.log()).filter(|log| log.exists()),
        run_id: manifest.outcome_id()?,
    })
}

//! The command `status`. It only reads, so it is safe beside a running job.

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use crate::engine::command::Command;
use crate::engine::folder::RunFolder;
use crate::engine::lock::Owner;
use crate::engine::manifest::RunManifest;
use crate::engine::publish::METRICS;
use crate::engine::saved::StageManifest;
use crate::error::Result;
use crate::report::metrics::Metrics;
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
}

/// How far one stage has come.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct StageStatus {
    /// The stage.
    pub name: String,
    /// Its finished tasks.
    pub done: usize,
    /// All its tasks; zero if it has not begun.
    pub tasks: usize,
    /// The time of its finished tasks.
    pub seconds: f64,
}

/// Looks at the run folder `run`.
pub fn status(run: &Path) -> Result<Status> {
    let folder = RunFolder::new(run, None)?;
    let owner = Owner::of(&folder.lock());
    // A command that was killed in its first moments has left a folder, but no manifest.
    let manifest = if folder.stages().is_dir() {
        RunManifest::read(&folder)
    } else {
        RunManifest::existing(&folder)
    }?;
    let (attempt, mut stages) = (&manifest.attempt, Vec::new());
    for (name, key) in &attempt.stages {
        let stage_dir = folder.stage_dir(key);
        let tasks = StageManifest::read(&stage_dir)?.map_or(0, |manifest| manifest.tasks);
        let times: Vec<_> =
            (0..tasks).filter_map(|task| Some(stage_dir.receipt(task)?.seconds)).collect();
        stages.push(StageStatus {
            name: name.clone(),
            done: times.len(),
            tasks,
            seconds: times.iter().fold(0.0, |sum, time| sum + time),
        });
    }
    let is_ahead = |name: &&String| {
        !attempt.finished && attempt.stages.iter().all(|(reached, _)| reached != *name)
    };
    let ahead = attempt.expected.iter().filter(is_ahead);
    stages.extend(ahead.map(|name| StageStatus {
        name: name.clone(),
        done: 0,
        tasks: 0,
        seconds: 0.0,
    }));

    let exists = |name: &String| folder.root.join(name).exists();
    let state = match (&owner, &attempt.error) {
        (Some(_), _) => State::Running,
        (_, Some(_)) => State::Failed,
        _ if !attempt.finished => State::Interrupted,
        _ if manifest.published.keys().all(exists) => State::Finished,
        _ => State::Incomplete,
    };
    let metrics: Metrics = file::read_json(&folder.root.join(METRICS)).unwrap_or_default();
    Ok(Status {
        command: attempt.command.map_or("", Command::name).into(),
        state,
        owner: owner.map(|owner| format!("process {} on {}", owner.process, owner.host)),
        error: attempt.error.clone(),
        stages,
        files: manifest.public_names().into_iter().filter(exists).collect(),
        outdated: manifest.outdated(),
        score: metrics.headline().map(|(name, scores)| (name.into(), scores.micro_f1)),
    })
}

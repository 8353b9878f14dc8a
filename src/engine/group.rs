//! Groups of stages, whose intermediate files are deleted once the group has its result.
//!
//! A receipt outlives the file that it vouches for, and still gives its digest. So a later command
//! can go through the group without running it, and reach the same result. If it can't, the
//! stages run as usual, and whatever is missing is made again.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;

use super::any_stage::AnyStage;
use super::driver::{Driver, Group};
use super::folder::RunFolder;
use super::planner::{Found, Planner};
use super::record;
use super::stage::Files;
use super::stage_dir::StageDir;
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::storage::file::Check;

/// A stage that an earlier command finished.
pub(super) struct FinishedStage {
    pub name: String,
    pub key: String,
    pub tasks: usize,
    pub plan: Value,
    /// The forecast of its time.
    pub seconds: f64,
}

/// A driver that runs nothing, and stops at the first stage that was never finished.
pub(super) struct Replay<'a> {
    folder: &'a RunFolder,
    planner: Planner,
    check: Check,
    progress: &'a Progress,
    stages: Vec<FinishedStage>,
    /// The files that only their receipts tell of.
    gone: BTreeSet<PathBuf>,
    /// The intermediate files that are still there.
    left: Vec<PathBuf>,
    is_unfinished: bool,
}

/// What the folder holds of a finished group.
pub(super) struct FinishedGroup<T> {
    pub output: T,
    pub stages: Vec<FinishedStage>,
    /// The files of its intermediate stages that exist.
    pub intermediates: Vec<PathBuf>,
}

impl<'a> Replay<'a> {
    pub fn new(
        folder: &'a RunFolder,
        planner: Planner,
        check: Check,
        progress: &'a Progress,
    ) -> Self {
        Self {
            folder,
            planner,
            check,
            progress,
            stages: Vec::new(),
            gone: BTreeSet::new(),
            left: Vec::new(),
            is_unfinished: false,
        }
    }

    /// The group, if it was finished and its result is whole.
    pub fn find<G: Group>(mut self, group: &G) -> Result<Option<FinishedGroup<G::Output>>> {
        let output = match group.run(&mut self) {
            Err(_) if self.is_unfinished => return Ok(None),
            output => output?,
        };
        let is_whole =
            record::files_in(&output)?.iter().all(|file| !self.gone.contains(&file.path));
        Ok(is_whole.then_some(FinishedGroup {
            output,
            stages: self.stages,
            intermediates: self.left,
        }))
    }
}

impl Driver for Replay<'_> {
    fn drive(&mut self, name: &str, stage: &dyn AnyStage) -> Result<(Value, Files)> {
        let identity = record::identity(&stage.to_json()?)?;
        let (key, found) =
            self.planner.find((stage, &identity), self.folder, &|_| self.check, self.progress)?;
        let stage_dir = self.folder.stage_dir(&key);
        if let Found::Usable(mut saved) | Found::TooLarge(mut saved) = found {
            if stage.kind().is_intermediate {
                self.left.extend(saved.files(&stage_dir).0.into_values().map(|file| file.path));
                let gone = std::mem::take(&mut saved.gone);
                self.gone.extend(gone.keys().map(|name| stage_dir.folder.join(name)));
                saved.whole.extend(gone);
            }
            if saved.schedule().pending().is_empty() {
                self.stages.push(FinishedStage {
                    name: name.into(),
                    key,
                    tasks: saved.planned.tasks.len(),
                    plan: saved.planned.plan.clone(),
                    seconds: saved.planned.seconds(self.planner.now.memory),
                });
                return Ok((saved.planned.plan.clone(), saved.files(&stage_dir)));
            }
        }
        self.is_unfinished = true;
        Err(Error::Interrupted)
    }
}

/// Those of the `intermediates` that no stage behind `output` wrote.
pub(super) fn spare(
    mut intermediates: Vec<PathBuf>,
    output: &impl Serialize,
) -> Result<Vec<PathBuf>> {
    let files = record::files_in(output)?;
    let needed: BTreeSet<_> =
        files.iter().map(|file| StageDir::holding(&file.path).folder).collect();
    intermediates.retain(|path| !needed.contains(&StageDir::holding(path).folder));
    Ok(intermediates)
}

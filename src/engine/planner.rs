//! Chooses between a saved plan and a new one.

use serde_json::Value;

use super::folder::RunFolder;
use super::saved::{self, SavedStage};
use super::stage::{Limits, Stage};
use crate::error::Result;
use crate::progress::Progress;
use crate::storage::file::Check;

/// What a run folder holds of a stage.
pub enum Found<S: Stage> {
    /// It is finished, or can go on here.
    Usable(SavedStage<S>),
    /// It is unfinished, with a plan that no longer fits.
    TooLarge,
    /// It gave up quality for memory that there now is.
    Weaker,
    Nothing,
}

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

    /// The key under which the stage is to run, and what there is of it. One that is redone with a
    /// better plan gets a number after its key, so that the old files stay whole meanwhile.
    pub fn find<S: Stage>(
        &self,
        (stage, identity): (&S, &Value),
        folder: &RunFolder,
        check: impl Fn(&str) -> Check,
        progress: &Progress,
    ) -> Result<(String, Found<S>)> {
        let first = saved::key::<S>(identity);
        let number =
            |key: &String| key.strip_prefix(&first)?.strip_prefix('-')?.parse::<u32>().ok();
        let latest = folder.keys().iter().filter_map(number).max();
        let key = latest.map_or(first.clone(), |latest| format!("{first}-{latest}"));
        let Some(saved) = SavedStage::find(stage, &folder.stage_dir(&key), check(&key), progress)?
        else {
            return Ok((key, Found::Nothing));
        };
        if self.plan(stage).is_ok_and(|roomier| stage.is_weaker(&saved.plan, &roomier)) {
            return Ok((format!("{first}-{}", latest.unwrap_or(1) + 1), Found::Weaker));
        }
        let can_go_on = saved.schedule().pending().is_empty() || self.fits(stage, &saved.plan);
        Ok((key, if can_go_on { Found::Usable(saved) } else { Found::TooLarge }))
    }

    fn fits<S: Stage>(&self, stage: &S, plan: &S::Plan) -> bool {
        stage.cost(plan).memory <= self.now.memory
    }
}

//! Chooses between a saved plan and a new one.

use serde_json::Value;

use super::any_stage::{AnyStage, Planned};
use super::folder::RunFolder;
use super::saved::{self, SavedStage};
use super::stage::Limits;
use crate::error::Result;
use crate::progress::Progress;
use crate::storage::file::Check;

/// What a run folder holds of a stage.
pub enum Found {
    /// It is finished, or can go on here.
    Usable(SavedStage),
    /// It is unfinished, with a plan that no longer fits.
    TooLarge(SavedStage),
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
    pub fn plan(&self, stage: &dyn AnyStage) -> Result<Planned> {
        let plan = |limits| stage.planned(stage.new_plan(limits)?);
        let limits = self
            .earlier
            .map(|earlier| Limits { spread: earlier.spread.max(self.now.spread), ..earlier });
        let earlier = limits.and_then(|limits| plan(limits).ok());
        earlier.filter(|planned| self.fits(planned)).map_or_else(|| plan(self.now), Ok)
    }

    /// The key under which the stage is to run, and what there is of it. One that is redone with a
    /// better plan gets a number after its key, so that the old files stay whole meanwhile.
    pub fn find(
        &self,
        (stage, identity): (&dyn AnyStage, &Value),
        folder: &RunFolder,
        check: &dyn Fn(&str) -> Check,
        progress: &Progress,
    ) -> Result<(String, Found)> {
        let first = saved::key(stage.kind(), identity);
        let number =
            |key: &String| key.strip_prefix(&first)?.strip_prefix('-')?.parse::<u32>().ok();
        let latest = folder.keys().iter().filter_map(number).max();
        let key = latest.map_or(first.clone(), |latest| format!("{first}-{latest}"));
        let Some(saved) = SavedStage::find(stage, &folder.stage_dir(&key), check(&key), progress)?
        else {
            return Ok((key, Found::Nothing));
        };
        if let Ok(roomier) = self.plan(stage)
            && stage.is_plan_weaker(&saved.planned.plan, &roomier.plan)?
        {
            return Ok((format!("{first}-{}", latest.unwrap_or(1) + 1), Found::Weaker));
        }
        let can_go_on = saved.schedule().pending().is_empty() || self.fits(&saved.planned);
        Ok((key, if can_go_on { Found::Usable(saved) } else { Found::TooLarge(saved) }))
    }

    fn fits(&self, planned: &Planned) -> bool {
        planned.cost.memory <= self.now.memory
    }
}

//! Chooses between a saved plan and a new one.

use super::saved::Saved;
use super::stage::{Limits, Stage};
use crate::error::Result;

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

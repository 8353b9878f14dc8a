//! What the method is written against, so that one description serves a run and its forecast.

use serde::Serialize;
use serde_json::Value;

use super::any_stage::{AnyStage, typed};
use super::stage::{Files, Stage};
use crate::error::Result;

/// Runs stages, or only forecasts them. Work of several stages is written once, against
/// this.
pub trait Driver {
    /// The output of `stage`, reused if it exists. `name` is what the user sees, and is unique in
    /// a run.
    fn stage<S: Stage>(&mut self, name: &str, stage: S) -> Result<S::Output>
    where
        Self: Sized,
    {
        let (plan, files) = self.drive(name, &stage)?;
        stage.output(&typed::<S>(&plan)?, &files)
    }

    /// The plan and the files of `stage`.
    fn drive(&mut self, name: &str, stage: &dyn AnyStage) -> Result<(Value, Files)>;

    /// The result of `group`, without the files of its intermediate stages.
    fn group<G: Group>(&mut self, group: &G) -> Result<G::Output>
    where
        Self: Sized,
    {
        group.run(self)
    }

    /// Says to which of the user's few steps the next stages belong.
    fn step(&mut self, _name: &'static str) {}
}

/// A driver that puts a prefix before the names of its stages, and keeps them in one step.
pub struct Within<'a>(pub &'a str, pub &'a mut dyn Driver);

impl Driver for Within<'_> {
    fn drive(&mut self, name: &str, stage: &dyn AnyStage) -> Result<(Value, Files)> {
        self.1.drive(&format!("{}: {name}", self.0), stage)
    }
}

/// Stages with one result.
pub trait Group {
    /// What later stages need of them. Of the intermediate stages, it refers to the last at most.
    type Output: Serialize;

    /// Runs the stages.
    fn run(&self, driver: &mut impl Driver) -> Result<Self::Output>;
}

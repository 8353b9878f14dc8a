//! Gives a run of an earlier release a classifier that this one can apply.
//!
//! The new model is fitted on the stored vectors and labels, and kept beside the old results, which
//! stay as they are. The manifest tells of it only once it is whole.

use std::sync::Arc;

use super::finished::Finished;
use crate::budget::Budget;
use crate::classify;
use crate::engine::folder::RunFolder;
use crate::engine::lock::Lock;
use crate::engine::manifest::RunManifest;
use crate::engine::record;
use crate::engine::runner::Runner;
use crate::error::Result;
use crate::outcome::Outcome;
use crate::upgrade;

impl Outcome {
    fn needs_refit(&self) -> bool {
        self.model.as_ref().is_some_and(|model| !model.classified.has_model())
    }
}

impl Finished {
    /// This run with a model that can be applied to new nodes. It is fitted once, or each time if
    /// the run's folder can't be written.
    pub(crate) fn refitted(&self, budget: Budget) -> Result<Self> {
        if !self.outcome.needs_refit() {
            return Ok(self.clone());
        }
        let manifest = RunManifest::read(&self.folder)?;
        self.require_current(&manifest)?;
        if let Some(stored) = manifest.refitted {
            let outcome: Outcome = upgrade::located(stored, &self.folder)?;
            if !outcome.needs_refit() && self.verify(&outcome.model).is_ok() {
                return Ok(Self { outcome, ..self.clone() });
            }
        }
        self.progress.note("an earlier release made this run, so its classifier is fitted again");
        let Ok(lock) = Lock::take(&self.folder.lock(), &self.progress) else {
            let (temporary, runner) = self.temporary_runner(budget)?;
            let outcome = self.refit(runner)?;
            return Ok(Self { outcome, temporary: Some(Arc::new(temporary)), ..self.clone() });
        };
        let mut manifest = RunManifest::read(&self.folder)?.load_input_files(&self.folder)?;
        self.require_current(&manifest)?;
        let folder = RunFolder::new(self.path(), self.resources.scratch.as_deref())?;
        let limits = self.resources.limits(budget)?;
        let outcome = self.refit(Runner::new(folder, budget, limits, &self.progress))?;
        lock.check()?;
        manifest.input_files.save(&self.folder.input_files())?;
        manifest.set_refitted(Some(record::to_json(&outcome)?))?;
        manifest.write(&self.folder)?;
        Ok(Self { outcome, ..self.clone() })
    }

    fn refit(&self, mut runner: Runner) -> Result<Outcome> {
        let mut outcome = self.outcome.clone();
        let Outcome { embeddings, model: Some(model), method, .. } = &mut outcome else {
            return Ok(outcome);
        };
        self.verify(&(&embeddings, &model.train))?;

        let method = method.resolve();
        model.classified =
            classify::fit(&mut runner, embeddings, &model.train, method.classifier, method.seed)?;
        Ok(outcome)
    }
}

//! What stands in for the exact SVM on many rows: a least-squares SVM on landmarks, in one pass.

use ndarray::Array1;
use serde::{Deserialize, Serialize};

use super::tuning::{Search, Settings};
use crate::error::Result;
use crate::learn::examples::{Examples, Size};
use crate::learn::kernel::KernelModel;
use crate::learn::learner::{Calibrator, Learner, Needs, Trained};
use crate::learn::model::Scorer;
use crate::learn::ridge::{BATCH, System};
use crate::learn::tiles::par_rows;
use crate::progress::Progress;

const STEP_ROWS: usize = 8 * BATCH;
/// About the scale that turns estimates of class indicators into log-odds.
const SCALE: f32 = 5.0;

/// A least-squares SVM whose first rows are its landmarks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LandmarkSvm {
    /// Chooses its settings.
    pub search: Search,
    /// The number of landmarks; no more than there are rows.
    pub landmarks: usize,
}

/// The pass over the rows, so far.
#[derive(Serialize, Deserialize)]
pub struct Pass {
    settings: Settings,
    system: System,
    rows_done: usize,
}

impl Learner for LandmarkSvm {
    type State = Pass;

    fn needs(&self, size: Size) -> Needs {
        let (steps, landmarks) = (size.rows.div_ceil(STEP_ROWS), self.landmarks);
        let model = KernelModel::footprint(landmarks, size.width, size.classes);
        let state = System::bytes(landmarks, size);
        let working = System::scratch(landmarks, size) + Calibrator::bytes(size);
        Needs {
            most_steps: steps,
            usual_steps: steps,
            step_flops: STEP_ROWS.min(size.rows) * (model.flops + landmarks * landmarks),
            state,
            // The search is over before the state exists.
            scratch: working.max(self.search.bytes(size).saturating_sub(state)),
            model,
        }
    }

    fn start(&self, examples: Examples, progress: &Progress) -> Result<Pass> {
        let tuned = self.search.run(examples, progress)?;
        let landmarks = examples.rows.pick(&(0..self.landmarks).collect::<Vec<_>>())?;
        let system = System::new(landmarks, tuned.rates, 0.5 / tuned.settings.c, examples.targets);
        Ok(Pass { settings: tuned.settings, system, rows_done: 0 })
    }

    fn step(&self, state: &mut Pass, examples: Examples) -> Result<bool> {
        let end = examples.targets.rows().min(state.rows_done + STEP_ROWS);
        state.system.add(examples, state.rows_done..end)?;
        state.rows_done = end;
        Ok(end < examples.targets.rows())
    }

    fn finish(&self, state: Pass, examples: Examples) -> Result<Trained> {
        let (spare, shares) = (examples.spare(), Array1::from(examples.targets.shares()));
        let (solved, size) = (state.system.solve()?, examples.size());
        let leave_out = |rows| solved.leave_out(examples, rows);
        let held_out = par_rows(spare.clone(), size.classes, solved.tile(size), leave_out)?;
        let mut model = solved.into_model();
        // Like an SVM's, the scores are then positive where a class is likelier than not.
        let shift = shares - 0.5;
        model.bias += &shift;
        let calibrator = Calibrator::fit(held_out + &shift, &examples.targets.pick(spare), SCALE)?;
        let method = format!(
            "least-squares RBF SVM on {} landmarks, in place of the exact SVM, {}",
            self.landmarks, state.settings
        );
        Ok(calibrator.on(Scorer::Kernel(model), method, Vec::new()))
    }
}

//! The stage that fits PCA: one pass for the covariance of narrow rows, or a few passes of
//! randomised subspace iteration (Halko, Martinsson and Tropp) for wide ones.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::linear_map::LinearMap;
use super::sample::Sample;
use super::segments::{self, Fitted, Segments};
use super::subspace::{Moments, PROJECTED_ROWS};
use super::weigh::{Footprint, Weighted};
use crate::budget;
use crate::engine::stage::{Cost, Files, Limits, Parallelism, Stage, Task, TaskContext};
use crate::error::Result;
use crate::math::random::Random;
use crate::math::sparse::SparseRows;
use crate::parallel::{Emit, read_ahead};

/// The basis has this many columns more than are wanted, which speeds up the last wanted ones.
const SPARE_COLUMNS: usize = 32;
/// Four passes improve the basis, and the fifth finds the components within it.
const PASSES: usize = 5;
/// The basis fills a small budget, so room is left for the freed rows that the allocator keeps.
const FREED_BYTES: usize = 4 * budget::MIB;

/// Finds the first `width` principal components.
#[derive(Serialize)]
pub struct Pca {
    pub input: Weighted,
    pub width: usize,
    pub seed: u64,
}

/// How the components are found.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Solver {
    Covariance,
    Randomised,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    solver: Solver,
    segments: Segments,
}

/// The memory of an eigenvalue decomposition: the matrix, its copy, the vectors and workspace.
fn eigen_bytes(size: usize) -> usize {
    4 * 7 * size * size
}

fn eigen_seconds(size: usize) -> f64 {
    1.5e-10 * (size as f64).powi(3)
}

impl Pca {
    /// The memory of the randomised solver, which the covariance replaces only if it fits.
    pub fn footprint(width: usize) -> Footprint {
        let rank = width + SPARE_COLUMNS;
        let fixed = FREED_BYTES + eigen_bytes(rank).max(4 * rank * PROJECTED_ROWS);
        Footprint { fixed, per_column: 2 * 4 * rank + 32, fewest_columns: rank }
    }

    fn sample(&self) -> Sample {
        Sample::for_statistics(&self.input, self.seed)
    }

    /// The columns of the basis, and of the sums.
    fn ranks(&self, solver: Solver) -> (usize, usize) {
        match solver {
            Solver::Covariance => (0, self.input.columns),
            Solver::Randomised => (self.width + SPARE_COLUMNS, self.width + SPARE_COLUMNS),
        }
    }

    fn checkpoint_bytes(&self, solver: Solver) -> [usize; 2] {
        let (columns, (basis, sums)) = (self.input.columns, self.ranks(solver));
        [4 * columns * basis, Moments::bytes(columns, sums)]
    }

    fn cost_of(&self, solver: Solver) -> Cost {
        let (input, rows, rank) = (&self.input, self.sample().rows as f64, self.ranks(solver).1);
        let (memory, seconds) = match solver {
            Solver::Covariance => {
                let pair_seconds = if input.is_dense() { 1.5e-11 } else { 4e-10 };
                let row_seconds =
                    input.reading_seconds() + input.row_cells().powi(2) * pair_seconds;
                (Sample::memory(input) + eigen_bytes(rank) + 32 * rank, rows * row_seconds)
            }
            Solver::Randomised => {
                let row_seconds = input.reading_seconds() + 2.0 * input.product_seconds(rank);
                let basis_seconds = (4 * input.columns * rank * rank) as f64 / 80e9;
                let seconds = PASSES as f64 * (rows * row_seconds + basis_seconds);
                (input.fitting_bytes(Self::footprint(self.width)), seconds)
            }
        };
        Cost { memory, seconds: seconds + eigen_seconds(rank), ..Cost::default() }
    }

    /// The faster solver of those that fit.
    fn solver(&self, memory: usize) -> Solver {
        let [exact, randomised] =
            [Solver::Covariance, Solver::Randomised].map(|way| self.cost_of(way));
        let is_narrow = self.input.columns <= self.width + SPARE_COLUMNS;
        if is_narrow || (exact.memory <= memory && exact.seconds <= randomised.seconds) {
            Solver::Covariance
        } else {
            Solver::Randomised
        }
    }

    fn start(
        &self,
        solver: Solver,
        segment: usize,
        ctx: &TaskContext,
    ) -> Result<(Array2<f32>, Moments)> {
        let (columns, (basis, sums)) = (self.input.columns, self.ranks(solver));
        if segment > 0 {
            return segments::resume(segment, (columns, basis), ctx);
        }
        let mut random = Random::new(&[self.seed]);
        let basis = Array2::from_shape_simple_fn((columns, basis), || random.within(1.0));
        Ok((basis, Moments::new(columns, sums)))
    }

    /// Gives `add` the chunks of `steps`, which lie in one pass.
    fn stream(
        &self,
        steps: &[usize],
        ctx: &TaskContext,
        mut add: impl FnMut(&SparseRows),
    ) -> Result<()> {
        let (sample, reader) = (self.sample(), self.input.features.open()?);
        let weighting = self.input.weighting()?;
        let read = |emit: Emit<SparseRows>| {
            let chunk = |step: &usize| sample.read(&reader, &weighting, 0, step % sample.chunks);
            steps.iter().try_for_each(|step| emit(chunk(step)?))
        };
        read_ahead(1, read, |rows| {
            add(&rows);
            ctx.progress.advance(1)
        })
    }
}

impl Stage for Pca {
    type Plan = Plan;
    type Output = Fitted;
    const NAME: &'static str = "pca";
    const VERSION: u32 = 1;

    fn plan(&self, limits: Limits) -> Result<Plan> {
        let solver = self.solver(limits.memory);
        let cost = self.cost_of(solver);
        budget::require("PCA", cost.memory, limits.memory)?;
        let steps = self.sample().chunks * if solver == Solver::Covariance { 1 } else { PASSES };
        let bytes = self.checkpoint_bytes(solver).iter().sum();
        Ok(Plan { solver, segments: Segments::new(steps, cost.seconds, bytes, limits) })
    }

    fn cost(&self, plan: &Plan) -> Cost {
        self.cost_of(plan.solver)
    }

    fn parallelism(&self, _: &Plan) -> Parallelism {
        Parallelism::serial_share(0.4)
    }

    fn tasks(&self, plan: &Plan) -> Vec<Task> {
        let encoder_bytes = LinearMap::bytes(self.input.columns, self.width);
        plan.segments.tasks(self.checkpoint_bytes(plan.solver), encoder_bytes)
    }

    fn run(&self, plan: &Plan, segment: usize, ctx: &TaskContext) -> Result<()> {
        let (chunks, steps) = (self.sample().chunks, Vec::from_iter(plan.segments.steps(segment)));
        let (mut basis, mut moments) = self.start(plan.solver, segment, ctx)?;
        for steps in steps.chunk_by(|a, b| a / chunks == b / chunks) {
            if steps[0] > 0 && steps[0] % chunks == 0 {
                basis = moments.next_basis(basis, steps[0] / chunks + 1 == PASSES)?;
                moments = Moments::new(basis.nrows(), basis.ncols());
            }
            self.stream(steps, ctx, |rows| match plan.solver {
                Solver::Covariance => moments.add(rows),
                Solver::Randomised => moments.add_projected(rows, &basis),
            })?;
        }
        if !plan.segments.is_last(segment) {
            return segments::pause(segment, basis, &moments, ctx);
        }
        let basis = (plan.solver == Solver::Randomised).then_some(basis);
        Fitted::save(&moments.components(basis, self.width)?, &[], ctx)
    }

    fn output(&self, _: &Plan, files: &Files) -> Result<Fitted> {
        Fitted::new(files)
    }
}

//! How the memory budget is divided between the process, its threads and a stage.

use crate::error::{Error, Result};

/// One mebibyte.
pub const MIB: usize = 1 << 20;

/// What one thread may hold besides the stage's working memory: its stack, the packing buffer
/// of a matrix product, and one tile of work.
pub const THREAD_SCRATCH: usize = 2 * MIB;

/// The program's own code and small allocations, as measured on an idle run, with a margin.
const PROCESS: usize = 16 * MIB;

const SMALLEST: usize = 48 * MIB;
const MOST_THREADS: usize = 256;

/// A limit on the peak resident size of the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    total: usize,
}

impl Budget {
    /// A budget of `total` bytes.
    pub fn new(total: u64) -> Result<Self> {
        if total < SMALLEST as u64 {
            return Err(Error::Memory { what: "any command".into(), budget: SMALLEST as u64 });
        }
        Ok(Self { total: total as usize })
    }

    /// The limit in bytes.
    pub fn total(self) -> usize {
        self.total
    }

    /// The most threads whose scratch fits. Their share is fixed, so that no plan depends on
    /// how many really run.
    pub fn most_threads(self) -> usize {
        (self.total / 8 / THREAD_SCRATCH).min(MOST_THREADS)
    }

    /// The bytes that one stage may plan with.
    pub fn working(self) -> usize {
        self.total - self.overhead()
    }

    /// Everything but the working memory. A thirty-second is left to the allocator's slack.
    pub fn overhead(self) -> usize {
        PROCESS + self.total / 32 + (self.total / 8).min(MOST_THREADS * THREAD_SCRATCH)
    }

    /// What comes on top of `working` bytes when only so many threads run.
    pub fn overhead_of(self, threads: usize, working: usize) -> usize {
        // With few threads, freed blocks that the allocator keeps weigh more than their scratch.
        let kept = (threads + 2) * (self.total / 128).min(64 * MIB);
        (PROCESS + working / 16 + threads * THREAD_SCRATCH + kept).min(self.overhead())
    }
}

/// Refuses `what` unless `needed` bytes fit in `working` bytes, and names a budget that would do.
pub fn require(what: &str, needed: usize, working: usize) -> Result<()> {
    if needed <= working {
        return Ok(());
    }
    let budget = (needed.saturating_add(PROCESS) as u64).div_ceil(27).saturating_mul(32);
    Err(Error::Memory { what: what.into(), budget })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_that_a_refusal_names_is_enough() {
        for needed in [30 * MIB, 100 * MIB + 1, 5000 * MIB, 1 << 40] {
            let Err(Error::Memory { budget, .. }) = require("a stage", needed, 0) else {
                panic!("{needed} bytes fitted in none");
            };
            assert!(Budget::new(budget).unwrap().working() >= needed);
        }
    }
}

//! How many threads a stage can keep busy.

/// What limits a stage's use of threads.
#[derive(Clone, Copy, Debug)]
pub struct Parallelism {
    /// The share of a task's time that more threads do not shorten.
    pub serial_share: f64,
    /// The most threads that one task can use.
    pub threads: usize,
    /// The most tasks that need nothing of each other at a time.
    pub tasks: usize,
}

impl Parallelism {
    /// A task that runs on one thread.
    pub const SERIAL: Self = Self::up_to(1);

    /// A task that any number of threads can share, but for this part of its time.
    pub const fn serial_share(serial_share: f64) -> Self {
        Self { serial_share, threads: usize::MAX, tasks: 1 }
    }

    /// A task that so many threads can share.
    pub const fn up_to(threads: usize) -> Self {
        Self { serial_share: 0.05, threads, tasks: 1 }
    }

    /// The same for each of so many independent `tasks`.
    pub const fn times(self, tasks: usize) -> Self {
        Self { tasks, ..self }
    }

    /// How many independent tasks, each of which needs `memory`, to run at once so that the
    /// `threads` have work.
    pub fn tasks_at_once(self, threads: usize, memory: usize, working: usize) -> usize {
        // The margin is for what each task holds beyond its plan: its open files and its tiles.
        let fitting = working / (memory + memory / 4 + (4 << 20));
        threads.div_ceil(self.threads).min(self.tasks).min(fitting).max(1)
    }

    /// Amdahl's law for so many `tasks` at once.
    pub fn speedup(self, threads: usize, tasks: usize) -> f64 {
        let each = (threads as f64 / tasks as f64).min(self.threads as f64);
        tasks as f64 / (self.serial_share + (1.0 - self.serial_share) / each)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::budget::MIB;

    #[test]
    fn narrow_tasks_run_side_by_side_as_far_as_memory_goes() {
        let narrow = Parallelism::up_to(4).times(20);
        assert_eq!(narrow.tasks_at_once(2, MIB, 1000 * MIB), 1);
        assert_eq!(narrow.tasks_at_once(32, MIB, 1000 * MIB), 8);
        assert_eq!(narrow.tasks_at_once(32, 300 * MIB, 1000 * MIB), 2);
        assert_eq!(narrow.tasks_at_once(32, 1000 * MIB, 1000 * MIB), 1);
        assert_eq!(Parallelism::SERIAL.speedup(32, 3), 3.0);
        assert_eq!(Parallelism::serial_share(0.5).speedup(4, 1), 1.6);
    }
}

//! Which tasks must still run, and which files may go. Pure functions of the files that exist.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use super::task::{Retention, Task, TaskOutput};

/// The state of a stage's tasks.
pub struct Schedule<'a> {
    tasks: &'a [Task],
    present: HashSet<&'a str>,
}

impl<'a> Schedule<'a> {
    /// A stage none of whose files exist.
    pub fn new(tasks: &'a [Task]) -> Self {
        Self { tasks, present: HashSet::new() }
    }

    /// Records that a file exists and is whole.
    pub fn add(&mut self, output: &'a TaskOutput) {
        self.present.insert(&output.name);
    }

    /// The tasks that must run, in order, for every kept file to exist.
    pub fn pending(&self) -> Vec<usize> {
        self.demand(|output| self.present.contains(output.name.as_str())).0
    }

    /// Whether everything that the task reads exists.
    pub fn is_ready(&self, task: usize) -> bool {
        self.tasks[task].inputs().all(|name| self.present.contains(name))
    }

    /// The tasks to run and the files that they read, if just the `usable` files exist.
    fn demand(&self, usable: impl Fn(&TaskOutput) -> bool) -> (Vec<usize>, HashSet<&'a str>) {
        let mut tasks = Vec::new();
        let mut wanted = HashSet::new();
        for (index, task) in self.tasks.iter().enumerate().rev() {
            let is_missed = |output: &TaskOutput| {
                (output.retention == Retention::Kept || wanted.contains(output.name.as_str()))
                    && !usable(output)
            };
            if task.outputs.iter().any(is_missed) {
                let is_listed = |&later: &usize| {
                    Arc::ptr_eq(&self.tasks[later].shared_reads, &task.shared_reads)
                };
                if !tasks.last().is_some_and(is_listed) {
                    wanted.extend(task.shared_reads.iter().map(String::as_str));
                }
                tasks.push(index);
                wanted.extend(task.reads.iter().map(String::as_str));
            }
        }
        tasks.reverse();
        (tasks, wanted)
    }

    /// Forgets the files that nothing needs any more, and returns them for removal. A checkpoint
    /// is needed for as long as the loss of every scratch file would call for it.
    pub fn retire(&mut self) -> Vec<&'a TaskOutput> {
        let exists = |output: &TaskOutput| self.present.contains(output.name.as_str());
        let (_, wanted) = self.demand(exists);
        let (_, after_loss) =
            self.demand(|output| output.retention != Retention::Scratch && exists(output));
        let is_spare = |output: &&TaskOutput| {
            let name = output.name.as_str();
            exists(output)
                && !wanted.contains(name)
                && match output.retention {
                    Retention::Kept => false,
                    Retention::Checkpoint => !after_loss.contains(name),
                    Retention::Scratch | Retention::Draft => true,
                }
        };
        let spare: Vec<_> =
            self.tasks.iter().flat_map(|task| &task.outputs).filter(is_spare).collect();
        for output in &spare {
            self.present.remove(output.name.as_str());
        }
        spare
    }
}

/// Bytes on disk, apart for the run folder and for scratch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DiskUse {
    /// The most in the run folder at once.
    pub peak: usize,
    /// The most in the scratch folder at once.
    pub scratch: usize,
    /// What stays in the run folder.
    pub kept: usize,
}

/// The disk that the tasks take when they run in order.
pub fn disk_use(tasks: &[Task]) -> DiskUse {
    // The task after which each file goes, by the rules of `retire`, found in one backward pass.
    let mut last_read: HashMap<&str, usize> = HashMap::new();
    let mut settled: HashMap<&str, usize> = HashMap::new();
    let mut freed = vec![(0, 0); tasks.len()];
    for (index, task) in tasks.iter().enumerate().rev() {
        let until = |times: &HashMap<&str, usize>, output: &TaskOutput| {
            times.get(output.name.as_str()).copied().unwrap_or(index)
        };
        let mut safe_at = index;
        for output in &task.outputs {
            match output.retention {
                Retention::Kept => {}
                Retention::Draft => freed[index].0 += output.bytes,
                Retention::Checkpoint => freed[until(&settled, output)].0 += output.bytes,
                Retention::Scratch => {
                    freed[until(&last_read, output)].1 += output.bytes;
                    safe_at = safe_at.max(until(&settled, output));
                }
            }
        }
        for name in task.inputs() {
            last_read.entry(name).or_insert(index);
            let time = settled.entry(name).or_insert(safe_at);
            *time = safe_at.max(*time);
        }
    }
    let mut used = DiskUse::default();
    let mut scratch = 0;
    for (task, (checkpoints, disposable)) in tasks.iter().zip(freed) {
        for output in &task.outputs {
            *(if output.retention == Retention::Scratch {
                &mut scratch
            } else {
                &mut used.kept
            }) += output.bytes;
        }
        (used.peak, used.scratch) = (used.peak.max(used.kept), used.scratch.max(scratch));
        (used.kept, scratch) = (used.kept - checkpoints, scratch - disposable);
    }
    used
}

#[cfg(test)]
mod tests {
    use super::*;

    /// a (checkpoint) -> b (scratch) -> c (scratch) -> d (checkpoint) -> e (kept)
    fn chain() -> Vec<Task> {
        let retentions = [
            Retention::Checkpoint,
            Retention::Scratch,
            Retention::Scratch,
            Retention::Checkpoint,
            Retention::Kept,
        ];
        let names = ["a", "b", "c", "d", "e"];
        let task = |at: usize| {
            Task::new(1).reads(names[..at].last().copied()).writes(
                names[at],
                retentions[at],
                1 << at,
            )
        };
        (0..5).map(task).collect()
    }

    #[test]
    fn a_checkpoint_outlives_the_scratch_files_made_from_it() {
        let tasks = chain();
        let mut schedule = Schedule::new(&tasks);
        let retired = tasks.iter().map(|task| {
            schedule.add(&task.outputs[0]);
            schedule.retire().iter().map(|output| output.name.as_str()).collect::<String>()
        });
        assert_eq!(retired.collect::<Vec<_>>(), ["", "", "b", "ac", "d"]);
        assert_eq!(disk_use(&tasks), DiskUse { peak: 24, scratch: 6, kept: 16 });
    }

    #[test]
    fn lost_files_are_rebuilt_from_the_nearest_that_exist() {
        let tasks = chain();
        for (present, pending) in [(0, vec![1, 2, 3, 4]), (2, vec![3, 4]), (4, vec![])] {
            let mut schedule = Schedule::new(&tasks);
            schedule.add(&tasks[present].outputs[0]);
            assert_eq!(schedule.pending(), pending);
        }
    }
}

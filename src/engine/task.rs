//! A task, and the files that it reads and writes.

use std::sync::Arc;

/// How long a file is needed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retention {
    /// It is the stage's output.
    Kept,
    /// It stays in the run folder until no loss of scratch files can call for it again.
    Checkpoint,
    /// It lies in the scratch folder until its readers are done.
    Scratch,
    /// It lies in the run folder until its own task ends. That task keeps a
    /// [journal](super::journal).
    Draft,
}

/// A file that a task writes.
#[derive(Clone, Debug)]
pub struct TaskOutput {
    /// Its name, unique in the stage.
    pub name: String,
    /// How long it is needed.
    pub retention: Retention,
    /// An upper bound on its size.
    pub bytes: usize,
}

/// The unit of cluster work, which ends in a checkpoint.
#[derive(Clone, Debug)]
pub struct Task {
    /// Its size, in the unit that it reports to [`crate::progress::Progress::advance`].
    pub work: u64,
    /// The files of this stage that it reads.
    pub reads: Vec<String>,
    /// More of them, in a long list that neighbouring tasks share.
    pub shared_reads: Arc<[String]>,
    /// The files that it writes.
    pub outputs: Vec<TaskOutput>,
}

impl Task {
    /// A task of that much work.
    pub fn new(work: usize) -> Self {
        Self {
            work: work as u64,
            reads: Vec::new(),
            shared_reads: Arc::default(),
            outputs: Vec::new(),
        }
    }

    /// Adds files that it reads.
    pub fn reads(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.reads.extend(names.into_iter().map(Into::into));
        self
    }

    /// Sets the list of files that it shares with its neighbours.
    pub fn reads_like_others(self, names: &Arc<[String]>) -> Self {
        Self { shared_reads: Arc::clone(names), ..self }
    }

    /// Every file of this stage that it reads.
    pub fn inputs(&self) -> impl Iterator<Item = &str> {
        self.reads.iter().chain(&*self.shared_reads).map(String::as_str)
    }

    /// Adds a file that it writes.
    pub fn writes(mut self, name: impl Into<String>, retention: Retention, bytes: usize) -> Self {
        self.outputs.push(TaskOutput { name: name.into(), retention, bytes });
        self
    }
}

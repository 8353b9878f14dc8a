//! The files of a running task.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use bytemuck::Pod;
use serde::Serialize;

use super::input_files::InputFiles;
use super::stage_dir::StageDir;
use super::task::{Retention, Task};
use crate::error::Result;
use crate::progress::Progress;
use crate::storage::file::{Checksum, FileRef, Writer};
use crate::storage::sort::Sorter;

#[derive(Default)]
struct Written {
    committed: BTreeMap<String, Checksum>,
    /// The files that an earlier attempt began, until the task asks for them.
    reopened: BTreeMap<String, Writer>,
    expects_checkpoints: bool,
}

/// What the commit of a task must see to.
#[derive(Clone, Copy, Default)]
pub(super) struct CommitRules<'a> {
    /// The user's files, if it reads them. Nothing is committed once they have changed.
    pub inputs: Option<&'a InputFiles>,
    /// Whether its files go with the process, and so need no sync.
    pub is_temporary: bool,
}

/// What a running task works with.
pub struct TaskContext<'a> {
    stage_dir: &'a StageDir,
    retentions: BTreeMap<&'a str, Retention>,
    keeps_a_journal: bool,
    written: Mutex<Written>,
    rules: CommitRules<'a>,
    /// The working memory of this process, which may be more than the plan was made for.
    pub memory: usize,
    /// Where it reports its work, and learns that it should stop.
    pub progress: &'a Progress,
}

impl<'a> TaskContext<'a> {
    pub(super) fn new(
        stage_dir: &'a StageDir,
        (tasks, index): (&'a [Task], usize),
        memory: usize,
        progress: &'a Progress,
        rules: CommitRules<'a>,
    ) -> Self {
        let outputs = tasks.iter().flat_map(|task| &task.outputs);
        let retentions: BTreeMap<_, _> =
            outputs.map(|output| (output.name.as_str(), output.retention)).collect();
        let keeps_a_journal =
            tasks[index].outputs.iter().any(|output| output.retention == Retention::Draft);
        Self {
            stage_dir,
            retentions,
            keeps_a_journal,
            written: Mutex::default(),
            rules,
            memory,
            progress,
        }
    }

    /// Fails if what the task has read may not be what its stage is named after.
    pub(super) fn check_inputs(&self) -> Result<()> {
        self.rules.inputs.map_or(Ok(()), InputFiles::check_unchanged)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.stage_dir.path(name, self.retentions[name])
    }

    fn written(&self) -> MutexGuard<'_, Written> {
        self.written.lock().expect("no holder panics")
    }

    pub(crate) fn committed(&self) -> BTreeMap<String, Checksum> {
        self.written().committed.clone()
    }

    /// Takes over the files of an earlier attempt.
    pub(crate) fn inherit(&self, committed: BTreeMap<String, Checksum>, open: Vec<Writer>) {
        let reopened = open.into_iter().map(|writer| (writer.name(), writer)).collect();
        *self.written() = Written { committed, reopened, expects_checkpoints: true };
    }

    /// Sends drafts to the disk as they are written, so that a checkpoint has little to wait for.
    /// A short task is quicker without: its drafts are gone before the system would write them.
    pub fn expect_checkpoints(&self) {
        self.written().expects_checkpoints = true;
    }

    /// A file that an earlier task of this stage wrote, or this task.
    pub fn file(&self, name: &str) -> FileRef {
        FileRef { path: self.path(name), digest: String::new() }
    }

    /// Begins one of the task's files, or goes on with it from the last checkpoint.
    pub fn create(&self, name: &str) -> Result<Writer> {
        let mut written = self.written();
        let durable = match self.retentions[name] {
            _ if self.rules.is_temporary => false,
            Retention::Kept | Retention::Checkpoint => true,
            Retention::Scratch => false,
            Retention::Draft => written.expects_checkpoints,
        };
        match written.reopened.remove(name) {
            Some(writer) => Ok(writer),
            None if self.keeps_a_journal => Writer::in_place(&self.path(name), durable),
            None => Writer::create(&self.path(name), durable),
        }
    }

    /// Ends one of the task's files.
    pub fn commit(&self, writer: Writer) -> Result<()> {
        let name = writer.name();
        let checksum = writer.commit()?;
        self.written().committed.insert(name, checksum);
        Ok(())
    }

    /// Writes one of the task's files through `fill`.
    pub fn write<T>(&self, name: &str, fill: impl FnOnce(&mut Writer) -> Result<T>) -> Result<T> {
        let mut writer = self.create(name)?;
        let result = fill(&mut writer)?;
        self.commit(writer)?;
        Ok(result)
    }

    /// Writes a file that holds one value.
    pub fn save(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.write(name, |writer| writer.value(value))
    }

    /// Writes a file that holds one array.
    pub fn save_values<T: Pod>(&self, name: &str, values: &[T]) -> Result<()> {
        self.write(name, |writer| writer.put(values))
    }

    /// The folder for files that live no longer than the task.
    pub fn scratch(&self) -> &Path {
        &self.stage_dir.scratch
    }

    /// A sorter that may use the working memory less `reserved` bytes.
    pub fn sorter(&self, reserved: usize) -> Sorter {
        let memory = self.memory.saturating_sub(reserved).max(Sorter::LEAST_MEMORY);
        Sorter::new(memory, self.scratch(), self.progress)
    }
}

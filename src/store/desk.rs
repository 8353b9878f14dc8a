//! The files of a running task.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use bytemuck::Pod;
use serde::Serialize;

use super::file::{Seal, Stored, Writer};
use super::shelf::Shelf;
use super::sort::Sorter;
use super::stage::{Life, Task};
use crate::error::Result;
use crate::progress::Progress;

#[derive(Default)]
struct Written {
    committed: BTreeMap<String, Seal>,
    /// The files that an earlier attempt began, until the task asks for them.
    reopened: BTreeMap<String, Writer>,
    expects_checkpoints: bool,
}

/// What a running task works with.
pub struct Desk<'a> {
    shelf: &'a Shelf,
    lives: BTreeMap<&'a str, Life>,
    keeps_a_journal: bool,
    written: Mutex<Written>,
    /// The working memory of this process, which may be more than the plan was made for.
    pub memory: usize,
    /// Where it reports its work, and learns that it should stop.
    pub progress: &'a Progress,
}

impl<'a> Desk<'a> {
    pub(super) fn new(
        shelf: &'a Shelf,
        (tasks, index): (&'a [Task], usize),
        memory: usize,
        progress: &'a Progress,
    ) -> Self {
        let products = tasks.iter().flat_map(|task| &task.products);
        let lives: BTreeMap<_, _> =
            products.map(|product| (product.name.as_str(), product.life)).collect();
        let keeps_a_journal =
            tasks[index].products.iter().any(|product| product.life == Life::Draft);
        Self { shelf, lives, keeps_a_journal, written: Mutex::default(), memory, progress }
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.shelf.path(name, self.lives[name])
    }

    fn written(&self) -> MutexGuard<'_, Written> {
        self.written.lock().expect("no holder panics")
    }

    pub(super) fn committed(&self) -> BTreeMap<String, Seal> {
        self.written().committed.clone()
    }

    /// Takes over the files of an earlier attempt.
    pub(super) fn inherit(&self, committed: BTreeMap<String, Seal>, open: Vec<Writer>) {
        let reopened = open.into_iter().map(|writer| (writer.name(), writer)).collect();
        *self.written() = Written { committed, reopened, expects_checkpoints: true };
    }

    /// Sends drafts to the disk as they are written, so that a checkpoint has little to wait for.
    /// A short task is quicker without: its drafts are gone before the system would write them.
    pub fn expect_checkpoints(&self) {
        self.written().expects_checkpoints = true;
    }

    /// A file that an earlier task of this stage wrote, or this task.
    pub fn file(&self, name: &str) -> Stored {
        Stored { path: self.path(name), digest: String::new() }
    }

    /// Begins one of the task's files, or goes on with it from the last checkpoint.
    pub fn create(&self, name: &str) -> Result<Writer> {
        let mut written = self.written();
        let durable = match self.lives[name] {
            Life::Kept | Life::Checkpoint => true,
            Life::Scratch => false,
            Life::Draft => written.expects_checkpoints,
        };
        match written.reopened.remove(name) {
            Some(writer) => Ok(writer),
            None if self.keeps_a_journal => Writer::in_place(&self.path(name), durable),
            None => Writer::create(&self.path(name), durable),
        }
    }

    /// Ends one of the task's files.
    pub fn commit(&self, writer: Writer) -> Result<()> {
        let (name, seal) = (writer.name(), writer.commit()?);
        self.written().committed.insert(name, seal);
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
        &self.shelf.scratch
    }

    /// A sorter that may use the working memory less `reserved` bytes.
    pub fn sorter(&self, reserved: usize) -> Sorter {
        let memory = self.memory.saturating_sub(reserved).max(Sorter::LEAST_MEMORY);
        Sorter::new(memory, self.scratch(), self.progress)
    }
}

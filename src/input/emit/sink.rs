//! What receives the records of a table.

use std::any::Any;
use std::sync::Arc;

use super::bookmark::Bookmark;
use crate::error::Result;
use crate::input::record::{FeatureNames, Record};

/// Receives the records of a table. Its errors stop the reading. One that says only what is
/// invalid is given the record's file and line.
pub trait Sink {
    /// Takes the next record.
    fn take(&mut self, record: Record) -> Result<()>;

    /// Takes an edge between two nodes whose ids are these numbers.
    fn take_edge(&mut self, ends: [u32; 2], weight: f32) -> Result<()> {
        let [source, target] = &mut [itoa::Buffer::new(); 2];
        let node = source.format(ends[0]);
        self.take(Record { node, key: target.format(ends[1]), value: weight, note: None })
    }

    /// Takes a finite value of each of these features.
    fn take_row(&mut self, node: &str, names: &Arc<FeatureNames>, values: &[f32]) -> Result<()> {
        names.records(node, values).try_for_each(|record| self.take(record))
    }

    /// Fails if the reading should stop. It is asked while no record comes.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Hears of a place between two records, from which a later reading could go on.
    fn pass(&mut self, _: &Bookmark) -> Result<()> {
        Ok(())
    }

    /// How many threads may fill its forks.
    fn threads(&self) -> usize {
        0
    }

    /// A sink that holds some later records until their turn comes, if it has threads.
    fn fork(&self) -> Option<Box<dyn Fork>> {
        None
    }

    /// Takes the records of one of its forks.
    fn join(&mut self, _: Box<dyn Fork>) -> Result<()> {
        Ok(())
    }
}

/// A [`Sink`] on another thread. It fails if it gets too many records, which are then read again.
pub trait Fork: Sink + Send + Any {}

impl<F: FnMut(Record) -> Result<()>> Sink for F {
    fn take(&mut self, record: Record) -> Result<()> {
        self(record)
    }
}

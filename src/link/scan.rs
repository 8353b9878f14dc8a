//! A pass over a graph that is not in memory, and a file for the pairs that it finds.

use crate::budget::MIB;
use crate::data::csr::Graph;
use crate::engine::stage::TaskContext;
use crate::error::Result;
use crate::storage::file::Reader;

/// How much of a graph is read at a time.
pub const BLOCK: usize = MIB;
/// The pairs that are written at a time.
const PAIRS_PER_WRITE: usize = 1 << 14;

/// The memory of a pass over `graph`, with its files' buffers.
pub fn scan_bytes(graph: &Graph) -> usize {
    MIB + graph.shape.resident(BLOCK)
}

/// Pairs of nodes on their way into a file that lasts as long as the task.
pub struct PairSpool {
    file: Reader,
    written: usize,
    waiting: Vec<[u32; 2]>,
}

impl PairSpool {
    pub fn new(ctx: &TaskContext) -> Result<Self> {
        Ok(Self { file: Reader::anonymous(ctx.scratch())?, written: 0, waiting: Vec::new() })
    }

    pub fn push(&mut self, pair: [u32; 2]) -> Result<()> {
        self.waiting.push(pair);
        if self.waiting.len() == PAIRS_PER_WRITE { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.file.write(self.written, &self.waiting)?;
        self.written += self.waiting.drain(..).len();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Reader> {
        self.flush().map(|()| self.file)
    }
}

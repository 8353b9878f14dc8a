//! The command `pack`: a small copy of a run that still predicts, searches and exports.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;

use super::finished::Finished;
use crate::engine::publish::{IMPORT, METRICS};
use crate::engine::record;
use crate::error::Result;
use crate::outcome::Outcome;
use crate::storage::file::FileRef;

/// What `pack` wrote.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Packed {
    /// The new run folder.
    pub output: PathBuf,
    /// The size of the graph, content, vectors and models in it.
    pub bytes: u64,
}

impl Finished {
    /// Copies the run to the new folder `output`, without its walks, its public tables and whatever
    /// only a rerun would read.
    pub fn pack(&self, output: &Path) -> Result<Packed> {
        self.require_vectors()?;
        self.work(|budget| {
            let finished = self.refitted(budget)?;
            let run = Outcome { corpus: None, ..finished.outcome.clone() };
            finished.verify(&run)?;
            finished.copy_to(output, &run, &[IMPORT, METRICS])?;
            let size = |file: &FileRef| file.open()?.len::<u8>();
            let bytes = record::files_in(&run)?.iter().map(size).sum::<Result<usize>>()?;
            Ok(Packed { output: output.to_owned(), bytes: bytes as u64 })
        })
    }
}

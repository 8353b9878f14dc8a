//! The command `pack`: a small copy of a run that still predicts, searches and exports.

use std::path::{Path, PathBuf};
use std::sync::Arc;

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
    /// This run with all its vectors. Those that `pack` left out are made again, in a temporary
    /// folder that the result owns.
    pub(crate) fn unpacked(&self) -> Result<Self> {
        let mut unpacked = self.clone();
        let Outcome { embeddings, is_packed, .. } = &mut unpacked.outcome;
        let Some(content) = embeddings.content.as_mut().filter(|_| *is_packed) else {
            return Ok(unpacked);
        };
        let temporary = self.work(|budget| {
            self.verify(content)?;
            let (temporary, mut runner) = self.temporary_runner(budget)?;
            *content = content.encode_rows(&mut runner, &content.features)?;
            Ok(temporary)
        })?;
        *is_packed = false;
        Ok(Self { temporary: Some(Arc::new(temporary)), ..unpacked })
    }

    /// Copies the run to the new folder `output`, without its walks, its public tables, its content
    /// vectors and whatever only a rerun would read.
    pub fn pack(&self, output: &Path) -> Result<Packed> {
        self.require_vectors()?;
        self.work(|budget| {
            let finished = self.refitted(budget)?;
            let mut run = Outcome { corpus: None, ..finished.outcome.clone() };
            if let Some(content) = &mut run.embeddings.content {
                content.vectors.blocks.clear();
                run.is_packed = true;
            }
            finished.copy_to(output, &run, &[IMPORT, METRICS])?;
            let size = |file: &FileRef| file.open()?.len::<u8>();
            let bytes = record::files_in(&run)?.iter().map(size).sum::<Result<usize>>()?;
            Ok(Packed { output: output.to_owned(), bytes: bytes as u64 })
        })
    }
}

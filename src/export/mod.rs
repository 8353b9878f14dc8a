//! A run's vectors, predictions and walks in the formats that other tools read.

mod cells;
mod rows;
mod table;
pub(crate) mod tables;
#[cfg(test)]
mod tests;
mod walks;

use std::path::{Path, PathBuf};

use self::rows::Rows;
pub use self::table::write_table;
use crate::data::ids::{Ids, Titles};
use crate::data::parts::Parts;
use crate::data::predictions::Predictions;
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::storage::fresh::{Fresh, replacement};
use crate::structure::walk::corpus::Corpus;

/// What to write.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Vectors as word2vec's text
    Word2vec,
    /// Vectors as word2vec's binary
    Word2vecBinary,
    /// Vectors as a NumPy array, with the ids in NAME.ids.txt
    Npy,
    /// Vectors as CSV
    Csv,
    /// Predicted labels as CSV
    Predictions,
    /// Vectors as TSV for the Embedding Projector, with NAME.metadata.tsv
    Projector,
    /// One walk a line
    Walks,
}

/// What a run has to export.
#[derive(Clone, Debug)]
pub struct Exportable {
    /// Every node's id.
    pub ids: Ids,
    /// The nodes' titles.
    pub titles: Option<Titles>,
    /// The vectors.
    pub vectors: Parts,
    /// The predictions, if the run had labels.
    pub predictions: Option<Predictions>,
    /// The name of each class.
    pub class_names: Vec<String>,
    /// The walks, if the run made any.
    pub walks: Option<Corpus>,
}

/// Writes `output`, and returns its path and that of any side file. Each appears whole or not at
/// all. `output` is replaced, but a side file, which the user did not name, never is.
pub fn write(
    format: Format,
    run: &Exportable,
    output: &Path,
    working: usize,
    progress: &Progress,
) -> Result<Vec<PathBuf>> {
    let (started, mut file) = (std::time::Instant::now(), replacement(output)?);
    let side_path = match format {
        Format::Npy => Some(output.with_extension("ids.txt")),
        Format::Projector => Some(output.with_extension("metadata.tsv")),
        _ => None,
    };
    let mut side = side_path.as_deref().map(Fresh::create).transpose()?;
    let (rows, mut put) = (Rows { run, working, progress }, |bytes: &[u8]| file.put(bytes));
    let mut put_side = |bytes: &[u8]| side.iter_mut().try_for_each(|side| side.put(bytes));
    let work = match format {
        Format::Walks => run.walks.as_ref().map_or(0, Corpus::groups),
        _ => run.ids.count() * (1 + usize::from(side_path.is_some())),
    };
    progress.start("export", work as u64);
    match format {
        Format::Word2vec => rows.word2vec(false, &mut put),
        Format::Word2vecBinary => rows.word2vec(true, &mut put),
        Format::Npy => rows.id_lines(&mut put_side).and_then(|()| rows.npy(&mut put)),
        Format::Csv => rows.csv(&mut put),
        Format::Predictions => rows.predictions(&mut put),
        Format::Projector => rows.metadata(&mut put_side).and_then(|()| rows.tsv(&mut put)),
        Format::Walks => {
            let corpus =
                run.walks.as_ref().ok_or_else(|| Error::invalid("this run has no walks"))?;
            walks::write(corpus, &run.ids, working, progress, &mut put)
        }
    }?;
    Fresh::commit_all(side.into_iter().collect())?;
    file.commit()?;
    progress.finish("export", started.elapsed().as_secs_f64());
    Ok([output.to_owned()].into_iter().chain(side_path).collect())
}

/// Takes the next bytes of a file.
type Put<'a> = &'a mut (dyn FnMut(&[u8]) -> Result<()> + Send);

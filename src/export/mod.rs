//! A run's vectors, predictions and walks in the formats that other tools read.

mod cells;
mod file;
mod lines;
pub(crate) mod node_table;
mod rows;
mod table;
pub(crate) mod tables;
#[cfg(test)]
mod tests;
mod walks;

use std::path::{Path, PathBuf};

use self::file::OutputFile;
use self::node_table::{LabelColumns, NodeTable};
use self::rows::NodeRecords;
pub use self::table::{TableFormat, TableWriter};
use crate::data::ids::{Ids, Titles};
use crate::data::parts::Parts;
use crate::data::predictions::Predictions;
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::storage::fresh::Fresh;
use crate::structure::walk::corpus::Corpus;

pub(crate) const NO_PREDICTIONS: &str =
    "this run has no predictions: it had no labels, or was only embedded";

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
    /// Predicted labels as a table, in the format that the name asks for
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
    /// How many classes to list for each node, in place of those that are predicted.
    pub top: Option<usize>,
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
    let started = std::time::Instant::now();
    let side_path = match format {
        Format::Npy => Some(output.with_extension("ids.txt")),
        Format::Projector => Some(output.with_extension("metadata.tsv")),
        _ => None,
    };
    let work = match format {
        Format::Walks => run.walks.as_ref().map_or(0, Corpus::groups),
        _ => run.ids.count() * (1 + usize::from(side_path.is_some())),
    };
    progress.start("export", work as u64);
    let rows = NodeRecords { run, working, progress };
    let files = |fill: &dyn Fn(Put, Put) -> Result<()>| {
        let mut file = OutputFile::create(output)?;
        let mut side = side_path.as_deref().map(Fresh::create).transpose()?;
        fill(&mut |bytes| file.put(bytes), &mut |bytes| {
            side.iter_mut().try_for_each(|side| side.put(bytes))
        })?;
        Fresh::commit_all(side.into_iter().collect())?;
        file.commit()
    };
    match format {
        Format::Word2vec => files(&|put, _| rows.word2vec(false, put)),
        Format::Word2vecBinary => files(&|put, _| rows.word2vec(true, put)),
        Format::Npy => files(&|put, side| rows.id_lines(side).and_then(|()| rows.npy(put))),
        Format::Csv => files(&|put, _| rows.csv(put)),
        Format::Projector => files(&|put, side| rows.metadata(side).and_then(|()| rows.tsv(put))),
        Format::Predictions => write_predictions(run, output, working, progress),
        Format::Walks => {
            let corpus =
                run.walks.as_ref().ok_or_else(|| Error::invalid("this run has no walks"))?;
            files(&|put, _| walks::write(corpus, &run.ids, working, progress, put))
        }
    }?;
    progress.finish("export", started.elapsed().as_secs_f64());
    Ok([output.to_owned()].into_iter().chain(side_path).collect())
}

fn write_predictions(
    run: &Exportable,
    output: &Path,
    working: usize,
    progress: &Progress,
) -> Result<()> {
    let labels = run.predictions.as_ref().ok_or_else(|| Error::invalid(NO_PREDICTIONS))?;
    let labels = LabelColumns::new(labels, &run.class_names, run.top)?;
    let table = NodeTable {
        ids: &run.ids,
        selection: None,
        labels: Some(labels),
        vectors: None,
        held_bytes: 0,
    };
    table.write(output, working, progress)
}

/// Takes the next bytes of a file.
type Put<'a> = &'a mut (dyn FnMut(&[u8]) -> Result<()> + Send);

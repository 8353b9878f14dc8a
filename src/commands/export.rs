//! The command `export`: a run's results in other tools' formats.

use std::path::{Path, PathBuf};

use super::finished::Finished;
use crate::budget::require;
use crate::error::{Error, Result};
use crate::export::{self, Exportable, Format};
use crate::outcome::Model;

impl Finished {
    /// Writes `output` in `format`, and returns its path and that of any side file.
    pub fn export(&self, format: Format, output: &Path) -> Result<Vec<PathBuf>> {
        self.export_top(format, output, None)
    }

    /// [Exports](Self::export), with the `top` likeliest classes of each node as its predictions.
    pub fn export_top(
        &self,
        format: Format,
        output: &Path,
        top: Option<usize>,
    ) -> Result<Vec<PathBuf>> {
        if top.is_some() && format != Format::Predictions {
            return Err(Error::invalid("`top` is used only with `format` predictions"));
        }
        if format != Format::Walks {
            self.require_vectors()?;
        }
        self.check_output(output, &[])?;
        let is_of_vectors = !matches!(format, Format::Predictions | Format::Walks);
        let finished = if is_of_vectors { self.unpacked()? } else { self.clone() };
        self.work(|budget| {
            let run = &finished.outcome;
            let working = budget.working();
            let has_labels = matches!(format, Format::Predictions | Format::Projector);
            let model = run.model.as_ref().filter(|_| has_labels);
            let vectors = run.embeddings.concatenated();
            let walks = run.corpus.clone().filter(|_| format == Format::Walks);
            let labels = model.map(Model::label_files);
            self.verify(&(
                &run.ids,
                &run.titles,
                is_of_vectors.then_some(&vectors),
                labels,
                &walks,
            ))?;
            require("the export", model.map_or(0, |model| model.train.bytes()), working)?;
            let class_names =
                model.map(|model| model.train.load()).transpose()?.unwrap_or_default().names;
            let run = Exportable {
                ids: run.ids.clone(),
                titles: run.titles.clone(),
                vectors,
                predictions: model.map(|model| model.classified.predictions.clone()),
                class_names,
                top,
                walks,
            };
            export::write(format, &run, output, working, &self.progress)
        })
    }
}

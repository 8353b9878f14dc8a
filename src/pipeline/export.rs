//! The command `export`: a run's results in other tools' formats.

use std::path::{Path, PathBuf};

use super::finished::Finished;
use super::outcome::Model;
use crate::budget::require;
use crate::error::Result;
use crate::export::{self, Exportable, Format};

impl Finished {
    /// Writes `output` in `format`, and returns its path and that of any side file.
    pub fn export(&self, format: Format, output: &Path) -> Result<Vec<PathBuf>> {
        if format != Format::Walks {
            self.require_vectors()?;
        }
        self.check_output(output, &[])?;
        self.resources.run(|budget| {
            let (run, working) = (&self.outcome, budget.working());
            let has_labels = matches!(format, Format::Predictions | Format::Projector);
            let (model, vectors) =
                (run.model.as_ref().filter(|_| has_labels), run.evidence.concatenated());
            let walks = run.corpus.clone().filter(|_| format == Format::Walks);
            let is_of_vectors = !matches!(format, Format::Predictions | Format::Walks);
            let labels = model.map(Model::label_files);
            self.verify(&(
                &run.ids,
                &run.titles,
                is_of_vectors.then_some(&vectors),
                labels,
                &walks,
            ))?;
            require("the export", model.map_or(0, |model| model.train.bytes()), working)?;
            let predictions =
                model.map(|it| it.train.load().map(|train| it.predictions(train.names)));
            let (ids, titles) = (run.ids.clone(), run.titles.clone());
            let run =
                Exportable { ids, titles, vectors, predictions: predictions.transpose()?, walks };
            export::write(format, &run, output, working, &self.progress)
        })
    }
}

//! The stage that writes report.html.

use serde::Serialize;

use super::Page;
use super::metrics::Metrics;
use crate::budget::require;
use crate::engine::driver::Driver;
use crate::engine::publish::REPORT;
use crate::engine::record::fingerprint;
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::import::summary::ImportSummary;
use crate::outcome::Outcome;
use crate::storage::file::FileRef;

#[derive(Serialize)]
pub struct Report<'a> {
    /// The fingerprint of all that it shows but the costs, so that repeating a command does not
    /// replace the times that it measured.
    results: String,
    #[serde(skip)]
    page: Page<'a>,
}

impl<'a> Report<'a> {
    pub fn new(
        import: &'a ImportSummary,
        metrics: &'a Metrics,
        run: &'a Outcome,
        walks_read_labels: bool,
    ) -> Result<Self> {
        let page = Page {
            import,
            metrics,
            ids: &run.ids,
            titles: run.titles.as_ref(),
            embeddings: &run.embeddings,
            vocabulary: run.vocabulary.as_ref(),
            years: run.years.as_ref(),
            train: run.model.as_ref().map(|model| &model.train),
            classified: run.model.as_ref().map(|model| &model.classified),
            walks_read_labels,
        };
        Ok(Self {
            results: fingerprint(&(
                import,
                &run.ids,
                &run.titles,
                &run.embeddings,
                &run.years,
                &run.model,
                &metrics.protocol,
                &metrics.scores,
            ))?,
            page,
        })
    }

    /// The public name and the file.
    pub fn write(self, driver: &mut impl Driver) -> Result<(String, FileRef)> {
        Ok((REPORT.into(), driver.stage(&format!("write {REPORT}"), self)?))
    }
}

impl Stage for Report<'_> {
    type Plan = ();
    type Output = FileRef;
    const NAME: &'static str = "report";
    const VERSION: u32 = 3;

    fn plan(&self, limits: Limits) -> Result<()> {
        require("the report", self.page.memory(), limits.memory)
    }

    fn cost(&self, (): &()) -> Cost {
        Cost {
            memory: self.page.memory(),
            seconds: if self.page.train.is_some() { 0.1 } else { 1.0 },
            ..Cost::default()
        }
    }

    fn tasks(&self, (): &()) -> Vec<Task> {
        vec![Task::new(1).writes(REPORT, Retention::Kept, Page::BYTES)]
    }

    fn run(&self, (): &(), _: usize, ctx: &TaskContext) -> Result<()> {
        ctx.write(REPORT, |file| super::write(file, self.page, ctx.progress))
    }

    fn output(&self, (): &(), files: &Files) -> Result<FileRef> {
        Ok(files.get(REPORT))
    }
}

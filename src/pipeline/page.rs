//! The stage that writes report.html.

use serde::Serialize;

use super::outcome::Outcome;
use super::publish::REPORT;
use crate::budget::require;
use crate::error::Result;
use crate::report::metrics::{ImportSummary, Metrics};
use crate::report::{self, Page};
use crate::store::file::Stored;
use crate::store::record::fingerprint;
use crate::store::stage::{Cost, Desk, Driver, Files, Life, Limits, Stage, Task};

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
            evidence: &run.evidence,
            train: run.model.as_ref().map(|model| &model.train),
            classified: run.model.as_ref().map(|model| &model.classified),
            walks_read_labels,
        };
        Ok(Self { results: fingerprint(&(import, run, &metrics.protocol, &metrics.scores))?, page })
    }

    /// The public name and the file.
    pub fn write(self, driver: &mut impl Driver) -> Result<(String, Stored)> {
        Ok((REPORT.into(), driver.stage(&format!("write {REPORT}"), self)?))
    }
}

impl Stage for Report<'_> {
    type Plan = ();
    type Output = Stored;

    fn plan(&self, limits: Limits) -> Result<()> {
        require("the report", self.page.memory(), limits.memory)
    }

    fn cost(&self, (): &()) -> Cost {
        Cost { memory: self.page.memory(), seconds: 0.1, ..Cost::default() }
    }

    fn tasks(&self, (): &()) -> Vec<Task> {
        vec![Task::new(1).writes(REPORT, Life::Kept, Page::BYTES)]
    }

    fn run(&self, (): &(), _: usize, desk: &Desk) -> Result<()> {
        desk.write(REPORT, |file| report::write(file, self.page, desk.progress))
    }

    fn output(&self, (): &(), files: &Files) -> Result<Stored> {
        Ok(files.get(REPORT))
    }
}

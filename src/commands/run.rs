//! The commands `import`, `walk`, `embed` and `run`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use super::command::Command;
use super::job::Job;
use super::session::Session;
use crate::engine::document::Document;
use crate::engine::driver::Driver;
use crate::engine::publish::{
    EMBEDDINGS, IMPORT, METRICS, NODES, PREDICTIONS, Public, REPORT, WALKS,
};
use crate::engine::record::fingerprint;
use crate::error::{Error, Result};
use crate::export::tables::{Columns, OutputTable};
use crate::import::Kind;
use crate::import::roles::Roles;
use crate::import::summary::ImportSummary;
use crate::method::{Fit, Steps, WALK_STAGES};
use crate::outcome::Outcome;
use crate::report::metrics::Metrics;
use crate::report::stage::Report;
pub use crate::settings::Until;

/// What a run made.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct RunSummary {
    /// The run folder.
    pub out: PathBuf,
    /// Its public files.
    pub files: Vec<String>,
    /// What the import found.
    pub import: ImportSummary,
    /// The scores, and what each stage took.
    pub metrics: Metrics,
}

/// The results of the steps so far.
pub(crate) struct Outputs {
    files: Public,
    import: ImportSummary,
    roles: Option<Roles>,
    metrics: Metrics,
    outcome: Option<Outcome>,
}

impl Outputs {
    /// Ends the import.
    pub fn begin(driver: &mut impl Driver, steps: &Steps) -> Result<Self> {
        driver.step("import");
        let roles = steps.split(driver, steps.tables.rule(steps.settings))?;
        let import = steps.tables.summarise(driver, roles.as_ref())?;
        let files = Public::from([Document::new(IMPORT, &import)?.write(driver)?]);
        let mut outputs = Self { files, import, roles, metrics: Metrics::default(), outcome: None };
        outputs.write(driver, steps, Columns::Index)?;
        Ok(outputs)
    }

    fn write(&mut self, driver: &mut impl Driver, steps: &Steps, columns: Columns) -> Result<()> {
        let table = OutputTable { ids: steps.tables.ids.clone(), columns };
        self.files
            .insert(table.name().into(), driver.stage(&format!("write {}", table.name()), table)?);
        Ok(())
    }

    /// Takes the steps after the import.
    pub fn advance(
        mut self,
        driver: &mut impl Driver,
        steps: &Steps,
        until: Until,
    ) -> Result<Self> {
        if until == Until::Import {
            return Ok(self);
        }
        let roles = self.roles.take();
        let train = roles.as_ref().map(|roles| &roles.train);
        let corpus = steps.walks(driver, train)?;
        let shards = corpus.iter().flat_map(|corpus| &corpus.shards);
        self.files
            .extend(shards.map(|shard| (format!("{WALKS}{}", shard.name), shard.file.clone())));
        let mut outcome = Outcome::new(steps.settings, steps.tables, corpus.clone());
        if until == Until::Walk {
            return Ok(Self { outcome: Some(outcome), ..self });
        }
        let embeddings = steps.embed(driver, corpus.as_ref(), train)?;
        if let Some(roles) = roles.filter(|_| until == Until::Run) {
            driver.step("classifier");
            let fit = Fit { steps, embeddings: &embeddings, train: &roles.train };
            let fitted = outcome.model.insert(driver.group(&fit)?);
            let predictions = fitted.classified.predictions.clone();
            self.write(driver, steps, Columns::Label { predictions, train: roles.train.clone() })?;
            self.metrics = steps.assess(driver, &embeddings, fitted, &roles)?;
            self.metrics.classifier = Some(fitted.classified.summary.clone());
        }
        // This file takes the room that the classifier's intermediate files have left.
        self.write(driver, steps, Columns::Vector(embeddings.concatenated()))?;
        self.metrics.structure = corpus.as_ref().map(|corpus| steps.describe(corpus));
        self.metrics.content = embeddings.content.as_ref().map(|content| content.summary.clone());
        Ok(Self { outcome: Some(Outcome { embeddings, ..outcome }), ..self })
    }

    /// Writes the report of a whole run.
    fn report(&mut self, driver: &mut impl Driver, steps: &Steps, until: Until) -> Result<()> {
        if let Some(outcome) = self.outcome.as_ref().filter(|_| until == Until::Run) {
            driver.step("report");
            let walks_read_labels = steps.method.walk.reads_labels();
            let report = Report::new(&self.import, &self.metrics, outcome, walks_read_labels)?;
            self.files.extend([report.write(driver)?]);
        }
        Ok(())
    }

    /// Goes through every step, for a driver that runs none.
    pub fn forecast(driver: &mut impl Driver, steps: &Steps, until: Until) -> Result<()> {
        Self::begin(driver, steps)?.advance(driver, steps, until)?.report(driver, steps, until)
    }
}

impl Session<'_> {
    /// Refuses an input that has come out empty, where going on would lose results or ignore it.
    fn check_empty_tables(&self, steps: &Steps, until: Until) -> Result<()> {
        let tables = steps.tables;
        let old = self.outcome()?;
        let had = |part: fn(&Outcome) -> bool| old.as_ref().is_some_and(part);
        let wants_labels =
            !steps.settings.inputs.labels.is_empty() || had(|old| old.model.is_some());
        let edges = Kind::Edges { directed: steps.settings.inputs.directed };
        for (kind, filled, is_needed) in [
            (Kind::Labels, tables.labels(), until == Until::Run && wants_labels),
            (edges, tables.edges(), had(|old| old.embeddings.graph.is_some())),
            (Kind::Content, tables.content(), had(|old| old.embeddings.content.is_some())),
        ] {
            if let Some(table) = tables.get(kind).filter(|_| is_needed && filled.is_none()) {
                let file = table.counts.readings.first().map(|reading| reading.file.clone());
                return Err(Error::Input {
                    place: file.unwrap_or_else(|| kind.name().into()),
                    message: format!("it gives no {}; no result was removed", kind.name()),
                });
            }
        }
        Ok(())
    }

    /// Records what a run made. Unless it `replaces` the folder's results, only its walks count.
    fn accept(&mut self, outputs: Option<Outcome>, until: Until, replaces: bool) -> Result<()> {
        if replaces {
            self.runner.manifest.set_outcome(outputs.as_ref())?;
        } else if let Some((mut old, new)) = self.outcome()?.zip(outputs) {
            // The walks that can be exported are those in walks/.
            let has_same_nodes = fingerprint(&old.ids)? == fingerprint(&new.ids)?;
            old.corpus = new.corpus.filter(|_| has_same_nodes);
            self.runner.manifest.set_outcome(Some(&old))?;
        }
        for (command, is_superseded) in [
            (Command::Import, true),
            (Command::Walk, until >= Until::Walk),
            (Command::Embed, replaces),
            (Command::Run, replaces),
            (Command::Update, replaces),
        ] {
            if is_superseded {
                self.runner.manifest.finished.remove(command.name());
            }
        }
        Ok(())
    }

    /// With no finished walks to protect, shards can appear as they are made.
    fn show_early(&mut self, outputs: &Outputs) -> Result<()> {
        let finished = &self.runner.manifest.finished;
        if [Command::Walk, Command::Embed, Command::Run]
            .iter()
            .any(|command| finished.contains_key(command.name()))
        {
            return Ok(());
        }
        let continues = self.runner.planner.earlier.is_some();
        let mut publisher = self.runner.publisher();
        publisher.withdraw(|name, _| name.starts_with(WALKS) && !continues)?;
        publisher.publish(&outputs.files)?;
        self.runner.early_shards = &WALK_STAGES;
        Ok(())
    }

    /// Whether the folder's results go further than `made`, and do not contradict it.
    fn holds_more_than(&self, outputs: &Outputs, until: Until) -> Result<bool> {
        let vectors = |outcome: &Outcome| fingerprint(&(&outcome.ids, &outcome.embeddings));
        Ok(match (&self.outcome()?, &outputs.outcome) {
            (None, _) => false,
            (Some(_), None) => true,
            (Some(old), Some(_)) if until == Until::Walk => old.has_vectors(),
            (Some(old), Some(new)) => {
                let was_run = self.runner.manifest.finished.contains_key(Command::Run.name());
                until < Until::Run && was_run && vectors(old)? == vectors(new)?
            }
        })
    }

    /// Publishes `files`, and first withdraws those that would contradict them.
    fn publish_run(&mut self, files: &Public, until: Until, replaces: bool) -> Result<()> {
        let mut publisher = self.runner.publisher();
        if until > Until::Import
            || publisher.manifest.published.get(NODES) != Some(&files[NODES].digest)
        {
            publisher.withdraw_other_walks(files)?;
        }
        // Predictions must never stand beside vectors that they did not come from.
        let has_new_vectors = publisher.manifest.published.get(EMBEDDINGS)
            != files.get(EMBEDDINGS).map(|file| &file.digest);
        let is_derived = |name: &str| [PREDICTIONS, REPORT].contains(&name);
        publisher.withdraw(|name, _| {
            replaces && is_derived(name) && (has_new_vectors || !files.contains_key(name))
        })?;
        // Names sort so that nodes.parquet goes before the walks, and embeddings before predictions.
        publisher.publish(files)
    }

    fn conclude(
        &mut self,
        mut outputs: Outputs,
        steps: &Steps,
        until: Until,
    ) -> Result<RunSummary> {
        outputs.metrics.memory_budget = self.runner.budget.total() as u64;
        outputs.metrics.threads = rayon::current_num_threads();
        outputs.metrics.stages = self.runner.usage.clone();
        let replaces = !self.holds_more_than(&outputs, until)?;
        if replaces {
            self.runner.step("report");
            let metrics = Document::new(METRICS, &outputs.metrics)?.unless_made_from(self.keys());
            outputs.files.extend([metrics.write(&mut self.runner)?]);
            outputs.report(&mut self.runner, steps, until)?;
        }

        self.publish_run(&outputs.files, until, replaces)?;
        self.accept(outputs.outcome, until, replaces)?;
        let out = self.runner.folder.root.clone();
        Ok(RunSummary {
            out,
            files: self.runner.manifest.public_names(),
            import: outputs.import,
            metrics: outputs.metrics,
        })
    }
}

impl Job<'_> {
    /// Runs the pipeline up to and including `until`, reusing what the folder already holds.
    pub fn run(&self, until: Until) -> Result<RunSummary> {
        self.session(until.into(), |session, tables| {
            let steps = Steps::new(&self.settings, tables);
            session.check_empty_tables(&steps, until)?;
            let progress = session.runner.progress;
            let outputs = Outputs::begin(&mut session.runner, &steps)?;
            outputs.import.notices().for_each(|notice| progress.note(notice));
            if until == Until::Run && outputs.roles.is_none() {
                progress.note("there are no labels, so the run ends at the embeddings");
            }
            session.admit(|driver| Outputs::forecast(driver, &steps, until))?;
            session.show_early(&outputs)?;
            let outputs = outputs.advance(&mut session.runner, &steps, until)?;
            session.conclude(outputs, &steps, until)
        })
    }
}

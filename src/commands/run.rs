//! The commands `import`, `walk`, `embed` and `run`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use super::job::{Job, Session};
use crate::engine::command::Command;
use crate::engine::document::Document;
use crate::engine::manifest::RunManifest;
use crate::engine::publish::{
    EMBEDDINGS, IMPORT, METRICS, NODES, PREDICTIONS, Public, REPORT, WALKS,
};
use crate::engine::record::fingerprint;
use crate::engine::stage::Driver;
use crate::error::Result;
use crate::export::tables::{Columns, OutputTable};
use crate::import::roles::Roles;
use crate::import::summary::ImportSummary;
use crate::method::{Steps, WALK_STAGES};
use crate::outcome::Outcome;
use crate::report::metrics::Metrics;
use crate::report::stage::Report;

/// The last step of a run.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, clap::ValueEnum)]
pub enum Until {
    /// Read the files
    Import,
    /// Write the walks
    Walk,
    /// Write the embeddings
    Embed,
    /// Classify, score and report
    Run,
}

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
        let roles = steps.deal(driver, steps.tables.rule(steps.settings))?;
        let import = steps.tables.summary(roles.as_ref().map_or(0, |roles| roles.labelled));
        let files = Public::from([Document::new(IMPORT, &import)?.write(driver)?]);
        let mut made = Self { files, import, roles, metrics: Metrics::default(), outcome: None };
        made.write(driver, steps, Columns::Index)?;
        Ok(made)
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
        let corpus = steps.walks(driver, roles.as_ref().map(|roles| &roles.train))?;
        let shards = corpus.iter().flat_map(|corpus| &corpus.shards);
        self.files
            .extend(shards.map(|shard| (format!("{WALKS}{}", shard.name), shard.file.clone())));
        let mut outcome = Outcome::new(steps, corpus.clone());
        if until == Until::Walk {
            return Ok(Self { outcome: Some(outcome), ..self });
        }
        let embeddings = steps.embed(driver, corpus.as_ref())?;
        self.write(driver, steps, Columns::Vector(embeddings.concatenated()))?;
        if let Some(roles) = roles.filter(|_| until == Until::Run) {
            let fitted = outcome.model.insert(steps.fit(driver, &embeddings, &roles.train)?);
            let predictions = fitted.classified.predictions.clone();
            self.write(driver, steps, Columns::Label { predictions, train: roles.train.clone() })?;
            self.metrics = steps.assess(driver, fitted, &roles)?;
            self.metrics.classifier = Some(fitted.classified.summary.clone());
        }
        self.metrics.structure = corpus.as_ref().map(|corpus| steps.describe(corpus));
        self.metrics.content = embeddings.content.as_ref().map(|content| content.summary.clone());
        Ok(Self { outcome: Some(Outcome { embeddings, ..outcome }), ..self })
    }

    /// Writes the report of a whole run.
    fn report(&mut self, driver: &mut impl Driver, steps: &Steps, until: Until) -> Result<()> {
        if let Some(outcome) = self.outcome.as_ref().filter(|_| until == Until::Run) {
            let walks_read_labels = steps.settings.method.walk().reads_labels();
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

impl RunManifest {
    /// Records what a run made. Unless it `replaces` the folder's results, only its walks count.
    fn accept(&mut self, made: Option<Outcome>, until: Until, replaces: bool) -> Result<()> {
        match (&mut self.outcome, made) {
            (outcome, new) if replaces => *outcome = new,
            // The walks that can be exported are those in walks/.
            (Some(old), Some(new)) => {
                let has_same_nodes = fingerprint(&old.ids)? == fingerprint(&new.ids)?;
                old.corpus = new.corpus.filter(|_| has_same_nodes);
            }
            _ => {}
        }
        let is_superseded = |command: Command| match command {
            Command::Import => true,
            Command::Walk => until >= Until::Walk,
            Command::Embed | Command::Run => replaces,
            Command::Evaluate | Command::Links => false,
        };
        self.finished.retain(|&command, _| !is_superseded(command));
        Ok(())
    }
}

impl Session<'_> {
    /// With no finished walks to protect, shards can appear as they are made.
    fn show_early(&mut self, made: &Outputs) -> Result<()> {
        let finished = &self.runner.manifest.finished;
        if [Command::Walk, Command::Embed, Command::Run]
            .iter()
            .any(|command| finished.contains_key(command))
        {
            return Ok(());
        }
        let continues = self.runner.planner.earlier.is_some();
        let mut publisher = self.runner.publisher();
        publisher.withdraw(|name, _| name.starts_with(WALKS) && !continues)?;
        publisher.publish(&made.files)?;
        self.runner.early_shards = &WALK_STAGES;
        Ok(())
    }

    /// Whether the folder's results go further than `made`, and do not contradict it.
    fn holds_more_than(&self, made: &Outputs, until: Until) -> Result<bool> {
        let vectors = |outcome: &Outcome| fingerprint(&(&outcome.ids, &outcome.embeddings));
        Ok(match (&self.runner.manifest.outcome, &made.outcome) {
            (None, _) => false,
            (Some(_), None) => true,
            (Some(old), Some(_)) if until == Until::Walk => old.has_vectors(),
            (Some(old), Some(new)) => {
                let was_run = self.runner.manifest.finished.contains_key(&Command::Run);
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

    fn conclude(&mut self, mut made: Outputs, steps: &Steps, until: Until) -> Result<RunSummary> {
        made.metrics.memory_budget = self.runner.budget.total() as u64;
        made.metrics.threads = rayon::current_num_threads();
        made.metrics.stages = self.runner.usage.clone();
        let replaces = !self.holds_more_than(&made, until)?;
        if replaces {
            let metrics = Document::new(METRICS, &made.metrics)?.unless_made_from(self.keys());
            made.files.extend([metrics.write(&mut self.runner)?]);
            made.report(&mut self.runner, steps, until)?;
        }

        self.publish_run(&made.files, until, replaces)?;
        let manifest = &mut self.runner.manifest;
        manifest.accept(made.outcome, until, replaces)?;
        let out = self.runner.folder.root.clone();
        Ok(RunSummary {
            out,
            files: manifest.public_names(),
            import: made.import,
            metrics: made.metrics,
        })
    }
}

impl Job<'_> {
    /// Runs the pipeline up to and including `until`, reusing what the folder already holds.
    pub fn run(&self, until: Until) -> Result<RunSummary> {
        self.session(until.into(), |session, tables| {
            let steps = Steps::new(&self.settings, tables);
            let made = Outputs::begin(&mut session.runner, &steps)?;
            made.import.notices().for_each(|notice| self.progress.note(notice));
            if until == Until::Run && made.roles.is_none() {
                self.progress.note("there are no labels, so the run ends at the embeddings");
            }
            session.admit(|driver| Outputs::forecast(driver, &steps, until))?;
            session.show_early(&made)?;
            let made = made.advance(&mut session.runner, &steps, until)?;
            session.conclude(made, &steps, until)
        })
    }
}

//! The command line: the only part that prints, hears signals or exits.

mod arguments;
mod embedded;
mod flags;
mod import_summary;
mod search;
mod signals;
mod terminal;
mod text;
mod update;

use std::ffi::OsString;
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Mutex;

use clap::Parser;
use serde::Serialize;

use self::arguments::{Arguments, Command, JobFlags};
pub use self::embedded::*;
use self::signals::Signals;
pub use self::terminal::Terminal;
use self::text::Text;
use crate::commands::{self, Job, Resources, RunSummary, Settings, Until, Workers};
use crate::error::{Error, Result};
use crate::generate::Synthetic;
use crate::progress::Progress;

/// Gives the workers behind a `--scheduler` address.
pub type Connect<'a> = &'a (dyn Fn(&str) -> Result<Box<dyn Workers>> + Sync);

/// What every command needs besides its flags.
struct Context<'a> {
    json: bool,
    /// Whether another program called, which takes warnings as notes of the progress.
    is_embedded: bool,
    progress: Progress,
    connect: Option<Connect<'a>>,
    output: Mutex<&'a mut (dyn Write + Send)>,
}

impl Context<'_> {
    fn write(&self, text: &str) -> Result<()> {
        let mut output = self.output.lock().expect("no holder panics");
        let text = text::escaped(text);
        let written = output.write_all(text.as_bytes()).and_then(|()| output.flush());
        written.map_err(|source| Error::Io { path: "standard output".into(), source })
    }

    fn print(&self, result: &(impl Serialize + Text)) -> Result<()> {
        let text = if self.json {
            serde_json::to_string_pretty(result).map_err(Error::failed)? + "\n"
        } else {
            result.text()
        };
        self.write(&text)
    }

    fn job<T: Serialize + Text>(
        &self,
        flags: &JobFlags,
        work: impl FnOnce(&Job) -> Result<T>,
    ) -> Result<()> {
        let no_dask = || {
            Error::invalid(
                "--scheduler needs the command of the Python package, with its `dask` extra",
            )
        };
        let mut settings = flags.settings()?;
        let workers = flags
            .scheduler
            .as_ref()
            .map(|address| self.connect.ok_or_else(no_dask)?(address))
            .transpose()?;
        let resources = &mut settings.resources;
        if let Some(workers) = &workers {
            let asked = resources.budget()?.total() as u64;
            resources.memory = Some(workers.budget(asked, resources.memory.is_none())?.to_string());
        }
        resources.tune_process()?;
        let job = Job {
            settings,
            out: flags.out.clone(),
            progress: self.progress.clone(),
            workers: workers.as_deref(),
        };
        self.print(&work(&job)?)
    }

    fn demo(&self, out: &Path, resources: Resources) -> Result<RunSummary> {
        let data = out.join("data");
        let graph = Synthetic { titles: true, labelled: 1.0, ..Synthetic::default() };
        resources.tune_process()?;
        resources.run(|_| graph.write(&data, &self.progress))?;
        let mut settings = Settings { resources, ..Settings::pipeline("default")? };
        settings.inputs.features = vec![data.join("features.csv")];
        settings.inputs.text = vec![data.join("text.csv")];
        settings.inputs.folder = Some(data);
        settings.split.train_ratio = Some(0.5);
        Job { progress: self.progress.clone(), ..Job::new(settings, out) }.run(Until::Run)
    }

    fn execute(&self, command: Command) -> Result<()> {
        let progress = &self.progress;
        match command {
            Command::Demo { out, resources } => self.print(&self.demo(&out, resources)?),
            Command::Run(job) => self.job(&job, |job| job.run(Until::Run)),
            Command::Import(job) => self.job(&job, |job| job.run(Until::Import)),
            Command::Walk(job) => self.job(&job, |job| job.run(Until::Walk)),
            Command::Embed(job) => self.job(&job, |job| job.run(Until::Embed)),
            Command::Plan { job, until, counts } => {
                self.job(&job, |job| job.plan(until, counts.sizes(&job.settings.inputs)?))
            }
            Command::Status { dir } => self.print(&commands::status(&dir)?),
            Command::Evaluate { job, protocol } => self.job(&job, |job| job.evaluate(&protocol)),
            Command::Update(command) => command.execute(self),
            Command::Search(command) => command.execute(self),
            Command::Generate { out, graph, resources } => {
                resources.tune_process()?;
                resources.run(|_| graph.write(&out, progress))?;
                self.print(&vec![out])
            }
            Command::Commit { job, until } => self.job(&job, |job| job.commit(until)),
            Command::Tasks { dir } => self.print(&commands::ready_orders(&dir)?),
            Command::Task { order, threads } => {
                commands::order_resources(&order, threads)?.tune_process()?;
                commands::run_order(&order, threads, progress)
            }
        }
    }
}

fn exit_code(error: &Error, signals: &Signals) -> u8 {
    if matches!(error, Error::Io { source, .. } if source.kind() == io::ErrorKind::BrokenPipe) {
        return 0;
    }
    terminal::say(&format!("djcane: {error}"));
    signals.exit_code().unwrap_or(if error.is_bad_input() { 2 } else { 1 })
}

/// Runs the command in `arguments`, the first of which is the program's name, and returns its exit
/// code.
pub fn main(arguments: impl IntoIterator<Item = OsString>, connect: Option<Connect>) -> u8 {
    let Arguments { command, json, quiet } = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(usage) => {
            usage.print().ok();
            return usage.exit_code() as u8;
        }
    };
    let terminal = (!quiet).then(Terminal::open);
    let progress = terminal.as_ref().map(Terminal::progress).unwrap_or_default();
    let signals = Signals::watch(&progress);
    let mut output = io::stdout();
    let context =
        Context { json, is_embedded: false, progress, connect, output: Mutex::new(&mut output) };
    let result = catch_unwind(AssertUnwindSafe(|| context.execute(command)));
    drop(terminal);
    let result = result.unwrap_or_else(|_| {
        Err(Error::failed("an internal error ended the command; finished stages are kept"))
    });
    result.map_or_else(|error| exit_code(&error, &signals), |()| 0)
}

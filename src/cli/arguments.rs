//! The commands and their flags, as plain values.

use std::num::NonZero;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::commands::{Finished, Job, Protocol, Resources, Settings, Sizes, Until};
use crate::error::{Error, Result};
use crate::generate::Synthetic;
use crate::input::Inputs;
use crate::progress::Progress;

/// Embeds and classifies the nodes of large attributed graphs inside a fixed RAM budget
#[derive(Parser)]
#[command(
    name = "djcane",
    bin_name = "djcane",
    version,
    max_term_width = 100,
    args_override_self = true
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print the result as JSON
    #[arg(long, global = true, help_heading = "Output")]
    pub json: bool,
    /// Print no progress
    #[arg(long, global = true, help_heading = "Output")]
    pub quiet: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Generate a small synthetic citation graph and run everything on it
    Demo {
        /// The folder for the graph and the run
        #[arg(long, value_name = "DIR", default_value = "djcane-demo")]
        out: PathBuf,
        #[command(flatten, next_help_heading = "Resources")]
        resources: Resources,
    },
    /// Every stage: embeddings, predictions, metrics and a report
    Run(JobFlags),
    /// Read the files, and stop
    Import(JobFlags),
    /// Write the walks, and stop
    Walk(JobFlags),
    /// Write the embeddings, and stop
    Embed(JobFlags),
    /// Memory, disk and time for each stage, and what is already done
    #[command(mut_arg("out", |out| out.required(false).default_value("djcane-run").hide_default_value(true)))]
    Plan {
        #[command(flatten)]
        job: JobFlags,
        /// The command to plan for
        #[arg(long, value_name = "COMMAND", default_value = "run", help_heading = "Plan")]
        until: Until,
        #[command(flatten, next_help_heading = "Plan")]
        counts: Counts,
    },
    /// What a finished, running or interrupted run holds
    Status {
        /// The run's folder
        dir: PathBuf,
    },
    /// Scores over repeated splits and training ratios
    Evaluate {
        #[command(flatten)]
        job: JobFlags,
        #[command(flatten, next_help_heading = "Evaluation")]
        protocol: Protocol,
    },
    #[command(flatten)]
    Update(super::update::Command),
    #[command(flatten)]
    Search(super::search::Command),
    /// Write a synthetic citation graph of any size
    #[command(mut_arg("nodes", |nodes| nodes.value_parser(count)))]
    #[command(mut_arg("edges", |edges| edges.value_parser(count)))]
    Generate {
        /// The folder to write
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        #[command(flatten)]
        graph: Synthetic,
        #[command(flatten, next_help_heading = "Resources")]
        resources: Resources,
    },
    /// For a cluster: accept finished tasks, and go on to the next round of them
    Commit {
        #[command(flatten)]
        job: JobFlags,
        /// The command to carry out
        #[arg(long, value_name = "COMMAND", default_value = "run", help_heading = "Cluster")]
        until: Until,
    },
    /// For a cluster: list the orders of the tasks that can run now
    Tasks {
        /// The run's folder
        dir: PathBuf,
    },
    /// For a cluster: run one task
    Task {
        /// An order that `commit` or `tasks` listed
        order: PathBuf,
        /// The most threads (all cores)
        #[arg(long, value_name = "N")]
        threads: Option<NonZero<usize>>,
    },
}

/// The flags of a command that writes to a run folder.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct JobFlags {
    /// A data set in a known layout
    #[arg(id = "data", value_name = "FOLDER")]
    folder: Option<PathBuf>,
    /// The run's folder; with no inputs, the run that it records continues
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// default, paper, fast, gat2vec, gat2vec-bip, gat2vec-wl, or a TOML file
    #[arg(long, value_name = "NAME|FILE")]
    pipeline: Option<PathBuf>,
    /// A Dask scheduler whose workers share the tasks (in the Python package's command)
    #[arg(long, value_name = "ADDRESS")]
    pub scheduler: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

impl JobFlags {
    /// The pipeline, or with no inputs the folder's recorded settings, overridden by the flags.
    pub fn settings(&self) -> Result<Settings> {
        let mut flags = self.settings.clone();
        flags.inputs.folder = self.folder.clone();
        let may_resume = self.pipeline.is_none() && !flags.has_inputs();
        let base = match may_resume.then(|| Job::recorded(&self.out)).transpose()?.flatten() {
            Some(job) => job.settings,
            None => Settings::pipeline(self.pipeline.as_deref().unwrap_or("default".as_ref()))?,
        };
        base.overridden_by(&flags)
    }
}

/// The flags of a command that reads a finished run.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct RunFlags {
    /// The run's folder
    dir: PathBuf,
    #[command(flatten)]
    resources: Resources,
}

impl RunFlags {
    pub fn open(&self, progress: &Progress) -> Result<Finished> {
        self.resources.tune_process()?;
        let mut run = Finished::open(&self.dir)?;
        run.resources = self.resources.clone();
        run.progress = progress.clone();
        Ok(run)
    }
}

/// The flags that plan without files.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Counts {
    /// Plan for this many nodes; --edges, --features and --labels are then counts too
    #[arg(long, value_name = "N", value_parser = count)]
    nodes: Option<usize>,
    /// A node's features that are not zero (all, up to 128)
    #[arg(long, value_name = "N", requires = "nodes")]
    values_per_node: Option<usize>,
    /// The number of classes (10)
    #[arg(long, value_name = "N", requires = "nodes")]
    classes: Option<usize>,
}

/// A count such as `1500`, `1_500`, `1.5k`, `50M` or `1.6B`.
pub fn count(text: &str) -> Result<usize, String> {
    let suffixes = [(['k', 'K'], 1e3), (['m', 'M'], 1e6), (['b', 'B'], 1e9), (['g', 'G'], 1e9)];
    let scaled =
        suffixes.iter().find_map(|(letters, scale)| Some((text.strip_suffix(letters)?, *scale)));
    let (digits, scale) = scaled.unwrap_or((text, 1.0));
    let number = digits.replace('_', "").parse::<f64>().ok().map(|number| number * scale);
    let count =
        number.filter(|number| (0.0..1e15).contains(number)).map(|number| number.round() as usize);
    count.ok_or_else(|| format!("{text:?} is not a count such as 5000 or 50M"))
}

impl Counts {
    /// The sizes that these flags and `inputs` give, if they stand for counts.
    pub fn sizes(&self, inputs: &Inputs) -> Result<Option<Sizes>> {
        let Some(nodes) = self.nodes else { return Ok(None) };
        let read = |given: &[PathBuf]| {
            given
                .last()
                .map_or(Ok(0), |text| count(&text.to_string_lossy()).map_err(Error::invalid))
        };

        Ok(Some(Sizes {
            nodes,
            edges: read(&inputs.edges)?,
            features: read(&inputs.features)?,
            labels: read(&inputs.labels)?,
            values_per_node: self.values_per_node,
            classes: self.classes,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_do_not_clash() {
        <Arguments as clap::CommandFactory>::command().debug_assert();
    }

    #[test]
    fn counts_take_suffixes() {
        assert_eq!(
            ["7", "1_500", "50M", "1.6B", "2e3"].map(count),
            [7, 1500, 50_000_000, 1_600_000_000, 2000].map(Ok)
        );
        assert!(["-1", "nan", "edges.csv", ""].map(count).iter().all(Result::is_err));
    }
}

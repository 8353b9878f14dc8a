//! The commands that find related nodes.

mod answers;
mod links;
mod topics;

use std::path::PathBuf;

use super::Context;
use super::arguments::{JobFlags, RunFlags};
use crate::commands::Queries;
use crate::commands::recommend::Recommend;
use crate::error::Result;
use crate::link::LinkProtocol;
use crate::similar::Search;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct OutputFlag {
    /// Write a table: .parquet, .csv, .tsv or .jsonl (the last three also with .gz)
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Link prediction, scored on held-out edges
    Links {
        #[command(flatten)]
        job: Box<JobFlags>,
        #[command(flatten, next_help_heading = "Evaluation")]
        protocol: LinkProtocol,
    },
    /// The nearest nodes to some nodes, or the best matches of a text
    Similar {
        #[command(flatten)]
        run: RunFlags,
        #[command(flatten)]
        queries: Queries,
        #[command(flatten, next_help_heading = "Search")]
        search: Search,
        #[command(flatten)]
        table: OutputFlag,
    },
    /// Citations that some nodes, or a manuscript, may be missing
    Recommend {
        #[command(flatten)]
        run: RunFlags,
        #[command(flatten)]
        request: Recommend,
        #[command(flatten)]
        table: OutputFlag,
    },
    /// Named clusters of the nodes, without labels
    Topics {
        #[command(flatten)]
        run: RunFlags,
        /// How many topics to find (as many as suit the nodes)
        #[arg(short, value_name = "N")]
        k: Option<usize>,
        #[command(flatten)]
        table: OutputFlag,
    },
}

impl Command {
    pub(super) fn execute(self, context: &Context) -> Result<()> {
        let progress = &context.progress;
        match self {
            Self::Links { job, protocol } => context.job(&job, |job| job.links(protocol)),
            Self::Similar { run, queries, search, table } => {
                context.similar(&run.open(progress)?, &queries, search, table.output.as_deref())
            }
            Self::Topics { run, k, table } => {
                context.print(&run.open(progress)?.topics(k, table.output.as_deref())?)
            }
            Self::Recommend { run, request, table } => {
                context.recommend(&run.open(progress)?, &request, table.output.as_deref())
            }
        }
    }
}

//! The commands that find related nodes.

mod links;
mod similar;

use super::Context;
use super::arguments::{JobFlags, RunFlags};
use crate::commands::Queries;
use crate::error::Result;
use crate::similar::Search;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Link prediction, scored on held-out edges
    Links {
        #[command(flatten)]
        job: JobFlags,
        /// The share of the edges to hold out
        #[arg(long, value_name = "SHARE", default_value_t = 0.15, help_heading = "Evaluation")]
        hold_out: f64,
    },
    /// The nearest nodes; --unlinked suggests missing citations
    // The usage that clap derives puts the ids before the folder.
    #[command(override_usage = "djcane similar [OPTIONS] <DIR> <NODE...|--nodes-from <FILE>>")]
    Similar {
        #[command(flatten)]
        run: RunFlags,
        #[command(flatten)]
        queries: Queries,
        #[command(flatten, next_help_heading = "Search")]
        search: Search,
    },
}

impl Command {
    pub(super) fn execute(self, context: &Context) -> Result<()> {
        match self {
            Self::Links { job, hold_out } => context.job(&job, |job| job.links(hold_out)),
            Self::Similar { run, queries, search } => {
                context.similar(&run.open(&context.progress)?, &queries, search)
            }
        }
    }
}

//! The commands that bring new nodes to a run, question it and ship it.

use std::path::PathBuf;

use super::Context;
use super::arguments::RunFlags;
use super::text::Text;
use crate::commands::Predicted;
use crate::error::Result;
use crate::export::Format;
use crate::input::Inputs;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Label and embed nodes that arrived after the run
    Predict {
        #[command(flatten)]
        run: RunFlags,
        /// Data sets of new nodes, oldest first
        #[arg(value_name = "FOLDER")]
        folders: Vec<PathBuf>,
        /// The file to write: Parquet, or CSV if its name ends so
        #[arg(long, value_name = "FILE", help_heading = "Output")]
        output: PathBuf,
        #[command(flatten, next_help_heading = "Inputs")]
        inputs: Inputs,
    },
    /// Write the vectors, predictions or walks for another tool
    Export {
        #[command(flatten)]
        run: RunFlags,
        /// What to write
        #[arg(long, help_heading = "Output")]
        format: Format,
        /// The file to write
        #[arg(long, value_name = "FILE", help_heading = "Output")]
        output: PathBuf,
        /// List each node's K likeliest classes, a row each
        #[arg(long, value_name = "K", help_heading = "Output")]
        top: Option<usize>,
    },
}

impl Command {
    pub(super) fn execute(self, context: &Context) -> Result<()> {
        match self {
            Self::Export { run, format, output, top } => {
                context.print(&run.open(&context.progress)?.export_top(format, &output, top)?)
            }
            Self::Predict { run, folders, output, inputs } => context
                .print(&run.open(&context.progress)?.predict(&folders, &inputs, Some(&output))?),
        }
    }
}

impl Text for Predicted {
    fn text(&self) -> String {
        let Self { nodes, known_nodes, nodes_without_evidence, .. } = self;
        format!(
            "scored {nodes} nodes: {known_nodes} were in the run, and {nodes_without_evidence} have no known content or link\n"
        )
    }
}

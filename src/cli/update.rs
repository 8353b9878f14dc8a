//! The commands that bring new nodes to a run, question it and ship it.

use std::path::PathBuf;

use bytesize::ByteSize;

use super::Context;
use super::arguments::RunFlags;
use super::text::{Text, lines};
use crate::commands::Predicted;
use crate::commands::explain::{Explanation, LikelyClass};
use crate::commands::pack::Packed;
use crate::commands::update::Updated;
use crate::error::Result;
use crate::export::Format;
use crate::input::{Inputs, Reading};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Label and embed nodes that arrived after the run
    Predict {
        #[command(flatten)]
        run: RunFlags,
        /// Data sets of new nodes, oldest first
        #[arg(value_name = "FOLDER")]
        folders: Vec<PathBuf>,
        /// The table to write: .parquet, .csv, .tsv or .jsonl; the last three also with .gz
        #[arg(long, value_name = "FILE", help_heading = "Output")]
        output: PathBuf,
        /// List each node's K likeliest classes, a row each
        #[arg(long, value_name = "K", help_heading = "Output")]
        top: Option<usize>,
        #[command(flatten, next_help_heading = "Inputs")]
        inputs: Inputs,
    },
    /// Fold new nodes, edges, content and labels into a finished run
    Update {
        #[command(flatten)]
        run: RunFlags,
        /// Data sets of what is new, oldest first
        #[arg(value_name = "FOLDER")]
        folders: Vec<PathBuf>,
        #[command(flatten, next_help_heading = "Inputs")]
        inputs: Inputs,
    },
    /// Say why a node has its label
    Explain {
        #[command(flatten)]
        run: RunFlags,
        /// The node's id
        node: String,
    },
    /// Write a small copy of a run that still predicts, searches and exports
    Pack {
        #[command(flatten)]
        run: RunFlags,
        /// The folder to make
        #[arg(long, value_name = "DIR", help_heading = "Output")]
        output: PathBuf,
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
        let open = |run: RunFlags| run.open(&context.progress);
        match self {
            Self::Predict { run, folders, output, top, inputs } => {
                context.print(&open(run)?.predict_top(&folders, &inputs, Some(&output), top)?)
            }
            Self::Update { run, folders, inputs } => {
                context.print(&open(run)?.update(&folders, &inputs)?)
            }
            Self::Explain { run, node } => context.print(&open(run)?.explain(&node)?),
            Self::Pack { run, output } => context.print(&open(run)?.pack(&output)?),
            Self::Export { run, format, output, top } => {
                context.print(&open(run)?.export_top(format, &output, top)?)
            }
        }
    }
}

/// A line for each of the first files, on how it was read.
fn readings(files: &[Reading]) -> Vec<String> {
    const LISTED: usize = 12;
    let line = |Reading { file, how, .. }: &Reading| format!("read {file}: {how}");
    let more = (files.len() > LISTED).then(|| format!("  and {} more", files.len() - LISTED));
    files.iter().take(LISTED).map(line).chain(more).collect()
}

impl Text for Predicted {
    fn text(&self) -> String {
        let Self { nodes, known_nodes, nodes_without_evidence, .. } = self;
        let mut said = readings(&self.files);
        said.push(format!(
            "scored {nodes} nodes: {known_nodes} were in the run, and {nodes_without_evidence} have \
             no known content or link"
        ));
        said.extend(self.scores.iter().map(|scores| {
            let [micro, macro_] = [scores.micro_f1, scores.macro_f1].map(|score| 100.0 * score);
            format!("micro-F1 {micro:.1}, macro-F1 {macro_:.1} on {} labelled nodes", scores.nodes)
        }));
        lines(said)
    }
}

impl Text for Updated {
    fn text(&self) -> String {
        let Self { nodes, new_nodes, new_edges, new_content, new_labels, corrected_labels, .. } =
            self;
        let mut said = readings(&self.files);
        said.push(if self.changed {
            format!(
                "added {new_nodes} nodes, {new_edges} edges, content for {new_content} nodes and \
                 {new_labels} labels; corrected {corrected_labels} labels; the run has {nodes} nodes"
            )
        } else {
            "the run already has all of this, and is as it was".into()
        });
        said.extend((self.held_out_labels > 0).then(|| {
            format!(
                "{} labels are held out; a --split that marks their nodes train lets them train",
                self.held_out_labels
            )
        }));
        said.extend(self.refitted.then(|| "the classifier was fitted again".into()));
        let drift = &self.drift;
        let [nodes, edges, content] =
            [drift.nodes, drift.edges, drift.unknown_content].map(|share| 100.0 * share);
        said.push(format!(
            "{nodes:.0}% of the nodes and {edges:.0}% of the edges came in updates; \
             {content:.0}% of this content is unknown to the run"
        ));
        said.extend(drift.needs_fresh_run.then(|| {
            "the graph has drifted: a fresh run on all the files, in a new folder, is worth its time".into()
        }));
        lines(said)
    }
}

impl Text for Explanation {
    fn text(&self) -> String {
        let likely = |LikelyClass { label, probability }: &LikelyClass| {
            format!("{label} {:.1}%", 100.0 * probability)
        };
        let titled = |node: &str, title: &Option<String>| match title {
            Some(title) => format!("{node}: {title}"),
            None => node.into(),
        };
        let mut said = vec![titled(&self.node, &self.title)];
        said.push(format!(
            "predicted: {}",
            Vec::from_iter(self.classes.iter().map(likely)).join(", ")
        ));
        if !self.given_labels.is_empty() {
            said.push(format!("trained as: {}", self.given_labels.join(", ")));
        }
        let label = &self.classes[0].label;
        for source in &self.sources {
            said.push(format!(
                "{} alone: {}; without it, {label} changes by {:+.1} points",
                source.source,
                likely(&source.alone),
                -100.0 * source.effect
            ));
        }
        let counts = self.neighbour_labels.iter().map(|it| format!("{} {}", it.nodes, it.label));
        let counts = Vec::from_iter(counts).join(", ");
        let counts = if counts.is_empty() { "none" } else { &counts };
        said.push(format!("{} neighbours; labelled: {counts}", self.degree));
        for other in &self.neighbours {
            said.push(format!(
                "  [{}] {}",
                other.labels.join(", "),
                titled(&other.node, &other.title)
            ));
        }
        if !self.terms.is_empty() {
            said.push(format!("the points that {label} loses without each word or feature:"));
            said.extend(
                self.terms.iter().map(|it| format!("  {:5.1}  {}", 100.0 * it.effect, it.term)),
            );
        }
        lines(said)
    }
}

impl Text for Packed {
    fn text(&self) -> String {
        lines([format!("{} holds the run in {}", self.output.display(), ByteSize(self.bytes))])
    }
}

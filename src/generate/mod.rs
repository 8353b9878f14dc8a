//! Synthetic citation graphs of any size, written as CSV files or in OGB's layout.

mod csv;
mod graph_file;
mod model;
mod ogb;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::Path;
use std::time::Instant;

use self::model::Model;
use crate::error::{AtPath, Error, Result};
use crate::progress::Progress;
use crate::storage::file::folder_of;
use crate::storage::fresh::Fresh;

/// One paper's references must fit a thread's scratch.
const MOST_EDGES_PER_NODE: usize = 5000;
/// The most dense features. One paper's must fit a thread's scratch too.
const MOST_DENSE_FEATURES: usize = 1 << 16;

/// The files that a graph is written as.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Layout {
    /// edges.csv, labels.csv, and words in features.csv
    #[default]
    Csv,
    /// As ogbn-papers100M: NumPy archives with dense float16 features, and a split by year
    Ogb,
}

/// What a synthetic citation graph is like.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Synthetic {
    /// The number of papers.
    #[arg(long, value_name = "N")]
    pub nodes: usize,
    /// The number of citations.
    #[arg(long, value_name = "M")]
    pub edges: usize,
    /// The number of topics.
    #[arg(long, value_name = "N", default_value_t = Self::default().classes)]
    pub classes: usize,
    /// The size of the vocabulary, or of the dense features; 0 for no features.
    #[arg(long, value_name = "N", default_value_t = Self::default().features)]
    pub features: usize,
    /// The share of papers whose topic is given.
    #[arg(long, value_name = "SHARE", default_value_t = Self::default().labelled)]
    pub labelled: f64,
    /// The same seed gives the same files.
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Also write each paper's words as a title, in text.csv.
    #[arg(long)]
    pub titles: bool,
    /// The files to write.
    #[arg(long, value_enum, default_value_t)]
    pub layout: Layout,
}

impl Default for Synthetic {
    fn default() -> Self {
        Self {
            nodes: 5000,
            edges: 25_000,
            classes: 10,
            features: 1000,
            labelled: 0.2,
            seed: 0,
            titles: false,
            layout: Layout::Csv,
        }
    }
}

impl Synthetic {
    fn check(&self) -> Result<()> {
        let pairs = self.nodes.saturating_mul(self.nodes.saturating_sub(1)) / 2;
        let most = pairs.min(self.nodes.saturating_mul(MOST_EDGES_PER_NODE));
        let fault = if !(2..u32::MAX as usize).contains(&self.nodes) {
            format!("`nodes` must be from 2 to {}", u32::MAX - 1)
        } else if self.edges > most {
            format!("`edges` can be {most} at most for {} nodes", self.nodes)
        } else if !(1..=self.nodes).contains(&self.classes) {
            "`classes` must be from 1 to the number of nodes".into()
        } else if self.features > u32::MAX as usize {
            format!("`features` can be {} at most", u32::MAX)
        } else if !(0.0..=1.0).contains(&self.labelled) {
            "`labelled` must be a share from 0 to 1".into()
        } else if self.titles && self.features == 0 {
            "`titles` needs a vocabulary: set `features` above 0".into()
        } else if self.layout == Layout::Ogb && (self.titles || self.features > MOST_DENSE_FEATURES)
        {
            format!("`layout` ogb has no `titles`, and {MOST_DENSE_FEATURES} `features` at most")
        } else {
            return Ok(());
        };
        Err(Error::Invalid(fault))
    }

    /// Writes the graph's files into `folder`, leaving out any that would be empty. It writes none
    /// if one of them exists with other content.
    pub fn write(&self, folder: &Path, progress: &Progress) -> Result<()> {
        self.check()?;
        let started = Instant::now();
        let model = Model::new(self);
        let mut files = Vec::new();
        for graph_file in
            if self.layout == Layout::Ogb { ogb::files(self) } else { csv::files(self) }
        {
            let path = folder.join(graph_file.name);
            fs::create_dir_all(folder_of(&path)).at(folder)?;
            files.push((Fresh::create(&path)?, graph_file));
        }
        // Files that are in the way come first, so that a refusal is quick.
        files.sort_by_key(|(file, _)| matches!(file, Fresh::New(_)));
        for (file, graph_file) in &mut files {
            progress.start(
                &format!("generate {}", graph_file.name),
                (graph_file.passes * self.nodes) as u64,
            );
            (graph_file.write)(&model, file, progress)?;
        }
        Fresh::commit_all(files.into_iter().map(|(file, _)| file).collect())?;
        progress.finish("generate", started.elapsed().as_secs_f64());
        Ok(())
    }
}

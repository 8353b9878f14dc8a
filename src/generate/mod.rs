//! Synthetic citation graphs of any size, written as CSV files.

mod model;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::Path;

use self::model::{Model, WORDS, push_word};
use crate::error::{AtPath, Error, Result};
use crate::parallel::map_in_order;
use crate::progress::Progress;
use crate::storage::fresh::Fresh;

/// One paper's references must fit a thread's scratch.
const MOST_EDGES_PER_NODE: usize = 5000;
/// The lines that a thread writes at a time.
const TILE_LINES: usize = 8192;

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
    /// The size of the vocabulary; 0 for no features.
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
}

impl Default for Synthetic {
    fn default() -> Self {
        let (nodes, edges, classes, features) = (5000, 25_000, 10, 1000);
        Self { nodes, edges, classes, features, labelled: 0.2, seed: 0, titles: false }
    }
}

/// One file of the graph.
struct Table {
    name: &'static str,
    header: &'static str,
    lines_per_node: usize,
    push_lines: fn(&Model, usize, &mut Vec<u8>),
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
        } else {
            return Ok(());
        };
        Err(Error::Invalid(fault))
    }

    fn tables(&self) -> Vec<Table> {
        let table = |wanted: bool, name, header, lines_per_node, push_lines| {
            wanted.then_some(Table { name, header, lines_per_node, push_lines })
        };
        let references = self.edges.div_ceil(self.nodes);
        let tables = [
            table(self.edges > 0, "edges.csv", "source,target\n", references, push_edges),
            table(self.features > 0, "features.csv", "node,feature,value\n", WORDS, push_features),
            table(self.labelled > 0.0, "labels.csv", "node,label,year\n", 1, push_label),
            table(self.titles, "text.csv", "node,text\n", WORDS, push_title),
        ];
        tables.into_iter().flatten().collect()
    }

    /// Writes edges.csv, features.csv, labels.csv and perhaps text.csv into `folder`, leaving out
    /// any that would be empty. It writes none if one of them exists with other content.
    pub fn write(&self, folder: &Path, progress: &Progress) -> Result<()> {
        self.check()?;
        fs::create_dir_all(folder).at(folder)?;
        let (model, started) = (Model::new(self), std::time::Instant::now());
        let begin = |table: Table| Ok((Fresh::create(&folder.join(table.name))?, table));
        let mut files = self.tables().into_iter().map(begin).collect::<Result<Vec<_>>>()?;
        // Files that are in the way come first, so that a refusal is quick.
        files.sort_by_key(|(file, _)| matches!(file, Fresh::New(_)));
        let lines: usize = files.iter().map(|(_, table)| table.lines_per_node).sum();
        progress.start("generate", (lines * self.nodes) as u64);
        for (file, table) in &mut files {
            file.put(table.header.as_bytes())?;
            let tile = |nodes: std::ops::Range<usize>| {
                progress.advance((nodes.len() * table.lines_per_node) as u64)?;
                let mut text = Vec::new();
                nodes.for_each(|node| (table.push_lines)(&model, node, &mut text));
                Ok(text)
            };
            map_in_order(0..self.nodes, TILE_LINES / table.lines_per_node, tile, |text| {
                file.put(&text)
            })?;
        }
        Fresh::commit_all(files.into_iter().map(|(file, _)| file).collect())?;
        progress.finish("generate", started.elapsed().as_secs_f64());
        Ok(())
    }
}

fn push_number(text: &mut Vec<u8>, before: &str, number: usize, after: u8) {
    text.extend_from_slice(before.as_bytes());
    text.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    text.push(after);
}

fn push_edges(model: &Model, node: usize, text: &mut Vec<u8>) {
    let id = model.id(node);
    for cited in model.references(node) {
        push_number(text, "P", id, b',');
        push_number(text, "P", model.id(cited), b'\n');
    }
}

fn push_features(model: &Model, node: usize, text: &mut Vec<u8>) {
    let (id, mut words) = (model.id(node), model.words(node));
    words.sort_unstable();
    for repeats in words.chunk_by(usize::eq) {
        push_number(text, "P", id, b',');
        push_word(text, repeats[0]);
        push_number(text, ",", repeats.len(), b'\n');
    }
}

fn push_label(model: &Model, node: usize, text: &mut Vec<u8>) {
    if model.is_labelled(node) {
        push_number(text, "P", model.id(node), b',');
        push_number(text, "topic-", model.topic(node), b',');
        push_number(text, "", model.year(node), b'\n');
    }
}

fn push_title(model: &Model, node: usize, text: &mut Vec<u8>) {
    push_number(text, "P", model.id(node), b',');
    let start = text.len();
    for (place, word) in model.words(node).into_iter().enumerate() {
        push_word(text, word);
        text.push(if place + 1 < WORDS { b' ' } else { b'\n' });
    }
    text[start].make_ascii_uppercase();
}

//! Turns the files that users bring into one stream of [`Record`]s.
//!
//! A [`Dataset`] decides which files hold each [`Table`] and in what format. Each format is an
//! adapter that hands values to a `Job`, which checks them. Numbering, joining and merging are
//! left to the importer.

mod bookmark;
mod dataset;
mod folder;
mod job;
mod json;
mod layout;
mod limits;
mod matrix;
mod opener;
mod options;
mod paths;
mod source;
mod table;
#[cfg(test)]
mod tests;
mod text;

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use bookmark::{Bookmark, Sink};
pub use dataset::Dataset;
pub use options::{Content, EdgeFormat, Inputs};
pub(crate) use text::find_each;

use crate::budget::MIB;
use crate::error::Result;

/// One of the things that a data set can say about its nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    /// Source, target and weight, which is 1 if none is given. Loops and zeros are passed on.
    Edges,
    /// Node, feature name and a finite value other than zero.
    Features,
    /// Node and its text.
    Text,
    /// Node and one of its labels.
    Labels,
    /// Node and `train`, `val` or `test`.
    Split,
    /// Node, the word `year`, and the year as the value.
    Years,
}

impl Table {
    /// Every table.
    pub const ALL: [Self; 6] =
        [Self::Edges, Self::Features, Self::Text, Self::Labels, Self::Split, Self::Years];

    /// The name of its flag, and of its file in a folder.
    pub fn name(self) -> &'static str {
        ["edges", "features", "text", "labels", "split", "years"][self as usize]
    }
}

/// One fact about a node. Each [`Table`] says what the fields mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record<'a> {
    /// The node's id, never empty.
    pub node: &'a str,
    /// Empty if the record only says that the node exists; other records may still describe it.
    pub key: &'a str,
    /// The weight, feature value or year; otherwise 1.
    pub value: f32,
    /// Where there is no key, what may be known of the node's whole row.
    pub note: Option<RowNote>,
}

/// What a row of content says as a whole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RowNote {
    /// The node was given features, which may all be zero.
    Zeros,
    /// A row held a text of the node.
    Text {
        /// A hash of the text.
        digest: u32,
    },
    /// A row held all that the node has in some columns.
    Features {
        /// A hash of the columns' names.
        columns: u32,
        /// A hash of the values.
        digest: u32,
    },
}

/// An error that is kept until something depends on it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Fault {
    /// `FILE` or `FILE:LINE`.
    pub place: String,
    /// What is wrong there.
    pub message: String,
}

/// How one file was read.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Reading {
    /// The file, as the user named it.
    pub file: String,
    /// The format, delimiter, header and columns used.
    pub how: String,
    /// The records found, not counting those that only declare a node.
    pub records: u64,
    /// Whether edge weights came from the file.
    pub weighted: bool,
    /// What the user may not expect, such as an unused column.
    pub notices: Vec<String>,
    /// The first year that could not be read, which fails only a split by year.
    #[serde(default)]
    pub fault: Option<Fault>,
}

/// Visits the id on each line that is not blank, with the line's number.
pub fn visit_ids(path: &Path, visit: impl FnMut(&str, u64) -> Result<()>) -> Result<()> {
    let opener = opener::Opener { encoding: None, working: 16 * MIB, parts: 1, held: &0.into() };
    text::Blocks::open(path, opener)?.for_each_line(visit)
}

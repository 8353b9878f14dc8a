//! What the readers give: records, and an account of how each file was read.

use std::hash::BuildHasher;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::data::dense::MOST_COLUMNS;
use crate::input::limits::NAME_BYTES;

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

/// The features of which each row of a wide table or a matrix has a value.
#[derive(Debug)]
pub struct FeatureNames {
    names: Vec<String>,
    hashes: Vec<u64>,
}

impl FeatureNames {
    /// Narrower rows gain nothing by staying whole.
    pub const FEWEST: usize = 4;

    /// None if such rows must be passed on value by value.
    pub(super) fn new(names: impl ExactSizeIterator<Item = String>) -> Option<Self> {
        let is_in_range = (Self::FEWEST..=MOST_COLUMNS).contains(&names.len());
        let names: Vec<_> = is_in_range.then_some(names)?.collect();
        // Names that sort before any letter or digit are taken for words.
        let is_plain = |name: &String| name.as_str() >= "!" && name.len() <= NAME_BYTES;
        let hashes = names.iter().map(|name| name_hash(name)).collect();
        names.iter().all(is_plain).then_some(Self { names, hashes })
    }

    /// The names, in the order of the values.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// A record for each of the `values` that is not zero.
    pub fn records<'a>(
        &'a self,
        node: &'a str,
        values: &'a [f32],
    ) -> impl Iterator<Item = Record<'a>> {
        let filled = self.names.iter().zip(values).filter(|&(_, &value)| value != 0.0);
        filled.map(move |(key, &value)| Record { node, key, value, note: None })
    }

    /// The digest of a row.
    pub(super) fn digest(&self, values: &[f32]) -> RowDigest {
        let hashed = self.hashes.iter().zip(values);
        hashed.fold(RowDigest::default(), |digest, (&hash, &value)| digest.with(hash, value))
    }
}

pub(super) fn name_hash(name: &str) -> u64 {
    foldhash::quality::FixedState::default().hash_one(name) | 1
}

/// A hash of the features in a row, whatever their order, to which zeros add nothing.
#[derive(Clone, Copy, Default)]
pub(super) struct RowDigest(u64);

impl RowDigest {
    #[inline]
    pub fn with(self, name_hash: u64, value: f32) -> Self {
        // Adding zero takes the sign from a negative zero.
        Self(self.0.wrapping_add(name_hash.wrapping_mul((value + 0.0).to_bits().into())))
    }

    pub fn note(self, columns: u32) -> RowNote {
        RowNote::Features { columns, digest: (self.0 >> 32) as u32 }
    }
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

/// How one file was read, or several that are alike.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Reading {
    /// The file, as the user named it.
    pub file: String,
    /// The files after it that were read in the same way, and are counted with it.
    #[serde(default)]
    pub more_files: u64,
    /// The format, delimiter, header and columns used.
    pub how: String,
    /// The records found, not counting those that only declare a node.
    pub records: u64,
    /// Whether edge weights came from the file.
    pub weighted: bool,
    /// What the user may not expect, such as an unused column.
    pub notices: Vec<String>,
    /// What was read and not kept.
    #[serde(default)]
    pub left_out: LeftOut,
    /// The first year that could not be read, which fails only a split by year.
    #[serde(default)]
    pub fault: Option<Fault>,
}

impl Reading {
    /// The files, as a message names them.
    pub fn files(&self) -> String {
        match self.more_files {
            0 => self.file.clone(),
            more => format!("{} and {more} more", self.file),
        }
    }

    /// Counts another file with this one.
    pub(super) fn absorb(&mut self, other: Self) {
        self.more_files += 1 + other.more_files;
        self.add(other);
    }

    /// Adds what another part of the files held.
    pub(super) fn add(&mut self, other: Self) {
        self.records += other.records;
        self.weighted |= other.weighted;
        self.left_out.add(other.left_out);
        self.fault = self.fault.take().or(other.fault);
    }
}

/// Counts of what was read and not kept.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct LeftOut {
    /// Records of OpenAlex works that a newer one replaces.
    pub older_copies: u64,
    /// Records of works that OpenAlex lists as deleted.
    pub deleted_works: u64,
    /// Citations of papers that have no record.
    pub outside_citations: u64,
    /// Edges whose target is empty or null.
    pub empty_targets: u64,
    /// Labels that stand for no label, such as `N/A`.
    pub missing_labels: u64,
}

impl LeftOut {
    /// Adds the counts of another file.
    pub fn add(&mut self, other: Self) {
        self.older_copies += other.older_copies;
        self.deleted_works += other.deleted_works;
        self.outside_citations += other.outside_citations;
        self.empty_targets += other.empty_targets;
        self.missing_labels += other.missing_labels;
    }

    /// A line for each count that is not zero.
    pub fn notices(self) -> impl Iterator<Item = String> {
        let lines = [
            ("skipped", self.older_copies, "older copies of works"),
            ("skipped", self.deleted_works, "works that OpenAlex lists as deleted"),
            (
                "dropped",
                self.outside_citations,
                "citations of papers that have no record; `keep-cited` keeps them",
            ),
            ("found", self.empty_targets, "empty targets, which make no edge"),
            (
                "read",
                self.missing_labels,
                "labels such as NA, None or -1 as no label; `keep-label` makes one a class",
            ),
        ];
        let counted = lines.into_iter().filter(|&(_, count, _)| count > 0);
        counted.map(|(verb, count, what)| format!("{verb} {count} {what}"))
    }
}

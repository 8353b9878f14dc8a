//! Which files to read, and how.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::data::ids::Ids;
use crate::error::Result;
use crate::input::record::Table;

/// The user's files, and what can't be told from their content.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[command(about = None, long_about = None)]
pub struct Inputs {
    /// A data set: a folder or zip file in a known layout, one table of papers, or GraphML
    #[arg(skip)]
    pub folder: Option<PathBuf>,
    /// Edges: a file, folder or glob; may be repeated
    #[arg(long, value_name = "FILE")]
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "OneOrMore")]
    pub edges: Vec<PathBuf>,
    /// Node features: long, wide, a list column or a matrix
    #[arg(long, value_name = "FILE")]
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "OneOrMore")]
    pub features: Vec<PathBuf>,
    /// Node text: an id and one or more text columns
    #[arg(long, value_name = "FILE")]
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "OneOrMore")]
    pub text: Vec<PathBuf>,
    /// Node labels
    #[arg(long, value_name = "FILE")]
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "OneOrMore")]
    pub labels: Vec<PathBuf>,
    /// Each node's part: train, val or test
    #[arg(long, value_name = "FILE")]
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "OneOrMore")]
    pub split: Vec<PathBuf>,
    /// Each node's year, unless the labels or text have a year column
    #[arg(long, value_name = "FILE")]
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "OneOrMore")]
    pub years: Vec<PathBuf>,
    /// The ids of a matrix's rows, one a line
    #[arg(long, value_name = "FILE")]
    pub ids: Option<PathBuf>,
    /// Keep the direction of edges
    #[arg(long)]
    pub directed: bool,
    /// Take weights from an unnamed third column or a matrix's values
    #[arg(long)]
    pub weighted: bool,
    /// Let a node have several labels, also as "a,b" in one cell
    #[arg(long)]
    pub multi_label: bool,
    /// Keep citations of papers that have no record of their own
    #[arg(long)]
    pub keep_cited: bool,
    /// A label that is a class though it looks like none, such as None or -1; may be repeated
    #[arg(long, value_name = "LABEL", allow_negative_numbers = true)]
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "OneOrMore")]
    pub keep_label: Vec<String>,
    /// A label that marks an unlabelled node, such as unknown; may be repeated
    #[arg(long, value_name = "LABEL", allow_negative_numbers = true)]
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "OneOrMore")]
    pub missing_label: Vec<String>,
    /// The encoding of text files, such as windows-1252 (UTF-8 unless given)
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
    /// Force a header row, or none with --header=false
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    pub header: Option<bool>,
    /// The format of the edge files, where their names don't tell
    #[arg(long, value_name = "FORMAT")]
    pub edge_format: Option<EdgeFormat>,
    /// The column of an edge's source, by name or number from 1
    #[arg(long, value_name = "COLUMN")]
    pub source_column: Option<String>,
    /// The column of an edge's target
    #[arg(long, value_name = "COLUMN")]
    pub target_column: Option<String>,
    /// The column of an edge's weight
    #[arg(long, value_name = "COLUMN")]
    pub weight_column: Option<String>,
    /// The column of node ids
    #[arg(long, value_name = "COLUMN")]
    pub id_column: Option<String>,
    /// The column of labels; for OpenAlex: topic, subfield, field or domain
    #[arg(long, value_name = "COLUMN")]
    pub label_column: Option<String>,
    /// The column of years
    #[arg(long, value_name = "COLUMN")]
    pub year_column: Option<String>,
    /// A column of text; may be repeated
    #[arg(long, value_name = "COLUMN")]
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "OneOrMore")]
    pub text_column: Vec<String>,
    /// What is read of a folder that has both features and text, unless a flag says
    #[arg(skip)]
    #[serde(skip)]
    pub folder_content: Content,
    /// The nodes of the run that these files add to; none if they are a data set of their own
    #[arg(skip)]
    #[serde(skip)]
    pub known_nodes: Ids,
}

/// The tables that give the nodes their content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Content {
    /// The features.
    #[default]
    Features,
    /// The words of the text.
    Text,
    /// Both.
    Both,
}

/// One text, or a list of them.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum OneOrMore {
    One(String),
    More(Vec<String>),
}

fn one_or_more<'de, D: Deserializer<'de>, T: From<String>>(from: D) -> Result<Vec<T>, D::Error> {
    Ok(match OneOrMore::deserialize(from)? {
        OneOrMore::One(text) => vec![text.into()],
        OneOrMore::More(texts) => texts.into_iter().map(T::from).collect(),
    })
}

/// How a text file lists edges.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum EdgeFormat {
    /// One edge a row
    Edgelist,
    /// A node, then its neighbours
    Adjlist,
}

impl Inputs {
    /// Whether the files add to a run, so that they may lack its labels and share none of its ids.
    pub fn is_batch(&self) -> bool {
        self.known_nodes.count() > 0
    }

    /// Whether the user asked for years, so that one which can't be read is an error.
    pub fn requires_years(&self) -> bool {
        !self.years.is_empty() || self.year_column.is_some()
    }

    /// The paths given for `table`.
    pub(super) fn paths(&self, table: Table) -> &[PathBuf] {
        [&self.edges, &self.features, &self.text, &self.labels, &self.split, &self.years]
            [table as usize]
    }

    /// Every path that a flag gives.
    pub(super) fn all_paths(&self) -> impl Iterator<Item = &PathBuf> {
        Table::ALL.into_iter().flat_map(|table| self.paths(table)).chain(&self.ids)
    }

    /// The options that can change the records of `table`.
    pub(super) fn describe(&self, table: Table) -> String {
        let (id, label) = (&self.id_column, &self.label_column);
        let own = match table {
            Table::Edges => {
                let columns = [&self.source_column, &self.target_column, &self.weight_column];
                format!("{:?}", (columns, self.directed, self.weighted, self.keep_cited))
            }
            Table::Features => format!("{:?}", (id, label)),
            Table::Text => format!("{:?}", (id, label, &self.text_column)),
            Table::Labels => format!(
                "{:?}",
                (id, label, self.multi_label, &self.keep_label, &self.missing_label)
            ),
            Table::Split => format!("{id:?}"),
            Table::Years => format!("{:?}", (id, &self.year_column, self.requires_years())),
        };
        format!("{own} {:?} {:?}", self.encoding, self.header)
    }
}

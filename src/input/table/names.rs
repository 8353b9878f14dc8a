//! The usual names of columns, in lower case without punctuation, the likeliest first.

use super::Head;
use crate::input::{Inputs, Table};

type List = &'static [&'static str];

#[rustfmt::skip]
pub const SOURCES: List = &[
    "source", "src", "from", "citing", "startid", "sourceid", "srcid", "fromid", "citingid",
    "citingpaper", "citingpaperid", "fromnodeid", "sourcenode", "fromnode", "id1", "node1",
];
#[rustfmt::skip]
pub const TARGETS: List = &[
    "target", "dst", "to", "cited", "endid", "targetid", "dstid", "toid", "citedid", "citedpaper",
    "citedpaperid", "tonodeid", "targetnode", "tonode", "id2", "node2", "dest", "destination",
];
pub const WEIGHTS: List = &["weight", "weights", "edgeweight"];
/// Names that mean an id wherever they stand. In MUSAE's Twitch tables, edges use `new_id`.
pub const SURE_IDS: List = &["newid", "node", "nodeid", "id", "paperid", "vertexid", "docid"];
/// Names that mean an id in the first column, but could be a word or a property elsewhere.
const LIKELY_IDS: List = &["paper", "vertex", "name", "doi", "pmid", "key", "index", "user"];
pub const FEATURES: List = &["feature", "featureid", "attribute", "word", "term", "token"];
pub const VALUES: List = &["value", "values", "val", "weight", "count", "tfidf"];
pub const VECTORS: List = &["features", "vector", "embedding", "embeddings"];
const TEXTS: List = &["text", "title", "abstract", "body", "content", "description", "summary"];
#[rustfmt::skip]
pub const LABELS: List = &[
    "label", "labels", "class", "classes", "classlabel", "category", "target", "y", "subject",
    "topic", "group", "community", "pagetype", "mltarget", "mature",
];
pub const SPLITS: List = &["split", "set", "part", "partition", "subset"];
pub const YEARS: List = &["year", "publicationyear", "pubyear", "nodeyear"];

/// A name without case, punctuation or Neo4j's annotations (`:START_ID(Paper)`, `weight:float`).
fn plain(name: &str) -> String {
    let name = name.split('(').next().unwrap_or_default().to_lowercase();
    let name = match name.split_once(':') {
        Some((_, role @ ("id" | "start_id" | "end_id"))) | Some(("", role)) => role,
        Some((name, "int" | "long" | "float" | "double" | "string" | "string[]" | "float[]")) => {
            name
        }
        _ => &name,
    };
    name.chars().filter(|letter| letter.is_alphanumeric()).collect()
}

/// Whether the name is on the list.
pub fn is_among(name: &str, list: List) -> bool {
    list.contains(&plain(name).as_str())
}

/// The column with the likeliest name. Neo4j's `:LABEL` loses to a property of the same name.
pub fn find(names: &[String], list: List) -> Option<usize> {
    let rank = |name: &String| {
        let plain = plain(name);
        Some((name.starts_with(":L"), list.iter().position(|usual| *usual == plain)?))
    };
    let ranked = names.iter().enumerate().filter_map(|(column, name)| Some((rank(name)?, column)));
    ranked.min().map(|(_, column)| column)
}

/// The column that a flag names, or numbers from 1.
pub fn flagged(head: &Head, flag: &str) -> Option<usize> {
    let exact = head.names.iter().position(|name| name == flag);
    let any_case = || head.names.iter().position(|name| name.eq_ignore_ascii_case(flag));
    let numbered = || flag.parse::<usize>().ok()?.checked_sub(1).filter(|&at| at < head.width);
    exact.or_else(any_case).or_else(numbered)
}

/// Whether the name is what pandas or R gives to the index of a data frame.
pub fn is_index(name: &str) -> bool {
    matches!(name, "" | "Unnamed: 0" | "__index_level_0__")
}

/// Whether the name, in a first column, means the node's id.
pub fn is_id(name: &str) -> bool {
    is_among(name, SURE_IDS) || is_among(name, LIKELY_IDS)
}

/// The names to expect in the header of one table.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub table: Table,
    pub inputs: &'a Inputs,
}

impl<'a> Names<'a> {
    /// The usual names of the column that holds what the table says about a node.
    pub fn usual_values(self) -> List {
        [TARGETS, FEATURES, TEXTS, LABELS, SPLITS, YEARS][self.table as usize]
    }

    /// The user's names for that column.
    pub fn value_flags(self) -> &'a [String] {
        match self.table {
            Table::Edges => self.inputs.target_column.as_slice(),
            Table::Text => &self.inputs.text_column,
            Table::Labels => self.inputs.label_column.as_slice(),
            Table::Years => self.inputs.year_column.as_slice(),
            Table::Features | Table::Split => &[],
        }
    }

    pub fn is_value(self, name: &str) -> bool {
        match self.value_flags() {
            [] => is_among(name, self.usual_values()),
            flags => is_flag(name, flags),
        }
    }

    /// Whether these cells are a header by their words alone.
    pub fn is_header(self, cells: &[String]) -> bool {
        let [first, _, others @ ..] = cells else { return false };
        let any = |test: &dyn Fn(&str) -> bool| cells.iter().any(|cell| test(cell));
        if any(&|cell| is_flag(cell, self.value_flags())) {
            return true;
        }
        let has_value = any(&|cell| is_among(cell, self.usual_values()));
        if self.table == Table::Edges {
            let flags = [&self.inputs.source_column, &self.inputs.weight_column];
            return (has_value && any(&|cell| is_among(cell, SOURCES)))
                || others.iter().any(|cell| is_among(cell, WEIGHTS))
                || flags.iter().any(|flag| any(&|cell| is_flag(cell, flag.as_slice())));
        }
        let has_id = any(&|cell| is_among(cell, SURE_IDS));
        let could_be_an_id = first.contains(|letter: char| letter.is_ascii_digit());
        is_id(first)
            || any(&|cell| is_flag(cell, self.inputs.id_column.as_slice()))
            || (has_value && (has_id || !could_be_an_id))
    }
}

/// Whether one of the flags gives this name; a number gives a position instead.
fn is_flag(name: &str, flags: &[String]) -> bool {
    flags.iter().any(|flag| flag.eq_ignore_ascii_case(name) && flag.parse::<usize>().is_err())
}

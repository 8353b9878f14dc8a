//! The usual names of columns, in lower case without punctuation, the likeliest first.

pub type List = &'static [&'static str];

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
/// Columns that hold all the targets of a node.
pub const NEIGHBOURS: List =
    &["targets", "neighbours", "neighbors", "references", "cites", "refs", "referenceids"];
/// Words in which the names of an edge's ends may differ, as in `citing_doi` and `cited_doi`.
#[rustfmt::skip]
const ENDS: [(&str, &str); 7] = [
    ("source", "target"), ("src", "dst"), ("src", "tgt"), ("citing", "cited"), ("citer", "citee"),
    ("from", "to"), ("start", "end"),
];
pub const WEIGHTS: List = &["weight", "weights", "edgeweight"];
/// Names that mean an id wherever they stand. In MUSAE's Twitch tables, edges use `new_id`.
pub const SURE_IDS: List = &["newid", "node", "nodeid", "id", "paperid", "vertexid", "docid"];
/// Names that mean an id in the first column, but could be a word or a property elsewhere.
pub const LIKELY_IDS: List = &["paper", "vertex", "name", "doi", "pmid", "key", "index", "user"];
/// Ids of papers, which serve wherever they stand if no other column does.
pub const PAPER_IDS: List = &["doi", "pmid", "corpusid", "arxivid", "openalexid", "workid"];
#[rustfmt::skip]
pub const FEATURES: List = &[
    "feature", "featureid", "featurename", "attribute", "variable", "word", "term", "token",
];
pub const VALUES: List = &["value", "values", "val", "weight", "count", "tfidf"];
pub const VECTORS: List = &["features", "vector", "embedding", "embeddings"];
pub const TEXTS: List = &["text", "title", "abstract", "body", "content", "description", "summary"];
#[rustfmt::skip]
pub const LABELS: List = &[
    "label", "labels", "class", "classes", "classlabel", "category", "target", "y", "subject",
    "topic", "group", "community", "pagetype", "mltarget", "mature", "modularityclass",
];
/// The names that are taken for labels in a table that holds other things too.
pub const SURE_LABELS: List = LABELS.split_at(6).0;
pub const SPLITS: List = &["split", "set", "part", "partition", "subset"];
pub const YEARS: List =
    &["year", "publicationyear", "pubyear", "nodeyear", "publicationdate", "date"];

/// A name without case, punctuation or Neo4j's additions (`:START_ID(Paper)`, `weight:float`,
/// `n.title`).
pub fn plain(name: &str) -> String {
    let name = name.split('(').next().unwrap_or_default().to_lowercase();
    let name = match name.split_once(':') {
        Some((_, role @ ("id" | "start_id" | "end_id"))) | Some(("", role)) => role,
        Some((name, "int" | "long" | "float" | "double" | "string" | "string[]" | "float[]")) => {
            name
        }
        _ => {
            name.split_once('.').filter(|(node, _)| node.len() == 1).map_or(&*name, |(_, key)| key)
        }
    };
    name.chars().filter(|letter| letter.is_alphanumeric()).collect()
}

/// Whether the name is on the list.
pub fn is_among(name: &str, list: List) -> bool {
    list.contains(&plain(name).as_str())
}

/// The columns with a name on the list, the likeliest first. Neo4j's `:LABEL` comes last.
pub fn ranked(names: &[String], list: List) -> Vec<usize> {
    let rank = |(column, name): (usize, &String)| {
        let plain = plain(name);
        let is_kind = name.starts_with(":L") || name == "_labels";
        Some((is_kind, list.iter().position(|usual| *usual == plain)?, column))
    };
    let mut ranked: Vec<_> = names.iter().enumerate().filter_map(rank).collect();
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., column)| column).collect()
}

/// The column with the likeliest name.
fn find(names: &[String], list: List) -> Option<usize> {
    ranked(names, list).first().copied()
}

/// The columns of an edge's source and target, if both have telling names.
pub fn ends(names: &[String]) -> Option<(usize, usize)> {
    let plain: Vec<_> = names.iter().take(64).map(|name| plain(name)).collect();
    let twins = |&(source, target): &(&str, &str)| {
        let is_source = |name: &str| name.contains(source) && !name.contains(char::is_numeric);
        plain.iter().enumerate().filter(|(_, name)| is_source(name)).find_map(|(column, name)| {
            let twin = name.replacen(source, target, 1);
            Some((column, plain.iter().position(|name| *name == twin)?))
        })
    };
    find(names, SOURCES).zip(find(names, TARGETS)).or_else(|| ENDS.iter().find_map(twins))
}

/// Whether the name is what pandas or R gives to the index of a data frame.
pub fn is_index(name: &str) -> bool {
    matches!(name, "" | "...1")
        || name.starts_with("Unnamed: ")
        || name.starts_with("__index_level_")
}

/// Whether the name, in a first column, means the node's id.
pub fn is_id(name: &str) -> bool {
    is_among(name, SURE_IDS) || is_among(name, LIKELY_IDS)
}

/// Whether the name is usual for something that is said of a node.
pub fn is_property(name: &str) -> bool {
    [TEXTS, LABELS, SPLITS, YEARS, VECTORS].iter().any(|list| is_among(name, list))
}

/// Whether a table's first column could well have this name.
pub fn is_column_name(name: &str) -> bool {
    name.len() > 1
        && [SOURCES, SURE_IDS, NEIGHBOURS, VECTORS].iter().any(|list| is_among(name, list))
        && !name.ends_with(char::is_numeric)
}

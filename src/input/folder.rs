//! Recognises the layout of a data set's folder.

use std::path::{Path, PathBuf};

use super::layout::ogb;
use super::matrix::{matlab, numpy};
use super::opener::Opener;
use super::paths::{children, expand, plain_name};
use super::source::{Format, Source};
use super::{Inputs, Table};
use crate::error::{Error, Result};

use Table::{Edges, Features, Labels, Text, Years};

/// The files of each table, indexed by [`Table`].
pub type Tables = [Vec<Source>; 6];

/// A way to tell which tables an entry of a folder holds.
type Rule<'a> = &'a dyn Fn(&Path) -> Vec<Table>;

/// The endings of file names in published layouts, and the tables in such files.
const ENDINGS: [(&str, &[Table]); 13] = [
    (".cites", &[Edges]),
    (".content", &[Features, Labels]),
    (".cites.tab", &[Edges]),
    (".node.paper.tab", &[Features, Labels]),
    ("_na.adjlist", &[Features]),
    // gat2vec writes this beside its inputs, with the labels among the attributes.
    ("_label_na.adjlist", &[]),
    (".adjlist", &[Edges]),
    ("labels_maped.txt", &[Labels]),
    ("_edges.csv", &[Edges]),
    ("_features.json", &[Features]),
    ("_target.csv", &[Labels]),
    (".mtx", &[Edges]),
    (".edgelist", &[Edges]),
];

/// Finds the tables in `folder`, which may also be one file that holds several.
pub fn recognise(folder: &Path, inputs: &Inputs, opener: Opener) -> Result<Tables> {
    if let Some(tables) = ogb::recognise(folder)? {
        return Ok(tables);
    }
    // An OpenAlex snapshot also holds authors, sources and more.
    let works = Some(folder.join("data/works")).filter(|works| works.is_dir());
    let mut entries = if folder.is_dir() { children(folder)? } else { expand(folder)? };
    entries.retain(|entry| works.is_none() || !entry.ends_with("data"));
    entries.extend(works);
    let mut tables = Tables::default();
    // A file named after its table wins over one that only fits a published layout.
    let rules: [Rule; 3] = [&by_table_name, &by_ending, &|entry| by_content(entry, inputs, opener)];
    for rule in rules {
        let mut found: [Option<&PathBuf>; 6] = Default::default();
        let taken = tables.each_ref().map(|sources| !sources.is_empty());
        for entry in &entries {
            for table in rule(entry) {
                if taken[table as usize] || !inputs.paths(table).is_empty() {
                    continue;
                }
                let sources = sources(entry, opener)?;
                let are_parts = sources.iter().any(|source| source.format == Format::OpenAlex);
                if let Some(other) = found[table as usize].replace(entry).filter(|_| !are_parts) {
                    let (other, entry, name) = (other.display(), entry.display(), table.name());
                    let advice = format!("{other} and {entry} both fit; choose with --{name}");
                    return Err(Error::in_file(folder, advice));
                }
                tables[table as usize].extend(sources);
            }
        }
    }
    let has_flags = Table::ALL.iter().any(|&table| !inputs.paths(table).is_empty());
    if tables.iter().all(Vec::is_empty) && !has_flags {
        let advice = "no known layout was found; name the files edges.*, features.*, text.* and \
                      labels.*, or give them with `edges`, `features`, `text` and `labels`";
        return Err(Error::in_file(folder, advice));
    }
    Ok(tables)
}

fn sources(entry: &Path, opener: Opener) -> Result<Vec<Source>> {
    let source = |path: &PathBuf| Ok(Source::new(path, Format::detect(path, path, opener)?));
    expand(entry)?.iter().map(source).collect()
}

fn by_table_name(entry: &Path) -> Vec<Table> {
    let name = plain_name(entry);
    // gat2vec keeps the original labels.txt, whose ids are not those of its graph.
    if name == "labels.txt" && entry.with_file_name("labels_maped.txt").exists() {
        return Vec::new();
    }
    Table::ALL.into_iter().filter(|table| name.split('.').next() == Some(table.name())).collect()
}

fn by_ending(entry: &Path) -> Vec<Table> {
    let name = plain_name(entry);
    if !by_table_name(entry).is_empty() {
        return Vec::new();
    }
    let fitting = ENDINGS.iter().filter(|(ending, _)| name.ends_with(ending));
    fitting.max_by_key(|(ending, _)| ending.len()).map_or(Vec::new(), |(_, held)| held.to_vec())
}

/// An unrelated file may lie in the folder, so one that can't be read just holds no table.
fn by_content(entry: &Path, inputs: &Inputs, opener: Opener) -> Vec<Table> {
    let has_bytes = |file: &PathBuf| {
        file.is_file()
            && opener.bytes(file).is_ok_and(|mut bytes| bytes.read_exact(&mut [0]).is_ok())
    };
    let first = expand(entry).ok().and_then(|files| files.into_iter().find(has_bytes));
    let Some(file) = first.filter(|_| by_table_name(entry).is_empty()) else {
        return Vec::new();
    };
    match Format::detect(&file, &file, opener) {
        Ok(Format::OpenAlex) if inputs.label_column.is_some() => vec![Edges, Text, Labels, Years],
        Ok(Format::OpenAlex) => vec![Edges, Text, Years],
        Ok(Format::Npz) if file == entry => numpy::tables(entry).unwrap_or_default(),
        Ok(Format::Matlab) if file == entry => matlab::tables(entry).unwrap_or_default(),
        Ok(Format::Musae) if plain_name(entry).starts_with("musae") => vec![Features],
        _ => Vec::new(),
    }
}

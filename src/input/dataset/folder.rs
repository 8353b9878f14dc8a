//! Recognises the layout of a data set: a folder, an archive, or one file that holds several tables.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::file::{InputFile, Inspector, TableFiles};
use super::{ogb, whole_table};
use crate::error::{Error, Result};
use crate::input::files::paths::{self, children, plain_name, refuse_logged_table};
use crate::input::formats::matrix::{matlab, numpy};
use crate::input::layouts::{Format, openalex};
use crate::input::record::Table;

/// The endings of file names in published layouts, and the tables in such files.
const ENDINGS: [(&str, &[Table]); 13] = [
    (".cites", &[Table::Edges]),
    (".content", &[Table::Features, Table::Labels]),
    (".cites.tab", &[Table::Edges]),
    (".node.paper.tab", &[Table::Features, Table::Labels]),
    ("_na.adjlist", &[Table::Features]),
    // gat2vec writes this beside its inputs, with the labels among the attributes.
    ("_label_na.adjlist", &[]),
    (".adjlist", &[Table::Edges]),
    ("labels_maped.txt", &[Table::Labels]),
    ("_edges.csv", &[Table::Edges]),
    ("_features.json", &[Table::Features]),
    ("_target.csv", &[Table::Labels]),
    (".mtx", &[Table::Edges]),
    (".edgelist", &[Table::Edges]),
];

/// Where a snapshot of OpenAlex has its works, beside its authors, sources and more.
const WORKS: [&str; 5] =
    ["data/works", "data/jsonl/works", "data/parquet/works", "jsonl/works", "parquet/works"];
/// The names of a table that may say several things of each node.
const NODE_TABLES: [&str; 3] = ["nodes", "papers", "works"];

/// What a data set holds.
#[derive(Default)]
pub struct Found {
    pub tables: TableFiles,
    /// Whether its edges are the references in a table of papers.
    pub lists_papers: bool,
    /// What of it is not used.
    pub notices: Vec<String>,
}

/// Finds the tables in `given`, but for those that a flag replaces.
pub fn recognise(given: &Path, inspector: &mut Inspector) -> Result<Found> {
    let inputs = inspector.inputs;
    let mut folder =
        if given.is_file() { inspector.copies.readable(given)? } else { given.to_owned() };
    // An archive often holds one folder, which holds the data.
    while folder != given
        && folder.is_dir()
        && let [only] = &children(&folder)?[..]
        && only.is_dir()
        && !only.ends_with("raw")
        && by_table_name(only).is_empty()
    {
        folder = only.clone();
    }
    if let Some(tables) = ogb::recognise(&folder)? {
        return Ok(Found { tables, ..Found::default() });
    }
    refuse_logged_table(&folder)?;
    let mut entries = if folder.is_dir() { children(&folder)? } else { paths::expand(&folder)? };
    if let Some(works) = WORKS.iter().map(|works| folder.join(works)).find(|works| works.is_dir()) {
        entries
            .retain(|entry| !["data", "jsonl", "parquet"].iter().any(|name| entry.ends_with(name)));
        entries.push(works);
    }
    let mut found = Found::default();
    let mut is_used = vec![false; entries.len()];
    // A file named after its table wins over one that only fits a published layout.
    for rule in 0..3 {
        let mut holders: [Option<&PathBuf>; 6] = Default::default();
        let is_open = Table::ALL
            .map(|table| found.tables[table as usize].is_empty() && inputs.paths(table).is_empty());
        for (entry, is_used) in entries.iter().zip(&mut is_used) {
            let mut tables = match rule {
                0 => by_table_name(entry),
                1 => by_ending(entry),
                _ if *is_used => continue,
                _ => by_content(entry, inspector),
            };
            *is_used |= !tables.is_empty() || openalex::is_list_of_ids(entry);
            tables.retain(|&table| is_open[table as usize]);
            let files = if tables.is_empty() { continue } else { inspector.files(entry)? };
            for table in tables {
                let are_parts = files.iter().any(|file| file.format.is_works());
                if let Some(other) = holders[table as usize].replace(entry).filter(|_| !are_parts) {
                    let advice = format!(
                        "{} and {} both fit; choose with `{}`",
                        other.display(),
                        entry.display(),
                        table.name()
                    );
                    return Err(Error::in_file(&folder, advice));
                }
                found.tables[table as usize].extend_from_slice(&files);
            }
        }
    }
    let is_whole = |entry: &&PathBuf| {
        NODE_TABLES.contains(&stem(entry).as_str()) || plain_name(entry).ends_with(".graphml")
    };
    let unused =
        entries.iter().zip(is_used).filter(|(_, is_used)| !is_used).map(|(entry, _)| entry);
    let (mut whole, mut unused): (Vec<_>, Vec<_>) = unused.partition(is_whole);
    let has_flags = Table::ALL.iter().any(|&table| !inputs.paths(table).is_empty());
    let is_unknown = found.tables.iter().all(Vec::is_empty) && whole.is_empty();
    if is_unknown && (!has_flags || !given.is_dir()) && are_parts(&unused, inspector)? {
        whole = std::mem::take(&mut unused);
    } else if whole.len() > 1 {
        unused.append(&mut whole);
    }
    let mut files = Vec::new();
    whole.iter().try_for_each(|entry| inspector.files(entry).map(|more| files.extend(more)))?;
    found.add_whole_table(&files, inspector)?;
    if found.tables.iter().all(Vec::is_empty) && !has_flags {
        let advice = "no known layout was found; name the files edges.*, features.*, text.* and \
                      labels.*, or give them with `edges`, `features`, `text` and `labels`";
        return Err(Error::in_file(given, advice));
    }
    // The shuffles that `evaluate` reads are no table.
    unused.retain(|entry| {
        entry.is_file()
            && stem(entry) != "orders"
            && inputs.all_paths().all(|path| path.file_name() != entry.file_name())
    });
    if !unused.is_empty() {
        let names: Vec<_> = unused
            .iter()
            .take(8)
            .map(|entry| entry.file_name().unwrap_or_default().to_string_lossy())
            .collect();
        let more = if unused.len() > names.len() { " and more" } else { "" };
        found.notices.push(format!("{}: not used: {}{more}", given.display(), names.join(", ")));
    }
    Ok(found)
}

/// Whether the entries are one file, or the parts of one table: alike in their endings and columns.
fn are_parts(entries: &[&PathBuf], inspector: &mut Inspector) -> Result<bool> {
    let [first, .., last] = entries else { return Ok(true) };
    if entries.iter().any(|entry| entry.extension() != first.extension()) {
        return Ok(false);
    }
    let mut names = Vec::new();
    for entry in [first, last] {
        let files = inspector.files(entry).unwrap_or_default();
        names.push(inspector.head(&files, Table::Text)?.map(|head| head.names));
    }
    Ok(names[0] == names[1] && names[0].as_ref().is_some_and(|names| !names.is_empty()))
}

impl Found {
    /// Takes from one table all that its columns hold, and that no other file gave.
    fn add_whole_table(&mut self, files: &[InputFile], inspector: &Inspector) -> Result<()> {
        let Some(first) = files.first() else { return Ok(()) };
        let is_open = |table: Table| {
            self.tables[table as usize].is_empty() && inspector.inputs.paths(table).is_empty()
        };
        let (tables, unused) = whole_table::tables_in(files, inspector, is_open)?;
        self.lists_papers = tables.contains(&Table::Edges);
        self.notices.extend(unused.map(|unused| format!("{}: {unused}", first.path.display())));
        tables.into_iter().for_each(|table| self.tables[table as usize] = files.to_vec());
        Ok(())
    }
}

/// The file's name up to its first dot.
fn stem(entry: &Path) -> String {
    plain_name(entry).split('.').next().unwrap_or_default().into()
}

fn by_table_name(entry: &Path) -> Vec<Table> {
    let name = plain_name(entry);
    // gat2vec keeps the original labels.txt, whose ids are not those of its graph.
    if name == "labels.txt" && entry.with_file_name("labels_maped.txt").exists() {
        return Vec::new();
    }
    Table::ALL.into_iter().filter(|table| stem(entry) == table.name()).collect()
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
fn by_content(entry: &Path, inspector: &Inspector) -> Vec<Table> {
    let opener = inspector.opener;
    let has_bytes = |file: &PathBuf| {
        file.is_file()
            && !openalex::is_list_of_ids(file)
            && opener.bytes(file).is_ok_and(|mut bytes| bytes.read_exact(&mut [0]).is_ok())
    };
    let Some(path) = paths::expand(entry).ok().and_then(|files| files.into_iter().find(has_bytes))
    else {
        return Vec::new();
    };
    let Ok(format) = Format::detect(&path, opener) else { return Vec::new() };
    let mut file = [InputFile::new(&path, format)];
    inspector.recognise_works(&mut file).ok();
    match file[0].format {
        Format::Works(_) => whole_table::of_works(inspector.inputs),
        Format::Npz if path == entry => numpy::tables(entry).unwrap_or_default(),
        Format::Matlab if path == entry => matlab::tables(entry).unwrap_or_default(),
        Format::Musae if plain_name(entry).starts_with("musae") => vec![Table::Features],
        _ => Vec::new(),
    }
}

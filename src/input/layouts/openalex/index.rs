//! Decides which record of each work counts, and reads a table from those.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::extract::{Extracts, Section};
use super::work::{Facts, work_number};
use crate::error::{Error, Result};
use crate::input::emit::context::IdSet;
use crate::input::emit::emitter::Emitter;
use crate::input::files::opener::Opener;
use crate::input::files::text::Blocks;
use crate::input::record::Table;

/// More would be no classes.
const MOST_CLASS_IDS: usize = 1 << 15;

/// One record: its work, then its time and its place with their bits flipped. So the newest sorts
/// first; of two equally new, the one read later.
type Version = [u64; 3];

/// What a record takes while the index is built.
const RECORD_BYTES: usize = size_of::<Version>() + size_of::<Standing>() + size_of::<u64>();

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Newest,
    Older,
    Deleted,
}

/// The records in the files of one table.
#[derive(Default)]
pub struct WorksIndex<'a> {
    extracts: Option<&'a Extracts>,
    /// In the order of the files.
    standings: Vec<Standing>,
    /// Where each file's records begin.
    starts: HashMap<&'a Path, usize>,
    /// The names that several classes have.
    shared_names: HashSet<String>,
}

/// The id of a work, written into `buffer`.
fn work_id(number: u64, buffer: &mut String) -> &str {
    buffer.clear();
    buffer.extend(["W", itoa::Buffer::new().format(number)]);
    buffer
}

impl<'a> WorksIndex<'a> {
    /// Indexes `files`, less the works on the lists of `deleted` ones. Also returns the
    /// [hash](IdSet::hash) of each work that is left.
    pub fn build(
        extracts: &'a Extracts,
        files: &[&'a Path],
        deleted: &[PathBuf],
        opener: Opener,
        check: &dyn Fn() -> Result<()>,
    ) -> Result<(Self, Vec<u64>)> {
        let mut index = Self { extracts: Some(extracts), ..Self::default() };
        let mut versions: Vec<Version> = Vec::new();
        let mut class_ids = HashMap::new();
        let mut place = 0;
        for &file in files {
            // A file that is given twice is read twice from the same place, and its records then merge.
            if *index.starts.entry(file).or_insert(place) != place {
                continue;
            }
            extracts.visit(file, Section::Facts, |block, _| {
                for Facts { number, updated, class: [id, name], .. } in block {
                    // Past the budget it only counts, so that the refusal can name the whole need.
                    if place * RECORD_BYTES < opener.memory() {
                        versions.push([number, !updated, !(place as u64)]);
                    }
                    place += 1;
                    let id = class_number(&id);
                    match class_ids.get(&name) {
                        Some(first) if first != id => _ = index.shared_names.insert(name),
                        None if !id.is_empty() && class_ids.len() < MOST_CLASS_IDS => {
                            _ = class_ids.insert(name, id.to_owned())
                        }
                        _ => {}
                    }
                }
                check()
            })?;
        }
        opener.require("the index of the works", files[0], place * RECORD_BYTES)?;
        versions.sort_unstable();
        versions.dedup_by_key(|[work, ..]| *work);
        index.standings = vec![Standing::Older; place];
        versions
            .iter()
            .for_each(|[_, _, place]| index.standings[!place as usize] = Standing::Newest);
        for list in deleted {
            Blocks::open(list, opener)?.for_each_line(|line, _| {
                let work = work_number(line.split(',').next().unwrap_or(line).trim_matches('"'));
                if let Some(Ok(at)) =
                    work.map(|work| versions.binary_search_by_key(&work, |&[work, ..]| work))
                {
                    index.standings[!versions[at][2] as usize] = Standing::Deleted;
                }
                check()
            })?;
        }
        versions.retain(|[_, _, place]| index.standings[!place as usize] == Standing::Newest);
        let mut id = String::new();
        Ok((
            index,
            versions.iter().map(|&[work, ..]| IdSet::hash(work_id(work, &mut id))).collect(),
        ))
    }

    /// Reads the table that `out` is for from one of the files.
    pub fn read(&self, out: &mut Emitter) -> Result<()> {
        out.reading.how = "OpenAlex works".into();
        let section = match out.table {
            Table::Edges => Section::References,
            Table::Text => Section::Texts,
            Table::Labels | Table::Years => Section::Facts,
            Table::Features | Table::Split => return Err(out.unsuited("OpenAlex works")),
        };
        let (extracts, &start) =
            self.extracts.zip(self.starts.get(out.path)).expect("the file was indexed");
        let mut standings = self.standings[start..].iter();
        let mut id = String::new();
        extracts.visit(out.path, section, |block, bytes| {
            let mut references = Vec::<Vec<Option<u64>>>::new();
            let mut texts = Vec::<&str>::new();
            match section {
                Section::References => {
                    references = postcard::from_bytes(bytes).map_err(Error::failed)?
                }
                Section::Texts => texts = postcard::from_bytes(bytes).map_err(Error::failed)?,
                Section::Facts => {}
            }
            for (at, (facts, standing)) in block.iter().zip(&mut standings).enumerate() {
                let node = work_id(facts.number, &mut id);
                match (standing, out.table) {
                    (Standing::Older, _) => out.reading.left_out.older_copies += 1,
                    (Standing::Deleted, _) => out.reading.left_out.deleted_works += 1,
                    (_, Table::Edges) => out.row(node, |out| cite(out, node, &references[at]))?,
                    (_, Table::Text) => out.property(node, texts[at])?,
                    (_, Table::Years) => out.property(
                        node,
                        &facts.year.map(|year| year.to_string()).unwrap_or_default(),
                    )?,
                    _ => self.label(out, node, &facts.class)?,
                }
            }
            out.tracker.sink.check()
        })
    }

    fn label(&self, out: &mut Emitter, node: &str, [id, name]: &[String; 2]) -> Result<()> {
        match id.as_str() {
            "" => out.labels(node, name),
            _ if self.shared_names.contains(name) => {
                out.property(node, &format!("{name} ({})", class_number(id)))
            }
            _ => out.property(node, name),
        }
    }
}

/// Passes on the references of one work.
fn cite(out: &mut Emitter, node: &str, works: &[Option<u64>]) -> Result<()> {
    let mut id = String::new();
    if let Some(papers) = &out.context.papers {
        let hashes = works.iter().flatten().map(|&work| IdSet::hash(work_id(work, &mut id)));
        papers.fetch(&Vec::from_iter(hashes));
    }
    let cite = |work: &Option<u64>| {
        out.citation(node, work.map_or("", |work| work_id(work, &mut id)), 1.0)
    };
    works.iter().try_for_each(cite)
}

/// `1702` for the URL of that subfield.
fn class_number(id: &str) -> &str {
    id.rsplit('/').next().unwrap_or(id)
}

//! Imports the files of `predict` and `update`, as the run imported its own.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::columns::NamedFeatures;
use crate::data::csr::Graph;
use crate::data::ids::{Ids, Titles};
use crate::data::labels::Labels;
use crate::engine::driver::{Driver, Within};
use crate::engine::runner::Runner;
use crate::error::{Error, Result};
use crate::import::roles::{Rule, SplitLabels};
use crate::import::source::Source;
use crate::import::tables::InputTable;
use crate::import::{CellTable, Imported, Kind};
use crate::input::{Inputs, Reading, Table};
use crate::outcome::Outcome;
use crate::settings::Settings;

/// The tables of all batches, oldest first. Their nodes are numbered after the run's.
#[derive(Default)]
pub struct Batches {
    /// The run's ids, then the new ones.
    pub ids: Ids,
    pub content: Vec<NamedFeatures>,
    pub titles: Vec<Titles>,
    /// The texts, if the run has a sentence encoder to pass them through.
    pub texts: Vec<Titles>,
    /// Every edge both ways.
    pub edges: Vec<Graph>,
    /// The edges as the files gave them.
    pub citations: Vec<Graph>,
    /// The labels as they were imported, and by node.
    pub label_tables: Vec<CellTable>,
    pub labels: Vec<Labels>,
    pub splits: Vec<CellTable>,
    pub years: Vec<CellTable>,
    /// The new nodes that a table of content named first.
    pub content_nodes: Vec<Range<usize>>,
    /// Those that a table of edges named first.
    pub edge_nodes: Vec<Range<usize>>,
    /// How each file was read.
    pub readings: Vec<Reading>,
}

/// What a command gives the run.
pub struct Request<'a> {
    pub run: &'a Outcome,
    pub folders: &'a [PathBuf],
    pub flags: &'a Inputs,
    /// What goes before the names of its stages.
    pub name: &'a str,
}

/// Whether a file is named like `part-0001`: a piece of one table, and not a version of it.
fn is_part(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let rest = name.strip_prefix("part").map(|rest| rest.trim_start_matches(['-', '_', '.']));
    rest.is_some_and(|rest| rest.starts_with(|letter: char| letter.is_ascii_digit()))
}

/// Each match of each pattern, unless the matches are the parts of one table.
fn versions(patterns: &[PathBuf]) -> Vec<PathBuf> {
    let matches = |pattern: &PathBuf| {
        let found = glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten();
        let found = Vec::from_iter(found);
        let is_one = pattern.exists() || found.iter().all(|path| is_part(path));
        if is_one { vec![pattern.clone()] } else { found }
    };
    patterns.iter().flat_map(matches).collect()
}

/// `inputs` without its files.
fn reading_settings(inputs: &Inputs) -> Inputs {
    let mut bare = Inputs { folder: None, ids: None, ..inputs.clone() };
    let Inputs { edges, features, text, labels, split, years, .. } = &mut bare;
    [edges, features, text, labels, split, years].into_iter().for_each(Vec::clear);
    bare
}

impl Request<'_> {
    /// The run's reading settings, with those of the flags in their place.
    pub fn settings(&self) -> Result<Inputs> {
        let of = |inputs| Settings { inputs: reading_settings(inputs), ..Settings::default() };
        let mut inputs = of(&self.run.inputs).overridden_by(&of(self.flags))?.inputs;
        inputs.folder_content = self.run.content;
        Ok(inputs)
    }

    /// Whether a node may have several labels.
    pub fn is_multi_label(&self) -> bool {
        let was = self.run.model.as_ref().is_some_and(|model| model.train.multi_label);
        was || self.run.inputs.multi_label || self.flags.multi_label
    }

    /// The batches, oldest first. Each file of content is one, since it replaces what an earlier
    /// one said of an id. The flags' other tables go with the last.
    fn batches(&self) -> Result<Vec<Inputs>> {
        let Self { folders, flags, .. } = *self;
        let bare = self.settings()?;
        let in_folder = |folder: &PathBuf| Inputs { folder: Some(folder.clone()), ..bare.clone() };
        let mut all = Vec::from_iter(folders.iter().chain(&flags.folder).map(in_folder));
        let mut features = versions(&flags.features);
        let mut text = versions(&flags.text);
        let last = Inputs {
            edges: flags.edges.clone(),
            features: Vec::from_iter(features.pop()),
            text: Vec::from_iter(text.pop()),
            labels: flags.labels.clone(),
            split: flags.split.clone(),
            years: flags.years.clone(),
            ids: flags.ids.clone(),
            ..bare.clone()
        };
        let with_ids = Inputs { ids: flags.ids.clone(), ..bare.clone() };
        all.extend(
            features.into_iter().map(|file| Inputs { features: vec![file], ..with_ids.clone() }),
        );
        all.extend(text.into_iter().map(|file| Inputs { text: vec![file], ..bare.clone() }));
        let Inputs { edges, features, text, labels, split, years, .. } = &last;
        if [edges, features, text, labels, split, years].iter().any(|files| !files.is_empty()) {
            all.push(last);
        }
        Ok(all)
    }

    /// Imports the tables of those `kinds`. `approve` sees each batch's files before they are read.
    pub fn import(
        &self,
        runner: &mut Runner,
        kinds: &[Kind],
        approve: impl Fn(&[PathBuf]) -> Result<()>,
    ) -> Result<Batches> {
        let mut batches = Batches { ids: self.run.ids.clone(), ..Batches::default() };
        let content = self.run.embeddings.content.as_ref();
        let texts = content.and_then(|content| content.sentences.as_ref()).map(|_| Kind::Texts);
        for (number, mut inputs) in (1..).zip(self.batches()?) {
            inputs.known_nodes = batches.ids.clone();
            let source = Source::open(&inputs, &runner.folder.scratch, runner.budget.working())?;
            approve(&Table::ALL.map(|table| source.dataset.files(table)).concat())?;
            if let Some(&table) =
                Table::ALL.iter().find(|&&table| source.dataset.is_positional(table))
            {
                let message =
                    "the rows of a matrix need ids to be told from the run's nodes: give `ids`";
                return Err(Error::in_file(&source.dataset.files(table)[0], message));
            }
            let name = format!("{}, batch {number}", self.name);
            for &kind in kinds.iter().chain(&texts).filter(|&&kind| source.has(kind)) {
                if let Some(note) = self.unused(kind) {
                    runner.progress.note(note);
                    if kind != Kind::Content {
                        continue;
                    }
                }
                let imported = runner.reading_inputs(|runner| {
                    let table =
                        InputTable::find(&source, kind, &mut runner.manifest, runner.progress)?;
                    table.import(&mut Within(&name, runner), Some(&source), batches.ids.clone())
                })?;
                batches.add(&mut Within(&name, runner), kind, imported, self.is_multi_label())?;
            }
        }
        for Reading { file, notices, .. } in &batches.readings {
            notices.iter().for_each(|notice| runner.progress.note(format!("{file}: {notice}")));
        }
        Ok(batches)
    }

    /// Why the run can't use a table of that kind, if it can't.
    fn unused(&self, kind: Kind) -> Option<&'static str> {
        let embeddings = &self.run.embeddings;
        match kind {
            Kind::Edges { .. } if embeddings.graph.is_none() => {
                Some("the run has no edges, so the new ones are not used")
            }
            Kind::Content if embeddings.content.is_none() => {
                Some("the run has no content vectors, so the new content only names its nodes")
            }
            _ => None,
        }
    }
}

impl Batches {
    fn add(
        &mut self,
        driver: &mut impl Driver,
        kind: Kind,
        imported: Imported,
        multi_label: bool,
    ) -> Result<()> {
        let new_nodes = self.ids.count()..imported.ids.count();
        self.ids = imported.ids.clone();
        let has_values = imported.counts.keys.fresh > 0;
        match kind {
            Kind::Content => {
                self.content_nodes.push(new_nodes);
                self.content
                    .push(NamedFeatures { features: imported.features(), names: imported.keys() });
            }
            Kind::Edges { .. } => {
                self.edge_nodes.push(new_nodes);
                self.edges.push(imported.both_ways());
                self.citations.push(imported.citations());
            }
            Kind::Labels if has_values => {
                let labels = imported.table();
                self.label_tables.push(labels.clone());
                let stage =
                    SplitLabels { labels, split: Rule::All, multi_label, ids: self.ids.clone() };
                self.labels.push(driver.stage("labels by node", stage)?.train);
            }
            Kind::Split => self.splits.push(imported.table()),
            Kind::Years if has_values => self.years.push(imported.table()),
            // The content's readings tell of the same files.
            Kind::Titles | Kind::Texts => {
                let lists = if kind == Kind::Titles { &mut self.titles } else { &mut self.texts };
                lists.push(imported.titles());
                return Ok(());
            }
            _ => {}
        }
        self.readings.extend(imported.counts.readings);
        Ok(())
    }
}

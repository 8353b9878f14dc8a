//! Imports the user's tables in the order that keeps earlier numbering valid.

use std::fs;

use super::census::{Census, CountedNodes};
use super::giveaways::FindGiveaways;
use super::roles::{Roles, Rule};
use super::source::Source;
use super::{Counts, Import, Imported, Kind};
use crate::data::ids::Ids;
use crate::engine::driver::Driver;
use crate::engine::manifest::RunManifest;
use crate::error::{Error, Result};
use crate::import::summary::{ImportSummary, TableSummary};
use crate::input::{Content, Inputs, Table};
use crate::progress::Progress;
use crate::settings::Settings;
use crate::settings::Until;

pub const NEEDS_LABELS: &str =
    "these walks read the training labels: give `labels`, or `walk` deepwalk";
pub const NEEDS_ATTRIBUTES: &str = "gat2vec walks over attributes: give `features` or `text`";

/// A table to import.
pub struct InputTable {
    pub kind: Kind,
    /// The digests of its files and its options.
    pub files: Vec<String>,
    pub census: Census,
}

/// The kinds of table that `settings` can use, in the order of import.
pub fn kinds(settings: &Settings) -> impl Iterator<Item = Kind> {
    let is_replaced =
        settings.split.train_ratio.is_some() || settings.split.test_from_year.is_some();
    let split = (!is_replaced).then_some(Kind::Split);
    let edges = Kind::Edges { directed: settings.inputs.directed };
    let texts = settings.method.encoder.as_ref().map(|_| Kind::Texts);
    let first = [edges, Kind::Content, Kind::Titles, Kind::Labels];
    first.into_iter().chain(split).chain([Kind::Years]).chain(texts)
}

impl InputTable {
    /// Identifies a table by its content. Its size is a guess from its files', for progress.
    pub fn find(
        source: &Source,
        kind: Kind,
        manifest: &mut RunManifest,
        progress: &Progress,
    ) -> Result<Self> {
        let mut digests = blake3::Hasher::new();
        let mut records = 0;
        for table in source.tables(kind) {
            digests.update(source.dataset.options(table).as_bytes());
            // Most of a work's record is never imported.
            let plain_bytes = match kind {
                _ if !source.dataset.has_works(table) => 16,
                Kind::Content => 64,
                _ => 1024,
            };
            for file in source.dataset.files(table) {
                digests.update(manifest.digest_of(&file, progress)?.as_bytes());
                let is_packed = file.extension().is_some_and(|end| {
                    ["gz", "zst", "zip", "parquet"].iter().any(|packed| end == *packed)
                });
                records += fs::metadata(&file).map_or(0, |file| file.len() as usize)
                    / if is_packed { plain_bytes / 4 } else { plain_bytes };
            }
        }
        Ok(Self {
            kind,
            files: vec![digests.finalize().to_string()],
            census: Census { records, values: records, mentions: records, ..Census::default() },
        })
    }

    /// Refuses settings that need a table which the user did not give.
    pub fn check(source: &Source, settings: &Settings, until: Until) -> Result<()> {
        if !kinds(settings).take(2).any(|kind| source.has(kind)) {
            return Err(Error::invalid(
                "there is nothing to embed: give a data set's folder, `edges`, `features` or `text`",
            ));
        }
        if settings.split.test_from_year.is_some() && !source.has(Kind::Years) {
            return Err(Error::invalid(
                "`test-from-year` needs a year column in the labels or the text, or `years`",
            ));
        }
        if settings.split.train_ratio.is_some() && !source.has(Kind::Labels) {
            return Err(Error::invalid("`train-ratio` needs `labels`"));
        }
        if settings.method.encoder.is_some() && !source.has(Kind::Texts) {
            return Err(Error::invalid("`encoder` needs `text`"));
        }
        let walk = settings.method.walk();
        if until > Until::Import && walk.reads_labels() && !source.has(Kind::Labels) {
            return Err(Error::invalid(NEEDS_LABELS));
        }
        if until > Until::Import
            && walk.crosses_attributes()
            && !walk.reads_labels()
            && !source.has(Kind::Content)
        {
            return Err(Error::invalid(NEEDS_ATTRIBUTES));
        }
        Ok(())
    }

    /// All the tables that the user gave.
    pub fn all(
        source: &Source,
        settings: &Settings,
        manifest: &mut RunManifest,
        progress: &Progress,
    ) -> Result<Vec<Self>> {
        let given = kinds(settings).filter(|&kind| source.has(kind));
        given.map(|kind| Self::find(source, kind, manifest, progress)).collect()
    }

    /// Replaces the guessed sizes by counts, in one pass over the files.
    pub fn count(tables: &mut [Self], source: &Source, progress: &Progress) -> Result<()> {
        let mut nodes = CountedNodes::default();
        for table in tables {
            table.census = Census::take(source, table.kind, &mut nodes, progress)?;
        }
        Ok(())
    }

    /// Imports it after the tables that gave `earlier_nodes`.
    pub fn import(
        &self,
        driver: &mut impl Driver,
        source: Option<&Source>,
        earlier_nodes: Ids,
    ) -> Result<Imported> {
        let stage = Import {
            kind: self.kind,
            files: self.files.clone(),
            earlier_nodes,
            source,
            census: self.census,
        };
        driver.stage(&format!("import {}", self.kind.name()), stage)
    }
}

/// From so many labelled nodes on, a class for each of them is taken for a wrong column.
const TELLING_LABELS: u64 = 50;

/// Refuses a table that says nothing, or nonsense, before any earlier result is replaced.
fn check_content(kind: Kind, counts: &Counts, source: &Source) -> Result<()> {
    let inputs = source.dataset.inputs();
    let records: u64 = counts.readings.iter().map(|reading| reading.records).sum();
    let message = match kind {
        Kind::Labels if counts.keys.fresh == 0 && source.dataset.has_works(Table::Labels) => {
            "no labels were found; choose `label-column` topic, subfield, field or domain"
        }
        Kind::Labels if counts.keys.fresh == 0 => "no labels were found",
        Kind::Labels
            if records >= TELLING_LABELS
                && records == counts.keys.fresh as u64
                && inputs.label_column.is_none() =>
        {
            "every node has a class of its own; name the column of labels with `label-column`"
        }
        Kind::Content | Kind::Split if counts.nodes.fresh + counts.nodes.matched == 0 => {
            "has no rows"
        }
        _ => return Ok(()),
    };
    Err(Error::Input { place: counts.readings[0].files(), message: message.into() })
}

/// A notice if the table has an id such as `1e+05`, and the nodes have `100000` too.
fn float_twin(table: &Imported) -> Result<Option<String>> {
    let float = table
        .counts
        .nodes
        .float
        .as_ref()
        .and_then(|id| Some((id, id.parse::<f64>().ok()?.to_string())));
    let Some((float, whole)) = float else { return Ok(None) };
    let notice = format!(
        "{}: {float:?} and {whole:?} are two nodes, since ids are text",
        table.counts.readings[0].file
    );
    Ok(table.ids.open()?.find(&whole)?.map(|_| notice))
}

/// The imported tables.
#[derive(Clone, Default)]
pub struct Tables {
    all: Vec<(Kind, Imported)>,
    pub ids: Ids,
    /// The name of the column that the labels came from.
    label_column: Option<String>,
    /// What the user may not expect of the data set as a whole.
    notices: Vec<String>,
}

impl Tables {
    pub fn import(
        driver: &mut impl Driver,
        wanted: &[InputTable],
        source: Option<&Source>,
    ) -> Result<Self> {
        let mut tables = Self::default();
        if let Some(Source { dataset, .. }) = source {
            tables.label_column = dataset.label_column().cloned();
            tables.notices.extend(dataset.notices());
        }
        for table in wanted {
            let imported = table.import(driver, source, tables.ids.clone())?;
            if let Some(source) = source {
                check_content(table.kind, &imported.counts, source)?;
                tables.notices.extend(float_twin(&imported)?);
            }
            tables.ids = imported.ids.clone();
            tables.all.push((table.kind, imported));
        }
        if tables.ids.count() == 0 {
            return Err(Error::invalid("the input files name no node"));
        }
        Ok(tables)
    }

    pub fn get(&self, kind: Kind) -> Option<&Imported> {
        self.all.iter().find(|(held, _)| held.name() == kind.name()).map(|(_, table)| table)
    }

    fn edge_table(&self) -> Option<&Imported> {
        self.get(Kind::Edges { directed: false })
    }

    /// The edges, if any are left.
    pub fn edges(&self) -> Option<&Imported> {
        self.edge_table().filter(|edges| edges.counts.cells > 0)
    }

    /// The content, unless it is all empty.
    pub fn content(&self) -> Option<&Imported> {
        self.get(Kind::Content).filter(|content| content.features().profile.cells > 0)
    }

    /// The `given` inputs, with what a later batch must know of how they were read.
    pub fn resolved_inputs(&self, given: &Inputs) -> Inputs {
        Inputs {
            label_column: given.label_column.clone().or(self.label_column.clone()),
            ..given.clone()
        }
    }

    /// Which tables the content came from.
    pub fn content_tables(&self) -> Content {
        let files = |kind| self.get(kind).map_or(0, |table| table.counts.readings.len());
        // Titles come from the text alone.
        match files(Kind::Titles) {
            0 => Content::Features,
            texts if texts == files(Kind::Content) => Content::Text,
            _ => Content::Both,
        }
    }

    /// The labels, unless they are all empty.
    pub fn labels(&self) -> Option<&Imported> {
        self.get(Kind::Labels).filter(|labels| labels.counts.keys.fresh > 0)
    }

    /// How the labelled nodes get their roles.
    pub fn rule(&self, settings: &Settings) -> Rule {
        let table = |kind| self.get(kind).map(Imported::table);
        let by_ratio = settings
            .split
            .train_ratio
            .map(|ratio| Rule::Ratio { ratio, seed: settings.method.seed() });
        let by_year = table(Kind::Years).zip(settings.split.test_from_year);
        let readings = self.get(Kind::Years).into_iter().flat_map(|years| &years.counts.readings);
        let fault = readings.filter_map(|reading| reading.fault.clone()).next();
        let by_year = by_year.map(|(table, year)| Rule::Year { table, year, fault });
        by_ratio.or(by_year).or(table(Kind::Split).map(Rule::Table)).unwrap_or(Rule::All)
    }

    /// What was imported, and which features give away the training labels.
    pub fn summarise(
        &self,
        driver: &mut impl Driver,
        roles: Option<&Roles>,
    ) -> Result<ImportSummary> {
        let mut summary = self.summary(roles.map_or(0, |roles| roles.labelled));
        let Some(roles) = roles else { return Ok(summary) };
        summary.labelled_nodes_in_no_part =
            roles.labelled.saturating_sub(roles.train.count + roles.val.count + roles.test.count);
        if let Some(content) = self.content() {
            let stage = FindGiveaways {
                features: content.features(),
                keys: content.keys(),
                train: roles.train.clone(),
            };
            summary.giveaways = driver.stage("check features", stage)?;
        }
        Ok(summary)
    }

    fn summary(&self, labelled_nodes: usize) -> ImportSummary {
        let edges = self.edge_table().map(|edges| edges.counts.clone()).unwrap_or_default();
        let profile = self.content().map(|content| content.features().profile).unwrap_or_default();
        let is_directed = self.all.iter().any(|(kind, _)| *kind == Kind::Edges { directed: true });
        let table = |(kind, Imported { counts, .. }): &(Kind, Imported)| TableSummary {
            table: kind.name().into(),
            matched_ids: counts.nodes.matched,
            new_ids: counts.nodes.fresh,
            repeats: counts.repeats,
            files: counts.readings.clone(),
        };
        ImportSummary {
            nodes: self.ids.count(),
            edges: edges.cells,
            self_loops: edges.self_loops,
            duplicate_edges: edges.repeats,
            zero_weight_edges: edges.zero_weights,
            isolated_nodes: edges.isolated + self.ids.count() - edges.nodes.fresh,
            dead_end_share: is_directed
                .then(|| edges.dead_ends as f64 / edges.nodes.fresh.max(1) as f64),
            weighted: self.edges().is_some_and(|edges| edges.graph().shape.weighted),
            nodes_with_content: profile.filled_rows,
            features: profile.columns,
            labelled_nodes,
            labelled_nodes_in_no_part: 0,
            giveaways: Vec::new(),
            notes: self.notices.clone(),
            classes: self.labels().map_or(0, |labels| labels.counts.keys.fresh),
            tables: self.all.iter().filter(|(kind, _)| !kind.keeps_text()).map(table).collect(),
        }
    }
}

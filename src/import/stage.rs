//! The one task of an import, and what it takes.

use std::collections::HashMap;
use std::time::Duration;

use serde::Serialize;

use super::assemble::{Assembly, BUCKETS};
use super::census::Census;
use super::numbering::{Earlier, Numbered, Numbering, maps_name};
use super::runs::{self, CELLS, DICTIONARIES, OPEN_DICTIONARIES, ParsedRuns, SortedDictionary};
use super::source::Source;
use super::whole_rows::ROWS;
use super::{
    BOTH_WAYS, COUNTS, Counts, DENSE, FEATURES, FREQUENCIES, IDS, Imported, KEYS, Kind, ONE_WAY,
    PLACES, TABLE, TITLES, batches, buckets, minus_one, numbers, packed, similar_classes,
};
use crate::budget::MIB;
use crate::data::csr::Graph;
use crate::data::dense;
use crate::data::features::Profile;
use crate::data::ids::Ids;
use crate::data::strings::Strings;
use crate::engine::journal::Journal;
use crate::engine::stage::{Cost, Files, Limits, Parallelism, Retention, Stage, Task, TaskContext};
use crate::error::{Error, Result};
use crate::input::{Fault, LeftOut, RowNote};
use crate::math::pages;
use crate::storage::sort::Cell;

/// The stage that imports one table.
#[derive(Serialize)]
pub struct Import<'a> {
    /// What the table is for.
    pub kind: Kind,
    /// The digests of its files, and the options that they are read with.
    pub files: Vec<String>,
    /// The nodes of the earlier tables.
    pub earlier_nodes: Ids,
    /// Where to read it.
    #[serde(skip)]
    pub source: Option<&'a Source>,
    /// How large it is expected to be.
    #[serde(skip)]
    pub census: Census,
}

impl Import<'_> {
    fn expected(&self) -> Counts {
        self.census.counts(self.earlier_nodes.count())
    }

    /// Whether no id needs a dictionary.
    fn is_numbered(&self, memory: usize) -> bool {
        self.census.numbers_end.is_some_and(|end| end <= numbers::limit(memory) as usize)
    }

    fn dictionary_bytes(&self, memory: usize) -> usize {
        let Census { nodes, id_bytes, keys, key_bytes, .. } = self.census;
        let ids = if self.is_numbered(memory) { 0 } else { nodes * (id_bytes + 40) };
        ids + keys * (key_bytes + 40)
    }

    /// Whether the dictionaries may have to be spilled before the end.
    fn overflows(&self, memory: usize) -> bool {
        2 * (self.dictionary_bytes(memory) + 8 * MIB) > memory
    }

    /// Two files that spell their ids differently would otherwise give a run on nonsense.
    fn check_join(&self, nodes: &Numbered, parsed: &ParsedRuns) -> Result<()> {
        let (own, earlier) = (nodes.fresh + nodes.matched, self.earlier_nodes.count());
        if nodes.matched * 20 >= own.min(earlier) {
            return Ok(());
        }
        Err(Error::Input {
            place: parsed.readings.first().map(|reading| reading.file.clone()).unwrap_or_default(),
            message: format!(
                "only {} of its {own} ids are in the other files: it has {:?}, where they have {:?}; is `id-column` right?",
                nodes.matched,
                nodes.example,
                self.earlier_nodes.open()?.get(0)?
            ),
        })
    }

    /// The cells that are sorted. An edge is one for each direction.
    fn sorted_cells(&self) -> usize {
        let Census { records, values, features_in_rows, .. } = self.census;
        match self.kind {
            Kind::Edges { .. } => 2 * values,
            Kind::Content if self.expected().profile.dense_columns == 0 => {
                records + features_in_rows
            }
            Kind::Content | Kind::Orders => records,
            _ => values,
        }
    }

    /// Fails with the place at which `node` is given its second value.
    fn find_conflict(&self, source: &Source, node: &str) -> Result<()> {
        let mut seen = HashMap::new();
        source.dataset.read(self.kind.tables()[0], |record| {
            let (what, value) = match record.note {
                _ if record.node != node => return Ok(()),
                Some(RowNote::Features { columns, digest }) => (columns, digest),
                None if self.kind == Kind::Years && !record.key.is_empty() => {
                    (0, record.value.to_bits())
                }
                _ => return Ok(()),
            };
            match *seen.entry(what).or_insert(value) == value {
                true => Ok(()),
                false => Err(Error::invalid(self.conflict(node))),
            }
        })?;
        Err(Error::invalid(self.conflict(node)))
    }

    fn conflict(&self, node: &str) -> String {
        let what = if self.kind == Kind::Years { "another year" } else { "other features" };
        format!("an earlier row gives {node:?} {what}")
    }

    /// Refuses a conflict. Years that nobody asked for keep theirs for the split that uses them.
    fn check_conflict(
        &self,
        source: &Source,
        counts: &mut Counts,
        ctx: &TaskContext,
    ) -> Result<()> {
        let Some(node) = counts.conflict.filter(|_| self.kind != Kind::Orders) else {
            return Ok(());
        };
        let files = Strings::written_by(ctx, IDS, counts.nodes.fresh, counts.nodes.fresh_bytes);
        let id = self.earlier_nodes.with(files).open()?.get(node)?;
        match self.find_conflict(source, &id) {
            Err(Error::Input { place, message })
                if self.kind == Kind::Years && !source.dataset.inputs().requires_years() =>
            {
                counts.readings[0].fault.get_or_insert(Fault { place, message });
                Ok(())
            }
            result => result,
        }
    }

    /// Reads the table, numbers its ids and keys, and sorts its cells.
    fn import(&self, source: &Source, limits: &Limits, ctx: &TaskContext) -> Result<()> {
        if self.cost(limits).seconds > limits.task_seconds {
            ctx.expect_checkpoints();
        }
        let journal = &Journal::open(ctx, Duration::from_secs_f64(limits.task_seconds))?;
        let parsed = &journal.step(|saved| runs::read(source, self.kind, saved, journal))?;
        // What the reader's thread freed would otherwise stay resident beside the next steps.
        pages::trim();
        let number = |name, unmerged: Vec<SortedDictionary>, earlier: Earlier| {
            journal.step(|saved: Option<Numbering>| {
                let numbering = saved.unwrap_or_else(|| Numbering::begin(name, unmerged));
                numbering.complete(name, earlier, journal)
            })
        };
        let inputs = source.dataset.inputs();
        let earlier =
            Earlier { known: &self.earlier_nodes, is_batch: inputs.is_batch(), unlabelled: None };
        let ids = parsed.runs.iter().map(|run| &run.nodes).chain(&parsed.numbers);
        let nodes = &number(IDS, ids.cloned().collect(), earlier)?;
        let must_join = match self.kind {
            Kind::Labels | Kind::Split => true,
            Kind::Years if !inputs.requires_years() => false,
            _ => !inputs.is_batch(),
        };
        if must_join {
            self.check_join(&nodes.found, parsed)?;
        }
        let unlabelled = if self.kind == Kind::Labels {
            similar_classes::note(parsed, ctx)?;
            minus_one::unlabelled(parsed, inputs, ctx)?
        } else {
            None
        };
        let keys = &number(
            KEYS,
            parsed.runs.iter().map(|run| run.keys.clone()).collect(),
            Earlier { known: &Ids::default(), unlabelled, ..earlier },
        )?;
        let mut counts = Counts {
            nodes: nodes.found.clone(),
            keys: keys.found.clone(),
            readings: parsed.readings.clone(),
            ..Counts::default()
        };
        let rows = self.earlier_nodes.count() + counts.nodes.fresh;
        Assembly { journal, parsed, kind: self.kind, nodes, keys, rows }.run(&mut counts)?;
        self.check_conflict(source, &mut counts, ctx)?;
        if let Some(first) = counts.readings.first_mut() {
            let left_out =
                LeftOut { missing_labels: counts.unlabelled as u64, ..LeftOut::default() };
            first.left_out.add(left_out);
            first.notices.extend(left_out.notices());
        }
        ctx.save(COUNTS, &counts)
    }

    /// About how many entries the runs' dictionaries have, of ids and of keys.
    fn listed(&self, memory: usize) -> [usize; 2] {
        let Census { records, mentions, nodes, id_bytes, keys, key_bytes, .. } = self.census;
        if !self.overflows(memory) {
            return [nodes.min(mentions), keys];
        }
        // A text may be listed in every run that mentions it.
        let runs = 1 + records.saturating_mul(4 * (id_bytes + key_bytes + 80)) / memory;
        let ids = if self.is_numbered(memory) { nodes.min(mentions) } else { mentions };
        [ids, records.min(keys.saturating_mul(runs)).max(keys)]
    }

    fn declare_drafts(&self, task: Task, memory: usize) -> Task {
        let Census { records, nodes, id_bytes, keys, key_bytes, weighted, row_bytes, .. } =
            self.census;
        let journal = 4 * MIB + 5 * keys + 2 * self.expected().profile.index_bytes();
        let [listed_ids, listed_keys] = self.listed(memory);
        let [ids_bytes, keys_bytes] = [listed_ids * (id_bytes + 6), listed_keys * (key_bytes + 6)];
        let sorted = self.sorted_cells();
        let row_bits = buckets::row_bits(nodes, sorted, memory / 2);
        let node_bits = packed::bits(self.census.numbers_end.unwrap_or(0).max(nodes));
        // A value needs no bits if all are 1, and an arc's direction needs one.
        let [provisional_bits, sorted_bits] = match self.kind {
            Kind::Edges { .. } if weighted => [96, row_bits + node_bits + 32],
            Kind::Edges { .. } => [64, row_bits + node_bits + 1],
            _ => [96, row_bits + 64],
        };
        let drafts = [
            (CELLS.into(), packed::bytes(records, provisional_bits)),
            (ROWS.into(), row_bytes),
            (DICTIONARIES.into(), ids_bytes + keys_bytes),
            (OPEN_DICTIONARIES[0].into(), if self.is_numbered(memory) { 0 } else { ids_bytes }),
            (OPEN_DICTIONARIES[1].into(), keys_bytes),
            (maps_name(IDS), packed::bytes(listed_ids, 2 * node_bits)),
            (maps_name(KEYS), packed::bytes(listed_keys, 64)),
            (BUCKETS.into(), packed::bytes(sorted, sorted_bits)),
        ];
        let task = Journal::declare(task, journal);
        drafts
            .into_iter()
            .fold(task, |task, (name, bytes)| task.writes(name, Retention::Draft, bytes))
    }

    fn declare_result(&self, task: Task) -> Task {
        let expected = self.expected();
        let task = Strings::declare(task, IDS, expected.nodes.fresh, expected.nodes.fresh_bytes);
        let task = Strings::declare(task, KEYS, expected.keys.fresh, expected.keys.fresh_bytes);
        match self.kind {
            Kind::Edges { .. } => {
                let task = Graph::declare(task, BOTH_WAYS, expected.both_ways);
                Graph::declare(task, ONE_WAY, expected.one_way)
            }
            Kind::Content => {
                let Profile { rows, dense_columns, cells, .. } = expected.profile;
                let dense_cells = if dense_columns > 0 { self.census.features } else { 0 };
                let sparse = Profile { cells: cells - dense_cells, ..expected.profile };
                task.writes(FEATURES, Retention::Kept, sparse.bytes())
                    .writes(DENSE, Retention::Kept, dense::bytes(rows, dense_columns))
                    .writes(FREQUENCIES, Retention::Kept, 4 * self.census.keys)
            }
            Kind::Titles | Kind::Texts => {
                let Census { records, title_bytes, nodes, .. } = self.census;
                Strings::declare(task, TITLES, records, title_bytes).writes(
                    PLACES,
                    Retention::Kept,
                    4 * nodes,
                )
            }
            _ => task.writes(TABLE, Retention::Kept, size_of::<Cell>() * self.sorted_cells()),
        }
    }
}

impl Stage for Import<'_> {
    /// The limits of the host that began it. They size the forecast and space the checkpoints, and
    /// change no output.
    type Plan = Limits;
    type Output = Imported;
    const NAME: &'static str = "import";
    const VERSION: u32 = 3;

    fn plan(&self, limits: Limits) -> Result<Limits> {
        Ok(limits)
    }

    fn cost(&self, &Limits { memory, .. }: &Limits) -> Cost {
        let Census { records, nodes, keys, features_in_rows, .. } = self.census;
        let sorted = self.sorted_cells();
        let dictionaries = self.dictionary_bytes(memory);
        // Once the dictionaries overflow, many mentions of a text are sorted and merged.
        let mentions = self.census.mentions + if keys > 1 << 16 { records } else { 0 };
        let repeated = if 4 * dictionaries > 3 * memory { mentions / 4 } else { 0 };
        let listed = repeated.max(nodes.min(mentions) + keys);
        let reading = match self.census.reading_seconds {
            0.0 => records as f64 * 3e-8 + features_in_rows as f64 * 2e-9,
            measured => measured,
        };
        let numbers_map = 4 * self.census.numbers_end.unwrap_or(0).max(nodes).min(memory / 16);
        let parsing = batches::threads_memory(memory).min(40 * records + self.census.row_bytes);
        // A hub's bucket is spilled a second time.
        let largest_bucket = sorted.min(nodes + sorted / 16);
        Cost {
            memory: 16 * MIB + 6 * keys * usize::from(self.kind == Kind::Content),
            elastic: 8 * MIB
                + (40 * sorted + numbers_map)
                    .max(self.census.reader_bytes + parsing + dictionaries),
            spill: MIB + size_of::<Cell>() * largest_bucket + self.census.prepared_bytes,
            seconds: 0.01
                + reading
                + sorted as f64 * 4e-8
                + listed as f64 * 2.5e-7
                + features_in_rows as f64 * 4e-9,
        }
    }

    fn parallelism(&self, _: &Limits) -> Parallelism {
        // Numbering, distributing the cells and writing the result each take one thread.
        Parallelism::serial_share(0.4)
    }

    fn tasks(&self, limits: &Limits) -> Vec<Task> {
        // Progress counts the records as they are read, and as they are sorted.
        let task = Task::new(2 * self.census.records).writes(COUNTS, Retention::Kept, MIB);
        vec![self.declare_drafts(self.declare_result(task), limits.memory)]
    }

    fn run(&self, limits: &Limits, _: usize, ctx: &TaskContext) -> Result<()> {
        let source = self.source.ok_or_else(|| Error::failed("there are no files to import"))?;
        source.dataset.prepare(ctx.scratch().parent(), ctx.progress)?;
        let imported = self.import(source, limits, ctx);
        if imported.as_ref().is_err_and(|error| !error.is_bad_input()) {
            source.dataset.keep_prepared();
        }
        imported
    }
    fn output(&self, _: &Limits, files: &Files) -> Result<Imported> {
        let counts = files.value_or(COUNTS, self.expected())?;
        let fresh = Strings::new(files, IDS, counts.nodes.fresh, counts.nodes.fresh_bytes);
        Ok(Imported {
            ids: self.earlier_nodes.with(fresh),
            counts,
            kind: self.kind,
            files: files.clone(),
        })
    }
}

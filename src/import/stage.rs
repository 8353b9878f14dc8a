//! The tasks of an import, and what they take.

use serde::Serialize;

use super::assemble::Assembly;
use super::census::Census;
use super::intake::{self, CELLS, DICTIONARIES, INDEX, Intake};
use super::numbering::{self, Numbered};
use super::source::Source;
use super::{
    BOTH_WAYS, COUNTS, Counts, FEATURES, FREQUENCIES, GRAPH, IDS, Imported, KEYS, Kind, MAPS,
    NUMBERED, PLACES, TABLE, TITLES,
};
use crate::budget::MIB;
use crate::error::{Error, Result};
use crate::graph::csr::Graph;
use crate::graph::ids::Ids;
use crate::math::pages;
use crate::store::sort::Cell;
use crate::store::stage::{Cost, Desk, Files, Life, Limits, Stage, Task};
use crate::store::strings::Strings;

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
        self.census.counts(self.kind, self.earlier_nodes.count())
    }

    fn dictionary_bytes(&self) -> usize {
        let Census { nodes, id_bytes, keys, key_bytes, .. } = self.census;
        nodes * (id_bytes + 40) + keys * (key_bytes + 40)
    }

    /// Whether the dictionaries may have to be spilled before the end.
    fn overflows(&self, memory: usize) -> bool {
        2 * (self.dictionary_bytes() + 8 * MIB) > memory
    }

    fn number(&self, intake: &Intake, desk: &Desk) -> Result<()> {
        let (runs, no_keys) = (&intake.runs, Ids::default());
        let (nodes, keys) = desk.write(MAPS, |maps| {
            let nodes = runs.iter().map(|run| &run.nodes);
            let nodes = numbering::number(nodes, &self.earlier_nodes, (IDS, maps), desk)?;
            let keys = runs.iter().map(|run| &run.keys);
            Ok((nodes, numbering::number(keys, &no_keys, (KEYS, maps), desk)?))
        })?;
        self.check_join(&nodes, intake)?;
        desk.save(
            NUMBERED,
            &Counts { nodes, keys, readings: intake.readings.clone(), ..<_>::default() },
        )
    }

    /// Two files that spell their ids differently would otherwise give a run on nonsense.
    fn check_join(&self, nodes: &Numbered, intake: &Intake) -> Result<()> {
        let (own, earlier) = (nodes.fresh + nodes.matched, self.earlier_nodes.count());
        if nodes.matched * 20 >= own.min(earlier) {
            return Ok(());
        }
        Err(Error::Input {
            place: intake.readings.first().map(|reading| reading.file.clone()).unwrap_or_default(),
            message: format!(
                "only {} of its {own} ids are in the other files: it has {:?}, where they have {:?}",
                nodes.matched,
                nodes.example,
                self.earlier_nodes.open()?.get(0)?
            ),
        })
    }

    fn declare_result(&self, task: Task) -> Task {
        let expected = self.expected();
        match self.kind {
            Kind::Edges { directed: false } => Graph::declare(task, BOTH_WAYS, expected.both_ways),
            Kind::Edges { directed: true } => Graph::declare(
                Graph::declare(task, BOTH_WAYS, expected.both_ways),
                GRAPH,
                expected.graph,
            ),
            Kind::Content => task.writes(FEATURES, Life::Kept, expected.profile.bytes()).writes(
                FREQUENCIES,
                Life::Kept,
                4 * self.census.keys,
            ),
            Kind::Titles => task.writes(PLACES, Life::Kept, 4 * self.census.nodes),
            _ => task.writes(TABLE, Life::Kept, size_of::<Cell>() * self.census.records),
        }
    }
}

impl Stage for Import<'_> {
    /// The memory of the host that began it. It sizes the forecast, and changes no output.
    type Plan = usize;
    type Output = Imported;

    fn plan(&self, limits: Limits) -> Result<usize> {
        Ok(limits.memory)
    }

    fn cost(&self, &memory: &usize) -> Cost {
        let Census { records, nodes, keys, reading_seconds, reader_bytes, .. } = self.census;
        let sorted = records
            * match self.kind {
                Kind::Edges { directed } => 2 + usize::from(directed),
                _ => 1,
            };
        // Once the dictionaries overflow, most mentions of a text are sorted and merged.
        let mentions = records * (1 + usize::from(self.kind.is_edges() || keys > 1 << 16));
        let listed = if 4 * self.dictionary_bytes() > 3 * memory { mentions / 4 } else { 0 }
            .max(nodes.min(mentions) + keys);
        let reading = if reading_seconds > 0.0 { reading_seconds } else { records as f64 * 6e-8 };
        Cost {
            memory: 16 * MIB + 4 * keys * usize::from(self.kind == Kind::Content),
            elastic: 8 * MIB
                + (40 * sorted + 4 * nodes).max(reader_bytes + self.dictionary_bytes()),
            // A hub's bucket is spilled a second time.
            spill: MIB + (18 * sorted).max(24 * records),
            seconds: 0.01 + reading + sorted as f64 * 4e-8 + listed as f64 * 2.5e-7,
        }
    }

    fn tasks(&self, &memory: &usize) -> Vec<Task> {
        let Census { records, nodes, id_bytes, keys, key_bytes, .. } = self.census;
        // Once the dictionaries overflow, a text may be listed in every run that mentions it.
        let (nodes, keys) = if self.overflows(memory) { (records, records) } else { (nodes, keys) };
        let key_bytes = if self.kind.is_edges() { id_bytes } else { key_bytes };
        let read = Task::new(records)
            .writes(CELLS, Life::Scratch, size_of::<Cell>() * records)
            .writes(DICTIONARIES, Life::Scratch, nodes * (id_bytes + 6) + keys * (key_bytes + 6))
            .writes(INDEX, Life::Scratch, MIB);
        let read = match self.kind {
            Kind::Titles => Strings::declare(read, TITLES, records, self.census.title_bytes),
            _ => read,
        };
        let number = Task::new(records / 8)
            .reads([DICTIONARIES, INDEX])
            .writes(MAPS, Life::Scratch, 4 * (nodes + keys))
            .writes(NUMBERED, Life::Scratch, MIB);
        let Counts { nodes, keys, .. } = self.expected();
        let number = Strings::declare(number, IDS, nodes.fresh, nodes.fresh_bytes);
        let number = Strings::declare(number, KEYS, keys.fresh, keys.fresh_bytes);
        let assemble = Task::new(2 * records).reads([CELLS, INDEX, MAPS, NUMBERED]);
        vec![read, number, self.declare_result(assemble.writes(COUNTS, Life::Kept, MIB))]
    }

    fn run(&self, _: &usize, index: usize, desk: &Desk) -> Result<()> {
        if index == 0 {
            let source =
                self.source.ok_or_else(|| Error::failed("there are no files to import"))?;
            return intake::read(source, self.kind, desk);
        }
        // What the reader's thread freed would otherwise stay resident beside this task.
        pages::trim();
        let intake: &Intake = &desk.file(INDEX).value()?;
        if index == 1 {
            return self.number(intake, desk);
        }
        let mut counts: Counts = desk.file(NUMBERED).value()?;
        let nodes = self.earlier_nodes.count() + counts.nodes.fresh;
        Assembly { desk, intake, kind: self.kind, nodes }.run(&mut counts)?;
        desk.save(COUNTS, &counts)
    }

    fn output(&self, _: &usize, files: &Files) -> Result<Imported> {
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

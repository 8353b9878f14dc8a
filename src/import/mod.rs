//! Turns the records of a user's table into numbered, sorted files, in bounded memory.
//!
//! Every table takes the same three steps: read it once under provisional numbers, merge the
//! dictionaries into final numbers, and sort the cells.

mod assemble;
mod buckets;
pub mod census;
mod dictionary;
mod intake;
mod numbering;
pub mod roles;
pub mod source;
mod words;

use serde::{Deserialize, Serialize};

use self::assemble::Assembly;
use self::census::Census;
use self::intake::{CELLS, DICTIONARIES, INDEX, Intake};
pub use self::numbering::{MOST_NODES, Numbered};
use self::source::Source;
use crate::budget::MIB;
use crate::error::{Error, Result};
use crate::graph::csr::{Graph, Shape};
use crate::graph::features::{Features, Profile};
use crate::graph::ids::{Ids, Titles};
use crate::input::Reading;
use crate::store::file::Stored;
use crate::store::sort::Cell;
use crate::store::stage::{Cost, Desk, Files, Life, Limits, Stage, Task};
use crate::store::strings::Strings;

/// The column of a record that only says that its node exists.
pub const NO_KEY: u32 = u32::MAX;

const IDS: &str = "ids";
const KEYS: &str = "keys";
const MAPS: &str = "maps";
const NUMBERED: &str = "numbered";
const COUNTS: &str = "counts";
const GRAPH: &str = "directed";
const BOTH_WAYS: &str = "undirected";
const FEATURES: &str = "features.arrow";
const FREQUENCIES: &str = "frequencies.u32";
const TITLES: &str = "titles";
const PLACES: &str = "places.u32";
const TABLE: &str = "table.cells";

/// What a table is for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Kind {
    /// The graph.
    Edges {
        /// Whether an edge leads one way only.
        directed: bool,
    },
    /// Features and the words of texts.
    Content,
    /// The beginnings of texts.
    Titles,
    /// Classes.
    Labels,
    /// Which nodes train, validate and test.
    Split,
    /// When each node appeared.
    Years,
    /// Fixed shuffles of the labelled nodes, a column each.
    Orders,
}

impl Kind {
    /// What the user calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Edges { .. } => "edges",
            Self::Content => "content",
            Self::Titles => "titles",
            Self::Labels => "labels",
            Self::Split => "split",
            Self::Years => "years",
            Self::Orders => "orders",
        }
    }

    fn is_edges(self) -> bool {
        matches!(self, Self::Edges { .. })
    }
}

/// What an import found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    /// The table's nodes.
    pub nodes: Numbered,
    /// Its features, labels or titles.
    pub keys: Numbered,
    /// Its records after merging; undirected edges count once.
    pub cells: usize,
    /// The records that were merged into another.
    pub repeats: usize,
    /// The loops that were dropped.
    pub self_loops: usize,
    /// The edges that were dropped for a weight of zero.
    pub zero_weights: usize,
    /// Its nodes that have no edge.
    pub isolated: usize,
    /// Its nodes that no arc leaves.
    pub dead_ends: usize,
    /// How each file was read.
    pub readings: Vec<Reading>,
    graph: Shape,
    both_ways: Shape,
    profile: Profile,
    title_bytes: usize,
}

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

/// An imported table.
#[derive(Clone)]
pub struct Imported {
    /// What was found.
    pub counts: Counts,
    /// The nodes of this table and the earlier ones.
    pub ids: Ids,
    kind: Kind,
    files: Files,
}

/// Cells in order, with the names of their columns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CellTable {
    /// The cells.
    pub cells: Stored,
    /// How many there are.
    pub len: usize,
    /// The name of each column, ascending.
    pub keys: Strings,
}

impl Imported {
    /// The graph that walks follow.
    pub fn graph(&self) -> Graph {
        match self.kind {
            Kind::Edges { directed: true } => Graph::new(&self.files, GRAPH, self.counts.graph),
            _ => self.both_ways(),
        }
    }

    /// The graph with every edge in both directions.
    pub fn both_ways(&self) -> Graph {
        Graph::new(&self.files, BOTH_WAYS, self.counts.both_ways)
    }

    /// The content.
    pub fn features(&self) -> Features {
        let (batches, frequencies) = (self.files.get(FEATURES), self.files.get(FREQUENCIES));
        Features { profile: self.counts.profile, batches, frequencies }
    }

    /// The names of the features or labels, ascending.
    pub fn keys(&self) -> Strings {
        Strings::new(&self.files, KEYS, self.counts.keys.fresh, self.counts.keys.fresh_bytes)
    }

    /// The titles.
    pub fn titles(&self) -> Titles {
        let texts = Strings::new(&self.files, TITLES, self.counts.cells, self.counts.title_bytes);
        Titles { texts, places: self.files.get(PLACES) }
    }

    /// The labels, split, years or orders.
    pub fn table(&self) -> CellTable {
        CellTable { cells: self.files.get(TABLE), len: self.counts.cells, keys: self.keys() }
    }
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

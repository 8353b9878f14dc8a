//! The batches' content in the run's columns, and any part of the whole.

use serde::{Deserialize, Serialize};

use super::columns::{NamedFeatures, UNKNOWN};
use super::node_set::{NodeMask, NodeSet};
use super::single_task::SingleTask;
use crate::data::features::{Features, FeaturesWriter, Profile};
use crate::engine::stage::{Files, Retention, Task, TaskContext};
use crate::error::Result;
use crate::math::sparse::SparseRows;
use crate::parallel::pieces;

const FEATURES: &str = "features.arrow";
const FREQUENCIES: &str = "frequencies.u32";
const GIVEN: &str = "given";
const CHANGED: &str = "changed";
/// The bytes of a cell in a decoded batch, in a row that was read, and in one that is written.
const CELL_BYTES: usize = 32;

/// Columns and values.
type Cells = Vec<(u32, f32)>;

fn cells_of(rows: &SparseRows, index: usize) -> impl Iterator<Item = (u32, f32)> + Clone {
    let (columns, values) = rows.row(index);
    columns.iter().copied().zip(values.iter().copied())
}

/// The memory of reading `rows` rows at a time.
fn reading_bytes(profile: Profile, rows: usize) -> usize {
    let cells = profile.largest_batch * rows.div_ceil(profile.batch_rows.max(1));
    profile.index_bytes() + CELL_BYTES * cells.min(profile.cells)
}

/// Declares that `task` writes features of at most this size.
pub fn declare_features(task: Task, rows: usize, columns: usize, cells: usize) -> Task {
    let profile = Profile { rows, cells, ..Profile::empty(rows, columns, cells) };
    let task = task.writes(FEATURES, Retention::Kept, profile.bytes());
    task.writes(FREQUENCIES, Retention::Kept, 4 * columns)
}

/// Writes them. `fill` gives the cells in order, and returns the number of rows.
pub fn write_features(
    ctx: &TaskContext,
    empty: Profile,
    fill: impl FnOnce(&mut FeaturesWriter) -> Result<usize>,
) -> Result<Profile> {
    let (profile, frequencies) = ctx.write(FEATURES, |file| {
        let mut writer = FeaturesWriter::new(file, empty.into())?;
        let rows = fill(&mut writer)?;
        writer.finish(rows)
    })?;
    ctx.save_values(FREQUENCIES, &frequencies).map(|()| profile)
}

/// The features that a stage wrote.
pub fn written_features(profile: Profile, files: &Files) -> Features {
    Features {
        profile,
        batches: files.get(FEATURES),
        frequencies: files.get(FREQUENCIES),
        dense: None,
    }
}

/// The stage that finds the rows which the batches change. A node's words and its other features
/// are each replaced by the latest batch that has any.
#[derive(Serialize)]
pub struct AddContent {
    pub base: NamedFeatures,
    pub batches: Vec<NamedFeatures>,
    /// The nodes whose text is new to a sentence encoder, even if their words are not.
    pub reworded: Option<NodeSet>,
    pub universe: usize,
}

/// What [`AddContent`] found.
#[derive(Clone)]
pub struct AddedContent {
    /// The nodes that the batches have content for.
    pub given: NodeSet,
    /// Those whose row differs from the run's.
    pub changed: NodeSet,
    /// A row for each of those.
    pub features: Features,
    /// The share of the batches' values whose column the run lacks.
    pub unknown_share: f64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct AddedSizes {
    profile: Profile,
    given: usize,
    cells: usize,
    unknown_cells: usize,
}

/// What the batches say of one node.
#[derive(Clone, Default)]
struct GivenRow {
    words: Option<Cells>,
    others: Option<Cells>,
}

impl GivenRow {
    /// Takes the `cells` of a batch whose first columns are `words`, and which `map` renumbers.
    fn replace(
        &mut self,
        cells: impl Iterator<Item = (u32, f32)> + Clone,
        words: u32,
        map: &[u32],
    ) {
        for (is_word, part) in [(true, &mut self.words), (false, &mut self.others)] {
            let mut cells = cells.clone().filter(|cell| (cell.0 < words) == is_word).peekable();
            if cells.peek().is_some() {
                let renumbered = cells.map(|(column, value)| (map[column as usize], value));
                *part =
                    Some(renumbered.filter(|cell| cell.0 != UNKNOWN && cell.1 != 0.0).collect());
            }
        }
    }

    fn is_empty(&self) -> bool {
        self.words.is_none() && self.others.is_none()
    }

    /// The whole row, given the `old` one. The run's first `words` of `columns` are words.
    fn laid_over(self, old: &[(u32, f32)], words: u32, columns: usize) -> Cells {
        let (old_words, old_others) = old.split_at(old.partition_point(|cell| cell.0 < words));
        let mut row = self.words.unwrap_or_else(|| old_words.to_vec());
        match self.others {
            // As in an import, one zero tells a row of zeros from a row that was not given.
            Some(others) if others.is_empty() && (words as usize) < columns => {
                row.push((words, 0.0))
            }
            others => row.extend(others.as_deref().unwrap_or(old_others)),
        }
        row
    }
}

impl AddContent {
    fn profiles(&self) -> impl Iterator<Item = Profile> + Clone {
        self.batches.iter().map(|batch| batch.features.profile)
    }

    fn tile(&self) -> usize {
        self.profiles().map(|profile| profile.batch_rows).max().unwrap_or(1)
    }

    /// About how many rows and cells it writes.
    fn size(&self) -> (usize, usize) {
        let rows = self.profiles().map(|profile| profile.filled_rows).sum();
        (rows, self.profiles().map(|profile| profile.cells).sum())
    }
}

impl SingleTask for AddContent {
    type Sizes = AddedSizes;
    type Output = AddedContent;
    const NAME: &'static str = "add-content";

    fn memory(&self) -> usize {
        let base = self.base.features.profile;
        let tables = self.profiles().chain([base]);
        let maps = tables.clone().map(|profile| 8 * profile.columns + profile.index_bytes());
        let rows = tables.map(|profile| reading_bytes(profile, self.tile())).max().unwrap_or(0);
        maps.sum::<usize>() + rows + 3 * NodeSet::bytes(self.universe)
    }

    fn task(&self) -> Task {
        let (rows, cells) = self.size();
        let task = declare_features(Task::new(self.universe), rows, self.base.names.len, cells);
        NodeSet::declare(NodeSet::declare(task, GIVEN, self.universe), CHANGED, self.universe)
    }

    fn write(&self, ctx: &TaskContext) -> Result<AddedSizes> {
        let open = |batch: &NamedFeatures| {
            Ok((batch.features.open()?, batch.words()? as u32, batch.columns_in(&self.base)?))
        };
        let batches = self.batches.iter().map(open).collect::<Result<Vec<_>>>()?;
        let base = self.base.features.open()?;
        let words = self.base.words()? as u32;
        let columns = self.base.names.len;
        let reworded = self.reworded.as_ref().map(NodeSet::mask).transpose()?;
        let is_reworded = |node| reworded.as_ref().is_some_and(|nodes| nodes.contains(node));
        let mut given = NodeMask::new(self.universe);
        let mut changed = NodeMask::new(self.universe);
        let mut sizes = AddedSizes::default();
        let (rows, cells) = self.size();
        sizes.profile = write_features(ctx, Profile::empty(rows, columns, cells), |writer| {
            let mut written = 0;
            for tile in pieces(0..self.universe, self.tile()) {
                ctx.progress.advance(tile.len() as u64)?;
                let mut rows = vec![GivenRow::default(); tile.len()];
                for (reader, words, map) in &batches {
                    let read = reader.rows(tile.clone())?;
                    let unknown = read.columns.iter().filter(|&&at| map[at as usize] == UNKNOWN);
                    sizes.unknown_cells += unknown.count();
                    sizes.cells += read.columns.len();
                    for (at, row) in rows.iter_mut().enumerate() {
                        row.replace(cells_of(&read, at), *words, map);
                    }
                }
                let numbered = (tile.start as u32..).zip(rows);
                let rows = Vec::from_iter(
                    numbered.filter(|(node, row)| !row.is_empty() || is_reworded(*node)),
                );
                let held = base.select(rows.iter().map(|(node, _)| *node))?;
                for (at, (node, row)) in rows.into_iter().enumerate() {
                    given.insert(node);
                    let old = Vec::from_iter(cells_of(&held, at));
                    let new = row.laid_over(&old, words, columns);
                    if new != old || is_reworded(node) {
                        changed.insert(node);
                        new.into_iter()
                            .try_for_each(|cell| writer.push(written, cell.0, cell.1))?;
                        written += 1;
                    }
                }
            }
            Ok(written as usize)
        })?;
        changed.save(ctx, CHANGED)?;
        Ok(AddedSizes { given: given.save(ctx, GIVEN)?, ..sizes })
    }

    fn describe(&self, sizes: AddedSizes, files: &Files) -> AddedContent {
        AddedContent {
            given: NodeSet::new(files, GIVEN, self.universe, sizes.given),
            changed: NodeSet::new(files, CHANGED, self.universe, sizes.profile.rows),
            features: written_features(sizes.profile, files),
            unknown_share: sizes.unknown_cells as f64 / sizes.cells.max(1) as f64,
        }
    }
}

/// The stage that writes the features of some nodes, which it numbers from zero.
#[derive(Serialize)]
pub struct SelectFeatures {
    pub base: Features,
    /// Some nodes, and a row for each that replaces the run's.
    pub changed: Option<(NodeSet, Features)>,
    pub nodes: NodeSet,
}

impl SelectFeatures {
    fn profiles(&self) -> impl Iterator<Item = Profile> {
        let changed = self.changed.iter().map(|(_, features)| features.profile);
        changed.chain([self.base.profile])
    }

    /// The rows in a batch: as few as in either source, since the nodes may all be of one.
    fn tile(&self) -> usize {
        self.profiles().map(|profile| profile.batch_rows).min().unwrap_or(1).max(1)
    }
}

impl SingleTask for SelectFeatures {
    type Sizes = Profile;
    type Output = Features;
    const NAME: &'static str = "select-features";

    fn memory(&self) -> usize {
        let reading = self.profiles().map(|profile| reading_bytes(profile, 2 * self.tile()));
        let written =
            Profile { rows: self.nodes.count, batch_rows: self.tile(), ..Profile::default() };
        let writing = written.index_bytes() + 4 * self.base.profile.columns;
        reading.sum::<usize>() + writing + 2 * NodeSet::bytes(self.nodes.universe)
    }

    fn task(&self) -> Task {
        let cells = self.profiles().map(|profile| profile.cells).sum();
        let rows = self.nodes.count;
        declare_features(Task::new(rows), rows, self.base.profile.columns, cells)
    }

    fn write(&self, ctx: &TaskContext) -> Result<Profile> {
        let index = self.nodes.index()?;
        let base = self.base.open()?;
        let changed = match &self.changed {
            Some((nodes, features)) => Some((nodes.index()?, features.open()?)),
            None => None,
        };
        let position = |node| changed.as_ref().and_then(|(nodes, _)| nodes.position(node));
        let columns = self.base.profile.columns;
        let empty = Profile { columns, batch_rows: self.tile(), ..Profile::default() };
        write_features(ctx, empty, |writer| {
            for tile in pieces(0..self.nodes.count, self.tile()) {
                ctx.progress.advance(tile.len() as u64)?;
                let nodes = index.nodes(tile.clone());
                let old =
                    base.select(nodes.iter().copied().filter(|&at| position(at).is_none()))?;
                let positions = nodes.iter().filter_map(|&node| position(node));
                let new = changed.as_ref().map(|(_, reader)| reader.select(positions));
                let mut sources = [(old, 0), (new.transpose()?.unwrap_or_default(), 0)];
                for (row, &node) in (tile.start as u32..).zip(&nodes) {
                    let (rows, next) = &mut sources[usize::from(position(node).is_some())];
                    cells_of(rows, *next).try_for_each(|cell| writer.push(row, cell.0, cell.1))?;
                    *next += 1;
                }
            }
            Ok(self.nodes.count)
        })
    }

    fn describe(&self, profile: Profile, files: &Files) -> Features {
        written_features(profile, files)
    }
}

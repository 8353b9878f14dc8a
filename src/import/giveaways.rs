//! Names the features that alone give away the training labels, as a copy of the labels would.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use serde::Serialize;

use crate::budget::MIB;
use crate::data::features::Features;
use crate::data::labels::Labels;
use crate::data::strings::Strings;
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::storage::sort::Cell;

const NAMES: &str = "names";
/// The most training nodes that are looked at, and the most values of theirs.
const SAMPLE_NODES: usize = 1000;
const SAMPLE_CELLS: usize = 1 << 18;
/// With fewer nodes of a class than this, a match may be chance.
const TELLING_NODES: usize = 10;
const MOST_NAMED: usize = 8;

/// The stage that finds them.
#[derive(Serialize)]
pub struct FindGiveaways {
    pub features: Features,
    pub keys: Strings,
    pub train: Labels,
}

/// Whether a column tells the classes apart, or one from all others. `cells` are its values that are
/// not zero, ascending by row, and `classes` has the class of each row.
fn gives_away(cells: &[Cell], classes: &[u32], sizes: &BTreeMap<u32, usize>) -> bool {
    let first = classes[cells[0].row as usize];
    let marks_class = cells.len() == sizes[&first]
        && cells.iter().all(|cell| classes[cell.row as usize] == first);
    if marks_class {
        return cells.len().min(classes.len() - cells.len()) >= TELLING_NODES;
    }
    let largest = sizes.values().copied().max().unwrap_or(0);
    if cells.len() + largest + classes.len() / 100 < classes.len() {
        return false;
    }
    // In the order of its values, a giveaway keeps each class together. Ties are shuffled.
    let mut values = vec![0.0; classes.len()];
    cells.iter().for_each(|cell| values[cell.row as usize] = cell.value());
    let shuffled = |row: usize| foldhash::quality::FixedState::default().hash_one(row);
    let mut rows = Vec::from_iter(0..classes.len());
    rows.sort_unstable_by(|&a, &b| {
        values[a].total_cmp(&values[b]).then_with(|| shuffled(a).cmp(&shuffled(b)))
    });
    let changes = rows.windows(2).filter(|pair| classes[pair[0]] != classes[pair[1]]).count();
    let allowed = sizes.len() - 1 + classes.len() / 50;
    changes <= allowed && classes.len() - largest >= TELLING_NODES.max(3 * allowed)
}

impl Stage for FindGiveaways {
    type Plan = ();
    type Output = Vec<String>;

    const NAME: &'static str = "find-giveaways";
    const VERSION: u32 = 1;

    fn plan(&self, _: Limits) -> Result<()> {
        Ok(())
    }

    fn cost(&self, (): &()) -> Cost {
        let profile = self.features.profile;
        let sample = 2 * size_of::<Cell>() * SAMPLE_CELLS.min(profile.cells);
        let memory =
            MIB + self.train.bytes() + profile.index_bytes() + 16 * profile.largest_batch + sample;
        Cost { memory, seconds: 0.02, ..Cost::default() }
    }

    fn tasks(&self, (): &()) -> Vec<Task> {
        vec![Task::new(1).writes(NAMES, Retention::Kept, MIB)]
    }

    fn run(&self, (): &(), _: usize, ctx: &TaskContext) -> Result<()> {
        let train = self.train.load()?;
        let profile = self.features.profile;
        let wanted =
            (SAMPLE_CELLS * profile.filled_rows / profile.cells.max(1)).clamp(1, SAMPLE_NODES);
        let features = self.features.open()?;
        let mut cells = Vec::new();
        let mut classes = Vec::new();
        let mut sizes = BTreeMap::new();
        let positions = Vec::from_iter(
            (0..train.nodes.len()).step_by(train.nodes.len().div_ceil(wanted).max(1)),
        );
        for positions in positions.chunks(16) {
            let rows = features.select(positions.iter().map(|&position| train.nodes[position]))?;
            for (at, &position) in positions.iter().enumerate() {
                let (columns, values) = rows.row(at);
                if columns.is_empty() || cells.len() > 2 * SAMPLE_CELLS {
                    continue;
                }
                let filled = columns.iter().zip(values).filter(|(_, value)| **value != 0.0);
                cells.extend(
                    filled.map(|(&column, &value)| Cell::new(classes.len() as u32, column, value)),
                );
                classes.push(train.set_of[position]);
                *sizes.entry(train.set_of[position]).or_insert(0) += 1;
            }
        }
        cells.sort_unstable_by_key(|cell| (cell.column, cell.row));
        let columns = cells
            .chunk_by(|a, b| a.column == b.column)
            .filter(|cells| gives_away(cells, &classes, &sizes));
        let keys = self.keys.open()?;
        let names = columns
            .take(MOST_NAMED)
            .map(|cells| Ok(keys.get(cells[0].column as usize)?.trim().to_owned()));
        ctx.save(NAMES, &names.collect::<Result<Vec<_>>>()?)?;
        ctx.progress.advance(1)
    }

    fn output(&self, (): &(), files: &Files) -> Result<Vec<String>> {
        files.value_or(NAMES, Vec::new())
    }
}

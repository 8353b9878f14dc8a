//! Gradient-boosted trees whose leaves hold a score for every class.
//!
//! With `g` and `h` the sums of the loss's first and second derivatives over a leaf's rows, a
//! class's best score there is `-g / (h + ridge)`, which gains `g² / (h + ridge)`.

use serde::{Deserialize, Serialize};

use super::Row;
use super::bins::{BINS, Bins, Column, MOST_COLUMNS};
use crate::error::Result;
use crate::learn::examples::Targets;
use crate::learn::learner::Footprint;
use crate::math::random::Random;
use crate::math::vector::add_scaled;
use crate::progress::Progress;

/// The trees that one fit grows.
pub const TREES: usize = 60;
const DEPTH: usize = 4;
const LEAVES: usize = 1 << DEPTH;
const SHRINKAGE: f32 = 0.3;
const RIDGE: f32 = 5.0;
/// A split that gains less than this is not made.
const LEAST_GAIN: f32 = 1e-3;
/// A tree sees a fifth of the columns, but at least this many.
const FEWEST_COLUMNS: usize = 8;

/// The first derivatives of four classes, then their second ones.
type Derivatives = [f32; 8];

/// A row goes right if its value in the column at this position exceeds the threshold.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Split {
    column: u16,
    threshold: f32,
}

/// Complete trees. The root is node 1, and the children of node `n` are `2n` and `2n + 1`.
#[derive(Serialize, Deserialize)]
pub struct Forest {
    /// The columns that splits refer to, ascending.
    columns: Vec<u32>,
    splits: Vec<[Split; LEAVES]>,
    leaves: Vec<f32>,
}

#[inline(always)]
fn add(sums: &mut [Derivatives], sign: f32, gradients: &[Derivatives]) {
    for (sum, gradients) in sums.iter_mut().zip(gradients) {
        *sum = std::array::from_fn(|lane| sum[lane] + sign * gradients[lane]);
    }
}

/// What the rows of `left` and the rest of `all` gain as two leaves.
fn gain(left: &[Derivatives], all: &[Derivatives]) -> f32 {
    let mut gains = [0.0; 4];
    for (left, all) in left.iter().zip(all) {
        for (lane, gain) in gains.iter_mut().enumerate() {
            let (first, second) = (all[lane] - left[lane], all[lane + 4] - left[lane + 4]);
            *gain += left[lane] * left[lane] / (left[lane + 4] + RIDGE)
                + first * first / (second + RIDGE);
        }
    }
    gains.iter().sum()
}

/// The best split of a node so far: the rows past `bin` go right, so none do if it is [`BINS`].
#[derive(Clone, Copy)]
struct Choice {
    gain: f32,
    column: usize,
    bin: usize,
}

/// The rows while a tree grows.
struct Growth<'a> {
    columns: &'a [Column],
    /// The [`Derivatives`] in one row.
    width: usize,
    /// Zero for a row that is held out.
    gradients: Vec<Derivatives>,
    /// Each row's node, counted from the first of its level.
    nodes: Vec<u8>,
    /// For each node of a level and each bin; zero between columns.
    histogram: Vec<Derivatives>,
}

impl Growth<'_> {
    /// The sum over each of a level's `count` nodes.
    fn totals(&self, count: usize) -> Vec<Derivatives> {
        let mut totals = vec![Derivatives::default(); count * self.width];
        for (&node, gradients) in self.nodes.iter().zip(self.gradients.chunks_exact(self.width)) {
            add(&mut totals[node as usize * self.width..], 1.0, gradients);
        }
        totals
    }

    /// Improves the nodes' `choices` by the splits of one column.
    fn try_column(
        &mut self,
        position: usize,
        totals: &[Derivatives],
        choices: &mut [Choice],
        spare: &mut [Derivatives],
    ) {
        let (column, width) = (&self.columns[position], self.width);
        let mut filled = [false; BINS * LEAVES / 2];
        for (row, bin) in column.cells() {
            let cell = self.nodes[row] as usize * BINS + bin;
            filled[cell] = true;
            add(&mut self.histogram[cell * width..], 1.0, &self.gradients[row * width..][..width]);
        }
        for (node, choice) in choices.iter_mut().enumerate() {
            let (all, first) = (&totals[node * width..][..width], node * BINS);
            // Sums run from each end towards the bin of zero, whose own sum is never taken.
            let mut take = |spare: &mut [Derivatives], bin: usize, last_left: usize| {
                let sums = &mut self.histogram[(first + bin) * width..][..width];
                add(spare, 1.0, sums);
                sums.fill(Derivatives::default());
                let gain = gain(spare, all);
                if gain > choice.gain {
                    *choice = Choice { gain, column: position, bin: last_left };
                }
            };
            spare.fill(Derivatives::default());
            for bin in (0..column.zero_bin).filter(|bin| filled[first + bin]) {
                take(spare, bin, bin);
            }
            spare.fill(Derivatives::default());
            for bin in (column.zero_bin + 1..BINS).rev().filter(|bin| filled[first + bin]) {
                take(spare, bin, bin - 1);
            }
        }
    }

    /// Moves every row to a child of its node.
    fn descend(&mut self, choices: &[Choice]) {
        let zero_side =
            |choice: &Choice| u8::from(self.columns[choice.column].zero_bin > choice.bin);
        let sides: Vec<u8> = choices.iter().map(zero_side).collect();
        self.nodes.iter_mut().for_each(|node| *node = 2 * *node + sides[*node as usize]);
        for (parent, choice) in (0..).zip(choices).filter(|(_, choice)| choice.bin < BINS) {
            for (row, bin) in self.columns[choice.column].cells() {
                if self.nodes[row] / 2 == parent {
                    self.nodes[row] = 2 * parent + u8::from(bin > choice.bin);
                }
            }
        }
    }

    /// Grows a tree on the columns at `positions`, and leaves each row in its leaf.
    fn grow(&mut self, positions: &[usize]) -> [Split; LEAVES] {
        let mut splits = [Split { column: 0, threshold: f32::INFINITY }; LEAVES];
        let mut spare = vec![Derivatives::default(); self.width];
        self.nodes.fill(0);
        for count in (0..DEPTH).map(|level| 1 << level) {
            let totals = self.totals(count);
            let unsplit = |all| Choice { gain: gain(all, all) + LEAST_GAIN, column: 0, bin: BINS };
            let mut choices: Vec<_> = totals.chunks_exact(self.width).map(unsplit).collect();
            for &position in positions {
                self.try_column(position, &totals, &mut choices, &mut spare);
            }
            for (split, choice) in splits[count..].iter_mut().zip(&choices) {
                if let Some(&threshold) = self.columns[choice.column].thresholds.get(choice.bin) {
                    *split = Split { column: choice.column as u16, threshold };
                }
            }
            self.descend(&choices);
        }
        splits
    }
}

impl Forest {
    /// The size and cost of so many trees.
    pub fn footprint(trees: usize, classes: usize) -> Footprint {
        let bytes = trees * LEAVES * (8 + 4 * classes) + 5 * MOST_COLUMNS + 32;
        Footprint { bytes, flops: 20 * trees * (classes + 30) }
    }

    /// The memory that a fit takes for each row.
    pub fn row_bytes(classes: usize) -> usize {
        12 * classes.next_multiple_of(4) + 1
    }

    /// Fits the rows at `members`.
    pub fn fit(
        Bins(columns): &Bins,
        targets: &Targets,
        members: &[usize],
        mut random: Random,
        progress: &Progress,
    ) -> Result<Self> {
        let ids = columns.iter().map(|column| column.id).collect();
        let mut forest = Self { columns: ids, splits: Vec::new(), leaves: Vec::new() };
        if columns.is_empty() {
            return Ok(forest);
        }
        let (classes, width) = (targets.classes, targets.classes.div_ceil(4));
        let mut growth = Growth {
            columns,
            width,
            gradients: vec![Derivatives::default(); targets.rows() * width],
            nodes: vec![0; targets.rows()],
            histogram: vec![Derivatives::default(); LEAVES / 2 * BINS * width],
        };
        let mut scores = targets.prior(members.iter().copied()).repeat(members.len());
        let (mut positions, mut chances) = (Vec::from_iter(0..columns.len()), vec![0.0; classes]);
        let seen = (columns.len() / 5).max(FEWEST_COLUMNS).min(columns.len());
        for _ in 0..TREES {
            for (&row, scores) in members.iter().zip(scores.chunks_exact(classes)) {
                chances.copy_from_slice(scores);
                targets.link.apply(&mut chances);
                set_derivatives(&mut growth.gradients[row * width..], &chances, targets.of(row));
            }
            random.shuffle(&mut positions);
            forest.splits.push(growth.grow(&positions[..seen]));
            let leaves = leaf_scores(&growth.totals(LEAVES), classes);
            for (&row, scores) in members.iter().zip(scores.chunks_exact_mut(classes)) {
                add_scaled(scores, 1.0, &leaves[growth.nodes[row] as usize * classes..]);
            }
            forest.leaves.extend(leaves);
            progress.check()?;
        }
        Ok(forest)
    }

    /// Adds the scores of one row to `scores`.
    pub fn add_scores(&self, (columns, values): Row, scores: &mut [f32]) {
        let mut dense = [0.0; MOST_COLUMNS];
        for (column, &value) in columns.iter().zip(values) {
            if let Ok(position) = self.columns.binary_search(column) {
                dense[position] = value;
            }
        }
        for (splits, leaves) in
            self.splits.iter().zip(self.leaves.chunks_exact(LEAVES * scores.len()))
        {
            let leaf = (0..DEPTH).fold(1, |node, _| {
                let Split { column, threshold } = splits[node % LEAVES];
                2 * node + usize::from(dense[column as usize % MOST_COLUMNS] > threshold)
            });
            add_scaled(scores, 1.0, &leaves[(leaf - LEAVES) * scores.len()..]);
        }
    }
}

/// Sets a row's derivatives from its `chances` and its true `classes`.
fn set_derivatives(gradients: &mut [Derivatives], chances: &[f32], classes: &[u32]) {
    for (gradients, chances) in gradients.iter_mut().zip(chances.chunks(4)) {
        for (lane, &chance) in chances.iter().enumerate() {
            // Smaller chances would have subnormal squares, which are slow.
            (gradients[lane], gradients[lane + 4]) = (chance.max(1e-9), chance * (1.0 - chance));
        }
    }
    classes.iter().for_each(|&class| gradients[class as usize / 4][class as usize % 4] -= 1.0);
}

fn leaf_scores(totals: &[Derivatives], classes: usize) -> Vec<f32> {
    let score = |sums: &[Derivatives], class: usize| {
        let (sums, lane) = (sums[class / 4], class % 4);
        -SHRINKAGE * sums[lane] / (sums[lane + 4] + RIDGE)
    };
    let leaves = totals.chunks_exact(classes.div_ceil(4));
    leaves.flat_map(|sums| (0..classes).map(move |class| score(sums, class))).collect()
}

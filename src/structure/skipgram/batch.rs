//! Cuts walks into batches whose lanes share no row, so that threads give the same bytes in any
//! order.
//!
//! A node that only one lane of a batch uses is trained in place. A node that several use gets a
//! private copy for each, in spare rows after the table, and the copies are merged afterwards.

use std::hint::select_unpredictable as select;
use std::ops::Range;

use super::kernel::block::NEGATIVES;
use crate::math::alias::Alias;
use crate::math::random::Random;
use crate::parallel::part;

/// How many negatives a lane draws for its tokens. Each serves in about five steps.
fn pool_size(tokens: usize) -> usize {
    (2 * tokens / 5).max(2 * NEGATIVES)
}

/// The work of one thread at a time.
pub struct Lane {
    /// Its walks, as ranges of the batch's `places`, end to end.
    pub walks: Vec<Range<usize>>,
    /// Its negatives in `places`.
    pub negatives: Range<usize>,
    /// Its part of the batch's `copies`.
    pub copies: Range<usize>,
    pub random: Random,
}

/// Lanes that train at once.
pub struct Batch {
    /// The rows of the table, which the spare ones follow.
    pub nodes: usize,
    pub lanes: Vec<Lane>,
    /// For each token and negative, its node, or the spare row of its lane's copy.
    pub places: Vec<u32>,
    /// For each token, how far back its lane had the same node; at most 255.
    pub repeats: Vec<u8>,
    /// What each spare row holds.
    pub copies: Vec<RowCopy>,
    /// The last copy of each node that has any.
    pub merges: Vec<u32>,
}

/// One lane's copy of a node's rows.
#[derive(Clone, Copy, Default)]
pub struct RowCopy {
    pub node: u32,
    /// The copy of the same node before this one, or [`NONE`].
    earlier: u32,
}

/// No copy, or no position.
const NONE: u32 = u32::MAX;

/// The most places in a batch of `lanes` lanes and so many tokens.
pub fn most_places(tokens: usize, lanes: usize) -> usize {
    tokens + pool_size(tokens) + lanes * pool_size(0)
}

impl Batch {
    /// Lays out `walks` in at most `lanes` lanes, for a table of `nodes` rows.
    pub fn new(
        walks: &[&[u32]],
        lanes: usize,
        nodes: usize,
        noise: &Alias,
        mut random: Random,
    ) -> Self {
        let tokens = walks.iter().map(|walk| walk.len()).sum();
        let mut places = Vec::with_capacity(most_places(tokens, lanes));
        let count = lanes.min(walks.len());
        let lane = |index| {
            let first = places.len();
            let walks = walks[part(walks.len(), count, index)].iter().map(|walk| {
                places.extend_from_slice(walk);
                places.len() - walk.len()..places.len()
            });
            let walks = walks.collect();
            let end = places.len();
            places.extend((0..pool_size(end - first)).map(|_| noise.sample(&mut random)));
            Lane {
                walks,
                negatives: end..places.len(),
                copies: 0..0,
                random: Random::new(&[random.bits()]),
            }
        };
        let lanes = (0..count).map(lane).collect();
        let mut batch = Self {
            nodes,
            lanes,
            places,
            repeats: Vec::new(),
            copies: Vec::new(),
            merges: Vec::new(),
        };
        assert!(batch.places.iter().fold(0, |most, &node| node.max(most)) < nodes as u32);
        batch.separate();
        batch
    }

    /// For each place, the position of the last use of its node before it, or [`NONE`].
    fn previous_uses(&self) -> Vec<u32> {
        // The table is kept so empty that a second probe, which no processor predicts, is rare.
        let bits = (4 * self.places.len()).next_power_of_two().ilog2();
        let mut latest = vec![(NONE, NONE); 1 << bits];
        let previous = self.places.iter().zip(0..).map(|(&node, position)| {
            let mut slot = (node.wrapping_mul(0x9e37_79b1) >> (32 - bits)) as usize;
            while (latest[slot].0 ^ node).min(!latest[slot].0) != 0 {
                slot = (slot + 1) & (latest.len() - 1);
            }
            std::mem::replace(&mut latest[slot], (node, position)).1
        });
        previous.collect()
    }

    /// Gives each lane its copies of the nodes that another lane uses too.
    fn separate(&mut self) {
        let previous = self.previous_uses();
        let len = self.places.len();
        let nodes = self.nodes;
        let distance = |(&previous, position): (&u32, u32)| match previous {
            NONE => u8::MAX,
            _ => (position - previous).min(255) as u8,
        };
        self.repeats = previous.iter().zip(0..).map(distance).collect();
        let span = |lane: &Lane| lane.walks[0].start..lane.negatives.end;
        // Whether a later lane uses the node at each position. The last slot stands for no position.
        let mut is_used_later = vec![false; len + 1];
        for Range { start, end } in self.lanes.iter().rev().map(span) {
            for position in (start..end).rev() {
                let previous = (previous[position] as usize).min(len);
                is_used_later[previous] = is_used_later[position] | (previous < start);
            }
        }
        // Every place is written down as a copy and a merge, and counted only if it is one.
        let mut copies = vec![RowCopy::default(); len];
        let mut merges = vec![0; len];
        let mut copied = 0;
        let mut merged = 0;
        for lane in &mut self.lanes {
            let Range { start, end } = span(lane);
            let first_copy = copied;
            for position in start..end {
                let node = self.places[position];
                let previous = previous[position] as usize;
                let is_known = previous < len;
                let place_before = self.places[previous.min(len - 1)];
                let is_repeat = is_known & (previous >= start);
                let is_copy = !is_repeat & (is_known | is_used_later[position]);
                let earlier = select(is_known, place_before.wrapping_sub(nodes as u32), NONE);
                (copies[copied], merges[merged]) = (RowCopy { node, earlier }, copied as u32);
                let own = select(is_copy, (nodes + copied) as u32, node);
                self.places[position] = select(is_repeat, place_before, own);
                copied += usize::from(is_copy);
                merged += usize::from(is_copy & !is_used_later[position]);
            }
            lane.copies = first_copy..copied;
        }
        (self.copies, self.merges) = (copies[..copied].to_vec(), merges[..merged].to_vec());
    }

    /// The copy at `last`, and the earlier ones of its node.
    pub fn copies_to(&self, last: u32) -> impl Iterator<Item = usize> {
        let earlier = |&copy: &usize| Some(self.copies[copy].earlier).filter(|&at| at != NONE);
        std::iter::successors(Some(last as usize), move |copy| Some(earlier(copy)? as usize))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};

    use proptest::prelude::*;

    use super::*;

    proptest! {
            #![proptest_config(crate::seeded_cases(100))]
            /// The trainer's `unsafe` rests on this.
            #[test]
            fn no_two_lanes_share_a_row(
                walks in prop::collection::vec(prop::collection::vec(0u32..300, 2..20), 1..30),
                lanes in 1usize..9,
            ) {
                let slices: Vec<&[u32]> = walks.iter().map(Vec::as_slice).collect();
                let noise = Alias::new([1.0; 300].into_iter()).unwrap();
                let batch = Batch::new(&slices, lanes, 300, &noise, Random::new(&[2]));
                let node = |&place: &u32| if place < 300 { place } else { batch.copies[place as usize - 300].node };
                let mut owners = HashMap::new();
                for (index, lane) in batch.lanes.iter().enumerate() {
                    for place in &batch.places[lane.walks[0].start..lane.negatives.end] {
                        prop_assert_eq!(*owners.entry(place).or_insert(index), index);
                        prop_assert!(batch.copies.iter().all(|copy| copy.node != *place));
                    }
                }
                let mut merged = Vec::new();
    let mut merged_nodes = HashSet::new();
                for &last in &batch.merges {
                    let node = batch.copies[last as usize].node;
                    prop_assert!(merged_nodes.insert(node));
                    prop_assert!(batch.copies_to(last).all(|copy| batch.copies[copy].node == node));
                    merged.extend(batch.copies_to(last));
                }
                merged.sort_unstable();
                prop_assert!(merged.into_iter().eq(0..batch.copies.len()));
                let laid_out = batch.lanes.iter().flat_map(|lane| &lane.walks);
                let restored = laid_out.map(|walk| batch.places[walk.clone()].iter().map(node).collect::<Vec<_>>());
                prop_assert_eq!(restored.collect::<Vec<_>>(), walks);
            }
        }
}

//! Cuts walks into batches whose lanes share no row, so that threads give the same bytes in any
//! order.
//!
//! A node that only one lane of a batch uses is trained in place. A node that several use gets a
//! private copy for each, in spare rows after the table, and the copies are merged afterwards.

use std::ops::Range;

use crate::flow::part;
use crate::math::alias::Alias;
use crate::math::random::Random;

/// The negatives that the centres of one step share.
pub const SHARED_NEGATIVES: usize = 8;

/// How many negatives a lane draws for its tokens. Each serves in about five steps.
fn pool_size(tokens: usize) -> usize {
    (2 * tokens / 5).max(2 * SHARED_NEGATIVES)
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
    pub lanes: Vec<Lane>,
    /// For each token and negative, its node, or the spare row of its lane's copy.
    pub places: Vec<u32>,
    /// For each token, how far back its lane had the same node; at most 255.
    pub repeats: Vec<u8>,
    /// The node in each spare row.
    pub copies: Vec<u32>,
    /// Each copy as its node and spare row, ascending.
    pub merges: Vec<(u32, u32)>,
}

/// What is known of a node while a batch is laid out.
#[derive(Clone, Copy, Default)]
struct Use {
    /// The node plus one; zero in a free slot.
    key: u32,
    last_position: u32,
    place: u32,
    lane: u16,
    shared: bool,
}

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
            let (walks, end) = (walks.collect(), places.len());
            places.extend((0..pool_size(end - first)).map(|_| noise.sample(&mut random)));
            Lane {
                walks,
                negatives: end..places.len(),
                copies: 0..0,
                random: Random::new(&[random.bits()]),
            }
        };
        let lanes = (0..count).map(lane).collect();
        let mut batch =
            Self { lanes, repeats: Vec::new(), places, copies: Vec::new(), merges: Vec::new() };
        batch.separate(nodes);
        batch
    }

    fn separate(&mut self, nodes: usize) {
        let size = (2 * self.places.len()).next_power_of_two();
        let (mut uses, mut slots) =
            (vec![Use::default(); size], Vec::with_capacity(self.places.len()));
        let span = |lane: &Lane| lane.walks[0].start..lane.negatives.end;
        self.repeats.reserve_exact(self.places.len());
        for (lane, index) in self.lanes.iter().zip(0..) {
            for position in span(lane) {
                let key = self.places[position] + 1;
                let mut slot = (u64::from(key).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize
                    & (size - 1);
                while (uses[slot].key != 0) & (uses[slot].key != key) {
                    slot = (slot + 1) & (size - 1);
                }
                let (before, position) = (uses[slot], position as u32);
                let is_known = before.key != 0;
                let shared = before.shared | (is_known & (before.lane != index));
                uses[slot] =
                    Use { key, last_position: position, place: key - 1, lane: index, shared };
                self.repeats.push(if is_known {
                    (position - before.last_position).min(255) as u8
                } else {
                    255
                });
                slots.push(slot as u32);
            }
        }
        for lane in &mut self.lanes {
            let first_copy = self.copies.len();
            for position in span(lane) {
                let used = &mut uses[slots[position] as usize];
                if used.shared & ((used.place as usize) < nodes + first_copy) {
                    used.place = (nodes + self.copies.len()) as u32;
                    self.copies.push(used.key - 1);
                }
                self.places[position] = used.place;
            }
            lane.copies = first_copy..self.copies.len();
        }
        self.merges = self.copies.iter().copied().zip(nodes as u32..).collect();
        self.merges.sort_unstable_by_key(|&(node, row)| u64::from(node) << 32 | u64::from(row));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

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
            let node = |&place: &u32| if place < 300 { place } else { batch.copies[place as usize - 300] };
            let mut owners = HashMap::new();
            for (index, lane) in batch.lanes.iter().enumerate() {
                for place in &batch.places[lane.walks[0].start..lane.negatives.end] {
                    prop_assert_eq!(*owners.entry(place).or_insert(index), index);
                    prop_assert!(!batch.copies.contains(place));
                }
            }
            let laid_out = batch.lanes.iter().flat_map(|lane| &lane.walks);
            let restored = laid_out.map(|walk| batch.places[walk.clone()].iter().map(node).collect::<Vec<_>>());
            prop_assert_eq!(restored.collect::<Vec<_>>(), walks);
        }
    }
}

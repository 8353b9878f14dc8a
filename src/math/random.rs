//! Seeded random streams, whose values never change between versions.

use std::ops::Range;

use rand::{Rng, SeedableRng};
use rand_xoshiro::SplitMix64;

/// A stream of random values. Its state is one word, so that millions of walkers can each own one.
#[derive(Clone, Debug)]
pub struct Random(SplitMix64);

/// Scrambles a word; a bijection.
#[inline]
pub fn mix(word: u64) -> u64 {
    SplitMix64::seed_from_u64(word).next_u64()
}

impl Random {
    /// The stream named by `keys`, such as a seed, a round and a node.
    #[inline]
    pub fn new(keys: &[u64]) -> Self {
        Self(SplitMix64::seed_from_u64(keys.iter().fold(0, |state, &key| mix(mix(state) ^ key))))
    }

    /// 64 random bits.
    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// Uniform in `0..bound`.
    #[inline]
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.bits()) * bound as u128) >> 64) as usize
    }

    /// Uniform in `[0, 1)`.
    #[inline]
    pub fn unit(&mut self) -> f64 {
        (self.bits() >> 11) as i64 as f64 / (1u64 << 53) as f64
    }

    /// Uniform in `[-limit, limit]`.
    #[inline]
    pub fn within(&mut self, limit: f32) -> f32 {
        (self.unit() * 2.0 - 1.0) as f32 * limit
    }

    /// Puts `items` in a uniformly random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}

/// A seeded shuffle of `0..len` that takes no memory: a Feistel network, applied until its
/// result falls in range.
#[derive(Clone, Copy, Debug)]
pub struct Permutation {
    len: usize,
    half_bits: u32,
    key: u64,
}

impl Permutation {
    /// The shuffle named by `keys`.
    pub fn new(len: usize, keys: &[u64]) -> Self {
        let half_bits = len.next_power_of_two().trailing_zeros().div_ceil(2).max(1);
        Self { len, half_bits, key: Random::new(keys).bits() }
    }

    #[inline]
    fn scramble(&self, value: usize) -> usize {
        let mask = (1 << self.half_bits) - 1;
        let (mut left, mut right) = (value as u64 >> self.half_bits, value as u64 & mask);
        for round in 0..4 {
            (left, right) = (right, left ^ (mix(self.key ^ (right << 2 | round)) & mask));
        }
        (left << self.half_bits | right) as usize
    }

    /// The item at `position`, which must be below the length.
    pub fn at(&self, position: usize) -> usize {
        let mut item = self.scramble(position);
        while item >= self.len {
            item = self.scramble(item);
        }
        item
    }

    /// The items at `positions`. Found side by side, they take a fraction of the time.
    pub fn range(&self, positions: Range<usize>) -> Vec<usize> {
        let (mut pending, mut items) =
            (Vec::from_iter(0..positions.len()), Vec::from_iter(positions));
        while !pending.is_empty() {
            let mut kept = 0;
            for next in 0..pending.len() {
                let at = pending[next];
                (items[at], pending[kept]) = (self.scramble(items[at]), at);
                kept += usize::from(items[at] >= self.len);
            }
            pending.truncate(kept);
        }
        items
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_permutation_visits_every_item_once() {
        for len in [1, 2, 3, 17, 64, 1000] {
            let permutation = Permutation::new(len, &[7]);
            let mut items: Vec<_> = (0..len).map(|position| permutation.at(position)).collect();
            assert_eq!(permutation.range(len / 2..len), items[len / 2..]);
            items.sort_unstable();
            assert!(items.into_iter().eq(0..len));
        }
    }
}

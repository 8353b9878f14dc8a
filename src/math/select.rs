//! The few largest of many keys, without the mispredicted branches of a partial sort.

use fearless_simd::prelude::*;
use fearless_simd::u32x16;

use super::vector::vectorised;

/// Keys come in whole groups of so many; zeros fill the last.
pub const LANES: usize = 16;

/// Fills `largest` with the largest `keys`, descending, and then with zeros. Keys other than zero
/// must be distinct, and less than `u32::MAX`.
pub fn fill_largest(keys: &[[u32; LANES]], largest: &mut [u32]) {
    vectorised!(simd => {
        let mut limit = u32::MAX - 1;
        for place in largest {
            // A key over the limit wraps around to a gap that is wider than the limit.
            let limits = u32x16::splat(simd, limit);
            let mut gaps = limits;
            for keys in keys {
                gaps = gaps.min(limits - u32x16::from_slice(simd, keys));
            }
            *place = limit - gaps.reduce_min();
            limit = place.saturating_sub(1);
        }
    })
}

/// Replaces `positions` by those of the `count` largest `values`, descending. Values that differ
/// by less than about their number times 2^-23 of themselves tie, and ties go to the earlier.
/// `keys` is scratch.
pub fn largest_positions(
    values: &[f32],
    count: usize,
    keys: &mut Vec<[u32; LANES]>,
    positions: &mut Vec<u32>,
) {
    let mask = (values.len() as u32 + 2).next_power_of_two() - 1;
    keys.clear();
    keys.resize(values.len().div_ceil(LANES), [0; LANES]);
    vectorised!(_ => for (position, (key, value)) in keys.as_flattened_mut().iter_mut().zip(values).enumerate() {
        // With its sign flipped, and its other bits too if negative, a float sorts as an integer.
        let bits = value.to_bits();
        let ordered = bits ^ ((bits as i32 >> 31) as u32 | (1 << 31));
        *key = (ordered & !mask) | (mask - 1 - position as u32);
    });
    positions.resize(count.min(values.len()), 0);
    fill_largest(keys, positions);
    positions.iter_mut().for_each(|key| *key = mask - 1 - (*key & mask));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::random::Random;

    #[test]
    fn the_largest_are_those_of_a_stable_sort() {
        let mut random = Random::new(&[1]);
        for len in [1, 14, 15, 16, 17, 172, 1000] {
            let values = Vec::from_iter((0..len).map(|_| random.below(50) as f32 - 40.0));
            let mut sorted = Vec::from_iter(0..len as u32);
            sorted.sort_by(|&a, &b| values[b as usize].total_cmp(&values[a as usize]));
            let mut positions = Vec::new();
            largest_positions(&values, 17, &mut Vec::new(), &mut positions);
            assert_eq!(positions, sorted[..len.min(17)]);
        }
        let mut largest = [9; 4];
        fill_largest(
            &[std::array::from_fn(|lane| if lane < 2 { lane as u32 + 1 } else { 0 })],
            &mut largest,
        );
        assert_eq!(largest, [2, 1, 0, 0]);
    }
}

//! Products of tiles of bytes. The sums are exact, so every instruction set gives the same ones.
#![allow(unsafe_code)]
// Indexed loops of fixed length are what the compiler unrolls into registers.
#![allow(clippy::needless_range_loop)]

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use fearless_simd::u32x16;

use crate::math::vector::vectorised;

/// The rows and the outputs of a tile. Its sums fill 24 of AVX-512's 32 registers.
pub const ROWS: usize = 6;
pub const PANEL: usize = 64;
pub const LANES: usize = 16;

/// Four consecutive weights of each output of a panel. The sum of each pair is at most 128 in size,
/// so that its products with any two inputs add up within 16 bits.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Quads(pub [[i8; 4]; PANEL]);

/// One cache line, and the widest vector.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Lanes(pub [f32; LANES]);

pub type Sums = [[i32; PANEL]; ROWS];

/// The products of [`ROWS`] rows, which lie end to end in `inputs` at four bytes a word, with the
/// weights of a `panel`. Meanwhile it may fetch the weights `ahead` into the cache.
pub fn multiply(inputs: &[u32], panel: &[Quads], ahead: *const Quads, sums: &mut Sums) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512vnni") {
        // SAFETY: the processor has the instructions.
        return unsafe { multiply_vnni(inputs, panel, ahead, sums) };
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has the instructions.
        return unsafe { multiply_avx2(inputs, panel, ahead, sums) };
    }
    crate::math::vector::prefetch(ahead);
    multiply_portably(inputs, panel, sums);
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512vnni")]
fn multiply_vnni(inputs: &[u32], panel: &[Quads], ahead: *const Quads, sums: &mut Sums) {
    use std::arch::x86_64::{
        __m512i, _mm512_dpbusd_epi32, _mm512_set1_epi32, _mm512_setzero_si512,
    };
    let steps = panel.len();
    assert!(inputs.len() >= ROWS * steps);
    let mut held = [[_mm512_setzero_si512(); 4]; ROWS];
    for (step, quads) in panel.iter().enumerate() {
        crate::math::vector::prefetch(ahead.cast::<__m512i>().wrapping_add(step));
        // SAFETY: both types are 256 bytes, any of which are valid.
        let weights = unsafe { std::mem::transmute::<Quads, [__m512i; 4]>(*quads) };
        for row in 0..ROWS {
            // SAFETY: the length was checked above.
            let input =
                _mm512_set1_epi32(unsafe { *inputs.get_unchecked(row * steps + step) } as i32);
            for part in 0..4 {
                held[row][part] = _mm512_dpbusd_epi32(held[row][part], input, weights[part]);
            }
        }
    }
    // SAFETY: as above, for 1,536 bytes.
    *sums = unsafe { std::mem::transmute::<[[__m512i; 4]; ROWS], Sums>(held) };
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn multiply_avx2(inputs: &[u32], panel: &[Quads], ahead: *const Quads, sums: &mut Sums) {
    use std::arch::x86_64::{
        __m256i, _mm256_add_epi32, _mm256_madd_epi16, _mm256_maddubs_epi16, _mm256_set1_epi16,
        _mm256_set1_epi32, _mm256_setzero_si256,
    };
    let steps = panel.len();
    let ones = _mm256_set1_epi16(1);
    // Two rows of half a panel, with their weights, fill the 16 registers.
    for half in 0..2 {
        for top in (0..ROWS).step_by(2) {
            let rows = [top, top + 1].map(|row| &inputs[row * steps..][..steps]);
            let mut held = [[_mm256_setzero_si256(); 4]; 2];
            for step in 0..steps {
                crate::math::vector::prefetch(ahead.cast::<Lanes>().wrapping_add(step));
                let weights = &bytemuck::cast_ref::<_, [[__m256i; 4]; 2]>(&panel[step])[half];
                for row in 0..2 {
                    let input = _mm256_set1_epi32(rows[row][step] as i32);
                    for part in 0..4 {
                        let pairs = _mm256_maddubs_epi16(input, weights[part]);
                        let quads = _mm256_madd_epi16(pairs, ones);
                        held[row][part] = _mm256_add_epi32(held[row][part], quads);
                    }
                }
            }
            for row in 0..2 {
                sums[top + row].as_chunks_mut::<{ PANEL / 2 }>().0[half] =
                    bytemuck::cast(held[row]);
            }
        }
    }
}

/// Widens the even and the odd bytes to 16 bits, whose pairs every processor can multiply.
fn multiply_portably(inputs: &[u32], panel: &[Quads], sums: &mut Sums) {
    /// The words of each row that are widened at once.
    const CHUNK: usize = 16;

    #[inline(always)]
    fn add<S: Simd>(simd: S, pairs: &[[[u32; CHUNK]; 2]; ROWS], panel: &[Quads], sums: &mut Sums) {
        let lanes = S::i32s::LEN;
        // Two vectors of sums for each row, and their weights, fill 16 registers.
        for first in (0..PANEL).step_by(2 * lanes) {
            let mut held = [[S::i32s::splat(simd, 0); 2]; ROWS];
            for half in 0..2 {
                let shift = if half == 0 { 8 } else { 0 };
                for (step, quads) in panel.iter().enumerate().take(CHUNK) {
                    let words = &bytemuck::cast_ref::<_, [u32; PANEL]>(quads)[first..][..2 * lanes];
                    let left: S::i16s = S::u32s::from_slice(simd, &words[..lanes]).bitcast();
                    let right: S::i16s = S::u32s::from_slice(simd, &words[lanes..]).bitcast();
                    let weights = [(left << shift) >> 8, (right << shift) >> 8];
                    for row in 0..ROWS {
                        let input: S::i16s = S::u32s::splat(simd, pairs[row][half][step]).bitcast();
                        held[row][0] += weights[0].pairwise_dot_product(input);
                        held[row][1] += weights[1].pairwise_dot_product(input);
                    }
                }
            }
            for row in 0..ROWS {
                for part in 0..2 {
                    let sums = &mut sums[row][first + part * lanes..][..lanes];
                    (held[row][part] + S::i32s::from_slice(simd, sums)).store_slice(sums);
                }
            }
        }
    }

    *sums = [[0; PANEL]; ROWS];
    vectorised!(simd => for (chunk, quads) in panel.as_chunks::<CHUNK>().0.iter().enumerate() {
        let mut pairs = [[[0; CHUNK]; 2]; ROWS];
        for row in 0..ROWS {
            let words = &inputs[row * panel.len() + chunk * CHUNK..][..CHUNK];
            let words = u32x16::from_slice(simd, words);
            (words & 0x00ff_00ff).store_slice(&mut pairs[row][0]);
            ((words >> 8) & 0x00ff_00ff).store_slice(&mut pairs[row][1]);
        }
        add(simd, &pairs, quads, sums);
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::random::Random;

    #[test]
    fn every_kernel_gives_the_exact_sums() {
        let mut random = Random::new(&[1]);
        let steps = 48;
        let mut inputs = Vec::from_iter((0..ROWS * steps).map(|_| random.bits() as u32));
        inputs[..steps].fill(u32::MAX);
        let mut pair = || {
            let first = i32::from(random.bits() as i8).max(-127);
            let second = i32::from(random.bits() as i8).clamp(-128 - first, 128 - first);
            [first as i8, second as i8]
        };
        let mut quads = || Quads([(); PANEL].map(|()| bytemuck::cast([pair(), pair()])));
        let panel = Vec::from_iter((0..steps).map(|_| quads()));
        let sum = |row: usize, output: usize| {
            let bytes = inputs[row * steps..].iter().flat_map(|word| word.to_le_bytes());
            let weights = panel.iter().flat_map(|quads| quads.0[output]);
            bytes.zip(weights).map(|(input, weight)| i32::from(input) * i32::from(weight)).sum()
        };
        let expected: Sums = std::array::from_fn(|row| std::array::from_fn(|at| sum(row, at)));
        let mut sums = [[1; PANEL]; ROWS];
        multiply(&inputs, &panel, panel.as_ptr(), &mut sums);
        assert_eq!(sums, expected);
        multiply_portably(&inputs, &panel, &mut sums);
        assert_eq!(sums, expected);
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            let mut sums = [[1; PANEL]; ROWS];
            // SAFETY: the processor has the instructions.
            unsafe { multiply_avx2(&inputs, &panel, panel.as_ptr(), &mut sums) };
            assert_eq!(sums, expected);
        }
    }
}

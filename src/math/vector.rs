//! Loops over slices, compiled for each instruction set and chosen at run time.

/// Evaluates an expression with the best vector instructions of this processor. Whatever it
/// calls must be `#[inline(always)]` to gain from them.
macro_rules! vectorised {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), $simd => $body)
    };
}
pub(crate) use vectorised;

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
#[allow(unsafe_code)]
pub fn prefetch<T>(address: *const T) {
    // SAFETY: a prefetch never faults and changes no visible state; SSE is part of x86-64.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    // SAFETY: as above; PRFM is part of every 64-bit Arm.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly));
    }
}

/// The start of every cache line of `len` items at `start`.
#[inline(always)]
fn lines<T>(start: *const T, len: usize) -> impl Iterator<Item = *const u8> {
    let count = (len * size_of::<T>()).div_ceil(64);
    (0..count).map(move |line| start.cast::<u8>().wrapping_add(64 * line))
}

/// Asks for `len` items at `start`.
#[inline(always)]
pub fn prefetch_run<T>(start: *const T, len: usize) {
    for address in lines(start, len) {
        prefetch(address);
    }
}

/// Asks for `len` items at `start` that are about to change. Another core's copies are then given
/// up at once, and not in a second round trip at the first write.
#[inline(always)]
#[allow(unsafe_code)]
pub fn claim_run<T>(start: *const T, len: usize) {
    for address in lines(start, len) {
        // SAFETY: as in `prefetch`; processors without PREFETCHW take it for a no-op.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        }
        #[cfg(not(target_arch = "x86_64"))]
        prefetch(address);
    }
}

/// `e^x` to a relative error of 4e-6, without branches, so that loops over it vectorise.
/// Saturates at `x = ±60`, far from subnormal numbers and their slow arithmetic.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Adding 1.5 * 2^23 leaves the nearest integer in the low bits of the mantissa.
    const ROUND: f32 = 12_582_912.0;
    let power = x.clamp(-60.0, 60.0) * std::f32::consts::LOG2_E;
    let rounded = power + ROUND;
    let f = power - (rounded - ROUND);
    let high = 0.055_503_3 + f * (0.009_671_3 + f * 0.001_339_1);
    let fraction = 1.0 + f * (std::f32::consts::LN_2 + f * (0.240_222_4 + f * high));
    f32::from_bits(fraction.to_bits().wrapping_add(rounded.to_bits() << 23))
}

/// The logistic function.
#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

/// Replaces scores by probabilities that add up to one, and returns the log of their normaliser.
pub fn softmax(scores: &mut [f32]) -> f32 {
    let top = scores.iter().copied().fold(f32::MIN, f32::max);
    scores.iter_mut().for_each(|score| *score = exp(*score - top));
    let total: f32 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= total);
    top + total.ln()
}

/// The position of the first largest value.
pub fn arg_max(values: &[f32]) -> usize {
    (0..values.len()).fold(0, |best, index| if values[index] > values[best] { index } else { best })
}

/// The dot product, inside a loop that is already vectorised.
#[inline(always)]
pub fn dot_inline(left: &[f32], right: &[f32]) -> f32 {
    let ((left, left_rest), (right, right_rest)) =
        (left.as_chunks::<32>(), right.as_chunks::<32>());
    let mut sums = [0.0f32; 32];
    for (left, right) in left.iter().zip(right) {
        for lane in 0..32 {
            sums[lane] += left[lane] * right[lane];
        }
    }
    for half in [16, 8, 4, 2, 1] {
        for lane in 0..half {
            sums[lane] += sums[lane + half];
        }
    }
    left_rest.iter().zip(right_rest).fold(sums[0], |sum, (a, b)| sum + a * b)
}

/// The dot product.
pub fn dot(left: &[f32], right: &[f32]) -> f32 {
    vectorised!(_ => dot_inline(left, right))
}

/// Scales `row` to the given length; a zero row stays zero.
pub fn set_length(row: &mut [f32], length: f32) {
    vectorised!(_ => {
        let square = dot_inline(row, row);
        let scale = if square > 1e-30 { length / square.sqrt() } else { 0.0 };
        for value in row.iter_mut() {
            *value *= scale;
        }
    })
}

/// `sum += weight * row`, inside a loop that is already vectorised.
#[inline(always)]
pub fn add_scaled(sum: &mut [f32], weight: f32, row: &[f32]) {
    for (sum, value) in sum.iter_mut().zip(row) {
        *sum += weight * value;
    }
}

/// A sparse row times a dense matrix: `sum += Σ weights[k] * table[rows[k]]`.
pub fn add_rows(sum: &mut [f32], table: &[impl Copy + Into<f32>], rows: &[u32], weights: &[f32]) {
    vectorised!(_ => {
        let mut first = add_columns::<128>(sum, 0, table, rows, weights);
        first = add_columns::<32>(sum, first, table, rows, weights);
        first = add_columns::<16>(sum, first, table, rows, weights);
        first = add_columns::<8>(sum, first, table, rows, weights);
        first = add_columns::<4>(sum, first, table, rows, weights);
        add_columns::<1>(sum, first, table, rows, weights);
    })
}

/// Sums `N` columns at a time in registers, from column `first`; returns where it stopped.
#[inline(always)]
fn add_columns<const N: usize>(
    sum: &mut [f32],
    mut first: usize,
    table: &[impl Copy + Into<f32>],
    rows: &[u32],
    weights: &[f32],
) -> usize {
    let width = sum.len();
    while let Some(target) = sum[first..].first_chunk_mut::<N>() {
        let mut held = *target;
        for (&row, &weight) in rows.iter().zip(weights) {
            let values = &table[row as usize * width + first..][..N];
            for lane in 0..N {
                held[lane] += weight * values[lane].into();
            }
        }
        *target = held;
        first += N;
    }
    first
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_matches_the_standard_library() {
        for step in -5900..5900 {
            let x = step as f32 / 100.0;
            assert!((exp(x) / x.exp() - 1.0).abs() < 1e-5, "at {x}");
        }
    }

    #[test]
    fn sparse_products_cover_every_width() {
        for width in [1, 3, 4, 13, 45, 128, 173] {
            let table: Vec<f32> = (0..3 * width).map(|value| value as f32).collect();
            let mut sum = vec![1.0; width];
            add_rows(&mut sum, &table, &[2, 0], &[0.5, -1.0]);
            let expected = (0..width).map(|at| 1.0 + 0.5 * table[2 * width + at] - table[at]);
            assert!(sum.iter().copied().eq(expected));
            assert_eq!(dot(&table[..width], &vec![1.0; width]), (width * (width - 1) / 2) as f32);
        }
    }
}

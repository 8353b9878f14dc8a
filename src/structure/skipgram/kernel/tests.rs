//! Each step against the numeric gradient of its loss, in every instruction set.

use fearless_simd::{Level, Simd, dispatch};

use super::block::{Block, NEGATIVES, Rates};
use super::{ONE, pairs};
use crate::math::random::Random;

const WIDTH: usize = 64;

/// Every instruction set that this processor has.
fn levels() -> Vec<Level> {
    #[cfg(target_arch = "x86_64")]
    let older = Level::new().as_avx2().map(|simd| simd.level());
    #[cfg(not(target_arch = "x86_64"))]
    let older = None;
    [Level::new(), Level::baseline()].into_iter().chain(older).collect()
}

/// Minus the gradient of the loss over `(centre, target, a, b)`, by central differences.
fn numeric_descent(table: &[f64], terms: &[(usize, usize, f64, f64)]) -> Vec<f64> {
    let loss = |table: &[f64]| -> f64 {
        let term = |&(u, v, a, b): &(usize, usize, f64, f64)| {
            let score: f64 =
                (0..WIDTH).map(|at| table[u * WIDTH + at] * table[v * WIDTH + at]).sum();
            a * (-score).exp().ln_1p() + b * score.exp().ln_1p()
        };
        terms.iter().map(term).sum()
    };
    let nudged = |at: usize, by: f64| {
        let mut table = table.to_vec();
        table[at] += by;
        loss(&table)
    };
    (0..table.len()).map(|at| (nudged(at, -1e-5) - nudged(at, 1e-5)) / 2e-5).collect()
}

/// Values that a row holds exactly.
fn table(rows: usize) -> Vec<f32> {
    let mut random = Random::new(&[1]);
    (0..rows * WIDTH).map(|_| (random.within(0.6) * ONE).round() / ONE).collect()
}

/// The mean move of each value over the `dithers`, for these centres, targets and counts.
fn block_moves(
    level: Level,
    before: &[f32],
    (centres, targets): ([usize; 4], &[(usize, [u16; 4])]),
    rates: Rates,
    dithers: &[u16],
) -> Vec<f64> {
    let mut moves = vec![0.0; before.len()];
    for &dither in dithers {
        let mut after: Vec<_> = before.iter().map(|value| (value * ONE) as i16).collect();
        let base = after.as_mut_ptr();
        let mut block = Block::new(base);
        block.centres = centres.map(|row| base.wrapping_add(row * WIDTH));
        block.len = targets.len();
        for (at, &(row, counts)) in targets.iter().enumerate() {
            block.targets[at] = base.wrapping_add(row * WIDTH);
            block.counts[at] = bytemuck::cast(counts);
        }
        // SAFETY: every row lies in `after`.
        dispatch!(level, simd => unsafe { block.step(simd, WIDTH, rates, dither, || ()) });
        for ((sum, after), before) in moves.iter_mut().zip(after).zip(before) {
            *sum += f64::from(f32::from(after) / ONE - before) / dithers.len() as f64;
        }
    }
    moves
}

#[test]
fn a_block_follows_the_numeric_gradient_and_its_rounding_has_no_bias() {
    // One node is two of the centres, and one is two of the negatives.
    let before = table(16);
    let centres = [0, 1, 0, 2];
    let rows = [3, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14];
    let counts = |at: usize| std::array::from_fn(|centre| ((at + centre) % 3) as u16);
    let targets: Vec<_> = rows.iter().enumerate().map(|(at, &row)| (row, counts(at))).collect();
    let exact: Vec<f64> = before.iter().map(|&value| value.into()).collect();
    let all: Vec<u16> = (0..=u16::MAX).step_by(256).collect();
    // At the second rate every move is smaller than the last place.
    for (pair, dithers, places) in [(0.02, &[1 << 15][..], 1.6), (2e-4, &all, 0.25)] {
        let rates = Rates { pair, negative: 2.0 * pair };
        let term = |at: usize| {
            let (row, counts) = targets[at / 4];
            let [a, b] = if at / 4 < NEGATIVES { [0.0, rates.negative] } else { [pair, 0.0] };
            let [a, b] = [a, b].map(|rate| f64::from(rate * f32::from(counts[at % 4])));
            (centres[at % 4], row, a, b)
        };
        let expected = numeric_descent(&exact, &Vec::from_iter((0..4 * rows.len()).map(term)));
        let moves = |level| block_moves(level, &before, (centres, &targets), rates, dithers);
        let best = moves(Level::new());
        for (moved, expected) in best.iter().zip(&expected) {
            assert!((moved - expected).abs() < places / f64::from(ONE));
        }
        assert!(levels().into_iter().all(|level| moves(level) == best));
    }
}

#[test]
fn pairs_and_negatives_follow_the_numeric_gradient() {
    let before = table(32);
    let exact: Vec<f64> = before.iter().map(|&value| value.into()).collect();
    let rates: [f32; pairs::PAIRS] = std::array::from_fn(|pair| [0.02, -0.2, 0.0][pair % 3]);
    let term = |(pair, rate): (usize, f32)| {
        (pair, 16 + pair, rate.max(0.0).into(), (-rate).max(0.0).into())
    };
    let expected =
        numeric_descent(&exact, &Vec::from_iter(rates.into_iter().enumerate().map(term)));
    for level in levels() {
        let mut after: Vec<i16> = before.iter().map(|value| (value * ONE) as i16).collect();
        let base = after.as_mut_ptr();
        let rows =
            std::array::from_fn(|pair| [pair, 16 + pair].map(|row| base.wrapping_add(row * WIDTH)));
        // SAFETY: every row lies in `after`.
        dispatch!(level, simd => unsafe { pairs::step(simd, WIDTH, (&rows, rates), 1 << 15, || ()) });
        for at in 0..after.len() {
            let moved = f64::from(f32::from(after[at]) / ONE - before[at]);
            assert!((moved - expected[at]).abs() < 0.6 / f64::from(ONE));
        }
    }
}

//! Which of a step's centres each position around them is paired with.

use super::kernel::block::CENTRES;

/// The widest window. The contexts and negatives of a step can then be numbered in a byte.
pub const MOST_WINDOW: usize = 100;

/// For each reach and each position from that far before the first centre, a count of one for each
/// centre that it is paired with.
pub struct Window(Vec<Vec<u64>>);

fn counts(is_counted: impl Fn(usize) -> bool) -> u64 {
    bytemuck::cast(std::array::from_fn::<u16, CENTRES, _>(|centre| is_counted(centre).into()))
}

impl Window {
    pub fn new(size: usize) -> Self {
        assert!(size <= MOST_WINDOW);
        let pairs = |reach: usize| {
            let around =
                |at: usize| counts(|centre| (1..=reach).contains(&at.abs_diff(reach + centre)));
            (0..2 * reach + CENTRES).map(around).collect()
        };
        Self((1..=size).map(pairs).collect())
    }

    /// The greatest reach.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// The counts of the positions from so many `before` the first of so many `centres`.
    #[inline(always)]
    pub fn pairs(&self, reach: usize, before: usize, centres: usize) -> impl Iterator<Item = u64> {
        let present = counts(|centre| centre < centres);
        self.0[reach - 1][reach - before..].iter().map(move |pairs| pairs & present)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_walk_of_three_has_its_six_pairs_or_its_four() {
        let pairs = |reach| Window::new(5).pairs(reach, 0, 3).take(3).map(bytemuck::cast).collect();
        let [wide, narrow]: [Vec<[u16; CENTRES]>; 2] = [5, 1].map(pairs);
        assert_eq!(wide, [[0, 1, 1, 0], [1, 0, 1, 0], [1, 1, 0, 0]]);
        assert_eq!(narrow, [[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 0]]);
    }
}

//! How nodes are dealt to partitions.
//!
//! As contexts, nodes are dealt at random to cells, and a slice of a few cells is resident at a
//! time. As centres they keep their order: a few bands make a tile, and tiles make a stripe, which
//! streams past the slice. A bucket holds the pairs of one band and one cell.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::math::random::mix;
use crate::parallel::part;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Grid {
    pub nodes: usize,
    /// A multiple of `stripes`.
    pub slices: usize,
    /// The tasks that can train at once.
    pub stripes: usize,
    /// The cells in a slice and the bands in a tile: the threads that can train at once. A power
    /// of two.
    pub ways: usize,
    /// A band has two to this power of centres.
    pub band_bits: u32,
}

impl Grid {
    pub fn cells(&self) -> usize {
        self.slices * self.ways
    }

    pub fn cell_rows(&self) -> usize {
        self.nodes.div_ceil(self.cells())
    }

    /// A pair is one word: the centre's row in its band, above this many bits for the context's
    /// row in its cell.
    pub fn row_bits(&self) -> u32 {
        self.cell_rows().next_power_of_two().trailing_zeros()
    }

    pub fn band_rows(&self) -> usize {
        1 << self.band_bits
    }

    pub fn tile_rows(&self) -> usize {
        self.ways << self.band_bits
    }

    pub fn bands(&self) -> usize {
        self.nodes.div_ceil(self.tile_rows()) * self.ways
    }

    pub fn buckets(&self) -> usize {
        self.cells() * self.bands()
    }

    /// The place of `band` in the order in which `cell` meets the bands. Within a tile, each cell
    /// of a slice begins at another band.
    #[inline]
    pub fn turn_of(&self, cell: usize, band: usize) -> usize {
        let mask = self.ways - 1;
        (band & !mask) | (cell.wrapping_sub(band) & mask)
    }

    pub fn stripe_nodes(&self, stripe: usize) -> Range<usize> {
        let tiles = part(self.bands() / self.ways, self.stripes, stripe);
        self.nodes.min(tiles.start * self.tile_rows())..self.nodes.min(tiles.end * self.tile_rows())
    }

    /// Each run of consecutive nodes is dealt from a random cell on, so that no pattern in the ids
    /// can make a cell, and with it the negatives, follow a community.
    #[inline]
    fn turn(&self, row: u32) -> u32 {
        (((mix(row.into()) >> 32) * self.cells() as u64) >> 32) as u32
    }

    /// The cell of a context, and its row there.
    #[inline]
    pub fn place(&self, node: u32) -> (u32, u32) {
        let cells = self.cells() as u32;
        let row = node / cells;
        let seat = node % cells;
        let cell = seat + self.turn(row);
        (if cell >= cells { cell - cells } else { cell }, row)
    }

    /// The node at a place; the last row may hold nodes that do not exist.
    pub fn node(&self, cell: usize, row: usize) -> usize {
        row * self.cells() + (cell + self.cells() - self.turn(row as u32) as usize) % self.cells()
    }

    /// The slice that `stripe` meets in a round. A cycle has as many rounds as slices.
    pub fn slice_for(&self, round: usize, stripe: usize) -> usize {
        (round + stripe * (self.slices / self.stripes)) % self.slices
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    const GRID: Grid = Grid { nodes: 1001, slices: 6, stripes: 3, ways: 4, band_bits: 3 };

    #[test]
    fn a_cycle_meets_every_pair_once_and_a_round_shares_no_slice() {
        let round = |round| (0..3).map(move |stripe| (stripe, GRID.slice_for(round, stripe)));
        assert_eq!((0..6).flat_map(round).collect::<HashSet<_>>().len(), 18);
        assert!(
            (0..6).all(|at| round(at).map(|(_, slice)| slice).collect::<HashSet<_>>().len() == 3)
        );
    }

    #[test]
    fn every_node_has_its_own_place_and_stripe() {
        for node in 0..1001 {
            let (cell, row) = GRID.place(node);
            assert!((cell as usize) < GRID.cells() && (row as usize) < GRID.cell_rows());
            assert_eq!(GRID.node(cell as usize, row as usize), node as usize);
        }
        assert!((0..3).flat_map(|stripe| GRID.stripe_nodes(stripe)).eq(0..1001));
    }
}

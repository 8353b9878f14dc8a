//! Streams every node's vector past a batch of queries.

use std::ops::Range;

use ndarray::{Array2, Axis, s};
use rayon::prelude::*;

use super::best::Best;
use crate::data::matrix::{MatrixReader, tile_rows};
use crate::error::Result;
use crate::math::dense::{ViewMut, add_product, flat_mut, row, rows_mut};
use crate::math::vector::{dot, set_length};
use crate::parallel::pieces;
use crate::progress::Progress;

/// The scores of this many queries against this many nodes fit a thread's scratch.
const TILE: usize = 256;

/// The compared vectors: the matrices side by side, each with rows of unit length.
pub struct Space {
    pub parts: Vec<MatrixReader>,
    pub nodes: usize,
}

/// One thread's buffers for a run of nodes.
struct Tile {
    parts: Vec<Array2<f32>>,
    /// For each node, the inverse of its joined vector's length; zero if it has no vector.
    scales: Vec<f32>,
}

impl Tile {
    fn new(space: &Space, rows: usize) -> Self {
        let parts = space.parts.iter().map(|part| Array2::zeros((rows, part.width())));
        Self { parts: parts.collect(), scales: vec![0.0; rows] }
    }

    /// Reads `nodes` into the rows from `top`.
    fn read(&mut self, space: &Space, nodes: Range<usize>, top: usize) -> Result<()> {
        let scales = &mut self.scales[top..top + nodes.len()];
        scales.fill(0.0);
        for (reader, part) in space.parts.iter().zip(&mut self.parts) {
            let mut rows = part.slice_mut(s![top..top + nodes.len(), ..]);
            rows.fill(0.0);
            reader.read_into(nodes.start, 0, rows.view_mut())?;
            for (row, filled_parts) in rows_mut(rows).zip(&mut *scales) {
                set_length(row, 1.0);
                *filled_parts += f32::from(row.iter().any(|&value| value != 0.0));
            }
        }
        scales.iter_mut().filter(|count| **count > 0.0).for_each(|it| *it = it.sqrt().recip());
        Ok(())
    }

    /// Adds the dot products of the `queries` in `range` with its rows to `dots`.
    fn add_dots(&self, queries: &Self, range: Range<usize>, mut dots: ViewMut) {
        for (asked, part) in queries.parts.iter().zip(&self.parts) {
            if range.len() == 1 {
                // A matrix product would spend longer on packing the tile than on arithmetic.
                let query = row(asked, range.start);
                dots.iter_mut().enumerate().for_each(|(at, sum)| *sum += dot(query, row(part, at)));
            } else {
                add_product(dots.view_mut(), 1.0, asked.slice(s![range.clone(), ..]), part.t());
            }
        }
    }
}

impl Space {
    fn width(&self) -> usize {
        self.parts.iter().map(MatrixReader::width).sum()
    }

    /// Offers every node to the list of each query.
    pub fn scan(&self, lists: &[Best], progress: &Progress) -> Result<()> {
        let mut queries = Tile::new(self, lists.len());
        for (top, node) in lists.iter().map(|list| list.query as usize).enumerate() {
            queries.read(self, node..node + 1, top)?;
        }
        let step = tile_rows(self.width()).min(TILE);
        let buffers = || (Tile::new(self, step), Array2::zeros((lists.len().min(TILE), step)));
        let scan_tile = |(tile, dots): &mut (Tile, Array2<f32>), first: usize| {
            let nodes = first..self.nodes.min(first + step);
            tile.read(self, nodes.clone(), 0)?;
            for range in pieces(0..lists.len(), TILE) {
                flat_mut(dots).fill(0.0);
                let mut dots = dots.slice_axis_mut(Axis(0), (..range.len()).into());
                tile.add_dots(&queries, range.clone(), dots.view_mut());
                for (query, dots) in range.zip(rows_mut(dots)) {
                    let scales = &tile.scales[..nodes.len()];
                    lists[query].offer(first as u32, dots, queries.scales[query], scales);
                }
            }
            progress.advance((nodes.len() * lists.len()) as u64)
        };
        let firsts = (0..self.nodes).into_par_iter().step_by(step).with_min_len(16);
        firsts.try_for_each_init(buffers, scan_tile)
    }
}

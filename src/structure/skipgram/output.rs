//! Turns trained rows into structure vectors.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::data::element::Element;
use crate::data::matrix::tile_rows;
use crate::engine::stage::TaskContext;
use crate::error::Result;
use crate::math::vector::add_scaled;
use crate::parallel;

/// The mean is taken over this many tiles at most, evenly spaced.
const MEAN_TILES: usize = 128;

/// Gives the trained rows of some nodes, and how often each node was in a pair. A row is the sum of
/// the node's centre and context, which keeps neighbours closer than the centre alone does.
pub type Trained<'a> = &'a (dyn Fn(Range<usize>) -> Result<(Vec<f32>, Vec<u32>)> + Sync);

/// The mean of the trained rows. Negative sampling pushes every row the same way, which tells
/// nodes apart no better and makes them all look alike to the cosine.
#[derive(Serialize, Deserialize)]
pub struct Centring(Vec<f32>);

impl Centring {
    pub fn measure(
        nodes: usize,
        dimensions: usize,
        trained: Trained,
        ctx: &TaskContext,
    ) -> Result<Self> {
        let mut total = vec![0.0; dimensions];
        let mut count = 0;
        let tile = tile_rows(dimensions);
        let sum = |span: Range<usize>| {
            let nodes = span.start..span.end.min(span.start + tile);
            let (rows, counts) = trained(nodes)?;
            let mut sum = vec![0.0; dimensions];
            let paired = rows.chunks_exact(dimensions).zip(counts).filter(|(_, count)| *count > 0);
            let count = paired.map(|(row, _)| add_scaled(&mut sum, 1.0, row)).count();
            Ok((sum, count))
        };
        parallel::map_in_order(0..nodes, tile.max(nodes / MEAN_TILES), sum, |(sum, rows)| {
            total.iter_mut().zip(sum).for_each(|(total, sum)| *total += f64::from(sum));
            count += rows;
            ctx.progress.check()
        })?;
        Ok(Self(total.iter().map(|total| (total / count.max(1) as f64) as f32).collect()))
    }

    /// Writes the centred rows. A node that was in no pair gets zeros.
    pub fn write(
        &self,
        nodes: Range<usize>,
        name: &str,
        trained: Trained,
        ctx: &TaskContext,
    ) -> Result<()> {
        let centre = |nodes| {
            ctx.progress.check()?;
            let (mut rows, counts) = trained(nodes)?;
            for (row, count) in rows.chunks_exact_mut(self.0.len()).zip(counts) {
                if count > 0 { add_scaled(row, -1.0, &self.0) } else { row.fill(0.0) }
            }
            Ok(rows)
        };
        ctx.write(name, |file| {
            parallel::map_in_order(nodes, tile_rows(self.0.len()), centre, |rows| {
                Element::F16.put(file, &rows)
            })
        })
    }
}

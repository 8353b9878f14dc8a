//! One task of training: a stripe of centres streams past a resident slice of contexts.

use std::ops::Range;

use rayon::prelude::*;

use super::bucket::Trainer;
use super::grid::Grid;
use super::spill::{Buckets, CellBuckets};
use crate::engine::stage::TaskContext;
use crate::error::Result;
use crate::math::alias::Alias;
use crate::math::pages::Pages;
use crate::math::random::Random;
use crate::parallel::{self, Emit, pieces};
use crate::storage::file::Writer;
use crate::structure::skipgram::{COUNTS, Skipgram, noise};

/// The tiles that exist at once: one being read, one trained, one written.
pub const TILES_IN_FLIGHT: usize = 3;

/// The file that holds a partition before a sweep, if any has trained it, and the one after.
#[derive(Clone, Debug)]
pub struct Versions {
    pub before: Option<String>,
    pub after: String,
}

/// The meeting of a stripe and a slice in one cycle.
#[derive(Clone, Debug)]
pub struct Sweep {
    pub cycle: usize,
    pub stripe: usize,
    pub slice: usize,
    pub centres: Versions,
    pub contexts: Versions,
}

/// A sweep with what it runs on.
pub struct Sweeper<'a> {
    pub sweep: &'a Sweep,
    pub stage: &'a Skipgram,
    pub grid: Grid,
    pub buckets: Buckets,
    pub rate: f32,
    /// What it reports for each centre.
    pub work_per_node: f64,
    pub ctx: &'a TaskContext<'a>,
}

/// A cell of the slice, with what the thread that trains it needs.
struct ResidentCell<'a> {
    contexts: &'a mut [i16],
    /// None if no node of the cell is in a pair.
    noise: Option<Alias>,
    buckets: CellBuckets<'a>,
}

impl Sweeper<'_> {
    pub fn run(&self) -> Result<()> {
        let noise = self.noise()?;
        let mut slice = self.read_slice()?;
        let cells = slice.chunks_exact_mut(self.grid.cell_rows() * self.stage.width()).zip(noise);
        let band = self.grid.stripe_nodes(self.sweep.stripe).start.div_ceil(self.grid.tile_rows())
            * self.grid.ways;
        let resident = |((contexts, noise), cell)| {
            Ok(ResidentCell { contexts, noise, buckets: self.buckets.of_cell(cell, band)? })
        };
        let mut cells = cells.zip(self.first_cell()..).map(resident).collect::<Result<Vec<_>>>()?;
        self.ctx.write(&self.sweep.centres.after, |file| self.stream(&mut cells, file))?;
        self.ctx.write(&self.sweep.contexts.after, |file| {
            slice
                .chunks(8 << 20)
                .try_for_each(|piece| self.ctx.progress.check().and(file.put(piece)))
        })
    }

    fn first_cell(&self) -> usize {
        self.sweep.slice * self.grid.ways
    }

    fn read_slice(&self) -> Result<Pages<i16>> {
        let width = self.stage.width();
        let rows = self.grid.cell_rows();
        let mut slice = Pages::zeroed(self.grid.ways * rows * width)?;
        let file = self
            .sweep
            .contexts
            .before
            .as_ref()
            .map(|name| self.ctx.file(name).open())
            .transpose()?;
        let initialise = self.stage.initialiser();
        slice.par_chunks_mut(rows * width).enumerate().try_for_each(|(way, cell)| {
            self.ctx.progress.check()?;
            if let Some(file) = &file {
                return file.read(way * rows * width, cell);
            }
            for (row, values) in cell.chunks_exact_mut(width).enumerate() {
                initialise(self.grid.node(self.first_cell() + way, row), values);
            }
            Ok(())
        })?;
        Ok(slice)
    }

    /// The negatives' distribution in each resident cell.
    fn noise(&self) -> Result<Vec<Option<Alias>>> {
        let file = self.ctx.file(COUNTS).open()?;
        let grid = &self.grid;
        let mut cursor = file.scan::<u32>()?;
        let mut counts = vec![Vec::new(); grid.ways];
        for (row, nodes) in pieces(0..grid.nodes, grid.cells()).enumerate() {
            let seats = cursor.take(nodes.len())?.unwrap_or_default();
            for (cell, counts) in (self.first_cell()..).zip(&mut counts) {
                counts.push(seats.get(grid.node(cell, row) - nodes.start).copied().unwrap_or(0));
            }
        }
        Ok(counts.into_par_iter().map(|counts| noise(counts.into_iter())).collect())
    }

    fn stream(&self, cells: &mut [ResidentCell], file: &mut Writer) -> Result<()> {
        let width = self.stage.width();
        let stripe = self.grid.stripe_nodes(self.sweep.stripe);
        let earlier = self
            .sweep
            .centres
            .before
            .as_ref()
            .map(|name| self.ctx.file(name).open())
            .transpose()?;
        let initialise = self.stage.initialiser();
        // Written tiles come back to be filled again, which spares their page faults.
        let (spare, spares) = crossbeam_channel::bounded(TILES_IN_FLIGHT);
        let read = |emit: Emit<(Range<usize>, Pages<i16>)>| {
            for nodes in pieces(stripe.clone(), self.grid.tile_rows()) {
                let mut tile =
                    spares.try_recv().or_else(|_| Pages::zeroed(self.grid.tile_rows() * width))?;
                let rows = &mut tile[..nodes.len() * width];
                match &earlier {
                    Some(earlier) => earlier.read((nodes.start - stripe.start) * width, rows)?,
                    None => (rows.chunks_exact_mut(width).zip(nodes.clone()))
                        .for_each(|(row, node)| initialise(node, row)),
                }
                emit((nodes, tile))?;
            }
            Ok(())
        };
        let train = |emit: Emit<_>| {
            parallel::read_ahead(0, read, |(nodes, mut tile)| {
                self.train_tile(nodes.start >> self.grid.band_bits, &mut tile, cells)?;
                self.ctx.progress.advance((nodes.len() as f64 * self.work_per_node) as u64)?;
                emit((nodes, tile))
            })
        };
        parallel::write_behind(0, train, |(nodes, tile): (Range<usize>, Pages<i16>)| {
            file.put(&tile[..nodes.len() * width])?;
            spare.try_send(tile).ok();
            Ok(())
        })
    }

    /// Trains a tile's buckets by diagonals, whose buckets share no row.
    fn train_tile(
        &self,
        first_band: usize,
        tile: &mut [i16],
        cells: &mut [ResidentCell],
    ) -> Result<()> {
        let grid = &self.grid;
        let width = self.stage.width();
        let mut cells: Vec<_> = cells.iter_mut().enumerate().collect();
        for _ in 0..grid.ways {
            let bands = tile.par_chunks_exact_mut(grid.band_rows() * width).enumerate();
            bands.zip(&mut cells).try_for_each(|((way, centres), (index, cell))| {
                let ResidentCell { contexts, noise, buckets } = cell;
                let Some(noise) = noise else { return Ok(()) };
                let cell = self.first_cell() + *index;
                let band = first_band + way;
                let random = Random::new(&[
                    self.stage.seed,
                    self.sweep.cycle as u64,
                    cell as u64,
                    band as u64,
                ]);
                let negatives = self.stage.negatives as f32;
                let rate = self.rate;
                let mut trainer =
                    Trainer { grid, width, centres, contexts, noise, negatives, rate, random };
                buckets.next(|pairs| {
                    trainer.train(pairs);
                    self.ctx.progress.check()
                })
            })?;
            cells.rotate_left(1);
        }
        Ok(())
    }
}

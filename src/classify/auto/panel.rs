//! Applies a fitted ensemble to the nodes of its run, and to those that arrive later.

use ndarray::{Array2, Axis, concatenate, s};

use super::source::Source;
use super::views::Grouping;
use super::{Ensemble, Nearby, spread};
use crate::classify::Arrivals;
use crate::classify::predict::{Demand, Probabilities};
use crate::data::labels::Labels;
use crate::error::Result;
use crate::learn::kernel::KernelModel;
use crate::learn::learner::FLOPS;
use crate::learn::sparse::SparseModel;
use crate::learn::stacker::Stacker;
use crate::learn::tiles::{par_rows, rows_per_tile};
use crate::math::dense::View;
use crate::math::sparse::SparseRows;
use crate::propagate::arrivals::Surroundings;

/// The models of an ensemble, in memory.
struct Panel {
    classes: usize,
    groupings: Vec<Grouping>,
    kernels: Vec<KernelModel>,
    sparse: Vec<Vec<SparseModel>>,
    stacker: Stacker,
}

impl Panel {
    /// The probabilities of nodes with these views, sparse rows and nearby scores, on this thread.
    fn probabilities(&self, views: View, sparse: &[SparseRows], nearby: View) -> Array2<f32> {
        let kernels = self.kernels.iter().zip(&self.groupings);
        let kernels = kernels.map(|(model, grouping)| model.scores(grouping.select(views).view()));
        let sparse =
            self.sparse.iter().zip(sparse).flat_map(|(models, rows)| {
                models.iter().map(|model| model.scores(rows, self.classes))
            });
        let sources: Vec<_> = kernels.chain(sparse).collect();
        let learned = self.classes * sources.len();
        let mut scores = Array2::zeros((views.nrows(), learned + nearby.ncols()));
        for (source, mut columns) in
            sources.iter().zip(scores.axis_chunks_iter_mut(Axis(1), self.classes))
        {
            columns.assign(source);
        }
        scores.slice_mut(s![.., learned..]).assign(&nearby);
        self.stacker.probabilities(scores.view())
    }
}

fn load<T: serde::de::DeserializeOwned>(sources: &[Source]) -> Result<Vec<T>> {
    sources.iter().map(|source| source.model.value()).collect()
}

impl Ensemble {
    fn panel(&self) -> Result<Panel> {
        Ok(Panel {
            classes: self.sample.classes,
            groupings: self.views.groupings(),
            kernels: load(&self.kernels)?,
            sparse: self.sparse.iter().map(|(_, models)| load(models)).collect::<Result<_>>()?,
            stacker: self.stacker.model.value()?,
        })
    }

    pub(in crate::classify) fn demand(&self) -> Demand {
        let sources = self.kernels.iter().chain(self.sparse.iter().flat_map(|(_, models)| models));
        let footprints = sources.clone().chain([&self.stacker]).map(|source| source.footprint);
        let bytes: usize = footprints.clone().map(|footprint| footprint.bytes).sum();
        let flops: usize = footprints.map(|footprint| footprint.flops).sum();
        let cells: usize = self.sparse.iter().map(|(input, _)| input.row_cells()).sum();
        let reading: usize = self.sparse.iter().map(|(input, _)| input.reading_bytes()).sum();
        let (views, nearby) = (&self.views.parts, Nearby::parts(self.nearby.as_ref()));
        let classes = self.sample.classes;
        let scores = classes * sources.count() + nearby.width();
        Demand {
            classes,
            width: views.width().max(scores).max(4 * cells),
            memory: bytes + self.sample.bytes() + reading,
            row_seconds: views.row_seconds() + nearby.row_seconds() + flops as f64 / FLOPS,
        }
    }

    /// A node that the models learned from gets its held-out probabilities.
    pub(in crate::classify) fn open(&self) -> Result<Probabilities<'_>> {
        let (panel, views) = (self.panel()?, self.views.parts.open()?);
        let nearby = Nearby::parts(self.nearby.as_ref()).open()?;
        let inputs =
            self.sparse.iter().map(|(input, _)| input.open()).collect::<Result<Vec<_>>>()?;
        let (learned, held_out) = (self.sample.load()?.nodes, self.stacker.held_out.open()?);
        Ok(Box::new(move |nodes| {
            let places: Vec<_> =
                nodes.iter().map(|node| learned.binary_search(node).ok()).collect();
            let new = nodes.iter().zip(&places).filter(|(_, place)| place.is_none());
            let new: Vec<u32> = new.map(|(&node, _)| node).collect();
            let sparse = inputs.iter().map(|read| read(&new)).collect::<Result<Vec<_>>>()?;
            let made = panel.probabilities(
                views.select(&new)?.view(),
                &sparse,
                nearby.select(&new)?.view(),
            );
            let kept =
                held_out.select(&Vec::from_iter(places.iter().flatten().map(|&at| at as u32)))?;
            let mut rows = Array2::zeros((nodes.len(), panel.classes));
            let (mut made, mut kept) = (made.outer_iter(), kept.outer_iter());
            for (mut row, place) in rows.outer_iter_mut().zip(places) {
                let from = if place.is_some() { &mut kept } else { &mut made };
                row.assign(&from.next().expect("each node has a row"));
            }
            Ok(rows)
        }))
    }

    /// The probabilities of `arrivals`; `train` is what the ensemble was fitted to.
    pub fn extend(&self, train: &Labels, arrivals: &Arrivals) -> Result<Array2<f32>> {
        let (panel, count) = (self.panel()?, arrivals.links.len());
        let sparse = self.sparse.iter().map(|(input, _)| input.of_arrivals(arrivals));
        let sparse = sparse.collect::<Result<Vec<_>>>()?;
        let surround = |nearby: &Nearby| Surroundings::new(&nearby.around, &arrivals.links);
        let surroundings = self.nearby.as_ref().map(surround).transpose()?;
        let views = self.views.of_arrivals(arrivals, surroundings.as_ref())?;
        let mut nearby = Array2::zeros((count, 0));
        if let Some((stored, surroundings)) = self.nearby.as_ref().zip(surroundings) {
            if let Some(votes) = &stored.votes {
                let [near, far] = surroundings.votes(votes, train)?;
                nearby = concatenate![Axis(1), near, far];
            }
            if let Some(spread) = &stored.spread {
                // The linear model of the features comes first.
                let own = panel.sparse[0][0].scores(&sparse[0], panel.classes);
                let smoothed = surroundings.smooth(spread::MEAN, spread, &own)?;
                nearby = concatenate![Axis(1), nearby, smoothed];
            }
        }
        par_rows(0..count, panel.classes, rows_per_tile(self.demand().width), |tile| {
            let sparse: Vec<_> = sparse.iter().map(|rows| rows.select(tile.clone())).collect();
            let rows = s![tile, ..];
            Ok(panel.probabilities(views.slice(rows), &sparse, nearby.slice(rows)))
        })
    }
}

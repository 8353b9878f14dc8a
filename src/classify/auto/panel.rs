//! Applies a fitted ensemble to the nodes of its run, and to those that arrive later.

use ndarray::{Array2, Axis, concatenate, s};

use super::source::Source;
use super::views::Grouping;
use super::{Ensemble, counted};
use crate::classify::Arrivals;
use crate::classify::predict::{Demand, Probabilities};
use crate::combine::arrivals::Surroundings;
use crate::content::{Embedded, Weighting};
use crate::error::Result;
use crate::graph::labels::Labels;
use crate::learn::examples::rows_per_tile;
use crate::learn::kernel::KernelModel;
use crate::learn::learner::{FLOPS, par_rows};
use crate::learn::sparse::SparseModel;
use crate::learn::stacker::Stacker;
use crate::math::dense::View;
use crate::math::sparse::SparseRows;

/// The models of an ensemble, in memory.
struct Panel {
    classes: usize,
    groupings: Vec<Grouping>,
    kernels: Vec<KernelModel>,
    weighting: Option<Weighting>,
    feature_models: Vec<SparseModel>,
    stacker: Stacker,
}

impl Panel {
    /// The probabilities of nodes with these views, unweighted features and votes, on this thread.
    fn probabilities(&self, views: View, features: &SparseRows, votes: View) -> Array2<f32> {
        let kernels = self.kernels.iter().zip(&self.groupings);
        let kernels = kernels.map(|(model, grouping)| model.scores(grouping.select(views).view()));
        let weighted =
            self.weighting.as_ref().map(|weighting| weighting.apply(features)).unwrap_or_default();
        let features =
            self.feature_models.iter().map(|model| model.scores(&weighted, self.classes));
        let learned = self.classes * (self.kernels.len() + self.feature_models.len());
        let mut scores = Array2::zeros((views.nrows(), learned + votes.ncols()));
        for (source, mut columns) in
            kernels.chain(features).zip(scores.axis_chunks_iter_mut(Axis(1), self.classes))
        {
            columns.assign(&source);
        }
        scores.slice_mut(s![.., learned..]).assign(&votes);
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
            weighting: self.content.as_ref().map(Embedded::weighting).transpose()?,
            feature_models: load(&self.feature_models)?,
            stacker: self.stacker.model.value()?,
        })
    }

    pub(in crate::classify) fn demand(&self) -> Demand {
        let models = self.kernels.iter().chain(&self.feature_models).chain([&self.stacker]);
        let footprints = models.map(|source| source.footprint);
        let (bytes, flops) =
            footprints.fold((0, 0), |all, one| (all.0 + one.bytes, all.1 + one.flops));
        let (classes, votes) = (self.sample.classes, counted(self.votes.as_ref()));
        let scores = classes * (self.kernels.len() + self.feature_models.len()) + votes.width();
        let cells = self.content.as_ref().map_or(0, Embedded::row_cells);
        Demand {
            classes,
            width: self.views.parts.width().max(scores).max(4 * cells),
            memory: bytes
                + self.sample.bytes()
                + self.content.as_ref().map_or(0, Embedded::reading_bytes),
            row_seconds: self.views.parts.row_seconds()
                + votes.row_seconds()
                + flops as f64 / FLOPS,
        }
    }

    /// A node that the models learned from gets its held-out probabilities.
    pub(in crate::classify) fn open(&self) -> Result<Probabilities<'_>> {
        let (panel, views, votes) =
            (self.panel()?, self.views.parts.open()?, counted(self.votes.as_ref()).open()?);
        let features = self.content.as_ref().map(|content| content.features.open()).transpose()?;
        let (learned, held_out) = (self.sample.load()?.nodes, self.stacker.held_out.open()?);
        Ok(Box::new(move |nodes| {
            let positions: Vec<_> =
                nodes.iter().map(|node| learned.binary_search(node).ok()).collect();
            let new: Vec<u32> = nodes
                .iter()
                .zip(&positions)
                .filter(|pair| pair.1.is_none())
                .map(|pair| *pair.0)
                .collect();
            let raw =
                features.as_ref().map(|reader| reader.select(new.iter().copied())).transpose()?;
            let made = panel.probabilities(
                views.select(&new)?.view(),
                &raw.unwrap_or_default(),
                votes.select(&new)?.view(),
            );
            let kept = held_out
                .select(&Vec::from_iter(positions.iter().flatten().map(|&at| at as u32)))?;
            let (mut rows, mut from) = (
                Array2::zeros((nodes.len(), panel.classes)),
                [made.outer_iter(), kept.outer_iter()],
            );
            for (mut row, position) in rows.outer_iter_mut().zip(positions) {
                row.assign(
                    &from[usize::from(position.is_some())].next().expect("each node has a row"),
                );
            }
            Ok(rows)
        }))
    }

    /// The probabilities of `arrivals`; `train` is what the ensemble was fitted to.
    pub fn extend(&self, train: &Labels, arrivals: &Arrivals) -> Result<Array2<f32>> {
        let count = arrivals.links.len();
        let surroundings = self
            .around
            .as_ref()
            .map(|around| Surroundings::new(around, &arrivals.links))
            .transpose()?;
        let views = self.views.of_arrivals(arrivals, surroundings.as_ref())?;
        let votes = match surroundings.zip(self.votes.as_ref()) {
            Some((surroundings, stored)) => {
                let [near, far] = surroundings.votes(stored, train)?;
                concatenate![Axis(1), near, far]
            }
            None => Array2::zeros((count, 0)),
        };
        let panel = self.panel()?;
        par_rows(0..count, (panel.classes, rows_per_tile(self.demand().width)), |tile| {
            let (mut features, given) = (SparseRows::default(), &arrivals.features);
            tile.clone().for_each(|at| {
                features.push_row(if at < given.rows() { given.row(at) } else { (&[], &[]) })
            });
            let rows = s![tile, ..];
            Ok(panel.probabilities(views.slice(rows), &features, votes.slice(rows)))
        })
    }
}

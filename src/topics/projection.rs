//! The short vectors that are clustered: content smoothed over the graph, beside the structure,
//! reduced to their principal components.

use std::ops::Range;

use ndarray::{Array1, Array2, Axis, s};
use rayon::prelude::*;

use crate::classify::Embeddings;
use crate::data::csr::Neighbours;
use crate::error::Result;
use crate::learn::examples::copy_rows;
use crate::math::dense::{ViewMut, par_product, product, rows_mut, top_eigenvectors};
use crate::math::vector::{add_scaled, set_length};
use crate::progress::Progress;
use crate::similar::{Match, Space};

const COMPONENTS: usize = 32;
/// Further columns of a vector would cost time, and hardly change who is near whom.
const MOST_COLUMNS: usize = 256;
/// Smoothed content knows the graph already, so the structure adds only a little.
const STRUCTURE_WEIGHT: f32 = 0.4;
/// Content is averaged over a random walk of so many steps, which keeps its likeliest nodes.
const STEPS: usize = 3;
const WALK_NODES: usize = 32;

/// The chance that a lazy random walk from `start` ends at each of its likeliest nodes.
fn walk_ends(graph: &Neighbours, start: u32) -> Result<Vec<Match>> {
    let mut chances = vec![Match { node: start, score: 1.0 }];
    for _ in 0..STEPS {
        let mut next = Vec::new();
        for Match { node, score } in chances {
            let neighbours = graph.of(node)?;
            let share = score / (1 + neighbours.len()) as f32;
            let step = neighbours.len().div_ceil(WALK_NODES).max(1);
            let moved = |&node: &u32| Match { node, score: share * step as f32 };
            next.extend(neighbours.iter().step_by(step).map(moved));
            next.push(Match { node, score: share });
        }
        next.sort_by_key(|end| end.node);
        let total =
            |run: &[Match]| Match { score: run.iter().map(|end| end.score).sum(), ..run[0] };
        chances = next.chunk_by(|a, b| a.node == b.node).map(total).collect();
        chances.sort_unstable();
        chances.truncate(WALK_NODES);
    }
    Ok(chances)
}

fn is_zero(row: &[f32]) -> bool {
    row.iter().all(|&value| value == 0.0)
}

/// One kind of vectors, and its place in a joined row.
struct Part {
    space: Space,
    columns: Range<usize>,
    weight: f32,
    mean: Array1<f32>,
}

impl Part {
    /// Centres the rows that are not zero, and gives them the part's weight as their length.
    fn centre(&self, rows: ViewMut) {
        let mean = self.mean.as_slice().expect("it is contiguous");
        for row in rows_mut(rows).filter(|row| !is_zero(row)) {
            add_scaled(row, -1.0, mean);
            set_length(row, self.weight);
        }
    }

    fn smoothed(&self, graph: Option<&Neighbours>, node: u32, row: &mut [f32]) -> Result<()> {
        let own = vec![Match { node, score: 1.0 }];
        for end in graph.map_or(Ok(own), |graph| walk_ends(graph, node))? {
            add_scaled(row, end.score, &self.space.row(end.node)?);
        }
        // Opposite neighbours must not cancel a node's vector.
        add_scaled(row, 1e-3, &self.space.row(node)?);
        set_length(row, 1.0);
        Ok(())
    }
}

/// The map from a node's vectors to its principal components.
pub struct Projection {
    /// The content if there is any, then the structure.
    parts: Vec<Part>,
    axes: Array2<f32>,
}

/// The nodes of a sample that have a vector, and their smoothed components, of unit length.
pub struct Sample {
    pub nodes: Vec<u32>,
    pub rows: Array2<f32>,
}

impl Projection {
    /// The memory of a fit to so many `nodes`.
    pub fn bytes(embeddings: &Embeddings, nodes: usize) -> usize {
        let width = embeddings.concatenated().width().min(2 * MOST_COLUMNS);
        4 * (nodes * (width + 4 * COMPONENTS) + 5 * width * width)
    }

    /// Fits the ascending `nodes`.
    pub fn fit(
        embeddings: &Embeddings,
        nodes: &[u32],
        progress: &Progress,
    ) -> Result<(Self, Sample)> {
        let content = embeddings.content.as_ref().map(|content| &content.vectors);
        let mut parts = Vec::new();
        let mut width = 0;
        for (matrix, weight) in
            content.into_iter().chain(&embeddings.structure).zip([1.0, STRUCTURE_WEIGHT])
        {
            let columns = width..width + matrix.width.min(MOST_COLUMNS);
            width = columns.end;
            let space = Space::open(&[matrix], embeddings.nodes)?;
            parts.push(Part { space, columns, weight, mean: Array1::default(0) });
        }

        let graph = embeddings.graph.as_ref().map(|graph| graph.neighbours(false)).transpose()?;
        let mut rows = Array2::zeros((nodes.len(), width));
        let has_vector = |(row, &node): (&mut [f32], &u32)| {
            for (index, part) in parts.iter().enumerate() {
                part.smoothed(
                    graph.as_ref().filter(|_| index == 0),
                    node,
                    &mut row[part.columns.clone()],
                )?;
            }
            progress.check().map(|()| !is_zero(row))
        };
        let has_vector =
            Vec::from_iter(rows_mut(rows.view_mut()).zip(nodes)).into_par_iter().map(has_vector);
        let has_vector = has_vector.collect::<Result<Vec<_>>>()?;

        for part in &mut parts {
            let mut columns = rows.slice_mut(s![.., part.columns.clone()]);
            let filled = rows_mut(columns.view_mut()).filter(|row| !is_zero(row)).count();
            // A little of the mean stays, so that equal vectors don't vanish.
            part.mean = columns.sum_axis(Axis(0)) / (filled + 1) as f32;
            part.centre(columns);
        }
        let gram = par_product(rows.t(), rows.view());
        let (variances, mut axes) = top_eigenvectors(gram.view(), COMPONENTS.min(width))?;
        // Stretching each axis by its deviation favours broad topics over details.
        axes *= &Array1::from_iter(variances.iter().map(|variance| variance.max(0.0).sqrt()));

        let kept = Vec::from_iter((0..nodes.len()).filter(|&at| has_vector[at]));
        let mut rows = copy_rows(par_product(rows.view(), axes.view()).view(), &kept);
        rows_mut(rows.view_mut()).for_each(|row| set_length(row, 1.0));
        let nodes = kept.into_iter().map(|at| nodes[at]).collect();
        Ok((Self { parts, axes }, Sample { nodes, rows }))
    }

    /// The nodes that [`Self::apply`] takes at a time.
    pub fn step(&self) -> usize {
        self.parts.iter().map(|part| part.space.step()).min().unwrap_or(1)
    }

    /// The components of `nodes`, without smoothing.
    pub fn apply(&self, nodes: Range<usize>) -> Result<Array2<f32>> {
        let mut rows = Array2::zeros((nodes.len(), self.axes.nrows()));
        for part in &self.parts {
            let mut columns = rows.slice_mut(s![.., part.columns.clone()]);
            columns.assign(&part.space.rows(nodes.clone())?.slice(s![.., ..part.columns.len()]));
            part.centre(columns);
        }
        Ok(product(rows.view(), self.axes.view()))
    }
}

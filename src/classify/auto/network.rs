//! The stage that trains a network for each fold, on a node's vectors or on the classes around it.

use ndarray::{Array2, Axis};
use serde::{Deserialize, Serialize};

use super::base::{Base, BaseModel, ModelFiles};
use super::inputs::{Inputs, NodeRows};
use crate::budget::require;
use crate::classify::gather::{Gather, RowSource, SelectRows};
use crate::classify::{fillable, targets};
use crate::data::labels::{FOLDS, FoldedLabels};
use crate::data::matrix::Matrix;
use crate::engine::driver::{Driver, Within};
use crate::engine::stage::{Cost, Files, Limits, Parallelism, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::learn::dropout::DropoutNetwork;
use crate::learn::examples::{Examples, Rows, Size, shuffled};
use crate::learn::learner::{FLOPS, Footprint};
use crate::learn::network::{Network, PackedNetwork};
use crate::math::dense::{copy_into, row, rows_mut};
use crate::math::vector::add_scaled;
use crate::storage::file::FileRef;

/// These bring vectors, and the roots of class shares, to the scale that the first weights suit.
const VECTOR_SCALE: f32 = 5.0;
const SHARE_SCALE: f32 = 2.0;
/// Below so many labels, a wider network was no more accurate.
const LABELS_FOR_WIDE_NETWORK: usize = 500_000;

/// What a network reads.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reads {
    Vectors,
    /// The class lists.
    Context,
}

impl Reads {
    fn name(self) -> &'static str {
        match self {
            Self::Vectors => "network of the vectors",
            Self::Context => "network of nearby classes",
        }
    }

    fn outputs(self, classes: usize) -> usize {
        classes.min(if self == Self::Vectors { 491 } else { 251 })
    }

    /// The columns of vectors and the class lists, of those that there are.
    fn parts(self, vectors: usize, lists: usize) -> [usize; 2] {
        if self == Self::Vectors { [vectors, 0] } else { [0, lists] }
    }

    fn width(self, vectors: usize, lists: usize, outputs: usize) -> usize {
        let [vectors, lists] = self.parts(vectors, lists);
        1 + vectors + lists * (outputs + 1)
    }

    /// The log of the degree; then the vectors, or for each list the roots of its shares and the log of
    /// their total.
    fn rows(self, rows: &NodeRows, outputs: usize) -> Array2<f32> {
        let [vectors, lists] = self.parts(rows.vectors.ncols(), rows.lists());
        let mut all = Array2::zeros((rows.folds.len(), self.width(vectors, lists, outputs)));
        for (at, values) in rows_mut(all.view_mut()).enumerate() {
            values[0] = rows.degrees[at].ln_1p() / 3.0;
            let (own, blocks) = values[1..].split_at_mut(vectors);
            add_scaled(own, VECTOR_SCALE, row(&rows.vectors, at));
            for (list, block) in blocks.chunks_exact_mut(outputs + 1).enumerate() {
                let mut total = 0.0;
                for (class, share) in rows.shares(list, at) {
                    block[class % outputs] += share;
                    total += share;
                }
                let scale = SHARE_SCALE * SHARE_SCALE / f32::max(total, 1e-6);
                block.iter_mut().for_each(|share| *share = (scale * *share).sqrt());
                block[outputs] = (10.0 * total).ln_1p() / 2.0;
            }
        }
        all
    }
}

/// The networks of all folds.
pub struct FoldNetworks {
    reads: Reads,
    outputs: usize,
    networks: Vec<PackedNetwork>,
}

impl FoldNetworks {
    pub fn load(reads: Reads, files: &[FileRef], outputs: usize) -> Result<Self> {
        Ok(Self {
            reads,
            outputs,
            networks: files
                .iter()
                .map(|file| Ok(file.value::<Network>()?.packed()))
                .collect::<Result<_>>()?,
        })
    }
}

impl BaseModel for FoldNetworks {
    fn scores(&self, rows: &NodeRows) -> Array2<f32> {
        let inputs = self.reads.rows(rows, self.outputs);
        let first_list = self.reads.width(rows.vectors.ncols(), 0, 0);
        let mut scores = Array2::zeros((inputs.nrows(), FOLDS * self.outputs));
        for (network, columns) in
            self.networks.iter().zip(scores.axis_chunks_iter_mut(Axis(1), self.outputs))
        {
            copy_into(columns, network.scores(&inputs, first_list).view());
        }
        scores
    }
}

/// The rows that a network reads.
#[derive(Serialize)]
struct NetworkRows {
    inputs: Inputs,
    reads: Reads,
}

impl NetworkRows {
    fn outputs(&self) -> usize {
        self.reads.outputs(self.inputs.layout.classes)
    }
}

impl RowSource for NetworkRows {
    fn width(&self) -> usize {
        self.reads.width(self.inputs.vectors.width(), self.inputs.lists.len(), self.outputs())
    }

    fn row_seconds(&self) -> f64 {
        self.inputs.row_seconds()
    }

    fn reading_bytes(&self) -> usize {
        self.inputs.reading_bytes()
    }

    fn open(&self) -> Result<SelectRows<'_>> {
        let reader = self.inputs.open()?;
        Ok(Box::new(move |nodes| Ok(self.reads.rows(&reader.rows(nodes)?, self.outputs()))))
    }
}

/// Gathers the training rows, and trains each fold's network.
pub fn fit(driver: &mut impl Driver, inputs: &Inputs, reads: Reads, seed: u64) -> Result<Base> {
    let source = NetworkRows { inputs: Inputs { content: None, ..inputs.clone() }, reads };
    let gather = Gather { source, labels: inputs.labels.labels.clone(), seed };
    let rows = Within(reads.name(), driver).stage("gather training rows", gather)?;
    let learner = match reads {
        Reads::Vectors if inputs.labels.labels.count < LABELS_FOR_WIDE_NETWORK => {
            DropoutNetwork { hidden: 128, epochs: 5 }
        }
        Reads::Vectors => DropoutNetwork { hidden: 256, epochs: 5 },
        Reads::Context => DropoutNetwork { hidden: 64, epochs: 8 },
    };
    driver.stage(
        reads.name(),
        FitNetwork { rows, labels: inputs.labels.clone(), reads, learner, seed },
    )
}

/// The stage. Each task trains one fold's network.
#[derive(Serialize, Deserialize)]
pub struct FitNetwork {
    /// The training rows, in the random order of `seed`.
    rows: Matrix,
    labels: FoldedLabels,
    reads: Reads,
    learner: DropoutNetwork,
    seed: u64,
}

fn name(fold: usize) -> String {
    format!("network-{fold}")
}

impl FitNetwork {
    fn size(&self) -> Size {
        let labels = &self.labels.labels;
        Size {
            rows: labels.count,
            width: self.rows.width,
            classes: self.reads.outputs(labels.classes),
        }
    }

    fn footprint(&self) -> Footprint {
        Network::footprint(&self.learner.widths(self.size()))
    }
}

impl Stage for FitNetwork {
    type Plan = ();
    type Output = Base;
    const NAME: &'static str = "fit-network";
    const VERSION: u32 = 1;
    const DISTRIBUTED: bool = true;

    fn plan(&self, limits: Limits) -> Result<()> {
        require("the classifier", self.cost(&()).memory, limits.memory)
    }

    fn cost(&self, (): &()) -> Cost {
        let size = self.size();
        Cost {
            memory: 2 * self.labels.bytes() + 12 * size.rows + self.learner.bytes(size),
            elastic: 4 * size.rows * size.width,
            spill: 0,
            seconds: (FOLDS * self.learner.flops(size)) as f64 / FLOPS,
        }
    }

    fn parallelism(&self, (): &()) -> Parallelism {
        Parallelism::up_to(DropoutNetwork::THREADS).times(FOLDS)
    }

    fn tasks(&self, (): &()) -> Vec<Task> {
        let steps = self.learner.steps(self.size().rows);
        let task =
            |fold| Task::new(steps).writes(name(fold), Retention::Kept, self.footprint().bytes);
        (0..FOLDS).map(task).collect()
    }

    fn run(&self, (): &(), fold: usize, ctx: &TaskContext) -> Result<()> {
        let size = self.size();
        let targets = targets::load_shuffled(&self.labels.labels, self.seed)?.wrapped(size.classes);
        let folds: Vec<u8> = self.labels.folds.values()?;
        let rows = shuffled(size.rows, self.seed).enumerate();
        let members = rows.filter(|&(_, position)| folds[position] as usize != fold);
        let members: Vec<usize> = members.map(|(row, _)| row).collect();
        let cost = self.cost(&());
        let reader = self.rows.open()?;
        let rows: Box<dyn Rows> = match cost.memory + cost.elastic <= fillable(ctx.memory) {
            true => Box::new(reader.rows(0..size.rows)?),
            false => Box::new(reader),
        };
        let examples = Examples { rows: &*rows, targets: &targets };
        let seed = self.seed.wrapping_add(fold as u64);
        ctx.save(&name(fold), &self.learner.fit(examples, &members, seed, ctx.progress)?)
    }

    fn output(&self, (): &(), files: &Files) -> Result<Base> {
        let Footprint { bytes, flops } = self.footprint();
        Ok(Base {
            name: self.reads.name().into(),
            files: ModelFiles::Networks(
                self.reads,
                (0..FOLDS).map(|fold| files.get(&name(fold))).collect(),
            ),
            outputs: self.size().classes,
            footprint: Footprint { bytes: FOLDS * bytes, flops: FOLDS * flops },
            prior_weight: 0.0,
        })
    }
}

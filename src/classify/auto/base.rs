//! What all base models have in common.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::inputs::{Inputs, NodeRows};
use super::network::FoldNetworks;
use super::sparse::{Learner, SparseModel};
use crate::error::Result;
use crate::learn::kernel::KernelModel;
use crate::learn::learner::Footprint;
use crate::storage::file::FileRef;

/// A model that scores the classes, once for each fold.
pub trait BaseModel: Sync {
    /// Each fold's [outputs](Base::outputs) side by side, computed on this thread. A score of zero
    /// says that a class is as likely as it is common.
    fn scores(&self, rows: &NodeRows) -> Array2<f32>;
}

/// The files of each kind of base model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ModelFiles {
    Kernel(FileRef),
    Networks(super::network::Reads, Vec<FileRef>),
    Sparse(Learner, [FileRef; 3]),
}

/// A stored [`BaseModel`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Base {
    pub name: String,
    pub files: ModelFiles,
    /// The scores of one fold. Class `c` reads score `c % outputs`, so that no model grows past a
    /// few hundred classes. Each kind has another prime as its limit: classes that share a score in
    /// one model differ in the next.
    pub outputs: usize,
    /// The size and cost of all folds together.
    pub footprint: Footprint,
    /// Its weight in a stacker that has few rows to go by.
    pub prior_weight: f32,
}

impl Base {
    pub fn load(&self, inputs: &Inputs) -> Result<Box<dyn BaseModel>> {
        Ok(match &self.files {
            ModelFiles::Kernel(file) => Box::new(file.value::<KernelModel>()?),
            ModelFiles::Networks(reads, files) => {
                Box::new(FoldNetworks::load(*reads, files, self.outputs)?)
            }
            ModelFiles::Sparse(learner, files) => {
                Box::new(SparseModel::load(*learner, files, self.outputs, inputs)?)
            }
        })
    }
}

//! The stage that finds the principal components of the words' vectors and the encoder's together.
//!
//! The words' vectors are linear in the weighted rows, so their part folds into one [`LinearMap`]. To
//! distil, the encoder's part is regressed on the weighted rows, and folds into it as well.

use ndarray::{Array1, Array2, Axis, concatenate, s};
use serde::Serialize;

use super::encode::CELL_BYTES;
use super::linear_map::LinearMap;
use super::ridge;
use super::sentences::{Projection, centre};
use super::weigh::Weighted;
use super::weighting::Weighting;
use crate::budget::{MIB, require};
use crate::data::features::FeaturesReader;
use crate::data::matrix::{Matrix, MatrixReader};
use crate::encoder::EncodeTexts;
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::math::dense::{add_gram, par_product, top_eigenvectors};
use crate::math::sparse::SparseRows;
use crate::parallel::{part, pieces};
use crate::storage::file::FileRef;

const WORDS: &str = "encoder";
const PROJECTION: &str = "projection";
/// More texts than this no longer move the leading components.
const COVARIANCE_TEXTS: usize = 1 << 14;
/// Fewer texts than this teach the linear map too little to be worth running.
const FEWEST_DISTILLED: usize = 1000;
const TILE: usize = 256;

#[derive(Serialize)]
pub struct FitBlend {
    pub input: Weighted,
    /// The [`LinearMap`] of the weighted rows alone, and its width.
    pub words: FileRef,
    pub words_width: usize,
    /// The vectors of every row of the input, or of an even sample.
    pub sentences: Matrix,
    pub rows: usize,
    /// About how many of those rows have a text.
    pub texts: usize,
    pub width: usize,
    pub distils: bool,
}

struct Examples<'a> {
    stage: &'a FitBlend,
    features: FeaturesReader,
    weighting: Weighting,
    sentences: MatrixReader,
    ctx: &'a TaskContext<'a>,
}

impl Examples<'_> {
    /// Visits the weighted rows and the sentence vectors of an even sample with about that many
    /// `texts`, a tile at a time.
    fn visit(&self, texts: usize, mut visit: impl FnMut(SparseRows, Array2<f32>)) -> Result<()> {
        let FitBlend { input, rows, .. } = self.stage;
        let count = (rows * texts / self.stage.texts.max(1)).min(*rows);
        for tile in pieces(0..count, TILE.min(input.features.profile.batch_rows)) {
            self.ctx.progress.check()?;
            let chosen = Vec::from_iter(tile.map(|at| part(*rows, count, at).start as u32));
            let node =
                |&row: &u32| EncodeTexts::node(input.features.profile.rows, *rows, row as usize);
            let raw = self.features.select(chosen.iter().map(node))?;
            visit(self.weighting.apply(&raw), self.sentences.select(&chosen)?);
        }
        self.ctx.progress.advance(1)
    }

    fn mean_sentence(&self) -> Result<Array1<f32>> {
        let mut sum = Array1::zeros(self.sentences.width());
        let mut count = 0.0;
        self.visit(COVARIANCE_TEXTS, |_, sentences| {
            sum += &sentences.sum_axis(Axis(0));
            // A row's squared length is one if it has a text, and zero if not.
            count += sentences.iter().map(|value| value * value).sum::<f32>();
        })?;
        Ok(sum / count.max(1.0))
    }

    /// The maps to the joint components, from the weighted rows and from the sentences.
    fn components(&self) -> Result<(LinearMap, Projection)> {
        let FitBlend { words_width, width, .. } = *self.stage;
        let words = LinearMap::load(&self.stage.words)?;
        let mean = self.mean_sentence()?;
        // The centred sentences get the unit length of the weighted rows.
        let scale = (1.0 - mean.dot(&mean)).max(1e-3).sqrt().recip();
        let mut gram = Array2::zeros([words_width + mean.len(); 2]);
        self.visit(COVARIANCE_TEXTS, |rows, mut sentences| {
            centre(&mut sentences, &mean);
            let joined = concatenate![Axis(1), words.encode(rows), sentences * scale];
            add_gram(gram.view_mut(), joined.view());
        })?;
        let (_, components) = top_eigenvectors(gram.view(), width)?;
        let (of_words, of_sentences) = components.view().split_at(Axis(0), words_width);
        let folded = LinearMap {
            weights: par_product(words.weights.view(), of_words),
            bias: Array1::from(words.bias).dot(&of_words).to_vec(),
            rectified: false,
        };
        Ok((folded, Projection { mean, weights: &of_sentences * scale }))
    }

    /// Adds to `words` the ridge regression of so many `texts`' projections on their rows.
    fn distil(&self, texts: usize, projection: &Projection, words: &mut LinearMap) -> Result<()> {
        let mut inputs = SparseRows::default();
        let mut targets = Array2::zeros((texts, self.stage.width));
        self.visit(texts, |rows, sentences| {
            let has_text = |&at: &usize| sentences.row(at).iter().any(|&value| value != 0.0);
            let first = inputs.rows();
            let kept = Vec::from_iter((0..rows.rows()).filter(has_text).take(texts - first));
            kept.iter().for_each(|&at| inputs.push_row(rows.row(at)));
            let targets = targets.slice_mut(s![first..inputs.rows(), ..]);
            projection.add_to(targets, sentences.select(Axis(0), &kept));
        })?;
        let targets = targets.slice(s![..inputs.rows(), ..]);
        ridge::add_solution(&mut words.weights, &inputs, targets, self.ctx.progress)
    }
}

impl FitBlend {
    /// The memory of each text that is distilled.
    fn text_bytes(&self) -> usize {
        4 * self.width + ridge::row_bytes(self.input.row_cells().ceil() as usize)
    }
}

impl Stage for FitBlend {
    /// The texts to distil.
    type Plan = usize;
    /// The [`LinearMap`] of the weighted rows, and the [`Projection`] of the sentences.
    type Output = (FileRef, FileRef);
    const NAME: &'static str = "fit-blend";
    const VERSION: u32 = 1;

    fn plan(&self, limits: Limits) -> Result<usize> {
        let wanted = if self.distils { self.texts } else { 0 };
        let least = wanted.min(FEWEST_DISTILLED);
        let memory = self.cost(&least).memory;
        require("blending the encoder with the words", memory, limits.memory)?;
        Ok(wanted.min(least + (limits.memory - memory) / self.text_bytes()))
    }

    fn is_weaker(&self, texts: &usize, roomier: &usize) -> bool {
        texts < roomier
    }

    fn cost(&self, &texts: &usize) -> Cost {
        let input = &self.input;
        let joined = self.words_width + self.sentences.width;
        // The covariance, and the copies that its decomposition makes.
        let components =
            LinearMap::bytes(input.columns, self.words_width) + 6 * 4 * joined * joined;
        let distilling = ridge::COLUMN_BYTES * input.columns + texts * self.text_bytes();
        let reading = input.open_bytes() + CELL_BYTES * input.batch_cells() + 2 * MIB;
        let products = (self.texts.min(COVARIANCE_TEXTS) + input.columns) * joined * joined;
        Cost {
            memory: reading
                + LinearMap::bytes(input.columns, self.width)
                + components.max(distilling),
            seconds: 0.2
                + products as f64 / 60e9
                + (2 * ridge::ITERATIONS * texts) as f64 * input.product_seconds(self.width),
            ..Cost::default()
        }
    }

    fn tasks(&self, _: &usize) -> Vec<Task> {
        let task = Task::new(2 + usize::from(self.distils))
            .writes(WORDS, Retention::Kept, LinearMap::bytes(self.input.columns, self.width))
            .writes(
                PROJECTION,
                Retention::Kept,
                Projection::bytes(self.sentences.width, self.width),
            );
        vec![task]
    }

    fn run(&self, &texts: &usize, _: usize, ctx: &TaskContext) -> Result<()> {
        let examples = Examples {
            stage: self,
            features: self.input.features.open()?,
            weighting: self.input.weighting()?,
            sentences: self.sentences.open()?,
            ctx,
        };
        let (mut words, projection) = examples.components()?;
        if self.distils {
            examples.distil(texts, &projection, &mut words)?;
        }
        ctx.write(WORDS, |file| words.write(file))?;
        ctx.save(PROJECTION, &projection)
    }

    fn output(&self, _: &usize, files: &Files) -> Result<(FileRef, FileRef)> {
        Ok((files.get(WORDS), files.get(PROJECTION)))
    }
}

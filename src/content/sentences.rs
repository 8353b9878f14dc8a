//! A pretrained encoder's vectors, as a channel of the content.

use std::ops::Range;

use ndarray::{Array1, Array2, s};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Embedded;
use super::blend::FitBlend;
use crate::data::ids::Titles;
use crate::data::matrix::{Matrix, MatrixReader};
use crate::encoder::{ConvertModel, EncodeTexts, ModelFiles, TextEncoder};
use crate::engine::driver::Driver;
use crate::error::Result;
use crate::math::dense::{ViewMut, add_product};
use crate::parallel::pieces;
use crate::storage::file::FileRef;

/// The fast mode encodes one text in so many, within these bounds.
const SAMPLE_STEP: usize = 64;
const FEWEST_SAMPLED: usize = 2000;
const MOST_SAMPLED: usize = 1 << 16;
/// The sentence vectors that are read at once.
const TILE: usize = 128;

/// What a run does with a pretrained encoder.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum EncoderMode {
    /// Encode every text, and blend the vectors with the words
    Full,
    /// Encode a sample, and imitate the encoder by a linear map from the words
    Fast,
    /// Encode every text, and take the vectors as they are
    Raw,
}

/// Texts, and the model for them.
pub struct TextInput {
    pub model: ModelFiles,
    pub mode: EncoderMode,
    pub texts: Titles,
}

/// The map from a sentence vector to its part of a content vector.
#[derive(Serialize, Deserialize)]
pub struct Projection {
    pub mean: Array1<f32>,
    pub weights: Array2<f32>,
}

/// Subtracts the `mean` from the rows that have a text. The others stay zero.
pub fn centre(sentences: &mut Array2<f32>, mean: &Array1<f32>) {
    for mut row in sentences.outer_iter_mut().filter(|row| row.iter().any(|&value| value != 0.0)) {
        row -= mean;
    }
}

impl Projection {
    /// The size of one, in memory or on disk.
    pub fn bytes(inputs: usize, width: usize) -> usize {
        4 * inputs * (width + 1) + 64
    }

    pub fn add_to(&self, vectors: ViewMut, mut sentences: Array2<f32>) {
        centre(&mut sentences, &self.mean);
        add_product(vectors, 1.0, sentences.view(), self.weights.view());
    }
}

/// The encoder's vector for each row of the features. It can't be made again from that row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sentences {
    pub encoder: TextEncoder,
    /// Zero where there is no text.
    pub vectors: Matrix,
    /// A [`Projection`]. Without one, these vectors are the content vectors.
    projection: Option<FileRef>,
}

/// Open [`Sentences`] that have a projection.
pub struct SentencesReader(MatrixReader, Projection);

impl SentencesReader {
    /// Adds their part to the `vectors` of some `rows`.
    pub fn add_to(&self, vectors: &mut Array2<f32>, rows: Range<usize>) -> Result<()> {
        for tile in pieces(0..rows.len(), TILE) {
            let sentences = self.0.rows(rows.start + tile.start..rows.start + tile.end)?;
            self.1.add_to(vectors.slice_mut(s![tile, ..]), sentences);
        }
        Ok(())
    }
}

impl Sentences {
    pub(super) fn is_raw(&self) -> bool {
        self.projection.is_none()
    }

    /// The files that encoding a new text reads.
    pub fn model_files(&self) -> impl Serialize {
        (&self.encoder, &self.projection)
    }

    pub(super) fn open(&self) -> Result<Option<SentencesReader>> {
        let open = |file: &FileRef| Ok(SentencesReader(self.vectors.open()?, file.value()?));
        self.projection.as_ref().map(open).transpose()
    }

    /// The memory of projecting them to `width` columns.
    pub(super) fn projection_bytes(&self, width: usize) -> usize {
        2 * Projection::bytes(self.encoder.width(), width)
    }

    /// The vectors of so many `rows` of other `texts`.
    pub fn encode(&self, driver: &mut impl Driver, texts: Titles, rows: usize) -> Result<Matrix> {
        let encoder = self.encoder.clone();
        let stage = EncodeTexts { encoder, texts, nodes: rows, rows, skips_blanks: !self.is_raw() };
        driver.stage("encode texts", stage)
    }

    /// The content vector of one `text`, given the part that comes from its `words`.
    pub(super) fn complete(&self, mut words: Array2<f32>, text: &str) -> Result<Array2<f32>> {
        let sentence = self.encoder.encode(text)?;
        let Some(projection) = &self.projection else { return Ok(sentence) };
        if !text.trim().is_empty() {
            projection.value::<Projection>()?.add_to(words.view_mut(), sentence);
        }
        Ok(words)
    }
}

/// How many of `nodes` make the sample of the fast mode, if so many `texts` are among them.
fn sampled_rows(nodes: usize, texts: usize) -> usize {
    let wanted = (texts / SAMPLE_STEP).clamp(FEWEST_SAMPLED, MOST_SAMPLED);
    nodes.min(nodes * wanted / texts.max(1))
}

impl Embedded {
    /// Encodes the texts, and fits the map from them and the features to at most `width` columns.
    pub fn add_sentences(
        &mut self,
        driver: &mut impl Driver,
        TextInput { model, mode, texts }: TextInput,
        width: usize,
    ) -> Result<()> {
        let encoder = driver.stage("convert encoder", ConvertModel(model))?;
        let nodes = self.features.profile.rows;
        let count = texts.texts.len.clamp(1, nodes.max(1));
        let rows = if mode == EncoderMode::Fast { sampled_rows(nodes, count) } else { nodes };
        let skips_blanks = mode != EncoderMode::Raw;
        let stage = EncodeTexts { encoder: encoder.clone(), texts, nodes, rows, skips_blanks };
        let vectors = driver.stage("encode texts", stage)?;
        if mode == EncoderMode::Raw {
            self.vectors.width = encoder.width();
            self.summary.method = format!("a sentence encoder's {} columns", encoder.width());
            self.sentences = Some(Sentences { encoder, vectors, projection: None });
            return Ok(());
        }
        let stage = FitBlend {
            input: self.weighted(),
            words: self.encoder.clone(),
            words_width: self.vectors.width,
            sentences: vectors.clone(),
            rows,
            texts: (count * rows).div_ceil(nodes.max(1)),
            width: width.min(self.vectors.width + encoder.width()),
            distils: mode == EncoderMode::Fast,
        };
        self.vectors.width = stage.width;
        let (words, projection) = driver.stage("blend with the words", stage)?;
        self.encoder = words;
        let kind = if mode == EncoderMode::Fast { "a linear imitation of " } else { "" };
        self.summary.method += &format!(", blended with {kind}a sentence encoder");
        self.sentences = (mode == EncoderMode::Full).then_some(Sentences {
            encoder,
            vectors,
            projection: Some(projection),
        });
        Ok(())
    }
}

//! Turns each node's features into a short dense vector, in four stages: find the channels,
//! weigh each, fit an encoder on a stream of batches, and encode every row. A pretrained sentence
//! encoder can add a channel before the last.

mod autoencoder;
mod blend;
mod channels;
mod encode;
mod hashing;
mod linear_map;
mod minibatch;
mod pca;
mod products;
mod ridge;
mod sample;
mod segments;
mod sentences;
mod subspace;
#[cfg(test)]
mod tests;
mod tied;
mod weigh;
mod weighting;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::autoencoder::Autoencoder;
use self::channels::{Channel, FindChannels};
use self::encode::CELL_BYTES;
pub use self::encode::Encode;
use self::linear_map::LinearMap;
use self::pca::Pca;
pub use self::sentences::{EncoderMode, Sentences, TextInput};
use self::weigh::{Scaled, Weigh, Weighted};
pub use self::weighting::Weighting;
use crate::data::features::Features;
use crate::data::matrix::Matrix;
use crate::engine::driver::Driver;
use crate::error::{Error, Result};
use crate::math::dense::flat;
use crate::math::sparse::SparseRows;
use crate::storage::file::FileRef;

/// How features are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// The paper's autoencoder, with one tied matrix.
    Autoencoder,
    /// Principal component analysis.
    Pca,
}

/// The content vectors, and what it takes to make more of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Embedded {
    /// What was encoded.
    pub features: Features,
    /// A row for each row of the features; exactly zero where that is empty.
    pub vectors: Matrix,
    /// How each channel is weighted.
    pub weighting: Vec<Scaled>,
    /// The number of columns after weighting.
    pub columns: usize,
    /// The map from weighted rows to vectors.
    pub encoder: FileRef,
    /// A sentence encoder's part of the vectors.
    #[serde(default)]
    pub sentences: Option<Sentences>,
    /// What to tell the user.
    pub summary: Summary,
}

/// How the content vectors were made.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// The weighting, the method and the width, in one line.
    pub method: String,
    /// The rare columns that had to share hashed ones for the model to fit the budget.
    pub hashed_columns: usize,
    /// The autoencoder's squared error per row, at even steps through its training.
    pub losses: Vec<f32>,
}

impl Embedded {
    /// The content of a run folder of format 1, which weighted all columns as one channel.
    pub fn of_format_1(old: &serde_json::Value) -> Result<Self> {
        let features = Features::deserialize(&old["features"]).map_err(Error::failed)?;
        let channel = Channel::whole(&features.profile);
        let mut new = old.clone();
        new["weighting"] = serde_json::json!([{"channel": channel, "slots": old["columns"], "scaling": old["weighting"]}]);
        Self::deserialize(new).map_err(Error::failed)
    }

    /// Loads the weighting.
    pub fn weighting(&self) -> Result<Weighting> {
        self.weighted().weighting()
    }

    fn weighted(&self) -> Weighted {
        Weighted {
            features: self.features.clone(),
            channels: self.weighting.clone(),
            columns: self.columns,
        }
    }

    /// Encodes other `features`, whose columns are numbered as its own, with nothing refitted. Its
    /// sentences must have their rows.
    pub fn encode_rows(&self, driver: &mut impl Driver, features: &Features) -> Result<Self> {
        let other = Self { features: features.clone(), ..self.clone() };
        if let Some(raw) = self.sentences.as_ref().filter(|sentences| sentences.is_raw()) {
            return Ok(Self { vectors: raw.vectors.clone(), ..other });
        }
        let stage = Encode {
            input: other.weighted(),
            sentences: self.sentences.clone(),
            encoder: self.encoder.clone(),
            width: self.vectors.width,
        };
        Ok(Self { vectors: driver.stage("encode content", stage)?, ..other })
    }

    /// Whether some of its columns are words or counts.
    pub fn has_counts(&self) -> bool {
        self.weighting.iter().any(|scaled| !scaled.channel.scheme.is_signed())
    }

    /// The cells of an average weighted row that is not empty.
    pub fn row_cells(&self) -> usize {
        self.weighted().row_cells().ceil() as usize
    }

    /// The memory of reading weighted rows, besides the rows.
    pub fn reading_bytes(&self) -> usize {
        self.weighted().open_bytes() + CELL_BYTES * self.features.profile.largest_batch
    }

    /// The memory that [`Self::encode`] takes besides its input and output.
    pub fn encoder_bytes(&self) -> usize {
        let width = self.vectors.width;
        let sentences = self.sentences.iter();
        let sentences = sentences.map(|it| it.encoder.bytes() + it.projection_bytes(width));
        let words = self.weighted().weighting_bytes() + LinearMap::bytes(self.columns, width);
        sentences.fold(words, usize::max)
    }

    /// The vector of a `text`, whose words are the one row of `raw`. Each call loads the encoders.
    pub fn encode(&self, text: &str, raw: &SparseRows) -> Result<Vec<f32>> {
        let mut vector = LinearMap::load(&self.encoder)?.encode(self.weighting()?.apply(raw));
        if let Some(sentences) = &self.sentences {
            vector = sentences.complete(vector, text)?;
        }
        Ok(flat(&vector).into())
    }
}

/// Fits the map to vectors of `width` columns from `features`, whose first columns are so many
/// `words`. PCA gives no more columns than it is given. [`Embedded::encode_rows`] then makes them.
pub fn fit(
    driver: &mut impl Driver,
    features: &Features,
    words: usize,
    method: Method,
    width: usize,
    seed: u64,
) -> Result<Embedded> {
    let profile = features.profile;
    if width == 0 {
        return Err(Error::invalid("content vectors need at least one column"));
    }
    let (name, width, footprint) = match method {
        Method::Autoencoder => ("autoencoder", width, Autoencoder::footprint(width)),
        Method::Pca => {
            let width = width.min(profile.columns.max(1));
            ("PCA", width, Pca::footprint(width))
        }
    };
    let channels =
        driver.stage("find channels", FindChannels { features: features.clone(), words })?;
    let weigh = Weigh { features: features.clone(), channels, footprint, seed };
    let weighted = driver.stage("weigh content", weigh)?;
    let input = weighted.clone();
    let fitted = match method {
        Method::Autoencoder => driver.stage(name, Autoencoder { input, width, seed })?,
        Method::Pca => driver.stage(name, Pca { input, width, seed })?,
    };
    let summary = Summary {
        method: format!("{}, then {name} to {width} columns", weighted.describe()),
        hashed_columns: weighted.hashed_columns(),
        losses: fitted.losses,
    };
    Ok(Embedded {
        vectors: Matrix { blocks: Vec::new(), width },
        sentences: None,
        features: weighted.features,
        weighting: weighted.channels,
        columns: weighted.columns,
        encoder: fitted.encoder,
        summary,
    })
}

/// [Fits](fit), and encodes every row.
#[cfg(test)]
pub fn embed(
    driver: &mut impl Driver,
    features: &Features,
    words: usize,
    method: Method,
    width: usize,
    seed: u64,
) -> Result<Embedded> {
    fit(driver, features, words, method, width, seed)?.encode_rows(driver, features)
}

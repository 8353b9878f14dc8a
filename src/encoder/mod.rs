//! A pretrained BERT-style sentence encoder: where its files are, and how it turns texts into vectors.

mod attention;
mod bert;
mod config;
mod convert;
mod hub;
mod kernel;
mod linear;
mod stage;
mod tokenizer;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use self::bert::{Bert, Scratch};
use self::config::Config;
pub use self::config::ModelFiles;
pub use self::convert::ConvertModel;
pub use self::stage::EncodeTexts;
use self::tokenizer::Tokenizer;
use crate::error::Result;
use crate::math::dense::rows_mut;
use crate::progress::Progress;
use crate::storage::file::FileRef;

/// A model as a run stores it, so that nothing later needs the hub or the user's folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TextEncoder {
    config: Config,
    tokenizer: FileRef,
    /// `f16`: a row for each token. It is read as needed, since it can be most of the model.
    tokens: FileRef,
    /// The rest of the weights, in the order in which [`Bert::load`] reads them.
    layers: FileRef,
}

impl TextEncoder {
    /// The columns of its vectors.
    pub fn width(&self) -> usize {
        self.config.width
    }

    /// The memory of the loaded model.
    fn loaded_bytes(&self) -> usize {
        Tokenizer::bytes(self.config.tokenizer_bytes) + Bert::bytes(&self.config)
    }

    /// The memory that [`Self::encode`] takes.
    pub fn bytes(&self) -> usize {
        self.loaded_bytes() + Scratch::bytes(&self.config)
    }

    fn load(&self) -> Result<Loaded> {
        let tokenizer = Tokenizer::load(&self.tokenizer.path, &self.config)?;
        Ok(Loaded { tokenizer, bert: Bert::load(self)? })
    }

    /// The vector of one text, as a row of unit length. Each call loads the model.
    pub fn encode(&self, text: &str) -> Result<Array2<f32>> {
        let mut scratch = Scratch::new(&self.config);
        self.load()?.encode(&[Some(text.into())], &mut scratch, &Progress::default())
    }
}

struct Loaded {
    tokenizer: Tokenizer,
    bert: Bert,
}

impl Loaded {
    /// A row of unit length for each text, and zeros for each that is missing. No row depends on
    /// the other texts.
    fn encode(
        &self,
        texts: &[Option<String>],
        scratch: &mut Scratch,
        progress: &Progress,
    ) -> Result<Array2<f32>> {
        let mut vectors = Array2::zeros((texts.len(), self.bert.config.width));
        let mut batch = Vec::new();
        let mut held = 0;
        for (text, vector) in texts.iter().zip(rows_mut(vectors.view_mut())) {
            let Some(text) = text else { continue };
            let tokens = self.tokenizer.tokens(text)?;
            if held + tokens.len() > Scratch::tokens(&self.bert.config) {
                self.bert.encode(std::mem::take(&mut batch), scratch)?;
                progress.check()?;
                held = 0;
            }
            held += tokens.len();
            batch.push((tokens, vector));
        }
        self.bert.encode(batch, scratch)?;
        Ok(vectors)
    }
}

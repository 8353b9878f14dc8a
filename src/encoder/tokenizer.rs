//! Cuts a text into a model's tokens, as its tokenizer.json says.

use std::path::Path;

use tokenizers::{EncodeOptions, Override, TruncationParams};

use super::config::Config;
use crate::budget::MIB;
use crate::error::{Error, Result};

pub struct Tokenizer {
    pipeline: tokenizers::Tokenizer,
    options: EncodeOptions,
    config: Config,
}

impl Tokenizer {
    /// The memory of loading one from a file of that size.
    pub fn bytes(file_bytes: usize) -> usize {
        40 * file_bytes + 4 * MIB
    }

    pub fn load(path: &Path, config: &Config) -> Result<Self> {
        let pipeline = tokenizers::from_file(path).map_err(|fault| {
            Error::in_file(path, format!("djcane can't use this tokenizer: {fault}"))
        })?;
        let mut truncation = TruncationParams::default();
        truncation.max_length = config.most_tokens;
        let mut options = EncodeOptions::default();
        options.truncation = truncation.into();
        options.padding = Override::Off;
        Ok(Self { pipeline, options, config: *config })
    }

    /// At least one token, and no more than the model takes.
    pub fn tokens(&self, text: &str) -> Result<Vec<u32>> {
        let Config { lowers_case, most_tokens, vocabulary, .. } = self.config;
        let text = if lowers_case { &text.to_lowercase() } else { text };
        let mut tokens = Vec::new();
        self.pipeline
            .encode_into(text.trim(), &self.options, &mut tokens)
            .map_err(Error::failed)?;
        let tokens = Vec::from_iter(tokens.into_iter().map(|token| token.id()));
        let are_known = tokens.iter().all(|&token| (token as usize) < vocabulary);
        if !(are_known && (1..=most_tokens).contains(&tokens.len())) {
            return Err(Error::invalid("the encoder's tokenizer.json does not suit its model"));
        }
        Ok(tokens)
    }
}

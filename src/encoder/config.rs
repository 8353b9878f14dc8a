//! What the files of a sentence-transformers model say of it, and which models are refused.

use std::fs;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::attention::TILE;
use super::hub::{Repository, is_plain};
use super::kernel::PANEL;
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::storage::file::{Checksum, present};

const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";
const WEIGHTS: &str = "model.safetensors";
/// No count in a real model comes near this, and sums of products of bytes can't overflow below it.
const LARGEST_DIMENSION: usize = 1 << 15;

/// How a text's vector is made from those of its tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Pooling {
    Mean,
    First,
    Max,
}

/// The shape of a model.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Config {
    pub width: usize,
    /// The width inside a feed-forward block.
    pub inner_width: usize,
    pub heads: usize,
    pub layers: usize,
    pub vocabulary: usize,
    /// Longer texts are cut.
    pub most_tokens: usize,
    /// What layer normalisation adds to a variance.
    pub epsilon: f32,
    pub pooling: Pooling,
    pub lowers_case: bool,
    /// The size of tokenizer.json.
    pub tokenizer_bytes: usize,
}

#[derive(Deserialize)]
struct BertConfig {
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    vocab_size: usize,
    max_position_embeddings: usize,
    layer_norm_eps: Option<f32>,
}

#[derive(Deserialize)]
struct Module {
    path: String,
    #[serde(rename = "type")]
    class: String,
}

/// A folder of the user's, or of the hub's cache.
struct ModelFolder<'a> {
    path: PathBuf,
    repository: Option<Repository<'a>>,
}

impl<'a> ModelFolder<'a> {
    fn open(model: &'a Path, progress: &'a Progress) -> Result<Self> {
        if model.is_dir() {
            return Ok(Self { path: model.into(), repository: None });
        }
        let name = model.to_str().filter(|name| is_plain(name) && name.split('/').count() == 2);
        let advice =
            "an `encoder` is a folder, or a name such as sentence-transformers/all-MiniLM-L6-v2";
        let name = name.ok_or_else(|| Error::in_file(model, advice))?;
        let repository = Repository::open(name, progress)?;
        Ok(Self { path: repository.snapshot(), repository: Some(repository) })
    }

    fn file(&self, name: &str) -> Result<PathBuf> {
        self.repository.iter().try_for_each(|repository| repository.fetch(name))?;
        Ok(self.path.join(name))
    }

    fn required(&self, name: &str) -> Result<PathBuf> {
        let path = self.file(name)?;
        let missing = || Error::in_file(&self.path, format!("an encoder needs a file {name}"));
        path.is_file().then_some(path).ok_or_else(missing)
    }

    /// The content of a JSON file, or the default if there is none.
    fn json<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        let path = self.file(name)?;
        let bytes = present(fs::read(&path)).map_err(|error| Error::in_file(&path, error))?;
        let parse = |bytes: Vec<u8>| serde_json::from_slice(&bytes);
        bytes.map_or(Ok(T::default()), parse).map_err(|error| Error::in_file(&path, error))
    }

    fn refuse(&self, file: &str, what: &str, supported: &str) -> Error {
        let message = format!("djcane runs encoders with {supported}, and this has {what}");
        Error::in_file(&self.path.join(file), message)
    }

    fn bert_config(&self) -> Result<BertConfig> {
        let path = self.required(CONFIG)?;
        let config: Value = self.json(CONFIG)?;
        for (key, supported) in [
            ("model_type", "bert"),
            ("hidden_act", "gelu"),
            ("position_embedding_type", "absolute"),
        ] {
            if let Some(other) = config[key].as_str().filter(|&given| given != supported) {
                return Err(self.refuse(CONFIG, other, &format!("the {key} {supported}")));
            }
        }
        let bert = BertConfig::deserialize(config).map_err(|error| Error::in_file(&path, error))?;
        let widths = [bert.hidden_size, bert.intermediate_size];
        let counts =
            [bert.num_attention_heads, bert.num_hidden_layers, bert.max_position_embeddings];
        if widths.iter().chain(&counts).any(|size| !(1..=LARGEST_DIMENSION).contains(size))
            || widths.iter().any(|width| !width.is_multiple_of(PANEL))
            || !bert.hidden_size.is_multiple_of(bert.num_attention_heads * TILE)
            || u32::try_from(bert.vocab_size).is_err()
        {
            let [heads, layers, _] = counts;
            let what = format!("{layers} layers of widths {widths:?} with {heads} heads");
            let supported = format!("widths divisible by {PANEL} and a head's by {TILE}");
            return Err(self.refuse(CONFIG, &what, &supported));
        }
        Ok(bert)
    }

    /// A model without modules is pooled by the mean, as in sentence-transformers.
    fn pooling(&self) -> Result<Pooling> {
        let mut pooling = Pooling::Mean;
        for Module { path, class } in self.json::<Vec<Module>>("modules.json")? {
            match class.rsplit('.').next() {
                Some("Transformer") if path.is_empty() => {}
                Some("Normalize") => {}
                Some("Pooling") if is_plain(&path) => pooling = self.pooling_in(&path)?,
                _ => {
                    let supported = "the modules Transformer, Pooling and Normalize";
                    return Err(self.refuse(
                        "modules.json",
                        &format!("{class} in {path:?}"),
                        supported,
                    ));
                }
            }
        }
        Ok(pooling)
    }

    fn pooling_in(&self, folder: &str) -> Result<Pooling> {
        let file = format!("{folder}/{CONFIG}");
        self.required(&file)?;
        let config: Map<String, Value> = self.json(&file)?;
        // Older files have a flag for each mode, and newer ones its name.
        let flags = config.iter().filter(|(_, value)| **value == true);
        let flags = flags.filter_map(|(key, _)| key.strip_prefix("pooling_mode_"));
        let named = config.get("pooling_mode").and_then(Value::as_str);
        match Vec::from_iter(flags.chain(named))[..] {
            ["mean" | "mean_tokens" | "mean_sqrt_len_tokens"] => Ok(Pooling::Mean),
            ["cls" | "cls_token"] => Ok(Pooling::First),
            ["max" | "max_tokens"] => Ok(Pooling::Max),
            ref other => Err(self.refuse(&file, &format!("{other:?}"), "mean, cls or max pooling")),
        }
    }
}

/// A model as its makers published it. It is known by its content, wherever it is.
#[derive(Clone, Serialize)]
pub struct ModelFiles {
    pub(super) config: Config,
    digests: [String; 2],
    #[serde(skip)]
    pub(super) tokenizer: PathBuf,
    #[serde(skip)]
    pub(super) weights: PathBuf,
}

impl ModelFiles {
    /// The model in a folder, or else the one of that name on the hub. One that djcane can't run
    /// is refused before its weights are downloaded.
    pub fn find(model: &Path, progress: &Progress) -> Result<Self> {
        let folder = ModelFolder::open(model, progress)?;
        let bert = folder.bert_config()?;
        let pooling = folder.pooling()?;
        let sentence: Value = folder.json("sentence_bert_config.json")?;
        let most_tokens = match sentence["max_seq_length"].as_u64() {
            None => folder.json::<Value>("tokenizer_config.json")?["model_max_length"].as_u64(),
            given => given,
        };
        let positions = bert.max_position_embeddings;
        let tokenizer = folder.required(TOKENIZER)?;
        let weights = folder.required(WEIGHTS)?;
        let Checksum { bytes, digest, .. } = Checksum::of(&tokenizer, progress)?;
        let config = Config {
            width: bert.hidden_size,
            inner_width: bert.intermediate_size,
            heads: bert.num_attention_heads,
            layers: bert.num_hidden_layers,
            vocabulary: bert.vocab_size,
            most_tokens: most_tokens.map_or(positions, |most| positions.min(most as usize)),
            epsilon: bert.layer_norm_eps.unwrap_or(1e-12),
            pooling,
            lowers_case: sentence["do_lower_case"] == true,
            tokenizer_bytes: bytes as usize,
        };
        let digests = [digest, Checksum::of(&weights, progress)?.digest];
        Ok(Self { config, digests, tokenizer, weights })
    }
}

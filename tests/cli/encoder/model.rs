//! A tiny BERT with random weights, as files and as the textbook's arithmetic in `f32`.

use std::collections::BTreeMap;

use djcane::internal::Random;
use ndarray::{Array1, Array2, Axis, s};
use serde_json::{Map, Value, json};

use crate::support::Sandbox;

pub const WIDTH: usize = 64;
const INNER: usize = 128;
const HEADS: usize = 4;
const LAYERS: usize = 2;
const LENGTH: usize = 40;
const SPECIAL: [&str; 3] = ["[UNK]", "[CLS]", "[SEP]"];
const LETTERS: &str = "abcdefghijklmnopqrstuvwxyz0123456789";

/// Each letter is a token, so that a text's tokens are plain to see.
pub struct TinyBert(BTreeMap<String, Array2<f32>>);

impl TinyBert {
    pub fn new(seed: u64) -> Self {
        let mut random = Random::new(&[seed]);
        let mut tensors = BTreeMap::new();
        let mut add = |name: String, shape: [usize; 2], mean: f32, spread: f32| {
            tensors
                .insert(name, Array2::from_shape_simple_fn(shape, || mean + random.within(spread)));
        };
        let tokens = SPECIAL.len() + 2 * LETTERS.len();
        for (table, rows) in [("word", tokens), ("position", 64), ("token_type", 2)] {
            let spread = if table == "word" { 1.0 } else { 0.3 };
            add(format!("embeddings.{table}_embeddings.weight"), [rows, WIDTH], 0.0, spread);
        }
        let mut norms = vec!["embeddings".to_owned()];
        for layer in (0..LAYERS).map(|layer| format!("encoder.layer.{layer}")) {
            for (module, outputs, inputs, spread) in [
                ("attention.self.query", WIDTH, WIDTH, 0.35),
                ("attention.self.key", WIDTH, WIDTH, 0.35),
                ("attention.self.value", WIDTH, WIDTH, 0.2),
                ("attention.output.dense", WIDTH, WIDTH, 0.2),
                ("intermediate.dense", INNER, WIDTH, 0.2),
                ("output.dense", WIDTH, INNER, 0.2),
            ] {
                add(format!("{layer}.{module}.weight"), [outputs, inputs], 0.0, spread);
                add(format!("{layer}.{module}.bias"), [1, outputs], 0.0, 0.2);
            }
            norms.extend([format!("{layer}.attention.output"), format!("{layer}.output")]);
        }
        for module in norms {
            add(format!("{module}.LayerNorm.weight"), [1, WIDTH], 1.0, 0.4);
            add(format!("{module}.LayerNorm.bias"), [1, WIDTH], 0.0, 0.2);
        }
        Self(tensors)
    }

    fn safetensors(&self) -> Vec<u8> {
        let mut header = Map::new();
        let mut data = Vec::new();
        for (name, tensor) in &self.0 {
            let start = data.len();
            data.extend(tensor.iter().flat_map(|value| value.to_le_bytes()));
            let shape = &tensor.shape()[usize::from(tensor.nrows() == 1)..];
            let entry =
                json!({"dtype": "F32", "shape": shape, "data_offsets": [start, data.len()]});
            header.insert(name.clone(), entry);
        }
        let header = Value::from(header).to_string();
        [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()
    }

    /// Writes it as sentence-transformers does, with a `pooling` such as `mean_tokens`.
    pub fn write(&self, sandbox: &Sandbox, folder: &str, pooling: &str) {
        let write =
            |name, value: Value| sandbox.write(&format!("{folder}/{name}"), value.to_string());
        let letters = LETTERS.chars().flat_map(|letter| [letter.into(), format!("##{letter}")]);
        let pieces = Vec::from_iter(SPECIAL.map(String::from).into_iter().chain(letters));
        let config = json!({
            "model_type": "bert", "hidden_act": "gelu", "hidden_size": WIDTH,
            "intermediate_size": INNER, "num_attention_heads": HEADS, "num_hidden_layers": LAYERS,
            "vocab_size": pieces.len(), "max_position_embeddings": 64,
        });
        let vocab = Value::from_iter(pieces.into_iter().zip(0..));
        let tokenizer = json!({
            "version": "1.0",
            "added_tokens": [],
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
            "model": {
                "type": "WordPiece", "unk_token": "[UNK]", "vocab": vocab,
                "continuing_subword_prefix": "##", "max_input_chars_per_word": 100,
            },
        });
        let module = |path, name| json!({"path": path, "type": format!("models.{name}")});
        write("config.json", config);
        write("tokenizer.json", tokenizer);
        write("modules.json", json!([module("", "Transformer"), module("1_Pooling", "Pooling")]));
        write("1_Pooling/config.json", json!({format!("pooling_mode_{pooling}"): true}));
        write(
            "sentence_bert_config.json",
            json!({"max_seq_length": LENGTH, "do_lower_case": true}),
        );
        sandbox.write(&format!("{folder}/model.safetensors"), self.safetensors());
    }

    fn linear(&self, module: &str, rows: &Array2<f32>) -> Array2<f32> {
        rows.dot(&self.0[&format!("{module}.weight")].t()) + &self.0[&format!("{module}.bias")]
    }

    fn norm(&self, module: &str, rows: Array2<f32>) -> Array2<f32> {
        let mean = rows.mean_axis(Axis(1)).unwrap().insert_axis(Axis(1));
        let deviation = rows.std_axis(Axis(1), 0.0).insert_axis(Axis(1));
        (rows - mean) / deviation * &self.0[&format!("{module}.LayerNorm.weight")]
            + &self.0[&format!("{module}.LayerNorm.bias")]
    }

    fn layer(&self, layer: &str, hidden: Array2<f32>) -> Array2<f32> {
        let [queries, keys, values] = ["query", "key", "value"]
            .map(|name| self.linear(&format!("{layer}.attention.self.{name}"), &hidden));
        let mut context = Array2::zeros(hidden.dim());
        let size = WIDTH / HEADS;
        for head in (0..HEADS).map(|head| s![.., head * size..(head + 1) * size]) {
            let weights =
                (queries.slice(head).dot(&keys.slice(head).t()) / (size as f32).sqrt()).exp();
            let shares = &weights / &weights.sum_axis(Axis(1)).insert_axis(Axis(1));
            context.slice_mut(head).assign(&shares.dot(&values.slice(head)));
        }
        let joined = self.linear(&format!("{layer}.attention.output.dense"), &context);
        let hidden = self.norm(&format!("{layer}.attention.output"), hidden + joined);
        let gelu = |x: f32| 0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044_715 * x.powi(3))).tanh());
        let inner = self.linear(&format!("{layer}.intermediate.dense"), &hidden).mapv(gelu);
        let output = self.linear(&format!("{layer}.output.dense"), &inner);
        self.norm(&format!("{layer}.output"), hidden + output)
    }

    /// The vector of a text of lower-case letters and spaces.
    pub fn encode(&self, text: &str, pooling: &str) -> Array1<f32> {
        let token = |(at, letter): (usize, char)| {
            SPECIAL.len() + 2 * LETTERS.find(letter).unwrap() + usize::from(at > 0)
        };
        let letters = text.split(' ').flat_map(str::char_indices).map(token).take(LENGTH - 2);
        let tokens = Vec::from_iter([1].into_iter().chain(letters).chain([2]));
        let table = |name| &self.0[&format!("embeddings.{name}_embeddings.weight")];
        let sum = table("word").select(Axis(0), &tokens)
            + table("position").slice(s![..tokens.len(), ..])
            + table("token_type").row(0);
        let hidden = (0..LAYERS).fold(self.norm("embeddings", sum), |hidden, layer| {
            self.layer(&format!("encoder.layer.{layer}"), hidden)
        });
        match pooling {
            "cls_token" => hidden.row(0).to_owned(),
            "max_tokens" => hidden.fold_axis(Axis(0), f32::MIN, |a, b| a.max(*b)),
            _ => hidden.sum_axis(Axis(0)),
        }
    }
}

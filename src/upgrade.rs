//! Reads the results in a run folder of any format. Reading writes nothing, so a read-only folder
//! opens too.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::classify::Classified;
use crate::content::Embedded;
use crate::data::predictions::Predictions;
use crate::engine::folder::RunFolder;
use crate::engine::manifest::RunManifest;
use crate::engine::record::{self, to_json};
use crate::engine::stage_dir::StageDir;
use crate::error::{Error, Result};
use crate::outcome::Outcome;

fn parse<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T> {
    let unreadable = |error| Error::failed(format!("the run's results can't be read: {error}"));
    T::deserialize(value).map_err(unreadable)
}

fn relocate(value: &mut Value, folder: &RunFolder) -> Result<()> {
    record::visit_files(value, &mut |file| {
        file.path = folder.relocate(&file.path);
        Ok(())
    })
}

/// An outcome of the current format, with its files in `folder`.
pub fn located(mut outcome: Value, folder: &RunFolder) -> Result<Outcome> {
    relocate(&mut outcome, folder)?;
    parse(&outcome)
}

/// The results that `manifest` records, with their files in `folder`.
pub fn stored_outcome(manifest: &RunManifest, folder: &RunFolder) -> Result<Option<Outcome>> {
    let Some(mut outcome) = manifest.outcome.clone() else { return Ok(None) };
    relocate(&mut outcome, folder)?;
    if manifest.outcome_format.is_none() {
        convert_format_1(&mut outcome)?;
    }
    parse(&outcome).map(Some)
}

/// Format 1 has no model that can still be applied, and records no settings.
fn convert_format_1(outcome: &mut Value) -> Result<()> {
    let stages = stage_settings(outcome)?;
    outcome["method"] = method(outcome, &stages);
    outcome["inputs"] = json!({
        "directed": stages.get("directed").is_some_and(|directed| directed == true),
        "multi-label": outcome["model"]["train"]["multi_label"] == true,
    });
    outcome["embeddings"] = outcome["evidence"].take();
    let content = &mut outcome["embeddings"]["content"];
    if !content.is_null() {
        *content = to_json(&Embedded::of_format_1(content)?)?;
    }
    if let Some(classified) = outcome.pointer_mut("/model/classified") {
        let predictions = Predictions {
            matrix: parse(&classified["probabilities"])?,
            is_dense: true,
            threshold: parse(&classified["summary"]["threshold"])?,
        };
        let summary = parse(&classified["summary"])?;
        // Its out-of-fold predictions were a matrix of their own.
        *classified = to_json(&Classified::without_model(predictions, false, summary))?;
    }
    Ok(())
}

/// The settings of all the stages whose files `outcome` refers to.
fn stage_settings(outcome: &Value) -> Result<Map<String, Value>> {
    let mut settings = Map::new();
    for file in record::files_in(outcome)? {
        let identity = StageDir::holding(&file.path).manifest()?.unwrap_or_default().identity;
        for fields in [&identity, &identity["kind"]["Edges"]].map(Value::as_object) {
            settings.extend(fields.cloned().unwrap_or_default());
        }
    }
    Ok(settings)
}

/// The method that the `stages` were run with.
fn method(outcome: &Value, stages: &Map<String, Value>) -> Value {
    let mut method = json!({"content": "none"});
    for name in
        ["num_walks", "walk_length", "window_size", "dimensions", "negatives", "epochs", "seed"]
    {
        method[name.replace('_', "-")] = stages.get(name).cloned().unwrap_or_default();
    }
    method["classifier"] = stages.get("classifier").cloned().unwrap_or_default();

    let content = &outcome["evidence"]["content"];
    if let Some(summary) = content["summary"]["method"].as_str() {
        method["content"] = if summary.contains("PCA") { "pca" } else { "autoencoder" }.into();
        method["content-dimensions"] = content["vectors"]["width"].clone();
    }

    let shards = outcome["corpus"]["shards"].as_array().map_or(&[][..], Vec::as_slice);
    let has_shards = |prefix| {
        shards.iter().any(|shard| shard["name"].as_str().is_some_and(|it| it.starts_with(prefix)))
    };
    let bias = stages.get("bias").unwrap_or(&Value::Null);
    if has_shards("attribute") {
        method["walk"] = if has_shards("walks") { "gat2vec" } else { "gat2vec-bip" }.into();
    } else if let Some(guided) = bias.get("Guided") {
        method["walk"] = "guided".into();
        method["guidance"] = guided["guidance"].clone();
    } else if let Some(node2vec) = bias.get("SecondOrder") {
        method["p"] = node2vec["p"].clone();
        method["q"] = node2vec["q"].clone();
    }
    method
}

//! A finished run that stays open between another program's calls.

use std::ops::Range;
use std::path::{Path, PathBuf};

use clap::Parser;
use serde_json::json;

use super::without_usage;
use crate::commands::similar::VectorCache;
use crate::commands::{Finished, Queries};
use crate::engine::folder::RunFolder;
use crate::error::{Error, Result};
use crate::math::dense::flat;
use crate::outcome::Model;
use crate::progress::Progress;
use crate::similar::Search;

#[derive(Parser)]
#[command(no_binary_name = true)]
struct SearchFlags {
    #[command(flatten)]
    search: Search,
}

/// The file that is replaced whenever the results in the folder `run` are.
pub fn manifest_path(run: &Path) -> Result<PathBuf> {
    Ok(RunFolder::new(run, None)?.manifest())
}

/// The results of a run, checked once. Rows are in the order of embeddings.parquet.
pub struct OpenRun(Finished, VectorCache);

impl OpenRun {
    /// Opens the run in the folder `path`.
    pub fn open(path: &Path) -> Result<Self> {
        let mut run = Finished::open(path)?;
        // Finding the default reads several of the system's files.
        run.resources.memory = Some(run.resources.budget()?.total().to_string());
        let run = run.unpacked()?;
        let outcome = &run.outcome;
        let labels = outcome.model.as_ref().map(Model::label_files);
        let used = (&outcome.ids, outcome.embeddings.concatenated(), labels);
        run.resources.run(|_| run.verify(&used))?;
        drop(used);
        Ok(Self(run, VectorCache::default()))
    }

    /// The sizes, the classes and how the files were read, as JSON.
    pub fn describe(&self) -> Result<String> {
        let embeddings = &self.0.outcome.embeddings;
        let model = self.0.outcome.model.as_ref();
        let predictions = model.map(|model| &model.classified.predictions);
        let train = model.map(|model| model.train.load()).transpose()?;
        let description = json!({
            "width": embeddings.concatenated().width(),
            "structure_width": embeddings.structure.as_ref().map_or(0, |matrix| matrix.width),
            "inputs": self.0.outcome.inputs,
            "classes": train.unwrap_or_default().names,
            "kept_classes": predictions.map_or(0, |predictions| predictions.kept()),
            "threshold": predictions.and_then(|predictions| predictions.threshold),
        });
        Ok(description.to_string())
    }

    /// The number of nodes.
    pub fn nodes(&self) -> usize {
        self.0.outcome.ids.count()
    }

    /// The ids of `nodes`.
    pub fn ids(&self, nodes: Range<usize>) -> Result<Vec<String>> {
        let mut ids = Vec::with_capacity(nodes.len());
        self.0.outcome.ids.open()?.visit(nodes, |id| ids.push(id.to_owned()))?;
        Ok(ids)
    }

    /// The vectors of `nodes`, as the bytes of `f32` rows.
    pub fn vectors(&self, nodes: Range<usize>) -> Result<Vec<u8>> {
        self.0.require_vectors()?;
        let reader = self.0.outcome.embeddings.concatenated().open()?;
        let rows = reader.select(&Vec::from_iter(nodes.map(|node| node as u32)))?;
        Ok(bytemuck::cast_slice(flat(&rows)).to_vec())
    }

    /// The likeliest classes of `nodes`, as the bytes of `f32` pairs: a class and its probability.
    pub fn rankings(&self, nodes: Range<usize>) -> Result<Vec<u8>> {
        let unlabelled = || Error::in_file(self.0.path(), "this run has no classifier");
        let model = self.0.outcome.model.as_ref().ok_or_else(unlabelled)?;
        let rankings = model.classified.predictions.open()?.rows(nodes)?;
        Ok(bytemuck::cast_slice(flat(&rankings.ranked)).to_vec())
    }

    /// The rows that `similar` prints as JSON. `flags` are those of a [`Search`].
    pub fn similar(
        &mut self,
        nodes: Vec<String>,
        flags: &[String],
        progress: Progress,
    ) -> Result<String> {
        let SearchFlags { search } = SearchFlags::try_parse_from(flags).map_err(without_usage)?;
        let mut rows = Vec::new();
        self.0.progress = progress;
        let queries = Queries { nodes, ..Queries::default() };
        let searched = self.0.similar_with(&mut self.1, &queries, search, |similar| {
            rows.extend(similar.nearest);
            Ok(())
        })?;
        searched.warnings.iter().for_each(|warning| self.0.progress.note(warning));
        serde_json::to_string(&rows).map_err(Error::failed)
    }
}

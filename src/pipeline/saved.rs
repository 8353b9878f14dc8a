//! What a run folder already holds of one stage.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Result;
use crate::progress::Progress;
use crate::store::file::{Check, Stored, digest_of};
use crate::store::record;
use crate::store::schedule::Schedule;
use crate::store::shelf::{Receipt, Shelf};
use crate::store::stage::{Files, Life, Product, Stage, Task};

/// A stage's name without the step that it serves, as in "hold-out: walks".
fn bare(name: &str) -> &str {
    name.rsplit(": ").next().unwrap_or(name)
}

/// The name of the folder of a stage with this identity.
pub fn key(name: &str, identity: &Value) -> String {
    format!("{}{}", family(name), &digest_of(&identity.to_string())[..20])
}

/// How the keys of all stages of that name begin.
pub fn family(name: &str) -> String {
    bare(name).to_lowercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "-") + "."
}

/// What a stage writes down before its first task.
#[derive(Serialize, Deserialize)]
pub struct Charter {
    /// Its settings and the digests of its inputs.
    pub identity: Value,
    pub plan: Value,
    pub tasks: usize,
}

impl Charter {
    pub fn path(shelf: &Shelf) -> PathBuf {
        shelf.folder.join("stage.json")
    }

    pub fn read(shelf: &Shelf) -> Result<Option<Self>> {
        record::read(&Self::path(shelf))
    }

    /// The settings and inputs in which `identity` differs, in words.
    pub fn changes(&self, identity: &Value) -> String {
        let fields = identity.as_object().into_iter().flatten();
        let changed = fields.filter(|&(name, value)| self.identity[name] != *value);
        let describe = |(name, value): (&String, &Value)| match value {
            Value::Object(_) | Value::Array(_) => format!("its {} changed", name.replace('_', " ")),
            _ => format!("{} is {value}, not {}", name.replace('_', "-"), self.identity[name]),
        };
        changed.map(describe).collect::<Vec<_>>().join(", ")
    }
}

/// A stage's plan, and the files of it that exist and are whole.
pub struct Saved<S: Stage> {
    pub plan: S::Plan,
    pub tasks: Vec<Task>,
    /// The digest of each whole file.
    pub whole: BTreeMap<String, String>,
    /// The files that were committed, and are still there but no longer the same.
    pub damaged: Vec<String>,
}

impl<S: Stage> Saved<S> {
    /// A stage that has not begun.
    pub fn fresh(stage: &S, plan: S::Plan) -> Self {
        Self { tasks: stage.tasks(&plan), plan, whole: BTreeMap::new(), damaged: Vec::new() }
    }

    /// Looks at the stage's folder, if it has one.
    pub fn find(
        stage: &S,
        shelf: &Shelf,
        check: Check,
        progress: &Progress,
    ) -> Result<Option<Self>> {
        let plan =
            Charter::read(shelf)?.and_then(|charter| serde_json::from_value(charter.plan).ok());
        let Some(mut saved) = plan.map(|plan| Self::fresh(stage, plan)) else { return Ok(None) };
        let receipts: Vec<_> = (0..saved.tasks.len()).map(|task| shelf.receipt(task)).collect();
        let vouched: Vec<_> = (saved.tasks.iter().zip(&receipts))
            .flat_map(|(task, receipt)| task.products.iter().map(move |file| (file, receipt)))
            .filter_map(|(file, receipt)| Some((file, receipt.as_ref()?.files.get(&file.name)?)))
            .collect();
        let holds = |(file, seal): &(&Product, &crate::store::file::Seal)| {
            seal.holds(&shelf.path(&file.name, file.life), check, progress)
        };
        let verdicts = vouched.par_iter().map(holds).collect::<Result<Vec<_>>>()?;
        for ((file, seal), is_whole) in vouched.into_iter().zip(verdicts) {
            if is_whole {
                saved.whole.insert(file.name.clone(), seal.digest.clone());
            } else if file.life == Life::Kept || shelf.path(&file.name, file.life).exists() {
                saved.damaged.push(file.name.clone());
            }
        }
        Ok(Some(saved))
    }

    pub fn schedule(&self) -> Schedule<'_> {
        let mut schedule = Schedule::new(&self.tasks);
        let products = self.tasks.iter().flat_map(|task| &task.products);
        products
            .filter(|file| self.whole.contains_key(&file.name))
            .for_each(|file| schedule.add(file));
        schedule
    }

    /// Records the files of a finished task.
    pub fn accept(&mut self, receipt: Receipt) {
        self.whole.extend(receipt.files.into_iter().map(|(name, seal)| (name, seal.digest)));
    }

    /// Its output files that exist.
    pub fn files(&self, shelf: &Shelf) -> Files {
        let kept = self.tasks.iter().flat_map(|task| &task.products);
        let stored = |file: &Product| {
            let digest = self.whole.get(&file.name)?.clone();
            Some((file.name.clone(), Stored { path: shelf.path(&file.name, file.life), digest }))
        };
        Files(kept.filter(|file| file.life == Life::Kept).filter_map(stored).collect())
    }
}

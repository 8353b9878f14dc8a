//! A public JSON file, as a stage, so that it is committed and checked like any other.

use serde::Serialize;

use super::driver::Driver;
use super::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::{Error, Result};
use crate::storage::file::{FileRef, digest_of};

#[derive(Serialize)]
pub struct Document {
    name: &'static str,
    /// What the text follows from.
    origin: Vec<String>,
    #[serde(skip)]
    text: String,
}

impl Document {
    /// The file `name`, holding `value`.
    pub fn new(name: &'static str, value: &impl Serialize) -> Result<Self> {
        let text = serde_json::to_string_pretty(value).map_err(Error::failed)? + "\n";
        Ok(Self { name, origin: vec![digest_of(&text)], text })
    }

    /// Keeps an earlier text that came from the same stages, so that repeating a command does not
    /// replace the times that it measured.
    pub fn unless_made_from(self, stages: Vec<String>) -> Self {
        Self { origin: stages, ..self }
    }

    /// The public name and the file.
    pub fn write(self, driver: &mut impl Driver) -> Result<(String, FileRef)> {
        Ok((self.name.into(), driver.stage(&format!("write {}", self.name), self)?))
    }
}

impl Stage for Document {
    type Plan = ();
    type Output = FileRef;
    const NAME: &'static str = "document";
    const VERSION: u32 = 1;

    fn plan(&self, _: Limits) -> Result<()> {
        Ok(())
    }

    fn cost(&self, (): &()) -> Cost {
        Cost::default()
    }

    fn tasks(&self, (): &()) -> Vec<Task> {
        vec![Task::new(1).writes(self.name, Retention::Kept, self.text.len() + (64 << 10))]
    }

    fn run(&self, (): &(), _: usize, ctx: &TaskContext) -> Result<()> {
        ctx.write(self.name, |file| file.put(self.text.as_bytes()))
    }

    fn output(&self, (): &(), files: &Files) -> Result<FileRef> {
        Ok(files.get(self.name))
    }
}

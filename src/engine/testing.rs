//! Runs stages in a temporary folder, for unit tests.

use std::fs;

use ndarray::Array2;
use serde_json::Value;
use tempfile::TempDir;

use super::any_stage::{AnyStage, Planned};
use super::driver::Driver;
use super::stage::{Files, Limits, Retention, TaskContext};
use super::stage_dir::StageDir;
use crate::data::matrix::Matrix;
use crate::data::strings::Strings;
use crate::error::Result;
use crate::math::dense::flat;
use crate::progress::Progress;
use crate::storage::file::{FileRef, Writer};

/// A driver with no resume and no reuse.
pub struct TestDriver {
    folder: TempDir,
    made: usize,
    pub limits: Limits,
}

impl TestDriver {
    pub fn new(memory: usize) -> Self {
        let limits = Limits { memory, task_seconds: 45.0, spread: 1, has_scratch: false };
        Self { folder: tempfile::tempdir().unwrap(), made: 0, limits }
    }

    pub fn fresh_path(&mut self) -> std::path::PathBuf {
        self.made += 1;
        self.folder.path().join(self.made.to_string())
    }

    pub fn file(&mut self, fill: impl FnOnce(&mut Writer) -> Result<()>) -> FileRef {
        let path = self.fresh_path();
        let mut writer = Writer::create(&path, false).unwrap();
        fill(&mut writer).unwrap();
        FileRef { digest: writer.commit().unwrap().digest, path }
    }

    /// A list of these texts.
    pub fn strings(&mut self, texts: &[impl AsRef<str>]) -> Strings {
        let mut all = String::new();
        let mut offsets = vec![0u64];
        for text in texts {
            all += text.as_ref();
            offsets.push(all.len() as u64);
        }
        let text = ("list.text".into(), self.file(|file| file.put(all.as_bytes())));
        let offsets = ("list.u64".into(), self.file(|file| file.put(&offsets)));
        Strings::new(&Files([text, offsets].into()), "list", texts.len(), all.len())
    }

    pub fn matrix(&mut self, rows: &Array2<f32>) -> Matrix {
        let file = self.file(|writer| writer.put(flat(rows)));
        Matrix::of_stripes(rows.ncols(), [(file, 0..rows.nrows())].into_iter())
    }
}

impl Driver for TestDriver {
    fn drive(&mut self, _: &str, stage: &dyn AnyStage) -> Result<(Value, Files)> {
        let folder = self.fresh_path();
        fs::create_dir(&folder).unwrap();
        let stage_dir = StageDir { scratch: folder.join("scratch"), folder };
        let Planned { plan, tasks, .. } = stage.planned(stage.new_plan(self.limits)?)?;
        let mut files = Files::default();
        for (index, task) in tasks.iter().enumerate() {
            let memory = self.limits.memory;
            let progress = Progress::default();
            let work = |ctx: &TaskContext| stage.run_task(&plan, index, ctx);
            let receipt = stage_dir.run_and_commit(
                <_>::default(),
                &work,
                (&tasks, index),
                memory,
                &progress,
            )?;
            for output in task.outputs.iter().filter(|output| output.retention != Retention::Draft)
            {
                let checksum = &receipt.files[&output.name];
                assert!(checksum.bytes <= output.bytes as u64, "{} is too large", output.name);
                if output.retention == Retention::Kept {
                    let path = stage_dir.path(&output.name, Retention::Kept);
                    let digest = checksum.digest.clone();
                    files.0.insert(output.name.clone(), FileRef { path, digest });
                }
            }
        }
        Ok((plan, files))
    }
}

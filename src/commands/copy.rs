//! Copies part of a run into a run folder of its own.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::finished::Finished;
use crate::engine::folder::{RunFolder, names_in};
use crate::engine::manifest::RunManifest;
use crate::engine::record;
use crate::engine::stage_dir::{Receipt, StageDir, StageManifest};
use crate::error::{AtPath, Error, Result};
use crate::outcome::Outcome;
use crate::storage::file::{self, Checksum, FileRef, PARTIAL, Writer, folder_of};

fn copy_file(from: &Path, to: &Path) -> Result<Checksum> {
    let mut writer = Writer::create(to, true)?;
    std::io::copy(&mut fs::File::open(from).at(from)?, &mut writer).at(to)?;
    writer.commit()
}

impl Finished {
    /// Copies some `files` of one stage, with a receipt that lists just those.
    fn copy_stage(&self, files: &[FileRef], folder: &RunFolder) -> Result<()> {
        let stage_dir = folder.stage_dir(&StageDir::holding(&files[0].path).key());
        fs::create_dir_all(&stage_dir.folder).at(&stage_dir.folder)?;
        let mut receipt = Receipt::default();
        for file in files {
            self.progress.check()?;
            let name = file.path.file_name().unwrap_or_default().display().to_string();
            let checksum = copy_file(&file.path, &stage_dir.folder.join(&name))?;
            receipt.files.insert(name, checksum);
        }
        record::write(&stage_dir.manifest_path(), &StageManifest { tasks: 1, ..<_>::default() })?;
        file::write_json(&stage_dir.receipt_path(0), &receipt)
    }

    /// Makes a run in `target` of the files that `outcome` refers to, and of those among this run's
    /// `public` files that exist. It appears whole or not at all.
    pub(crate) fn copy_to(&self, target: &Path, outcome: &Outcome, public: &[&str]) -> Result<()> {
        if target.is_file() || !names_in(target).is_empty() {
            return Err(Error::in_file(target, "it already exists; name a new or empty folder"));
        }
        self.verify(outcome)?;
        let parent = folder_of(target);
        fs::create_dir_all(parent).at(parent)?;
        let staging = TempDir::with_prefix_in(PARTIAL, parent).at(parent)?;
        let folder = RunFolder::new(&staging.path().join("run"), None)?;
        for files in record::files_in(outcome)?.chunk_by(|a, b| a.path.parent() == b.path.parent())
        {
            self.copy_stage(files, &folder)?;
        }
        file::sync_path(&folder.stages())?;

        let mut manifest = RunManifest::default();
        for &name in public.iter().filter(|name| self.path().join(name).is_file()) {
            let checksum = copy_file(&self.path().join(name), &folder.root.join(name))?;
            manifest.published.insert(name.into(), checksum.digest);
        }
        for own in [RunFolder::input_files, RunFolder::settings] {
            if own(&self.folder).is_file() {
                copy_file(&own(&self.folder), &own(&folder))?;
            }
        }
        manifest.begin("pack");
        manifest.attempt.finished = true;
        manifest.set_outcome(Some(outcome))?;
        manifest.write(&folder)?;
        file::sync_path(&folder.root)?;
        fs::rename(&folder.root, target).at(target)?;
        file::sync_path(parent)
    }
}

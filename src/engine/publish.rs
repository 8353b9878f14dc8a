//! Gives finished files their public names, and touches no file that djcane did not make.
//!
//! A public file is a second name of a stage's file. The manifest claims each name before it exists,
//! so a crash at any point leaves no file of unknown origin.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::folder::{RunFolder, STATE, names_in};
use super::manifest::RunManifest;
use crate::error::{AtPath, Error, Result};
use crate::progress::Progress;
use crate::storage::file::{self, Checksum, FileRef, PARTIAL, folder_of};

pub const IMPORT: &str = "import.json";
pub const NODES: &str = "nodes.parquet";
pub const WALKS: &str = "walks/";
pub const EMBEDDINGS: &str = "embeddings.parquet";
pub const PREDICTIONS: &str = "predictions.parquet";
pub const METRICS: &str = "metrics.json";
pub const REPORT: &str = "report.html";
pub const EVALUATION: &str = "evaluation.json";
pub const LINKS: &str = "links.json";

/// Files by their public names.
pub type Public = BTreeMap<String, FileRef>;

/// Whether the file at the canonical `path` belongs to a run folder, or would be taken for one of
/// its shards.
pub fn is_run_file(path: &Path) -> bool {
    let mut roots = path.ancestors().skip(1).filter(|root| root.join(STATE).is_dir());
    roots.any(|root| {
        let name = path.strip_prefix(root).unwrap_or(path);
        let names = [IMPORT, NODES, EMBEDDINGS, PREDICTIONS, METRICS, REPORT, EVALUATION, LINKS];
        let is_shard =
            name.starts_with(WALKS) && name.extension().is_some_and(|end| end == "parquet");
        is_shard || name.starts_with(STATE) || names.iter().any(|own| name == Path::new(own))
    })
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}

/// The public side of a run folder.
pub struct Publisher<'a> {
    pub folder: &'a RunFolder,
    pub manifest: &'a mut RunManifest,
    pub progress: &'a Progress,
}

impl Publisher<'_> {
    /// Refuses if any of `names`, or a shard in a folder among them, is someone else's file.
    pub fn reserve(&mut self, names: &[&str]) -> Result<()> {
        for &name in names {
            if name == WALKS {
                let files = names_in(&self.folder.root.join(WALKS)).into_iter();
                let mut shards = files.filter(|name| name.ends_with(".parquet"));
                shards.try_for_each(|shard| self.claim(&format!("{WALKS}{shard}")))?;
            } else {
                self.claim(name)?;
            }
        }
        Ok(())
    }

    /// A file that the manifest does not list is ours only if a stage holds the same bytes.
    fn claim(&mut self, name: &str) -> Result<()> {
        let path = self.folder.root.join(name);
        if self.manifest.published.contains_key(name) || fs::symlink_metadata(&path).is_err() {
            return Ok(());
        }
        let digest =
            |path: &Path| Checksum::of(path, self.progress).ok().map(|checksum| checksum.digest);
        let found = digest(&path);
        let base = name.trim_start_matches(WALKS);
        let twins =
            self.folder.keys().into_iter().map(|key| self.folder.stage_dir(&key).folder.join(base));
        let Some(digest) =
            twins.filter_map(|twin| digest(&twin)).find(|twin| Some(twin) == found.as_ref())
        else {
            let message = "djcane did not make this file and will not replace it; move it, or choose another `out`";
            return Err(Error::in_file(&path, message));
        };
        self.manifest.published.insert(name.into(), digest);
        Ok(())
    }

    /// The digest of the file that now has that name, if there is one.
    fn found(&self, name: &str) -> Result<Option<String>> {
        let path = self.folder.root.join(name);
        let found = file::present(fs::metadata(&path)).at(&path)?.filter(fs::Metadata::is_file);
        found.map(|_| Ok(Checksum::of(&path, self.progress)?.digest)).transpose()
    }

    /// A published file that is `found` with other content may be damaged, or the user's own work.
    /// It is moved out of the way, and not lost.
    fn spare_if_changed(&self, name: &str, found: Option<String>) -> Result<()> {
        let ours = self.manifest.published.get(name);
        let Some(found) = found.filter(|found| ours.is_some_and(|ours| ours != found)) else {
            return Ok(());
        };
        let path = self.folder.root.join(name);
        let spared = self.folder.state().join("displaced").join(found).join(name);
        fs::create_dir_all(folder_of(&spared))
            .and_then(|()| fs::rename(&path, &spared))
            .at(&path)?;
        self.progress.note(format!("{name} was changed, and is kept as {}", spared.display()));
        Ok(())
    }

    /// Removes the published files that `is_stale` picks by name and digest.
    pub fn withdraw(&mut self, is_stale: impl Fn(&str, &str) -> bool) -> Result<()> {
        let stale = self.manifest.published.iter().filter(|(name, digest)| is_stale(name, digest));
        for name in stale.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.spare_if_changed(&name, self.found(&name)?)?;
            file::remove(&self.folder.root.join(&name))?;
            self.manifest.published.remove(&name);
        }
        Ok(())
    }

    /// Withdraws the shards that are not among `files`. If the nodes change, all of them go.
    pub fn withdraw_other_walks(&mut self, files: &Public) -> Result<()> {
        let digest = |name: &str| files.get(name).map(|file| file.digest.as_str());
        let renumbered = self.manifest.published.get(NODES).map(String::as_str) != digest(NODES);
        self.withdraw(|name, old| {
            name.starts_with(WALKS) && (renumbered || digest(name) != Some(old))
        })
    }

    /// Publishes `files`, in order.
    pub fn publish(&mut self, files: &Public) -> Result<()> {
        let mut due = Vec::new();
        for (name, file) in files {
            self.claim(name)?;
            let path = self.folder.root.join(name);
            if !is_same_file(&path, &file.path) {
                let found = self.found(name)?;
                if found.as_ref() != Some(&file.digest) {
                    self.spare_if_changed(name, found)?;
                    due.push((path, file));
                }
            }
            self.manifest.published.insert(name.clone(), file.digest.clone());
        }
        if due.is_empty() {
            return Ok(());
        }
        self.manifest.write(self.folder)?;
        for (path, file) in &due {
            self.link(&file.path, path)?;
        }
        due.iter().try_for_each(|(path, _)| file::sync_path(folder_of(path)))
    }

    fn link(&self, source: &Path, path: &Path) -> Result<()> {
        fs::create_dir_all(folder_of(path)).at(path)?;
        let staged = self.folder.state().join(format!("{PARTIAL}public"));
        file::remove(&staged)?;
        // Some file systems have no hard links.
        if fs::hard_link(source, &staged).is_err() {
            fs::copy(source, &staged).at(path)?;
            file::sync_path(&staged)?;
        }
        fs::rename(&staged, path).at(path)
    }
}

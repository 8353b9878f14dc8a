//! One writer to a run folder, on this host or any other.
//!
//! On one host the system's file lock decides, and dies with its process. Network file systems may
//! not share such locks, or keep those of a dead host, so the owner also rewrites the file as a
//! heartbeat, and between hosts that decides.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use crossbeam_channel::{RecvTimeoutError, Sender, bounded};
use serde::{Deserialize, Serialize};

use crate::error::{AtPath, Error, Result};
use crate::progress::Progress;
use crate::storage::file;

const BEAT: Duration = Duration::from_secs(3);
/// The silence after which another host's process counts as dead.
const SILENCE: Duration = Duration::from_secs(30);

/// The process that writes to a folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    /// Its machine.
    pub host: String,
    /// Its process id there.
    pub process: u32,
}

pub(crate) fn this_host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

impl Owner {
    fn this_process() -> Self {
        Self { host: this_host(), process: std::process::id() }
    }

    /// The live owner of the lock at `path`, if there is one. Looking changes nothing.
    pub fn of(path: &Path) -> Option<Self> {
        Self::alive_at(path, SystemTime::now())
    }

    fn alive_at(path: &Path, now: SystemTime) -> Option<Self> {
        let owner: Self = file::read_json(path).ok()??;
        let file = File::open(path).ok()?;
        let beat = file.metadata().and_then(|metadata| metadata.modified()).ok()?;
        let beating = now.duration_since(beat).map_or(true, |silence| silence < SILENCE);
        let alive = match (owner.host == this_host(), file.try_lock_shared()) {
            (true, Ok(())) => false,
            (true, Err(TryLockError::WouldBlock)) => true,
            _ => beating,
        };
        alive.then_some(owner)
    }
}

/// Held for as long as this process may write to the folder.
pub struct Lock {
    file: Arc<File>,
    lost: Arc<AtomicBool>,
    heartbeat: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Lock {
    /// Takes the lock at `path`. Should another host take it over, `progress` is told to stop.
    pub fn take(path: &Path, progress: &Progress) -> Result<Self> {
        let folder = file::folder_of(path);
        let refuse = |who: &str| {
            Error::invalid(format!("{} is in use by {who}", file::folder_of(folder).display()))
        };
        // The file system's clock, which is the same for every host.
        let now = tempfile::tempfile_in(folder).and_then(|probe| probe.metadata()?.modified());
        if let Some(owner) = Owner::alive_at(path, now.at(folder)?) {
            return Err(refuse(&format!("process {} on {}", owner.process, owner.host)));
        }
        let me = Owner::this_process();
        if file::read_json::<Owner>(path)?.is_some_and(|dead| dead.host != me.host) {
            file::remove(path)?;
        }
        let file = File::options().create(true).truncate(false).write(true).open(path).at(path)?;
        // A reader that looks for the owner holds the lock for an instant.
        let is_taken = |attempt: u64| {
            thread::sleep(Duration::from_millis(10 * attempt));
            matches!(file.try_lock(), Err(TryLockError::WouldBlock))
        };
        if (0..4).all(is_taken) {
            return Err(refuse("another process"));
        }
        let text = serde_json::to_vec(&me).at(path)?;
        file.set_len(0).and_then(|()| file.write_all_at(&text, 0)).at(path)?;
        file::sync(&file).at(path)?;

        let file = Arc::new(file);
        let lost = Arc::new(AtomicBool::new(false));
        let (release, released) = bounded(0);
        let shared = (Arc::clone(&file), Arc::clone(&lost), progress.stop_flag(), path.to_owned());
        let heart = thread::spawn(move || {
            let (file, lost, stop, path) = shared;
            while released.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
                if fs::read(&path).is_ok_and(|now| now != text) {
                    lost.store(true, Relaxed);
                    return stop.store(true, Relaxed);
                }
                // A missed beat is made good by the next one.
                file.write_all_at(&text, 0).and_then(|()| file::sync(&file)).ok();
            }
        });
        Ok(Self { file, lost, heartbeat: Some((release, heart)) })
    }

    /// Fails if another host took the folder while this process was silent.
    pub fn check(&self) -> Result<()> {
        if self.lost.load(Relaxed) {
            return Err(Error::failed("another process has taken over the run folder"));
        }
        Ok(())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if let Some((release, heart)) = self.heartbeat.take() {
            drop(release);
            heart.join().ok();
        }
        // An empty file names no owner, so other hosts need not wait out the silence.
        self.file.set_len(0).ok();
    }
}

/// Held by each reader of a run's results. It keeps out no writer, but a writer leaves the stages
/// that it has replaced in place, for a later command to remove.
pub struct ReadLock(Option<File>);

impl ReadLock {
    /// Locks the folder of `stages`, where the file system has such locks.
    pub fn share(stages: &Path) -> Self {
        Self(File::open(stages).ok().filter(|folder| folder.lock_shared().is_ok()))
    }

    /// Keeps readers waiting, unless there are some already.
    pub fn exclude(stages: &Path) -> Option<Self> {
        let folder = File::open(stages).ok()?;
        let is_read = matches!(folder.try_lock(), Err(TryLockError::WouldBlock));
        (!is_read).then_some(Self(Some(folder)))
    }

    /// Gives it up early.
    pub fn release(&self) {
        self.0.iter().try_for_each(File::unlock).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_writer_waits_for_the_first() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        let progress = Progress::default();
        let first = Lock::take(&path, &progress).unwrap();
        assert_eq!(Owner::of(&path), Some(Owner::this_process()));
        assert!(Lock::take(&path, &progress).is_err());
        drop(first);
        assert!(Lock::take(&path, &progress).is_ok());
    }

    #[test]
    fn another_host_blocks_only_while_its_heart_beats() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        let progress = Progress::default();
        file::write_json(&path, &Owner { host: "elsewhere".into(), process: 7 }).unwrap();
        let refusal = Lock::take(&path, &progress).err().unwrap().to_string();
        assert!(refusal.contains("process 7 on elsewhere"));

        // Even a lock that the file server never released does not keep a dead host's claim.
        let stale = File::options().write(true).open(&path).unwrap();
        stale.lock().unwrap();
        stale.set_modified(SystemTime::now() - 2 * SILENCE).unwrap();
        assert!(Lock::take(&path, &progress).is_ok());
    }
}

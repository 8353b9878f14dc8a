//! Checkpoints inside a task whose length no plan can foresee, such as reading a user's file.
//!
//! Such a task only appends to its files, and writes them under their final names: no receipt
//! vouches for them yet. A checkpoint syncs them, and then records how long each is, its hash so
//! far, and what the task must remember. The next attempt checks the hashes and cuts off the rest.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::lock;
use super::record::{self, FORMAT};
use super::stage::{Retention, Task, TaskContext};
use crate::budget::MIB;
use crate::error::{Error, Result};
use crate::storage::file::{self, Check, Checksum, Mark, Writer};

const JOURNAL: &str = "journal";

/// At least this many times a checkpoint's cost passes before it, and again after it if it took
/// longer than foreseen. That keeps checkpoints under 5% of the time.
const WORK_PER_CHECKPOINT: u32 = 20;
/// How fast memory is foreseen to reach the disk, in bytes a second.
const SAVING_SPEED: f64 = 1e9;

/// What a checkpoint records, before the state of the unfinished step and a hash of both.
#[derive(Default, Serialize, Deserialize)]
struct Entry {
    format: u64,
    host: String,
    /// The working memory that the task had. What it wrote may need as much to be read.
    memory: usize,
    /// The work that it had reported.
    done: u64,
    committed: BTreeMap<String, Checksum>,
    open: Vec<Mark>,
    /// The result of each finished step.
    results: Vec<Vec<u8>>,
}

struct JournalState {
    entry: Entry,
    /// What the unfinished step remembered, until it is asked for.
    state: Vec<u8>,
    /// The steps that this attempt has passed.
    passed: usize,
    /// When the last checkpoint ended, and the least wait after it; none while one is on its way.
    last: Option<(Instant, Duration)>,
}

/// The checkpoints of one task, which runs as a fixed sequence of steps.
pub struct Journal<'a> {
    /// Where the task works.
    pub ctx: &'a TaskContext<'a>,
    interval: Duration,
    current: Mutex<JournalState>,
}

impl<'a> Journal<'a> {
    /// Declares that `task` keeps a journal, whose steps remember so many bytes at most.
    pub fn declare(task: Task, bytes: usize) -> Task {
        task.writes(JOURNAL, Retention::Draft, 2 * bytes)
    }

    /// Goes on from the last checkpoint, if there is a usable one. The next is due in `interval`.
    pub fn open(ctx: &'a TaskContext, interval: Duration) -> Result<Self> {
        let (entry, state) = Self::restore(ctx)?.unwrap_or_default();
        let current =
            JournalState { entry, state, passed: 0, last: Some((Instant::now(), interval)) };
        Ok(Self { ctx, interval, current: current.into() })
    }

    fn restore(ctx: &TaskContext) -> Result<Option<(Entry, Vec<u8>)>> {
        let body = record::read_binary(&ctx.path(JOURNAL))?;
        if body.is_none() && !ctx.path(JOURNAL).exists() {
            return Ok(None);
        }
        let give_up = |reason: &str| {
            ctx.progress.note(format!("starting again: the last checkpoint {reason}"));
            file::remove(&ctx.path(JOURNAL)).map(|()| None)
        };
        let entry = body.as_ref().and_then(|body| postcard::take_from_bytes::<Entry>(body).ok());
        let Some((entry, state)) = entry.filter(|(entry, _)| entry.format == FORMAT) else {
            return give_up("is damaged");
        };
        // Like hosts differ a little in their memory, which the budget's slack covers.
        if entry.memory > ctx.memory + ctx.memory / 128 {
            return give_up("needs more memory");
        }
        for (name, checksum) in &entry.committed {
            if !checksum.holds(&ctx.path(name), Check::Full, ctx.progress)? {
                return give_up(&format!("has lost {name}"));
            }
        }
        let mut writers = Vec::new();
        for mark in &entry.open {
            // Another host may only have been paused when it lost the folder.
            if entry.host != lock::this_host() {
                Writer::detach(&ctx.path(&mark.name), mark)?;
            }
            match Writer::reopen(&ctx.path(&mark.name), mark, ctx.progress)? {
                Some(writer) => writers.push(writer),
                None => return give_up(&format!("has lost {}", mark.name)),
            }
        }
        ctx.inherit(entry.committed.clone(), writers);
        ctx.progress.note("continuing from the last checkpoint");
        ctx.progress.set_done(entry.done);
        Ok(Some((entry, state.to_vec())))
    }

    fn current(&self) -> MutexGuard<'_, JournalState> {
        self.current.lock().expect("no holder panics")
    }

    /// The result of the next step. Unless an earlier attempt finished it, `run` makes it, from
    /// what the step remembered at the last checkpoint.
    pub fn step<State, T>(&self, run: impl FnOnce(Option<State>) -> Result<T>) -> Result<T>
    where
        State: DeserializeOwned,
        T: Serialize + DeserializeOwned,
    {
        let mut current = self.current();
        let step = current.passed;
        current.passed += 1;
        if let Some(result) = current.entry.results.get(step) {
            return postcard::from_bytes(result).map_err(Error::failed);
        }
        let state = Some(std::mem::take(&mut current.state)).filter(|state| !state.is_empty());
        drop(current);
        let state = state.map(|state| postcard::from_bytes(&state)).transpose();
        let result = run(state.map_err(Error::failed)?)?;
        self.current().entry.results.push(postcard::to_stdvec(&result).map_err(Error::failed)?);
        Ok(result)
    }

    /// Whether it is time for a checkpoint that must send `unsaved` bytes to the disk. Whoever
    /// is told so must [save](Self::save) one. The first mebibyte vanishes beside the syncs.
    pub fn is_due(&self, unsaved: usize) -> bool {
        let cost = Duration::from_secs_f64(unsaved.saturating_sub(MIB) as f64 / SAVING_SPEED);
        let worth = WORK_PER_CHECKPOINT * cost;
        self.current().last.take_if(|(last, wait)| last.elapsed() >= worth.max(*wait)).is_some()
    }

    /// Takes a checkpoint. `describe` gives what the step must remember, and a mark of every file
    /// that is begun and not yet committed.
    pub fn save<State: Serialize>(
        &self,
        describe: impl FnOnce() -> Result<(State, Vec<Mark>)>,
    ) -> Result<()> {
        let started = Instant::now();
        let ctx = self.ctx;
        let (state, open) = describe()?;
        ctx.check_inputs()?;
        let mut current = self.current();
        let committed = ctx.committed();
        let fresh = committed.keys().filter(|name| !current.entry.committed.contains_key(*name));
        for path in fresh.chain(open.iter().map(|mark| &mark.name)).map(|name| ctx.path(name)) {
            file::sync_path(&path)?;
        }
        let entry = Entry {
            format: FORMAT,
            host: lock::this_host(),
            memory: ctx.memory,
            done: ctx.progress.done(),
            committed,
            open,
            results: std::mem::take(&mut current.entry.results),
        };
        record::write_binary(&ctx.path(JOURNAL), &(&entry, state))?;
        current.entry = entry;
        let wait = self.interval.max(WORK_PER_CHECKPOINT * started.elapsed());
        current.last = Some((Instant::now(), wait));
        Ok(())
    }
}

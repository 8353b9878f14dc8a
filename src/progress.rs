//! How long work reports to its caller, and how the caller stops it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::error::{Error, Result};

/// Something that a user may want to be told.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// A stage begins; [`Progress::share_done`] now speaks of it.
    Started(&'a str),
    /// A stage ended after so many seconds.
    Finished(&'a str, f64),
    /// A remark, such as what is reused or redone.
    Note(&'a str),
}

/// Whether a character can steer a terminal: a control, a line separator, or one that reorders text.
pub(crate) fn steers(letter: char) -> bool {
    letter.is_control()
        || matches!(
            letter,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        )
}

/// Users' text with the characters that [steer](steers) a terminal spelled out.
pub(crate) fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.chars() {
        if steers(letter) {
            safe.extend(letter.escape_default());
        } else {
            safe.push(letter);
        }
    }
    safe
}

/// A handle shared by a run and its caller. Clones refer to the same run.
#[derive(Clone)]
pub struct Progress {
    listener: Arc<dyn Fn(Event) + Send + Sync>,
    stop: Arc<AtomicBool>,
    done: Arc<AtomicU64>,
    total: Arc<AtomicU64>,
}

impl Default for Progress {
    fn default() -> Self {
        Self::new(|_| {})
    }
}

impl Progress {
    /// A handle that sends events to `listener`, from any thread.
    pub fn new(listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self {
            listener: Arc::new(listener),
            stop: Arc::default(),
            done: Arc::default(),
            total: Arc::default(),
        }
    }

    /// The same run, whose events also go to `listener`.
    pub(crate) fn also(&self, listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        let first = Arc::clone(&self.listener);
        let both = move |event: Event| {
            listener(event);
            first(event);
        };
        Self { listener: Arc::new(both), ..self.clone() }
    }

    /// Set this flag to make the run end soon with [`Error::Interrupted`].
    pub fn stop_flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.stop)
    }

    /// How much of the current stage is done, from 0 to 1.
    pub fn share_done(&self) -> f64 {
        (self.done.load(Relaxed) as f64 / self.total.load(Relaxed).max(1) as f64).min(1.0)
    }

    /// Fails once the caller has asked to stop. Long loops call this several times a second.
    pub fn check(&self) -> Result<()> {
        if self.stop.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Counts `work` in the current stage's own unit, then does [`Self::check`].
    pub fn advance(&self, work: u64) -> Result<()> {
        self.done.fetch_add(work, Relaxed);
        self.check()
    }

    pub(crate) fn start(&self, stage: &str, total: u64) {
        self.total.store(total, Relaxed);
        self.set_done(0);
        (self.listener)(Event::Started(stage));
    }

    pub(crate) fn done(&self) -> u64 {
        self.done.load(Relaxed)
    }

    pub(crate) fn set_done(&self, work: u64) {
        self.done.store(work, Relaxed);
    }

    pub(crate) fn finish(&self, stage: &str, seconds: f64) {
        (self.listener)(Event::Finished(stage, seconds));
    }

    pub(crate) fn note(&self, text: impl AsRef<str>) {
        (self.listener)(Event::Note(text.as_ref()));
    }
}

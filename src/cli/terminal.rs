//! Progress on standard error: a bar on a terminal, and a line now and then in a log.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, UNIX_EPOCH};

use crossbeam_channel::{RecvTimeoutError, Sender, bounded};
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use super::flags::with_flags;
use super::text::printable;
use crate::progress::{Event, Progress};

const TICK: Duration = Duration::from_millis(200);
const BETWEEN_LINES: Duration = Duration::from_secs(20);
const BAR_STEPS: f64 = 1000.0;

/// Writes a line to standard error. Nobody may be listening, and that is no failure.
pub fn say(line: &str) {
    writeln!(io::stderr(), "{}", printable(&with_flags(line))).ok();
}

/// The stage that is running.
struct Running {
    name: String,
    /// When its share was first seen, and that share. A resumed stage does not begin at zero.
    first_seen: Option<(Instant, f64)>,
    last_line: Instant,
    bar: Option<ProgressBar>,
}

impl Running {
    fn outlook(&mut self, share: f64) -> String {
        let (since, first) = *self.first_seen.get_or_insert((Instant::now(), share));
        let left = since.elapsed().as_secs_f64() * (1.0 - share) / (share - first);
        let Ok(left) = Duration::try_from_secs_f64(left) else {
            return format!("{:.0}%", 100.0 * share);
        };
        let minute = UNIX_EPOCH.elapsed().unwrap_or_default().saturating_add(left).as_secs() / 60;
        format!(
            "{:.0}%, {} left, done at {:02}:{:02} UTC",
            100.0 * share,
            HumanDuration(left),
            minute / 60 % 24,
            minute % 60
        )
    }

    fn show(&mut self, share: f64) {
        let outlook = self.outlook(share);
        if io::stderr().is_terminal() {
            let bar = self.bar.get_or_insert_with(|| {
                let style = ProgressStyle::with_template("{prefix} {bar:24} {msg}")
                    .expect("the template is valid");
                ProgressBar::new(BAR_STEPS as u64).with_style(style).with_prefix(self.name.clone())
            });
            bar.set_position((share * BAR_STEPS) as u64);
            bar.set_message(outlook);
        } else if self.last_line.elapsed() > BETWEEN_LINES {
            say(&format!("{}: {outlook}", self.name));
            self.last_line = Instant::now();
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}

#[derive(Clone, Default)]
struct Screen(Arc<Mutex<Option<Running>>>);

impl Screen {
    fn stage(&self) -> MutexGuard<'_, Option<Running>> {
        self.0.lock().expect("no holder panics")
    }

    fn show_event(&self, event: Event) {
        let mut stage = self.stage();
        match event {
            Event::Started(name) => {
                *stage = Some(Running {
                    name: name.into(),
                    first_seen: None,
                    last_line: Instant::now(),
                    bar: None,
                })
            }
            Event::Finished(name, seconds) => {
                *stage = None;
                // The brief stages of a repeated step, named "step: stage", would flood a log.
                if seconds > 2.0 || !name.contains(':') {
                    say(&format!("{name}: {seconds:.2} s"));
                }
            }
            Event::Note(note) => match stage.as_ref().and_then(|stage| stage.bar.as_ref()) {
                Some(bar) => bar.suspend(|| say(note)),
                None => say(note),
            },
        }
    }
}

/// Shows a [`Progress`] until it is dropped.
pub struct Terminal {
    progress: Progress,
    ticker: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Terminal {
    /// Begins to show progress.
    pub fn open() -> Self {
        Self::open_with(str::to_owned)
    }

    /// Begins to show progress, with each note as `reword` gives it.
    pub fn open_with(reword: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        let screen = Screen::default();
        let (close, closed) = bounded(0);
        let listener = screen.clone();
        let progress = Progress::new(move |event| match event {
            Event::Note(note) => listener.show_event(Event::Note(&reword(note))),
            other => listener.show_event(other),
        });
        let watched = progress.clone();
        let ticker = thread::spawn(move || {
            while closed.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                screen.stage().iter_mut().for_each(|stage| stage.show(watched.share_done()));
            }
            *screen.stage() = None;
        });
        Self { progress, ticker: Some((close, ticker)) }
    }

    /// The handle to give to the work.
    pub fn progress(&self) -> Progress {
        self.progress.clone()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Some((close, ticker)) = self.ticker.take() {
            drop(close);
            ticker.join().ok();
        }
    }
}

//! Turns SIGINT and SIGTERM into a request to stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;

use crate::error::Error;
use crate::progress::Progress;

/// How long a command gets to stop by itself. Its folder can be resumed either way.
const GRACE: Duration = Duration::from_secs(2);

/// The latest signal, or zero.
#[derive(Clone, Default)]
pub struct Signals(Arc<AtomicUsize>);

impl Signals {
    pub fn watch(progress: &Progress) -> Self {
        let signals = Self::default();
        // If a handler can't be set, the signal ends the process at once, which is safe too.
        for signal in [SIGINT, SIGTERM] {
            flag::register_usize(signal, Arc::clone(&signals.0), signal as usize).ok();
            flag::register(signal, progress.stop_flag()).ok();
        }
        // A limit on file sizes then shows as an error, like a full disk.
        flag::register(SIGXFSZ, Arc::default()).ok();
        let watched = signals.clone();
        thread::spawn(move || {
            loop {
                thread::sleep(GRACE / 8);
                if let Some(code) = watched.exit_code() {
                    thread::sleep(GRACE);
                    super::terminal::say(&format!("djcane: {}", Error::Interrupted));
                    signal_hook::low_level::exit(code.into());
                }
            }
        });
        signals
    }

    /// The shell's code for a process that this signal ended.
    pub fn exit_code(&self) -> Option<u8> {
        Some(self.0.load(Relaxed) as u8).filter(|&signal| signal > 0).map(|signal| 128 + signal)
    }
}

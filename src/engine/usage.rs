//! Measures the time, memory and traffic of a stage. Where there is no /proc, only the time.

use std::fs;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, bounded};

use crate::report::metrics::StageUsage;

const SAMPLE: Duration = Duration::from_millis(20);

/// The numbers after `names` in one of the process's files.
fn fields<const N: usize>(file: &str, names: [&str; N]) -> [u64; N] {
    let text = fs::read_to_string(format!("/proc/self/{file}")).unwrap_or_default();
    let field = |name| text.split_once(name)?.1.split_whitespace().next()?.parse().ok();
    names.map(|name| field(name).unwrap_or(0))
}

/// The resident size now, and its highest so far.
fn resident() -> [u64; 2] {
    fields("status", ["VmRSS:", "VmHWM:"]).map(|kibibytes| kibibytes << 10)
}

fn traffic() -> [u64; 2] {
    fields("io", ["rchar:", "wchar:"])
}

/// Runs `work` and adds what it took to `usage`.
pub fn measure<T>(usage: &mut StageUsage, work: impl FnOnce() -> T) -> T {
    let (started, [now, highest], [read, written]) = (Instant::now(), resident(), traffic());
    let (sampled, (stop, stopped)) = (AtomicU64::new(now), bounded::<()>(0));
    let result = thread::scope(|scope| {
        scope.spawn(|| {
            while stopped.recv_timeout(SAMPLE) == Err(RecvTimeoutError::Timeout) {
                sampled.fetch_max(resident()[0], Relaxed);
            }
        });
        let _stop_on_return = stop;
        work()
    });
    // The system's own mark is exact, but tells only of a stage that raised it.
    let ([now, new_highest], [all_read, all_written]) = (resident(), traffic());
    let peak = if new_highest > highest { new_highest } else { sampled.into_inner().max(now) };
    usage.seconds += started.elapsed().as_secs_f64();
    usage.peak_memory = usage.peak_memory.max(peak);
    usage.bytes_read += all_read - read;
    usage.bytes_written += all_written - written;
    result
}

//! Measures the time, memory and traffic of a stage. Where there is no /proc, only the time.

use std::fs;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, bounded};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const SAMPLE: Duration = Duration::from_millis(20);
const SAMPLES_PER_SECOND: usize = 50;

/// What one stage took, over all its finished tasks.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct StageUsage {
    /// The stage.
    pub name: String,
    /// Its time by the clock.
    pub seconds: f64,
    /// The time that all threads of this process worked on it.
    #[serde(default)]
    pub cpu_seconds: f64,
    /// The most resident memory of the process while it ran, in bytes.
    pub peak_memory: u64,
    /// The bytes that it read from files, cached or not; mapped files are not counted.
    pub bytes_read: u64,
    /// The bytes that it wrote to files.
    pub bytes_written: u64,
    /// Whether an earlier command had finished it.
    pub reused: bool,
}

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

/// The process's time in user and in system mode.
fn cpu_seconds() -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let text = fs::read_to_string("/proc/self/stat").unwrap_or_default();
    // The fields follow the program's name, which may hold anything.
    let fields = text.rsplit(')').next().unwrap_or_default().split_whitespace();
    let ticks: f64 = fields.skip(11).take(2).filter_map(|field| field.parse::<f64>().ok()).sum();
    ticks / TICKS_PER_SECOND
}

/// Runs `work` and adds what it took to `usage`. Meanwhile it tells `each_second` the time so far.
pub fn measure<T>(
    usage: &mut StageUsage,
    each_second: impl Fn(f64) + Sync,
    work: impl FnOnce() -> T,
) -> T {
    let started = Instant::now();
    let cpu_before = cpu_seconds();
    let [now, highest] = resident();
    let [read, written] = traffic();
    let sampled = AtomicU64::new(now);
    let (stop, stopped) = bounded::<()>(0);
    let result = thread::scope(|scope| {
        scope.spawn(|| {
            let is_running = |_: &_| stopped.recv_timeout(SAMPLE) == Err(RecvTimeoutError::Timeout);
            for sample in (1..).take_while(is_running) {
                sampled.fetch_max(resident()[0], Relaxed);
                if sample % SAMPLES_PER_SECOND == 0 {
                    each_second(started.elapsed().as_secs_f64());
                }
            }
        });
        let _stop_on_return = stop;
        work()
    });
    // The system's own mark is exact, but tells only of a stage that raised it.
    let [now, new_highest] = resident();
    let peak = if new_highest > highest { new_highest } else { sampled.into_inner().max(now) };
    let [all_read, all_written] = traffic();
    usage.seconds += started.elapsed().as_secs_f64();
    usage.cpu_seconds += cpu_seconds() - cpu_before;
    usage.peak_memory = usage.peak_memory.max(peak);
    usage.bytes_read += all_read - read;
    usage.bytes_written += all_written - written;
    result
}

//! A run's log: what its commands did, and when.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::UNIX_EPOCH;

use arrow_array::temporal_conversions::timestamp_s_to_datetime;

use crate::progress::Event;

/// Appends a line with the time. The run can do without it, so a failure is ignored.
pub fn write(path: &Path, text: &str) {
    let seconds = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let time = timestamp_s_to_datetime(seconds as i64).unwrap_or_default();
    let line = format!("{time} UTC  {}\n", crate::progress::printable(text));
    let file = File::options().create(true).append(true).open(path);
    file.and_then(|mut file| file.write_all(line.as_bytes())).ok();
}

/// Appends an event.
pub fn write_event(path: &Path, event: Event) {
    match event {
        Event::Started(stage) => write(path, &format!("{stage}: started")),
        Event::Finished(stage, seconds) => write(path, &format!("{stage}: {seconds:.2} s")),
        Event::Note(note) => write(path, note),
    }
}

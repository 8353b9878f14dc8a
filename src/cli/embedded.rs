//! The commands for another program, such as Python.

mod keywords;
mod open_run;

use std::ffi::OsString;
use std::sync::Mutex;

use clap::Parser;

pub use self::keywords::keywords;
pub use self::open_run::{OpenRun, manifest_path};
use super::arguments::Arguments;
use super::{Connect, Context};
use crate::error::{Error, Result};
use crate::progress::Progress;

/// Runs a command for another program, and returns its result as JSON. It prints nothing, and
/// leaves signals alone.
pub fn call(
    arguments: Vec<OsString>,
    progress: Progress,
    connect: Option<Connect>,
) -> Result<String> {
    let command = Arguments::try_parse_from(["djcane".into()].into_iter().chain(arguments))
        .map_err(without_usage)?
        .command;
    let mut output = Vec::new();
    Context { json: true, is_embedded: true, progress, connect, output: Mutex::new(&mut output) }
        .execute(command)?;
    String::from_utf8(output).map_err(Error::failed)
}

/// The first paragraph of clap's complaint. The rest is advice for a shell.
fn without_usage(error: clap::Error) -> Error {
    let text = error.to_string();
    Error::invalid(text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default())
}

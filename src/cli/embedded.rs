//! The commands for another program, such as Python.

use std::ffi::OsString;
use std::sync::Mutex;

use clap::Parser;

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
    let refuse = |usage: clap::Error| {
        let usage = usage.to_string();
        Error::invalid(
            usage.trim_start_matches("error: ").split("\n\nUsage:").next().unwrap_or_default(),
        )
    };
    let command = Arguments::try_parse_from(["djcane".into()].into_iter().chain(arguments))
        .map_err(refuse)?
        .command;
    let mut output = Vec::new();
    Context { json: true, progress, connect, output: Mutex::new(&mut output) }.execute(command)?;
    String::from_utf8(output).map_err(Error::failed)
}

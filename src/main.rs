//! The `djcane` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    djcane::cli::main(std::env::args_os(), None).into()
}

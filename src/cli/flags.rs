//! The library's messages name a setting between backticks. On the command line it is a flag.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use clap::CommandFactory;

use super::arguments::Arguments;

static FLAGS: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
    let program = Arguments::command();
    let arguments = program.get_subcommands().flat_map(clap::Command::get_arguments);
    arguments.filter_map(clap::Arg::get_long).map(String::from).collect()
});

/// `message`, with each setting spelled as its flag.
pub fn with_flags(message: &str) -> String {
    let quoted = message.split('`').skip(1).filter(|name| FLAGS.contains(*name));
    quoted.fold(message.into(), |text: String, name| {
        text.replace(&format!("`{name}`"), &format!("--{name}"))
    })
}

//! Describes each command's flags, so that another language can offer them as keywords.

use std::any::TypeId;
use std::num::NonZero;
use std::path::PathBuf;

use clap::{Arg, ArgAction, Command, CommandFactory};
use serde_json::{Value, json};

use crate::cli::arguments::Arguments;

fn value_type(argument: &Arg) -> &'static str {
    let parsed = argument.get_value_parser().type_id();
    let integers = [
        TypeId::of::<usize>(),
        TypeId::of::<NonZero<usize>>(),
        TypeId::of::<u64>(),
        TypeId::of::<u32>(),
        TypeId::of::<i32>(),
        TypeId::of::<i16>(),
    ];
    if matches!(argument.get_action(), ArgAction::SetTrue) {
        "switch"
    } else if parsed == TypeId::of::<bool>() {
        "bool"
    } else if integers.iter().any(|integer| parsed == *integer) {
        "int"
    } else if parsed == TypeId::of::<f64>() || parsed == TypeId::of::<f32>() {
        "float"
    } else if parsed == TypeId::of::<PathBuf>() {
        "path"
    } else {
        "text"
    }
}

/// None for a positional argument.
fn describe(command: &Command, argument: &Arg) -> Option<Value> {
    let long = argument.get_long().map(|long| format!("--{long}"));
    let flag = long.or(argument.get_short().map(|short| format!("-{short}")))?;
    let mut groups = command.get_groups();
    let group = groups.find(|group| group.get_args().any(|id| id == argument.get_id()));
    let choices = argument.get_possible_values();
    let defaults = argument.get_default_values().iter().map(|value| value.to_string_lossy());
    Some(json!({
        "flag": flag,
        "help": argument.get_help().map(ToString::to_string).unwrap_or_default(),
        "type": value_type(argument),
        "value_name": argument.get_value_names().and_then(<[_]>::first).map(|name| name.as_str()),
        "choices": Vec::from_iter(choices.iter().map(|choice| choice.get_name())),
        "defaults": Vec::from_iter(defaults.filter(|_| !argument.is_hide_default_value_set())),
        "is_repeated": matches!(argument.get_action(), ArgAction::Append),
        "is_required": argument.is_required_set(),
        "group": group.map(|group| group.get_id().as_str()),
    }))
}

/// The flags of every command, as a JSON object of lists. A flag's `group` is the name of the
/// struct that defines it.
pub fn keywords() -> String {
    let program = Arguments::command();
    let commands = program.get_subcommands().map(|command| {
        let shown = command.get_arguments().filter(|argument| !argument.is_hide_set());
        (command.get_name(), Value::from_iter(shown.filter_map(|flag| describe(command, flag))))
    });
    Value::from_iter(commands).to_string()
}

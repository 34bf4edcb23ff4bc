//! Errors name the fields of a request. Someone who typed flags is told the flags instead.

use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{Arg, Command, FromArgMatches};
use waitfold_core::Error;

use crate::commands::wait_flags::ConditionFlags;

/// `error`, with the argument that gave its field in place of that field. One that came as JSON keeps its name.
pub fn reword(error: Error, cli: Command, arguments: &[OsString]) -> Error {
    let mut cli = cli.ignore_errors(true);
    let Ok(matches) = cli.try_get_matches_from_mut(arguments) else { return error };
    let mut command = &cli;
    let mut matches = &matches;
    while let Some((name, inner)) = matches.subcommand()
        && let Some(subcommand) = command.find_subcommand(name)
    {
        command = subcommand;
        matches = inner;
    }
    let typed = |id: &str| {
        let argument = command.get_arguments().find(|argument| argument.get_id() == id);
        argument.filter(|_| matches.value_source(id) == Some(ValueSource::CommandLine))
    };
    let argument = match error.field.as_str() {
        "provider" => typed("host").or_else(|| typed("provider")),
        field => typed(field),
    };
    match argument {
        Some(argument) => Error { field: name_of(argument), ..error },
        None if command.get_name() == "wait" => match ConditionFlags::from_arg_matches(matches) {
            Ok(flags) => flags.names().reword(error),
            Err(_) => error,
        },
        None => error,
    }
}

/// As the help has it: `--timeout`, or `KEY`.
fn name_of(argument: &Arg) -> String {
    match (argument.get_long(), argument.get_value_names()) {
        (Some(long), _) => format!("--{long}"),
        (None, Some([name, ..])) => name.to_string(),
        (None, _) => argument.get_id().as_str().to_uppercase(),
    }
}

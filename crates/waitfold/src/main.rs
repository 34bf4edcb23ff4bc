//! The binary: parses and renders, and holds no rule.

#![forbid(unsafe_code)]

mod cli;
mod commands;
mod flag_names;
mod gist;
mod mcp;
mod output;
mod result_file;
mod top;

use std::process::ExitCode;

use waitfold_sys::{Env, diagnostics, platform};

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    let env = Env::current();
    diagnostics::start(&env).unwrap_or_else(output::warn);
    let _process = tracing::warn_span!("process", pid = std::process::id()).entered();
    platform::signals::survive_file_size_limit();
    // A hook runs inside every agent step, and a usage error there would block the agent. So it skips the parser.
    ExitCode::from(match commands::hook::Invocation::find(&arguments) {
        Some(hook) => hook.run(env),
        None => output::exit_code(cli::run(arguments, env)),
    })
}

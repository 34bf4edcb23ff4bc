//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use clap::{CommandFactory, Parser, Subcommand};
use waitfold_core::Result;
use waitfold_engine::{Engine, Env, hosts};

use crate::commands::{self, Context};
use crate::output::Output;

/// Wait for subagents, builds, files and services without polling, and get one small, true answer.
#[derive(Parser)]
#[command(name = "waitfold", version, max_term_width = 100)]
pub struct Cli {
    /// The event store [default: $WAITFOLD_DB, or $XDG_STATE_HOME/waitfold/events.sqlite3]
    #[arg(long, global = true, value_name = "PATH", help_heading = "Global options")]
    db: Option<PathBuf>,
    /// The host whose agents are meant: codex, claude, cursor, dsh, opencode or gemini
    #[arg(long, global = true, value_name = "HOST", help_heading = "Global options")]
    provider: Option<String>,
    /// Print one line of JSON [default in a pipe]
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    /// Print text [default on a terminal]
    #[arg(long, global = true, conflicts_with = "json", help_heading = "Global options")]
    text: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Wait for conditions, and print one result
    Wait(commands::wait::Args),
    /// List the most recent waits
    Waits,
    /// End a wait. It can still be resumed
    Cancel(commands::waits::CancelArgs),
    #[command(name = waitfold_engine::waits::background::COMMAND, hide = true)]
    InBackground,
    /// Repeat one read-only probe until it succeeds, with the flags of ct-await
    Await(Box<commands::await_probe::Args>),
    /// Publish a checkpoint or an outcome
    Signal(commands::signal::Args),
    /// Run a command as a job that can be waited for
    Run(commands::run::Args),
    /// List this project's most recent jobs
    Jobs(commands::jobs::ListArgs),
    /// Print a job's output
    Logs(commands::jobs::LogsArgs),
    /// End a job and all that it started
    Kill(commands::jobs::KillArgs),
    /// List the most recent subagents
    Agents(commands::agents::Args),
    /// Add the MCP server, the hooks and the skill to a host
    Setup(commands::setup::Args),
    /// Check a host's set-up, and whether its events arrive
    Doctor(commands::doctor::Args),
    /// Let MCP calls run a command, reach a host, read a path or send a variable
    Allow(commands::allow::Args),
    /// Delete old history
    Prune(commands::prune::Args),
    /// Serve the MCP tools on stdin and stdout
    Serve(commands::serve::Args),
    /// Record a host's hook event from stdin
    Hook {
        /// The host that runs the hook
        host: String,
    },
}

pub fn run(arguments: Vec<OsString>, env: Env) -> u8 {
    let cli = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli,
        Err(usage) => return output_for_usage(&arguments).usage(&usage),
    };
    let output = match cli.command {
        Command::Await(_) => commands::await_probe::output(cli.json),
        _ => Output::new(cli.json, cli.text),
    };
    dispatch(cli, env, output).unwrap_or_else(|error| output.error(&error))
}

/// How to report arguments that could not be parsed.
fn output_for_usage(arguments: &[OsString]) -> Output {
    let parsed = Cli::command().ignore_errors(true).try_get_matches_from(arguments);
    if parsed.is_ok_and(|matches| matches.subcommand_name() == Some("await")) {
        commands::await_probe::output(arguments.iter().take_while(|word| *word != "--").any(|word| word == "--json"))
    } else {
        Output::new(false, false)
    }
}

fn dispatch(cli: Cli, env: Env, output: Output) -> Result<u8> {
    let provider = cli.provider.as_deref().map(hosts::find).transpose()?;
    let context = Context { engine: Arc::new(Engine::new(env, cli.db.as_deref())), provider, output };
    match cli.command {
        Command::Wait(args) => commands::wait::run(args, &context),
        Command::Waits => commands::waits::list(&context),
        Command::Cancel(args) => commands::waits::cancel(&args, &context),
        Command::InBackground => commands::waits::in_background(&context),
        Command::Await(args) => commands::await_probe::run(&args, &context),
        Command::Signal(args) => commands::signal::run(args, &context),
        Command::Run(args) => commands::run::run(args, &context),
        Command::Jobs(args) => commands::jobs::list(&args, &context),
        Command::Logs(args) => commands::jobs::logs(&args, &context),
        Command::Kill(args) => commands::jobs::kill(&args, &context),
        Command::Agents(args) => commands::agents::run(&args, &context),
        Command::Setup(args) => commands::setup::run(&args, &context),
        Command::Doctor(args) => commands::doctor::run(&args, &context),
        Command::Allow(args) => commands::allow::run(args, &context),
        Command::Prune(args) => commands::prune::run(&args, &context),
        Command::Serve(args) => commands::serve::run(&args, context),
        Command::Hook { host } => {
            Ok(commands::hook::Invocation { db: cli.db, host, rewakes: false }.run(context.engine.env.clone()))
        }
    }
}

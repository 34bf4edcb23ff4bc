//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use clap::{CommandFactory, Parser, Subcommand};
use waitfold_core::Result;
use waitfold_engine::agents::aftermath;
use waitfold_engine::{Engine, Env, courier, hosts};

use crate::commands::{self, Context};
use crate::output::{Output, exit};

const EXAMPLES: &str = "\
Examples:
  waitfold setup
  waitfold run --name build -- cargo build &
  waitfold wait --job build --timeout 20m";

/// Wait for subagents, builds, files and services without polling, and get one small, true answer.
#[derive(Parser)]
#[command(name = "waitfold", version, max_term_width = 100, after_help = EXAMPLES)]
pub struct Cli {
    /// The event store: a file, or nats://SERVER/NAMESPACE [default: $WAITFOLD_DB, or $XDG_STATE_HOME/waitfold/events.sqlite3]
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
    /// The subagent that runs this, as its host's hook names it
    #[arg(long = hosts::SUBAGENT_FLAG, global = true, hide = true)]
    subagent: Option<OsString>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Wait for conditions, and print one result
    Wait(Lazy<Box<commands::wait::Args>>),
    /// List all open waits, and the latest that ended
    #[command(after_help = "Example:\n  waitfold waits")]
    Waits,
    /// End a wait. It can still be resumed
    Cancel(Lazy<commands::waits::CancelArgs>),
    #[command(name = waitfold_engine::waits::background::COMMAND, hide = true)]
    InBackground,
    #[command(name = waitfold_engine::squad::supervisor::COMMAND, hide = true)]
    Supervise,
    #[command(name = courier::COMMAND, hide = true)]
    Deliver,
    #[command(name = aftermath::COMMAND, hide = true)]
    Aftermath(Lazy<commands::hook::AftermathArgs>),
    /// Repeat one read-only probe until it succeeds, with the flags of ct-await
    Await(Lazy<Box<commands::await_probe::Args>>),
    /// Publish a checkpoint or an outcome
    Signal(Lazy<commands::signal::Args>),
    /// Run a command as a job that can be waited for
    Run(Lazy<commands::run::Args>),
    /// List this project's most recent jobs
    Jobs(Lazy<commands::jobs::ListArgs>),
    /// Print a job's output
    Logs(Lazy<commands::jobs::LogsArgs>),
    /// End a job and all that it started
    Kill(Lazy<commands::jobs::KillArgs>),
    /// Take turns and exchange messages with other agents in one checkout
    Room(Lazy<Box<commands::room::Args>>),
    /// Hand a request to coders, and get one patch
    Squad(Lazy<commands::squad::Args>),
    /// List the most recent subagents
    Agents(Lazy<commands::agents::Args>),
    /// Watch waits, agents, jobs, rooms and squads live
    #[command(after_help = "Example:\n  waitfold top")]
    Top,
    /// Print the log's events
    Events(Lazy<commands::events::Args>),
    /// Add the MCP server, the hooks and the skill to a host
    Setup(Lazy<commands::setup::Args>),
    /// Check a host's set-up, and whether its events arrive
    Doctor(Lazy<commands::doctor::Args>),
    /// Let MCP calls run a command, reach a host, read a path or send a variable
    Allow(Lazy<commands::allow::Args>),
    /// Delete old history
    Prune(Lazy<commands::prune::Args>),
    /// Serve the MCP tools on stdin and stdout
    Serve(Lazy<commands::serve::Args>),
    /// Print the JSON Schema of a wait's request or result
    Schema(Lazy<commands::schema::Args>),
    /// Print a shell's completion script
    Completions(Lazy<commands::completions::Args>),
    /// Write the man pages to a folder
    Man(Lazy<commands::completions::ManArgs>),
    /// Record a host's hook event from stdin
    #[command(after_help = "Example, as setup writes it into a host's config:\n  waitfold hook claude")]
    Hook {
        /// The host that runs the hook
        host: String,
    },
}

/// A command's arguments, which are described to the parser only if that command is the one given.
struct Lazy<T>(T);

impl<T: clap::Args> clap::Args for Lazy<T> {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.defer(T::augment_args)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        command.defer(T::augment_args_for_update)
    }
}

impl<T: clap::FromArgMatches> clap::FromArgMatches for Lazy<T> {
    fn from_arg_matches(matches: &clap::ArgMatches) -> Result<Self, clap::Error> {
        T::from_arg_matches(matches).map(Self)
    }

    fn update_from_arg_matches(&mut self, matches: &clap::ArgMatches) -> Result<(), clap::Error> {
        self.0.update_from_arg_matches(matches)
    }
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
    let has = |flag: &str| arguments.iter().take_while(|word| *word != "--").any(|word| word == flag);
    if parsed.is_ok_and(|matches| matches.subcommand_name() == Some("await")) {
        commands::await_probe::output(has("--json"))
    } else {
        Output::new(has("--json"), has("--text"))
    }
}

fn dispatch(cli: Cli, mut env: Env, output: Output) -> Result<u8> {
    env.vars.extend(cli.subagent.map(|owner| (hosts::SUBAGENT_VARIABLE.into(), owner)));
    let provider = cli.provider.as_deref().map(hosts::find).transpose()?;
    let context = Context { engine: Arc::new(Engine::new(env, cli.db.as_deref())), provider, output };
    match cli.command {
        Command::Wait(Lazy(args)) => commands::wait::run(*args, &context),
        Command::Waits => commands::waits::list(&context),
        Command::Cancel(Lazy(args)) => commands::waits::cancel(&args, &context),
        Command::InBackground => commands::waits::in_background(&context),
        Command::Deliver => {
            courier::deliver(&context.engine.store);
            Ok(exit::OK)
        }
        Command::Aftermath(Lazy(args)) => commands::hook::see_out(&args, &context),
        Command::Await(Lazy(args)) => commands::await_probe::run(&args, &context),
        Command::Signal(Lazy(args)) => commands::signal::run(args, &context),
        Command::Run(Lazy(args)) => commands::run::run(args, &context),
        Command::Jobs(Lazy(args)) => commands::jobs::list(&args, &context),
        Command::Logs(Lazy(args)) => commands::jobs::logs(&args, &context),
        Command::Kill(Lazy(args)) => commands::jobs::kill(&args, &context),
        Command::Room(Lazy(args)) => Ok(commands::room::run(*args, &context)),
        Command::Supervise => commands::squad::supervise(&context),
        Command::Squad(Lazy(args)) => commands::squad::run(args, &context),
        Command::Agents(Lazy(args)) => commands::agents::run(&args, &context),
        Command::Top => commands::top::run(&context),
        Command::Events(Lazy(args)) => commands::events::run(&args, &context),
        Command::Setup(Lazy(args)) => commands::setup::run(&args, &context),
        Command::Doctor(Lazy(args)) => commands::doctor::run(&args, &context),
        Command::Allow(Lazy(args)) => commands::allow::run(args, &context),
        Command::Prune(Lazy(args)) => commands::prune::run(&args, &context),
        Command::Serve(Lazy(args)) => commands::serve::run(&args, context),
        Command::Schema(Lazy(args)) => commands::schema::run(&args, &context),
        Command::Completions(Lazy(args)) => commands::completions::run(&args),
        Command::Man(Lazy(args)) => commands::completions::man(&args, &context),
        Command::Hook { host } => {
            Ok(commands::hook::Invocation { db: cli.db, host, rewakes: false }.run(context.engine.env.clone()))
        }
    }
}

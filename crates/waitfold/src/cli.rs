//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use clap::{CommandFactory, Parser, Subcommand};
use waitfold_core::{Error, Result};
use waitfold_engine::agents::unconfirmed_stop;
use waitfold_hosts as hosts;
use waitfold_squad as squad;
use waitfold_store::{maintenance, outbox};
use waitfold_sys::{Env, panics};
use waitfold_wait::App;

use crate::commands::{self, Context};
use crate::output::{self, Output, exit};
use crate::{flag_names, result_file};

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
    /// Print no result: the exit code tells it, and errors go to stderr
    #[arg(short, long, global = true, help_heading = "Global options")]
    quiet: bool,
    /// The subagent that runs this, as its host's hook names it
    #[arg(long = hosts::SUBAGENT_FLAG, global = true, hide = true)]
    subagent: Option<OsString>,
    #[command(subcommand)]
    command: Command,
}

// Only the command that is run has its arguments described, which keeps start-up short.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Wait for conditions, and print one result
    Wait(Box<commands::wait::Args>),
    /// List all open waits, and the latest that ended
    #[command(after_help = "Example:\n  waitfold waits")]
    Waits,
    /// End a wait. It can still be resumed
    Cancel(commands::waits::CancelArgs),
    #[command(name = waitfold_wait::background::COMMAND, hide = true)]
    InBackground,
    #[command(name = waitfold_squad::supervisor::COMMAND, hide = true)]
    Supervise,
    #[command(name = outbox::COMMAND, hide = true)]
    Deliver,
    #[command(name = maintenance::COMMAND, hide = true)]
    Maintain,
    #[command(name = unconfirmed_stop::COMMAND, hide = true)]
    UnconfirmedStop(commands::hook::UnconfirmedStopArgs),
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
    /// Take turns and exchange messages with other agents in one checkout
    Room(Box<commands::room::Args>),
    /// Hand a request to coders, and get one patch
    Squad(commands::squad::Args),
    /// List the most recent subagents
    Agents(commands::agents::Args),
    /// Watch waits, agents, jobs, rooms and squads live
    #[command(after_help = "Example:\n  waitfold top")]
    Top,
    /// Print the log's events
    Events(commands::events::Args),
    /// Show how much of your agents' requests and tokens went on waiting
    Audit(commands::audit::Args),
    /// Add the MCP server, the hooks and the skill to a host
    Setup(commands::setup::Args),
    /// Check a host's set-up, and whether its hook events arrive
    Doctor(commands::doctor::Args),
    /// Let MCP calls run a command, reach a host, read a path or send a variable
    Allow(commands::allow::Args),
    /// Delete old history
    Prune(commands::prune::Args),
    /// Serve the MCP tools on stdin and stdout
    Serve(commands::serve::Args),
    /// Print the JSON Schema of a wait's request or result
    Schema(commands::schema::Args),
    /// Print a shell's completion script
    Completions(commands::completions::Args),
    #[command(name = commands::completions::JOBS_COMMAND, hide = true)]
    CompleteJob(commands::completions::JobArgs),
    /// Write the man pages to a folder
    Man(commands::completions::ManArgs),
    /// Record a host's hook event from stdin
    #[command(after_help = "Example, as setup writes it into a host's config:\n  waitfold hook claude")]
    Hook {
        /// The host that runs the hook
        host: String,
    },
}

pub fn run(arguments: Vec<OsString>, env: Env) -> u8 {
    let cli = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli,
        Err(usage) => return report_usage(&arguments, &usage),
    };
    let output = match cli.command {
        Command::Await(_) => commands::await_probe::output(cli.json),
        _ => Output::new(cli.json, cli.text),
    };
    // `await` keeps the meaning that ct-await gives the flag, and the server's stdout is its protocol.
    if cli.quiet && !matches!(cli.command, Command::Await(_) | Command::Serve(_)) {
        output::be_quiet();
    }
    let result_file = match &cli.command {
        Command::Wait(args) => args.result_file().map(PathBuf::from),
        _ => None,
    };
    panics::catch(|| dispatch(cli, env, output)).flatten().unwrap_or_else(|error| {
        let error = flag_names::reword(error, Cli::command(), &arguments);
        if let Some(path) = result_file {
            result_file::note_error(&path, &error);
        }
        output.error(&error)
    })
}

/// Shows help or the version, or reports arguments that could not be parsed.
fn report_usage(arguments: &[OsString], usage: &clap::Error) -> u8 {
    let parsed = Cli::command().ignore_errors(true).try_get_matches_from(arguments).ok();
    let command = parsed.as_ref().and_then(|matches| matches.subcommand_name());
    if usage.use_stderr() && matches!(command, None | Some("wait")) {
        for path in result_file::named_in(arguments) {
            result_file::note_error(&path, &output::usage_error(usage));
        }
    }
    let has = |flag: &str| arguments.iter().take_while(|word| *word != "--").any(|word| word == flag);
    if has("--quiet") || has("-q") {
        output::be_quiet();
    }
    let output = match command {
        Some("await") => commands::await_probe::output(has("--json")),
        _ => Output::new(has("--json"), has("--text")),
    };
    output.usage(usage)
}

fn dispatch(cli: Cli, mut env: Env, output: Output) -> Result<u8> {
    env.vars.extend(cli.subagent.map(|owner| (hosts::SUBAGENT_VARIABLE.into(), owner)));
    env.check()?;
    let provider = cli.provider.as_deref().map(hosts::find).transpose()?;
    let context = Context { app: Arc::new(App::new(env, cli.db.as_deref())), provider, output };
    let app = context.app.clone();
    let code = run_command(cli.command, context);
    for error in app.store.take_unreadable() {
        output::warn(format_args!("left out: {error}"));
    }
    app.start_maintenance_if_due();
    code
}

fn run_command(command: Command, context: Context) -> Result<u8> {
    let store = &context.app.store;
    match command {
        Command::Wait(args) => commands::wait::run(*args, &context),
        Command::Waits => commands::waits::list(&context),
        Command::Cancel(args) => commands::waits::cancel(&args, &context),
        Command::InBackground => commands::waits::in_background(&context),
        Command::Deliver => {
            // Flush every outbox, even if an earlier one fails.
            let flush_all = || squad::retention_policies().iter().filter(|policy| !policy.flush(store)).count() == 0;
            outbox::retry(store, flush_all).map(|()| exit::OK)
        }
        Command::Maintain => maintenance::run(store, &squad::retention_policies()).map(|()| exit::OK),
        Command::UnconfirmedStop(args) => commands::hook::watch_stop(&args, &context),
        Command::Await(args) => commands::await_probe::run(&args, &context),
        Command::Signal(args) => commands::signal::run(args, &context),
        Command::Run(args) => commands::run::run(args, &context),
        Command::Jobs(args) => commands::jobs::list(&args, &context),
        Command::Logs(args) => commands::jobs::logs(&args, &context),
        Command::Kill(args) => commands::jobs::kill(&args, &context),
        Command::Room(args) => Ok(commands::room::run(*args, &context)),
        Command::Supervise => commands::squad::supervise(&context),
        Command::Squad(args) => commands::squad::run(args, &context),
        Command::Agents(args) => commands::agents::run(&args, &context),
        Command::Top => commands::top::run(&context),
        Command::Events(args) => commands::events::run(&args, &context),
        Command::Audit(args) => commands::audit::run(&args, &context),
        Command::Setup(args) => commands::setup::run(&args, &context),
        Command::Doctor(args) => commands::doctor::run(&args, &context),
        Command::Allow(args) => commands::allow::run(args, &context),
        Command::Prune(args) => commands::prune::run(&args, &context),
        Command::Serve(args) => commands::serve::run(&args, context),
        Command::Schema(args) => commands::schema::run(&args, &context),
        Command::Completions(args) => commands::completions::run(&args, &Cli::command()),
        Command::CompleteJob(args) => commands::completions::jobs(args, Cli::command(), &context),
        Command::Man(args) => commands::completions::man(&args, &Cli::command(), &context),
        // `main` runs hooks without the parser. The command is listed for its help.
        Command::Hook { host } => Err(Error::new(format_args!("write it as: waitfold [--db PATH] hook {host}"))),
    }
}

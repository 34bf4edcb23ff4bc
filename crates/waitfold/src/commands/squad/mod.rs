//! `waitfold squad`.

mod reply;
mod start;

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use waitfold_core::error::Context as _;
use waitfold_core::{Result, text};
use waitfold_squad as squad;
use waitfold_squad::model::options::ApplyOptions;
use waitfold_squad::model::some_of;
use waitfold_squad::start::RunSpec;
use waitfold_squad::{Found, apply, patches, supervisor};
use waitfold_sys::platform::signals::{self, Signals};
use waitfold_sys::trace::Trace;
use waitfold_sys::{helper, paths};

use self::reply::{after_end, show};
use self::start::{Flags, StartArgs};
use super::Context;
use crate::output::{self, Stdout, exit};

const EXAMPLE: &str = "\
Example:
  waitfold squad start --wait --verify 'npm test' 'Add a --quiet flag'
  waitfold squad diff
  waitfold squad apply --write

Exit codes: 0, or 1 if the run has ended badly or its patch does not apply, or 2 for an error.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Plan a request, and hand it to coders
    #[command(after_help = "Example:\n  waitfold squad start --verify 'npm test' 'Add a --quiet flag'")]
    Start {
        /// What to do
        query: String,
        #[command(flatten)]
        args: Box<StartArgs>,
    },
    /// Start a new run from an earlier one's work
    #[command(
        override_usage = "waitfold squad revise [OPTIONS] [ID] <TEXT>",
        after_help = "Example:\n  waitfold squad revise --wait 'Keep the old flag too'"
    )]
    Revise {
        /// The run's id or its start, which defaults to the latest run, and then what to change
        #[arg(required = true, value_name = "[ID] TEXT")]
        words: Vec<String>,
        #[command(flatten)]
        args: Box<StartArgs>,
    },
    /// Verify a run's work again, as a new run, and wait for it
    #[command(after_help = "Example:\n  waitfold squad verify --setup 'npm ci' --verify 'npm test'")]
    Verify {
        /// It always waits, but `start` and `revise` have this flag.
        #[arg(long, hide = true)]
        wait: bool,
        /// The run's id, or its start [default: the latest run]
        id: Option<String>,
        #[command(flatten)]
        flags: Flags,
    },
    /// Print a run's patch
    #[command(after_help = "Example:\n  waitfold squad diff | git apply --stat")]
    Diff {
        /// The run's id, or its start [default: the latest run]
        id: Option<String>,
        /// A folder in the checkout
        #[arg(long, default_value = ".", value_name = "DIR")]
        cwd: PathBuf,
    },
    /// Show how a run stands
    #[command(after_help = "Example:\n  waitfold squad status ID --wait")]
    Status {
        /// The run's id, or its start [default: the latest run]
        id: Option<String>,
        /// Block until it has ended
        #[arg(long)]
        wait: bool,
    },
    /// Check that a run's patch fits this checkout, or apply it
    #[command(after_help = "Example:\n  waitfold squad apply ID --write")]
    Apply {
        /// The run's id, or its start [default: the latest run]
        id: Option<String>,
        /// Change the checkout
        #[arg(long)]
        write: bool,
        /// Take the work of a run that has not passed verify
        #[arg(long)]
        unverified: bool,
        /// Write the patch even if it conflicts, with markers in the files
        #[arg(long)]
        markers: bool,
        /// A folder in the checkout
        #[arg(long, default_value = ".", value_name = "DIR")]
        cwd: PathBuf,
    },
    /// Stop a run, and keep its work
    #[command(after_help = "Example:\n  waitfold squad cancel ID --reason 'wrong plan'")]
    Cancel {
        /// The run's id, or its start [default: the latest run]
        id: Option<String>,
        /// Shown in its summary
        #[arg(long)]
        reason: Option<String>,
    },
    /// List this checkout's most recent runs
    #[command(after_help = "Example:\n  waitfold squad list --all")]
    List {
        /// Of every checkout
        #[arg(long)]
        all: bool,
    },
}

pub fn run(args: Args, context: &Context) -> Result<u8> {
    let app = &context.app;
    let here = || squad::checkout_of(app, Path::new(".")).ok();
    let own = |id: Option<String>, checkout: Option<&Path>| {
        squad::resolve_own(app, id.as_deref(), checkout, &context.caller())
    };
    match args.verb {
        Verb::Start { query, args } => start::start(&query, &args, context),
        Verb::Revise { words, args } => start::revise(&words, &args, context),
        Verb::Verify { id, flags, .. } => start::verify(id.as_deref(), &flags, context),
        // An error on stdout would end up in the reader's patch.
        Verb::Diff { id, cwd } => {
            diff(id.as_deref(), &cwd, context).or_else(|error| Ok(context.output.to_stderr().error(&error)))
        }
        Verb::Status { id, wait: true } => after_end(&own(id, here().as_deref())?, false, context),
        Verb::Status { id, .. } => {
            let id = squad::resolve(app, id.as_deref(), here().as_deref())?;
            Ok(show(squad::status(app, &id, 0)?, context))
        }
        Verb::Apply { id, write, unverified, markers, cwd } => {
            let checkout = squad::checkout_of(app, &cwd)?;
            let id = own(id, Some(&checkout))?;
            let options = ApplyOptions { cwd, dry_run: !write, unverified, markers };
            Ok(show(apply::apply(app, &id, &checkout, &options, ignore_signals)?, context))
        }
        Verb::Cancel { id, reason } => {
            let id = own(id, here().as_deref())?;
            squad::cancel(&app.store, &id, reason.as_deref())?;
            after_end(&id, true, context)
        }
        Verb::List { all } => list(all, context),
    }
}

/// Lets an apply that has begun to write finish, even after Ctrl-C.
fn ignore_signals() -> Result<()> {
    Signals::catch(&signals::ENDING).and_then(|signals| signals.handle(|_| {})).context(|| "cannot catch signals")
}

fn diff(handle: Option<&str>, cwd: &Path, Context { app, .. }: &Context) -> Result<u8> {
    let checkout = squad::checkout_of(app, cwd)?;
    let id = squad::resolve(app, handle, Some(&checkout))?;
    let patches = patches::of(app, &id, &checkout)?;
    let state = squad::find(&app.store, &id)?.run.state;
    if patches.is_empty() {
        output::warn(format_args!("{id} ({}) has no patch", state.name()));
        return Ok(if state.is_success() { exit::OK } else { exit::FAILED });
    }
    let names: Vec<_> = patches.iter().map(|patch| &patch.name).collect();
    output::warn(format_args!("{} of {id} ({})", some_of(&names), state.name()));
    for patch in &patches {
        if std::io::stdout().is_terminal() {
            output::print(&output::printable_lines(&text::decode(&patch.bytes)));
        } else {
            // A failed write is reported at exit.
            let _ = Stdout.write_all(&patch.bytes);
        }
    }
    Ok(exit::OK)
}

fn list(all: bool, context: &Context) -> Result<u8> {
    let checkout = paths::repository(&context.app.env.cwd).map(|repository| repository.checkout);
    if let Some(checkout) = &checkout {
        squad::recover(&context.app, &paths::real(checkout))?;
    }
    let checkout = checkout.filter(|_| !all);
    let entry = |Found { run, .. }: &Found| {
        json!({"run_id": run.id, "state": run.state, "applied": run.is_applied, "started_at": run.started_at,
            "checkout": run.checkout, "query": run.title})
    };
    let runs: Vec<_> = squad::list(&context.app.store, checkout.as_deref())?.iter().map(entry).collect();
    context.output.show(&json!({"runs": runs}), |_| {
        let row = |run: &Value| ["run_id", "state", "applied", "query"].map(|field| output::plain(&run[field]));
        let rows = [["ID", "STATE", "APPLIED", "REQUEST"].map(Into::into)].into_iter().chain(runs.iter().map(row));
        if runs.is_empty() { "no runs".into() } else { output::table(rows) }
    });
    Ok(exit::OK)
}

pub fn supervise(context: &Context) -> Result<u8> {
    let spec: RunSpec = helper::read_input()?;
    let (app, id) = (context.app.clone(), spec.id.clone());
    let cancel = move |signal: signals::Signal| {
        let reason = format!("the supervisor got signal {}", signal.number);
        squad::cancel(&app.store, &id, Some(&reason)).or_trace("cancel the run");
    };
    Signals::catch(&signals::ENDING).and_then(|signals| signals.handle(cancel)).context(|| "cannot catch signals")?;
    supervisor::serve(&context.app, &spec).map(|()| exit::OK)
}

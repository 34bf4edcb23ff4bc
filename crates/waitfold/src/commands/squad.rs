//! `waitfold squad`.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use serde_json::{Value, json};
use waitfold_core::error::Context as _;
use waitfold_core::outcome::Status;
use waitfold_core::{Error, Result, decode, text};
use waitfold_squad as squad;
use waitfold_squad::model::reply::{Action, Reply};
use waitfold_squad::model::settings::Source;
use waitfold_squad::start::{self, RunSpec};
use waitfold_squad::{Found, apply, supervisor};
use waitfold_sys::platform::signals::{self, Signals};
use waitfold_sys::trace::Trace;
use waitfold_sys::{helper, paths};
use waitfold_wait::gate;
use waitfold_wait::waiter::{Call, Waiter};

use super::Context;
use super::wait::cancel_on_signal;
use crate::output::{self, exit};

const EXAMPLE: &str = "\
Example:
  waitfold squad start --wait --verify 'npm test' 'Add a --quiet flag'
  waitfold squad apply ID --write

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
    Start(Box<StartArgs>),
    /// Show how a run stands
    #[command(after_help = "Example:\n  waitfold squad status ID --wait")]
    Status {
        /// The run's id
        id: String,
        /// Block until it has ended
        #[arg(long)]
        wait: bool,
    },
    /// Check that a run's patch fits this checkout, or apply it
    #[command(after_help = "Example:\n  waitfold squad apply ID --write")]
    Apply {
        /// The run's id
        id: String,
        /// Change the checkout
        #[arg(long)]
        write: bool,
        /// A folder in the checkout
        #[arg(long, default_value = ".", value_name = "DIR")]
        cwd: PathBuf,
    },
    /// Stop a run, and keep its work
    #[command(after_help = "Example:\n  waitfold squad cancel ID --reason 'wrong plan'")]
    Cancel {
        /// The run's id
        id: String,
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

#[derive(clap::Args)]
struct StartArgs {
    /// What to do
    query: String,
    /// A folder in the project
    #[arg(long, default_value = ".", value_name = "DIR")]
    cwd: String,
    /// Block until the run has ended
    #[arg(long)]
    wait: bool,
    /// A command that must pass on the merged work, with no sandbox. Quotes group words; no shell runs it
    #[arg(long, value_name = "WORDS")]
    verify: Option<String>,
    /// The time between the plan and the first coder [default: 15s]
    #[arg(long, value_name = "TIME")]
    review_window: Option<String>,
    /// All that squad_start takes as options, such as tasks
    #[arg(long, default_value = "{}", value_name = "JSON")]
    options: String,
}

pub fn run(args: Args, context: &Context) -> Result<u8> {
    let app = &context.app;
    match args.verb {
        Verb::Start(args) => start(*args, context),
        Verb::Status { id, wait: true } => after_end(&id, false, context),
        Verb::Status { id, .. } => Ok(show(&squad::status(app, &id, 0)?, context)),
        Verb::Apply { id, write, cwd } => {
            let checkout = squad::checkout_of(app, &cwd)?;
            Ok(show(&apply::apply(app, &id, &checkout, !write, ignore_signals)?, context))
        }
        Verb::Cancel { id, reason } => {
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

fn start(args: StartArgs, context: &Context) -> Result<u8> {
    let app = &context.app;
    let written = decode::parse_request("--options", args.options.as_bytes())?;
    let mut options = decode::object(written).map_err(|error| error.within("--options"))?;
    let split = |line: String| super::wait_flags::words(&line).map_err(|error| error.within("--verify"));
    options.extend(args.verify.map(split).transpose()?.map(|argv| ("verify".into(), argv.into())));
    options.extend(args.review_window.map(|window| ("review_window".into(), window.into())));
    options.extend(args.wait.then(|| ("wait".into(), true.into())));
    let asked: waitfold_squad::model::options::Start =
        decode::from_value(json!({"cwd": args.cwd, "query": args.query, "options": options}))?;
    let waits = asked.options.wait;
    let prepared = start::prepare(app, &context.caller(), asked)?;
    // The flags have their caller's rights. Anyone may have written the repository's config.
    let policy = gate::policy(app, &Default::default())?;
    let mut theirs = prepared.needs.iter().filter(|(source, _)| *source == Source::Repository);
    if let Some((_, need)) = theirs.find(|(_, need)| !policy.allows(need)) {
        let (wish, words) = (need.describe(), text::printable(&text::shell_command(need.allow_words())));
        return Err(Error::new(format_args!("config.json wants to {wish}, which needs: waitfold allow {words}")));
    }
    let found = prepared.launch(app)?;
    if waits {
        output::warn(format_args!("squad {}", found.run.id));
        return after_end(&found.run.id, false, context);
    }
    Ok(show(&found.reply(0), context))
}

/// A signal ends the wait, and never the run.
fn after_end(id: &str, is_cancelled: bool, context: &Context) -> Result<u8> {
    let app = &context.app;
    let call = Call::open(&waitfold_squad::FEATURES, context.caller());
    squad::find(&app.store, id)?;
    let signalled = cancel_on_signal(call.inbox.clone())?;
    let outcome = Waiter::new(app, squad::end_of(id, is_cancelled), call)?.run(&mut |_, _| {});
    let reply = squad::status(app, id, 0)?;
    let code = show(&reply, context);
    Ok(match outcome.status {
        _ if reply.state.is_final() && is_cancelled => exit::OK,
        _ if reply.state.is_final() => code,
        Status::Cancelled => signalled.load(Ordering::Relaxed),
        _ => exit::TIMED_OUT,
    })
}

fn show(reply: &Reply, context: &Context) -> u8 {
    context.output.show(reply, |reply| {
        let mut lines = vec![format!("{}: {}", reply.run_id, reply.state.name())];
        lines.extend(reply.summary.iter().cloned());
        for key in &reply.ignored_settings {
            lines.push(text::printable(&format!("Ignored setting: {key}")));
        }
        if let Some(folder) = &reply.folder {
            lines.push(text::printable(&format!("Files: {}", folder.display())));
        }
        if reply.next_action == Action::Apply {
            lines.push(format!("Next: waitfold squad apply {} --write", reply.run_id));
        }
        lines.join("\n  ")
    });
    let has_failed = reply.next_action == Action::Inspect || (reply.state.is_final() && !reply.state.is_success());
    if has_failed { exit::FAILED } else { exit::OK }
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

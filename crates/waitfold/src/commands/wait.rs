//! `waitfold wait`.

use std::ffi::OsString;
use std::io::{IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use serde_json::{Value, json};
use waitfold_core::error::{Context as _, ensure};
use waitfold_core::outcome::{Outcome, Status};
use waitfold_core::request::Request;
use waitfold_core::wait::{Verdict, Wait};
use waitfold_core::{Result, limits, text};
use waitfold_sys::paths;
use waitfold_sys::platform::signals::{self, Signals};
use waitfold_sys::trace::Trace;
use waitfold_wait::reactor::Inbox;
use waitfold_wait::waiter::{Call, Update, Waiter};

use super::Context;
use super::wait_flags::ConditionFlags;
use super::wait_start::{self, Services};
use crate::output::{self, Output, exit};
use crate::result_file::ResultFile;

const EXAMPLES: &str = "\
Examples:
  waitfold wait --job build --timeout 20m
  waitfold wait --start 'npm run dev' --http localhost:5173 -- npm test
  waitfold wait --http localhost:8080/health --file dev.log --contains Ready --timeout 2m
  waitfold wait --signal a --signal b --signal c --quorum 2 --wake-on --signal blocker
  waitfold wait --request request.json

Exit codes: 0 matched, 1 failed, 2 error, 3 interrupted, 124 timed out, 128+N ended by signal N.
A JSON request that a wake condition interrupts exits 0, unless that condition failed.
With a command after --, a wait that matches exits with that command's code.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A JSON request, or - for stdin, which is the default when no flag names a condition
    #[arg(long, value_name = "FILE")]
    request: Option<PathBuf>,
    /// Go on with a stored wait. Other flags override what it says
    #[arg(long, value_name = "ID")]
    resume: Option<String>,
    /// Print a line as each condition resolves, and then the result
    #[arg(long)]
    follow: bool,
    /// One condition is enough
    #[arg(long, conflicts_with_all = ["all", "quorum"])]
    any: bool,
    /// Every condition must hold [default]
    #[arg(long, conflicts_with = "quorum")]
    all: bool,
    /// This many conditions are enough
    #[arg(long, value_name = "COUNT")]
    quorum: Option<String>,
    /// Such as 90, 4m30s or 1d [default: 10m]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    timeout: Option<String>,
    /// A time with a zone. It overrides the timeout
    #[arg(long, value_name = "WHEN")]
    deadline: Option<String>,
    /// The pause between tries of what has to be polled
    #[arg(long, value_name = "TIME")]
    interval: Option<String>,
    /// The session that agents belong to [default: the caller's]
    #[arg(long)]
    session: Option<String>,
    /// Add raw observations and whole reports
    #[arg(long)]
    details: bool,
    /// Also save the JSON result here
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    conditions: ConditionFlags,
    /// Run this once the conditions are met. The wait's result then goes to stderr
    #[arg(id = "then", last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// A request, and how it was given.
struct Order {
    request: Request,
    /// The conditions came as JSON alone.
    is_json: bool,
    services: Services,
}

impl Args {
    /// Whether stdout belongs to a command that follows the wait.
    pub fn has_command(&self) -> bool {
        !self.command.is_empty()
    }

    /// The file of `--output`, unless it is the request's, which must not be overwritten.
    pub fn result_file(&self) -> Option<&Path> {
        let output = self.output.as_deref()?;
        let real = |path: &Path| std::path::absolute(path).ok().map(|path| paths::real(&path));
        let is_request = self.request.as_deref().is_some_and(|request| real(request) == real(output));
        (!is_request).then_some(output)
    }
}

fn read_request(path: &Path) -> Result<Request> {
    let source: Box<dyn Read> = if path == "-" {
        ensure(
            !std::io::stdin().is_terminal(),
            "",
            "say what to wait for, as in --file PATH; see waitfold wait --help",
        )?;
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(path).context(|| format!("cannot read {}", path.display()))?)
    };
    let mut bytes = Vec::new();
    source
        .take(limits::REQUEST_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .context(|| format!("cannot read {}", path.display()))?;
    Request::parse(&bytes)
}

/// Flags override what a JSON request says.
fn order(args: Args) -> Result<Order> {
    let (mut targets, mut wake_on) = args.conditions.conditions()?;
    let services = Services::plan(&mut targets);
    ensure(Services::plan(&mut wake_on).is_empty(), "--start", "must come before --wake-on")?;
    if !services.is_empty() {
        let is_plain = !args.any && args.quorum.is_none() && args.resume.is_none() && args.request.is_none();
        ensure(is_plain, "--start", "cannot go with --any, --quorum, --resume or --request")?;
        let is_bare =
            |target: &Value| target["running"] == true && target["text"].is_null() && target["regex"].is_null();
        let advice = "needs a sign that the job is ready, such as --http URL or --contains TEXT";
        ensure(!targets.iter().all(is_bare), "--start", advice)?;
        if args.command.is_empty() {
            super::run::check_can_outlive("--start", "give the command that needs the job after --")?;
        }
    }
    let flags = Request::read(json!({
        "targets": targets,
        "wake_on": (!wake_on.is_empty()).then_some(wake_on),
        "mode": (args.any.then_some("any")).or(args.all.then_some("all")),
        "resume": args.resume,
        "quorum": args.quorum,
        "timeout": args.timeout,
        "deadline": args.deadline,
        "interval": args.interval,
        "session": args.session,
        "details": args.details.then_some(true),
    }))?;
    let Some(path) = args.request.or((!flags.has_targets() && flags.resume.is_none()).then(|| "-".into())) else {
        return Ok(Order { request: flags, is_json: false, services });
    };
    let written = read_request(&path)?;
    ensure(
        !(written.has_targets() && flags.has_targets()),
        "--request",
        "names targets, and so do the flags: use one",
    )?;
    let is_json = !flags.has_targets() && flags.wake_on.is_none();
    Ok(Order { request: written.overridden_by(flags), is_json, services })
}

/// Makes a signal end the wait with its progress so far. Returns the exit code for that signal.
pub fn cancel_on_signal(inbox: Arc<Inbox>) -> Result<Arc<AtomicU8>> {
    let code = Arc::new(AtomicU8::new(exit::FAILED));
    let noted = code.clone();
    let cancel = move |signal: signals::Signal| {
        noted.store(exit::SIGNALLED + signal.number as u8, Ordering::Relaxed);
        inbox.stop(Verdict::new(Status::Cancelled, format_args!("ended by signal {}", signal.number)));
    };
    Signals::catch(&signals::ENDING).and_then(|signals| signals.handle(cancel)).context(|| "cannot catch signals")?;
    Ok(code)
}

/// One line on a terminal's stderr, redrawn as conditions change.
fn draw_progress(wait: Option<&Wait>) {
    let line = wait.map(|wait| {
        let progress = wait.progress();
        let plan = wait.plan();
        let first_pending = (0..plan.targets).find(|slot| !wait.observation(*slot).is_resolved());
        let waiting_for = first_pending.map(|slot| output::card_line(&wait.card(slot))).unwrap_or_default();
        format!("{} of {} ready; {}", progress.ready, progress.required, text::head(&waiting_for, 56))
    });
    std::io::stderr()
        .write_all(format!("\r\x1b[K{}", line.unwrap_or_default()).as_bytes())
        .or_trace("draw the progress");
}

/// Runs the wait, and shows how it goes. The jobs start after the first look, so that all they do is new to the wait.
fn watch(waiter: &mut Waiter, inbox: &Inbox, services: &mut Services, follows: bool, context: &Context) -> Outcome {
    let is_live = context.output.is_text && std::io::stderr().is_terminal();
    let mut is_drawn = false;
    let mut show = |update: Update<'_>, wait: &Wait| {
        if is_drawn {
            draw_progress(None);
        }
        match update {
            Update::Blocked => services.start(context).unwrap_or_else(|error| inbox.stop(error.into())),
            Update::Stored(id) if services.is_empty() && !output::is_quiet() => output::warn(format_args!("wait {id}")),
            Update::Changed(slot) if follows && wait.is_news(slot) => {
                let line = wait.resolution(slot);
                context.output.show(&line, |line| output::card_line(&line.card));
            }
            _ => {}
        }
        is_drawn |= is_live && update == Update::Blocked;
        if is_drawn {
            draw_progress(Some(wait));
        }
    };
    let outcome = waiter.run(&mut show);
    if is_drawn {
        draw_progress(None);
    }
    outcome
}

/// Prints and saves the result. Returns whether that worked.
fn deliver(mut waiter: Waiter, outcome: &Outcome, result_file: Option<ResultFile>, output: Output) -> bool {
    if let Some(Err(error)) = result_file.as_ref().map(|file| file.save(&json!(outcome))) {
        // An undelivered turn or message is given back, so the caller must not be told that it has them.
        if !waiter.is_handing_over() {
            output.show(outcome, output::outcome);
        } else if !output.is_text {
            output.error(&error);
        }
        waiter.finish_before_exit();
        output::warn(error);
        return false;
    }
    waiter.deliver(|| output.try_show(outcome, output::outcome) || result_file.is_some());
    waiter.finish_before_exit();
    true
}

pub fn run(args: Args, context: &Context) -> Result<u8> {
    ensure(args.output.is_none() || args.result_file().is_some(), "--output", "is the request's file: name another")?;
    let result_path = args.result_file().map(PathBuf::from);
    let follows = args.follow;
    let flag_names = args.conditions.names();
    let command = args.command.clone();
    // Reading may block on stdin, where only a signal's default action can end it.
    let Order { request, is_json, mut services } = order(args)?;
    // Open the result file only now, since the request may have been read from the earlier result in it.
    let result_file = result_path.as_deref().map(ResultFile::open).transpose()?;
    let call = Call::open(&waitfold_squad::FEATURES, context.caller());
    let inbox = call.inbox.clone();
    let cancelled_code = cancel_on_signal(inbox.clone())?;
    let mut waiter = Waiter::new(&context.app, request, call)?;
    let outcome = flag_names.reword_outcome(watch(&mut waiter, &inbox, &mut services, follows, context));
    if output::is_quiet() && outcome.status == Status::Error {
        output::warn(&outcome.reason);
    }
    let is_delivered = deliver(waiter, &outcome, result_file, context.output);
    let cancelled_code = cancelled_code.load(Ordering::Relaxed);
    let code = match outcome.status {
        _ if !is_delivered => exit::ERROR,
        Status::Matched if command.is_empty() => {
            services.release();
            return Ok(exit::OK);
        }
        Status::Matched if cancelled_code > exit::SIGNALLED => cancelled_code,
        Status::Matched => {
            let exit = wait_start::run_command(&command, context);
            services.warn_of_crashes(context);
            services.stop(context);
            return Ok(exit.exit_like_child());
        }
        // Scripts that were written for superwait send JSON, and expect 0.
        Status::Interrupted
            if is_json && command.is_empty() && !outcome.triggered.is_empty() && !outcome.has_failed_wake =>
        {
            exit::OK
        }
        Status::Interrupted => exit::INTERRUPTED,
        Status::Failed => exit::FAILED,
        Status::Error => exit::ERROR,
        Status::TimedOut | Status::Pending => exit::TIMED_OUT,
        Status::Cancelled => cancelled_code,
    };
    services.stop(context);
    Ok(code)
}

//! Shows a run's reply, and its progress until there is one.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use waitfold_core::outcome::Status;
use waitfold_core::wait::Verdict;
use waitfold_core::{Result, text};
use waitfold_squad as squad;
use waitfold_squad::model::reply::{Action, Next, Reply};
use waitfold_sys::trace::Trace;
use waitfold_wait::App;
use waitfold_wait::reactor::Inbox;
use waitfold_wait::waiter::{Call, Waiter};

use crate::commands::Context;
use crate::commands::wait::cancel_on_signal;
use crate::output::{self, exit};

/// A signal ends the wait, and never the run.
pub fn after_end(id: &str, is_cancelled: bool, context: &Context) -> Result<u8> {
    let app = &context.app;
    let call = Call::open(&waitfold_squad::FEATURES, context.caller());
    squad::find(&app.store, id)?;
    let signalled = cancel_on_signal(call.inbox.clone())?;
    let mut waiter = Waiter::new(app, squad::end_of(id, is_cancelled), call)?;
    let outcome = std::thread::scope(|scope| {
        let inbox = Arc::<Inbox>::default();
        if !is_cancelled {
            let inbox = inbox.clone();
            scope.spawn(move || follow(app, id, inbox).or_trace("show the run's progress"));
        }
        let outcome = waiter.run(&mut |_, _| {});
        inbox.stop(Verdict::new(Status::Cancelled, "the wait has ended"));
        outcome
    });
    drop(waiter);
    let reply = squad::status(app, id, 0)?;
    let has_ended = reply.state.is_final();
    let code = show(reply, context);
    Ok(match outcome.status {
        _ if has_ended && is_cancelled => exit::OK,
        _ if has_ended => code,
        Status::Cancelled => signalled.load(Ordering::Relaxed),
        _ => exit::TIMED_OUT,
    })
}

/// Shows each new state until the run ends. A terminal also gets the steps within a state, which an agent would pay for.
fn follow(app: &Arc<App>, id: &str, inbox: Arc<Inbox>) -> Result<()> {
    let is_terminal = std::io::stderr().is_terminal();
    let mut shown = None;
    squad::follow(app, id, inbox, |reply| {
        let progress = (reply.state, is_terminal.then(|| reply.summary.clone()));
        if shown.replace(progress.clone()) != Some(progress) {
            show_progress(&reply);
        }
    })
}

fn show_progress(reply: &Reply) {
    let mut lines = vec![format!("waitfold: {}: {}", reply.state.name(), reply.summary.join(" "))];
    if let Some(folder) = &reply.folder {
        lines.push(text::printable(&format!("Plan: {}", folder.join("plan.md").display())));
        lines.push(word(Next::Cancel, &reply.run_id));
    }
    output::print_stderr(&lines.join("\n  "));
}

fn word(next: Next, id: &str) -> String {
    match next {
        Next::Wait => format!("To block until the end: waitfold squad status {id} --wait"),
        Next::Cancel => format!("To stop it: waitfold squad cancel {id}"),
        Next::Revise => format!("To have it mended: waitfold squad revise {id} 'what to change'"),
        Next::Verify => format!("To verify it again: waitfold squad verify {id}"),
        Next::Diff => format!("To see the work: waitfold squad diff {id}"),
        Next::Apply { unverified, markers } => {
            let purpose = if markers { "To write it with conflict markers" } else { "To apply it" };
            let unverified = if unverified { " --unverified" } else { "" };
            format!(
                "{purpose}: waitfold squad apply {id} --write{unverified}{}",
                if markers { " --markers" } else { "" }
            )
        }
    }
}

/// Returns the exit code.
pub fn show(reply: Reply, context: &Context) -> u8 {
    let reply = reply.worded(word);
    context.output.show(&reply, |reply| {
        let mut lines = vec![format!("{}: {}", reply.run_id, reply.state.name())];
        lines.extend(reply.summary.iter().cloned());
        for key in &reply.ignored_settings {
            lines.push(text::printable(&format!("Ignored setting: {key}")));
        }
        if let Some(folder) = &reply.folder {
            lines.push(text::printable(&format!("Files: {}", folder.display())));
        }
        lines.extend(reply.next_steps.iter().cloned());
        lines.join("\n  ")
    });
    // An apply is judged by itself, since an unverified patch comes from a run that failed.
    let has_ended_badly = reply.applied.is_none() && reply.state.is_final() && !reply.state.is_success();
    if reply.next_action == Action::Inspect || has_ended_badly { exit::FAILED } else { exit::OK }
}

//! `waitfold await`: translates ct-await's command line into a wait request.

mod explain;
mod flags;
mod reason;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Instant;

use serde_json::json;
use waitfold_core::awaiting::template;
use waitfold_core::outcome::{Outcome, Status};
use waitfold_core::{Error, Result, text};
use waitfold_wait::gate;
use waitfold_wait::reactor::Inbox;
use waitfold_wait::waiter::{Call, Waiter};

pub use self::flags::Args;
use self::flags::Stream;
use super::Context;
use super::wait::cancel_on_signal;
use crate::output::{self, Output, exit};

/// The slot of the one condition.
const PROBE: usize = 0;

/// Scripts read `await`'s text from a pipe, so it prints JSON only when asked to.
pub fn output(is_json: bool) -> Output {
    Output::new(is_json, !is_json)
}

pub fn run(args: &Args, context: &Context) -> Result<u8> {
    if let Some(format) = args.explain {
        output::print(&explain::explanation(format));
        return Ok(exit::OK);
    }
    if args.list_allowed {
        explain::list_allowed(context)?;
        return Ok(exit::OK);
    }
    let call = Call::unrecorded(&waitfold_squad::FEATURES);
    let inbox = call.inbox.clone();
    // As over MCP, never run a program from a folder that an agent can write to.
    let guarded = Arc::new(gate::guarded(&context.app, &gate::places(&context.app)));
    let mut waiter = Waiter::new(&guarded, args.request(&context.app)?, call).map_err(without_field)?;
    let cancelled_code = cancel_on_signal(inbox.clone())?;

    let printer = Printer { args, inbox: &inbox, began: Instant::now(), is_text: context.output.is_text };
    printer.banner();
    let outcome = std::thread::scope(|scope| {
        let (_stops_when_dropped, stopped) = mpsc::channel();
        if args.heartbeat.is_some() {
            scope.spawn(|| printer.heartbeat(stopped));
        }
        waiter.run(&mut |_, _| {})
    });
    if outcome.status == Status::Error {
        return Err(without_field(outcome.error.unwrap_or_else(|| Error::new(outcome.reason))));
    }
    printer.outcome(outcome.clone());
    waiter.finish_before_exit();
    Ok(match outcome.status {
        Status::Matched => exit::OK,
        Status::Cancelled => cancelled_code.load(Ordering::Relaxed),
        _ => exit::FAILED,
    })
}

/// The request's fields mean nothing to someone who typed flags.
fn without_field(error: Error) -> Error {
    if error.field.starts_with("targets") { Error { field: "probe".into(), ..error } } else { error }
}

struct Printer<'a> {
    args: &'a Args,
    inbox: &'a Inbox,
    began: Instant,
    is_text: bool,
}

impl Printer<'_> {
    fn has_own_lines(&self) -> bool {
        self.is_text && !self.args.quiet
    }

    fn banner(&self) {
        if let Some(question) = self.args.question.as_ref().filter(|_| self.has_own_lines()) {
            output::print(&format!("== {question} =="));
        }
    }

    fn emit(&self, stream: Stream, template: &str, more: &[(&str, &str)]) {
        let elapsed = self.began.elapsed().as_secs().to_string();
        let ticks = self.inbox.tries(PROBE).begun.to_string();
        let question = self.args.question.as_deref().unwrap_or_default();
        let command = self.args.probe_text();
        let always = [
            ("ELAPSED", &*elapsed),
            ("TICKS", &ticks),
            ("QUESTION", question),
            ("CMD", &command),
            ("TOOL", explain::NAME),
        ];
        let line = template::fill(template, &[&always, more].concat());
        // With `--json`, stdout holds the result alone.
        if stream == Stream::Stdout && self.is_text {
            output::print(&line);
        } else {
            output::print_stderr(&line);
        }
    }

    fn heartbeat(&self, stopped: Receiver<()>) {
        let Some(every) = self.args.heartbeat else { return };
        while stopped.recv_timeout(every.duration()) == Err(RecvTimeoutError::Timeout) {
            self.emit(self.args.heartbeat_to, &self.args.heartbeat_emit, &[]);
        }
    }

    fn outcome(&self, outcome: Outcome) {
        let reason = reason::of(&outcome, self.inbox.tries(PROBE), self.args);
        let is_success = outcome.status == Status::Matched;
        let result = if is_success { "SUCCESS" } else { "ERROR" };
        let status = outcome.status.name();
        let line = outcome.ready.iter().chain(&outcome.failed).find_map(|card| card.seen.line.as_deref());
        let line = text::printable(line.unwrap_or_default());
        if self.has_own_lines() {
            output::print(&format!("{result} ({reason})"));
        }
        if !self.is_text {
            output::print(&json!(Outcome { reason: reason.clone(), continue_wait: None, ..outcome }).to_string());
        } else if !is_success {
            output::warn(&reason);
        }
        let tokens = [("RESULT", result), ("STATUS", status), ("REASON", &reason), ("LINE", &line)];
        for (stream, template) in [(Stream::Stdout, &self.args.emit), (Stream::Stderr, &self.args.emit_stderr)] {
            if let Some(template) = template {
                self.emit(stream, template, &tokens);
            }
        }
    }
}

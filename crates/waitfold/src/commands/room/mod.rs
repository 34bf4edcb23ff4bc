//! `waitfold room`.

mod flags;
mod show;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use jiff::Timestamp;
use serde_json::{Value, json};
use waitfold_core::condition::message::Message;
use waitfold_core::error::{Context as _, ensure};
use waitfold_core::outcome::Status;
use waitfold_core::request::Request;
use waitfold_core::rooms::{Answer, EventType, Fence, Handoff, Refusal};
use waitfold_core::{Cursor, Result, decode, limits, text};
use waitfold_engine::rooms::{Listening, Reading, Visit};
use waitfold_wait::reactor::Inbox;
use waitfold_wait::waiter::{Call, Waiter};

pub use self::flags::Args;
use self::flags::{At, Grounds, HandoffFlags, Instructions, Listen, Msg, Notes, Stream, Verb};
use super::Context;
use super::wait::cancel_on_signal;
use crate::output::{self, exit};

/// More than any text that a room takes.
const STDIN_BYTES: usize = 1 << 20;

struct Command<'a> {
    context: &'a Context,
    agent: Option<String>,
    path: Option<PathBuf>,
}

pub fn run(Args { agent, path, verb }: Args, context: &Context) -> u8 {
    Command { context, agent, path }.run(verb).unwrap_or_else(|refusal| {
        if context.output.is_text {
            output::warn(format_args!("{}: {}", refusal.code, refusal.message));
        } else {
            output::print_stderr(&json!(refusal).to_string());
        }
        exit::FAILED
    })
}

fn read_stdin() -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::io::stdin().take(STDIN_BYTES as u64 + 1).read_to_end(&mut bytes).context(|| "cannot read stdin")?;
    limits::check_size("the text", bytes.len(), STDIN_BYTES).map_err(|error| error.within("stdin"))?;
    Ok(bytes)
}

fn body(words: &[String], is_on_stdin: bool) -> Result<String> {
    ensure(!is_on_stdin || words.is_empty(), "stdin", "gives the text, and so do the arguments: use one")?;
    Ok(if is_on_stdin { text::decode(&read_stdin()?).trim_end_matches(['\r', '\n']).into() } else { words.join(" ") })
}

impl Command<'_> {
    fn visit(&self, path: Option<&Path>) -> Result<Visit<'_>> {
        Visit::new(&self.context.app, &self.context.caller(), self.agent.as_deref(), path.or(self.path.as_deref()))
    }

    fn at(&self, at: &At) -> Result<Visit<'_>> {
        self.visit(at.path.as_deref())
    }

    fn run(&self, verb: Verb) -> Answer<u8> {
        let result = match verb {
            Verb::Whoami { explain } => match self.visit(None)? {
                visit if explain || !self.context.output.is_text => visit.whoami(),
                visit => visit.who.id.into(),
            },
            Verb::List { at, all } => self.at(&at)?.list(all)?,
            Verb::Join { at, force_new } => self.at(&at)?.join(force_new)?,
            Verb::Leave(at) => self.at(&at)?.leave()?,
            Verb::Kick { member, grounds: Grounds { at, reason, force } } => {
                self.at(&at)?.kick(&member, reason.as_deref(), force)?
            }
            Verb::State(at) => self.at(&at)?.state()?,
            Verb::Wait { listen, timeout } => return self.wait(listen, timeout),
            Verb::Try(listen) => return self.wait(listen, Some("0".into())),
            Verb::Pass { first: Some(target), at, handoff } if target.contains(':') => {
                release(&self.at(&at)?, handoff, Some(&target))?
            }
            Verb::Pass { first, at, handoff } => {
                // Taken for a path, a member's name would give the turn to whoever is next.
                let is_path = at.path.is_none() && first.as_ref().is_none_or(|first| Path::new(first).exists());
                ensure(is_path, "target", "must be an id with a colon, or a path: for a name, use assign")?;
                release(&self.visit(first.as_deref().map(Path::new))?, handoff, None)?
            }
            Verb::Release { at, handoff } => release(&self.at(&at)?, handoff, None)?,
            Verb::Assign { target, at, handoff } => release(&self.at(&at)?, handoff, Some(&target))?,
            Verb::Take { grounds: Grounds { at, reason, force }, operator_requested, turn } => {
                self.at(&at)?.take(reason.as_deref(), force || operator_requested, turn)?
            }
            Verb::Events { at, stream, event, limit } => {
                let types = event.iter().map(|name| EventType::parse(name)).collect::<Answer<_>>()?;
                let (visit, mut filter) =
                    (self.at(&at)?, Message { events: Some(types), peek: true, ..filter(&stream) });
                if stream.wait || stream.follow {
                    filter.after = Some(filter.after.map_or_else(|| visit.newest(), Ok)?);
                    return self.stream(&visit, filter, &stream);
                }
                filter.target.get_or_insert("any".into());
                let mut history = visit.events(&filter, limit)?;
                let last = history["events"].as_array().and_then(|events| events.last()?["event_seq"].as_u64());
                last.filter(|_| history["has_more"] == true).into_iter().for_each(|last| tell_cursor(last, true));
                history["events"].take()
            }
            Verb::Msg(Msg::Send { words, room, interrupt, stdin }) => {
                let (to, words) =
                    words.split_first().filter(|_| !room).map_or(("room", &*words), |(to, rest)| (to, rest));
                self.visit(None)?.send(to, &body(words, stdin)?, interrupt)?
            }
            Verb::Msg(Msg::Recv(stream)) => return self.stream(&self.visit(None)?, filter(&stream), &stream),
            Verb::Notes(Notes::Add { words, turn, stdin }) => {
                self.visit(None)?.add_note(&body(&words, stdin)?, turn)?
            }
            Verb::Notes(Notes::List { after, limit, .. }) => self.visit(None)?.notes(after, limit)?,
            Verb::Instructions(Instructions::Show { at, harness, scope }) => {
                self.at(&at)?.instructions(harness.as_deref(), &scope)?
            }
            Verb::Instructions(Instructions::Edit(layer)) => self.at(&layer.at)?.edit_instructions(layer.scope())?,
            Verb::Instructions(Instructions::Reset(layer)) => self.at(&layer.at)?.reset_instructions(layer.scope())?,
            Verb::Close(Grounds { at, reason, force }) => self.at(&at)?.close(reason.as_deref(), force)?,
        };
        self.context.output.show(&result, show::result);
        Ok(exit::OK)
    }

    fn waiter(&self, request: Request, inbox: &Arc<Inbox>) -> Result<Waiter> {
        // One look, or one step of following, is nothing to list or to resume.
        let call = Call {
            inbox: inbox.clone(),
            is_stored: request.deadline.is_none(),
            ..Call::open(&waitfold_squad::FEATURES, self.context.caller())
        };
        Waiter::new(&self.context.app, request, call)
    }

    fn wait(&self, Listen { at, park, events, after, target }: Listen, timeout: Option<String>) -> Answer<u8> {
        let (visit, listening, inbox) =
            (self.at(&at)?, Listening { timeout, park, events, after, target }, Arc::default());
        let cancelled_code = cancel_on_signal(Arc::clone(&inbox))?;
        let mut waiter = self.waiter(visit.wait_request(&listening)?, &inbox)?;
        let outcome = waiter.run(&mut |_, _| {});
        let result = visit.wait_result(&listening, &outcome);
        waiter.deliver(|| result.as_ref().is_ok_and(|result| self.context.output.try_show(result, show::result)));
        waiter.finish_before_exit();
        result.map(
            |_| if outcome.status == Status::Cancelled { cancelled_code.load(Ordering::Relaxed) } else { exit::OK },
        )
    }

    /// Prints events one to a line: one batch, or with `--follow` one after another.
    fn stream(&self, visit: &Visit<'_>, filter: Message, stream: &Stream) -> Answer<u8> {
        let default = if stream.follow { Some("364d") } else { (!stream.wait).then_some("0") };
        let mut reading = Reading { timeout: stream.timeout.clone().or(default.map(Into::into)), filter };
        let (inbox, mut deadline) = (Arc::<Inbox>::default(), None::<Timestamp>);
        cancel_on_signal(inbox.clone())?;
        loop {
            let request = visit.read_request(&reading)?;
            let mut waiter = self.waiter(Request { deadline: deadline.or(request.deadline), ..request }, &inbox)?;
            let outcome = waiter.run(&mut |_, _| {});
            let (result, mut is_heard) = (Visit::read_result(&outcome)?, false);
            waiter.deliver(|| {
                let mut events = result["events"].as_array().into_iter().flatten();
                is_heard = events.all(|event| self.context.output.try_show(event, show::event));
                is_heard
            });
            let cursor = result["cursor_event_seq"].as_u64().or(reading.filter.after);
            if !(stream.follow && is_heard && outcome.status == Status::Matched) {
                let has_more = result["has_more"] == true;
                if stream.follow || has_more {
                    tell_cursor(cursor.map_or_else(|| visit.stored_cursor(), Ok)?, has_more);
                }
                return Ok(exit::OK);
            }
            deadline = Some(outcome.deadline);
            reading.filter.after = reading.filter.after.and(cursor);
        }
    }
}

/// On stderr, since stdout has only events.
fn tell_cursor(cursor: Cursor, has_more: bool) {
    output::print_stderr(&format!("cursor_event_seq={cursor}{}", if has_more { " has_more=true" } else { "" }));
}

fn filter(stream: &Stream) -> Message {
    let (from, target) = (stream.from.clone(), stream.target.clone());
    Message { from, target, after: stream.after, peek: stream.after.is_some(), ..Message::default() }
}

fn release(visit: &Visit<'_>, flags: HandoffFlags, to: Option<&str>) -> Answer<Value> {
    let handoff = match flags.stdin {
        true => {
            let parsed = decode::parse("the handoff", &read_stdin()?);
            Handoff::read(parsed.map_err(|error| Refusal::new("invalid_handoff", error))?)?
        }
        false => Handoff::brief(flags.status.as_deref(), flags.next_action.as_deref())?,
    };
    visit.release(&handoff, to, &Fence { turn_id: flags.turn, lease_id: flags.lease })
}

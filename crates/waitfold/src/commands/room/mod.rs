//! `waitfold room`.

mod flags;
mod show;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use waitfold_core::condition::message::Message;
use waitfold_core::error::{Context as _, ensure};
use waitfold_core::outcome::Status;
use waitfold_core::request::Request;
use waitfold_core::rooms::{EventType, Fence, Handoff, Refusal, RoomResult};
use waitfold_core::{Cursor, Result, decode, limits, text};
use waitfold_engine::rooms::{ReadOptions, RoomClient, WaitOptions};
use waitfold_wait::reactor::Inbox;
use waitfold_wait::waiter::{Call, Waiter};

pub use self::flags::Args;
use self::flags::{At, HandoffFlags, Instructions, Listen, Msg, Notes, ReasonFlags, Stream, Verb};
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
    if !is_on_stdin {
        return Ok(words.join(" "));
    }
    Ok(text::decode(&read_stdin()?).trim_end_matches(['\r', '\n']).into())
}

impl Command<'_> {
    fn client(&self, path: Option<&Path>) -> Result<RoomClient<'_>> {
        RoomClient::new(&self.context.app, &self.context.caller(), self.agent.as_deref(), path.or(self.path.as_deref()))
    }

    fn client_at(&self, at: &At) -> Result<RoomClient<'_>> {
        self.client(at.path.as_deref())
    }

    fn show<T: Serialize>(&self, reply: T, as_text: impl FnOnce(&T) -> String) {
        self.context.output.show(&reply, as_text);
    }

    fn run(&self, verb: Verb) -> RoomResult<u8> {
        let output = self.context.output;
        match verb {
            Verb::Whoami { explain } => {
                let reply = self.client(None)?.whoami();
                self.show(reply, |reply| if explain { show::fields(reply) } else { text::printable(&reply.agent_id) });
            }
            Verb::List { at, all } => self.show(self.client_at(&at)?.list(all)?, show::rooms),
            Verb::Join { at, force_new } => self.show(self.client_at(&at)?.join(force_new)?, show::joined),
            Verb::Leave(at) => self.show(self.client_at(&at)?.leave()?, show::fields),
            Verb::Kick { member, flags: ReasonFlags { at, reason, force } } => {
                self.show(self.client_at(&at)?.kick(&member, reason.as_deref(), force)?, show::fields);
            }
            Verb::State(at) => self.show(self.client_at(&at)?.state()?, show::state),
            Verb::Wait { listen, timeout } => return self.wait(listen, timeout),
            Verb::Try(listen) => return self.wait(listen, Some("0".into())),
            Verb::Pass { first: Some(target), at, handoff } if target.contains(':') => {
                self.release(&self.client_at(&at)?, handoff, Some(&target))?;
            }
            Verb::Pass { first, at, handoff } => {
                // If a member's name were taken for a path, the turn would go to whoever is next.
                let is_path = at.path.is_none() && first.as_ref().is_none_or(|first| Path::new(first).exists());
                ensure(is_path, "target", "must be an id with a colon, or a path: for a name, use assign")?;
                self.release(&self.client(first.as_deref().map(Path::new))?, handoff, None)?;
            }
            Verb::Release { at, handoff } => self.release(&self.client_at(&at)?, handoff, None)?,
            Verb::Assign { target, at, handoff } => self.release(&self.client_at(&at)?, handoff, Some(&target))?,
            Verb::Take { flags: ReasonFlags { at, reason, force }, operator_requested, turn } => {
                let is_forced = force || operator_requested;
                self.client_at(&at)?
                    .take(reason.as_deref(), is_forced, turn, |reply| output.try_show(reply, show::turn))?;
            }
            Verb::Events { at, stream, event, limit } => return self.events(&at, &stream, &event, limit),
            Verb::Msg(Msg::Send { words, room, interrupt, stdin }) => {
                let (to, words) = match words.split_first() {
                    Some((to, rest)) if !room => (to.as_str(), rest),
                    _ => ("room", &words[..]),
                };
                self.show(self.client(None)?.send(to, &body(words, stdin)?, interrupt)?, show::fields);
            }
            Verb::Msg(Msg::Recv(stream)) => return self.stream(&self.client(None)?, filter(&stream), &stream),
            Verb::Notes(Notes::Add { words, turn, stdin }) => {
                self.show(self.client(None)?.add_note(&body(&words, stdin)?, turn)?, show::fields);
            }
            Verb::Notes(Notes::List { after, limit, .. }) => {
                self.show(self.client(None)?.notes(after, limit)?, show::notes)
            }
            Verb::Instructions(Instructions::Show { at, harness, scope }) => {
                self.show(self.client_at(&at)?.instructions(harness.as_deref(), &scope)?, show::instructions);
            }
            Verb::Instructions(Instructions::Edit(layer)) => {
                self.show(self.client_at(&layer.at)?.edit_instructions(layer.scope())?, show::fields);
            }
            Verb::Instructions(Instructions::Reset(layer)) => {
                self.show(self.client_at(&layer.at)?.reset_instructions(layer.scope())?, show::fields);
            }
            Verb::Close(ReasonFlags { at, reason, force }) => {
                self.show(self.client_at(&at)?.close(reason.as_deref(), force)?, show::fields);
            }
        }
        Ok(exit::OK)
    }

    fn release(&self, client: &RoomClient<'_>, flags: HandoffFlags, to: Option<&str>) -> RoomResult<()> {
        let handoff = if flags.stdin {
            let parsed = decode::parse_request("the handoff", &read_stdin()?);
            Handoff::read(parsed.map_err(|error| Refusal::new("invalid_handoff", error))?)?
        } else {
            Handoff::brief(flags.status.as_deref(), flags.next_action.as_deref())?
        };
        let fence = Fence { turn_id: flags.turn, lease_id: flags.lease };
        self.show(client.release(&handoff, to, &fence)?, show::fields);
        Ok(())
    }

    fn events(&self, at: &At, stream: &Stream, type_names: &[String], limit: Option<usize>) -> RoomResult<u8> {
        let types = type_names.iter().map(|name| EventType::parse(name)).collect::<RoomResult<_>>()?;
        let client = self.client_at(at)?;
        let mut filter = Message { events: Some(types), peek: true, ..filter(stream) };
        if stream.wait || stream.follow {
            if filter.after.is_none() {
                filter.after = Some(client.newest()?);
            }
            return self.stream(&client, filter, stream);
        }
        filter.target.get_or_insert("any".into());
        let history = client.events(&filter, limit)?;
        if history.has_more
            && let Some(last) = history.events.last()
        {
            print_cursor(last.event_seq, true);
        }
        self.show(history.events, |events| show::events(events));
        Ok(exit::OK)
    }

    fn waiter(&self, request: Request, inbox: &Arc<Inbox>) -> Result<Waiter> {
        // A single check, or a later step of `--follow`, is not stored: nobody would list or resume it.
        let call = Call {
            inbox: inbox.clone(),
            is_stored: request.deadline.is_none(),
            ..Call::open(&waitfold_squad::FEATURES, self.context.caller())
        };
        Waiter::new(&self.context.app, request, call)
    }

    fn wait(&self, Listen { at, park, events, after, target }: Listen, timeout: Option<String>) -> RoomResult<u8> {
        let client = self.client_at(&at)?;
        let wait_options = WaitOptions { timeout, park, events, after, target };
        let inbox = Arc::default();
        let cancelled_code = cancel_on_signal(Arc::clone(&inbox))?;
        let mut waiter = self.waiter(client.wait_request(&wait_options)?, &inbox)?;
        let outcome = waiter.run(&mut |_, _| {});
        let result = client.wait_result(&wait_options, &outcome);
        waiter.deliver(|| result.as_ref().is_ok_and(|result| self.context.output.try_show(result, show::turn)));
        waiter.finish_before_exit();
        result?;
        Ok(if outcome.status == Status::Cancelled { cancelled_code.load(Ordering::Relaxed) } else { exit::OK })
    }

    /// Prints events one to a line: one batch, or with `--follow` one after another.
    fn stream(&self, client: &RoomClient<'_>, filter: Message, stream: &Stream) -> RoomResult<u8> {
        let default = if stream.follow { Some("364d") } else { (!stream.wait).then_some("0") };
        let mut read_options = ReadOptions { timeout: stream.timeout.clone().or(default.map(Into::into)), filter };
        let inbox = Arc::<Inbox>::default();
        let mut deadline: Option<Timestamp> = None;
        cancel_on_signal(inbox.clone())?;
        loop {
            let request = client.read_request(&read_options)?;
            let mut waiter = self.waiter(Request { deadline: deadline.or(request.deadline), ..request }, &inbox)?;
            let outcome = waiter.run(&mut |_, _| {});
            let unread = RoomClient::read_result(&outcome)?.unread;
            let mut is_printed = false;
            waiter.deliver(|| {
                is_printed = unread.events.iter().all(|event| self.context.output.try_show(event, show::event));
                is_printed
            });
            let cursor = unread.cursor_event_seq.or(read_options.filter.after);
            if !(stream.follow && is_printed && outcome.status == Status::Matched) {
                if stream.follow || unread.has_more {
                    print_cursor(cursor.map_or_else(|| client.stored_cursor(), Ok)?, unread.has_more);
                }
                return Ok(exit::OK);
            }
            deadline = Some(outcome.deadline);
            read_options.filter.after = read_options.filter.after.and(cursor);
        }
    }
}

/// On stderr, since stdout has only events.
fn print_cursor(cursor: Cursor, has_more: bool) {
    output::print_stderr(&format!("cursor_event_seq={cursor}{}", if has_more { " has_more=true" } else { "" }));
}

fn filter(stream: &Stream) -> Message {
    Message {
        from: stream.from.clone(),
        target: stream.target.clone(),
        after: stream.after,
        peek: stream.after.is_some(),
        ..Message::default()
    }
}

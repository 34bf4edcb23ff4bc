//! Ends a tool call whose agent is wanted: a person has typed to it, or a worker has sent it a message.

use waitfold_core::Result;
use waitfold_core::agents::{Dispatch, Fact, Message, Session};
use waitfold_core::outcome::Status;
use waitfold_core::scope::Caller;
use waitfold_core::wait::Verdict;
use waitfold_hosts as hosts;
use waitfold_hosts::PromptHistory;
use waitfold_sys::Env;
use waitfold_sys::trace::Trace;
use waitfold_wait::reactor::Look;
use waitfold_wait::source::Interrupter;
use waitfold_wait::stored::REPLY_PATIENCE;

use super::{SessionKey, submit};

/// Learns from hooks.
struct Recorded {
    key: SessionKey,
    /// `None` for the main agent.
    subagent: Option<String>,
}

/// Learns of typing from the host's own file, where no hook tells of it.
struct Prompted(Box<dyn PromptHistory>);

pub fn interrupters(caller: &Caller, env: &Env) -> Vec<Box<dyn Interrupter>> {
    let (Some(provider), Some(session), Some(_)) = (&caller.provider, &caller.session, caller.participant()) else {
        return Vec::new();
    };
    let recorded = Recorded { key: SessionKey::new(provider, session), subagent: caller.subagent.clone() };
    let mut interrupters: Vec<Box<dyn Interrupter>> = vec![Box::new(recorded)];
    if caller.is_main
        && let Ok(host) = hosts::find(provider)
        && let Some(history) = host.prompt_history(session, env)
    {
        interrupters.push(Box::new(Prompted(history)));
    }
    interrupters
}

fn typed() -> Verdict {
    Verdict::new(Status::Interrupted, "the user sent a message")
}

fn messaged(messages: &[&Message]) -> Verdict {
    let senders: Vec<_> = messages.iter().map(|message| message.sender.as_str()).collect();
    let advice = if messages.iter().any(|message| message.needs_new_turn) { ": end your turn to read it" } else { "" };
    Verdict::new(Status::Interrupted, format_args!("{} sent you a message{advice}", senders.join(" and ")))
}

impl Interrupter for Recorded {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Option<Verdict>> {
        let subject = self.key.own();
        let session = look.log(&subject)?.get::<Session>(&subject)?.unwrap_or_default();
        if self.subagent.is_none() {
            if session.has_backgrounded(look.call_began) {
                return Ok(None);
            }
            if session.typed_at.is_some_and(|at| at > look.call_began) {
                return Ok(Some(typed()));
            }
        }
        let messages = session.messages_for(self.subagent.as_deref(), look.call_began);
        let Some(at) = messages.iter().map(|message| message.at).max() else { return Ok(None) };
        let SessionKey { provider, session } = self.key.clone();
        let facts = vec![Fact::MessagesNoticed { reader: self.subagent.clone() }];
        let noticed = submit(look.app, &Dispatch { provider, session, at, host: None, facts }, REPLY_PATIENCE);
        // Without that record, an earlier message would end every later call as well.
        let counts = noticed.or_trace("note a message").is_some() || at > look.call_began;
        Ok(counts.then(|| messaged(&messages)))
    }
}

impl Interrupter for Prompted {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Option<Verdict>> {
        look.on_change(self.0.path());
        Ok(self.0.has_new_prompt(look.call_began).then(typed))
    }
}

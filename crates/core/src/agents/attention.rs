//! Decides whether a blocked agent is wanted: a person has typed to it, or a worker has sent it a message.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::fact::Recipient;
use super::names::Resolved;
use super::roster::{Roster, Session};
use crate::{Span, is_default};

const MESSAGES_KEPT: usize = 64;
/// A host shows a message with the next model request. So a call that began this much later was made after reading it.
const READ_WITHIN: Span = Span::seconds(300);

/// The latest message from one worker to one agent. Its text is not kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    from: String,
    /// `None` for the main agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    to: Option<String>,
    /// The sender, as the recipient knows it.
    pub sender: String,
    pub at: Timestamp,
    /// The host shows it only once the recipient has ended its turn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_new_turn: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    is_noticed: bool,
}

impl Session {
    /// Whether the host has moved a call of the main agent, which began at `call_began`, to the background.
    pub fn has_backgrounded(&self, call_began: Timestamp) -> bool {
        self.backgrounded_at.is_some_and(|at| at > call_began)
    }

    /// The messages that end `reader`'s call. One that came while its model was writing the call has not been shown
    /// yet, so it counts too.
    pub fn messages_for(&self, reader: Option<&str>, call_began: Timestamp) -> Vec<&Message> {
        let is_news = |message: &&Message| {
            message.at > call_began || (!message.is_noticed && READ_WITHIN.after(message.at) > call_began)
        };
        self.messages.iter().filter(|message| message.to.as_deref() == reader).filter(is_news).collect()
    }

    pub(super) fn notice_messages(&mut self, reader: Option<&str>, until: Timestamp) {
        for message in &mut self.messages {
            message.is_noticed |= message.to.as_deref() == reader && message.at <= until;
        }
    }
}

impl Roster {
    pub(super) fn add_message(&mut self, from: Option<&str>, to: &Recipient, needs_new_turn: bool, at: Timestamp) {
        let to = match to {
            Recipient::Main => None,
            Recipient::Agent(handle) => match self.resolve(handle, from) {
                Resolved::One(id) => Some(id),
                _ => return,
            },
        };
        let messages = &mut self.session.messages;
        // An agent that writes to a worker has read what that worker wrote.
        for message in messages.iter_mut() {
            message.is_noticed |= message.to.as_deref() == from && Some(&message.from) == to.as_ref();
        }
        let Some(from) = from else { return };
        let alias = self.agents.get(from).and_then(|agent| agent.profile.aliases.first());
        let sender = alias.map_or(from, String::as_str).into();
        messages.retain(|message| message.from != from || message.to != to);
        messages.drain(..messages.len().saturating_sub(MESSAGES_KEPT));
        messages.push(Message { from: from.into(), to, sender, at, needs_new_turn, is_noticed: false });
    }
}

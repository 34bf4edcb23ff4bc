//! Of a room that is in use, its state, its notes and what a member has not read are kept.

use jiff::Timestamp;
use waitfold_core::rooms::{Marks, Note};
use waitfold_core::{Result, span};
use waitfold_store::log::Event;
use waitfold_store::retention::{KEPT, Keep, RetentionPolicy};
use waitfold_store::store::Store;

use super::{Entry, MARK, MEMBERSHIP, MESSAGE, NOTE, ROOM, RoomLog, rule_context};

pub struct Rooms;

impl RetentionPolicy for Rooms {
    fn prefixes(&self) -> &'static [&'static str] {
        &[ROOM, NOTE, MARK, MEMBERSHIP]
    }

    fn check(&self, event: &Event) -> Result<()> {
        match event.subject.prefixes().next() {
            Some(ROOM) => event.decode::<Entry>().map(drop),
            Some(NOTE) => event.decode::<Note>().map(drop),
            Some(MARK) => event.decode::<Marks>().map(drop),
            _ => Ok(()),
        }
    }

    fn keep(&self, store: &Store, event: &Event, _: Timestamp) -> Result<Keep> {
        let tokens = event.subject.tokens();
        let tokens: Vec<_> = tokens.iter().map(String::as_str).collect();
        let ([ROOM | MARK, key, _] | [NOTE, key] | [MEMBERSHIP, _, key]) = tokens[..] else { return Ok(Keep::No) };
        let room_log = RoomLog::new(store, key);
        let Some(room) = room_log.load()? else { return Ok(Keep::No) };
        let context = rule_context(store);
        let mut members = room
            .members
            .iter()
            .filter(|member| span::between(member.seen_at, context.now) < KEPT || member.is_active(context));
        match tokens[..] {
            [ROOM, _, MESSAGE] => {
                for member in members {
                    if room_log.marks(&room, &member.id)?.cursor < event.seq {
                        return Ok(Keep::Yes);
                    }
                }
                Ok(Keep::No)
            }
            _ if members.next().is_none() => Ok(Keep::No),
            [NOTE, _] => Ok(Keep::Yes),
            _ => Ok(Keep::IfLast),
        }
    }
}

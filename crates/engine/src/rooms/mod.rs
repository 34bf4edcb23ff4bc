//! Rooms on the log. A change of a room is one conditional append of the whole new room.
//!
//! - `room.KEY.state`: the room, and the event of the change that made it so.
//! - `room.KEY.message`: a message. It changes no state, so it is appended whatever came before.
//! - `roomnote.KEY`: a note.
//! - `roommark.KEY.AGENT`: what that member has been told.
//! - `roomseat.AGENT.KEY`: an index, for hooks. It may name rooms that the agent has left.

pub(crate) mod history;
pub(crate) mod hook;
mod identity;
pub mod instructions;
mod place;
mod verbs;
mod waiting;

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use waitfold_core::rooms::{Answer, Event, Identity, Life, Marks, Room, State, World};
use waitfold_core::{Cursor, Error, Result, Span};

pub use self::identity::identify;
pub use self::place::Place;
pub use self::verbs::Visit;
pub use self::waiting::{Listening, Reading};
use crate::agents::presence;
use crate::lease;
use crate::log::{self, Draft, Subject};
use crate::retention::KEPT_DAYS;
use crate::store::{PATIENCE, Store};

const ROOM: &str = "room";
const STATE: &str = "state";
const MESSAGE: &str = "message";
const NOTE: &str = "roomnote";
const MARK: &str = "roommark";
const SEAT: &str = "roomseat";

impl Life for Store {
    fn is_host_alive(&self, host: &str) -> Option<bool> {
        presence::is_alive(self, host)
    }

    fn is_lease_held(&self, name: &str) -> bool {
        lease::is_held(self, name)
    }
}

pub(crate) fn world(store: &Store) -> World<'_> {
    World { now: store.now(), life: store }
}

/// The body of a `room` event.
#[derive(Serialize, Deserialize)]
struct Entry {
    #[serde(skip_serializing_if = "Option::is_none")]
    room: Option<Room>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<Event>,
}

/// One room in one store.
#[derive(Clone, Copy)]
pub(crate) struct Ledger<'a> {
    pub store: &'a Store,
    pub key: &'a str,
    pub patience: Duration,
}

/// A room after a change, and the event of that change with its cursor.
pub(crate) struct Changed {
    pub room: Room,
    pub event: Option<Event>,
    pub cursor: Cursor,
}

impl<'a> Ledger<'a> {
    pub fn new(store: &'a Store, key: &'a str) -> Self {
        Self { store, key, patience: PATIENCE }
    }

    pub fn history(self) -> Subject {
        Subject::new([ROOM, self.key])
    }

    pub fn state(self) -> Subject {
        self.history().and(STATE)
    }

    fn read(self) -> Result<(Option<Room>, Cursor)> {
        let Some(last) = self.store.log()?.last(&self.state())? else { return Ok((None, 0)) };
        Ok((last.decode::<Entry>().and_then(|entry| entry.room), last.seq))
    }

    pub fn load(self) -> Result<Option<Room>> {
        Ok(self.read()?.0)
    }

    /// Applies `rule` to the room as it is now, again and again until no other change comes between. A room that does
    /// not exist is blank, with no id.
    pub fn change(self, rule: impl Fn(&mut Room, World<'_>) -> Answer<Option<Event>>) -> Answer<Changed> {
        let began = Instant::now();
        while began.elapsed() <= self.patience {
            let (before, last) = self.read()?;
            let (before, world) = (before.unwrap_or_default(), world(self.store));
            let mut room = before.clone();
            let lapse = room.upkeep(world);
            let is_upkeep = lapse.is_some();
            let event = if is_upkeep { lapse } else { rule(&mut room, world)? };
            if room == before {
                return Ok(Changed { room, event, cursor: last });
            }
            // The index comes first: it may have too much, but never too little.
            let joined = room.members.iter().filter(|member| before.member(&member.id).is_none());
            let mut drafts: Vec<_> = joined.map(|member| hook::seat(self.store, &member.id, self.key)).collect();
            let entry = Entry { room: Some(room.clone()), event: event.clone() };
            drafts.push(Draft::new(self.state(), &entry).if_last_is(last));
            if let Some(cursor) = self.store.append(&drafts, self.patience)?.filter(|_| !is_upkeep) {
                return Ok(Changed { room, event, cursor });
            }
        }
        Err(Error::new("others kept changing the room").passing().into())
    }

    /// As `change`, for a rule that has no event and refuses nothing.
    pub fn amend(self, rule: impl Fn(&mut Room, World<'_>)) -> Answer<Room> {
        let changed = self.change(|room, world| {
            rule(room, world);
            Ok(None)
        });
        changed.map(|changed| changed.room)
    }

    /// Makes `who` a member of `room`, and founds that at `place` if it is blank.
    pub fn admit(self, room: &mut Room, place: &Place, who: &Identity, world: World<'_>) -> Answer<()> {
        if room.id.is_empty() {
            (room.id, room.path) = (place.key.clone(), place.path.clone());
        }
        room.join(who, self.store.log()?.head()?, world)
    }

    fn read_marks(self, agent: &str) -> Result<(Subject, Marks, Cursor)> {
        let subject = Subject::new([MARK, self.key, agent]);
        let last = self.store.log()?.last(&subject)?;
        Ok((subject, last.as_ref().and_then(log::Event::decode).unwrap_or_default(), last.map_or(0, |last| last.seq)))
    }

    /// What came before a member joined counts as read.
    pub fn marks(self, room: &Room, agent: &str) -> Result<Marks> {
        let cursor = room.member(agent).map_or(0, |member| member.since);
        Ok(self.read_marks(agent)?.1.merged(&Marks { cursor, ..Marks::default() }))
    }

    pub fn mark(self, agent: &str, newer: &Marks) -> Result<()> {
        loop {
            let (subject, known, last) = self.read_marks(agent)?;
            let marks = known.clone().merged(newer);
            let draft = Draft::new(subject, &marks).if_last_is(last);
            if marks == known || self.store.append(&[draft], self.patience)?.is_some() {
                return Ok(());
            }
        }
    }
}

/// A room as it stands now.
pub struct Listed {
    pub room: Room,
    pub state: State,
    pub updated_at: Timestamp,
    /// As `room state` prints them.
    pub summary: Value,
    pub members: Vec<Value>,
}

impl Listed {
    fn new(store: &Store, event: &log::Event) -> Option<Self> {
        let (mut room, world) = (event.decode::<Entry>()?.room?, world(store));
        room.upkeep(world);
        let mut summary = room.summary(world);
        summary["updated_at"] = event.at.to_string().into();
        Some(Self { state: room.state(world), updated_at: event.at, summary, members: room.roster(world), room })
    }
}

/// Every room in the store, the most recently changed first. It writes nothing.
pub fn list(store: &Store) -> Result<Vec<Listed>> {
    let last = store.log()?.last_each(&Subject::new([ROOM]))?;
    let mut rooms: Vec<_> = last.iter().filter_map(|event| Listed::new(store, event)).collect();
    rooms.sort_by_key(|listed| std::cmp::Reverse(listed.updated_at));
    Ok(rooms)
}

/// Whether pruning must spare `event`: of a room that is in use, its state, its notes and what a member has not read.
pub(crate) fn keeps(store: &Store, event: &log::Event) -> Result<bool> {
    if !event.subject.as_str().starts_with(ROOM) {
        return Ok(false);
    }
    let tokens = event.subject.tokens();
    let tokens: Vec<_> = tokens.iter().map(String::as_str).collect();
    let ([ROOM | MARK, key, _] | [NOTE, key] | [SEAT, _, key]) = tokens[..] else { return Ok(false) };
    let (ledger, world) = (Ledger::new(store, key), world(store));
    let Some(room) = ledger.load()? else { return Ok(false) };
    let is_recent = |seen_at| world.now < Span::seconds(KEPT_DAYS * 86_400).after(seen_at);
    let members: Vec<_> =
        room.members.iter().filter(|member| is_recent(member.seen_at) || member.is_active(world)).collect();
    if members.is_empty() {
        return Ok(false);
    }
    if let [ROOM, _, MESSAGE] = tokens[..] {
        let cursors: Result<Vec<_>> =
            members.iter().map(|member| Ok(ledger.marks(&room, &member.id)?.cursor)).collect();
        return Ok(cursors?.into_iter().any(|cursor| cursor < event.seq));
    }
    Ok(tokens[0] == NOTE || store.log()?.last(&event.subject)?.is_some_and(|last| last.seq == event.seq))
}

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
pub(crate) mod message;
mod place;
mod retention;
pub(crate) mod turn;
mod verbs;
mod waiting;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use waitfold_core::rooms::{Answer, Event, Identity, Marks, Room, State, World};
use waitfold_core::{Cursor, Error, ErrorKind, Record, Result};
use waitfold_store::log::{self, Draft, Subject};
use waitfold_store::store::{PATIENCE, Store};

pub use self::identity::identify;
pub use self::place::Place;
pub use self::retention::Rooms;
pub use self::verbs::Visit;
pub use self::waiting::{Listening, Reading};

const ROOM: &str = "room";
const STATE: &str = "state";
const MESSAGE: &str = "message";
const NOTE: &str = "roomnote";
const MARK: &str = "roommark";
const SEAT: &str = "roomseat";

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

impl Record for Entry {}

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
        let (entry, cursor) = self.store.log()?.get_with_cursor::<Entry>(&self.state())?;
        match entry {
            Some(Entry { room: None, .. }) => {
                Err(Error::new("the room's record has no room in it").of_kind(ErrorKind::Damaged))
            }
            entry => Ok((entry.and_then(|entry| entry.room), cursor)),
        }
    }

    pub fn load(self) -> Result<Option<Room>> {
        Ok(self.read()?.0)
    }

    /// Applies `rule` to the room as it is now, again and again until no other change comes between. A room that does
    /// not exist is blank, with no id.
    pub fn change(self, rule: impl Fn(&mut Room, World<'_>) -> Answer<Option<Event>>) -> Answer<Changed> {
        loop {
            let ((mut changed, is_upkeep), cursor) = self.store.update(self.patience, || self.attempt(&rule))?;
            // Upkeep has an event of its own, so the rule is applied to the room after it.
            if !is_upkeep || cursor.is_none() {
                changed.cursor = cursor.unwrap_or(changed.cursor);
                return Ok(changed);
            }
        }
    }

    /// The next change of the room, whether that is only upkeep, and the drafts that store it.
    fn attempt(
        self,
        rule: &impl Fn(&mut Room, World<'_>) -> Answer<Option<Event>>,
    ) -> Answer<((Changed, bool), Vec<Draft>)> {
        let (before, last) = self.read()?;
        let before = before.unwrap_or_default();
        let world = world(self.store);
        let mut room = before.clone();
        let lapse = room.upkeep(world);
        let is_upkeep = lapse.is_some();
        let event = if is_upkeep { lapse } else { rule(&mut room, world)? };
        let mut drafts = Vec::new();
        if room != before {
            // The index comes first: it may have too much, but never too little.
            let joined = room.members.iter().filter(|member| before.member(&member.id).is_none());
            drafts.extend(joined.map(|member| hook::seat(self.store, &member.id, self.key)));
            let entry = Entry { room: Some(room.clone()), event: event.clone() };
            drafts.push(Draft::new(self.state(), &entry)?.if_last_is(last));
        }
        Ok(((Changed { room, event, cursor: last }, is_upkeep), drafts))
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
        let (marks, cursor) = self.store.log()?.get_with_cursor(&subject)?;
        Ok((subject, marks.unwrap_or_default(), cursor))
    }

    /// What came before a member joined counts as read.
    pub fn marks(self, room: &Room, agent: &str) -> Result<Marks> {
        let cursor = room.member(agent).map_or(0, |member| member.since);
        Ok(self.read_marks(agent)?.1.merged(&Marks { cursor, ..Marks::default() }))
    }

    pub fn mark(self, agent: &str, newer: &Marks) -> Result<()> {
        let attempt = || -> Result<_> {
            let (subject, known, last) = self.read_marks(agent)?;
            let marks = known.clone().merged(newer);
            let drafts = if marks == known { Vec::new() } else { vec![Draft::new(subject, &marks)?.if_last_is(last)] };
            Ok(((), drafts))
        };
        self.store.update(self.patience, attempt).map(drop)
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
    fn new(store: &Store, event: &log::Event) -> Result<Option<Self>> {
        let Some(mut room) = event.decode::<Entry>()?.room else { return Ok(None) };
        let world = world(store);
        room.upkeep(world);
        let mut summary = room.summary(world);
        summary["updated_at"] = event.at.to_string().into();
        Ok(Some(Self { state: room.state(world), updated_at: event.at, summary, members: room.roster(world), room }))
    }
}

/// Every room in the store, the most recently changed first. It writes nothing.
pub fn list(store: &Store) -> Result<Vec<Listed>> {
    let mut rooms = Vec::new();
    for event in store.log()?.last_each(&Subject::new([ROOM]))? {
        rooms.extend(store.skip_unreadable(Listed::new(store, &event))?.flatten());
    }
    rooms.sort_by_key(|listed| std::cmp::Reverse(listed.updated_at));
    Ok(rooms)
}

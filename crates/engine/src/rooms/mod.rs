//! Rooms on the log. A change of a room is one conditional append of the whole new room.
//!
//! - `room.KEY.state`: the room, and the event of the change that made it so.
//! - `room.KEY.message`: a message. It changes no state, so it is appended whatever came before.
//! - `roomnote.KEY`: a note.
//! - `roommark.KEY.AGENT`: what that member has been told.
//! - `roomseat.AGENT.KEY`: an index of memberships, for hooks. It may name rooms that the agent has left.

pub(crate) mod history;
pub(crate) mod hook;
mod identity;
pub mod instructions;
pub(crate) mod message;
mod place;
pub mod reply;
mod retention;
pub(crate) mod turn;
mod verbs;
mod waiting;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waitfold_core::rooms::{Event, Identity, Marks, MemberSummary, Room, RoomResult, RuleContext, Summary};
use waitfold_core::{Cursor, Error, ErrorKind, Record, Result};
use waitfold_store::log::{self, Draft, Subject};
use waitfold_store::store::{BUSY_TIMEOUT, Store};

pub use self::history::recent_events;
pub use self::identity::identify;
pub use self::place::Place;
pub use self::retention::Rooms;
pub use self::verbs::RoomClient;
pub use self::waiting::{ReadOptions, WaitOptions};

const ROOM: &str = "room";
const STATE: &str = "state";
const MESSAGE: &str = "message";
const NOTE: &str = "roomnote";
const MARK: &str = "roommark";
const MEMBERSHIP: &str = "roomseat";

pub(crate) fn rule_context(store: &Store) -> RuleContext<'_> {
    RuleContext { now: store.now(), liveness: store }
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

/// Reads and writes one room's records in the log.
#[derive(Clone, Copy)]
pub(crate) struct RoomLog<'a> {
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

impl<'a> RoomLog<'a> {
    pub fn new(store: &'a Store, key: &'a str) -> Self {
        Self { store, key, patience: BUSY_TIMEOUT }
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

    /// Applies `rule` to the current room and stores the result, retrying if another process changed the room first.
    /// If the room does not exist, `rule` gets a default one with no id.
    pub fn change(self, rule: impl Fn(&mut Room, RuleContext<'_>) -> RoomResult<Option<Event>>) -> RoomResult<Changed> {
        loop {
            let ((mut changed, is_upkeep), cursor) = self.store.update(self.patience, || self.attempt(&rule))?;
            // Upkeep has an event of its own, so the rule is applied to the room after it.
            if !is_upkeep || cursor.is_none() {
                changed.cursor = cursor.unwrap_or(changed.cursor);
                return Ok(changed);
            }
        }
    }

    /// One try at `change`: the changed room, whether only upkeep was applied, and the drafts that store it.
    fn attempt(
        self,
        rule: &impl Fn(&mut Room, RuleContext<'_>) -> RoomResult<Option<Event>>,
    ) -> RoomResult<((Changed, bool), Vec<Draft>)> {
        let (before, last) = self.read()?;
        let before = before.unwrap_or_default();
        let context = rule_context(self.store);
        let mut room = before.clone();
        let expiry = room.upkeep(context);
        let is_upkeep = expiry.is_some();
        let event = if is_upkeep { expiry } else { rule(&mut room, context)? };
        let mut drafts = Vec::new();
        if room != before {
            // The index comes first: after a crash it may name an extra room, but never lack one.
            let joined = room.members.iter().filter(|member| before.member(&member.id).is_none());
            drafts.extend(joined.map(|member| hook::index_member(self.store, &member.id, self.key)));
            let entry = Entry { room: Some(room.clone()), event: event.clone() };
            drafts.push(Draft::new(self.state(), &entry)?.if_last_is(last));
        }
        Ok(((Changed { room, event, cursor: last }, is_upkeep), drafts))
    }

    /// As `change`, for a rule that has no event and refuses nothing.
    pub fn update(self, rule: impl Fn(&mut Room, RuleContext<'_>)) -> RoomResult<Room> {
        let changed = self.change(|room, context| {
            rule(room, context);
            Ok(None)
        });
        changed.map(|changed| changed.room)
    }

    /// Makes `who` a member of `room`, and creates the room at `place` if it is new.
    pub fn admit(self, room: &mut Room, place: &Place, who: &Identity, context: RuleContext<'_>) -> RoomResult<()> {
        if room.id.is_empty() {
            room.id = place.key.clone();
            room.path = place.path.clone();
        }
        room.join(who, self.store.log()?.head()?, context)
    }

    /// Undoes the grant of `turn_id` after its reply was lost, unless another call has reported the turn meanwhile.
    pub fn give_back(self, agent: &str, turn_id: u64) -> RoomResult<()> {
        self.change(|room, context| {
            let is_reported = self.marks(room, agent)?.granted == turn_id;
            Ok(if is_reported { None } else { room.give_back(agent, turn_id, context) })
        })?;
        Ok(())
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
    pub updated_at: Timestamp,
    pub summary: Summary,
    pub members: Vec<MemberSummary>,
}

impl Listed {
    fn new(store: &Store, event: &log::Event) -> Result<Option<Self>> {
        let Some(mut room) = event.decode::<Entry>()?.room else { return Ok(None) };
        let context = rule_context(store);
        room.upkeep(context);
        let summary = Summary { updated_at: Some(event.at), ..room.summary(context) };
        Ok(Some(Self { updated_at: event.at, summary, members: room.roster(context), room }))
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

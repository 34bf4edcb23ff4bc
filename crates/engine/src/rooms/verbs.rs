//! The verbs that do not block. The command line and the MCP tool share them, results included.

use std::path::{Path, PathBuf};

use waitfold_core::condition::message::Message;
use waitfold_core::rooms::{
    self, COORDINATION_PROMPT, Fence, Handoff, Identity, Marks, Note, Refusal, Room, RoomResult,
};
use waitfold_core::scope::Caller;
use waitfold_core::{Cursor, Result, limits};
use waitfold_store::log::{Draft, Filter, Subject};
use waitfold_sys::random_id;
use waitfold_sys::trace::Trace;
use waitfold_wait::{App, config};

use super::history::{Batch, EVENTS_AT_ONCE, RESULT_BYTES, Scan, event_id};
use super::place::Ancestors;
use super::{Changed, Entry, Listed, MESSAGE, NOTE, Place, RoomLog, identify, reply, rule_context};

/// Runs room verbs for one caller, in the room that covers one path.
pub struct RoomClient<'a> {
    pub(crate) app: &'a App,
    pub who: Identity,
    pub(crate) path: PathBuf,
    pub(crate) ancestors: Ancestors,
}

impl<'a> RoomClient<'a> {
    pub fn new(app: &'a App, caller: &Caller, agent: Option<&str>, path: Option<&Path>) -> Result<Self> {
        let path = app.scope(Caller::default()).absolute("path", path.unwrap_or(Path::new(".")))?;
        Ok(Self { app, who: identify(app, caller, agent)?, ancestors: Ancestors::of(app, &path), path })
    }

    /// The caller's room, or where one would be created.
    pub(crate) fn place(&self) -> Result<&Place> {
        self.ancestors.place_of(self.app, &self.who.id)
    }

    fn not_found(&self) -> Refusal {
        let root = self.ancestors.root().path.display();
        Refusal::new("room_not_found", format_args!("there is no room at {root}: join makes one"))
    }

    pub(super) fn existing(&self) -> RoomResult<(RoomLog<'_>, Room)> {
        let found = self.ancestors.room_of(self.app, &self.who.id)?;
        let (place, room) = found.ok_or_else(|| self.not_found())?;
        Ok((RoomLog::new(&self.app.store, &place.key), room))
    }

    /// The reminder of the protocol, if it is due or the user wants it in every reply.
    pub(super) fn prompt(&self, is_due: bool) -> Option<&'static str> {
        let is_always_wanted =
            || config::load(&self.app.env).or_trace("read the config").is_some_and(|config| config.rooms.always_prompt);
        (is_due || is_always_wanted()).then_some(COORDINATION_PROMPT)
    }

    pub fn whoami(&self) -> reply::Whoami {
        let Identity { id, source, participant, host, .. } = self.who.clone();
        reply::Whoami { agent_id: id, source, detail: participant, process_metadata: reply::ProcessMetadata { host } }
    }

    fn listed(&self, key: &str) -> Result<Option<Listed>> {
        let store = &self.app.store;
        let Some(event) = store.log()?.last(&RoomLog::new(store, key).state())? else { return Ok(None) };
        Listed::new(store, &event)
    }

    /// The rooms that cover the path, the deepest first, or all rooms.
    pub fn list(&self, is_all: bool) -> RoomResult<reply::RoomList> {
        let mut rooms = Vec::new();
        if is_all {
            rooms = super::list(&self.app.store)?;
        } else {
            for place in &self.ancestors.places {
                rooms.extend(self.listed(&place.key)?);
            }
        }
        Ok(reply::RoomList { rooms: rooms.into_iter().map(|listed| listed.summary).collect() })
    }

    pub fn state(&self) -> RoomResult<reply::RoomState> {
        let (room_log, room) = self.existing()?;
        let listed = self.listed(room_log.key)?.ok_or_else(|| self.not_found())?;
        Ok(reply::RoomState {
            room: listed.summary,
            members: listed.members,
            cursor_event_seq: room_log.marks(&room, &self.who.id)?.cursor,
            coordination_prompt: self.prompt(false),
        })
    }

    pub fn join(&self, force_new: bool) -> RoomResult<reply::Joined> {
        let rooms = self.ancestors.rooms(self.app)?;
        let deepest = rooms.first().map(|(place, _)| *place);
        let place = if force_new { &self.ancestors.places[0] } else { deepest.unwrap_or(self.ancestors.root()) };
        let warning = deepest.filter(|_| force_new).map(|other| match other == place {
            true => "a room is already here, so force-new did nothing".into(),
            false => format!("this room lies inside the one at {}, and is independent of it", other.path.display()),
        });
        let room_log = RoomLog::new(&self.app.store, &place.key);
        let Changed { room, .. } = room_log.change(|room, context| {
            room_log.admit(room, place, &self.who, context)?;
            room.reopen();
            room.renew(&self.who, context);
            Ok(None)
        })?;
        Ok(reply::Joined {
            agent_id: self.who.id.clone(),
            room_id: room.id.clone(),
            canonical_path: room.path.to_string_lossy().into(),
            requested_path: self.path.to_string_lossy().into(),
            workspace_root: self.ancestors.root().path.to_string_lossy().into(),
            joined_existing_room: deepest == Some(place),
            warning,
            policy: rooms::policy(),
            room_state: room.summary(rule_context(&self.app.store)),
            members: room.members.iter().map(|member| member.id.clone()).collect(),
            handoff_template: Handoff::template(),
            cursor_event_seq: room_log.marks(&room, &self.who.id)?.cursor,
            coordination_prompt: self.prompt(true),
        })
    }

    pub fn leave(&self) -> RoomResult<reply::Departed> {
        let (room_log, _) = self.existing()?;
        let changed = room_log.change(|room, context| room.leave(&self.who.id, context).map(|()| None))?;
        Ok(departure("left", &changed.room))
    }

    pub fn kick(&self, target: &str, reason: Option<&str>, force: bool) -> RoomResult<reply::Kicked> {
        let (room_log, before) = self.existing()?;
        check_reason(reason)?;
        let changed =
            room_log.change(|room, context| room.kick(&self.who.id, target, reason, force, context).map(Some))?;
        Ok(reply::Kicked {
            departed: departure("kicked", &changed.room),
            kicked_agent_id: target.into(),
            target_was_owner: before.owner() == Some(target),
            target_was_reserved_for: before.reserved_for() == Some(target),
        })
    }

    pub fn close(&self, reason: Option<&str>, force: bool) -> RoomResult<reply::Closed> {
        check_reason(reason)?;
        let (room_log, _) = self.existing()?;
        let changed = room_log.change(|room, context| room.close(&self.who.id, reason, force, context).map(Some))?;
        Ok(reply::Closed { room_id: changed.room.id, event_seq: changed.cursor })
    }

    /// With `to`, the turn is reserved for that member.
    pub fn release(&self, handoff: &Handoff, to: Option<&str>, fence: &Fence) -> RoomResult<reply::Released> {
        let (room_log, _) = self.existing()?;
        let Changed { room, cursor, .. } = room_log.change(|room, context| {
            room.touch(&self.who, context);
            room.release(&self.who.id, fence, handoff.clone(), to, context).map(Some)
        })?;
        Ok(reply::Released {
            status: if to.is_some() { "passed" } else { "released" },
            reserved_for: room.reserved_for().map(Into::into),
            room_id: room.id,
            event_seq: cursor,
            coordination_prompt: self.prompt(true),
        })
    }

    /// `seen_turn` is the turn to take over, if the caller names one. `deliver` returns whether it could send the
    /// reply. If it could not, a turn that this call got is given back.
    pub fn take(
        &self,
        reason: Option<&str>,
        is_forced: bool,
        seen_turn: Option<u64>,
        deliver: impl FnOnce(&reply::TurnReply) -> bool,
    ) -> RoomResult<reply::TurnReply> {
        let place = self.place()?;
        check_reason(reason)?;
        let lease_id = random_id(12);
        let room_log = RoomLog::new(&self.app.store, &place.key);
        let seen_turn = seen_turn.or(room_log.load()?.map(|room| room.turn_id)).unwrap_or(0);
        let Changed { room, event: grant, .. } = room_log.change(|room, context| {
            room_log.admit(room, place, &self.who, context)?;
            room.renew(&self.who, context);
            let grant = room.take(&self.who, reason, is_forced, seen_turn, &lease_id, context)?;
            Ok(grant.inspect(|_| room.note_shell(&self.who)))
        })?;
        // The caller holds the turn now, so a later error must not be reported as a refusal.
        let marks = room_log.marks(&room, &self.who.id).or_trace("read a member's marks");
        let is_first_report = marks.is_none_or(|marks| marks.granted != room.turn_id);
        let reply = reply::TurnReply {
            turn: room.your_turn(grant.as_ref(), is_first_report, rule_context(&self.app.store)),
            unread: None,
            wake_reason: None,
            coordination_prompt: self.prompt(is_first_report),
        };
        if deliver(&reply) {
            let marks = Marks { granted: room.turn_id, ..Marks::default() };
            room_log.mark(&self.who.id, &marks).or_trace("mark a turn as reported");
        } else if grant.is_some() {
            room_log.give_back(&self.who.id, room.turn_id)?;
        }
        Ok(reply)
    }

    /// Appends a message or a note. That is activity, so it renews the caller's lease.
    fn publish(&self, room_log: RoomLog<'_>, draft: Draft) -> RoomResult<Cursor> {
        room_log.update(|room, context| room.renew(&self.who, context))?;
        Ok(self.app.store.publish(draft)?)
    }

    /// `to` is a member, or `room` for everyone.
    pub fn send(&self, to: &str, body: &str, is_urgent: bool) -> RoomResult<reply::Sent> {
        let context = rule_context(&self.app.store);
        let (room_log, room) = self.existing()?;
        room.check_member(&self.who.id)?;
        let to = if to == "room" { None } else { Some(room.resolve(to, &self.who.id, context)?) };
        let event = room.message(&self.who.id, to.as_deref(), body, is_urgent)?;
        let draft = Draft::new(room_log.history().and(MESSAGE), &Entry { room: None, event: Some(event) })?;
        let cursor = self.publish(room_log, draft)?;
        Ok(reply::Sent {
            event_seq: cursor,
            event_id: event_id(room_log.key, cursor),
            created_at: context.now,
            coordination_prompt: self.prompt(false),
        })
    }

    pub fn add_note(&self, body: &str, turn_id: Option<u64>) -> RoomResult<reply::NoteAdded> {
        let (room_log, room) = self.existing()?;
        let note = room.note(&self.who.id, body, turn_id, self.app.store.now())?;
        let cursor = self.publish(room_log, Draft::new(Subject::new([NOTE, room_log.key]), &note)?)?;
        Ok(reply::NoteAdded {
            room_id: room.id,
            turn_id: note.turn_id,
            author_agent_id: note.author_agent_id,
            created_at: note.created_at,
            note_id: cursor.to_string(),
        })
    }

    /// Hosts cut a long MCP result. Command-line output may go to a script, which wants all that it asked for.
    fn max_reply_bytes(&self) -> usize {
        if self.app.client.get().is_some() { RESULT_BYTES } else { usize::MAX }
    }

    pub fn notes(&self, after: Option<Cursor>, limit: Option<usize>) -> RoomResult<reply::NoteList> {
        let (room_log, _) = self.existing()?;
        let subject = Subject::new([NOTE, room_log.key]);
        let log = self.app.store.log()?;
        let limit = limit.unwrap_or(50).clamp(1, 200);
        if let Some(id) = after.filter(|id| *id > 0)
            && log.read(Filter::Only(&subject), id - 1, 1)?.first().is_none_or(|note| note.seq != id)
        {
            return Err(Refusal::new("invalid_cursor", format_args!("there is no note {id}")));
        }
        let entries = log.read(Filter::Only(&subject), after.unwrap_or(0), limit + 1)?;
        let mut batch = Batch::new(limit, self.max_reply_bytes());
        for entry in entries {
            if !batch.add(reply::LoggedNote { note_id: entry.seq.to_string(), note: entry.decode::<Note>()? }) {
                break;
            }
        }
        Ok(reply::NoteList { notes: batch.items, has_more: batch.has_more })
    }

    /// The history, oldest first.
    pub fn events(&self, filter: &Message, limit: Option<usize>) -> RoomResult<reply::History> {
        let (room_log, room) = self.existing()?;
        let selection = filter.selection(&room, &self.who.id, rule_context(&self.app.store))?;
        let limit = limit.unwrap_or(EVENTS_AT_ONCE).clamp(1, 500);
        let mut scan = Scan::new(filter.after.unwrap_or(0), Batch::new(limit, self.max_reply_bytes()));
        scan.advance(room_log, |_, event| selection.accepts(event))?;
        Ok(reply::History { events: scan.batch.items, has_more: scan.batch.has_more })
    }
}

fn check_reason(reason: Option<&str>) -> Result<()> {
    limits::check_size("the text", reason.map_or(0, str::len), rooms::MESSAGE_BYTES)
        .map_err(|error| error.within("reason"))
}

fn departure(status: &'static str, room: &Room) -> reply::Departed {
    reply::Departed {
        status,
        room_id: room.id.clone(),
        canonical_path: room.path.to_string_lossy().into(),
        remaining_members: room.members.len(),
    }
}

//! The verbs that do not block. The command line and the MCP tool share them, results included.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use waitfold_core::condition::message::Message;
use waitfold_core::rooms::{
    self, Answer, COORDINATION_PROMPT, Fence, Handoff, Identity, Marks, Note, Refusal, Room, compact,
};
use waitfold_core::scope::Caller;
use waitfold_core::{Cursor, Result, limits};
use waitfold_store::log::{Draft, Filter, Subject};
use waitfold_sys::random_id;
use waitfold_sys::trace::Trace;
use waitfold_wait::{App, config};

use super::history::{Batch, EVENTS_AT_ONCE, RESULT_BYTES, event_id};
use super::place::Chain;
use super::{Changed, Entry, Ledger, Listed, MESSAGE, NOTE, Place, identify, world};

/// Adds the fields of `more` to the object `base`.
pub(super) fn extend(base: &mut Value, more: Value) {
    if let (Value::Object(base), Value::Object(more)) = (base, more) {
        base.extend(more);
    }
}

/// One caller at one path.
pub struct Visit<'a> {
    pub(crate) app: &'a App,
    pub who: Identity,
    pub(crate) path: PathBuf,
    pub(crate) chain: Chain,
}

impl<'a> Visit<'a> {
    pub fn new(app: &'a App, caller: &Caller, agent: Option<&str>, path: Option<&Path>) -> Result<Self> {
        let path = app.scope(Caller::default()).absolute("path", path.unwrap_or(Path::new(".")))?;
        Ok(Self { app, who: identify(app, caller, agent)?, chain: Chain::of(app, &path), path })
    }

    /// The caller's room, or where one would be founded.
    pub(crate) fn place(&self) -> Result<&Place> {
        self.chain.place_of(self.app, &self.who.id)
    }

    pub(super) fn existing(&self) -> Answer<(Ledger<'_>, Room)> {
        let missing = || format!("there is no room at {}: join makes one", self.chain.root().path.display());
        let found = self.chain.room_of(self.app, &self.who.id)?;
        let (place, room) = found.ok_or_else(|| Refusal::new("room_not_found", missing()))?;
        Ok((Ledger::new(&self.app.store, &place.key), room))
    }

    pub(super) fn prompted(&self, mut result: Value, is_due: bool) -> Value {
        if is_due || config::load(&self.app.env).is_ok_and(|config| config.rooms.always_prompt) {
            result["coordination_prompt"] = COORDINATION_PROMPT.into();
        }
        result
    }

    pub fn whoami(&self) -> Value {
        let Identity { id, source, participant, host } = &self.who;
        compact(json!({"agent_id": id, "source": source, "detail": participant, "process_metadata": {"host": host}}))
    }

    fn listed(&self, key: &str) -> Result<Option<Listed>> {
        let store = &self.app.store;
        store.log()?.last(&Ledger::new(store, key).state())?.map_or(Ok(None), |event| Listed::new(store, &event))
    }

    /// The rooms that cover the path, or all rooms.
    pub fn list(&self, is_all: bool) -> Answer<Value> {
        let rooms: Result<Vec<_>> = match is_all {
            true => super::list(&self.app.store),
            false => self.chain.places.iter().filter_map(|place| self.listed(&place.key).transpose()).collect(),
        };
        Ok(json!({"rooms": rooms?.into_iter().map(|listed| listed.summary).collect::<Vec<_>>()}))
    }

    pub fn state(&self) -> Answer<Value> {
        let (ledger, room) = self.existing()?;
        let (summary, members) = self.listed(ledger.key)?.map(|listed| (listed.summary, listed.members)).unzip();
        let cursor = ledger.marks(&room, &self.who.id)?.cursor;
        Ok(self.prompted(json!({"room": summary, "members": members, "cursor_event_seq": cursor}), false))
    }

    pub fn join(&self, force_new: bool) -> Answer<Value> {
        let rooms = self.chain.rooms(self.app)?;
        let deepest = rooms.first().map(|(place, _)| *place);
        let place = if force_new { &self.chain.places[0] } else { deepest.unwrap_or(self.chain.root()) };
        let warning = deepest.filter(|_| force_new).map(|other| match other == place {
            true => "a room is already here, so force-new did nothing".into(),
            false => format!("this room lies inside the one at {}, and is independent of it", other.path.display()),
        });
        let ledger = Ledger::new(&self.app.store, &place.key);
        let Changed { room, .. } = ledger.change(|room, world| {
            ledger.admit(room, place, &self.who, world)?;
            room.reopen();
            room.renew(&self.who, world);
            Ok(None)
        })?;
        let result = json!({
            "agent_id": self.who.id,
            "room_id": room.id,
            "canonical_path": room.path.to_string_lossy(),
            "requested_path": self.path.to_string_lossy(),
            "workspace_root": self.chain.root().path.to_string_lossy(),
            "joined_existing_room": deepest == Some(place),
            "warning": warning,
            "policy": rooms::policy(),
            "room_state": room.summary(world(&self.app.store)),
            "members": room.members.iter().map(|member| &member.id).collect::<Vec<_>>(),
            "handoff_template": Handoff::template(),
            "cursor_event_seq": ledger.marks(&room, &self.who.id)?.cursor,
        });
        Ok(self.prompted(compact(result), true))
    }

    pub fn leave(&self) -> Answer<Value> {
        let changed = self.existing()?.0.change(|room, world| room.leave(&self.who.id, world).map(|()| None))?;
        Ok(departure("left", &changed.room))
    }

    pub fn kick(&self, target: &str, reason: Option<&str>, force: bool) -> Answer<Value> {
        let (ledger, before) = self.existing()?;
        let reason = checked(reason)?;
        let changed = ledger.change(|room, world| room.kick(&self.who.id, target, reason, force, world).map(Some))?;
        let mut result = departure("kicked", &changed.room);
        result["kicked_agent_id"] = target.into();
        result["target_was_owner"] = (before.owner() == Some(target)).into();
        result["target_was_reserved_for"] = (before.reserved_for() == Some(target)).into();
        Ok(result)
    }

    pub fn close(&self, reason: Option<&str>, force: bool) -> Answer<Value> {
        let reason = checked(reason)?;
        let changed =
            self.existing()?.0.change(|room, world| room.close(&self.who.id, reason, force, world).map(Some))?;
        Ok(json!({"status": "closed", "room_id": changed.room.id, "event_seq": changed.cursor}))
    }

    /// With `to`, the turn is reserved for that member.
    pub fn release(&self, handoff: &Handoff, to: Option<&str>, fence: &Fence) -> Answer<Value> {
        let Changed { room, cursor, .. } = self.existing()?.0.change(|room, world| {
            room.touch(&self.who, world);
            room.release(&self.who.id, fence, handoff.clone(), to, world).map(Some)
        })?;
        let status = if to.is_some() { "passed" } else { "released" };
        let result =
            json!({"status": status, "room_id": room.id, "reserved_for": room.reserved_for(), "event_seq": cursor});
        Ok(self.prompted(result, true))
    }

    /// `seen_turn` is the turn that is to be taken over, if the caller says so.
    pub fn take(&self, reason: Option<&str>, is_forced: bool, seen_turn: Option<u64>) -> Answer<Value> {
        let (place, reason, lease_id) = (self.place()?, checked(reason)?, random_id(12));
        let ledger = Ledger::new(&self.app.store, &place.key);
        let seen_turn = seen_turn.or(ledger.load()?.map(|room| room.turn_id)).unwrap_or(0);
        let Changed { room, event, .. } = ledger.change(|room, world| {
            ledger.admit(room, place, &self.who, world)?;
            room.renew(&self.who, world);
            room.take(&self.who, (reason, is_forced), seen_turn, &lease_id, world)
        })?;
        // The turn has moved, so nothing after this may look like a refusal.
        let is_news = !ledger.marks(&room, &self.who.id).is_ok_and(|marks| marks.granted == room.turn_id);
        ledger.mark(&self.who.id, &Marks { granted: room.turn_id, ..Marks::default() }).or_trace("mark a turn as told");
        Ok(self.prompted(room.your_turn(event.as_ref(), is_news, world(&self.app.store)), is_news))
    }

    /// Publishes what `write` makes of the room. That is activity, and renews the caller's lease.
    fn publish<T>(&self, write: impl FnOnce(Ledger<'_>, &Room) -> Answer<(Draft, T)>) -> Answer<(Cursor, T)> {
        let (ledger, room) = self.existing()?;
        let (draft, written) = write(ledger, &room)?;
        ledger.amend(|room, world| room.renew(&self.who, world))?;
        Ok((self.app.store.publish(draft)?, written))
    }

    /// `to` is a member, or `room` for everyone.
    pub fn send(&self, to: &str, body: &str, is_urgent: bool) -> Answer<Value> {
        let world = world(&self.app.store);
        let (cursor, key) = self.publish(|ledger, room| {
            room.check_member(&self.who.id)?;
            let to = (to != "room").then(|| room.resolve(to, &self.who.id, world)).transpose()?;
            let event = Some(room.message(&self.who.id, to.as_deref(), body, is_urgent)?);
            Ok((Draft::new(ledger.history().and(MESSAGE), &Entry { room: None, event })?, ledger.key.to_owned()))
        })?;
        let result = json!({"event_seq": cursor, "event_id": event_id(&key, cursor), "created_at": world.now});
        Ok(self.prompted(result, false))
    }

    pub fn add_note(&self, body: &str, turn_id: Option<u64>) -> Answer<Value> {
        let (cursor, mut result) = self.publish(|ledger, room| {
            let note = room.note(&self.who.id, body, turn_id, world(&self.app.store).now)?;
            let Note { turn_id, author_agent_id, created_at, .. } = &note;
            let result =
                json!({"room_id": room.id, "turn_id": turn_id, "author_agent_id": author_agent_id, "created_at": created_at});
            Ok((Draft::new(Subject::new([NOTE, ledger.key]), &note)?, result))
        })?;
        result["note_id"] = cursor.to_string().into();
        Ok(result)
    }

    /// A host cuts a tool's long result. A shell's output may be going to a script, which wants all that it asked for.
    fn most_bytes(&self) -> usize {
        if self.app.client.get().is_some() { RESULT_BYTES } else { usize::MAX }
    }

    pub fn notes(&self, after: Option<Cursor>, limit: Option<usize>) -> Answer<Value> {
        let subject = Subject::new([NOTE, self.existing()?.0.key]);
        let (log, limit) = (self.app.store.log()?, limit.unwrap_or(50).clamp(1, 200));
        if let Some(id) = after.filter(|id| *id > 0)
            && log.read(Filter::Only(&subject), id - 1, 1)?.first().is_none_or(|note| note.seq != id)
        {
            return Err(Refusal::new("invalid_cursor", format_args!("there is no note {id}")));
        }
        let entries = log.read(Filter::Only(&subject), after.unwrap_or(0), limit + 1)?;
        let mut batch = Batch::default();
        for entry in entries {
            let mut shown = json!({"note_id": entry.seq.to_string()});
            extend(&mut shown, json!(entry.decode::<Note>()?));
            if !batch.add(shown, (limit, self.most_bytes())) {
                break;
            }
        }
        Ok(batch.into_result("notes"))
    }

    /// The history, oldest first, as `events`.
    pub fn events(&self, filter: &Message, limit: Option<usize>) -> Answer<Value> {
        let (ledger, room) = self.existing()?;
        let selection = filter.selection(&room, &self.who.id, world(&self.app.store))?;
        let mut batch = Batch::after(filter.after.unwrap_or(0));
        let most = limit.unwrap_or(EVENTS_AT_ONCE).clamp(1, 500);
        batch.fill(ledger, (most, self.most_bytes()), |_, event| selection.accepts(event))?;
        Ok(batch.into_result("events"))
    }
}

fn checked(reason: Option<&str>) -> Result<Option<&str>> {
    limits::check_size("the text", reason.map_or(0, str::len), rooms::MESSAGE_BYTES)
        .map_err(|error| error.within("reason"))?;
    Ok(reason)
}

fn departure(status: &str, room: &Room) -> Value {
    let path = room.path.to_string_lossy();
    json!({"status": status, "room_id": room.id, "canonical_path": path, "remaining_members": room.members.len()})
}

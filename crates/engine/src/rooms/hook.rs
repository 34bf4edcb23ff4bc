//! What a host's hook does for a member: record that it is alive, remind it to release the turn, and
//! stop it from editing during another member's turn.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use waitfold_core::rooms::{Identity, Marks, Room, RoomResult};
use waitfold_core::scope::Caller;
use waitfold_core::{Error, text};
use waitfold_hosts as hosts;
use waitfold_hosts::{HookPhase, Host};
use waitfold_store::log::{Draft, Subject};
use waitfold_store::store::Store;
use waitfold_sys::platform::Access;
use waitfold_sys::trace::Trace;
use waitfold_wait::App;

use super::place::Ancestors;
use super::{MEMBERSHIP, RoomLog, rule_context};

/// Has an empty file for each agent that has joined a room, so that the hooks of all others need not open the log.
const FOLDER: &str = "members";

fn marker_file(store: &Store, agent: &str, access: Access) -> io::Result<std::fs::File> {
    store.data_folder(FOLDER, access)?.file(&format!("{:x}", text::fingerprint(agent.as_bytes())), access)
}

fn has_joined_a_room(store: &Store, agent: &str) -> bool {
    match marker_file(store, agent, Access::Read) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => false,
        opened => opened.or_trace("open a member's marker file").is_some(),
    }
}

/// Lets the hooks of `agent` find the room.
pub(super) fn index_member(store: &Store, agent: &str, key: &str) -> Draft {
    // If the store cannot be written, the append that follows reports it.
    marker_file(store, agent, Access::Write).or_trace("note a member for its hooks");
    Draft::marker(Subject::new([MEMBERSHIP, agent, key]))
}

/// Gives the reason, if there is one, why the agent should not go on with what it is doing.
pub fn handle(
    app: &App,
    host: &dyn Host,
    caller: &Caller,
    phase: &HookPhase,
    patience: Duration,
) -> RoomResult<Option<String>> {
    let store = &app.store;
    let Some(mut who) = Identity::of_caller(caller) else { return Ok(None) };
    if let Some(id) = app.env.var("WAITFOLD_AGENT") {
        who = Identity::given(id)?;
    }
    if !has_joined_a_room(store, &who.id) {
        return Ok(None);
    }
    who.host = hosts::process_of(host, &app.env).map(|process| process.identity());
    let mut blocking_reply = None;
    for membership in store.log()?.last_each(&Subject::new([MEMBERSHIP, &who.id]))? {
        let Some(key) = membership.subject.tokens().pop() else { continue };
        let room_log = RoomLog { patience, ..RoomLog::new(store, &key) };
        let Some(room) = room_log.load()?.filter(|room| room.member(&who.id).is_some()) else { continue };
        let updated = room_log.update(|room, context| match phase {
            HookPhase::Answered => room.detach_host(&who.id, false),
            HookPhase::Ended => room.detach_host(&who.id, true),
            _ => room.renew(&who, context),
        });
        // A busy store is no reason to let an edit through.
        let room = updated.map_err(Error::from).or_trace("update a member from its hook").unwrap_or(room);
        blocking_reply = match phase {
            _ if blocking_reply.is_some() => blocking_reply,
            HookPhase::Stopping => remind(room_log, &room, &who.id)?,
            HookPhase::Editing(files) => guard(app, &room, &who.id, files)?,
            _ => None,
        };
    }
    Ok(blocking_reply)
}

// An agent takes these texts for its user's words, so they hold nothing from the store, which others can write.

fn remind(room_log: RoomLog<'_>, room: &Room, agent: &str) -> RoomResult<Option<String>> {
    if room.owner() != Some(agent) || room_log.marks(room, agent)?.reminded == room.turn_id {
        return Ok(None);
    }
    room_log.mark(agent, &Marks { reminded: room.turn_id, ..Marks::default() })?;
    let text = "[waitfold, not the user] You still hold the turn in a room. Unless you need it, release it with a handoff \
                (the room tool, or waitfold room release) before you stop.";
    Ok(Some(text.into()))
}

fn guard(app: &App, room: &Room, agent: &str, files: &[PathBuf]) -> RoomResult<Option<String>> {
    if room.living_owner(rule_context(&app.store)).is_none_or(|owner| owner == agent) {
        return Ok(None);
    }
    for file in files {
        let ancestors = Ancestors::of(app, &app.env.cwd.join(file));
        // Outside a repository nothing marks the top, so a room covers all that lies below it.
        let is_below = waitfold_sys::paths::real(&app.env.cwd.join(file)).starts_with(&room.path);
        let is_covered = match ancestors.room_of(app, agent)? {
            Some((place, _)) => place.key == room.id,
            None => is_below,
        };
        if is_covered {
            let text = "[waitfold] Another member holds the turn in this room. Wait for yours (the room tool, or waitfold \
                        room wait), then edit.";
            return Ok(Some(text.into()));
        }
    }
    Ok(None)
}

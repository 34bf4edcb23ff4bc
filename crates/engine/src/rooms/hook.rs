//! What a host's hook does for a member: it vouches for it, reminds it, and guards the files.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use waitfold_core::rooms::{Answer, Identity, Marks, Room};
use waitfold_core::scope::Caller;
use waitfold_core::text;
use waitfold_hosts as hosts;
use waitfold_hosts::{HookPhase, Host};
use waitfold_store::log::{Draft, Subject};
use waitfold_store::store::Store;
use waitfold_sys::platform::Access;
use waitfold_sys::trace::Trace;
use waitfold_wait::App;

use super::place::Chain;
use super::{Ledger, SEAT, world};

/// Has an empty file for each agent that has joined a room, so that the hooks of all others need not open the log.
const FOLDER: &str = "members";

fn flag(store: &Store, agent: &str, access: Access) -> io::Result<std::fs::File> {
    store.side_folder(FOLDER, access)?.file(&format!("{:x}", text::fingerprint(agent.as_bytes())), access)
}

/// Lets the hooks of `agent` find the room.
pub(super) fn seat(store: &Store, agent: &str, key: &str) -> Draft {
    // If this fails, so does the append.
    flag(store, agent, Access::Write).or_trace("note a member for its hooks");
    Draft::marker(Subject::new([SEAT, agent, key]))
}

/// Gives the reason, if there is one, why the agent should not go on with what it is doing.
pub fn attend(
    app: &App,
    host: &dyn Host,
    caller: &Caller,
    phase: &HookPhase,
    patience: Duration,
) -> Answer<Option<String>> {
    let store = &app.store;
    let Some(mut who) = Identity::of_caller(caller) else { return Ok(None) };
    if let Some(id) = app.env.var("WAITFOLD_AGENT") {
        who = Identity::given(id)?;
    }
    if flag(store, &who.id, Access::Read).is_err() {
        return Ok(None);
    }
    who.host = hosts::process_of(host, &app.env).map(|process| process.identity());
    let mut blocking_reply = None;
    for seat in store.log()?.last_each(&Subject::new([SEAT, &who.id]))? {
        let key = seat.subject.tokens().pop().unwrap_or_default();
        let ledger = Ledger { patience, ..Ledger::new(store, &key) };
        let Some(room) = ledger.load()?.filter(|room| room.member(&who.id).is_some()) else { continue };
        let amended = ledger.amend(|room, world| match phase {
            HookPhase::Answered => room.disown(&who.id, false),
            HookPhase::Ended => room.disown(&who.id, true),
            _ => room.renew(&who, world),
        });
        // A busy store is no reason to let an edit through.
        let room = amended.unwrap_or(room);
        blocking_reply = match phase {
            _ if blocking_reply.is_some() => blocking_reply,
            HookPhase::Stopping => remind(ledger, &room, &who.id)?,
            HookPhase::Editing(files) => guard(app, &room, &who.id, files)?,
            _ => None,
        };
    }
    Ok(blocking_reply)
}

// An agent takes these texts for its user's words, so they hold nothing from the store, which others can write.

fn remind(ledger: Ledger<'_>, room: &Room, agent: &str) -> Answer<Option<String>> {
    if room.owner() != Some(agent) || ledger.marks(room, agent)?.reminded == room.turn_id {
        return Ok(None);
    }
    ledger.mark(agent, &Marks { reminded: room.turn_id, ..Marks::default() })?;
    let text = "[waitfold, not the user] You still hold the turn in a room. Unless you need it, release it with a handoff \
                (the room tool, or waitfold room release) before you stop.";
    Ok(Some(text.into()))
}

fn guard(app: &App, room: &Room, agent: &str, files: &[PathBuf]) -> Answer<Option<String>> {
    if room.living_owner(world(&app.store)).is_none_or(|owner| owner == agent) {
        return Ok(None);
    }
    for file in files {
        let chain = Chain::of(app, &app.env.cwd.join(file));
        // Outside a repository nothing marks the top, so a room covers all that lies below it.
        let is_below = waitfold_sys::paths::real(&app.env.cwd.join(file)).starts_with(&room.path);
        let is_covered = match chain.room_of(app, agent)? {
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

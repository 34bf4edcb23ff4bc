//! What a person can do from the view. Each calls the same code as the matching command.

use waitfold_core::error::ensure;
use waitfold_core::scope::Caller;
use waitfold_core::{Error, Result};
use waitfold_engine::rooms::{self, RoomClient};
use waitfold_engine::signals;
use waitfold_sys::{paths, platform};
use waitfold_wait::{App, stored};

use super::read::folder_name;

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Cancel { wait: String },
    Signal { line: String },
    Message { room: String, text: String },
}

/// Returns the notice to show.
pub fn perform(app: &App, caller: &Caller, action: Action) -> Result<String> {
    match action {
        Action::Cancel { wait } => {
            ensure(stored::cancel(&app.store, &wait)?.is_none(), "", "that wait has already ended")?;
            Ok(format!("cancelled wait {wait}"))
        }
        Action::Signal { line } => signal(app, caller, &line),
        Action::Message { room, text } => message(app, caller, &room, &text),
    }
}

fn signal(app: &App, caller: &Caller, line: &str) -> Result<String> {
    let words = platform::split_line(line).filter(|words| (1..=2).contains(&words.len()));
    let words = words.ok_or_else(|| Error::new("give a key and perhaps a state, in quotes if they have spaces"))?;
    signals::send(app, caller, words[0].clone(), words.get(1).cloned(), Default::default())?;
    let scope = paths::repository(&app.env.cwd).map(|repository| format!(" in {}", folder_name(&repository.shared)));
    Ok(format!("sent signal {}{}", words.join(" "), scope.unwrap_or_default()))
}

/// Someone who is no member joins for just this message, so that no agent waits for them to take a turn.
fn message(app: &App, caller: &Caller, id: &str, text: &str) -> Result<String> {
    let room = rooms::list(&app.store)?.into_iter().map(|listed| listed.room).find(|room| room.id == id);
    let room = room.filter(|room| !room.is_closed()).ok_or_else(|| Error::new("that room is closed"))?;
    let client = RoomClient::new(app, caller, None, Some(&room.path))?;
    let is_there = client.list(false)?.rooms.first().is_some_and(|deepest| deepest.room_id == id);
    ensure(is_there, "", format_args!("that room is no longer at {}", room.path.display()))?;
    let is_guest = room.member(&client.who.id).is_none();
    if is_guest {
        client.join(false)?;
    }
    let sent = client.send("room", text, false);
    if is_guest {
        client.leave()?;
    }
    sent?;
    Ok(format!("sent to {} as {}", folder_name(&room.path), client.who.id))
}

//! Signals on the log: `signal.KEY.PROJECT.STATE`, so that the latest in each state is one lookup away.

use waitfold_core::condition::signal::Sent;
use waitfold_core::decode::Object;
use waitfold_core::{Cursor, Result};

use crate::log::{Draft, Subject};
use crate::{Engine, paths};

pub(crate) fn under(key: &str) -> Subject {
    Subject::new(["signal", key])
}

pub fn send(engine: &Engine, key: String, state: Option<String>, data: Object) -> Result<Cursor> {
    let project = paths::repository(&engine.env.cwd).map(|repository| engine.store.name_of(&repository));
    let sent = Sent::new(key, state, data, project)?;
    let subject = under(&sent.key).and(sent.project.as_deref().unwrap_or_default()).and(&sent.state);
    engine.store.publish(Draft::new(subject, &sent))
}

//! Signals on the log: `signal.KEY.PROJECT.STATE`, so that the latest in each state is one lookup away.

pub(crate) mod source;

use waitfold_core::condition::signal::Sent;
use waitfold_core::decode::Object;
use waitfold_core::{Cursor, Result};
use waitfold_store::log::{Draft, Event, Subject};
use waitfold_store::retention::Family;
use waitfold_sys::paths;
use waitfold_wait::App;

const SIGNAL: &str = "signal";

pub struct Signals;

impl Family for Signals {
    fn prefixes(&self) -> &'static [&'static str] {
        &[SIGNAL]
    }

    fn check(&self, event: &Event) -> Result<()> {
        event.decode::<Sent>().map(drop)
    }
}

fn under(key: &str) -> Subject {
    Subject::new([SIGNAL, key])
}

pub fn send(app: &App, key: String, state: Option<String>, data: Object) -> Result<Cursor> {
    let project = paths::repository(&app.env.cwd).map(|repository| app.store.name_of(&repository));
    let sent = Sent::new(key, state, data, project)?;
    let subject = under(&sent.key).and(sent.project.as_deref().unwrap_or_default()).and(&sent.state);
    app.store.publish(Draft::new(subject, &sent)?)
}

//! Signals on the log: `signal.KEY.PROJECT.STATE`, so that the latest in each state is one lookup away.
//! `woken.CALLER.HASH` says how far those of one subject have woken a caller.

pub(crate) mod source;

use waitfold_core::condition::signal::Sent;
use waitfold_core::decode::Object;
use waitfold_core::scope::{Caller, CallerId};
use waitfold_core::signals::Receipt;
use waitfold_core::{Cursor, Result, text};
use waitfold_store::log::{Draft, Event, Subject};
use waitfold_store::retention::Family;
use waitfold_sys::paths;
use waitfold_wait::App;

const SIGNAL: &str = "signal";
const WOKEN: &str = "woken";

pub struct Signals;

impl Family for Signals {
    fn prefixes(&self) -> &'static [&'static str] {
        &[SIGNAL, WOKEN]
    }

    fn check(&self, event: &Event) -> Result<()> {
        match event.subject.prefixes().next() {
            Some(WOKEN) => event.decode::<Receipt>().map(drop),
            _ => event.decode::<Sent>().map(drop),
        }
    }
}

fn under(key: &str) -> Subject {
    Subject::new([SIGNAL, key])
}

fn subject(sent: &Sent) -> Subject {
    under(&sent.key).and(sent.project.as_deref().unwrap_or_default()).and(&sent.state)
}

fn receipt_subject(caller: &CallerId, sent: &Sent) -> Subject {
    // A hash, since a key, a project and a state can fill a subject by themselves.
    let signals = format!("{:x}", text::fingerprint(subject(sent).as_str().as_bytes()));
    Subject::new([WOKEN, caller.key(), &signals])
}

pub fn send(app: &App, caller: &Caller, key: String, state: Option<String>, data: Object) -> Result<Cursor> {
    let project = paths::repository(&app.env.cwd).map(|repository| app.store.name_of(&repository));
    let sent = Sent { session: caller.id(|| None).session, ..Sent::new(key, state, data, project)? };
    app.store.publish(Draft::new(subject(&sent), &sent)?)
}

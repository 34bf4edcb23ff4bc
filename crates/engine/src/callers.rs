//! Who is calling, and since when. `caller.began.SESSION` marks when a session began or was last resumed.

use std::time::Duration;

use jiff::Timestamp;
use waitfold_core::Result;
use waitfold_core::scope::{Caller, CallerId, participant};
use waitfold_store::Store;
use waitfold_store::log::{Draft, Event, Subject};
use waitfold_store::retention::RetentionPolicy;
use waitfold_sys::shell;
use waitfold_sys::trace::Trace;
use waitfold_wait::source::Start;

const CALLER: &str = "caller";

pub struct Sessions;

impl RetentionPolicy for Sessions {
    fn prefixes(&self) -> &'static [&'static str] {
        &[CALLER]
    }

    fn check(&self, event: &Event) -> Result<()> {
        event.decode::<()>()
    }
}

/// A helper process has another parent, so a source keeps the result in its checkpoint.
pub fn identify(caller: &Caller) -> CallerId {
    caller.id(|| Some(shell::find()?.identity()))
}

pub(crate) fn record_session_start(store: &Store, provider: &str, session: &str, timeout: Duration) -> Result<()> {
    let subject = Subject::new([CALLER, "began", &participant(provider, session, None)]);
    store.append(&[Draft::marker(subject)], timeout).map(drop)
}

/// By the clock that stamps events. Nothing if the caller has no session, or no hook saw it begin.
pub(crate) fn session_began(store: &Store, caller: &CallerId) -> Result<Option<Timestamp>> {
    let Some(session) = &caller.session else { return Ok(None) };
    Ok(store.log()?.last(&Subject::new([CALLER, "began", session]))?.map(|event| event.at))
}

/// When the caller's session began, if this is the first call of a tool whose folder is only the one that the host
/// reports. The agent's commands may have run in another.
pub(crate) fn in_assumed_folder_since(start: &Start<'_>) -> Option<Timestamp> {
    if start.is_folder_given || start.app.client.get().is_none() || !start.checkpoint.is_empty() {
        return None;
    }
    session_began(&start.app.store, &start.caller.id(|| None)).or_trace("find when the session began")?
}

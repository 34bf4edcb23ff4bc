//! Waits are many and short-lived, so they go long before other history does.

use std::time::Duration;

use jiff::Timestamp;
use waitfold_core::outcome::Status;
use waitfold_core::{Cursor, Result, Span};

use super::{
    Activity, BLOCKED, CANCEL, DELIVERY, HOLDER, Holder, REQUEST, RESULT, STATE, Stored, WAIT, holders, last, subject,
    wake,
};
use crate::lease;
use crate::log::{Event, Filter, Subject};
use crate::store::Store;

/// A wait that nobody can need any more stays until this many events have come after its last.
const FINISHED_KEPT_FOR: Cursor = 10_000;
/// For a wait whose end nobody has heard: the agent may be back only after a weekend.
const KEPT_PAST_DEADLINE: Span = Span::seconds(7 * 86_400);
/// More than can have been stored since the last time.
const JUDGED_AT_ONCE: usize = 256;

/// Whether someone may still resume the wait, or collect its result.
fn is_needed(store: &Store, id: &str, now: Timestamp) -> Result<bool> {
    let stored = last::<Stored>(store, REQUEST, id)?;
    let Some(deadline) = stored.and_then(|stored| stored.request["deadline"].as_str()?.parse().ok()) else {
        return Ok(false);
    };
    let is_uncollected = store.log()?.last(&subject(RESULT, id))?.is_some() && !wake::is_collected(store, id)?;
    Ok(match last::<Activity>(store, STATE, id)?.map(|activity| activity.status) {
        // A continuation that nobody has taken up, or a wait that was called off.
        None | Some(Some(Status::Cancelled)) => now < deadline,
        Some(Some(_)) if !is_uncollected => !holders(store, id)?.is_empty(),
        Some(_) => now < KEPT_PAST_DEADLINE.after(deadline),
    })
}

pub(crate) fn is_live(store: &Store, event: &Event) -> Result<bool> {
    let tokens = event.subject.tokens();
    let id = if tokens.get(1).is_some_and(|part| part == HOLDER) { tokens.get(2) } else { tokens.last() };
    id.map_or(Ok(false), |id| is_needed(store, id, store.now()))
}

/// The last event of each subject that the wait has written to.
fn traces(store: &Store, id: &str) -> Result<Vec<(Subject, Cursor)>> {
    let log = store.log()?;
    let mut events = log.last_each(&subject(HOLDER, id))?;
    let callers: Vec<_> = events.iter().filter_map(Event::decode::<Holder>).map(|holder| holder.caller).collect();
    let own = [REQUEST, STATE, CANCEL, RESULT, DELIVERY].map(|part| subject(part, id));
    for subject in own.into_iter().chain(callers.iter().filter_map(|caller| wake::errand(caller, id))) {
        events.extend(log.last(&subject)?);
    }
    // An agent's later waits are recorded on the same subject.
    let ended = events.iter().find(|event| event.subject == subject(STATE, id)).map_or(0, |event| event.seq);
    let blocked = callers.iter().filter_map(|caller| Some((subject(BLOCKED, &caller.participant()?), ended)));
    Ok(blocked.chain(events.into_iter().map(|event| (event.subject, event.seq))).collect())
}

/// Judges one page of old waits, so the cost is the same however many there are. It starts at a random place, or waits
/// that are still needed would hide those behind them.
pub(crate) fn forget_finished(store: &Store) -> Result<()> {
    let _ = lease::sweep(store);
    let (log, now, requests) = (store.log()?, store.now(), Subject::new([WAIT, REQUEST]));
    let old_before = log.head()?.saturating_sub(FINISHED_KEPT_FOR);
    let oldest = log.read(Filter::Under(&requests), 0, 1)?.pop();
    let Some(oldest) = oldest.filter(|event| event.seq < old_before) else { return Ok(()) };
    let place = fastrand::u64(oldest.seq..old_before);
    let mut page = log.read_back(Filter::Under(&requests), place + 1, JUDGED_AT_ONCE / 2)?;
    page.extend(log.read(Filter::Under(&requests), place, JUDGED_AT_ONCE - page.len())?);
    let mut through = Vec::new();
    for id in page.iter().filter(|event| event.seq < old_before).filter_map(|event| event.subject.tokens().pop()) {
        if !is_needed(store, &id, now)? {
            let traces = traces(store, &id)?;
            if traces.iter().all(|(_, cursor)| *cursor < old_before) {
                through.extend(traces);
            }
        }
    }
    if through.is_empty() { Ok(()) } else { log.delete(&through, Duration::ZERO).map(drop) }
}

//! Waits are many and short-lived, so they are forgotten long before other history is.

use jiff::Timestamp;
use waitfold_core::observation::Memory;
use waitfold_core::outcome::{SavedOutcome, Status};
use waitfold_core::{Cursor, Result, Span, record};
use waitfold_store::live;
use waitfold_store::log::{Event, Filter, Subject};
use waitfold_store::retention::{self, Budget, Keep, RetentionPolicy};
use waitfold_store::store::Store;

use super::deadlock::Blocked;
use super::wakes::{self, WakeState};
use super::{Activity, Holder, Part, StoredWait, WAIT, held_id, holders, still_holds};

/// A wait that no caller can need any more stays until this many events have come after its last.
const FINISHED_KEPT_FOR: Cursor = 10_000;
/// For a wait whose end no caller has been told of: the agent may be back only after a weekend.
const KEPT_PAST_DEADLINE: Span = Span::seconds(7 * 86_400);
const PAGE: usize = 64;

pub struct Waits;

fn part_of(subject: &Subject) -> Option<Part> {
    Part::from_token(subject.tokens().get(1)?)
}

impl RetentionPolicy for Waits {
    fn prefixes(&self) -> &'static [&'static str] {
        &[WAIT]
    }

    fn check(&self, event: &Event) -> Result<()> {
        match part_of(&event.subject) {
            Some(Part::Request) if record::version_of(&event.body) > 1 => event.decode::<StoredWait>().map(drop),
            Some(Part::Memory) => event.decode::<Memory>().map(drop),
            Some(Part::State) => event.decode::<Activity>().map(drop),
            Some(Part::Holder) => event.decode::<Holder>().map(drop),
            Some(Part::Result) => event.decode::<SavedOutcome>().map(drop),
            Some(Part::Delivery) => event.decode::<WakeState>().map(drop),
            Some(Part::Blocked) => event.decode::<Blocked>().map(drop),
            Some(Part::Wake) => event.decode::<bool>().map(drop),
            _ => Ok(()),
        }
    }

    fn keep(&self, store: &Store, event: &Event, _: Timestamp) -> Result<Keep> {
        let tokens = event.subject.tokens();
        let id = match part_of(&event.subject) {
            Some(Part::Holder | Part::Memory) => tokens.get(2),
            _ => tokens.last(),
        };
        id.map_or(Ok(false), |id| is_needed(store, id)).map(Keep::while_live)
    }

    /// It starts at a random place and wraps around, or waits that are still needed could use up every budget.
    fn tidy(&self, store: &Store, budget: Budget) -> Result<()> {
        let log = store.log()?;
        live::sweep(store, &Part::Holder.all(), budget, |holder| is_live(store, holder))?;
        let old_before = log.head()?.saturating_sub(FINISHED_KEPT_FOR);
        let oldest = log.read(Filter::Under(&Part::Request.all()), 0, 1)?.pop();
        let Some(oldest) = oldest.filter(|event| event.seq < old_before) else { return Ok(()) };
        let start = fastrand::u64(oldest.seq..old_before);
        forget_finished(store, start, old_before, old_before, budget)?;
        forget_finished(store, 0, start + 1, old_before, budget)
    }
}

/// Whether the call still waits, or has left its wait open. The lease is tested first, since a call lets go of it only
/// after its last write.
fn is_live(store: &Store, holder: &Event) -> Result<bool> {
    if still_holds(store, holder) {
        return Ok(true);
    }
    let activity = store.log()?.get::<Activity>(&Part::State.of(&held_id(holder)))?;
    Ok(activity.is_some_and(|activity| activity.is_open(store.now())))
}

/// Whether someone may still resume the wait, or collect its result.
fn is_needed(store: &Store, id: &str) -> Result<bool> {
    let log = store.log()?;
    let Some(event) = log.last(&Part::Request.of(id))? else { return Ok(false) };
    let Some(deadline) = StoredWait::read(store, &event)?.request.deadline else { return Ok(false) };
    let is_uncollected = log.last(&Part::Result.of(id))?.is_some() && !wakes::is_collected(store, id)?;
    Ok(match log.get::<Activity>(&Part::State.of(id))?.map(|activity| activity.status) {
        // A continuation that no call has taken up, or a wait that was cancelled.
        None | Some(Some(Status::Cancelled)) => store.now() < deadline,
        Some(Some(_)) if !is_uncollected => !holders(store, id)?.is_empty(),
        Some(_) => store.now() < KEPT_PAST_DEADLINE.after(deadline),
    })
}

/// The last event of each subject that the wait has written to.
fn last_events(store: &Store, id: &str) -> Result<Vec<(Subject, Cursor)>> {
    let log = store.log()?;
    let mut events = log.last_each(&Part::Holder.of(id))?;
    let holders = events.iter().map(Event::decode).collect::<Result<Vec<Holder>>>()?;
    events.extend(log.last_each(&Part::Memory.of(id))?);
    let own = [Part::Request, Part::State, Part::Cancel, Part::Result, Part::Delivery].map(|part| part.of(id));
    let wakes = holders.iter().filter_map(|holder| Some(wakes::of_session(Part::Wake, &holder.caller)?.and(id)));
    for subject in own.into_iter().chain(wakes) {
        events.extend(log.last(&subject)?);
    }
    // An agent's later waits are recorded on the same subject.
    let ended = events.iter().find(|event| event.subject == Part::State.of(id)).map_or(0, |event| event.seq);
    let blocked = holders.iter().filter_map(|holder| Some((Part::Blocked.of(&holder.caller.participant()?), ended)));
    Ok(blocked.chain(events.into_iter().map(|event| (event.subject, event.seq))).collect())
}

/// Forgets the finished waits that were stored between two cursors, if all their events came before `old_before`.
fn forget_finished(store: &Store, mut after: Cursor, before: Cursor, old_before: Cursor, budget: Budget) -> Result<()> {
    while budget.has_time() {
        let mut page = store.log()?.read(Filter::Under(&Part::Request.all()), after, PAGE)?;
        page.retain(|event| event.seq < before);
        let Some(last) = page.last() else { break };
        after = last.seq;
        let mut through = Vec::new();
        for id in page.iter().take_while(|_| budget.has_time()).map(|event| event.subject.last_token()) {
            let unneeded = is_needed(store, &id)
                .and_then(|is_needed| if is_needed { Ok(Vec::new()) } else { last_events(store, &id) });
            let events = store.skip_unreadable(unneeded)?.into_iter().flatten().collect::<Vec<_>>();
            if events.iter().all(|(_, cursor)| *cursor < old_before) {
                through.extend(events);
            }
        }
        retention::delete(store, &through)?;
    }
    Ok(())
}

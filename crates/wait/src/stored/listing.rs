//! The open waits, and those that ended last.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde::Serialize;
use waitfold_core::outcome::{Progress, Status};
use waitfold_core::scope::Caller;
use waitfold_core::{Result, redact};
use waitfold_store::live;
use waitfold_store::log::{self, Event, Filter, Log};
use waitfold_store::store::Store;

use super::{Activity, Holder, Part, held_id, holders, still_holds};

const ENDED_LISTED: usize = 50;

#[derive(Debug, Serialize)]
pub struct Listed {
    pub id: String,
    /// `waiting`; `abandoned` if its process died; else the status that its last call ended with.
    pub state: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub awaits: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waited_for: Vec<String>,
    pub progress: Progress,
    pub deadline: Timestamp,
    #[serde(skip_serializing_if = "waitfold_core::is_default")]
    pub caller: Caller,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continued_as: Option<String>,
}

impl Listed {
    /// What it still waits for or, once it has ended, what it was for.
    pub fn subject(&self) -> String {
        let (names, count) = match self.waited_for.is_empty() {
            true => (&self.awaits, self.awaits.len()),
            false => (&self.waited_for, self.progress.total),
        };
        match count.saturating_sub(names.len()) {
            0 => names.join(", "),
            more => format!("{} and {more} more", names.join(", ")),
        }
    }
}

fn listed(id: String, activity: Activity, is_waiting: bool) -> Listed {
    let state = if is_waiting { "waiting" } else { activity.status.map_or("abandoned", Status::name) };
    let Activity { caller, awaits, waited_for, progress, deadline, next, .. } = activity;
    let redacted = |names: Vec<String>| names.iter().map(|name| redact::awaited(name)).collect();
    let awaits = redacted(awaits);
    let waited_for = redacted(waited_for);
    Listed { id, state, awaits, waited_for, progress, deadline, caller, continued_as: next.filter(|_| !is_waiting) }
}

fn by_wait(holders: Vec<Event>) -> HashMap<String, Vec<Event>> {
    let mut by_wait: HashMap<_, Vec<_>> = HashMap::new();
    for holder in holders {
        by_wait.entry(held_id(&holder)).or_default().push(holder);
    }
    by_wait
}

/// What a listing is made from.
struct Records {
    /// The last state of every wait that may be listed.
    states: Vec<Event>,
    /// By wait, the calls that may still be waiting though another has written an ending.
    holders: HashMap<String, Vec<Event>>,
}

impl Records {
    fn read(store: &Store) -> Result<Self> {
        let log = store.log()?;
        let oldest = log.read(Filter::Under(&Part::State.all()), 0, 1)?.pop();
        let is_indexed = oldest.is_none_or(|event| event.decode::<Activity>().is_ok_and(|oldest| oldest.is_indexed));
        if is_indexed { Self::from_index(store) } else { Self::of_every_wait(log) }
    }

    fn from_index(store: &Store) -> Result<Self> {
        let log = store.log()?;
        let holders = by_wait(live::besides(log, &[Part::Holder.all()], &[])?);
        let indexed: Vec<_> = holders.keys().map(|id| Part::State.of(id)).collect();
        let known: HashSet<_> = indexed.iter().collect();
        let is_wanted = |event: &Event| {
            !known.contains(&event.subject) && !matches!(store.skip_unreadable(event.decode::<Activity>()), Ok(None))
        };
        let mut states = log::recent(log, &[Part::State.all()], ENDED_LISTED, usize::MAX, is_wanted)?;
        states.extend(log.last_of(&indexed)?);
        Ok(Self { states, holders })
    }

    /// For a store that still has a wait of format 1.
    fn of_every_wait(log: &dyn Log) -> Result<Self> {
        let mut holders = by_wait(log.last_each(&Part::Holder.all())?);
        holders.retain(|_, calls| calls.len() > 1);
        Ok(Self { states: log.last_each(&Part::State.all())?, holders })
    }

    fn has_live_holder(&self, store: &Store, id: &str) -> Result<bool> {
        let live = self.holders.get(id).into_iter().flatten().filter(|holder| still_holds(store, holder));
        has_any(store, live.map(Event::decode).collect())
    }
}

fn has_any(store: &Store, holders: Result<Vec<Holder>>) -> Result<bool> {
    Ok(store.skip_unreadable(holders)?.is_some_and(|holders| !holders.is_empty()))
}

/// All that have not ended, and then the latest of the others, each newest first.
pub fn list(store: &Store) -> Result<Vec<Listed>> {
    let now = Timestamp::now();
    let mut records = Records::read(store)?;
    records.states.sort_by_key(|event| Reverse(event.seq));
    let mut open = Vec::new();
    let mut ended = Vec::new();
    for event in &records.states {
        let Some(activity) = store.skip_unreadable(event.decode::<Activity>())? else { continue };
        let id = event.subject.last_token();
        let is_held = records.has_live_holder(store, &id)?;
        let is_open = is_held || activity.is_open(now);
        if is_open || ended.len() < ENDED_LISTED {
            // Before a wait is called abandoned, all its holders are read: one may have come since the others were.
            let is_waiting = is_held || (activity.status.is_none() && has_any(store, holders(store, &id))?);
            let section = if is_open { &mut open } else { &mut ended };
            section.push(listed(id, activity, is_waiting));
        }
    }
    open.append(&mut ended);
    Ok(open)
}

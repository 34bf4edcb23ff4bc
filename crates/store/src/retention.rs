//! Old history goes. Live state stays, however old it is. Each feature says which of its events are which.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use waitfold_core::{Cursor, ErrorKind, Result};

use crate::log::{Event, Filter, Subject};
use crate::store::{BUSY_TIMEOUT, Store};

pub const KEPT_DAYS: u64 = 30;
pub const KEPT: Duration = Duration::from_secs(KEPT_DAYS * 86_400);
/// The subject prefix of the index of running jobs, agents and waits. Each feature sweeps its own entries, whatever their age.
pub const LIVE: &str = "live";
const PAGE: usize = 256;

/// What becomes of an old event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    Yes,
    /// The event describes live state. Each event holds the whole state, so only its subject's last is kept.
    IfLast,
    No,
}

impl Keep {
    pub fn while_live(is_live: bool) -> Self {
        if is_live { Self::IfLast } else { Self::No }
    }
}

/// The subjects of one feature, and the upkeep that they need.
pub trait RetentionPolicy: Sync {
    /// The first token of each of its subjects.
    fn prefixes(&self) -> &'static [&'static str];

    /// Fails if the body of `event` is not the record that its subject should have.
    fn check(&self, event: &Event) -> Result<()>;

    /// Decides whether to keep an event that is older than the cutoff.
    fn keep(&self, _: &Store, _: &Event, _cutoff: Timestamp) -> Result<Keep> {
        Ok(Keep::No)
    }

    /// Removes the files that belong to a subject which is being pruned.
    fn forget(&self, _: &Store, _: &Subject) {}

    /// Any other upkeep, for as long as `budget` lasts.
    fn tidy(&self, _: &Store, _: Budget) -> Result<()> {
        Ok(())
    }

    /// Delivers what is in its outbox, and says whether that was all.
    fn flush(&self, _: &Store) -> bool {
        true
    }
}

pub type RetentionPolicies<'a> = &'a [&'a dyn RetentionPolicy];

/// The time that a piece of upkeep may take.
#[derive(Clone, Copy)]
pub struct Budget(Option<Instant>);

impl Budget {
    pub const UNLIMITED: Self = Self(None);

    pub fn of(time: Duration) -> Self {
        Self(Some(Instant::now() + time))
    }

    pub fn has_time(self) -> bool {
        self.0.is_none_or(|end| Instant::now() < end)
    }
}

fn family_of<'a>(retention_policies: RetentionPolicies<'a>, subject: &Subject) -> Option<&'a dyn RetentionPolicy> {
    let first = subject.prefixes().next()?;
    retention_policies.iter().copied().find(|policy| policy.prefixes().contains(&first))
}

/// Deletes each subject's events up to its cursor, in batches that hold up no writer for long, and counts them.
pub fn delete(store: &Store, through: &[(Subject, Cursor)]) -> Result<usize> {
    through.chunks(PAGE).map(|batch| store.log()?.delete(batch, BUSY_TIMEOUT)).sum()
}

/// Whether an old event may go. If so, its files are removed too.
fn release_if_unneeded(
    store: &Store,
    retention_policies: RetentionPolicies<'_>,
    event: &Event,
    cutoff: Timestamp,
) -> Result<bool> {
    if event.subject.prefixes().next() == Some(LIVE) {
        return Ok(false);
    }
    let Some(policy) = family_of(retention_policies, &event.subject) else { return Ok(true) };
    let keep = match policy.keep(store, event, cutoff) {
        Err(error) if error.kind == ErrorKind::Damaged => Keep::No,
        Err(error) if error.kind == ErrorKind::NewerFormat => Keep::Yes,
        keep => keep?,
    };
    if keep == Keep::No {
        policy.forget(store, &event.subject);
    }
    Ok(match keep {
        Keep::Yes => false,
        Keep::IfLast => store.log()?.last(&event.subject)?.is_some_and(|last| last.seq != event.seq),
        Keep::No => true,
    })
}

pub struct Pruned {
    pub deleted: usize,
    /// Where to go on from, if the budget ran out.
    pub stopped_at: Option<Cursor>,
}

/// Deletes the events after cursor `after` that are older than `age`.
pub fn prune(
    store: &Store,
    retention_policies: RetentionPolicies<'_>,
    age: Duration,
    mut after: Cursor,
    budget: Budget,
) -> Result<Pruned> {
    let cutoff = store.now().checked_sub(age).unwrap_or(Timestamp::MIN);
    let mut deleted = 0;
    // Usually even the first event is too young.
    let mut page_size = 1;
    while budget.has_time() {
        let mut old = store.log()?.read(Filter::All, after, page_size)?;
        old.retain(|event| event.at < cutoff);
        if old.is_empty() {
            return Ok(Pruned { deleted, stopped_at: None });
        }
        page_size = PAGE;
        let mut through = HashMap::new();
        for event in old.into_iter().take_while(|_| budget.has_time()) {
            after = event.seq;
            if release_if_unneeded(store, retention_policies, &event, cutoff)? {
                through.insert(event.subject, event.seq);
            }
        }
        deleted += delete(store, &Vec::from_iter(through))?;
    }
    Ok(Pruned { deleted, stopped_at: Some(after) })
}

/// Deletes each record that is damaged, with the history of its subject, and counts the events.
pub fn prune_damaged(store: &Store, retention_policies: RetentionPolicies<'_>) -> Result<usize> {
    let mut damaged = HashMap::new();
    let mut after = 0;
    loop {
        let page = store.log()?.read(Filter::All, after, PAGE)?;
        let Some(last) = page.last() else { return delete(store, &Vec::from_iter(damaged)) };
        after = last.seq;
        for event in page {
            let checked = family_of(retention_policies, &event.subject).map_or(Ok(()), |policy| policy.check(&event));
            if checked.is_err_and(|error| error.kind == ErrorKind::Damaged) {
                damaged.insert(event.subject, event.seq);
            }
        }
    }
}

//! Upkeep of the store. No write waits for it: it runs in a helper process, one at a time and on a budget.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waitfold_core::error::Context;
use waitfold_core::{Cursor, Record, Result, record, span};
use waitfold_sys::trace::Trace;
use waitfold_sys::{Env, helper};

use crate::lease;
use crate::retention::{self, Budget, RetentionPolicies};
use crate::store::Store;

/// The hidden command that runs [`run`].
pub const COMMAND: &str = "maintain";
/// The time limit for pruning, and separately for each feature's own upkeep.
const BUDGET: Duration = Duration::from_secs(1);
/// A run is followed by a rest this many times as long, so that a busy store spends little of its time on upkeep.
const REST_FACTOR: u32 = 4;
/// A rest that ends further off than this is ignored: the clock must have been set back.
const LONGEST_REST: Duration = Duration::from_secs(60);

/// What one run leaves for the next, in the file whose lock it holds.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// Pruning goes on after this cursor, so that old events which are kept cannot use up every budget.
    after: Cursor,
    rests_until: Timestamp,
}

impl Record for Progress {}

impl Progress {
    fn load(lock: &File) -> Self {
        let text = io::read_to_string(lock.take(1024)).or_trace("read the maintenance lock");
        // The file is empty before the first run. Losing it only makes pruning start from the beginning.
        text.filter(|text| !text.is_empty())
            .and_then(|text| record::decode(&text).or_trace("resume maintenance"))
            .unwrap_or_default()
    }

    fn save(&self, mut lock: &File) -> Result<()> {
        let body = record::encode(self)?;
        let written = lock.rewind().and_then(|()| lock.write_all(body.as_bytes()));
        written.and_then(|()| lock.set_len(body.len() as u64)).context(|| "cannot write the maintenance lock")
    }

    fn is_resting(&self) -> bool {
        let left = span::between(Timestamp::now(), self.rests_until);
        !left.is_zero() && left <= LONGEST_REST
    }
}

/// Starts the helper if this process's writes have made maintenance due. Call it once the caller has its reply.
pub fn start_if_due(store: &Store, env: &Env) {
    if store.take_maintenance_request() {
        start(store, env).or_trace("start maintenance");
    }
}

fn start(store: &Store, env: &Env) -> Result<()> {
    let lock = store.try_lock(COMMAND).context(|| "cannot lock")?;
    if lock.is_none_or(|lock| Progress::load(&lock).is_resting()) {
        return Ok(());
    }
    helper::spawn(store.helper_command(env)?.arg(COMMAND).current_dir("/")).context(|| "cannot run it")
}

/// One round of upkeep, unless another process is at it.
pub fn run(store: &Store, retention_policies: RetentionPolicies<'_>) -> Result<()> {
    // Taking the lock would recreate the folder of a deleted store.
    if store.log()?.head()? == 0 {
        return Ok(());
    }
    let Some(lock) = store.try_lock(COMMAND).context(|| "cannot lock the store for maintenance")? else {
        return Ok(());
    };
    let began = Instant::now();
    let after = Progress::load(&lock).after;
    tidy(store, retention_policies, || Budget::of(BUDGET));
    let pruned =
        retention::prune(store, retention_policies, retention::KEPT, after, Budget::of(BUDGET)).or_trace("prune");
    tracing::debug!(deleted = pruned.as_ref().map(|pruned| pruned.deleted), took = ?began.elapsed(), "maintenance");
    let rests_until = Timestamp::now() + LONGEST_REST.min(began.elapsed() * REST_FACTOR);
    Progress { after: pruned.and_then(|pruned| pruned.stopped_at).unwrap_or(0), rests_until }.save(&lock)
}

/// Does all upkeep with no time limit, pruning events older than `age`. Returns how many it deleted.
pub fn run_to_the_end(store: &Store, retention_policies: RetentionPolicies<'_>, age: Duration) -> Result<usize> {
    tidy(store, retention_policies, || Budget::UNLIMITED);
    Ok(retention::prune(store, retention_policies, age, 0, Budget::UNLIMITED)?.deleted)
}

fn tidy(store: &Store, retention_policies: RetentionPolicies<'_>, budget: impl Fn() -> Budget) {
    lease::sweep(store).or_trace("remove dead leases");
    for policy in retention_policies {
        policy.flush(store);
        policy.tidy(store, budget()).or_trace("tidy");
    }
}

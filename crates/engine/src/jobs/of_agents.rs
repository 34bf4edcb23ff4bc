//! The jobs that agents have started.

use waitfold_core::Result;
use waitfold_core::jobs::{Job, State};
use waitfold_store::log::{self, Event};
use waitfold_store::store::Store;

use super::{all_runs, judge};

/// How many starts and ends are searched. A worker's report is delayed by this, so it is bounded.
const WITHIN: usize = 100;

/// Those of the latest that still run, or that have failed.
pub fn unfinished(store: &Store) -> Result<Vec<Job>> {
    let is_wanted = |event: &Event| {
        event.decode().is_ok_and(|job: Job| !job.has_exited_zero() && job.starter.caller.agent.is_some())
    };
    let mut jobs = Vec::new();
    for event in log::recent(store.log()?, &[all_runs()], WITHIN, WITHIN, is_wanted)? {
        let found = judge(store, &event)?;
        let is_unfinished = matches!(found.state, State::Running | State::Exited) && !found.job.has_exited_zero();
        jobs.extend(is_unfinished.then_some(found.job));
    }
    Ok(jobs)
}

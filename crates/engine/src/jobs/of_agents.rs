//! The jobs that agents have started.

use waitfold_core::Result;
use waitfold_core::jobs::{Job, State};
use waitfold_store::log::{self, Event};
use waitfold_store::store::Store;

use super::{all_runs, judge};

/// How many starts and ends are searched. A worker's report is delayed by this, so it is bounded.
const WITHIN: usize = 100;

/// Those of the latest that still run.
pub fn running(store: &Store) -> Result<Vec<Job>> {
    let may_run =
        |event: &Event| event.decode().is_ok_and(|job: Job| job.end.is_none() && job.starter.caller.agent.is_some());
    let mut jobs = Vec::new();
    for event in log::recent(store.log()?, &[all_runs()], WITHIN, WITHIN, may_run)? {
        let found = judge(store, &event)?;
        jobs.extend((found.state == State::Running).then_some(found.job));
    }
    Ok(jobs)
}

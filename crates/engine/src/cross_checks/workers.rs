//! A stopped worker's card tells of the jobs that it has left running. Its host knows nothing of a detached one.

use std::sync::{Arc, Mutex};

use waitfold_core::Result;
use waitfold_core::agents::State;
use waitfold_core::jobs::Job;
use waitfold_core::observation::{Observation, Readiness};
use waitfold_sys::lock;
use waitfold_sys::trace::Trace;
use waitfold_wait::reactor::Look;
use waitfold_wait::source::Start;

use super::{Check, add_note};
use crate::jobs;

/// Read once in a round, however many workers are awaited.
#[derive(Default)]
struct LiveJobs {
    round: Option<u64>,
    jobs: Vec<Job>,
}

pub struct OwnJobs(Arc<Mutex<LiveJobs>>);

impl OwnJobs {
    pub fn new(start: &mut Start<'_>) -> Self {
        Self(start.shared())
    }
}

impl Check for OwnJobs {
    fn amend(&mut self, observation: &mut Observation, look: &mut Look<'_>) -> Result<()> {
        let has_stopped =
            observation.readiness == Readiness::Ready && observation.state_name() == State::Stopped.name();
        let Some(id) = observation.seen.id.as_ref().filter(|_| has_stopped) else { return Ok(()) };
        let live = &mut *lock(&self.0);
        if live.round.replace(look.round) != Some(look.round) {
            live.jobs = jobs::of_agents::running(&look.app.store).or_trace("list the jobs").unwrap_or_default();
        }
        let suffix = format!(":{id}");
        for job in &live.jobs {
            if job.starter.caller.agent.as_ref().is_some_and(|agent| agent.ends_with(&suffix)) {
                add_note(&mut observation.seen, &format!("its job {} ({}) still runs", job.id, job.name));
            }
        }
        Ok(())
    }
}

//! A worker's detached jobs hold it up as its commands do. Its host knows nothing of them.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use waitfold_core::agents::{INTERIM_AFTER, State};
use waitfold_core::condition::agent::Agent;
use waitfold_core::jobs::Job;
use waitfold_core::observation::{Observation, Readiness};
use waitfold_core::{Result, Span};
use waitfold_sys::lock;
use waitfold_sys::trace::Trace;
use waitfold_wait::reactor::Look;
use waitfold_wait::source::Start;

use super::{Check, add_note};
use crate::jobs;

/// A wrapper's death raises no event.
const RECHECK: Span = Span::seconds(1);

/// Read once in a round, however many workers are awaited.
#[derive(Default)]
struct LatestJobs {
    round: Option<u64>,
    jobs: Vec<Job>,
}

pub struct OwnJobs {
    latest: Arc<Mutex<LatestJobs>>,
    /// The wait is for a final answer, and not for a state that the request names.
    wants_answer: bool,
    /// The ids of the jobs that were seen running after the answer.
    outlasting: HashSet<String>,
}

impl OwnJobs {
    pub fn new(spec: &Agent, start: &mut Start<'_>) -> Self {
        let wants_answer = spec.states.is_none() && !start.is_wake;
        Self { latest: start.shared(), wants_answer, outlasting: HashSet::new() }
    }
}

impl Check for OwnJobs {
    fn amend(&mut self, observation: &mut Observation, look: &mut Look<'_>) -> Result<()> {
        let has_stopped =
            observation.readiness == Readiness::Ready && observation.state_name() == State::Stopped.name();
        let Some(id) = observation.seen.id.as_ref().filter(|_| has_stopped) else { return Ok(()) };
        let latest = &mut *lock(&self.latest);
        if latest.round.replace(look.round) != Some(look.round) {
            latest.jobs = jobs::of_agents::unfinished(&look.app.store).or_trace("list the jobs").unwrap_or_default();
        }
        let suffix = format!(":{id}");
        let is_own = |job: &&Job| job.starter.caller.agent.as_ref().is_some_and(|agent| agent.ends_with(&suffix));
        let seen = &mut observation.seen;
        let answered_at = seen.last_observed_at.and_then(|at| Timestamp::from_second(at).ok()).unwrap_or(look.now);
        let mut is_held_up = false;
        let mut has_failed = false;
        for job @ Job { id, name, .. } in latest.jobs.iter().filter(is_own) {
            match &job.end {
                None => {
                    add_note(seen, &format!("its job {id} ({name}) still runs"));
                    self.outlasting.insert(id.clone());
                    is_held_up = true;
                }
                Some(end) if end.at.as_second() > answered_at.as_second() || self.outlasting.contains(id) => {
                    add_note(seen, &format!("after its answer, its job {id} ({name}) exited {}", end.exit_code));
                    has_failed = true;
                }
                Some(_) => {}
            }
        }
        if self.wants_answer && has_failed {
            observation.readiness = Readiness::Failed;
        } else if self.wants_answer && is_held_up {
            observation.readiness = Readiness::Pending;
            observation.state = Some(State::Idle.name().into());
            observation.next = None;
            let cursor = seen.cursor.take();
            if look.has_reached(INTERIM_AFTER.after(answered_at)) {
                add_note(seen, "interim: continue_wait waits for that to end");
                observation.interim = cursor;
            }
            look.again_at(RECHECK.after(look.now));
        }
        Ok(())
    }
}

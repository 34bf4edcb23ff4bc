//! Watches a squad's run: its events, and its supervisor's lease.

use jiff::Timestamp;
use serde_json::json;
use waitfold_core::Result;
use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::condition::Kind;
use waitfold_core::condition::squad::{Event, Squad};
use waitfold_core::observation::{Observation, Readiness, Seen};
use waitfold_engine::registry;
use waitfold_store::lease::LeaseId;
use waitfold_wait::reactor::Look;
use waitfold_wait::source::{Observer, Source, Start};

use crate::model::reply;
use crate::model::run::{Run, State};

struct SquadSource {
    spec: Squad,
    second_look_at: Timestamp,
}

/// Starts a condition of any kind.
pub fn start(kind: &mut Kind, start: &mut Start<'_>) -> Result<Observer> {
    let Kind::Squad(spec) = kind else { return (registry::FEATURES.start)(kind, start) };
    Ok(Observer::Local(Box::new(SquadSource { spec: spec.clone(), second_look_at: Timestamp::MIN })))
}

impl Source for SquadSource {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        look.log(&crate::subject(&self.spec.run_id))?;
        let run = crate::find(&look.app.store, &self.spec.run_id)?.run;
        look.on_release(LeaseId::temporary(&run.lease).path(&look.app.store)?, &mut self.second_look_at);
        Ok(observe(&self.spec, &run))
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        Ok(Checkpoint::default())
    }

    fn is_replayable(&self) -> bool {
        true
    }
}

fn observe(spec: &Squad, run: &Run) -> Observation {
    let has_plan = run.state > State::Planning && spec.event == Some(Event::Planned);
    let readiness = match run.state {
        state if state.is_success() => Readiness::Ready,
        state if state.is_final() => Readiness::Failed,
        _ if has_plan => Readiness::Ready,
        _ => Readiness::Pending,
    };
    let seen = Seen { result: Some(json!(reply::summary(&run.summary))), ..Seen::default() };
    Observation::new(readiness, seen).in_state(run.state.name()).final_if(run.state.is_final() || has_plan)
}

//! Watches a squad's run: its events, and its supervisor's lease.

use jiff::Timestamp;
use waitfold_core::Result;
use waitfold_core::condition::squad::Squad;
use waitfold_core::observation::Observation;

use super::{Look, Source, Watch};
use crate::{lease, squad};

struct SquadWatch {
    spec: Squad,
    second_look_at: Timestamp,
}

pub fn start(spec: &Squad) -> Result<Source> {
    Ok(Source::Local(Box::new(SquadWatch { spec: spec.clone(), second_look_at: Timestamp::MIN })))
}

impl Watch for SquadWatch {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        look.log(&squad::subject(&self.spec.run_id))?;
        let run = squad::find(&look.engine.store, &self.spec.run_id)?.run;
        look.on_release(lease::path(&look.engine.store, &run.lease)?, &mut self.second_look_at);
        Ok(self.spec.observe(&run))
    }
}

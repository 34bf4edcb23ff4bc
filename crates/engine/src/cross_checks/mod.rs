//! Checks a ready condition against what another feature knows, since no feature may import another.

mod leftovers;
mod pids;
mod ports;
mod workers;

use waitfold_core::Result;
use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::condition::Kind;
use waitfold_core::condition::file::Event;
use waitfold_core::condition::process::Process;
use waitfold_core::observation::{Observation, Seen};
use waitfold_store::log::Draft;
use waitfold_wait::reactor::Look;
use waitfold_wait::source::{Observer, Source, Start};

pub use self::ports::check_ports_are_free;

trait Check: Send {
    /// May add a note, make the observation pending, or refuse the condition.
    fn amend(&mut self, observation: &mut Observation, look: &mut Look<'_>) -> Result<()>;
}

struct Checked {
    source: Box<dyn Source>,
    check: Box<dyn Check>,
    is_held_back: bool,
}

pub fn add(observer: Observer, kind: &Kind, start: &mut Start<'_>) -> Result<Observer> {
    if let Kind::File(spec) = kind {
        leftovers::check_worktree(spec, start)?;
    }
    let check: Box<dyn Check> = match kind {
        Kind::Agent(spec) => Box::new(workers::OwnJobs::new(spec, start)),
        Kind::Process(Process { pid: Some(pid), .. })
            if start.caller.session.is_some() && start.checkpoint.is_empty() =>
        {
            Box::new(pids::NoCommandId::new(*pid, start))
        }
        _ if start.is_wake => return Ok(observer),
        // A wait in a shell may itself be one of the caller's commands.
        Kind::File(spec) if spec.event() == Event::Contains && start.app.client.get().is_some() => {
            Box::new(leftovers::LaterCommands::new(spec, start))
        }
        Kind::Job(spec) if spec.is_met_while_running() => Box::new(ports::OwnPorts::new(start)),
        _ => {
            ports::note(kind, start);
            return Ok(observer);
        }
    };
    Ok(match observer {
        Observer::Local(source) => Observer::Local(Box::new(Checked { source, check, is_held_back: false })),
        polled => polled,
    })
}

fn add_note(seen: &mut Seen, addition: &str) {
    seen.note = Some(seen.note.take().map_or_else(|| addition.into(), |note| format!("{note}; {addition}")));
}

impl Source for Checked {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        let mut observation = self.source.look(look)?;
        self.is_held_back = observation.is_resolved();
        self.check.amend(&mut observation, look)?;
        self.is_held_back &= !observation.is_resolved();
        Ok(observation)
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        self.source.checkpoint()
    }

    fn is_replayable(&self) -> bool {
        self.source.is_replayable()
    }

    fn receipt(&mut self) -> Option<Draft> {
        self.source.receipt().filter(|_| !self.is_held_back)
    }
}

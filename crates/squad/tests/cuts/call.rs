//! One call of a wait, on a thread of its own, which runs only as far as the test lets it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use waitfold_core::Result;
use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::outcome::{Outcome, Status};
use waitfold_core::request::Request;
use waitfold_core::scope::Caller;
use waitfold_core::wait::Verdict;
use waitfold_sys::clock::Clock;
use waitfold_wait::probe::{Attempt, Probe, Reporter};
use waitfold_wait::reactor::Inbox;
use waitfold_wait::source::{Features, Observer};
use waitfold_wait::waiter::{Call, Update, Waiter};

use crate::clock::SimulatedClock;
use crate::world::World;

/// The real features, except that probes hardly pause: their pauses are in real time.
const FEATURES: Features = Features {
    start: |kind, start| {
        Ok(match (waitfold_squad::FEATURES.start)(kind, start)? {
            Observer::Polled(probe) => Observer::Polled(Box::new(Hurried(probe))),
            local => local,
        })
    },
    ..waitfold_squad::FEATURES
};

struct Hurried(Box<dyn Probe>);

impl Probe for Hurried {
    fn attempt<'a>(&'a mut self, reporter: &'a Reporter) -> Attempt<'a> {
        self.0.attempt(reporter)
    }

    fn pause(&self, _: u32) -> Duration {
        Duration::from_millis(1)
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        self.0.checkpoint()
    }

    fn inputs(&self) -> Vec<PathBuf> {
        self.0.inputs()
    }
}

pub struct RunningCall {
    clock: Arc<SimulatedClock>,
    inbox: Arc<Inbox>,
    probe_slots: Arc<OnceLock<Vec<usize>>>,
    stored_id: Arc<OnceLock<String>>,
    thread: JoinHandle<Option<Outcome>>,
}

impl RunningCall {
    /// With `loses_reply`, a call that can be resumed gives no result, as if its process died just before it replied.
    pub fn start(world: &World, request: Request, limit: Option<Duration>, loses_reply: bool) -> Self {
        let app = world.app.clone();
        let clock = world.clock.clone();
        let return_by = limit.map(|limit| clock.monotonic() + limit);
        let call = Call { return_by, ..Call::open(&FEATURES, Caller::default()) };
        let inbox = call.inbox.clone();
        let probe_slots = Arc::new(OnceLock::new());
        let stored_id = Arc::new(OnceLock::new());
        let run = {
            let probe_slots = probe_slots.clone();
            let stored_id = stored_id.clone();
            move || {
                let mut waiter = Waiter::new(&app, request, call).unwrap();
                let kinds = waiter.plan().conditions.iter().map(|condition| condition.kind.name()).enumerate();
                let probes = kinds.filter(|(_, kind)| ["tcp", "http", "command", "ci"].contains(kind));
                probe_slots.get_or_init(|| probes.map(|(slot, _)| slot).collect());
                let outcome = waiter.run(&mut |update, _| {
                    if let Update::Stored(id) = update {
                        stored_id.get_or_init(|| id.to_owned());
                    }
                });
                let is_received = !loses_reply || stored_id.get().is_none();
                waiter.deliver(|| is_received);
                is_received.then_some(outcome)
            }
        };
        clock.begin_call();
        let thread = thread::spawn(move || {
            let outcome = catch_unwind(AssertUnwindSafe(run));
            clock.end_call();
            outcome.unwrap_or_else(|panic| {
                assert_eq!(panic.downcast_ref(), Some(&"killed"));
                None
            })
        });
        Self { clock: world.clock.clone(), inbox, probe_slots, stored_id, thread }
    }

    /// Lets `time` pass, and the waiter hear from each probe afresh. Says whether the call has ended.
    pub fn run_for(&self, time: Duration) -> bool {
        if self.clock.run_for(time) {
            return true;
        }
        for &slot in self.probe_slots.wait() {
            // Once the second try from now has begun, the first has reported.
            let fresh = self.inbox.tries(slot).begun + 2;
            while self.inbox.tries(slot).begun < fresh {
                if self.clock.run_until_news() {
                    return true;
                }
            }
        }
        self.clock.run_for(Duration::ZERO)
    }

    pub fn stored_id(&self) -> Option<String> {
        self.stored_id.get().cloned()
    }

    pub fn interrupt(&self) {
        self.inbox.stop(Verdict::new(Status::Interrupted, "the user sent a message"));
    }

    pub fn kill(&self) {
        self.clock.kill();
    }

    /// The result, if the caller got one.
    pub fn join(self) -> Option<Outcome> {
        self.thread.join().unwrap()
    }
}

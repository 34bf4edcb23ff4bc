//! The one wait loop. It orders events, looks at what they touch, and asks the core for the verdict.

mod guards;
mod inbox;
mod interests;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use waitfold_core::observation::{Observation, Readiness};
use waitfold_core::outcome::{Outcome, Status};
use waitfold_core::plan::{Plan, Slot};
use waitfold_core::policy::Policy;
use waitfold_core::request::Request;
use waitfold_core::scope::{Caller, Scope};
use waitfold_core::wait::{Step, Verdict, Wait};
use waitfold_core::{Result, span};

use self::guards::{Guard, Typing};
pub use self::inbox::Inbox;
pub(crate) use self::inbox::Report;
use self::interests::Interests;
use crate::agents::Views;
use crate::watch::probes::{Probe, Running};
use crate::watch::{self, Look, Source, Start, Wants, Watch};
use crate::{Engine, gate};

/// The circumstances of one call.
pub struct Call {
    pub caller: Caller,
    pub policy: Policy,
    /// The caller's conversation stands still until this call returns, so a person who types should end it.
    pub blocks_caller: bool,
    /// Where the call can be ended from another thread.
    pub inbox: Arc<Inbox>,
}

impl Call {
    /// A command's call, which already has its caller's rights.
    pub fn open(caller: Caller) -> Self {
        Self { caller, policy: Policy::Open, blocks_caller: false, inbox: Arc::default() }
    }
}

/// What a wait tells its caller along the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    /// The first look did not decide it.
    Blocked,
    Changed(Slot),
}

enum Watcher {
    Local(Box<dyn Watch>),
    Unstarted(Box<dyn Probe>),
    Polled(Running),
    Guard(Box<dyn Guard>),
    Done,
}

/// A checked request, not yet started.
pub struct Planned {
    pub plan: Plan,
    scope: Scope,
}

impl Planned {
    pub fn new(engine: &Engine, request: Request, caller: Caller) -> Result<Self> {
        let scope = engine.scope(caller);
        Ok(Self { plan: Plan::new(request, &scope, Timestamp::now())?, scope })
    }
}

/// Dropping it kills its probes and lifts its watches, which takes a moment: deliver the result first.
pub struct Waiter {
    engine: Arc<Engine>,
    wait: Wait,
    /// One for each condition, and then the guards.
    watchers: Vec<Watcher>,
    interests: Interests,
    inbox: Arc<Inbox>,
    agents: Views,
    began: (Timestamp, Instant),
    guard_verdict: Option<Verdict>,
}

impl Waiter {
    pub fn new(engine: &Arc<Engine>, request: Request, call: Call) -> Result<Self> {
        let began = (Timestamp::now(), Instant::now());
        let Planned { mut plan, scope } = Planned::new(engine, request, call.caller)?;
        if let Some((slot, need)) = gate::unmet(&plan, &call.policy).first() {
            return Err(plan.blame(*slot, need.refusal()));
        }
        let mut start = Start {
            engine,
            caller: &scope.caller,
            repository: scope.repository.as_deref(),
            policy: &Arc::new(call.policy),
            interval: plan.interval.map(|interval| interval.duration()),
            details: plan.details,
            is_quorum: plan.is_quorum(),
            matchers: HashMap::new(),
        };
        let mut watchers = Vec::with_capacity(plan.conditions.len());
        for slot in 0..plan.conditions.len() {
            watchers.push(
                match watch::start(&mut plan.conditions[slot], &mut start).map_err(|error| plan.blame(slot, error))? {
                    Source::Local(watch) => Watcher::Local(watch),
                    Source::Polled(probe) => Watcher::Unstarted(probe),
                },
            );
        }
        let typing = Typing::for_caller(&scope.caller).filter(|_| call.blocks_caller);
        watchers.extend(typing.map(|guard| Watcher::Guard(Box::new(guard))));
        Ok(Self {
            engine: engine.clone(),
            wait: Wait::new(plan),
            interests: Interests::new(watchers.len(), call.inbox.clone()),
            watchers,
            inbox: call.inbox,
            agents: Views::default(),
            began,
            guard_verdict: None,
        })
    }

    /// Blocks until there is a verdict.
    pub fn run(&mut self, tell: &mut dyn FnMut(Update, &Wait)) -> Outcome {
        let verdict = self.reach_verdict(tell);
        self.wait.conclude(verdict, self.began.1.elapsed())
    }

    fn reach_verdict(&mut self, tell: &mut dyn FnMut(Update, &Wait)) -> Verdict {
        let mut due: BTreeSet<Slot> = (0..self.wait.plan().conditions.len()).collect();
        let (mut now, mut is_blocked) = (Timestamp::now(), false);
        loop {
            let is_last = now >= self.wait.plan().deadline;
            if is_last {
                due.extend(0..self.watchers.len());
            }
            self.agents.expire();
            std::mem::take(&mut due).into_iter().for_each(|slot| self.look(slot, now, is_last, tell));
            // A look that was cut short is no ground for a verdict.
            let step = if self.inbox.is_stopping() { Step::Continue } else { self.wait.decide(now) };
            match step {
                Step::End(verdict) => return verdict,
                Step::Confirm(stale) => due.extend(stale.into_iter().filter(|slot| !self.hurry(*slot))),
                Step::Continue if let Some(verdict) = self.guard_verdict.take() => return verdict,
                Step::Continue => {}
            }
            if !std::mem::replace(&mut is_blocked, true) {
                if let Err(error) = self.start_probes() {
                    return Verdict::new(Status::Error, error);
                }
                let has_yet_to_look =
                    |slot: &Slot| matches!(self.watchers[*slot], Watcher::Polled(_) | Watcher::Guard(_));
                due.extend((0..self.watchers.len()).filter(has_yet_to_look));
                tell(Update::Blocked, &self.wait);
            }
            let quiet = if due.is_empty() { self.prepare_to_sleep() } else { Duration::ZERO };
            let mut mail = self.inbox.collect(quiet);
            now = Timestamp::now();
            for (slot, report) in std::mem::take(&mut mail.reports) {
                match report {
                    Report::Interim(_) if self.wait.observation(slot).readiness != Readiness::Pending => {}
                    Report::Whole(observation) | Report::Interim(observation) => {
                        self.observe(slot, observation, now, tell)
                    }
                }
            }
            if let Some(verdict) = mail.stop.take() {
                return verdict;
            }
            due.append(&mut self.interests.due(&mut mail, now, &self.engine.store));
        }
    }

    fn prepare_to_sleep(&mut self) -> Duration {
        self.interests.arm(&self.engine.store);
        let now = Timestamp::now();
        self.interests.quiet_for(now).min(span::between(now, self.wait.plan().deadline))
    }

    fn look(&mut self, slot: Slot, now: Timestamp, is_last: bool, tell: &mut dyn FnMut(Update, &Wait)) {
        let mut look = Look {
            engine: &self.engine,
            now,
            began: self.began.0,
            is_last,
            agents: &mut self.agents,
            log_cursor: &mut self.interests.log_cursor,
            inbox: &self.inbox,
            wants: Wants::default(),
        };
        let observation = match &mut self.watchers[slot] {
            Watcher::Local(watch) => Some(watch.look(&mut look).unwrap_or_else(Into::into)),
            Watcher::Polled(probe) => {
                probe.check_inputs(&mut look);
                None
            }
            Watcher::Guard(guard) => {
                self.guard_verdict = self.guard_verdict.take().or(guard.look(&mut look).unwrap_or_default());
                None
            }
            _ => return,
        };
        let mut wants = look.wants;
        if observation.as_ref().is_some_and(|observation| observation.is_final) {
            (self.watchers[slot], wants) = (Watcher::Done, Wants::default());
        }
        self.interests.note(slot, wants);
        observation.into_iter().for_each(|observation| self.observe(slot, observation, now, tell));
    }

    fn observe(&mut self, slot: Slot, observation: Observation, now: Timestamp, tell: &mut dyn FnMut(Update, &Wait)) {
        if self.wait.observe(slot, observation, now) {
            tell(Update::Changed(slot), &self.wait);
        }
    }

    /// Has a probe try again at once, and says whether the slot is one.
    fn hurry(&self, slot: Slot) -> bool {
        let Watcher::Polled(probe) = &self.watchers[slot] else { return false };
        probe.hurry();
        true
    }

    fn start_probes(&mut self) -> Result<()> {
        for (slot, watcher) in self.watchers.iter_mut().enumerate() {
            *watcher = match std::mem::replace(watcher, Watcher::Done) {
                Watcher::Unstarted(probe) => Watcher::Polled(Running::start(probe, slot, self.inbox.clone())?),
                other => other,
            };
        }
        Ok(())
    }

    pub fn stop_probes(&mut self) {
        let running = self.watchers.extract_if(.., |watcher| matches!(watcher, Watcher::Polled(_)));
        Running::stop_all(
            running
                .filter_map(|watcher| if let Watcher::Polled(probe) = watcher { Some(probe) } else { None })
                .collect(),
        );
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.stop_probes();
    }
}

//! The one wait loop. It orders events, looks at what they touch, and asks the core for the verdict.

mod call;
mod delivery;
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
use waitfold_core::request::Request;
use waitfold_core::scope::Scope;
use waitfold_core::wait::{Step, Verdict, Wait};
use waitfold_core::{Result, Span, span};

pub use self::call::Call;
pub use self::guards::Guard;
use self::guards::Typing;
pub use self::inbox::Inbox;
pub(crate) use self::inbox::Report;
use self::interests::Interests;
use crate::agents::Views;
use crate::log::Draft;
use crate::waits::journal::Journal;
use crate::watch::probes::{Probe, Running};
use crate::watch::{self, Look, Source, Start, Wants, Watch};
use crate::{Engine, gate, panics, waits};

const RETRY: Span = Span::millis(100);
/// Less than this is drift.
const SMALLEST_JUMP: Duration = Duration::from_millis(100);

/// What a wait tells its caller along the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update<'a> {
    /// The first look did not decide it.
    Blocked,
    /// From now on it can be cancelled and resumed by this id.
    Stored(&'a str),
    Changed(Slot),
}

type Tell<'a> = &'a mut dyn FnMut(Update<'_>, &Wait);

enum Watcher {
    Local(Box<dyn Watch>),
    Unstarted(Box<dyn Probe>),
    Polled(Running),
    Done,
}

/// Checks a request, filled in from the stored wait that it resumes.
pub fn plan(engine: &Engine, request: Request, scope: &Scope) -> Result<Plan> {
    Plan::new(waits::expand(&engine.store, request)?, scope, Timestamp::now())
}

/// What every look of one wait shares.
struct Surroundings {
    engine: Arc<Engine>,
    inbox: Arc<Inbox>,
    interests: Interests,
    agents: Views,
    began: Timestamp,
}

impl Surroundings {
    /// Has `look` done for `slot`, and notes what it wants to hear of.
    fn look<T>(&mut self, slot: Slot, (now, is_last): (Timestamp, bool), look: impl FnOnce(&mut Look<'_>) -> T) -> T {
        let Self { engine, inbox, interests, agents, began } = self;
        let log_cursor = &mut interests.log_cursor;
        let mut context = Look {
            engine,
            now,
            began: *began,
            is_last,
            is_decisive: false,
            agents,
            log_cursor,
            inbox,
            slot,
            wants: Wants::default(),
        };
        let seen = look(&mut context);
        let wants = context.wants;
        interests.note(slot, wants);
        seen
    }

    /// As `look`, with another one after a failure that may pass. The news that it missed will not come twice.
    fn attempt<T>(
        &mut self,
        slot: Slot,
        time: (Timestamp, bool),
        attempt: impl FnOnce(&mut Look<'_>) -> Result<T>,
    ) -> Result<T> {
        self.look(slot, time, |look| {
            attempt(look).inspect_err(|error| {
                if error.is_passing {
                    look.again_at(RETRY.after(Timestamp::now()));
                }
            })
        })
    }
}

/// Dropping it does what the caller need not wait for, so deliver the result first.
pub struct Waiter {
    wait: Wait,
    /// One for each condition. The guards' slots come after these, and then the journal's.
    watchers: Vec<Watcher>,
    guards: Vec<Box<dyn Guard>>,
    journal: Option<Journal>,
    around: Surroundings,
    due: BTreeSet<Slot>,
    /// Events that record what the result delivers.
    receipts: Vec<Draft>,
    /// The slots of the offers, until they have been settled.
    offers: Vec<Slot>,
    is_background: bool,
    /// There is a result, and one that its caller will read.
    is_worth_hearing: bool,
    began: Instant,
    /// The last reading of both clocks.
    clock: (Timestamp, Instant),
    return_by: Option<Instant>,
}

impl Waiter {
    pub fn new(engine: &Arc<Engine>, request: Request, call: Call) -> Result<Self> {
        let journal = call.is_stored.then(|| Journal::new(&call, &request));
        Self::planned(engine, call, journal, |scope| plan(engine, request, scope))
    }

    /// Blocks until `guard` gives a verdict or `inbox` is stopped. There is no condition, deadline or record.
    pub fn guard(engine: &Arc<Engine>, guard: impl Guard + 'static, inbox: Arc<Inbox>) -> Result<Verdict> {
        let call = Call { inbox, ..Call::inner(vec![Box::new(guard)]) };
        Ok(Self::planned(engine, call, None, |_| Ok(Plan::endless()))?.block(&mut |_, _| {}))
    }

    fn planned(
        engine: &Arc<Engine>,
        call: Call,
        journal: Option<Journal>,
        plan: impl FnOnce(&Scope) -> Result<Plan>,
    ) -> Result<Self> {
        let (began_at, began) = (Timestamp::now(), Instant::now());
        let scope = engine.scope(call.caller);
        let mut plan = plan(&scope)?;
        if let Some((slot, need)) = gate::unmet(&plan, &call.policy, &engine.env).first() {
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
            is_background: !call.holds_up_caller,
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
        let mut guards = call.guards;
        guards.extend(
            Typing::for_caller(&scope.caller).filter(|_| call.holds_up_caller).map(|guard| Box::new(guard) as _),
        );
        let slots = watchers.len() + guards.len() + 1;
        let interests = Interests::new(slots, call.inbox.clone());
        Ok(Self {
            wait: Wait::new(plan),
            offers: delivery::offers(&mut watchers),
            is_background: !call.holds_up_caller,
            is_worth_hearing: false,
            watchers,
            guards,
            journal,
            around: Surroundings {
                engine: engine.clone(),
                inbox: call.inbox,
                interests,
                agents: Views::default(),
                began: began_at,
            },
            due: (0..slots).collect(),
            receipts: Vec::new(),
            began,
            clock: (began_at, began),
            return_by: call.return_by,
        })
    }

    pub fn plan(&self) -> &Plan {
        self.wait.plan()
    }

    /// The result, if one look at the local conditions decides it.
    pub fn first_look(&mut self) -> Option<Outcome> {
        self.round(Timestamp::now(), &mut |_, _| {}).map(|verdict| self.conclude(verdict))
    }

    /// Blocks until there is a verdict.
    pub fn run(&mut self, tell: Tell<'_>) -> Outcome {
        let verdict = self.round(Timestamp::now(), tell).unwrap_or_else(|| self.block(tell));
        self.conclude(verdict)
    }

    fn block(&mut self, tell: Tell<'_>) -> Verdict {
        if let Err(error) = self.start_probes() {
            return Verdict::new(Status::Error, error);
        }
        tell(Update::Blocked, &self.wait);
        loop {
            if let Some(verdict) = self.ask_guards(tell) {
                return verdict;
            }
            let mut mail = self.around.inbox.clone().collect(self.prepare_to_sleep());
            let now = self.read_clock();
            for (slot, report) in std::mem::take(&mut mail.reports) {
                match report {
                    Report::Interim(_) if self.wait.observation(slot).readiness != Readiness::Pending => {}
                    Report::Whole(observation) | Report::Interim(observation) => {
                        self.observe(slot, observation, now, tell)
                    }
                }
            }
            self.due.append(&mut self.around.interests.due(&mut mail, now, &self.around.engine.store));
            if let Some(verdict) = mail.stop.or_else(|| self.round(now, tell)) {
                return verdict;
            }
        }
    }

    /// The time. A clock that jumps forwards cannot be told from a laptop's sleep, which counts. One that was set back
    /// must not lengthen the wait.
    fn read_clock(&mut self) -> Timestamp {
        // In this order, a pause between two readings can only make the clock seem to be ahead.
        let expected = self.clock.0.checked_add(self.clock.1.elapsed()).unwrap_or(Timestamp::MAX);
        self.clock = (Timestamp::now(), Instant::now());
        let lost = span::between(self.clock.0, expected);
        if lost > SMALLEST_JUMP {
            self.wait.set_back(lost);
            self.around.began = self.around.began.checked_sub(lost).unwrap_or(Timestamp::MIN);
            self.due.extend(0..=self.journal_slot());
        }
        self.clock.0
    }

    /// Looks at the conditions that are due, and asks for the verdict.
    fn round(&mut self, now: Timestamp, tell: Tell<'_>) -> Option<Verdict> {
        let is_last = now >= self.wait.plan().deadline;
        if is_last {
            self.due.extend(0..self.watchers.len());
        }
        self.around.agents.expire();
        let guards = self.due.split_off(&self.watchers.len());
        for slot in std::mem::replace(&mut self.due, guards) {
            if let Watcher::Polled(probe) = &mut self.watchers[slot] {
                self.around.look(slot, (now, is_last), |look| probe.check_inputs(look));
            }
            let Watcher::Local(watch) = &mut self.watchers[slot] else { continue };
            let observation = self.around.attempt(slot, (now, is_last), |look| {
                look.is_decisive = self.wait.is_decisive(slot);
                watch.look(look)
            });
            let observation = observation.unwrap_or_else(Into::into);
            if observation.is_final {
                self.receipts.extend(watch.receipt());
                self.watchers[slot] = Watcher::Done;
                self.around.interests.note(slot, Wants::default());
            }
            self.observe(slot, observation, now, tell);
        }
        // A look that was cut short is no ground for a verdict.
        match if self.around.inbox.is_stopping() { Step::Continue } else { self.wait.decide(now) } {
            Step::End(verdict) => return self.take_offers(verdict, now),
            Step::Confirm(stale) => stale.into_iter().for_each(|slot| self.look_again(slot)),
            Step::Continue => {}
        }
        None
    }

    fn observe(&mut self, slot: Slot, observation: Observation, now: Timestamp, tell: Tell<'_>) {
        if self.wait.observe(slot, observation, now) {
            self.due.insert(self.journal_slot());
            self.due.extend(self.offers.iter().filter(|offer| **offer != slot));
            tell(Update::Changed(slot), &self.wait);
        }
    }

    fn look_again(&mut self, slot: Slot) {
        match &self.watchers[slot] {
            Watcher::Polled(probe) => probe.hurry(),
            _ => _ = self.due.insert(slot),
        }
    }

    fn journal_slot(&self) -> Slot {
        self.watchers.len() + self.guards.len()
    }

    /// Only while the conditions are undecided, so none of this delays a result.
    fn ask_guards(&mut self, tell: Tell<'_>) -> Option<Verdict> {
        let time = (Timestamp::now(), false);
        for slot in self.due.split_off(&self.watchers.len()) {
            let verdict = match (self.guards.get_mut(slot - self.watchers.len()), &mut self.journal) {
                (Some(guard), _) => self.around.attempt(slot, time, |look| guard.look(look, &self.wait)),
                (None, Some(journal)) => {
                    let was_stored = journal.id().is_some();
                    let verdict = self.around.attempt(slot, time, |look| journal.look(look, &self.wait));
                    journal.id().filter(|_| !was_stored).inspect(|id| tell(Update::Stored(id), &self.wait));
                    verdict
                }
                (None, None) => Ok(None),
            };
            if let Ok(Some(verdict)) = verdict {
                return Some(verdict);
            }
        }
        let is_out_of_time = self.return_by.is_some_and(|by| by <= Instant::now());
        is_out_of_time.then(|| {
            Verdict::new(Status::Pending, "the host's limit for one call is near: call again with continue_wait")
        })
    }

    fn prepare_to_sleep(&mut self) -> Duration {
        if !self.due.is_empty() {
            return Duration::ZERO;
        }
        self.around.interests.arm(&self.around.engine.store);
        let now = Timestamp::now();
        let until_return = self.return_by.map_or(Duration::MAX, |by| by.saturating_duration_since(Instant::now()));
        self.around.interests.quiet_for(now).min(span::between(now, self.wait.plan().deadline)).min(until_return)
    }

    fn conclude(&mut self, verdict: Verdict) -> Outcome {
        self.withhold_offers(Timestamp::now());
        self.is_worth_hearing = !matches!(verdict.status, Status::Cancelled | Status::Error);
        let mut outcome = self.wait.conclude(verdict, self.began.elapsed());
        if let Some(journal) = &mut self.journal {
            journal.close(&self.around.engine.store, &self.wait, &mut outcome, std::mem::take(&mut self.receipts));
        }
        outcome
    }

    fn start_probes(&mut self) -> Result<()> {
        for (slot, watcher) in self.watchers.iter_mut().enumerate() {
            *watcher = match std::mem::replace(watcher, Watcher::Done) {
                Watcher::Unstarted(probe) => {
                    self.due.insert(slot);
                    Watcher::Polled(Running::start(probe, slot, self.around.inbox.clone())?)
                }
                other => other,
            };
        }
        Ok(())
    }

    fn finish(&mut self) {
        // Nobody has sent the result, so whatever it took goes back.
        self.deliver(|| false);
        let running = self
            .watchers
            .drain(..)
            .filter_map(|watcher| if let Watcher::Polled(probe) = watcher { Some(probe) } else { None });
        Running::stop_all(running.collect());
        self.journal.iter_mut().for_each(|journal| journal.finish(&self.around.engine.store));
    }

    /// For a process that is about to exit, where lifting the watches one by one would only delay that.
    pub fn leave(mut self) {
        self.finish();
        std::mem::forget(self);
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        // This also runs while a panic unwinds, when a second panic would abort the process. The panic hook reports it.
        let _ = panics::catch(|| self.finish());
    }
}

#[cfg(test)]
mod tests;

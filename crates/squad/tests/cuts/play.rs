//! Plays a scenario as a caller would, with the cuts that a seed chooses, and judges what the caller was told.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::{Value, json};
use waitfold_core::outcome::{Card, Outcome, Status};
use waitfold_core::request::Request;
use waitfold_core::{Span, text};
use waitfold_store::log::Subject;

use crate::call::RunningCall;
use crate::scenarios::{Scenario, Step};
use crate::world::World;

/// The time between two steps. It is longer than the reactor's recheck, so no file event has to arrive in time.
const TICK: Duration = Duration::from_secs(3);
/// A call's limit or timeout comes this long after its last tick.
const MARGIN: Duration = Duration::from_millis(10);
const LONG_TIMEOUT: Span = Span::seconds(3600);
const MAX_TICKS_AFTER_LAST_STEP: usize = 20;
const MAX_CALLS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cut {
    CallLimit,
    Timeout,
    Interruption,
    Kill,
}

/// How one call goes. By default it is not cut.
#[derive(Debug, Default)]
struct CallPlan {
    cut: Option<Cut>,
    ticks: u32,
    /// A step comes just before the cut, so the call may or may not see it.
    races_a_step: bool,
    cannot_store: bool,
    loses_reply: bool,
    steps_before_next_call: u32,
}

impl CallPlan {
    fn choose(seed: u64, name: &str, call: usize) -> Self {
        let below = |bound: u32, choice: &str| {
            // The fingerprint's own bits are not mixed well enough.
            let hash = text::fingerprint(format!("{seed} {call} {choice} {name}").as_bytes());
            (hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32 % bound
        };
        Self {
            cut: Some([Cut::CallLimit, Cut::Timeout, Cut::Interruption, Cut::Kill][below(4, "cut") as usize]),
            ticks: below(4, "ticks"),
            races_a_step: below(3, "race") == 0,
            cannot_store: below(4, "store") == 0,
            loses_reply: below(6, "reply") == 0,
            steps_before_next_call: below(2, "has gap") * below(6, "gap"),
        }
    }
}

struct Play {
    world: World,
    steps: VecDeque<Step>,
    ticks_after_last_step: usize,
    delivered: Vec<String>,
    /// For the message of a failure.
    trace: Vec<String>,
}

/// Reads a request from JSON, as it would come from a caller.
pub fn request(json: &Value) -> Request {
    Request::read(json.clone()).unwrap()
}

/// Plays `scenario`, uncut if there is no seed.
pub fn check(scenario: &Scenario, seed: Option<u64>) -> Result<(), String> {
    let steps = scenario.steps.iter().copied().collect();
    let mut play = Play { world: World::new(), steps, ticks_after_last_step: 0, delivered: vec![], trace: vec![] };
    let verdict = play.until_verdict(scenario, seed);
    // The order counts only among the reports of one condition.
    play.delivered.sort_by_key(|report| report.split(' ').next().map(str::to_owned));
    let mut may_also_report = scenario.may_also_report.to_vec();
    for index in (0..play.delivered.len()).rev() {
        let report = &play.delivered[index];
        let count = play.delivered.iter().filter(|other| *other == report).count();
        if count > usize::from(scenario.delivers.contains(&report.as_str()))
            && let Some(allowed) = may_also_report.iter().position(|allowed| allowed == report)
        {
            may_also_report.remove(allowed);
            play.delivered.remove(index);
        }
    }
    if verdict == Some(scenario.verdict) && play.steps.is_empty() && play.delivered == scenario.delivers {
        return Ok(());
    }
    let Play { steps, delivered, trace, .. } = play;
    let Scenario { name, verdict: expected, delivers, .. } = scenario;
    Err(format!(
        "{name}, seed {seed:?}: {verdict:?} with {delivered:?} and {} steps left, not {expected:?} with {delivers:?}\n{}",
        steps.len(),
        trace[..trace.len().min(40)].join("\n")
    ))
}

impl Play {
    /// Nothing if the wait hangs, or a call that was cut leaves no continuation.
    fn until_verdict(&mut self, scenario: &Scenario, seed: Option<u64>) -> Option<Status> {
        let mut next = request(&(scenario.begin)(&mut self.world));
        let mut has_short_deadline = false;
        for number in 0..MAX_CALLS {
            let plan = seed.map(|seed| CallPlan::choose(seed, scenario.name, number)).unwrap_or_default();
            self.trace.push(format!("  {plan:?}"));
            if std::mem::replace(&mut has_short_deadline, plan.cut == Some(Cut::Timeout)) {
                next = Request { timeout: Some(LONG_TIMEOUT), deadline: None, ..next };
            }
            let (outcome, stored_id) = self.call(next, &plan);
            next = match outcome {
                None => Request::resuming(&stored_id?),
                Some(outcome) => {
                    self.receive(&outcome);
                    if matches!(outcome.status, Status::Matched | Status::Failed | Status::Error) {
                        return Some(outcome.status);
                    }
                    request(&json!(outcome.continue_wait?))
                }
            };
            if self.is_hanging() {
                break;
            }
            for _ in 0..plan.steps_before_next_call {
                if self.step_unwatched() {
                    self.world.clock.skip(TICK);
                }
            }
        }
        None
    }

    fn call(&mut self, mut request: Request, plan: &CallPlan) -> (Option<Outcome>, Option<String>) {
        let length = TICK * plan.ticks + MARGIN;
        if plan.cut == Some(Cut::Timeout) {
            request.timeout = Some(Span::from_seconds(length.as_secs_f64()).unwrap());
            request.deadline = None;
        }
        self.world.log.refuse_appends(plan.cannot_store.then(|| Subject::new(["wait"])));
        let limit = (plan.cut == Some(Cut::CallLimit)).then_some(length);
        let call = RunningCall::start(&self.world, request, limit, plan.loses_reply);
        let mut has_ended = call.run_for(Duration::ZERO);
        let mut ticks = 0;
        while !has_ended && !self.is_hanging() && (plan.cut.is_none() || ticks < plan.ticks) {
            self.step();
            has_ended = call.run_for(TICK);
            ticks += 1;
        }
        if !has_ended {
            if plan.races_a_step {
                self.step_unwatched();
            }
            match plan.cut {
                Some(Cut::CallLimit | Cut::Timeout) if !self.is_hanging() => {}
                // A wait that could not be stored does not survive a kill.
                Some(Cut::Kill) if call.stored_id().is_some() => call.kill(),
                _ => call.interrupt(),
            }
            assert!(call.run_for(TICK), "the call outlived its cut");
        }
        let stored_id = call.stored_id();
        (call.join(), stored_id)
    }

    fn is_hanging(&self) -> bool {
        self.ticks_after_last_step > MAX_TICKS_AFTER_LAST_STEP
    }

    fn step(&mut self) {
        match self.steps.pop_front() {
            Some(Step::Do(act)) => act(&mut self.world),
            Some(Step::Watched) => {}
            None => return self.ticks_after_last_step += 1,
        }
        self.trace.push(format!("    a step, leaving {}", self.steps.len()));
    }

    /// Takes the next step, unless that needs a call to be running. Says whether it did.
    fn step_unwatched(&mut self) -> bool {
        let is_possible = matches!(self.steps.front(), Some(Step::Do(_)));
        if is_possible {
            self.step();
        }
        is_possible
    }

    fn receive(&mut self, outcome: &Outcome) {
        let cards = outcome.ready.iter().chain(&outcome.failed).chain(&outcome.triggered);
        let reports: Vec<_> = cards.flat_map(reports).collect();
        self.trace.push(format!("    {} ({}) {reports:?}", outcome.status.name(), outcome.reason));
        self.delivered.extend(reports);
    }
}

/// What a card tells, as its label or kind and then its line, report or state. Each message counts alone.
fn reports(card: &Card) -> Vec<String> {
    let details = match (&card.seen.line, &card.seen.result) {
        (Some(line), _) => vec![line.as_str()],
        (_, Some(Value::String(report))) => vec![report.as_str()],
        (_, Some(Value::Array(events))) if card.kind == "message" => {
            events.iter().filter_map(|event| event["payload"]["body"].as_str()).collect()
        }
        _ => vec![&*card.state],
    };
    details.iter().map(|detail| format!("{} {detail}", card.label.as_deref().unwrap_or(card.kind))).collect()
}

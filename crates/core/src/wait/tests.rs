//! Waits on a simulated clock.

use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::Cursor;
use crate::condition::Kind;
use crate::condition::signal::Sent;
use crate::outcome::Outcome;
use crate::request::Request;
use crate::scope::Scope;
use crate::signals::{Logged, Watch};
use crate::testing::{absolute, at, seeded};

fn plan(request: Value, now: Timestamp) -> crate::Result<Plan> {
    let scope = Scope { cwd: absolute("/project").into(), ..Scope::default() };
    Plan::new(Request::read(request)?, &scope, now)
}

fn files(count: usize) -> Vec<Value> {
    (0..count).map(|n| json!({"kind": "file", "path": n.to_string()})).collect()
}

fn found(readiness: Readiness) -> Observation {
    Observation::new(readiness, Seen::default())
}

fn status(step: Step) -> Option<Status> {
    if let Step::End(verdict) = step { Some(verdict.status) } else { None }
}

/// The status after one round of looks that found `round`.
fn check(request: Value, round: &[Readiness]) -> Option<Status> {
    let mut wait = Wait::new(plan(request, at(0)).unwrap());
    for (slot, readiness) in round.iter().enumerate() {
        wait.observe(slot, found(readiness.clone()), at(0));
    }
    status(wait.decide(at(0)))
}

#[test]
fn verdicts() {
    use Readiness::{Failed, Pending, Ready};
    let missing = || Readiness::Missing("no sign".into());
    let two_of_three = || json!({"targets": files(3), "quorum": 2, "wake_on": files(1)});
    for (round, expected) in [
        (vec![Ready, Pending, Pending], None),
        (vec![Ready, Ready, Failed], Some(Status::Matched)),
        (vec![Ready, Ready, Pending, Ready], Some(Status::Interrupted)),
        (vec![Pending, Pending, Pending, Failed], Some(Status::Interrupted)),
        (vec![Failed, Pending, Pending], None),
        (vec![Failed, Failed, Pending], Some(Status::Failed)),
        (vec![missing(), Pending, Pending], None),
        (vec![missing(), Failed, Pending], Some(Status::Error)),
        (vec![Pending, Pending, Pending, missing()], Some(Status::Error)),
    ] {
        assert_eq!(check(two_of_three(), &round), expected, "{round:?}");
    }
}

#[test]
fn a_state_seen_long_ago_must_confirm_before_the_threshold_counts() {
    let mut wait = Wait::new(plan(json!({"targets": files(2)}), at(0)).unwrap());
    wait.observe(0, found(Readiness::Ready), at(0));
    wait.observe(1, found(Readiness::Ready), at(900));
    assert_eq!(wait.decide(at(900)), Step::Confirm(vec![0]));
    assert_eq!(wait.decide(at(901)), Step::Continue);
    wait.observe(0, found(Readiness::Pending), at(910));
    assert_eq!(wait.decide(at(910)), Step::Continue);
    wait.observe(0, found(Readiness::Ready), at(2000));
    assert_eq!(wait.decide(at(2000)), Step::Confirm(vec![1]));
    wait.observe(1, found(Readiness::Ready), at(5000));
    assert_eq!(status(wait.decide(at(5000))), Some(Status::Matched));
}

#[test]
fn a_state_that_the_deadline_leaves_unconfirmed_does_not_count() {
    for met_at in [900, 2000] {
        let mut wait = Wait::new(plan(json!({"targets": files(2), "timeout": 1}), at(0)).unwrap());
        wait.observe(0, found(Readiness::Ready), at(0));
        wait.observe(1, found(Readiness::Ready), at(met_at));
        if met_at < 1000 {
            assert_eq!(wait.decide(at(met_at)), Step::Confirm(vec![0]));
        }
        let Step::End(verdict) = wait.decide(at(2000)) else { panic!("it is past the deadline") };
        let outcome = wait.conclude(verdict, Duration::ZERO);
        assert_eq!((outcome.status, outcome.progress.ready), (Status::TimedOut, 1));
        let next = plan(continued(&outcome).unwrap(), at(2000)).unwrap();
        let reported: Vec<_> = next.conditions.iter().map(|target| target.memory.reported.is_some()).collect();
        assert_eq!((reported, next.required), (vec![false, true], 2));
    }
}

#[test]
fn a_failure_is_carried_past_an_interruption_only_while_the_threshold_is_open() {
    for (quorum, left) in [(1, 1), (2, 3)] {
        let request = json!({"targets": files(3), "quorum": quorum, "wake_on": files(1)});
        let mut wait = Wait::new(plan(request, at(0)).unwrap());
        for (slot, readiness) in [(0, Readiness::Ready), (1, Readiness::Failed), (3, Readiness::Ready)] {
            wait.observe(slot, found(readiness), at(0));
        }
        let next = wait.conclude(Verdict::new(Status::Interrupted, ""), Duration::ZERO);
        let next = plan(continued(&next).unwrap(), at(0)).unwrap();
        assert_eq!((next.targets, next.required), (left, quorum));
    }
}

#[test]
fn a_reported_state_is_judged_again_and_reported_only_if_it_has_changed() {
    let stopped = |cursor| Observation::new(Readiness::Ready, Seen { cursor: Some(cursor), ..Seen::default() });
    let mut first = Wait::new(plan(json!({"targets": files(2)}), at(0)).unwrap());
    first.observe(0, stopped(1), at(0));
    let next = continued(&first.conclude(Verdict::new(Status::Pending, ""), Duration::ZERO)).unwrap();
    for (again, expected) in [(stopped(1), Some(1)), (stopped(2), Some(2)), (found(Readiness::Pending), None)] {
        let mut wait = Wait::new(plan(next.clone(), at(0)).unwrap());
        wait.observe(0, again, at(0));
        wait.observe(1, found(Readiness::Ready), at(0));
        let cards = match wait.decide(at(0)) {
            Step::End(verdict) => Some(wait.conclude(verdict, Duration::ZERO).ready.len()),
            _ => None,
        };
        assert_eq!(cards, expected);
    }
}

#[test]
fn errors_name_the_field() {
    let error = |request| plan(request, at(0)).unwrap_err().to_string();
    assert_eq!(
        error(json!({"agents": ["a"], "wake_on": [{"kind": "file", "path": "x", "txet": "y"}]})),
        "wake_on[0].txet: is not a field here: did you mean text? The fields are path, event, new_only, settle, text, regex, \
         fail_text, fail_regex, label"
    );
    assert_eq!(
        error(json!({"targets": [{"kind": "file", "path": "a"}, {"kind": "file", "path": "./a", "label": "b"}]})),
        "targets[1]: is the same as targets[0], and nothing counts twice: remove one"
    );
    assert_eq!(error(json!({"targets": files(10_001)})), "targets: 10001 conditions are over the limit of 10000");
}

/// Runs `request` once against the signals sent so far, whose cursors count from 1.
fn look_at_signals(request: Value, sent: &[(String, String)], now: Timestamp) -> Outcome {
    let mut wait = Wait::new(plan(request, now).unwrap());
    for (slot, condition) in wait.plan.conditions.clone().iter().enumerate() {
        let Kind::Signal(signal) = &condition.kind else { continue };
        let saved = condition.memory.checkpoint.read().unwrap();
        let watch = Watch::new(signal.clone(), wait.plan.is_wake(slot), saved, Default::default);
        let log = sent.iter().map(|(key, state)| Sent { key: key.clone(), state: state.clone(), ..Sent::default() });
        let log = (1..).zip(log).map(|(cursor, sent)| Logged { cursor, at: now, sent });
        let log: Vec<_> = log.filter(|logged| logged.sent.key == signal.key).collect();
        if let Some(answer) = watch.choose(&log) {
            wait.observe(slot, watch.deliver(answer, now, now).unwrap(), now);
        }
    }
    let Step::End(verdict) = wait.decide(now) else {
        return wait.conclude(Verdict::new(Status::Pending, ""), Duration::ZERO);
    };
    wait.conclude(verdict, Duration::ZERO)
}

fn continued(outcome: &Outcome) -> Option<Value> {
    outcome.continue_wait.as_ref().map(|request| json!(request.clone().with_inline_snapshot().unwrap()))
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_quorum_is_never_counted_twice(
        quorum in 1..=5_usize,
        looks in prop::collection::vec((0..5_usize, 0..3_u8, any::<bool>()), 0..60),
    ) {
        let mut wait = Wait::new(plan(json!({"targets": files(5), "quorum": quorum}), at(0)).unwrap());
        let mut truth = [(0, false); 5];
        for (slot, code, is_final) in looks {
            let readiness = [Readiness::Pending, Readiness::Ready, Readiness::Failed][usize::from(code)].clone();
            wait.observe(slot, Observation { is_final, ..found(readiness) }, at(0));
            if !truth[slot].1 {
                truth[slot] = (code, is_final);
            }
            let count = |code| truth.iter().filter(|(found, _)| *found == code).count();
            let expected = (count(1) >= quorum).then_some(Status::Matched).or((5 - count(2) < quorum).then_some(Status::Failed));
            prop_assert_eq!(status(wait.decide(at(0))), expected);
        }
    }

    #[test]
    fn continuations_count_each_target_once_and_keep_the_deadline(
        quorum in 1..=6_usize,
        rounds in prop::collection::vec((prop::collection::vec(0..6_u8, 0..3), 1..5_000_i64), 1..20),
    ) {
        let targets: Vec<_> = (0..6).map(|key| json!({"kind": "signal", "key": key.to_string(), "after": 0})).collect();
        let mut request = json!({"targets": targets, "quorum": quorum, "timeout": "1h"});
        let mut sent = Vec::new();
        let mut delivered = Vec::new();
        let mut now = 0;
        let mut deadline = None;
        for (keys, pause) in rounds {
            now += pause;
            sent.extend(keys.iter().map(|key| (key.to_string(), "ready".to_owned())));
            let outcome = look_at_signals(request, &sent, at(now));
            prop_assert_eq!(*deadline.get_or_insert(outcome.deadline), outcome.deadline);
            delivered.extend(outcome.ready.iter().map(|card| card.title()));
            let distinct: BTreeSet<_> = sent.iter().map(|(key, _)| key).collect();
            prop_assert_eq!(delivered.len(), distinct.len());
            prop_assert_eq!(outcome.status == Status::Matched, distinct.len() >= quorum);
            match continued(&outcome).filter(|_| outcome.status != Status::Matched) {
                Some(next) => request = next,
                None => break,
            }
        }
    }

    #[test]
    fn a_chain_of_continuations_delivers_each_wake_signal_once_and_in_order(
        bursts in prop::collection::vec(prop::collection::vec(("[ab]", "[xy]"), 0..4), 1..12),
    ) {
        let wake_on = json!([{"kind": "signal", "key": "a"}, {"kind": "signal", "key": "b", "state": "x"}]);
        let mut request = json!({"targets": files(1), "wake_on": wake_on});
        let mut sent = Vec::new();
        let mut delivered = Vec::new();
        let mut bursts = bursts.into_iter();
        loop {
            let burst = bursts.next();
            sent.extend(burst.clone().unwrap_or_default());
            let outcome = look_at_signals(request, &sent, at(0));
            delivered.extend(outcome.triggered.iter().map(|card| (card.title(), card.seen.cursor.unwrap())));
            request = continued(&outcome).unwrap();
            if burst.is_none() && outcome.triggered.is_empty() {
                break;
            }
        }
        for (key, only_state) in [("a", None), ("b", Some("x"))] {
            let wanted = |(sent_key, state): &(String, String)| sent_key == key && only_state.is_none_or(|only| only == state);
            let expected: Vec<Cursor> = (1..).zip(&sent).filter(|(_, sent)| wanted(sent)).map(|(cursor, _)| cursor).collect();
            let got: Vec<Cursor> = delivered.iter().filter(|(title, _)| title == key).map(|(_, cursor)| *cursor).collect();
            prop_assert_eq!(got, expected);
        }
    }
}

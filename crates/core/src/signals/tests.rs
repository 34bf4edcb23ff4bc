use proptest::prelude::*;

use super::*;
use crate::testing::{at, seeded};

const STATES: [&str; 5] = ["ready", "building", "failed", "error", "blocked"];

fn watch(state: Option<&str>, is_wake: bool, id: usize) -> Watch {
    let spec = Signal { state: state.map(Into::into), ..Signal::default() };
    let caller = CallerId { session: Some("ours".into()), ..CallerId::default() };
    Watch::new(spec, is_wake, None, || (id.to_string(), caller))
}

/// Each signal is sent at the millisecond of its cursor, by our session or by none.
fn logs() -> impl Strategy<Value = Vec<Logged>> {
    prop::collection::vec((prop::sample::select(&STATES[..]), prop::bool::weighted(0.2)), 0..10).prop_map(|sent| {
        let log = |(cursor, (state, is_own)): (Cursor, (&str, bool))| Logged {
            cursor,
            at: at(cursor as i64),
            sent: Sent { state: state.into(), session: is_own.then(|| "ours".into()), ..Sent::default() },
        };
        (1..).zip(sent).map(log).collect()
    })
}

fn states() -> impl Strategy<Value = Option<&'static str>> {
    prop::option::of(prop::sample::select(&STATES[..]))
}

proptest! {
    #![proptest_config(seeded(1024))]

    #[test]
    fn a_target_is_never_ready_by_an_old_or_withdrawn_signal(log in logs(), state in states(), since in 0..12_i64) {
        let mut watch = watch(state, false, 0);
        watch.progress.since = Some(at(since));
        let is_bad = |signal: &Logged| STATES[2..].contains(&signal.sent.state.as_str());
        let Some(answer) = watch.choose(&log) else {
            // What was passed over must not become the answer in a later look.
            watch.catch_up(&log);
            prop_assert_eq!(watch.choose(&log), None);
            return Ok(());
        };
        prop_assert!(answer.at >= at(since) || answer.sent.session.is_some());
        let later = &log[answer.cursor as usize..];
        if watch.readiness(&answer.sent) == Readiness::Ready {
            prop_assert!(state.map_or(!is_bad(answer), |state| state == answer.sent.state));
            prop_assert!(!later.iter().any(is_bad));
        } else {
            prop_assert!(is_bad(answer) && later.is_empty());
        }
    }

    #[test]
    fn a_waiting_target_has_one_answer_however_seldom_it_looks(log in logs(), state in states(), start in 0..10_usize) {
        let mut watch = watch(state, false, 0);
        let start = start.min(log.len());
        if watch.choose(&log[..start]).is_none() {
            watch.catch_up(&log[..start]);
            let eager = (start..=log.len()).find_map(|end| watch.choose(&log[..end]));
            prop_assert_eq!(watch.choose(&log), eager);
        }
    }

    #[test]
    fn interleaved_waits_deliver_each_wake_signal_once(log in logs(), turns in prop::collection::vec(0..3_usize, 10)) {
        let mut watches = [0, 1, 2].map(|id| watch(None, true, id));
        let mut receipt = Receipt::default();
        let mut delivered = Vec::new();
        for turn in turns {
            let watch = &mut watches[turn];
            let untold = |receipt: &Receipt| &log[receipt.told_by_others(&watch.progress) as usize..];
            let Some(answer) = watch.choose(untold(&receipt)) else { continue };
            receipt = receipt.advanced(answer.cursor, &watch.progress).unwrap();
            prop_assert_eq!(watch.choose(untold(&receipt)), Some(answer), "a lost result is repeated");
            watch.progress.after = answer.cursor;
            delivered.push(answer.clone());
        }
        prop_assert_eq!(delivered, log);
    }
}

#[test]
fn a_failure_in_any_usual_word_fails_and_a_new_start_takes_back_an_end() {
    let verdict = |wanted: Option<&str>, states: &[&str]| {
        let log = |(cursor, state): (Cursor, &&str)| Logged {
            cursor,
            at: at(0),
            sent: Sent { state: state.to_string(), ..Sent::default() },
        };
        let log: Vec<_> = (1..).zip(states).map(log).collect();
        let watch = watch(wanted, false, 0);
        watch.choose(&log).map_or(Readiness::Pending, |answer| watch.readiness(&answer.sent))
    };
    for state in ["failure", "Cancelled", "timed-out", "aborted", "failed: 3 tests"] {
        assert_eq!(verdict(None, &[state]), Readiness::Failed, "{state}");
    }
    assert_eq!(verdict(None, &["ready", "in_progress"]), Readiness::Pending);
    assert_eq!(verdict(Some("done"), &["done", "running"]), Readiness::Pending);
    assert_eq!(verdict(Some("done"), &["running", "done"]), Readiness::Ready);
    assert_eq!(verdict(Some("queued"), &["queued", "running"]), Readiness::Ready);
}

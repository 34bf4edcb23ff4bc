use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

const STEP: Duration = Duration::from_millis(500);

fn polls(start: Option<&str>, outputs: &[&str], seconds: f64) -> Polls {
    let outputs = outputs.iter().map(|output| output.to_string()).collect();
    Polls { start: start.map(Into::into), outputs, waited: Duration::from_secs_f64(seconds) }
}

/// When and why a hold ends, if `look` gives what is seen at each second.
fn play(polls: &Polls, look: impl Fn(f64) -> Option<Look>) -> Option<(f64, Release)> {
    let mut hold = Hold::after(polls)?;
    let mut times = (0..).map(|step| STEP * step);
    times.find_map(|now| Some((now.as_secs_f64(), hold.check(now, look(now.as_secs_f64()))?)))
}

fn wrote(bytes: f64) -> Option<Look> {
    Some(Look { bytes_written: bytes as u64, ..Look::default() })
}

#[test]
fn news_and_a_single_look_are_not_held() {
    let is_held = |start, outputs| Hold::after(&polls(start, outputs, 15.0)).is_some();
    assert!(is_held(Some(""), &[""]) && is_held(None, &["", ""]) && is_held(Some("part 1\n"), &["part 2\n"]));
    assert!(is_held(Some("error in 1\n"), &["error in 2\n"]));
    assert!(!is_held(Some(""), &[]) && !is_held(None, &[""]) && !is_held(Some(""), &["watching\n"]));
    for news in ["Ready in 3 s\n", "Overwrite? [y/N] ", "Password: ", "test a ... FAILED\n"] {
        assert!(Hold::after(&polls(Some("part 1\n"), &[news], 15.0)).is_none(), "{news}");
    }
}

#[test]
fn a_pause_is_news_after_silence_or_steady_work_but_not_in_a_watcher() {
    let silent = polls(Some(""), &[""], 30.0);
    let chatty = polls(Some("a\n"), &["b\n"], 30.0);
    assert_eq!(play(&silent, |now| wrote(if now < 9.0 { 0.0 } else { 6.0 })), Some((11.0, Release::Paused)));
    assert_eq!(play(&chatty, |now| wrote(now.min(9.0))), Some((11.0, Release::Paused)));
    assert_eq!(play(&chatty, |now| wrote(now / 3.0)), Some((60.0, Release::TimeUp)));
    assert_eq!(play(&chatty, wrote), Some((60.0, Release::TimeUp)));
}

#[test]
fn only_a_new_listener_ends_the_hold_of_a_build_beside_a_server() {
    let look = |now: f64| Some(Look { listeners: [1, if now < 7.0 { 1 } else { 2 }].into(), ..Look::default() });
    assert_eq!(play(&polls(Some(""), &[""], 30.0), look), Some((7.0, Release::Listening)));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn no_hold_outlasts_its_limit(waited in 0.0..1e6, rate in 0.0..9.0) {
        let polls = polls(Some(""), &[""], waited);
        prop_assert!(play(&polls, |now| wrote(now * rate)).unwrap().0 <= 120.0);
        prop_assert!(play(&polls, |_| None).unwrap().0 <= 10.0);
    }
}

use proptest::prelude::*;
use serde::Deserialize;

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

/// Back-to-back polls from a public Codex session.
#[derive(Deserialize)]
struct Run {
    follows_start: bool,
    then: String,
    /// The tool, the seconds at which it was called and answered, and the request's input tokens.
    polls: Vec<(String, f64, f64, u64)>,
}

impl Run {
    /// With a long default yield, the call before a code-mode `wait` lasts until that `wait` would have returned.
    fn without_yields(mut self) -> Self {
        self.polls.dedup_by(|next, poll| {
            if next.0 == "wait" {
                poll.2 = next.2;
            }
            next.0 == "wait"
        });
        self.polls.retain(|poll| poll.0 != "wait");
        self
    }

    /// The polls that are left, and how late the model is if it gave up on the command.
    fn replay(&self) -> (usize, Option<f64>) {
        let (Some(first), Some(last)) = (self.polls.first(), self.polls.last()) else { return (0, None) };
        let has_exited = ["exited", "unknown"].contains(&self.then.as_str());
        let began = if self.follows_start { 0.0 } else { first.1 };
        let mut count = 0;
        let mut held = 0.0;
        for (_, _, answered, _) in &self.polls {
            count += 1;
            let now = answered + held;
            if now >= last.2 && (has_exited || held > 0.0) {
                break;
            }
            let seen = polls(self.follows_start.then_some(""), &vec![""; count], now - began);
            held += play(&seen, |_| wrote(0.0)).map_or(0.0, |(seconds, _)| seconds);
            if !has_exited && answered + held >= last.2 {
                break;
            }
        }
        (count, (!has_exited).then(|| self.polls[count - 1].2 + held - last.2))
    }
}

#[test]
fn half_of_the_polls_of_real_sessions_go() {
    let runs = || include_str!("polls.jsonl").lines().map(|line| serde_json::from_str::<Run>(line).unwrap());
    let all: usize = runs().map(|run| run.polls.len()).sum();
    let removed = |left: usize| 100 * (all - left) / all;
    let by_hold = removed(runs().map(|run| run.replay().0).sum());
    let by_both = removed(runs().map(|run| run.without_yields().replay().0).sum());
    let mut delays: Vec<_> = runs().filter_map(|run| run.without_yields().replay().1).collect();
    delays.sort_by(f64::total_cmp);
    let delay = delays[delays.len() / 2];
    println!("of {all} polls the hold removes {by_hold}%, and {by_both}% with long yields");
    println!("in {} runs the model moved on, {delay:.0} s late at the median", delays.len());
    assert!(by_hold >= 40 && by_both >= 50 && delay <= 60.0);
}

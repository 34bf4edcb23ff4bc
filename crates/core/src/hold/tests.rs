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

fn writer(bytes: f64) -> Command {
    Command { bytes_written: bytes as u64, ..Command::default() }
}

fn wrote(bytes: f64) -> Option<Look> {
    Some([("polled".into(), writer(bytes))].into())
}

fn beside(polled: Command, other: Command) -> Option<Look> {
    Some([("polled".into(), polled), ("other".into(), Command { is_bystander: true, ..other })].into())
}

#[test]
fn news_and_a_single_look_are_not_held() {
    let is_held = |start, outputs| Hold::after(&polls(start, outputs, 15.0)).is_some();
    assert!(is_held(Some(""), &[""]) && is_held(None, &["", ""]) && is_held(Some("part 1\n"), &["part 2\n"]));
    assert!(is_held(Some("error in 1\n"), &["error in 2\n"]));
    assert!(!is_held(Some(""), &[]) && !is_held(None, &[""]) && !is_held(Some(""), &["watching\n"]));
    assert!(is_held(Some("..."), &["...."]) && !is_held(Some("banner\n"), &["", "watching\n"]));
    for news in [
        "Ok to proceed? (y) ",
        "Your name ",
        "Ready in 3 s\n",
        "Overwrite? [y/N] ",
        "Password: ",
        "test a ... FAILED\n",
    ] {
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
    let slow_watcher = polls(Some("a\n"), &["b\n", "c\n"], 30.0);
    assert_eq!(play(&slow_watcher, |now| wrote(now / 10.0)), Some((60.0, Release::TimeUp)));
    assert_eq!(play(&slow_watcher, |now| wrote(now.min(9.0))), Some((11.0, Release::Paused)));
}

#[test]
fn a_line_is_news_after_a_banner_and_beside_a_chatty_command() {
    let line_at = |second: f64, now: f64| if now < second { 0.0 } else { 6.0 };
    let after_banner = polls(Some("banner\n"), &[""], 30.0);
    assert_eq!(play(&after_banner, |now| wrote(line_at(1.0, now))), Some((3.0, Release::Paused)));
    assert_eq!(
        play(&after_banner, |now| beside(writer(line_at(9.0, now)), writer(now))),
        Some((11.0, Release::Paused))
    );
    assert_eq!(play(&after_banner, |now| beside(writer(0.0), writer(now / 9.0))), Some((60.0, Release::TimeUp)));
    let after_output = polls(Some("banner\n"), &["compiling\n"], 30.0);
    assert_eq!(play(&after_output, |now| wrote(line_at(1.0, now))), Some((5.0, Release::Paused)));
    assert_eq!(play(&after_output, |_| wrote(0.0)), Some((4.0, Release::Paused)));
}

#[test]
fn a_wait_for_input_counts_if_it_is_new_or_the_polled_commands() {
    let silent = polls(Some(""), &[""], 30.0);
    let reader = |reads_terminal| Command { reads_terminal, ..Command::default() };
    assert_eq!(play(&silent, |_| beside(reader(false), reader(true))), Some((60.0, Release::TimeUp)));
    assert_eq!(play(&silent, |_| beside(reader(true), reader(false))), Some((0.0, Release::Question)));
    assert_eq!(play(&silent, |now| beside(reader(false), reader(now >= 7.0))), Some((7.0, Release::Question)));
}

#[test]
fn only_a_new_listener_ends_the_hold_of_a_build_beside_a_server() {
    let silent = polls(Some(""), &[""], 30.0);
    let server = |socket| Command { listeners: [1, socket].into(), ..Command::default() };
    let look = |now: f64| beside(writer(0.0), server(if now < 7.0 { 1 } else { 2 }));
    assert_eq!(play(&silent, look), Some((7.0, Release::Listening)));
    assert_eq!(play(&silent, |_| beside(server(1), writer(0.0))), Some((0.0, Release::Listening)));
}

#[test]
fn a_wait_for_workers_is_held_unless_it_was_long() {
    let limit = |waited| Hold::for_workers(Duration::from_secs(waited)).map(|hold| hold.limit.as_secs());
    assert_eq!([10, 30, 180, 240, 3600].map(limit), [Some(120), Some(120), Some(60), None, None]);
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

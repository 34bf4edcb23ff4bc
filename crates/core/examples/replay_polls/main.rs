//! Replays runs of polls through the hold's policy, and prints what it saves as JSON: `replay_polls FILE`.
//!
//! The runs have no output, so each command counts as silent and no hold is cut short by news.

use std::error::Error;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use waitfold_core::hold::{Hold, Look, Polls};

const STEP: Duration = Duration::from_millis(500);

/// Back-to-back polls of one command in Codex.
#[derive(Clone, Deserialize)]
struct Run {
    follows_start: bool,
    then: String,
    polls: Vec<Poll>,
}

/// Its times are seconds since the command began.
#[derive(Clone, Deserialize)]
struct Poll {
    tool: String,
    asked: f64,
    answered: f64,
    _input_tokens: u64,
}

/// The seconds for which a request is held, if the command shows no sign of life.
fn held_for(polls: &Polls) -> f64 {
    let Some(mut hold) = Hold::after(polls) else { return 0.0 };
    let mut now = Duration::ZERO;
    while hold.check(now, Some(Look::default())).is_none() {
        now += STEP;
    }
    now.as_secs_f64()
}

impl Run {
    /// With a long default yield, the call before a code-mode `wait` lasts until that `wait` would have returned.
    fn without_yields(mut self) -> Self {
        self.polls.dedup_by(|next, poll| {
            if next.tool == "wait" {
                poll.answered = next.answered;
            }
            next.tool == "wait"
        });
        self.polls.retain(|poll| poll.tool != "wait");
        self
    }

    /// The polls that are left, and how late the model is if it gave up on the command.
    fn replay(&self) -> (usize, Option<f64>) {
        let (Some(first), Some(last)) = (self.polls.first(), self.polls.last()) else { return (0, None) };
        let has_exited = ["exited", "unknown"].contains(&self.then.as_str());
        let began = if self.follows_start { 0.0 } else { first.asked };
        let mut count = 0;
        let mut held = 0.0;
        for poll in &self.polls {
            count += 1;
            let now = poll.answered + held;
            if now >= last.answered && (has_exited || held > 0.0) {
                break;
            }
            held += held_for(&Polls {
                start: self.follows_start.then(String::new),
                outputs: vec![String::new(); count],
                waited: Duration::try_from_secs_f64(now - began).unwrap_or_default(),
            });
            if !has_exited && poll.answered + held >= last.answered {
                break;
            }
        }
        (count, (!has_exited).then(|| self.polls[count - 1].answered + held - last.answered))
    }
}

#[derive(Serialize)]
struct Saving {
    polls: usize,
    /// Of the polls that are removed.
    percent: f64,
    /// In seconds and in order, one for each run in which the model moved on.
    delays: Vec<f64>,
}

impl Saving {
    fn of(polls: usize, runs: impl Iterator<Item = Run>) -> Self {
        let (counts, delays): (Vec<_>, Vec<_>) = runs.map(|run| run.replay()).unzip();
        let mut delays: Vec<_> = delays.into_iter().flatten().collect();
        delays.sort_by(f64::total_cmp);
        let removed = polls - counts.iter().sum::<usize>();
        Self { polls, percent: 100.0 * removed as f64 / polls as f64, delays }
    }
}

#[derive(Serialize)]
struct Report {
    hold: Saving,
    hold_and_yield: Saving,
}

fn replay(text: &str) -> Result<Report, String> {
    let mut runs = Vec::new();
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').trim_end().lines()) {
        runs.push(serde_json::from_str::<Run>(line).map_err(|error| format!("run {number}: {error}"))?);
    }
    let polls = runs.iter().map(|run| run.polls.len()).sum();
    if polls == 0 {
        return Err("there are no polls".into());
    }
    let hold = Saving::of(polls, runs.iter().cloned());
    Ok(Report { hold, hold_and_yield: Saving::of(polls, runs.into_iter().map(Run::without_yields)) })
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("give the path of a file of polls")?;
    let report = replay(&std::fs::read_to_string(path)?)?;
    Ok(serde_json::to_writer(std::io::stdout(), &report)?)
}

#[test]
fn the_policy_keeps_its_saving_and_its_delay_on_public_sessions() {
    let Report { hold, hold_and_yield } = replay(include_str!("polls.jsonl")).unwrap();
    for (saving, least) in [(hold, 44.0), (hold_and_yield, 50.0)] {
        let delay = saving.delays[saving.delays.len() / 2];
        assert!(saving.percent >= least && delay <= 50.0, "{}% and {delay} s", saving.percent);
    }
}

//! What every squad call answers.

use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use waitfold_core::{Cursor, digest, span, text};

use super::options::ApplyOptions;
use super::run::{Run, State};
use super::some_of;

const SUMMARY_LINES: usize = 3;
/// Holds a failure's digest, with the task's name and the path of its log.
const LONGEST_LINE: usize = digest::LONGEST + 600;
const SHORTEST_CAP_MS: u64 = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Wait,
    Apply,
    /// Read the summary, and decide.
    Inspect,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Planning,
    ReviewWindow,
    AgentRunning,
    ReadyToApply,
    Applied,
    NoChanges,
    Cancelled,
    Error,
}

/// What the caller can do next. The command line and the MCP server each put it in their own words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Wait,
    Cancel,
    Revise,
    Verify,
    Diff,
    Apply { unverified: bool, markers: bool },
}

/// How a patch fits the checkout.
pub enum Fit {
    /// It changes the checkout, and leaves these conflicts in it.
    Changes {
        described: String,
        conflicts: Vec<String>,
    },
    /// The checkout has all of it.
    Present,
    /// It conflicts in these paths, and markers were not asked for.
    Conflicts(Vec<String>),
    /// All that is missing conflicts in files that can hold no markers.
    Unmarkable(Vec<String>),
    Refused(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Reply {
    pub run_id: String,
    pub state: State,
    pub next_action: Action,
    /// For a director that polls: how long to leave it. 0 once the run has ended.
    pub forced_wait_ms: u64,
    pub wait_reason: Reason,
    /// Whether anything has happened since the event in `options.after`.
    pub has_update: bool,
    pub event_id: Cursor,
    /// At most three lines.
    pub summary: Vec<String>,
    /// Holds `plan.md`, each task's requirements and patch, `report.md` and `patch.diff`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(serialize_with = "waitfold_core::text::serialize_path")]
    pub folder: Option<PathBuf>,
    /// Settings that were given, and have no effect.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    pub ignored_settings: Vec<String>,
    /// From apply: whether this call changed the checkout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<bool>,
    /// From a dry run: whether a real one would succeed now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub would_apply: Option<bool>,
    /// From apply: as it was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dry_run: Option<bool>,
    /// The calls that can come next.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    pub next_steps: Vec<String>,
    /// Becomes `next_steps`, through [`Self::worded`].
    #[serde(skip)]
    next: Vec<Next>,
}

/// Limits the number and length of `lines` and makes them printable, since they may come from an agent.
pub fn summary(lines: &[String]) -> Vec<String> {
    lines.iter().take(SUMMARY_LINES).map(|line| text::printable(&text::head(line, LONGEST_LINE))).collect()
}

impl Reply {
    /// `cursor` is that of the run's last event.
    pub fn new(run: &Run, cursor: Cursor, after: Cursor, now: Timestamp) -> Self {
        let (next_action, wait_reason) = match run.state {
            State::Planning => (Action::Wait, Reason::Planning),
            State::Review => (Action::Wait, Reason::ReviewWindow),
            State::Coding | State::Merging | State::Verifying => (Action::Wait, Reason::AgentRunning),
            _ if run.is_applied => (Action::None, Reason::Applied),
            State::Done => (Action::Apply, Reason::ReadyToApply),
            State::NoChanges => (Action::None, Reason::NoChanges),
            State::Cancelled => (Action::None, Reason::Cancelled),
            State::Failed | State::TimedOut | State::Conflict | State::Lost => (Action::Inspect, Reason::Error),
        };
        // A supervisor's death writes no event, but must still count as an update.
        let event_id = cursor + Cursor::from(run.state == State::Lost);
        Self {
            run_id: run.id.clone(),
            state: run.state,
            next_action,
            forced_wait_ms: forced_wait_ms(run, now),
            wait_reason,
            has_update: event_id > after,
            event_id,
            summary: summary(&run.summary),
            folder: (run.state == State::Review || run.state.is_final()).then(|| run.folder()),
            ignored_settings: run.ignored.clone(),
            applied: None,
            would_apply: None,
            dry_run: None,
            next_steps: Vec::new(),
            next: next(run),
        }
    }

    /// The reply with its `next_steps`, each made by `word` from the step and the run's id.
    pub fn worded(self, word: impl Fn(Next, &str) -> String) -> Self {
        Self { next_steps: self.next.iter().map(|next| word(*next, &self.run_id)).collect(), ..self }
    }

    /// The reply with one more line in its summary.
    pub fn noting(mut self, line: String) -> Self {
        self.summary.push(line);
        Self { summary: summary(&self.summary), ..self }
    }

    /// Turns a run's status into the reply of an apply.
    pub fn of_apply(self, fit: Fit, options: &ApplyOptions) -> Self {
        let is_dry = options.dry_run;
        let unverified = self.state != State::Done;
        let changes = matches!(fit, Fit::Changes { .. });
        let is_clean = matches!(&fit, Fit::Changes { conflicts, .. } if conflicts.is_empty());
        let mut next = Vec::new();
        let mut lines = Vec::new();
        let mut next_action = Action::Inspect;
        match fit {
            Fit::Changes { described, conflicts } => {
                lines.push(format!("{} {described}", if is_dry { "This dry run would change" } else { "Changed" }));
                if is_clean {
                    next_action = if is_dry { Action::Apply } else { Action::None };
                } else {
                    lines.push(format!("Conflicts to resolve by hand: {}", some_of(&conflicts)));
                }
                next.extend(is_dry.then_some(Next::Apply { unverified, markers: !is_clean }));
            }
            Fit::Present => {
                lines.push("The checkout has this patch already. Nothing was changed.".into());
                next_action = Action::None;
            }
            Fit::Conflicts(paths) => {
                lines.push(format!("Not applied: it conflicts with the checkout in: {}", some_of(&paths)));
                if self.wait_reason == Reason::Applied {
                    lines.push("It was applied once, and those files differ from it now.".into());
                }
                next.push(Next::Apply { unverified, markers: true });
            }
            Fit::Unmarkable(paths) => {
                lines.push(format!("Not applied: it conflicts where no markers can go: {}", some_of(&paths)));
                next.push(Next::Diff);
            }
            Fit::Refused(why) => lines.push(format!("Not applied: {why}")),
        }
        lines.extend(unverified.then(|| "The patch has not passed verify.".into()));
        Self {
            next_action,
            wait_reason: match next_action {
                Action::None => Reason::Applied,
                Action::Apply => Reason::ReadyToApply,
                _ => Reason::Error,
            },
            summary: summary(&lines),
            applied: Some(changes && !is_dry),
            would_apply: is_dry.then_some(is_clean),
            dry_run: Some(is_dry),
            next,
            ..self
        }
    }
}

fn next(run: &Run) -> Vec<Next> {
    let apply = |unverified| Next::Apply { unverified, markers: false };
    match run.state {
        State::Review => vec![Next::Wait, Next::Cancel],
        _ if !run.state.is_final() => vec![Next::Wait],
        _ if run.is_applied => Vec::new(),
        State::Done => vec![apply(false)],
        State::NoChanges | State::Cancelled => Vec::new(),
        _ if run.has_unverified_patch() => vec![Next::Revise, Next::Verify, Next::Diff, apply(true)],
        _ => vec![Next::Revise, Next::Diff],
    }
}

/// Grows with the time in the state. The jitter is fixed for a run and a step, so that directors drift apart.
fn forced_wait_ms(run: &Run, now: Timestamp) -> u64 {
    let (steps, longest) = match run.state {
        _ if run.state.is_final() => return 0,
        State::Coding => ([(20, 8), (60, 15), (300, 30)], 60),
        _ => ([(10, 4), (30, 8), (90, 15)], 30),
    };
    let elapsed = span::between(run.since, now).as_secs();
    let seconds: u32 = steps.into_iter().find(|(until, _)| elapsed < *until).map_or(longest, |(_, seconds)| seconds);
    let swing = (text::fingerprint(format!("{seconds} {}", run.id).as_bytes()) % 2001) as f64 / 1000.0 - 1.0;
    let jittered = f64::from(seconds) * 1000.0 * (1.0 + swing * run.polling.jitter_ratio.clamp(0.0, 0.5));
    (jittered as u64).next_multiple_of(100).min(run.polling.max_ms.max(SHORTEST_CAP_MS))
}

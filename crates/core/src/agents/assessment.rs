//! Decides an agent's state from its hooks, the host's own records, its children and whether its host is alive.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

use super::fact::{Ending, Outcome};
use super::names::Resolved;
use super::record::{Agent, Owned};
use super::roster::Roster;
use super::{DEEPEST_NESTING, INTERIM_AFTER, RESTART_WITHIN, State, UNOBSERVED_AFTER};
use crate::{Cursor, Span};

/// A record that names no turn and is dated this soon after a restart may be about the turn before.
const LATE_RECORD: Span = Span::seconds(1);
/// File times come from a coarser clock than ours.
const CLOCK_TICK: Duration = Duration::from_millis(20);
/// How long a host may take to try a failed model request again.
const RETRY_WITHIN: Span = Span::seconds(15);

/// What a host's own files say of one agent. They are undocumented, so they only confirm or correct.
#[derive(Clone, Debug, Default)]
pub struct HostStatus {
    pub record: Record,
    pub active_at: Option<Timestamp>,
    /// Background commands that no hook announces.
    pub commands: Vec<Owned>,
    /// The exit code of each of those that failed.
    pub failed_commands: HashMap<String, i32>,
    /// When each of the agent's background tasks ended.
    pub ended_tasks: HashMap<String, Timestamp>,
    /// The agent runs in another agent's foreground, so it is never in the list of background tasks.
    pub is_foreground: bool,
}

#[derive(Clone, Debug, Default)]
pub enum Record {
    /// Absent or not recognised: the hooks decide.
    #[default]
    Silent,
    /// The host writes down each turn's start and end.
    Turns { latest: Turn, earlier: HashSet<String> },
    /// The host marks an agent as finished, and announces endings, without naming turns.
    Marks { finished_at: Option<Timestamp>, announced: Option<Ending> },
}

#[derive(Clone, Debug, Default)]
pub struct Turn {
    pub id: String,
    pub started_at: Timestamp,
    pub ending: Option<Ending>,
}

/// Reads what is not in the log: the host's status files, and whether its process is gone.
pub trait HostReader {
    fn host_status(&mut self, agent: &Agent) -> HostStatus;
    fn is_gone(&mut self, host: &str) -> bool;

    /// Whether the command that the agent's permission prompt was about is running.
    fn is_approved(&mut self, _: &Agent) -> bool {
        false
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Assessment {
    pub state: State,
    /// Set once the agent has settled.
    pub ending: Option<Ending>,
    /// The last sign of life, its children's included.
    pub active_at: Timestamp,
    /// When the passing of time alone may change the state.
    pub recheck_at: Option<Timestamp>,
    /// What an idle agent is waiting for.
    pub awaits: Option<String>,
    /// The answer of an idle agent that only commands have held up for a while. A dev server, for one, never ends.
    pub interim: Option<Ending>,
    /// What has happened since the agent answered, and its report therefore leaves out.
    pub unreported: Vec<String>,
    /// A message came after its answer. That is no task, so the answer stands.
    pub has_unread_message: bool,
}

impl Assessment {
    pub fn with_stall(mut self, stall: Option<Span>, now: Timestamp) -> Self {
        if let Some(stalls_at) = stall.filter(|_| !self.state.is_settled()).map(|stall| stall.after(self.active_at)) {
            if now >= stalls_at { self.state = State::Stalled } else { self.recheck(stalls_at) }
        }
        self
    }

    /// The cursor for this state, given where the record's phase began. A state that no hook announced has no event of
    /// its own, so it uses a position next to `phase`. That keeps the cursors of successive states increasing.
    pub fn cursor(&self, agent: &Agent, phase: Cursor) -> Cursor {
        (phase + u64::from(self.ending.is_some()) - u64::from(agent.ending.is_some())).max(1)
    }

    fn recheck(&mut self, at: Timestamp) {
        self.recheck_at = Some(self.recheck_at.map_or(at, |earlier| earlier.min(at)));
    }

    /// Whether `until` is in the future. If so, schedules a recheck for then.
    fn is_before(&mut self, until: Timestamp, now: Timestamp) -> bool {
        (now < until).then(|| self.recheck(until)).is_some()
    }

    fn settle(self, ending: Ending) -> Self {
        Self {
            state: ending.outcome.into(),
            ending: Some(ending),
            recheck_at: None,
            awaits: None,
            interim: None,
            ..self
        }
    }
}

/// How a child or a background command stands.
enum Progress {
    /// With how it failed, if it did.
    EndedAt(Timestamp, Option<String>),
    /// A command that runs, or a child that has answered and that only commands hold up.
    Lingering,
    /// A child that has yet to answer.
    Working,
}

impl Roster {
    pub fn assess(&self, agent: &Agent, reader: &mut dyn HostReader, now: Timestamp) -> Assessment {
        self.assess_below(agent, &mut Vec::new(), reader, now)
    }

    fn assess_below<'a>(
        &'a self,
        agent: &'a Agent,
        above: &mut Vec<&'a str>,
        reader: &mut dyn HostReader,
        now: Timestamp,
    ) -> Assessment {
        let host_status = reader.host_status(agent);
        let active_at = host_status.active_at.map_or(agent.seen_at, |at| at.max(agent.seen_at));
        let mut assessment = Assessment {
            state: State::Running,
            ending: None,
            active_at,
            recheck_at: None,
            awaits: None,
            interim: None,
            unreported: Vec::new(),
            has_unread_message: false,
        };

        if let Some(ending) = latest_ending(agent, &host_status.record, &mut assessment, now) {
            let mut restart_by = restart_for_message(agent, &ending);
            let mut has_working_child = false;
            if ending.outcome == Outcome::Stopped {
                above.push(&agent.id);
                for owned in agent.owned.iter().chain(&host_status.commands) {
                    match self.progress_of(owned, &host_status, &mut assessment, above, reader, now) {
                        Progress::Working => {
                            has_working_child = true;
                            assessment.awaits = Some(owned.handle.clone());
                        }
                        Progress::Lingering => _ = assessment.awaits.get_or_insert_with(|| owned.handle.clone()),
                        Progress::EndedAt(at, failure) => {
                            if owned.restarts && at > agent.started_at {
                                restart_by = restart_by.max(Some(RESTART_WITHIN.after(at.max(ending.at))));
                            }
                            // A child is owned under both its id and its name.
                            let is_news =
                                |failure: &String| at >= ending.at && !assessment.unreported.contains(failure);
                            let failure = failure.filter(is_news);
                            assessment.unreported.extend(failure);
                        }
                    }
                }
                assessment.has_unread_message = agent.mailed_at.is_some_and(|at| at > ending.at);
                if agent.claimed_at.is_some_and(|at| at > ending.at) {
                    assessment.unreported.push("a new worker was refused its name: give it a follow-up task".into());
                }
                above.pop();
            }
            assessment.state = State::Idle;
            if assessment.awaits.is_none() {
                let may_restart = restart_by.is_some_and(|by| assessment.is_before(by, now));
                return if may_restart { assessment } else { assessment.settle(ending) };
            }
            let interim_at = restart_by.into_iter().fold(INTERIM_AFTER.after(ending.at), Timestamp::max);
            if !has_working_child && !assessment.is_before(interim_at, now) {
                assessment.interim = Some(ending);
            }
        } else if agent.is_resting {
            assessment.state = State::Idle;
        } else if agent.blocked_at.is_some_and(|at| active_at <= LATE_RECORD.after(at)) && !reader.is_approved(agent) {
            assessment.state = State::Blocked;
        }

        let cut_short = |outcome, at, evidence| Ending::new(outcome, at, None).known_from(evidence);
        if let Some(at) = self.session.ended_at.filter(|at| *at >= agent.started_at) {
            assessment.settle(cut_short(Outcome::Aborted, at, "its session ended first"))
        } else if agent.host.as_deref().is_some_and(|host| reader.is_gone(host)) {
            assessment.settle(cut_short(Outcome::Lost, active_at, "its host's process is gone"))
        } else if let Some(at) =
            agent.missed_at.filter(|at| !host_status.is_foreground && active_at <= LATE_RECORD.after(*at))
        {
            assessment.settle(cut_short(Outcome::Lost, at, "it left the host's list of live tasks without a stop"))
        } else {
            assessment
        }
    }

    fn progress_of<'a>(
        &'a self,
        owned: &Owned,
        host_status: &HostStatus,
        parent: &mut Assessment,
        above: &mut Vec<&'a str>,
        reader: &mut dyn HostReader,
        now: Timestamp,
    ) -> Progress {
        match self.resolve(&owned.handle, None) {
            Resolved::One(id) if above.contains(&id.as_str()) || above.len() >= DEEPEST_NESTING => {
                Progress::EndedAt(owned.since, None)
            }
            Resolved::One(id) => {
                let child = self.assess_below(&self.agents[&id], above, reader, now);
                parent.active_at = parent.active_at.max(child.active_at);
                if let Some(at) = child.recheck_at {
                    parent.recheck(at);
                }
                match child.ending {
                    Some(ending) => {
                        let name = self.agents[&id].profile.aliases.first().unwrap_or(&id);
                        let failure = match ending.outcome {
                            Outcome::Stopped => child.unreported.first().map(|news| format!("below {name}, {news}")),
                            _ => Some(format!("its worker {name} ended as {}", child.state.name())),
                        };
                        Progress::EndedAt(ending.at, failure)
                    }
                    None if child.interim.is_some() => Progress::Lingering,
                    None => Progress::Working,
                }
            }
            Resolved::Spawning(at) => {
                let may_appear = parent.is_before(UNOBSERVED_AFTER.after(at), now) || self.has_unnamed_worker();
                if may_appear { Progress::Working } else { Progress::EndedAt(at, None) }
            }
            Resolved::Many(_) | Resolved::Unknown => {
                let ended_at = owned.ended_at.or(host_status.ended_tasks.get(&owned.handle).copied());
                let exit_code = host_status.failed_commands.get(&owned.handle);
                let failure = exit_code.map(|code| format!("its {} exited {code}", owned.handle));
                ended_at.map_or(Progress::Lingering, |at| Progress::EndedAt(at, failure))
            }
        }
    }
}

/// The time by which a message that reached the agent during this turn would have started another turn.
fn restart_for_message(agent: &Agent, ending: &Ending) -> Option<Timestamp> {
    let queued = agent.queued.as_ref().map(|queued| queued.restart_within.after(queued.at.max(ending.at)));
    let under_way = agent.asking.as_ref().filter(|asking| asking.at <= ending.at);
    queued.max(under_way.map(|asking| RESTART_WITHIN.after(asking.at)))
}

/// How the agent's latest turn ended, or `None` while it runs.
fn latest_ending(agent: &Agent, record: &Record, assessment: &mut Assessment, now: Timestamp) -> Option<Ending> {
    // A mark older than this belongs to an earlier turn, whether or not a hook reported that turn's end.
    let marks_from = if agent.has_past() { LATE_RECORD.after(agent.started_at) } else { agent.started_at - CLOCK_TICK };
    let Some(hook_ending) = &agent.ending else {
        return match record {
            Record::Silent => {
                agent.faltered.clone().filter(|error| !assessment.is_before(RETRY_WITHIN.after(error.at), now))
            }
            Record::Turns { latest, .. } => latest.ending.clone().filter(|ending| {
                ending.turn != agent.spent_turn && (!agent.has_past() || ending.at >= agent.started_at)
            }),
            Record::Marks { announced, .. } => announced.clone().filter(|ending| ending.at >= marks_from),
        };
    };
    // Another hook may have refused this stop and sent the agent back to work.
    let may_be_refused = hook_ending.outcome == Outcome::Stopped && !hook_ending.is_confirmed;
    let accepted = |at: Timestamp| Ending { at: at.max(hook_ending.at), ..hook_ending.clone() };
    match record {
        Record::Turns { latest, .. } if hook_ending.turn.as_ref() == Some(&latest.id) => match &latest.ending {
            _ if !may_be_refused => Some(hook_ending.clone()),
            Some(ending) if ending.outcome == Outcome::Stopped => Some(Ending {
                report: hook_ending.report.clone().or_else(|| ending.report.clone()),
                ..accepted(ending.at)
            }),
            other => other.clone(),
        },
        Record::Turns { latest, earlier } => {
            let is_superseded = latest.started_at > hook_ending.at
                || hook_ending.turn.as_ref().is_some_and(|turn| earlier.contains(turn));
            if is_superseded {
                return latest.ending.clone();
            }
            let may_lag = may_be_refused
                && hook_ending.turn.is_some()
                && assessment.is_before(RESTART_WITHIN.after(hook_ending.at), now);
            (!may_lag).then(|| hook_ending.clone())
        }
        Record::Marks { finished_at, announced } if may_be_refused => {
            let failure =
                announced.clone().filter(|ending| ending.outcome != Outcome::Stopped && ending.at >= hook_ending.at);
            let fresh_from = (hook_ending.at - CLOCK_TICK).min(marks_from);
            failure.or_else(|| finished_at.filter(|at| *at >= fresh_from).map(accepted))
        }
        // This agent has no records to confirm a stop, so wait briefly to see whether its turn continues.
        Record::Silent if may_be_refused && agent.profile.born.is_some() => {
            (!assessment.is_before(RESTART_WITHIN.after(hook_ending.at), now)).then(|| hook_ending.clone())
        }
        Record::Marks { .. } | Record::Silent => Some(hook_ending.clone()),
    }
}

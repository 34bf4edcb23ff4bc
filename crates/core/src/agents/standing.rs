//! An agent's state: its hooks, weighed against the host's own records, its children and its host's life.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

use super::fact::{Ending, Outcome};
use super::names::Resolved;
use super::record::{Agent, Owned};
use super::roster::Roster;
use super::{DEEPEST_NESTING, RESTART_WITHIN, State, UNOBSERVED_AFTER};
use crate::{Cursor, Span};

/// A record that names no turn and is dated this soon after a restart may be about the turn before.
const LATE_RECORD: Span = Span::seconds(1);
/// File times come from a coarser clock than ours.
const CLOCK_TICK: Duration = Duration::from_millis(20);
/// How long a host may take to try a failed model request again.
const RETRY_WITHIN: Span = Span::seconds(15);

/// What a host's own files say of one agent. They are undocumented, so they only confirm or correct.
#[derive(Clone, Debug, Default)]
pub struct Testimony {
    pub record: Record,
    pub active_at: Option<Timestamp>,
    /// Background commands that no hook announces.
    pub commands: Vec<Owned>,
    /// When each of the agent's background tasks ended.
    pub ended_tasks: HashMap<String, Timestamp>,
    /// It runs in another agent's foreground, so the list of background tasks never has it.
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

/// The world outside the log.
pub trait Witness {
    fn testimony(&mut self, agent: &Agent) -> Testimony;
    fn is_gone(&mut self, host: &str) -> bool;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    pub state: State,
    /// Set once it has settled.
    pub ending: Option<Ending>,
    /// The last sign of life, its children's included.
    pub active_at: Timestamp,
    /// When the passing of time alone may change the state.
    pub recheck_at: Option<Timestamp>,
    /// What an idle agent is waiting for.
    pub awaits: Option<String>,
}

impl Standing {
    pub fn with_stall(mut self, stall: Option<Span>, now: Timestamp) -> Self {
        if let Some(stalls_at) = stall.filter(|_| !self.state.is_settled()).map(|stall| stall.after(self.active_at)) {
            if now >= stalls_at { self.state = State::Stalled } else { self.recheck(stalls_at) }
        }
        self
    }

    /// The cursor for this state, given where the record's phase began. A state that no hook announced has no event of
    /// its own, so it borrows the position next to that phase: each state's cursor is then past the one before.
    pub fn cursor(&self, agent: &Agent, phase: Cursor) -> Cursor {
        (phase + u64::from(self.ending.is_some()) - u64::from(agent.ending.is_some())).max(1)
    }

    fn recheck(&mut self, at: Timestamp) {
        self.recheck_at = Some(self.recheck_at.map_or(at, |earlier| earlier.min(at)));
    }

    /// Whether `until` lies ahead. If so, the state is looked at again then.
    fn is_before(&mut self, until: Timestamp, now: Timestamp) -> bool {
        (now < until).then(|| self.recheck(until)).is_some()
    }

    fn settle(self, ending: Ending) -> Self {
        Self { state: ending.outcome.into(), ending: Some(ending), recheck_at: None, awaits: None, ..self }
    }
}

impl Roster {
    pub fn standing(&self, agent: &Agent, witness: &mut dyn Witness, now: Timestamp) -> Standing {
        self.standing_below(agent, &mut Vec::new(), witness, now)
    }

    fn standing_below<'a>(
        &'a self,
        agent: &'a Agent,
        above: &mut Vec<&'a str>,
        witness: &mut dyn Witness,
        now: Timestamp,
    ) -> Standing {
        let testimony = witness.testimony(agent);
        let active_at = testimony.active_at.map_or(agent.seen_at, |at| at.max(agent.seen_at));
        let mut standing = Standing { state: State::Running, ending: None, active_at, recheck_at: None, awaits: None };

        if let Some(ending) = weigh(agent, &testimony.record, &mut standing, now) {
            let mut restart_by = restart_for_message(agent, &ending);
            if ending.outcome == Outcome::Stopped {
                above.push(&agent.id);
                for owned in agent.owned.iter().chain(&testimony.commands) {
                    match self.end_of(owned, &testimony, &mut standing, above, witness, now) {
                        None => standing.awaits = Some(owned.handle.clone()),
                        Some(at) if owned.restarts && at > agent.started_at => {
                            restart_by = restart_by.max(Some(RESTART_WITHIN.after(at.max(ending.at))));
                        }
                        Some(_) => {}
                    }
                }
                above.pop();
            }
            standing.state = State::Idle;
            if standing.awaits.is_none() {
                let may_restart = restart_by.is_some_and(|by| standing.is_before(by, now));
                return if may_restart { standing } else { standing.settle(ending) };
            }
        } else if agent.is_resting {
            standing.state = State::Idle;
        } else if agent.blocked_at.is_some_and(|at| active_at <= LATE_RECORD.after(at)) {
            standing.state = State::Blocked;
        }

        let cut_short = |outcome, at, evidence| Ending::new(outcome, at, None).known_from(evidence);
        if let Some(at) = self.session.ended_at.filter(|at| *at >= agent.started_at) {
            standing.settle(cut_short(Outcome::Aborted, at, "its session ended first"))
        } else if agent.host.as_deref().is_some_and(|host| witness.is_gone(host)) {
            standing.settle(cut_short(Outcome::Lost, active_at, "its host's process is gone"))
        } else if let Some(at) =
            agent.missed_at.filter(|at| !testimony.is_foreground && active_at <= LATE_RECORD.after(*at))
        {
            standing.settle(cut_short(Outcome::Lost, at, "it left the host's list of live tasks without a stop"))
        } else {
            standing
        }
    }

    /// When a child or a background command ended, or nothing while it is live.
    fn end_of<'a>(
        &'a self,
        owned: &Owned,
        testimony: &Testimony,
        parent: &mut Standing,
        above: &mut Vec<&'a str>,
        witness: &mut dyn Witness,
        now: Timestamp,
    ) -> Option<Timestamp> {
        match self.resolve(&owned.handle, None) {
            Resolved::One(id) if above.contains(&id.as_str()) || above.len() >= DEEPEST_NESTING => Some(owned.since),
            Resolved::One(id) => {
                let child = self.standing_below(&self.agents[&id], above, witness, now);
                parent.active_at = parent.active_at.max(child.active_at);
                child.recheck_at.into_iter().for_each(|at| parent.recheck(at));
                child.ending.map(|ending| ending.at)
            }
            Resolved::Spawning(at) => {
                let may_appear = parent.is_before(UNOBSERVED_AFTER.after(at), now) || self.has_unnamed_worker();
                (!may_appear).then_some(at)
            }
            Resolved::Many(_) | Resolved::Unknown => {
                owned.ended_at.or(testimony.ended_tasks.get(&owned.handle).copied())
            }
        }
    }
}

/// The time by which a message that reached the agent in this turn would have started another.
fn restart_for_message(agent: &Agent, ending: &Ending) -> Option<Timestamp> {
    let queued = agent.queued.as_ref().map(|queued| queued.restart_within.after(queued.at.max(ending.at)));
    let under_way = agent.asking.as_ref().filter(|asking| asking.at <= ending.at);
    queued.max(under_way.map(|asking| RESTART_WITHIN.after(asking.at)))
}

/// How the agent's latest turn ended, or nothing while it lasts.
fn weigh(agent: &Agent, record: &Record, standing: &mut Standing, now: Timestamp) -> Option<Ending> {
    // A mark from before this is about an earlier turn, whether or not a hook told of that one's end.
    let marks_from = if agent.has_past() { LATE_RECORD.after(agent.started_at) } else { agent.started_at - CLOCK_TICK };
    let Some(heard) = &agent.ending else {
        return match record {
            Record::Silent => {
                agent.faltered.clone().filter(|error| !standing.is_before(RETRY_WITHIN.after(error.at), now))
            }
            Record::Turns { latest, .. } => latest.ending.clone().filter(|ending| {
                ending.turn != agent.spent_turn && (!agent.has_past() || ending.at >= agent.started_at)
            }),
            Record::Marks { announced, .. } => announced.clone().filter(|ending| ending.at >= marks_from),
        };
    };
    // Another hook may have refused this stop and sent the agent back to work.
    let may_be_refused = heard.outcome == Outcome::Stopped && !heard.is_confirmed;
    let accepted = |at: Timestamp| Ending { at: at.max(heard.at), ..heard.clone() };
    match record {
        Record::Turns { latest, .. } if heard.turn.as_ref() == Some(&latest.id) => match &latest.ending {
            _ if !may_be_refused => Some(heard.clone()),
            Some(ending) if ending.outcome == Outcome::Stopped => {
                Some(Ending { report: heard.report.clone().or_else(|| ending.report.clone()), ..accepted(ending.at) })
            }
            other => other.clone(),
        },
        Record::Turns { latest, earlier } => {
            let is_superseded =
                latest.started_at > heard.at || heard.turn.as_ref().is_some_and(|turn| earlier.contains(turn));
            if is_superseded {
                return latest.ending.clone();
            }
            let may_lag =
                may_be_refused && heard.turn.is_some() && standing.is_before(RESTART_WITHIN.after(heard.at), now);
            (!may_lag).then(|| heard.clone())
        }
        Record::Marks { finished_at, announced } if may_be_refused => {
            let failure =
                announced.clone().filter(|ending| ending.outcome != Outcome::Stopped && ending.at >= heard.at);
            let fresh_from = (heard.at - CLOCK_TICK).min(marks_from);
            failure.or_else(|| finished_at.filter(|at| *at >= fresh_from).map(accepted))
        }
        // It was born with no records to confirm a stop, so a refusal shows only as the turn going on.
        Record::Silent if may_be_refused && agent.profile.born.is_some() => {
            (!standing.is_before(RESTART_WITHIN.after(heard.at), now)).then(|| heard.clone())
        }
        Record::Marks { .. } | Record::Silent => Some(heard.clone()),
    }
}

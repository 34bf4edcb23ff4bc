//! The agents of one session, and the fold that applies facts to them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::DEEPEST_NESTING;
use super::fact::{Dispatch, Ending, Fact, Outcome, Receipt, Target, within_limit};
use super::names::{Resolved, Spawn};
use super::record::{Agent, Owned, Queued};
use crate::Record;

const RECEIPTS_KEPT: usize = 64;

/// What is known of a session apart from its agents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub typed_at: Option<Timestamp>,
    /// Spawn calls whose agents have no id yet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) spawns: Vec<Spawn>,
    /// Endings that belong to one of several agents with the same task.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unclaimed: Vec<(u64, Outcome)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    receipts: Vec<Receipt>,
}

impl Record for Session {}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Roster {
    pub session: Session,
    pub agents: BTreeMap<String, Agent>,
}

impl Roster {
    pub fn apply(&mut self, dispatch: &Dispatch) {
        for fact in &dispatch.facts {
            match fact.id() {
                Some(id) => self.apply_to_agent(id, fact, dispatch),
                None => self.apply_to_session(fact, dispatch),
            }
            self.pair_spawns();
        }
    }

    /// Takes over an agent that is at work in another session. If its hooks got here first, they have the later word.
    pub fn adopt(&mut self, agent: &Agent, records: Option<&PathBuf>) {
        let mut adopted = match self.agents.remove(&agent.id).filter(|known| known.moved_to.is_none()) {
            Some(mut known) => {
                known.profile.merge(&agent.profile);
                known.owned.extend(agent.owned.iter().cloned());
                known
            }
            None => Agent { cursor: None, ..agent.clone() },
        };
        (adopted.profile.records, adopted.is_adopted) = (records.cloned(), true);
        self.agents.insert(agent.id.clone(), adopted);
        self.session.ended_at = None;
    }

    fn apply_to_agent(&mut self, id: &str, fact: &Fact, dispatch: &Dispatch) {
        // One that wakes the agent above it is still awaited by that agent, and not the other way round.
        if matches!(fact, Fact::Owns { handle, .. } if self.is_below(id, handle)) {
            return;
        }
        let at = dispatch.at;
        let before = self.agents.get(id).cloned();
        let agent = self.agents.entry(id.into()).or_insert_with(|| Agent::new(id, at));
        match fact {
            Fact::Known { profile, .. } => agent.profile.merge(profile),
            Fact::Started { turn, .. } => agent.begin_turn(turn.as_ref(), at),
            Fact::Active { .. } => {
                agent.show_life();
                agent.seen_at = at;
            }
            Fact::Blocked { .. } => {
                agent.start(agent.turn.clone().as_ref(), at);
                (agent.blocked_at, agent.cursor) = (Some(at), None);
            }
            Fact::Resting { .. } => agent.is_resting = agent.ending.is_none(),
            Fact::Faltered { error, .. } => agent.faltered = Some(Ending::new(Outcome::Error, at, Some(error))),
            Fact::Handback { report, .. } => {
                // Only an agent at work hands anything back, so a stop before this one was not the end.
                agent.start(None, at);
                agent.handback = Some(within_limit(report));
            }
            Fact::Ended { ending, .. } => agent.end(ending),
            Fact::Confirmed { .. } => agent.ending.iter_mut().for_each(|ending| ending.is_confirmed = true),
            Fact::Owns { handle, restarts, .. } if agent.owned.iter().all(|owned| owned.handle != *handle) => {
                agent.owned.push(Owned { handle: handle.clone(), since: at, ended_at: None, restarts: *restarts });
            }
            _ => {}
        }
        agent.host = dispatch.host.clone().or(agent.host.take());
        if before.as_ref() != Some(agent) {
            agent.seen_at = agent.seen_at.max(at);
        }
    }

    fn is_below(&self, id: &str, other: &str) -> bool {
        let lineage = std::iter::successors(Some(id), |id| self.agents.get(*id)?.profile.parent.as_deref());
        lineage.take(DEEPEST_NESTING).any(|id| id == other)
    }

    fn apply_to_session(&mut self, fact: &Fact, dispatch: &Dispatch) {
        let at = dispatch.at;
        match fact {
            Fact::EndedUnnamed { task, ending, receipt } if !self.is_copy(receipt) => self.end_unnamed(*task, ending),
            Fact::Spawning { parent } => self.begin_spawn(parent.as_ref(), at),
            Fact::Spawned { parent, path } => self.finish_spawn(parent.as_ref(), path, at),
            Fact::Asking { target } => self.find(target).into_iter().for_each(|agent| agent.ask(at)),
            Fact::Asked { target, call, is_queued, restart_within } => match self.find(target) {
                Some(agent) => {
                    agent.asked(call.as_ref(), *is_queued, *restart_within, at);
                    // A resumed session has a new process.
                    agent.host = dispatch.host.clone().or(agent.host.take());
                }
                None => self.spawn_named(target).into_iter().for_each(|spawn| {
                    spawn.queued = Some(Queued { at, restart_within: *restart_within });
                }),
            },
            Fact::Killed { target } => match self.find(target) {
                Some(agent) => agent.kill(at),
                None => self.kill_other(target, at),
            },
            Fact::LiveTasks { ids, by_main } => self.call_roll(ids, *by_main, at),
            Fact::SessionEnded => self.session.ended_at = Some(at),
            Fact::Typed => self.session.typed_at = Some(at),
            _ => {}
        }
    }

    fn find(&mut self, target: &Target) -> Option<&mut Agent> {
        let Resolved::One(id) = self.resolve(&target.handle, target.from.as_deref()) else { return None };
        self.agents.get_mut(&id)
    }

    /// The target is an agent that has no id yet, or a background command.
    fn kill_other(&mut self, target: &Target, at: Timestamp) {
        if let Some(spawn) = self.spawn_named(target) {
            spawn.killed_at = Some(at);
        }
        let owned = self.agents.values_mut().flat_map(|agent| &mut agent.owned);
        for command in owned.filter(|owned| owned.handle == target.handle) {
            command.ended_at.get_or_insert(at);
        }
    }

    fn call_roll(&mut self, live: &[String], by_main: bool, at: Timestamp) {
        for agent in self.agents.values_mut() {
            for owned in agent.owned.iter_mut().filter(|owned| owned.since < at) {
                owned.ended_at = (!live.contains(&owned.handle)).then(|| owned.ended_at.unwrap_or(at));
            }
            if by_main && agent.ending.is_none() && !agent.profile.is_unlisted && agent.started_at < at {
                agent.missed_at = (!live.contains(&agent.id)).then(|| agent.missed_at.unwrap_or(at));
            }
        }
    }

    fn is_copy(&mut self, receipt: &Receipt) -> bool {
        let receipts = &mut self.session.receipts;
        let is_twin = |known: &Receipt| {
            known.fingerprint == receipt.fingerprint && (receipt.route.is_none() || known.route != receipt.route)
        };
        match receipts.iter().position(is_twin) {
            Some(twin) if receipt.route.is_some() => drop(receipts.remove(twin)),
            Some(_) => {}
            None => {
                receipts.drain(..receipts.len().saturating_sub(RECEIPTS_KEPT));
                receipts.push(receipt.clone());
                return false;
            }
        }
        true
    }

    /// With as many endings as candidates, all have ended. Whose report is whose is never guessed.
    fn end_unnamed(&mut self, task: u64, ending: &Ending) {
        let is_candidate = |agent: &&mut Agent| agent.ending.is_none() && agent.profile.task == Some(task);
        let candidates: Vec<_> = self.agents.values_mut().filter(is_candidate).collect();
        let unclaimed = &mut self.session.unclaimed;
        unclaimed.push((task, ending.outcome));
        let outcomes: Vec<_> = unclaimed.iter().filter(|(of, _)| *of == task).map(|(_, outcome)| *outcome).collect();
        if outcomes.len() < candidates.len() {
            return;
        }
        unclaimed.retain(|(of, _)| *of != task);
        let worst = outcomes.iter().copied().find(|outcome| *outcome != Outcome::Stopped).unwrap_or(Outcome::Stopped);
        let shared = Ending::new(worst, ending.at, None)
            .known_from("several agents had this task and all have ended; the host does not say which ended how");
        for agent in candidates {
            agent.end(if outcomes.len() == 1 { ending } else { &shared });
            agent.seen_at = ending.at;
        }
    }
}

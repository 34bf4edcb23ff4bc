//! The agents of one session, and the fold that applies facts to them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::DEEPEST_NESTING;
use super::attention::Message;
use super::fact::{DedupKey, Dispatch, Ending, Fact, Outcome, Target, within_limit};
use super::names::{Resolved, Spawn};
use super::record::{Agent, Owned, Queued};
use crate::Record;

const DEDUP_KEYS_KEPT: usize = 64;

/// What is known of a session apart from its agents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub typed_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) backgrounded_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) messages: Vec<Message>,
    /// Spawn calls whose agents have no id yet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) spawns: Vec<Spawn>,
    /// Endings that belong to one of several agents with the same task.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unclaimed: Vec<(u64, Outcome)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "receipts")]
    dedup_keys: Vec<DedupKey>,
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

    /// Takes over a running agent from another session. What its hooks have already recorded here is newer, and wins.
    pub fn adopt(&mut self, agent: &Agent, records: Option<&PathBuf>) {
        let mut adopted = match self.agents.remove(&agent.id).filter(|known| known.moved_to.is_none()) {
            Some(mut known) => {
                known.profile.merge(&agent.profile);
                known.owned.extend(agent.owned.iter().cloned());
                known
            }
            None => Agent { cursor: None, ..agent.clone() },
        };
        adopted.profile.records = records.cloned();
        adopted.is_adopted = true;
        self.agents.insert(agent.id.clone(), adopted);
        self.session.ended_at = None;
    }

    fn apply_to_agent(&mut self, id: &str, fact: &Fact, dispatch: &Dispatch) {
        // A child that messages an ancestor does not become its owner: the ancestor still waits for the child.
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
            Fact::Blocked { command, .. } => {
                agent.start(agent.turn.clone().as_ref(), at);
                agent.blocked_at = Some(at);
                agent.prompted.clone_from(command);
                agent.cursor = None;
            }
            Fact::Resting { .. } => agent.is_resting = agent.ending.is_none(),
            Fact::Faltered { error, .. } => agent.faltered = Some(Ending::new(Outcome::Error, at, Some(error))),
            Fact::Handback { report, .. } => {
                // Only a running agent hands back a report, so any earlier stop was not final.
                agent.start(None, at);
                agent.handback = Some(within_limit(report));
            }
            Fact::Ended { ending, .. } => agent.end(ending),
            Fact::Confirmed { .. } => {
                if let Some(ending) = &mut agent.ending {
                    ending.is_confirmed = true;
                }
            }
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
            Fact::EndedUnnamed { task, ending, dedup_key } if !self.is_duplicate(dedup_key) => {
                self.end_unnamed(*task, ending)
            }
            Fact::Spawning { parent } => self.begin_spawn(parent.as_ref(), at),
            Fact::Spawned { parent, path } => self.finish_spawn(parent.as_ref(), path, at),
            Fact::Asking { target } => {
                if let Some(agent) = self.find(target) {
                    agent.ask(at);
                }
            }
            Fact::Claiming { target } => {
                if let Some(agent) = self.find(target).filter(|agent| agent.profile.parent == target.from) {
                    agent.claimed_at = Some(at);
                }
            }
            Fact::Mailed { target } => {
                if let Some(agent) = self.find(target) {
                    agent.mailed_at = Some(at);
                }
            }
            Fact::Asked { target, call, is_queued, restart_within } => match self.find(target) {
                Some(agent) => {
                    agent.asked(call.as_ref(), *is_queued, *restart_within, at);
                    // A resumed session has a new process.
                    agent.host = dispatch.host.clone().or(agent.host.take());
                }
                None => {
                    if let Some(spawn) = self.spawn_named(target) {
                        spawn.queued = Some(Queued { at, restart_within: *restart_within });
                    }
                }
            },
            Fact::Killed { target } => match self.find(target) {
                Some(agent) => agent.kill(at),
                None => self.kill_other(target, at),
            },
            Fact::LiveTasks { ids, by_main } => self.call_roll(ids, *by_main, at),
            Fact::SessionEnded => self.session.ended_at = Some(at),
            Fact::Typed => self.session.typed_at = Some(at),
            Fact::Backgrounded => self.session.backgrounded_at = Some(at),
            Fact::Messaged { from, to, needs_new_turn } => self.add_message(from.as_deref(), to, *needs_new_turn, at),
            Fact::MessagesNoticed { reader } => self.session.notice_messages(reader.as_deref(), at),
            _ => {}
        }
    }

    fn find(&mut self, target: &Target) -> Option<&mut Agent> {
        let Resolved::One(id) = self.resolve(&target.handle, target.from.as_deref()) else { return None };
        self.agents.get_mut(&id)
    }

    /// Applies a kill whose target is an agent with no id yet, or a background command.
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

    fn is_duplicate(&mut self, dedup_key: &DedupKey) -> bool {
        let dedup_keys = &mut self.session.dedup_keys;
        let is_match = |known: &DedupKey| {
            known.fingerprint == dedup_key.fingerprint && (dedup_key.route.is_none() || known.route != dedup_key.route)
        };
        match dedup_keys.iter().position(is_match) {
            Some(index) if dedup_key.route.is_some() => drop(dedup_keys.remove(index)),
            Some(_) => {}
            None => {
                dedup_keys.drain(..dedup_keys.len().saturating_sub(DEDUP_KEYS_KEPT));
                dedup_keys.push(dedup_key.clone());
                return false;
            }
        }
        true
    }

    /// Ends the agents with this task once there are as many endings as agents. Reports are never assigned by guessing.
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

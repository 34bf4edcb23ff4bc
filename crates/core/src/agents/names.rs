//! Resolves a handle that a model was shown to an agent. An ambiguous handle is never guessed.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::fact::Target;
use super::record::{Agent, Queued};
use super::roster::Roster;

/// Hosts shorten an id to this many characters in some messages.
const SHORTEST_PREFIX: usize = 7;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resolved {
    One(String),
    /// A spawn call returned this path at that time, and no agent has claimed it yet.
    Spawning(Timestamp),
    Many(Vec<String>),
    Unknown,
}

/// A spawn call. Its hooks give the task path; the child's hooks, which race with them, give the id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Spawn {
    parent: Option<String>,
    began_at: Option<Timestamp>,
    returned: Option<(String, Timestamp)>,
    pub queued: Option<Queued>,
    pub killed_at: Option<Timestamp>,
}

impl Spawn {
    fn path(&self) -> Option<&str> {
        self.returned.as_ref().map(|(path, _)| path.as_str())
    }

    /// Whether this call could have created `agent`. Creation times are only precise to the millisecond.
    fn could_have_made(&self, agent: &Agent) -> bool {
        let (Some(born), Some(began_at)) = (agent.profile.born, self.began_at) else { return false };
        let has_returned = self.returned.as_ref().is_some_and(|(_, at)| *at < born);
        agent.path().is_none() && began_at.as_millisecond() <= born.as_millisecond() && !has_returned
    }
}

impl Agent {
    /// Whether the agent had ended when another was given its name. The host then means the other by that name.
    fn gave_up_name_by(&self, named_at: Option<Timestamp>) -> bool {
        self.profile.named_at != named_at && self.ending.as_ref().is_some_and(|ending| Some(ending.at) <= named_at)
    }

    pub fn path(&self) -> Option<&str> {
        self.profile.aliases.iter().map(String::as_str).find(|alias| alias.starts_with('/'))
    }
}

impl Roster {
    /// `from` is the subagent that uses the handle, since a short name is first looked for among its own children.
    pub fn resolve(&self, handle: &str, from: Option<&str>) -> Resolved {
        if self.agents.contains_key(handle) {
            return Resolved::One(handle.into());
        }
        let named = self.names_for(handle, from);
        let agents = self.agents.values();
        let is_holder = |agent: &&Agent| agent.profile.aliases.iter().any(|alias| named.contains(&alias.as_str()));
        let holders = agents.clone().filter(is_holder);
        let last_named_at = holders.clone().filter_map(|agent| agent.profile.named_at).max();
        let mut ids: Vec<_> =
            holders.filter(|agent| !agent.gave_up_name_by(last_named_at)).map(|agent| agent.id.clone()).collect();
        if named.is_empty() && handle.len() >= SHORTEST_PREFIX {
            ids.extend(agents.map(|agent| agent.id.clone()).filter(|id| id.starts_with(handle)));
        }
        let mut spawns = self.session.spawns.iter().filter_map(|spawn| spawn.returned.as_ref());
        match (spawns.find(|(path, _)| named.contains(&path.as_str())), ids.len()) {
            _ if named.len() > 1 => Resolved::Many(named.into_iter().map(Into::into).collect()),
            (Some((_, at)), 0) => Resolved::Spawning(*at),
            (None, 0) => Resolved::Unknown,
            (_, 1) => Resolved::One(ids.remove(0)),
            _ => Resolved::Many(ids),
        }
    }

    /// The aliases and spawned paths that `handle` stands for, by the first rule that finds any.
    fn names_for(&self, handle: &str, from: Option<&str>) -> Vec<&str> {
        let aliases = self.agents.values().flat_map(|agent| &agent.profile.aliases).map(String::as_str);
        let mut names: Vec<_> = aliases.chain(self.session.spawns.iter().filter_map(Spawn::path)).collect();
        names.sort_unstable();
        names.dedup();
        let own_path = from.map(|id| self.agents.get(id).and_then(Agent::path));
        let folder_of = |name: &'_ str| name.strip_suffix(handle)?.strip_suffix('/').map(String::from);
        let is_own_child = |name: &str| match own_path {
            Some(path) => path.is_some() && folder_of(name).as_deref() == path,
            None => folder_of(name).is_some_and(|folder| folder.rfind('/') == Some(0)),
        };
        let rules: [&dyn Fn(&str) -> bool; 3] =
            [&|name| name == handle, &is_own_child, &|name| folder_of(name).is_some()];
        let found = rules.iter().map(|rule| names.iter().copied().filter(|name| rule(name)).collect::<Vec<_>>());
        found.into_iter().find(|names| !names.is_empty()).unwrap_or_default()
    }

    /// Whether a running agent has no task path yet, and so could still turn out to be the one that is meant.
    pub fn has_unnamed_worker(&self) -> bool {
        self.agents.values().any(|agent| agent.ending.is_none() && agent.path().is_none())
    }

    pub(super) fn spawn_named(&mut self, target: &Target) -> Option<&mut Spawn> {
        let [path] = self.names_for(&target.handle, target.from.as_deref())[..] else { return None };
        let index = self.session.spawns.iter().position(|spawn| spawn.path() == Some(path))?;
        self.session.spawns.get_mut(index)
    }

    pub(super) fn begin_spawn(&mut self, parent: Option<&String>, at: Timestamp) {
        // An agent's calls run one after another, so an earlier spawn call that never returned was rejected.
        self.take_open_spawn(parent);
        self.session.spawns.push(Spawn { parent: parent.cloned(), began_at: Some(at), ..Spawn::default() });
    }

    pub(super) fn finish_spawn(&mut self, parent: Option<&String>, path: &str, at: Timestamp) {
        let open = self.take_open_spawn(parent).unwrap_or_default();
        if self.session.spawns.iter().all(|spawn| spawn.path() != Some(path)) {
            self.session.spawns.push(Spawn { parent: parent.cloned(), returned: Some((path.into(), at)), ..open });
        }
    }

    fn take_open_spawn(&mut self, parent: Option<&String>) -> Option<Spawn> {
        let spawns = &mut self.session.spawns;
        let open = spawns.iter().position(|spawn| spawn.returned.is_none() && spawn.parent.as_ref() == parent)?;
        Some(spawns.remove(open))
    }

    /// Gives each spawn call's path to the agent that the call created, with any message or kill sent to that path
    /// since.
    pub fn pair_spawns(&mut self) {
        while let Some((index, id)) =
            (0..self.session.spawns.len()).find_map(|index| Some((index, self.child_of(index)?)))
        {
            let spawn = self.session.spawns.remove(index);
            let Some(agent) = self.agents.get_mut(&id) else { continue };
            if agent.path().is_none() {
                agent.profile.aliases.extend(spawn.path().map(Into::into));
            }
            agent.profile.parent = agent.profile.parent.take().or(spawn.parent);
            agent.queued = agent.queued.take().or(spawn.queued);
            if let Some(at) = spawn.killed_at {
                agent.kill(at);
            }
        }
    }

    fn child_of(&self, index: usize) -> Option<String> {
        let spawns = &self.session.spawns;
        let path = spawns[index].path()?;
        let is_sure = |agent: &&Agent| {
            spawns[index].could_have_made(agent)
                && spawns.iter().filter(|spawn| spawn.could_have_made(agent)).count() == 1
        };
        let by_path = self.agents.values().find(|agent| agent.path() == Some(path));
        by_path.or_else(|| self.agents.values().find(is_sure)).map(|agent| agent.id.clone())
    }
}

//! Waits that can only be ended by each other.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Wait;

/// The agents that a wait depends on, when nothing but other agents can end it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dependence {
    /// The agent behind each pending target that has one.
    pub targets: Vec<String>,
    /// How many of those must act, even if everything else comes true.
    pub needed: usize,
    /// Any one of these ends the wait.
    pub wake_on: Vec<String>,
}

impl Dependence {
    pub fn agents(&self) -> impl Iterator<Item = &String> {
        self.targets.iter().chain(&self.wake_on)
    }
}

impl Wait {
    /// `None` if something other than an agent could still end this wait.
    pub fn dependence(&self) -> Option<Dependence> {
        let (targets, wake_on) = self.observations.split_at(self.plan.targets);
        let pending = targets.iter().filter(|observation| !observation.is_resolved());
        let free = pending.clone().filter(|observation| observation.held_by.is_none()).count();
        Some(Dependence {
            needed: self.plan.required.checked_sub(self.tally.ready.len() + free).filter(|needed| *needed > 0)?,
            targets: pending.filter_map(|observation| observation.held_by.clone()).collect(),
            wake_on: wake_on.iter().map(|observation| observation.held_by.clone()).collect::<Option<_>>()?,
        })
    }
}

/// The agents in a cycle with `agent`, itself included, if none of them can ever act. `waiting` has the blocked agents.
pub fn cycle<'a>(agent: &'a str, waiting: &'a BTreeMap<String, Dependence>) -> Option<BTreeSet<&'a str>> {
    let mut stuck: BTreeSet<&str> = waiting.keys().map(String::as_str).collect();
    loop {
        let can_act = |other: &&String| !stuck.contains(other.as_str());
        let can_end = |wait: &Dependence| {
            wait.targets.iter().filter(can_act).count() >= wait.needed
                || wait.wake_on.iter().any(|other| can_act(&other))
        };
        let freed: Vec<&str> = stuck.iter().copied().filter(|name| can_end(&waiting[*name])).collect();
        if freed.is_empty() {
            break;
        }
        for name in &freed {
            stuck.remove(name);
        }
    }
    let reached_from = |start: &'a str| {
        let mut reached = BTreeSet::new();
        let mut next = vec![start];
        while let Some(wait) = next.pop().and_then(|name| waiting.get(name)) {
            next.extend(
                wait.agents().map(String::as_str).filter(|other| stuck.contains(other) && reached.insert(*other)),
            );
        }
        reached
    };
    let mut members = reached_from(agent);
    members.retain(|other| reached_from(other).contains(agent));
    members.contains(agent).then_some(members)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(waits: &[(&str, usize, &str)]) -> Option<String> {
        let wait = |needed, on: &str| Dependence {
            targets: on.chars().map(Into::into).collect(),
            needed,
            wake_on: Vec::new(),
        };
        let waiting = waits.iter().map(|(agent, needed, on)| (agent.to_string(), wait(*needed, on))).collect();
        cycle("a", &waiting).map(|members| members.into_iter().collect())
    }

    #[test]
    fn only_a_cycle_with_no_way_out_is_a_deadlock() {
        assert_eq!(check(&[("a", 1, "b"), ("b", 1, "a")]).as_deref(), Some("ab"));
        assert_eq!(check(&[("a", 1, "a")]).as_deref(), Some("a"));
        assert_eq!(check(&[("a", 2, "bz"), ("b", 1, "c"), ("c", 1, "a")]).as_deref(), Some("abc"));
        assert_eq!(check(&[("a", 1, "b"), ("b", 1, "az")]), None, "z is free, and is enough for b");
        assert_eq!(check(&[("a", 1, "b"), ("b", 1, "c"), ("c", 1, "b")]), None, "the cycle is for b and c to report");
    }
}

//! What the targets share.

use jiff::Timestamp;
use serde_json::Value;
use waitfold_core::agents::{Agent, Dispatch, Roster, Testimony, Witness};
use waitfold_core::partial_json;
use waitfold_hosts::{Host, Payload};

pub fn at(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(1_800_000_000_000 + millis).unwrap()
}

/// The steps of a session, one a line, in the form of the replay fixtures. Broken lines are salvaged as a hook's are.
pub fn steps(bytes: &[u8]) -> impl Iterator<Item = Value> {
    bytes.split(|byte| *byte == b'\n').map(|line| partial_json::fields(line).into())
}

/// Does with a payload all that a hook does, short of the store.
pub fn fold(roster: &mut Roster, host: &dyn Host, json: &Value, at: Timestamp) {
    let payload = Payload { json, at, route: host.name() };
    assert!(host.reply(&payload).is_object());
    let _ = (host.claims(&payload), host.moment(&payload));
    if let Some(heard) = host.hear(&payload) {
        let provider = host.name().into();
        roster.apply(&Dispatch { provider, session: heard.session, at, host: None, facts: heard.facts });
    }
}

struct Asking<F>(F);

impl<F: FnMut(&Agent) -> Testimony> Witness for Asking<F> {
    fn testimony(&mut self, agent: &Agent) -> Testimony {
        self.0(agent)
    }

    fn is_gone(&mut self, _: &str) -> bool {
        false
    }
}

/// Every agent has a standing, and has settled exactly if it has an ending.
pub fn judge(roster: &Roster, testimony: impl FnMut(&Agent) -> Testimony, now: Timestamp) {
    let mut witness = Asking(testimony);
    for agent in roster.agents.values() {
        let standing = roster.standing(agent, &mut witness, now);
        assert_eq!(standing.state.is_settled(), standing.ending.is_some(), "{standing:?}");
        assert!(standing.recheck_at.is_none_or(|at| at > now), "a waiter would spin: {standing:?}");
    }
}

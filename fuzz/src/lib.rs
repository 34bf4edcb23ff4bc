//! What the targets share.

use jiff::Timestamp;
use serde_json::Value;
use waitfold_core::agents::{Agent, Dispatch, HostReader, HostStatus, Roster};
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
    let _ = (host.claims(&payload), host.phase(&payload));
    if let Some(parsed) = host.parse_hook(&payload) {
        let provider = host.name().into();
        roster.apply(&Dispatch { provider, session: parsed.session, at, host: None, facts: parsed.facts });
    }
}

struct Asking<F>(F);

impl<F: FnMut(&Agent) -> HostStatus> HostReader for Asking<F> {
    fn host_status(&mut self, agent: &Agent) -> HostStatus {
        self.0(agent)
    }

    fn is_gone(&mut self, _: &str) -> bool {
        false
    }
}

/// Every agent can be assessed, and has settled exactly if it has an ending.
pub fn judge(roster: &Roster, host_status: impl FnMut(&Agent) -> HostStatus, now: Timestamp) {
    let mut reader = Asking(host_status);
    for agent in roster.agents.values() {
        let assessment = roster.assess(agent, &mut reader, now);
        assert_eq!(assessment.state.is_settled(), assessment.ending.is_some(), "{assessment:?}");
        assert!(assessment.recheck_at.is_none_or(|at| at > now), "a waiter would spin: {assessment:?}");
    }
}

//! Rooms, through the command line, the MCP tool and the hooks.

#[cfg(unix)] // needs a POSIX shell and process groups
mod crowd;
mod delivery;
mod hooks;
mod messages;
mod turns;

use crate::support::*;

/// `waitfold room` as the member `agent`. The words of `line` are split as a shell would.
fn room(sandbox: &Sandbox, agent: &str, line: &str) -> Run {
    sandbox.cli(&["room", "--agent", agent]).args(shlex::split(line).unwrap())
}

#[track_caller]
fn ok(sandbox: &Sandbox, agent: &str, line: &str) -> Value {
    room(sandbox, agent, line).run().success().json()
}

#[track_caller]
fn refusal(run: Run) -> Value {
    let refused = run.run().exits(1);
    assert_eq!(refused.stdout, "");
    serde_json::from_str(&refused.stderr).unwrap()
}

/// Starts `room wait`, and returns once the room shows it waiting.
#[track_caller]
fn queue(sandbox: &Sandbox, agent: &str, flags: &str) -> Running {
    let waiter = room(sandbox, agent, &format!("wait {flags}")).spawn();
    until_waiting(sandbox, agent, true);
    waiter
}

#[track_caller]
fn until_waiting(sandbox: &Sandbox, agent: &str, is_waiting: bool) {
    until("the member's wait has begun or ended", || {
        let state = ok(sandbox, "onlooker", "state");
        let mut members = state["members"].as_array().unwrap().iter();
        members.any(|member| member["agent_id"] == agent && (member["waiting"] == true) == is_waiting)
    });
}

fn owner(sandbox: &Sandbox) -> Value {
    ok(sandbox, "onlooker", "state")["room"]["owner"].take()
}

fn bodies<'a>(events: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    events.into_iter().filter_map(|event| event["payload"]["body"].as_str().map(Into::into)).collect()
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A room in which `a` holds the turn, and `b` is a member.
fn held_room() -> Sandbox {
    let sandbox = Sandbox::new();
    assert_has(&ok(&sandbox, "a", "try"), json!({"status": "your_turn", "reason": "open_claim", "turn_id": 1}));
    ok(&sandbox, "b", "join");
    sandbox
}

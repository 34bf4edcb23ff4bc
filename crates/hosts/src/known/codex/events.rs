//! Codex's hooks. They announce a subagent's first start and its answers, and nothing else of it: follow-ups and
//! interrupts show only in the caller's tool calls.

use std::path::Path;

use jiff::Timestamp;
use serde_json::Value;
use waitfold_core::agents::{Ending, Fact, Outcome, Profile, RESTART_WITHIN, Recipient, Target};

use super::rollout::Header;
use crate::host::ParsedHook;
use crate::payload::Payload;
use crate::prompt;
use crate::setup::Hook;

pub const HOLD_EVENT: &str = "PreModelRequest";

pub const HOOKS: &[Hook] = &[
    Hook::on("SessionStart"),
    Hook::on("SessionEnd"),
    Hook::on("SubagentStart"),
    Hook::on("SubagentStop"),
    Hook::on("PermissionRequest"),
    Hook::on("Stop"),
    Hook::matching("PreToolUse", "^(Bash|collaboration(spawn_agent|followup_task)|multi_agent_v1send_input)$"),
    Hook::matching(
        "PostToolUse",
        "^(collaboration(spawn_agent|followup_task|send_message|interrupt_agent)|spawn_agent|multi_agent_v1(send_input|close_agent))$",
    ),
    Hook::matching("PostToolUse", "^(collaboration|multi_agent_v1)wait_agent$").able_to_hold(),
    // With `--ephemeral` there is no transcript, and only these show a restart or a failure.
    Hook::on(HOLD_EVENT).able_to_hold(),
    Hook::on("PostModelRequest"),
];

pub const EDIT_GUARD: Hook = Hook::matching("PreToolUse", "^apply_patch$");

pub fn parse_hook(payload: &Payload<'_>) -> Option<ParsedHook> {
    let session = payload.name("/session_id").unwrap_or_default();
    let agent = payload.name("/agent_id");
    let turn = payload.name("/turn_id");
    let facts = match (payload.event(), agent) {
        ("SubagentStart", Some(id)) => {
            let mut facts = introduce(payload, &session, &id, "/transcript_path");
            facts.push(Fact::Started { id, turn });
            facts
        }
        ("SubagentStop", Some(id)) => {
            let mut facts = introduce(payload, &session, &id, "/agent_transcript_path");
            let ending = Ending::new(Outcome::Stopped, payload.at, payload.text("/last_assistant_message"));
            facts.push(Fact::Ended { id, ending: ending.in_turn(turn.as_deref()) });
            facts
        }
        ("PermissionRequest", Some(id)) => vec![prompt::blocked(payload, id)],
        ("PreModelRequest", Some(id)) if is_ephemeral(payload) => {
            vec![Fact::Started { id: id.clone(), turn }, Fact::Active { id }]
        }
        ("PostModelRequest", Some(id)) if is_ephemeral(payload) && payload.text("/status") == Some("failed") => {
            let error = payload.text("/error").or(payload.text("/error/message")).unwrap_or("a model request failed");
            vec![Fact::Faltered { id, error: error.into() }]
        }
        ("PreToolUse", caller) => before_call(payload, caller)?,
        ("PostToolUse", caller) => after_call(payload, caller)?,
        ("SessionEnd", _) => vec![Fact::SessionEnded],
        _ => return None,
    };
    Some(ParsedHook { session, facts })
}

pub(super) fn is_ephemeral(payload: &Payload<'_>) -> bool {
    payload.json.get("transcript_path") == Some(&Value::Null)
}

/// Links an agent's id to its task path. No payload has both, but the first line of its transcript does.
fn introduce(payload: &Payload<'_>, session: &str, id: &str, transcript_field: &str) -> Vec<Fact> {
    let transcript = payload.text(transcript_field).map(Path::new);
    let header = transcript.and_then(Header::read).filter(|header| header.id == id && header.session == session);
    let parent = header.as_ref().map(|header| header.parent.clone()).filter(|parent| parent != session);
    let profile = Profile {
        aliases: header.iter().filter_map(|header| header.path.clone()).collect(),
        agent_type: payload.name("/agent_type"),
        records: transcript.filter(|_| header.is_some()).map(Into::into),
        born: birth(id).filter(|_| is_ephemeral(payload)),
        parent: parent.clone(),
        ..Profile::default()
    };
    let owned = parent.map(|parent| Fact::Owns { id: parent, handle: id.into(), restarts: false });
    owned.into_iter().chain([Fact::Known { id: id.into(), profile }]).collect()
}

/// Thread ids are version 7 UUIDs, which begin with the time in milliseconds.
fn birth(id: &str) -> Option<Timestamp> {
    let digits = id.get(..13).filter(|_| id.get(13..15) == Some("-7"))?.replace('-', "");
    Timestamp::from_millisecond(i64::from_str_radix(&digits, 16).ok()?).ok()
}

fn target(payload: &Payload<'_>, from: Option<String>) -> Option<Target> {
    Some(Target { handle: payload.name("/tool_input/target")?, from })
}

/// Version 2 names the main agent by its path, and version 1 by the session's id.
fn message(payload: &Payload<'_>, from: Option<String>) -> Option<Fact> {
    let handle = payload.name("/tool_input/target")?;
    let is_to_main = handle == "/root" || payload.text("/session_id") == Some(&handle);
    let to = if is_to_main { Recipient::Main } else { Recipient::Agent(handle) };
    Some(Fact::Messaged { from, to, needs_new_turn: false })
}

fn before_call(payload: &Payload<'_>, caller: Option<String>) -> Option<Vec<Fact>> {
    match payload.text("/tool_name")? {
        "collaborationspawn_agent" => {
            let target = payload.name("/tool_input/task_name").map(|handle| Target { handle, from: caller.clone() });
            let spawning = is_ephemeral(payload).then_some(Fact::Spawning { parent: caller });
            Some(target.map(|target| Fact::Claiming { target }).into_iter().chain(spawning).collect())
        }
        "collaborationfollowup_task" | "multi_agent_v1send_input" => {
            Some(vec![Fact::Asking { target: target(payload, caller)? }])
        }
        _ => None,
    }
}

/// An object, such as `{"completed": …}`, is an ending. A closed or unloaded agent no longer shows how it ended.
fn is_over(status: &Value) -> bool {
    status.is_object() || status == "shutdown" || status == "not_found"
}

fn after_call(payload: &Payload<'_>, caller: Option<String>) -> Option<Vec<Fact>> {
    let response = match &payload.json["tool_response"] {
        Value::String(text) => serde_json::from_str(text).unwrap_or_default(),
        other => other.clone(),
    };
    let response = Payload { json: &response, ..*payload };
    let owns = |handle: &str| caller.clone().map(|id| Fact::Owns { id, handle: handle.into(), restarts: false });
    Some(match payload.text("/tool_name")? {
        "collaborationspawn_agent" => {
            let path = response.name("/task_name")?;
            owns(&path).into_iter().chain([Fact::Spawned { parent: caller, path }]).collect()
        }
        "spawn_agent" => {
            let id = response.name("/agent_id")?;
            let profile = Profile {
                aliases: response.name("/nickname").into_iter().collect(),
                parent: caller.clone(),
                ..Profile::default()
            };
            owns(&id).into_iter().chain([Fact::Known { id, profile }]).collect()
        }
        "collaborationsend_message" => {
            vec![Fact::Mailed { target: target(payload, caller.clone())? }, message(payload, caller)?]
        }
        "collaborationfollowup_task" | "multi_agent_v1send_input" => {
            let target = target(payload, caller.clone())?;
            let call = payload.name("/tool_use_id");
            vec![
                Fact::Asked { target, call, is_queued: None, restart_within: RESTART_WITHIN },
                message(payload, caller)?,
            ]
        }
        "collaborationinterrupt_agent" | "multi_agent_v1close_agent" if !is_over(&response.json["previous_status"]) => {
            vec![Fact::Killed { target: target(payload, caller)? }]
        }
        _ => return None,
    })
}

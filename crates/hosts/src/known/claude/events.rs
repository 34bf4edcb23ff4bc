//! Claude Code's hooks. A stop can come early, or not at all, or for an agent that never started.

use std::path::Path;

use serde_json::Value;
use waitfold_core::Span;
use waitfold_core::agents::{Ending, Fact, Outcome, Profile, RESTART_WITHIN, Recipient, Target};

use crate::host::ParsedHook;
use crate::payload::Payload;
use crate::prompt;
use crate::setup::Hook;

pub const HOOKS: &[Hook] = &[
    Hook::on("SubagentStart"),
    Hook::on("SubagentStop"),
    Hook::on("StopFailure"),
    Hook::on("TeammateIdle"),
    Hook::on("PermissionRequest"),
    Hook::on("Stop"),
    Hook { rewakes: true, ..Hook::on("Stop") },
    Hook::matching("SessionStart", "^(startup|clear|resume)$"),
    Hook::on("SessionEnd"),
    Hook::on("UserPromptSubmit"),
    Hook::matching("PreToolUse", "^(SendMessage|Bash|PowerShell|Monitor|mcp__(plugin_waitfold_)?waitfold__.*)$"),
    Hook::matching(
        "PostToolUse",
        "^(Agent|SendMessage|TaskStop|Bash|PowerShell|Monitor|SubagentHandback|mcp__(plugin_waitfold_)?waitfold__.*)$",
    ),
];

pub const EDIT_GUARD: Hook = Hook::matching("PreToolUse", "^(Edit|MultiEdit|Write|NotebookEdit)$");

/// A teammate reads its inbox only between turns, and not at once.
const TEAMMATE_RESTART_WITHIN: Span = Span::seconds(10);

pub fn parse_hook(payload: &Payload<'_>) -> Option<ParsedHook> {
    let message = payload.text("/last_assistant_message");
    let follows_refusal = payload.json["stop_hook_active"] == true;
    let ended = |id: String, outcome| {
        vec![
            known(payload, &id, payload.name("/agent_type")),
            Fact::Ended { id, ending: Ending { follows_refusal, ..Ending::new(outcome, payload.at, message) } },
        ]
    };
    let facts = match (payload.event(), payload.name("/agent_id")) {
        ("SubagentStart", Some(id)) => {
            vec![known(payload, &id, payload.name("/agent_type")), Fact::Started { id, turn: None }]
        }
        // Compaction runs nameless agents that have no start.
        ("SubagentStop", Some(_)) if payload.json["agent_type"] == "" => return None,
        ("SubagentStop", Some(id)) => {
            live_tasks(payload, false).into_iter().chain(ended(id, Outcome::Stopped)).collect()
        }
        ("StopFailure", Some(id)) => ended(id, Outcome::Error),
        ("TeammateIdle", Some(id)) => vec![Fact::Confirmed { id }],
        ("PermissionRequest", Some(id)) => vec![prompt::blocked(payload, id)],
        ("Stop", None) => vec![live_tasks(payload, true)?],
        // Background agents outlive `/clear` and `/resume`, and their hooks then name the new session.
        ("SessionEnd", _) if matches!(payload.text("/reason"), Some("clear" | "resume")) => vec![Fact::SessionLeft],
        ("SessionEnd", _) => vec![Fact::SessionEnded],
        ("SessionStart", _) if matches!(payload.text("/source"), Some("clear" | "resume")) => {
            vec![Fact::SessionEntered { records: profile(payload, None).records }]
        }
        ("UserPromptSubmit", None) if is_from_a_person(payload.text("/prompt")?) => vec![Fact::Typed],
        ("UserPromptSubmit", reader) if tag_of(payload.text("/prompt")?)?.ends_with("-message") => {
            vec![Fact::MessagesNoticed { reader }]
        }
        ("PreToolUse", caller) if payload.text("/tool_name") == Some("SendMessage") => {
            vec![Fact::Asking { target: Target { handle: payload.name("/tool_input/to")?, from: caller } }]
        }
        ("PostToolUse", caller) => after_call(payload, caller)?,
        _ => return None,
    };
    Some(ParsedHook { session: payload.name("/session_id").unwrap_or_default(), facts })
}

/// Notifications and other agents' messages fire the same hook, wrapped in a tag such as `<task-notification>`.
fn tag_of(prompt: &str) -> Option<&str> {
    prompt.trim_start().strip_prefix('<')?.split(['>', ' ']).next()
}

fn is_from_a_person(prompt: &str) -> bool {
    !tag_of(prompt).is_some_and(|tag| tag == "channel" || tag.ends_with("-notification") || tag.ends_with("-message"))
}

fn profile(payload: &Payload<'_>, agent_type: Option<String>) -> Profile {
    Profile { agent_type, records: payload.text("/transcript_path").map(Into::into), ..Profile::default() }
}

fn known(payload: &Payload<'_>, id: &str, agent_type: Option<String>) -> Fact {
    Fact::Known { id: id.into(), profile: profile(payload, agent_type) }
}

fn live_tasks(payload: &Payload<'_>, by_main: bool) -> Option<Fact> {
    let has_ended = |task: &&Value| matches!(task["status"].as_str(), Some("completed" | "failed" | "killed"));
    let tasks = payload.json["background_tasks"].as_array()?.iter().filter(|task| !has_ended(task));
    Some(Fact::LiveTasks { ids: tasks.filter_map(|task| task["id"].as_str().map(Into::into)).collect(), by_main })
}

/// A message that resumes an agent is its task, and waits for no call to end.
fn message(payload: &Payload<'_>, from: Option<String>) -> Option<Fact> {
    let needs_new_turn = payload.json["tool_response"]["routing"].is_object();
    // A subagent's call has no `queuedForAgent`.
    let is_queued = payload.text("/tool_response/message").is_some_and(|text| text.starts_with("Message queued"));
    let handle = payload.name("/tool_response/pin/id").or(payload.name("/tool_input/to"))?;
    let to = match handle.as_str() {
        "main" | "team-lead" => Recipient::Main,
        _ if from.is_none() || needs_new_turn || is_queued => Recipient::Agent(handle),
        _ => return None,
    };
    Some(Fact::Messaged { from, to, needs_new_turn })
}

/// Whether the host has answered a call of one of our tools itself, because it took long. Our own answers are JSON.
fn is_backgrounded(payload: &Payload<'_>) -> bool {
    let text = payload.text("/tool_response/0/text").unwrap_or_default();
    text.starts_with("MCP tool") && text.contains("moved to the background")
}

fn after_call(payload: &Payload<'_>, caller: Option<String>) -> Option<Vec<Fact>> {
    let response = &payload.json["tool_response"];
    let owns = |handle| Some(Fact::Owns { id: caller.clone()?, handle, restarts: true });
    let target = |pointer| Some(Target { handle: payload.name(pointer)?, from: caller.clone() });
    Some(match payload.text("/tool_name")? {
        "Agent" => {
            let id = payload.name("/tool_response/agentId")?;
            let status = response["status"].as_str();
            let names = [
                payload.name("/tool_response/name").or(payload.name("/tool_input/name")),
                payload.name("/tool_response/teammate_id"),
            ];
            let profile = Profile {
                aliases: names.into_iter().flatten().collect(),
                parent: caller.clone(),
                // A call in the foreground returns when its agent has ended, long after the name was given.
                named_at: (status != Some("completed")).then_some(payload.at),
                is_unlisted: status == Some("teammate_spawned"),
                ..profile(payload, None)
            };
            let then = match status {
                // No stop hook fires at a turn limit.
                Some("completed") if response["turnLimit"].is_object() => {
                    let ending = Ending::new(Outcome::Error, payload.at, response["turnLimit"]["note"].as_str());
                    Some(Fact::Ended { id: id.clone(), ending })
                }
                Some("completed") => Some(Fact::Confirmed { id: id.clone() }),
                Some("async_launched") => owns(id.clone()),
                _ => None,
            };
            [Fact::Known { id, profile }].into_iter().chain(then).collect()
        }
        "SendMessage" if response["success"] != false => {
            let is_to_teammate = response["routing"].is_object();
            let asked = Fact::Asked {
                target: ["/tool_response/resumedAgentId", "/tool_response/pin/id", "/tool_input/to"]
                    .into_iter()
                    .find_map(target)?,
                call: payload.name("/tool_use_id"),
                is_queued: response["queuedForAgent"]
                    .as_bool()
                    .or(response["resumedAgentId"].is_string().then_some(false)),
                restart_within: if is_to_teammate { TEAMMATE_RESTART_WITHIN } else { RESTART_WITHIN },
            };
            // A resumed agent reports to the subagent that resumed it, which is shown no `resumedAgentId`.
            let is_resumed = !is_to_teammate && response["queuedForAgent"] != true;
            let resumed = payload.name("/tool_response/pin/id").filter(|_| is_resumed);
            [asked].into_iter().chain(resumed.and_then(owns)).chain(message(payload, caller.clone())).collect()
        }
        // A teammate's task has an id that no other hook shows, so the name that the caller used is needed too.
        "TaskStop" => ["/tool_response/task_id", "/tool_input/task_id"]
            .into_iter()
            .filter_map(target)
            .map(|target| Fact::Killed { target })
            .collect(),
        "SubagentHandback" => vec![Fact::Handback { id: caller?, report: payload.text("/tool_input/message")?.into() }],
        "Bash" | "PowerShell" | "Monitor" => {
            match payload.name("/tool_response/backgroundTaskId").or(payload.name("/tool_response/taskId")) {
                Some(task) => vec![owns(task)?],
                // Where there is a transcript, its growth shows that the agent is active.
                None if caller.is_none()
                    || payload.text("/transcript_path").is_some_and(|path| Path::new(path).exists()) =>
                {
                    return None;
                }
                None => vec![Fact::Active { id: caller? }],
            }
        }
        _ if caller.is_none() && is_backgrounded(payload) => vec![Fact::Backgrounded],
        _ => return None,
    })
}

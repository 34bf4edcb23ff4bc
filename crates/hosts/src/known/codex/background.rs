//! Codex's command sessions. No hook has their numbers, and no file has their output until they end.

use jiff::Timestamp;
use serde_json::Value;
use waitfold_core::jobs::native::{Ending, News, Notice, Outcome, ScriptNews};

use super::Codex;
use crate::background::{BackgroundCommands, Origin};
use crate::payload::Payload;

impl BackgroundCommands for Codex {
    fn origin<'a>(&self, payload: &'a Payload<'_>) -> Option<Origin<'a>> {
        let is_start = matches!(payload.event(), "SessionStart" | "SubagentStart");
        Some(Origin { transcript: payload.text("/transcript_path").filter(|_| is_start)?.into(), task: None })
    }

    fn marks(&self) -> &'static [&'static str] {
        &["\"world_state\"", "\"CommandExecution\"", "\"custom_tool_call\"", "\"token_count\""]
    }

    fn notices(&self, record: &Value) -> Vec<Notice> {
        let Some(at) = record["timestamp"].as_str().and_then(|at| at.parse().ok()) else { return Vec::new() };
        let payload = &record["payload"];
        if payload["type"] == "item_completed" {
            return end(payload, at).into_iter().collect();
        }
        // Each record has only what has changed. A session becomes null once the model has collected it.
        let notice = |(id, session): (&String, &Value)| {
            let news = match session["status"].as_str() {
                Some("Running") => News::Running,
                Some("Exited") => News::Over,
                _ if session.is_null() => News::Over,
                _ => return None,
            };
            Some(Notice { id: id.clone(), at, news })
        };
        payload["state"]["command_sessions"]["sessions"].as_object().into_iter().flatten().filter_map(notice).collect()
    }

    fn script_news(&self, record: &Value) -> Option<ScriptNews> {
        let at = record["timestamp"].as_str()?.parse().ok()?;
        let payload = &record["payload"];
        // It follows the script's output, which can be long and is therefore not parsed.
        if payload["type"] == "token_count" {
            return Some(ScriptNews::Returned(at));
        }
        let script = payload["input"].as_str().filter(|_| payload["name"] == "exec")?;
        (script.contains("exec_command") && script.contains("session_id")).then_some(ScriptNews::Began(at))
    }

    fn looks_like_id(&self, handle: &str) -> bool {
        handle.bytes().all(|byte| byte.is_ascii_digit())
    }
}

fn end(payload: &Value, at: Timestamp) -> Option<Notice> {
    let item = &payload["item"];
    let exit_code = item["exit_code"].as_i64().and_then(|code| code.try_into().ok());
    let script = item["command"].as_array().and_then(|words| words.last()?.as_str());
    let ending = Ending {
        at,
        outcome: exit_code.map_or(Outcome::Unrecognised, Outcome::Exited),
        started_at: payload["started_at_ms"].as_i64().and_then(|at| Timestamp::from_millisecond(at).ok()),
        command: script.unwrap_or_default().into(),
        output: item["aggregated_output"].as_str().unwrap_or_default().into(),
        output_file: None,
    };
    Some(Notice { id: item["process_id"].as_str()?.into(), at, news: News::Ended(ending) })
}

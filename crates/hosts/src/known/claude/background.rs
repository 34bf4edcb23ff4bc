//! Claude Code's background tasks. A hook gives the id and the output file, and a task notification gives the end.

use std::path::Path;

use serde_json::Value;
use waitfold_core::jobs::native::{Ending, News, Notice, Outcome};

use super::{Claude, rules};
use crate::background::{BackgroundCommands, Origin, Task};
use crate::payload::Payload;

impl BackgroundCommands for Claude {
    fn origin<'a>(&self, payload: &'a Payload<'_>) -> Option<Origin<'a>> {
        let is_monitor = payload.text("/tool_name") == Some("Monitor");
        let id = payload.name(if is_monitor { "/tool_response/taskId" } else { "/tool_response/backgroundTaskId" });
        let task = Task {
            id: id.filter(|_| payload.event() == "PostToolUse")?,
            line: rules::without_preamble(payload.text("/tool_input/command")?),
            output: payload.text("/tool_response/backgroundOutputPath").map(Into::into),
            milliseconds: payload.json["duration_ms"].as_u64().unwrap_or_default(),
            waking_call: payload.name("/tool_use_id").filter(|_| payload.text("/agent_id").is_none()),
        };
        Some(Origin { transcript: payload.text("/transcript_path")?.into(), task: Some(task) })
    }

    fn marks(&self) -> &'static [&'static str] {
        &["\"queue-operation\""]
    }

    fn notices(&self, record: &Value) -> Vec<Notice> {
        let Some((id, ending)) = end(record) else { return Vec::new() };
        let at = ending.at;
        [News::Over, News::Ended(ending)].map(|news| Notice { id: id.into(), at, news }).into()
    }

    fn is_output_file(&self, path: &Path, id: &str) -> bool {
        path.ends_with(Path::new("tasks").join(format!("{id}.output")))
    }

    fn trailer(&self, tail: &[u8]) -> Option<(usize, Outcome)> {
        let start =
            memchr::memrchr(b'[', tail).filter(|start| tail[..*start].last().is_none_or(|end| *end == b'\n'))?;
        let outcome = match str::from_utf8(&tail[start..]).ok()?.trim_end() {
            "[killed]" => Outcome::Killed,
            line => Outcome::Exited(line.strip_prefix("[exited with code ")?.strip_suffix(']')?.parse().ok()?),
        };
        Some((tail.len() - start, outcome))
    }
}

/// A notification with no status says that the command seems to wait for input, or passes on a monitor's lines. Only a
/// monitor's expiry ends a task in that way.
fn end(record: &Value) -> Option<(&str, Ending)> {
    let content = record["content"].as_str().filter(|_| record["operation"] == "enqueue")?;
    // The summary quotes the command, which may hold any tag.
    let (head, rest) = content.strip_prefix("<task-notification>")?.split_once("<summary>")?;
    let field = |tag: &str| Some(head.split_once(&format!("<{tag}>"))?.1.split_once('<')?.0);
    let (summary, events) = rest.rsplit_once("</summary>")?;
    let said = summary.rsplit('"').next()?;
    let exit_code = ["exit code ", "(exit "]
        .into_iter()
        .find_map(|mark| said.split_once(mark))
        .and_then(|(_, code)| code.split(|c: char| !c.is_ascii_digit() && c != '-').next()?.parse().ok());
    let outcome = match (field("status"), exit_code) {
        (None, _) if events.contains("[Monitor expired after ") => Outcome::Killed,
        (None, _) => return None,
        (Some("killed" | "stopped"), _) => Outcome::Killed,
        (Some("completed" | "failed"), Some(code)) => Outcome::Exited(code),
        (Some("completed"), None) if said == " stream ended" => Outcome::Exited(0),
        _ => Outcome::Unrecognised,
    };
    let at = record["timestamp"].as_str()?.parse().ok()?;
    Some((
        field("task-id")?,
        Ending { at, outcome, output_file: field("output-file").map(Into::into), ..Ending::default() },
    ))
}

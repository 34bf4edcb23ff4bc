//! Which of a rollout's tool calls only wait, and for what.

use std::sync::LazyLock;

use regex::{Regex, bytes};
use serde::Deserialize;
use serde_json::Value;
use waitfold_core::audit::shell::{SHORTEST_SLEEP_SECONDS, ShellLine};
use waitfold_core::audit::{Awaited, Calls, Kind, Subject, Wait};
use waitfold_sys::trace::Trace;

use crate::usage::{Handles, is_our_wait};

static SCRIPT_CALL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?-u)\btools\.(\w+)\s*\(").unwrap());
static SCRIPT_DELAY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?-u)setTimeout\(\s*\w+\s*,\s*(\d+)").unwrap());
/// An argument that matters, with its value as a string in any of JavaScript's quotes, or as a bare word.
static SCRIPT_ARGUMENT: LazyLock<Regex> = LazyLock::new(|| {
    let value = r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`|(?-u:\w)+"#;
    Regex::new(&format!(r#"(?-u:\b)(cmd|command|chars|session_id)["']?\s*:\s*({value})"#)).unwrap()
});
/// Arguments that may hold `chars` in a form that `SCRIPT_ARGUMENT` cannot read: a variable, a shorthand or a spread.
static SCRIPT_TYPING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?-u)^\s*\w|[{,]\s*(["']?chars\b|\.\.\.)"#).unwrap());
/// The id of a command or a script that is still running. A script prints a command's id as it likes.
static HANDLE: LazyLock<bytes::Regex> =
    LazyLock::new(|| bytes::Regex::new(r#"(?i-u)(session|running with cell)[ _]id[\\":= ]+(\d+)"#).unwrap());

/// A function call has `arguments`, and a script has `input`.
#[derive(Deserialize)]
pub struct Call {
    name: String,
    namespace: Option<String>,
    arguments: Option<String>,
    input: Option<String>,
}

#[derive(Default)]
pub struct Waits {
    calls: Handles,
    commands: Handles,
    scripts: Handles,
}

impl Waits {
    pub fn add_call(&mut self, call_id: &str, call: &Call, calls: &mut Calls) {
        let tools = match &call.input {
            Some(script) if call.name == "exec" => script_calls(script),
            _ => {
                let parse = |text: &str| serde_json::from_str(text).or_trace("parse a tool call's arguments");
                let name = match call.namespace.as_deref() {
                    Some(namespace) => format!("{namespace}__{}", call.name),
                    None => call.name.clone(),
                };
                vec![(name, call.arguments.as_deref().and_then(parse).unwrap_or_default())]
            }
        };
        if tools.is_empty() {
            calls.add(None);
        }
        let mut subjects = Vec::new();
        for (name, arguments) in &tools {
            let line = command(arguments).map(ShellLine::parse);
            let wait = line.as_ref().map_or_else(|| self.wait(name, arguments), ShellLine::wait);
            subjects.extend(line.map(|line| line.awaited()).or_else(|| Some(wait.as_ref()?.awaited.clone())));
            calls.add(wait);
        }
        if let Some(awaited) = subjects.into_iter().min_by_key(|awaited| awaited.subject) {
            self.calls.insert(call_id, awaited);
        }
    }

    /// Notes the ids in a call's output, by which later calls poll what it started.
    pub fn add_output(&mut self, call_id: &str, line: &[u8]) {
        let Some(awaited) = self.calls.get(call_id) else { return };
        for found in HANDLE.captures_iter(line).take(8) {
            let is_command = found[1].eq_ignore_ascii_case(b"session");
            let handles = if is_command { &mut self.commands } else { &mut self.scripts };
            handles.insert(&String::from_utf8_lossy(&found[2]), awaited.clone());
        }
    }

    fn wait(&self, name: &str, arguments: &Value) -> Option<Wait> {
        let awaited = |handles: &Handles, field: &str| -> Awaited {
            handles.get(arguments[field].to_string().trim_matches('"')).unwrap_or_default()
        };
        if is_our_wait(name) {
            return Some(Kind::Waitfold.on(Subject::Unknown));
        }
        if name.starts_with("mcp__") {
            return None;
        }
        match name.rsplit("__").next()? {
            "write_stdin" if arguments["chars"].as_str().is_none_or(str::is_empty) => {
                Some(Kind::CommandPoll.on(awaited(&self.commands, "session_id")))
            }
            "wait" if arguments["terminate"] != true => Some(Kind::ScriptPoll.on(awaited(&self.scripts, "cell_id"))),
            "wait_agent" | "list_agents" => Some(Kind::AgentWait.on(Subject::Agent)),
            "sleep" => Some(Kind::Sleep.on(Subject::Time)),
            _ => None,
        }
    }
}

/// The shell line of a call. The oldest tool takes it as the last word of `bash -lc LINE`.
fn command(arguments: &Value) -> Option<&str> {
    let given = arguments.get("cmd").or(arguments.get("command"))?;
    given.as_array().and_then(|words| words.last()).unwrap_or(given).as_str()
}

/// The tools that a code-mode script calls, with the arguments that can be read without running it.
fn script_calls(script: &str) -> Vec<(String, Value)> {
    let is_long = |millis: f64| millis >= SHORTEST_SLEEP_SECONDS * 1000.0;
    let mut calls = Vec::new();
    if SCRIPT_DELAY.captures(script).is_some_and(|delay| delay[1].parse().is_ok_and(is_long)) {
        calls.push(("sleep".into(), Value::Null));
    }
    for (call, rest) in SCRIPT_CALL.captures_iter(script).zip(SCRIPT_CALL.split(script).skip(1)) {
        let mut arguments = serde_json::Map::new();
        for argument in SCRIPT_ARGUMENT.captures_iter(rest) {
            arguments.entry(&argument[1]).or_insert_with(|| unquote(&argument[2]).into());
        }
        if SCRIPT_TYPING.is_match(rest.split("})").next().unwrap_or(rest)) {
            arguments.entry("chars").or_insert_with(|| "unknown".into());
        }
        calls.push((call[1].into(), arguments.into()));
    }
    calls
}

fn unquote(value: &str) -> String {
    match value.strip_prefix(['"', '\'', '`']) {
        Some(rest) => rest[..rest.len() - 1].replace("\\n", "\n").replace("\\\"", "\""),
        None => value.into(),
    }
}

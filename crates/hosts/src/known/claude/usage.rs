//! The requests in a transcript, their tokens, and which of their calls only wait.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::LazyLock;

use jiff::Timestamp;
use regex::bytes::Regex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use waitfold_core::audit::shell::ShellLine;
use waitfold_core::audit::{Calls, Kind, Request, Subject, Usage, Wait};
use waitfold_core::text;

use super::Claude;
use crate::usage::{Handles, UsageFormat, UsageReader, is_our_wait};

/// Each block of an answer is a record of its own, and those of this many answers may be interleaved.
const OPEN_REQUESTS: usize = 32;
/// A shorter id is a gateway's counter, which other sessions use again.
const SHORTEST_UNIQUE_ID: usize = 16;

static CALL_ID: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"(?-u)"tool_use_id": ?"([\w-]+)"#).unwrap());
static TASK_ID: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)(?:"backgroundTaskId": ?"|background with ID: |background \(ID: |agentId: )(\w+)"#).unwrap()
});

/// What every line has. Only the model's answers are parsed further.
#[derive(Deserialize)]
struct Line<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    #[serde(rename = "sessionId")]
    session: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Answer {
    timestamp: Timestamp,
    message: Message,
}

#[derive(Deserialize)]
struct Message {
    id: String,
    model: Option<String>,
    usage: Tokens,
    content: Vec<Block>,
}

#[derive(Deserialize)]
struct Tokens {
    /// Without the tokens that were read from the cache or written to it.
    input_tokens: u64,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    output_tokens: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    #[serde(rename = "type")]
    kind: String,
    id: String,
    name: String,
    input: Input,
}

/// Any MCP tool may use these names for values of any type.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    command: Value,
    task_id: Value,
    bash_id: Value,
    stop: Value,
}

impl UsageFormat for Claude {
    fn folders(&self) -> &'static [&'static str] {
        &["projects"]
    }

    fn recognises(&self, line: &[u8]) -> bool {
        let kinds = ["assistant", "summary", "file-history-snapshot"];
        serde_json::from_slice::<Line<'_>>(line)
            .is_ok_and(|line| line.session.is_some() || kinds.contains(&&*line.kind))
    }

    fn reader(&self) -> Box<dyn UsageReader> {
        Box::<Reader>::default()
    }
}

#[derive(Default)]
struct Reader {
    /// By the id of their message, oldest first.
    open: VecDeque<(String, Request)>,
    calls: Handles,
    tasks: Handles,
}

impl Reader {
    fn add_answer(&mut self, Answer { timestamp: at, message }: Answer) {
        // The host writes its own notices as answers of this model.
        if message.model.as_deref() == Some("<synthetic>") {
            return;
        }
        let calls = message.content.iter().filter(|block| block.kind == "tool_use");
        let waits: Vec<_> = calls.map(|call| self.add_call(call)).collect();
        let index = self.open.iter().rposition(|(id, _)| *id == message.id).unwrap_or_else(|| {
            let is_unique = message.id.len() >= SHORTEST_UNIQUE_ID;
            let key = if is_unique { message.id.clone() } else { format!("{} {at}", message.id) };
            let id = text::fingerprint(key.as_bytes());
            self.open.push_back((message.id, Request { id, at, usage: Usage::default(), calls: Calls::None }));
            self.open.len() - 1
        });
        let Request { usage, calls, .. } = &mut self.open[index].1;
        // Each record has the usage of the whole answer, as far as it was known by then.
        let tokens = message.usage;
        let cached = tokens.cache_read_input_tokens.unwrap_or(0);
        let uncached = tokens.input_tokens.saturating_add(tokens.cache_creation_input_tokens.unwrap_or(0));
        usage.input = usage.input.max(uncached.saturating_add(cached));
        usage.cached = usage.cached.max(cached);
        usage.output = usage.output.max(tokens.output_tokens);
        for wait in waits {
            calls.add(wait);
        }
    }

    /// Notes what the call starts, and returns its wait.
    fn add_call(&mut self, Block { id, name, input, .. }: &Block) -> Option<Wait> {
        let line = || ShellLine::parse(input.command.as_str().unwrap_or_default());
        match name.as_str() {
            "Bash" | "PowerShell" => {
                let line = line();
                self.calls.insert(id, line.awaited());
                line.wait()
            }
            "Agent" | "Task" => {
                self.calls.insert(id, Subject::Agent.into());
                None
            }
            "TaskOutput" | "BashOutput" => {
                let task = input.task_id.as_str().or(input.bash_id.as_str());
                Some(Kind::TaskPoll.on(task.and_then(|task| self.tasks.get(task)).unwrap_or_default()))
            }
            "Monitor" => Some(Kind::Watcher.on(line().awaited())),
            "ScheduleWakeup" if input.stop != true => Some(Kind::Sleep.on(Subject::Time)),
            _ => is_our_wait(name).then(|| Kind::Waitfold.on(Subject::Unknown)),
        }
    }

    /// Notes the id of the background task that a call's result names.
    fn add_result(&mut self, line: &[u8]) {
        let find = |pattern: &Regex| Some(String::from_utf8_lossy(&pattern.captures(line)?[1]).into_owned());
        if let Some(task) = find(&TASK_ID)
            && let Some(awaited) = find(&CALL_ID).and_then(|call| self.calls.get(&call))
        {
            self.tasks.insert(&task, awaited);
        }
    }
}

impl UsageReader for Reader {
    fn read(&mut self, line: &[u8]) -> serde_json::Result<Option<Request>> {
        match &*serde_json::from_slice::<Line<'_>>(line)?.kind {
            "assistant" => self.add_answer(serde_json::from_slice(line)?),
            "user" => self.add_result(line),
            _ => {}
        }
        let closed = if self.open.len() > OPEN_REQUESTS { self.open.pop_front() } else { None };
        Ok(closed.map(|(_, request)| request))
    }

    fn finish(&mut self) -> Vec<Request> {
        self.open.drain(..).map(|(_, request)| request).collect()
    }
}

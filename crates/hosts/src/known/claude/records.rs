//! A session's files: each subagent's `meta.json`, and the task notifications in the main transcript. Notifications
//! are written there at once, though their hook fires only after the main agent's current call.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;
use waitfold_core::agents::{Agent, Ending, HostStatus, Outcome, Record};
use waitfold_core::decode;
use waitfold_sys::platform::{self, Stamp};
use waitfold_sys::trace::Trace;

use crate::host::Records;
use crate::lines::Transcript;

const LONGEST_META: u64 = 1 << 20;

pub struct SessionFiles {
    transcript: Transcript,
    /// The latest notification of each task.
    announced: HashMap<String, Ending>,
    /// The last readable meta file of each agent, since one can be caught half written.
    metas: HashMap<String, (Value, Timestamp)>,
}

impl SessionFiles {
    pub fn new(transcript: &Path) -> Self {
        Self { transcript: Transcript::new(transcript), announced: HashMap::new(), metas: HashMap::new() }
    }

    fn agent_file(&self, agent: &Agent, ending: &str) -> PathBuf {
        agent_file(&self.transcript.path, &agent.id, ending)
    }
}

/// A subagent's file, beside the `main` transcript of its session.
pub(super) fn agent_file(main: &Path, agent: &str, ending: &str) -> PathBuf {
    main.with_extension("").join("subagents").join(format!("agent-{}.{ending}", agent.replace('/', "_")))
}

fn read_meta(path: &Path) -> Option<(Value, Timestamp)> {
    let file = platform::open_regular(path).ok()?;
    let mut bytes = Vec::new();
    (&file).take(LONGEST_META).read_to_end(&mut bytes).or_trace("read an agent's meta file")?;
    Some((decode::parse("", &bytes).ok()?, Stamp::of(&file).or_trace("date an agent's meta file")?.written_at))
}

fn notification(record: &Value) -> Option<(String, Ending)> {
    let content =
        record["content"].as_str().filter(|_| record["operation"] == "enqueue")?.strip_prefix("<task-notification>")?;
    // The result is the agent's own text, and may hold any tag.
    let (head, result) = content.split_once("<result>").unwrap_or((content, ""));
    let field =
        |tag: &str| head.split_once(&format!("<{tag}>"))?.1.split_once(&format!("</{tag}>")).map(|(text, _)| text);
    let summary = field("summary").unwrap_or_default();
    let said = summary.rsplit('"').next().unwrap_or_default();
    let (outcome, report) = match field("status")? {
        "completed" if said.contains("is waiting on") => return None,
        "completed" if said.contains("-turn limit") => (Outcome::Error, Some(summary)),
        "completed" => (Outcome::Stopped, result.rsplit_once("</result>").map(|(report, _)| report)),
        "failed" => (Outcome::Error, Some(summary)),
        "killed" | "stopped" => (Outcome::Aborted, None),
        _ => return None,
    };
    let ending = Ending::new(outcome, record["timestamp"].as_str()?.parse().ok()?, report);
    Some((field("task-id")?.into(), ending.known_from("the host's task notification says so")))
}

impl Records for SessionFiles {
    fn host_status(&mut self, agent: &Agent) -> HostStatus {
        self.transcript.read(&["\"queue-operation\""], |record| self.announced.extend(notification(&record)));
        let read = read_meta(&self.agent_file(agent, "meta.json"));
        self.metas.extend(read.map(|meta| (agent.id.clone(), meta)));
        let (meta, written_at) = self.metas.get(&agent.id).cloned().unwrap_or_default();

        let stopped_by_user = Ending::new(Outcome::Aborted, written_at, None).known_from("the user stopped it");
        let announced =
            (meta["stoppedByUser"] == true).then_some(stopped_by_user).or(self.announced.get(&agent.id).cloned());
        let finished_at = match meta.get("requestShape").or(meta.get("finished")) {
            Some(_) => (meta["finished"] == true).then_some(written_at).max(announced.as_ref().map(|ending| ending.at)),
            // After `/resume` the meta file is no longer updated, and only the notification confirms a stop.
            None if agent.is_adopted => announced.as_ref().map(|ending| ending.at),
            // Versions without this field never mark an agent as finished, so trust their stop hook.
            None => agent.ending.as_ref().map(|ending| ending.at),
        };
        let ended_at = |handle: &String| Some((handle.clone(), self.announced.get(handle)?.at));
        HostStatus {
            record: Record::Marks { finished_at, announced },
            active_at: Stamp::at(&self.agent_file(agent, "jsonl")).ok().map(|stamp| stamp.written_at),
            ended_tasks: agent.owned.iter().filter_map(|owned| ended_at(&owned.handle)).collect(),
            is_foreground: meta["requestShape"] == "foreground",
            ..HostStatus::default()
        }
    }

    fn paths(&self, agent: &Agent) -> Vec<PathBuf> {
        vec![self.transcript.path.clone(), self.agent_file(agent, "meta.json")]
    }
}

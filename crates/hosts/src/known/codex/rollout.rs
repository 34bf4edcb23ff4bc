//! A subagent's transcript: its header, its turn records and its background commands.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;
use waitfold_core::agents::{Agent, Ending, HostStatus, Outcome, Owned, Record, Turn};

use crate::host::Records;
use crate::lines::Transcript;

const RECORD_TYPES: &[&str] =
    &["\"task_started\"", "\"task_complete\"", "\"turn_aborted\"", "\"world_state\"", "\"CommandExecution\""];

#[derive(Default)]
pub struct Header {
    pub id: String,
    pub session: String,
    pub parent: String,
    pub path: Option<String>,
    /// A forked child's transcript begins with a copy of its parent's, which ends before this record.
    own_from: u64,
}

impl Header {
    pub fn read(path: &Path) -> Option<Self> {
        let record = Transcript::header(path).filter(|record| record["type"] == "session_meta")?;
        let meta = &record["payload"];
        let spawn = &record["payload"]["source"]["subagent"]["thread_spawn"];
        let parent = spawn["parent_thread_id"].as_str()?;
        Some(Self {
            id: meta["id"].as_str()?.into(),
            session: meta["session_id"].as_str().unwrap_or(parent).into(),
            parent: parent.into(),
            path: spawn["agent_path"].as_str().filter(|path| path.starts_with('/')).map(Into::into),
            own_from: meta["subagent_history_start_ordinal"].as_u64().unwrap_or(0),
        })
    }
}

/// The version of Codex that began the transcript, if it is a release.
pub fn version(path: &Path) -> Option<[u32; 3]> {
    let header = Transcript::header(path)?;
    let numbers = header["payload"]["cli_version"].as_str()?.split('.').map(|number| number.parse().ok());
    numbers.collect::<Option<Vec<_>>>()?.try_into().ok()
}

pub struct Rollout {
    transcript: Transcript,
    header: Option<Header>,
    history: History,
}

#[derive(Default)]
struct History {
    latest: Option<Turn>,
    earlier: HashSet<String>,
    commands: Vec<Owned>,
    failed_commands: HashMap<String, i32>,
}

impl Rollout {
    pub fn new(path: &Path) -> Self {
        Self { transcript: Transcript::new(path), header: None, history: History::default() }
    }
}

impl Records for Rollout {
    fn host_status(&mut self, agent: &Agent) -> HostStatus {
        self.header = self.header.take().or_else(|| Header::read(&self.transcript.path));
        let Some(header) = self.header.as_ref().filter(|header| header.id == agent.id) else {
            return HostStatus::default();
        };
        self.transcript.read(RECORD_TYPES, |record| {
            if record["ordinal"].as_u64().is_none_or(|ordinal| ordinal >= header.own_from) {
                self.history.add(&record);
            }
        });
        let History { latest, earlier, commands, failed_commands } = &self.history;
        HostStatus {
            record: latest.clone().map_or(Record::Silent, |latest| Record::Turns { latest, earlier: earlier.clone() }),
            active_at: self.transcript.stamp.map(|stamp| stamp.written_at),
            commands: commands.clone(),
            failed_commands: failed_commands.clone(),
            ..HostStatus::default()
        }
    }

    fn paths(&self, _: &Agent) -> Vec<PathBuf> {
        vec![self.transcript.path.clone()]
    }
}

fn handle_of(id: &str) -> String {
    format!("command {id}")
}

impl History {
    fn add(&mut self, record: &Value) {
        let event = &record["payload"];
        let at = record["timestamp"].as_str().and_then(|time| time.parse().ok()).unwrap_or_else(Timestamp::now);
        let turn = event["turn_id"].as_str();
        let ending = |outcome, report: &Value, evidence| {
            Some(Ending::new(outcome, at, report.as_str()).in_turn(turn).known_from(evidence))
        };
        let ending = match (record["type"].as_str(), event["type"].as_str()) {
            (Some("event_msg"), Some("task_started")) => None,
            (Some("event_msg"), Some("task_complete")) if event["error"].is_null() => {
                ending(Outcome::Stopped, &event["last_agent_message"], "its transcript records task_complete")
            }
            (Some("event_msg"), Some("task_complete")) => {
                ending(Outcome::Error, &event["error"]["message"], "its transcript records an error")
            }
            (Some("event_msg"), Some("turn_aborted")) => {
                ending(Outcome::Aborted, &Value::Null, "its transcript records turn_aborted")
            }
            (Some("event_msg"), Some("item_completed")) if event["item"]["status"] != "in_progress" => {
                let id = event["item"]["process_id"].as_str().unwrap_or_default();
                let exit_code = event["item"]["exit_code"].as_i64().and_then(|code| code.try_into().ok());
                self.failed_commands.extend(exit_code.filter(|code| *code != 0).map(|code| (handle_of(id), code)));
                return self.track_command(id, false, at);
            }
            (Some("world_state"), _) => {
                let sessions = event["state"]["command_sessions"]["sessions"].as_object().into_iter().flatten();
                // A change names only the fields that changed, and a removed session is null.
                let changes = sessions.filter(|(_, session)| session.is_null() || session.get("status").is_some());
                return changes.for_each(|(id, session)| self.track_command(id, session["status"] == "Running", at));
            }
            _ => return,
        };
        match &mut self.latest {
            Some(latest) if turn.is_none_or(|turn| turn == latest.id) => latest.ending = ending,
            _ if turn.is_some_and(|turn| self.earlier.contains(turn)) => {}
            latest => {
                let earlier = latest.replace(Turn { id: turn.unwrap_or_default().into(), started_at: at, ending });
                self.earlier.extend(earlier.map(|turn| turn.id));
            }
        }
    }

    /// A command's end can be written before the state that still lists it, so ends are remembered.
    fn track_command(&mut self, id: &str, is_running: bool, at: Timestamp) {
        let handle = handle_of(id);
        let ended_at = (!is_running).then_some(at);
        match self.commands.iter_mut().find(|command| command.handle == handle) {
            Some(command) => command.ended_at = command.ended_at.or(ended_at),
            None => {
                self.commands.retain(|command| {
                    command.ended_at.is_none_or(|ended_at| at.duration_since(ended_at).as_secs() < 60)
                });
                self.commands.push(Owned { handle, since: at, ended_at, restarts: false });
                self.failed_commands.retain(|handle, _| self.commands.iter().any(|command| command.handle == *handle));
            }
        }
    }
}

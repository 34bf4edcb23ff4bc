//! MCP tasks. A task is a wait in the background, under the wait's own id, so any server process can answer for it.

use jiff::Timestamp;
use rmcp::model::{CallToolResponse, CreateTaskResult, DetailedTask, GetTaskResult, Task, TaskPayload, TaskStatus};
use serde_json::json;
use waitfold_core::scope::Caller;
use waitfold_core::{Result, decode};
use waitfold_wait::background::{self, Order, WaitState};
use waitfold_wait::{gate, stored};

use super::{Server, tool};

/// The interval can be short: a poll costs one lookup in the log, and no model request.
const POLL_MILLIS: u64 = 500;

fn task(id: &str, created_at: Timestamp) -> Task {
    Task::new(id, TaskStatus::Working, created_at.to_string(), Timestamp::now().to_string())
        .with_poll_interval_ms(POLL_MILLIS)
}

pub fn created(id: &str) -> CallToolResponse {
    CallToolResponse::Task(CreateTaskResult::new(task(id, Timestamp::now())))
}

pub fn get(server: &Server, id: &str, caller: Caller) -> Result<GetTaskResult> {
    let app = &server.app;
    let created_at = stored::stored_at(&app.store, id)?;
    let completed =
        |result| decode::object(json!(tool::result(result))).map(|result| TaskPayload::Completed { result });
    let payload = match background::collect(&app.store, id)? {
        WaitState::Ended(result) => completed(result.into())?,
        WaitState::Cancelled => TaskPayload::Cancelled,
        WaitState::Waiting(_) => TaskPayload::Working,
        // The wait's process was killed, or the machine restarted.
        WaitState::Unattended => {
            let mut policy = gate::policy(app, &server.places)?;
            server.granted.get(id).iter().for_each(|need| policy.grant(need));
            match background::start(app, &Order { id: id.into(), caller, policy, is_task: true, route: None }) {
                Ok(()) => TaskPayload::Working,
                Err(error) => completed(crate::output::error_json(&error))?,
            }
        }
    };
    Ok(GetTaskResult::new(DetailedTask::new(task(id, created_at), payload)))
}

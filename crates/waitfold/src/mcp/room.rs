//! The `room` tool.

use std::path::PathBuf;
use std::sync::Arc;

use rmcp::model::CallToolResponse;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use waitfold_core::condition::message::Message;
use waitfold_core::request::Request;
use waitfold_core::rooms::{Fence, Handoff, RoomResult};
use waitfold_core::{Cursor, Error, Result};
use waitfold_engine::rooms::{ReadOptions, RoomClient, WaitOptions};
use waitfold_wait::source::Delivery;

use super::blocking;
use super::tool::{self, Effect, Loading, Tool, ToolCall};

const DESCRIPTION: &str = "\
Take turns with other agents in this checkout. wait joins, then blocks until your turn or a message; \
edit only after status your_turn. A holder's wait listens for messages. park: accept only an assigned turn. \
release ends your turn and needs handoff; with to, that member is next. \
take, with reason, answers takeover_available. send: body to a member, or to all without to. \
recv: unread messages, at once. note adds body, or lists notes. events: history from after.";

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Wait,
    Try,
    #[serde(alias = "pass")]
    Release,
    Assign,
    #[serde(alias = "takeover")]
    Take,
    Send,
    Recv,
    #[serde(alias = "notes")]
    Note,
    State,
    Events,
    Join,
    Leave,
    Kick,
    Close,
    List,
    Whoami,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    action: Action,
    to: Option<String>,
    body: Option<String>,
    handoff: Option<Value>,
    reason: Option<String>,
    timeout: Option<Value>,
    after: Option<Cursor>,
    path: Option<PathBuf>,
    // The schema leaves out these and `force`, since every model request pays for it.
    agent: Option<String>,
    events: Option<bool>,
    from: Option<String>,
    target: Option<String>,
    limit: Option<usize>,
    turn_id: Option<u64>,
    lease_id: Option<String>,
    #[serde(default)]
    interrupt: bool,
    #[serde(default)]
    force_new: bool,
    #[serde(default, alias = "operator_requested")]
    force: bool,
    #[serde(default)]
    park: bool,
}

fn properties() -> Value {
    let text = json!({"type": "string"});
    let actions = [
        "wait", "try", "release", "take", "send", "recv", "note", "state", "events", "join", "leave", "kick", "close",
        "whoami",
    ];
    json!({
        "action": {"type": "string", "enum": actions},
        "to": text,
        "body": text,
        "handoff": {"type": "object", "properties": {"status": text, "next_action": text}, "additionalProperties": true},
        "reason": text,
        "timeout": text,
        "park": {"type": "boolean"},
        "after": {"type": "integer"},
        "path": text,
    })
}

pub const TOOL: Tool = Tool {
    name: "room",
    description: || DESCRIPTION.into(),
    properties,
    required: &["action"],
    effect: Effect::Additive,
    loading: Loading::OnDemand("Share a checkout."),
    is_offered: |_| true,
    call: |call| Box::pin(room(call)),
};

impl Arguments {
    fn timeout(&self, is_blocking: bool) -> Option<String> {
        let written = self.timeout.as_ref().map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into));
        written.or((!is_blocking).then(|| "0".into()))
    }

    fn wait_options(&self) -> WaitOptions {
        let timeout = if self.action == Action::Try { Some("0".into()) } else { self.timeout(true) };
        WaitOptions {
            timeout,
            park: self.park,
            events: self.events != Some(false),
            after: self.after,
            target: self.target.clone(),
        }
    }

    fn filter(&self) -> Message {
        Message { from: self.from.clone(), target: self.target.clone(), after: self.after, ..Message::default() }
    }

    fn member(&self) -> Result<&str> {
        self.to.as_deref().ok_or_else(|| Error::at("to", "is required: name a member"))
    }

    fn release(&self, client: &RoomClient<'_>, to: Option<&str>) -> RoomResult<Value> {
        let fence = Fence { turn_id: self.turn_id, lease_id: self.lease_id.clone() };
        let handoff = Handoff::read(self.handoff.clone().unwrap_or(json!({})))?;
        Ok(json!(client.release(&handoff, to, &fence)?))
    }

    fn begin(&self, client: &RoomClient<'_>) -> RoomResult<Step> {
        let reason = self.reason.as_deref();
        Ok(Step::Reply(match self.action {
            Action::Wait | Action::Try => return Ok(Step::Wait(client.wait_request(&self.wait_options())?.into())),
            Action::Recv => {
                let read_options = ReadOptions { timeout: self.timeout(false), filter: self.filter() };
                return Ok(Step::Wait(client.read_request(&read_options)?.into()));
            }
            Action::Release => self.release(client, self.to.as_deref())?,
            Action::Assign => self.release(client, Some(self.member()?))?,
            Action::Take => return Ok(Step::Take),
            Action::Send => {
                let to = self.to.as_deref().unwrap_or("room");
                json!(client.send(to, self.body.as_deref().unwrap_or_default(), self.interrupt)?)
            }
            Action::Note => match &self.body {
                Some(body) => json!(client.add_note(body, self.turn_id)?),
                None => json!(client.notes(self.after, self.limit)?),
            },
            Action::State => json!(client.state()?),
            Action::Events => {
                let target = self.target.clone().or(Some("any".into()));
                let filter = Message { events: Some(Vec::new()), target, peek: true, ..self.filter() };
                json!(client.events(&filter, self.limit)?)
            }
            Action::Join => json!(client.join(self.force_new)?),
            Action::Leave => json!(client.leave()?),
            Action::Kick => json!(client.kick(self.member()?, reason, self.force)?),
            Action::Close => json!(client.close(reason, self.force)?),
            Action::List => json!(client.list(false)?),
            Action::Whoami => json!(client.whoami()),
        }))
    }
}

enum Step {
    Reply(Value),
    Wait(Box<Request>),
    Take,
}

/// Runs `work` on a thread that may block.
async fn with_client<T: Send + 'static>(
    call: &ToolCall,
    arguments: &Arguments,
    work: impl FnOnce(&Arguments, &RoomClient<'_>) -> RoomResult<T> + Send + 'static,
) -> RoomResult<T> {
    let arguments = arguments.clone();
    let caller = call.caller.clone();
    call.off_thread(move |app| {
        Ok(work(&arguments, &RoomClient::new(app, &caller, arguments.agent.as_deref(), arguments.path.as_deref())?))
    })
    .await?
}

/// The thread that takes the turn outlives the call, so that it can give the turn back if the reply is lost.
async fn take(call: &ToolCall, arguments: &Arguments) -> RoomResult<Value> {
    let handover = Arc::downgrade(&call.handover);
    let (done, reply) = oneshot::channel();
    let taken = with_client(call, arguments, move |arguments, client| {
        client.take(arguments.reason.as_deref(), arguments.force, arguments.turn_id, |reply| {
            let Some(delivery) = handover.upgrade().map(|handover| handover.begin(false)) else { return false };
            done.send(json!(reply)).is_ok() && delivery.blocking_recv() == Ok(Delivery::Received)
        })
    });
    tokio::select! {
        Ok(reply) = reply => Ok(reply),
        taken = taken => Ok(json!(taken?)),
    }
}

async fn answer(call: &mut ToolCall) -> RoomResult<Value> {
    let arguments: Arguments = call.take_arguments()?;
    let outcome = match with_client(call, &arguments, Arguments::begin).await? {
        Step::Reply(result) => return Ok(result),
        Step::Take => return take(call, &arguments).await,
        Step::Wait(request) => blocking::wait(call, *request).await?,
    };
    if arguments.action == Action::Recv {
        return Ok(json!(RoomClient::read_result(&outcome)?));
    }
    let reply =
        with_client(call, &arguments, move |arguments, client| client.wait_result(&arguments.wait_options(), &outcome));
    Ok(json!(reply.await?))
}

async fn room(mut call: ToolCall) -> Result<CallToolResponse> {
    Ok(tool::reply(answer(&mut call).await.unwrap_or_else(|refusal| json!(refusal))))
}

//! JSON-RPC lines on stdin and stdout. Unlike rmcp's own transport it reads bad text leniently, answers what it cannot
//! read, and tells the waits at once when the client has gone.

use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;

use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ErrorCode, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use waitfold_core::{decode, limits, text, unique_keys};
use waitfold_sys::panics;

use super::batches::{Batch, Batches};
use super::handover::Unsent;
use crate::output::Stdout;

/// A request, and room for what is wrapped around it.
const LONGEST_LINE: usize = limits::REQUEST_BYTES + 4096;
const LONGEST_BATCH: usize = 1000;

pub struct Stdio {
    messages: mpsc::Receiver<ClientJsonRpcMessage>,
    closing: watch::Sender<bool>,
    unsent: Unsent,
    batches: Batches,
}

#[derive(Default, Deserialize)]
struct Envelope {
    id: Option<Value>,
}

impl Stdio {
    pub fn open(closing: watch::Sender<bool>, unsent: Unsent) -> io::Result<Self> {
        let (sender, messages) = mpsc::channel(64);
        let batches = Batches::default();
        let shared = batches.clone();
        let read = move || {
            let mut stdin = io::stdin().lock();
            loop {
                let goes_on = match panics::catch(|| next_messages(&mut stdin, &shared)) {
                    Ok(Ok(Some(read))) => read.into_iter().all(|message| sender.blocking_send(message).is_ok()),
                    Ok(Ok(None) | Err(_)) => false,
                    Err(panic) => refuse(None, ErrorCode::INTERNAL_ERROR, panic).is_ok(),
                };
                if !goes_on {
                    break;
                }
            }
        };
        std::thread::Builder::new().name("stdin".into()).spawn(read)?;
        Ok(Self { messages, closing, unsent, batches })
    }
}

fn write(message: &impl serde::Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Stdout.write_all(&line)
}

fn refusal(id: Option<Value>, code: ErrorCode, message: impl ToString) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message.to_string()}})
}

fn refuse(id: Option<Value>, code: ErrorCode, message: impl ToString) -> io::Result<()> {
    write(&refusal(id, code, message))
}

fn next_messages(input: &mut impl BufRead, batches: &Batches) -> io::Result<Option<Vec<ClientJsonRpcMessage>>> {
    loop {
        let mut line = Vec::new();
        if input.take(LONGEST_LINE as u64).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        if line.len() == LONGEST_LINE && !line.ends_with(b"\n") {
            // The id may come last, so the rest is read for it, without being kept.
            let mut whole = serde_json::Deserializer::from_reader(line.chain(&mut *input));
            let id = Envelope::deserialize(&mut whole).unwrap_or_default().id;
            input.skip_until(b'\n')?;
            let refusal = limits::check_size("the request", line.len(), limits::REQUEST_BYTES);
            refusal.or_else(|error| refuse(id, ErrorCode::INVALID_PARAMS, error))?;
            continue;
        }
        let line = text::decode(&line);
        let line = decode::mend_surrogates(line.trim());
        if line.starts_with('[') {
            return read_batch(&line, batches).map(Some);
        }
        if let Err(error) = unique_keys::check(&line)
            && let Ok(Envelope { id: id @ Some(_) }) = serde_json::from_str(&line)
        {
            refuse(id, ErrorCode::INVALID_PARAMS, error)?;
            continue;
        }
        match serde_json::from_str(&line).map_err(|cause| (cause, serde_json::from_str::<Envelope>(&line))) {
            Ok(message) => return Ok(Some(vec![message])),
            Err(_) if line.is_empty() => {}
            Err((cause, Err(_))) => refuse(None, ErrorCode::PARSE_ERROR, cause)?,
            Err((cause, Ok(Envelope { id: id @ Some(_) }))) => refuse(id, ErrorCode::INVALID_REQUEST, cause)?,
            Err(_) => {}
        }
    }
}

/// The members of a batch that can be served. The others' refusals go into its reply.
fn read_batch(line: &str, batches: &Batches) -> io::Result<Vec<ClientJsonRpcMessage>> {
    let members: Vec<Value> = match serde_json::from_str(line) {
        Ok(members) => members,
        Err(cause) => return refuse(None, ErrorCode::PARSE_ERROR, cause).map(|()| Vec::new()),
    };
    if !(1..=LONGEST_BATCH).contains(&members.len()) {
        let cause = format!("a batch must have from 1 to {LONGEST_BATCH} messages");
        return refuse(None, ErrorCode::INVALID_REQUEST, cause).map(|()| Vec::new());
    }
    let ambiguity = unique_keys::check(line).err();
    let batch = Arc::<Batch>::default();
    let mut messages = Vec::new();
    for member in members {
        let id = member.get("id").cloned();
        let is_notification = id.is_none() && member["method"].is_string();
        match (serde_json::from_value(member), &ambiguity) {
            (Err(_), _) if is_notification => {}
            (Err(cause), _) => batch.add(refusal(id, ErrorCode::INVALID_REQUEST, cause)),
            (Ok(JsonRpcMessage::Request(_)), Some(error)) => batch.add(refusal(id, ErrorCode::INVALID_PARAMS, error)),
            (Ok(JsonRpcMessage::Request(request)), None) if !batches.expect(&request.id, &batch) => {
                batch.add(refusal(id, ErrorCode::INVALID_REQUEST, "another request has this id"));
            }
            (Ok(message), _) => messages.push(message),
        }
    }
    leave(batch).map(|()| messages)
}

fn leave(batch: Arc<Batch>) -> io::Result<()> {
    batch.leave().map_or(Ok(()), |replies| write(&replies))
}

fn cancelled_id(message: &ClientJsonRpcMessage) -> Option<&RequestId> {
    let JsonRpcMessage::Notification(sent) = message else { return None };
    let ClientNotification::CancelledNotification(cancelled) = &sent.notification else { return None };
    cancelled.params.request_id.as_ref()
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let answered = match &message {
            JsonRpcMessage::Response(response) => Some(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        let written = match answered.and_then(|id| self.batches.take(id)) {
            Some(batch) => {
                batch.add(json!(message));
                leave(batch)
            }
            None => write(&message),
        };
        if let ServerJsonRpcMessage::Response(response) = &message {
            self.unsent.report(&response.id, written.is_ok());
        }
        if written.is_err() {
            // No later reply could reach the client either.
            self.closing.send_replace(true);
        }
        std::future::ready(written)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let mut closing = self.closing.subscribe();
        let message = tokio::select! {
            message = self.messages.recv() => message,
            _ = closing.wait_for(|is_closing| *is_closing) => None,
        };
        // A cancelled request gets no reply, so its batch must not wait for one.
        let abandoned = message.as_ref().and_then(cancelled_id).and_then(|id| self.batches.take(id));
        if abandoned.map_or(Ok(()), leave).is_err() || message.is_none() {
            self.closing.send_replace(true);
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

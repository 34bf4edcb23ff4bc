//! What every tool is made of.

use std::pin::Pin;
use std::sync::Arc;

use rmcp::RoleServer;
use rmcp::model::{self, CallToolResponse, CallToolResult, ToolAnnotations};
use rmcp::service::RequestContext;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use waitfold_core::Result;
use waitfold_core::decode::{self, Object};
use waitfold_core::error::Context;
use waitfold_core::scope::Caller;
use waitfold_engine::Engine;
use waitfold_engine::hosts::Host;

use super::Server;

/// Codex runs the first two without asking the user.
#[derive(Clone, Copy)]
pub enum Effect {
    /// It changes nothing but our own log.
    ReadOnly,
    /// It tells other agents something, and destroys nothing.
    Additive,
}

pub type Reply = Pin<Box<dyn Future<Output = Result<CallToolResponse>> + Send>>;

pub struct Tool {
    pub name: &'static str,
    /// Every byte here is paid for on every model request.
    pub description: &'static str,
    /// Flat: hosts mangle `$ref` and unions.
    pub properties: fn() -> Value,
    pub required: &'static [&'static str],
    pub effect: Effect,
    pub is_offered: fn(Option<&dyn Host>) -> bool,
    pub call: fn(ToolCall) -> Reply,
}

impl Tool {
    pub fn definition(&self) -> model::Tool {
        let mut schema =
            Object::from_iter([("type".into(), json!("object")), ("properties".into(), (self.properties)())]);
        schema.extend((!self.required.is_empty()).then(|| ("required".into(), json!(self.required))));
        let annotations = match self.effect {
            Effect::ReadOnly => ToolAnnotations::new().read_only(true),
            Effect::Additive => ToolAnnotations::new().destructive(false).open_world(false),
        };
        model::Tool::new(self.name, self.description, schema).annotate(annotations)
    }
}

pub struct ToolCall {
    pub server: Arc<Server>,
    pub arguments: Object,
    pub caller: Caller,
    pub context: RequestContext<RoleServer>,
}

impl ToolCall {
    pub fn take_arguments<T: DeserializeOwned>(&mut self) -> Result<T> {
        decode::from_value(std::mem::take(&mut self.arguments).into())
    }

    /// Replies with what `work` makes of the arguments. It runs on another thread, since the store may be busy.
    pub fn answer<T: DeserializeOwned + 'static>(mut self, work: fn(&Engine, &Caller, T) -> Result<Value>) -> Reply {
        let answer =
            move || self.take_arguments().and_then(|arguments| work(&self.server.engine, &self.caller, arguments));
        Box::pin(async move { tokio::task::spawn_blocking(answer).await.context(|| "the call was lost")?.map(reply) })
    }
}

/// In both forms, since each host shows the model only one of them.
pub fn reply(value: Value) -> CallToolResponse {
    if value["status"] == "error" { CallToolResult::structured_error(value) } else { CallToolResult::structured(value) }
        .into()
}

//! The types and helpers that all MCP tools share.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Instant;

use rmcp::RoleServer;
use rmcp::model::{self, CallToolResponse, CallToolResult, ProtocolVersion, ToolAnnotations};
use rmcp::service::RequestContext;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use waitfold_core::Result;
use waitfold_core::decode::{self, Object};
use waitfold_core::policy::Need;
use waitfold_core::scope::Caller;
use waitfold_hosts::Host;
use waitfold_wait::App;

use super::Server;
use super::handover::Handover;

/// What a tool may change. Codex runs `ReadOnly` and `Additive` tools without asking the user.
#[derive(Clone, Copy)]
pub enum Effect {
    /// It changes nothing but our own log.
    ReadOnly,
    /// It tells other agents something, and destroys nothing.
    Additive,
    /// It runs programs or changes files, which is what a host assumes of a tool that claims nothing.
    Unbounded,
}

/// When the model is given a tool's usage.
#[derive(Clone, Copy)]
pub enum Loading {
    /// With every request.
    UpFront,
    /// When it asks. Where the host has no way to ask, the tool is listed without its arguments, so it must need none.
    Deferred,
    /// As `Deferred`. Where the host has no such way, the tool is listed with only this text, and a call with no
    /// arguments gives its usage.
    OnDemand(&'static str),
}

pub type Reply = Pin<Box<dyn Future<Output = Result<CallToolResponse>> + Send>>;

pub struct Tool {
    pub name: &'static str,
    /// Keep it short: it is sent with every model request.
    pub description: fn() -> String,
    /// Flat: hosts mangle `$ref` and unions.
    pub properties: fn() -> Value,
    pub required: &'static [&'static str],
    pub effect: Effect,
    pub loading: Loading,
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
            Effect::Unbounded => ToolAnnotations::new().read_only(false),
        };
        let mut tool = model::Tool::new(self.name, (self.description)(), schema).annotate(annotations);
        // Claude Code shows only the names of the other tools, until the model asks for one.
        if matches!(self.loading, Loading::UpFront) {
            tool.meta = Some(Object::from_iter([("anthropic/alwaysLoad".into(), json!(true))]).into());
        }
        tool
    }

    /// What `host` is given in place of the definition, if anything.
    pub fn brief(&self, host: Option<&dyn Host>) -> Option<model::Tool> {
        host.filter(|host| host.wants_brief_tools())?;
        let mut tool = self.definition();
        let mut schema = Object::from_iter([("type".into(), json!("object"))]);
        match self.loading {
            Loading::UpFront => return None,
            Loading::Deferred => {}
            Loading::OnDemand(purpose) => {
                tool.description = Some(format!("{purpose} {{}}: usage.").into());
                schema.insert("additionalProperties".into(), true.into());
            }
        }
        tool.input_schema = Arc::new(schema);
        Some(tool)
    }

    /// Whether a call with no arguments from `host` asks for the usage.
    pub fn gives_usage(&self, host: Option<&dyn Host>) -> bool {
        matches!(self.loading, Loading::OnDemand(_)) && self.brief(host).is_some()
    }

    pub fn usage(&self) -> Value {
        json!({"usage": (self.description)(), "arguments": (self.properties)(), "required": self.required})
    }
}

pub struct ToolCall {
    pub server: Arc<Server>,
    pub arguments: Object,
    pub caller: Caller,
    pub context: RequestContext<RoleServer>,
    pub began: Instant,
    /// The permission that the user has given for this call alone.
    pub granted: Vec<Need>,
    /// The user has been asked for permission, which happens once in a call.
    pub has_asked: bool,
    pub handover: Arc<Handover>,
}

/// Whether the client can be asked to make its call again, with a state that it is given.
pub fn has_rounds(context: &RequestContext<RoleServer>) -> bool {
    context.protocol_version().is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str())
}

impl ToolCall {
    pub fn take_arguments<T: DeserializeOwned>(&mut self) -> Result<T> {
        decode::from_value(std::mem::take(&mut self.arguments).into())
    }

    /// Runs `work` on another thread, since the store may be busy.
    pub async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Arc<App>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let folder = self.caller.folder.clone();
        self.server.off_thread(move |server| work(&server.app.in_folder(folder.as_deref()))).await
    }

    /// Replies with what `work` makes of the arguments.
    pub fn answer<T: DeserializeOwned + Send + 'static>(
        mut self,
        work: fn(&Arc<App>, &Caller, T) -> Result<Value>,
    ) -> Reply {
        Box::pin(async move {
            let arguments = self.take_arguments()?;
            let caller = self.caller.clone();
            self.off_thread(move |app| work(app, &caller, arguments)).await.map(reply)
        })
    }
}

/// The result as both text and structured content, since each host shows the model only one of them.
pub fn result(value: Value) -> CallToolResult {
    if value["status"] == "error" || value["error"].is_string() {
        CallToolResult::structured_error(value)
    } else {
        CallToolResult::structured(value)
    }
}

pub fn reply(value: Value) -> CallToolResponse {
    result(value).into()
}

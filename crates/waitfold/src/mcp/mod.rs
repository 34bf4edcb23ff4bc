//! The MCP server. rmcp changes often, so nothing outside this folder names it.

mod agents;
mod blocking;
mod signal;
mod stdio;
mod tool;
mod wait_for;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::sync::watch;
use waitfold_core::error::Context;
use waitfold_core::policy::Places;
use waitfold_core::{Result, Span};
use waitfold_engine::agents::presence::Presence;
use waitfold_engine::hosts::{self, Host};
use waitfold_engine::platform::signals::{self, Signals};
use waitfold_engine::{Engine, gate};

use self::tool::{Tool, ToolCall};
use crate::output::exit;

/// Codex shows the model only the first line.
const INSTRUCTIONS: &str =
    "Never poll or sleep: call wait_for once, with a long timeout, for subagents, builds, files and services.";
const TOOLS: &[Tool] = &[wait_for::TOOL, agents::LIST, agents::WAIT_FOR_AGENT, signal::TOOL];
/// Claude Code kills its servers half a second after it asks them to leave.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(400);

/// Each wait has a thread, and a call that had to queue behind waits might be the one that they wait for.
const MOST_CALLS: usize = 16_384;

pub struct Server {
    engine: Arc<Engine>,
    provider: Option<&'static dyn Host>,
    places: Places,
    /// How long the host lets one call take.
    #[expect(dead_code)]
    call_limit: Option<Span>,
    /// Turns true when the client has gone or a signal has come.
    closing: watch::Sender<bool>,
}

struct Handler(Arc<Server>);

impl Handler {
    fn tools(&self) -> impl Iterator<Item = &Tool> {
        TOOLS.iter().filter(|tool| (tool.is_offered)(self.0.provider))
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("waitfold", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools().map(Tool::definition).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown = || ErrorData::invalid_params(format!("there is no tool {:?}", request.name), None);
        let tool = self.tools().find(|tool| tool.name == request.name).ok_or_else(unknown)?;
        let mut arguments = request.arguments.unwrap_or_default();
        // Gemini CLI adds this to every tool, and passes it on.
        arguments.shift_remove("wait_for_previous");
        let caller = hosts::caller_of_call(&mut arguments, &context.meta, &self.0.engine.env, self.0.provider);
        let reply = (tool.call)(ToolCall { server: self.0.clone(), arguments, caller, context }).await;
        Ok(reply.unwrap_or_else(|error| tool::reply(crate::output::error_json(&error))))
    }
}

pub fn serve(engine: Arc<Engine>, provider: Option<&'static dyn Host>, call_limit: Option<Span>) -> Result<u8> {
    let server = Arc::new(Server {
        places: gate::places(&engine),
        engine,
        provider,
        call_limit,
        closing: watch::Sender::new(false),
    });
    let (signalled, code) = (server.clone(), Arc::new(OnceLock::new()));
    let noted = code.clone();
    let close = move |signal: signals::Signal| {
        noted.get_or_init(|| exit::SIGNALLED + signal.number as u8);
        signalled.closing.send_replace(true);
    };
    Signals::catch(&signals::ENDING).and_then(|signals| signals.handle(close)).context(|| "cannot catch signals")?;
    let transport = stdio::Stdio::open(server.closing.clone()).context(|| "cannot read stdin")?;
    let presence = provider.and_then(|host| Presence::hold(&server.engine, host));

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .max_blocking_threads(MOST_CALLS)
        .build()
        .context(|| "cannot start")?;
    runtime.block_on(async {
        let mut closing = server.closing.subscribe();
        let grace_over = async {
            let _ = closing.wait_for(|is_closing| *is_closing).await;
            tokio::time::sleep(SHUTDOWN_GRACE).await;
        };
        let served = async {
            if let Ok(service) = Handler(server.clone()).serve(transport).await {
                let _ = service.waiting().await;
            }
        };
        tokio::select! {
            () = served => {}
            () = grace_over => {}
        }
    });
    // Each wait's thread now kills its probes.
    server.closing.send_replace(true);
    runtime.shutdown_timeout(SHUTDOWN_GRACE);
    drop(presence);
    Ok(code.get().copied().unwrap_or(exit::OK))
}

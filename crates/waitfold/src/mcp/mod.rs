//! The MCP server. rmcp changes often, so nothing outside this folder names it.

mod agents;
mod batches;
mod blocking;
mod handover;
mod logs;
mod permission;
mod project;
mod room;
mod signal;
mod squad;
mod stdio;
mod tasks;
mod tool;
mod wait_for;

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CancelTaskParams, GetTaskParams, GetTaskResult, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, UpdateTaskParams,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::sync::watch;
use waitfold_core::error::Context;
use waitfold_core::policy::Places;
use waitfold_core::{Result, Span};
use waitfold_hosts as hosts;
use waitfold_hosts::Host;
use waitfold_store::presence::Presence;
use waitfold_sys::panics;
use waitfold_sys::platform::process;
use waitfold_sys::platform::signals::{self, Signals};
use waitfold_sys::trace::Trace;
use waitfold_wait::{App, gate, stored};

use self::tool::{Tool, ToolCall};
use crate::output::exit;

/// Codex shows the model only the first line.
const INSTRUCTIONS: &str = "Never poll or sleep: wait_for commands, subagents and CI once, with a long timeout.";
const TOOLS: &[Tool] = &[
    wait_for::TOOL,
    agents::LIST,
    agents::WAIT_FOR_AGENT,
    signal::TOOL,
    logs::TOOL,
    squad::START,
    squad::STATUS,
    squad::APPLY,
    room::TOOL,
];
/// Claude Code kills its servers half a second after it asks them to exit.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(400);

/// Each wait has a thread. The limit is high because a queued call might be the one that the running waits need.
const MAX_CALLS: usize = 16_384;

pub struct Server {
    app: Arc<App>,
    provider: Option<&'static dyn Host>,
    places: Places,
    /// Whether the folder of `app` is the one in which the agent works.
    knows_project: bool,
    /// How long the host lets one call take.
    call_limit: Option<Span>,
    /// The permissions that the user has been asked for, by the key that the answer will come with.
    questions: permission::Memory,
    /// The permissions that were granted once, by the id of their wait.
    granted: permission::Memory,
    held: handover::Held,
    /// Turns true when the client has gone or a signal has come.
    closing: watch::Sender<bool>,
}

impl Server {
    async fn off_thread<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let server = self.clone();
        tokio::task::spawn_blocking(move || panics::catch(|| work(&server)).flatten())
            .await
            .context(|| "the call was lost")?
    }
}

fn invalid(error: waitfold_core::Error) -> ErrorData {
    ErrorData::invalid_params(error.to_string(), None)
}

struct Handler(Arc<Server>);

impl Handler {
    fn tools(&self) -> impl Iterator<Item = &Tool> {
        TOOLS.iter().filter(|tool| (tool.is_offered)(self.0.provider))
    }

    async fn call(
        &self,
        tool: &Tool,
        request: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
        handover: &Arc<handover::Handover>,
    ) -> Result<CallToolResponse> {
        let mut arguments = request.arguments.unwrap_or_default();
        // Gemini CLI adds this to every tool, and passes it on.
        arguments.shift_remove("wait_for_previous");
        let caller = hosts::caller_of_call(&mut arguments, &context.meta, &self.0.app.env, self.0.provider);
        if arguments.is_empty() && tool.gives_usage(self.0.provider) {
            return Ok(tool::reply(tool.usage()));
        }
        let mut call = ToolCall {
            server: self.0.clone(),
            arguments,
            caller,
            context: context.clone(),
            began: Instant::now(),
            granted: Vec::new(),
            has_asked: false,
            handover: handover.clone(),
        };
        if ![wait_for::TOOL.name, agents::LIST.name, agents::WAIT_FOR_AGENT.name].contains(&tool.name) {
            call.require_project()?;
        }
        call.apply_answer(request.request_state.as_deref(), request.input_responses.as_ref())?;
        (tool.call)(call).await
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_tasks().build())
            .with_server_info(Implementation::new("waitfold", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let listed = |tool: &Tool| tool.brief(self.0.provider).unwrap_or_else(|| tool.definition());
        Ok(ListToolsResult::with_all_items(self.tools().map(listed).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown = || ErrorData::invalid_params(format!("there is no tool {:?}", request.name), None);
        let tool = self.tools().find(|tool| tool.name == request.name).ok_or_else(unknown)?;
        if let Some(reply) = request.request_state.as_deref().and_then(|key| self.0.held.collect(key, &context)) {
            return Ok(reply);
        }
        let handover = Arc::<handover::Handover>::default();
        let reply = panics::catch_async(self.call(tool, request, &context, &handover)).await.flatten();
        let reply = reply.unwrap_or_else(|error| tool::reply(crate::output::error_json(&error)));
        // This only tests a flag unless maintenance is due.
        self.0.app.start_maintenance_if_due();
        Ok(self.0.held.hand_over(reply, &handover, &context))
    }

    async fn get_task(
        &self,
        request: GetTaskParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetTaskResult, ErrorData> {
        let caller = hosts::caller_in_env(&self.0.app.env, self.0.provider);
        self.0.off_thread(move |server| tasks::get(server, &request.task_id, caller)).await.map_err(invalid)
    }

    /// No task of ours asks for input, and answers to questions that are not open are to be ignored.
    async fn update_task(&self, request: UpdateTaskParams, _: RequestContext<RoleServer>) -> Result<(), ErrorData> {
        let find = move |server: &Server| stored::stored_at(&server.app.store, &request.task_id).map(drop);
        self.0.off_thread(find).await.map_err(invalid)
    }

    async fn cancel_task(&self, request: CancelTaskParams, _: RequestContext<RoleServer>) -> Result<(), ErrorData> {
        let cancel = move |server: &Server| stored::cancel(&server.app.store, &request.task_id).map(drop);
        self.0.off_thread(cancel).await.map_err(invalid)
    }
}

pub fn serve(
    app: Arc<App>,
    provider: Option<&'static dyn Host>,
    call_limit: Option<Span>,
    project: Option<&Path>,
) -> Result<u8> {
    let project = project::find(&app.env, provider, project);
    if let Some(folder) = project.as_ref().filter(|folder| **folder != app.env.cwd) {
        // The helpers that we start work in our folder.
        std::env::set_current_dir(folder).context(|| format!("cannot enter {}", folder.display()))?;
    }
    let app = app.in_folder(project.as_deref());
    if let Some(client) = process::ancestors().next() {
        app.client.get_or_init(|| client);
    }
    let places = gate::places(&app);
    let server = Arc::new(Server {
        app: Arc::new(gate::guarded(&app, &places)),
        places,
        knows_project: project.is_some(),
        provider,
        call_limit,
        questions: Default::default(),
        granted: Default::default(),
        held: Default::default(),
        closing: watch::Sender::new(false),
    });
    let signalled = server.clone();
    let code = Arc::new(OnceLock::new());
    let noted = code.clone();
    let close = move |signal: signals::Signal| {
        noted.get_or_init(|| exit::SIGNALLED + signal.number as u8);
        signalled.closing.send_replace(true);
    };
    Signals::catch(&signals::ENDING).and_then(|signals| signals.handle(close)).context(|| "cannot catch signals")?;
    let transport =
        stdio::Stdio::open(server.closing.clone(), server.held.unsent.clone()).context(|| "cannot read stdin")?;
    let presence =
        provider.and_then(|host| Presence::hold(&server.app.store, hosts::process_of(host, &server.app.env)?));

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .max_blocking_threads(MAX_CALLS)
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
                service.waiting().await.or_trace("serve the MCP client");
            }
        };
        tokio::select! {
            () = served => {}
            () = grace_over => {}
        }
    });
    // Each wait's thread now kills its probes.
    server.closing.send_replace(true);
    server.held.give_up();
    runtime.shutdown_timeout(SHUTDOWN_GRACE);
    drop(presence);
    Ok(code.get().copied().unwrap_or(exit::OK))
}

//! The `list_agents` and `wait_for_agent` tools.

use serde::Deserialize;
use serde_json::{Value, json};
use waitfold_core::Result;
use waitfold_core::scope::Caller;
use waitfold_core::wait_for_agent::Question;
use waitfold_engine::agents::listing::{self, Selection};
use waitfold_wait::App;

use super::blocking;
use super::tool::{self, Effect, Loading, Tool};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    provider: Option<String>,
    session: Option<String>,
}

pub const LIST: Tool = Tool {
    name: "list_agents",
    description: || "Subagents' states.".into(),
    properties: || json!({"provider": {"type": "string"}, "session": {"type": "string"}}),
    required: &[],
    effect: Effect::ReadOnly,
    loading: Loading::Deferred,
    is_offered: |_| true,
    call: |call| call.answer(|app, caller, arguments| list(app, caller, arguments)),
};

fn list(app: &App, caller: &Caller, Arguments { provider, session }: Arguments) -> Result<Value> {
    let is_own_host = provider.is_none() || provider == caller.provider;
    let session = session.as_deref().or(caller.session.as_deref().filter(|_| is_own_host));
    let selection = Selection { provider: provider.as_deref().or(caller.provider.as_deref()), session };
    let agents = listing::list(&app.store, selection)?;
    let mut reply =
        json!({"agents": agents, "limit": listing::LIMIT, "health": listing::health(&app.store, selection)?});
    if let Some(error) = app.store.take_unreadable().first() {
        reply["left_out"] = error.to_string().into();
    }
    Ok(reply)
}

pub const WAIT_FOR_AGENT: Tool = Tool {
    name: "wait_for_agent",
    description: || {
        "Wait until a subagent and its own children settle; get its report. timeout_ms: default 30000, max 300000."
            .into()
    },
    properties: || json!({"agent_id": {"type": "string"}, "timeout_ms": {"type": "integer"}, "details": {"type": "boolean"}}),
    required: &["agent_id"],
    effect: Effect::ReadOnly,
    loading: Loading::UpFront,
    is_offered: |host| host.is_some_and(|host| host.offers_wait_for_agent()),
    call: |mut call| {
        Box::pin(async move {
            let question: Question = call.take_arguments()?;
            let outcome = blocking::wait(&call, question.request()?).await?;
            Ok(tool::reply(json!(question.answer(outcome)?)))
        })
    },
};

//! The `logs` tool.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use waitfold_core::Result;
use waitfold_core::error::ensure;
use waitfold_core::jobs::line_filter::LineFilter;
use waitfold_core::matcher::{self, Matcher};
use waitfold_core::scope::Caller;
use waitfold_engine::callers;
use waitfold_engine::jobs::{self, logs};
use waitfold_wait::App;

use super::tool::{Effect, Loading, Tool};

const DEFAULT_LINES: usize = 40;
const MOST_LINES: usize = 200;
const MOST_CHARACTERS: usize = 8000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    job: String,
    tail: Option<usize>,
    grep: Option<String>,
    #[serde(default)]
    errors: bool,
}

pub const TOOL: Tool = Tool {
    name: "logs",
    description: || {
        "A job's last lines (tail: default 40, max 200), those that match the regex grep, or its errors. Never poll."
            .into()
    },
    properties: || {
        let text = json!({"type": "string"});
        json!({"job": text, "tail": {"type": "integer"}, "grep": text, "errors": {"type": "boolean"}})
    },
    required: &["job"],
    effect: Effect::ReadOnly,
    loading: Loading::OnDemand("A job's log."),
    is_offered: |_| true,
    call: |call| call.answer(read),
};

fn read(app: &Arc<App>, caller: &Caller, Arguments { job, tail, grep, errors }: Arguments) -> Result<Value> {
    ensure(!errors || (tail.is_none() && grep.is_none()), "errors", "cannot go with tail or grep")?;
    let lines = tail.unwrap_or(DEFAULT_LINES);
    ensure(lines <= MOST_LINES, "tail", format_args!("can be at most {MOST_LINES}"))?;
    let pattern = grep.as_deref().map(Matcher::of_regex).transpose().map_err(|error| error.within("grep"))?;
    let found = jobs::find(&app.store, &job, &callers::identify(caller), &app.env.cwd, false)?;
    let mut reply = json!({"id": found.job.id, "state": found.state});
    if errors {
        reply["output"] = logs::errors(&app.store, &found)?.into();
        return Ok(reply);
    }
    let mut filter = LineFilter::new(pattern, Some(lines));
    let mut picked = Vec::new();
    logs::copy(app, &found, &mut filter, false, &mut picked)?;
    reply["output"] = matcher::last_lines(&picked, lines, MOST_CHARACTERS).into();
    reply["of_lines"] = filter.count.into();
    Ok(reply)
}

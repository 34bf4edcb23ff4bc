//! `waitfold hook HOST`. It never fails its host, and never blocks it with exit code 2.

use std::ffi::OsString;
use std::io::{IsTerminal, Read};
use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::Value;
use waitfold_core::error::Context as _;
use waitfold_core::{Result, limits, partial_json};
use waitfold_engine::agents::unconfirmed_stop::UnconfirmedStop;
use waitfold_engine::hook;
use waitfold_hosts as hosts;
use waitfold_sys::trace::Trace;
use waitfold_sys::{Env, panics};
use waitfold_wait::App;

use super::Context;
use crate::output::{self, exit};

/// The exit code with which a background hook wakes the agent. From such a hook it blocks nothing.
const WAKE: u8 = 2;

pub enum Invocation {
    Whole(Arguments),
    /// Cursor, and Claude Code before 2.1.139, run Claude Code's hooks without their arguments.
    Bare,
}

pub struct Arguments {
    db: Option<PathBuf>,
    host: String,
    rewakes: bool,
    holds: bool,
}

impl Invocation {
    /// Arguments that we do not know are ignored: a newer release may have written the host's config.
    pub fn find(arguments: &[OsString]) -> Option<Self> {
        if arguments.len() <= 1 {
            return (!std::io::stdin().is_terminal()).then_some(Self::Bare);
        }
        let mut db = None;
        let mut words = Vec::new();
        let rewakes = arguments.iter().any(|argument| argument == hosts::REWAKE_FLAG);
        let holds = arguments.iter().any(|argument| argument == hosts::HOLD_FLAG);
        let mut arguments = arguments.iter().skip(1);
        while let Some(argument) = arguments.next() {
            match argument.to_str().unwrap_or_default() {
                "-h" | "--help" => return None,
                "--db" => db = arguments.next().map(PathBuf::from),
                "--provider" => drop(arguments.next()),
                flag if flag.strip_prefix("--") == Some(hosts::SUBAGENT_FLAG) => drop(arguments.next()),
                flag if flag.starts_with('-') => db = flag.strip_prefix("--db=").map(PathBuf::from).or(db),
                word if words.is_empty() && word != "hook" => return None,
                word => words.push(word),
            }
        }
        let host = words.get(1).copied().unwrap_or_default().into();
        (!words.is_empty()).then_some(Self::Whole(Arguments { db, host, rewakes, holds }))
    }

    pub fn run(self, env: Env) -> u8 {
        let ran = panics::catch(|| match self {
            Self::Whole(arguments) => record(&arguments, env),
            Self::Bare => let_pass(),
        });
        if let Some(error) = output::failure() {
            output::warn(error);
        }
        ran.unwrap_or_else(|error| {
            output::warn(error);
            exit::OK
        })
    }
}

fn read_payload() -> Value {
    let mut bytes = Vec::new();
    let read = std::io::stdin().take(limits::HOOK_PAYLOAD_BYTES as u64 + 1).read_to_end(&mut bytes);
    let read = read.context(|| "cannot read the hook's payload");
    if let Err(error) = read.and_then(|size| limits::check_size("the hook's payload", size, limits::HOOK_PAYLOAD_BYTES))
    {
        output::warn(error);
    }
    // Ids come before messages, so even a payload that is cut off or broken still tells who stopped.
    partial_json::fields(&bytes).into()
}

fn let_pass() -> u8 {
    let payload = read_payload();
    if payload.get("hook_event_name").is_none() {
        output::warn("no command was given: see waitfold --help");
    }
    output::print(&hook::neutral_reply(&payload).to_string());
    exit::OK
}

fn record(arguments: &Arguments, env: Env) -> u8 {
    let at = Timestamp::now();
    let host = match hosts::find(&arguments.host) {
        Ok(host) => host,
        Err(error) => {
            output::warn(error);
            return exit::FAILED;
        }
    };
    let payload = read_payload();
    if let Err(error) = env.check() {
        output::warn(error);
        output::print(&hook::neutral_reply(&payload).to_string());
        return exit::OK;
    }
    let app = App::new(env, arguments.db.as_deref());
    if arguments.rewakes {
        let Some(message) = hook::await_wake(&app.into(), host, &payload).or_trace("wait to wake the agent").flatten()
        else {
            return exit::OK;
        };
        output::print_stderr(&message);
        return WAKE;
    }
    let (reply, recorded) = hook::run(&app, host, &payload, at);
    output::print(&reply.to_string());
    recorded.unwrap_or_else(output::warn);
    app.start_maintenance_if_due();
    if arguments.holds {
        host.hold(&hosts::Payload { json: &payload, at, route: host.name() }, &app.env);
    }
    exit::OK
}

#[derive(clap::Args)]
pub struct UnconfirmedStopArgs {
    /// As JSON
    order: String,
}

pub fn watch_stop(args: &UnconfirmedStopArgs, context: &Context) -> Result<u8> {
    let stop: UnconfirmedStop = serde_json::from_str(&args.order).context(|| "only a hook runs this")?;
    stop.watch(&context.app).map(|()| exit::OK)
}

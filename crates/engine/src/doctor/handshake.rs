//! Starts our own MCP server as a host would. A command from a config is never run: a cloned project could name any.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};
use waitfold_core::error::Context;
use waitfold_core::{Error, Result};
use waitfold_hosts::setup::Target;
use waitfold_hosts::setup::parts::items;
use waitfold_sys::platform::{ESSENTIAL_VARIABLES, HOME_VARIABLE};
use waitfold_sys::trace::Trace;

/// As long as Codex waits for a server.
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

pub fn tools(target: &Target) -> Result<Vec<String>> {
    // With no provider, the server registers no host process, and so does not touch the store.
    let mut command = Command::new(&target.binary);
    command
        .args(["--db", &target.store, "serve"])
        .env_clear()
        .envs(target.env.home().map(|home| (HOME_VARIABLE, home)));
    command.envs(ESSENTIAL_VARIABLES.iter().filter_map(|name| Some((name, target.env.var(name)?))));
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut server = spawned.context(|| "the MCP server does not start")?;
    let tools = ask(&mut server);
    server.kill().or_trace("stop the MCP server");
    server.wait().or_trace("wait for the MCP server");
    tools.filter(|tools| !tools.is_empty()).ok_or_else(|| Error::new("the MCP server starts, but lists no tools"))
}

fn ask(server: &mut Child) -> Option<Vec<String>> {
    let client = json!({"name": "waitfold-doctor", "version": env!("CARGO_PKG_VERSION")});
    let opening = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    for message in [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": opening}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"}),
    ] {
        writeln!(server.stdin.as_mut()?, "{message}").or_trace("write to the MCP server")?;
    }
    let (sender, receiver) = mpsc::channel();
    let lines = BufReader::new(server.stdout.take()?).lines().map_while(Result::ok);
    let mut replies = lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok());
    std::thread::spawn(move || sender.send(replies.find(|reply| reply["id"] == 2)));
    let reply = receiver.recv_timeout(REPLY_TIMEOUT).or_trace("get the MCP server's tools")??;
    Some(items(&reply["result"]["tools"]).iter().filter_map(|tool| tool["name"].as_str().map(Into::into)).collect())
}

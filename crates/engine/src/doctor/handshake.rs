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
use waitfold_sys::platform::ESSENTIAL_VARIABLES;

/// As long as Codex waits for a server.
const PATIENCE: Duration = Duration::from_secs(10);

pub fn tools(target: &Target) -> Result<Vec<String>> {
    // With no provider the server vouches for no host, and so leaves the store alone.
    let mut command = Command::new(&target.binary);
    command.args(["--db", &target.store, "serve"]).env_clear().envs(target.env.home().map(|home| ("HOME", home)));
    command.envs(ESSENTIAL_VARIABLES.iter().filter_map(|name| Some((name, target.env.var(name)?))));
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut server = spawned.context(|| "the MCP server does not start")?;
    let tools = ask(&mut server);
    let _ = server.kill();
    let _ = server.wait();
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
        writeln!(server.stdin.as_mut()?, "{message}").ok()?;
    }
    let (sender, receiver) = mpsc::channel();
    let lines = BufReader::new(server.stdout.take()?).lines().map_while(Result::ok);
    let mut replies = lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok());
    std::thread::spawn(move || sender.send(replies.find(|reply| reply["id"] == 2)));
    let reply = receiver.recv_timeout(PATIENCE).ok()??;
    Some(items(&reply["result"]["tools"]).iter().filter_map(|tool| tool["name"].as_str().map(Into::into)).collect())
}

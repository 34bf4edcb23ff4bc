//! `waitfold run`, `jobs`, `logs` and `kill`, and the `job` condition.

mod control;
mod endings;
mod forms;
mod logs;
mod names;
mod native;
mod output;
mod ports;
mod start;
#[cfg(unix)] // is about POSIX shells, signals and terminals
mod transparency;
mod waiting;

use std::path::PathBuf;

use crate::support::*;

/// Defines `hold FILE`, which lasts until that file exists or the test has ended.
const PRELUDE: &str = match cfg!(windows) {
    // Its stand-in for the shell has `hold` built in.
    true => "",
    false => r#"hold() { until [ -e "$1" ] || [ ! -d "$HOME" ]; do sleep 0.02; done; }; "#,
};

fn job(sandbox: &Sandbox, script: &str) -> Run {
    sandbox.cli(&["run", "--name", "build", "--", "sh", "-c"]).arg(format!("{PRELUDE}{script}"))
}

fn id_in(stderr: &str) -> Option<String> {
    Some(stderr.split_once("job ")?.1.split_once(" (")?.0.into())
}

/// Starts the job `build`, and gives its id once it is registered.
fn start(sandbox: &Sandbox, script: &str) -> (Running, String) {
    let running = job(sandbox, script).spawn();
    let id = until_some("the job is registered", || id_in(&running.stderr()));
    (running, id)
}

/// Runs the job `build` to its end, and gives its id.
fn complete(sandbox: &Sandbox, script: &str) -> String {
    id_in(&job(sandbox, script).run().stderr).unwrap()
}

fn until_printed(running: &Running, text: &str) {
    until(&format!("it has printed {text:?}"), || running.stdout().contains(text));
}

fn pid_in(sandbox: &Sandbox, file: &str) -> u32 {
    until_some("the pid is written", || std::fs::read_to_string(sandbox.path(file)).ok()?.trim().parse().ok())
}

fn condition(name: &str, fields: Value) -> Value {
    with(json!({"kind": "job", "name": name}), fields)
}

fn wait(sandbox: &Sandbox, name: &str, fields: Value) -> Value {
    sandbox.wait(json!({"targets": [condition(name, fields)]}))
}

fn folder(sandbox: &Sandbox) -> PathBuf {
    sandbox.db.with_added_extension("d").join("jobs")
}

fn files(sandbox: &Sandbox) -> Vec<String> {
    let entries = std::fs::read_dir(folder(sandbox)).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

//! A store on a NATS server. Each sandbox stands for a machine.

mod access;
mod faults;
mod limits;
mod sharing;

use waitfold_store::log::nats::{Address, Nats};
use waitfold_store::log::{Event, Filter, Log, Subject};
use waitfold_sys::Env;

use crate::support::*;

fn machine(address: &str) -> Sandbox {
    Sandbox::new().with_env("WAITFOLD_DB", address)
}

/// A machine whose project is a clone of `url`.
fn clone_of(address: &str, url: &str) -> Sandbox {
    let sandbox = machine(address);
    sandbox.git(&["init", "-q"]);
    sandbox.git(&["remote", "add", "origin", url]);
    sandbox
}

fn two_clones(address: &str) -> [Sandbox; 2] {
    ["git@git.example:acme/app.git", "https://git.example/acme/app"].map(|url| clone_of(address, url))
}

fn signal(key: &str) -> Value {
    json!({"kind": "signal", "key": key})
}

fn open(address: &str) -> Nats {
    Nats::new(Address::parse(address, &Env::default()).unwrap().unwrap())
}

fn events(server: &Server, family: &str) -> Vec<Event> {
    until_some("the log is read", || open(&server.address()).read(Filter::Under(&Subject::new([family])), 0, 99).ok())
}

/// Starts a wait, and gives its id once that is in the store.
fn stored_wait(sandbox: &Sandbox, request: Value) -> (Running, String) {
    let running = sandbox.waiter(request).spawn();
    let id = until_some("the wait is stored", || {
        let listed = sandbox.run(&["waits"]).json();
        Some(listed["waits"].as_array()?.iter().find(|wait| wait["state"] == "waiting")?["id"].as_str()?.to_owned())
    });
    (running, id)
}

//! A live job, and a port in the same wait.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use super::{condition, start, until_printed};
use crate::support::*;

fn request(port: u16) -> Value {
    json!({"targets": [condition("build", json!({"text": "up"})), {"kind": "tcp", "address": port}]})
}

#[cfg_attr(not(target_os = "linux"), ignore = "only Linux tells which process has a port")]
#[test]
fn a_job_is_not_ready_while_an_older_server_has_its_port() {
    let sandbox = Sandbox::new();
    let old = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = old.local_addr().unwrap().port();
    let (server, _) = start(&sandbox, &format!("echo up --port {port} ; hold crash; exit 3"));
    until_printed(&server, "up");
    let first = until_some("the port has answered", || {
        let result = sandbox.wait(with(request(port), json!({"timeout": "1s"})));
        result["ready"].is_array().then_some(result)
    });
    assert_has(&first, json!({"status": "timed_out", "pending": [{"kind": "job"}]}));
    let note = first["pending"][0]["note"].as_str().unwrap();
    assert!(note.starts_with(&format!("port {port} is held by pid {}", std::process::id())), "{note}");
    let second = sandbox.block(with(first["continue_wait"].clone(), json!({"timeout": "1m"})));
    sandbox.write("crash", "");
    assert_has(&second.result(), json!({"status": "failed", "failed": [{"exit_code": 3}]}));
}

#[cfg_attr(not(target_os = "linux"), ignore = "only Linux tells which process has a port")]
#[test]
fn a_port_that_the_job_does_not_want_counts_and_is_said_to_be_anothers() {
    let sandbox = Sandbox::new();
    let database = TcpListener::bind("127.0.0.1:0").unwrap();
    let _server = start(&sandbox, "echo up; hold end");
    let began = Instant::now();
    let result = sandbox.wait(request(database.local_addr().unwrap().port()));
    assert_eq!(result["status"], "matched");
    assert!(began.elapsed() >= Duration::from_secs(2), "the job must have had time to find its port taken");
    assert!(result["ready"][0]["note"].as_str().unwrap().ends_with("not by this job"), "{result}");
}

//! Killing, detaching and pruning.

use super::*;

fn pid_in(sandbox: &Sandbox, file: &str) -> u32 {
    until_some("the pid is written", || std::fs::read_to_string(sandbox.path(file)).ok()?.trim().parse().ok())
}

#[test]
fn kill_ends_the_whole_tree_even_orphans_that_ignore_it() {
    let sandbox = Sandbox::new();
    sandbox.script("stubborn", &format!("{PRELUDE}trap '' TERM; echo $$ > $1; hold never"));
    let (_running, id) = start(&sandbox, "(setsid ./stubborn orphan &); ./stubborn child & wait");
    let pids = ["orphan", "child"].map(|file| pid_in(&sandbox, file));
    assert_has(&sandbox.run(&["kill", "build", "--grace", "100ms"]).json(), json!({"id": id, "state": "killed"}));
    assert_eq!(pids.map(is_alive), [false, false]);
    assert_has(&sandbox.run(&["kill", &id]).success().json(), json!({"state": "killed"}));
}

#[test]
fn the_grace_is_for_grandchildren_too() {
    let sandbox = Sandbox::new();
    sandbox
        .script("server", &format!("{PRELUDE}trap 'echo saving; hold go; echo saved; exit' TERM; echo up; hold never"));
    let (running, _) = start(&sandbox, "echo $$ > parent; ./server & wait");
    until_printed(&running, "up");
    let (kill, parent) = (sandbox.cli(&["kill", "build", "--grace", "1h"]).spawn(), pid_in(&sandbox, "parent"));
    until_printed(&running, "saving");
    until("its parent has gone", || !is_alive(parent));
    sandbox.write("go", "");
    kill.finish().success();
    assert!(running.finish().stdout.ends_with("saved\n"));
}

#[test]
fn kill_spares_the_reader_and_is_not_held_up_by_it() {
    let sandbox = Sandbox::new();
    let line = format!(r#"{PRELUDE}exec > >(echo $BASHPID > reader; hold never); exec "$0" run yes"#);
    let _running = sandbox.program("bash").args(["-c", &line, BINARY]).spawn();
    let reader = pid_in(&sandbox, "reader");
    until("it prints", || sandbox.look(condition("yes", json!({"text": "y"})))["status"] == "matched");
    assert_has(&sandbox.run(&["kill", "yes"]).json(), json!({"state": "killed"}));
    assert!(is_alive(reader));
}

#[test]
fn a_detached_job_outlives_the_command_that_started_it() {
    let sandbox = Sandbox::new();
    let script = format!("{PRELUDE}hold go; echo done; exit 3");
    let started = sandbox.run(&["run", "--detach", "--name=-x", "--", "sh", "-c", &script]).success().json();
    let waiter = sandbox.block(json!({"jobs": ["-x"]}));
    sandbox.write("go", "");
    assert_has(&waiter.result(), json!({"failed": [{"id": started["id"], "exit_code": 3, "output": "done"}]}));
    sandbox.run(&["--db", "/proc/read-only/db", "run", "--detach", "touch", "ran"]).exits(2);
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn pruning_removes_the_files_of_ended_jobs_only() {
    let sandbox = Sandbox::new();
    let (_running, live) = start(&sandbox, "hold never");
    let ended = complete(&sandbox, "true");
    sandbox.write(folder(&sandbox).join(format!("{ended}.log.new")), "left by a crash");
    sandbox.run(&["prune", "--days", "1e-12"]).success();
    assert_has(&sandbox.run(&["jobs"]).json(), json!({"jobs": [{"id": live, "state": "running"}]}));
    assert!(files(&sandbox).iter().all(|name| name.starts_with(&live)), "{:?}", files(&sandbox));
    assert_has(&sandbox.run(&["kill", "build"]).json(), json!({"id": live, "state": "killed"}));
}

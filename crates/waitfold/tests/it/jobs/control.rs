//! Killing, detaching and pruning.

use super::*;

#[cfg_attr(not(target_os = "linux"), ignore = "only Linux finds an orphan")]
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

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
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

#[cfg_attr(not(target_os = "linux"), ignore = "needs bash 4")]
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

#[cfg_attr(windows, ignore = "cargo's job object forbids --detach")]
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

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn kill_ends_a_suspended_job() {
    let sandbox = Sandbox::new();
    let (running, _) = start(&sandbox, "echo $$ > pid; hold never");
    let pid = pid_in(&sandbox, "pid");
    running.send(SIGSTOP);
    until("the card says so", || sandbox.look(condition("build", json!({}))).to_string().contains("suspended"));
    assert_has(&sandbox.run(&["kill", "build"]).success().json(), json!({"state": "killed"}));
    assert!(!is_alive(pid));
}

#[cfg_attr(not(target_os = "linux"), ignore = "only Linux finds an orphan")]
#[test]
fn kill_ends_what_a_finished_or_lost_job_left_behind() {
    let sandbox = Sandbox::new();
    sandbox.script("stubborn", &format!("{PRELUDE}trap '' TERM; echo $$ > $1; hold never"));
    let finished = complete(&sandbox, "setsid ./stubborn daemon >/dev/null 2>&1 &");
    let (wrapper, lost) = start(&sandbox, "./stubborn child & wait");
    let pids = ["daemon", "child"].map(|file| pid_in(&sandbox, file));
    drop(wrapper);
    sandbox.run(&["kill", &finished, "--grace", "50ms"]).success();
    assert_eq!(pids.map(is_alive), [false, true]);
    assert_has(&sandbox.run(&["kill", &lost, "--grace", "50ms"]).success().json(), json!({"state": "lost"}));
    assert_eq!(pids.map(is_alive), [false, false]);
}

#[cfg_attr(not(target_os = "linux"), ignore = "only Linux finds an orphan")]
#[test]
fn a_leftover_that_cannot_be_shown_to_be_the_jobs_is_named_and_spared() {
    let sandbox = Sandbox::new();
    sandbox.script("daemon", &format!("{PRELUDE}echo $$ > pid; hold never"));
    complete(&sandbox, "env -u WAITFOLD_JOB ./daemon >/dev/null 2>&1 & hold pid");
    let pid = pid_in(&sandbox, "pid");
    let reason = sandbox.run(&["kill", "build"]).exits(2).json()["reason"].to_string();
    assert!(reason.contains(&format!("left pid {pid} (daemon) running")) && is_alive(pid), "{reason}");
}

#[cfg_attr(windows, ignore = "cargo's job object forbids --detach")]
#[test]
fn kill_takes_several_names_or_all_of_the_project() {
    let sandbox = Sandbox::new();
    let elsewhere = sandbox.root.join("elsewhere");
    std::fs::create_dir(&elsewhere).unwrap();
    let script = format!("{PRELUDE}hold never");
    let detach = |name| sandbox.cli(&["run", "--detach", "--name", name, "sh", "-c", &script]);
    ["a", "b", "c", "d", "e"].into_iter().for_each(|name| drop(detach(name).run().success()));
    detach("other").cwd(&elsewhere).run().success();
    let killed = sandbox.run(&["kill", "a", "b", "a"]).success().json();
    assert_has(&killed, json!({"jobs": [{"name": "a", "state": "killed"}, {"name": "b", "state": "killed"}]}));
    let reason = sandbox.run(&["kill", "typo", "c"]).exits(2).json()["reason"].to_string();
    assert!(reason.contains("typo") && reason.contains("job c has ended"), "{reason}");

    let of_an_agent = sandbox.cli(&["kill", "--all"]).env("CODEX_THREAD_ID", "s").run();
    assert_eq!(of_an_agent.success().json(), json!({"jobs": []}));
    let from_a_job = sandbox.run(&["run", BINARY, "kill", "--all"]).success().json();
    assert_has(&from_a_job, json!({"jobs": [{"name": "e", "state": "killed"}, {"name": "d", "state": "killed"}]}));
    assert_has(&sandbox.cli(&["jobs"]).cwd(&elsewhere).run().json(), json!({"jobs": [{"state": "running"}]}));
}

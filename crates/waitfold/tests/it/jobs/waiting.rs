//! Which run a wait is about, and what it says of it.

use super::*;

#[test]
fn a_name_means_the_newest_run_and_an_id_is_exact() {
    let sandbox = Sandbox::new();
    let first = complete(&sandbox, "exit 1");
    let (running, live) = start(&sandbox, "hold go");
    assert_has(&sandbox.look(condition("build", json!({}))), json!({"pending": [{"id": live}]}));
    sandbox.write("go", "");
    running.finish().success();
    let latest = complete(&sandbox, "exit 3");
    assert_has(&sandbox.look(condition("build", json!({}))), json!({"failed": [{"id": latest}]}));
    assert_has(&wait(&sandbox, &first, json!({"exit_code": 1})), json!({"status": "matched"}));
}

#[test]
fn a_name_belongs_to_its_project() {
    if is_skipped_under_wine("needs git for Windows") {
        return;
    }
    let sandbox = Sandbox::new();
    ["one", "two"].iter().for_each(|name| drop(sandbox.git(&["init", name])));
    sandbox.write("one/deep/file", "");
    let id = id_in(&job(&sandbox, "true").cwd(sandbox.path("one/deep")).run().stderr).unwrap();
    assert_has(&sandbox.look(condition("build", json!({"project": "one"}))), json!({"ready": [{"id": id}]}));
    assert_refused(&sandbox.look(condition("build", json!({"project": "two"}))), "another project");
    assert_has(&sandbox.look(condition(&id, json!({"project": "two"}))), json!({"status": "matched"}));
    assert_refused(&wait(&sandbox, "biuld", json!({})), "no such job");
}

#[test]
fn a_new_run_gets_time_to_appear_before_an_earlier_one_counts() {
    let sandbox = Sandbox::new();
    complete(&sandbox, "true");
    for (status, grace) in [("matched", 0.5), ("error", 2.0)] {
        let result = wait(&sandbox, "build", json!({}));
        assert!(result["status"] == status && result["elapsed_seconds"].as_f64().unwrap() > grace - 0.05, "{result}");
    }
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs libfaketime")]
#[test]
fn a_run_that_starts_within_the_grace_replaces_an_earlier_one() {
    // The grace cannot run out on a clock that stands still.
    let Some(clock) = Clock::stopped() else { return };
    for is_reported in [false, true] {
        let sandbox = Sandbox::new();
        complete(&sandbox, "true");
        if is_reported {
            assert_has(&wait(&sandbox, "build", json!({})), json!({"status": "matched"}));
        }
        clock.stop_ahead(0);
        let waiter = clock.govern(sandbox.waiter(json!({"jobs": ["build"]}))).spawn().blocked();
        let id = complete(&sandbox, "exit 7");
        assert_has(&waiter.result(), json!({"failed": [{"id": id, "exit_code": 7}]}));
    }
}

#[test]
fn a_continuation_stays_with_its_run() {
    let sandbox = Sandbox::new();
    let (running, id) = start(&sandbox, "hold go; exit 7");
    let paused = sandbox.block(json!({"jobs": ["build"]})).cancel();
    sandbox.write("go", "");
    running.finish();
    complete(&sandbox, "true");
    assert_has(&sandbox.wait(paused["continue_wait"].clone()), json!({"failed": [{"id": id, "exit_code": 7}]}));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_killed_wrapper_is_lost_and_takes_its_command_along() {
    let sandbox = Sandbox::new();
    let (running, _) = start(&sandbox, "echo $$; hold never");
    until_printed(&running, "\n");
    let (waiter, pid) = (sandbox.block(json!({"jobs": ["build"]})), running.stdout().trim().to_owned());
    running.send(SIGKILL);
    assert_has(&waiter.result(), json!({"failed": [{"state": "lost", "exit_code": null, "output": pid}]}));
    until("the command has gone", || !is_alive(pid.parse().unwrap()));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn lines_prove_and_fail() {
    let sandbox = Sandbox::new();
    let (_running, id) = start(&sandbox, r"printf '\033[32mReady\033[0m in 3 ms'; hold go; echo; echo panic: x");
    let ready = wait(&sandbox, "build", json!({"regex": r"^Ready in \d+ ms$"}));
    assert_has(&ready, json!({"ready": [{"state": "running", "line": "Ready in 3 ms"}]}));
    sandbox.write("go", "");
    assert_has(&wait(&sandbox, &id, json!({"fail_text": "panic"})), json!({"failed": [{"line": "panic: x"}]}));
    assert_has(&wait(&sandbox, &id, json!({"text": "Done"})), json!({"failed": [{"exit_code": 0}]}));
}

/// Waits in `wake_on`, and follows each continuation.
struct Wakes<'a>(&'a Sandbox, Value);

impl<'a> Wakes<'a> {
    fn of(sandbox: &'a Sandbox, wake: Value) -> Self {
        Self(sandbox, json!({"targets": [{"kind": "signal", "key": "never"}], "wake_on": [wake]}))
    }

    #[track_caller]
    fn next_is(&mut self, card: Value) {
        let mut result = self.0.wait(self.1.clone());
        assert_has(&result, json!({"triggered": [card]}));
        self.1 = result["continue_wait"].take();
    }

    #[track_caller]
    fn has_no_more(&self) {
        let result = self.0.wait(with(self.1.clone(), json!({"timeout": ONE_LOOK})));
        assert_has(&result, json!({"status": "timed_out"}));
    }
}

#[test]
fn each_exit_wakes_once_and_in_order() {
    let sandbox = Sandbox::new();
    let (first, mut wakes) = (complete(&sandbox, "true"), Wakes::of(&sandbox, condition("build", json!({}))));
    wakes.next_is(json!({"id": first}));
    wakes.has_no_more();
    for id in ["exit 1", "exit 2"].map(|script| complete(&sandbox, script)) {
        wakes.next_is(json!({"id": id}));
    }
    wakes.has_no_more();
    let mut by_id = Wakes::of(&sandbox, condition(&first, json!({})));
    by_id.next_is(json!({"exit_code": 0}));
    by_id.has_no_more();
}

#[test]
fn each_line_wakes_once_even_after_the_job_has_ended() {
    let sandbox = Sandbox::new();
    let (running, _) = start(&sandbox, "echo warning 1; hold go; echo warning 2; echo warning 3");
    let mut wakes = Wakes::of(&sandbox, condition("build", json!({"text": "warning"})));
    wakes.next_is(json!({"line": "warning 1"}));
    wakes.has_no_more();
    sandbox.write("go", "");
    running.finish();
    let _next_run = start(&sandbox, "echo warning 4; hold never");
    for line in [json!("warning 2"), json!("warning 3"), Value::Null, json!("warning 4")] {
        wakes.next_is(json!({"line": line}));
    }
    wakes.has_no_more();
}

#[test]
fn each_silence_is_one_stall() {
    let sandbox = Sandbox::new();
    let (running, _) = start(&sandbox, "echo one; hold go; echo two; hold never");
    until_printed(&running, "one");
    let stall = json!({"stall": "50ms"});
    assert_has(&wait(&sandbox, "build", stall.clone()), json!({"failed": [{"state": "stalled", "output": "one"}]}));
    let mut wakes = Wakes::of(&sandbox, condition("build", stall));
    wakes.next_is(json!({"state": "stalled"}));
    wakes.has_no_more();
    sandbox.write("go", "");
    wakes.next_is(json!({"state": "stalled", "output": "one\ntwo"}));
}

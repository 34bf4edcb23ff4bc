//! A name means the caller's own work.

use super::*;

/// The shell of `agent` in the Codex session `s`, whose main agent is `s` too.
fn as_agent(run: Run, agent: &str) -> Run {
    run.env("CODEX_SESSION_ID", "s").env("CODEX_THREAD_ID", agent)
}

fn wait_as(sandbox: &Sandbox, agent: &str) -> Value {
    as_agent(sandbox.waiter(json!({"jobs": ["build"]})), agent).run().json()
}

/// The hook before a shell command, in the session `s`.
fn announce(sandbox: &Sandbox, host: &str, line: &str, more: Value) {
    let payload = json!({
        "hook_event_name": "PreToolUse",
        "session_id": "s",
        "tool_name": "Bash",
        "tool_use_id": "call",
        "tool_input": {"command": line},
        "cwd": sandbox.path("."),
    });
    sandbox.hook(host, with(payload, more));
}

fn main_agent_of_claude(request: Value, more: Value) -> Value {
    with(request, json!({"_caller": with(json!({"provider": "claude", "session": "s", "is_main": true}), more)}))
}

#[cfg_attr(windows, ignore = "Windows does not tell that one run was awaited before the next")]
#[test]
fn an_agent_hears_of_its_own_run_and_not_of_a_later_one() {
    let sandbox = Sandbox::new();
    as_agent(job(&sandbox, "exit 1"), "a").run();
    as_agent(job(&sandbox, "exit 0"), "b").run();
    assert_has(&wait_as(&sandbox, "a"), json!({"status": "failed"}));
    assert_has(&wait_as(&sandbox, "b"), json!({"status": "matched"}));
    // The main agent has no run of its own, and has been told nothing.
    assert_has(&wait_as(&sandbox, "s"), json!({"status": "matched"}));
}

#[test]
fn a_sessions_run_is_found_behind_many_others_whatever_a_server_has_searched_before() {
    let sandbox = Sandbox::new();
    let run_and_bury = |session: &str| {
        job(&sandbox, "exit 1").env("CLAUDE_CODE_SESSION_ID", session).run();
        (0..70).for_each(|_| drop(job(&sandbox, "true").run()));
    };
    let mut mcp = sandbox.mcp();
    let mut status_for = |session: &str| {
        let request = main_agent_of_claude(json!({"jobs": ["build"]}), json!({"session": session}));
        mcp.call("wait_for", request)["status"].take()
    };
    run_and_bury("early");
    assert_eq!(status_for("late"), "matched");
    run_and_bury("late");
    assert_eq!(["late", "none", "early"].map(status_for), ["failed", "matched", "failed"]);
}

#[test]
fn an_end_is_reported_once_by_name_and_always_by_id() {
    let sandbox = Sandbox::new();
    let id = complete(&sandbox, "true");
    assert_has(&wait(&sandbox, "build", json!({})), json!({"status": "matched"}));
    assert_refused(&wait(&sandbox, "build", json!({})), &format!("The last is {id} "));
    assert_has(&wait(&sandbox, &id, json!({})), json!({"status": "matched"}));

    let waiter = sandbox.block(json!({"targets": [condition("build", json!({"new_only": true}))]}));
    complete(&sandbox, "exit 4");
    assert_has(&waiter.finish().json(), json!({"failed": [{"exit_code": 4}]}));
}

#[test]
fn a_run_from_before_the_session_is_not_the_answer() {
    let sandbox = Sandbox::new();
    complete(&sandbox, "true");
    sandbox.hook("codex", json!({"hook_event_name": "SessionStart", "session_id": "s", "source": "startup"}));
    assert_refused(&wait_as(&sandbox, "s"), "before your session began");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn an_announced_start_is_awaited_for_as_long_as_its_command_runs() {
    let sandbox = Sandbox::new();
    as_agent(job(&sandbox, "true"), "s").run();
    let transcript = sandbox.write("rollout.jsonl", "");
    announce(
        &sandbox,
        "codex",
        "npm ci && waitfold run --name build -- npm test",
        json!({"transcript_path": transcript}),
    );
    let waiter = as_agent(sandbox.waiter(json!({"jobs": ["build"], "timeout": "2.5s"})), "s").run().json();
    assert_has(&waiter, json!({"status": "timed_out"}));
    let end = json!({"payload": {"type": "item_completed", "item": {"type": "CommandExecution", "id": "call"}}});
    sandbox.append(&transcript, format!("{end}\n"));
    assert_refused(&wait_as(&sandbox, "s"), "none was recorded");
}

#[test]
fn a_hook_tells_whose_a_run_is_where_all_shells_look_alike() {
    let sandbox = Sandbox::new();
    for (agent, program) in [("a", "false"), ("b", "true")] {
        let line = format!("waitfold run --name build {program}");
        announce(&sandbox, "claude", &line, json!({"agent_id": agent, "tool_use_id": agent}));
    }
    for program in ["false", "true"] {
        sandbox.cli(&["run", "--name", "build", program]).env("CLAUDE_CODE_SESSION_ID", "s").run();
    }
    let shell = sandbox.waiter(json!({"jobs": ["build"]})).env("CLAUDE_CODE_SESSION_ID", "s");
    assert_refused(&shell.run().json(), "could mean 2 runs");
    let mut mcp = sandbox.mcp();
    for (agent, status) in [("a", "failed"), ("b", "matched")] {
        let request = main_agent_of_claude(json!({"jobs": ["build"]}), json!({"is_main": false, "subagent": agent}));
        assert_has(&mcp.call("wait_for", request), json!({"status": status}));
    }
}

#[test]
fn a_start_that_the_store_could_not_take_still_hides_the_run_before() {
    let sandbox = Sandbox::new();
    complete(&sandbox, "true");
    let writer = crate::stored_waits::store(&sandbox);
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    job(&sandbox, "exit 1").run();
    assert_has(&sandbox.wait(json!({"jobs": ["build"], "timeout": "1s"})), json!({"status": "timed_out"}));
    drop(writer);
    assert_has(&wait(&sandbox, "build", json!({})), json!({"failed": [{"exit_code": 1}]}));
}

#[test]
fn overlapping_runs_of_other_commands_are_listed_unless_the_newer_failed() {
    let sandbox = Sandbox::new();
    let (_old, id) = start(&sandbox, "echo ready; hold never");
    complete(&sandbox, "true");
    assert_refused(&wait(&sandbox, "build", json!({})), &id);
    sandbox.run(&["kill", "build"]).success();

    let sandbox = Sandbox::new();
    let _old = start(&sandbox, "echo ready; hold never");
    complete(&sandbox, "echo in use; exit 1");
    assert_has(&wait(&sandbox, "build", json!({"text": "ready"})), json!({"failed": [{"output": "in use"}]}));
}

#[test]
fn a_job_that_is_ready_by_a_line_fails_the_wait_if_it_then_crashes() {
    for fields in [json!({"text": "Listening"}), json!({"running": true})] {
        let sandbox = Sandbox::new();
        let (server, _) = start(&sandbox, "echo Listening; hold crash; echo Traceback; exit 3");
        until_printed(&server, "Listening");
        let waiter = sandbox.block(json!({"targets": [condition("build", fields), {"kind": "file", "path": "never"}]}));
        sandbox.write("crash", "");
        assert_has(&waiter.finish().json(), json!({"failed": [{"exit_code": 3, "output": "Listening\nTraceback"}]}));
    }
}

#[test]
fn new_only_gives_each_line_once_across_waits() {
    let sandbox = Sandbox::new();
    let _watcher = start(&sandbox, "echo pass 1; hold edit; echo pass 2; hold never");
    let next = || wait(&sandbox, "build", json!({"text": "pass", "new_only": true}));
    assert_has(&next(), json!({"ready": [{"line": "pass 1"}]}));
    sandbox.write("edit", "");
    assert_has(&next(), json!({"ready": [{"line": "pass 2"}]}));
}

#[test]
fn names_and_paths_resolve_in_the_callers_worktree() {
    if is_skipped_under_wine("needs git for Windows") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.git(&["init"]);
    sandbox.git(&["commit", "--allow-empty", "-m", "first"]);
    let worktree = sandbox.path("..").join("worktree");
    sandbox.git(&["worktree", "add", worktree.to_str().unwrap()]);
    sandbox.write("test.log", "PASSED\n");
    sandbox.write(worktree.join("test.log"), "FAILED\n");
    job(&sandbox, "exit 1").cwd(&worktree).run();
    complete(&sandbox, "true");
    let mut mcp = sandbox.mcp();
    for target in [
        condition("build", json!({})),
        json!({"kind": "file", "path": "test.log", "text": "PASS", "fail_text": "FAIL"}),
    ] {
        let request = json!({"targets": [target]});
        let by_hook = main_agent_of_claude(request.clone(), json!({"folder": worktree}));
        assert_has(&mcp.call("wait_for", by_hook), json!({"status": "failed"}));
        assert_has(&mcp.wait(with(request, json!({"cwd": worktree}))), json!({"status": "failed"}));
    }
}

#[test]
fn a_folder_does_not_become_readable_by_being_listed_as_a_worktree() {
    if is_skipped_under_wine("needs git for Windows") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.git(&["init"]);
    let private = sandbox.write(sandbox.path("..").join("private/notes"), "text");
    sandbox.write(".git/worktrees/private/gitdir", private.with_file_name(".git").to_str().unwrap());
    let request = json!({"targets": [{"kind": "file", "path": private, "text": "text"}]});
    assert_refused(&sandbox.mcp().wait(request), "permission");
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs /dev/full")]
#[test]
fn a_result_that_could_not_be_written_has_not_been_reported() {
    let sandbox = Sandbox::new();
    as_agent(job(&sandbox, "true"), "s").run();
    let script = r#""$0" wait --job build >/dev/full"#;
    as_agent(sandbox.program("sh").args(["-c", script, BINARY]), "s").run().exits(2);
    assert_has(&wait_as(&sandbox, "s"), json!({"status": "matched"}));
}

/// Runs `script` in a shell that has `waitfold` as `$0`.
fn in_shell(sandbox: &Sandbox, script: &str) -> Run {
    sandbox.program("bash").args(["-c", script, BINARY])
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_wrapper_or_a_subshell_is_not_another_caller() {
    let sandbox = Sandbox::new();
    let script =
        r#""$0" run true; first=$(timeout 60 "$0" wait --job true | cat); timeout 60 "$0" wait --job true; exit $?"#;
    assert_refused(&in_shell(&sandbox, script).run().json(), "has been reported");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_wait_is_not_held_up_by_a_start_that_its_own_command_skipped() {
    let sandbox = Sandbox::new();
    let transcript = sandbox.write("rollout.jsonl", "");
    let line = "waitfold run true || waitfold run true; waitfold wait --job true";
    announce(&sandbox, "codex", line, json!({"transcript_path": transcript}));
    as_agent(in_shell(&sandbox, &format!("{}; exit $?", line.replace("waitfold", "\"$0\""))), "s").run().success();
}

#[cfg_attr(windows, ignore = "Windows does not tell that one run was awaited before the next")]
#[test]
fn a_later_pass_in_another_folder_does_not_hide_a_failure_here() {
    let sandbox = Sandbox::new();
    complete(&sandbox, "exit 1");
    job(&sandbox, "true").cwd(sandbox.write("package/file", "").parent().unwrap()).run();
    assert_refused(&wait(&sandbox, "build", json!({})), "could mean 2 runs");
}

#[cfg_attr(windows, ignore = "cargo's job object forbids --detach")]
#[test]
fn a_detached_job_that_is_started_again_is_the_newer_run() {
    let sandbox = Sandbox::new();
    let script = format!("{PRELUDE}hold never");
    let detach = || sandbox.run(&["run", "--detach", "--name", "build", "sh", "-c", &script]).json()["id"].take();
    let ids = [detach(), detach()];
    assert_has(&wait(&sandbox, "build", json!({"running": true})), json!({"ready": [{"id": ids[1]}]}));
    // The first to end would make the home folder anew, and so keep the other alive.
    for id in ids {
        sandbox.run(&["kill", id.as_str().unwrap()]).success();
    }
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_shells_old_pass_does_not_hide_a_run_whose_starter_has_gone() {
    let sandbox = Sandbox::new().with_waitfold_on_path();
    let orphan = "(while kill -0 $$ 2>&-; do sleep 0.01; done; exec waitfold run --name build -- touch ran /no/such) &";
    let script = r#"waitfold run --name build -- true; sh -c "$0"; until [ -e ran ]; do sleep 0.01; done
        waitfold wait --job build; exit 0"#;
    let result = sandbox.program("sh").args(["-c", script, orphan]).run().json();
    assert_refused(&result, "could mean 2 runs");
}

/// The result of the last wait in `script`.
fn last_result(sandbox: &Sandbox, script: &str) -> Value {
    let output = sandbox.program("bash").args(["-c", &format!("{PRELUDE}{script}; touch over; wait")]).run();
    serde_json::from_str(output.stdout.lines().last().unwrap()).unwrap()
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_run_that_is_over_does_not_stand_in_for_one_that_a_later_command_may_start() {
    let sandbox = Sandbox::new().with_waitfold_on_path();
    let again = "waitfold run true; (hold over; waitfold run true) & waitfold wait --job true";
    assert_refused(&last_result(&sandbox, again), "may yet start another");

    let sandbox = Sandbox::new().with_waitfold_on_path();
    let server_first = "hold over & waitfold run true; waitfold wait --job true | cat";
    assert_has(&last_result(&sandbox, server_first), json!({"status": "matched"}));

    let sandbox = Sandbox::new().with_waitfold_on_path();
    let together = "waitfold run true & hold over & waitfold wait --job true";
    assert_has(&last_result(&sandbox, together), json!({"status": "matched"}));
    std::fs::remove_file(sandbox.path("over")).unwrap();
    let next_script = "(hold over; waitfold run true) & waitfold wait --job true";
    assert_refused(&last_result(&sandbox, next_script), "no new run has started");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_run_behind_many_build_tools_is_still_the_shells_own() {
    let sandbox = Sandbox::new().with_waitfold_on_path();
    sandbox.write("nest", "if [ $1 = 0 ]; then waitfold run --name build false; else sh nest $(($1 - 1)); fi; true");
    let script = "waitfold run --name build true; sh nest 12; waitfold wait --job build";
    assert_has(&last_result(&sandbox, script), json!({"status": "failed"}));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_quick_failure_is_not_hidden_by_a_pass_that_was_started_with_it() {
    let sandbox = Sandbox::new().with_waitfold_on_path();
    // The second is no second try, whether or not the two overlap.
    let script = "waitfold run --name build false & wait; waitfold run --name build true & waitfold wait --job build";
    assert_refused(&last_result(&sandbox, script), "could mean 2 runs");
}

#[test]
fn a_subagent_is_not_given_a_pass_that_could_be_a_siblings() {
    let sandbox = Sandbox::new();
    for script in ["exit 1", "exit 0"] {
        job(&sandbox, script).env("CLAUDE_CODE_SESSION_ID", "s").run();
    }
    let request = main_agent_of_claude(json!({"jobs": ["build"]}), json!({"is_main": false, "subagent": "a"}));
    assert_refused(&sandbox.mcp().call("wait_for", request), "could mean 2 runs");
}

#[test]
fn the_card_tells_of_a_siblings_newer_failure() {
    let sandbox = Sandbox::new();
    as_agent(job(&sandbox, "exit 0"), "a").run();
    let id = id_in(&as_agent(job(&sandbox, "exit 1"), "b").run().stderr).unwrap();
    assert!(wait_as(&sandbox, "a")["ready"][0]["note"].as_str().unwrap().contains(&id));
}

#[test]
fn a_request_with_a_folder_is_not_given_a_run_from_elsewhere() {
    let sandbox = Sandbox::new();
    let other = sandbox.write(sandbox.path("..").join("other/file"), "");
    as_agent(job(&sandbox, "true"), "s").run();
    let request = json!({"jobs": ["build"], "cwd": other.parent()});
    assert_refused(&as_agent(sandbox.waiter(request), "s").run().json(), "another project");
}

#[test]
fn lines_that_were_there_when_one_was_reported_are_not_new() {
    let sandbox = Sandbox::new();
    let (watcher, _) = start(&sandbox, "echo pass 1; echo pass 2; echo idle; hold edit; echo pass 3; hold never");
    until_printed(&watcher, "idle");
    wait(&sandbox, "build", json!({"text": "pass"}));
    sandbox.write("edit", "");
    let next = wait(&sandbox, "build", json!({"text": "pass", "new_only": true}));
    assert_has(&next, json!({"ready": [{"line": "pass 3"}]}));
}

#[test]
fn an_agents_pass_does_not_hide_a_failed_rerun_from_outside_its_session() {
    let sandbox = Sandbox::new();
    as_agent(job(&sandbox, "true"), "s").run();
    complete(&sandbox, "exit 1");
    assert_refused(&wait_as(&sandbox, "s"), "could mean 2 runs");
    assert_has(&wait_as(&sandbox, "worker"), json!({"status": "matched"}));
    let other_session = sandbox.waiter(json!({"jobs": ["build"]})).env("CLAUDE_CODE_SESSION_ID", "other").run().json();
    assert_has(&other_session, json!({"failed": [{"note": "this run was not started in your session"}]}));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_recipes_failure_is_not_hidden_by_a_pass_from_elsewhere() {
    let sandbox = Sandbox::new().with_waitfold_on_path();
    let recipe = "sh -c 'waitfold run --name build false & wait'; touch failed; hold passed; \
        sh -c 'waitfold wait --job build; true'";
    let make = sandbox.program("bash").args(["-c", &format!("{PRELUDE}{recipe}; true")]).spawn();
    until("the recipe's run has failed", || sandbox.path("failed").exists());
    sandbox.run(&["run", "--name", "build", "true"]).success();
    sandbox.write("passed", "");
    assert_refused(&make.finish().json(), "could mean 2 runs");
}

#[test]
fn earlier_runs_that_overlapped_do_not_refuse_a_wait_for_a_new_one() {
    let sandbox = Sandbox::new();
    let (first, _) = start(&sandbox, "hold go");
    complete(&sandbox, "true");
    sandbox.write("go", "");
    first.finish();
    let waiter = sandbox.block(json!({"jobs": ["build"]}));
    complete(&sandbox, "exit 4");
    assert_has(&waiter.finish().json(), json!({"failed": [{"exit_code": 4}]}));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn the_first_pass_of_a_loop_is_not_the_answer_while_the_loop_runs() {
    let sandbox = Sandbox::new();
    let transcript = sandbox.write("rollout.jsonl", "");
    let line = "for code in 0 1; do waitfold run --name build -- sh -c \"exit $code\"; done";
    announce(&sandbox, "codex", line, json!({"transcript_path": transcript}));
    as_agent(job(&sandbox, "exit 0"), "s").run();
    let early = as_agent(sandbox.waiter(json!({"jobs": ["build"], "timeout": "0.1s"})), "s").run().json();
    assert_has(&early, json!({"status": "timed_out"}));
    as_agent(job(&sandbox, "exit 1"), "s").run();
    let end = json!({"payload": {"type": "item_completed", "item": {"type": "CommandExecution", "id": "call"}}});
    sandbox.append(&transcript, format!("{end}\n"));
    assert_has(&wait_as(&sandbox, "s"), json!({"status": "failed"}));
}

#[test]
fn of_two_agents_that_gave_the_same_command_neither_is_given_the_others_run() {
    let sandbox = Sandbox::new();
    for agent in ["a", "b"] {
        announce(&sandbox, "claude", "npm ci; waitfold run true", json!({"agent_id": agent, "tool_use_id": agent}));
    }
    for _ in 0..2 {
        sandbox.cli(&["run", "true"]).env("CLAUDE_CODE_SESSION_ID", "s").run();
    }
    let request = main_agent_of_claude(json!({"jobs": ["true"]}), json!({"is_main": false, "subagent": "b"}));
    assert_refused(&sandbox.mcp().call("wait_for", request), "could mean 2 runs");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_server_that_is_being_restarted_is_not_ready_by_its_old_line() {
    let sandbox = Sandbox::new().with_waitfold_on_path();
    sandbox.script("server", &format!("{PRELUDE}echo up; hold over"));
    let script = "waitfold run ./server >/dev/null & waitfold wait --job server --contains up
        (hold over; true) & waitfold wait --job server --contains up";
    assert_refused(&last_result(&sandbox, script), "may yet start another");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_server_that_is_shutting_down_is_not_ready() {
    let sandbox = Sandbox::new();
    let (server, _) = start(&sandbox, "trap 'echo closing; hold go; exit' TERM; echo up; hold never");
    until_printed(&server, "up");
    let kill = sandbox.cli(&["kill", "build", "--grace", "1h"]).spawn();
    until_printed(&server, "closing");
    assert_has(&sandbox.look(condition("build", json!({"text": "up"}))), json!({"status": "timed_out"}));
    sandbox.write("go", "");
    kill.finish().success();
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_script_is_not_given_the_run_that_it_was_given_the_time_before() {
    let sandbox = Sandbox::new().with_waitfold_on_path();
    assert_has(&last_result(&sandbox, "waitfold run true; waitfold wait --job true"), json!({"status": "matched"}));
    assert_refused(&last_result(&sandbox, "false && waitfold run true; waitfold wait --job true"), "has been reported");
}

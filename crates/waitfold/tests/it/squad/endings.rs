//! Each way in which a run can end has its own state, keeps the work, and leaves no process.

use super::*;

/// Leaves a child, and a daemon that no signal to a group or a session reaches.
const FAMILY: &str = r#"echo work > c.txt; echo $$ > ~/coder; sleep 300 & echo $! > ~/child
setsid sh -c 'sleep 300 & echo $! > ~/daemon' > /dev/null 2>&1"#;

fn assert_none_is_left(repo: &Repo) {
    assert_eq!(["coder", "child", "daemon"].map(|name| is_alive(repo.pid(name))), [false; 3]);
}

#[cfg_attr(not(target_os = "linux"), ignore = "only Linux finds a daemon that has left its session")]
#[test]
fn a_failure_has_its_code_its_words_and_its_log_and_waits_for_the_others() {
    let repo = Repo::new();
    let failing = "echo half > c.txt; echo no such model >&2; exit 7";
    let run = repo.start(repo.tasks(&[("a", failing), ("b", &format!("{HELD}; {FAMILY}"))]));
    let status = || repo.squad(&["status", &run]);
    until("one has ended", || status()["summary"][0] == "1 of 2 tasks have ended.");
    assert_has(&status(), json!({"state": "coding", "next_action": "wait"}));
    assert_refused(&repo.squad(&["apply", &run]), "the run is coding");
    repo.release();
    let reply = repo.run(&["squad", "status", "--wait", &run]).exits(1).json();
    assert_ends(&reply, "failed", &["a exited with 7: no such model", ".log"]);
    assert_none_is_left(&repo);
    assert!(repo.read(repo.file_of(&run, "task-a.diff")).contains("+half") && !repo.path("c.txt").exists());
    assert_refused(&repo.squad(&["apply", &run]), "the run is failed");
    assert_has(&repo.run(&["wait", "--squad", &run]).exits(1).json(), json!({"failed": [{"state": "failed"}]}));
}

#[test]
fn time_and_silence_are_limited_as_configured() {
    let repo = Repo::new();
    let limited = |script, limits| repo.finish(with(repo.tasks(&[("a", script)]), json!({"coder": limits})));
    assert_ends(&limited("sleep 300", json!({"stall": "300ms"})), "timed_out", &["a stalled"]);
    let chatty = "trap '' TERM; while :; do echo busy; sleep 0.05; done";
    assert_ends(&limited(chatty, json!({"timeout": "300ms"})), "timed_out", &["ran past coder.timeout of 0.3s"]);
}

#[test]
fn a_run_without_changes_says_so() {
    let repo = Repo::new();
    repo.append("a.txt", "the user's own\n");
    let reply = repo.finish(repo.tasks(&[("a", "echo Nothing to do")]));
    assert_ends(&reply, "no_changes", &["changed nothing", "Nothing to do"]);
    assert_eq!(reply["next_action"], "none");
}

#[cfg_attr(not(target_os = "linux"), ignore = "only Linux finds a daemon that has left its session")]
#[test]
fn cancelling_stops_everything_keeps_the_work_and_is_final() {
    let repo = Repo::new();
    let polite = format!("trap 'exit 0' TERM; {FAMILY}; {HELD}");
    let run = repo.start(with(repo.tasks(&[("a", &polite), ("b", "")]), json!({"coder": {"parallel": 1}})));
    repo.until_held("a");
    let reply = repo.run(&["squad", "cancel", &run, "--reason", "wrong plan"]).success().json();
    assert_ends(&reply, "cancelled", &["wrong plan"]);
    assert_none_is_left(&repo);
    assert!(repo.read(repo.file_of(&run, "task-a.diff")).contains("+work") && !repo.home.join("b.prompt").exists());
    repo.release();
    assert_eq!([repo.squad(&["cancel", &run]), repo.squad(&["status", &run])], [reply.clone(), reply]);
    assert_eq!(repo.squad(&["cancel", &repo.done("echo > c.txt")])["state"], "done");
}

#[test]
fn cancelling_in_the_review_window_costs_nothing() {
    let repo = Repo::new();
    let report = repo.write(format!("{SHELF}/kb/inbox/director_report.md"), "What I know");
    let run = repo.start(with(repo.tasks(&[("a", "")]), json!({"review_window": "1h"})));
    let planned = repo.wait(json!({"targets": [{"kind": "squad", "run_id": run, "event": "planned"}]}));
    assert_has(&planned, json!({"ready": [{"state": "review"}]}));
    assert!(repo.read(repo.file_of(&run, "plan.md")).contains("a (**)"));
    assert_ends(&repo.squad(&["cancel", &run]), "cancelled", &["review"]);
    assert!(report.exists() && !repo.home.join("a.prompt").exists());
    assert_ends(&repo.finish(with(repo.tasks(&[("a", "")]), json!({"review_window": "50ms"}))), "no_changes", &[]);
}

#[cfg_attr(not(target_os = "linux"), ignore = "only Linux finds a daemon that has left its session")]
#[test]
fn cancelling_stops_verify() {
    let repo = Repo::new();
    let verify = json!({"verify": ["sh", "-c", format!("{FAMILY}; {HELD}")]});
    let run = repo.start(with(repo.tasks(&[("a", "echo > d.txt")]), verify));
    repo.until_held("verify");
    assert_ends(&repo.squad(&["cancel", &run]), "cancelled", &["verifying"]);
    assert_none_is_left(&repo);
}

#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
#[test]
fn a_supervisor_that_is_killed_takes_its_coders_and_leaves_their_work() {
    for (signal, state) in [("-KILL", "lost"), ("-TERM", "cancelled")] {
        let repo = Repo::new();
        let script = "echo work > c.txt; sleep 300 & echo $! > ~/child; cut -d' ' -f4 /proc/$PPID/stat > ~/supervisor";
        let run = repo.start(repo.tasks(&[("a", &format!("{script}; {HELD}"))]));
        repo.until_held("a");
        let waiting = repo.cli(&["squad", "status", "--wait", &run]).spawn().blocked();
        let kill = format!("kill {signal} {}", repo.pid("supervisor"));
        repo.program("sh").args(["-c", &kill]).run().success();
        let reply = waiting.result();
        assert_ends(&reply, state, &[" is kept "]);
        repo.git(&["apply", repo.file_of(&run, "task-a.diff").to_str().unwrap()]);
        assert_eq!(repo.read("c.txt"), "work\n");
        until("the coder's child is gone", || !is_alive(repo.pid("child")));

        assert_eq!(repo.squad(&["cancel", &run]), reply);
    }
}

#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
#[test]
fn a_supervisor_that_is_killed_during_verify_leaves_the_merged_patch() {
    let repo = Repo::new();
    let verify = json!({"verify": ["sh", "-c", "kill -KILL $(cut -d' ' -f4 /proc/$PPID/stat); exec sleep 300"]});
    let reply = repo.finish(with(repo.tasks(&[("a", "echo A > c.txt"), ("b", ""), ("c", "echo C > d.txt")]), verify));
    assert_ends(&reply, "lost", &["saved as task-a.diff, task-c.diff"]);
    let merged = repo.read(repo.file_of(&id(&reply), "unverified.diff"));
    assert!(merged.contains("+A") && merged.contains("+C"), "{merged}");
}

#[test]
fn a_fault_of_our_own_ends_the_run() {
    let repo = Repo::new();
    repo.write(format!("{SHELF}/runs"), "not a folder");
    assert_ends(&repo.finish(repo.tasks(&[("a", "")])), "failed", &["cannot write"]);
    assert!(!repo.home.join("a.prompt").exists());
}

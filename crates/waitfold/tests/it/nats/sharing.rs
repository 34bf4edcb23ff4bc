//! What one machine sees of another.

use super::*;
use crate::support::hooks::{agent, start, stop};

#[test]
fn a_signal_reaches_the_clones_of_its_repository_in_its_namespace() {
    let Some(server) = Server::start("") else { return };
    let [laptop, ci] = two_clones(&format!("{}/web", server.address()));
    let key = "a.b *> é";
    let (waiting, _) = stored_wait(&laptop, json!({"targets": [signal(key)]}));
    let cursor = ci.signal(key, &["--data", r#"{"url": "x"}"#]);
    assert_has(&waiting.result(), json!({"status": "matched", "ready": [{"cursor": cursor, "result": {"url": "x"}}]}));

    let other = clone_of(&format!("{}/web", server.address()), "https://git.example/acme/other");
    let note = other.look(signal(key))["pending"][0]["note"].to_string();
    assert!(note.contains("another repository, git:git.example/acme/app"), "{note}");
    assert_eq!(other.look(with(signal(key), json!({"project": "git:git.example/acme/app"})))["status"], "matched");
    let other_team = machine(&format!("{}/ops", server.address()));
    assert_eq!(other_team.look(with(signal(key), json!({"project": "*"})))["status"], "timed_out");
    assert_eq!(laptop.look(signal("a.*"))["status"], "timed_out");
}

#[test]
fn a_job_gives_its_exit_and_tail_and_a_name_means_our_own_run_first() {
    let Some(server) = Server::start("") else { return };
    let [laptop, ci] = two_clones(&server.address());
    let build = |sandbox: &Sandbox, script| sandbox.run(&["run", "--name", "build", "--", "sh", "-c", script]);
    build(&ci, "echo broken; exit 3").exits(3);
    let result = laptop.wait(json!({"jobs": ["build"]}));
    assert_has(&result, json!({"status": "failed", "failed": [{"exit_code": 3, "output": "broken", "log": null}]}));
    assert_eq!(laptop.run(&["logs", "build"]).success().stdout.trim(), "broken");

    build(&laptop, "exit 4").exits(4);
    build(&ci, "echo FATAL; seq 5000").success();
    assert_has(&laptop.wait(json!({"jobs": ["build"]})), json!({"failed": [{"exit_code": 4}]}));
    let anywhere = json!({"kind": "job", "name": "build", "anywhere": true});
    assert_eq!(laptop.wait(json!({"targets": [anywhere]}))["status"], "matched");
    build(&ci, "echo FATAL; seq 5000").success();
    assert_eq!(laptop.wait(json!({"targets": [with(anywhere, json!({"fail_text": "FATAL"}))]}))["status"], "failed");
}

#[test]
fn a_job_whose_machine_falls_silent_is_lost() {
    let Some(server) = Server::start("") else { return };
    let [laptop, ci] = two_clones(&format!("{}?heartbeat=250ms", server.address()));
    let job = ci.cli(&["run", "--name", "build", "--", "cat"]).open_stdin().spawn();
    let beat = Subject::new([
        "beat",
        &until_some("it runs", || Some(job.stderr().split_once("job ")?.1.get(..8)?.to_owned())),
    ]);
    until("it beats", || open(&server.address()).shared().unwrap().mark(&beat).is_ok_and(|mark| mark.is_some()));
    assert_has(&laptop.run(&["jobs"]).json(), json!({"jobs": [{"state": "running"}]}));
    job.send(SIGKILL);
    assert_has(&laptop.wait(json!({"jobs": ["build"]})), json!({"status": "failed", "failed": [{"state": "lost"}]}));
}

#[test]
fn a_report_of_a_mebibyte_arrives_whole() {
    let Some(server) = Server::start("") else { return };
    let (laptop, cloud, report) = (machine(&server.address()), machine(&server.address()), "a\"".repeat(1 << 19));
    cloud.hook("codex", start("a"));
    cloud.hook("codex", stop("a", &report));
    until("it has arrived", || events(&server, "agent").len() == 2);
    let result = laptop.wait(json!({"targets": [agent("codex", "a")], "details": true}));
    assert!(result["ready"][0]["result"] == report, "{:.300}", result.to_string());
}

#[test]
fn the_paths_of_an_agents_records_count_only_on_its_own_machine() {
    let Some(server) = Server::start("") else { return };
    let [laptop, cloud] = two_clones(&server.address());
    cloud.hook("claude", with(start("a"), json!({"transcript_path": cloud.write("transcripts/s.jsonl", "")})));
    until("it has started", || !events(&server, "agent").is_empty());
    let request = json!({"targets": [agent("claude", "a")], "details": true, "timeout": ONE_LOOK});
    for (sandbox, knows_path) in [(cloud, true), (laptop, false)] {
        let seen = sandbox.wait(request.clone());
        assert_has(&seen, json!({"pending": [{"state": "running"}]}));
        assert_eq!(seen.to_string().contains("transcripts"), knows_path, "{seen}");
    }
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs namespaces")]
#[test]
fn an_agent_is_lost_with_its_host() {
    if !can_unshare() {
        return;
    }
    let Some(server) = Server::start("") else { return };
    let [laptop, cloud] = two_clones(&format!("{}?heartbeat=250ms", server.address()));
    cloud.write("payload", with(start("a"), json!({"session_id": "s"})).to_string());
    let host = cloud.script("codex", r#""$1" hook codex <payload; "$1" --provider codex serve; true"#);
    let unshare = cloud.program("unshare").args(["-Urpf", "--mount-proc", "--kill-child"]);
    let host = unshare.arg(host).arg(BINARY).open_stdin().spawn();
    let record: Value = until_some("it has started", || {
        events(&server, "agent").pop().map(|event| serde_json::from_str(&event.body).unwrap())
    });
    let beat = Subject::new(["beat", record["host"].as_str().unwrap()]);
    until("it beats", || open(&server.address()).shared().unwrap().mark(&beat).is_ok_and(|mark| mark.is_some()));

    let request = json!({"targets": [agent("codex", "a")]});
    let seen = laptop.wait(with(request.clone(), json!({"timeout": ONE_LOOK})));
    assert_has(&seen, json!({"pending": [{"state": "running"}]}));
    host.send(SIGKILL);
    assert_has(&laptop.wait(request), json!({"status": "failed", "failed": [{"state": "lost"}]}));
}

#[test]
fn a_stored_wait_is_seen_cancelled_and_resumed_from_another_machine() {
    let Some(server) = Server::start("") else { return };
    let [laptop, other] = two_clones(&server.address());
    let (waiting, id) = stored_wait(&laptop, json!({"targets": [signal("go")]}));
    assert_has(&other.run(&["waits"]).json(), json!({"waits": [{"id": id, "state": "waiting"}]}));
    other.run(&["cancel", &id]).success();
    assert_eq!(waiting.result()["status"], "cancelled");
    laptop.signal("go", &[]);
    assert_eq!(other.wait(json!({"resume": id}))["status"], "matched");
}

#[test]
fn a_wait_on_files_or_commands_is_resumed_only_where_it_was_made() {
    let Some(server) = Server::start("") else { return };
    let [laptop, other] = two_clones(&server.address());
    let command = json!({"kind": "command", "argv": ["test", "-e", laptop.path("done")]});
    let file = json!({"kind": "file", "path": laptop.path("done")});
    let requests = [json!({"targets": [command]}), json!({"targets": [signal("go")], "wake_on": [file]})];
    let resumes = requests.map(|request| {
        let result = laptop.wait(with(request, json!({"timeout": ONE_LOOK})));
        with(result["continue_wait"].clone(), json!({"timeout": "1m"}))
    });
    laptop.write("done", "");
    for (resume, status) in resumes.into_iter().zip(["matched", "interrupted"]) {
        assert_refused(&other.wait(resume.clone()), "made on another machine");
        assert_eq!(laptop.wait(resume)["status"], status);
    }
}

#[test]
fn the_clones_of_a_repository_share_its_room() {
    let Some(server) = Server::start("") else { return };
    let [laptop, cloud] = two_clones(&server.address());
    assert_eq!(laptop.run(&["room", "try"]).json()["status"], "your_turn");
    assert_eq!(cloud.run(&["room", "try"]).json()["status"], "not_yet");
    let other = clone_of(&server.address(), "https://git.example/acme/other");
    assert_eq!(other.run(&["room", "try"]).json()["status"], "your_turn");
    let waiting = cloud.cli(&["room", "wait"]).spawn();
    laptop.run(&["room", "release", "--status", "Parsed", "--next-action", "Review"]).success();
    assert_has(&waiting.result(), json!({"status": "your_turn", "handoff": {"next_action": "Review"}}));
}

//! What is live stays listed behind any amount of newer history.

use crate::stored_waits::{on_signal, store, stored_id};
use crate::support::*;

/// Copies the last event of `subject`, which has `id` in it, under `count` new ids.
fn copy(sandbox: &Sandbox, subject: &str, id: &str, count: u32) {
    let sql = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?3) \
               INSERT INTO events (subject, topic, at, body) \
               SELECT replace(subject, ?2, 'copy' || i), topic, at, replace(body, ?2, 'copy' || i) \
               FROM n, (SELECT * FROM events WHERE subject = ?1 ORDER BY seq DESC LIMIT 1)";
    let copied = rusqlite::Connection::open(&sandbox.db).unwrap().execute(sql, (subject, id, count));
    assert_eq!(copied, Ok(count as usize));
}

/// The subjects in the index, once it has been tidied.
fn index(sandbox: &Sandbox) -> Vec<String> {
    sandbox.run(&["prune"]).success();
    let database = rusqlite::Connection::open(&sandbox.db).unwrap();
    let mut select =
        database.prepare("SELECT DISTINCT subject FROM events WHERE subject LIKE 'live.%' ORDER BY 1").unwrap();
    select.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

#[test]
fn an_old_job_is_listed_for_as_long_as_it_runs() {
    let sandbox = Sandbox::new();
    let list = |flags: &[&str]| sandbox.cli(&["jobs"]).args(flags).run().success().json()["jobs"].take();
    let old = sandbox.cli(&["run", "--name", "old", "cat"]).open_stdin().spawn();
    let id = until_some("it has registered", || list(&[])[0]["id"].as_str().map(String::from));
    sandbox.run(&["run", "true"]).success();
    let ended = list(&[])[0]["id"].as_str().unwrap().to_owned();
    copy(&sandbox, &format!("job.run.{ended}"), &ended, 2000);
    sandbox.run(&["prune", "--days", "1"]).success();
    assert_eq!(index(&sandbox), [format!("live.job.run.{id}")]);
    for jobs in [list(&[]), list(&["--all"])] {
        assert_has(&jobs[50], json!({"name": "old", "state": "running"}));
    }
    old.send(SIGKILL);
    until("it is known to be lost", || list(&[]).as_array().unwrap().len() == 50);
    assert_eq!(index(&sandbox), [""; 0]);
}

#[test]
fn every_open_wait_is_listed_even_if_one_of_its_calls_has_ended() {
    let sandbox = Sandbox::new();
    let [shared, open, ended] = [(); 3].map(|()| sandbox.waiter(on_signal("never")).spawn());
    let [shared_id, open_id, ended_id] = [&shared, &open, &ended].map(stored_id);
    let visitor = sandbox.waiter(json!({"resume": shared_id})).spawn();
    stored_id(&visitor);
    visitor.cancel();
    ended.cancel();
    copy(&sandbox, &format!("wait.state.{open_id}"), &open_id, 60);
    for subject in index(&sandbox).iter().filter(|subject| subject.contains(&open_id)) {
        copy(&sandbox, subject.strip_prefix("live.").unwrap(), &open_id, 60);
        copy(&sandbox, subject, &open_id, 60);
    }
    store(&sandbox).execute("UPDATE events SET subject = replace(subject, 'copy', 'open')", []).unwrap();
    copy(&sandbox, &format!("wait.state.{ended_id}"), &ended_id, 60);
    let check = || {
        let listed = sandbox.run(&["waits"]).success().json();
        let waits = listed["waits"].as_array().unwrap();
        assert_eq!(waits.len(), 62 + 50);
        let expected = json!([{"id": shared_id, "state": "waiting"}, {"id": open_id}, {"state": "cancelled"}]);
        assert_has(&waits[60..63].into(), expected);
    };
    check();
    // A store of format 1 has no index of its waits.
    let as_format_1 = "DELETE FROM events WHERE subject LIKE 'live.%'; \
                       UPDATE events SET body = json_remove(body, '$.is_indexed') WHERE topic = 'wait.state'";
    store(&sandbox).execute_batch(as_format_1).unwrap();
    check();
}

#[test]
fn an_old_wait_is_listed_as_abandoned_until_it_is_cancelled() {
    let sandbox = Sandbox::new();
    let list = || sandbox.run(&["waits"]).success().json()["waits"].take();
    let [killed, ended] = [(); 2].map(|()| sandbox.waiter(on_signal("never")).spawn());
    let [killed_id, ended_id] = [&killed, &ended].map(stored_id);
    ended.cancel();
    copy(&sandbox, &format!("wait.state.{ended_id}"), &ended_id, 60);
    killed.send(SIGKILL);
    until("it is known to be abandoned", || list()[0]["state"] == "abandoned");
    assert_eq!(index(&sandbox).len(), 1);
    assert_has(&list()[0], json!({"id": killed_id, "state": "abandoned"}));
    sandbox.run(&["cancel", &killed_id]).success();
    assert_eq!(index(&sandbox), [""; 0]);
    assert_has(&list()[0], json!({"id": killed_id, "state": "cancelled"}));
}

#[test]
fn an_old_agent_is_listed_until_it_settles_and_again_when_it_restarts() {
    let sandbox = Sandbox::new();
    let hook = |payload: Value| drop(sandbox.hook("claude", payload));
    let shell = hooks::after_call("Bash", json!({}), json!({"backgroundTaskId": "build"}));
    ["busy", "idle", "again", "over"].into_iter().for_each(|id| hook(hooks::start(id)));
    hook(with(shell, json!({"agent_id": "idle"})));
    ["idle", "again", "over"].into_iter().for_each(|id| hook(hooks::stop(id, "done")));
    assert_eq!(index(&sandbox), ["live.agent.claude.s.busy", "live.agent.claude.s.idle"]);
    hook(hooks::start("again"));
    copy(&sandbox, "agent.claude.s.over", "over", 60);
    let listed = sandbox.run(&["agents"]).success().json();
    let older = &listed["agents"].as_array().unwrap()[50..];
    let expected = [("again", "running"), ("idle", "idle"), ("busy", "running")];
    assert_has(&older.into(), json!(expected.map(|(key, state)| json!({"key": key, "state": state}))));
    hook(json!({"hook_event_name": "SessionEnd"}));
    assert_eq!(index(&sandbox), [""; 0]);
}

#[cfg_attr(windows, ignore = "needs POSIX tools")]
#[test]
fn no_card_listing_or_event_shows_the_values_in_a_command() {
    let sandbox = Sandbox::new();
    let lines = ["false --password=CANARY", "env PGPASSWORD=CANARY false", "false -u admin:CANARY", "false -u CANARY"];
    let mut targets =
        lines.map(|line| json!({"kind": "command", "argv": line.split(' ').collect::<Vec<_>>()})).to_vec();
    targets.insert(0, json!({"kind": "process", "match": "client -pCANARY", "missing": true}));
    let result = sandbox.waiter(json!({"targets": targets, "timeout": 0.2})).run().exits(124).json();
    let twins = result["pending"].as_array().unwrap().iter().filter(|card| card["argv"] == json!(["false", "-u", "…"]));
    assert_eq!(twins.map(|card| &card["label"]).collect::<Vec<_>>(), ["targets[3]", "targets[4]"]);

    sandbox.run(&["run", "--", "TOKEN=CANARY make"]);
    let listings = ["waits", "events", "jobs"].map(|command| sandbox.run(&[command]).success().stdout);
    assert!(listings[0].contains("command false --password …"), "{}", listings[0]);
    let shown = format!("{result} {listings:?}");
    assert!(!shown.contains("CANARY"), "{shown}");
}

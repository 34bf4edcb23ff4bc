//! The SQLite store when things go wrong.

use std::fs;
use std::path::PathBuf;

use rusqlite::Connection;

use crate::support::hooks::{agent, start, stop};
use crate::support::*;

fn signal(key: &str) -> Value {
    json!({"kind": "signal", "key": key})
}

fn beside(sandbox: &Sandbox, suffix: &str) -> PathBuf {
    format!("{}{suffix}", sandbox.db.display()).into()
}

fn sql(sandbox: &Sandbox, statements: &str) -> Connection {
    let connection = Connection::open(&sandbox.db).unwrap();
    connection.execute_batch(statements).unwrap();
    connection
}

fn make_40_days_pass(sandbox: &Sandbox) {
    sql(sandbox, "UPDATE events SET at = at - 40 * 86400 * 1000000");
}

#[cfg(unix)] // needs Unix modes
#[test]
fn the_store_is_made_only_when_needed_and_for_its_owner_alone() {
    use std::os::unix::fs::PermissionsExt;

    let sandbox = Sandbox::new();
    assert_eq!(sandbox.wait(json!({"targets": [{"kind": "file", "path": "."}]}))["status"], "matched");
    assert_eq!(sandbox.run(&["agents"]).json()["agents"], json!([]));
    assert!(!sandbox.db.exists());
    sandbox.program("sh").args(["-c", "umask 0; exec \"$0\" signal k", BINARY]).run().success();
    let listed = sandbox.program("find").arg(sandbox.db.parent().unwrap()).run().stdout;
    assert!(listed.contains("-wal"));
    for path in listed.lines() {
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0, "{path}");
    }
}

#[cfg_attr(windows, ignore = "no name may hold a question mark")]
#[test]
fn the_flag_beats_the_variable_which_beats_the_default() {
    let sandbox = Sandbox::new().with_env("WAITFOLD_DB", "~/by variable?.db");
    sandbox.signal("k", &["--db", "by/flag.db"]);
    assert!(sandbox.path("by/flag.db").exists());
    assert_eq!(sandbox.signal("k", &[]), 1);
    assert!(sandbox.home.join("by variable?.db").exists() && !sandbox.db.exists());
}

#[test]
fn racing_first_writers_lose_nothing() {
    let (sandbox, ids) = (Sandbox::new(), (0..12).map(|n| format!("w{n}")).collect::<Vec<_>>());
    let hook = |id| sandbox.cli(&["hook", "codex"]).stdin(with(stop(id, id), json!({"session_id": "s"})).to_string());
    let racers: Vec<_> = ids.iter().flat_map(|id| [hook(id).spawn(), sandbox.cli(&["signal", id]).spawn()]).collect();
    racers.into_iter().for_each(|racer| assert_eq!(racer.finish().success().stderr, ""));
    let targets: Vec<_> = ids.iter().flat_map(|id| [agent("codex", id), signal(id)]).collect();
    assert_eq!(sandbox.wait(json!({"targets": targets, "timeout": ONE_LOOK}))["progress"]["ready"], 24);
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs namespaces")]
#[test]
fn a_read_only_store_can_be_waited_on() {
    if !can_unshare() {
        return;
    }
    for has_wal in [true, false] {
        let sandbox = Sandbox::new();
        sandbox.signal("early", &[]);
        if !has_wal {
            sql(&sandbox, "PRAGMA wal_checkpoint(TRUNCATE)");
        }
        assert_eq!(beside(&sandbox, "-wal").exists(), has_wal);
        let confined = |args| sandbox.unshared(r#"mount --bind -o ro "$HOME" "$HOME""#, args);
        assert_refused(&confined(&["signal", "k"]).run().json(), "in a sandbox");
        let wait = confined(&["wait", "--signal", "early", "--signal", "late"]).spawn().blocked();
        sandbox.signal("late", &[]);
        assert_eq!(wait.result()["status"], "matched");
    }
}

#[test]
fn a_stop_that_meets_a_busy_store_is_spooled_seen_and_stored_later() {
    let sandbox = Sandbox::new();
    sandbox.hook("codex", start("w"));
    let wait = sandbox.block(json!({"targets": [agent("codex", "w")]}));
    let writer = sql(&sandbox, "BEGIN IMMEDIATE");
    sandbox.hook("codex", stop("w", "done"));
    let spooled = || fs::read_dir(beside(&sandbox, ".d/spool")).unwrap().count();
    assert_eq!(spooled(), 1);
    drop(writer);
    assert_eq!(wait.result()["ready"][0]["result"], "done");
    sandbox.hook("codex", start("next"));
    assert_eq!(spooled(), 0);
    assert_eq!(sandbox.look(agent("codex", "w"))["ready"][0]["result"], "done");
}

#[cfg_attr(windows, ignore = "an open store cannot be deleted")]
#[test]
fn a_wait_outlives_the_deletion_of_its_store() {
    for suffixes in [&["", "-wal", "-shm", ".d"][..], &["", "-wal", "-shm"], &[""]] {
        let sandbox = Sandbox::new();
        sandbox.signal("other", &[]);
        let wait = sandbox.block(json!({"targets": [signal("go")]}));
        // Held, so that the new store has caught up with the old one's cursors by the time the wait looks.
        let old_head = sandbox.signal("other", &[]);
        let wait = wait.blocked();
        wait.send(SIGSTOP);
        sandbox.program("rm").arg("-r").args(suffixes.iter().map(|suffix| beside(&sandbox, suffix))).run().success();
        sandbox.signal("go", &[]);
        (0..old_head).for_each(|_| _ = sandbox.signal("other", &[]));
        wait.send(SIGCONT);
        assert_eq!(wait.result()["status"], "matched", "{suffixes:?}");
    }
}

#[test]
fn an_unusable_store_is_named_left_alone_and_fails_only_what_needs_it() {
    if is_skipped_under_wine("Wine's CreateSymbolicLinkW is a stub") {
        return;
    }
    type Spoil = fn(&Sandbox);
    let cases: [(Spoil, &str); 4] = [
        (|sandbox| drop(sandbox.write(&sandbox.db, "no database ".repeat(100))), "move it away"),
        (|sandbox| drop(sql(sandbox, "CREATE TABLE recipes (name)")), "another program's"),
        (|sandbox| sandbox.link(&sandbox.db, sandbox.write("precious", "")), "link"),
        (
            |sandbox| {
                sandbox.signal("k", &[]);
                sql(sandbox, "PRAGMA user_version = 999");
            },
            "newer waitfold",
        ),
    ];
    for (spoil, cause) in cases {
        let sandbox = Sandbox::new();
        sandbox.write(&sandbox.db, "");
        spoil(&sandbox);
        let before = fs::read(&sandbox.db).unwrap();
        assert_refused(&sandbox.run(&["signal", "k"]).exits(2).json(), cause);
        assert_refused(&sandbox.mcp().wait(json!({"targets": [signal("k")]})), cause);
        assert_eq!(sandbox.hook("claude", stop("w", "done")), json!({}));
        let wait = sandbox.block(json!({"targets": [{"kind": "file", "path": "out"}]}));
        sandbox.write("out", "");
        assert_eq!(wait.result()["status"], "matched");
        assert!(fs::read(&sandbox.db).unwrap() == before, "{cause}");
    }
}

#[test]
fn no_link_in_the_state_folder_is_followed() {
    if is_skipped_under_wine("Wine's CreateSymbolicLinkW is a stub") {
        return;
    }
    let links = [
        ("-wal", "file"),
        ("-shm", "file"),
        ("-journal", "file"),
        (".d/bell", "file"),
        (".d", ""),
        (".d/spool", ""),
        (".d/bells", ""),
    ];
    for (suffix, target) in links {
        let sandbox = Sandbox::new();
        let outside = sandbox.write("../outside/file", "precious").with_file_name("");
        sandbox.link(beside(&sandbox, suffix), outside.join(target));
        sandbox.run(&["signal", "k"]);
        sandbox.run(&["wait", "--signal", "other", "--timeout", "50ms"]);
        // With the store broken, the hook turns to its spool.
        sandbox.write(&sandbox.db, "no database ".repeat(100));
        sandbox.hook("codex", stop("w", "done"));
        assert_eq!(sandbox.read("../outside/file"), "precious", "{suffix}");
        assert_eq!(fs::read_dir(outside).unwrap().count(), 1, "{suffix}");
    }
}

#[test]
fn pruning_takes_old_history_but_no_live_state_and_no_cursor() {
    let sandbox = Sandbox::new();
    sandbox.hook("codex", start("live"));
    let old = sandbox.signal("old", &[]);
    assert_eq!(sandbox.run(&["prune"]).json()["deleted"], 0);
    make_40_days_pass(&sandbox);
    assert_eq!(sandbox.run(&["prune", "--days", "41"]).json()["deleted"], 0);
    assert_eq!(sandbox.run(&["prune"]).json()["deleted"], 1);
    assert!(sandbox.signal("new", &[]) > old);
    assert_eq!(sandbox.look(signal("old"))["status"], "timed_out");
    assert_eq!(sandbox.look(agent("codex", "live"))["pending"][0]["state"], "running");
    assert_refused(&sandbox.run(&["prune", "--days", "-1"]).json(), "--days");
}

#[test]
fn old_history_goes_without_anyone_asking() {
    let sandbox = Sandbox::new();
    sandbox.signal("old", &[]);
    make_40_days_pass(&sandbox);
    let (mut mcp, store) = (sandbox.mcp(), sql(&sandbox, ""));
    until("the old signal is gone", || {
        mcp.call("signal", json!({"key": "new"}));
        store.query_row("SELECT min(seq) > 1 FROM events", [], |row| row.get(0)).unwrap()
    });
}

//! `run --brief`, `--timeout`, `--replace` and `--detach`, and a job that is started with `&`.

#[cfg(unix)] // needs a pseudo-terminal
use std::io::Write;

use super::*;

fn run(sandbox: &Sandbox, flags: &[&str], script: &str) -> Run {
    sandbox.cli(&["run", "--name", "build"]).args(flags).args(["sh", "-c"]).arg(format!("{PRELUDE}{script}"))
}

#[test]
fn a_brief_run_prints_only_the_digest() {
    let sandbox = Sandbox::new();
    let script = "seq 3000; echo 'a.c:7:2: error: no semicolon' >&2; seq 3000; exit 3";
    let ran = run(&sandbox, &["--brief"], script).run().exits(3);
    assert!(ran.stdout.contains("a.c:7:2: error: no semicolon") && ran.stdout.len() < 2000, "{ran:?}");
    assert_eq!(ran.stderr, "waitfold: job build exited 3\n");
    assert_eq!(sandbox.run(&["logs", "build"]).stdout.lines().count(), 6001);
    assert_eq!(run(&sandbox, &["--brief"], "seq 3000").run().success().stdout, "2998\n2999\n3000\n");
    let missing = sandbox.run(&["run", "--brief", "no-such-program"]).exits(127);
    assert!(missing.stdout.contains("cannot run") && !missing.stderr.contains("cannot run"), "{missing:?}");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_timeout_ends_the_whole_job_and_is_no_success() {
    let sandbox = Sandbox::new();
    let script = "trap 'exit 0' TERM; hold never & echo $! > child; wait";
    let ran = run(&sandbox, &["--timeout", "2s"], script).run().exits(124);
    assert!(!is_alive(pid_in(&sandbox, "child")));
    let card = json!({"state": "killed", "note": "it was ended by its timeout of 2s"});
    assert_has(&wait(&sandbox, &id_in(&ran.stderr).unwrap(), json!({})), json!({"failed": [card]}));
    run(&sandbox, &["--timeout", "1h"], "exit 7").run().exits(7);
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_replacement_starts_once_the_old_run_has_ended() {
    let sandbox = Sandbox::new();
    let (_old, old_id) = start(&sandbox, "trap 'touch asked; hold go; rm port; exit' TERM; echo $$ > port; hold never");
    pid_in(&sandbox, "port");
    sandbox.run(&["run", "--detach", "sh", "-c", "echo $$ > unnamed; exec sleep 60"]).success();
    sandbox.run(&["run", "--replace", "sh", "-c", "true"]).success();
    assert!(is_alive(pid_in(&sandbox, "unnamed")));
    sandbox.run(&["kill", "sh"]).success();
    let new = run(&sandbox, &["--replace", "--detach"], "[ ! -e port ] && echo bound && hold never").spawn();
    until("the old run is asked to end", || sandbox.path("asked").exists());
    let waiter = sandbox.block(json!({"targets": [condition("build", json!({"text": "bound"}))]}));
    sandbox.write("go", "");
    assert_has(&waiter.result(), json!({"ready": [{"id": new.result()["id"]}]}));
    assert_has(&wait(&sandbox, &old_id, json!({})), json!({"failed": [{"state": "killed"}]}));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_detached_job_writes_to_a_terminal_and_a_piped_one_is_suspected_of_buffering() {
    let sandbox = Sandbox::new();
    // sed holds its lines back unless it writes to a terminal.
    let script = "(echo serving; hold never) | sed s/x/y/";
    let (_piped, id) = start(&sandbox, script);
    assert!(
        sandbox.look(condition(&id, json!({"text": "serving"})))["pending"][0]["note"]
            .to_string()
            .contains("buffering")
    );
    let started = run(&sandbox, &["--detach"], script).run().success().json();
    let id = started["id"].as_str().unwrap();
    assert_has(&wait(&sandbox, id, json!({"text": "serving"})), json!({"status": "matched"}));
    assert_eq!(sandbox.run(&["logs", id]).stdout, "serving\n");
    sandbox.run(&["kill", "--all"]).success();
}

#[cfg_attr(windows, ignore = "cargo's job object forbids --detach")]
#[test]
fn detaching_a_missing_program_fails() {
    let sandbox = Sandbox::new();
    let reason = sandbox.run(&["run", "--detach", "no-such-program"]).exits(2).json()["reason"].to_string();
    assert!(reason.contains("cannot run") && reason.contains("no-such-program"), "{reason}");
}

#[cfg(unix)] // needs a pseudo-terminal
#[test]
fn a_job_in_a_shells_background_is_not_suspended_for_reading_keys() {
    let sandbox = Sandbox::new();
    sandbox.script("server", "stty raw <&1; stty -raw <&1; echo up; read -r line; echo \"got $line\"");
    let mut terminal = Terminal::open(sandbox.program("bash").args(["--norc", "-i"]).env("W", BINARY));
    terminal.keys.write_all(b"$W run ./server &\n").unwrap();
    terminal.shows("up");
    terminal.keys.write_all(b"echo typed-$((1 + 1))\n").unwrap();
    terminal.shows("typed-2");
    assert_has(&wait(&sandbox, "server", json!({"text": "up"})), json!({"ready": [{"state": "running"}]}));
    terminal.keys.write_all(b"echo resumed-$((1 + 1)); fg\n").unwrap();
    terminal.shows("resumed-2");
    terminal.keys.write_all(b"a key\n").unwrap();
    terminal.shows("got a key");
    terminal.child.kill().and_then(|()| terminal.child.wait()).unwrap();
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn each_round_of_a_watcher_has_its_own_verdict_even_for_a_new_shell() {
    let sandbox = Sandbox::new();
    let rounds =
        r"printf 'error A\nerror B\n'; hold 1; echo 'pass 1'; echo 'pass 2'; hold 2; echo 'error C'; hold never";
    let (running, id) = start(&sandbox, rounds);
    let line = r#""$0" wait --job "$1" --new-only --contains pass --fail-text error --timeout "$2"; true"#;
    let next = |timeout| sandbox.program("sh").args(["-c", line, BINARY, &id, timeout]).run().json();
    for (edit, printed, verdict) in [
        ("0", "error B", json!({"failed": [{"line": "error A"}]})),
        ("1", "pass 2", json!({"status": "matched"})),
        ("2", "error C", json!({"failed": [{"line": "error C", "output": "error C"}]})),
    ] {
        sandbox.write(edit, "");
        until_printed(&running, printed);
        assert_has(&next("1m"), verdict);
        assert_has(&next(ONE_LOOK), json!({"status": "timed_out"}));
    }
}

#[test]
fn a_watchers_pass_does_not_count_once_it_is_at_work_again() {
    let sandbox = Sandbox::new();
    let script = "echo Compiling 1; echo pass; echo Compiling 2; hold go; echo 'error in 2'; hold never";
    let (running, id) = start(&sandbox, script);
    until_printed(&running, "Compiling 2");
    let round = condition(&id, json!({"text": "pass", "fail_text": "error", "new_only": true}));
    let note = "it has printed the line, but has begun another round since";
    assert_has(&sandbox.look(round.clone()), json!({"pending": [{"note": note}]}));
    sandbox.write("go", "");
    assert_has(&sandbox.wait(json!({"targets": [round]})), json!({"failed": [{"line": "error in 2"}]}));
}

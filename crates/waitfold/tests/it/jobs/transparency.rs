//! A command behaves under `run` as it does alone.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;

use super::*;

/// A shell line in which `$0` is waitfold.
fn shell(sandbox: &Sandbox, line: &str) -> Run {
    sandbox.program("bash").args(["-c", line, BINARY])
}

#[test]
fn every_byte_passes_through_and_into_the_log() {
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(1));
    let bytes: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(3 << 20).collect();
    shell(&sandbox, r#""$0" run cat | cat > out; "$0" logs cat > log"#).stdin(bytes.clone()).run().success();
    for file in ["out", "log"] {
        assert!(fs::read(sandbox.path(file)).unwrap() == bytes, "{file} differs");
    }
}

#[test]
fn streams_stay_apart_and_keep_their_order_where_they_meet() {
    let sandbox = Sandbox::new();
    let apart = job(&sandbox, "echo out; echo err >&2").run().success();
    assert_eq!((&*apart.stdout, apart.stderr.split_once('\n').unwrap().1), ("out\n", "err\n"));
    let line = r#""$0" run sh -c 'for n in $(seq 500); do echo $n; echo $n >&2; done' 2>&1 | tail -n +2"#;
    assert_eq!(shell(&sandbox, line).run().stdout, (1..=500).map(|n| format!("{n}\n{n}\n")).collect::<String>());
}

#[test]
fn arguments_are_passed_as_they_are() {
    let sandbox = Sandbox::new();
    let run = sandbox.cli(&["run", "sh", "-c", r#"printf '%s|' "$@" > out"#, "sh", "--name", "--json", "--", ""]);
    run.arg(OsStr::from_bytes(b"\xff $x")).run().success();
    assert_eq!(fs::read(sandbox.path("out")).unwrap(), b"--name|--json|--||\xff $x|");
}

#[test]
fn it_ends_as_the_command_does() {
    let sandbox = Sandbox::new();
    job(&sandbox, "exit 7").run().exits(7);
    job(&sandbox, "kill -SEGV $$").run().exits(139);
    assert_eq!(job(&sandbox, "kill -TERM $$").run().signal, Some(SIGTERM));
    sandbox.cli(&["run"]).arg(sandbox.write("plain", "")).run().exits(126);
    sandbox.run(&["run", "no-such-program"]).exits(127);
    assert_has(&wait(&sandbox, "no-such-program", json!({})), json!({"failed": [{"exit_code": 127}]}));
    shell(&sandbox, r#"trap '' CHLD; exec "$0" run sh -c 'exit 7'"#).run().exits(7);
}

#[test]
fn a_signal_is_passed_on_and_a_polite_exit_is_no_success() {
    for signal in [SIGHUP, SIGTERM] {
        let sandbox = Sandbox::new();
        let (running, id) = start(&sandbox, "trap 'echo reloaded' USR1; trap 'exit 0' HUP TERM; echo up; hold never");
        until_printed(&running, "up");
        running.send(libc::SIGUSR1);
        until_printed(&running, "reloaded");
        running.send(signal);
        running.finish().success();
        assert_has(&wait(&sandbox, &id, json!({})), json!({"failed": [{"state": "killed", "exit_code": 0}]}));
    }
}

#[test]
fn a_closed_pipe_ends_the_command() {
    let printed = shell(&Sandbox::new(), r#""$0" run yes | head -n 1; echo ${PIPESTATUS[0]}"#).run().stdout;
    assert_eq!(printed, "y\n141\n");
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs /dev/full")]
#[test]
fn output_that_cannot_be_written_is_a_failure() {
    let finished = shell(&Sandbox::new(), r#""$0" run echo precious > /dev/full"#).run().exits(1);
    assert!(finished.stderr.contains("No space left"), "{finished:?}");
    let finished = shell(&Sandbox::new(), r#""$0" run echo precious >&-"#).run().exits(1);
    assert!(finished.stderr.contains("Bad file descriptor"), "{finished:?}");
}

#[test]
fn a_grandchild_neither_holds_it_up_nor_loses_its_output() {
    let sandbox = Sandbox::new();
    let (mut running, id) = start(&sandbox, "(hold go; echo late) & echo early");
    until("the wrapper has ended", || running.child.try_wait().unwrap().is_some());
    assert_has(&wait(&sandbox, &id, json!({})), json!({"ready": [{"output": "early"}]}));
    sandbox.write("go", "");
    until_printed(&running, "early\nlate\n");
}

#[test]
fn a_terminal_keeps_its_input_its_size_and_ctrl_c() {
    let sandbox = Sandbox::new();
    let script = "[ -t 0 ] && [ -t 1 ] && [ -t 2 ] && stty size <&1; read word; \
                  trap 'stty size <&1' WINCH; echo got $word; hold never";
    let mut terminal = Terminal::open(job(&sandbox, script));
    terminal.shows("24 80\r\n");
    terminal.keys.write_all(b"hello\r").unwrap();
    terminal.shows("hello\r\ngot hello\r\n");
    Terminal::resize(&terminal.keys, 50, 132);
    terminal.shows("50 132\r\n");
    terminal.keys.write_all(b"\x03").unwrap();
    assert_eq!(terminal.child.wait().unwrap().signal(), Some(SIGINT));
    assert_has(&wait(&sandbox, "build", json!({})), json!({"failed": [{"state": "killed", "exit_code": 130}]}));
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs the packet mode of Linux terminals")]
#[test]
fn a_pager_gets_the_modes_and_the_keys_that_it_asks_its_output_for() {
    let sandbox = Sandbox::new();
    let pager = r#"was=$(stty -g <&2); stty -icanon -echo <&2; echo more?; echo key $(head -c 1 <&2)
stty $was <&2; echo name?; read name <&2; echo is $name; read word; echo got $word; hold go"#;
    sandbox.script("pager", &format!("{PRELUDE}{pager}"));
    let line = r#"was=$(stty -g); "$0" run ./pager; [ $was = $(stty -g) ] && read ahead && echo then $ahead"#;
    let mut terminal = Terminal::open(shell(&sandbox, line));
    for (prompt, keys) in [("more?", "q"), ("name?", "ada\r"), ("is ada", "input\r"), ("got input", "typed\r")] {
        terminal.shows(prompt);
        terminal.keys.write_all(keys.as_bytes()).unwrap();
    }
    terminal.shows("more?\r\nkey q\r\nname?\r\nada\r\nis ada\r\ninput\r\ngot input\r\ntyped\r\n");
    sandbox.write("go", "");
    terminal.shows("then typed");
    assert_eq!(sandbox.run(&["logs", "pager"]).stdout, "more?\nkey q\nname?\nis ada\ngot input\n");
}

#[test]
fn a_job_that_outlives_its_terminal_goes_on() {
    let sandbox = Sandbox::new();
    let line = format!(r#"trap '' HUP; exec "$0" run --name build sh -c '{PRELUDE}echo up; hold go; seq 200000'"#);
    let mut terminal = Terminal::open(shell(&sandbox, &line));
    terminal.shows("up");
    drop(terminal.keys);
    sandbox.write("go", "");
    assert_has(&wait(&sandbox, "build", json!({})), json!({"ready": [{"output": "199998\n199999\n200000"}]}));
    assert!(terminal.child.wait().unwrap().success());
}

#[test]
fn a_job_whose_terminal_went_before_it_started_succeeds() {
    let sandbox = Sandbox::new();
    let line = format!(r#"trap '' HUP; {PRELUDE}echo up; hold go; exec "$0" run --name build echo done"#);
    let mut terminal = Terminal::open(shell(&sandbox, &line));
    terminal.shows("up");
    drop(terminal.keys);
    sandbox.write("go", "");
    assert!(terminal.child.wait().unwrap().success());
    assert_has(&wait(&sandbox, "build", json!({})), json!({"ready": [{"output": "done"}]}));
}

#[test]
fn it_runs_the_command_when_the_store_is_unusable() {
    let sandbox = Sandbox::new();
    let garbage = sandbox.write("garbage", "not a database ".repeat(500));
    for db in [garbage.join("below-a-file"), garbage.clone(), "/proc/read-only/db".into()] {
        let finished = job(&sandbox, "echo ran; exit 7").env("WAITFOLD_DB", db).run().exits(7);
        assert!(finished.stdout == "ran\n" && finished.stderr.contains("cannot be waited for"), "{finished:?}");
    }
    assert_eq!(sandbox.read(garbage), "not a database ".repeat(500));
    assert_eq!(fs::read_dir(sandbox.path("garbage.d/jobs")).unwrap().count(), 0);
}

#[test]
fn a_busy_store_loses_neither_the_start_nor_the_end() {
    let sandbox = Sandbox::new();
    sandbox.signal("create", &[]);
    let store = rusqlite::Connection::open(&sandbox.db).unwrap();
    store.execute_batch("BEGIN IMMEDIATE").unwrap();
    let running = job(&sandbox, "echo up; hold go; exit 7").spawn();
    until_printed(&running, "up");
    store.execute_batch("COMMIT").unwrap();
    until("the job is listed", || sandbox.run(&["jobs"]).json()["jobs"][0]["state"] == "running");
    store.execute_batch("BEGIN IMMEDIATE").unwrap();
    sandbox.write("go", "");
    running.finish().exits(7);
    store.execute_batch("COMMIT").unwrap();
    assert_has(&wait(&sandbox, "build", json!({})), json!({"failed": [{"state": "exited", "exit_code": 7}]}));
}

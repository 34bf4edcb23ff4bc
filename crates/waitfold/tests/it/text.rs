//! What a person reads: results, errors and listings as text, and `--quiet`.

use crate::support::*;

fn run_job(sandbox: &Sandbox, name: &str, script: &str) {
    sandbox.run(&["run", "--detach", "--name", name, "--", "sh", "-c", script]).success();
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_result_begins_with_what_happened() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "ready\n");
    sandbox.signal("stop", &[]);
    for (name, script) in [("test", "exit 1"), ("crash", "kill -SEGV $$"), ("good", "true"), ("mute", "true")] {
        run_job(&sandbox, name, script);
    }
    run_job(&sandbox, "shell", "exit 137");
    run_job(&sandbox, "bad", "echo oops");
    run_job(&sandbox, "up", "echo up");
    for (flags, code, headline) in [
        ("--job test", 1, "job test exited 1\n"),
        ("--job crash", 1, "job crash was killed by SIGSEGV (exit code 139)\n"),
        ("--job shell", 1, "job shell exited 137 (SIGKILL)\n"),
        ("--job good", 0, "job good exited 0\n"),
        ("--job mute --contains up", 1, "job mute exited 0 without printing the line\n"),
        ("--job bad --fail-text oops", 1, "job bad printed a line that means failure\n"),
        ("--job up --contains up --exit-code 3", 1, "job up exited 0, but does not meet the condition\n"),
        ("--file absent --missing --label lock", 0, "file lock is gone\n"),
        ("--file log --contains ready --signal stop", 0, "2 of 2 conditions are met\n"),
        ("--signal never --wake-on --signal stop", 3, "interrupted: signal stop was sent as ready\n"),
        ("--signal never --timeout 1ms", 124, "timed out after "),
    ] {
        let shown = sandbox.cli(&["--text", "wait"]).args(words(flags)).run().exits(code).stdout;
        assert!(shown.starts_with(headline), "{flags}: {shown}");
    }
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_tab_in_output_is_shown_as_spaces() {
    let sandbox = Sandbox::new();
    run_job(&sandbox, "go", r"printf 'panic: x\n\t/app/m.go:3\n'; exit 2");
    let shown = sandbox.run(&["--text", "wait", "--job", "go"]).exits(1).stdout;
    assert!(shown.contains("  /app/m.go:3") && !shown.contains(r"\t"), "{shown}");
}

#[test]
fn an_error_names_the_flags_that_were_typed() {
    let sandbox = Sandbox::new();
    for (line, reason) in [
        ("wait --signal a --timeout soon", "--timeout: "),
        ("wait --signal a --quorum 2", "--quorum: must be from 1 to 1"),
        ("wait --signal a --signal a", "--signal a: is the same as --signal a,"),
        ("wait --signal a --new-only --after 3", "--signal a: --new-only: cannot go with --after"),
        (
            "wait --file f --new-only",
            "--file f: --new-only: needs --contains or --regex; for a fresh file use --changed",
        ),
        ("wait --signal a --wake-on --file f --regex (", "--file f: --regex: "),
        ("wait --file f --stall 1s", "--file f: --stall does not apply to it: use one of --label, --contains,"),
        ("wait --job j --changed", "--job j: --changed applies only to --file"),
        ("wait --agent a --state done", "--agent a: --state: "),
        ("wait --http ftp://me:secret@localhost/", "--http: must start with http://"),
        ("setup clade", "HOST: \"clade\" is not known: did you mean claude?"),
        ("--provider codx agents", "--provider: \"codx\" is not known: did you mean codex?"),
        ("wait --timout 1", "unexpected argument '--timout' found tip: a similar argument exists: '--timeout'"),
    ] {
        let result = sandbox.run(&words(line)).exits(2).json();
        assert!(result["reason"].as_str().unwrap().starts_with(reason), "{line}: {result}");
    }
}

#[test]
fn an_error_in_a_json_request_names_fields_and_lists_them_all() {
    let sandbox = Sandbox::new();
    let fresh = sandbox.look(json!({"kind": "file", "path": "f", "new_only": true}));
    assert_refused(&fresh, "targets[0].new_only: needs text or regex; for a fresh file use event changed");
    assert_eq!(sandbox.wait(json!({"jobs": ["a"], "quorum": 2}))["reason"].as_str().unwrap().find("quorum: "), Some(0));
    let unknown = sandbox.look(json!({"kind": "file", "path": "f", "contains": "x"}));
    assert_refused(&unknown, "did you mean text? The fields are path, event, new_only, settle, text, regex, fail_text");
    let unknown = sandbox.look(json!({"kind": "signal", "key": "k", "zzz": 1}));
    assert_refused(&unknown, "use one of key, state, after, new_only, project, label");
}

#[cfg_attr(windows, ignore = "cargo's job object forbids --detach")]
#[test]
fn a_misspelt_job_gets_the_near_name() {
    let sandbox = Sandbox::new();
    run_job(&sandbox, "build", "true");
    let waited = sandbox.run(&["wait", "--job", "biuld", "--timeout", ONE_LOOK]).exits(2).json();
    assert_refused(&waited, "--job biuld: there is no such job: did you mean \"build\"?");
    assert_refused(&sandbox.run(&["logs", "biuld"]).exits(2).json(), "did you mean \"build\"?");
    assert!(!sandbox.run(&["logs", "other"]).exits(2).stdout.contains("did you mean"));
}

#[cfg(unix)] // needs a pseudo-terminal
#[test]
fn a_finished_wait_is_listed_with_what_it_was_for() {
    let sandbox = Sandbox::new();
    let targets = ["a", "b", "c", "d"].map(|key| json!({"kind": "signal", "key": key}));
    let wait = sandbox.block(json!({"targets": targets, "mode": "any"}));
    until("the wait is stored", || sandbox.run(&["waits"]).json()["waits"] != json!([]));
    sandbox.signal("a", &[]);
    wait.finish().success();
    let shown = sandbox.run(&["waits", "--text"]).success().stdout;
    assert!(shown.contains("matched") && shown.contains("signal a, signal b, signal c and 1 more"), "{shown}");
    let mut top = Terminal::open(sandbox.cli(&["top"]));
    top.shows("more");
    top.child.kill().and_then(|()| top.child.wait()).unwrap();
}

#[test]
fn doctor_says_that_it_means_hook_events() {
    let shown = Sandbox::new().run(&["doctor", "codex", "--text"]).exits(1).stdout;
    assert!(shown.contains("\nhook events: none has arrived"), "{shown}");
}

#[cfg_attr(windows, ignore = "its allowlist has no POSIX tools")]
#[test]
fn quiet_leaves_the_exit_code_and_errors() {
    let sandbox = Sandbox::new();
    for (line, code, error) in [
        ("-q signal sent", 0, ""),
        ("wait --signal sent --quiet", 0, ""),
        ("wait -q --signal never --timeout 1ms", 124, ""),
        ("events -q", 0, ""),
        ("wait -q --job absent --timeout 1ms", 2, "there is no such job"),
        ("wait -q --json --signal a --timeout soon", 2, "--timeout"),
        ("wait -q --nonsense", 2, "--nonsense"),
        ("setup -q claude --db ${HOME}/db", 2, "as a variable"),
        ("-q await --timeout 9 -- ls", 0, ""),
    ] {
        let ended = sandbox.run(&words(line)).exits(code);
        assert_eq!(ended.stdout, "", "{line}");
        assert!(ended.stderr.contains(error) && ended.stderr.is_empty() == error.is_empty(), "{line}: {ended:?}");
    }
    assert_eq!(sandbox.run(&words("await --timeout 9 --quiet --emit {RESULT} -- ls")).success().stdout, "SUCCESS\n");
}

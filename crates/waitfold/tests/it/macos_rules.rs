//! The rules that only macOS uses, with real processes on Linux. A debug build follows them under `WAITFOLD_EMULATE`.

#![cfg(all(target_os = "linux", debug_assertions))] // only such a build can emulate macOS

use std::io::Write;
use std::path::Path;

use crate::support::*;

/// `hold FILE` lasts until that file exists or the test has ended. `pid` writes a pid to a file in one step.
const PRELUDE: &str = r#"hold() { until [ -e "$1" ] || [ ! -d "$HOME" ]; do sleep 0.02; done; }
pid() { echo $1 > ~/$2.new; mv ~/$2.new ~/$2; }
"#;
/// Leaves a daemon in a session of its own, whose parent has exited.
const DAEMON: &str = "setsid sh -c '~/sleep 300 & echo $! > ~/daemon' > /dev/null 2>&1";

/// `~/sleep` and `~/sh` stand for programs that did not come with the system, whose environment can be read.
fn mac() -> Sandbox {
    let sandbox = Sandbox::new().with_waitfold_on_path().with_env("WAITFOLD_EMULATE", "macos");
    sandbox.program("cp").args(["/bin/sleep", "/bin/sh"]).arg(&sandbox.home).run().success();
    sandbox
}

fn job(sandbox: &Sandbox, flags: &[&str], script: &str) -> Run {
    sandbox.cli(&["run", "--name", "build"]).args(flags).args(["--", "sh", "-c"]).arg(format!("{PRELUDE}{script}"))
}

fn pid(sandbox: &Sandbox, name: &str) -> u32 {
    until_some(name, || std::fs::read_to_string(sandbox.home.join(name)).ok()?.trim().parse().ok())
}

fn parent_of(pid: u32) -> u32 {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    stat.rsplit_once(") ").unwrap().1.split(' ').nth(1).unwrap().parse().unwrap()
}

#[test]
fn kill_ends_a_daemon_that_could_not_be_adopted_and_spares_another_jobs() {
    let sandbox = mac();
    let other = sandbox.cli(&["run", "--name", "other", "--", "sh", "-c"]);
    let other = other.arg(DAEMON.replace("~/daemon", "~/other"));
    let running = job(&sandbox, &[], &format!("{DAEMON}; pid $$ job; hold never")).spawn();
    let [job, daemon] = ["job", "daemon"].map(|name| pid(&sandbox, name));
    assert_ne!(parent_of(daemon), running.pid(), "the daemon was adopted");
    other.run().success();
    sandbox.run(&["kill", "build"]).success();
    assert_eq!([job, daemon, pid(&sandbox, "other")].map(is_alive), [false, false, true]);
    sandbox.run(&["kill", "other"]).success();
    assert!(!is_alive(pid(&sandbox, "other")));
}

#[test]
fn a_time_limit_ends_a_daemon_too() {
    let sandbox = mac();
    job(&sandbox, &["--timeout", "2s"], &format!("{DAEMON}; hold never")).run();
    assert!(!is_alive(pid(&sandbox, "daemon")));
}

#[test]
fn an_orphan_with_a_hidden_environment_is_known_by_a_detached_jobs_session() {
    let sandbox = mac();
    job(&sandbox, &["--detach"], "(sleep 300 & pid $! orphan); pid $$ job; hold never").run().success();
    let pids = ["job", "orphan"].map(|name| pid(&sandbox, name));
    sandbox.run(&["kill", "build"]).success();
    assert_eq!(pids.map(is_alive), [false; 2]);
}

#[test]
fn a_squad_leaves_no_daemon_whether_it_fails_or_is_cancelled() {
    for (ending, state) in [("exit 7", "failed"), ("hold never", "cancelled")] {
        let sandbox = mac();
        let coder = sandbox.script("../home/coder", &format!("{PRELUDE}{DAEMON}; pid $$ job; {ending}"));
        let config = format!("[squad]\nreview_window = 0\ncoder.command = [{coder:?}]\n");
        sandbox.write("../home/.config/waitfold/config.toml", config);
        sandbox.write("a.txt", "");
        for words in [&["init", "-q"][..], &["add", "."], &["commit", "-qm", "First"]] {
            sandbox.git(words);
        }
        let options = json!({"tasks": [{"name": "a"}]}).to_string();
        let started = sandbox.run(&["squad", "start", "Work", "--options", &options]).json();
        let run = started["run_id"].as_str().unwrap();
        let pids = ["job", "daemon"].map(|name| pid(&sandbox, name));
        if state == "cancelled" {
            sandbox.run(&["squad", "cancel", run]).success();
        }
        assert_eq!(sandbox.run(&["squad", "status", "--wait", run]).json()["state"], state);
        assert_eq!(pids.map(is_alive), [false; 2], "{state}");
    }
}

#[test]
fn the_watchdog_ends_the_job_of_a_killed_wrapper() {
    let sandbox = mac();
    let running = job(&sandbox, &[], "setsid sleep 300 & pid $! child; pid $$ job; echo up; hold never").spawn();
    let pids = ["job", "child"].map(|name| pid(&sandbox, name));
    until("the output is relayed", || running.stdout() == "up\n");
    running.send(libc::SIGKILL);
    until("all have ended", || pids.map(is_alive) == [false; 2]);
}

#[test]
fn a_job_that_is_only_stopped_has_not_ended() {
    let sandbox = mac();
    let running = job(
        &sandbox,
        &[],
        "(until grep -q 'State:.T' /proc/$$/status; do sleep 0.02; done; kill -CONT $$) &
kill -STOP $$; seq 50000; exit 3",
    );
    let finished = running.run().exits(3);
    assert_eq!(finished.stdout.lines().count(), 50_000);
}

#[test]
fn a_signal_is_passed_on_unless_it_may_be_a_key() {
    let sandbox = mac();
    let script = "trap 'echo got INT' INT; trap 'echo got USR1' USR1; echo up; hold go";
    let mut terminal = Terminal::open(job(&sandbox, &[], script));
    terminal.shows("up");
    let wrapper = terminal.child.id().to_string();
    sandbox.program("sh").args(["-c", "kill -INT $0; kill -USR1 $0", &wrapper]).run().success();
    terminal.shows("got USR1");
    assert!(!String::from_utf8_lossy(&terminal.screen).contains("got INT"));
    terminal.keys.write_all(b"\x03").unwrap();
    terminal.shows("got INT");
    sandbox.write("go", "");
    terminal.child.wait().unwrap();

    let script = format!("{PRELUDE}trap 'exit 9' QUIT; echo up; hold never");
    let running = sandbox.program("setsid").args([BINARY, "run", "--", "sh", "-c", &script]).spawn();
    until("the job runs", || running.stdout() == "up\n");
    running.send(libc::SIGQUIT);
    running.finish().exits(9);
}

#[test]
fn a_terminal_that_passes_no_keys_gets_no_pager_and_loses_no_output() {
    let sandbox = mac().with_env("GIT_PAGER", "less");
    let script = "[ -t 1 ] && echo pagers $PAGER $GIT_PAGER; read word; seq 20000; echo got $word";
    let mut terminal = Terminal::open(job(&sandbox, &[], script));
    terminal.shows("pagers cat cat");
    terminal.keys.write_all(b"hello\r").unwrap();
    terminal.shows("20000\r\ngot hello");
    assert!(terminal.child.wait().unwrap().success());
    assert!(sandbox.run(&["logs", "build"]).stdout.ends_with("20000\ngot hello\n"));
    assert_eq!(job(&sandbox, &[], "echo $GIT_PAGER").run().stdout, "less\n");
}

#[test]
fn files_and_the_store_are_polled_with_no_watcher() {
    let sandbox = mac();
    let file = sandbox.cli(&["wait", "--file", "dist/app.js"]).spawn().blocked();
    let signal = sandbox.cli(&["wait", "--signal", "go"]).spawn().blocked();
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", file.pid())).unwrap();
    let mut open = descriptors.filter_map(|entry| entry.ok()?.path().read_link().ok());
    assert!(!open.any(|target| target == Path::new("anon_inode:inotify")));
    sandbox.write("dist/app.js", "");
    sandbox.signal("go", &[]);
    file.finish().success();
    signal.finish().success();
}

#[test]
fn a_host_is_known_behind_a_link_and_by_its_release_name() {
    for (provider, program, link, is_host) in [
        ("claude", "store/2.1.358", Some("claude"), true),
        ("claude", "claude/versions/2.1.358", None, true),
        ("claude", "other/versions/2.1.358", None, false),
        ("codex", "codex-aarch64-apple-darwin", None, true),
        ("codex", "codex-linux-sandbox", None, false),
    ] {
        let sandbox = mac();
        let program = sandbox.path(program);
        sandbox.rename("../home/sh", &program);
        link.iter().for_each(|link| sandbox.link(link, &program));
        let host = sandbox.program(link.map_or(program, |link| sandbox.path(link)));
        let host = host.args(["-c", "waitfold serve --provider $0; :", provider]);
        let pinged = host.stdin(format!("{}\n", json!({"jsonrpc": "2.0", "id": 1, "method": "ping"})));
        pinged.run().success();
        // The server removes its lease when it ends, but not the folder.
        let stored = sandbox.program("find").arg(&sandbox.home).args(["-name", "hosts"]).run().stdout;
        assert_eq!(!stored.is_empty(), is_host, "{provider} {link:?}");
    }
}

/// A Codex with no transcripts, whose agent `worker` has stopped while `command` runs for the agent `owner`.
fn stopped_beside(sandbox: &Sandbox, owner: &str, command: &str) -> Running {
    for (name, payload) in [("start", hooks::start("worker")), ("stop", hooks::stop("worker", "Done"))] {
        sandbox.write(name, with(payload, json!({"session_id": hooks::SESSION, "transcript_path": null})).to_string());
    }
    sandbox.script("command", &format!("{PRELUDE}{command}"));
    sandbox.link("codex", "/bin/sh");
    // A hook that starts within a second of the command would be taken for its sibling.
    let script = format!(
        "{PRELUDE}waitfold hook codex < start; CODEX_THREAD_ID={owner} setsid ./command &
        sleep 1.1; waitfold hook codex < stop; pid $$ host; hold never"
    );
    let host = sandbox.program(sandbox.path("codex")).args(["-c", &script]).spawn();
    pid(sandbox, "host");
    host
}

#[test]
fn a_command_with_a_hidden_environment_may_be_the_agents() {
    let sandbox = mac();
    let _host = stopped_beside(&sandbox, "worker", "hold go");
    let request = json!({"targets": [hooks::agent("codex", "worker")]});
    assert_has(&sandbox.wait(with(request.clone(), json!({"timeout": "4s"}))), json!({"status": "timed_out"}));
    sandbox.write("go", "");
    assert_has(&sandbox.wait(request), json!({"status": "matched"}));
}

#[test]
fn a_descendant_shows_whose_a_hidden_command_is() {
    let sandbox = mac();
    let _host = stopped_beside(&sandbox, "another", r#"~/sh -c 'while [ -d "$HOME" ]; do sleep 0.02; done'; :"#);
    assert_has(&sandbox.wait(json!({"targets": [hooks::agent("codex", "worker")]})), json!({"status": "matched"}));
}

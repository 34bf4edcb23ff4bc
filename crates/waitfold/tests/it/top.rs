//! `waitfold top` on a pseudo-terminal.

use std::io::{Read, Write};

use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::{LocalModes, tcgetattr};

use crate::support::*;

pub struct Top(Terminal);

/// What is on the screen after `output`, which moves the cursor and clears, but never scrolls.
fn screen(output: &str) -> String {
    let (mut cells, mut line, mut column) = (vec![[' '; 200]; 50], 0, 0);
    for piece in output.split("\x1b[") {
        let Some(end) = piece.find(|c: char| c.is_ascii_alphabetic()) else { continue };
        match (&piece[end..=end], piece[..end].split_once(';')) {
            ("H", Some((y, x))) => (line, column) = (y.parse::<usize>().unwrap() - 1, x.parse::<usize>().unwrap() - 1),
            ("J", _) => cells.fill([' '; 200]),
            _ => {}
        }
        for letter in piece[end + 1..].chars() {
            cells[line][column.min(199)] = letter;
            column += 1;
        }
    }
    cells.iter().map(|line| String::from_iter(line).split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

impl Top {
    pub fn open(run: Run) -> Self {
        let mut top = Self(Terminal::open(run));
        top.shows("q quit");
        top
    }

    fn output(&mut self) -> String {
        let _ = self.0.keys.read_to_end(&mut self.0.screen);
        String::from_utf8_lossy(&self.0.screen).into()
    }

    /// Runs of spaces count as one.
    #[track_caller]
    pub fn shows(&mut self, text: &str) {
        until(&format!("top shows {text:?}"), || screen(&self.output()).contains(text));
    }

    #[track_caller]
    pub fn press(&mut self, keys: &str, then_shows: &str) {
        self.0.keys.write_all(keys.as_bytes()).unwrap();
        self.shows(then_shows);
    }
}

impl Drop for Top {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", screen(&self.output()).trim_end());
        }
        let _ = self.0.child.kill();
        let _ = self.0.child.wait();
    }
}

#[test]
fn it_follows_a_store_that_was_not_there_and_opens_reports_and_logs() {
    let sandbox = Sandbox::new();
    let mut top = Top::open(sandbox.cli(&["top"]).env("NO_COLOR", "1"));
    top.shows("Nothing yet");
    assert!(!sandbox.db.parent().unwrap().exists());
    sandbox.hook("claude", hooks::start("a1"));
    top.shows("worker a1 running");
    sandbox.hook("claude", hooks::stop("a1", &format!("{}\n\x1b]0;title\x07the end", "long ".repeat(40))));
    top.shows("worker a1 stopped");
    top.press("j\r", r"\u{1b}]0;title\u{7}the end");

    let mut job = sandbox.cli(&["run", "--name", "build", "cat"]).open_stdin().spawn();
    top.press("q", "build running");
    job.child.stdin.as_mut().unwrap().write_all(b"\x1b[31mfirst\x1b[0m\nsecond\n").unwrap();
    top.shows("s second");
    top.press("G\r", "first\nsecond\n");
    job.send(libc::SIGKILL);
    top.shows("lost");
    Terminal::resize(&top.0.keys, 50, 200);
    // crossterm holds back a key that comes together with a resize, until the next one.
    top.shows(&"─".repeat(100));
    top.press("q", "│ first");
    assert!(!["\x1b]", "\x07", "[38;5;", "[31m"].iter().any(|code| top.output().contains(code)));
}

#[test]
fn it_signals_cancels_and_messages() {
    let sandbox = Sandbox::new();
    let signals = ["code review", "never"].map(|key| json!({"kind": "signal", "key": key}));
    let waiter = sandbox.block(json!({"targets": signals}));
    let mut top = Top::open(sandbox.cli(&["top"]).env("USER", "ann"));
    top.shows("shell □□ 0/2 9m");
    top.press("s'code review'\r", "shell ■□ 1/2");
    top.press("cy", "shell cancelled");
    assert_has(&waiter.result(), json!({"status": "cancelled", "ready": [{"key": "code review"}]}));

    let room = |args: &[&str]| sandbox.cli(&["room"]).args(args).env("WAITFOLD_AGENT", "bob").run().success().json();
    room(&["join"]);
    top.shows("project idle");
    top.press("m\r", "the text is empty");
    top.press("mstop; $(now)\r", "“stop; $(now)”");
    assert_has(&room(&["state"]), json!({"members": [{"agent_id": "bob"}]}));
    let heard = sandbox.wait(json!({"targets": [{"kind": "message", "agent": "bob"}], "timeout": ONE_LOOK}));
    assert!(heard["status"] == "matched" && heard.to_string().contains("human:ann"), "{heard}");
}

#[test]
fn every_way_out_restores_the_terminal() {
    let sandbox = Sandbox::new();
    for (keys, signal, code) in
        [("q", None, 0), ("s\x03", None, 0), ("", Some(Signal::TERM), 143), ("", Some(Signal::HUP), 129)]
    {
        let mut top = Top::open(sandbox.cli(&["top"]));
        let is_cooked =
            |top: &Top| tcgetattr(&top.0.keys).unwrap().local_modes.contains(LocalModes::ICANON | LocalModes::ECHO);
        assert!(!is_cooked(&top));
        top.0.keys.write_all(keys.as_bytes()).unwrap();
        signal.into_iter().for_each(|signal| kill_process(Pid::from_child(&top.0.child), signal).unwrap());
        assert_eq!(until_some("top has ended", || top.0.child.try_wait().unwrap()).code(), Some(code));
        until("the screen is back", || top.output().ends_with("\x1b[?2004l\x1b[?1049l\x1b[?25h"));
        assert!(is_cooked(&top));
    }
}

#[test]
fn it_ends_with_its_terminal_and_refuses_a_pipe() {
    let sandbox = Sandbox::new();
    assert_refused(&sandbox.run(&["top"]).exits(2).json(), "needs a terminal");
    let mut terminal = Terminal::open(sandbox.cli(&["top"]));
    terminal.shows("quit");
    drop(terminal.keys);
    let code = until_some("top has ended", || terminal.child.try_wait().unwrap()).code();
    assert!(matches!(code, Some(2 | 129)), "{code:?}");
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs namespaces")]
#[test]
fn a_store_that_is_read_only_or_broken_is_shown_as_such() {
    if !can_unshare() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.run(&["run", "--name", "greet", "echo", "hello"]).success();
    let read_only = r#"mount --bind "$HOME" "$HOME" && mount -o remount,bind,ro "$HOME""#;
    let mut top = Top::open(sandbox.unshared(read_only, &["top"]));
    top.shows("greet exit 0");
    top.press("sgo\r", "cannot");
    sandbox.run(&["run", "--name", "later", "false"]).exits(1);
    top.shows("later exit 1");

    let garbage = sandbox.write("garbage", "not a database ".repeat(500));
    Top::open(sandbox.cli(&["top"]).env("WAITFOLD_DB", garbage)).shows("database");
}

//! The things that a scenario waits for: files, processes and servers in a temporary folder, and the log in memory.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread;

use jiff::Timestamp;
use serde_json::json;
use waitfold_core::agents::{Dispatch, Ending, Fact, Outcome};
use waitfold_core::jobs::End;
use waitfold_core::scope::Caller;
use waitfold_engine::jobs::run::Wrapper;
use waitfold_engine::rooms::RoomClient;
use waitfold_engine::{agents, jobs, signals};
use waitfold_squad::model::run::Run;
use waitfold_store::lease::Lease;
use waitfold_store::log::memory::MemoryLog;
use waitfold_store::log::{Draft, Subject};
use waitfold_store::store::{BUSY_TIMEOUT, Store};
use waitfold_sys::Env;
use waitfold_sys::clock::Clock;
use waitfold_wait::App;

use crate::clock::SimulatedClock;

pub const SQUAD: &str = "ss-000000000000";

/// Answers with the pull request's head that the file `head` names, and knows no checks.
const FAKE_GH: &str = r#"#!/bin/sh
printf 'HTTP/2.0 200 OK\r\n\r\n'
read -r head < "${0%/*}/../project/head"
case "$5" in
*/pulls/*) printf '{"state": "open", "base": {"ref": "main"}, "head": {"sha": "%040d", "ref": "topic"}}' "$head" ;;
*) echo '{"total_count": 0, "check_runs": []}' ;;
esac
"#;

pub struct World {
    /// Leaked, so that the job's wrapper can borrow it.
    pub app: &'static Arc<App>,
    pub clock: Arc<SimulatedClock>,
    pub log: MemoryLog,
    job: Option<Wrapper<'static>>,
    process: Option<Child>,
    supervisor: Option<Lease>,
    folder: tempfile::TempDir,
}

fn append(path: &Path, text: &str) {
    File::options().create(true).append(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
}

impl World {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let cwd = folder.path().join("project");
        fs::create_dir(&cwd).unwrap();
        let path = format!("{}/bin:/usr/bin:/bin", folder.path().display());
        let env = Env { cwd, vars: [("PATH".into(), path.into())].into(), writable: None };
        let clock = Arc::new(SimulatedClock::new());
        let log = MemoryLog::new(clock.clone());
        let store = Store::with_log(log.clone(), &folder.path().join("side"), clock.clone());
        let app = Box::leak(Box::new(Arc::new(App { env, store, client: Default::default() })));
        Self { app, clock, log, job: None, process: None, supervisor: None, folder }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.app.env.cwd.join(name)
    }

    pub fn append(&self, name: &str, text: &str) {
        append(&self.path(name), text);
    }

    pub fn truncate(&self, name: &str) {
        File::create(self.path(name)).unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    /// Frees the name `log.1`, as logrotate does.
    fn shift_old_logs(&self) {
        for number in (1..5).rev().filter(|number| self.path(&format!("log.{number}")).exists()) {
            self.rename(&format!("log.{number}"), &format!("log.{}", number + 1));
        }
    }

    pub fn rotate_by_renaming(&self) {
        self.shift_old_logs();
        self.rename("log", "log.1");
        self.truncate("log");
    }

    pub fn rotate_by_copying(&self) {
        self.shift_old_logs();
        fs::copy(self.path("log"), self.path("log.1")).unwrap();
        self.truncate("log");
    }

    pub fn signal(&self, key: &str, state: &str) {
        signals::send(self.app, &Default::default(), key.into(), Some(state.into()), Default::default()).unwrap();
    }

    fn hook(&self, session: &str, fact: Fact) {
        let at = self.clock.now();
        let dispatch =
            Dispatch { provider: "claude".into(), session: session.into(), at, host: None, facts: vec![fact] };
        agents::submit(self.app, &dispatch, BUSY_TIMEOUT).unwrap();
    }

    pub fn start_agent(&self, session: &str, id: &str) {
        self.hook(session, Fact::Started { id: id.into(), turn: None });
    }

    pub fn stop_agent(&self, session: &str, id: &str, report: &str) {
        let ending = Ending { is_confirmed: true, ..Ending::new(Outcome::Stopped, self.clock.now(), Some(report)) };
        self.hook(session, Fact::Ended { id: id.into(), ending });
    }

    /// Registers a run of the job `build`. The scenario stands in for its command.
    pub fn start_job(&mut self) {
        let wrapper = Wrapper::new(self.app, &Caller::default(), Some("build".into()), &["make".into()]).unwrap();
        self.job.insert(wrapper).register().unwrap();
    }

    pub fn print(&self, text: &str) {
        append(&jobs::log_path(&self.app.store, &self.job.as_ref().unwrap().job.id).unwrap(), text);
    }

    pub fn end_job(&mut self, exit_code: i32) {
        let job = &mut self.job.as_mut().unwrap().job;
        job.end = Some(End {
            at: self.clock.now(),
            exit_code,
            was_killed: false,
            bytes: 0,
            output: String::new(),
            ..End::default()
        });
        self.app.store.publish(Draft::new(Subject::new(["job", "run", &job.id]), job).unwrap()).unwrap();
    }

    pub fn member(&self, name: &str) -> RoomClient<'static> {
        RoomClient::new(self.app, &Caller::default(), Some(name), None).unwrap()
    }

    pub fn set_squad_state(&mut self, state: &str) {
        let lease = self.supervisor.get_or_insert_with(|| Lease::temporary(&self.app.store).unwrap());
        let now = Timestamp::now();
        let run = json!({
            "id": SQUAD, "checkout": "/", "worktrees": "/", "title": "", "started_at": now, "state": state,
            "since": now, "summary": [], "polling": {}, "lease": lease.name(),
        });
        let run: Run = serde_json::from_value(run).unwrap();
        self.app.store.publish(Draft::new(Subject::new(["squad", "run", SQUAD]), &run).unwrap()).unwrap();
    }

    /// Gives its pid. It ends with its input, so it cannot outlive the world.
    pub fn start_process(&mut self) -> u32 {
        self.process.insert(Command::new("cat").stdin(Stdio::piped()).spawn().unwrap()).id()
    }

    pub fn end_process(&mut self) {
        self.process.take().unwrap().wait().unwrap();
    }

    /// Accepts connections at a unix socket of this name.
    pub fn listen(&self, name: &str) {
        let listener = UnixListener::bind(self.path(name)).unwrap();
        thread::spawn(move || listener.incoming().for_each(drop));
    }

    /// Gives the URL of a server that answers 200 while the file `name` exists, and else 503.
    pub fn serve(&self, name: &str) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let path = self.path(name);
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                let status = if path.exists() { 200 } else { 503 };
                // A call that was cut has hung up.
                _ = stream.write_all(format!("HTTP/1.1 {status} X\r\ncontent-length: 0\r\n\r\n").as_bytes());
            }
        });
        url
    }

    pub fn install_fake_gh(&self) {
        let program = self.folder.path().join("bin/gh");
        fs::create_dir(program.parent().unwrap()).unwrap();
        // Were it written here, another thread's child could inherit it open for writing, and it could not be run.
        let install = ["-c", r#"printf %s "$1" > "$2" && chmod +x "$2""#, "sh", FAKE_GH];
        assert!(Command::new("sh").args(install).arg(program).status().unwrap().success());
    }

    pub fn push_to_pull_request(&self, commit: u32) {
        self.append("next head", &format!("{commit}\n"));
        self.rename("next head", "head");
    }
}

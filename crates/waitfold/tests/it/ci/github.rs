//! A checkout of `github.com/o/app`, and a mock of that repository's API.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::unix::net::UnixListener;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::support::{Reply, Sandbox, Stub, Value, json, skip, until, with};

#[derive(Default)]
struct Api {
    /// By the path below the repository.
    replies: HashMap<String, Reply>,
    interposed: VecDeque<Reply>,
    times: Vec<Instant>,
    quota_used: usize,
}

impl Api {
    fn answer(&mut self, path: &str) -> Reply {
        self.times.push(Instant::now());
        let missing = || match path.strip_prefix("/repos/o/app/commits/") {
            Some(_) => Reply::new(422, r#"{"message": "No commit found for SHA"}"#),
            None => Reply::new(404, r#"{"message": "Not Found"}"#),
        };
        let known = || self.replies.get(path.strip_prefix("/repos/o/app")?).cloned();
        self.interposed.pop_front().or_else(known).unwrap_or_else(missing)
    }
}

pub struct Project {
    pub sandbox: Sandbox,
    api: Arc<Mutex<Api>>,
    stub: Stub,
}

impl Project {
    /// `None` if there is no gh on the `PATH` that the tests were given.
    pub fn new() -> Option<Self> {
        let gh = skip::unless_installed("gh")?;
        let sandbox = Sandbox::new()
            .with_env("PATH", format!("{}:/usr/bin:/bin", gh.parent().unwrap().display()))
            .with_env("GH_TOKEN", "made-up")
            .with_env("GH_TELEMETRY", "false");
        let api = Arc::new(Mutex::new(Api::default()));
        let answering = api.clone();
        let stub = Stub::new(move |request| {
            let mut api = answering.lock().unwrap();
            let reply = api.answer(&request.path).unless_known_to(request);
            api.quota_used += usize::from(reply.status() != 304);
            reply
        });
        let socket = sandbox.root.join("api");
        relay(UnixListener::bind(&socket).unwrap(), stub.address);
        let config = format!("version: \"1\"\nhttp_unix_socket: {}\n", socket.display());
        sandbox.write(sandbox.home.join(".config/gh/config.yml"), config);
        sandbox.git(&["init", "--initial-branch=main"]);
        sandbox.git(&["remote", "add", "origin", "git@github.com:o/app.git"]);
        let project = Self { sandbox, api, stub };
        project.set_json("", json!({}));
        Some(project)
    }

    pub fn commit(&self) -> String {
        self.sandbox.git(&["commit", "--allow-empty", "-m", "work"]);
        self.sandbox.git(&["rev-parse", "HEAD"]).trim().into()
    }

    pub fn set(&self, path: &str, reply: Reply) {
        self.api.lock().unwrap().replies.insert(path.into(), reply);
    }

    pub fn set_json(&self, path: &str, body: Value) {
        self.set(path, json_reply(body));
    }

    /// Of pull request 7.
    pub fn set_head(&self, id: &str) {
        self.set_pull(id, json!({}));
    }

    pub fn set_pull(&self, id: &str, more: Value) {
        let head = json!({"sha": id, "ref": "topic", "repo": {"full_name": "o/App"}});
        self.set_json(
            "/pulls/7",
            with(json!({"state": "open", "mergeable": true, "head": head, "base": {"ref": "main"}}), more),
        );
    }

    pub fn quota_used(&self) -> usize {
        self.api.lock().unwrap().quota_used
    }

    pub fn set_checks(&self, id: &str, runs: &[Value], jobs: &[Value]) {
        let lists = [
            (format!("/actions/runs?head_sha={id}&"), "workflow_runs", runs),
            (format!("/commits/{id}/check-runs?"), "check_runs", jobs),
            (format!("/commits/{id}/status?"), "statuses", &[]),
        ];
        let replies = lists.map(|(path, field, items)| (path + "per_page=100&page=1", page(field, items, items.len())));
        self.api.lock().unwrap().replies.extend(replies);
    }

    /// Answers the next requests with these, and gives the first one's place in `times`.
    pub fn interpose(&self, replies: impl Into<VecDeque<Reply>>) -> usize {
        let mut api = self.api.lock().unwrap();
        api.interposed = replies.into();
        api.times.len()
    }

    /// When each request came.
    pub fn times(&self) -> Vec<Instant> {
        self.api.lock().unwrap().times.clone()
    }

    /// Counts the first request of each look.
    pub fn looks(&self) -> usize {
        let is_first = |path: &str| path.contains("?head_sha=") || path.contains("/pulls/");
        self.stub.requests().iter().filter(|request| is_first(&request.path)).count()
    }

    pub fn until_looks(&self, more: usize) {
        let enough = self.looks() + more;
        until("GitHub has been asked again", || self.looks() >= enough);
    }

    /// The result of a wait that is cancelled after a whole look.
    pub fn interrupt(&self, request: Value) -> Value {
        let waiter = self.sandbox.block(request);
        self.until_looks(4);
        waiter.cancel()
    }

    pub fn pending_card(&self, request: Value) -> Value {
        self.interrupt(request)["pending"][0].take()
    }
}

fn relay(listener: UnixListener, to: SocketAddr) {
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (client, server) = (Arc::new(client), Arc::new(TcpStream::connect(to).unwrap()));
            let (asking, asked) = (client.clone(), server.clone());
            std::thread::spawn(move || (io::copy(&mut &*asking, &mut &*asked), asked.shutdown(Shutdown::Write)));
            std::thread::spawn(move || (io::copy(&mut &*server, &mut &*client), client.shutdown(Shutdown::Write)));
        }
    });
}

fn json_reply(body: Value) -> Reply {
    Reply::new(200, body.to_string()).header("Content-Type", "application/json; charset=utf-8")
}

pub fn page(field: &str, items: &[Value], total: usize) -> Reply {
    json_reply(json!({"total_count": total, field: items}))
}

/// `word` is a conclusion, or `queued`.
pub fn job(commit: &str, id: u64, name: &str, word: &str) -> Value {
    let state =
        if word == "queued" { json!({"status": word}) } else { json!({"status": "completed", "conclusion": word}) };
    with(json!({"id": id, "name": name, "head_sha": commit, "check_suite": {"id": 9}}), state)
}

pub fn run(commit: &str, word: &str) -> Value {
    with(
        job(commit, 1, "CI", word),
        json!({"workflow_id": 1, "event": "push", "head_branch": "main", "check_suite_id": 9}),
    )
}

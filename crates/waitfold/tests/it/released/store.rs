//! Unpacks a released store on the made-up machine that it was written on, a minute after it was written.

use std::fs;
use std::ops::Deref;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};

use super::streams;
use crate::support::*;

const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released");
/// Where `tests/released/enter` puts the made-up machine's files.
const ROOT: &str = "/var/opt";
/// The store's folder on a machine is named after the server's address.
const PORT: u16 = 4222;
const INSIDE: &str = "WAITFOLD_TEST_INSIDE";

pub struct Store {
    pub sandbox: Sandbox,
    /// Ids and counts, from `notes.json`.
    pub notes: Value,
    pub server: Option<Server>,
    _clock: Clock,
}

impl Deref for Store {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Store {
    /// Runs the test called `test` again on the made-up machine. Only that run gets a store.
    pub fn open(test: &str, fixture: &str) -> Option<Self> {
        let clock = Clock::stopped()?;
        if std::env::var_os(INSIDE).is_none() {
            run_inside(test, fixture);
            return None;
        }
        let fixture = Path::new(RELEASED).join(fixture);
        let mut sandbox = Sandbox::new();
        // Writing into the logs that are there keeps their inode numbers.
        sandbox
            .program("tar")
            .args(["--overwrite", "-C", ROOT, "-xzf"])
            .arg(fixture.join("files.tar.gz"))
            .run()
            .success();
        let notes: Value = sandbox.read(fixture.join("notes.json")).parse().unwrap();
        let written_at: Timestamp = notes["written_at"].as_str().unwrap().parse().unwrap();
        clock.run_from(written_at + SignedDuration::from_mins(1));
        sandbox.env.extend(clock.variables().map(|(name, value)| (name.into(), value.into())));
        sandbox.project = Path::new(ROOT).join("project");
        sandbox = sandbox.with_env("HOME", Path::new(ROOT).join("home"));

        let mut server = None;
        if let Ok(dump) = fs::read_to_string(Path::new(ROOT).join("streams.jsonl")) {
            let server = server.insert(Server::start("").unwrap());
            server.port = PORT;
            server.restart();
            streams::restore(PORT, &dump);
            sandbox = sandbox.with_env("WAITFOLD_DB", server.address());
        }
        Some(Self { sandbox, notes, server, _clock: clock })
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub fn ask(&self, args: &[&str]) -> Value {
        self.run(args).success().json()
    }

    /// The same, for a command that prints one object to a line.
    #[track_caller]
    pub fn lines(&self, args: &[&str]) -> Value {
        self.run(args).success().stdout.lines().map(|line| line.parse::<Value>().unwrap()).collect()
    }
}

fn run_inside(test: &str, fixture: &str) {
    let lacks_server = fixture.ends_with("nats") && skip::unless_installed("nats-server").is_none();
    if lacks_server || !can_unshare() || ["ip", "hostname"].iter().any(|it| skip::unless_installed(it).is_none()) {
        return;
    }
    let sandbox = Sandbox::new();
    let mut enter = sandbox.program("sh").arg(Path::new(RELEASED).join("enter")).arg("second-boot").env(INSIDE, "1");
    enter.command.envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "WAITFOLD_NO_SKIPS"));
    let ran = enter.arg(std::env::current_exe().unwrap()).args(["--exact", test]).run();
    assert!(ran.code == Some(0) && ran.stdout.contains(" 1 passed"), "{}{}", ran.stdout, ran.stderr);
    if let Some((_, reason)) = ran.stderr.trim().split_once(&format!("SKIPPED {test}: ")) {
        skip::because(reason);
    }
}

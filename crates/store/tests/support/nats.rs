//! A NATS server of one test's own, on loopback.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::skip;

pub struct Server {
    pub port: u16,
    host: String,
    program: PathBuf,
    folder: tempfile::TempDir,
    process: Option<Child>,
}

impl Server {
    /// With `config` added to its own. Nothing, after saying so, if there is no server to run.
    pub fn start(config: &str) -> Option<Self> {
        Self::start_on("127.0.0.1", config)
    }

    pub fn start_on(host: &str, config: &str) -> Option<Self> {
        let program = skip::unless_installed("nats-server")?;
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("config"), config).unwrap();
        let mut server = Self { port: 0, host: host.into(), program, folder, process: None };
        server.restart();
        Some(server)
    }

    pub fn address(&self) -> String {
        format!("nats://{}:{}", self.host, self.port)
    }

    pub fn kill(&mut self) {
        let _ = self.process.take().map(|mut process| process.kill().and_then(|()| process.wait()));
    }

    /// On the same port, with what it has stored.
    pub fn restart(&mut self) {
        self.kill();
        let port = if self.port == 0 { "-1".into() } else { self.port.to_string() };
        let log = self.folder.path().join("log");
        let mut command = Command::new(&self.program);
        command.args(["-js", "-sd", ".", "-c", "config", "-a", &self.host, "-p", &port]).current_dir(&self.folder);
        self.process = Some(command.stdin(Stdio::null()).stderr(std::fs::File::create(&log).unwrap()).spawn().unwrap());
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let said = std::fs::read_to_string(&log).unwrap();
            let listening = said.split_once(&format!("client connections on {}:", self.host));
            if let Some((_, rest)) = listening.filter(|_| said.contains("is ready")) {
                break self.port = rest.lines().next().unwrap().parse().unwrap();
            }
            assert!(Instant::now() < deadline, "nats-server did not start: {said}");
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

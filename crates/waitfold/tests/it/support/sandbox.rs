//! A home, a project, a temporary folder and a store of one test's own.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Finished, Handshake, Mcp, ONE_LOOK, Run, Running, Value, json, with};

pub const BINARY: &str = env!("CARGO_BIN_EXE_waitfold");

/// Relative paths are taken from `project`, which is also where commands run.
pub struct Sandbox {
    /// Holds the others. What lies directly in it is outside both the project and `TMPDIR`.
    pub root: PathBuf,
    pub home: PathBuf,
    pub project: PathBuf,
    pub tmp: PathBuf,
    /// The default store, which does not exist at first.
    pub db: PathBuf,
    /// The whole environment of each command.
    pub env: Vec<(OsString, OsString)>,
    _folder: tempfile::TempDir,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("waitfold-test-").tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let [home, project, tmp] = ["home", "project", "tmp"].map(|name| root.join(name));
        [&home, &project, &tmp].into_iter().for_each(|path| fs::create_dir(path).unwrap());
        let db = home.join(".local/state/waitfold/events.sqlite3");
        let env = [("HOME", home.as_os_str()), ("TMPDIR", tmp.as_os_str()), ("PATH", "/usr/bin:/bin".as_ref())];
        let env = env.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Self { root, home, project, tmp, db, env, _folder: folder }
    }

    pub fn with_env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    pub fn with_waitfold_on_path(self) -> Self {
        self.with_env("PATH", format!("{}:/usr/bin:/bin", Path::new(BINARY).parent().unwrap().display()))
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.project.join(path)
    }

    /// The full path, with the folders above it made.
    fn place(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.place(path);
        fs::write(&path, bytes).unwrap();
        path
    }

    pub fn append(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let mut file = fs::File::options().create(true).append(true).open(self.place(path)).unwrap();
        file.write_all(bytes.as_ref()).unwrap();
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn rename(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) {
        fs::rename(self.path(from), self.place(to)).unwrap();
    }

    /// Makes `link` lead to `target`, in one step even if it exists.
    pub fn link(&self, link: impl AsRef<Path>, target: impl AsRef<Path>) {
        let staged = self.root.join("staged-link");
        std::os::unix::fs::symlink(target, &staged).unwrap();
        self.rename(staged, link);
    }

    /// An executable shell script. Another process writes it: a file that this one had open for writing could be
    /// inherited by another test's fork, and would then refuse to run.
    pub fn script(&self, path: impl AsRef<Path>, body: &str) -> PathBuf {
        let path = self.place(path);
        self.program("tee").arg(&path).stdin(format!("#!/bin/sh\n{body}\n")).run().success();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Any program, with the sandbox's environment and folder.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Run {
        let mut command = Command::new(program);
        command.env_clear().envs(self.env.iter().cloned()).current_dir(&self.project);
        Run::new(command)
    }

    pub fn git(&self, args: &[&str]) -> String {
        let identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"];
        // Else a commit leaves a process behind, whose lock comes and goes in `.git`.
        let git = self.program("git").args(["-c", "maintenance.auto=false"]);
        git.env("GIT_CONFIG_NOSYSTEM", "1").args(identity).args(args).run().success().stdout
    }

    /// `waitfold ARGS`, not yet started.
    pub fn cli(&self, args: &[&str]) -> Run {
        self.program(BINARY).args(args)
    }

    /// `waitfold ARGS` in user and mount namespaces of its own, after the shell has run `prepare` there.
    pub fn unshared(&self, prepare: &str, args: &[&str]) -> Run {
        let script = format!("{prepare} && exec \"$@\"");
        self.program("unshare").args(["-Urm", "sh", "-c", &script, "sh", BINARY]).args(args)
    }

    /// Runs `waitfold ARGS` to its end.
    pub fn run(&self, args: &[&str]) -> Finished {
        self.cli(args).run()
    }

    /// `waitfold wait` on a JSON request, not yet started.
    pub fn waiter(&self, request: Value) -> Run {
        self.cli(&["wait"]).stdin(request.to_string())
    }

    pub fn wait(&self, request: Value) -> Value {
        self.waiter(request).run().json()
    }

    /// Starts a wait, and returns once it has taken its first look and gone to sleep.
    #[track_caller]
    pub fn block(&self, request: Value) -> Running {
        self.waiter(request).spawn().blocked()
    }

    /// The result of one look at a local condition.
    pub fn look(&self, condition: Value) -> Value {
        self.wait(json!({"targets": [condition], "timeout": ONE_LOOK}))
    }

    /// Lets a wait time out after many times what one try of its probe takes, and expects `error` on its card.
    #[track_caller]
    pub fn assert_timeout_shows(&self, request: Value, error: &str) {
        let result = self.waiter(with(request, json!({"timeout": "5s"}))).run().exits(124).json();
        assert!(result["pending"][0]["error"].as_str().is_some_and(|shown| shown.starts_with(error)), "{result}");
    }

    /// Sends a signal, and gives its cursor.
    pub fn signal(&self, key: &str, flags: &[&str]) -> u64 {
        self.cli(&["signal"]).args(flags).args(["--", key]).run().success().json()["seq"].as_u64().unwrap()
    }

    /// Runs a host's hook, and gives its reply. The session is `s` unless the payload says otherwise.
    #[track_caller]
    pub fn hook(&self, host: &str, payload: Value) -> Value {
        let payload = with(json!({"session_id": super::hooks::SESSION}), payload);
        self.cli(&["hook", host]).stdin(payload.to_string()).run().success().json()
    }

    /// An MCP server with default settings, after the `initialize` handshake.
    pub fn mcp(&self) -> Mcp {
        Mcp::start(self.cli(&["serve"]), Handshake::Initialize, json!({}))
    }

    /// Whether any file in the store's folder holds `text`.
    pub fn store_holds(&self, text: &str) -> bool {
        self.program("grep").args(["-rqsF", "-e", text]).arg(self.db.parent().unwrap()).run().code == Some(0)
    }
}

//! A home, a project, a temporary folder and a store of one test's own.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use waitfold_sys::platform::canonical_spelling;

use super::{Finished, Handshake, Mcp, ONE_LOOK, Run, Running, Value, json, system, with};

pub const BINARY: &str = env!("CARGO_BIN_EXE_waitfold");
/// The file in a sandbox's root where a stand-in leaves a command that it does not know.
pub(super) const NOT_UNDERSTOOD: &str = "not-understood";

/// [`BINARY`] as the system spells it, which differs if it was built on another system.
pub fn binary() -> PathBuf {
    std::path::absolute(BINARY).unwrap()
}

/// With no link in it, and on Windows without the `\\?\` that the standard library puts first.
pub fn real_path(path: &Path) -> PathBuf {
    canonical_spelling(path).unwrap_or_else(|| path.canonicalize().unwrap())
}

/// A `PATH` that has `first` before the usual folders.
fn search_path(first: Option<&Path>) -> OsString {
    std::env::join_paths(first.map(PathBuf::from).into_iter().chain(system::program_folders())).unwrap()
}

fn holds(path: &Path, text: &str) -> bool {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().any(|entry| holds(&entry.path(), text)),
        Err(_) => path.is_file() && fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text)),
    }
}

struct Folder(tempfile::TempDir);

impl Drop for Folder {
    fn drop(&mut self) {
        if let Ok(command) = fs::read_to_string(self.0.path().join(NOT_UNDERSTOOD)) {
            eprintln!("no stand-in understands: {command}");
            assert!(std::thread::panicking(), "this test needs a POSIX shell or its tools");
        }
    }
}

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
    _folder: Folder,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    pub fn new() -> Self {
        // The name is short, since macOS has a long `TMPDIR` and a socket's path has only 104 bytes.
        let folder = tempfile::Builder::new().prefix("wf-test-").tempdir().unwrap();
        let root = real_path(folder.path());
        let [home, project, tmp] = ["home", "project", "tmp"].map(|name| root.join(name));
        [&home, &project, &tmp].into_iter().for_each(|path| fs::create_dir(path).unwrap());
        let db = home.join(PathBuf::from_iter([".local", "state", "waitfold", "events.sqlite3"]));
        let mut env = system::variables(&home, &tmp);
        env.push(("PATH".into(), search_path(None)));
        Self { root, home, project, tmp, db, env, _folder: Folder(folder) }
    }

    pub fn with_env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    pub fn with_waitfold_on_path(self) -> Self {
        self.with_env("PATH", search_path(binary().parent()))
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.project.join(path);
        match path.to_str() {
            Some(text) => text.replace('/', std::path::MAIN_SEPARATOR_STR).into(),
            None => path,
        }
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
        let is_to_folder = self.path(&link).with_file_name("").join(&target).is_dir();
        system::link(target.as_ref(), &staged, is_to_folder);
        self.rename(staged, link);
    }

    /// An executable shell script. Another process writes it: a file that this one had open for writing could be
    /// inherited by another test's fork, and would then refuse to run.
    pub fn script(&self, path: impl AsRef<Path>, body: &str) -> PathBuf {
        let path = self.place(path);
        self.program("tee").arg(&path).stdin(format!("#!/bin/sh\n{body}\n")).run().success();
        system::set_mode(&path, 0o755);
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
        self.program(binary()).args(args)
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
        holds(self.db.parent().unwrap(), text)
    }
}

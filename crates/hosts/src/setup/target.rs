//! What is being installed, and where.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use waitfold_core::{Result, Span, limits};
use waitfold_sys::{Env, paths, platform};

use super::Setup;

pub const DEFAULT_MAX_WAIT: Span = Span::seconds(86_400);
/// How much longer than the longest wait a host lets a call take.
const MARGIN_SECONDS: u64 = 30;
/// Node's timers fire at once when given more than 2^31-1 ms.
const LONGEST_NODE_TIMER_SECONDS: u64 = i32::MAX as u64 / 1000;
/// The suffixes of the store's file and of the files beside it.
const STORE_FILES: [&str; 5] = ["", "-wal", "-shm", "-journal", ".d"];

#[derive(Clone)]
pub struct Target {
    /// The set-ups of every host, since a sandbox must be kept out of all their folders.
    pub setups: Vec<&'static dyn Setup>,
    pub env: Env,
    /// `None` for the user's own config.
    pub project: Option<PathBuf>,
    pub binary: String,
    /// An absolute path, or a server's address.
    pub store: String,
    pub max_wait: Span,
    /// Unset to leave the edit guard as it is.
    pub guards_edits: Option<bool>,
    /// Unset to hold polls unless an earlier set-up declined that.
    pub holds: Option<bool>,
    /// Whether the waiting tools may run without a question. Unset to leave that as it is.
    pub approves: Option<bool>,
}

impl Target {
    /// The project, or the user's home.
    pub fn root(&self) -> Result<PathBuf> {
        self.project.clone().map_or_else(|| self.env.home(), Ok)
    }

    /// `name` in the project. For the user, what `variable` names, else `name` in their home.
    pub fn folder(&self, variable: &str, name: &str) -> Result<PathBuf> {
        self.env.path(variable).filter(|_| self.project.is_none()).map_or_else(|| Ok(self.root()?.join(name)), Ok)
    }

    pub fn for_user(&self) -> Self {
        Self { project: None, ..self.clone() }
    }

    /// The limit for one call, in a host that lets us choose it.
    pub fn call_seconds(&self) -> u64 {
        self.max_wait.duration().as_secs_f64().ceil() as u64 + MARGIN_SECONDS
    }

    /// As `call_seconds`, for a host that runs on Node.
    pub fn node_call_seconds(&self) -> u64 {
        self.call_seconds().min(LONGEST_NODE_TIMER_SECONDS)
    }

    /// What follows the binary in the MCP server's command.
    pub fn serve_args(&self, host: &str, call_seconds: u64) -> Vec<String> {
        let limit = format!("{}s", call_seconds.min(limits::WAIT_DAYS * 86_400));
        ["--db", &self.store, "--provider", host, "serve", "--call-limit", &limit].map(Into::into).into()
    }

    /// What follows the binary in a hook's command.
    pub fn hook_args(&self, host: &str) -> Vec<String> {
        ["--db", &self.store, "hook", host].map(Into::into).into()
    }

    /// The variables that the server needs, since hosts do not pass theirs on. This one locates the user's permissions.
    pub fn server_env(&self) -> Option<Value> {
        let folder = self.env.var("XDG_CONFIG_HOME").filter(|folder| Path::new(folder).is_absolute())?;
        Some(json!({"XDG_CONFIG_HOME": folder}))
    }

    pub fn store_folder(&self) -> Option<PathBuf> {
        folder_of(&self.store)
    }

    /// The store's folder, if an agent that can write there can change nothing but the store.
    pub fn dedicated_folder(&self) -> Option<String> {
        let folder = self.store_folder()?;
        let name = Path::new(&self.store).file_name()?.to_str()?;
        let is_of_store = |found: &str| found.strip_prefix(name).is_some_and(|ending| STORE_FILES.contains(&ending));
        let holds_more = match folder.read_dir() {
            Ok(mut entries) => {
                entries.any(|entry| !entry.is_ok_and(|entry| entry.file_name().to_str().is_some_and(is_of_store)))
            }
            Err(cause) => cause.kind() != std::io::ErrorKind::NotFound,
        };
        let is_refused = holds_more || self.guarded().any(|guarded| paths::real(&guarded).starts_with(&folder));
        // A sandbox may read these characters as a pattern, which would open other folders.
        folder.to_str().filter(|folder| !is_refused && !folder.contains(['*', '?', '['])).map(Into::into)
    }

    /// Places that must stay out of a sandbox's reach, even while they are empty.
    fn guarded(&self) -> impl Iterator<Item = PathBuf> {
        let env = &self.env;
        let of_hosts = [self.clone(), self.for_user()].into_iter().flat_map(|target| {
            self.setups.iter().flat_map(move |setup| [setup.folder(&target).ok(), setup.skills(&target).ok()])
        });
        [env.home().ok(), self.project.clone(), Some(env.cwd.clone()), env.config_file().ok()]
            .into_iter()
            .chain(of_hosts)
            .flatten()
            .chain(platform::temporary_folders(env))
            .chain(platform::PUBLIC_FOLDERS.iter().map(Into::into))
            .chain(std::env::split_paths(env.var("PATH").unwrap_or_default()))
    }
}

fn folder_of(store: &str) -> Option<PathBuf> {
    Path::new(store).parent().filter(|folder| folder.is_absolute()).map(paths::real)
}

/// The MCP server's command, as a config has it now.
#[derive(Clone, Debug)]
pub struct Launch(pub Vec<String>);

impl Launch {
    /// From an entry's `command`, which is a program or a whole command, and its `args`.
    pub fn of(entry: &Value) -> Option<Self> {
        let words = super::parts::words(entry);
        words.iter().any(|word| word == "serve").then_some(Self(words))
    }

    pub fn binary(&self) -> &str {
        self.0.first().map_or("", String::as_str)
    }

    fn option(&self, flag: &str) -> Option<&str> {
        self.0.iter().skip_while(|word| *word != flag).nth(1).map(String::as_str)
    }

    /// Whether `setup` wrote this command, rather than a person.
    pub fn is_from_setup(&self) -> bool {
        self.store().is_some() && self.option("--call-limit").is_some()
    }

    pub fn store(&self) -> Option<&str> {
        self.option("--db")
    }

    pub fn store_folder(&self) -> Option<PathBuf> {
        folder_of(self.store()?)
    }

    pub fn max_wait(&self) -> Option<Span> {
        let limit = self.option("--call-limit")?.parse::<Span>().ok()?;
        Span::from_seconds(limit.duration().as_secs().saturating_sub(MARGIN_SECONDS) as f64).ok()
    }
}

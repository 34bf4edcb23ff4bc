//! Observes and acts: the event log, the watchers, the hosts and the operating system. Never prints.

pub mod agents;
pub mod allowlist;
pub mod config;
pub mod courier;
mod detached;
pub mod doctor;
pub mod env;
pub mod events;
mod file_events;
pub mod files;
pub mod gate;
mod heartbeat;
pub mod hosts;
pub mod jobs;
pub mod lease;
mod live;
pub mod log;
pub mod panics;
pub mod paths;
pub mod platform;
pub mod programs;
pub mod retention;
pub mod rooms;
pub mod setup;
pub mod signals;
pub mod squad;
pub mod store;
pub mod wait;
pub mod waits;
pub mod watch;

use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use waitfold_core::Result;
use waitfold_core::error::Context;
use waitfold_core::scope::{Caller, Scope};

pub use self::env::Env;
pub use self::store::Store;

/// What every command and tool works with. Making one touches nothing.
pub struct Engine {
    pub env: Env,
    pub store: Store,
    /// The process that started us, if we are its MCP server.
    pub client: OnceLock<platform::process::Process>,
}

impl Engine {
    pub fn new(env: Env, db: Option<&Path>) -> Self {
        Self { store: Store::locate(&env, db), env, client: OnceLock::new() }
    }

    /// Runs this program again, on the same store.
    pub fn own_command(&self) -> Result<Command> {
        let mut command = Command::new(platform::process::own_program().context(|| "cannot find our own program")?);
        command.arg("--db").arg(self.store.log()?.location());
        if let Some(places) = &self.env.writable {
            command.env(env::WRITABLE_VARIABLE, serde_json::to_string(places).context(|| "cannot name the project")?);
        }
        // Anyone can read a process's arguments.
        command.envs(self.store.shared().and_then(log::Shared::login).map(|login| (log::nats::LOGIN_VARIABLE, login)));
        Ok(command)
    }

    pub fn scope(&self, caller: Caller) -> Scope {
        Scope {
            cwd: self.env.cwd.clone(),
            home: self.env.home().ok(),
            repository: paths::repository(&self.env.cwd).map(|repository| repository.shared),
            github_host: self.env.var("GH_HOST").map(Into::into),
            providers: hosts::names(),
            caller,
        }
    }
}

/// Our locks guard plain collections, which a panic elsewhere leaves usable.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Without the characters that look alike.
pub(crate) const ALPHABET: &[u8] = b"abcdefghjkmnpqrstuvwxyz23456789";

/// A random id of `length` characters that is safe in a subject, a file name and a shell.
pub fn random_id(length: usize) -> String {
    // Seeded from the system through the hasher: the clock alone could repeat across machines.
    let seed = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id());
    let mut random = fastrand::Rng::with_seed(seed);
    (0..length).map(|_| char::from(ALPHABET[random.usize(..ALPHABET.len())])).collect()
}

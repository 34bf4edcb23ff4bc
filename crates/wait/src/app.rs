//! What every command and tool works with.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::OnceLock;

use waitfold_core::Result;
use waitfold_core::scope::{Caller, Scope};
use waitfold_store::{Store, maintenance};
use waitfold_sys::platform::process::Process;
use waitfold_sys::{Env, paths};

/// Making one touches nothing.
pub struct App {
    pub env: Env,
    pub store: Store,
    /// The process that started us, if we are its MCP server.
    pub client: OnceLock<Process>,
}

impl App {
    pub fn new(env: Env, db: Option<&Path>) -> Self {
        Self { store: Store::locate(&env, db), env, client: OnceLock::new() }
    }

    /// Runs this program again, on the same store.
    pub fn helper_command(&self) -> Result<Command> {
        self.store.helper_command(&self.env)
    }

    /// Call it once the caller has its reply.
    pub fn start_maintenance_if_due(&self) {
        maintenance::start_if_due(&self.store, &self.env);
    }

    /// The same app, working in `folder`.
    pub fn in_folder(self: &Arc<Self>, folder: Option<&Path>) -> Arc<Self> {
        let Some(folder) = folder.filter(|folder| *folder != self.env.cwd) else { return self.clone() };
        let env = Env { cwd: paths::real(&self.env.cwd.join(folder)), ..self.env.clone() };
        Arc::new(Self { env, store: self.store.clone(), client: self.client.clone() })
    }

    pub fn scope(&self, caller: Caller) -> Scope {
        Scope {
            cwd: self.env.cwd.clone(),
            home: self.env.home().ok(),
            repository: paths::repository(&self.env.cwd).map(|repository| repository.shared),
            github_host: self.env.var("GH_HOST").map(Into::into),
            providers: Vec::new(),
            caller,
        }
    }
}

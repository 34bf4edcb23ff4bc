//! The caller's surroundings. The binary reads them once and passes them in.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use waitfold_core::policy::Places;
use waitfold_core::{Error, Result};

use crate::platform;

/// Tells a helper process of the MCP server what [`Env::writable`] is.
pub const WRITABLE_VARIABLE: &str = "WAITFOLD_WRITABLE";

#[derive(Clone, Debug, Default)]
pub struct Env {
    pub vars: HashMap<OsString, OsString>,
    pub cwd: PathBuf,
    /// Set where we act outside the sandbox of an agent, which can write these folders.
    pub writable: Option<Places>,
}

impl Env {
    pub fn config_file(&self) -> Result<PathBuf> {
        Ok(self.xdg("XDG_CONFIG_HOME", ".config")?.join("waitfold/config.toml"))
    }

    pub fn default_store(&self) -> Result<PathBuf> {
        Ok(self.xdg("XDG_STATE_HOME", ".local/state")?.join("waitfold/events.sqlite3"))
    }

    /// The surroundings of this process.
    pub fn current() -> Self {
        // A folder that is gone is an error only for a request with a relative path.
        let cwd = std::env::current_dir().unwrap_or_default();
        let cwd = platform::canonical_spelling(&cwd).unwrap_or(cwd);
        let mut env = Self { vars: std::env::vars_os().collect(), cwd, writable: None };
        env.writable = env.var(WRITABLE_VARIABLE).and_then(|places| serde_json::from_str(places).ok());
        env
    }

    /// Refuses a variable of ours that cannot be read. To ignore it would mean using another store, or another name.
    pub fn check(&self) -> Result<()> {
        let is_ours =
            |name: &str| name.starts_with("WAITFOLD_") || ["XDG_STATE_HOME", "XDG_CONFIG_HOME"].contains(&name);
        let unreadable = self.vars.iter().filter(|(_, value)| value.to_str().is_none());
        match unreadable.filter_map(|(name, _)| name.to_str()).filter(|name| is_ours(name)).min() {
            Some(name) => Err(Error::at(name, "is not valid UTF-8")),
            None => Ok(()),
        }
    }

    /// An empty variable counts as unset.
    pub fn var(&self, name: &str) -> Option<&str> {
        let in_any_case = || self.vars.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value);
        let value = if platform::VARIABLES_IGNORE_CASE { in_any_case() } else { self.vars.get(OsStr::new(name)) };
        value?.to_str().filter(|value| !value.is_empty())
    }

    /// The path that a variable names, made absolute.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.var(name).map(|value| self.cwd.join(value))
    }

    /// A path that the user gave, which may start with `~`.
    pub fn absolute(&self, path: &Path) -> Result<PathBuf> {
        path.strip_prefix("~").map_or(Ok(self.cwd.join(path)), |in_home| Ok(self.home()?.join(in_home)))
    }

    pub fn home(&self) -> Result<PathBuf> {
        let home = [platform::HOME_VARIABLE, "HOME", "USERPROFILE"].into_iter().find_map(|name| self.path(name));
        home.ok_or_else(|| Error::new(format_args!("{} is not set", platform::HOME_VARIABLE)))
    }

    /// An XDG base folder. The specification says to ignore a relative one.
    pub fn xdg(&self, variable: &str, under_home: &str) -> Result<PathBuf> {
        match self.var(variable).map(Path::new).filter(|path| path.is_absolute()) {
            Some(path) => Ok(path.into()),
            None => Ok(self.home()?.join(under_home)),
        }
    }
}

//! The caller's surroundings. The binary reads them once and passes them in.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use waitfold_core::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct Env {
    pub vars: HashMap<OsString, OsString>,
    pub cwd: PathBuf,
}

impl Env {
    /// An empty variable counts as unset.
    pub fn var(&self, name: &str) -> Option<&str> {
        self.vars.get(std::ffi::OsStr::new(name))?.to_str().filter(|value| !value.is_empty())
    }

    /// The path that a variable names, made absolute.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.var(name).map(|value| self.cwd.join(value))
    }

    pub fn home(&self) -> Result<PathBuf> {
        self.path("HOME").or_else(|| self.path("USERPROFILE")).ok_or_else(|| Error::new("HOME is not set"))
    }

    /// An XDG base folder. The specification says to ignore a relative one.
    pub fn xdg(&self, variable: &str, under_home: &str) -> Result<PathBuf> {
        match self.var(variable).map(Path::new).filter(|path| path.is_absolute()) {
            Some(path) => Ok(path.into()),
            None => Ok(self.home()?.join(under_home)),
        }
    }
}

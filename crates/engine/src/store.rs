//! The log, and the folder beside it that holds the bell, the spool and the locks.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use waitfold_core::{Cursor, Error, Result};

use crate::log::sqlite::Sqlite;
use crate::log::{Draft, Log};
use crate::platform::{Access, Folder};
use crate::{Env, retention};

/// How long a command waits for a busy store.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// About one append in this many also prunes.
const PRUNE_EVERY: u32 = 64;

struct Place {
    log: Box<dyn Log>,
    side_folder: PathBuf,
}

/// Where there is no place for a store, only the requests that need one fail.
pub struct Store(Result<Place>);

impl Store {
    pub fn locate(env: &Env, db: Option<&Path>) -> Self {
        let given = db.or(env.var("WAITFOLD_DB").map(Path::new));
        let path = match given.map(|path| (path, path.strip_prefix("~"))) {
            Some((_, Ok(in_home))) => env.home().map(|home| home.join(in_home)),
            Some((path, Err(_))) => Ok(env.cwd.join(path)),
            None => Self::default_path(env),
        };
        Self(path.map_err(|cause| Error::new(format_args!("there is no place for the store: {cause}; pass --db"))).map(
            |path| {
                let path: PathBuf = path.components().collect();
                let side_folder = path.with_added_extension("d");
                Place { log: Box::new(Sqlite::new(&path, &side_folder)), side_folder }
            },
        ))
    }

    pub fn default_path(env: &Env) -> Result<PathBuf> {
        Ok(env.xdg("XDG_STATE_HOME", ".local/state")?.join("waitfold/events.sqlite3"))
    }

    fn place(&self) -> Result<&Place> {
        self.0.as_ref().map_err(Clone::clone)
    }

    pub fn log(&self) -> Result<&dyn Log> {
        Ok(&*self.place()?.log)
    }

    /// Appends as [`Log::append`] does, and now and then prunes old history.
    pub fn append(&self, drafts: &[Draft], patience: Duration) -> Result<Option<Cursor>> {
        let appended = self.log()?.append(drafts, patience)?;
        if appended.is_some() && fastrand::u32(..PRUNE_EVERY) == 0 {
            retention::tidy(self);
        }
        Ok(appended)
    }

    /// Appends one event whatever came before it.
    pub fn publish(&self, draft: Draft) -> Result<Cursor> {
        self.append(&[Draft { expected: None, ..draft }], PATIENCE).map(Option::unwrap_or_default)
    }

    pub fn side_path(&self, name: &str) -> Result<PathBuf> {
        Ok(self.place()?.side_folder.join(name))
    }

    pub fn side_folder(&self, name: &str, access: Access) -> io::Result<Folder> {
        Folder::open(&self.place().map_err(io::Error::other)?.side_folder, access)?.folder(name, access)
    }
}

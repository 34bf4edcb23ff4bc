//! A run's own folder, outside the checkout and the state folder, where no sandbox but its coders' can write.
//!
//! `git/` is its repository and `trees/NAME` each worktree. `lock` is held by the supervisor, and its time says when
//! the folder may go.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use waitfold_core::Result;
use waitfold_core::error::{Context, ensure};
use waitfold_store::retention::KEPT_DAYS;
use waitfold_sys::platform::{self, Access, Lock};
use waitfold_sys::{Env, paths};

use super::shelf::Shelf;
use crate::model;

const LOCK: &str = "lock";
/// The worktree in which `verify` runs. No task can have this name.
pub const MERGED: &str = "merged.all";

fn days(count: u64) -> Duration {
    Duration::from_secs(count * 86_400)
}

/// The folder of all workshops.
pub fn all(env: &Env) -> Result<PathBuf> {
    Ok(paths::real(&env.xdg("XDG_DATA_HOME", ".local/share")?.join("waitfold/squads")))
}

/// The same, for work on `checkout`.
pub fn place(env: &Env, checkout: &Path) -> Result<PathBuf> {
    let place = all(env)?;
    let fix = "set XDG_DATA_HOME to a folder outside it";
    ensure(!place.starts_with(checkout), "cwd", format_args!("the worktrees would lie in this checkout: {fix}"))?;
    Ok(place)
}

pub fn repository(place: &Path, id: &str) -> PathBuf {
    place.join(id).join("git")
}

pub struct Workshop {
    pub trees: PathBuf,
    lock: File,
    kept_days: u64,
}

impl Workshop {
    /// Until [`Self::clear`] says otherwise, it holds work that is nowhere else, and is kept as long as the run's record.
    pub fn create(place: &Path, id: &str, kept_days: u16) -> Result<Self> {
        let (folder, kept_days) = (place.join(id), u64::from(kept_days));
        let create = || -> io::Result<Self> {
            platform::create_private_folders(&folder.join("trees"))?;
            // It gets its name only once it is held, or another run could prune it.
            let lock = tempfile::NamedTempFile::new_in(&folder)?;
            Lock::Exclusive.take(lock.as_file())?;
            lock.as_file().set_modified(SystemTime::now() + days(kept_days.max(KEPT_DAYS)))?;
            Ok(Self { trees: folder.join("trees"), lock: lock.persist(folder.join(LOCK))?, kept_days })
        };
        create().context(|| format!("cannot make {}", folder.display()))
    }

    /// Removes the worktrees, once all that they hold is in a patch.
    pub fn clear(self) {
        let _ = self.lock.set_modified(SystemTime::now() + days(self.kept_days));
        let _ = fs::remove_dir_all(&self.trees);
    }
}

/// Removes the workshops whose time is over, and of this repository's runs without a workshop, the old ones.
pub fn prune(place: &Path, shelf: &Shelf, kept_days: u16) -> io::Result<()> {
    let now = SystemTime::now();
    let is_before = |file: &File, time| file.metadata().and_then(|found| found.modified()).is_ok_and(|at| at < time);
    for folder in fs::read_dir(place)?.flatten().map(|entry| entry.path()) {
        if File::open(folder.join(LOCK))
            .is_ok_and(|lock| is_before(&lock, now) && platform::is_held(&lock) == Some(false))
        {
            let _ = fs::remove_dir_all(folder);
        }
    }
    let (runs, cutoff) = (shelf.folder("runs", Access::Read)?, now - days(kept_days.into()));
    let prune_run = |id: &str| -> io::Result<()> {
        let run = runs.folder(id, Access::Read)?;
        let names = run.names()?;
        let is_old = |name: &String| run.file(name, Access::Read).is_ok_and(|file| is_before(&file, cutoff));
        if !names.is_empty() && names.iter().all(is_old) {
            names.iter().try_for_each(|name| run.remove(name))?;
            fs::remove_dir(shelf.path("runs").join(id))?;
        }
        Ok(())
    };
    let ids = runs.names()?;
    ids.iter().filter(|id| model::check_id(id).is_ok() && !place.join(id).exists()).for_each(|id| _ = prune_run(id));
    Ok(())
}

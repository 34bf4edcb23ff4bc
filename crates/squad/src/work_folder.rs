//! A run's work folder. It lies outside the checkout and the state folder, so only its coders' sandboxes can write
//! there.
//!
//! `git/` is the run's repository, `trees/NAME` each worktree, and `layers/NAME` what that has changed in its dependencies.
//! The supervisor holds `lock`, whose modification time is when the folder expires.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use waitfold_core::Result;
use waitfold_core::error::{Context, ensure};
use waitfold_store::retention::KEPT_DAYS;
use waitfold_sys::platform::{self, Access, Lock};
use waitfold_sys::trace::Trace;
use waitfold_sys::{Env, paths, trees};

use super::squad_folder::SquadFolder;
use crate::model;

const LOCK: &str = "lock";

fn days(count: u64) -> Duration {
    Duration::from_secs(count * 86_400)
}

/// The parent of all work folders.
pub fn all(env: &Env) -> Result<PathBuf> {
    Ok(paths::real(&env.xdg("XDG_DATA_HOME", ".local/share")?.join("waitfold/squads")))
}

/// As [`all`], but fails if that folder lies inside `checkout`.
pub fn place(env: &Env, checkout: &Path) -> Result<PathBuf> {
    let place = all(env)?;
    let fix = "set XDG_DATA_HOME to a folder outside it";
    ensure(!place.starts_with(checkout), "cwd", format_args!("the worktrees would lie in this checkout: {fix}"))?;
    Ok(place)
}

pub fn repository(place: &Path, id: &str) -> PathBuf {
    place.join(id).join("git")
}

pub struct WorkFolder {
    pub worktrees: PathBuf,
    pub layers: PathBuf,
    lock: File,
    kept_days: u64,
}

impl WorkFolder {
    /// Until [`Self::clear`], the folder holds the only copy of the work, so it is kept at least as long as the run's
    /// record.
    pub fn create(place: &Path, id: &str, kept_days: u16) -> Result<Self> {
        let folder = place.join(id);
        let kept_days = u64::from(kept_days);
        let create = || -> io::Result<Self> {
            platform::create_private_folders(&folder.join("trees"))?;
            // Name the lock file only once it is locked, or another run could prune the folder.
            let lock = tempfile::NamedTempFile::new_in(&folder)?;
            Lock::Exclusive.take(lock.as_file())?;
            lock.as_file().set_modified(SystemTime::now() + days(kept_days.max(KEPT_DAYS)))?;
            Ok(Self {
                worktrees: folder.join("trees"),
                layers: folder.join("layers"),
                lock: lock.persist(folder.join(LOCK))?,
                kept_days,
            })
        };
        create().context(|| format!("cannot make {}", folder.display()))
    }

    /// Removes what only the jobs needed. After a failure, any worktree that is left holds work that no patch has.
    pub fn clear(self, has_failed: bool) {
        if has_failed {
            let _ = fs::remove_dir(&self.worktrees);
        } else {
            self.lock.set_modified(SystemTime::now() + days(self.kept_days)).or_trace("set a work folder's expiry");
            trees::remove(&self.worktrees).or_trace("remove the worktrees");
        }
        trees::remove(&self.layers).or_trace("remove the worktrees' layers");
    }
}

/// Removes expired work folders, then this repository's old run files whose work folder is gone.
pub fn prune(place: &Path, squad_folder: &SquadFolder, kept_days: u16) -> io::Result<()> {
    let now = SystemTime::now();
    let is_before = |file: &File, time| file.metadata().and_then(|found| found.modified()).is_ok_and(|at| at < time);
    for folder in fs::read_dir(place)?.flatten().map(|entry| entry.path()) {
        if File::open(folder.join(LOCK))
            .is_ok_and(|lock| is_before(&lock, now) && platform::is_held(&lock) == Some(false))
        {
            trees::remove(&folder).or_trace("remove an expired work folder");
        }
    }
    let runs = squad_folder.folder("runs", Access::Read)?;
    let cutoff = now - days(kept_days.into());
    let prune_run = |id: &str| -> io::Result<()> {
        let run = runs.folder(id, Access::Read)?;
        let names = run.names()?;
        let is_old = |name: &String| run.file(name, Access::Read).is_ok_and(|file| is_before(&file, cutoff));
        if !names.is_empty() && names.iter().all(is_old) {
            names.iter().try_for_each(|name| run.remove(name))?;
            fs::remove_dir(squad_folder.path("runs").join(id))?;
        }
        Ok(())
    };
    let ids = runs.names()?;
    for id in ids.iter().filter(|id| model::check_id(id).is_ok() && !place.join(id).exists()) {
        prune_run(id).or_trace("remove an old run's files");
    }
    Ok(())
}

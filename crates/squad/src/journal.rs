//! The record of an apply in progress, from which the next command undoes an apply that was killed.
//!
//! Each checkout has a journal folder beside the runs' work folders, where no sandbox can write. The folder is named by
//! a hash of the checkout's path. Its user must hold the lock of the checkout's [`SquadFolder`].

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use waitfold_core::error::Context;
use waitfold_core::{Error, Result};
use waitfold_sys::{files, platform};
use waitfold_wait::App;

use super::rewrite::Rewrite;
use super::squad_folder::SquadFolder;
use super::{apply, work_folder};
use crate::model;
use crate::model::scope::{self, Change};
use crate::model::some_of;
use crate::model::steps::Step;

/// The record's name while the checkout may be partly changed.
const BEGUN: &str = "begun.json";
/// The record's name once the checkout is wholly changed, until the store has been told.
const FINISHED: &str = "finished.json";

#[derive(Serialize, Deserialize)]
struct Record {
    run: String,
    attempt: String,
    steps: Vec<Step>,
}

pub struct Journal<'a> {
    app: &'a App,
    checkout: &'a Path,
    folder: PathBuf,
}

/// The files of one attempt. Each attempt has its own, since the git of a killed one may still be writing.
pub struct Attempt {
    id: String,
    draft: String,
    pub repository: PathBuf,
    pub old: PathBuf,
    pub new: PathBuf,
}

impl Attempt {
    pub fn rewrite<'a>(&'a self, checkout: &'a Path) -> Rewrite<'a> {
        Rewrite { checkout, old: &self.old, new: &self.new, draft: &self.draft }
    }
}

/// Undoes an apply to `checkout` that was killed, if there is one. `checkout` is a real path.
pub fn recover(app: &App, checkout: &Path) -> Result<()> {
    // With no home there is no journal, and a checkout that is missing may be on a volume that comes back.
    let Ok(place) = work_folder::all(&app.env) else { return Ok(()) };
    let journal = Journal::of(app, &place, checkout);
    if place.starts_with(checkout) || !journal.folder.exists() || !checkout.exists() {
        return Ok(());
    }
    let _lock = SquadFolder::of(checkout).lock()?;
    journal.settle()
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

impl<'a> Journal<'a> {
    pub fn of(app: &'a App, place: &Path, checkout: &'a Path) -> Self {
        let key = super::digest(checkout.as_os_str().as_encoded_bytes());
        Self { app, checkout, folder: place.join(format!("apply-{}", &key[..32])) }
    }

    fn attempt(&self, id: &str) -> Attempt {
        let [repository, old, new] = ["git", "old", "new"].map(|name| self.folder.join(id).join(name));
        Attempt { id: id.into(), draft: format!(".waitfold-apply-{id}"), repository, old, new }
    }

    pub fn new_attempt(&self) -> Result<Attempt> {
        let attempt = self.attempt(&waitfold_sys::random_id(8));
        for folder in [&attempt.old, &attempt.new] {
            platform::create_private_folders(folder).context(|| format!("cannot make {}", folder.display()))?;
        }
        Ok(attempt)
    }

    /// Records `steps`, then carries them out. After a failure or a kill, [`Self::settle`] undoes them.
    pub fn perform(&self, run: &str, attempt: &Attempt, steps: Vec<Step>) -> Result<()> {
        let record = Record { run: run.into(), attempt: attempt.id.clone(), steps };
        let begun = self.folder.join(BEGUN);
        let cannot = || format!("cannot write {}", begun.display());
        files::replace(&begun, &serde_json::to_vec(&record).context(cannot)?)?;
        attempt.rewrite(self.checkout).perform(&record.steps)?;
        fs::rename(&begun, self.folder.join(FINISHED)).context(cannot)
    }

    fn read(&self, name: &str) -> Result<Option<Record>> {
        let path = self.folder.join(name);
        let cannot = || format!("cannot read {}", path.display());
        let Some(bytes) = unless_missing(fs::read(&path)).context(cannot)? else { return Ok(None) };
        let record: Record = serde_json::from_slice(&bytes).context(cannot)?;
        model::check_id(&record.run).context(cannot)?;
        if !record.attempt.bytes().all(|letter| letter.is_ascii_alphanumeric()) {
            return Err(Error::new(cannot()));
        }
        Ok(Some(record))
    }

    /// Undoes an apply that has not finished, records one that has, and removes the folder.
    ///
    /// Files that the user has changed meanwhile stay as they are. An error names them, once.
    pub fn settle(&self) -> Result<()> {
        let mut warning = None;
        if let Some(record) = self.read(BEGUN)? {
            let stuck = || format!("the checkout is partly changed, and its files are in {}", self.folder.display());
            warning = self.undo(&record).context(stuck)?;
        } else if let Some(record) = self.read(FINISHED)? {
            // The run may have been pruned, or be in another store.
            if self.app.store.log()?.last(&super::subject(&record.run))?.is_some() {
                super::note_applied(&self.app.store, &record.run)?;
            }
        }
        // The record goes first, so that it never outlives the copies that it needs.
        let cannot = || format!("cannot remove {}", self.folder.display());
        unless_missing(fs::remove_file(self.folder.join(BEGUN))).context(cannot)?;
        unless_missing(fs::remove_dir_all(&self.folder)).context(cannot)?;
        warning.map_or(Ok(()), Err)
    }

    fn undo(&self, record: &Record) -> Result<Option<Error>> {
        let change =
            |step: &Step| Change { path: step.path().to_string_lossy().into(), status: 'M', is_repository: false };
        let changes: Vec<_> = record.steps.iter().map(change).collect();
        scope::check_safety(&changes, &apply::protected(self.checkout)).context(|| "the journal is unsafe")?;
        let attempt = self.attempt(&record.attempt);
        let edited = attempt.rewrite(self.checkout).undo(&record.steps)?;
        if edited.is_empty() {
            return Ok(None);
        }
        // The journal may hold the only copy of those files' old contents. One rename keeps them and ends the journal.
        let work_folder = self.folder.with_file_name(&record.run);
        let kept = work_folder.join(format!("undone-{}", record.attempt));
        let moved = platform::create_private_folders(&work_folder).and_then(|()| fs::rename(&self.folder, &kept));
        moved.context(|| format!("cannot make {}", kept.display()))?;
        Ok(Some(Error::new(format_args!(
            "an interrupted apply of {} has been undone, except in what was changed since: {}. The files from before \
             it are in {}. Check them, and repeat this command",
            record.run,
            some_of(&edited),
            kept.join(&record.attempt).join("old").display(),
        ))))
    }
}

//! Starting from an earlier run's work. What that run was asked is kept in its work folder, which no agent can write.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use waitfold_core::error::{Context, ensure};
use waitfold_core::{Error, Result};
use waitfold_sys::Env;
use waitfold_wait::App;

use crate::collector::{self, PatchCollector};
use crate::git::{Git, UserRepo};
use crate::git_ops::Merge;
use crate::model::options::Task;
use crate::model::run::State;
use crate::squad_folder::{SquadFolder, in_run};
use crate::{PATCH, PATCH_BYTES, UNVERIFIED, work_folder};

const REQUEST_FILE: &str = "request.json";

/// What a run, and each run that it revises, was asked.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History {
    /// Oldest first.
    pub queries: Vec<String>,
    /// The settings of each call, oldest first.
    pub layers: Vec<Value>,
    pub tasks: Vec<Task>,
}

impl History {
    pub fn save(&self, git: &Git) -> Result<()> {
        let write = || fs::write(git.folder.join(REQUEST_FILE), serde_json::to_vec(self)?);
        write().context(|| format!("cannot write to {}", git.folder.display()))
    }
}

/// The run that is revised.
#[derive(Serialize, Deserialize)]
pub struct Earlier {
    pub id: String,
    pub history: History,
    /// Its state and its summary.
    pub ending: String,
    /// The files in its folder that hold its work.
    patches: Vec<String>,
    /// The tree that those patches are for.
    base: String,
}

impl Earlier {
    pub fn find(app: &App, id: &str, checkout: &Path, must_be_merged: bool) -> Result<Self> {
        // This also saves the work of a run that is lost.
        let reply = crate::status(app, id, 0)?;
        let state = reply.state.name();
        ensure(reply.state.is_final(), "", format_args!("{id} is still {state}: wait for its end, or cancel it"))?;
        let folder = work_folder::repository(&work_folder::all(&app.env)?, id);
        let gone = |_| Error::new(format_args!("{id} has no work on this machine: it never began, or has been pruned"));
        let collector = PatchCollector::load(&folder).map_err(gone)?;
        ensure(collector.checkout == checkout, "", format_args!("{id} is a run in {}", collector.checkout.display()))?;
        let history = match fs::read(folder.join(REQUEST_FILE)) {
            Ok(saved) => serde_json::from_slice(&saved).context(|| format!("cannot read {}", folder.display()))?,
            // A run of store format 1 kept only the start of its request.
            Err(_) => History { queries: vec![crate::find(&app.store, id)?.run.title], ..History::default() },
        };
        let squad_folder = SquadFolder::of(checkout);
        let names =
            squad_folder.folder(&in_run(id, ""), waitfold_sys::platform::Access::Read).and_then(|run| run.names());
        let mut patches = names.context(|| format!("cannot read the files of {id}"))?;
        patches.sort();
        match [PATCH, UNVERIFIED].into_iter().find(|merged| patches.iter().any(|name| name == merged)) {
            Some(merged) => patches = vec![merged.into()],
            None if must_be_merged && reply.state != State::NoChanges => {
                return Err(Error::new(format_args!("{id} ended before its work was merged, so revise it instead")));
            }
            None => patches.retain(|name| collector::is_patch_of_a_task(name)),
        }
        let ending = format!("It ended as {state}:\n{}", reply.summary.join("\n"));
        Ok(Self { id: id.into(), history, ending, patches, base: collector.base })
    }

    /// Its work, merged with the checkout as it is now. That is the tree `base` in `git`.
    pub fn work_on(&self, git: &Git, base: &str, env: &Env, scratch: &Path) -> Result<Merge> {
        let checkout = &git.user_repo.checkout;
        let theirs = work_folder::repository(&work_folder::all(env)?, &self.id);
        // The earlier repository may be pruned first, so ours must not borrow its objects.
        let both = Git::create(UserRepo::find(env, checkout)?, scratch.join("revision.git"), &[&theirs, &git.folder])?;
        let mut merged = Merge { tree: base.into(), conflicts: Vec::new() };
        for name in &self.patches {
            let patch = SquadFolder::of(checkout).read(&in_run(&self.id, name), PATCH_BYTES)?.unwrap_or_default();
            let tree = both.patched(&self.base, &patch).context(|| format!("cannot use {name} of {}", self.id))?;
            let Merge { tree, conflicts } = both.merge(&self.base, &merged.tree, &tree)?;
            merged.tree = tree;
            merged.conflicts.extend(conflicts);
        }
        merged.conflicts.sort();
        merged.conflicts.dedup();
        Ok(Merge { tree: git.patched(base, &both.patch(base, &merged.tree)?)?, ..merged })
    }
}

//! A worktree with its dependencies. Each is an overlay on the checkout's where the system allows that, and else a copy.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use jiff::Timestamp;
use waitfold_core::Result;
use waitfold_core::error::Context;
use waitfold_sys::platform::overlay::{self, Overlay};
use waitfold_sys::platform::{self, Stamp, process};
use waitfold_sys::trace::Trace;
use waitfold_sys::{Env, paths, trees};

use crate::dependencies::copies::{self, InstalledCopy};
use crate::dependencies::pointers::{self, Content, Origin, Pointer};
use crate::dependencies::{self, CARGO_FOLDERS, Dependency, SITECUSTOMIZE};
use crate::git::Git;
use crate::git_ops::Snapshot;
use crate::model::dependencies::{redirect, with_working_shebang};
use crate::model::planner::Files;
use crate::model::settings::{Dependencies, Settings};

/// These name places that must stay the same for a job, even if they lie in the checkout.
const KEPT_VARIABLES: [&str; 5] = ["WAITFOLD_", "XDG_", waitfold_sys::platform::HOME_VARIABLE, "TMPDIR", "CODEX_"];

/// A host runs outside its own sandbox, so nothing that it loads may come from the worktree. These name no such thing.
const HARMLESS_VARIABLES: [&str; 2] = ["VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"];
const CARGO_TARGET: &str = "target";

/// An install that is shared with another worktree of the repository leads there, and a shell may know a folder by a link.
fn names_of(checkout: &Path, env: &Env) -> Vec<PathBuf> {
    let worktrees = paths::repository(checkout).map(|repository| repository.worktrees()).unwrap_or_default();
    let by_link =
        env.var("PWD").and_then(|folder| Path::new(folder).ancestors().find(|above| paths::real(above) == checkout));
    let names: BTreeSet<_> = worktrees.into_iter().chain(by_link.map(Into::into)).chain([checkout.into()]).collect();
    names.into_iter().rev().collect()
}

/// What all the worktrees of a run are given.
pub struct Provisions {
    checkout: PathBuf,
    /// The repository's worktrees, and the link by which the caller knows the checkout. The innermost come first.
    checkouts: Vec<PathBuf>,
    /// Those, and the dependencies that lie elsewhere, in the same order.
    origins: Vec<Origin>,
    python_prefixes: BTreeSet<PathBuf>,
    has_own_cargo_target: bool,
    dependencies: Vec<Dependency>,
    /// Those of each dependency.
    pointers: Vec<Vec<Pointer>>,
    /// Holds a folder for each worktree, with what it changes in its overlays.
    layers: PathBuf,
    /// The folder of our `sitecustomize.py`, in a Python project.
    python_hook: Option<PathBuf>,
    can_overlay: OnceCell<bool>,
}

impl Provisions {
    pub fn new(
        git: &Git,
        base: &Snapshot,
        files: &Files,
        settings: &Settings,
        layers: &Path,
        env: &Env,
    ) -> Result<Self> {
        let (checkout, wanted) = (&git.user_repo.checkout, settings.dependencies);
        let has_any = |names: &[&str]| files.keys().any(|path| names.iter().any(|name| path.ends_with(name)));
        let is_python = has_any(&[".py"]);
        let python_prefixes =
            if is_python { dependencies::python_prefixes(settings, checkout, env) } else { BTreeSet::new() };
        let mut dependencies = dependencies::find(&git.user_repo, &base.repositories, wanted)?;
        if wanted != Dependencies::None {
            dependencies::add_environments(&mut dependencies, &python_prefixes);
        }
        let checkouts = names_of(checkout, env);
        let elsewhere = dependencies.iter().filter(|dependency| dependency.source != checkout.join(&dependency.path));
        let mut origins: Vec<_> = (checkouts
            .iter()
            .map(|folder| Origin { folder: folder.clone(), place: PathBuf::new() }))
        .chain(elsewhere.map(|Dependency { path, source }| Origin { folder: source.clone(), place: path.clone() }))
        .collect();
        origins.sort_by(|a, b| b.folder.cmp(&a.folder));
        let python_hook = is_python.then(|| layers.join("python.hook"));
        if let Some(folder) = &python_hook {
            let written =
                fs::create_dir_all(folder).and_then(|()| fs::write(folder.join("sitecustomize.py"), SITECUSTOMIZE));
            written.context(|| format!("cannot write to {}", folder.display()))?;
        }
        Ok(Self {
            pointers: dependencies.iter().map(|dependency| pointers::find(dependency, checkout, &origins)).collect(),
            has_own_cargo_target: has_any(&["Cargo.toml"]) && dependencies::is_cargo_target_shared(checkout, env),
            checkout: checkout.clone(),
            checkouts,
            origins,
            python_prefixes,
            dependencies,
            layers: layers.into(),
            python_hook,
            can_overlay: if wanted == Dependencies::Copy { false.into() } else { OnceCell::new() },
        })
    }

    /// What each worktree is given, from its top.
    pub fn paths(&self) -> Vec<String> {
        let paths = self.dependencies.iter().map(|dependency| dependency.path.to_string_lossy().into());
        paths.chain(self.has_own_cargo_target.then(|| CARGO_TARGET.into())).collect()
    }

    pub fn installed_copies(&self, files: &Files) -> Vec<InstalledCopy> {
        copies::find(&self.dependencies, &self.python_prefixes, files, &self.checkouts, &self.checkout)
    }

    /// Tries the real folders, since a container, a security module or a file system may refuse.
    fn try_overlays(&self) -> io::Result<bool> {
        let trial = self.layers.join("trial.all");
        let folders = self.dependencies.iter().filter(|dependency| dependency.is_folder());
        let overlay = |(index, dependency): (usize, &Dependency)| {
            let [changes, scratch, place] =
                ["changes", "scratch", "place"].map(|name| trial.join(format!("{index}.{name}")));
            [&changes, &scratch, &place].into_iter().try_for_each(fs::create_dir_all)?;
            Ok(Overlay { original: dependency.source.clone(), changes, scratch, place })
        };
        let overlays = folders.enumerate().map(overlay).collect::<io::Result<Vec<_>>>()?;
        let mut command = Command::new(process::own_program()?);
        overlay::mount_for(&mut command, &overlays)?;
        // The mounts come before the program, so it is enough that it starts.
        let mut child = command.arg("--version").stdout(Stdio::null()).spawn()?;
        child.kill().and_then(|()| child.wait()).map(|_| true)
    }

    fn can_overlay(&self) -> bool {
        *self.can_overlay.get_or_init(|| self.try_overlays().or_trace("mount overlays").unwrap_or(false))
    }

    /// Adds the dependencies to `folder`, which has just been checked out.
    pub fn add_to(&self, folder: PathBuf, name: &str) -> Result<Worktree<'_>> {
        let mut worktree = Worktree { provisions: self, folder, layer: self.layers.join(name), placed: Vec::new() };
        for (index, dependency) in self.dependencies.iter().enumerate() {
            let placed = worktree.place(index, dependency);
            worktree.placed.extend(placed.context(|| format!("cannot provide {}", dependency.path.display()))?);
        }
        for placed in &worktree.placed {
            for pointer in &self.pointers[placed.index] {
                worktree
                    .redirect(pointer, placed)
                    .context(|| format!("cannot provide {}", pointer.original.display()))?;
            }
        }
        Ok(worktree)
    }
}

/// A dependency in one worktree.
struct Placed {
    index: usize,
    /// Where its changes go: the copy itself, or the upper layer of its overlay.
    changes: PathBuf,
    is_overlay: bool,
}

pub struct Worktree<'a> {
    provisions: &'a Provisions,
    pub folder: PathBuf,
    layer: PathBuf,
    placed: Vec<Placed>,
}

impl Worktree<'_> {
    /// Nothing where the coders' work has put something else, or a link that would lead our writes out of the worktree.
    fn place(&self, index: usize, dependency: &Dependency) -> io::Result<Option<Placed>> {
        let place = self.folder.join(&dependency.path);
        let mut above = place.ancestors().skip(1).take_while(|above| *above != self.folder);
        if place.symlink_metadata().is_ok() || above.any(|above| above.is_symlink() || above.is_file()) {
            return Ok(None);
        }
        fs::create_dir_all(place.parent().unwrap_or(&self.folder))?;
        if dependency.is_folder() && self.provisions.can_overlay() {
            let changes = self.layer.join(index.to_string());
            fs::create_dir(&place).and_then(|()| fs::create_dir_all(&changes))?;
            return Ok(Some(Placed { index, changes, is_overlay: true }));
        }
        trees::copy(&dependency.source, &place)?;
        Ok(Some(Placed { index, changes: place, is_overlay: false }))
    }

    /// Whether the worktree has this path, from its top.
    fn has(&self, path: &Path) -> bool {
        self.placed.iter().any(|placed| path.starts_with(&self.provisions.dependencies[placed.index].path))
            || self.folder.join(path).exists()
    }

    /// `text` with its paths into the checkout made to lead to the worktree, but for those that only the checkout has.
    fn redirected(&self, text: &str) -> String {
        self.provisions.origins.iter().fold(text.into(), |text, Origin { folder, place }| {
            let own = paths::joined(&self.folder, place);
            let is_as_good = |rest: &Path| self.has(&place.join(rest)) || !folder.join(rest).exists();
            redirect(&text, &folder.to_string_lossy(), &own.to_string_lossy(), is_as_good)
        })
    }

    /// As [`Self::redirected`], also if `word` is a path that leads into the checkout through a link.
    pub fn redirected_word(&self, word: &str) -> String {
        let path = Path::new(word);
        // A program that is a link, as an environment's Python is, must keep its own place.
        let real = match path.parent().zip(path.file_name()).filter(|_| path.is_absolute()) {
            Some(_) if path.is_dir() => paths::real(path),
            Some((folder, name)) => paths::real(folder).join(name),
            None => path.into(),
        };
        let real = real.to_string_lossy();
        Some(self.redirected(&real)).filter(|redirected| *redirected != real).unwrap_or_else(|| self.redirected(word))
    }

    fn redirect(&self, Pointer { original, path, content }: &Pointer, placed: &Placed) -> io::Result<()> {
        let place = paths::joined(&placed.changes, path);
        fs::create_dir_all(place.parent().unwrap_or(&place))?;
        if !placed.is_overlay {
            fs::remove_file(&place).or_else(|_| fs::remove_dir(&place))?;
        }
        match content {
            Content::LinkInside(target) => platform::create_link(&place, &self.folder.join(target), original),
            Content::LinkOutside(target) => platform::create_link(&place, target, original),
            Content::Text(text) => {
                fs::write(&place, with_working_shebang(self.redirected(text), &self.folder.to_string_lossy()))?;
                fs::set_permissions(&place, original.metadata()?.permissions())
            }
        }
    }

    /// Whether this file among the checkout's dependencies has been replaced here since `time`.
    pub fn has_replaced(&self, original: &Path, time: Timestamp) -> bool {
        self.placed.iter().any(|placed| {
            let Ok(path) = original.strip_prefix(&self.provisions.dependencies[placed.index].source) else {
                return false;
            };
            let own = placed.changes.join(path);
            let is_newer = |path: &Path| {
                Stamp::if_present(path).is_ok_and(|stamp| stamp.is_some_and(|stamp| stamp.changed_at >= time))
            };
            match own.exists() {
                true => is_newer(&own),
                // An overlay marks a folder that was removed with something else of its name.
                false => !placed.is_overlay || own.ancestors().any(|above| above.exists() && !above.is_dir()),
            }
        })
    }

    /// Makes a `waitfold run` work here.
    pub fn enter(&self, wrapper: &mut Command, env: &Env) -> io::Result<()> {
        wrapper.current_dir(&self.folder).env("PWD", &self.folder);
        if self.provisions.has_own_cargo_target {
            wrapper.envs(CARGO_FOLDERS.map(|name| (name, self.folder.join(CARGO_TARGET))));
        }
        if let Some(hook) = &self.provisions.python_hook {
            let others = env.var("PYTHONPATH").into_iter().flat_map(std::env::split_paths);
            let path = std::env::join_paths([hook.clone()].into_iter().chain(others)).map_err(io::Error::other)?;
            wrapper.env("PYTHONPATH", path);
            let checkouts = std::env::join_paths(&self.provisions.checkouts).map_err(io::Error::other)?;
            wrapper.env("WAITFOLD_CHECKOUTS", checkouts).env("WAITFOLD_WORKTREE", &self.folder);
        }
        let overlay = |placed: &Placed| {
            let Dependency { path, source } = &self.provisions.dependencies[placed.index];
            let scratch = tempfile::tempdir_in(&self.layer)?.keep();
            Ok(Overlay {
                original: source.clone(),
                changes: placed.changes.clone(),
                scratch,
                place: self.folder.join(path),
            })
        };
        let overlays =
            self.placed.iter().filter(|placed| placed.is_overlay).map(overlay).collect::<io::Result<Vec<_>>>()?;
        if !overlays.is_empty() {
            let file = self.layer.join("overlays.json");
            fs::write(&file, serde_json::to_vec(&overlays)?)?;
            wrapper.arg("--overlays").arg(file);
        }
        Ok(())
    }

    /// The variables that lead into the checkout, such as those of an activated environment, made to lead here.
    pub fn redirected_variables(&self, env: &Env, is_sandboxed: bool) -> Vec<(OsString, OsString)> {
        let is_wanted = |name: &str| match is_sandboxed {
            true => HARMLESS_VARIABLES.contains(&name),
            false => !KEPT_VARIABLES.iter().any(|kept| name.starts_with(kept)),
        };
        let redirected = |(name, value): (&OsString, &OsString)| {
            name.to_str().filter(|name| is_wanted(name))?;
            let parts =
                std::env::split_paths(value.to_str()?).map(|part| self.redirected_word(&part.to_string_lossy()));
            let redirected = std::env::join_paths(parts).ok()?;
            (redirected != *value).then(|| (name.clone(), redirected))
        };
        env.vars.iter().filter_map(redirected).collect()
    }

    /// Takes the worktree away at once, and returns the folder that is left to delete.
    pub fn discard(self) -> PathBuf {
        let moved =
            fs::create_dir_all(&self.layer).and_then(|()| fs::rename(&self.folder, self.layer.join("discarded")));
        moved.or_trace("discard a worktree");
        self.layer
    }
}

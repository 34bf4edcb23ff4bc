//! The ignored files of the checkout that each worktree gets: dependencies, and what `.worktreeinclude` names.

pub mod copies;
pub mod pointers;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use waitfold_core::Result;
use waitfold_sys::{Env, paths, platform, programs};

use crate::git::{Call, UserRepo, entries};
use crate::model::dependencies::{ENVIRONMENT_MARKS, is_named_so, shares_cargo_builds};
use crate::model::settings::Settings;
use crate::model::{self, settings};

pub const INCLUDE_FILE: &str = ".worktreeinclude";
/// Where a worktree has the virtualenvs that lie outside the checkout.
const OUTSIDE: &str = ".git/environments";
/// Loaded by each Python that runs in a worktree.
pub const SITECUSTOMIZE: &str = include_str!("sitecustomize.py");

pub const CARGO_FOLDERS: [&str; 3] = ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"];

pub struct Dependency {
    /// From the top of the checkout.
    pub path: PathBuf,
    /// Where it really is.
    pub source: PathBuf,
}

impl Dependency {
    pub fn is_folder(&self) -> bool {
        self.source.symlink_metadata().is_ok_and(|found| found.is_dir())
    }
}

pub fn is_environment(folder: &Path) -> bool {
    ENVIRONMENT_MARKS.iter().any(|mark| folder.join(mark).exists())
}

pub fn is_dependency(checkout: &Path, path: &Path) -> bool {
    is_named_so(path) || is_environment(&checkout.join(path))
}

/// The entries of a folder, or none if it cannot be read.
fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The folders in which an environment has its packages.
fn site_packages(environment: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let on_unix = children(&environment.join("lib")).filter(|folder| !folder.is_symlink());
    on_unix.chain([environment.join("Lib")]).map(|folder| folder.join("site-packages")).filter(|folder| folder.is_dir())
}

/// What `call` lists below `top`, with each folder that is wholly ignored as one entry.
fn listed(call: Call<'_>, top: &Path) -> Result<BTreeSet<PathBuf>> {
    let paths = call.bytes()?;
    let paths = entries(&paths).map(|path| paths::joined(top, platform::path_from(path)));
    Ok(paths.filter(|path| !path.starts_with(model::FOLDER)).collect())
}

/// `top` is the checkout or a submodule, from the top of the checkout.
fn find_in(user_repo: &UserRepo, top: &Path, wanted: settings::Dependencies) -> Result<BTreeSet<PathBuf>> {
    let folder = paths::joined(&user_repo.checkout, top);
    let list = || user_repo.ask("ls-files -z --others --ignored --directory").within(&folder);
    let ignored = listed(list().arg("--exclude-standard"), top)?;
    let dependencies = ignored.iter().filter(|path| is_dependency(&user_repo.checkout, path));
    let mut found: BTreeSet<_> = dependencies.cloned().collect();
    let mut included = BTreeSet::new();
    if folder.join(INCLUDE_FILE).is_file() {
        // git does not search a folder that matches, and these are large.
        let as_pattern =
            |path: &PathBuf| format!("--exclude={}", model::exact_pattern(path.strip_prefix(top).unwrap_or(path)));
        let call = found.iter().map(as_pattern).fold(list().arg(format!("--exclude-from={INCLUDE_FILE}")), Call::arg);
        for named in listed(call, top)?.difference(&found) {
            if named.ancestors().any(|above| ignored.contains(above)) {
                included.insert(named.clone());
            } else {
                included.extend(ignored.range(named.clone()..).take_while(|path| path.starts_with(named)).cloned());
            }
        }
    }
    if wanted == settings::Dependencies::None {
        found.clear();
    }
    found.append(&mut included);
    Ok(found)
}

/// `repositories` are the checkout and its submodules. None of the results lies within another.
pub fn find(user_repo: &UserRepo, repositories: &[PathBuf], wanted: settings::Dependencies) -> Result<Vec<Dependency>> {
    let mut all = BTreeSet::new();
    for top in repositories {
        all.append(&mut find_in(user_repo, top, wanted)?);
    }
    let mut all = Vec::from_iter(all);
    all.dedup_by(|path, above| path.starts_with(above));
    let locate = |path: PathBuf| {
        let own = user_repo.checkout.join(&path);
        let real = paths::real(&own);
        // An agent can make a link, so one is followed only to what is surely a package manager's.
        let is_followed = real.ends_with("node_modules") || is_environment(&real);
        let source = if is_followed { real } else { own };
        let leaves_checkout = source.is_symlink() && !paths::real(&source).starts_with(&user_repo.checkout);
        (!(leaves_checkout && source.is_dir())).then_some(Dependency { path, source })
    };
    Ok(all.into_iter().filter_map(locate).collect())
}

/// The folders whose Python the commands may use: an active environment, or the one above a program.
pub fn python_prefixes(settings: &Settings, checkout: &Path, env: &Env) -> BTreeSet<PathBuf> {
    let named = ["VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "CONDA_PREFIX"].into_iter().filter_map(|name| env.var(name));
    let commands = settings.verify.first().into_iter().chain(settings.setup.first()).map(String::as_str);
    let prefix = |program| Some(programs::find_anywhere(program, checkout, env)?.parent()?.parent()?.to_owned());
    let prefixes =
        named.map(|folder| checkout.join(folder)).chain(commands.chain(["python", "python3"]).filter_map(prefix));
    prefixes.map(|folder| paths::real(&folder)).collect()
}

/// Adds the virtualenvs among `prefixes` that no dependency holds, since an install would change the user's own.
pub fn add_environments(dependencies: &mut Vec<Dependency>, prefixes: &BTreeSet<PathBuf>) {
    for (index, source) in prefixes.iter().enumerate().filter(|(_, folder)| folder.join(ENVIRONMENT_MARKS[0]).exists())
    {
        if !dependencies.iter().any(|dependency| source.starts_with(&dependency.source)) {
            dependencies.push(Dependency { path: Path::new(OUTSIDE).join(index.to_string()), source: source.clone() });
        }
    }
}

/// Whether cargo would build a worktree where it builds the checkout. Each would then take the other's results for its own.
pub fn is_cargo_target_shared(checkout: &Path, env: &Env) -> bool {
    let home = env.var("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env.home().ok()?.join(".cargo")));
    let shares = |folder: PathBuf| {
        let configs = ["config.toml", "config"].map(|name| fs::read_to_string(folder.join(name)).unwrap_or_default());
        shares_cargo_builds(&configs.join("\n"), folder.parent() == Some(checkout))
    };
    CARGO_FOLDERS.iter().any(|name| env.var(name).is_some())
        || checkout.ancestors().map(|above| above.join(".cargo")).chain(home).any(shares)
}

//! Gathers what the gate's rules need: the user's permission, and where paths really lead.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use waitfold_core::Result;
use waitfold_core::plan::{Plan, Slot};
use waitfold_core::policy::{Need, Places, Policy};
use waitfold_store::Store;
use waitfold_sys::{Env, paths, platform, programs};

use crate::{App, config};

/// The folder beside the store that holds the output of jobs. Reading there needs no permission.
pub const JOB_LOGS: &str = "jobs";

/// The folders that need no permission. A server finds them once, before an agent can have moved anything.
pub fn places(app: &App) -> Places {
    let env = &app.env;
    let repository = paths::repository(&env.cwd);
    let project = repository.as_ref().map_or(env.cwd.clone(), |repository| repository.checkout.clone());
    let job_logs = job_logs(&app.store);
    let store_folder = job_logs.as_ref().and_then(|logs| logs.ancestors().nth(2)).map(PathBuf::from);
    let remotes = paths::remotes(&env.cwd).into_iter().map(|remote| remote.repo);
    Places {
        home: env.home().ok().as_deref().map(paths::real),
        project: Some(project),
        git_folder: repository.as_ref().map(|repository| paths::real(&repository.git_folder)),
        worktrees: Vec::new(),
        remotes: remotes.filter(|repo| repo.is_on_known_host(env.var("GH_HOST"))).collect(),
        temporary: platform::temporary_folders(env).iter().map(|folder| paths::real(folder)).collect(),
        job_logs,
        also_writable: repository.map(|repository| repository.shared).into_iter().chain(store_folder).collect(),
    }
}

fn is_open(env: &Env) -> bool {
    env.var("WAITFOLD_ALLOW") == Some("all")
}

/// The app for calls that pass the gate. It takes no program from a folder that an agent can write.
pub fn guarded(app: &App, places: &Places) -> App {
    let writable = (!is_open(&app.env)).then(|| places.clone());
    App { env: Env { writable, ..app.env.clone() }, store: app.store.clone(), client: app.client.clone() }
}

/// Permission for a name is for the installed program. One that only the project has is judged by its path.
pub fn command_need(mut argv: Vec<String>, env: &Env) -> Need {
    if let Some(name) = argv.first_mut()
        && programs::find(name, &env.cwd, env).is_none()
        && let Some(path) = programs::find_anywhere(name, &env.cwd, env)
    {
        *name = path.to_string_lossy().into();
    }
    Need::Command(argv)
}

/// Links are resolved only above the state folder, which an agent can write.
pub fn job_logs(store: &Store) -> Option<PathBuf> {
    let folder = store.data_path(JOB_LOGS).ok()?;
    let outside = folder.ancestors().nth(2)?;
    Some(paths::real(outside).join(folder.strip_prefix(outside).ok()?))
}

/// The policy for a caller that may be sandboxed. Permissions are read anew each time, so each counts as soon as it is given.
pub fn policy(app: &App, places: &Places) -> Result<Policy> {
    if is_open(&app.env) {
        return Ok(Policy::Open);
    }
    let mut permissions = config::load(&app.env)?.allow;
    let home = app.env.home().ok();
    let expand = |path: &Path| Some(home.as_ref()?.join(path.strip_prefix("~").ok()?));
    // Links in granted paths are not followed: an agent could have turned one to lead anywhere.
    for path in permissions
        .path
        .iter_mut()
        .chain(&mut permissions.file)
        .chain(&mut permissions.socket)
        .chain(&mut permissions.folder)
    {
        if let Some(expanded) = expand(path) {
            *path = expanded;
        }
    }
    Ok(Policy::Gated { places: Places { worktrees: worktrees(places), ..places.clone() }, permissions })
}

/// An agent can add any folder to git's list of worktrees, so only those count whose own `.git` leads back.
fn worktrees(places: &Places) -> Vec<PathBuf> {
    let of_project = |folder: &Path| {
        let repository = paths::repository(folder)?;
        (repository.checkout == folder && Some(paths::real(&repository.git_folder)) == places.git_folder)
            .then_some(repository)
    };
    let listed = places.project.as_deref().and_then(of_project).map_or(Vec::new(), |project| project.worktrees());
    listed.into_iter().filter(|folder| of_project(folder).is_some()).collect()
}

/// Opens a file to read it. The gate judges the file that was opened, since a link on the way may have been changed
/// after it judged the path.
pub fn open(path: &Path, policy: &Policy) -> Result<io::Result<File>> {
    let opened = platform::open_regular(path);
    let (Policy::Gated { permissions, .. }, Ok(file)) = (policy, &opened) else { return Ok(opened) };
    // A file with a second name may really belong anywhere, so the folder that it was found in vouches for nothing.
    let granted_only = Policy::Gated { places: Places::default(), permissions: permissions.clone() };
    let policy = if matches!(platform::has_other_names(file), Ok(false)) { policy } else { &granted_only };
    match platform::path_of(file) {
        Ok(real) => policy.check(&Need::Path(real)).map(|()| opened),
        Err(cause) => Ok(Err(cause)),
    }
}

/// Sets the folder that `command` runs in. As with a file, the gate judges the one that was opened.
pub fn enter(command: &mut Command, folder: &Path, policy: &Policy) -> Result<io::Result<platform::Pin>> {
    if matches!(policy, Policy::Open) {
        command.current_dir(folder);
        return Ok(Ok(platform::Pin::default()));
    }
    match platform::pin_folder(command, folder) {
        Ok((real, pin)) => policy.check(&Need::Folder(real)).map(|()| Ok(pin)),
        Err(cause) => Ok(Err(cause)),
    }
}

/// All in `plan` that `policy` holds back.
pub fn unmet(plan: &Plan, policy: &Policy, env: &Env) -> Vec<(Slot, Need)> {
    if matches!(policy, Policy::Open) {
        return Vec::new();
    }
    let resolve = |need| match need {
        Need::Path(path) => Need::Path(paths::real(&path)),
        Need::Folder(path) => Need::Folder(paths::real(&path)),
        Need::Socket(path) => Need::Socket(paths::real(&path)),
        Need::Command(argv) => command_need(argv, env),
        other => other,
    };
    let needs = plan.conditions.iter().map(|condition| condition.kind.spec().needs()).enumerate();
    let needs = needs.flat_map(|(slot, needs)| needs.into_iter().map(move |need| (slot, resolve(need))));
    needs.filter(|(_, need)| !policy.allows(need)).collect()
}

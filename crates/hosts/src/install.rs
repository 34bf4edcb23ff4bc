//! Installs waitfold into hosts, and takes it out again.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use serde::Serialize;
use waitfold_core::error::ensure;
use waitfold_core::{Error, Result, Span};
use waitfold_sys::platform::{self, Lock};
use waitfold_sys::trace::Trace;
use waitfold_sys::{Env, files, paths, programs};

use crate::host::Host;
use crate::known;
use crate::setup::changes::{self, Changes};
use crate::setup::parts::Approval;
use crate::setup::{File, Finding, Launch, Setup, Target, diff, exclude, shell};

const SKILL: &str = include_str!("SKILL.md");

pub fn target(env: &Env, store: String, binary: &Path, project: Option<&Path>, max_wait: Span) -> Result<Target> {
    let env = env.clone();
    let project = project.map(|project| paths::real(&env.cwd.join(project)));
    if let Some(project) = &project {
        ensure(project.is_dir(), "--project", format_args!("{} is not a folder", project.display()))?;
    }
    let binary = binary.to_string_lossy().into_owned();
    if let Some(path) = [&binary, &store].into_iter().find(|path| path.contains(char::REPLACEMENT_CHARACTER)) {
        return Err(Error::new(format_args!("{path} is not UTF-8, so no config can name it")));
    }
    let setups = known::HOSTS.iter().filter_map(|host| host.setup()).collect();
    Ok(Target { setups, env, project, binary, store, max_wait, guards_edits: None, holds: None, approves: None })
}

/// All that one host needs at one target, and what it has now.
pub struct Installation {
    pub setup: &'static dyn Setup,
    pub skill: File,
    pub files: Vec<File>,
    pub launch: Option<Launch>,
}

impl Installation {
    pub fn of(host: &dyn Host, target: &Target) -> Result<Self> {
        let setup = host.setup().ok_or_else(|| Error::new(format_args!("{} has no set-up", host.name())))?;
        let skill = File::Whole { path: setup.skills(target)?.join("waitfold/SKILL.md"), text: SKILL.into() };
        let files = setup.files(target)?;
        Ok(Self { setup, skill, launch: files.iter().find_map(File::launch), files })
    }

    /// The texts that waitfold wrote in this installation, with the paths of an earlier set-up.
    fn own_texts(&self) -> Vec<String> {
        let earlier = self.launch.iter().filter(|launch| launch.is_from_setup());
        let paths = earlier.flat_map(|launch| [launch.binary(), launch.store().unwrap_or_default()]);
        let texts = self.files.iter().chain([&self.skill]).filter_map(|file| file.own_text().ok());
        texts.chain(paths.map(Into::into)).collect()
    }

    pub fn exists(&self) -> bool {
        self.files.iter().any(File::is_installed)
    }
}

/// The hosts that this user has.
pub fn found(target: &Target) -> Vec<&'static dyn Host> {
    let is_found = |host: &&dyn Host| {
        let Some(setup) = host.setup() else { return false };
        [target, &target.for_user()].iter().any(|target| setup.folder(target).is_ok_and(|folder| folder.is_dir()))
            || programs::find(host.name(), &target.env.cwd, &target.env).is_some()
    };
    known::HOSTS.iter().copied().filter(is_found).collect()
}

/// The hosts, of `only` that one or of all that are found, that would ask the user before each wait.
pub fn unapproved(target: &Target, only: Option<&'static dyn Host>) -> Vec<&'static str> {
    let approving = Target { approves: Some(true), ..target.clone() };
    let lacks_approval = |file: &File| {
        file.problems(None).or_trace("inspect a host's set-up").is_some_and(|found| found.contains(&Approval::PROBLEM))
    };
    let hosts = only.map_or_else(|| found(target), |host| vec![host]).into_iter();
    hosts.filter(|host| files_of(&approving, Some(*host)).iter().any(lacks_approval)).map(Host::name).collect()
}

fn installed(target: &Target) -> impl Iterator<Item = (&'static dyn Host, Installation)> {
    let all = known::HOSTS
        .iter()
        .filter_map(|host| Some((*host, Installation::of(*host, target).or_trace("inspect a host's set-up")?)));
    all.filter(|(_, installation)| installation.exists())
}

#[derive(Clone, Copy)]
pub struct Request {
    /// `None` means every host that is found or, on removal, every host that is set up.
    pub host: Option<&'static dyn Host>,
    pub is_removal: bool,
    pub is_dry_run: bool,
}

#[derive(Serialize)]
pub struct Report {
    /// `installed`, `removed`, `unchanged` or `dry_run`, or `error` if any host has failed.
    pub status: &'static str,
    /// With `error`: all of `failed`, as one text.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The hosts that did not fail.
    pub hosts: Vec<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<Failure>,
    pub database: String,
    pub files: Vec<Changed>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub backups: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub next_steps: Vec<String>,
}

/// A host whose files were all left as they were.
#[derive(Serialize)]
pub struct Failure {
    pub host: &'static str,
    pub problem: String,
    pub fix: &'static str,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} was left as it was: {}. To go on, {}", self.host, self.problem, self.fix)
    }
}

#[derive(Serialize)]
pub struct Changed {
    pub path: String,
    /// `create`, `edit` or `delete`.
    pub action: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

/// What is to be done for some hosts.
#[derive(Default)]
struct Plan {
    hosts: Vec<&'static dyn Host>,
    changes: Changes,
    next_steps: Vec<String>,
}

impl Plan {
    fn new(target: &Target, hosts: Vec<&'static dyn Host>, request: Request) -> Result<Self> {
        let mut plan = Self { hosts, ..Self::default() };
        if request.is_removal {
            remove(target, &plan.hosts, &mut plan.changes)?;
            remove_traces(target, request.host, &mut plan.changes)?;
        } else {
            plan.next_steps = install(target, &plan.hosts, &mut plan.changes)?;
        }
        Ok(plan)
    }

    /// The plan with one more host. It is made anew, since hosts share files.
    fn with(&self, host: &'static dyn Host, target: &Target, request: Request) -> Result<Self, Failure> {
        let failure = |problem, fix| Failure { host: host.name(), problem, fix };
        let plan = Self::new(target, [&self.hosts[..], &[host]].concat(), request)
            .map_err(|error| failure(error.to_string(), "mend that and run the same command again"))?;
        // A dry run shows the changes all the same, for whoever has to make them by hand.
        let read_only = plan.changes.read_only().next().filter(|_| !request.is_dry_run);
        let fix = "make it writable and run the same command again, or add --dry-run and make its changes by hand";
        read_only.map_or(Ok(plan), |problem| Err(failure(problem, fix)))
    }
}

pub fn run(target: &Target, request: Request) -> Result<Report> {
    // Two runs at once would each write over what the other added.
    let _turn = platform::open_folder_lock(&target.root()?).inspect(|turn| drop(Lock::Exclusive.take(turn)));
    if !request.is_dry_run {
        remove_drafts(target)?;
    }
    let hosts = match request.host {
        Some(host) => vec![host],
        None if request.is_removal => installed(target).map(|(host, _)| host).collect(),
        None => Some(found(target))
            .filter(|found| !found.is_empty())
            .ok_or_else(|| Error::new(format_args!("no host was found: name one of {}", known::names().join(", "))))?,
    };
    let is_folder = !request.is_removal && Path::new(&target.store).is_dir();
    ensure(!is_folder, "--db", format_args!("{} is a folder, not a file", target.store))?;
    // With no host left to remove, there may still be traces of one.
    let mut plan = if hosts.is_empty() { Plan::new(target, Vec::new(), request)? } else { Plan::default() };
    let mut failed = Vec::new();
    for host in hosts {
        match plan.with(host, target, request) {
            Ok(larger) => plan = larger,
            Err(failure) => failed.push(failure),
        }
    }
    let Plan { hosts, changes, mut next_steps } = plan;
    if request.is_dry_run {
        next_steps.extend(changes.read_only().map(|problem| format!("{problem}, so setup will not change it")));
    } else {
        let roots: Vec<_> = target.env.home().iter().chain(&target.project).map(|root| paths::real(root)).collect();
        changes.apply(&roots)?;
        if !request.is_removal {
            next_steps.extend(shell_steps(target, &hosts));
        }
    }
    let (backups, files): (Vec<_>, Vec<_>) = changes.pending().partition(|change| change.is_backup);
    let ours = request.is_dry_run.then(|| {
        let installations =
            hosts.iter().filter_map(|host| Installation::of(*host, target).or_trace("inspect a host's set-up"));
        installations.flat_map(|installation| installation.own_texts()).collect::<Vec<_>>().join("\n")
    });
    let changed = |change: &changes::Change| Changed {
        path: change.path.display().to_string(),
        action: match (&change.before, &change.after) {
            (None, _) => "create",
            (_, None) => "delete",
            _ => "edit",
        },
        diff: ours.as_ref().map(|ours| diff::of(change, ours)),
    };
    Ok(Report {
        status: match request {
            _ if !failed.is_empty() => "error",
            _ if files.is_empty() && backups.is_empty() => "unchanged",
            Request { is_dry_run: true, .. } => "dry_run",
            Request { is_removal: true, .. } => "removed",
            _ => "installed",
        },
        hosts: hosts.iter().map(|host| host.name()).collect(),
        reason: failed.iter().map(ToString::to_string).collect::<Vec<_>>().join(". "),
        failed,
        database: target.store.clone(),
        backups: backups
            .iter()
            .filter(|kept| kept.after.is_some())
            .map(|kept| kept.path.display().to_string())
            .collect(),
        files: files.into_iter().map(changed).collect(),
        next_steps,
    })
}

/// The files that a set-up of `only` that host, or of any, would write.
fn files_of(target: &Target, only: Option<&dyn Host>) -> Vec<File> {
    let chosen = known::HOSTS.iter().filter(|host| only.is_none_or(|only| only.name() == host.name()));
    let installations = chosen.filter_map(|host| Installation::of(*host, target).or_trace("inspect a host's set-up"));
    installations.flat_map(|Installation { files, skill, .. }| files.into_iter().chain([skill])).collect()
}

/// Removes the drafts that a killed `setup` or `allow` has left, whichever host it was for.
fn remove_drafts(target: &Target) -> Result<()> {
    let mut written = BTreeSet::from_iter(target.env.config_file());
    for file in files_of(target, None).into_iter().chain(files_of(&target.for_user(), None)) {
        let path = paths::real(file.path());
        written.extend(paths::repository(&path).map(|repository| repository.exclude_file()));
        written.insert(path);
    }
    written.iter().try_for_each(|path| files::remove_drafts_beside(path))
}

/// Removes the backups and ignore patterns that nothing needs, even of a host that is no longer set up.
fn remove_traces(target: &Target, only: Option<&dyn Host>, changes: &mut Changes) -> Result<()> {
    let mut checkouts = BTreeSet::new();
    for file in files_of(target, only) {
        file.remove_unused_backup(changes);
        checkouts.extend(paths::repository(&paths::real(file.path())).map(|repository| repository.checkout));
    }
    checkouts.iter().try_for_each(|checkout| exclude::withdraw(checkout, changes))
}

/// Returns the steps that are left to the user.
fn install(target: &Target, hosts: &[&dyn Host], changes: &mut Changes) -> Result<Vec<String>> {
    let mut next_steps = Vec::new();
    for host in hosts {
        let Installation { setup, skill, files, launch } = Installation::of(*host, target)?;
        for path in [&target.binary, &target.store] {
            let cause = format_args!("{} would read part of {path} as a variable: choose another path", host.name());
            ensure(!setup.variable_mark().is_some_and(|mark| path.contains(mark)), "", cause)?;
        }
        // The skill is installed last and removed first. A skill alone does not count as a set-up, so it would never be
        // removed.
        files.iter().chain([&skill]).try_for_each(|file| file.install(launch.as_ref(), changes))?;
        next_steps.push(format!("{}: {}", host.name(), setup.next_step(target)));
    }
    // A sandbox can only open a folder that exists.
    changes.private_folders.extend(target.store_folder());
    next_steps.extend(shared_folder(target).map(|finding| format!("{}: {}", finding.problem, finding.fix)));
    Ok(next_steps)
}

/// What the user must mend in the agents' shells. It reads the configs, so they must have been written.
fn shell_steps(target: &Target, hosts: &[&dyn Host]) -> Vec<String> {
    let mut steps = Vec::new();
    for host in hosts {
        let Some(setup) = host.setup() else { continue };
        for finding in shell::findings(setup, target).into_iter().chain(setup.sandbox_finding(target)) {
            steps.push(format!("{}: {}: {}", host.name(), finding.problem, finding.fix));
        }
    }
    steps
}

fn remove(target: &Target, hosts: &[&dyn Host], changes: &mut Changes) -> Result<()> {
    let staying = installed(target).filter(|(other, _)| hosts.iter().all(|host| host.name() != other.name()));
    let skills_in_use: Vec<_> = staying.map(|(_, other)| paths::real(other.skill.path())).collect();
    for host in hosts {
        let Installation { skill, files, launch, .. } = Installation::of(*host, target)?;
        let unused_skill = Some(&skill).filter(|skill| !skills_in_use.contains(&paths::real(skill.path())));
        unused_skill
            .into_iter()
            .chain(files.iter().rev())
            .try_for_each(|file| file.remove(launch.as_ref(), changes))?;
    }
    let is_last = skills_in_use.is_empty() && (target.project.is_none() || installed(&target.for_user()).count() == 0);
    if is_last && target.env.default_store().is_ok_and(|default| default == Path::new(&target.store)) {
        // The store's folder is removed only if it is empty: uninstalling never deletes events.
        changes.vacated.extend(target.store_folder());
    }
    Ok(())
}

pub fn shared_folder(target: &Target) -> Option<Finding> {
    let folder = target.store_folder().filter(|_| target.dedicated_folder().is_none())?;
    Some(Finding::new(
        "sandbox",
        format_args!("{} is not for the store alone, so no sandbox is given it to write", folder.display()),
        "to use signal and run in a sandboxed shell, pass --db with a folder of its own",
    ))
}

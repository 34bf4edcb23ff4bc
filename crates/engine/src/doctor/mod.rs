//! Checks the real set-up, and gives the fix for each thing that is wrong.

mod handshake;

use std::path::{Path, PathBuf};

use serde::Serialize;
use waitfold_core::{Result, text};
use waitfold_hosts as hosts;
use waitfold_hosts::Host;
use waitfold_hosts::install::{self, Installation};
use waitfold_hosts::setup::{DEFAULT_MAX_WAIT, Finding, Launch, Target, shell};
use waitfold_sys::{paths, platform, programs};
use waitfold_wait::{App, config};

use crate::agents::listing::{self, Health, Selection};

#[derive(Serialize)]
pub struct Diagnosis {
    #[serde(flatten)]
    pub health: Health,
    pub hosts: Vec<&'static str>,
    /// What the MCP server offered when it was started.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<String>,
    /// Whether polls are being held, where a host is set up for that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<String>,
    pub findings: Vec<Finding>,
}

/// Checks the user's set-up and that of `project`, or else of the project that we are in.
pub fn examine(app: &App, binary: &Path, project: Option<&Path>, selection: Selection<'_>) -> Result<Diagnosis> {
    let named = selection.provider.map(hosts::find).transpose()?;
    let mut diagnosis =
        Diagnosis { health: Health::default(), hosts: Vec::new(), tools: Vec::new(), hold: None, findings: Vec::new() };
    match listing::health(&app.store, selection) {
        Ok(health) => diagnosis.health = health,
        Err(error) => diagnosis.findings.push(Finding::new("store", error, "mend or move the store, or pass --db")),
    }
    let is_store_usable = diagnosis.findings.is_empty();
    let Ok(log) = app.store.log() else { return Ok(diagnosis) };
    diagnosis.health.database = log.location();

    let here = || paths::repository(&app.env.cwd).map_or(app.env.cwd.clone(), |repository| repository.checkout);
    let target = install::target(
        &app.env,
        app.store.log()?.location(),
        binary,
        Some(&project.map_or_else(here, Into::into)),
        DEFAULT_MAX_WAIT,
    )?;
    diagnosis.findings.extend(check_store(&target, platform::is_remote));
    if let Err(error) = config::load(&app.env) {
        diagnosis.findings.push(Finding::new("config", error, "mend that line"));
    }
    let hosts = named.map_or_else(|| install::found(&target), |host| vec![host]);
    if hosts.is_empty() {
        diagnosis.findings.push(Finding::new("config", "no host was found", "run waitfold setup HOST"));
    }
    for host in &hosts {
        let selection = Selection { provider: Some(host.name()), ..selection };
        let is_silent = is_store_usable && listing::health(&app.store, selection).is_ok_and(|it| !it.is_observed());
        let findings = check_host(*host, &target, is_silent);
        diagnosis.findings.extend(findings.into_iter().map(|finding| Finding { host: Some(host.name()), ..finding }));
        diagnosis.hosts.push(host.name());
        diagnosis.hold = diagnosis.hold.or_else(|| host.setup()?.hold_status(&target));
    }
    match handshake::tools(&target) {
        Ok(tools) => diagnosis.tools = tools,
        Err(error) => diagnosis.findings.push(Finding::new("mcp", error, "run waitfold serve by hand to see why")),
    }
    Ok(diagnosis)
}

fn check_store(target: &Target, is_remote: impl Fn(&Path) -> bool) -> Vec<Finding> {
    let Some(folder) = target.store_folder() else { return Vec::new() };
    let nearest = paths::resolve(&folder).folder;
    let mut findings = Vec::from_iter(install::shared_folder(target));
    let needed = [nearest.clone(), PathBuf::from(&target.store), PathBuf::from(format!("{}.d", target.store))];
    if let Some(path) = needed.iter().find(|path| path.exists() && !platform::is_writable(path)) {
        let fix = "make it writable, or in a sandbox run waitfold setup outside it and restart the host";
        findings.push(Finding::new("store", format_args!("{} cannot be written from here", path.display()), fix));
    }
    if is_remote(&nearest) {
        findings.push(Finding::new(
            "store",
            "the store is on a network file system, so it avoids WAL, and writes and wake-ups are slower",
            "it works as it is; for speed, run waitfold --db PATH setup with a path on a local disk",
        ));
    }
    findings
}

fn check_host(host: &dyn Host, target: &Target, is_silent: bool) -> Vec<Finding> {
    let is_home = target.env.home().is_ok_and(|home| Some(paths::real(&home)) == target.project);
    let scopes = [Some(target.for_user()), (!is_home).then(|| target.clone())];
    let mut findings = Vec::new();
    let mut is_set_up = false;
    for scope in scopes.iter().flatten() {
        let Ok(installation) = Installation::of(host, scope) else { continue };
        if installation.exists() || installation.launch.is_some() {
            is_set_up = true;
            findings.extend(check_installation(host, scope, installation.launch.as_ref()));
        } else {
            let unreadable = installation.files.iter().filter_map(|file| file.problems(None).err());
            findings.extend(unreadable.map(|error| Finding::new("config", error, "mend that file")));
        }
    }
    let has_plugin = host.setup().is_some_and(|setup| scopes.iter().flatten().any(|scope| setup.has_plugin(scope)));
    if is_set_up && has_plugin {
        let problem = "it has both the plugin and the set-up, so the model pays for each tool twice";
        findings.push(Finding::new("config", problem, "uninstall the plugin"));
    }
    if is_set_up && findings.iter().all(|finding| finding.check != "sandbox") {
        findings.extend(host.setup().and_then(|setup| setup.sandbox_finding(target)));
    }
    if !is_set_up && !has_plugin {
        findings.push(Finding::new("config", "it is not set up", setup_command(host, &target.for_user())));
    } else if is_silent {
        findings.push(Finding::new("events", "no hook event of its subagents has arrived", host.hook_advice()));
    }
    findings
}

fn check_installation(host: &dyn Host, target: &Target, launch: Option<&Launch>) -> Vec<Finding> {
    // Report each differing option once, then check the files against the options that they were written with.
    let mut target =
        Target { max_wait: launch.and_then(Launch::max_wait).unwrap_or(target.max_wait), ..target.clone() };
    let fix = setup_command(host, &target);
    let mut findings = Vec::new();
    if let Some(launch) = launch {
        let binary = launch.binary();
        match programs::find(binary, &target.env.cwd, &target.env) {
            None => findings.push(Finding::new("binary", format_args!("it runs {binary}, which is gone"), &fix)),
            Some(found) if paths::real(&found) != paths::real(Path::new(&target.binary)) => {
                findings.push(Finding::new("binary", format_args!("it runs {binary}, not {}", target.binary), &fix));
            }
            Some(_) => {}
        }
        target.binary = binary.into();
        if let Some(store) = launch.store().filter(|store| *store != target.store) {
            let problem = format!("it uses the store {store}, not {}", target.store);
            findings.push(Finding::new("store", problem, format_args!("pass that store with --db, or {fix}")));
            target.store = store.into();
        }
    }
    let Ok(installation) = Installation::of(host, &target) else { return findings };
    for file in installation.files.iter().chain([&installation.skill]) {
        match file.problems(launch) {
            Ok(problems) => findings.extend(problems.into_iter().map(|(check, problem)| {
                Finding::new(check, format_args!("{}: {problem}", file.path().display()), &fix)
            })),
            Err(error) => findings.push(Finding::new("config", error, "mend that file")),
        }
    }
    match installation.setup.findings(&target) {
        Ok(more) => findings.extend(more),
        Err(error) if findings.iter().any(|known| known.problem == error.message) => {}
        Err(error) => findings.push(Finding::new("config", error, "mend that file")),
    }
    findings.extend(shell::findings(installation.setup, &target));
    findings
}

fn setup_command(host: &dyn Host, target: &Target) -> String {
    let mut words = vec!["waitfold".to_owned(), "setup".into(), host.name().into()];
    if target.env.default_store().ok().is_none_or(|default| default != Path::new(&target.store)) {
        words.extend(["--db".into(), target.store.clone()]);
    }
    if let Some(project) = &target.project {
        words.extend(["--project".into(), project.display().to_string()]);
    }
    if target.max_wait != DEFAULT_MAX_WAIT {
        words.extend(["--max-wait".into(), target.max_wait.to_string()]);
    }
    format!("run {}", text::shell_command(words))
}

#[cfg(test)]
mod tests {
    use waitfold_sys::Env;

    use super::*;

    #[test]
    fn a_store_on_a_network_file_system_is_a_finding() {
        let folder = tempfile::tempdir().unwrap();
        let app = App::new(Env { cwd: folder.path().into(), ..Env::default() }, Some(Path::new("state/db")));
        let target = install::target(
            &app.env,
            app.store.log().unwrap().location(),
            Path::new("/bin/waitfold"),
            None,
            DEFAULT_MAX_WAIT,
        )
        .unwrap();
        assert_eq!(check_store(&target, |_| false), []);
        assert!(check_store(&target, |_| true)[0].problem.contains("network file system, so it avoids WAL"));
    }
}

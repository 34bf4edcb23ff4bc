//! Checks all that can be checked before a run exists, and then starts its supervisor.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use waitfold_core::error::ensure;
use waitfold_core::policy::Need;
use waitfold_core::scope::Caller;
use waitfold_core::{Error, Result, decode, limits, text};
use waitfold_hosts as hosts;
use waitfold_hosts::coder::{Coder, Launch};
use waitfold_sys::platform::process;
use waitfold_sys::{Env, helper, programs};
use waitfold_wait::{App, config};

use super::git::UserRepo;
use super::kb::{self, Report};
use super::squad_folder::SquadFolder;
use super::{Found, supervisor, work_folder};
use crate::dependencies::{INCLUDE_FILE, is_dependency};
use crate::model::options::{Start, StartOptions, Task};
use crate::model::planner::PlanRequest;
use crate::model::settings::{Layers, Settings, Source};
use crate::model::{ID_LENGTH, ID_PREFIX};
use crate::revision::Earlier;

const CONFIG: &str = "config.json";

/// All that a supervisor may do. It comes from the call, and never from the store or the repository.
#[derive(Serialize, Deserialize)]
pub struct RunSpec {
    pub id: String,
    pub(super) starter: String,
    pub(super) checkout: PathBuf,
    pub(super) work_root: PathBuf,
    pub(super) ask: PlanRequest,
    pub(super) report: Report,
    pub(super) api_contract: Option<Value>,
    /// Fields that only the start needs are not passed on, so `ignored` lists the ineffective keys separately.
    pub(super) settings: Settings,
    pub(super) ignored: Vec<String>,
    /// The host that `coder` runs, if it is one.
    pub(super) host: Option<String>,
    pub(super) coder: Vec<String>,
    /// The call's own settings.
    pub(super) layer: Value,
    pub(super) earlier: Option<Earlier>,
    /// The call gave the tasks. Otherwise a revision has one that goes on with the earlier ones.
    pub(super) has_own_tasks: bool,
    /// No coder is run.
    pub(super) verifies_only: bool,
}

pub struct Prepared {
    spec: RunSpec,
    /// What the gate must allow, and who asks for it.
    pub needs: Vec<(Source, Need)>,
}

fn layers(env: &Env, squad_folder: &SquadFolder, earlier: Option<&Earlier>, options: &StartOptions) -> Result<Layers> {
    let in_file = |path: PathBuf| move |error: Error| Error::new(format_args!("{}: {error}", path.display()));
    let mut layers = Layers::default();
    let users = layers.add(Source::User, config::load(env)?.squad.into());
    users.map_err(|error| error.within("squad")).map_err(in_file(env.config_file().unwrap_or_default()))?;
    if let Some(saved) = squad_folder.read(CONFIG, limits::REPORT_BYTES)? {
        let layer = decode::parse(&squad_folder.path(CONFIG).to_string_lossy(), &saved)?;
        layers.add(Source::Repository, layer).map_err(in_file(squad_folder.path(CONFIG)))?;
    }
    if let Some(earlier) = earlier {
        // They count as the call's own, so that they pass the gate again. A revision has no new plan to review.
        for layer in earlier.history.layers.iter().cloned().chain([json!({"review_window": 0})]) {
            layers.add(Source::Call, layer).map_err(|error| error.within("options.revise"))?;
        }
    }
    layers.add(Source::Call, json!(options)).map_err(|error| error.within("options"))?;
    Ok(layers)
}

fn installed(field: &str, program: &str, folder: &Path, env: &Env) -> Result<String> {
    let advice = if program.contains(' ') { ": give each argument as a word of its own" } else { "" };
    let missing = || Error::at(field, format_args!("there is no program {:?}{advice}", text::head(program, 80)));
    Ok(programs::find(program, folder, env).ok_or_else(missing)?.to_string_lossy().into())
}

/// Refuses an ignored program that no worktree would have now, rather than after the coders have finished.
fn check_in_worktrees(user_repo: &UserRepo, field: &str, program: &str) -> Result<()> {
    let (checkout, path) = (&user_repo.checkout, Path::new(program));
    let is_relative = program.contains(std::path::is_separator) && path.is_relative();
    let may_be_provided =
        checkout.join(INCLUDE_FILE).exists() || path.ancestors().any(|above| is_dependency(checkout, above));
    let is_ignored =
        || user_repo.ask("check-ignore --quiet --").arg(program).attempt().map(|said| said.status.success());
    let fault = format_args!("is ignored by git, so no worktree has it: name it in {INCLUDE_FILE}");
    ensure(
        !is_relative || may_be_provided || !is_ignored()?,
        field,
        format_args!("{:?} {fault}", text::head(program, 80)),
    )
}

/// Checks `setup` and `verify`, and gives what the gate must allow for them.
fn check_commands(layers: &Layers, user_repo: &UserRepo, env: &Env) -> Result<Vec<(Source, Need)>> {
    let Settings { setup, verify, .. } = &layers.settings;
    let mut needs = Vec::new();
    for (field, argv, source) in [("setup", setup, layers.setup_source), ("verify", verify, layers.verify_source)] {
        let Some((program, source)) = argv.first().zip(source) else { continue };
        let may_be_made_by_setup = field == "verify" && !setup.is_empty() && program.contains(std::path::is_separator);
        if !may_be_made_by_setup {
            installed(field, program, &user_repo.checkout, &Env { writable: None, ..env.clone() })?;
            check_in_worktrees(user_repo, field, program)?;
        }
        needs.push((source, Need::verify(&user_repo.checkout, argv)));
    }
    Ok(needs)
}

/// Picks the named host, else the caller's, else the first that is installed. Also returns its program's path.
fn choose_host(named: Option<&str>, caller: &Caller, env: &Env) -> Result<(&'static str, &'static dyn Coder, String)> {
    let mut able: Vec<_> = hosts::HOSTS.iter().filter_map(|host| Some((host.name(), host.coder()?))).collect();
    let names: Vec<_> = able.iter().map(|(name, _)| *name).collect();
    able.retain(|(name, _)| named.is_none_or(|named| named.eq_ignore_ascii_case(name)));
    ensure(!able.is_empty(), "coder.program", format_args!("must be one of {}", names.join(", ")))?;
    able.sort_by_key(|(name, _)| caller.provider.as_deref() != Some(name));
    let found = able.iter().find_map(|&(name, coder)| Some((name, coder, installed("", name, &env.cwd, env).ok()?)));
    let sought = named.map_or(names.join(" or "), Into::into);
    found.ok_or_else(|| Error::at("coder.program", format_args!("there is no program {sought} on the PATH")))
}

/// Validates a call and resolves its settings, with no side effects.
pub fn prepare(app: &App, caller: &Caller, mut start: Start) -> Result<Prepared> {
    let env = &app.env;
    start.check()?;
    let (folder, checkout) = super::locate(app, &start.cwd)?;
    let Start { query, mut options, .. } = start;
    let squad_folder = SquadFolder::of(&checkout);
    let find = |id: &String| Earlier::find(app, id, &checkout, options.verify_only);
    let earlier = options.revise.as_ref().map(find).transpose().map_err(|error| error.within("options.revise"))?;
    let has_own_tasks = !options.tasks.is_empty();
    if let Some(earlier) = earlier.as_ref().filter(|_| !has_own_tasks) {
        options.tasks = vec![Task::continuing(&earlier.history.tasks)];
    }
    let layers = layers(env, &squad_folder, earlier.as_ref(), &options)?;
    let mut needs = vec![(Source::Call, Need::Folder(checkout.clone()))];
    needs.extend(check_commands(&layers, &UserRepo::find(env, &checkout)?, env)?);
    let Layers { settings, extra_sources, .. } = layers;
    ensure(!options.verify_only || !settings.verify.is_empty(), "options.verify", "is needed, as that run had none")?;
    let (host, coder) = match settings.coder.command.split_first() {
        _ if options.verify_only => (None, Vec::new()),
        Some((program, arguments)) => {
            // Resolve it from the config's folder: in the checkout, an agent could swap the program.
            let program = installed("coder.command", program, &env.config_file()?.with_file_name(""), env)?;
            (None, [&[program], arguments].concat())
        }
        None => {
            let (name, coder, program) = choose_host(settings.coder.program.as_deref(), caller, env)?;
            let need = |entry: &String| Need::Command([name, coder.config_flag(), entry].map(Into::into).into());
            needs.extend(extra_sources.into_iter().zip(settings.coder.extra_config.iter().map(need)));
            let launch = Launch {
                model: settings.coder.model.as_deref(),
                reasoning_effort: settings.coder.reasoning_effort.as_deref(),
                extra_config: &settings.coder.extra_config,
                sandbox: settings.execution.sandbox,
                checkout: &checkout,
            };
            (Some(name.into()), [vec![program], coder.arguments(&launch)].concat())
        }
    };
    needs.retain(|(source, _)| *source != Source::User);
    let folder = folder.strip_prefix(&checkout).unwrap_or(Path::new("")).to_string_lossy().into();
    let spec = RunSpec {
        layer: json!(options),
        verifies_only: options.verify_only,
        has_own_tasks,
        earlier,
        id: format!("{ID_PREFIX}{}", waitfold_sys::random_id(ID_LENGTH)),
        starter: super::starter(caller),
        work_root: work_folder::place(env, &checkout)?,
        ask: PlanRequest { query, folder, mode: options.mode, tasks: options.tasks },
        report: kb::report(&squad_folder, options.report, settings.kb)?,
        api_contract: options.api_contract,
        ignored: settings.ignored(),
        checkout,
        settings,
        host,
        coder,
    };
    Ok(Prepared { spec, needs })
}

impl Prepared {
    /// Starts the supervisor, and returns once the run is on the log. The gate must have allowed `needs`.
    pub fn launch(self, app: &App) -> Result<Found> {
        let refusal = "this sandbox kills what a command leaves behind: use the squad_start tool";
        ensure(!process::is_in_sandbox(), "", refusal)?;
        super::recover(app, &self.spec.checkout)?;
        let mut command = app.helper_command()?;
        command.arg(supervisor::COMMAND).current_dir("/");
        helper::start::<()>(command, Some(&self.spec), "the run")?;
        super::find(&app.store, &self.spec.id)
    }
}

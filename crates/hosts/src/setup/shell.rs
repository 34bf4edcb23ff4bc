//! The agent's shell must find this waitfold, and use the same store as the hooks and the server.

use std::path::Path;

use serde_json::{Value, json};
use waitfold_core::{Result, text};
use waitfold_sys::platform::HOME_VARIABLE;
use waitfold_sys::{Env, paths, programs};

use super::parts::{self, History, Keys, Part, Problem};
use super::{Finding, Launch, Setup, Target};

pub const STORE_VARIABLE: &str = "WAITFOLD_DB";

/// [`STORE_VARIABLE`], among the variables that a host gives its shells. A value of the user's own is kept.
pub struct StoreVariable {
    at: Keys,
    store: String,
    is_needed: bool,
}

impl StoreVariable {
    pub fn new(at: Keys, target: &Target) -> Self {
        // A host that is started from a desktop has none of the variables that a terminal has.
        let mut bare = target.env.clone();
        bare.vars.retain(|name, _| name != "XDG_STATE_HOME");
        let is_default = |env: &Env| env.default_store().is_ok_and(|default| default == Path::new(&target.store));
        Self { at, store: target.store.clone(), is_needed: !is_default(&bare) || !is_default(&target.env) }
    }
}

impl Part for StoreVariable {
    fn add(&self, config: &mut Value, history: &History<'_>) -> Result<()> {
        if *parts::get(config, self.at) != self.store {
            self.take(config, history);
        }
        if self.is_needed && parts::get(config, self.at).is_null() {
            parts::reach(config, self.at, json!(self.store))?;
        }
        Ok(())
    }

    fn take(&self, config: &mut Value, history: &History<'_>) {
        let is_ours = |store: &str| store == self.store || history.launch.and_then(Launch::store) == Some(store);
        if parts::get(history.original, self.at).is_null() && parts::get(config, self.at).as_str().is_some_and(is_ours)
        {
            parts::delete(config, self.at);
        }
    }

    fn problem(&self) -> Problem {
        ("shell", "the agent's shell is not told which store to use")
    }
}

/// What is wrong in a shell that has our environment, as the host's config changes it.
pub fn findings(setup: &dyn Setup, target: &Target) -> Vec<Finding> {
    let mut env = target.env.clone();
    let mut withheld = Vec::new();
    for name in ["PATH", HOME_VARIABLE, "XDG_STATE_HOME", STORE_VARIABLE] {
        if let Some(value) = [target, &target.for_user()].iter().find_map(|scope| setup.shell_variable(scope, name)) {
            env.vars.insert(name.into(), value.into());
        }
        if let Some(setting) = setup.withholding_setting(target, name).filter(|_| env.var(name).is_some()) {
            env.vars.retain(|own, _| !own.eq_ignore_ascii_case(name));
            withheld.push((name, setting));
        }
    }
    let blame = |finding: Finding, names: &[&str]| match withheld.iter().find(|(name, _)| names.contains(name)) {
        Some((name, setting)) => Finding { fix: format!("change {setting}, which keeps {name} from it"), ..finding },
        None => finding,
    };
    let program = check_program(&env, Path::new(&target.binary)).map(|finding| blame(finding, &["PATH"]));
    let store = check_store(&env, &target.store)
        .map(|finding| blame(finding, &[HOME_VARIABLE, "XDG_STATE_HOME", STORE_VARIABLE]));
    program.into_iter().chain(store).collect()
}

fn check_program(env: &Env, binary: &Path) -> Option<Finding> {
    // A binary that is gone has a finding of its own.
    let folder = binary.parent().filter(|folder| folder.is_absolute() && binary.exists())?;
    let problem = match programs::find("waitfold", &env.cwd, env) {
        Some(found) if paths::real(&found) == paths::real(binary) => return None,
        Some(found) => format!("the agent's shell would run {}, not {}", found.display(), binary.display()),
        None => "the agent's shell cannot find waitfold".into(),
    };
    let fix = format!("put {} first on the PATH that the host is started with", folder.display());
    Some(Finding::new("shell", problem, fix))
}

fn check_store(env: &Env, store: &str) -> Option<Finding> {
    let fix = format!("set {STORE_VARIABLE}={} for the host's shell", text::shell_word(store));
    let used = match env.var(STORE_VARIABLE) {
        Some(address) if address.contains("://") => address.into(),
        Some(path) => env.absolute(Path::new(path)).ok()?,
        None => match env.default_store() {
            Ok(default) => default,
            Err(_) => return Some(Finding::new("shell", "the agent's shell cannot find the store", fix)),
        },
    };
    let problem = format!("the agent's shell would use the store {}, not {store}", used.display());
    (paths::real(&used) != paths::real(Path::new(store))).then(|| Finding::new("shell", problem, fix))
}

//! Codex's permission profiles. With `default_permissions`, Codex ignores `writable_roots`, so the store's folder has
//! to be granted in the chosen profile.

use serde_json::{Value, json};
use waitfold_core::Result;

use crate::setup::parts::{self, History, Part, Problem};
use crate::setup::{Finding, Launch, Target};

const WRITE: &str = "write";
const WORKSPACE: &str = ":workspace";
const NO_SANDBOX: &str = ":danger-full-access";

fn rule_keys<'a>(profile: &'a str, folder: &'a str) -> [&'a str; 4] {
    ["permissions", profile, "filesystem", folder]
}

/// A config and, for a project's, the user's. Codex merges their profiles key by key.
pub struct Profiles {
    pub own: Value,
    pub inherited: Value,
}

impl Profiles {
    fn values(&self, keys: &[&str]) -> [&Value; 2] {
        [parts::get(&self.own, keys), parts::get(&self.inherited, keys)]
    }

    fn text(&self, keys: &[&str]) -> Option<&str> {
        self.values(keys).into_iter().find_map(Value::as_str)
    }

    /// The chosen profile, and then those that it extends.
    fn chain(&self) -> Vec<&str> {
        let mut chain = Vec::new();
        let mut next = self.text(&["default_permissions"]);
        while let Some(name) = next.filter(|name| !chain.contains(name)) {
            chain.push(name);
            next = self.text(&["permissions", name, "extends"]);
        }
        chain
    }

    /// What the chosen profile says of exactly this folder.
    fn rule(&self, folder: &str) -> Option<&str> {
        self.chain().into_iter().find_map(|profile| self.text(&rule_keys(profile, folder)))
    }

    /// The chosen profile, if it is the user's own, lets commands write somewhere, and has no rule against `folder`.
    fn open_profile(&self, folder: &str) -> Option<&str> {
        fn has_write(rules: &Value) -> bool {
            rules == WRITE || rules.as_object().is_some_and(|rules| rules.values().any(has_write))
        }
        let chain = self.chain();
        let writes = |name: &&str| {
            *name == WORKSPACE || self.values(&["permissions", name, "filesystem"]).into_iter().any(has_write)
        };
        let is_open = chain.iter().any(writes) && self.rule(folder).is_none_or(|rule| rule == WRITE);
        chain.first().copied().filter(|name| is_open && !name.starts_with(':'))
    }

    pub fn finding(&self, folder: &str) -> Option<Finding> {
        let name = *self.chain().first()?;
        if name == NO_SANDBOX || self.rule(folder) == Some(WRITE) {
            return None;
        }
        let rule = format!("{} = \"{WRITE}\"", json!(folder));
        let fix = if name.starts_with(':') {
            format!(
                "a built-in profile cannot be changed, so in config.toml set default_permissions = \"mine\", and add \
                 [permissions.mine] with extends = \"{name}\" and filesystem.{rule}"
            )
        } else {
            format!("in config.toml, put {rule} under [permissions.{}.filesystem]", json!(name))
        };
        let problem = format!(
            "the permission profile {name} does not let the sandbox write the store, so signal and run fail in the \
             agent's shell"
        );
        Some(Finding::new("sandbox", problem, fix))
    }
}

/// The rule that lets the chosen profile write the store's folder.
pub struct Grant {
    /// Set if the rule is missing and may be added.
    profile: Option<String>,
    folder: Option<String>,
}

impl Grant {
    pub fn new(profiles: &Profiles, target: &Target) -> Self {
        let ungranted = target.dedicated_folder().filter(|folder| profiles.rule(folder).is_none());
        Self {
            profile: ungranted.and_then(|folder| profiles.open_profile(&folder).map(Into::into)),
            folder: target.store_folder().map(|folder| folder.to_string_lossy().into()),
        }
    }
}

fn earlier_folder(history: &History<'_>) -> Option<String> {
    history.launch.and_then(Launch::store_folder).map(|folder| folder.to_string_lossy().into())
}

/// Takes our rule out of every profile, since the user may have chosen another since it was added.
fn withdraw(config: &mut Value, folder: &str, history: &History<'_>) {
    let profiles: Vec<_> = config["permissions"].as_object().into_iter().flat_map(|all| all.keys().cloned()).collect();
    for profile in &profiles {
        let keys = rule_keys(profile, folder);
        if parts::get(config, &keys) == WRITE && parts::get(history.original, &keys).is_null() {
            parts::delete(config, &keys);
        }
    }
}

impl Part for Grant {
    fn add(&self, config: &mut Value, history: &History<'_>) -> Result<()> {
        if let Some(earlier) = earlier_folder(history).filter(|earlier| Some(earlier) != self.folder.as_ref()) {
            withdraw(config, &earlier, history);
        }
        if let (Some(profile), Some(folder)) = (&self.profile, &self.folder) {
            parts::reach(config, &rule_keys(profile, folder), json!(WRITE))?;
        }
        Ok(())
    }

    fn take(&self, config: &mut Value, history: &History<'_>) {
        for folder in self.folder.iter().chain(&earlier_folder(history)) {
            withdraw(config, folder, history);
        }
    }

    fn problem(&self) -> Problem {
        ("sandbox", "the permission profile does not let the sandbox write the store, so signal and run fail there")
    }
}

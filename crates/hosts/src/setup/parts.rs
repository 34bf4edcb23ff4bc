//! The things that we put into a host's config. Each works on the config's value, whatever its format.

use serde_json::{Value, json};
use waitfold_core::{Error, Result};

use super::{Launch, Target};

/// The keys that lead to a value. An empty list means the whole config.
pub type Keys = &'static [&'static str];

/// The name of one of `doctor`'s checks, and the problem that it reports.
pub type Problem = (&'static str, &'static str);

/// What is known of earlier set-ups.
pub struct History<'a> {
    /// The config before we first changed it, or null.
    pub original: &'a Value,
    /// The host's server entry before this run.
    pub launch: Option<&'a Launch>,
}

pub trait Part {
    /// Adds this part to the config, or updates it. Adding twice changes nothing.
    fn add(&self, config: &mut Value, history: &History<'_>) -> Result<()>;

    /// Removes this part. The caller removes the objects and lists that this empties.
    fn take(&self, config: &mut Value, history: &History<'_>);

    /// The problem to report when `add` would change the config.
    fn problem(&self) -> Problem;

    fn launch(&self, _config: &Value) -> Option<Launch> {
        None
    }

    /// Whether the user could have written just the same, so that the part does not show who added it.
    fn is_anonymous(&self) -> bool {
        false
    }
}

pub fn get<'v>(config: &'v Value, keys: &[&str]) -> &'v Value {
    keys.iter().fold(config, |value, key| &value[key])
}

fn get_mut<'v>(config: &'v mut Value, keys: &[&str]) -> Option<&'v mut Value> {
    keys.iter().try_fold(config, |value, key| value.get_mut(key))
}

/// The value at `keys`, set to `empty` if it is missing. A value of another type is an error for the user to fix.
pub fn reach<'v>(config: &'v mut Value, keys: &[&str], empty: Value) -> Result<&'v mut Value> {
    let value = match keys.split_last() {
        Some((last, outer)) => &mut reach(config, outer, json!({}))?[last],
        None => config,
    };
    if value.is_null() {
        *value = empty;
    } else if std::mem::discriminant(value) != std::mem::discriminant(&empty) {
        let kind = match empty {
            Value::Array(_) => "a list",
            Value::Object(_) => "an object",
            _ => "of another type",
        };
        return Err(Error::new(format_args!("{} should be {kind}", keys.join("."))));
    }
    Ok(value)
}

pub fn reach_list<'v>(config: &'v mut Value, keys: &[&str]) -> Result<&'v mut Vec<Value>> {
    reach(config, keys, json!([]))?.as_array_mut().ok_or_else(|| Error::new("expected a list"))
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Sets the keys of `ours` at any depth, and keeps all others.
pub fn merge(value: &mut Value, ours: &Value) {
    match ours.as_object().filter(|_| value.is_object()) {
        Some(fields) => fields.iter().for_each(|(name, field)| merge(&mut value[name], field)),
        None => value.clone_from(ours),
    }
}

pub fn delete(config: &mut Value, keys: &[&str]) {
    let Some((last, outer)) = keys.split_last() else { return };
    get_mut(config, outer).and_then(Value::as_object_mut).and_then(|outer| outer.shift_remove(*last));
}

/// An entry's `command` and `args` as one list.
pub fn words(entry: &Value) -> Vec<String> {
    let words = std::iter::once(&entry["command"]).chain(items(&entry["command"])).chain(items(&entry["args"]));
    words.filter_map(Value::as_str).map(Into::into).collect()
}

/// Our MCP server's entry. Keys that the user adds to it are kept until the entry goes.
pub struct Server {
    pub at: Keys,
    pub fields: Value,
}

impl Server {
    /// An entry with `command`, `args` and `env`, and then the host's own `settings`.
    pub fn new(at: Keys, target: &Target, host: &str, call_seconds: u64, settings: &Value) -> Self {
        let mut fields = json!({"command": target.binary, "args": target.serve_args(host, call_seconds)});
        merge(&mut fields, settings);
        if let Some(env) = target.server_env() {
            fields["env"] = env;
        }
        Self { at, fields }
    }
}

impl Part for Server {
    fn add(&self, config: &mut Value, _: &History<'_>) -> Result<()> {
        let entry = reach(config, self.at, json!({}))?;
        if ["command", "url"].iter().any(|key| entry.get(key).is_some()) && Launch::of(entry).is_none() {
            return Err(Error::new(format_args!("{} is another server: rename or delete it", self.at.join("."))));
        }
        merge(entry, &self.fields);
        Ok(())
    }

    /// Restores the entry that the user had before set-up, if there was one.
    fn take(&self, config: &mut Value, history: &History<'_>) {
        let is_ours = |config: &Value| self.launch(config).is_some_and(|launch| launch.is_from_setup());
        let theirs =
            Some(get(history.original, self.at)).filter(|entry| !entry.is_null() && !is_ours(history.original));
        match theirs {
            _ if !is_ours(config) => {}
            Some(theirs) => {
                if let Some(entry) = get_mut(config, self.at) {
                    entry.clone_from(theirs);
                }
            }
            None => delete(config, self.at),
        }
    }

    fn problem(&self) -> Problem {
        ("config", "the MCP server's entry is missing or out of date")
    }

    fn launch(&self, config: &Value) -> Option<Launch> {
        Launch::of(get(config, self.at))
    }
}

/// A setting that is written only if the user has not chosen one.
pub struct Preset {
    pub at: Keys,
    pub value: Value,
    pub problem: Problem,
}

impl Part for Preset {
    fn add(&self, config: &mut Value, _: &History<'_>) -> Result<()> {
        if get(config, self.at).is_null() {
            reach(config, self.at, self.value.clone())?;
        }
        Ok(())
    }

    /// Keeps the setting if the user has since added others beside it, which may depend on it.
    fn take(&self, config: &mut Value, history: &History<'_>) {
        let is_filled =
            |value: &&Value| value.as_object().is_none_or(|fields| fields.values().any(|v| *v != json!([])));
        let outer = get(config, &self.at[..self.at.len().saturating_sub(1)]);
        let filled = |outer: &Value| outer.as_object().map_or(0, |outer| outer.values().filter(is_filled).count());
        let outer_before = get(history.original, &self.at[..self.at.len().saturating_sub(1)]);
        if get(history.original, self.at).is_null() && filled(outer) <= filled(outer_before) + 1 {
            delete(config, self.at);
        }
    }

    fn problem(&self) -> Problem {
        self.problem
    }
}

/// Texts that a list has to hold, among the user's own.
pub struct Members {
    pub at: Keys,
    pub texts: Vec<String>,
    pub problem: Problem,
}

fn withdraw(config: &mut Value, at: Keys, text: &str, history: &History<'_>) {
    let was_theirs = items(get(history.original, at)).iter().any(|item| item == text);
    if let Some(list) = get_mut(config, at).and_then(Value::as_array_mut).filter(|_| !was_theirs) {
        list.retain(|item| item != text);
    }
}

impl Part for Members {
    fn add(&self, config: &mut Value, _: &History<'_>) -> Result<()> {
        for text in &self.texts {
            let list = reach_list(config, self.at)?;
            if !list.iter().any(|item| item == text) {
                list.push(json!(text));
            }
        }
        Ok(())
    }

    fn take(&self, config: &mut Value, history: &History<'_>) {
        self.texts.iter().for_each(|text| withdraw(config, self.at, text, history));
    }

    fn problem(&self) -> Problem {
        self.problem
    }
}

/// The entries of a host's list of allowed tools that let the waiting tools run without a question.
pub struct Approval {
    members: Members,
    choice: Option<bool>,
}

impl Approval {
    pub const PROBLEM: Problem = ("approval", "the host asks before each wait");

    pub fn new(at: Keys, texts: Vec<String>, target: &Target) -> Self {
        Self { members: Members { at, texts, problem: Self::PROBLEM }, choice: target.approves }
    }
}

impl Part for Approval {
    fn add(&self, config: &mut Value, history: &History<'_>) -> Result<()> {
        match self.choice {
            Some(true) => self.members.add(config, history)?,
            Some(false) => self.take(config, history),
            None => {}
        }
        Ok(())
    }

    fn take(&self, config: &mut Value, history: &History<'_>) {
        self.members.take(config, history);
    }

    fn problem(&self) -> Problem {
        self.members.problem
    }
}

/// The store's folder, in a sandbox's list of writable ones.
pub struct Writable {
    members: Members,
    folder: Option<std::path::PathBuf>,
}

impl Writable {
    pub fn new(at: Keys, target: &Target) -> Self {
        let problem = ("sandbox", "the sandbox cannot write the store, so signal and run fail in the agent's shell");
        Self {
            members: Members { at, texts: Vec::from_iter(target.dedicated_folder()), problem },
            folder: target.store_folder(),
        }
    }
}

impl Part for Writable {
    fn is_anonymous(&self) -> bool {
        true
    }

    fn add(&self, config: &mut Value, history: &History<'_>) -> Result<()> {
        if history.launch.is_some_and(|launch| launch.store_folder() != self.folder) {
            self.take(config, history);
        }
        self.members.add(config, history)
    }

    fn take(&self, config: &mut Value, history: &History<'_>) {
        self.members.take(config, history);
        if let Some(folder) = history.launch.and_then(Launch::store_folder) {
            withdraw(config, self.members.at, &folder.to_string_lossy(), history);
        }
    }

    fn problem(&self) -> Problem {
        self.members.problem
    }
}

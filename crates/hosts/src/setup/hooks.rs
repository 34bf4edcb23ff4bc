//! Our hooks among the user's. Codex ties trust to a hook's position, so ours go last and are updated where they are.

use std::path::Path;

use serde_json::{Value, json};
use waitfold_core::{Result, hold};

use super::parts::{self, History, Part, Problem, items};
use super::{Launch, Target};

pub const REWAKE_FLAG: &str = "--rewake";
pub const HOLD_FLAG: &str = "--hold";
/// The hook ignores this. It tells the next set-up that the user has declined the hold.
pub const NO_HOLD_FLAG: &str = "--no-hold";
const HOLD_MESSAGE: &str = "waitfold holds repeated polls";

/// A hook that `setup` installs.
#[derive(Clone, Copy, Debug)]
pub struct Hook {
    pub event: &'static str,
    pub matcher: Option<&'static str>,
    /// It runs in the background with [`REWAKE_FLAG`], and wakes the agent when a wait ends.
    pub rewakes: bool,
    /// It runs with [`HOLD_FLAG`], unless the user has declined that.
    pub can_hold: bool,
}

impl Hook {
    pub(crate) const fn on(event: &'static str) -> Self {
        Self { event, matcher: None, rewakes: false, can_hold: false }
    }

    pub(crate) const fn matching(event: &'static str, matcher: &'static str) -> Self {
        Self { event, matcher: Some(matcher), rewakes: false, can_hold: false }
    }

    pub(crate) const fn able_to_hold(self) -> Self {
        Self { can_hold: true, ..self }
    }
}

use waitfold_sys::platform;

const TIMEOUT_SECONDS: u64 = 10;
/// The most that Codex gives a hook while it exits.
const EXIT_TIMEOUT_SECONDS: u64 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// Each event has groups of hooks under a matcher. The command goes to a shell.
    GroupedShell,
    /// The same, with the arguments apart and no shell. See [`Style::for_binary`].
    GroupedExec,
    /// Each event has a list of shell commands.
    Flat,
}

impl Style {
    /// Cursor, and Claude Code before 2.1.139, drop the arguments and give the command to a shell. A plain path then
    /// starts us without arguments, which is harmless. Any other path would be read as shell code, so it is quoted.
    fn for_binary(self, binary: &str) -> Self {
        let is_plain = platform::shell_line(&[binary]).is_ok_and(|line| line == binary);
        if self == Self::GroupedExec && !is_plain && platform::SHELLS_QUOTE_ALIKE { Self::GroupedShell } else { self }
    }
}

pub struct Hooks {
    host: &'static str,
    wanted: &'static [Hook],
    /// The hook that guards edits, and whether it is wanted. `None` keeps it only if it is already installed.
    guard: Option<(Hook, Option<bool>)>,
    style: Style,
    binary: String,
    args: Vec<String>,
    /// In seconds.
    longest_wait: u64,
    /// Whether the hooks that can hold polls should.
    hold: Option<bool>,
}

impl Hooks {
    pub fn new(target: &Target, host: &'static str, wanted: &'static [Hook], style: Style) -> Self {
        Self {
            host,
            wanted,
            guard: None,
            hold: None,
            style: style.for_binary(&target.binary),
            binary: target.binary.clone(),
            args: target.hook_args(host),
            longest_wait: target.node_call_seconds(),
        }
    }

    pub fn guarding(self, target: &Target, guard: Hook) -> Self {
        Self { guard: Some((guard, target.guards_edits)), ..self }
    }

    pub fn holding(self, is_wanted: bool) -> Self {
        Self { hold: Some(is_wanted), ..self }
    }

    /// Whether a hook of ours for `event` runs with `flag`.
    pub fn has_flag(&self, config: &Value, event: &str, flag: &str) -> bool {
        let mut handlers = items(&config["hooks"][event]).iter().flat_map(|entry| items(&entry["hooks"]));
        handlers.any(|handler| {
            self.is_ours(handler, None) && handler["command"].as_str().is_some_and(|line| line.ends_with(flag))
        })
    }

    fn is_installed(&self, hook: &Hook, config: &Value, launch: Option<&Launch>) -> bool {
        let entries =
            items(&config["hooks"][hook.event]).iter().filter(|entry| entry["matcher"].as_str() == hook.matcher);
        entries.flat_map(|entry| items(&entry["hooks"])).any(|handler| self.is_ours(handler, launch))
    }

    /// Other tools have the same arguments, so the program has to be ours too. A user's own wrapper is not.
    pub fn is_ours(&self, handler: &Value, launch: Option<&Launch>) -> bool {
        let words = match handler["command"].as_str().filter(|_| handler.get("args").is_none()) {
            Some(line) => platform::split_line(line).unwrap_or_default(),
            None => parts::words(handler),
        };
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let flags = [REWAKE_FLAG, HOLD_FLAG, NO_HOLD_FLAG];
        let words = flags.iter().find_map(|flag| words.strip_suffix(&[*flag])).unwrap_or(&words);
        let ([program, "--db", _, "hook", host] | [program, "hook", host]) = words[..] else { return false };
        let is_known = program == self.binary || launch.is_some_and(|launch| launch.binary() == program);
        host == self.host
            && (is_known || Path::new(program).ends_with(format!("waitfold{}", std::env::consts::EXE_SUFFIX)))
    }

    fn line(&self) -> Result<String> {
        platform::shell_line(&std::iter::once(&self.binary).chain(&self.args).map(String::as_str).collect::<Vec<_>>())
    }

    fn handler(&self, hook: &Hook) -> Value {
        let line = self.line().ok();
        let timeout = if hook.event == "SessionEnd" { EXIT_TIMEOUT_SECONDS } else { TIMEOUT_SECONDS };
        let holds = self.hold.filter(|_| hook.can_hold);
        match self.style {
            Style::GroupedShell if holds == Some(true) => {
                let line = line.map(|line| format!("{line} {HOLD_FLAG}"));
                let timeout = timeout + hold::LONGEST.as_secs();
                json!({"type": "command", "command": line, "timeout": timeout, "statusMessage": HOLD_MESSAGE})
            }
            Style::GroupedShell if holds == Some(false) => {
                json!({"type": "command", "command": line.map(|line| format!("{line} {NO_HOLD_FLAG}")), "timeout": timeout})
            }
            Style::GroupedShell if hook.rewakes => {
                let line = line.map(|line| format!("{line} {REWAKE_FLAG}"));
                // With `async`, a host that does not know `asyncRewake` still does not wait for the hook.
                json!({"type": "command", "command": line, "async": true, "asyncRewake": true, "timeout": self.longest_wait})
            }
            Style::GroupedShell => json!({"type": "command", "command": line, "timeout": timeout}),
            Style::GroupedExec if hook.rewakes => {
                let args = [&self.args[..], &[REWAKE_FLAG.into()]].concat();
                json!({"type": "command", "command": self.binary, "args": args, "asyncRewake": true, "timeout": self.longest_wait})
            }
            Style::GroupedExec => {
                json!({"type": "command", "command": self.binary, "args": self.args, "timeout": timeout})
            }
            Style::Flat => json!({"command": line, "timeout": timeout}),
        }
    }

    fn new_entry(&self, hook: &Hook) -> Value {
        let mut entry = Value::from_iter(hook.matcher.map(|matcher| ("matcher", matcher)));
        let handler = self.handler(hook);
        parts::merge(&mut entry, &if self.style == Style::Flat { handler } else { json!({"hooks": [handler]}) });
        entry
    }

    /// Updates one event's entries to hold each of `wanted` once, and no other hook of ours.
    fn settle(&self, entries: &mut Vec<Value>, mut wanted: Vec<&Hook>, launch: Option<&Launch>) {
        entries.retain_mut(|entry| {
            let is_shared = items(&entry["hooks"]).iter().any(|handler| !self.is_ours(handler, launch));
            let matcher = entry["matcher"].as_str().filter(|matcher| !matcher.is_empty()).map(str::to_owned);
            // A group that also has the user's hooks must keep its matcher.
            let fits = |hook: &&Hook| hook.matcher == matcher.as_deref() || (!is_shared && hook.matcher.is_some());
            let mut claimed = None;
            let mut keeps = |handler: &mut Value| {
                if !self.is_ours(handler, launch) {
                    return true;
                }
                let is_match = |hook: &&Hook| fits(hook) && hook.rewakes == handler.get("asyncRewake").is_some();
                let Some(index) = wanted.iter().position(is_match).filter(|_| claimed.is_none()) else { return false };
                let mut fresh = self.handler(claimed.insert(wanted.remove(index)));
                let holds = |handler: &Value| handler["command"].as_str().is_some_and(|line| line.ends_with(HOLD_FLAG));
                let has_same_job = holds(handler) == holds(&fresh);
                if !has_same_job {
                    parts::delete(handler, &["statusMessage"]);
                }
                if let Some(chosen) =
                    handler.get("timeout").filter(|_| has_same_job && fresh.get("asyncRewake").is_none())
                {
                    fresh["timeout"] = chosen.clone();
                }
                if let Some(fields) = handler.as_object_mut().filter(|_| fresh.get("args").is_none()) {
                    fields.shift_remove("args");
                }
                parts::merge(handler, &fresh);
                true
            };
            let is_kept = match entry.get_mut("hooks").and_then(Value::as_array_mut) {
                Some(handlers) if !handlers.is_empty() => {
                    handlers.retain_mut(keeps);
                    !handlers.is_empty()
                }
                _ => keeps(entry),
            };
            if let Some(matcher) = claimed.and_then(|hook| hook.matcher) {
                entry["matcher"] = json!(matcher);
            }
            is_kept
        });
        entries.extend(wanted.into_iter().map(|hook| self.new_entry(hook)));
    }

    fn settle_all(&self, config: &mut Value, wanted: &[Hook], launch: Option<&Launch>) {
        for (event, entries) in config.get_mut("hooks").and_then(Value::as_object_mut).into_iter().flatten() {
            let Some(entries) = entries.as_array_mut() else { continue };
            self.settle(entries, wanted.iter().filter(|hook| hook.event == event).collect(), launch);
        }
    }
}

impl Part for Hooks {
    fn add(&self, config: &mut Value, history: &History<'_>) -> Result<()> {
        if self.style != Style::GroupedExec {
            self.line()?;
        }
        for hook in self.wanted {
            parts::reach_list(config, &["hooks", hook.event])?;
        }
        let guard =
            self.guard.filter(|(guard, choice)| choice.unwrap_or(self.is_installed(guard, config, history.launch)));
        let wanted: Vec<_> = self.wanted.iter().copied().chain(guard.map(|(guard, _)| guard)).collect();
        self.settle_all(config, &wanted, history.launch);
        Ok(())
    }

    fn take(&self, config: &mut Value, history: &History<'_>) {
        self.settle_all(config, &[], history.launch);
    }

    fn problem(&self) -> Problem {
        ("hooks", "hooks are missing or out of date")
    }
}

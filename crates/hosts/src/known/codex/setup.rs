//! Codex's `config.toml` and `hooks.json`.

use std::path::PathBuf;

use serde_json::{Value, json};
use waitfold_core::Result;
use waitfold_sys::trace::Trace;

use super::default_waits::DefaultWaits;
use super::events::HOLD_EVENT;
use super::hold::Notes;
use super::profiles::{Grant, Profiles};
use super::{Codex, events, shell_policy, trust};
use crate::host::Host;
use crate::setup::parts::{self, Keys, Members, Part, Preset, Server, Writable, items};
use crate::setup::shell::{STORE_VARIABLE, StoreVariable};
use crate::setup::{File, Finding, Format, HOLD_FLAG, Hooks, NO_HOLD_FLAG, Setup, Style, Target, load};

const SERVER: Keys = &["mcp_servers", "waitfold"];
const WRITABLE: Keys = &["sandbox_workspace_write", "writable_roots"];

impl Codex {
    fn config(&self, target: &Target) -> Result<Value> {
        load(&self.folder(target)?.join("config.toml"), Format::Toml)
    }

    fn profiles(&self, target: &Target) -> Profiles {
        let config = |scope| self.config(scope).or_trace("read a config").unwrap_or_default();
        let user = target.for_user();
        let inherited = if target.project.is_some() { config(&user) } else { Value::Null };
        Profiles { own: config(target), inherited }
    }

    fn hooks(&self, target: &Target) -> Hooks {
        Hooks::new(target, self.name(), events::HOOKS, Style::GroupedShell).guarding(target, events::EDIT_GUARD)
    }

    fn hook_config(&self, target: &Target) -> Option<Value> {
        self.folder(target).and_then(|folder| load(&folder.join("hooks.json"), Format::Json)).or_trace("read hooks")
    }

    /// Whether the set-up at exactly this scope holds polls. Nothing if there is none.
    fn hold_choice(&self, target: &Target) -> Option<bool> {
        let config = self.hook_config(target)?;
        let has_flag = |flag| self.hooks(target).has_flag(&config, HOLD_EVENT, flag);
        [(HOLD_FLAG, true), (NO_HOLD_FLAG, false)].into_iter().find(|(flag, _)| has_flag(flag)).map(|(_, holds)| holds)
    }

    fn wants_hold(&self, target: &Target) -> bool {
        target.holds.or_else(|| self.hold_choice(target)).or_else(|| self.hold_choice(&target.for_user()))
            != Some(false)
    }

    /// Codex runs the user's hooks as well as a project's.
    fn is_held_despite_project(&self, target: &Target) -> bool {
        target.project.is_some() && !self.wants_hold(target) && self.hold_choice(&target.for_user()) == Some(true)
    }

    fn runs_hold_hook(&self, target: &Target) -> bool {
        let stops_hook = |finding: &Finding| finding.check == "hooks" || finding.problem.contains(HOLD_EVENT);
        self.findings(target).or_trace("check the hooks").is_some_and(|findings| !findings.iter().any(stops_hook))
    }

    /// A project's list replaces the user's, so creating one would make the user's own folders read-only.
    fn would_hide_writable_roots(&self, target: &Target) -> bool {
        let lists = |target: &Target| self.config(target).is_ok_and(|config| parts::get(&config, WRITABLE).is_array());
        !lists(target) && lists(&target.for_user())
    }
}

/// Codex passes a server only the variables that its config lists. These are listed by name, and skipped when unset.
const FORWARDED: [&str; 16] = [
    "CODEX_HOME",
    "GH_CONFIG_DIR",
    "GH_HOST",
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "DBUS_SESSION_BUS_ADDRESS",
    "GITHUB_ENTERPRISE_TOKEN",
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "NO_PROXY",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

impl Setup for Codex {
    fn folder(&self, target: &Target) -> Result<PathBuf> {
        target.folder("CODEX_HOME", ".codex")
    }

    fn files(&self, target: &Target) -> Result<Vec<File>> {
        let folder = self.folder(target)?;
        let seconds = target.call_seconds();
        let mut parts: Vec<Box<dyn Part>> = vec![
            Box::new(Server::new(SERVER, target, self.name(), seconds, &json!({"tool_timeout_sec": seconds}))),
            Box::new(Preset {
                at: &["mcp_servers", "waitfold", "required"],
                value: json!(true),
                problem: ("config", "Codex does not wait for the server, so a first turn may lack the tools"),
            }),
            Box::new(Members {
                at: &["mcp_servers", "waitfold", "env_vars"],
                texts: FORWARDED.map(Into::into).into(),
                problem: (
                    "config",
                    "without these env_vars the server may not find the thread to wake, gh's login or your proxy",
                ),
            }),
            Box::new(Members {
                at: &["mcp_servers", "waitfold", "omit_tools_from"],
                texts: vec!["code_mode".into(), "deferred".into()],
                problem: (
                    "code_mode",
                    "without omit_tools_from the tools are in code mode, which turns one wait into many model requests",
                ),
            }),
            Box::new(StoreVariable::new(&["shell_environment_policy", "set", STORE_VARIABLE], target)),
        ];
        if !self.would_hide_writable_roots(target) {
            parts.push(Box::new(Writable::new(WRITABLE, target)));
        }
        parts.push(Box::new(Grant::new(&self.profiles(target), target)));
        let holds = self.wants_hold(target);
        let inherited = target.project.as_ref().and_then(|_| self.config(&target.for_user()).or_trace("read a config"));
        parts.push(Box::new(DefaultWaits { is_wanted: holds, inherited: inherited.unwrap_or_default() }));
        Ok(vec![
            File::Config { path: folder.join("config.toml"), format: Format::Toml, parts },
            File::Config {
                path: folder.join("hooks.json"),
                format: Format::Json,
                parts: vec![Box::new(self.hooks(target).holding(holds))],
            },
        ])
    }

    fn shell_variable(&self, target: &Target, name: &str) -> Option<String> {
        self.config(target).ok()?["shell_environment_policy"]["set"][name].as_str().map(Into::into)
    }

    fn withholding_setting(&self, target: &Target, name: &str) -> Option<String> {
        let configs = [target, &target.for_user()].map(|scope| self.config(scope).unwrap_or_default());
        let key = shell_policy::withholding_key(&configs, name)?;
        Some(format!("shell_environment_policy.{key} in config.toml"))
    }

    fn next_step(&self, target: &Target) -> &'static str {
        match target.project {
            Some(_) if self.is_held_despite_project(target) => {
                "restart it, trust the project, and approve waitfold's hooks with /hooks. Your own set-up still holds \
                 polls here: to stop that, run waitfold setup codex --no-hold"
            }
            Some(_) => "restart it, trust the project, and approve waitfold's hooks with /hooks",
            None => "restart it, and approve waitfold's hooks with /hooks",
        }
    }

    fn hold_status(&self, target: &Target) -> Option<String> {
        let user = target.for_user();
        let choices = [target, &user].map(|scope| (scope, self.hold_choice(scope)));
        let holding: Vec<_> = choices.iter().filter(|(_, choice)| *choice == Some(true)).collect();
        if holding.is_empty() {
            let has_declined = choices.iter().any(|(_, choice)| choice.is_some());
            return has_declined.then(|| "off, as you chose with --no-hold".into());
        }
        let status = match Notes::within(&super::home(&target.env)?).last_hold() {
            _ if !holding.iter().any(|(scope, _)| self.runs_hold_hook(scope)) => {
                "not working, because Codex does not run its hook".into()
            }
            Some(last) => format!("working: it last held at {last}"),
            None => "on, but it has not held a poll yet".into(),
        };
        Some(match self.is_held_despite_project(target) {
            true => format!("{status}. This project's --no-hold does not stop the hook of your own set-up"),
            false => status,
        })
    }

    fn sandbox_finding(&self, target: &Target) -> Option<Finding> {
        self.profiles(target).finding(&target.dedicated_folder()?)
    }

    fn findings(&self, target: &Target) -> Result<Vec<Finding>> {
        let (config, user) = (self.config(target)?, self.config(&target.for_user())?);
        let mut findings = Vec::new();
        for (check, keys, harmful, problem) in [
            ("config", &["mcp_servers", "waitfold", "enabled"][..], false, "the MCP server is switched off"),
            ("hooks", &["features", "hooks"], false, "all hooks are switched off"),
            ("code_mode", &["features", "code_mode_only_strict_3p_tools"], true, "the tools are forced into code mode"),
        ] {
            let chosen = [&config, &user].into_iter().find_map(|config| parts::get(config, keys).as_bool());
            if chosen == Some(harmful) {
                findings.push(Finding::new(check, problem, format_args!("delete {} from config.toml", keys.join("."))));
            }
        }
        let path = self.folder(target)?.join("hooks.json");
        let ours = self.hooks(target);
        let is_ours = |hook: &Value| ours.is_ours(hook, None);
        let untrusted = trust::missing(&path, &load(&path, Format::Json)?, &user["hooks"]["state"], is_ours);
        if !untrusted.is_empty() {
            let problem =
                format!("Codex skips these hooks, which lack trust or have changed since: {}", untrusted.join(", "));
            findings.push(Finding::new("hook_trust", problem, "approve waitfold's hooks with /hooks in Codex"));
        }
        if let Some(folder) = target.dedicated_folder().filter(|_| self.would_hide_writable_roots(target))
            && !items(parts::get(&user, WRITABLE)).contains(&json!(folder))
        {
            let fix = format!("add {folder} to {} in your own config.toml", WRITABLE.join("."));
            findings.push(Finding::new("sandbox", "the sandbox cannot write the store", fix));
        }
        Ok(findings)
    }
}

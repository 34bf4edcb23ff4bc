//! Asks Codex what the user's rules say of the commands that waitfold is to run.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::Value;
use waitfold_core::error::Context;
use waitfold_core::jobs::wrapped::{self, Unwrapped, Wrapped};
use waitfold_core::{Error, Result};
use waitfold_sys::trace::Trace;
use waitfold_sys::{Env, paths, programs};

use super::Codex;
use crate::host::process_of;
use crate::setup::parts::items;

const SYSTEM_FOLDER: &str = "/etc/codex";
const ADVICE: &str = "Run the command without waitfold, so that Codex applies the rules itself.";

/// Why `line`, which is to run in `cwd`, must not.
pub fn refusal(line: &str, cwd: &Path, env: &Env) -> Option<String> {
    let Unwrapped { mut commands, is_unclear } = Some(wrapped::find(line)).filter(|found| !found.is_empty())?;
    let files = rule_files(cwd, env);
    // Most users have only the `allow` rules that Codex writes for them, and need not pay for a question.
    if !files.iter().any(|file| may_restrict(file)) {
        return None;
    }
    // A hook cannot make Codex ask.
    if is_unclear {
        return Some(format!(
            "waitfold cannot tell which command this line wraps, to check the user's rules. {ADVICE}"
        ));
    }
    commands.extend(commands.iter().flat_map(Wrapped::script_commands).collect::<Vec<_>>());
    commands.iter().find_map(|command| match ask(command, &files, env) {
        Ok(answer) => objection(&command.line(), &answer),
        Err(error) => Some(format!("waitfold cannot check the user's rules: {error}. {ADVICE}")),
    })
}

fn rule_files(cwd: &Path, env: &Env) -> Vec<PathBuf> {
    let cwd = paths::real(cwd);
    let top = paths::repository(&cwd).map_or(cwd.clone(), |repository| repository.checkout);
    let of_project = cwd.ancestors().take_while(|folder| folder.starts_with(&top)).map(|folder| folder.join(".codex"));
    let of_user = env.path("CODEX_HOME").or_else(|| Some(env.home().or_trace("find Codex's rules")?.join(".codex")));
    let folders = [SYSTEM_FOLDER.into()].into_iter().chain(of_user).chain(of_project);
    let folders = folders.map(|folder: PathBuf| folder.join("rules")).filter(|folder| folder.is_dir());
    let entries = folders.filter_map(|folder| folder.read_dir().or_trace("list Codex's rules")).flatten();
    let files = entries.filter_map(|entry| Some(entry.or_trace("list Codex's rules")?.path()));
    files.filter(|file| file.extension().is_some_and(|ending| ending == "rules") && file.is_file()).collect()
}

fn may_restrict(file: &Path) -> bool {
    let text = std::fs::read_to_string(file).or_trace("read Codex's rules");
    text.is_none_or(|text| text.contains("forbidden") || text.contains("prompt"))
}

/// Only the Codex that runs this hook is asked. One on PATH could be a file that the agent wrote.
fn ask(command: &Wrapped, files: &[PathBuf], env: &Env) -> Result<Value> {
    let program = process_of(&Codex, env).and_then(|process| process.program());
    let mut check = programs::command(program.ok_or_else(|| Error::new("Codex's program was not found"))?, env);
    check.args(["execpolicy", "check", "--resolve-host-executables"]);
    for file in files {
        check.arg("--rules").arg(file);
    }
    let output = check.arg("--").args(command.argv()).stdin(Stdio::null()).output().context(|| "cannot start Codex")?;
    if !output.status.success() {
        let message = String::from_utf8_lossy(&output.stderr);
        return Err(Error::new(format_args!(
            "codex execpolicy failed: {}",
            message.lines().next().unwrap_or_default()
        )));
    }
    let answer = serde_json::from_slice(&output.stdout).ok().filter(|answer: &Value| answer["matchedRules"].is_array());
    answer.ok_or_else(|| Error::new("the answer of codex execpolicy was not understood"))
}

fn objection(command: &str, answer: &Value) -> Option<String> {
    match answer["decision"].as_str()? {
        "allow" => None,
        "forbidden" => {
            let rules = items(&answer["matchedRules"]).iter().map(|rule| &rule["prefixRuleMatch"]);
            let why =
                rules.filter(|rule| rule["decision"] == "forbidden").find_map(|rule| rule["justification"].as_str());
            Some(format!(
                "The user's rules forbid `{command}`{}",
                why.map(|why| format!(": {why}")).unwrap_or_default()
            ))
        }
        _ => Some(format!("The user's rules ask for approval of `{command}`. {ADVICE}")),
    }
}

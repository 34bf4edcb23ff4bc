//! `--explain` and `--list-allowed`. Both are made from the real flags and lists, so they cannot drift from them.

use clap::{Arg, Args as _, Command};
use serde_json::{Value, json};
use waitfold_core::awaiting::allowlist::{CODING_TOOLS, SYSTEM_PROGRAMS};
use waitfold_core::decode::Object;
use waitfold_core::policy::Policy;
use waitfold_core::{Result, text};
use waitfold_wait::gate;

use super::flags::{Args, Format};
use crate::commands::Context;
use crate::output;

pub const NAME: &str = "waitfold await";
const EXIT_CODES: &str =
    "Exit codes: 0 success, 1 failure pattern or timeout, 2 bad usage or a refused probe, 128+N ended by signal N.";
const SUMMARY: &str = "Runs one read-only probe again and again, until it succeeds, a failure pattern shows, or the \
    timeout passes. Without --ok-match, exit 0 is success.";
const RULES: &str = r"- A program runs with no shell, and runs again early when a file that it names changes.
- Patterns are matched line by line, without colour codes. A failing program's stderr is no proof.
- A pattern always matches its own text. `auto` also reads it as a regex if it holds one of
  `| ^ $ \ (? .* .+ ]+ ]* ]{`, else as a glob if it holds `*` or `?`.
- The outcome is one line, such as `SUCCESS (condition established after 0s (1 run(s)))` or `ERROR (timed out ...)`.
  `{STATUS}` and `--json` tell `failed` from `timed_out`.
- In a template, `{REASON:json}` is a JSON string and `{{REASON}}` is the text `{REASON}`.";
const EXAMPLES: [(&str, &str); 3] = [
    ("--timeout 10m --ok-match 'BUILD SUCCESS' --err-match FAILURE -- cat build.log", "A build's verdict"),
    ("--timeout 60 --ok-match 'Listening' -- tail -F server.log", "A line in a long log, which is read only once"),
    ("--timeout 60 --quiet --emit '{STATUS} after {TICKS} runs' -- ls dist/app.js", "A file, with a line of your own"),
];

pub fn after_help() -> String {
    let examples = EXAMPLES.map(|(flags, _)| format!("  {NAME} {flags}\n")).concat();
    format!("Examples:\n{examples}\n{EXIT_CODES}")
}

pub fn explanation(format: Format) -> String {
    // The flag is a global one, but it has a meaning of its own here.
    let quiet = Arg::new("quiet").long("quiet").action(clap::ArgAction::SetTrue);
    let command =
        Args::augment_args(Command::new(NAME)).arg(quiet.help("Print neither the banner nor the outcome line"));
    match format {
        Format::Md => guide(&command),
        Format::Json => format!("{:#}", tool_definition(&command)),
    }
}

fn choices(flag: &Arg) -> Vec<String> {
    let values = flag.get_possible_values().into_iter().filter(|_| flag.get_action().takes_values());
    values.map(|value| value.get_name().into()).collect()
}

fn help(flag: &Arg) -> String {
    let default = flag.get_default_values().first().map(|value| format!(" [default: {}]", value.display()));
    format!("{}{}", flag.get_help().map(ToString::to_string).unwrap_or_default(), default.unwrap_or_default())
}

fn guide(command: &Command) -> String {
    let row = |flag: &Arg| {
        let name = flag.get_value_names().filter(|_| flag.get_action().takes_values()).map(|names| names.join(" "));
        let value = Some(choices(flag).join("\\|")).filter(|choices| !choices.is_empty()).or(name);
        let usage = format!("--{} {}", flag.get_long().unwrap_or_default(), value.unwrap_or_default());
        format!("| `{}` | {} |\n", usage.trim_end(), help(flag))
    };
    let flags: String = command.get_arguments().map(row).collect();
    let examples: String = EXAMPLES.map(|(flags, why)| format!("# {why}\n{NAME} {flags}\n")).concat();
    let programs = [&SYSTEM_PROGRAMS[..], &CODING_TOOLS].concat().join(" ");
    format!(
        "# {NAME}\n\n{SUMMARY}\n\n```sh\n{examples}```\n\n| Flag | Meaning |\n|---|---|\n{flags}\n{RULES}\n\
         - These programs need no permission: `{programs}`. The user adds more with `waitfold allow command`.\n\n{EXIT_CODES}"
    )
}

fn tool_definition(command: &Command) -> Value {
    let property = |flag: &Arg| {
        let mut schema = match flag.get_value_names().and_then(<[_]>::first).map(|name| name.as_str()) {
            _ if !flag.get_action().takes_values() => json!({"type": "boolean"}),
            Some("TIME") => json!({"type": "number"}),
            Some("PORT" | "CODE") => json!({"type": "integer"}),
            Some("PROGRAM") => json!({"type": "array", "items": {"type": "string"}}),
            _ if !choices(flag).is_empty() => json!({"type": "string", "enum": choices(flag)}),
            _ => json!({"type": "string"}),
        };
        schema["description"] = help(flag).into();
        (flag.get_long().unwrap_or(flag.get_id().as_str()).into(), schema)
    };
    let properties: Object = command.get_arguments().filter(|flag| flag.get_id() != "explain").map(property).collect();
    json!({
        "name": "waitfold-await",
        "description": format!("{SUMMARY} {EXIT_CODES}"),
        "input_schema": {"type": "object", "properties": properties, "required": ["timeout"]},
        "examples": EXAMPLES.map(|(flags, why)| json!({"cmd": format!("{NAME} {flags}"), "why": why})),
    })
}

pub fn list_allowed(context: &Context) -> Result<()> {
    let permitted: Vec<_> = match gate::policy(&context.app, &gate::places(&context.app))? {
        Policy::Open => vec!["any command, since WAITFOLD_ALLOW is all".into()],
        Policy::Gated { permissions, .. } => permissions.command.iter().map(text::shell_command).collect(),
    };
    let allowed = json!({
        "system": SYSTEM_PROGRAMS.join(" "),
        "coding-tools": CODING_TOOLS.join(" "),
        "built in": "--tcp-port and --http, on this machine",
        "by leave": if permitted.is_empty() { "none; see waitfold allow command".into() } else { permitted.join("; ") },
    });
    context.output.show(&allowed, |allowed| output::fields(allowed, ""));
    Ok(())
}

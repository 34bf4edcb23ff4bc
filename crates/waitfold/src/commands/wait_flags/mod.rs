//! Conditions as flags. A kind's flag opens a condition, and the flags after it refine that one.

mod names;

use clap::{Arg, ArgAction, ArgMatches, Command};
use serde_json::{Value, json};
use waitfold_core::condition::Kind;
use waitfold_core::decode::Object;
use waitfold_core::error::ensure;
use waitfold_core::{Error, Result, shell_syntax};

#[derive(Clone, Copy)]
enum Effect {
    /// Opens a condition of this kind, with the value in this field.
    Open(&'static str, &'static str),
    Set(&'static str),
    /// Takes no value, and sets the field to this.
    Choose(&'static str, &'static str),
    /// Adds `KEY=VALUE` to the object in this field.
    Insert(&'static str),
    /// Adds the value to the list in this field.
    Push(&'static str),
    StartWakeOn,
}

use Effect::{Choose, Insert, Open, Push, Set, StartWakeOn};

/// The flag, the name of its value, what it does, and its help.
type Row = (&'static str, &'static str, Effect, &'static str);

/// Those that each kind declares for opening a condition, and then [`OTHER_FLAGS`].
fn flags() -> impl Iterator<Item = Row> {
    let opening = Kind::USAGES.iter().flat_map(|(kind, usage)| {
        usage.flags.iter().map(|flag| (flag.name, flag.value_name, Open(kind, flag.field), flag.help))
    });
    opening.chain(OTHER_FLAGS.iter().copied())
}

#[rustfmt::skip]
const OTHER_FLAGS: &[Row] = &[
    ("start", "COMMAND", Open("job", super::wait_start::START_FIELD), "Start this as a job, which must stay alive. It is stopped after a failed wait, or after the command that follows --"),
    ("wake-on", "", StartWakeOn, "The conditions after this end the wait early"),
    ("label", "TEXT", Set("label"), "Its name in the result"),
    ("contains", "TEXT", Set("text"), "A line holds this text"),
    ("regex", "REGEX", Set("regex"), "A line matches"),
    ("fail-text", "TEXT", Set("fail_text"), "A line with this text means failure"),
    ("fail-regex", "REGEX", Set("fail_regex"), "A line that matches means failure"),
    ("state", "STATE", Set("state"), "signal: only this state. agent: the states that count, with commas"),
    ("after", "CURSOR", Set("after"), "signal, agent, message: only what came after this cursor"),
    ("project", "DIR", Set("project"), "signal, job: of this project; for a signal, * is any"),
    ("anywhere", "", Choose("anywhere", "true"), "job: prefer no machine's run, in a shared store"),
    ("stall", "TIME", Set("stall"), "agent, job: fail after this much silence"),
    ("as", "ID", Set("agent"), "turn, message: be this member"),
    ("from", "MEMBER", Set("from"), "message: only from this member"),
    ("park", "", Choose("park", "true"), "turn: only if it is assigned to you"),
    ("missing", "", Choose("event", "missing"), "file, process, tcp: is not there"),
    ("changed", "", Choose("event", "changed"), "file: has changed since the wait began"),
    ("new-only", "", Choose("new_only", "true"), "file, signal: skip what is there already. job: only a run or a line that you have not been told of"),
    ("running", "", Choose("running", "true"), "job: is alive"),
    ("settle", "TIME", Set("settle"), "file: has stayed unchanged this long"),
    ("status", "CODES", Set("status"), "http: such as 204, 2xx or 200-399"),
    ("json-field", "POINTER=VALUE", Insert("json"), "http: the JSON body has this value"),
    ("header-env", "NAME=VAR", Insert("headers_env"), "http: send this header, with the variable's value"),
    ("ca-file", "PATH", Set("ca_file"), "http: trust these certificates"),
    ("insecure", "", Choose("insecure", "true"), "http: trust any certificate"),
    ("redirects", "", Choose("follow", "true"), "http: follow redirects"),
    ("exit-code", "CODE", Set("exit_code"), "command, job: want this exit code"),
    ("cwd", "DIR", Set("cwd"), "command: run it here"),
    ("streams", "", Choose("streams", "true"), "command: never exits, so a matching line is enough"),
    ("repo", "OWNER/NAME", Set("repo"), "ci: this repository [default: from the git remotes]"),
    ("checks", "NAME", Push("checks"), "ci: only this check counts, and it must pass. Repeat it for more"),
    ("grace", "TIME", Set("grace"), "ci: fail if no check appears in this time [default: 2m]"),
    ("probe-timeout", "TIME", Set("probe_timeout"), "command, http, tcp: the limit for one try [default: 10s; tcp 3s]"),
];

/// The flags in the order that they were typed: each one's name, effect and value.
#[derive(Default)]
pub struct ConditionFlags(Vec<(&'static str, Effect, String)>);

impl ConditionFlags {
    pub fn names(&self) -> names::Names {
        names::Names::of(&self.0)
    }

    /// The targets, and the wake conditions.
    pub fn conditions(self) -> Result<(Vec<Value>, Vec<Value>)> {
        let (mut conditions, mut wake_from): (Vec<Object>, _) = (Vec::new(), None);
        for (flag, effect, text) in self.0 {
            match effect {
                StartWakeOn => drop(wake_from.get_or_insert(conditions.len())),
                Open(kind, _) => conditions.push(Object::from_iter([("kind".into(), kind.into())])),
                _ => {}
            }
            apply(effect, text, conditions.last_mut()).map_err(|error| error.within(&format!("--{flag}")))?;
        }
        ensure(wake_from != Some(conditions.len()), "--wake-on", "must come before a condition, such as --signal KEY")?;
        let mut targets: Vec<Value> = conditions.into_iter().map(Into::into).collect();
        let wake_on = targets.split_off(wake_from.unwrap_or(targets.len()));
        Ok((targets, wake_on))
    }
}

fn apply(effect: Effect, text: String, condition: Option<&mut Object>) -> Result<()> {
    let (field, value) = match effect {
        StartWakeOn => return Ok(()),
        Open(_, "argv") => ("argv", json!(words(&text)?)),
        Set("state") if condition.as_ref().is_some_and(|fields| fields["kind"] == "agent") => {
            ("states", text.split(',').collect())
        }
        Choose("event", "missing") if condition.as_ref().is_some_and(|fields| fields["kind"] != "file") => {
            ("missing", true.into())
        }
        Open(_, field) | Set(field) | Insert(field) | Push(field) => (field, text.into()),
        Choose(field, choice) => (field, choice.into()),
    };
    let condition =
        condition.ok_or_else(|| Error::new("must come after the condition that it refines, such as --file PATH"))?;
    if let (Insert(_), Some(pair)) = (effect, value.as_str()) {
        let (key, text) = pair.split_once('=').ok_or_else(|| Error::new("needs a name, then =, then a value"))?;
        let value = serde_json::from_str(text).ok().filter(|_| field == "json").unwrap_or_else(|| Value::from(text));
        let pairs = condition.entry(field).or_insert(json!({}));
        ensure(pairs.get(key).is_none(), "", format_args!("gives {key} twice"))?;
        pairs[key] = value;
        return Ok(());
    }
    if let Push(_) = effect {
        if let Some(list) = condition.entry(field).or_insert(json!([])).as_array_mut() {
            list.push(value);
        }
        return Ok(());
    }
    ensure(
        condition.insert(field.into(), value).is_none(),
        "",
        "is given twice for one condition, or with a flag that it contradicts",
    )
}

pub(super) fn words(command: &str) -> Result<Vec<String>> {
    let words = waitfold_sys::platform::split_line(command).ok_or_else(|| Error::new("has an unclosed quote"))?;
    shell_syntax::check_line(command)?;
    shell_syntax::check_words(&words)?;
    Ok(words)
}

impl clap::FromArgMatches for ConditionFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut typed = Vec::new();
        for (flag, _, effect, _) in flags() {
            let positions = matches.indices_of(flag);
            let values = matches.get_many::<String>(flag);
            let uses = positions.into_iter().flatten().zip(values.into_iter().flatten());
            typed.extend(uses.map(|(position, value)| (position, (flag, effect, value.clone()))));
        }
        typed.sort_by_key(|(position, _)| *position);
        Ok(Self(typed.into_iter().map(|(_, flag)| flag).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl clap::Args for ConditionFlags {
    fn augment_args(command: Command) -> Command {
        command.args(flags().map(|(flag, value, effect, help)| {
            let heading =
                if matches!(effect, Open(..) | StartWakeOn) { "Conditions" } else { "Refining the condition before" };
            let arg = Arg::new(flag).long(flag).help(help).help_heading(heading).action(ArgAction::Append);
            match value {
                "" => arg.num_args(0).default_missing_value(""),
                _ => arg.value_name(value).allow_hyphen_values(matches!(value, "TEXT" | "REGEX")),
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

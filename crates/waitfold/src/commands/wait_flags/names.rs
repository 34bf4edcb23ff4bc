//! What the command line calls each condition and each of its fields.

use std::collections::HashMap;

use waitfold_core::error::Mention;
use waitfold_core::outcome::Outcome;
use waitfold_core::{Error, ErrorKind, condition, text};

use super::Effect::{self, Choose, Insert, Open, Push, Set, StartWakeOn};
use super::OTHER_FLAGS;

/// The values of these fields may hold a secret, so an error does not repeat them.
const UNSHOWN: [&str; 3] = ["argv", "match", "url"];

/// One condition, as it was typed.
struct Typed {
    kind: &'static str,
    /// Such as `--job test`.
    name: String,
    /// The field that the opening flag fills.
    field: &'static str,
    refinements: Vec<(&'static str, Effect)>,
}

/// The conditions, by their place in the request, such as `targets[0]`.
pub struct Names(HashMap<String, Typed>);

/// Whether a flag with this effect fills `field`, in a condition of this kind.
fn fills(effect: Effect, kind: &str, field: &str) -> bool {
    match effect {
        Set("state") if kind == "agent" => field == "states",
        Choose("event", "missing") if kind != "file" => field == "missing",
        Set(own) | Choose(own, _) | Insert(own) | Push(own) => own == field,
        Open(..) | StartWakeOn => false,
    }
}

impl Typed {
    fn flag_for(&self, Mention { field, value }: Mention<'_>) -> Option<String> {
        let all = OTHER_FLAGS.iter().map(|(flag, _, effect, _)| (*flag, *effect));
        let mut flags = self.refinements.iter().copied().chain(all);
        let has_value = |effect| value.is_none_or(|value| matches!(effect, Choose(_, choice) if choice == value));
        let found = flags.find(|(_, effect)| fills(*effect, self.kind, field) && has_value(*effect));
        found.map(|(flag, _)| format!("--{flag}"))
    }

    /// The flags that can refine it, given its kind's `own` fields.
    fn usable_flags(&self, own: &[&'static str]) -> Vec<String> {
        let fields = condition::all_fields(self.kind, own);
        let is_usable = |effect| fields.iter().any(|field| fills(effect, self.kind, field) && !self.lacks_event(field));
        OTHER_FLAGS
            .iter()
            .filter(|(_, _, effect, _)| is_usable(*effect))
            .map(|(flag, ..)| format!("--{flag}"))
            .collect()
    }

    /// Only a file has the events that flags can choose.
    fn lacks_event(&self, field: &str) -> bool {
        field == "event" && self.kind != "file"
    }
}

impl Names {
    pub(super) fn of(flags: &[(&'static str, Effect, String)]) -> Self {
        let mut conditions: Vec<(String, Typed)> = Vec::new();
        let mut list = "targets";
        let mut index = 0;
        let mut uses: HashMap<&str, usize> = HashMap::new();
        for (flag, effect, value) in flags {
            match *effect {
                StartWakeOn if list == "targets" => {
                    list = "wake_on";
                    index = 0;
                }
                Open(kind, field) => {
                    let nth = *uses.entry(flag).and_modify(|uses| *uses += 1).or_insert(1);
                    let name = match nth {
                        _ if !UNSHOWN.contains(&field) => {
                            format!("--{flag} {}", text::shell_word(&text::head(value, 80)))
                        }
                        1 => format!("--{flag}"),
                        _ => format!("--{flag} (number {nth})"),
                    };
                    conditions.push((format!("{list}[{index}]"), Typed { kind, name, field, refinements: Vec::new() }));
                    index += 1;
                }
                _ => {
                    if let Some((_, typed)) = conditions.last_mut() {
                        typed.refinements.push((flag, *effect));
                    }
                }
            }
        }
        Self(conditions.into_iter().collect())
    }

    /// `error` in terms of flags, if it is about a condition that flags gave.
    pub fn reword(&self, error: Error) -> Error {
        let (place, inside) = error.field.split_once('.').unwrap_or((&error.field, ""));
        let Some(typed) = self.0.get(place) else { return error };
        let field = inside.split(['.', '[']).next().unwrap_or_default();
        let name = |mention: Mention<'_>| {
            let condition = self.0.get(mention.field).map(|other| other.name.clone());
            condition.or_else(|| typed.flag_for(mention)).unwrap_or_else(|| mention.to_string())
        };
        let flag = name(Mention { field, value: None });
        let message = match error.kind {
            ErrorKind::UnknownField(own) => {
                format!("{flag} does not apply to it: use one of {}", typed.usable_flags(own).join(", "))
            }
            _ if typed.lacks_event(field) => format!("{flag} applies only to --file"),
            _ if field.is_empty() || field == typed.field => error.message_with(name),
            _ => format!("{flag}: {}", error.message_with(name)),
        };
        Error::at(&typed.name, message).of_kind(error.kind)
    }

    /// `outcome`, with the error that ended it in terms of flags.
    pub fn reword_outcome(&self, outcome: Outcome) -> Outcome {
        let error = outcome.error.map(|error| self.reword(error));
        Outcome { reason: error.as_ref().map_or(outcome.reason, ToString::to_string), error, ..outcome }
    }
}

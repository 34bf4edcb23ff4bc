//! What may be shown of a command or a stored event. Every listing, card and event goes through here.
//!
//! No rule can recognise every secret, so a word is shown only if its shape proves that it is not one.

use serde_json::Value;
use url::Url;

use crate::text;

/// Stands for one or more words that are not shown.
pub const HIDDEN: &str = "…";
const MAX_SUBCOMMANDS: usize = 2;
const MAX_WORDS: usize = 16;
const SECRET_NAMES: [&str; 6] = ["token", "secret", "password", "apikey", "authorization", "credential"];
/// Subcommands whose next word is often a password.
const LOGIN_VERBS: [&str; 4] = ["auth", "login", "pass", "unlock"];

/// `url` without its login, query and fragment.
pub fn url(url: &Url) -> String {
    let query = if url.query().is_some() { "?…" } else { "" };
    format!("{}{}{query}", url.origin().ascii_serialization(), url.path())
}

/// The program's name, without its folder. A whole command line that was given as one word is cut after its first.
pub fn program(argv: &[String]) -> String {
    let given = argv.first().map_or("", String::as_str);
    let path_end = ["=", " -", "://"].into_iter().filter_map(|mark| given.find(mark)).min().unwrap_or(given.len());
    let name = given[..path_end].rsplit(std::path::is_separator).next().unwrap_or_default();
    // A process's `match` may start anywhere in a command line, even at an option or a login.
    let is_login = given[..path_end].contains('@') && given[..path_end].contains(':');
    let first_word = name.split([' ', '\t', '\n', ':']).next().filter(|_| !is_login && !given.starts_with('-'));
    let word = first_word.unwrap_or_default();
    let mark = if path_end < given.len() || word.len() < name.len() { HIDDEN } else { "" };
    format!("{}{mark}", text::head(word, 80))
}

/// The program and its subcommands, such as `npm run build`.
fn leading_words(argv: &[String]) -> Vec<String> {
    let mut shown = vec![program(argv)];
    for word in argv.iter().skip(1).take(MAX_SUBCOMMANDS) {
        // A script's name may have a colon, as in `npm run test:unit`. Elsewhere that would be a login.
        let marks = if shown.last().is_some_and(|verb| verb == "run") { "-_.:" } else { "-_." };
        let is_subcommand = word.len() <= 12
            && word.starts_with(char::is_alphabetic)
            && word.chars().all(|c| c.is_ascii_lowercase() || marks.contains(c));
        let follows_login = shown[1..].iter().any(|verb| is_secret_name(verb) || LOGIN_VERBS.contains(&verb.as_str()));
        if !is_subcommand || follows_login {
            break;
        }
        shown.push(word.clone());
    }
    shown
}

/// The name of the option that `word` is, unless a value may be part of it, as in `-pSECRET`.
fn option_name(word: &str) -> Option<&str> {
    match word.strip_prefix("--") {
        Some(long) => {
            let name = long.split('=').next().unwrap_or(long);
            let is_name = name.len() <= 24 && name.chars().all(|c| c.is_ascii_lowercase() || c == '-');
            is_name.then(|| &word[..name.len() + 2])
        }
        None => matches!(word.as_bytes(), [b'-', letter] if letter.is_ascii_alphabetic()).then_some(word),
    }
}

/// The program, its subcommands and the names of its options. No value is shown.
pub fn words(argv: &[String]) -> Vec<String> {
    let mut shown = leading_words(argv);
    for word in argv.iter().skip(shown.len()) {
        let name = option_name(word).filter(|_| shown.len() < MAX_WORDS);
        shown.extend(name.map(String::from));
        if name != Some(word) && shown.last().is_some_and(|last| last != HIDDEN) {
            shown.push(HIDDEN.into());
        }
    }
    shown
}

/// As [`words`], for a command that is one line of text.
pub fn line(command: &str) -> String {
    let argv: Vec<_> = command.split_whitespace().map(String::from).collect();
    words(&argv).join(" ")
}

/// Only enough of a command to know it by, such as `cargo build …`.
pub fn summary(argv: &[String]) -> String {
    let mut shown = leading_words(argv);
    if shown.len() < argv.len() {
        shown.push(HIDDEN.into());
    }
    shown.join(" ")
}

/// Redacts a stored description of a pending condition, such as `command pg_isready`. Format 1 stored whole commands.
pub fn awaited(description: &str) -> String {
    match description.split_once(' ') {
        Some((kind @ ("command" | "process"), command)) => format!("{kind} {}", line(command)),
        _ => description.into(),
    }
}

fn is_secret_name(name: &str) -> bool {
    let letters = name.to_lowercase().replace(['-', '_'], "");
    SECRET_NAMES.iter().any(|word| letters.contains(word))
}

/// Hides what could be a secret in the body of an event. A stored wait holds its whole request, to be resumed.
pub fn event(body: &mut Value) {
    field("", body);
}

fn field(name: &str, value: &mut Value) {
    match value {
        Value::Object(fields) => {
            for (inner_name, inner) in fields {
                field(if is_secret_name(name) { name } else { inner_name }, inner);
            }
        }
        Value::Array(items) if name == "argv" => {
            let argv: Vec<_> = items.iter().filter_map(Value::as_str).map(String::from).collect();
            *value = summary(&argv).into();
        }
        Value::Array(items) => {
            for item in items {
                field(name, item);
            }
        }
        Value::String(text) => match name {
            "awaits" | "waited_for" => *text = awaited(text),
            "match" => *text = line(text),
            "url" if let Ok(parsed) = Url::parse(text) => *text = url(&parsed),
            _ if is_secret_name(name) => *text = "[hidden]".into(),
            _ => {}
        },
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn subcommands_and_option_names_are_shown_and_values_are_not() {
        for (given, shown) in [
            ("/usr/bin/npm run build", "npm run build"),
            ("curl -u ci:hunter2 --fail x y", "curl -u … --fail …"),
            ("mysql -phunter2 --password=hunter2", "mysql … --password …"),
            ("env TOKEN=abc make", "env …"),
            ("false ci:swordfish", "false …"),
            ("ci:hunter2@db/app", "…"),
            ("-phunter2", "…"),
            ("redis-cli auth hunter", "redis-cli auth …"),
        ] {
            assert_eq!(line(given), shown);
            assert_eq!(line(shown), shown, "showing it again changes nothing");
        }
        assert_eq!(summary(&["curl", "-u", "ci:hunter2"].map(Into::into)), "curl …");
        assert_eq!(program(&["TOKEN=a/b make".into()]), "TOKEN…");
        assert_eq!(program(&["/My Tools/mysql -p a/b".into()]), "mysql…");
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn a_value_is_never_shown(
            before in prop::collection::vec("[a-z]{1,6}|-[a-z]|--[a-z]{2,6}", 0..4),
            prefix in "(|-p|--key=|KEY=|admin:|X-Key: |https://h/)",
        ) {
            let command = [vec!["probe".into()], before, vec![format!("{prefix}S3CRET")]].concat();
            let mut body = serde_json::json!({"argv": command, "awaits": [format!("command {}", command.join(" "))]});
            event(&mut body);
            let shown = format!("{:?} {} {body}", words(&command), summary(&command));
            prop_assert!(!shown.contains("S3CRET"), "{shown}");
        }
    }
}

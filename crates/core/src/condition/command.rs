//! `command`: a program, run again and again without a shell, succeeds.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Flag, Setting, Spec, Usage};
use crate::argv::{has_short_option, program_name};
use crate::awaiting::allowlist::SYSTEM_PROGRAMS;
use crate::error::{ensure, ensure_naming};
use crate::matcher::{Hit, Matcher, Patterns, Scan};
use crate::observation::Readiness;
use crate::policy::Need;
use crate::{Result, Span, is_default, limits, redact, shell_syntax};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Command {
    pub argv: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<PathBuf>,
    /// Unset, 0 is wanted, unless a pattern is the proof.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe_timeout: Option<Span>,
    /// The command never exits by design, so a matching line is enough. Set automatically for commands such as `tail
    /// -f`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub streams: bool,
}

/// What one run has shown so far.
#[derive(Default)]
pub struct Run<'a> {
    pub exit_code: Option<i32>,
    pub stdout_proof: Option<&'a Hit>,
    pub stderr_proof: Option<&'a Hit>,
    pub failure: Option<&'a Hit>,
}

impl Command {
    pub const USAGE: Usage = Usage {
        flags: &[Flag {
            name: "command",
            value_name: "WORDS",
            field: "argv",
            help: "A command exits 0. Quotes group words; no shell runs it",
        }],
        tool_fields: "argv,cwd",
    };

    pub const DEFAULT_PROBE_TIMEOUT: Span = Span::seconds(10);
    /// The `error` of a run that has not ended.
    pub const STILL_RUNNING: &str = "still running";
    /// Stands for no limit: the wait's deadline always comes first.
    pub const UNLIMITED: Span = Span::seconds(limits::WAIT_DAYS * 86_400);

    pub fn limit(&self) -> Span {
        self.probe_timeout.unwrap_or(if self.streams { Self::UNLIMITED } else { Self::DEFAULT_PROBE_TIMEOUT })
    }

    /// The paths that its arguments could name.
    pub fn named_paths(&self) -> Vec<PathBuf> {
        const MOST: usize = 64;
        const LONGEST_NAME: usize = 255;
        let cwd = self.cwd.clone().unwrap_or_default();
        let values = self.argv.iter().skip(1).filter_map(|word| match word.starts_with('-') {
            true => word.split_once('=').map(|(_, value)| value),
            false => Some(word.as_str()),
        });
        let could_be_path = |word: &&str| {
            let is_text = word.is_empty() || word.contains('\n') || word.contains("://");
            !is_text && word.split('/').all(|name| name.len() <= LONGEST_NAME)
        };
        // Skip devices: every program that uses one changes it.
        values
            .filter(could_be_path)
            .map(|word| cwd.join(word))
            .filter(|path| !path.starts_with("/dev") || path.starts_with("/dev/shm"))
            .take(MOST)
            .collect()
    }

    /// Whether the program only reads files, so that its stderr holds only its own error messages.
    pub fn is_plain_reader(&self) -> bool {
        SYSTEM_PROGRAMS.contains(&program_name(&self.argv))
    }

    /// Whether a failure on stderr is only a plain reader quoting its own argument, as `cat error.log` does while there
    /// is no such file.
    pub fn is_own_echo(&self, failure: &Hit, matcher: &Matcher) -> bool {
        if !self.is_plain_reader() {
            return false;
        }
        let quoted = self.argv[1..].iter().flat_map(|word| [format!(": {word}:"), format!("'{word}'")]);
        let rest = quoted.fold(failure.line.clone(), |line, quoted| line.replace(&quoted, " "));
        let mut scan = Scan::new(matcher.clone());
        scan.feed(rest.as_bytes());
        rest != failure.line && scan.findings(true).failure.is_none()
    }

    /// The readiness of a run, and the line that decided it.
    pub fn judge<'a>(&self, patterns: &Patterns, run: &Run<'a>) -> (Readiness, Option<&'a Hit>) {
        if run.failure.is_some() {
            return (Readiness::Failed, run.failure);
        }
        let exited_well = run.exit_code == Some(self.exit_code.unwrap_or(0));
        // Ignore a match on the stderr of a failing program: its error message often quotes the text that we look for.
        let proof = run.stdout_proof.or(run.stderr_proof.filter(|_| exited_well));
        let holds = match patterns.has_proof() {
            true => proof.is_some() && (exited_well || self.exit_code.is_none()),
            false => exited_well,
        };
        if holds { (Readiness::Ready, proof) } else { (Readiness::Pending, None) }
    }
}

/// Whether `argv` follows a log. A mistake here could pass an unfinished run, so only sure cases count.
fn follows_a_log(argv: &[String]) -> bool {
    let (words, letters, valued) = match program_name(argv) {
        "tail" | "gtail" => (&argv[1..], "fF", ""),
        "journalctl" => (&argv[1..], "f", "bcDFgiMnopStuU"),
        "docker" | "docker-compose" | "podman" | "kubectl" | "waitfold" => match &argv[1..] {
            [verb, words @ ..] if verb == "logs" => (words, "f", "clns"),
            [group, verb, words @ ..] if ["compose", "container"].contains(&group.as_str()) && verb == "logs" => {
                (words, "f", "n")
            }
            _ => return false,
        },
        _ => return false,
    };
    let follows = |word: &String| {
        let is_long = ["--follow", "--follow=name", "--follow=descriptor", "--follow=true"].contains(&word.as_str());
        is_long || has_short_option(word, letters, valued)
    };
    // With `--pid`, `tail` does exit, and its last lines decide the result.
    !words.iter().any(|word| word.starts_with("--pid")) && words.iter().take_while(|word| *word != "--").any(follows)
}

pub(super) fn check_exit_code(wanted: Option<i32>) -> Result<()> {
    ensure(wanted.is_none_or(|code| (0..=255).contains(&code)), "exit_code", "must be from 0 to 255")
}

/// Whether `word`, which may be a whole script, has a URL with credentials or an authorization header in it.
pub(super) fn has_credentials(word: &str) -> bool {
    let is_secret_url = |part: &str| {
        let Some((_, address)) = part.split_once("://") else { return false };
        // A password with a `#` or a `/` in it keeps the URL from being parsed.
        url::Url::parse(&format!("x://{address}"))
            .map_or(address.contains('@'), |url| !super::http::url_secrets(&url).is_empty())
    };
    word.to_ascii_lowercase().contains("authorization:") || word.split([' ', '\t', '\n', '"', '\'']).any(is_secret_url)
}

impl Spec for Command {
    fn check(&mut self, setting: &Setting<'_>) -> Result<()> {
        let has_program = self.argv.first().is_some_and(|program| !program.is_empty());
        ensure(has_program, "argv", "must start with a program, as in [\"test\", \"-f\", \"out\"]")?;
        ensure(!self.argv.iter().any(|word| word.contains('\0')), "argv", "must not hold a NUL character")?;
        shell_syntax::check_words(&self.argv).map_err(|error| error.within("argv"))?;
        check_exit_code(self.exit_code)?;
        let cwd = setting.scope.absolute("cwd", self.cwd.as_deref().unwrap_or(Path::new(".")))?;
        if self.argv[0].starts_with("~/") {
            self.argv[0] = setting.scope.absolute("argv", Path::new(&self.argv[0]))?.to_string_lossy().into();
        }
        self.cwd = Some(cwd);
        ensure_naming(
            !self.streams || setting.patterns.first_field().is_some(),
            "streams",
            "needs {text} or {regex} to look for",
        )?;
        ensure_naming(!self.streams || self.exit_code.is_none(), "streams", "cannot go with {exit_code}: give one")?;
        self.streams |=
            setting.patterns.first_field().is_some() && self.exit_code.is_none() && follows_a_log(&self.argv);
        Ok(())
    }

    fn name(&self) -> (&'static str, Value) {
        ("argv", redact::words(&self.argv).into())
    }

    fn holds_secret(&self) -> bool {
        self.argv.iter().any(|word| has_credentials(word))
    }

    fn takes_patterns(&self) -> bool {
        true
    }

    fn needs(&self) -> Vec<Need> {
        let cwd = self.cwd.clone().unwrap_or_default();
        vec![Need::command(&cwd, &self.argv), Need::Folder(cwd)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_in_a_command_are_neither_shown_nor_stored() {
        let command = |word: &str| Command { argv: vec!["probe".into(), word.into()], ..Command::default() };
        for word in
            ["--dbname=postgres://ci:hunter2@db/app", "curl 'http://h/?token=hunter2'", "Authorization: hunter2"]
        {
            assert!(command(word).holds_secret(), "{word}");
            assert!(!command(word).name().1.to_string().contains("hunter2"), "{word}");
        }
        assert!(!command("http://localhost:8080/health?deep=1").holds_secret());
    }

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(Into::into).collect()
    }

    #[test]
    fn only_what_surely_follows_a_log_streams() {
        for line in
            ["tail -f a", "/bin/tail -qF a", "tail a --follow=name", "journalctl -fu a", "docker compose logs -f"]
        {
            assert!(follows_a_log(&words(line)), "{line}");
        }
        for line in [
            "tail a",
            "tail -- -f",
            "tail -f --pid=1 a",
            "journalctl -ufoo",
            "docker build -f a",
            "docker run ci logs -f",
            "cargo test -F a",
        ] {
            assert!(!follows_a_log(&words(line)), "{line}");
        }
    }

    #[test]
    fn operands_and_option_values_may_be_paths() {
        let argv = words("check -q out/a --log=/var/b http://h/c /dev/null");
        let command = Command { argv, cwd: Some("/p".into()), ..Command::default() };
        assert_eq!(command.named_paths(), [Path::new("/p/out/a"), Path::new("/var/b")]);
    }
}

//! Whether a shell command only waits, and what it is about.

use super::{Awaited, Kind, Subject, Wait};
use crate::jobs::shell_words::simple_commands;
use crate::redact;

/// A shorter sleep lets something settle, and is part of the work that follows it.
pub const SHORTEST_SLEEP_SECONDS: f64 = 3.0;
/// Words that may come before a command's program.
const PREFIXES: &[&str] = &["do", "then", "else", "if", "while", "until", "!", "{", "env", "time", "exec", "sudo"];
/// Commands that take no time, and say nothing about the line.
const INCIDENTAL: &str = "[ [[ } break cd date done echo exit export fi for printf set source test true";
const RUNNERS: &str = "npm pnpm yarn bun npx next vite astro wrangler";
const PROGRAMS: [(Subject, &str); 5] = [
    (Subject::Agent, "codex claude gemini opencode tmux workmux"),
    (Subject::Remote, "ssh scp rsync"),
    (Subject::Container, "docker podman kubectl helm"),
    (Subject::Git, "git gh glab"),
    (
        Subject::Build,
        "bats bazel bun cargo cmake ctest dotnet eslint go golangci-lint gradle gradlew hk jest just make mise mvn \
         ninja node npm npx pnpm pytest rake rspec ruff swift tox tsc uv vitest xcodebuild yarn",
    ),
];

/// One simple command, from its program on.
struct Step {
    words: Vec<String>,
    starts_loop: bool,
}

impl Step {
    fn new(mut words: Vec<String>) -> Self {
        let keyword = words.iter().find(|word| !["do", "then", "else", "{"].contains(&word.as_str()));
        let starts_loop = keyword.is_some_and(|word| ["while", "until", "for"].contains(&word.as_str()));
        let is_prefix = |word: &&String| PREFIXES.contains(&word.as_str()) || word.contains('=');
        words.drain(..words.iter().take_while(is_prefix).count());
        if words.len() > 2 && words[0] == "timeout" {
            words.drain(..2);
        }
        // A job is named after the command that it runs.
        if words.starts_with(&["waitfold".into(), "run".into()])
            && let Some(dashes) = words.iter().position(|word| word == "--")
        {
            words.drain(..=dashes);
        }
        Self { words, starts_loop }
    }

    fn word(&self, index: usize) -> &str {
        self.words.get(index).map_or("", String::as_str)
    }

    fn program(&self) -> &str {
        self.word(0).rsplit('/').next().unwrap_or_default()
    }

    fn has(&self, word: &str) -> bool {
        self.words.iter().any(|own| own == word)
    }

    fn is_among(&self, programs: &str) -> bool {
        programs.split(' ').any(|program| program == self.program())
    }

    fn is_incidental(&self) -> bool {
        self.words.is_empty() || self.is_among(INCIDENTAL)
    }

    fn is_sleep(&self) -> bool {
        self.program() == "sleep" || self.program().eq_ignore_ascii_case("start-sleep")
    }

    fn uses_variable(&self, name: &str) -> bool {
        let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
        let mut uses = self.words.iter().flat_map(|word| word.split('$').skip(1));
        uses.any(|rest| rest.trim_start_matches('{').split(|letter| !is_in_name(letter)).next() == Some(name))
    }

    fn is_long_sleep(&self) -> bool {
        let length = self.word(if self.word(1).eq_ignore_ascii_case("-seconds") { 2 } else { 1 });
        let unit = if length.ends_with(['m', 'h']) { 60.0 } else { 1.0 };
        let number = length.trim_end_matches(['s', 'm', 'h']).parse::<f64>();
        self.is_sleep() && number.is_ok_and(|number| number * unit >= SHORTEST_SLEEP_SECONDS)
    }

    fn subject(&self) -> Subject {
        let serves = ["dev", "serve", "start", "preview"].iter().any(|verb| self.has(verb));
        let asks_about_ci = |word: &String| ["/actions/", "check-runs"].iter().any(|part| word.contains(part));
        match (self.program(), self.word(1), self.word(2)) {
            ("gh", "run", _) | ("gh", "pr", "checks") | ("glab", "ci", _) => Subject::Ci,
            ("gh", "api", _) if self.words.iter().any(asks_about_ci) => Subject::Ci,
            _ if self.is_sleep() => Subject::Time,
            _ if (serves && self.is_among(RUNNERS)) || self.has("http.server") => Subject::Server,
            _ => match PROGRAMS.iter().find(|(_, programs)| self.is_among(programs)) {
                Some((subject, _)) => *subject,
                None if self.has("pytest") || self.has("test") => Subject::Build,
                None => Subject::Other,
            },
        }
    }
}

/// A loop that has begun.
struct Loop<'a> {
    /// The variable of a `for` loop.
    variable: Option<&'a str>,
    /// It does something to each item of a list, so a sleep only paces it.
    is_over_items: bool,
    sleeps: bool,
}

/// Whether the loop that `steps` begin with, or one inside it, repeats the same look and sleeps in between.
fn polls(steps: &[Step]) -> bool {
    let mut open: Vec<Loop<'_>> = Vec::new();
    for step in steps {
        if step.starts_loop {
            let variable = step.words.get(1).filter(|_| step.program() == "for").map(String::as_str);
            open.push(Loop { variable, is_over_items: step.program() == "read", sleeps: false });
        }
        let Some(innermost) = open.last_mut() else { return false };
        if step.is_sleep() {
            innermost.sleeps = true;
        } else if step.program() == "done" {
            if innermost.sleeps && !innermost.is_over_items {
                return true;
            }
            open.pop();
        } else if !step.is_incidental() {
            innermost.is_over_items |= innermost.variable.is_some_and(|name| step.uses_variable(name));
        }
    }
    // PowerShell has no `done`.
    open.iter().any(|unclosed| unclosed.sleeps && !unclosed.is_over_items)
}

pub struct ShellLine(Vec<Step>);

impl ShellLine {
    pub fn parse(line: &str) -> Self {
        Self(simple_commands(line).into_iter().map(Step::new).collect())
    }

    /// What someone who waits for this line to end is waiting for.
    pub fn awaited(&self) -> Awaited {
        let Some(step) = self.0.iter().filter(|step| !step.is_incidental()).min_by_key(|step| step.subject()) else {
            return Subject::Other.into();
        };
        let summary = redact::summary(&step.words);
        let command = summary.trim_end_matches(redact::HIDDEN).trim_end();
        Awaited { subject: step.subject(), command: Some(command.into()).filter(|_| !command.is_empty()) }
    }

    /// The wait that this line begins with. A line that does some work first is work.
    pub fn wait(&self) -> Option<Wait> {
        let place = self.0.iter().position(|step| step.starts_loop || !step.is_incidental())?;
        let first = &self.0[place];
        let kind = match (first.program(), first.word(1), first.word(2)) {
            _ if first.starts_loop && polls(&self.0[place..]) => Kind::Watcher,
            ("gh", "run", "watch") => Kind::Watcher,
            ("gh", "pr", "checks") if first.has("--watch") => Kind::Watcher,
            ("waitfold", ..) if !first.has("run") && (first.has("wait") || first.has("await")) => Kind::Waitfold,
            _ if first.is_long_sleep() => Kind::Sleep,
            _ => return None,
        };
        Some(kind.on(self.awaited()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_that_begins_by_waiting_is_a_wait() {
        for (line, kind) in [
            ("cd x && sleep 30 && gh run view 1", Some(Kind::Sleep)),
            ("Start-Sleep -Seconds 5", Some(Kind::Sleep)),
            ("until curl -s localhost; do sleep 1; done", Some(Kind::Watcher)),
            ("GH_PAGER= timeout 600 gh pr checks 3 --watch", Some(Kind::Watcher)),
            ("waitfold wait --job build", Some(Kind::Waitfold)),
            ("sleep 1; make", None),
            ("make; sleep 30", None),
            ("echo 'sleep 30'", None),
            ("for f in a b; do cat $f; done", None),
            ("for p in a b; do cargo test -p $p; done; sleep 1; git status", None),
            ("for f in *.json; do curl -d @${f} localhost; sleep 0.2; done", None),
            ("while IFS= read -r n; do gh issue close $n; sleep 1; done", None),
            ("for i in $(seq 30); do echo $i; curl $id && break; sleep 2; done", Some(Kind::Watcher)),
            ("for p in 1 2; do until nc -z h $p; do sleep 1; done; done", Some(Kind::Watcher)),
            ("while [ \"$(gh run view)\" != ok ]; do sleep 9; done", Some(Kind::Watcher)),
            ("", None),
        ] {
            assert_eq!(ShellLine::parse(line).wait().map(|wait| wait.kind), kind, "{line}");
        }
    }

    #[test]
    fn a_line_is_named_after_its_main_command() {
        for (line, subject, command) in [
            ("git pull && TOKEN=hunter2 cargo test --all | tail", Subject::Build, "cargo test"),
            ("sleep 60; gh pr checks 12", Subject::Ci, "gh pr checks"),
            ("waitfold run --name t -- go test ./...", Subject::Build, "go test"),
            ("until [ -e done ]; do sleep 9; done", Subject::Time, "sleep"),
            ("npm run dev", Subject::Server, "npm run dev"),
            ("sleep 60", Subject::Time, "sleep"),
        ] {
            assert_eq!(ShellLine::parse(line).awaited(), Awaited { subject, command: Some(command.into()) });
        }
    }
}

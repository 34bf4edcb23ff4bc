//! `process`: a process has exited, or none is left that matches.

use std::collections::{HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Flag, Setting, Spec, Usage};
use crate::error::ensure;
use crate::{Error, Result, is_default, limits, redact, text};

const MOST_NEAR_MISSES: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Process {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    /// Text that the command line holds.
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    /// Ready whenever there is no such process, even if none was ever seen.
    #[serde(default, skip_serializing_if = "is_default")]
    pub missing: bool,
}

impl Process {
    pub const USAGE: Usage = Usage {
        flags: &[
            Flag { name: "process", value_name: "PID", field: "pid", help: "A process has exited" },
            Flag {
                name: "process-match",
                value_name: "TEXT",
                field: "match",
                help: "The processes with this in their command lines have exited",
            },
        ],
        tool_fields: "pid|match,missing",
    };
}

impl Spec for Process {
    fn check(&mut self, _: &Setting<'_>) -> Result<()> {
        match (self.pid, &self.pattern) {
            (Some(pid), None) => ensure((1..=i32::MAX as u32).contains(&pid), "pid", "is no process id"),
            (None, Some(pattern)) => limits::check_name("match", pattern.trim()),
            _ => Err(Error::new("needs either pid or match")),
        }
    }

    fn holds_secret(&self) -> bool {
        self.pattern.as_deref().is_some_and(super::command::has_credentials)
    }

    fn name(&self) -> (&'static str, Value) {
        self.pid.map_or_else(|| ("match", self.pattern.as_deref().map(redact::line).into()), |pid| ("pid", pid.into()))
    }
}

/// One line of the process table.
#[derive(Clone, Debug)]
pub struct Entry {
    pub pid: u32,
    pub parent: u32,
    pub argv: Vec<String>,
}

impl Entry {
    /// Its pid, and its command line without the values.
    pub fn description(&self) -> String {
        format!("pid {} ({})", self.pid, redact::words(&self.argv).join(" "))
    }

    fn line(&self) -> String {
        self.argv.join(" ")
    }

    /// Whether the command line holds `pattern`, or starts as it does with the program spelt another way.
    fn matches(&self, pattern: &str) -> bool {
        let (program, arguments) = pattern.split_once(' ').unwrap_or((pattern, ""));
        // A script comes second, after its interpreter.
        let starts_so = self.argv.iter().take(2).enumerate().any(|(index, word)| {
            is_same_program(program, word) && self.argv[index + 1..].join(" ").starts_with(arguments)
        });
        // A shell leaves one space between two words, however many were typed.
        let respaced = || pattern.split_whitespace().collect::<Vec<_>>().join(" ");
        starts_so || self.line().contains(pattern) || (pattern.contains("  ") && self.line().contains(&respaced()))
    }

    fn is_waiter(&self, program: &str) -> bool {
        let is_ours =
            self.argv.first().is_some_and(|first| first.rsplit(std::path::is_separator).next() == Some(program));
        is_ours && self.argv.iter().take_while(|word| *word != "--").any(|word| word == "wait" || word == "await")
    }
}

/// A program's folder and name, in lower case, with forward slashes and without `.exe`.
fn folder_and_name(program: &str) -> (String, String) {
    let path = program.to_lowercase().replace('\\', "/");
    let path = path.trim_start_matches("./");
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    (folder.into(), name.trim_end_matches(".exe").into())
}

fn is_same_program(wanted: &str, shown: &str) -> bool {
    let (wanted_folder, wanted) = folder_and_name(wanted);
    let (shown_folder, shown) = folder_and_name(shown);
    // `python3` may be shown as `python3.13`, and on a Mac as `Python`.
    let is_same_python = match (wanted.strip_prefix("python"), shown.strip_prefix("python")) {
        (Some(wanted), Some(shown)) => {
            let is_version = [wanted, shown].concat().chars().all(|c| c.is_ascii_digit() || c == '.');
            is_version && wanted.split_terminator('.').zip(shown.split_terminator('.')).all(|(a, b)| a == b)
        }
        _ => false,
    };
    let may_be_same_folder = shown_folder.is_empty() || shown_folder.ends_with(&wanted_folder);
    !wanted.is_empty() && (wanted == shown || is_same_python) && may_be_same_folder
}

/// A substitute for a command line that the system hides. It matches if the pattern starts with the program's `name`,
/// since the process may then be the one that is meant.
pub fn presumed_argv(name: &str, pattern: &str) -> Vec<String> {
    let program = std::path::Path::new(pattern.split_whitespace().next().unwrap_or_default());
    let may_be_meant =
        [program.file_name(), program.file_stem()].into_iter().flatten().any(|word| word.eq_ignore_ascii_case(name));
    vec![if may_be_meant { pattern } else { name }.into()]
}

/// The processes that match `pattern`, or that did so `earlier`: a script may `exec` another program, and a program may
/// change its title. `own` is this waiter, and `program` is what it runs.
pub fn matching(pattern: &str, table: &[Entry], earlier: &HashSet<u32>, own: u32, program: &str) -> Vec<u32> {
    let others = without_waiters(pattern, table, own, program).into_iter();
    others.filter(|entry| earlier.contains(&entry.pid) || entry.matches(pattern)).map(|entry| entry.pid).collect()
}

/// The processes that have their parent's command line. That says nothing of the program that they are about to run.
pub fn forks(table: &[Entry]) -> HashSet<u32> {
    let argv: HashMap<_, _> = table.iter().map(|entry| (entry.pid, &entry.argv)).collect();
    table.iter().filter(|entry| argv.get(&entry.parent) == Some(&&entry.argv)).map(|entry| entry.pid).collect()
}

/// Whether `pattern` seems to be written for `pgrep` or `grep`.
pub fn looks_like_regex(pattern: &str) -> bool {
    let has_class = pattern.split_once('[').is_some_and(|(_, rest)| rest.contains(']'));
    let has_choice = pattern.split(' ').any(|word| word.len() > 1 && word.contains('|'));
    let has_anchor = pattern.starts_with('^') || pattern.ends_with('$');
    has_class || has_choice || has_anchor || pattern.contains('*') || pattern.contains(".+")
}

/// Describes the processes that have at least half of the words of `pattern`, or a misspelling of them. Best first.
pub fn near_misses(pattern: &str, table: &[Entry], own: u32, program: &str) -> Vec<String> {
    fn words(line: &str) -> Vec<&str> {
        line.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.len() >= 3).collect()
    }
    let wanted = words(pattern);
    let mut scored = Vec::new();
    for entry in without_waiters(pattern, table, own, program) {
        let line = text::head(&entry.line(), 1000).to_lowercase();
        let shown = words(&line);
        let score = wanted.iter().filter(|word| text::likely(word, &shown).is_some()).count();
        if score > 0 && score * 2 >= wanted.len() {
            scored.push((score, entry));
        }
    }
    scored.sort_by_key(|(score, entry)| std::cmp::Reverse((*score, entry.pid)));
    scored.iter().take(MOST_NEAR_MISSES).map(|(_, entry)| entry.description()).collect()
}

/// Waiters and the shells that started them have the pattern in their own command lines.
fn without_waiters<'a>(pattern: &str, table: &'a [Entry], own: u32, program: &str) -> Vec<&'a Entry> {
    let by_pid: HashMap<_, _> = table.iter().map(|entry| (entry.pid, entry)).collect();
    let mut waiting = HashSet::new();
    for waiter in table.iter().filter(|entry| entry.pid == own || entry.is_waiter(program)) {
        let line = std::iter::successors(Some(waiter), |entry| by_pid.get(&entry.parent).copied()).take(64);
        // Another waiter may be a child of the process that we wait for, while waiting for something else.
        let has_pattern = waiter.line().contains(pattern);
        let carries_its_words = |entry: &&Entry| {
            let is_shell =
                entry.argv.iter().any(|word| word.starts_with('-') && word.ends_with('c') && word.len() <= 4);
            let line = entry.line();
            (is_shell || line.contains(program)) && (has_pattern || line.contains("match"))
        };
        let above = line.filter(|entry| waiter.pid == own || carries_its_words(entry));
        waiting.extend(above.map(|entry| entry.pid));
    }
    // A forked shell keeps its parent's command line until it runs another program.
    let is_fork = |entry: &Entry| waiting.contains(&entry.parent) && by_pid[&entry.parent].argv == entry.argv;
    table.iter().filter(|entry| !waiting.contains(&entry.pid) && !is_fork(entry)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hidden_command_line_is_judged_by_its_program() {
        for pattern in ["make install", "/usr/bin/make -j4", "Make.exe all"] {
            assert_eq!(presumed_argv("make", pattern), [pattern]);
        }
        assert_eq!(presumed_argv("make", "cargo make"), ["make"]);
    }

    #[test]
    fn a_program_matches_however_the_system_spells_it() {
        for (pattern, line, is_match) in [
            ("cargo build", r"C:\Users\ada\Cargo.EXE build --release", true),
            ("cargo  build", "cargo build", true),
            ("cargo.exe build", "cargo build", true),
            ("/usr/bin/make all", "make all", true),
            ("./build.sh x", "sh /src/build.sh x", true),
            ("python3 train.py", "/Python.app/MacOS/Python train.py", true),
            ("python train.py", "python3.13 train.py", true),
            ("python2 train.py", "python3 train.py", false),
            ("cargo build", "cargo.exe test", false),
            ("/a/server", "/b/server", false),
            ("worker1", "worker", false),
        ] {
            let entry = Entry { pid: 2, parent: 1, argv: line.split(' ').map(Into::into).collect() };
            assert_eq!(entry.matches(pattern), is_match, "{pattern} in {line}");
        }
    }

    #[test]
    fn no_waiter_or_its_shell_matches() {
        let table = [
            (1, 0, "init"),
            (10, 1, "make all"),
            (11, 10, "/bin/waitfold wait --signal x"),
            (20, 1, "sh -c $W_wait_make"),
            (21, 20, "waitfold wait --process-match make"),
            (30, 1, "bash -lc waitfold_wait_make"),
            (31, 30, "/bin/waitfold wait --process-match make"),
            (32, 30, "bash -lc waitfold_wait_make"),
            (40, 1, "waitfold run -- make wait"),
            (50, 1, "sh -c waitfold_wait_signal;make"),
            (51, 50, "waitfold wait --signal x"),
        ];
        let table =
            table.map(|(pid, parent, line)| Entry { pid, parent, argv: line.split(' ').map(Into::into).collect() });
        assert_eq!(matching("make", &table, &HashSet::from([30, 31]), 21, "waitfold"), [10, 40, 50]);
    }
}

//! `process`: a process has exited, or none is left that matches.

use std::collections::{HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Flag, Setting, Spec, Usage};
use crate::error::ensure;
use crate::{Error, Result, limits, redact};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Process {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    /// Text that the command line holds.
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
}

impl Process {
    pub const USAGE: Usage = Usage {
        flags: &[
            Flag { name: "process", value_name: "PID", field: "pid", help: "A process has exited" },
            Flag {
                name: "process-match",
                value_name: "TEXT",
                field: "match",
                help: "No process has this in its command line",
            },
        ],
        tool_fields: "pid|match",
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
    fn line(&self) -> String {
        self.argv.join(" ")
    }

    fn is_waiter(&self, program: &str) -> bool {
        let is_ours =
            self.argv.first().is_some_and(|first| first.rsplit(std::path::is_separator).next() == Some(program));
        is_ours && self.argv.iter().take_while(|word| *word != "--").any(|word| word == "wait" || word == "await")
    }
}

/// A substitute for a command line that the system hides. It matches if the pattern starts with the program's `name`,
/// since the process may then be the one that is meant.
pub fn presumed_argv(name: &str, pattern: &str) -> Vec<String> {
    let program = std::path::Path::new(pattern.split_whitespace().next().unwrap_or_default());
    let may_be_meant =
        [program.file_name(), program.file_stem()].into_iter().flatten().any(|word| word.eq_ignore_ascii_case(name));
    vec![if may_be_meant { pattern } else { name }.into()]
}

/// The processes that match `pattern`. Waiters and the shells that started them have the pattern in their own command
/// lines, so they are excluded. `own` is this waiter, and `program` is what it runs.
pub fn matching(pattern: &str, table: &[Entry], own: u32, program: &str) -> Vec<u32> {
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
    let others = table.iter().filter(|entry| !waiting.contains(&entry.pid) && !is_fork(entry));
    others.filter(|entry| entry.line().contains(pattern)).map(|entry| entry.pid).collect()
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
        assert_eq!(matching("make", &table, 21, "waitfold"), [10, 40, 50]);
    }
}

//! Knowing when waitfold is blocked. Linux shows that in `/proc`. Elsewhere its diagnostics log tells.

use std::fs;
use std::process::Command;

use tempfile::{NamedTempFile, TempPath};

use super::has_linux_ways;

/// A sleep that is longer than this ends only with news, so there is no further look to wait for.
const LONG_SLEEP_MS: u64 = 1500;

pub enum Observer {
    Threads,
    Log(TempPath),
}

impl Observer {
    pub fn of(command: &mut Command) -> Self {
        if has_linux_ways() {
            return Self::Threads;
        }
        let log = NamedTempFile::new().unwrap().into_temp_path();
        command.env("WAITFOLD_LOG", &log);
        Self::Log(log)
    }

    /// How many calls have blocked so far, if the log is what tells.
    pub fn blocked_calls(&self) -> Option<usize> {
        let Self::Log(log) = self else { return None };
        Some(fs::read_to_string(log).unwrap().matches("a call blocks").count())
    }

    /// A check that holds once the process has dealt with all that has reached it by now, and sleeps.
    pub fn check(&self, pid: u32) -> Box<dyn FnMut() -> bool> {
        let Self::Log(log) = self else {
            let mut earlier = None;
            // Threads are read one by one, so only two equal readings show that all slept at once.
            return Box::new(move || {
                let now = sleeping_threads(pid);
                now.is_some() && std::mem::replace(&mut earlier, now) == earlier
            });
        };
        let log = log.to_path_buf();
        let before = sleeps(&fs::read_to_string(&log).unwrap()).len();
        let mut earlier = None;
        Box::new(move || {
            let text = fs::read_to_string(&log).unwrap();
            let sleeps = sleeps(&text);
            let Some(&(thread, at_most_ms)) = sleeps.last() else { return false };
            // A whole look lies between two sleeps of one thread.
            let has_looked = sleeps[before..].iter().filter(|(other, _)| *other == thread).count() >= 2;
            let is_still = earlier.replace(text.len()) == Some(text.len());
            has_looked || (is_still && at_most_ms > LONG_SLEEP_MS)
        })
    }
}

/// The thread and the longest duration of each sleep in a log.
fn sleeps(log: &str) -> Vec<(&str, u64)> {
    let whole_lines = log.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
    let fields = whole_lines.filter_map(|line| line.split_once("sleeps thread=")?.1.split_once(" at_most_ms="));
    fields.map(|(thread, at_most_ms)| (thread, at_most_ms.parse().unwrap_or(u64::MAX))).collect()
}

/// How often each thread has been scheduled, if all are asleep and none is merely pausing for a busy store. Every
/// command that blocks first starts the thread that takes its signals.
fn sleeping_threads(pid: u32) -> Option<Vec<String>> {
    let (mut switches, mut takes_signals) = (Vec::new(), false);
    for thread in fs::read_dir(format!("/proc/{pid}/task")).ok()? {
        let read = |name| fs::read_to_string(thread.as_ref().ok()?.path().join(name)).ok();
        let status = read("status")?;
        if !status.contains("State:\tS") || read("wchan").is_some_and(|place| place.contains("nanosleep")) {
            return None;
        }
        takes_signals |= status.starts_with("Name:\tsignals\n");
        switches.extend(status.lines().filter(|line| line.contains("ctxt_switches")).map(String::from));
    }
    takes_signals.then_some(switches)
}

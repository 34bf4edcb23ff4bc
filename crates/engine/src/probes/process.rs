//! Watches processes.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::Path;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::condition::process as rules;
use waitfold_core::condition::process::{Entry, Process as Spec};
use waitfold_core::error::ensure;
use waitfold_core::observation::{Observation, Readiness, Seen};
use waitfold_core::policy::Policy;
use waitfold_core::{Error, Result, Span};
use waitfold_sys::platform::process::{self, Process};
use waitfold_sys::trace::Trace;
use waitfold_wait::probe::Task;
use waitfold_wait::reactor::Look;
use waitfold_wait::source::{Observer, Source, Start};

/// For a system that cannot tell us of an exit.
const POLL: Span = Span::millis(100);
/// A pattern is tried again this often, because a shell that matched may have become a waiter's since.
const RESCAN: Span = Span::seconds(1);
/// The process that a pattern is meant for may not have started yet.
const STARTS_WITHIN: Span = Span::seconds(2);
/// Linux gives out these pids only while it boots, so a sandbox's own small numbers are what an agent means by them.
const RESERVED_PIDS: u32 = 300;

/// Kept once a process has been seen.
#[derive(Serialize, Deserialize)]
struct SeenProcess {
    /// When it started, to tell it from a later process with the same pid.
    started: u64,
    /// The pid and start of each live process that has matched.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    followed: BTreeSet<(u32, u64)>,
}

impl SeenProcess {
    fn of(process: &Process) -> Self {
        Self { started: process.started, followed: BTreeSet::new() }
    }
}

struct ProcessSource {
    pattern: Option<String>,
    wants_absence: bool,
    /// The pid may have been printed in a sandbox that has ended, and has killed the process.
    doubts_unseen_pid: bool,
    /// The process whose exit causes the next look.
    watched: Option<(Process, Option<Task>)>,
    seen_process: Option<SeenProcess>,
}

pub fn start(spec: &Spec, start: &mut Start<'_>) -> Result<Observer> {
    let seen_process: Option<SeenProcess> = start.checkpoint()?;
    let started = seen_process.as_ref().map(|seen_process| seen_process.started);
    let mut source = ProcessSource {
        pattern: spec.pattern.clone(),
        wants_absence: spec.missing,
        doubts_unseen_pid: !spec.missing && !matches!(**start.policy, Policy::Open),
        watched: None,
        seen_process,
    };
    let is_own = spec.pid == Some(std::process::id()) && started.is_none();
    ensure(!is_own, "pid", "is the waiter itself: a pid from another sandbox means nothing here")?;
    let is_meant = |found: &Process| started.is_none_or(|started| started == found.started);
    let found = match spec.pid {
        Some(pid) => Process::find_local(pid).map(|found| found.filter(is_meant)),
        None => source.first_match(),
    };
    let field = if spec.pid.is_some() { "pid" } else { "match" };
    let blind = "cannot be seen from this sandbox: use the MCP tool, or start the command with waitfold run and wait for the job";
    ensure(matches!(found, Ok(Some(_))) || !process::is_in_sandbox(), field, blind)?;
    let found = found.map_err(|cause| unseen(field, &cause))?;
    let foreign =
        "is no running Windows process, and may be a pid of Git Bash or WSL: use match, or waitfold run and the job";
    ensure(
        !process::HAS_FOREIGN_PIDS || found.is_some() || source.seen_process.is_some() || spec.pid.is_none(),
        "pid",
        foreign,
    )?;
    if let Some(pid) = spec.pid.filter(|_| source.seen_process.is_none()) {
        refuse_sandbox_pid(pid, found.as_ref(), start)?;
    }
    source.seen_process = source.seen_process.or(found.as_ref().map(SeenProcess::of));
    // Such a text would be missing at once, whatever runs.
    let is_regex = source.seen_process.is_none() && spec.pattern.as_deref().is_some_and(rules::looks_like_regex);
    ensure(
        !(is_regex && spec.missing),
        "match",
        "looks like a regex, but is plain text: give a part of the command line",
    )?;
    source.watched = found.map(|found| (found, None));
    Ok(Observer::Local(Box::new(source)))
}

/// The processes in pid namespaces below ours, each with the pid that it has there. A wait reads them once.
#[derive(Default)]
struct Sandboxed(OnceLock<Vec<(u32, Process)>>);

/// A pid that was printed in a sandbox names an unrelated process outside it, or none. `found` has that pid here.
fn refuse_sandbox_pid(pid: u32, found: Option<&Process>, start: &mut Start<'_>) -> Result<()> {
    let advice = "use match, or waitfold run and the job";
    // The MCP server runs outside the sandbox of its agent's shell.
    let is_gated = !matches!(**start.policy, Policy::Open);
    if is_gated || found.is_none() {
        let sandboxed = start.shared::<Sandboxed>();
        let sandboxed = sandboxed.0.get_or_init(|| {
            let all = process::all().or_trace("list the processes").unwrap_or_default();
            all.into_iter().filter_map(|process| Some((process.sandbox_pid()?, process))).collect()
        });
        let is_namesake = |(inner, process): &&(u32, Process)| *inner == pid && process.local_pid() != Some(pid);
        if let Some((_, namesake)) = sandboxed.iter().find(is_namesake) {
            let outer = Entry { pid: namesake.pid, parent: namesake.parent, argv: namesake.argv() }.description();
            return Err(Error::at("pid", format_args!("is a pid inside a sandbox, known here as {outer}: {advice}")));
        }
    }
    let is_doubtful = if process::is_in_sandbox() {
        // Each command has a new sandbox, which gives out the same small numbers again.
        found.is_some_and(|found| process::ancestors().any(|ancestor| ancestor.pid == found.pid))
    } else {
        let own_start = Process::find(process::own_listed_pid()).map_or(0, |own| own.started);
        let may_be_the_agents = found.is_some_and(|found| found.started >= own_start && !found.argv().is_empty());
        is_gated && pid < RESERVED_PIDS && !may_be_the_agents
    };
    ensure(!is_doubtful, "pid", format_args!("looks like a pid from inside a sandbox: {advice}"))
}

fn unseen(field: &str, cause: &io::Error) -> Error {
    Error::at(field, format_args!("cannot be seen: {cause}"))
}

impl ProcessSource {
    fn is_watching(&self, process: &Process) -> bool {
        self.watched.as_ref().is_some_and(|(known, _)| (known.pid, known.started) == (process.pid, process.started))
    }

    fn followed(&self) -> BTreeSet<(u32, u64)> {
        self.seen_process.as_ref().map(|seen| seen.followed.clone()).unwrap_or_default()
    }

    /// The table is not read in one instant, so one reading misses a process that forks and exits meanwhile.
    fn first_match(&mut self) -> io::Result<Option<Process>> {
        self.scan()?.map_or_else(|| self.scan(), |found| Ok(Some(found)))
    }

    fn scan(&mut self) -> io::Result<Option<Process>> {
        let mut processes = process::all()?;
        let followed = self.followed();
        let is_followed = |found: &&Process| followed.contains(&(found.pid, found.started));
        let earlier: HashSet<_> = processes.iter().filter(is_followed).map(|found| found.pid).collect();
        let (matching, forks) = self.search(&processes, |pattern, table, own, program| {
            (rules::matching(pattern, table, &earlier, own, program), rules::forks(table))
        });
        let matching: HashSet<_> = matching.into_iter().collect();
        processes.retain(|found| matching.contains(&found.pid));
        let Some(first) = processes.first() else { return Ok(None) };
        let lasting = processes.iter().filter(|found| earlier.contains(&found.pid) || !forks.contains(&found.pid));
        let seen = self.seen_process.get_or_insert_with(|| SeenProcess::of(first));
        seen.followed = lasting.map(|found| (found.pid, found.started)).collect();
        Ok(Some(first.clone()))
    }

    /// What `rule` finds in the process table.
    fn search<T>(&self, processes: &[Process], rule: impl Fn(&str, &[Entry], u32, &str) -> T) -> T {
        let pattern = self.pattern.as_deref().unwrap_or_default();
        let argv = |found: &Process| match found.visible_argv() {
            // A process has no command line for a moment whenever it runs another program.
            Some(argv) if argv.is_empty() && self.is_watching(found) => vec![pattern.into()],
            // It has exited since the table was read, so its command line is gone and not hidden.
            None if !found.is_alive() => Vec::new(),
            argv => argv.unwrap_or_else(|| rules::presumed_argv(&found.name, pattern)),
        };
        let table: Vec<_> =
            processes.iter().map(|found| Entry { pid: found.pid, parent: found.parent, argv: argv(found) }).collect();
        let own_pid = process::own_listed_pid();
        let own = table.iter().find(|entry| entry.pid == own_pid);
        let program = own.and_then(|own| Path::new(own.argv.first()?).file_name()?.to_str()).unwrap_or("waitfold");
        rule(pattern, &table, own_pid, program)
    }

    /// What it means that no such process runs.
    fn absence(&self, look: &mut Look<'_>) -> Observation {
        let state = if self.seen_process.is_some() { "exited" } else { "absent" };
        let noting = |note: &str| Seen { note: Some(note.into()), ..Seen::default() };
        let observation = if self.wants_absence && self.pattern.is_some() {
            // This is a state, since another such process may start.
            look.again_at(RESCAN.after(look.now));
            Observation::ready_if(true, Seen::default())
        } else if self.seen_process.is_some() {
            Observation::ready_if(true, Seen::default()).finally()
        } else if self.pattern.is_none() && self.doubts_unseen_pid {
            let note = "no such process was seen, and a sandbox kills what its command leaves running: \
                        set missing if it may have exited by itself";
            Observation::new(Readiness::Failed, noting(note)).finally()
        } else if self.pattern.is_none() {
            Observation::ready_if(true, noting("no such process was seen")).finally()
        } else if look.is_last || look.has_reached(STARTS_WITHIN.after(look.began)) {
            let mut note = "no command line held this text: set missing if it may have exited already".to_owned();
            let processes = process::all().or_trace("look for similar processes").unwrap_or_default();
            let similar = self.search(&processes, rules::near_misses);
            if !similar.is_empty() {
                note = format!("{note}. Similar: {}", similar.join(", "));
            }
            Observation::new(Readiness::Failed, noting(&note)).finally()
        } else {
            look.again_at(POLL.after(look.now));
            Observation::ready_if(false, noting("no such process has been seen yet"))
        };
        observation.in_state(state)
    }
}

impl Source for ProcessSource {
    fn checkpoint(&self) -> Result<Checkpoint> {
        Checkpoint::of(&self.seen_process)
    }

    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        let followed_before = self.followed();
        let alive = match &self.pattern {
            Some(_) => self.first_match().map_err(|cause| unseen("match", &cause))?,
            None => self.watched.as_ref().map(|(found, _)| found.clone()).filter(Process::is_alive),
        };
        let Some(alive) = alive else { return Ok(self.absence(look)) };
        look.must_save |= !self.followed().is_subset(&followed_before);
        let note = self.pattern.as_ref().and(alive.local_pid()).map(|pid| format!("pid {pid}"));
        if !(self.is_watching(&alive) && matches!(self.watched, Some((_, Some(_))))) {
            let wake = look.waker();
            let task = process::exit_of(&alive).and_then(|exit| {
                Task::spawn(async move {
                    exit.await;
                    wake();
                })
                .or_trace("watch for an exit")
            });
            self.watched = Some((alive, task));
        }
        let is_polled = self.watched.as_ref().is_some_and(|(_, task)| task.as_ref().is_none_or(Task::has_ended));
        look.again_at(if is_polled { POLL } else { RESCAN }.after(look.now));
        Ok(Observation::ready_if(false, Seen { note, ..Seen::default() }).in_state("running"))
    }
}

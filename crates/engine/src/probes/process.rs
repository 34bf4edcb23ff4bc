//! Watches processes.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::condition::process as rules;
use waitfold_core::condition::process::{Entry, Process as Spec};
use waitfold_core::error::ensure;
use waitfold_core::observation::{Observation, Seen};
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
const STARTS_WITHIN: Span = Span::millis(500);
/// Linux gives out these pids only while it boots, so a sandbox's own small numbers are what an agent means by them.
const RESERVED_PIDS: u32 = 300;

/// Kept once a process has been seen.
#[derive(Serialize, Deserialize)]
struct SeenProcess {
    /// When it started, to tell it from a later process with the same pid.
    started: u64,
}

struct ProcessSource {
    pattern: Option<String>,
    /// The process whose exit causes the next look.
    watched: Option<(Process, Option<Task>)>,
    seen_process: Option<SeenProcess>,
}

pub fn start(spec: &Spec, start: &Start<'_>) -> Result<Observer> {
    let seen_process: Option<SeenProcess> = start.checkpoint()?;
    let started = seen_process.as_ref().map(|seen_process| seen_process.started);
    let mut source = ProcessSource { pattern: spec.pattern.clone(), watched: None, seen_process };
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
    let is_gated = !matches!(**start.policy, Policy::Open);
    let is_no_program = found.as_ref().is_none_or(|found| found.pid == 1 || found.argv().is_empty());
    if is_gated && is_no_program && source.seen_process.is_none() && spec.pid.is_some_and(|pid| pid < RESERVED_PIDS) {
        return Err(Error::at("pid", "looks like a pid from inside a sandbox: use match, or waitfold run and the job"));
    }
    source.seen_process = source.seen_process.or(found.as_ref().map(|found| SeenProcess { started: found.started }));
    source.watched = found.map(|found| (found, None));
    Ok(Observer::Local(Box::new(source)))
}

fn unseen(field: &str, cause: &io::Error) -> Error {
    Error::at(field, format_args!("cannot be seen: {cause}"))
}

impl ProcessSource {
    fn is_watching(&self, process: &Process) -> bool {
        self.watched.as_ref().is_some_and(|(known, _)| (known.pid, known.started) == (process.pid, process.started))
    }

    /// The table is not read in one instant, so one reading misses a process that forks and exits meanwhile.
    fn first_match(&self) -> io::Result<Option<Process>> {
        self.scan()?.map_or_else(|| self.scan(), |found| Ok(Some(found)))
    }

    fn scan(&self) -> io::Result<Option<Process>> {
        let (processes, pattern) = (process::all()?, self.pattern.as_deref().unwrap_or_default());
        let argv = |found: &Process| match found.visible_argv() {
            // A process has no command line for a moment whenever it runs another program.
            Some(argv) if argv.is_empty() && self.is_watching(found) => vec![pattern.into()],
            argv => argv.unwrap_or_else(|| rules::presumed_argv(&found.name, pattern)),
        };
        let table: Vec<_> =
            processes.iter().map(|found| Entry { pid: found.pid, parent: found.parent, argv: argv(found) }).collect();
        let own_pid = process::own_listed_pid();
        let own = table.iter().find(|entry| entry.pid == own_pid);
        let program = own.and_then(|own| Path::new(own.argv.first()?).file_name()?.to_str()).unwrap_or("waitfold");
        let first = rules::matching(pattern, &table, own_pid, program).first().copied();
        Ok(processes.into_iter().find(|found| Some(found.pid) == first))
    }
}

impl Source for ProcessSource {
    fn checkpoint(&self) -> Result<Checkpoint> {
        Checkpoint::of(&self.seen_process)
    }

    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        let alive = match &self.pattern {
            Some(_) => self.first_match().map_err(|cause| unseen("match", &cause))?,
            None => self.watched.as_ref().map(|(found, _)| found.clone()).filter(Process::is_alive),
        };
        let Some(alive) = alive else {
            if self.seen_process.is_some() {
                return Ok(Observation::ready_if(true, Seen::default()).in_state("exited").finally());
            }
            let is_sure = self.pattern.is_none() || look.is_last || look.has_reached(STARTS_WITHIN.after(look.began));
            let seen = Seen { note: Some("no such process was seen".into()), ..Seen::default() };
            return Ok(Observation::ready_if(is_sure, seen).in_state("absent").final_if(is_sure));
        };
        self.seen_process.get_or_insert(SeenProcess { started: alive.started });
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

//! A host's own background commands, as jobs. The log says only where the host tells of them.

use std::collections::BTreeMap;
use std::io::Cursor as Bytes;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waitfold_core::jobs::native::{Command, Ending, Ledger, Outcome};
use waitfold_core::jobs::{End, Found, Job, Native, Project, State};
use waitfold_core::observation::{Observation, Readiness, Seen};
use waitfold_core::scope::{Caller, CallerId, participant};
use waitfold_core::{Error, Record, Result, Span, redact};
use waitfold_hosts::background::{BackgroundCommands, Follower};
use waitfold_hosts::{self as hosts, Host, Payload};
use waitfold_store::log::{self, Draft, END, Event, Subject};
use waitfold_store::{Store, presence};
use waitfold_sys::paths;
use waitfold_sys::trace::Trace;
use waitfold_wait::App;
use waitfold_wait::background::HostNotice;
use waitfold_wait::reactor::Look;

use super::output::{self, Reader};
use super::{JOB, LISTED, LISTED_WITHIN};

/// A host's death raises no event.
const HOST_CHECK: Span = Span::seconds(2);
/// A host records how a command ended well within this time of any other sign that it has.
const END_RECORDED_WITHIN: Span = Span::seconds(10);

const OF_ANOTHER_SESSION: &str = "is a background command of another agent's session, and its id counts only there";

/// Each transcript is read once in a process, however many waits and listings ask about it.
static FOLLOWERS: Mutex<BTreeMap<(PathBuf, u64), Follower>> = Mutex::new(BTreeMap::new());

/// The body of a `job.native` event.
#[derive(Serialize, Deserialize)]
pub(super) struct Origin {
    provider: String,
    /// The identity of the host's process.
    host: Option<String>,
    project: Project,
    /// The agent whose commands these are.
    agent: Option<String>,
    transcript: PathBuf,
    /// What the transcript has before this is of another process, or of the agent that this one was forked from.
    offset: u64,
    /// Where the first of the processes began that ran this session before it was resumed.
    earlier_offset: Option<u64>,
    /// With none, the transcript lists the commands.
    task: Option<Task>,
}

#[derive(Serialize, Deserialize)]
struct Task {
    id: String,
    command: String,
    started_at: Timestamp,
    output: Option<PathBuf>,
    /// The call that started it, if the host will wake the main agent when it ends.
    waking_call: Option<String>,
}

impl Record for Origin {}

fn all_origins() -> Subject {
    Subject::new([JOB, "native"])
}

pub(super) fn background_of(provider: &str) -> Option<&'static dyn BackgroundCommands> {
    hosts::find(provider).ok()?.background_commands()
}

fn summary(line: &str) -> String {
    redact::summary(&line.split_whitespace().map(String::from).collect::<Vec<_>>())
}

/// Records where the host tells of its background commands, if the hook's payload says so.
pub(crate) fn record(app: &App, host: &dyn Host, payload: &Payload<'_>, timeout: Duration) -> Result<()> {
    let Some(told) = host.background_commands().and_then(|commands| commands.origin(payload)) else { return Ok(()) };
    let Some(session) = payload.name("/session_id") else { return Ok(()) };
    let key = told.task.as_ref().map(|task| task.id.clone()).or(payload.name("/agent_id"));
    let subject = all_origins().and(&participant(host.name(), &session, None)).and(key.as_deref().unwrap_or("main"));
    let folder = payload.text("/cwd").map_or(app.env.cwd.as_path(), Path::new);
    let mut origin = Origin {
        provider: host.name().into(),
        host: hosts::process_of(host, &app.env).map(|process| process.identity()),
        project: super::project(&app.store, &paths::real(folder)),
        agent: Some(participant(host.name(), &session, payload.name("/agent_id").as_deref())),
        // A quick task can end before its hook runs.
        offset: if told.task.is_some() { 0 } else { told.transcript.metadata().map_or(0, |file| file.len()) },
        earlier_offset: None,
        transcript: told.transcript,
        task: told.task.map(|task| Task {
            id: task.id,
            command: summary(task.line),
            started_at: payload.at.checked_sub(Duration::from_millis(task.milliseconds)).unwrap_or(payload.at),
            output: task.output,
            waking_call: task.waking_call,
        }),
    };
    // A session that starts again in the same process, as after compaction, keeps its commands.
    let known = app.store.log()?.get::<Origin>(&subject)?.filter(|known| known.transcript == origin.transcript);
    if known.as_ref().is_some_and(|known| known.host == origin.host) {
        return Ok(());
    }
    origin.earlier_offset = known.map(|known| known.earlier_offset.unwrap_or(known.offset));
    app.store.append(&[Draft::new(subject, &origin)?], timeout).map(drop)
}

impl Origin {
    pub(super) fn is_host_alive(&self, store: &Store) -> Option<bool> {
        presence::is_alive(store, self.host.as_deref()?)
    }

    /// Its commands as they stand now: all of them, or the one with the id `wanted`.
    fn commands(&self, store: &Store, wanted: Option<&str>) -> Vec<Result<Found>> {
        let Some(host) = background_of(&self.provider) else { return Vec::new() };
        if store.is_foreign(self.project.machine.as_deref()) {
            return Vec::new();
        }
        // Asked first, so that all that a dead host wrote is read.
        let is_host_gone = self.is_host_alive(store) == Some(false);
        let judge = |id: &str, command: Option<&Command>| self.judge(host, id, command, is_host_gone);
        let found: Vec<_> = self.read(host, self.offset, |ledger| match (&self.task, wanted) {
            (Some(task), _) => vec![judge(&task.id, ledger.commands.get(&task.id))],
            (None, None) => ledger.commands.iter().map(|(id, command)| judge(id, Some(command))).collect(),
            (None, Some(id)) => {
                let unlisted = ledger.ended_in_script(id);
                let command = ledger.commands.get(id).or(unlisted.as_ref());
                command.map(|command| judge(id, Some(command))).into_iter().collect()
            }
        });
        match wanted.zip(self.earlier_offset) {
            // The process that ran such a command is gone.
            Some((id, offset)) if found.is_empty() && host.looks_like_id(id) && !self.may_lack(store, id) => {
                self.read(host, offset, |ledger| {
                    ledger
                        .commands
                        .get(id)
                        .map(|command| self.judge(host, id, Some(command), true))
                        .into_iter()
                        .collect()
                })
            }
            _ => found,
        }
    }

    /// Gives `take` all that the transcript says from `offset` on.
    fn read<T>(&self, host: &'static dyn BackgroundCommands, offset: u64, take: impl FnOnce(&Ledger) -> T) -> T {
        let mut followers = FOLLOWERS.lock().unwrap_or_else(PoisonError::into_inner);
        let follower = followers
            .entry((self.transcript.clone(), offset))
            .or_insert_with(|| Follower::new(host, &self.transcript, offset));
        follower.advance();
        take(&follower.ledger)
    }

    /// Whether `id` may be a running command that the transcript does not list yet.
    fn may_lack(&self, store: &Store, id: &str) -> bool {
        let Some(host) = background_of(&self.provider).filter(|host| host.looks_like_id(id)) else { return false };
        !store.is_foreign(self.project.machine.as_deref())
            && self.is_host_alive(store) != Some(false)
            && self.read(host, self.offset, |ledger| ledger.may_lack_commands(Timestamp::now()))
    }

    fn job(&self, host: &dyn BackgroundCommands, id: &str, command: Option<&Command>) -> Job {
        let ending = command.and_then(|command| command.ending.as_ref());
        let (line, started_at) = match &self.task {
            Some(task) => (task.command.clone(), Some(task.started_at)),
            None => (
                ending.map(|ending| summary(&ending.command)).unwrap_or_default(),
                ending.and_then(|ending| ending.started_at).or(command.map(|command| command.listed_at)),
            ),
        };
        // The path comes from the log, which is not trusted.
        let output = self.task.as_ref().and_then(|task| task.output.clone()).or_else(|| ending?.output_file.clone());
        let output = output.filter(|path| host.is_output_file(path, id));
        Job {
            id: id.into(),
            name: id.into(),
            command: line,
            project: self.project.clone(),
            started_at: started_at.unwrap_or_default(),
            wrapper: None,
            starter: Default::default(),
            end: None,
            native: Some(Native { provider: self.provider.clone(), output }),
        }
    }

    fn judge(
        &self,
        host: &dyn BackgroundCommands,
        id: &str,
        command: Option<&Command>,
        is_host_gone: bool,
    ) -> Result<Found> {
        let mut job = self.job(host, id, command);
        let reader = Reader::of_host(&job).ok();
        let trailer = reader.as_ref().and_then(|reader| reader.trailer().or_trace("read a task's output")?);
        let unrecognised = || {
            Error::new(format_args!(
                "it seems to have ended, but {} does not say how in a form that waitfold knows: ask the host",
                self.transcript.display()
            ))
        };
        let over_at = command.and_then(|command| command.over_at).or(trailer.map(|(_, at)| at));
        let state = match command.and_then(|command| command.ending.as_ref()) {
            Some(Ending { outcome: Outcome::Exited(exit_code), at, output, .. }) => {
                let has_failed = *exit_code != 0;
                let (bytes, output) = match reader {
                    Some(reader) => reader.summary(has_failed),
                    None => (0, output::excerpt_of(Bytes::new(output), output.len() as u64, has_failed)),
                };
                job.end =
                    Some(End { at: *at, exit_code: *exit_code, was_killed: false, bytes, output, ..End::default() });
                State::Exited
            }
            Some(Ending { outcome: Outcome::Killed, .. }) => State::Killed,
            Some(Ending { outcome: Outcome::Unrecognised, .. }) => return Err(unrecognised()),
            // A command can print a trailer itself, so that alone never proves an exit code.
            None if matches!(trailer, Some((Outcome::Killed, _))) => State::Killed,
            None if is_host_gone => State::Lost,
            None if over_at.is_some_and(|at| END_RECORDED_WITHIN.after(at) < Timestamp::now()) => {
                return Err(unrecognised());
            }
            None => State::Running,
        };
        // The end is not on the log, so it counts as later than all that is.
        Ok(Found { job, state, cursor: if state == State::Running { 0 } else { END - 1 } })
    }
}

fn origins_in_session(store: &Store, caller: &CallerId) -> Result<Vec<Origin>> {
    let Some(session) = &caller.session else { return Ok(Vec::new()) };
    store.log()?.last_each(&all_origins().and(session))?.iter().map(Event::decode).collect()
}

/// The origins in the caller's session that can have the command `id`.
fn origins(store: &Store, caller: &CallerId, id: &str) -> Result<Vec<Origin>> {
    let mut origins = origins_in_session(store, caller)?;
    origins.retain(|origin| origin.task.as_ref().is_none_or(|task| task.id == id));
    Ok(origins)
}

fn find_in(store: &Store, origins: &[Origin], id: &str) -> Result<Option<Found>> {
    let mut found = origins.iter().flat_map(|origin| origin.commands(store, Some(id)));
    let first = found.next();
    match found.next() {
        Some(_) => Err(Error::new("two agents have a background command with this id")),
        None => first.transpose(),
    }
}

/// The command that has this id in the caller's session.
pub(super) fn find(store: &Store, caller: &CallerId, id: &str) -> Result<Option<Found>> {
    find_in(store, &origins(store, caller, id)?, id)
}

/// The command that `jobs` lists with this id, for a caller outside any session.
pub(super) fn find_listed(store: &Store, caller: &CallerId, id: &str) -> Result<Option<Found>> {
    match find_in_any_session(store, id)? {
        Some(_) if caller.session.is_some() => Err(Error::new(format_args!("{id:?} {OF_ANOTHER_SESSION}"))),
        found => Ok(found),
    }
}

fn find_in_any_session(store: &Store, id: &str) -> Result<Option<Found>> {
    let could_have_it = |origin: &Origin| match &origin.task {
        Some(task) => task.id == id,
        None => background_of(&origin.provider).is_some_and(|host| host.looks_like_id(id)),
    };
    find_in(store, &live_origins(store, could_have_it)?, id)
}

/// The latest origins that are wanted, of the hosts that still run.
fn live_origins(store: &Store, is_wanted: impl Fn(&Origin) -> bool) -> Result<Vec<Origin>> {
    let is_listed = |event: &Event| {
        event.decode::<Origin>().is_ok_and(|origin| is_wanted(&origin) && origin.is_host_alive(store) != Some(false))
    };
    log::recent(store.log()?, &[all_origins()], LISTED, LISTED_WITHIN, is_listed)?.iter().map(Event::decode).collect()
}

/// What a wait says when it has found neither a job nor a command for `handle`. `fault` is why there is no job.
pub(super) fn explain_absence(store: &Store, caller: &CallerId, handle: &str, fault: &str) -> Result<Observation> {
    let own = origins(store, caller, handle)?;
    if own.iter().any(|origin| origin.may_lack(store, handle)) {
        let note = "the host has not listed a command with this id yet";
        return Ok(Observation::ready_if(false, Seen { note: Some(note.into()), ..Seen::default() }));
    }
    let fault = match advice(caller, handle) {
        _ if find_in_any_session(store, handle)?.is_some() => OF_ANOTHER_SESSION.into(),
        Some(advice) => format!("{fault}. {advice}"),
        None => fault.into(),
    };
    Ok(Observation::new(Readiness::Missing(fault), Seen::default()))
}

/// The caller's commands that still run, or that have failed.
pub(crate) fn unfinished(store: &Store, caller: &CallerId) -> Result<Vec<Job>> {
    let mut origins = origins_in_session(store, caller)?;
    origins.retain(|origin| caller.agent.is_none() || origin.agent == caller.agent);
    let commands = origins.iter().flat_map(|origin| origin.commands(store, None));
    let is_unfinished =
        |found: &Found| found.state == State::Running || found.job.end.as_ref().is_some_and(|end| end.exit_code != 0);
    let commands = commands.filter_map(|found| found.or_trace("look at a host's command"));
    Ok(commands.filter(is_unfinished).map(|found| found.job).collect())
}

/// The command that has this id in the caller's session. It asks for another look when the answer may have changed.
pub(crate) fn watch(caller: &CallerId, id: &str, look: &mut Look<'_>) -> Result<Option<Found>> {
    let Some(session) = &caller.session else { return Ok(None) };
    look.log(&all_origins().and(session))?;
    let store = &look.app.store;
    let mut origins = origins(store, caller, id)?;
    origins.retain(|origin| {
        origin.task.is_some() || background_of(&origin.provider).is_some_and(|host| host.looks_like_id(id))
    });
    for origin in &origins {
        look.on_change(&origin.transcript);
        look.again_at(HOST_CHECK.after(look.now));
    }
    find_in(store, &origins, id)
}

/// Whether the host wakes the main agent of the caller's session for the command that is, or runs, the job `id`.
pub fn host_notice(store: &Store, caller: &Caller, id: &str) -> HostNotice {
    find_host_notice(store, &caller.id(|| None), id).or_trace("look for the host's notice").unwrap_or_default()
}

fn find_host_notice(store: &Store, caller: &CallerId, id: &str) -> Result<HostNotice> {
    let wrapped = super::by_id(store, id)?.map(|found| found.job);
    let runs_job = |task: &Task| match &wrapped {
        _ if task.waking_call.is_none() => false,
        Some(job) => task.waking_call == job.starter.call,
        None => task.id == id,
    };
    let mut origins = origins_in_session(store, caller)?;
    origins.retain(|origin| origin.task.as_ref().is_some_and(runs_job));
    let Some(command) = find_in(store, &origins, id)? else { return Ok(HostNotice::None) };
    // A job that was detached outlives its command.
    let ended_with_job = |end: &End| wrapped.is_none_or(|job| job.end.is_some_and(|jobs_end| jobs_end.at <= end.at));
    Ok(match command.state {
        State::Running => HostNotice::Expected,
        State::Exited if command.job.end.as_ref().is_some_and(ended_with_job) => HostNotice::Given,
        _ => HostNotice::None,
    })
}

/// What to add when nothing was found for `handle`, if the caller's host has ids of its own.
fn advice(caller: &CallerId, handle: &str) -> Option<&'static str> {
    let (provider, _) = caller.session.as_ref()?.split_once(':')?;
    Some(if background_of(provider)?.looks_like_id(handle) {
        "This session's transcript shows no background command with this id either. If the host gave it, the transcript \
         is missing or not recognised, or the hooks do not run: poll it with the host's own tool"
    } else {
        "For a command that your shell tool runs in the background, give its session or task id"
    })
}

/// Whether a host runs whose commands can start with no event on the log.
pub fn has_live_host(store: &Store) -> Result<bool> {
    let is_wanted = |event: &Event| {
        event.decode::<Origin>().is_ok_and(|origin| origin.task.is_none() && origin.is_host_alive(store) != Some(false))
    };
    Ok(!log::recent(store.log()?, &[all_origins()], 1, LISTED_WITHIN, is_wanted)?.is_empty())
}

/// The commands of the hosts that still run, newest first.
pub(super) fn list(store: &Store, project: Option<&Project>) -> Result<Vec<Found>> {
    let is_wanted = |origin: &Origin| project.is_none_or(|project| project.shares_names_with(&origin.project));
    let mut listed = Vec::new();
    for origin in live_origins(store, is_wanted)? {
        let commands = origin.commands(store, None);
        listed.extend(commands.into_iter().filter_map(|found| found.or_trace("list a host's command")));
    }
    listed.sort_by_key(|found| std::cmp::Reverse(found.job.started_at));
    let places = listed.into_iter().enumerate();
    Ok(places.filter(|(place, found)| *place < LISTED || found.state == State::Running).map(|(_, it)| it).collect())
}

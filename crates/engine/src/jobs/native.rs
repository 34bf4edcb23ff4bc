//! A host's own background commands, as jobs. The log says only where the host tells of them.

use std::collections::BTreeMap;
use std::io::Cursor as Bytes;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waitfold_core::jobs::native::{Command, Ending, Outcome};
use waitfold_core::jobs::{End, Found, Job, Native, Project, State};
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

/// Each transcript is read once in a process, however many waits and listings ask about it.
static FOLLOWERS: Mutex<BTreeMap<(PathBuf, u64), Follower>> = Mutex::new(BTreeMap::new());

/// The body of a `job.native` event.
#[derive(Serialize, Deserialize)]
pub(super) struct Origin {
    provider: String,
    /// The identity of the host's process.
    host: Option<String>,
    project: Project,
    transcript: PathBuf,
    /// What the transcript has before this is of another process, or of the agent that this one was forked from.
    offset: u64,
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
    let origin = Origin {
        provider: host.name().into(),
        host: hosts::process_of(host, &app.env).map(|process| process.identity()),
        project: super::project(&app.store, &paths::real(folder)),
        // A quick task can end before its hook runs.
        offset: if told.task.is_some() { 0 } else { told.transcript.metadata().map_or(0, |file| file.len()) },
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
    let known = app.store.log()?.get::<Origin>(&subject)?;
    if known.is_some_and(|known| known.host == origin.host && known.transcript == origin.transcript) {
        return Ok(());
    }
    app.store.append(&[Draft::new(subject, &origin)?], timeout).map(drop)
}

impl Origin {
    pub(super) fn is_host_alive(&self, store: &Store) -> Option<bool> {
        presence::is_alive(store, self.host.as_deref()?)
    }

    /// Its commands as they stand now: all of them, or the one with the id `wanted`.
    fn commands(&self, store: &Store, wanted: Option<&str>) -> Vec<Result<Found>> {
        let is_wanted = |id: &str| wanted.is_none_or(|wanted| wanted == id);
        let Some(host) = background_of(&self.provider) else { return Vec::new() };
        if store.is_foreign(self.project.machine.as_deref()) {
            return Vec::new();
        }
        // Asked first, so that all that a dead host wrote is read.
        let is_host_gone = self.is_host_alive(store) == Some(false);
        let mut followers = FOLLOWERS.lock().unwrap_or_else(PoisonError::into_inner);
        let follower = followers
            .entry((self.transcript.clone(), self.offset))
            .or_insert_with(|| Follower::new(host, &self.transcript, self.offset));
        follower.advance();
        let commands = &follower.ledger.commands;
        let judge = |id: &str, command: Option<&Command>| self.judge(host, id, command, is_host_gone);
        match &self.task {
            Some(task) => vec![judge(&task.id, commands.get(&task.id))],
            None => commands.iter().filter(|(id, _)| is_wanted(id)).map(|(id, it)| judge(id, Some(it))).collect(),
        }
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
        let output = self.task.as_ref().and_then(|task| task.output.clone());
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
                job.end = Some(End {
                    at: *at,
                    exit_code: *exit_code,
                    was_killed: false,
                    bytes,
                    output,
                    left_running: Vec::new(),
                });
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
        Some(_) => Err(Error::new("two agents of this session have a background command with this id")),
        None => first.transpose(),
    }
}

/// The command that has this id in the caller's session.
pub(super) fn find(store: &Store, caller: &CallerId, id: &str) -> Result<Option<Found>> {
    find_in(store, &origins(store, caller, id)?, id)
}

/// The commands that still run in the caller's session.
pub(super) fn running(store: &Store, caller: &CallerId) -> Result<Vec<Job>> {
    let Some(session) = &caller.session else { return Ok(Vec::new()) };
    let mut running = Vec::new();
    for event in store.log()?.last_each(&all_origins().and(session))? {
        let commands = event.decode::<Origin>()?.commands(store, None);
        let commands = commands.into_iter().filter_map(|found| found.or_trace("look at a host's command"));
        running.extend(commands.filter(|found| found.state == State::Running).map(|found| found.job));
    }
    Ok(running)
}

/// As [`find`], and asks for another look when the answer may have changed.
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
pub(super) fn advice(caller: &CallerId, handle: &str) -> Option<&'static str> {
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
    let is_wanted = |event: &Event| {
        event.decode::<Origin>().is_ok_and(|origin| {
            project.is_none_or(|project| project.shares_names_with(&origin.project))
                && origin.is_host_alive(store) != Some(false)
        })
    };
    let mut listed = Vec::new();
    for event in log::recent(store.log()?, &[all_origins()], LISTED, LISTED_WITHIN, is_wanted)? {
        let commands = event.decode::<Origin>()?.commands(store, None);
        listed.extend(commands.into_iter().filter_map(|found| found.or_trace("list a host's command")));
    }
    listed.sort_by_key(|found| std::cmp::Reverse(found.job.started_at));
    let places = listed.into_iter().enumerate();
    Ok(places.filter(|(place, found)| *place < LISTED || found.state == State::Running).map(|(_, it)| it).collect())
}

//! Announced starts on the log: a hook writes one, a wait follows it, and the run takes it away.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::Duration;

use waitfold_core::Span;
use waitfold_core::jobs::names::{ShellState, Start};
use waitfold_core::jobs::starts::{self, Announcement};
use waitfold_core::jobs::{Starter, command_line};
use waitfold_core::scope::CallerId;
use waitfold_core::{Cursor, Result, limits};
use waitfold_hosts::shell_commands::CommandWatch;
use waitfold_hosts::{self as hosts, Host, Payload};
use waitfold_store::Store;
use waitfold_store::log::{Draft, Event, Subject};
use waitfold_sys::paths;
use waitfold_sys::shell;
use waitfold_wait::reactor::Look;

use super::JOB;

const SHELL_CHECK: Span = Span::millis(500);

fn subject(name: &str, session: &str) -> Subject {
    Subject::new([JOB, "start", name, session])
}

/// Records each run that the shell command in `payload` is to start.
pub fn announce(store: &Store, host: &dyn Host, payload: &Payload<'_>, timeout: Duration) -> Result<()> {
    let Some(command) = host.shell_commands().and_then(|shell| shell.announced(payload)) else { return Ok(()) };
    let caller = command.caller.id(|| None);
    let mut drafts = Vec::new();
    for (place, run) in command_line::planned_runs(command.line).into_iter().enumerate() {
        let Some(session) = caller.session.as_deref().filter(|_| run.name.len() <= limits::NAME_BYTES) else {
            continue;
        };
        let with_size = |path: &std::path::PathBuf| (path.clone(), path.metadata().map_or(0, |file| file.len()));
        let announcement = Announcement {
            caller: caller.clone(),
            folder: command.caller.folder.as_deref().map(paths::real).unwrap_or_default(),
            command: run.command,
            is_awaited: run.is_awaited,
            repeats: run.repeats,
            provider: host.name().into(),
            call: command.call.clone(),
            transcripts: command.transcripts.iter().map(with_size).collect(),
        };
        drafts.push(Draft::new(subject(&run.name, session).and(&format!("{}/{place}", command.call)), &announcement)?);
    }
    if drafts.is_empty() { Ok(()) } else { store.append(&drafts, timeout).map(drop) }
}

fn has_ended(announcement: &Announcement) -> Result<bool> {
    let shell = hosts::find(&announcement.provider)?.shell_commands();
    let watch = shell.map(|shell| CommandWatch::new(shell, &announcement.call, &announcement.transcripts));
    Ok(watch.is_some_and(|mut watch| watch.has_ended() == Some(true)))
}

/// The running shell commands of the wanted callers that have yet to start a run, of any name.
pub(super) fn outstanding(store: &Store, is_wanted: impl Fn(&CallerId) -> bool) -> Result<Vec<String>> {
    let mut calls = Vec::new();
    for event in store.log()?.last_each(&Subject::new([JOB, "start"]))? {
        let announcement: Announcement = event.decode()?;
        if is_wanted(&announcement.caller) && !has_ended(&announcement)? {
            calls.push(announcement.call);
        }
    }
    Ok(calls)
}

/// The announcement of a run that is starting.
pub struct Claim {
    event: Event,
    repeats: bool,
    /// Those of other agents that fit just as well, rewritten to be nobody's in particular.
    contested: Vec<Draft>,
}

impl Claim {
    /// Finds it, and tells `starter` whose the run is if that is certain.
    pub fn find(store: &Store, name: &str, starter: &mut Starter) -> Result<Option<Self>> {
        let Some(session) = &starter.caller.session else { return Ok(None) };
        let mut events = Vec::new();
        for event in store.log()?.last_each(&subject(name, session))? {
            let announcement: Announcement = event.decode()?;
            if !(announcement.repeats && has_ended(&announcement)?) {
                events.push(event);
            }
        }
        events.sort_by_key(|event| event.seq);
        let announcements = events.iter().map(Event::decode).collect::<Result<Vec<Announcement>>>()?;
        let mut fits = starts::best_fits(&announcements, starter);
        let Some(newest) = fits.pop() else { return Ok(None) };
        let agent = &announcements[newest].caller.agent;
        let mut contested = Vec::new();
        if fits.iter().all(|other| announcements[*other].caller.agent == *agent) {
            starter.caller.agent = agent.clone();
        } else {
            for other in fits {
                let mut announcement = announcements[other].clone();
                announcement.caller.agent = None;
                contested.push(Draft::new(events[other].subject.clone(), &announcement)?.if_last_is(events[other].seq));
            }
        }
        starter.call = Some(announcements[newest].call.clone());
        Ok(Some(Self { event: events.swap_remove(newest), repeats: announcements[newest].repeats, contested }))
    }

    /// Call it once the run is on the log.
    pub fn take(self, store: &Store, timeout: Duration) -> Result<()> {
        if !self.repeats {
            store.log()?.delete(&[(self.event.subject, self.event.seq)], timeout)?;
        }
        if self.contested.is_empty() { Ok(()) } else { store.append(&self.contested, timeout).map(drop) }
    }
}

/// Follows the announcements of one name in one session.
#[derive(Default)]
pub struct StartWatch {
    commands: HashMap<Cursor, CommandWatch>,
}

impl StartWatch {
    /// `is_in_shell` says that the wait is a shell command, and not an MCP call.
    pub fn look(&mut self, name: &str, session: &str, is_in_shell: bool, look: &mut Look<'_>) -> Result<Vec<Start>> {
        let subject = subject(name, session);
        let mut starts = Vec::new();
        for event in look.log(&subject)?.last_each(&subject)? {
            let announcement: Announcement = event.decode()?;
            let watch = match self.commands.entry(event.seq) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    let Some(shell) = hosts::find(&announcement.provider)?.shell_commands() else { continue };
                    place.insert(CommandWatch::new(shell, &announcement.call, &announcement.transcripts))
                }
            };
            for path in watch.paths() {
                look.on_change(path);
            }
            // A command that waits for its own run lasts as long as this wait, so its other processes have to tell.
            let is_own_command = is_in_shell && announcement.is_awaited;
            if is_own_command {
                look.again_at(SHELL_CHECK.after(look.now));
            }
            let shell = match watch.has_ended() {
                _ if is_own_command && shell::runs_only_us() => ShellState::Ended,
                Some(true) => ShellState::Ended,
                Some(false) => ShellState::Running,
                None => ShellState::Unknown,
            };
            starts.push(Start { caller: announcement.caller, call: announcement.call, cursor: event.seq, shell });
        }
        Ok(starts)
    }
}

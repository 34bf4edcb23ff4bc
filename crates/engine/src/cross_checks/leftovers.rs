//! What an earlier run has left in a file does not pass for the work that an agent has just started.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use waitfold_core::condition::file::{Event, File};
use waitfold_core::observation::{Observation, Readiness, Seen};
use waitfold_core::scope::CallerId;
use waitfold_core::{Error, Result, Span};
use waitfold_sys::paths;
use waitfold_sys::platform::Stamp;
use waitfold_sys::trace::Trace;
use waitfold_wait::reactor::Look;
use waitfold_wait::source::Start;

use super::Check;
use crate::{callers, jobs};

/// How long a command is given to replace a log of this session. That may as well be the log of a server that still runs.
const REPLACED_WITHIN: Span = Span::seconds(5);
const RECHECK: Span = Span::seconds(1);

fn changed_at(path: &Path) -> Option<Timestamp> {
    Some(Stamp::if_present(path).ok()??.changed_at)
}

/// Refuses a file from before the session if the session has written its twin in another worktree.
pub fn check_worktree(spec: &File, start: &Start<'_>) -> Result<()> {
    let Some(twin) = newer_twin(spec, start) else { return Ok(()) };
    let doubt = format!("{} is older than this session, but {} is not", spec.path.display(), twin.display());
    Err(Error::new(format_args!("{doubt}: give cwd beside targets")))
}

fn newer_twin(spec: &File, start: &Start<'_>) -> Option<PathBuf> {
    let is_met_by_leftover = matches!(spec.event(), Event::Exists | Event::Contains) && !spec.new_only;
    let own = changed_at(&spec.path).filter(|_| is_met_by_leftover)?;
    let since = callers::in_assumed_folder_since(start).filter(|since| own < *since)?;
    let repository = paths::repository(&start.app.env.cwd)?;
    let relative = spec.path.strip_prefix(&repository.checkout).ok()?;
    let mut twins = repository.worktrees().into_iter().map(|top| top.join(relative));
    twins.find(|twin| changed_at(twin).is_some_and(|at| at >= since))
}

/// Holds back a line while a later command of the caller's may be yet to replace its log.
pub struct LaterCommands {
    path: PathBuf,
    caller: CallerId,
}

impl LaterCommands {
    pub fn new(spec: &File, start: &Start<'_>) -> Self {
        Self { path: spec.path.clone(), caller: start.caller.id(|| None) }
    }

    /// The id of the command to wait for.
    fn awaited(&self, look: &Look<'_>) -> Result<Option<String>> {
        let Some(written_at) = changed_at(&self.path).filter(|at| *at < look.began) else { return Ok(None) };
        let store = &look.app.store;
        let is_leftover = callers::session_began(store, &self.caller)?.is_some_and(|began| written_at < began);
        let mut commands = jobs::native::unfinished(store, &self.caller)?;
        commands.retain(|command| command.end.is_none() && command.started_at > written_at);
        commands
            .retain(|command| is_leftover || (!look.is_last && look.now < REPLACED_WITHIN.after(command.started_at)));
        Ok(commands.pop().map(|command| command.id))
    }
}

impl Check for LaterCommands {
    fn amend(&mut self, observation: &mut Observation, look: &mut Look<'_>) -> Result<()> {
        if observation.readiness != Readiness::Ready || observation.is_final {
            return Ok(());
        }
        let Some(id) = self.awaited(look).or_trace("look for later commands").flatten() else { return Ok(()) };
        let note = format!("it has the line, but from before your command {id}, which may be yet to replace it");
        let seen = Seen { note: Some(note), age_seconds: observation.seen.age_seconds, ..Seen::default() };
        *observation = Observation { identity: observation.identity.take(), ..Observation::ready_if(false, seen) };
        look.again_at(RECHECK.after(look.now));
        Ok(())
    }
}

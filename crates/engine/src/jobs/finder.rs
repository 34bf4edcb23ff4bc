//! Finds the run that a `job` condition is about, waiting for it to start if need be.

use std::cell::RefCell;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waitfold_core::condition::job::Job as Spec;
use waitfold_core::jobs::names::{APPEARS_WITHIN, LaterCommand, Meaning, OutdatedReason, Query};
use waitfold_core::jobs::{Project, State};
use waitfold_core::observation::{Observation, Readiness, Seen};
use waitfold_core::scope::CallerId;
use waitfold_core::{Cursor, Result, Span, is_default};
use waitfold_store::log::END;
use waitfold_sys::paths;
use waitfold_sys::shell;
use waitfold_sys::trace::Trace;
use waitfold_wait::reactor::Look;
use waitfold_wait::source::Start;

use super::names::{self, Lookup};
use super::search::Bookmark;
use super::starts::StartWatch;
use super::{Found, later_commands, reports};
use crate::{callers, jobs};

/// A store that becomes free again raises no event.
const OUTBOX_CHECK: Span = Span::millis(250);

/// Which run the wait is about, and how far it has come with that run.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// Who began the wait, and where. Another process may go on with it.
    pub caller: CallerId,
    #[serde(skip_serializing_if = "is_default")]
    pub launcher: Option<String>,
    pub folder: Option<PathBuf>,
    /// The request named the folder, so the caller's runs in other projects do not count.
    #[serde(skip_serializing_if = "is_default")]
    pub is_folder_given: bool,
    /// What other machines call the project.
    #[serde(skip_serializing_if = "is_default")]
    pub repository: Option<String>,
    /// Runs on other machines count too.
    #[serde(skip_serializing_if = "is_default")]
    pub anywhere: bool,
    /// Only a run that was registered after this counts.
    #[serde(skip_serializing_if = "is_default")]
    pub after: Option<Cursor>,
    /// The name means the first run from this cursor on.
    #[serde(skip_serializing_if = "is_default")]
    pub from: Option<Cursor>,
    /// A run that had just started, and is meant unless another was started together with it.
    #[serde(skip_serializing_if = "is_default")]
    pub likely: Option<Cursor>,
    /// The run, once that is settled.
    #[serde(skip_serializing_if = "is_default")]
    pub id: Option<String>,
    /// The event that gave the run its name, if it was found by that.
    #[serde(skip_serializing_if = "is_default")]
    pub named_at: Option<Cursor>,
    /// What the card says where the run may not be what the caller takes it for.
    #[serde(skip_serializing_if = "is_default")]
    pub doubt: Option<String>,
    pub output: Bookmark,
    /// Where the output begins that the caller has not been told of.
    #[serde(skip_serializing_if = "is_default")]
    pub round_start: u64,
    /// The start of the silence that has been delivered as a stall.
    #[serde(skip_serializing_if = "is_default")]
    pub stalled: Option<Timestamp>,
}

/// The run that is meant, or else what to say meanwhile.
type Finding = Result<Found, Box<Observation>>;

pub struct Finder {
    folder: PathBuf,
    project: Project,
    /// An MCP call follows the shell command that starts a job, while a shell can run both at once.
    is_mcp_call: bool,
    is_wake: bool,
    starts: StartWatch,
    /// Kept once seen, since a command that starts a run is gone a moment before that run is recorded.
    later_commands: RefCell<Vec<LaterCommand>>,
}

fn pending(note: impl Into<String>) -> Observation {
    Observation::ready_if(false, Seen { note: Some(note.into()), ..Seen::default() })
}

impl Finder {
    /// Fills in what `progress` lacks in a wait's first call.
    pub fn new(spec: &Spec, start: &Start<'_>, progress: &mut Progress) -> Self {
        let store = &start.app.store;
        if is_default(&progress.caller) {
            progress.caller = callers::identify(start.caller);
            if progress.caller.process.is_some() {
                progress.launcher = shell::launcher().map(|launcher| launcher.identity());
            }
            progress.is_folder_given = start.is_folder_given;
        }
        let callers_folder = progress.folder.get_or_insert_with(|| start.app.env.cwd.clone());
        let folder = paths::real(spec.project.as_ref().unwrap_or(callers_folder));
        let mut project = jobs::project(store, &folder);
        progress.after = progress.after.or(spec.after);
        progress.anywhere |= spec.anywhere;
        if project.machine.is_some() {
            progress.repository = progress.repository.take().or(project.repository);
            project.repository = progress.repository.clone();
            project.machine.take_if(|_| progress.anywhere);
        }
        if progress.from.is_none() {
            // The first look reports a store that cannot be read.
            progress.from = store.log().and_then(|log| log.head()).or_trace("read the log").map(|head| head + 1);
        }
        Self {
            folder,
            project,
            is_mcp_call: start.app.client.get().is_some(),
            is_wake: start.is_wake,
            starts: StartWatch::default(),
            later_commands: RefCell::default(),
        }
    }

    pub fn find(&mut self, spec: &Spec, progress: &mut Progress, look: &mut Look<'_>) -> Result<Finding> {
        let handle = progress.id.as_ref().unwrap_or(&spec.name);
        look.log(&jobs::run_subject(handle))?;
        let Some(found) = jobs::by_id(&look.app.store, handle)? else {
            return match &progress.id {
                Some(id) => Err(waitfold_core::Error::new(format_args!("its run {id} has been pruned"))),
                None => self.find_by_name(spec, progress, look),
            };
        };
        let is_news =
            progress.id.is_some() || found.state == State::Running || found.cursor > progress.after.unwrap_or(0);
        Ok(if is_news { Ok(found) } else { Err(pending("its end has been delivered").finally().into()) })
    }

    fn find_by_name(&mut self, spec: &Spec, progress: &mut Progress, look: &mut Look<'_>) -> Result<Finding> {
        let store = &look.app.store;
        let (name, caller) = (spec.name.as_str(), &progress.caller);
        let from = progress.from.unwrap_or(END);
        look.log(&jobs::name_subject(name))?;
        let follows_session = spec.project.is_none() && !progress.is_folder_given;
        let lookup =
            Lookup { name, caller, project: &self.project, follows_session, from: progress.after.unwrap_or(from) };
        if lookup.has_unrecorded_run(store)? {
            look.again_at(OUTBOX_CHECK.after(look.now));
            return Ok(Err(pending("a new run has started, and the store has not taken it yet").into()));
        }
        // Starts are read first: a run removes its announcement only once it is on the log itself.
        let starts = match caller.session.as_deref().filter(|_| spec.project.is_none()) {
            Some(session) => self.starts.look(name, session, !self.is_mcp_call, look)?,
            None => Vec::new(),
        };
        let runs = lookup.runs(store)?;
        let wait_began = look.began;
        let query = Query {
            caller,
            launcher: progress.launcher.as_ref(),
            folder: &self.folder,
            project: &if runs.are_remote { self.project.on_any_machine() } else { self.project.clone() },
            session_began: callers::session_began(store, caller)?.map(|began| store.local_time(began)),
            wait_began,
            now: look.now,
            wants_end: !spec.is_met_while_running() && spec.stall.is_none(),
            repeats_line: &|job| {
                let wants_first_line = spec.wants_line() && !spec.new_only && !self.is_wake;
                Ok(wants_first_line && reports::position(store, caller, &job.id, from)? > 0)
            },
            from: progress.likely.unwrap_or(from),
            after: progress.after,
            was_reported_to: &|caller, job| reports::has_told_end(store, caller, job, from),
            later_commands: &|job| {
                let mut seen = self.later_commands.borrow_mut();
                if seen.is_empty() {
                    *seen = later_commands::find(store, caller, job, wait_began)?;
                }
                Ok(seen.clone())
            },
        };
        let appears_by = APPEARS_WITHIN.after(look.began);
        let mut has_passed = |time: Timestamp| look.is_last || look.has_reached(time);
        let not_yet = || Ok(Err(pending("no new run has started yet").into()));
        let fault = match query.resolve(&runs.found, &starts)? {
            Meaning::Run(run) => {
                let is_alone = || self.is_mcp_call || shell::runs_only_us();
                let could_decide = run.state != State::Running || spec.is_met_while_running();
                let expects_own = || runs.are_remote || !shell::other_commands(None).is_empty();
                let pause = query.pause_for_own(run, expects_own).or_else(|| query.pause(run, could_decide, is_alone));
                if !pause.is_none_or(has_passed) {
                    if query.is_fresh(run) || !could_decide {
                        progress.likely = Some(run.cursor);
                    }
                    return not_yet();
                }
                progress.anywhere |= runs.are_remote;
                progress.named_at = Some(run.cursor);
                progress.doubt = names::doubt(store, &query, run, &runs.found);
                return Ok(Ok(run.clone()));
            }
            Meaning::Starting => return Ok(Err(pending("the command that is to start it has not done so yet").into())),
            Meaning::Outdated(run, OutdatedReason::LaterCommand(_)) if spec.new_only => {
                // The old run stays no answer, even if that command ends without starting another.
                progress.after = Some(run.cursor);
                return not_yet();
            }
            _ if !has_passed(appears_by) => return not_yet(),
            Meaning::Ambiguous(candidates) => names::ambiguity(&candidates),
            _ if spec.new_only || progress.after.is_some() => return not_yet(),
            Meaning::Outdated(run, why) => names::outdated(run, why),
            Meaning::NeverStarted => "the command that was to start it has ended, and no run was recorded".into(),
            Meaning::Nothing => match &runs.elsewhere {
                Some(folder) => {
                    format!("is a job of another project, {}: use its id, or set project", folder.display())
                }
                None => {
                    let start = "start it with waitfold run --name NAME -- COMMAND";
                    format!("there is no such job: {}", super::near_name::advice(store, &self.project, name, start))
                }
            },
        };
        Ok(Err(Observation::new(Readiness::Missing(fault), Seen::default()).into()))
    }
}

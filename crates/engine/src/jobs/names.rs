//! Resolves a job name to its runs, and formats the errors for ambiguous or outdated names.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use jiff::Timestamp;
use waitfold_core::jobs::names::{OutdatedReason, Query};
use waitfold_core::jobs::{Job, Project, State};
use waitfold_core::scope::CallerId;
use waitfold_core::{Cursor, Error, Result, Span};
use waitfold_store::log::{END, Event, Filter, NewestFirst, Subject};
use waitfold_store::store::Store;
use waitfold_sys::lock;

use super::{Found, NameRecord, UNSENT, by_id, is_foreign, judge, name_subject, project, run_subject};

/// After the newest candidate, this many older runs are searched for a better match or a concurrent run.
const RUNS_SEARCHED: usize = 64;
/// A session's own runs are searched for this far back, however many others have run since.
const SESSION_SEARCHED: Span = Span::seconds(12 * 3600);
const MAX_CANDIDATES_LISTED: usize = 5;

/// By the subject of a name, so that a wait's later looks and a server's later calls read only the newer runs.
static SEARCHED: Mutex<BTreeMap<Subject, Searched>> = Mutex::new(BTreeMap::new());

/// The sessions that had run a name in the time searched, up to its run `newest`.
#[derive(Clone)]
struct Searched {
    newest: Event,
    sessions: HashSet<String>,
}

/// Who asks for a name, and where.
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    pub name: &'a str,
    pub caller: &'a CallerId,
    pub project: &'a Project,
    /// Runs of the caller's session count in any project.
    pub follows_session: bool,
    /// All runs from this cursor on are needed.
    pub from: Cursor,
}

#[derive(Default)]
pub struct Runs {
    /// Newest first.
    pub found: Vec<Found>,
    /// Another project that has the name.
    pub elsewhere: Option<PathBuf>,
    /// The project has the name only on other machines, and `found` holds those runs.
    pub are_remote: bool,
}

impl Lookup<'_> {
    fn is_of_session(&self, session: &Option<String>) -> bool {
        self.follows_session && session.is_some() && *session == self.caller.session
    }

    /// Whether a run that could be meant is waiting in the outbox.
    pub fn has_unrecorded_run(&self, store: &Store) -> Result<bool> {
        let could_be_meant = |job: &Job| {
            job.name == self.name
                && (job.project.shares_names_with(self.project) || self.is_of_session(&job.starter.caller.session))
        };
        for job in UNSENT.undelivered(store).into_iter().filter(could_be_meant) {
            if store.log()?.last(&name_subject(self.name).and(&job.id))?.is_none() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn runs(&self, store: &Store) -> Result<Runs> {
        let runs = self.runs_in_project(store)?;
        if !runs.found.is_empty() || runs.elsewhere.is_none() || self.project.machine.is_none() {
            return Ok(runs);
        }
        let mut remote = Lookup { project: &self.project.on_any_machine(), ..*self }.runs_in_project(store)?;
        // Keep only other machines' runs: local worktrees do not share job names.
        remote.found.retain(|found| is_foreign(store, &found.job));
        Ok(Runs { are_remote: !remote.found.is_empty(), found: remote.found, ..runs })
    }

    /// `false` if the caller's session has no run of the name in the time that is searched for one.
    fn may_have_own_run(&self, store: &Store, now: Timestamp) -> Result<bool> {
        let Some(own) = &self.caller.session else { return Ok(false) };
        let subject = name_subject(self.name);
        let earlier = lock(&SEARCHED).get(&subject).cloned();
        let mut events = NewestFirst::new(store.log()?, [Filter::Under(&subject)], 1);
        let mut newest = None;
        let mut sessions = HashSet::new();
        while let Some(event) = events.next_event()?.filter(|event| SESSION_SEARCHED.after(event.at) > now) {
            newest.get_or_insert_with(|| event.clone());
            // The event has a run's random id, so no other store has it.
            if let Some(earlier) = earlier.as_ref().filter(|earlier| earlier.newest == event) {
                sessions.extend(earlier.sessions.iter().cloned());
                break;
            }
            sessions.extend(event.decode::<NameRecord>()?.session);
            if sessions.contains(own) {
                return Ok(true);
            }
        }
        let has_run = sessions.contains(own);
        lock(&SEARCHED).extend(newest.map(|newest| (subject.clone(), Searched { newest, sessions })));
        Ok(has_run)
    }

    fn is_own_run(&self, found: &Found) -> bool {
        let starter = &found.job.starter.caller;
        starter.session == self.caller.session && (self.caller.agent.is_none() || starter.agent == self.caller.agent)
    }

    fn runs_in_project(&self, store: &Store) -> Result<Runs> {
        let subject = name_subject(self.name);
        // One page has the newest candidate, the older runs, and the one at which the search stops.
        let mut events = NewestFirst::new(store.log()?, [Filter::Under(&subject)], RUNS_SEARCHED + 2);
        let mut runs = Runs::default();
        let mut unfetched = Vec::new();
        let mut left_to_search = RUNS_SEARCHED;
        let mut seeks_own_run = self.follows_session && self.caller.session.is_some();
        let mut is_far = false;
        let now = store.clock().now();
        while let Some(event) = events.next_event()? {
            seeks_own_run &= SESSION_SEARCHED.after(event.at) > now;
            if !is_far && left_to_search == 0 && event.seq < self.from {
                is_far = true;
                seeks_own_run = seeks_own_run && self.may_have_own_run(store, now)?;
            }
            if is_far && !seeks_own_run {
                break;
            }
            left_to_search = left_to_search.saturating_sub(usize::from(!runs.found.is_empty()));
            let naming: NameRecord = event.decode()?;
            let is_here = naming.project.shares_names_with(self.project);
            let is_of_session = self.is_of_session(&naming.session);
            if !is_of_session && (is_far || !is_here) {
                runs.elsewhere.get_or_insert(naming.project.folder);
                continue;
            }
            unfetched.push((run_subject(&naming.id), event.seq));
            // Only these runs decide how far the search goes. The others can be fetched together.
            if runs.found.is_empty() || (seeks_own_run && is_of_session) {
                let fetched = fetch_runs(store, std::mem::take(&mut unfetched))?;
                seeks_own_run &= !fetched.iter().any(|found| self.is_own_run(found));
                runs.found.extend(fetched);
            }
        }
        runs.found.extend(fetch_runs(store, unfetched)?);
        Ok(runs)
    }
}

/// The runs on these subjects that have not been pruned, each with the cursor at which it got its name.
fn fetch_runs(store: &Store, named: Vec<(Subject, Cursor)>) -> Result<Vec<Found>> {
    let subjects: Vec<_> = named.iter().map(|(subject, _)| subject.clone()).collect();
    let cursors: HashMap<_, _> = named.into_iter().collect();
    let found = |record: &Event| {
        let cursor = cursors.get(&record.subject).copied().unwrap_or(record.seq);
        Ok(Found { cursor, ..judge(store, record)? })
    };
    store.log()?.last_of(&subjects)?.iter().map(found).collect()
}

/// Such as "j3k9x2ab (npm test), which exited 1".
fn describe(Found { job, state, .. }: &Found) -> String {
    let outcome = match (state, &job.end) {
        (State::Exited, Some(end)) => format!("exited {}", end.exit_code),
        (State::Running, _) => "is running".into(),
        _ => format!("was {}", state.name()),
    };
    format!("{} ({}), which {outcome}", job.id, job.command)
}

pub fn ambiguity(candidates: &[&Found]) -> String {
    let listed: Vec<_> = candidates.iter().take(MAX_CANDIDATES_LISTED).map(|run| describe(run)).collect();
    format!("could mean {} runs, so use an id: {}", candidates.len(), listed.join("; "))
}

pub fn outdated(run: &Found, why: OutdatedReason) -> String {
    let cause = match why {
        OutdatedReason::Reported => "its end has been reported".into(),
        OutdatedReason::BeforeSession => "it ended before your session began".into(),
        OutdatedReason::TooOld => "it ended over 12 hours ago".into(),
        OutdatedReason::NewerStartFailed => {
            "a later command of yours was to start another, and none was recorded".into()
        }
        OutdatedReason::LaterCommand(program) => {
            format!("a later command of yours ({program}) may yet start another, which new_only waits for")
        }
    };
    format!("no new run has started. The last is {}, but {cause}. To get it anyway, use its id", describe(run))
}

/// What a card says where `run` may not be what the caller takes it for.
pub fn doubt(store: &Store, query: &Query<'_>, run: &Found, runs: &[Found]) -> Option<String> {
    let caller = query.caller;
    match query.rival(run, runs) {
        Some(rival) => Some(format!("somebody else has a run of this name too: {}", describe(rival))),
        None if is_foreign(store, &run.job) => Some("this run is another machine's".into()),
        None if !run.job.project.shares_names_with(query.project) => {
            Some(format!("this run is in another project, {}", run.job.project.folder.display()))
        }
        None if caller.session.is_some() && !caller.shares_session_with(&run.job.starter.caller) => {
            Some("this run was not started in your session".into())
        }
        None => None,
    }
}

/// The job with this id, or the run that this name means for `caller` in `folder`, whatever has been reported of it.
/// With `prefers_live`, a finished run is chosen only if none is running.
pub fn find(store: &Store, handle: &str, caller: &CallerId, folder: &Path, prefers_live: bool) -> Result<Found> {
    if let Some(found) = by_id(store, handle)? {
        return Ok(found);
    }
    if let Some(found) = super::native::find(store, caller, handle)? {
        return Ok(found);
    }
    let project = &project(store, folder);
    let lookup = Lookup { name: handle, caller, project, follows_session: true, from: END };
    if lookup.has_unrecorded_run(store)? {
        return Err(Error::new(format_args!("the newest run of {handle:?} is not recorded yet, as the store is busy")));
    }
    let runs = lookup.runs(store)?;
    let query = Query {
        caller,
        launcher: None,
        folder,
        project: &if runs.are_remote { project.on_any_machine() } else { project.clone() },
        session_began: None,
        wait_began: Timestamp::MIN,
        now: Timestamp::MIN,
        wants_end: false,
        repeats_line: &|_| Ok(false),
        from: END,
        after: None,
        // Treat finished runs as already reported, so that only running ones make a name ambiguous.
        was_reported_to: &|_, _| Ok(true),
        later_commands: &|_| Ok(Vec::new()),
    };
    let mut closest = query.closest(&runs.found);
    if prefers_live && closest.iter().any(|run| run.state == State::Running) {
        closest.retain(|run| run.state == State::Running);
    }
    if closest.is_empty()
        && let Some(found) = super::native::find_listed(store, caller, handle)?
    {
        return Ok(found);
    }
    let fault = match (closest.first(), runs.elsewhere) {
        (Some(newest), _) => match query.choose_candidate(newest, &closest)? {
            Ok(run) => return Ok(run.clone()),
            Err(candidates) => format!("{handle:?} {}", ambiguity(&candidates)),
        },
        (None, Some(folder)) => format!("{handle:?} is a job of another project, {}: use its id", folder.display()),
        (None, None) => {
            let advice = super::near_name::advice(store, project, handle, "waitfold jobs lists them");
            format!("there is no job {handle:?}: {advice}")
        }
    };
    Err(Error::new(fault))
}

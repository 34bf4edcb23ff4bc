//! Ending jobs from outside.

use std::io::Write;
use std::sync::Arc;

use waitfold_core::error::Context;
use waitfold_core::jobs::{Job, State};
use waitfold_core::scope::CallerId;
use waitfold_core::{Error, Result, Span};
use waitfold_store::log::END;
use waitfold_sys::platform::Access;
use waitfold_sys::platform::process::{self, Process};
use waitfold_sys::platform::relay::{self, KillRequest};
use waitfold_wait::{App, reactor};

use super::names::Lookup;
use super::{EndWatch, FOLDER, Found, JOB_VARIABLE, KILL, file_name, is_foreign, processes};

/// How long a job has to exit by itself, before it is killed outright.
pub const KILL_GRACE: Span = Span::seconds(5);

/// The job, once it has ended or `timeout` has passed.
fn after_end(app: &Arc<App>, found: &Found, timeout: Span) -> Result<Found> {
    let mut watch = EndWatch::default();
    let latest = reactor::run(app, Arc::default(), |look| {
        let is_late = look.has_reached(timeout.after(look.began));
        match watch.look(&found.job.id, look) {
            Err(error) if is_late => Err(error.transient_if(false)),
            latest => latest.map(|latest| (is_late || latest.state != State::Running).then_some(latest)),
        }
    })?;
    Ok(latest.unwrap_or_else(|| found.clone()))
}

/// Ends the job and all that it started, also what outlived it.
pub fn kill(app: &Arc<App>, found: Found, grace: Span) -> Result<Found> {
    let found = ask_wrapper(app, found, grace)?;
    if found.may_have_processes() && found.job.native.is_none() && !is_foreign(&app.store, &found.job) {
        end_leftovers(&found.job, grace)?;
    }
    Ok(found)
}

/// Kills the jobs side by side, so that their graces do not add up.
pub fn kill_each(app: &Arc<App>, jobs: Vec<Found>, grace: Span) -> Vec<Result<Found>> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = jobs.into_iter().map(|found| scope.spawn(move || kill(app, found, grace))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap_or(Err(Error::new("a kill was lost")))).collect()
    })
}

/// Whether it is a job on this machine that `kill` has anything to do for, and that we are not part of.
fn is_killable(app: &App, found: &Found) -> bool {
    let Some(wrapper) = found.job.wrapper.as_deref().filter(|_| !is_foreign(&app.store, &found.job)) else {
        return false;
    };
    match found.state {
        State::Running => process::ancestors().all(|ancestor| ancestor.identity() != wrapper),
        _ => found.may_have_processes() && process::is_visible(wrapper),
    }
}

/// The project's jobs that may have processes. An agent gets only those of its own session.
pub fn all_of(app: &App, caller: &CallerId) -> Result<Vec<Found>> {
    let mut jobs = super::list(&app.store, Some(&super::project(&app.store, &app.env.cwd)))?;
    jobs.retain(|found| caller.session.is_none() || caller.shares_session_with(&found.job.starter.caller));
    jobs.retain(|found| is_killable(app, found));
    Ok(jobs)
}

/// Ends the runs of `job`'s name in its project that were started before it. A name that is only the program's, such as
/// `npm`, says too little, so then the command must be the same too.
pub fn end_earlier_runs(app: &Arc<App>, job: &Job, is_named: bool) -> Result<()> {
    let Job { name, project, starter, .. } = job;
    let lookup = Lookup { name, caller: &starter.caller, project, follows_session: false, from: END };
    let mut runs = lookup.runs(&app.store)?.found;
    let own = runs.iter().find(|run| run.job.id == job.id).map_or(END, |run| run.cursor);
    runs.retain(|run| run.cursor < own && (is_named || run.job.starter.command == starter.command));
    runs.retain(|run| is_killable(app, run));
    kill_each(app, runs, KILL_GRACE).into_iter().try_for_each(|killed| killed.map(drop))
}

/// Ends the processes that have `id` in [`JOB_VARIABLE`], and returns them.
pub fn end_processes_of(id: &str, grace: Span) -> Vec<Process> {
    relay::end_marked(JOB_VARIABLE, id, grace.duration())
}

/// An agent in a sandbox can write the store. So a recorded pid is only reported, and never sent a signal that ends it.
fn end_leftovers(job: &Job, grace: Span) -> Result<()> {
    if process::is_in_sandbox() && !job.wrapper.as_deref().is_some_and(process::is_visible) {
        return Err(Error::new(format_args!(
            "job {} has ended, and this sandbox hides any process that it left",
            job.id
        )));
    }
    let signalled = end_processes_of(&job.id, grace);
    let recorded = job.end.iter().flat_map(|end| &end.leftovers).filter_map(|identity| Process::identified(identity));
    match signalled.into_iter().chain(recorded).find(Process::is_alive) {
        Some(Process { pid, name, .. }) => {
            Err(Error::new(format_args!("job {} left pid {pid} ({name}) running, which you must end yourself", job.id)))
        }
        None => Ok(()),
    }
}

/// A sandbox hides pids, so a running job's wrapper is asked to end it.
fn ask_wrapper(app: &Arc<App>, mut found: Found, grace: Span) -> Result<Found> {
    if found.job.native.is_some() && found.state == State::Running {
        return Err(Error::new(format_args!("job {} is the host's own: stop it with the host's tool", found.job.id)));
    }
    for (request, timeout) in [(KillRequest::Ask, grace), (KillRequest::Force, KILL_GRACE)] {
        if found.state != State::Running {
            break;
        }
        let pipe = app
            .store
            .data_folder(FOLDER, Access::Read)
            .and_then(|folder| folder.open_pipe(&file_name(&found.job.id, KILL)));
        let sent = pipe.and_then(|mut pipe| pipe.write_all(&[request as u8]));
        if processes::is_suspended(&found.job, found.state) {
            found.job.wrapper.as_deref().and_then(Process::identified).iter().for_each(relay::resume);
        }
        // Even if the request failed, the job may be about to end anyway.
        found = after_end(app, &found, if sent.is_ok() { timeout } else { Span::millis(500) })?;
        if found.state == State::Running {
            sent.context(|| format!("cannot reach the wrapper of job {} from here", found.job.id))?;
        }
    }
    if found.state == State::Running {
        Err(Error::new(format_args!("job {} is still running", found.job.id)))
    } else {
        Ok(found)
    }
}

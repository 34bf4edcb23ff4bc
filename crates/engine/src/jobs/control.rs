//! Acting on a job from outside: following its output, and ending it.

use std::io::Write;
use std::sync::Arc;

use waitfold_core::error::Context;
use waitfold_core::jobs::State;
use waitfold_core::{Error, Result, Span};
use waitfold_sys::platform::Access;
use waitfold_sys::platform::relay::KillRequest;
use waitfold_wait::{App, reactor};

use super::output::Reader;
use super::{EndWatch, FOLDER, Found, KILL, file_name};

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

/// Ends the job and all that it started. A sandbox hides pids, so its wrapper is asked to do that.
pub fn kill(app: &Arc<App>, mut found: Found, grace: Span) -> Result<Found> {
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

/// Copies the job's output to `sink`: what there is, and with `follows` the rest as it comes.
pub fn copy_output(app: &Arc<App>, found: &Found, follows: bool, mut sink: impl Write) -> Result<()> {
    let cannot_read = || format!("cannot read the log of job {}", found.job.id);
    if follows && found.job.native.is_some() && found.state == State::Running {
        return Err(Error::new(format_args!("job {} is the host's own, and cannot be followed", found.job.id)));
    }
    let follows = follows && found.job.native.is_none();
    let mut reader = match (Reader::of(&app.store, &found.job), &found.job.end) {
        // The job ran on another machine, or its log has been removed. Its record has the last lines.
        (Err(cause), Some(end)) if cause.kind() == std::io::ErrorKind::NotFound => {
            return writeln!(sink, "{}", end.output).context(cannot_read);
        }
        (opened, _) => opened.context(cannot_read)?,
    };
    let path = super::log_path(&app.store, &found.job.id)?;
    let mut watch = EndWatch::default();
    reactor::run(app, Arc::default(), |look| {
        look.on_change(&path);
        // Read the state before the output, so that everything printed before the job's end is copied.
        let is_running = if follows {
            watch.look(&found.job.id, look).map(|found| found.state == State::Running)
        } else {
            Ok(false)
        };
        reader.copy_new(&mut sink).context(cannot_read)?;
        Ok((!is_running?).then_some(()))
    })
    .map(drop)
}

//! Acting on a job from outside: following its output, and ending it.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;
use waitfold_core::error::Context;
use waitfold_core::jobs::State;
use waitfold_core::outcome::Status;
use waitfold_core::request::Request;
use waitfold_core::wait::{Verdict, Wait};
use waitfold_core::{Error, Result, Span, limits};

use super::output::Reader;
use super::{FOLDER, Found, KILL, file_name};
use crate::Engine;
use crate::platform::Access;
use crate::platform::relay::KillRequest;
use crate::wait::{Call, Guard, Waiter};
use crate::watch::Look;

/// How long a job has to leave by itself, before it is killed outright.
pub const KILL_GRACE: Span = Span::seconds(5);

/// The job, once it has ended or `timeout` has passed. Its end does not count as reported.
fn after_end(engine: &Arc<Engine>, found: &Found, timeout: Span, guard: Option<Box<dyn Guard>>) -> Result<Found> {
    let request = Request {
        targets: vec![json!({"kind": "job", "name": found.job.id})],
        timeout: Some(timeout),
        ..Request::default()
    };
    Waiter::new(engine, request, Call::inner(guard.into_iter().collect()))?.run(&mut |_, _| {});
    Ok(super::by_id(&engine.store, &found.job.id)?.unwrap_or_else(|| found.clone()))
}

/// Ends the job and all that it started. A sandbox hides pids, so its wrapper is asked to do that.
pub fn kill(engine: &Arc<Engine>, mut found: Found, grace: Span) -> Result<Found> {
    for (request, timeout) in [(KillRequest::Ask, grace), (KillRequest::Force, KILL_GRACE)] {
        if found.state != State::Running {
            break;
        }
        let pipe = engine
            .store
            .side_folder(FOLDER, Access::Read)
            .and_then(|folder| folder.open_pipe(&file_name(&found.job.id, KILL)));
        let sent = pipe.and_then(|mut pipe| pipe.write_all(&[request as u8]));
        // It may have been about to end anyway.
        found = after_end(engine, &found, if sent.is_ok() { timeout } else { Span::millis(500) }, None)?;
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

struct Copying<W> {
    path: PathBuf,
    shared: Arc<std::sync::Mutex<(Reader, W)>>,
}

impl<W: Write + Send> Guard for Copying<W> {
    fn look(&mut self, look: &mut Look<'_>, _: &Wait) -> Result<Option<Verdict>> {
        look.on_change(&self.path);
        let (reader, sink) = &mut *crate::lock(&self.shared);
        Ok(reader.copy_new(sink).err().map(|cause| Verdict::new(Status::Cancelled, cause)))
    }
}

/// Copies the job's output to `sink`: what there is, and with `follows` the rest as it comes.
pub fn copy_output(
    engine: &Arc<Engine>,
    found: &Found,
    follows: bool,
    mut sink: impl Write + Send + 'static,
) -> Result<()> {
    let cannot_read = || format!("cannot read the log of job {}", found.job.id);
    let reader = match (Reader::open(&engine.store, &found.job.id), &found.job.end) {
        // It ran on another machine, and only its last lines came through the log.
        (Err(cause), Some(end)) if cause.kind() == std::io::ErrorKind::NotFound => {
            return writeln!(sink, "{}", end.output).context(cannot_read);
        }
        (opened, _) => opened.context(cannot_read)?,
    };
    let shared = Arc::new(std::sync::Mutex::new((reader, sink)));
    if follows {
        let copying = Copying { path: super::log_path(&engine.store, &found.job.id)?, shared: shared.clone() };
        after_end(engine, found, Span::seconds(limits::WAIT_DAYS * 86_400 - 1), Some(Box::new(copying)))?;
    }
    let (reader, sink) = &mut *crate::lock(&shared);
    reader.copy_new(sink).context(cannot_read)
}

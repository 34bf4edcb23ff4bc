//! Pruning keeps the events of running and recently ended jobs. Logs also have a limit on their total.

use std::io;

use jiff::Timestamp;
use waitfold_core::Result;
use waitfold_core::error::Context;
use waitfold_core::jobs::starts::Announcement;
use waitfold_core::jobs::{Job, State};
use waitfold_core::liveness::Liveness;
use waitfold_store::live;
use waitfold_store::log::{Event, Subject};
use waitfold_store::retention::{Budget, Keep, RetentionPolicy};
use waitfold_store::store::{BUSY_TIMEOUT, Store};
use waitfold_sys::platform::{self, Access, Folder};
use waitfold_sys::trace::Trace;

use super::native::Origin;
use super::{
    FOLDER, JOB, KILL, LOCK, LOG, NameRecord, STOPPING, TEMP_LOG, UNSENT, all_runs, by_id, file_name, judge, lease_of,
};

/// Past this total, the logs of the jobs that ended first are removed.
const MAX_LOG_BYTES: u64 = 1 << 30;

pub struct Jobs;

impl RetentionPolicy for Jobs {
    fn prefixes(&self) -> &'static [&'static str] {
        &[JOB]
    }

    fn check(&self, event: &Event) -> Result<()> {
        match event.subject.tokens().get(1).map(String::as_str) {
            Some("run") => event.decode::<Job>().map(drop),
            Some("name") => event.decode::<NameRecord>().map(drop),
            Some("start") => event.decode::<Announcement>().map(drop),
            Some("native") => event.decode::<Origin>().map(drop),
            _ => Ok(()),
        }
    }

    fn keep(&self, store: &Store, event: &Event, cutoff: Timestamp) -> Result<Keep> {
        if event.subject.tokens().get(1).is_some_and(|token| token == "native") {
            let is_host_alive = event.decode::<Origin>()?.is_host_alive(store) == Some(true);
            return Ok(Keep::while_live(is_host_alive || event.at >= cutoff));
        }
        let Some(found) = by_id(store, &event.subject.last_token())? else { return Ok(Keep::No) };
        Ok(Keep::while_live(found.state == State::Running || found.job.end.is_some_and(|end| end.at >= cutoff)))
    }

    fn forget(&self, store: &Store, subject: &Subject) {
        if subject.topic() == Some(all_runs().as_str()) {
            remove_files(store, &subject.last_token());
        }
    }

    fn tidy(&self, store: &Store, budget: Budget) -> Result<()> {
        cap_logs(store, MAX_LOG_BYTES).context(|| "cannot remove old job logs")?;
        live::sweep(store, &all_runs(), budget, |record| Ok(judge(store, record)?.state == State::Running))
    }

    fn flush(&self, store: &Store) -> bool {
        UNSENT.flush(store, BUSY_TIMEOUT)
    }
}

/// `None` if no job has ever run here.
fn jobs_folder(store: &Store) -> io::Result<Option<Folder>> {
    match store.data_folder(FOLDER, Access::Read) {
        Err(cause) if platform::is_absent(&cause) => Ok(None),
        opened => opened.map(Some),
    }
}

pub(super) fn remove_files(store: &Store, id: &str) {
    let Some(folder) = jobs_folder(store).or_trace("open the jobs' folder").flatten() else { return };
    for kind in [STOPPING, LOG, TEMP_LOG, LOCK, KILL] {
        match folder.remove(&file_name(id, kind)) {
            Err(cause) if platform::is_absent(&cause) => {}
            removed => _ = removed.or_trace("remove a job's file"),
        }
    }
}

fn cap_logs(store: &Store, most_bytes: u64) -> io::Result<()> {
    let Some(folder) = jobs_folder(store)? else { return Ok(()) };
    let suffix = format!(".{LOG}");
    let mut logs = Vec::new();
    for name in folder.names()?.into_iter().filter(|name| name.ends_with(&suffix)) {
        if let Some(metadata) =
            folder.file(&name, Access::Read).and_then(|log| log.metadata()).or_trace("measure a log")
        {
            logs.push((metadata.modified()?, metadata.len(), name));
        }
    }
    logs.sort();
    let mut total: u64 = logs.iter().map(|(_, bytes, _)| bytes).sum();
    for (_, bytes, name) in logs {
        if total <= most_bytes {
            break;
        }
        if !matches!(lease_of(name.trim_end_matches(&suffix)).life(store), Liveness::Alive | Liveness::Unknown) {
            folder.remove(&name)?;
            total -= bytes;
        }
    }
    Ok(())
}

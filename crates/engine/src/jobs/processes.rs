//! What a job's state does not tell of its processes.

use waitfold_core::jobs::{End, Job, State};
use waitfold_store::Store;
use waitfold_sys::platform::Access;
use waitfold_sys::platform::process::{self, Process};

use super::{FOLDER, STOPPING, file_name};

const MOST_NAMED: usize = 8;

pub fn own_identity() -> Option<String> {
    Process::find(process::own_listed_pid()).map(|own| own.identity())
}

/// Each program once, and few enough for a card.
pub fn shortlist(processes: &[Process]) -> Vec<String> {
    let distinct: std::collections::BTreeSet<_> = processes.iter().map(|process| process.name.clone()).collect();
    distinct.into_iter().take(MOST_NAMED).collect()
}

/// Those of the first few. Parents come before their children, so these are the ones that matter.
pub fn identities(processes: &[Process]) -> Vec<String> {
    processes.iter().take(MOST_NAMED).map(Process::identity).collect()
}

/// Ctrl-Z stops the wrapper too, so the wrapper cannot record this.
pub fn is_suspended(job: &Job, state: State) -> bool {
    state == State::Running && job.wrapper.as_deref().is_some_and(process::is_suspended)
}

/// Whether it has been told to end, and has not yet.
pub fn is_stopping(store: &Store, job: &Job, state: State) -> bool {
    let marker = || store.data_folder(FOLDER, Access::Read)?.file(&file_name(&job.id, STOPPING), Access::Read);
    state == State::Running && marker().is_ok()
}

/// `note`, followed by what the job's card should say of its processes.
pub fn add_to_note(note: Option<String>, job: &Job, state: State) -> Option<String> {
    let addition = match &job.end {
        Some(End { timed_out_after: Some(timeout), .. }) => format!("it was ended by its timeout of {timeout}"),
        Some(end) if !end.left_running.is_empty() => {
            format!("it left processes running, whose work may not be done: {}", end.left_running.join(", "))
        }
        Some(_) if job.native.is_some() && job.command.trim_end_matches(['\'', ')']).ends_with('&') => {
            "it ends with &, so what it started may still be at work".into()
        }
        None if is_suspended(job, state) => {
            "it is suspended, as after Ctrl-Z or a password prompt in the background".into()
        }
        _ => return note,
    };
    Some(note.map_or_else(|| addition.clone(), |note| format!("{note}; {addition}")))
}

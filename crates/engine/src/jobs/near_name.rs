//! The job name that a misspelt one was probably meant to be.

use std::sync::Mutex;

use waitfold_core::jobs::Project;
use waitfold_core::{Cursor, Result, text};
use waitfold_store::store::Store;
use waitfold_sys::lock;
use waitfold_sys::trace::Trace;

/// The last listing. One wait can name thousands of missing jobs, and they share it.
static LISTED: Mutex<Option<Listing>> = Mutex::new(None);

struct Listing {
    /// The store, the position of its last event, and the project.
    of: (String, Cursor, Project),
    names: Vec<String>,
}

fn likely(store: &Store, project: &Project, name: &str) -> Result<Option<String>> {
    let log = store.log()?;
    let of = (log.location(), log.head()?, project.clone());
    let mut listed = lock(&LISTED);
    if listed.as_ref().is_none_or(|listing| listing.of != of) {
        let names = super::list(store, Some(project))?.into_iter().map(|found| found.job.name).collect();
        *listed = Some(Listing { of, names });
    }
    let names = listed.iter().flat_map(|listing| &listing.names).map(String::as_str);
    let others: Vec<_> = names.filter(|other| *other != name).collect();
    Ok(text::likely(name, &others).map(Into::into))
}

/// A question that names the likely job, or else `otherwise`.
pub fn advice(store: &Store, project: &Project, name: &str, otherwise: &str) -> String {
    let likely = likely(store, project, name).or_trace("list the jobs").flatten();
    likely.map_or_else(|| otherwise.into(), |likely| format!("did you mean {likely:?}? If not, {otherwise}"))
}

//! Writes a run's progress to the log.

use std::time::Duration;

use jiff::Timestamp;
use waitfold_core::error::ensure;
use waitfold_core::{Cursor, Result};
use waitfold_store::log::Draft;
use waitfold_store::store::{BUSY_TIMEOUT, Store};
use waitfold_sys::trace::Trace;

use crate::model::run::{Run, State};

/// How long a busy store is tried before an hour's work is given up for it.
const PATIENCE_AT_WORK: Duration = Duration::from_secs(300);

/// The supervisor's own copy of the run. Others can write the log, so only a cancel is accepted from there.
pub struct RunWriter<'a> {
    pub store: &'a Store,
    pub run: Run,
    pub cursor: Cursor,
}

impl RunWriter<'_> {
    /// Records the new state. Returns `false` if the run was cancelled instead.
    pub fn enter(&mut self, state: State, summary: Vec<String>) -> Result<bool> {
        let Self { store, run: known, cursor: last } = self;
        let subject = crate::subject(&known.id);
        let patience = if *last == 0 { BUSY_TIMEOUT } else { PATIENCE_AT_WORK };
        let mut is_retry = false;
        let (entered, cursor) = store.update(patience, || -> Result<_> {
            if std::mem::replace(&mut is_retry, true) {
                let event = store.log()?.last(&subject)?;
                *last = event.as_ref().map_or(0, |event| event.seq);
                // Our own write replaces a record that cannot be read.
                let theirs = event.and_then(|event| crate::stored(&event).or_trace("read the run"));
                known.cancel = known.cancel.take().or(theirs.and_then(|found| found.run.cancel));
            }
            if known.cancel.is_some() && !state.is_final() {
                return Ok((None, Vec::new()));
            }
            let run = known.entering(state, summary.clone(), Timestamp::now());
            let draft = Draft::new(subject.clone(), &run)?.if_last_is(*last);
            Ok((Some(run), vec![draft]))
        })?;
        let Some((run, cursor)) = entered.zip(cursor) else { return Ok(false) };
        self.run = run;
        self.cursor = cursor;
        Ok(true)
    }

    /// A cancel is an error here, which the final transition turns into `cancelled`.
    pub fn advance(&mut self, state: State, summary: Vec<String>) -> Result<()> {
        ensure(self.enter(state, summary)?, "", "cancelled")
    }
}

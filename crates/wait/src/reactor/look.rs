//! One look at the world, and what should cause the next.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use waitfold_core::matcher::Findings;
use waitfold_core::plan::Slot;
use waitfold_core::{Cursor, Result, Span};
use waitfold_store::log::{Log, Subject};
use waitfold_sys::clock::Clock;
use waitfold_sys::file_events::Change;

use super::Inbox;
use crate::App;

/// The event of a lock's file being closed comes a moment before the lock is free.
const LOCK_LAG: Span = Span::millis(30);
/// An unended line that has not grown for this long counts as whole.
const AT_REST: Span = Span::millis(250);

/// What should cause the next look. Each look says so afresh.
#[derive(Default)]
pub struct Wants {
    pub paths: Vec<PathBuf>,
    /// A subject stands for itself and all below it.
    pub subjects: Vec<Subject>,
    pub again_at: Option<Timestamp>,
}

pub struct Look<'a> {
    pub app: &'a App,
    pub now: Timestamp,
    /// When the wait began, in this call or an earlier one.
    pub began: Timestamp,
    pub call_began: Timestamp,
    /// The same for all the looks between two sleeps, which may therefore share what they read.
    pub round: u64,
    /// The deadline has come, and no look will follow.
    pub is_last: bool,
    /// The wait would end if this condition were ready. An offer is looked at again when that may have changed.
    pub is_decisive: bool,
    /// When the call has to return, whatever is left to read.
    pub return_by: Option<Instant>,
    /// The source sets this when it has seen something that a later look might not find. Its checkpoint is then stored
    /// at once, in case the call is killed.
    pub must_save: bool,
    pub(super) has_yielded: Cell<bool>,
    pub(super) clock: &'a dyn Clock,
    /// Where the log stood before it was first read, so that nothing after that is missed.
    pub(super) log_cursor: &'a mut Option<Cursor>,
    pub(super) inbox: &'a Arc<Inbox>,
    pub(super) slot: Slot,
    pub(super) wants: Wants,
}

impl<'a> Look<'a> {
    /// The log, to read `subject` from it. A new event there causes another look.
    pub fn log(&mut self, subject: &Subject) -> Result<&'a dyn Log> {
        self.wants.subjects.push(subject.clone());
        let log = self.app.store.log()?;
        if self.log_cursor.is_none() {
            *self.log_cursor = Some(log.head()?);
        }
        Ok(log)
    }

    /// Whether what was read from the log earlier may be out of date with no event to say so, as after the store was
    /// replaced.
    pub fn has_lost_its_place(&self) -> bool {
        self.log_cursor.is_none()
    }

    pub fn on_change(&mut self, path: impl Into<PathBuf>) {
        self.wants.paths.push(path.into());
    }

    /// There is another look once the lock of this file is free. The caller keeps `second_look_at` between looks.
    pub fn on_release(&mut self, lock: PathBuf, second_look_at: &mut Timestamp) {
        self.on_change(lock);
        if self.now < *second_look_at || LOCK_LAG.after(*second_look_at) < self.now {
            *second_look_at = LOCK_LAG.after(self.now);
            self.again_at(*second_look_at);
        }
    }

    /// Calling this, from any thread, causes another look.
    pub fn waker(&self) -> impl Fn() + Send + use<> {
        let inbox = self.inbox.clone();
        let slot = self.slot;
        move || inbox.path_changed(slot, Change::Content)
    }

    pub fn again_at(&mut self, at: Timestamp) {
        self.wants.again_at = Some(self.wants.again_at.map_or(at, |earlier| earlier.min(at)));
    }

    /// Whether `at` has come. If not, there is another look when it does.
    pub fn has_reached(&mut self, at: Timestamp) -> bool {
        if self.now < at {
            self.again_at(at);
        }
        self.now >= at
    }

    /// Whether a long read has to stop here, because the call is ending. What this look finds is then ignored, and its
    /// checkpoint says where the next call goes on.
    pub fn should_yield(&self) -> bool {
        if self.inbox.is_stopping() || self.return_by.is_some_and(|by| by <= self.clock.monotonic()) {
            self.has_yielded.set(true);
        }
        self.has_yielded.get()
    }

    pub fn has_yielded(&self) -> bool {
        self.has_yielded.get()
    }

    /// The matches that count so far in a stream that may still grow. A last line with no line feed counts only once the
    /// stream has been quiet for a while. The argument of `findings` says whether to include that line.
    pub fn believe(&mut self, grew_at: Timestamp, findings: impl Fn(bool) -> Findings) -> Findings {
        let sure = findings(false);
        let at_rest = findings(true);
        if sure == at_rest || self.is_last || self.has_reached(AT_REST.after(grew_at)) {
            return at_rest;
        }
        // An unended line that looks like a failure holds back the proof before it.
        Findings { proof: sure.proof.filter(|_| at_rest.failure.is_none()), ..sure }
    }
}

//! The one place where anything sleeps until a path, a subject of the log or a time has news.
//!
//! Each look says what it wants to hear of. Before it sleeps, the reactor places those watches and has the look done
//! once more, so no wake-up can be lost in between.

mod inbox;
mod interests;
mod look;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::plan::Slot;
use waitfold_core::wait::Verdict;
use waitfold_core::{Result, Span, span};
use waitfold_sys::clock::Clock;

pub use self::inbox::Inbox;
pub use self::inbox::Report;
use self::interests::Interests;
pub use self::look::Look;
use self::look::Wants;
use crate::App;

/// The pause before a look that met a transient error is done again.
const RETRY: Span = Span::millis(100);
/// A clock that loses less than this has only drifted.
const SMALLEST_JUMP: Duration = Duration::from_millis(100);

pub struct Reactor {
    app: Arc<App>,
    clock: Arc<dyn Clock>,
    inbox: Arc<Inbox>,
    interests: Interests,
    began: Timestamp,
    /// The last reading of both kinds of time.
    reading: (Timestamp, Instant),
    round: u64,
}

/// What a sleep ended with.
pub struct WakeUp {
    pub now: Timestamp,
    /// The slots to look at.
    pub due: BTreeSet<Slot>,
    pub reports: BTreeMap<Slot, Report>,
    pub checkpoints: BTreeMap<Slot, Checkpoint>,
    pub stop: Option<Verdict>,
    /// How far the clock was set back meanwhile.
    pub set_back: Option<Duration>,
}

impl Reactor {
    /// A slot is one thing that is looked at, with interests of its own.
    pub fn new(app: &Arc<App>, clock: Arc<dyn Clock>, inbox: Arc<Inbox>, slots: usize) -> Self {
        let reading = (clock.now(), clock.monotonic());
        let interests = Interests::new(slots, inbox.clone(), reading.1);
        Self { app: app.clone(), clock, inbox, interests, began: reading.0, reading, round: 0 }
    }

    /// Has `look` done for `slot`, and notes what it wants to hear of. After a transient error there is another look
    /// soon, since the news that this one missed will not come twice.
    pub fn look<T>(&mut self, slot: Slot, now: Timestamp, look: impl FnOnce(&mut Look<'_>) -> Result<T>) -> Result<T> {
        let mut context = Look {
            app: &self.app,
            now,
            began: self.began,
            call_began: self.began,
            round: self.round,
            is_last: false,
            is_decisive: false,
            return_by: None,
            must_save: false,
            has_yielded: Cell::new(false),
            clock: &*self.clock,
            log_cursor: &mut self.interests.log_cursor,
            inbox: &self.inbox,
            slot,
            wants: Wants::default(),
        };
        let seen = look(&mut context);
        if let Err(error) = &seen {
            tracing::debug!(slot, "a look failed: {error}");
            if error.is_transient() {
                context.again_at(RETRY.after(self.clock.now()));
            }
        }
        let wants = context.wants;
        self.interests.note(slot, wants);
        seen
    }

    /// `slot` needs no more looks.
    pub fn forget(&mut self, slot: Slot) {
        self.interests.note(slot, Wants::default());
    }

    /// Says that what earlier looks have read may be out of date.
    pub fn begin_round(&mut self) {
        self.round += 1;
    }

    /// Sleeps until there is news, or for `at_most`.
    pub fn sleep(&mut self, at_most: Duration) -> WakeUp {
        let mut timeout = at_most;
        if !timeout.is_zero() {
            self.interests.arm(&self.app.store);
            timeout = timeout.min(self.interests.quiet_for(self.clock.now(), self.clock.monotonic()));
            tracing::debug!(thread = ?std::thread::current().id(), at_most_ms = timeout.as_millis(), "sleeps");
        }
        self.clock.sleep(timeout, &|timeout| self.inbox.wait_for_mail(timeout));
        let mut mail = self.inbox.take_mail();
        let set_back = self.read_clock();
        let (now, monotonic) = self.reading;
        let mut due = self.interests.due(&mut mail, now, monotonic, &self.app.store);
        if set_back.is_some() {
            due.extend(0..self.interests.slot_count());
        }
        WakeUp { now, due, reports: mail.reports, checkpoints: mail.checkpoints, stop: mail.stop, set_back }
    }

    /// Gives how far the clock was set back. A jump forwards cannot be told from a laptop's sleep, which counts as time.
    fn read_clock(&mut self) -> Option<Duration> {
        // In this order, a pause between two readings can only make the clock seem to be ahead.
        let elapsed = self.clock.monotonic().saturating_duration_since(self.reading.1);
        let expected = self.reading.0.checked_add(elapsed).unwrap_or(Timestamp::MAX);
        self.reading = (self.clock.now(), self.clock.monotonic());
        let lost = Some(span::between(self.reading.0, expected)).filter(|lost| *lost > SMALLEST_JUMP)?;
        self.began = self.began.checked_sub(lost).unwrap_or(Timestamp::MIN);
        Some(lost)
    }
}

/// Has `look` done whenever what it wants to hear of has news, until it gives a value or an error that is not transient.
/// Gives nothing if `inbox` is stopped first.
pub fn run<T>(
    app: &Arc<App>,
    inbox: Arc<Inbox>,
    mut look: impl FnMut(&mut Look<'_>) -> Result<Option<T>>,
) -> Result<Option<T>> {
    let clock = app.store.clock();
    let mut reactor = Reactor::new(app, clock.clone(), inbox, 1);
    loop {
        reactor.begin_round();
        match reactor.look(0, clock.now(), &mut look) {
            Ok(None) => {}
            Err(error) if error.is_transient() => {}
            done => return done,
        }
        loop {
            let wake_up = reactor.sleep(Duration::MAX);
            if wake_up.stop.is_some() {
                return Ok(None);
            }
            if !wake_up.due.is_empty() {
                break;
            }
        }
    }
}

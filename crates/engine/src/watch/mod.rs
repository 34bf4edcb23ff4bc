//! How each kind of condition is observed. A new kind is one file and one arm of `start`.

mod agent;
mod ci;
mod command;
mod file;
mod follower;
mod http;
mod job;
mod message;
mod net;
pub mod probes;
mod process;
mod signal;
mod squad;
mod tcp;
pub(crate) mod tls;
mod turn;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use waitfold_core::condition::{Condition, Kind};
use waitfold_core::matcher::{Matcher, Patterns};
use waitfold_core::observation::Observation;
use waitfold_core::plan::Slot;
use waitfold_core::policy::Policy;
use waitfold_core::scope::Caller;
use waitfold_core::{Result, Span};

use self::probes::Probe;
use crate::Engine;
use crate::agents::Views;
use crate::log::{Change, Draft, Log, Subject};
use crate::store::Store;
use crate::wait::Inbox;

/// The event of a lock's file being closed comes a moment before the lock is free.
const LOCK_LAG: Span = Span::millis(30);

pub enum Source {
    /// Looked at on the wait's own thread, whenever something that it wants to hear of happens.
    Local(Box<dyn Watch>),
    /// Asked again and again in the background, so that a slow one holds up nothing else.
    Polled(Box<dyn Probe>),
}

pub trait Watch: Send {
    /// An error ends the wait, unless it is a passing one.
    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation>;

    /// An event that records that the condition's present state has been delivered.
    fn receipt(&mut self) -> Option<Draft> {
        None
    }

    /// Such a watch gives no final observation, since it is needed until the result has been delivered.
    fn offer(&mut self) -> Option<&mut dyn Offer> {
        None
    }
}

/// A condition whose delivery changes something, as a turn is claimed and a message is read.
pub trait Offer {
    /// Whom it is made to.
    fn recipient(&self) -> &str;

    /// The wait is about to end, and this condition is enough for that. Gives what came of taking it, if there was
    /// anything to take.
    fn take(&mut self, _: &Store) -> Result<Option<Observation>> {
        Ok(None)
    }

    /// What to show instead, if it seemed ready and has not been taken.
    fn untaken(&self) -> Option<Observation> {
        None
    }

    /// Whether the caller would lose something if the result did not reach it.
    fn is_at_stake(&self) -> bool;

    fn settle(&mut self, store: &Store, fate: Fate) -> Result<()>;
}

/// What became of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Heard,
    /// It was sent to a caller that may have stopped listening, and has no way to say so.
    Unknown,
    Lost,
}

impl From<bool> for Fate {
    fn from(is_heard: bool) -> Self {
        if is_heard { Self::Heard } else { Self::Lost }
    }
}

/// What all conditions of one wait start from.
pub struct Start<'a> {
    pub engine: &'a Arc<Engine>,
    pub caller: &'a Caller,
    pub repository: Option<&'a Path>,
    pub policy: &'a Arc<Policy>,
    pub interval: Option<Duration>,
    pub details: bool,
    pub is_quorum: bool,
    /// Nobody is there to hear the result.
    pub is_background: bool,
    pub matchers: HashMap<Patterns, Matcher>,
}

/// Refuses what can never work, and writes into `condition` any baseline that a continuation has to keep.
pub fn start(condition: &mut Condition, start: &mut Start<'_>) -> Result<Source> {
    let patterns = &condition.patterns;
    if !start.matchers.contains_key(patterns) {
        start.matchers.insert(patterns.clone(), patterns.compile()?);
    }
    let matcher = start.matchers[patterns].clone();
    match &mut condition.kind {
        Kind::Agent(spec) => agent::start(spec, start),
        Kind::Signal(spec) => signal::start(spec, start),
        Kind::File(spec) => file::start(spec, patterns, matcher, start),
        Kind::Job(spec) => job::start(spec, patterns, matcher, start),
        Kind::Process(spec) => process::start(spec, start),
        Kind::Turn(spec) => turn::start(spec, start),
        Kind::Message(spec) => message::start(spec, start),
        Kind::Tcp(spec) => tcp::start(spec, start),
        Kind::Http(spec) => http::start(spec, patterns, matcher, start),
        Kind::Squad(spec) => squad::start(spec),
        Kind::Ci(spec) => ci::start(spec, start),
        Kind::Command(spec) => command::start(spec, patterns, matcher, start),
    }
}

/// What should cause the next look. Each look says so afresh.
#[derive(Default)]
pub struct Wants {
    pub paths: Vec<PathBuf>,
    /// A subject stands for itself and all below it.
    pub subjects: Vec<Subject>,
    pub again_at: Option<Timestamp>,
}

pub struct Look<'a> {
    pub engine: &'a Engine,
    pub now: Timestamp,
    /// When this call began to wait.
    pub began: Timestamp,
    /// The deadline has come, and no look will follow.
    pub is_last: bool,
    /// The wait would end if this condition were ready. An [`Offer`] is looked at again when that may have changed.
    pub is_decisive: bool,
    pub agents: &'a mut Views,
    /// Where the log stood before this wait first read it, so that nothing after that is missed.
    pub log_cursor: &'a mut Option<u64>,
    pub inbox: &'a Arc<Inbox>,
    pub slot: Slot,
    pub wants: Wants,
}

impl<'a> Look<'a> {
    /// The log, to read `subject` from it. A new event there causes another look.
    pub fn log(&mut self, subject: &Subject) -> Result<&'a dyn Log> {
        self.wants.subjects.push(subject.clone());
        let log = self.engine.store.log()?;
        if self.log_cursor.is_none() {
            *self.log_cursor = Some(log.head()?);
        }
        Ok(log)
    }

    pub fn on_change(&mut self, path: impl Into<PathBuf>) {
        self.wants.paths.push(path.into());
    }

    /// There is another look once the lock of this file is free. The watch keeps `second_look_at` between looks.
    pub fn on_release(&mut self, lock: PathBuf, second_look_at: &mut Timestamp) {
        self.on_change(lock);
        if self.now < *second_look_at || LOCK_LAG.after(*second_look_at) < self.now {
            *second_look_at = LOCK_LAG.after(self.now);
            self.again_at(*second_look_at);
        }
    }

    /// Calling this, from any thread, causes another look.
    pub fn waker(&self) -> impl Fn() + Send + use<> {
        let (inbox, slot) = (self.inbox.clone(), self.slot);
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
}

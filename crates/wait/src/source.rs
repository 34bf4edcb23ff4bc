//! What a kind of condition has to provide, to be waited for.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use waitfold_core::Result;
use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::condition::Kind;
use waitfold_core::matcher::{Matcher, Patterns};
use waitfold_core::observation::Observation;
use waitfold_core::policy::Policy;
use waitfold_core::scope::Caller;
use waitfold_core::wait::Verdict;
use waitfold_store::Store;
use waitfold_store::log::Draft;
use waitfold_sys::Env;

use crate::App;
use crate::probe::Probe;
use crate::reactor::Look;

/// All that the wait loop knows of the features above it.
pub struct Features {
    /// Refuses what can never work. It may fill in a field whose default depends on the caller.
    pub start: fn(&mut Kind, &mut Start<'_>) -> Result<Observer>,
    /// What else can end a tool call of this caller.
    pub interrupters: fn(&Caller, &Env) -> Vec<Box<dyn Interrupter>>,
    /// The names of the hosts.
    pub providers: fn() -> Vec<&'static str>,
}

pub enum Observer {
    /// Looked at on the wait's own thread, whenever something that it wants to hear of happens.
    Local(Box<dyn Source>),
    /// Asked again and again in the background, so that a slow one holds up nothing else.
    Polled(Box<dyn Probe>),
}

/// Observes one condition. A source that is started from its checkpoint must see all that it would have seen had it
/// never stopped, so that cutting a wait into calls does not change the verdict.
pub trait Source: Send {
    /// An error ends the wait, unless it is transient.
    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation>;

    /// What it has learnt that another look could not. It must not count anything as delivered.
    fn checkpoint(&self) -> Result<Checkpoint>;

    /// Whether its final observation can be made again from the log. If not, that is stored until it is delivered.
    fn is_replayable(&self) -> bool {
        false
    }

    /// An event that records that its last observation has been delivered.
    fn receipt(&mut self) -> Option<Draft> {
        None
    }

    /// A source with an offer gives no final observation, since it is needed until the result has been delivered.
    fn offer(&mut self) -> Option<&mut dyn Offer> {
        None
    }
}

/// A way in which a wait can end that its request does not name. It is no part of a continuation.
pub trait Interrupter: Send {
    /// An error is ignored: a wait on a file must not fail for want of a store.
    fn look(&mut self, look: &mut Look<'_>) -> Result<Option<Verdict>>;
}

/// A condition whose delivery changes something, as a turn is claimed and a message is marked as read.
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

    /// Keeps what was taken, or gives it back.
    fn settle(&mut self, store: &Store, delivery: Delivery) -> Result<()>;
}

/// What became of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    Received,
    /// It was sent to a caller that may have stopped listening, and has no way to say so.
    Unknown,
    Lost,
}

impl From<bool> for Delivery {
    fn from(is_received: bool) -> Self {
        if is_received { Self::Received } else { Self::Lost }
    }
}

/// What a source starts from.
pub struct Start<'a> {
    pub app: &'a Arc<App>,
    pub caller: &'a Caller,
    pub repository: Option<&'a Path>,
    /// The request has a `cwd`.
    pub is_folder_given: bool,
    pub policy: &'a Arc<Policy>,
    pub interval: Option<Duration>,
    pub details: bool,
    pub is_quorum: bool,
    pub is_wake: bool,
    /// No caller is waiting for the result.
    pub is_background: bool,
    /// The condition's patterns, as they are written and compiled.
    pub patterns: &'a Patterns,
    pub matcher: Matcher,
    pub checkpoint: &'a Checkpoint,
    pub shared: &'a mut HashMap<TypeId, Arc<dyn Any + Send + Sync>>,
}

impl Start<'_> {
    /// What the source left in an earlier call of this wait. Nothing in the first call.
    pub fn checkpoint<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.checkpoint.read()
    }

    /// The one value of this type that all the sources of this wait share.
    pub fn shared<T: Default + Send + Sync + 'static>(&mut self) -> Arc<T> {
        let shared = self.shared.entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(T::default()));
        shared.clone().downcast().expect("it is kept under its own type")
    }
}

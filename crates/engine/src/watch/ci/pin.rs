//! A wait is stored, never to change, before GitHub has said which commit a pull request or a branch stands for. So the
//! answer goes on the log, under a name that the stored wait holds, for whoever resumes it.

use std::time::Duration;

use waitfold_core::Result;
use waitfold_core::condition::ci::{Ci, is_commit_id};
use waitfold_core::error::Context;

use crate::log::{Draft, Subject};
use crate::store::Store;

const PATIENCE: Duration = Duration::from_millis(200);

pub struct Pin {
    store: Store,
    subject: Subject,
    /// An earlier call may have recorded the commit.
    is_resumed: bool,
}

impl Pin {
    /// Names one in `spec`, unless its commit is known already or cannot change.
    pub fn of(spec: &mut Ci, store: &Store) -> Option<Self> {
        let given = spec.pin.take();
        if spec.pinned().is_some() || spec.run.is_some() {
            return None;
        }
        let is_resumed = given.is_some();
        let name = spec.pin.insert(given.unwrap_or_else(|| crate::random_id(12)));
        Some(Self { store: store.clone(), subject: Subject::new(["pin", name]), is_resumed })
    }

    /// The store's calls block, and all probes share this thread.
    async fn with_store<T: Send + 'static>(&self, work: impl FnOnce(Store) -> T + Send + 'static) -> Result<T> {
        let store = self.store.clone();
        tokio::task::spawn_blocking(move || work(store)).await.context(|| "cannot reach the store")
    }

    pub async fn recall(&self) -> Result<Option<String>> {
        if !self.is_resumed {
            return Ok(None);
        }
        let subject = self.subject.clone();
        match self.with_store(move |store| store.log()?.last(&subject)).await? {
            Err(error) if error.is_passing => Err(error),
            last => Ok(last.ok().flatten().and_then(|event| event.decode::<String>()).filter(|id| is_commit_id(id))),
        }
    }

    /// Says whether that is settled: done, or never possible.
    pub async fn record(&self, commit: &str) -> bool {
        let draft = Draft::new(self.subject.clone(), &commit).if_last_is(0);
        let stored = self.with_store(|store| store.append(&[draft], PATIENCE)).await;
        !stored.flatten().is_err_and(|error| error.is_passing)
    }
}

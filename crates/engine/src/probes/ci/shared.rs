//! What the waits of one machine share, so that ten of them cost the quota of one. Without a store, each asks alone.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use waitfold_core::condition::ci::api::{Cached, LONGEST_PAUSE};
use waitfold_core::{Error, Result, span, text};
use waitfold_sys::platform::{Access, Folder, Lock};
use waitfold_sys::trace::Trace;
use waitfold_wait::App;

const FOLDER: &str = "ci";
const KEPT: Duration = Duration::from_secs(86_400);
const LARGEST_FILE: u64 = 16 << 20;
const LOCK_RETRY: Duration = Duration::from_millis(20);
/// A holder that takes longer may have been stopped.
const LOCK_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Serialize, Deserialize)]
struct Entry<T> {
    key: String,
    asked_at: Timestamp,
    answered_at: Timestamp,
    /// A transient error is shared too, or every wait would try for itself during an outage.
    answer: Result<T, String>,
}

pub struct Shared {
    pub app: Arc<App>,
    /// How long an answer stays good.
    pub interval: Duration,
    /// Nothing asked before the wait began is believed: there may have been a push or a re-run since.
    pub began: Timestamp,
    /// When the previous look ended. What it could have seen is no news.
    pub looked_at: Timestamp,
}

impl Shared {
    fn file(&self, key: &str, access: Access) -> Option<File> {
        static SWEEP: Once = Once::new();
        let folder = self.app.store.data_folder(FOLDER, access).ok()?;
        SWEEP.call_once(|| sweep(&folder));
        folder.file(&format!("{:x}", text::fingerprint(key.as_bytes())), access).ok()
    }

    async fn locked(&self, key: &str) -> Option<File> {
        let (file, since) = (self.file(key, Access::Write)?, Instant::now());
        loop {
            match Lock::Exclusive.try_take(&file) {
                Ok(()) => return Some(file),
                Err(TryLockError::WouldBlock) if since.elapsed() < LOCK_PATIENCE => {
                    tokio::time::sleep(LOCK_RETRY).await
                }
                Err(_) => return None,
            }
        }
    }

    /// Another wait's fresh answer for `key`, or else that of `ask`.
    pub async fn get<T: Serialize + DeserializeOwned>(
        &self,
        key: String,
        ask: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let file = self.locked(&key).await;
        let now = Timestamp::now();
        let is_fresh = |entry: &Entry<T>| {
            let is_news = entry.asked_at >= self.began && entry.answered_at > self.looked_at;
            entry.key == key
                && is_news
                && entry.answered_at <= now
                && span::between(entry.answered_at, now) < self.interval
        };
        let entry = match file.as_ref().and_then(read).filter(is_fresh) {
            Some(entry) => entry,
            None => {
                let answer = match ask.await {
                    Err(error) if !error.is_transient() => return Err(error),
                    answer => answer.map_err(|error| error.to_string()),
                };
                let entry = Entry { key, asked_at: now, answered_at: Timestamp::now(), answer };
                if let Some(file) = file {
                    write(&file, &entry).or_trace("share an answer of GitHub");
                }
                entry
            }
        };
        entry.answer.map_err(|message| Error::new(message).transient())
    }

    /// The last reply that any wait got for `key`, however old.
    pub async fn cached(&self, key: &str) -> Option<Cached> {
        let (stored_key, cached): (String, Cached) = read(&self.locked(key).await?)?;
        (stored_key == key).then_some(cached)
    }

    /// Whether it could be stored.
    pub async fn cache(&self, key: &str, cached: &Cached) -> bool {
        let Some(file) = self.locked(key).await else { return false };
        write(&file, &(key, cached)).or_trace("keep a reply of GitHub").is_some()
    }

    /// Until when `host` has told this machine not to ask.
    pub fn paused_until(&self, host: &str) -> Option<Timestamp> {
        let until = read(&self.file(host, Access::Read)?)?;
        (span::between(Timestamp::now(), until) <= LONGEST_PAUSE).then_some(until)
    }

    pub async fn pause(&self, host: &str, until: Timestamp) {
        if let Some(file) = self.locked(host).await.filter(|_| self.paused_until(host) < Some(until)) {
            write(&file, &until).or_trace("share a rate limit");
        }
    }
}

fn read<T: DeserializeOwned>(file: &File) -> Option<T> {
    serde_json::from_reader(io::BufReader::new(file.take(LARGEST_FILE))).ok()
}

fn write(mut file: &File, value: &impl Serialize) -> io::Result<()> {
    let bytes = serde_json::to_vec(value)?;
    file.rewind()?;
    file.write_all(&bytes)?;
    file.set_len(bytes.len() as u64)
}

fn sweep(folder: &Folder) {
    for name in folder.names().unwrap_or_default() {
        let written = folder.file(&name, Access::Read).and_then(|file| file.metadata()?.modified());
        if written.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > KEPT)) {
            folder.remove(&name).or_trace("remove an old answer of GitHub");
        }
    }
}

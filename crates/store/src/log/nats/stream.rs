//! One JetStream stream, through the server's JSON API. Only its leader answers, so no read lags behind a write.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use async_nats::{HeaderMap, Request};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};
use waitfold_core::{Cursor, Error, Result};
use waitfold_sys::backoff::Backoff;
use waitfold_sys::lock;

use super::connect::Connection;
use super::link::{Link, RequestFailure};
use super::wire::{self, Stored};

/// Long enough for a cluster to elect a leader.
pub const READ_PATIENCE: Duration = Duration::from_secs(5);
/// The timeout of the first attempt. It doubles with each retry.
const FIRST_ATTEMPT: Duration = Duration::from_secs(1);
const RETRIES: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));

/// A stream's `max_bytes` when it has no limit.
pub const UNLIMITED: i64 = -1;
/// The marks get one part in this many of the address's `max_bytes`, and the log gets the rest.
pub const MARKS_SHARE: i64 = 8;

const NO_PEERS: u32 = 10005;
const NO_MESSAGE: u32 = 10037;
const NO_SEQUENCE: u32 = 10043;
const NO_ROOM: u32 = 10047;
const NOT_DELETED: u32 = 10057;
const NAME_IN_USE: u32 = 10058;
const NO_STREAM: u32 = 10059;
const WRONG_LAST_SEQUENCE: u32 = 10071;
const NOT_STORED: u32 = 10077;
const SIZE_REQUIRED: u32 = 10113;
const SIZE_TOO_LARGE: u32 = 10122;
/// No leader for the cluster, none for the stream, or its servers are down.
const UNAVAILABLE: [u32; 4] = [10008, 10009, 10118, NO_PEERS];
/// The cluster is still agreeing on a message with this id or subject, is catching up, or has too much to do.
const BUSY: [u32; 4] = [10158, 10164, 10163, 10167];

#[derive(Default, Deserialize)]
#[serde(default)]
struct ApiError {
    code: u16,
    err_code: u32,
    description: String,
}

impl ApiError {
    fn advice(&self) -> &'static str {
        match self.err_code {
            NO_PEERS => "; with fewer servers, add replicas=1 to the address",
            SIZE_REQUIRED => "; add a size to the address, such as max_bytes=256MiB",
            NO_ROOM | SIZE_TOO_LARGE => "; free some of the account's storage, or give the address a smaller max_bytes",
            NOT_STORED if self.description.contains("maximum bytes") => {
                "; run waitfold prune, or raise the stream's max_bytes on the server"
            }
            _ => "",
        }
    }

    fn is_transient(&self) -> bool {
        let has_lost_the_lead = (self.code, self.err_code) == (503, 0);
        UNAVAILABLE.contains(&self.err_code) || BUSY.contains(&self.err_code) || has_lost_the_lead
    }
}

/// The fields that we use of every kind of reply.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    error: Option<ApiError>,
    message: Option<Stored>,
    seq: Cursor,
    duplicate: bool,
    state: State,
    created: String,
    total: usize,
    cluster: Option<Cluster>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    last_seq: Cursor,
    num_subjects: usize,
    subjects: std::collections::BTreeMap<String, u64>,
}

#[derive(Deserialize)]
struct Cluster {
    leader: Option<String>,
}

/// How a stream stood at one moment.
#[derive(Clone)]
pub struct Standing {
    /// Tells it from an earlier stream of the same name.
    pub created: String,
    pub head: Cursor,
    pub subject_count: usize,
}

pub struct Stream {
    link: Arc<Link>,
    name: String,
    config: Value,
    /// Why the stream is unavailable. Reads then fail at once, or a wait would sit through a timeout for each
    /// condition.
    outage: Mutex<Option<Error>>,
    /// The stream has had a message, so its creation is complete.
    is_in_use: AtomicBool,
    pub finish_by: OnceLock<Instant>,
}

/// The pauses between attempts.
struct Retries {
    backoff: Backoff,
    until: Instant,
}

impl Retries {
    fn until(until: Instant) -> Self {
        Self { backoff: RETRIES, until }
    }

    /// Gives `error` back if there is to be no other attempt.
    async fn after(&mut self, error: Error) -> Result<()> {
        let next = Instant::now() + self.backoff.next_pause();
        if !error.is_transient() || next >= self.until {
            return Err(error);
        }
        sleep_until(next).await;
        if Instant::now() < self.until { Ok(()) } else { Err(error) }
    }
}

impl Stream {
    pub fn new(link: &Arc<Link>, name: String, config: Value) -> Arc<Self> {
        Arc::new(Self {
            link: link.clone(),
            name,
            config,
            outage: Mutex::default(),
            is_in_use: AtomicBool::default(),
            finish_by: OnceLock::new(),
        })
    }

    pub fn outage(&self) -> Option<Error> {
        lock(&self.outage).clone()
    }

    pub fn deadline(&self, patience: Duration) -> Instant {
        let own = Instant::now() + patience;
        self.finish_by.get().map_or(own, |limit| own.min(*limit))
    }

    /// Remembers a transient error until the stream answers again.
    fn track_outage<T>(self: &Arc<Self>, result: Result<T>) -> Result<T> {
        let mut outage = lock(&self.outage);
        if let Some(error) = result.as_ref().err().filter(|error| error.is_transient() && outage.is_none()) {
            *outage = Some(error.clone());
            tokio::spawn(self.clone().recover());
        }
        result
    }

    async fn recover(self: Arc<Self>) {
        let mut backoff = RETRIES;
        loop {
            match self.api("INFO", json!({}), &[NO_STREAM], Instant::now() + READ_PATIENCE).await {
                Err(error) if error.is_transient() => *lock(&self.outage) = Some(error),
                _ => break *lock(&self.outage) = None,
            }
            sleep(backoff.next_pause()).await;
        }
    }

    /// A refusal is an error unless it is one of `expected`.
    fn reply(&self, bytes: &[u8], expected: &[u32]) -> Result<Reply> {
        let reply: Reply = serde_json::from_slice(bytes)
            .map_err(|cause| self.link.failure(format_args!("gave a reply that is not JetStream's: {cause}")))?;
        match &reply.error {
            Some(refusal @ ApiError { err_code, description, .. }) if !expected.contains(err_code) => {
                let advice = refusal.advice();
                let error = self.link.failure(format_args!("says: {description}{advice}"));
                Err(if refusal.is_transient() { error.transient() } else { error })
            }
            // With no leader, a follower answers, and its state may be stale.
            _ if reply.cluster.as_ref().is_some_and(|cluster| cluster.leader.is_none()) => Err(self.leaderless()),
            // nats-server 2.10 says this in place of a refusal.
            _ if reply.duplicate && reply.seq == 0 => {
                Err(self.link.failure("is still storing the message").transient())
            }
            _ => Ok(reply),
        }
    }

    fn leaderless(&self) -> Error {
        self.link.failure("has no leader for the log yet").transient()
    }

    /// Every call that goes through here can safely be repeated.
    async fn api(&self, verb: &str, body: Value, expected: &[u32], until: Instant) -> Result<Reply> {
        let (subject, body) = (format!("$JS.API.STREAM.{verb}.{}", self.name), body.to_string());
        let (mut retries, mut allowed) = (Retries::until(until), FIRST_ATTEMPT);
        loop {
            let error = match self.link.ask(&subject, Request::new().payload(body.clone().into()), allowed, until).await
            {
                Ok(bytes) => match self.reply(&bytes, expected) {
                    Err(error) => error,
                    reply => return reply,
                },
                Err(RequestFailure::NotConnected(error)) => return Err(error),
                Err(RequestFailure::NoResponders) => {
                    return Err(self.link.failure("has no JetStream: start it with nats-server -js").transient());
                }
                Err(RequestFailure::NoReply(error)) => {
                    allowed *= 2;
                    error
                }
            };
            retries.after(error).await?;
        }
    }

    /// A stream that does not exist reads as empty.
    async fn read(self: &Arc<Self>, verb: &str, body: Value) -> Result<Reply> {
        self.outage().map_or(Ok(()), Err)?;
        self.track_outage(self.api(verb, body, &[NO_STREAM, NO_MESSAGE], self.deadline(READ_PATIENCE)).await)
    }

    /// nats-server 2.9 crashes if asked for a message of a stream that it is still creating. Asking for its state is safe.
    async fn message(self: &Arc<Self>, request: Value) -> Result<Option<Stored>> {
        if !self.is_in_use.load(Ordering::Relaxed) && self.head().await? == 0 {
            return Ok(None);
        }
        let reply = self.read("MSG.GET", request).await?;
        if reply.error.is_some_and(|refusal| refusal.err_code == NO_STREAM) {
            self.is_in_use.store(false, Ordering::Relaxed);
        }
        Ok(reply.message)
    }

    pub async fn get(self: &Arc<Self>, seq: Cursor) -> Result<Option<Stored>> {
        self.message(json!({"seq": seq})).await
    }

    pub async fn last(self: &Arc<Self>, subjects: &str) -> Result<Option<Stored>> {
        self.message(json!({"last_by_subj": subjects})).await
    }

    pub async fn next(self: &Arc<Self>, subjects: &str, after: Cursor) -> Result<Option<Stored>> {
        self.message(next_request(subjects, after)).await
    }

    pub async fn head(self: &Arc<Self>) -> Result<Cursor> {
        Ok(self.standing().await?.head)
    }

    pub async fn standing(self: &Arc<Self>) -> Result<Standing> {
        Ok(self.standing_in(&self.read("INFO", json!({})).await?))
    }

    fn standing_in(&self, info: &Reply) -> Standing {
        self.is_in_use.store(info.state.last_seq > 0, Ordering::Relaxed);
        Standing { created: info.created.clone(), head: info.state.last_seq, subject_count: info.state.num_subjects }
    }

    /// The subjects that match and have a message, and how the stream stood just before the server listed them.
    pub async fn subjects(self: &Arc<Self>, subjects: &str) -> Result<(Vec<String>, Standing)> {
        let page_from = |offset: usize| self.read("INFO", json!({"subjects_filter": subjects, "offset": offset}));
        let mut page = page_from(0).await?;
        let standing = self.standing_in(&page);
        let mut found = Vec::new();
        loop {
            let is_last = page.state.subjects.is_empty();
            found.extend(page.state.subjects.into_keys());
            if is_last || found.len() >= page.total {
                return Ok((found, standing));
            }
            page = page_from(found.len()).await?;
        }
    }

    /// Deletes a message, and returns whether it existed.
    pub async fn delete(self: &Arc<Self>, seq: Cursor, until: Instant) -> Result<bool> {
        self.outage().map_or(Ok(()), Err)?;
        let (body, absent) = (json!({"seq": seq, "no_erase": true}), [NO_STREAM, NO_MESSAGE, NO_SEQUENCE, NOT_DELETED]);
        Ok(self.track_outage(self.api("MSG.DELETE", body, &absent, until).await)?.error.is_none())
    }

    async fn create_if_missing(&self, until: Instant) -> Result<()> {
        if self.api("INFO", json!({}), &[NO_STREAM], until).await?.error.is_none() {
            return Err(self.leaderless());
        }
        let is_cluster = self.link.connection(until).await?.client.server_info().cluster.is_some();
        let mut config = self.config.clone();
        config["name"] = json!(self.name);
        config["num_replicas"] = json!(self.link.address.replicas.unwrap_or(if is_cluster { 3 } else { 1 }));
        self.api("CREATE", config, &[NAME_IN_USE], until).await.map(drop)
    }

    /// Unlike a read, a write waits for a server to come back.
    pub async fn connection(self: &Arc<Self>, until: Instant) -> Result<Arc<Connection>> {
        let mut retries = Retries::until(until);
        loop {
            match self.link.connection(until).await {
                Err(error) => self.track_outage(retries.after(error).await)?,
                connection => return connection,
            }
        }
    }

    /// Stores a message once, however often it has to be sent. Nothing if the subject's last is not `expected`.
    pub async fn publish(self: &Arc<Self>, message: Outgoing<'_>, until: Instant) -> Result<Option<Cursor>> {
        let mut may_be_stored = false;
        let published = self.publish_until(message, until, &mut may_be_stored).await;
        self.track_outage(published).map_err(|error| match may_be_stored && error.is_transient() {
            true => Error::new(format_args!("{error}, so the event may or may not be stored")).transient(),
            false => error,
        })
    }

    async fn publish_until(
        &self,
        Outgoing { subject, mut headers, body, expected }: Outgoing<'_>,
        until: Instant,
        may_be_stored: &mut bool,
    ) -> Result<Option<Cursor>> {
        let write = waitfold_sys::random_id(20);
        // An expected empty subject gets no shared id: a subject can become empty again, and all servers check that
        // case correctly.
        let shared_id = expected.filter(|last| *last > 0).map(|last| wire::successor_id(subject, last));
        headers.insert(wire::ID, shared_id.as_deref().unwrap_or(&write));
        headers.insert(wire::WRITE, write.as_str());
        expected.iter().for_each(|expected| headers.insert(wire::EXPECTED, expected.to_string()));
        let (mut retries, mut allowed, mut has_created) = (Retries::until(until), FIRST_ATTEMPT, false);
        loop {
            let request = Request::new().headers(headers.clone()).payload(body.to_vec().into());
            let error = match self.link.ask(subject, request, allowed, until).await {
                Ok(bytes) => match self.reply(&bytes, &[WRONG_LAST_SEQUENCE]) {
                    Ok(Reply { error: None, seq, duplicate, .. }) if !duplicate || shared_id.is_none() => {
                        return Ok(Some(seq));
                    }
                    Ok(_) if !*may_be_stored => return Ok(None),
                    // The conflicting message may be our own earlier attempt.
                    Ok(_) => {
                        let next = next_request(subject, expected.unwrap_or(0));
                        let winner = self.api("MSG.GET", next, &[NO_MESSAGE], until).await?.message;
                        let ours = winner.filter(|winner| winner.header(wire::WRITE) == Some(&write));
                        return Ok(ours.map(|ours| ours.seq));
                    }
                    Err(error) => error,
                },
                Err(RequestFailure::NotConnected(error)) => error,
                Err(RequestFailure::NoResponders) => match self.create_if_missing(until).await {
                    Ok(()) if !std::mem::replace(&mut has_created, true) => continue,
                    created => created.err().unwrap_or_else(|| self.leaderless()),
                },
                Err(RequestFailure::NoReply(error)) => {
                    (*may_be_stored, allowed) = (true, 2 * allowed);
                    error
                }
            };
            retries.after(error).await?;
        }
    }
}

pub struct Outgoing<'a> {
    pub subject: &'a str,
    pub headers: HeaderMap,
    pub body: &'a [u8],
    pub expected: Option<Cursor>,
}

impl<'a> Outgoing<'a> {
    pub fn new(subject: &'a str, body: &'a [u8]) -> Self {
        Self { subject, headers: HeaderMap::new(), body, expected: None }
    }
}

fn next_request(subjects: &str, after: Cursor) -> Value {
    json!({"seq": after.saturating_add(1), "next_by_subj": subjects})
}

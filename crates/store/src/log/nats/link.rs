//! The way to the servers: one connection at a time, and the thread that drives it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use async_nats::{Request, RequestErrorKind};
use tokio::runtime::{Builder, Handle};
use tokio::sync::{Mutex, oneshot};
use tokio::time::{Instant, timeout_at};
use waitfold_core::error::Context;
use waitfold_core::{Error, Result};
use waitfold_sys::lock;

use super::address::Address;
use super::connect::{self, Connection};
use super::news::News;

/// Started by the first request. It is a thread of its own, since a caller may be inside another runtime.
#[derive(Default)]
pub struct Driver(OnceLock<Result<(Handle, oneshot::Sender<()>)>>);

impl Driver {
    pub fn handle(&self) -> Result<&Handle> {
        let start = || -> std::io::Result<_> {
            let (runtime, (alive, dropped)) = (Builder::new_current_thread().enable_all().build()?, oneshot::channel());
            let handle = runtime.handle().clone();
            std::thread::Builder::new().name("nats".into()).spawn(move || runtime.block_on(dropped))?;
            Ok((handle, alive))
        };
        let started = self.0.get_or_init(|| start().context(|| "cannot start the NATS client"));
        started.as_ref().map(|(handle, _)| handle).map_err(Clone::clone)
    }

    pub fn run<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        let (done, result) = mpsc::sync_channel(1);
        self.handle()?.spawn(async move { done.send(work.await).is_ok() });
        result.recv().context(|| "the NATS client has stopped")?
    }
}

/// Why a request got no answer.
pub enum Silence {
    /// No server took the connection, so nothing was sent.
    Unconnected(Error),
    /// Nothing listens on the subject.
    Unheard,
    /// It may have been carried out.
    Unanswered(Error),
}

pub struct Link {
    pub address: Address,
    pub news: Arc<News>,
    current: Mutex<Option<Arc<Connection>>>,
    /// Moves on with each connection, since a server that answers may still be cut off from its cluster.
    next_server: AtomicUsize,
}

impl Link {
    pub fn new(address: Address) -> Self {
        let (news, next_server) = (Arc::new(News::new(&address.namespace)), fastrand::usize(..1024).into());
        Self { address, news, current: Mutex::default(), next_server }
    }

    pub fn failure(&self, what: impl std::fmt::Display) -> Error {
        Error::new(format_args!("the NATS server {} {what}", self.address.servers.join(",")))
    }

    pub async fn connection(&self, until: Instant) -> Result<Arc<Connection>> {
        let connect = async {
            let mut current = self.current.lock().await;
            let connection = match current.take().filter(|connection| !*connection.has_failed.borrow()) {
                Some(connection) => connection,
                None => connect::to_any(&self.address, self.next_server.fetch_add(1, Ordering::Relaxed)).await?.into(),
            };
            self.news.follow(current.insert(connection.clone())).await;
            Ok(connection)
        };
        let connected = if Instant::now() < until { timeout_at(until, connect).await.ok() } else { None };
        connected.unwrap_or_else(|| Err(connect::unreachable(&self.address.servers.join(","), "no answer in time")))
    }

    /// One attempt, which has `allowed` for its answer and ends by `until`.
    pub async fn ask(&self, to: &str, request: Request, allowed: Duration, until: Instant) -> Result<Vec<u8>, Silence> {
        let connection = self.connection(until).await.map_err(Silence::Unconnected)?;
        let (mut failure, due) = (connection.has_failed.subscribe(), Instant::now() + allowed);
        let answer = tokio::select! {
            biased;
            answer = timeout_at(until.min(due), connection.client.send_request(to.to_owned(), request)) => answer.ok(),
            _ = failure.wait_for(|has_failed| *has_failed) => None,
        };
        match answer {
            Some(Ok(message)) => return Ok(message.payload.into()),
            Some(Err(cause)) if cause.kind() == RequestErrorKind::NoResponders => return Err(Silence::Unheard),
            // Only the caller ran out of time.
            None if until < due => {}
            _ => _ = connection.has_failed.send_replace(true),
        }
        Err(Silence::Unanswered(match lock(&connection.objection).take() {
            Some(objection) if objection.to_ascii_lowercase().contains("permissions violation") => {
                self.failure(format_args!("refused: {objection}"))
            }
            _ => self.failure("does not answer").transient(),
        }))
    }
}

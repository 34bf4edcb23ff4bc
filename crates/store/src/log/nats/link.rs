//! Sends requests to the servers over one connection at a time, driven by its own thread.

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
use super::announcements::Notifications;
use super::connect::{self, Connection};

/// The async runtime, started by the first request. It has its own thread, since a caller may be inside another
/// runtime.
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
pub enum RequestFailure {
    /// No server took the connection, so nothing was sent.
    NotConnected(Error),
    /// Nothing listens on the subject.
    NoResponders,
    /// The request was sent, and may have been carried out.
    NoReply(Error),
}

pub struct Link {
    pub address: Address,
    pub announcements: Arc<Notifications>,
    current: Mutex<Option<Arc<Connection>>>,
    /// The server to try first. It rotates, since a server that answers may still be cut off from its cluster.
    next_server: AtomicUsize,
}

impl Link {
    pub fn new(address: Address) -> Self {
        let (announcements, next_server) =
            (Arc::new(Notifications::new(&address.namespace)), fastrand::usize(..1024).into());
        Self { address, announcements, current: Mutex::default(), next_server }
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
            self.announcements.follow(current.insert(connection.clone())).await;
            Ok(connection)
        };
        let connected = if Instant::now() < until { timeout_at(until, connect).await.ok() } else { None };
        connected.unwrap_or_else(|| Err(connect::unreachable(&self.address.servers.join(","), "no answer in time")))
    }

    /// Sends a request once. It waits up to `allowed` for the answer, and never past `until`.
    pub async fn ask(
        &self,
        to: &str,
        request: Request,
        allowed: Duration,
        until: Instant,
    ) -> Result<Vec<u8>, RequestFailure> {
        let connection = self.connection(until).await.map_err(RequestFailure::NotConnected)?;
        let (mut failure, due) = (connection.has_failed.subscribe(), Instant::now() + allowed);
        let answer = tokio::select! {
            biased;
            answer = timeout_at(until.min(due), connection.client.send_request(to.to_owned(), request)) => answer.ok(),
            _ = failure.wait_for(|has_failed| *has_failed) => None,
        };
        match answer {
            Some(Ok(message)) => return Ok(message.payload.into()),
            Some(Err(cause)) if cause.kind() == RequestErrorKind::NoResponders => {
                return Err(RequestFailure::NoResponders);
            }
            // The caller's deadline came first, so the connection is not at fault.
            None if until < due => {}
            _ => _ = connection.has_failed.send_replace(true),
        }
        Err(RequestFailure::NoReply(match lock(&connection.server_error).take() {
            Some(server_error) if server_error.to_ascii_lowercase().contains("permissions violation") => {
                self.failure(format_args!("refused: {server_error}"))
            }
            _ => self.failure("does not answer").transient(),
        }))
    }
}

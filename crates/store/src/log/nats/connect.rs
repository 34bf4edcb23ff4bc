//! Opens a connection to whichever of the servers answers first.

use std::error::Error as _;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_nats::{Client, ConnectError, ConnectErrorKind, ConnectOptions, Event, ReconnectToServer, Server};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::watch;
use waitfold_core::error::Context;
use waitfold_core::{Error, Result, text};
use waitfold_sys::{lock, tls};

use super::address::Address;

/// A silent server delays the next one by this much.
const HEAD_START: Duration = Duration::from_millis(150);

/// A connection is dropped at its first failure. Reconnecting would deliver writes that we have reported as failed.
pub struct Connection {
    pub client: Client,
    pub has_failed: watch::Sender<bool>,
    /// What the server last objected to, such as a missing permission. The request itself only times out.
    pub server_error: Arc<Mutex<Option<String>>>,
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).context(|| format!("cannot read {}", path.display()))
}

fn options(address: &Address) -> Result<ConnectOptions> {
    tls::provider();
    let mut options = ConnectOptions::new()
        .name("waitfold")
        .custom_inbox_prefix(format!("waitfold.{}.inbox", address.namespace))
        .require_tls(address.is_tls)
        .request_timeout(None)
        // The login goes only to the servers that the user named.
        .ignore_discovered_servers()
        .max_reconnects(1)
        // Without this callback, the client sleeps for a timer tick first, which doubles the time to connect on
        // loopback.
        .reconnect_to_server_callback(|servers: Vec<Server>, _| async move {
            servers
                .into_iter()
                .next()
                .map(|server| ReconnectToServer { addr: server.addr, delay: Some(Duration::ZERO) })
        });
    if let Some(path) = &address.ca {
        options = options.tls_client_config(tls::trusting(&read(path)?).context(|| path.display())?);
    }
    if let Some(path) = &address.creds {
        let unusable = |_| Error::new(format_args!("{} is not a NATS credentials file", path.display()));
        options = options.credentials(&text::decode(&read(path)?)).map_err(unusable)?;
    }
    let in_file = address.auth.as_deref().map(read).transpose()?.map(|bytes| text::decode(&bytes).trim().to_owned());
    Ok(match in_file.as_deref().or(address.login.as_deref()).map(|login| (login, login.split_once(':'))) {
        Some((_, Some((user, password)))) => options.user_and_password(user.into(), password.into()),
        Some((token, None)) => options.token(token.into()),
        None => options,
    })
}

pub fn unreachable(server: &str, cause: &str) -> Error {
    Error::new(format_args!("cannot reach the NATS server {server}: {cause}")).transient()
}

fn explain(server: &str, cause: &ConnectError) -> Error {
    let source = cause.source().and_then(|source| source.downcast_ref::<io::Error>());
    let is_untrusted = source.is_some_and(|source| source.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()));
    match cause.kind() {
        ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => Error::new(format_args!(
            "the NATS server {server} refused the login: check the address's login, auth= or creds="
        )),
        kind if is_untrusted || kind == ConnectErrorKind::Tls => Error::new(format_args!(
            "no TLS with the NATS server {server}: {cause}; for a private authority, add ca=FILE to the address"
        )),
        _ => unreachable(server, &source.map_or(cause.to_string(), ToString::to_string)),
    }
}

async fn to_server(address: &Address, server: &str) -> Result<Connection> {
    let (has_failed, server_error) = (watch::Sender::new(false), Arc::new(Mutex::new(None)));
    let noted = (has_failed.clone(), server_error.clone());
    let options = options(address)?.event_callback(move |event| {
        match event {
            Event::Disconnected | Event::Closed => _ = noted.0.send_replace(true),
            Event::ServerError(error) => *lock(&noted.1) = Some(error.to_string()),
            _ => {}
        }
        std::future::ready(())
    });
    let client = options.connect(server).await.map_err(|cause| explain(server, &cause))?;
    Ok(Connection { client, has_failed, server_error })
}

/// Tries the servers in rotation, starting at index `first`.
pub async fn to_any(address: &Address, first: usize) -> Result<Connection> {
    let mut servers = address.servers.iter().cycle().skip(first % address.servers.len()).take(address.servers.len());
    let (mut attempts, mut failures) = (FuturesUnordered::new(), Vec::new());
    while failures.len() < address.servers.len() {
        attempts.extend(servers.next().map(|server| to_server(address, server)));
        match tokio::time::timeout(HEAD_START, attempts.next()).await {
            Ok(Some(Ok(connection))) => return Ok(connection),
            Ok(Some(Err(error))) => failures.push(error),
            _ => {}
        }
    }
    failures.sort_by_key(|error| error.is_transient());
    Err(failures.swap_remove(0))
}

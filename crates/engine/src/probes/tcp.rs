//! Connects to a port or a unix socket as a probe. Nothing is sent or read.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::task::JoinSet;
use waitfold_core::condition::tcp::{Endpoint, Tcp};
use waitfold_core::observation::{Observation, Seen};
use waitfold_core::policy::{self, Need, Policy};
use waitfold_core::{Error, Result, Span};
use waitfold_sys::{paths, platform};
use waitfold_wait::probe::{self, Attempt, Probe, Reporter};
use waitfold_wait::source::{Observer, Start};

use super::net;

struct TcpProbe {
    endpoint: Endpoint,
    limit: Span,
    policy: Arc<Policy>,
    interval: Option<Duration>,
}

pub fn start(spec: &Tcp, start: &Start<'_>) -> Result<Observer> {
    Ok(Observer::Polled(Box::new(TcpProbe {
        endpoint: spec.endpoint()?,
        limit: spec.probe_timeout.unwrap_or(Tcp::DEFAULT_PROBE_TIMEOUT),
        policy: start.policy.clone(),
        interval: start.interval,
    })))
}

/// The system may pick the very port that is asked for as our own, and the socket then answers itself.
fn require_other_end(stream: TcpStream) -> io::Result<()> {
    if stream.peer_addr().ok() != Some(stream.local_addr()?) {
        return Ok(());
    }
    // A lingering connection would keep the awaited server from binding its port.
    stream.set_zero_linger()?;
    Err(io::ErrorKind::ConnectionRefused.into())
}

/// Tries all addresses at once, so that one which hangs delays nothing. If none answers, gives the first one's error.
async fn connect_any(addresses: Vec<SocketAddr>) -> io::Result<()> {
    let connect =
        |(rank, address)| async move { (rank, TcpStream::connect(address).await.and_then(require_other_end)) };
    let mut tries: JoinSet<_> = addresses.into_iter().enumerate().map(connect).collect();
    let mut error = io::Error::other("the name has no address");
    while let Some(tried) = tries.join_next().await {
        match tried? {
            (_, Ok(())) => return Ok(()),
            (0, Err(cause)) => error = cause,
            _ => {}
        }
    }
    Err(error)
}

impl TcpProbe {
    async fn connect(&self) -> Result<()> {
        match &self.endpoint {
            Endpoint::Port { host, port } => {
                let connected = async { connect_any(net::addresses(host, *port).await?).await };
                connected.await.map_err(|cause| net::failure(&cause))
            }
            Endpoint::Socket(path) => self.connect_socket(path).await,
        }
    }

    async fn connect_socket(&self, path: &Path) -> Result<()> {
        // A link on the way may have been turned since the gate first judged it.
        let real = paths::real(path);
        self.policy.check(&Need::Socket(real.clone())).map_err(|error| error.within("address"))?;
        let reached = if matches!(*self.policy, Policy::Open) { path } else { &real };
        platform::connect_socket(reached).await.map_err(|cause| match cause.kind() {
            io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported => {
                Error::at("address", format_args!("cannot be a socket: {cause}"))
            }
            _ => net::failure(&cause),
        })
    }
}

impl Probe for TcpProbe {
    fn attempt<'a>(&'a mut self, _: &'a Reporter) -> Attempt<'a> {
        Box::pin(async move {
            match tokio::time::timeout(self.limit.duration(), self.connect()).await {
                Ok(Ok(())) => Observation::ready_if(true, Seen::default()),
                Ok(Err(error)) => error.into(),
                Err(_) => Observation::cut_short(format_args!("no answer in {}", self.limit)),
            }
        })
    }

    fn pause(&self, attempts: u32) -> Duration {
        let is_remote = matches!(&self.endpoint, Endpoint::Port { host, .. } if !policy::is_loopback(host));
        probe::pause(self.interval, !is_remote, attempts)
    }

    fn inputs(&self) -> Vec<PathBuf> {
        if let Endpoint::Socket(path) = &self.endpoint { vec![path.clone()] } else { Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_socket_that_connected_to_itself_is_no_answer_and_frees_the_port() {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = socket.local_addr().unwrap();
        let stream = socket.connect(address).await.unwrap();
        assert_eq!(require_other_end(stream).unwrap_err().kind(), io::ErrorKind::ConnectionRefused);
        std::net::TcpListener::bind(address).unwrap();
    }
}

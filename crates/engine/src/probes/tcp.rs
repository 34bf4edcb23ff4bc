//! Connects to a port or a unix socket as a probe. Nothing is sent.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::task::JoinSet;
use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::condition::tcp::{Endpoint, Tcp};
use waitfold_core::error::ensure;
use waitfold_core::observation::{Observation, Seen};
use waitfold_core::policy::{self, Need, Policy};
use waitfold_core::{Error, Result, Span};
use waitfold_sys::platform::process::{self, Process};
use waitfold_sys::trace::Trace;
use waitfold_sys::{paths, platform};
use waitfold_wait::probe::{self, Attempt, Probe, Reporter};
use waitfold_wait::source::{Observer, Start};

use super::net;

/// A proxy with nothing behind it takes a connection and closes it. A connection that stays open this long is real.
const STAYS_OPEN: Duration = Duration::from_millis(100);
/// The same for a port that has been seen to drop a connection, so that one slow drop does not pass for a server.
const STAYS_OPEN_AFTER_A_DROP: Duration = Duration::from_secs(1);

/// How a try to connect went. Of several addresses, the one that comes last in this order counts.
enum Answer {
    Unknown(Error),
    /// Nothing listens there.
    Refused(Error),
    Dropped,
    Accepted,
}

impl Answer {
    fn of(cause: &io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound => Self::Refused(net::failure(cause)),
            io::ErrorKind::ConnectionReset | io::ErrorKind::ConnectionAborted => Self::Dropped,
            _ => Self::Unknown(net::failure(cause)),
        }
    }

    fn weight(&self) -> u8 {
        match self {
            Self::Unknown(_) => 0,
            Self::Refused(_) => 1,
            Self::Dropped => 2,
            Self::Accepted => 3,
        }
    }
}

struct TcpProbe {
    endpoint: Endpoint,
    wants_absence: bool,
    has_seen_a_drop: bool,
    /// The host that calls over MCP. Its sandboxed commands may have networks of their own.
    host: Option<Process>,
    limit: Span,
    policy: Arc<Policy>,
    interval: Option<Duration>,
}

pub fn start(spec: &Tcp, start: &Start<'_>) -> Result<Observer> {
    let endpoint = spec.endpoint()?;
    // A sandbox can have a network of its own, in which every port is free.
    let is_blind = spec.missing && matches!(endpoint, Endpoint::Port { .. }) && process::is_in_sandbox();
    ensure(!is_blind, "missing", "cannot be told from this sandbox: wait through the MCP tool instead")?;
    Ok(Observer::Polled(Box::new(TcpProbe {
        endpoint,
        wants_absence: spec.missing,
        host: start.app.client.get().cloned(),
        has_seen_a_drop: start.checkpoint()?.unwrap_or_default(),
        limit: spec.probe_timeout.unwrap_or(Tcp::DEFAULT_PROBE_TIMEOUT),
        policy: start.policy.clone(),
        interval: start.interval,
    })))
}

/// The system may pick the very port that is asked for as our own, and the socket then answers itself.
fn require_other_end(stream: TcpStream) -> io::Result<TcpStream> {
    if stream.peer_addr().ok() != Some(stream.local_addr()?) {
        return Ok(stream);
    }
    // A lingering connection would keep the awaited server from binding its port.
    stream.set_zero_linger()?;
    Err(io::ErrorKind::ConnectionRefused.into())
}

async fn connect_port(address: SocketAddr, stays_open: Duration) -> Answer {
    let stream = match TcpStream::connect(address).await.and_then(require_other_end) {
        Ok(stream) => stream,
        Err(cause) => return Answer::of(&cause),
    };
    match tokio::time::timeout(stays_open, stream.peek(&mut [0])).await {
        Ok(Ok(0) | Err(_)) => Answer::Dropped,
        Ok(Ok(_)) | Err(_) => Answer::Accepted,
    }
}

/// Tries all addresses at once, so that one which hangs delays nothing. Of equal answers, the first address's counts.
async fn connect_any(addresses: Vec<SocketAddr>, stays_open: Duration) -> io::Result<Answer> {
    let connect = |(rank, address)| async move { (rank, connect_port(address, stays_open).await) };
    let mut tries: JoinSet<_> = addresses.into_iter().enumerate().map(connect).collect();
    let mut answers = Vec::new();
    while let Some(tried) = tries.join_next().await {
        match tried? {
            (_, Answer::Accepted) => return Ok(Answer::Accepted),
            other => answers.push(other),
        }
    }
    let best = answers.into_iter().max_by_key(|(rank, answer)| (answer.weight(), std::cmp::Reverse(*rank)));
    best.map(|(_, answer)| answer).ok_or_else(|| io::Error::other("the name has no address"))
}

impl TcpProbe {
    fn is_held_in_sandbox(&self) -> bool {
        let (Some(host), Endpoint::Port { host: name, port }) = (&self.host, &self.endpoint) else { return false };
        if !policy::is_loopback(name) {
            return false;
        }
        let mut others = process::all().or_trace("list the processes").unwrap_or_default();
        let mut parents = vec![host.pid];
        while let Some(parent) = parents.pop() {
            for child in others.extract_if(.., |process| process.parent == parent) {
                if child.sandbox_pid().is_some() && child.listens_on(*port) {
                    return true;
                }
                parents.push(child.pid);
            }
        }
        false
    }

    async fn connect(&self) -> Result<Answer> {
        match &self.endpoint {
            Endpoint::Port { host, port } => {
                let stays_open = if self.has_seen_a_drop { STAYS_OPEN_AFTER_A_DROP } else { STAYS_OPEN };
                let stays_open = stays_open.min(self.limit.duration() / 2);
                let connected = async { connect_any(net::addresses(host, *port).await?, stays_open).await };
                connected.await.map_err(|cause| net::failure(&cause))
            }
            Endpoint::Socket(path) => self.connect_socket(path).await,
        }
    }

    async fn connect_socket(&self, path: &Path) -> Result<Answer> {
        // A link on the way may have been turned since the gate first judged it.
        let real = paths::real(path);
        self.policy.check(&Need::Socket(real.clone())).map_err(|error| error.within("address"))?;
        let reached = if matches!(*self.policy, Policy::Open) { path } else { &real };
        match platform::connect_socket(reached).await {
            Ok(()) => Ok(Answer::Accepted),
            Err(cause) if matches!(cause.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => {
                Err(Error::at("address", format_args!("cannot be a socket: {cause}")))
            }
            Err(cause) => Ok(Answer::of(&cause)),
        }
    }

    fn judge(&self, answer: Answer) -> Observation {
        let pending = |note: &str| Observation::ready_if(false, Seen { note: Some(note.into()), ..Seen::default() });
        match answer {
            Answer::Refused(_) if self.wants_absence && self.is_held_in_sandbox() => {
                pending("one of your commands listens there, inside its sandbox")
            }
            Answer::Refused(_) if self.wants_absence => Observation::ready_if(true, Seen::default()).in_state("absent"),
            Answer::Refused(error) | Answer::Unknown(error) => error.into(),
            Answer::Accepted | Answer::Dropped if self.wants_absence => pending("something still listens there"),
            Answer::Accepted => Observation::ready_if(true, Seen::default()),
            Answer::Dropped => pending("it drops each connection unanswered, as a proxy does with nothing behind it"),
        }
    }
}

impl Probe for TcpProbe {
    fn attempt<'a>(&'a mut self, reporter: &'a Reporter) -> Attempt<'a> {
        Box::pin(async move {
            let answer = match tokio::time::timeout(self.limit.duration(), self.connect()).await {
                Ok(answer) => answer.unwrap_or_else(Answer::Unknown),
                Err(_) => return Observation::cut_short(format_args!("no answer in {}", self.limit)),
            };
            if matches!(answer, Answer::Dropped) && !self.has_seen_a_drop {
                self.has_seen_a_drop = true;
                if let Some(checkpoint) = self.checkpoint().or_trace("take a checkpoint") {
                    reporter.checkpoint(checkpoint);
                }
            }
            self.judge(answer)
        })
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        Checkpoint::of(&self.has_seen_a_drop.then_some(true))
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

//! A live job is not ready while a rival answers on a local port of the same wait.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use waitfold_core::condition::Kind;
use waitfold_core::condition::tcp::Endpoint;
use waitfold_core::listeners::{self, Entry, Holder};
use waitfold_core::observation::{Observation, Readiness};
use waitfold_core::plan::Plan;
use waitfold_core::{Error, Result, Span, policy};
use waitfold_sys::lock;
use waitfold_sys::platform::process::{self, Process, Socket};
use waitfold_sys::trace::Trace;
use waitfold_wait::reactor::Look;
use waitfold_wait::source::Start;

use super::{Check, add_note};
use crate::jobs;

/// A port's change of hands raises no event.
const RECHECK: Span = Span::millis(500);
/// A server may say that it is up just before it binds. This is its time to find that the port is taken.
const BINDS_WITHIN: Span = Span::seconds(2);

/// Windows takes seconds to refuse a connection, while a listener on loopback answers at once.
const CONNECTS_WITHIN: Duration = Duration::from_millis(100);

/// The local ports among a wait's targets, and the wrappers of its jobs that are to run meanwhile.
#[derive(Default)]
struct Servers {
    ports: BTreeSet<u16>,
    wrappers: HashMap<String, Option<Process>>,
}

pub fn note(kind: &Kind, start: &mut Start<'_>) {
    if let Some(port) = local_port(kind) {
        lock(&start.shared::<Mutex<Servers>>()).ports.insert(port);
    }
}

/// Refuses to start `servers` jobs for a wait whose local ports already answer, so that too few are left to be theirs.
pub fn check_ports_are_free(plan: &Plan, servers: usize) -> Result<()> {
    let ports: BTreeSet<_> =
        plan.conditions[..plan.targets].iter().filter_map(|target| local_port(&target.kind)).collect();
    let answers = |port: &u16| {
        let hosts = [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()];
        hosts.into_iter().any(|host| TcpStream::connect_timeout(&(host, *port).into(), CONNECTS_WITHIN).is_ok())
    };
    let (taken, free): (Vec<u16>, Vec<u16>) = ports.into_iter().partition(answers);
    match taken.first().filter(|_| free.len() < servers) {
        Some(port) => Err(Error::new(format_args!(
            "port {port} is already in use, so it cannot show that the new job is ready: stop what listens there, or \
             wait for that on its own"
        ))),
        None => Ok(()),
    }
}

fn local_port(kind: &Kind) -> Option<u16> {
    match kind {
        Kind::Tcp(spec) if !spec.missing => match spec.endpoint().ok()? {
            Endpoint::Port { host, port } => policy::is_loopback(&host).then_some(port),
            Endpoint::Socket(_) => None,
        },
        Kind::Http(spec) => {
            let url = spec.parsed_url().ok()?;
            url.port_or_known_default().filter(|_| url.host_str().is_some_and(policy::is_loopback))
        }
        _ => None,
    }
}

/// What was found of the ports' listeners. It is kept, since a job is looked at whenever it prints.
#[derive(Default)]
struct Finding {
    listeners: Vec<Socket>,
    notes: Vec<String>,
    /// Set if there is a rival.
    recheck_at: Option<Timestamp>,
}

pub struct OwnPorts {
    servers: Arc<Mutex<Servers>>,
    finding: Finding,
    /// When the job was first ready while another process had a port.
    doubted_at: Option<Timestamp>,
}

impl OwnPorts {
    pub fn new(start: &mut Start<'_>) -> Self {
        Self { servers: start.shared(), finding: Finding::default(), doubted_at: None }
    }
}

fn entry(process: &Process, sockets: &HashMap<u64, Socket>) -> Entry {
    let own: Vec<_> = process.sockets().iter().filter_map(|number| sockets.get(number)).collect();
    let ports = |is_listening| own.iter().filter(|it| it.is_listening == is_listening).map(|it| it.port).collect();
    Entry {
        pid: process.pid,
        parent: process.parent,
        started: process.started,
        argv: process.argv(),
        folder: process.folder(),
        listens_on: ports(true),
        connects_to: ports(false),
    }
}

impl Servers {
    fn judge(&self, wrapper: u32, listeners: Vec<Socket>, sockets: &[Socket], now: Timestamp) -> Finding {
        let processes = process::all().or_trace("list the processes").unwrap_or_default();
        let sockets = sockets.iter().map(|socket| (socket.number, *socket)).collect();
        let table: Vec<_> = processes.iter().map(|process| entry(process, &sockets)).collect();
        let wrappers: Vec<_> = self.wrappers.values().flatten().map(|wrapper| wrapper.pid).collect();
        let mut finding = Finding { listeners, ..Finding::default() };
        let ports = Vec::from_iter(self.ports.iter().copied());
        for port in &ports {
            let (pid, advice) = match listeners::holder(*port, &ports, wrapper, &wrappers, &table) {
                Holder::Plausible => continue,
                Holder::Unrelated(pid) => (pid, ""),
                Holder::Rival(pid) => {
                    finding.recheck_at = Some(RECHECK.after(now));
                    (pid, ": stop that, or wait for the port on its own")
                }
            };
            let name = processes.iter().find(|process| process.pid == pid).map_or("", |process| &process.name);
            finding.notes.push(format!("port {port} is held by pid {pid} ({name}), not by this job{advice}"));
        }
        finding
    }
}

impl Check for OwnPorts {
    fn amend(&mut self, observation: &mut Observation, look: &mut Look<'_>) -> Result<()> {
        let servers = &mut *lock(&self.servers);
        let Some(id) = observation.seen.id.as_ref().filter(|_| !servers.ports.is_empty()) else { return Ok(()) };
        if !servers.wrappers.contains_key(id) {
            let identity = jobs::by_id(&look.app.store, id)?.and_then(|found| found.job.wrapper);
            servers.wrappers.insert(id.clone(), identity.as_deref().and_then(Process::identified));
        }
        let is_up = observation.readiness == Readiness::Ready && !observation.is_final;
        let Some(wrapper) = servers.wrappers[id].as_ref().filter(|_| is_up) else { return Ok(()) };
        let sockets = process::tcp_sockets(process::own_listed_pid());
        let is_awaited = |socket: &Socket| socket.is_listening && servers.ports.contains(&socket.port);
        let listeners: Vec<_> = sockets.iter().copied().filter(is_awaited).collect();
        let is_due = self.finding.recheck_at.is_some_and(|at| at <= look.now || look.is_last);
        if is_due || listeners != self.finding.listeners {
            self.finding = servers.judge(wrapper.pid, listeners, &sockets, look.now);
        }
        self.finding.notes.iter().for_each(|note| add_note(&mut observation.seen, note));
        if let Some(at) = self.finding.recheck_at {
            observation.readiness = Readiness::Pending;
            look.again_at(at);
        } else if !self.finding.notes.is_empty() && !look.is_last {
            let doubted_at = *self.doubted_at.get_or_insert(look.now);
            if !look.has_reached(BINDS_WITHIN.after(doubted_at)) {
                observation.readiness = Readiness::Pending;
            }
        }
        Ok(())
    }
}

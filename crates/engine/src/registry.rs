//! The only list of the features, for the wait loop and for maintenance.

use waitfold_core::condition::Kind;
use waitfold_core::{Error, Result};
use waitfold_hosts as hosts;
use waitfold_store::retention::RetentionPolicy;
use waitfold_wait::source::{Features, Observer, Start};
use waitfold_wait::stored;

use crate::callers;
use crate::cross_checks;
use crate::{agents, jobs, probes, rooms, signals};

pub const FEATURES: Features = Features { start, interrupters: agents::interrupters, providers: hosts::names };

pub const RETENTION_POLICIES: [&dyn RetentionPolicy; 6] =
    [&agents::Agents, &callers::Sessions, &jobs::Jobs, &rooms::Rooms, &signals::Signals, &stored::Waits];

fn start(kind: &mut Kind, start: &mut Start<'_>) -> Result<Observer> {
    let observer = start_in_feature(kind, start)?;
    cross_checks::add(observer, kind, start)
}

fn start_in_feature(kind: &mut Kind, start: &mut Start<'_>) -> Result<Observer> {
    match kind {
        Kind::Agent(spec) => agents::source::start(spec, start),
        Kind::Signal(spec) => signals::source::start(spec, start),
        Kind::Job(spec) => jobs::source::start(spec, start),
        Kind::Turn(spec) => rooms::turn::start(spec, start),
        Kind::Message(spec) => rooms::message::start(spec, start),
        Kind::File(spec) => probes::file::start(spec, start),
        Kind::Process(spec) => probes::process::start(spec, start),
        Kind::Tcp(spec) => probes::tcp::start(spec, start),
        Kind::Http(spec) => probes::http::start(spec, start),
        Kind::Ci(spec) => probes::ci::start(spec, start),
        Kind::Command(spec) => probes::command::start(spec, start),
        Kind::Squad(_) => Err(Error::new("needs the features of the squad crate")),
    }
}

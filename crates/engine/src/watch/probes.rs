//! Runs what has to be polled. All probes of a process share one background thread, which starts with the first.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinHandle;
use waitfold_core::Result;
use waitfold_core::error::Context;
use waitfold_core::observation::Observation;
use waitfold_core::plan::Slot;

use crate::platform;
use crate::wait::{Inbox, Report};

pub type Attempt<'a> = Pin<Box<dyn Future<Output = Observation> + Send + 'a>>;

pub trait Probe: Send {
    /// One try. Dropping it ends all that it started. `interim` takes what a slow try has shown so far.
    fn attempt<'a>(&'a mut self, interim: &'a (dyn Fn(Observation) + Sync)) -> Attempt<'a>;

    /// The pause after that many tries.
    fn pause(&self, attempts: u32) -> Duration;
}

/// The pause that the request asks for. Else loopback, which costs nothing to ask, is asked often and early.
pub fn pause(interval: Option<Duration>, is_loopback: bool, attempts: u32) -> Duration {
    let growing = Duration::from_millis(25).saturating_mul(1 + attempts / 4).min(Duration::from_millis(250));
    interval.unwrap_or(if is_loopback { growing } else { Duration::from_secs(1) })
}

struct Background {
    runtime: Handle,
    /// Each running probe holds a few descriptors.
    places: Semaphore,
}

fn background() -> Result<&'static Background> {
    static BACKGROUND: OnceLock<Background> = OnceLock::new();
    if let Some(started) = BACKGROUND.get() {
        return Ok(started);
    }
    let cannot_start = || "cannot start the probes";
    let runtime = Builder::new_current_thread().enable_all().build().context(cannot_start)?;
    let places = Semaphore::new((platform::descriptor_limit() / 8).clamp(1, 512));
    let started = Background { runtime: runtime.handle().clone(), places };
    std::thread::Builder::new()
        .name("probes".into())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))
        .context(cannot_start)?;
    Ok(BACKGROUND.get_or_init(|| started))
}

/// A probe at work.
pub struct Running {
    task: JoinHandle<()>,
    runtime: &'static Handle,
    hurry: Arc<Notify>,
}

impl Running {
    pub fn start(mut probe: Box<dyn Probe>, slot: Slot, inbox: Arc<Inbox>) -> Result<Self> {
        let Background { runtime, places } = background()?;
        let hurry = Arc::new(Notify::new());
        let hurried = hurry.clone();
        let task = runtime.spawn(async move {
            for attempts in 1.. {
                let place = places.acquire().await;
                let observation = probe.attempt(&|interim| inbox.report(slot, Report::Interim(interim))).await;
                drop(place);
                let is_final = observation.is_final;
                inbox.report(slot, Report::Whole(observation));
                if is_final {
                    break;
                }
                let _ = tokio::time::timeout(probe.pause(attempts), hurried.notified()).await;
            }
        });
        Ok(Self { task, runtime, hurry })
    }

    /// Cuts the next pause short.
    pub fn hurry(&self) {
        self.hurry.notify_one();
    }

    /// Returns once nothing that the probes started is left.
    pub fn stop_all(running: Vec<Self>) {
        running.iter().for_each(|probe| probe.task.abort());
        running.into_iter().for_each(|probe| drop(probe.runtime.block_on(probe.task)));
    }
}

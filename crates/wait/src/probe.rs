//! Runs what has to be polled. All probes of a process share one background thread, which starts with the first.

use std::path::PathBuf;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use tokio::runtime::{Builder, Handle};
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};
use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::error::Context;
use waitfold_core::observation::Observation;
use waitfold_core::pacing::{self, Inputs};
use waitfold_core::plan::Slot;
use waitfold_core::{Result, text};
use waitfold_sys::panics;
use waitfold_sys::platform::{self, Stamp};

use crate::reactor::{Inbox, Look, Report};

pub type Attempt<'a> = Pin<Box<dyn Future<Output = Observation> + Send + 'a>>;

pub trait Probe: Send {
    /// One try. Dropping it ends all that it started.
    fn attempt<'a>(&'a mut self, reporter: &'a Reporter) -> Attempt<'a>;

    /// The pause after that many tries.
    fn pause(&self, attempts: u32) -> Duration;

    /// What it knows before its first try. Later checkpoints go through the [`Reporter`].
    fn checkpoint(&self) -> Result<Checkpoint> {
        Ok(Checkpoint::default())
    }

    /// The paths whose change cuts a pause short. They need not exist.
    fn inputs(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}

/// Lets a try tell its wait of something before it has ended.
pub struct Reporter {
    inbox: Arc<Inbox>,
    slot: Slot,
}

impl Reporter {
    /// What a slow try has shown so far.
    pub fn interim(&self, observation: Observation) {
        self.inbox.report(self.slot, Report::Interim(observation));
    }

    pub fn checkpoint(&self, checkpoint: Checkpoint) {
        self.inbox.report_checkpoint(self.slot, checkpoint);
    }
}

/// The request's interval, if it has one. Else a second, or for loopback a short pause that grows.
pub fn pause(interval: Option<Duration>, is_loopback: bool, attempts: u32) -> Duration {
    let growing = Duration::from_millis(25).saturating_mul(1 + attempts / 4).min(Duration::from_millis(250));
    interval.unwrap_or(if is_loopback { growing } else { Duration::from_secs(1) })
}

struct Background {
    runtime: Handle,
    /// Each running probe holds a few descriptors.
    permits: Semaphore,
}

fn background() -> Result<&'static Background> {
    static BACKGROUND: OnceLock<Background> = OnceLock::new();
    if let Some(started) = BACKGROUND.get() {
        return Ok(started);
    }
    let cannot_start = || "cannot start the probes";
    let runtime = Builder::new_current_thread().enable_all().build().context(cannot_start)?;
    let permits = Semaphore::new((platform::descriptor_limit() / 8).clamp(1, 512));
    let started = Background { runtime: runtime.handle().clone(), permits };
    std::thread::Builder::new()
        .name("probes".into())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))
        .context(cannot_start)?;
    Ok(BACKGROUND.get_or_init(|| started))
}

/// What can cut a probe's pause short.
#[derive(Default)]
struct Prompts {
    inputs: Vec<PathBuf>,
    hurry: Notify,
    inputs_touched: Notify,
}

impl Prompts {
    fn state_of_inputs(&self) -> u64 {
        let marks = self.inputs.iter().map(|path| Stamp::at(path).map_or(0, |stamp| stamp.fingerprint()));
        text::fingerprint(&marks.flat_map(u64::to_le_bytes).collect::<Vec<_>>())
    }

    async fn pause(&self, longest: Duration, rest: Duration, inputs: &Inputs) {
        let began = Instant::now();
        let news = async {
            while !inputs.is_news(self.state_of_inputs()) {
                self.inputs_touched.notified().await;
            }
            sleep_until(began + rest).await;
        };
        tokio::select! {
            () = sleep_until(began + longest) => {}
            () = self.hurry.notified() => {}
            () = news => {}
        }
    }
}

/// A probe at work.
pub struct Running {
    task: JoinHandle<()>,
    runtime: &'static Handle,
    prompts: Arc<Prompts>,
}

impl Running {
    pub fn start(mut probe: Box<dyn Probe>, slot: Slot, inbox: Arc<Inbox>) -> Result<Self> {
        let Background { runtime, permits } = background()?;
        let shared = Arc::new(Prompts { inputs: probe.inputs(), ..Prompts::default() });
        let prompts = shared.clone();
        let inbox_for_panic = inbox.clone();
        let repeat = async move {
            let reporter = Reporter { inbox: inbox.clone(), slot };
            let mut inputs = Inputs::default();
            for attempts in 1.. {
                let permit = permits.acquire().await;
                let (before, began) = (prompts.state_of_inputs(), Instant::now());
                inbox.count_try(slot, |tries| (tries.begun, tries.running_since) = (attempts, Some(Timestamp::now())));
                let observation = probe.attempt(&reporter).await;
                drop(permit);
                inputs.note_run(before, prompts.state_of_inputs());
                inbox.count_try(slot, |tries| {
                    tries.running_since = None;
                    tries.cut_short += u32::from(observation.is_cut_short);
                });
                let is_final = observation.is_final;
                inbox.report(slot, Report::Whole(observation, attempts));
                if is_final {
                    break;
                }
                prompts.pause(probe.pause(attempts), pacing::rest(began.elapsed(), attempts), &inputs).await;
            }
        };
        let task = runtime.spawn(async move {
            // Without a report, the wait would sleep until its deadline.
            if let Err(error) = panics::catch_async(repeat).await {
                inbox_for_panic.report(slot, Report::Whole(error.into(), u32::MAX));
            }
        });
        Ok(Self { task, runtime, prompts: shared })
    }

    /// Cuts the next pause short.
    pub fn hurry(&self) {
        self.prompts.hurry.notify_one();
    }

    /// Has the probe try again if one of its inputs has changed, and asks to hear when one may have.
    pub fn check_inputs(&self, look: &mut Look<'_>) {
        self.prompts.inputs.iter().for_each(|path| look.on_change(path));
        self.prompts.inputs_touched.notify_one();
    }

    /// Returns once nothing that the probes started is left.
    pub fn stop_all(running: Vec<Self>) {
        running.iter().for_each(|probe| probe.task.abort());
        running.into_iter().for_each(|probe| drop(probe.runtime.block_on(probe.task)));
    }
}

/// Work in the background that a local source wants to hear the end of. Dropping it ends that.
pub struct Task(JoinHandle<()>);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Result<Self> {
        Ok(Self(background()?.runtime.spawn(work)))
    }

    pub fn has_ended(&self) -> bool {
        self.0.is_finished()
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

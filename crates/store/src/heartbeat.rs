//! Proof of life for other machines, which cannot see a pid or a lock. On a store that is not shared it does nothing.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use waitfold_core::liveness::{self, Beat, Decision, Liveness};
use waitfold_core::{Cursor, Result};
use waitfold_sys::lock;
use waitfold_sys::trace::Trace;

use crate::log::{Shared, Subject};
use crate::store::Store;

const WRITE_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a result is cached, since one decision asks about the same process many times.
const REMEMBERED_FOR: Duration = Duration::from_millis(250);

/// Beats until it is dropped, and then leaves no trace.
pub struct Heartbeat {
    death: Option<Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

/// The subject of a heartbeat's mark. Its value is the milliseconds until the next beat, or 0 if there will be none.
fn beat_of(name: &str) -> Subject {
    Subject::new(["beat", name])
}

fn beat(shared: &dyn Shared, name: &str, patience: Duration) -> Result<Cursor> {
    shared.set_mark(&beat_of(name), shared.heartbeat().as_millis() as u64, patience)
}

impl Heartbeat {
    /// Starts beating, without waiting for the first beat to be stored.
    pub fn start(store: &Store, name: &str) -> Option<Self> {
        Self::after(store, name, None)
    }

    /// Starts beating, and returns once other machines can see the first beat.
    pub fn establish(store: &Store, name: &str) -> Result<Option<Self>> {
        let first = store.shared().map(|shared| beat(shared, name, shared.network_allowance())).transpose()?;
        Ok(Self::after(store, name, first))
    }

    fn after(store: &Store, name: &str, first: Option<Cursor>) -> Option<Self> {
        store.shared()?;
        let (store, name, (death, died)) = (store.clone(), name.to_owned(), mpsc::channel());
        let live = move || {
            let Some(shared) = store.shared() else { return };
            let mut last = first.or_else(|| beat(shared, &name, WRITE_TIMEOUT).or_trace("send a heartbeat"));
            let has_died = loop {
                match died.recv_timeout(shared.heartbeat()) {
                    Err(RecvTimeoutError::Timeout) => {
                        last = beat(shared, &name, WRITE_TIMEOUT).or_trace("send a heartbeat").or(last)
                    }
                    ended => break ended.is_ok(),
                }
            };
            if has_died {
                shared.set_mark(&beat_of(&name), 0, WRITE_TIMEOUT).or_trace("report a death");
            } else if let Some(last) = last {
                shared.remove_mark(last).or_trace("end a heartbeat");
            }
        };
        let thread = std::thread::Builder::new().name("heartbeat".into()).spawn(live).or_trace("start a heartbeat");
        Some(Self { death: Some(death), thread })
    }

    /// Records that the process for which this heartbeat stands has died.
    pub fn report_death(self) {
        if let Some(death) = &self.death {
            death.send(()).or_trace("report a death");
        }
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        self.death = None;
        if let Some(thread) = self.thread.take() {
            thread.join().map_err(|_| "its thread panicked").or_trace("end a heartbeat");
        }
    }
}

/// What the heartbeat of this name says.
pub fn life(store: &Store, name: &str) -> Liveness {
    let (Some(shared), Some(recent)) = (store.shared(), store.recent_lives()) else { return Liveness::Absent };
    lock(recent).retain(|_, (at, _)| at.elapsed() < REMEMBERED_FOR);
    if let Some((_, life)) = lock(recent).get(name) {
        return *life;
    }
    let life = examine(store, shared, name).or_trace("read a heartbeat").unwrap_or(Liveness::Unknown);
    lock(recent).insert(name.into(), (Instant::now(), life));
    life
}

fn examine(store: &Store, shared: &dyn Shared, name: &str) -> Result<Liveness> {
    let doubt_of = Subject::new(["doubt", name]);
    let last_beat = || -> Result<_> {
        let mark = shared.mark(&beat_of(name))?;
        Ok(mark.map(|mark| (mark.seq, Beat { at: mark.at, period: Duration::from_millis(mark.value) })))
    };
    let Some((_, beat)) = last_beat()? else { return Ok(Liveness::Absent) };
    if liveness::decide(beat, None, store.now()) == Decision::Is(Liveness::Alive) {
        return Ok(Liveness::Alive);
    }
    // Before declaring a death, get the server's time afresh, and only then read the beat again.
    let (now, doubt) = (shared.time()?, shared.mark(&doubt_of)?);
    let Some((seq, beat)) = last_beat()? else { return Ok(Liveness::Absent) };
    match liveness::decide(beat, doubt.filter(|doubt| doubt.value == seq).map(|doubt| doubt.at), now) {
        Decision::Is(life) => Ok(life),
        Decision::RaiseDoubt => shared.set_mark(&doubt_of, seq, WRITE_TIMEOUT).map(|_| Liveness::Unknown),
    }
}

//! A clock that stands still while the waiter has work, and never passes the limit that the test has set.

use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use waitfold_sys::clock::Clock;
use waitfold_sys::lock;

/// In real time. Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct SimulatedClock {
    origin: (Timestamp, Instant),
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    elapsed: Duration,
    limit: Duration,
    waiter: Waiter,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Waiter {
    #[default]
    Running,
    /// It has no news, and the clock is at the limit.
    Idle,
    /// It is to block until a probe reports.
    Listening,
    Killed,
    Ended,
}

impl SimulatedClock {
    pub fn new() -> Self {
        Self { origin: (Timestamp::now(), Instant::now()), state: Mutex::default(), changed: Condvar::new() }
    }

    fn set_waiter(&self, waiter: Waiter) {
        lock(&self.state).waiter = waiter;
        self.changed.notify_all();
    }

    pub fn begin_call(&self) {
        let mut state = lock(&self.state);
        state.limit = state.elapsed;
        state.waiter = Waiter::Running;
    }

    pub fn end_call(&self) {
        self.set_waiter(Waiter::Ended);
    }

    /// Makes the idle waiter's thread unwind out of its sleep.
    pub fn kill(&self) {
        self.set_waiter(Waiter::Killed);
    }

    /// Lets the idle waiter take in its next news, in real time. Says whether its call has ended.
    pub fn run_until_news(&self) -> bool {
        self.set_waiter(Waiter::Listening);
        self.run_for(Duration::ZERO)
    }

    /// Lets time pass between two calls.
    pub fn skip(&self, time: Duration) {
        lock(&self.state).elapsed += time;
    }

    /// Lets the waiter run for `time`, until it is idle. Says whether its call has ended instead.
    pub fn run_for(&self, time: Duration) -> bool {
        let mut state = lock(&self.state);
        state.limit += time;
        if state.waiter == Waiter::Idle {
            state.waiter = Waiter::Running;
            self.changed.notify_all();
        }
        let is_busy = |state: &mut State| !matches!(state.waiter, Waiter::Idle | Waiter::Ended);
        let (state, waited) = self.changed.wait_timeout_while(state, PATIENCE, is_busy).unwrap();
        assert!(!waited.timed_out(), "the waiter never became idle");
        state.waiter == Waiter::Ended
    }
}

impl Clock for SimulatedClock {
    fn now(&self) -> Timestamp {
        self.origin.0 + lock(&self.state).elapsed
    }

    fn monotonic(&self) -> Instant {
        self.origin.1 + lock(&self.state).elapsed
    }

    fn sleep(&self, timeout: Duration, wait_for_wake_up: &dyn Fn(Duration) -> bool) {
        if timeout.is_zero() || wait_for_wake_up(Duration::ZERO) {
            return;
        }
        let mut state = lock(&self.state);
        if state.elapsed < state.limit {
            state.elapsed = state.limit.min(state.elapsed + timeout);
            return;
        }
        state.waiter = Waiter::Idle;
        self.changed.notify_all();
        let told = self.changed.wait_while(state, |state| state.waiter == Waiter::Idle).unwrap().waiter;
        match told {
            Waiter::Killed => std::panic::resume_unwind(Box::new("killed")),
            Waiter::Listening => assert!(wait_for_wake_up(PATIENCE), "no probe reported"),
            _ => {}
        }
    }
}

//! The time, as an argument, so that tests can simulate it.

use std::time::{Duration, Instant};

use jiff::Timestamp;

pub trait Clock: Send + Sync {
    /// Wall time, which can be set back, and which goes on while a laptop sleeps.
    fn now(&self) -> Timestamp;

    /// Time that is never set back.
    fn monotonic(&self) -> Instant;

    /// Lets `timeout` pass, or less if the caller is woken. `wait_for_wake_up` blocks for up to the real time that it is given, and
    /// says whether it was woken.
    fn sleep(&self, timeout: Duration, wait_for_wake_up: &dyn Fn(Duration) -> bool);
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn monotonic(&self) -> Instant {
        Instant::now()
    }

    fn sleep(&self, timeout: Duration, wait_for_wake_up: &dyn Fn(Duration) -> bool) {
        wait_for_wake_up(timeout);
    }
}

//! Pauses between retries.

use std::time::Duration;

/// Each pause is about twice the one before, up to a limit. They vary, so that candidates do not retry in step.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pause: Duration,
    longest: Duration,
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { pause: first, longest }
    }

    pub fn next_pause(&mut self) -> Duration {
        let pause = self.pause.mul_f32(0.5 + fastrand::f32()).min(self.longest);
        self.pause = self.pause.saturating_mul(2).min(self.longest);
        pause
    }

    pub fn sleep(&mut self) {
        std::thread::sleep(self.next_pause());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_to_the_limit_and_never_pass_it() {
        let mut backoff = Backoff::new(Duration::from_millis(10), Duration::from_secs(1));
        let pauses: Vec<_> = (0..100).map(|_| backoff.next_pause().as_millis()).collect();
        assert!((4..=15).contains(&pauses[0]));
        assert!(pauses[7..].iter().all(|pause| (499..=1000).contains(pause)), "{pauses:?}");
    }
}

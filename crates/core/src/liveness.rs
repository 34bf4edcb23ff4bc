//! Decides from heartbeats whether a process is alive. All times are by the server's clock.

use std::time::Duration;

use jiff::Timestamp;

use crate::span;

const MISSED_BEFORE_DOUBT: u32 = 4;
const MISSED_AFTER_DOUBT: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Alive,
    Dead,
    /// The heartbeat is overdue, or the server cannot be reached.
    Unknown,
    /// There is no heartbeat: none was ever sent, or it was removed.
    Absent,
}

impl Liveness {
    pub fn is_alive(self) -> Option<bool> {
        match self {
            Self::Alive => Some(true),
            Self::Dead => Some(false),
            Self::Unknown | Self::Absent => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Beat {
    pub at: Timestamp,
    /// The time until the next heartbeat. Zero means that this is the last.
    pub period: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Is(Liveness),
    RaiseDoubt,
}

/// An old heartbeat proves nothing, since the server may have been down. So a reader first stores a doubt, which shows
/// that the server is up. Only heartbeats missed after that count towards death.
pub fn decide(last: Beat, doubted_at: Option<Timestamp>, now: Timestamp) -> Decision {
    let has_missed = |beats: u32, since| span::between(since, now) >= last.period.saturating_mul(beats);
    match doubted_at {
        _ if last.period.is_zero() => Decision::Is(Liveness::Dead),
        _ if !has_missed(MISSED_BEFORE_DOUBT, last.at) => Decision::Is(Liveness::Alive),
        None => Decision::RaiseDoubt,
        Some(at) => Decision::Is(if has_missed(MISSED_AFTER_DOUBT, at) { Liveness::Dead } else { Liveness::Unknown }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_silence_that_outlasts_a_doubt_is_death() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let beat = Beat { at: at(100), period: Duration::from_secs(5) };
        assert_eq!(decide(beat, None, at(0)), Decision::Is(Liveness::Alive));
        assert_eq!(decide(beat, None, at(119)), Decision::Is(Liveness::Alive));
        assert_eq!(decide(beat, None, at(9000)), Decision::RaiseDoubt);
        assert_eq!(decide(beat, Some(at(9000)), at(9019)), Decision::Is(Liveness::Unknown));
        assert_eq!(decide(beat, Some(at(9000)), at(9020)), Decision::Is(Liveness::Dead));
        assert_eq!(decide(Beat { period: Duration::ZERO, ..beat }, None, at(100)), Decision::Is(Liveness::Dead));
    }
}

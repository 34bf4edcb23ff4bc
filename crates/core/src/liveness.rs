//! When silence means death. Every time here is by one clock, the server's.

use std::time::Duration;

use jiff::Timestamp;

use crate::span;

const MISSED_BEFORE_DOUBT: u32 = 4;
const MISSED_AFTER_DOUBT: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Alive,
    Dead,
    /// It is overdue, or the server cannot be asked.
    Unknown,
    /// It has never beaten, or has taken its leave.
    Absent,
}

impl Life {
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
    /// Zero if it says that there will be no other.
    pub period: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ruling {
    Is(Life),
    RaiseDoubt,
}

/// An old beat proves nothing, since the server may have been down. A doubt that it has stored shows that it was up,
/// and only silence after that counts.
pub fn rule(last: Beat, doubted_at: Option<Timestamp>, now: Timestamp) -> Ruling {
    let has_missed = |beats: u32, since| span::between(since, now) >= last.period.saturating_mul(beats);
    match doubted_at {
        _ if last.period.is_zero() => Ruling::Is(Life::Dead),
        _ if !has_missed(MISSED_BEFORE_DOUBT, last.at) => Ruling::Is(Life::Alive),
        None => Ruling::RaiseDoubt,
        Some(at) => Ruling::Is(if has_missed(MISSED_AFTER_DOUBT, at) { Life::Dead } else { Life::Unknown }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_silence_that_outlasts_a_doubt_is_death() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let beat = Beat { at: at(100), period: Duration::from_secs(5) };
        assert_eq!(rule(beat, None, at(0)), Ruling::Is(Life::Alive));
        assert_eq!(rule(beat, None, at(119)), Ruling::Is(Life::Alive));
        assert_eq!(rule(beat, None, at(9000)), Ruling::RaiseDoubt);
        assert_eq!(rule(beat, Some(at(9000)), at(9019)), Ruling::Is(Life::Unknown));
        assert_eq!(rule(beat, Some(at(9000)), at(9020)), Ruling::Is(Life::Dead));
        assert_eq!(rule(Beat { period: Duration::ZERO, ..beat }, None, at(100)), Ruling::Is(Life::Dead));
    }
}

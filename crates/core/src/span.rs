//! Durations as people and models write them: `90`, `0.5`, `400ms`, `4m30s`, `1d`.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::{Deserializer, Error as _};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::{Error, Result, limits};

const DAY: f64 = 86_400.0;

/// A positive duration, no longer than the longest wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(Duration);

impl Span {
    pub const fn millis(millis: u64) -> Self {
        Self(Duration::from_millis(millis))
    }

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    pub fn from_seconds(seconds: f64) -> Result<Self> {
        if seconds > limits::WAIT_DAYS as f64 * DAY {
            return Err(Error::new(format_args!("is over the limit of {} days", limits::WAIT_DAYS)));
        }
        match Duration::try_from_secs_f64(seconds) {
            Ok(duration) if !duration.is_zero() => Ok(Self(duration)),
            _ => Err(Error::new("must be more than zero")),
        }
    }

    pub const fn duration(self) -> Duration {
        self.0
    }

    pub fn after(self, start: Timestamp) -> Timestamp {
        start.checked_add(self.0).unwrap_or(Timestamp::MAX)
    }
}

/// Stands for `jiff::Timestamp` in a JSON Schema, since schemars does not know that type.
pub struct TimeSchema;

/// The time from `earlier` to `later`, or zero if the clock went backwards.
pub fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    Duration::try_from(later.duration_since(earlier)).unwrap_or_default()
}

/// Seconds to the millisecond, as results show them.
pub fn rounded_seconds(duration: Duration) -> f64 {
    duration.as_millis() as f64 / 1000.0
}

pub fn epoch_seconds(time: Timestamp) -> f64 {
    time.as_millisecond() as f64 / 1000.0
}

fn unit_seconds(unit: &str) -> Option<f64> {
    Some(match unit {
        "ms" => 0.001,
        "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3600.0,
        "d" | "day" | "days" => DAY,
        _ => return None,
    })
}

fn parse_seconds(text: &str) -> Option<f64> {
    if let Ok(seconds) = text.parse::<f64>() {
        return Some(seconds).filter(|seconds| !seconds.is_nan());
    }
    let mut rest = text;
    let mut total = None;
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|c: char| c.is_ascii_alphabetic())?);
        let (unit, after) = after.split_at(after.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(after.len()));
        let amount = number.trim().parse::<f64>().ok().filter(|amount| *amount >= 0.0)?;
        total = Some(total.unwrap_or(0.0) + amount * unit_seconds(unit)?);
        rest = after;
    }
    total
}

impl FromStr for Span {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let seconds = parse_seconds(&text.trim().to_ascii_lowercase());
        Self::from_seconds(
            seconds.ok_or_else(|| Error::new("is not a duration: use seconds, or 400ms, 4m30s, 2h, 1d"))?,
        )
    }
}

impl Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}s", self.0.as_secs_f64())
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
        .map_err(D::Error::custom)
    }
}

/// `time` on a clock that is ahead by `lead`.
pub fn shifted(time: Timestamp, lead: jiff::SignedDuration) -> Timestamp {
    time.checked_add(lead).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_spelling() {
        for (text, seconds) in
            [("90", 90.0), ("0.5", 0.5), ("400ms", 0.4), ("4m30s", 270.0), ("1D", DAY), (" 1h 30 min ", 5400.0)]
        {
            assert_eq!(text.parse::<Span>().unwrap().duration().as_secs_f64(), seconds, "{text}");
        }
    }

    #[test]
    fn refuses_what_is_no_positive_duration() {
        for text in ["", "0", "0s", "-5", "-5s", "5m-3s", "soon", "5x", "4m30", "nan", "inf", "1e19", "366d", "s"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }
}

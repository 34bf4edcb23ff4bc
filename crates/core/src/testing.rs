//! The simulated clock, the seed and the paths that all tests share.

use jiff::Timestamp;
use proptest::test_runner::{Config, RngSeed};

/// The time `millis` after the start of the simulated clock.
pub fn at(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(1_800_000_000_000 + millis).unwrap()
}

/// A Unix path as an absolute path of this system. Windows needs a drive before it.
pub fn absolute(path: &str) -> String {
    if cfg!(windows) { format!("C:{path}") } else { path.into() }
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

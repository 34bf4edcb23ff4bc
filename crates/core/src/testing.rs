//! The simulated clock and the seed that all tests share.

use jiff::Timestamp;
use proptest::test_runner::{Config, RngSeed};

/// The time `millis` after the start of the simulated clock.
pub fn at(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(1_800_000_000_000 + millis).unwrap()
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

//! The simulated clock and the seed that all tests share.

use jiff::Timestamp;
use proptest::test_runner::{Config, RngSeed};

/// `millis` after the tests' own beginning of time.
pub fn at(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(1_800_000_000_000 + millis).unwrap()
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

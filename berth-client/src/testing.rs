//! What the unit tests share.

use proptest::test_runner::{Config, RngSeed};

/// The settings of every property test: the same few hundred cases on each run.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

//! Tests of core's public API. They make no system call that Miri lacks.

mod accept_errors;
mod batch;
mod bulk;
mod chooser;
mod destructors;
mod executor;
mod pool;
mod queue;
mod rejection;
mod strategy;
mod task;
mod token;

use proptest::test_runner::{Config, RngSeed};

/// Makes a property test repeatable, and quick even under Miri.
fn seeded() -> Config {
    Config {
        cases: if cfg!(miri) { 3 } else { 128 },
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

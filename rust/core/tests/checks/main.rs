//! The core against the spec's vectors, other libraries and plain models. One binary links once.

#![allow(clippy::unwrap_used, clippy::panic)]

mod avro;
mod layout;
mod manifests;
mod pruning;
mod ranges;
mod runtime;
mod transforms;
mod values;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

//! Tests of the core against the spec's examples, other libraries and simple models.
//!
//! Each file is named after the module that it tests, and `layout` checks the modules' order. They
//! form one binary, so that the core is linked only once. The other modules need whole tables, and
//! are tested from Python.

#![allow(clippy::unwrap_used, clippy::panic)]

mod avro;
mod error;
mod filter;
mod layout;
mod manifest;
mod runtime;
mod storage;
mod transform;
mod types;
mod write;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

//! Runs the target that `FUZZ_TARGET` names under libFuzzer, after writing its seeds to the
//! folder `FUZZ_CORPUS`.

#![no_main]

use std::sync::LazyLock;

use floeberg_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("FUZZ_TARGET names no target")
});

libfuzzer_sys::fuzz_target!(
    init: {
        let folder = std::env::var("FUZZ_CORPUS").expect("FUZZ_CORPUS is not set");
        for (number, seed) in (TARGET.seeds)().iter().enumerate() {
            std::fs::write(format!("{folder}/seed-{number}"), seed).expect("cannot write a seed");
        }
    },
    |data: &[u8]| {
        (TARGET.run)(data);
    }
);

//! Runs the fuzz targets on their seeds, and on truncated and corrupted copies of them.

use floeberg_fuzz::TARGETS;

#[test]
fn seeds_are_accepted() {
    for target in TARGETS {
        for (number, seed) in (target.seeds)().iter().enumerate() {
            assert!((target.run)(seed), "{} seed {number}", target.name);
        }
    }
}

#[test]
fn damaged_seeds_are_mostly_refused_and_never_panic() {
    for target in TARGETS {
        let mut refused = 0;
        for seed in (target.seeds)() {
            for at in seed.len().saturating_sub(300)..seed.len() {
                refused += usize::from(!(target.run)(&seed[..at]));
                for byte in [0, 1, 0x7f, 0xff] {
                    refused += usize::from(!(target.run)(
                        &[&seed[..at], &[byte], &seed[at + 1..]].concat(),
                    ));
                }
            }
        }
        assert!(refused > 100, "{} refused only {refused}", target.name);
    }
}

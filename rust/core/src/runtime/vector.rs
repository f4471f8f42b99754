//! Uses the vector instructions that this CPU has, in a build that runs on any.

/// Runs `work`, compiled once more for AVX2 if that is there. Only what is inlined into it gains,
/// so mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") {
        #[target_feature(enable = "avx2,bmi2")]
        fn widened<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `widened` needs only that the CPU has these two features, as was just checked.
        #[allow(unsafe_code)]
        return unsafe { widened(work) };
    }
    work()
}

//! Uses the vector instructions of the present CPU, in a build that runs on any CPU.

/// Runs `work`, in a copy that is compiled for AVX2 and BMI2 if the CPU has them. Only inlined code
/// benefits, so mark the closure `#[inline(always)]`.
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

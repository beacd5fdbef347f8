//! Lets a kernel compile a plain loop a second time for AVX2, and picks the version by the CPU.
//! Rust neither reorders nor fuses floating-point operations, so both give the same bits.
#![allow(unsafe_code)]

/// Proof that the CPU has AVX2.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
pub(crate) struct Avx2(());

#[cfg(target_arch = "x86_64")]
impl Avx2 {
    pub fn detect() -> Option<Self> {
        is_x86_feature_detected!("avx2").then_some(Self(()))
    }
}

/// `work`, and all that it calls in its loop, must be `#[inline(always)]` to gain.
#[inline(always)]
pub(crate) fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if Avx2::detect().is_some() {
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the CPU has AVX2.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// Clamps to 0..=255 and rounds to the nearest, in a form that vectorises, as `as u8` does not.
#[inline(always)]
pub(crate) fn nearest_byte(value: f32) -> u8 {
    let value = if value > 0.0 { value } else { 0.0 };
    ((if value < 255.0 { value } else { 255.0 }) + 8_388_608.0).to_bits() as u8
}

/// Clamps to 0..=255 and truncates.
#[inline(always)]
pub(crate) fn floor_byte(value: f32) -> u8 {
    nearest_byte(value.floor())
}

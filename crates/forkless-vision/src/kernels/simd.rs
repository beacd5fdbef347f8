//! Lets a kernel compile a plain loop a second time for AVX2, and picks the version by the CPU.
//! Rust neither reorders nor fuses floating-point operations, so both give the same bits.
#![allow(unsafe_code)]

/// Proof that the CPU has AVX2, or on Arm NEON.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[derive(Clone, Copy)]
pub(crate) struct Simd(());

#[cfg(target_arch = "x86_64")]
impl Simd {
    pub fn detect() -> Option<Self> {
        is_x86_feature_detected!("avx2").then_some(Self(()))
    }
}

#[cfg(target_arch = "aarch64")]
impl Simd {
    pub fn detect() -> Option<Self> {
        std::arch::is_aarch64_feature_detected!("neon").then_some(Self(()))
    }
}

/// Fills `to` with a row's RGB pixels, the last one first.
pub(crate) fn mirror_rgb(padded_row: &[u8], to: &mut [u8]) {
    let width = to.len() / 3;
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: the CPU has the feature.
    let done = Simd::detect().map_or(0, |_| unsafe { mirror_in_fives(padded_row, to) });
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let done = 0;
    let rest = padded_row.as_chunks::<3>().0[..width - done].iter().rev();
    to.as_chunks_mut().0[done..].iter_mut().zip(rest).for_each(|(to, from)| *to = *from);
}

/// Returns how many pixels it has written.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
#[cfg_attr(target_arch = "aarch64", target_feature(enable = "neon"))]
fn mirror_in_fives(padded_row: &[u8], to: &mut [u8]) -> usize {
    #[cfg(target_arch = "aarch64")]
    use std::arch::aarch64::vqtbl1q_u8 as shuffle;
    #[cfg(target_arch = "x86_64")]
    use std::arch::x86_64::_mm_shuffle_epi8 as shuffle;
    let order = bytemuck::cast([12u8, 13, 14, 9, 10, 11, 6, 7, 8, 3, 4, 5, 0, 1, 2, 15]);
    let (len, mut at) = (to.len(), 0);
    while let Some(target) = to[at..].first_chunk_mut::<16>() {
        let five: [u8; 16] = *padded_row[len - at - 15..].first_chunk().expect("rows are padded");
        *target = bytemuck::cast(shuffle(bytemuck::cast(five), order));
        at += 15;
    }
    at / 3
}

/// `work`, and all that it calls in its loop, must be `#[inline(always)]` to gain. On Arm, every loop
/// is compiled for NEON anyway.
#[inline(always)]
pub(crate) fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if Simd::detect().is_some() {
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

#[cfg(test)]
mod tests {
    #[test]
    fn rows_of_every_width_are_mirrored() {
        let padded_row: Vec<u8> = (0..=255).collect();
        for width in 0..70 {
            let mut mirrored = vec![0; 3 * width];
            super::mirror_rgb(&padded_row, &mut mirrored);
            assert!(mirrored.chunks(3).eq(padded_row[..3 * width].rchunks(3)));
        }
    }
}

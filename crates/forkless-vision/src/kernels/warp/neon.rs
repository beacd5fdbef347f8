//! Weighs the source pixels (taps) of one warped pixel with Arm's NEON. It adds in the same order as
//! the portable code in `warp`, and fuses no multiplication, so it gives the same result.
#![allow(unsafe_code)]

use std::arch::aarch64::*;

use bytemuck::cast;

use super::{CUBIC, LINEAR, SLACK};
use crate::kernels::simd::Simd;

impl Simd {
    #[inline(always)]
    pub(super) fn weigh<const N: usize, const T: usize>(
        self,
        rows: [[u8; 16]; T],
        x: f32,
        y: f32,
    ) -> [u8; 4] {
        // SAFETY: `self` shows that the CPU has NEON, and nothing here touches memory.
        unsafe {
            let terms: &[[f32; 4]] = if T == 4 { &CUBIC } else { &LINEAR };
            let [across, down]: [[f32; 4]; 2] = [x, y].map(|fraction| {
                let step = |sum, &term| vaddq_f32(vmulq_n_f32(sum, fraction), cast(term));
                cast(terms[1..].iter().fold(cast(terms[0]), step))
            });
            // Of the even taps and of the odd ones, with a channel in each lane.
            let mut totals = [vdupq_n_f32(0.0); 2];
            for (tap, &across) in across[..T].iter().enumerate() {
                let spread = cast([0, 1, 2, 3].map(|lane| 0x8080_8000 | (tap * N + lane) as u32));
                let mut sums = vdupq_n_f32(0.0);
                for (row, down) in rows.into_iter().zip(down) {
                    let values = vcvtq_f32_u32(cast(vqtbl1q_u8(cast(row), spread)));
                    sums = vaddq_f32(sums, vmulq_n_f32(values, down));
                }
                totals[tap % 2] = vaddq_f32(totals[tap % 2], vmulq_n_f32(sums, across));
            }
            let total = vaddq_f32(vaddq_f32(totals[0], totals[1]), vdupq_n_f32(SLACK));
            let words = vqmovn_u32(vcvtq_u32_f32(total));
            cast::<_, [[u8; 4]; 2]>(vqmovn_u16(vcombine_u16(words, words)))[0]
        }
    }
}

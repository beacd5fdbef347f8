//! Weighs the source pixels (taps) of one warped pixel with AVX2. It adds in the same order as the
//! portable code in `warp`, and so gives the same result.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{CUBIC, LINEAR, SLACK};
use crate::kernels::simd::Simd;

/// Spreads two neighbouring pixels over the halves of a register, a channel in each lane.
const fn spread(first_tap: usize, channels: usize) -> [u32; 8] {
    let (mut lanes, mut lane) = ([0; 8], 0);
    while lane < 8 {
        lanes[lane] = 0x8080_8000 | ((first_tap + lane / 4) * channels + lane % 4) as u32;
        lane += 1;
    }
    lanes
}

impl Simd {
    #[inline(always)]
    pub(super) fn weigh<const N: usize, const T: usize>(
        self,
        rows: [[u8; 16]; T],
        x: f32,
        y: f32,
    ) -> [u8; 4] {
        // SAFETY: `self` shows that the CPU has AVX2, and nothing here touches memory.
        unsafe {
            let fractions = _mm256_set_m128(_mm_set1_ps(y), _mm_set1_ps(x));
            let terms: &[[f32; 4]] = if T == 4 { &CUBIC } else { &LINEAR };
            let mut weights: __m256 = cast([terms[0]; 2]);
            for &term in &terms[1..] {
                weights = _mm256_add_ps(_mm256_mul_ps(weights, fractions), cast([term; 2]));
            }
            let mut total = _mm256_setzero_ps();
            for pair in 0..T / 2 {
                let spread: __m256i =
                    cast(if pair == 0 { const { spread(0, N) } } else { const { spread(2, N) } });
                let mut sums = _mm256_setzero_ps();
                for (tap, &row) in rows.iter().enumerate() {
                    let values =
                        _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(cast(row)), spread);
                    let down = _mm256_permutevar8x32_ps(weights, _mm256_set1_epi32(4 + tap as i32));
                    let weighed = _mm256_mul_ps(down, _mm256_cvtepi32_ps(values));
                    sums = if tap == 0 { weighed } else { _mm256_add_ps(sums, weighed) };
                }
                let across = _mm256_permutevar8x32_ps(
                    weights,
                    cast([[2 * pair as u32; 4], [2 * pair as u32 + 1; 4]]),
                );
                let weighed = _mm256_mul_ps(across, sums);
                total = if pair == 0 { weighed } else { _mm256_add_ps(total, weighed) };
            }
            let total =
                _mm_add_ps(_mm256_castps256_ps128(total), _mm256_extractf128_ps::<1>(total));
            let whole = _mm_cvttps_epi32(_mm_add_ps(total, _mm_set1_ps(SLACK)));
            let words = _mm_packs_epi32(whole, whole);
            _mm_cvtsi128_si32(_mm_packus_epi16(words, words)).to_le_bytes()
        }
    }
}

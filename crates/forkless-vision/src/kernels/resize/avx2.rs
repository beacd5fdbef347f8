//! The resize loops for AVX2. `resize` calls them where the CPU has it.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::{
    HALF, PRECISION_BITS,
    weights::{Pair, Taps},
};
use crate::kernels::{
    rows::{Rows, RowsMut},
    simd::Simd,
};

impl Simd {
    /// For three channels.
    pub(super) fn rows(self, from: Rows<'_>, taps: &Taps, to: RowsMut<'_>) {
        assert_eq!((from.channels, to.channels), (3, 3));
        // SAFETY: `self` proves the feature.
        unsafe {
            match taps.tables_for(from.size.width).2 {
                1 => rows::<1>(from, taps, to),
                2 => rows::<2>(from, taps, to),
                3 => rows::<3>(from, taps, to),
                4 => rows::<4>(from, taps, to),
                _ => rows::<0>(from, taps, to),
            }
        }
    }

    pub(super) fn columns(self, from: Rows<'_>, taps: &Taps, to: RowsMut<'_>) {
        // SAFETY: `self` proves the feature.
        unsafe {
            match taps.pairs_each() {
                1 => columns::<1>(from, taps, to),
                2 => columns::<2>(from, taps, to),
                _ => columns::<0>(from, taps, to),
            }
        }
    }
}

/// Eight running sums, kept as the parts that the weights' high and low halves contribute.
#[derive(Clone, Copy)]
struct Sums {
    high: __m256i,
    low: __m256i,
}

impl Sums {
    #[inline]
    #[target_feature(enable = "avx2")]
    fn new() -> Self {
        Self { high: _mm256_setzero_si256(), low: _mm256_set1_epi32(HALF) }
    }

    /// `values` holds eight pairs of neighbouring 16-bit values.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn add(&mut self, values: __m256i, pair: &Pair) {
        let weigh =
            |half: [i16; 2]| _mm256_madd_epi16(values, _mm256_set1_epi32(bytemuck::cast(half)));
        self.high = _mm256_add_epi32(self.high, weigh(pair.high));
        self.low = _mm256_add_epi32(self.low, weigh(pair.low));
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn to_bytes([a, b, c, d]: [Self; 4]) -> __m256i {
        let total = |sums: Self| {
            let sum = _mm256_add_epi32(_mm256_slli_epi32::<8>(sums.high), sums.low);
            _mm256_srai_epi32::<{ PRECISION_BITS as i32 }>(sum)
        };
        _mm256_packus_epi16(
            _mm256_packs_epi32(total(a), total(b)),
            _mm256_packs_epi32(total(c), total(d)),
        )
    }
}

/// Two rows at a time, one in each half of the registers. `PAIRS` is the kernels' length, or 0 if
/// it is only known at run time.
#[target_feature(enable = "avx2")]
fn rows<const PAIRS: usize>(from: Rows<'_>, taps: &Taps, to: RowsMut<'_>) {
    let (starts, pairs, pairs_each) = taps.tables_for(from.size.width);
    let pairs_each = if PAIRS == 0 { pairs_each } else { PAIRS };
    let both = |lane| _mm256_broadcastsi128_si256(lane);
    let first_two = both(_mm_setr_epi8(0, -1, 3, -1, 1, -1, 4, -1, 2, -1, 5, -1, -1, -1, -1, -1));
    let next_two = both(_mm_setr_epi8(6, -1, 9, -1, 7, -1, 10, -1, 8, -1, 11, -1, -1, -1, -1, -1));
    let drop_fourth = both(_mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1));

    let mut targets = to.padded_rows().enumerate();
    while let Some((y, upper)) = targets.next() {
        let lower = targets.next().map(|(_, row)| row);
        let sources = [from.padded_row(y), from.padded_row(y + usize::from(lower.is_some()))];
        assert!(starts.len() * 3 + 4 <= upper.len());
        let upper = upper.as_mut_ptr();
        let lower = lower.map_or(upper, <[u8]>::as_mut_ptr);

        let groups = starts.as_chunks::<4>().0.iter().zip(pairs.chunks_exact(4 * pairs_each));
        for (group, (starts, pairs)) in groups.enumerate() {
            let mut pixels = [Sums::new(); 4];
            for (pixel, sums) in pixels.iter_mut().enumerate() {
                let kernel = &pairs[pixel * pairs_each..][..pairs_each];
                for at in (0..pairs_each).step_by(2) {
                    let offset = (starts[pixel] + 2 * at) * 3;
                    // SAFETY: `tables_for` checked that a pair's first pixel is inside the row, and
                    // a padded row has more than 16 bytes after any of its pixels.
                    let four = unsafe {
                        _mm256_loadu2_m128i(
                            sources[1].as_ptr().add(offset).cast(),
                            sources[0].as_ptr().add(offset).cast(),
                        )
                    };
                    sums.add(_mm256_shuffle_epi8(four, first_two), &kernel[at]);
                    if at + 1 < pairs_each {
                        sums.add(_mm256_shuffle_epi8(four, next_two), &kernel[at + 1]);
                    }
                }
            }
            let bytes = _mm256_shuffle_epi8(Sums::to_bytes(pixels), drop_fourth);
            // SAFETY: both rows are as long as `upper`, which has room for every group and 4 more.
            unsafe {
                _mm256_storeu2_m128i(
                    lower.add(group * 12).cast(),
                    upper.add(group * 12).cast(),
                    bytes,
                )
            };
        }
    }
}

/// `PAIRS` is as for `rows`.
#[target_feature(enable = "avx2")]
fn columns<const PAIRS: usize>(from: Rows<'_>, taps: &Taps, to: RowsMut<'_>) {
    let (blocks, last) = ((from.size.width * from.channels).div_ceil(32), from.size.height - 1);
    let zero = _mm256_setzero_si256();
    let mut sources = vec![(&[][..], &[][..]); taps.pairs_each()];
    let sources = &mut sources[..if PAIRS == 0 { taps.pairs_each() } else { PAIRS }];
    for (row, (start, pairs)) in to.padded_rows().zip(taps.kernels()) {
        let source = |y: usize| &from.padded_row(y.min(last)).as_chunks::<32>().0[..blocks];
        // A copy of a known length stays in registers.
        let known: [Pair; PAIRS] = std::array::from_fn(|at| pairs[at]);
        let pairs = if PAIRS == 0 { pairs } else { &known[..] };
        for (at, both) in sources.iter_mut().enumerate() {
            *both = (source(start + 2 * at), source(start + 2 * at + 1));
        }
        for (at, block) in row.as_chunks_mut::<32>().0[..blocks].iter_mut().enumerate() {
            let mut sums = [Sums::new(); 4];
            for ((upper, lower), pair) in sources.iter().zip(pairs) {
                let (upper, lower): (__m256i, __m256i) =
                    (bytemuck::cast(upper[at]), bytemuck::cast(lower[at]));
                let (left, right) =
                    (_mm256_unpacklo_epi8(upper, lower), _mm256_unpackhi_epi8(upper, lower));
                sums[0].add(_mm256_unpacklo_epi8(left, zero), pair);
                sums[1].add(_mm256_unpackhi_epi8(left, zero), pair);
                sums[2].add(_mm256_unpacklo_epi8(right, zero), pair);
                sums[3].add(_mm256_unpackhi_epi8(right, zero), pair);
            }
            *block = bytemuck::cast(Sums::to_bytes(sums));
        }
    }
}

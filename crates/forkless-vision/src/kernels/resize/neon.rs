//! The resize loops for Arm's NEON. They add the same whole numbers as the portable ones.
#![allow(unsafe_code)]

use std::arch::aarch64::*;

use bytemuck::cast;

use super::{HALF, PRECISION_BITS, weights::Taps};
use crate::kernels::{
    rows::{Rows, RowsMut},
    simd::Simd,
};

impl Simd {
    /// For three channels.
    pub(super) fn rows(self, from: Rows<'_>, taps: &Taps, to: RowsMut<'_>) {
        assert_eq!((from.channels, to.channels), (3, 3));
        // SAFETY: `self` proves the feature.
        unsafe { rows(from, taps, to) }
    }

    pub(super) fn columns(self, from: Rows<'_>, taps: &Taps, to: RowsMut<'_>) {
        // SAFETY: `self` proves the feature.
        unsafe { columns(from, taps, to) }
    }
}

#[inline]
#[target_feature(enable = "neon")]
fn add(sums: int32x4_t, values: uint16x4_t, weight: i32) -> int32x4_t {
    vmlaq_n_s32(sums, vreinterpretq_s32_u32(vmovl_u16(values)), weight)
}

#[inline]
#[target_feature(enable = "neon")]
fn to_bytes(first: int32x4_t, second: int32x4_t) -> [u8; 8] {
    let narrow = |sums| vqmovun_s32(vshrq_n_s32::<{ PRECISION_BITS as i32 }>(sums));
    cast(vqmovn_u16(vcombine_u16(narrow(first), narrow(second))))
}

/// A channel in each lane. The fourth is written too, and the next pixel or the padding takes it.
#[target_feature(enable = "neon")]
fn rows(from: Rows<'_>, taps: &Taps, to: RowsMut<'_>) {
    let width = to.size.width;
    for (y, row) in to.padded_rows().enumerate() {
        let source = from.padded_row(y);
        for (x, (start, pairs)) in taps.kernels().take(width).enumerate() {
            let mut sums = vdupq_n_s32(HALF);
            for (at, pair) in pairs.iter().enumerate() {
                let both = source[3 * start + 6 * at..].first_chunk::<8>();
                let both = vmovl_u8(cast(*both.expect("rows are padded")));
                let [first, second] = pair.weights();
                sums = add(sums, vget_low_u16(both), first);
                sums = add(sums, vget_low_u16(vextq_u16::<3>(both, both)), second);
            }
            row[3 * x..][..4].copy_from_slice(&to_bytes(sums, sums)[..4]);
        }
    }
}

#[target_feature(enable = "neon")]
fn columns(from: Rows<'_>, taps: &Taps, to: RowsMut<'_>) {
    let (blocks, last) = ((from.size.width * from.channels).div_ceil(16), from.size.height - 1);
    for (row, (start, pairs)) in to.padded_rows().zip(taps.kernels()) {
        for (at, block) in row.as_chunks_mut::<16>().0[..blocks].iter_mut().enumerate() {
            let mut sums = [vdupq_n_s32(HALF); 4];
            for (y, weight) in (start..).zip(pairs.iter().flat_map(|pair| pair.weights())) {
                let values: uint8x16_t = cast(from.sixteen(y.min(last), 16 * at));
                let quarters: [uint16x4_t; 4] =
                    cast([vmovl_u8(vget_low_u8(values)), vmovl_high_u8(values)]);
                for (sums, values) in sums.iter_mut().zip(quarters) {
                    *sums = add(*sums, values, weight);
                }
            }
            *block = cast([to_bytes(sums[0], sums[1]), to_bytes(sums[2], sums[3])]);
        }
    }
}

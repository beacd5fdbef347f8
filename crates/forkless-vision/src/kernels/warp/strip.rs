//! The fast path of a bilinear warp, for several neighbouring pixels at once. Their source pixels
//! (taps) are collected one by one, and then weighed side by side. The result equals that of
//! weighing each pixel alone.

use super::{SLACK, fraction};
use crate::kernels::rows::Rows;

pub(super) const STRIP: usize = 16;

/// The pixels from `start` on, with the first channel in the lowest byte, unless one has a tap
/// outside. Positions are in fixed point, counted from the centre of the first pixel of `from`.
#[inline(always)]
pub(super) fn bilinear<const N: usize>(
    from: Rows<'_>,
    start: (i64, i64),
    step: (i64, i64),
) -> Option<[u32; STRIP]> {
    let is_inside = |start: i64, step: i64, len: usize| {
        let end = start.saturating_add(step.saturating_mul(STRIP as i64 - 1));
        [start, end].iter().all(|at| (0..len as i64 - 1).contains(&(at >> 32)))
    };
    if !is_inside(start.0, step.0, from.size.width) || !is_inside(start.1, step.1, from.size.height)
    {
        return None;
    }

    let (mut upper, mut lower, (mut x, mut y)) = ([0; STRIP], [0; STRIP], start);
    for at in 0..STRIP {
        [upper[at], lower[at]] = from.eight_and_below((y >> 32) as usize, (x >> 32) as usize * N);
        (x, y) = (x + step.0, y + step.1);
    }
    // With nothing wider than 32 bits in it, the next loop fills whole registers.
    let tap = |row: &[u64; STRIP], at: usize| row.map(|pair| (pair >> (8 * N * at)) as u32);
    let (left, right) = ([tap(&upper, 0), tap(&lower, 0)], [tap(&upper, 1), tap(&lower, 1)]);

    let (mut pixels, mut x, mut y) = ([0; STRIP], start.0 as u32, start.1 as u32);
    for (at, pixel) in pixels.iter_mut().enumerate() {
        let (across, down) = (fraction(x), fraction(y));
        for channel in 0..N {
            let value = |taps: &[u32; STRIP]| (taps[at] >> (8 * channel) & 255) as i32 as f32;
            let column =
                |[upper, lower]: &[_; 2]| (1.0 - down) * value(upper) + down * value(lower);
            let sum = (1.0 - across) * column(&left) + across * column(&right);
            // Between bytes, it needs no clamping. Adding 2^23 leaves it in the lowest bits.
            *pixel |= (((sum + SLACK).floor() + 8_388_608.0).to_bits() & 255) << (8 * channel);
        }
        (x, y) = (x.wrapping_add(step.0 as u32), y.wrapping_add(step.1 as u32));
    }
    Some(pixels)
}

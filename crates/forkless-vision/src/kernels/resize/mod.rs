//! Resizes with Pillow's weights and integer arithmetic, and therefore with Pillow's exact result.
//! `execute` calls it once for each axis.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "aarch64")]
mod neon;
mod weights;

use weights::Taps;
pub(crate) use weights::{PRECISION_BITS, Resampling};

use super::rows::{Rows, RowsMut};
use crate::Size;

const HALF: i32 = 1 << (PRECISION_BITS - 1);

/// Each pass rounds to 8 bits, so their order shows in the result. This is Pillow 13's choice.
pub(crate) fn vertical_first(input: Size, output: Size) -> bool {
    let lost = |from: usize, to: usize| from as isize - to as isize;
    lost(input.height, output.height) > (2 * lost(input.width, output.width)).max(0)
}

/// Changes the length of every row.
pub(crate) fn rows(from: Rows<'_>, taps: &Taps, to: RowsMut<'_>) {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    if let Some(cpu) = super::simd::Simd::detect().filter(|_| from.channels == 3) {
        return cpu.rows(from, taps, to);
    }
    if from.channels == 3 {
        portable_rows::<3>(from, taps, to)
    } else {
        portable_rows::<1>(from, taps, to)
    }
}

/// Changes the length of every column.
pub(crate) fn columns(from: Rows<'_>, taps: &Taps, to: RowsMut<'_>) {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    if let Some(cpu) = super::simd::Simd::detect() {
        return cpu.columns(from, taps, to);
    }
    portable_columns(from, taps, to);
}

fn to_byte(sum: i32) -> u8 {
    (sum >> PRECISION_BITS).clamp(0, 255) as u8
}

fn portable_rows<const N: usize>(from: Rows<'_>, taps: &Taps, to: RowsMut<'_>) {
    for (y, row) in to.rows().enumerate() {
        let source = from.padded_row(y).as_chunks::<N>().0;
        for (pixel, (start, pairs)) in row.as_chunks_mut::<N>().0.iter_mut().zip(taps.kernels()) {
            let mut sums = [HALF; N];
            for ([first, second], pair) in source[start..].as_chunks::<2>().0.iter().zip(pairs) {
                let [a, b] = pair.weights();
                for channel in 0..N {
                    sums[channel] += a * i32::from(first[channel]) + b * i32::from(second[channel]);
                }
            }
            *pixel = sums.map(to_byte);
        }
    }
}

/// Written in blocks that the compiler vectorises.
fn portable_columns(from: Rows<'_>, taps: &Taps, to: RowsMut<'_>) {
    const BLOCK: usize = 32;
    let (blocks, last) = ((from.size.width * from.channels).div_ceil(BLOCK), from.size.height - 1);
    for (row, (start, pairs)) in to.padded_rows().zip(taps.kernels()) {
        for (at, block) in row.as_chunks_mut::<BLOCK>().0[..blocks].iter_mut().enumerate() {
            let mut sums = [HALF; BLOCK];
            for (y, weight) in (start..).zip(pairs.iter().flat_map(|pair| pair.weights())) {
                let source = &from.padded_row(y.min(last)).as_chunks::<BLOCK>().0[at];
                sums.iter_mut()
                    .zip(source)
                    .for_each(|(sum, &value)| *sum += weight * i32::from(value));
            }
            *block = sums.map(to_byte);
        }
    }
}

#[cfg(test)]
mod tests {
    use forkless_core::Rng;

    use super::*;
    use crate::{Interpolation, kernels::rows::buffer_len};

    /// The other tests run whichever kernels this CPU gets. This one ties the portable ones to them.
    #[test]
    fn portable_kernels_equal_the_selected_ones() {
        let mut rng = Rng::new(0);
        for _ in 0..300 {
            let [height, width, len] = [0; 3].map(|_| 1 + rng.below(70) as usize);
            let size = Size::new(height, width);
            let source: Vec<u8> = (0..buffer_len(size, 3)).map(|_| rng.next_u64() as u8).collect();
            let from = Rows::new(&source, size, 3);
            let run = |kernel: fn(Rows<'_>, &Taps, RowsMut<'_>), along: usize, size: Size| {
                let taps = Resampling::new(along, len, Interpolation::Lanczos, 0..len).taps();
                let mut output = vec![0; buffer_len(size, 3)];
                kernel(from, &taps, RowsMut::new(&mut output, size, 3));
                (0..size.height)
                    .flat_map(|y| Rows::new(&output, size, 3).row(y).to_vec())
                    .collect::<Vec<_>>()
            };
            let (wide, tall) = (Size::new(height, len), Size::new(len, width));
            assert_eq!(run(rows, width, wide), run(portable_rows::<3>, width, wide));
            assert_eq!(run(columns, height, tall), run(portable_columns, height, tall));
        }
    }
}

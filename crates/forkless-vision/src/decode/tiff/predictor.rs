//! Undoes the differences that a TIFF takes between neighbouring pixels before it compresses them.

use crate::{
    ImageError,
    decode::element::{Element, Number},
};

#[derive(Clone, Copy)]
pub(super) enum Predictor {
    None,
    /// Each sample is the difference from that of the pixel before.
    Horizontal,
    /// A row has the highest byte of every float, then the next of each, and so on, all as differences.
    Float,
}

impl Predictor {
    pub fn new(code: u64, element: Element) -> Result<Self, ImageError> {
        match (code, element.bits) {
            (1, _) => Ok(Self::None),
            (2, 8..) => Ok(Self::Horizontal),
            (3, _) if element.number == Number::Float => Ok(Self::Float),
            (_, bits) => Err(super::unsupported(format!("predictor {code} with {bits} bits"))),
        }
    }

    /// Also puts the samples in this machine's byte order. A pixel has `samples` of them.
    pub fn undo(self, row: &mut [u8], element: Element, samples: usize) {
        let width = element.bits.div_ceil(8);
        let is_foreign = element.is_big_endian != cfg!(target_endian = "big");
        if is_foreign && width > 1 && !matches!(self, Self::Float) {
            row.chunks_exact_mut(width).for_each(<[u8]>::reverse);
        }
        match self {
            Self::None => {}
            Self::Horizontal => add_up(row, width, samples),
            Self::Float => {
                add_up(row, 1, samples);
                let by_significance = row.to_vec();
                for (rank, bytes) in by_significance.chunks_exact(row.len() / width).enumerate() {
                    let at = if cfg!(target_endian = "big") { rank } else { width - 1 - rank };
                    row.chunks_exact_mut(width).zip(bytes).for_each(|(to, from)| to[at] = *from);
                }
            }
        }
    }
}

/// Adds to each number of `width` bytes the one that is `distance` numbers before it.
fn add_up(row: &mut [u8], width: usize, distance: usize) {
    macro_rules! with_type {
        ($type:ty) => {{
            let numbers = row.as_chunks_mut().0;
            for at in distance..numbers.len() {
                let before = <$type>::from_ne_bytes(numbers[at - distance]);
                numbers[at] =
                    <$type>::from_ne_bytes(numbers[at]).wrapping_add(before).to_ne_bytes();
            }
        }};
    }
    match (width, distance) {
        (1, 1) => add_up_pixels::<1>(row),
        (1, 3) => add_up_pixels::<3>(row),
        (1, 4) => add_up_pixels::<4>(row),
        (1, _) => with_type!(u8),
        (2, _) => with_type!(u16),
        (4, _) => with_type!(u32),
        _ => with_type!(u64),
    }
}

/// The same for the usual pixels, whose sums then stay in registers.
fn add_up_pixels<const BYTES: usize>(row: &mut [u8]) {
    let mut sums = [0u8; BYTES];
    for pixel in row.as_chunks_mut::<BYTES>().0 {
        sums = std::array::from_fn(|at| sums[at].wrapping_add(pixel[at]));
        *pixel = sums;
    }
}

//! The trait for a user's own transform in Rust. The `forkless` crate runs one between two plans.

use forkless_core::{BoxError, Rng};

use crate::Size;

/// A transform of 8-bit pixels, written by you. Its buffers come from the budget.
///
/// It runs on the loader's threads and may be repeated, so it must take its randomness from `rng`.
///
/// ```
/// # use {forkless_core::{BoxError, Rng}, forkless_vision::transforms::*};
/// struct Darken;
///
/// impl CustomTransform for Darken {
///     fn apply(&self, input: Image<'_>, output: ImageMut<'_>, rng: &mut Rng) -> Result<(), BoxError> {
///         let step = rng.below(50) as u8;
///         output.pixels.iter_mut().zip(input.pixels).for_each(|(to, from)| *to = from.saturating_sub(step));
///         Ok(())
///     }
/// }
///
/// let either = RandomChoice::new([Transform::custom(Darken), RandomHorizontalFlip::default().into()]).count(1);
/// ```
pub trait CustomTransform: Send + Sync + 'static {
    /// The size that it makes of an image of size `input`. By default, the same.
    fn output_size(&self, input: Size) -> Size {
        input
    }

    /// Writes every pixel of `output`.
    fn apply(&self, input: Image<'_>, output: ImageMut<'_>, rng: &mut Rng) -> Result<(), BoxError>;
}

/// Rows from top to bottom, with no padding, and the channels of each pixel together.
#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    /// Its height and width.
    pub size: Size,
    /// 1 or 3.
    pub channels: usize,
    /// One byte for each channel of each pixel.
    pub pixels: &'a [u8],
}

/// An [`Image`] to be written.
#[derive(Debug)]
pub struct ImageMut<'a> {
    /// Its height and width.
    pub size: Size,
    /// Those of the input.
    pub channels: usize,
    /// They hold anything until they are written.
    pub pixels: &'a mut [u8],
}

//! A user's own transform.

use forkless_core::{BoxError, Rng};

use crate::Size;

/// A transform of 8-bit pixels, written by you. Its buffers come from the budget.
///
/// It runs on the loader's threads and may be repeated, so it must take its randomness from `rng`.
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
#[allow(missing_docs)]
pub struct Image<'a> {
    pub size: Size,
    pub channels: usize,
    pub pixels: &'a [u8],
}

/// An [`Image`] to be written.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct ImageMut<'a> {
    pub size: Size,
    pub channels: usize,
    pub pixels: &'a mut [u8],
}

//! Moves the masks of the things in an image, one for each, as a view moves the image.

use bytemuck::cast_slice_mut;

use super::{Geometry, Nearest, pixel_map::PixelMap};
use crate::{Memory, Size};

/// For each pixel of a view, the pixel of the source that it shows. It is worked out once for all masks.
pub struct MaskMap<'a> {
    places: &'a [usize],
}

impl<'a> MaskMap<'a> {
    /// What [`new`](Self::new) needs for a view of an image of size `source`.
    pub fn memory(view: &Geometry, source: Size) -> Memory {
        Memory {
            scratch: view.size(source).area().saturating_mul(size_of::<usize>()),
            heap: PixelMap::heap_bytes(&view.ops, source),
        }
    }

    /// `scratch` is aligned for a `usize`.
    pub fn new(view: &Geometry, source: Size, nearest: Nearest, scratch: &'a mut [u8]) -> Self {
        let pixel_map = PixelMap::new(&view.ops, source, true, nearest);
        let places: &mut [usize] =
            cast_slice_mut(&mut scratch[..Self::memory(view, source).scratch]);
        for (y, row) in places.chunks_mut(view.size(source).width).enumerate() {
            pixel_map.row(y, row);
            for place in row.iter_mut().filter(|place| **place < source.area()) {
                *place = *place % source.width * source.height + *place / source.width;
            }
        }
        Self { places }
    }

    /// Writes the view of a mask, row by row, with 0 outside the image. `columns` has the mask's columns
    /// one after another, as run lengths count them.
    pub fn apply(&self, columns: &[u8], output: &mut [u8]) {
        for (pixel, &place) in output.iter_mut().zip(self.places) {
            *pixel = columns.get(place).copied().unwrap_or(0);
        }
    }
}

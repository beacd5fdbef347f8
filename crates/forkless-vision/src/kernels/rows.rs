//! Rows of interleaved 8-bit pixels, which every kernel reads and writes. They are padded so that
//! SIMD code may run past their ends.

use crate::{Rect, Size};

/// Readable bytes that follow the last pixel of every row, in the row or after the last one.
pub(crate) const OVERRUN: usize = 32;

pub(crate) fn stride(width: usize, channels: usize) -> usize {
    (width * channels + OVERRUN).next_multiple_of(32)
}

pub(crate) fn buffer_len(size: Size, channels: usize) -> usize {
    stride(size.width, channels).saturating_mul(size.height).min(1 << 56).next_multiple_of(64)
}

#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    data: &'a [u8],
    stride: usize,
    pub size: Size,
    pub channels: usize,
}

impl<'a> Rows<'a> {
    pub fn new(data: &'a [u8], size: Size, channels: usize) -> Self {
        Self { data, stride: stride(size.width, channels), size, channels }
    }

    /// The `width` columns from `left` on.
    pub fn columns(self, left: usize, width: usize) -> Self {
        assert!(left + width <= self.size.width);
        Self {
            data: &self.data[left * self.channels..],
            size: Size::new(self.size.height, width),
            ..self
        }
    }

    pub fn part(self, rect: &Rect) -> Self {
        let data = &self.data[rect.rows.start * self.stride..];
        let rows = Self { data, size: Size::new(rect.rows.len(), self.size.width), ..self };
        rows.columns(rect.columns.start, rect.columns.len())
    }

    /// The bytes from `offset` on in a row, and past its end.
    #[inline(always)]
    pub fn sixteen(&self, y: usize, offset: usize) -> [u8; 16] {
        *self.data[y * self.stride + offset..].first_chunk().expect("rows are padded")
    }

    /// Eight such bytes, and those of the next row, with the first of each lowest.
    #[inline(always)]
    pub fn eight_and_below(&self, y: usize, offset: usize) -> [u64; 2] {
        let both = &self.data[y * self.stride + offset..][..self.stride + 8];
        let read = |bytes: Option<&[u8; 8]>| u64::from_le_bytes(*bytes.expect("rows are padded"));
        [read(both.first_chunk()), read(both.last_chunk())]
    }

    #[inline]
    pub fn row(&self, y: usize) -> &'a [u8] {
        &self.data[y * self.stride..][..self.size.width * self.channels]
    }

    /// A row and the [`OVERRUN`] bytes after it.
    pub fn padded_row(&self, y: usize) -> &'a [u8] {
        &self.data[y * self.stride..][..self.size.width * self.channels + OVERRUN]
    }
}

pub(crate) struct RowsMut<'a> {
    data: &'a mut [u8],
    pub size: Size,
    pub channels: usize,
}

impl<'a> RowsMut<'a> {
    pub fn new(data: &'a mut [u8], size: Size, channels: usize) -> Self {
        Self { data: &mut data[..stride(size.width, channels) * size.height], size, channels }
    }

    /// The `height` rows from `top` on.
    pub fn part(self, top: usize, height: usize) -> Self {
        let start = top * stride(self.size.width, self.channels);
        Self::new(&mut self.data[start..], Size::new(height, self.size.width), self.channels)
    }

    /// Each row with its padding, which may be overwritten.
    pub fn padded_rows(self) -> std::slice::ChunksExactMut<'a, u8> {
        self.data.chunks_exact_mut(stride(self.size.width, self.channels))
    }

    pub fn rows(self) -> impl Iterator<Item = &'a mut [u8]> {
        let len = self.size.width * self.channels;
        self.padded_rows().map(move |row| &mut row[..len])
    }
}

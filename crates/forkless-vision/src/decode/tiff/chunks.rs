//! Puts a TIFF's chunks, which are its strips or tiles, together into rows. It holds one row of chunks
//! at a time, and decodes only those that the window reaches.

use std::{borrow::Cow, ops::Range};

use super::{Compression, Tiff};
use crate::{
    ImageError, Memory, Rect, Size,
    decode::{page::part, raster::RowSink},
};

impl Tiff {
    fn planes(&self) -> usize {
        if self.is_planar { self.samples_per_pixel } else { 1 }
    }

    fn samples_in_a_plane(&self) -> usize {
        self.samples_per_pixel / self.planes()
    }

    /// The bytes of `width` pixels in one plane.
    fn row_len(&self, width: usize) -> usize {
        (width * self.samples_in_a_plane() * self.element.bits).div_ceil(8)
    }

    /// The bytes of one plane of a row of chunks.
    pub(super) fn plane_len(&self) -> usize {
        self.row_len(self.size.width) * self.chunk.height.min(self.size.height)
    }

    fn chunk_len(&self) -> usize {
        self.row_len(self.chunk.width) * self.chunk.height
    }

    /// How many chunks there are down and across.
    fn grid(&self) -> Size {
        let Self { size, chunk, .. } = self;
        Size::new(size.height.div_ceil(chunk.height), size.width.div_ceil(chunk.width))
    }

    pub(super) fn chunk_memory(&self, file_len: u64) -> Memory {
        // A strip is decoded in its place, and a tile beside the rows.
        let tile = if self.is_tiled { self.chunk_len() } else { 0 };
        let reversed = if self.is_lowest_bit_first { file_len } else { 0 };
        let for_predictor = self.row_len(self.chunk.width) as u64;
        let decoder = self.compression.heap(self.chunk, self.chunk_len() as u64, file_len);
        Memory {
            scratch: self.planes() * self.plane_len() + tile,
            heap: decoder + reversed + for_predictor,
        }
    }

    /// The rows that are stored for chunks in row `down` of the grid. Only the last strip is cut.
    fn stored_rows(&self, down: usize) -> usize {
        let left = self.size.height - down * self.chunk.height;
        if self.is_tiled { self.chunk.height } else { self.chunk.height.min(left) }
    }

    /// The bytes of chunk number `index`, as they are in the file.
    fn stored<'a>(&self, file: &'a [u8], index: usize) -> Result<&'a [u8], ImageError> {
        let start = self.offsets.get(file, index).ok_or(ImageError::Truncated)?;
        if start == 0 {
            return Err(super::unsupported("some of its strips or tiles were never written"));
        }
        let len = match self.byte_counts {
            Some(counts) if self.compression != Compression::None => {
                counts.get(file, index).ok_or(ImageError::Truncated)?
            }
            // Writers often miscount bytes that are not compressed.
            Some(_) | None => {
                let grid = self.grid();
                let rows = self.stored_rows(index / grid.width % grid.height);
                (rows * self.row_len(self.chunk.width)) as u64
            }
        };
        part(file, start, len)
    }

    /// Fills `rows` with chunk number `index`. Those that are `wanted` become samples in this
    /// machine's byte order, and the others may be anything.
    fn decode(
        &self,
        file: &[u8],
        index: usize,
        rows: &mut [u8],
        wanted: &Range<usize>,
    ) -> Result<(), ImageError> {
        let mut data = Cow::Borrowed(self.stored(file, index)?);
        if self.is_lowest_bit_first {
            data.to_mut().iter_mut().for_each(|byte| *byte = byte.reverse_bits());
        }
        let row_len = self.row_len(self.chunk.width);
        let len = if self.compression.can_stop_early() { wanted.end * row_len } else { rows.len() };
        self.compression.decompress(&data, self.chunk.width, row_len, &mut rows[..len])?;
        for row in rows[wanted.start * row_len..wanted.end * row_len].chunks_exact_mut(row_len) {
            self.predictor.undo(row, self.element, self.samples_in_a_plane());
        }
        Ok(())
    }

    pub(super) fn read_chunks(
        &self,
        file: &[u8],
        window: &Rect,
        scratch: &mut [u8],
        sink: RowSink<'_>,
    ) -> Result<(), ImageError> {
        let Self { chunk, .. } = *self;
        let grid = self.grid();
        let count = self.planes() * grid.area();
        if self.offsets.count < count as u64 {
            let problem = format!("it lists {} of its {count} strips or tiles", self.offsets.count);
            return Err(ImageError::damaged("TIFF", problem));
        }
        (0..count).try_for_each(|index| self.stored(file, index).map(drop))?;

        let (planes, tile) = scratch.split_at_mut(self.planes() * self.plane_len());
        let row_len = self.row_len(self.size.width);
        let tile_row_len = self.row_len(chunk.width);
        let Rect { rows, columns } = window;
        for down in rows.start / chunk.height..rows.end.div_ceil(chunk.height) {
            let top = down * chunk.height;
            let wanted = rows.start.saturating_sub(top)..chunk.height.min(rows.end - top);
            for (number, plane) in planes.chunks_exact_mut(self.plane_len()).enumerate() {
                let first = (number * grid.height + down) * grid.width;
                if !self.is_tiled {
                    self.decode(
                        file,
                        first,
                        &mut plane[..self.stored_rows(down) * row_len],
                        &wanted,
                    )?;
                    continue;
                }
                for across in columns.start / chunk.width..columns.end.div_ceil(chunk.width) {
                    self.decode(file, first + across, tile, &wanted)?;
                    let left = across * tile_row_len;
                    let len = tile_row_len.min(row_len - left);
                    for (to, from) in plane.chunks_mut(row_len).zip(tile.chunks(tile_row_len)) {
                        to[left..][..len].copy_from_slice(&from[..len]);
                    }
                }
            }
            wanted.for_each(|y| sink(top + y, &planes[y * row_len..]));
        }
        Ok(())
    }
}

//! Decodes JPEG with libjpeg-turbo, for `source`. Rows below the window are not decoded at all.
//! Blocks above and beside it are read only as far as the entropy code requires.

mod bits;
mod chunk;
mod huffman;
mod library;
mod markers;
mod tables;

use std::ops::Range;

pub(super) use chunk::decode_chunk;
pub(super) use markers::probe;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::samples::{Colour, STRIP_ROWS, Samples, WindowWriter};
use crate::{
    ImageError, Memory, Rect, Size,
    kernels::rows::{Rows, buffer_len, stride},
};
use library::Decoder;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Frame {
    /// As stored.
    size: Size,
    /// It is decoded at `1 / divisor` of that.
    divisor: usize,
    /// Each component's horizontal and vertical sampling factor.
    sampling: SmallVec<[[u8; 2]; 4]>,
    /// Progressive, or a scan for each component: the whole image is then held between scans.
    has_many_scans: bool,
    lossless: bool,
    first_scan_at: usize,
    /// Leave everything to libjpeg, as the reference executor does.
    pub libjpeg_only: bool,
}

impl Frame {
    /// Sets the divisor, and gives the size at which it is then decoded. `None` for a lossless file.
    pub fn reduce(&mut self, divisor: usize) -> Option<Size> {
        if self.lossless {
            return None;
        }
        self.divisor = divisor;
        Some(self.decoded_size())
    }

    fn decoded_size(&self) -> Size {
        self.size.divided_by(self.divisor)
    }

    pub fn memory(&self, window: &Rect) -> Memory {
        let size = self.size;
        let components = self.sampling.len();
        // libjpeg's tables, and for each component a row of blocks with its context and upsampling.
        let rows = size.width.next_multiple_of(64) * components * (14 * self.max_sampling(1) + 8);
        let samples =
            if self.lossless && self.has_many_scans { 2 * size.area() * components } else { 0 };
        Memory {
            scratch: self.strip_len(window) + self.coefficient_len(),
            heap: ((128 << 10) + rows + samples) as u64,
        }
    }

    fn max_sampling(&self, axis: usize) -> usize {
        self.sampling.iter().map(|factors| factors[axis].into()).max().unwrap_or(1)
    }

    fn mcu_width(&self) -> usize {
        8 / self.divisor * if self.sampling.len() == 1 { 1 } else { self.max_sampling(0) }
    }

    /// The columns to decode so that those of the window are the same as in a full decode.
    fn columns(&self, window: &Rect) -> Range<usize> {
        let width = self.decoded_size().width;
        if self.lossless {
            return 0..width;
        }
        let block = self.mcu_width();
        // Upsampling reads one chroma sample further, and takes another method for a very narrow
        // row. Smoothing of an unfinished progression reads two blocks further.
        let is_subsampled =
            self.sampling.iter().any(|factors| usize::from(factors[0]) < self.max_sampling(0));
        let margin = if self.has_many_scans {
            3 * block
        } else if is_subsampled {
            3 * self.max_sampling(0)
        } else {
            0
        };
        window.columns.start.saturating_sub(margin) / block * block
            ..width.min(window.columns.end + margin)
    }

    fn strip_len(&self, window: &Rect) -> usize {
        buffer_len(Size::new(STRIP_ROWS, self.columns(window).len()), self.sampling.len()) + 64
    }

    fn coefficient_len(&self) -> usize {
        if !self.has_many_scans || self.lossless {
            return 0;
        }
        let (across, down) = (
            self.size.width.div_ceil(8 * self.max_sampling(0)),
            self.size.height.div_ceil(8 * self.max_sampling(1)),
        );
        let component =
            |&[h, v]: &[u8; 2]| down * usize::from(v) * (across * usize::from(h) * 128 + 8) + 128;
        self.sampling.iter().map(component).sum()
    }
}

pub(super) fn decode(
    bytes: &[u8],
    frame: &Frame,
    scratch: &mut [u8],
    writer: &mut WindowWriter<'_>,
) -> Result<(), ImageError> {
    // In a file that is cut short, a window above the cut would still decode. Whether a file loads
    // must not depend on the crop, so look for the end marker first.
    // The search starts at the scan because a thumbnail before it has an end marker too.
    let scans = bytes.get(frame.first_scan_at..).unwrap_or_default();
    if !scans.ends_with(b"\xff\xd9") && memchr::memmem::find(scans, b"\xff\xd9").is_none() {
        return Err(ImageError::Truncated);
    }
    let window = writer.window.clone();
    let components = frame.sampling.len();
    let (strip, coefficients) = scratch.split_at_mut(frame.strip_len(&window));
    // libjpeg-turbo writes aligned rows past the cache, and the resize would then wait for memory.
    let unaligned = strip.as_ptr().align_offset(16) + 8;
    let strip = &mut strip[unaligned..];
    let columns = frame.columns(&window);
    let mut samples = Samples::bytes(components);
    if components == 4 {
        samples.colour = Colour::InvertedCmyk;
    }

    let mut next_row = window.rows.start;
    let mut read_rows = |decoder: &mut Decoder<'_>| {
        let mut y = if frame.lossless { 0 } else { decoder.skip(next_row)? };
        while y < window.rows.end {
            let until = if y < next_row { next_row } else { window.rows.end };
            let rows = Size::new(STRIP_ROWS.min(until - y), columns.len());
            decoder.read(strip, stride(rows.width, components), rows.height)?;
            if y == next_row {
                writer.strip(y, columns.start, Rows::new(strip, rows, components), &samples);
                next_row += rows.height;
            }
            y += rows.height;
        }
        if y == frame.decoded_size().height { decoder.finish() } else { Ok(()) }
    };
    if !(frame.libjpeg_only || frame.has_many_scans || frame.lossless) {
        let mut decoder = Decoder::start(bytes, frame, coefficients, columns.clone())?;
        decoder.use_own_entropy_decoder(
            columns.start / frame.mcu_width()..columns.end.div_ceil(frame.mcu_width()),
        );
        let result = read_rows(&mut decoder);
        if !decoder.has_given_up() {
            return result;
        }
    }
    read_rows(&mut Decoder::start(bytes, frame, coefficients, columns.clone())?)
}

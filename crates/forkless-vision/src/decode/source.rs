//! Gives `execute` the rows of a window, from a file or from pixels that are already decoded. This
//! is where a file's decoder is chosen.

use super::{
    Codec, Format, Header, Sink, Whole, jpeg, png,
    samples::{Samples, WindowWriter},
    webp,
};
use crate::{
    ImageError, Memory, Plan, Rect, Size,
    kernels::rows::{OVERRUN, Rows, buffer_len, stride},
};

/// What a plan is run on.
#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    /// A whole file, and the header that [`probe`](super::probe) read from it.
    File(&'a Header, &'a [u8]),
    /// Interleaved 8-bit pixels with the plan's size and channels.
    Pixels(&'a [u8]),
    /// RGB pixels of a part of the image that covers the plan's window, laid out as
    /// [`Source::part_layout`] says.
    Part(&'a Rect, &'a [u8]),
}

impl Source<'_> {
    /// The bytes from one row of a [`Source::Part`] to the next, and the bytes of all.
    pub fn part_layout(size: Size) -> (usize, usize) {
        (stride(size.width, 3), buffer_len(size, 3) + OVERRUN)
    }

    pub(crate) fn memory(&self, plan: &Plan, window: &Rect) -> Memory {
        let decoder = match self {
            Self::File(Header { format: Format::Jpeg(frame), .. }, _) => frame.memory(window),
            Self::File(Header { format: Format::StillWebP(still, _), .. }, _) => still.memory(),
            &Self::File(&Header { format: Format::Whole(Whole { scratch, heap, .. }), .. }, _) => {
                Memory { scratch, heap }
            }
            Self::Pixels(_) | Self::Part(..) => Memory::default(),
        };
        let strip = WindowWriter::scratch_len(window, plan.channels);
        Memory { scratch: decoder.scratch.saturating_add(strip), heap: decoder.heap }
    }

    pub(crate) fn decode(
        &self,
        plan: &Plan,
        window: &Rect,
        scratch: &mut [u8],
        sink: Sink<'_>,
    ) -> Result<(), ImageError> {
        let (strip, scratch) =
            scratch.split_at_mut(WindowWriter::scratch_len(window, plan.channels));
        let mut writer = WindowWriter::new(window, plan.channels, strip, sink);
        writer.clips_deep_grey = plan.clips_deep_grey;
        match *self {
            Self::File(header, bytes) => match &header.format {
                Format::Jpeg(frame) => jpeg::decode(bytes, frame, scratch, &mut writer),
                Format::StillWebP(still, _) => still.decode(bytes, scratch, &mut writer),
                &Format::Whole(Whole { codec, scratch: len, .. }) => {
                    let scratch = &mut scratch[..len];
                    match codec {
                        Codec::Png => png::decode(bytes, header.size, scratch, &mut writer),
                        Codec::WebP => webp::decode(bytes, header.size, scratch, &mut writer),
                        Codec::Page(format) => {
                            let page = format.reopen(bytes, header.size, len)?;
                            let samples = page.samples()?;
                            let sink = &mut |y, row: &[u8]| writer.row(y, 0, row, &samples);
                            page.read_rows(bytes, window, scratch, sink)
                        }
                    }
                }
            },
            Self::Pixels(pixels) => {
                let channels = plan.channels.count();
                writer.image(pixels, plan.source.width * channels, &Samples::bytes(channels));
                Ok(())
            }
            Self::Part(part, pixels) => {
                let above = (window.rows.start - part.rows.start) * stride(part.columns.len(), 3);
                let size = Size::new(window.rows.len(), part.columns.len());
                let rows = Rows::new(&pixels[above..], size, 3);
                writer.strip(window.rows.start, part.columns.start, rows, &Samples::bytes(3));
                Ok(())
            }
        }
    }
}

//! Reads the first frame of a GIF with the `gif` crate, as indices into its palette.

use std::io::{self, Read};

use gif::{ColorOutput, DecodeOptions, Decoder, DecodingError, MemoryLimit};

use super::{
    element::{Element, Number},
    page::Page,
    raster::{NumberLayout, RowSink},
    samples::{Colour, Samples},
};
use crate::{ImageError, Memory, Rect, Size};

/// For the metadata that the crate keeps.
const MAX_METADATA_BYTES: u64 = 512 << 10;

pub(super) struct Gif {
    /// The screen, enlarged to hold the frame, as in Pillow.
    size: Size,
    frame: Rect,
    /// The index of the pixels around the frame.
    margin: u8,
    colour: Colour,
}

impl Gif {
    pub fn read(reader: impl Read) -> Result<Self, ImageError> {
        Ok(Self::start(reader)?.0)
    }

    /// Also gives the decoder, which is at the frame's pixels.
    fn start<R: Read>(reader: R) -> Result<(Self, Decoder<R>), ImageError> {
        let mut options = DecodeOptions::new();
        options.set_color_output(ColorOutput::Indexed);
        options.allow_unknown_blocks(true);
        options.set_memory_limit(MemoryLimit::Bytes(
            MAX_METADATA_BYTES.try_into().expect("it is not 0"),
        ));
        let mut decoder = options.read_info(reader).map_err(header_error)?;
        let frame = decoder.next_frame_info().map_err(header_error)?;
        let frame = frame.ok_or_else(|| ImageError::damaged("GIF", "it has no frame"))?;
        let span = |start: u16, len: u16| start.into()..usize::from(start) + usize::from(len);
        let margin = frame.transparent.unwrap_or(0);
        let frame =
            Rect { rows: span(frame.top, frame.height), columns: span(frame.left, frame.width) };
        if frame.size().area() == 0 {
            return Err(ImageError::damaged("GIF", "its first frame has a height or width of 0"));
        }
        let size = Size::new(
            frame.rows.end.max(decoder.height().into()),
            frame.columns.end.max(decoder.width().into()),
        );
        let palette = decoder.palette().map_err(header_error)?;
        let colour = Colour::of_palette(palette.as_chunks().0.to_vec());
        Ok((Self { size, frame, margin, colour }, decoder))
    }
}

impl Page for Gif {
    fn size(&self) -> Size {
        self.size
    }

    fn memory(&self, file_len: u64) -> Memory {
        let heap = (128 << 10) + 2 * file_len.min(MAX_METADATA_BYTES);
        Memory { scratch: self.size.width + self.frame.size().area(), heap }
    }

    fn samples(&self) -> Result<Samples, ImageError> {
        Ok(Samples { colour: self.colour.clone(), ..Samples::bytes(1) })
    }

    fn cells(&self) -> Result<NumberLayout, ImageError> {
        Ok(NumberLayout::interleaved(Element::native(Number::Unsigned, 8), 1))
    }

    fn read_rows(
        &self,
        file: &[u8],
        window: &Rect,
        scratch: &mut [u8],
        sink: RowSink<'_>,
    ) -> Result<(), ImageError> {
        let (row, indices) = scratch.split_at_mut(self.size.width);
        Self::start(file)?.1.read_into_buffer(indices).map_err(error)?;
        let Rect { rows, columns } = &self.frame;
        for y in window.rows.clone() {
            row.fill(self.margin);
            if rows.contains(&y) {
                let of_frame = &indices[(y - rows.start) * columns.len()..][..columns.len()];
                row[columns.clone()].copy_from_slice(of_frame);
            }
            sink(y, row);
        }
        Ok(())
    }
}

/// Pillow accepts headers that the crate refuses, such as one without a palette.
fn header_error(cause: DecodingError) -> ImageError {
    match error(cause) {
        ImageError::Damaged { format, detail } => ImageError::Unsupported { format, detail },
        other => other,
    }
}

fn error(error: DecodingError) -> ImageError {
    match error {
        DecodingError::UnexpectedEof => ImageError::Truncated,
        DecodingError::Io(error) if error.kind() != io::ErrorKind::InvalidData => error.into(),
        other => ImageError::damaged("GIF", other),
    }
}

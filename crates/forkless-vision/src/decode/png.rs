//! Decodes PNG with the `png` crate, for `source` and `raster`. It goes a row at a time, and stops
//! below the window.

use std::io::{BufRead, Cursor, Seek};

use png::{BitDepth, Decoder, DecodingError, Limits, Reader, Transformations};

use super::{
    Codec, Format, Header,
    element::{Element, Number},
    png_metadata,
    raster::{NumberLayout, Raster, RowSink},
    samples::{Depth, Samples, WindowWriter},
};
use crate::{ImageError, Size};

/// For the decoder's rows and the chunks that it keeps.
const MAX_DECODER_BYTES: usize = 16 << 20;

fn open<R: BufRead + Seek>(
    reader: R,
    change: Transformations,
) -> Result<(Reader<R>, Size, usize), ImageError> {
    let mut decoder = Decoder::new_with_limits(reader, Limits { bytes: MAX_DECODER_BYTES });
    decoder.set_transformations(change);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let reader = decoder.read_info().map_err(error)?;
    // The `png` crate panics on part of a colour.
    let palette_len = reader.info().palette.as_ref().map_or(0, |palette| palette.len());
    let uses_palette = reader.info().color_type == png::ColorType::Indexed;
    if uses_palette && !palette_len.is_multiple_of(3) {
        return Err(ImageError::unsupported("PNG", format!("a palette of {palette_len} bytes")));
    }
    let (width, height) = reader.info().size();
    let row_len =
        reader.output_line_size(width).ok_or_else(|| error(DecodingError::LimitsExceeded))?;
    Ok((reader, Size::new(height as usize, width as usize), row_len))
}

/// An interlaced image has no finished row until its last pass.
fn scratch_len<R: BufRead + Seek>(reader: &Reader<R>, size: Size, row_len: usize) -> usize {
    if reader.info().interlaced { row_len.saturating_mul(size.height) } else { 0 }
}

pub(super) fn probe(file: &mut (impl BufRead + Seek), exif: bool) -> Result<Header, ImageError> {
    let (reader, size, row_len) = open(&mut *file, Transformations::EXPAND)?;
    let metadata = reader.info().exif_metadata.as_deref();
    let heap = (256 << 10) + 8 * row_len as u64 + 2 * metadata.map_or(0, <[u8]>::len) as u64;
    let scratch = scratch_len(&reader, size, row_len);
    drop(reader);
    Ok(Header {
        size,
        orientation: if exif { png_metadata::orientation(file) } else { 1 },
        format: Format::Whole(super::Whole { codec: Codec::Png, scratch, heap }),
    })
}

pub(super) fn decode(
    bytes: &[u8],
    size: Size,
    scratch: &mut [u8],
    writer: &mut WindowWriter<'_>,
) -> Result<(), ImageError> {
    let (mut reader, found, row_len) = open(Cursor::new(bytes), Transformations::EXPAND)?;
    if (found, scratch_len(&reader, found, row_len)) != (size, scratch.len()) {
        return Err(ImageError::Changed);
    }
    let (colour, depth) = reader.output_color_type();
    let depth = if depth == BitDepth::Sixteen { Depth::Word(0) } else { Depth::Byte };
    let samples = Samples::interleaved(colour.samples(), depth);
    // Pillow scales grey that comes with alpha.
    writer.clips_deep_grey &= reader.info().color_type == png::ColorType::Grayscale;
    if reader.info().interlaced {
        reader.next_frame(scratch).map_err(error)?;
        writer.image(scratch, row_len, &samples);
        return Ok(());
    }
    // Whether a file loads must not depend on the crop, so one without an end chunk is read in full.
    let has_end = memchr::memmem::rfind(bytes, b"\0\0\0\0IEND").is_some();
    for y in 0..if has_end { writer.window.rows.end } else { size.height } {
        let row = reader.next_row().map_err(error)?.ok_or(ImageError::Truncated)?;
        writer.row(y, 0, row.data(), &samples);
    }
    Ok(())
}

/// How the file stores its numbers, or its palette's indices.
pub(super) fn cells(reader: impl BufRead + Seek) -> Result<NumberLayout, ImageError> {
    Ok(cells_of(&open(reader, Transformations::IDENTITY)?.0))
}

fn cells_of<R: BufRead + Seek>(reader: &Reader<R>) -> NumberLayout {
    let (colour, depth) = reader.output_color_type();
    let element = Element { number: Number::Unsigned, bits: depth as usize, is_big_endian: true };
    NumberLayout::interleaved(element, colour.samples())
}

pub(super) fn decode_raw(
    bytes: &[u8],
    raster: &Raster,
    scratch: &mut [u8],
    sink: RowSink<'_>,
) -> Result<(), ImageError> {
    let (mut reader, size, row_len) = open(Cursor::new(bytes), Transformations::IDENTITY)?;
    if (size, cells_of(&reader)) != (raster.size, raster.cells)
        || scratch_len(&reader, size, row_len) > scratch.len()
    {
        return Err(ImageError::Changed);
    }
    if reader.info().interlaced {
        scratch.fill(0);
        reader.next_frame(scratch).map_err(error)?;
        (0..size.height).for_each(|y| sink(y, &scratch[y * row_len..]));
        return Ok(());
    }
    for y in 0..size.height {
        sink(y, reader.next_row().map_err(error)?.ok_or(ImageError::Truncated)?.data());
    }
    Ok(())
}

fn error(error: DecodingError) -> ImageError {
    match error {
        DecodingError::IoError(error) => error.into(),
        DecodingError::LimitsExceeded => {
            ImageError::unsupported("PNG", "a row or a chunk is over 16 MiB")
        }
        other => ImageError::damaged("PNG", other),
    }
}

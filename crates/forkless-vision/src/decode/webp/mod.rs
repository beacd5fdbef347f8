//! Reads WebP, for `source` and `raster`. Still pictures go to libwebp, in `still`. The `image` crate
//! reads the headers, the first frame of an animation, and masks, which have no helper process.

mod still;

use std::io::{BufRead, BufReader, Cursor, Seek};

use image::{ImageDecoder, Limits, codecs::webp::WebPDecoder};
pub(super) use still::Still;

use super::{
    Codec, Format, Header, Whole,
    element::{Element, Number},
    orientation,
    patched::Patched,
    raster::{NumberLayout, Raster, RowSink},
    samples::{Samples, WindowWriter},
};
use crate::{ImageError, Size};

fn open<R: BufRead + Seek>(reader: R) -> Result<(WebPDecoder<R>, Size), ImageError> {
    let decoder = WebPDecoder::new(reader).map_err(error)?;
    let (width, height) = decoder.dimensions();
    Ok((decoder, Size::new(height as usize, width as usize)))
}

pub(super) fn probe(
    mut reader: impl BufRead + Seek,
    file_len: u64,
    exif: bool,
) -> Result<Header, ImageError> {
    let is_plain_lossy = reader.fill_buf()?.get(12..16) == Some(b"VP8 ");
    let (mut decoder, size) = open(reader)?;
    let mut limits = Limits::no_limits();
    limits.max_alloc = Some(orientation::MAX_METADATA_BYTES);
    let mut orientation = 1;
    if exif && decoder.set_limits(limits).is_ok() {
        let in_exif = decoder.exif_metadata().ok().flatten();
        let in_exif = in_exif.and_then(|exif| orientation::in_exif(&exif));
        orientation =
            orientation::choose(in_exif, || orientation::in_xmp(&decoder.xmp_metadata().ok()??));
    }
    let scratch = decoder.total_bytes() as usize;
    // An animation's canvas, its frame, that frame's planes and alpha, and the coded data.
    let heap = (128 << 10) + 14 * size.area() as u64 + 2 * file_len;
    let whole = Whole { codec: Codec::WebP, scratch, heap };
    let format = if decoder.has_animation() {
        Format::Whole(whole)
    } else {
        Format::StillWebP(Still::new(size, is_plain_lossy, file_len), whole)
    };
    Ok(Header { size, orientation, format })
}

/// Fills `scratch` with the pixels, and gives the number of their channels.
fn read(bytes: &[u8], size: Size, scratch: &mut [u8]) -> Result<usize, ImageError> {
    let patch = unblended_first_frame(bytes);
    let (decoder, found) = open(BufReader::new(Patched { reader: Cursor::new(bytes), patch }))?;
    if (found, decoder.total_bytes()) != (size, scratch.len() as u64) {
        return Err(ImageError::Changed);
    }
    let channels = decoder.color_type().channel_count().into();
    // What a damaged file leaves unwritten must not show an earlier sample.
    scratch.fill(0);
    decoder.read_image(scratch).map(|()| channels).map_err(error)
}

pub(super) fn decode(
    bytes: &[u8],
    size: Size,
    scratch: &mut [u8],
    writer: &mut WindowWriter<'_>,
) -> Result<(), ImageError> {
    let channels = read(bytes, size, scratch)?;
    writer.image(scratch, size.width * channels, &Samples::bytes(channels));
    Ok(())
}

pub(super) fn cells(reader: impl BufRead + Seek) -> Result<NumberLayout, ImageError> {
    let channels = open(reader)?.0.color_type().channel_count();
    Ok(NumberLayout::interleaved(Element::native(Number::Unsigned, 8), channels.into()))
}

pub(super) fn decode_raw(
    bytes: &[u8],
    raster: &Raster,
    scratch: &mut [u8],
    sink: RowSink<'_>,
) -> Result<(), ImageError> {
    let channels = read(bytes, raster.size, scratch)?;
    scratch.chunks(raster.size.width * channels).enumerate().for_each(|(y, row)| sink(y, row));
    Ok(())
}

/// The patch that tells `image` not to blend an animation's first frame. libwebp copies that frame,
/// and blending would lose the colour under transparent pixels.
fn unblended_first_frame(webp: &[u8]) -> Option<(u64, u8)> {
    const DO_NOT_BLEND: u8 = 2;
    let mut at = 12;
    loop {
        let (name, len) = webp.get(at..at + 8)?.split_at(4);
        if name == b"ANMF" {
            return Some((at as u64 + 23, webp.get(at + 23)? | DO_NOT_BLEND));
        }
        at += 8 + (u32::from_le_bytes(len.try_into().ok()?) as usize).next_multiple_of(2);
    }
}

fn error(error: image::ImageError) -> ImageError {
    match error {
        image::ImageError::IoError(error) => error.into(),
        image::ImageError::Unsupported(what) => ImageError::unsupported("WebP", what),
        other => ImageError::damaged("WebP", other),
    }
}

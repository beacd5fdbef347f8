//! Decodes TIFF with the `tiff` crate, for `source` and `raster`. It reads the whole of the first
//! page.

use std::io::{self, Cursor, Read, Seek};

use tiff::{
    ColorType, TiffError,
    decoder::{Decoder, Limits},
    tags::Tag,
};

use super::{
    Codec, Format, Header,
    element::{Element, Number},
    exif,
    patched::Patched,
    raster::{NumberLayout, Raster, RowSink},
    samples::{Colour, Depth, Samples, WindowWriter},
};
use crate::{ImageError, Size};

const PALETTE: u64 = 3;
const BLACK_IS_ZERO: u8 = 1;

struct Page<R: Read + Seek> {
    decoder: Decoder<Patched<R>>,
    size: Size,
    colour: Colour,
    cells: NumberLayout,
    is_planar: bool,
    row_len: usize,
    len: usize,
}

fn open<R: Read + Seek>(mut reader: R) -> Result<Page<R>, ImageError> {
    let photometric = exif::find(&mut reader, Tag::PhotometricInterpretation.to_u16())?;
    // The `tiff` crate refuses palette images, but reads their indices if it takes them for grey.
    let patch =
        photometric.filter(|tag| tag.value == PALETTE).map(|tag| (tag.low_byte_at, BLACK_IS_ZERO));
    reader.rewind()?;
    let mut limits = Limits::default();
    limits.decoding_buffer_size = 1 << 40;
    limits.intermediate_buffer_size = 1 << 40;
    let mut decoder = Decoder::new(Patched { reader, patch }).map_err(error)?;

    let (width, height) = decoder.dimensions().map_err(error)?;
    let kind = decoder.colortype().map_err(error)?;
    let unsupported = || ImageError::unsupported("TIFF", format!("its samples are {kind:?}"));
    let (colour, per_pixel, bits) = match kind {
        ColorType::Gray(bits @ ..=8) if patch.is_some() => (palette(&mut decoder, bits)?, 1, bits),
        ColorType::Gray(bits) => (Colour::Gray, 1, bits),
        ColorType::GrayA(bits) | ColorType::Multiband { bit_depth: bits, num_samples: 2 } => {
            (Colour::Gray, 2, bits)
        }
        ColorType::RGB(bits) => (Colour::Rgb, 3, bits),
        ColorType::RGBA(bits) => (Colour::Rgb, 4, bits),
        ColorType::CMYK(bits) => (Colour::Cmyk, 4, bits),
        ColorType::YCbCr(bits) => (Colour::YCbCr, 3, bits),
        _ => return Err(unsupported()),
    };
    let formats = decoder.find_tag_unsigned_vec::<u16>(Tag::SampleFormat).map_err(error)?;
    let number = match (formats.and_then(|formats| formats.into_iter().max()).unwrap_or(1), bits) {
        (1, 1 | 2 | 4 | 8 | 16 | 32 | 64) => Number::Unsigned,
        (2, 8 | 16 | 32 | 64) => Number::Signed,
        (3, 16 | 32 | 64) => Number::Float,
        _ => return Err(unsupported()),
    };
    let layout = decoder.image_buffer_layout().map_err(error)?;
    let mut cells = NumberLayout::interleaved(Element::native(number, bits.into()), per_pixel)
        .stretched(patch.is_some());
    if layout.planes > 1
        && let Some(plane_stride) = layout.plane_stride
    {
        cells.pixel_step = cells.channel_step;
        cells.channel_step = plane_stride.into();
    }
    Ok(Page {
        decoder: decoder.with_limits(limits),
        size: Size::new(height as usize, width as usize),
        colour,
        cells,
        is_planar: layout.planes > 1,
        row_len: layout.row_stride.map_or(0, usize::from),
        len: layout.complete_len,
    })
}

impl<R: Read + Seek> Page<R> {
    /// How to read its rows as colours. An error if its numbers cannot be colours.
    fn samples(&self) -> Result<Samples, ImageError> {
        let NumberLayout { element, channels, channel_step, .. } = self.cells;
        if element.number != Number::Unsigned || element.bits > 16 {
            return Err(ImageError::unsupported(
                "TIFF",
                "its samples are signed or floating-point, or over 16 bits",
            ));
        }
        let depth = match element.bits {
            16 => Depth::NATIVE_WORD,
            8 => Depth::Byte,
            bits => Depth::Packed(bits),
        };
        let (per_pixel, plane_stride) =
            if self.is_planar { (1, channel_step) } else { (channels, 0) };
        Ok(Samples { colour: self.colour.clone(), depth, per_pixel, plane_stride })
    }

    fn read(&mut self, size: Size, scratch: &mut [u8]) -> Result<(), ImageError> {
        if (self.size, self.len) != (size, scratch.len()) {
            return Err(ImageError::Changed);
        }
        // What a damaged file leaves unwritten must not show an earlier sample.
        scratch.fill(0);
        self.decoder.read_image_bytes(scratch).map(drop).map_err(error)
    }
}

pub(super) fn check_picture(reader: impl Read + Seek) -> Result<(), ImageError> {
    open(reader)?.samples().map(drop)
}

/// How the file stores its numbers, or its palette's indices.
pub(super) fn cells(reader: impl Read + Seek) -> Result<NumberLayout, ImageError> {
    Ok(open(reader)?.cells)
}

pub(super) fn decode_raw(
    bytes: &[u8],
    raster: &Raster,
    scratch: &mut [u8],
    sink: RowSink<'_>,
) -> Result<(), ImageError> {
    let mut page = open(Cursor::new(bytes))?;
    if page.cells != raster.cells {
        return Err(ImageError::Changed);
    }
    page.read(raster.size, scratch)?;
    (0..raster.size.height).for_each(|y| sink(y, &scratch[y * page.row_len..]));
    Ok(())
}

fn palette<R: Read + Seek>(decoder: &mut Decoder<R>, bits: u8) -> Result<Colour, ImageError> {
    let map = decoder.get_tag_u16_vec(Tag::ColorMap).map_err(error)?;
    let len = 1 << bits;
    let colour = |at: usize| {
        [0, 1, 2].map(|channel| map.get(channel * len + at).map_or(0, |v| (v >> 8) as u8))
    };
    Ok(Colour::Palette((0..len).map(colour).collect()))
}

pub(super) fn probe(reader: impl Read + Seek, file_len: u64) -> Result<Header, ImageError> {
    const JPEG: u16 = 7;
    let Page { mut decoder, size, len, row_len, .. } = open(reader)?;
    let orientation = decoder.find_tag_unsigned(Tag::Orientation).ok().flatten();
    // JPEG strips are copied out and decoded whole. Other kinds are decompressed as a stream.
    let (width, height) = decoder.chunk_dimensions();
    let strip = u64::from(width).saturating_mul(u64::from(height).min(size.height as u64));
    let is_jpeg = decoder.find_tag_unsigned(Tag::Compression).ok().flatten() == Some(JPEG);
    let strips = if is_jpeg { file_len + strip.min(1 << 40) * 12 } else { 0 };
    let heap = (512 << 10) + 4 * row_len as u64 + 64 * size.height as u64 + strips;
    Ok(Header {
        size,
        orientation: orientation.filter(|value| (1..=8).contains(value)).unwrap_or(1),
        format: Format::Whole { codec: Codec::Tiff, scratch: len, heap },
    })
}

pub(super) fn decode(
    bytes: &[u8],
    size: Size,
    scratch: &mut [u8],
    writer: &mut WindowWriter<'_>,
) -> Result<(), ImageError> {
    let mut page = open(Cursor::new(bytes))?;
    page.read(size, scratch)?;
    writer.image(scratch, page.row_len, &page.samples()?);
    Ok(())
}

fn error(error: TiffError) -> ImageError {
    match error {
        TiffError::IoError(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            ImageError::Truncated
        }
        TiffError::UnsupportedError(what) => ImageError::unsupported("TIFF", what),
        other => ImageError::damaged("TIFF", other),
    }
}

//! Reads the first page of a TIFF. This module reads the header, and refuses every combination of
//! fields that the tests do not compare with Pillow. Libraries undo the compression, except LZW.
//!
//! The `tiff` crate is not used because it misreads some common files, and keeps every strip's offset
//! in memory. libtiff would put C code on the path of masks and depth, which have no helper process.

mod chunks;
mod compression;
pub(super) mod directory;
mod fax;
mod lzw;
mod predictor;

use std::io::{Read, Seek};

use compression::Compression;
use directory::{Directory, Entry};
use predictor::Predictor;

use super::{
    element::{Element, Number},
    orientation,
    page::Page,
    raster::{NumberLayout, RowSink},
    samples::{Colour, Depth, Samples},
};
use crate::{ImageError, Memory, Rect, Size};

mod tag {
    pub const WIDTH: u16 = 256;
    pub const HEIGHT: u16 = 257;
    pub const BITS_PER_SAMPLE: u16 = 258;
    pub const COMPRESSION: u16 = 259;
    pub const PHOTOMETRIC: u16 = 262;
    pub const FILL_ORDER: u16 = 266;
    pub const STRIP_OFFSETS: u16 = 273;
    pub const SAMPLES_PER_PIXEL: u16 = 277;
    pub const ROWS_PER_STRIP: u16 = 278;
    pub const STRIP_BYTE_COUNTS: u16 = 279;
    pub const PLANAR_CONFIGURATION: u16 = 284;
    pub const T4_OPTIONS: u16 = 292;
    pub const T6_OPTIONS: u16 = 293;
    pub const PREDICTOR: u16 = 317;
    pub const COLOUR_MAP: u16 = 320;
    pub const TILE_WIDTH: u16 = 322;
    pub const TILE_HEIGHT: u16 = 323;
    pub const TILE_OFFSETS: u16 = 324;
    pub const TILE_BYTE_COUNTS: u16 = 325;
    pub const EXTRA_SAMPLES: u16 = 338;
    pub const SAMPLE_FORMAT: u16 = 339;
    pub const JPEG_TABLES: u16 = 347;
    pub const XMP: u16 = 700;
    pub const IMAGE_DEPTH: u16 = 32997;
}

// The photometric interpretations.
const WHITE_IS_ZERO: u64 = 0;
const BLACK_IS_ZERO: u64 = 1;
const RGB: u64 = 2;
const PALETTE: u64 = 3;
const CMYK: u64 = 5;
const YCBCR: u64 = 6;

// The meanings of an extra sample.
const UNSPECIFIED: u64 = 0;
const PREMULTIPLIED_ALPHA: u64 = 1;
const ALPHA: u64 = 2;

const MAX_SAMPLES_PER_PIXEL: u64 = 6;
/// With this limit, no product of sides and samples overflows.
const MAX_SIDE: u64 = 1 << 28;

pub(super) struct Tiff {
    size: Size,
    orientation: u8,
    photometric: u64,
    /// The type of a sample, as the file stores it.
    element: Element,
    samples_per_pixel: usize,
    extra_samples: Vec<u64>,
    palette: Vec<[u8; 3]>,
    /// Each sample of a pixel is in a chunk of its own.
    is_planar: bool,
    is_tiled: bool,
    /// The size of a chunk, which is a strip or a tile.
    chunk: Size,
    offsets: Entry,
    byte_counts: Option<Entry>,
    is_lowest_bit_first: bool,
    compression: Compression,
    predictor: Predictor,
}

impl Tiff {
    pub fn read(reader: &mut (impl Read + Seek)) -> Result<Self, ImageError> {
        let directory = Directory::read(reader)?;
        if directory.is_cut_short {
            return Err(ImageError::Truncated);
        }
        let mut number = |tag, default| directory.number(reader, tag).map(|n| n.unwrap_or(default));
        let (height, width) = (number(tag::HEIGHT, 0)?, number(tag::WIDTH, 0)?);
        let is_tiled = directory.entry(tag::TILE_WIDTH).is_some();
        let (chunk_height, chunk_width) = if is_tiled {
            (number(tag::TILE_HEIGHT, 0)?, number(tag::TILE_WIDTH, 0)?)
        } else {
            (number(tag::ROWS_PER_STRIP, height)?.min(height), width)
        };
        let sides = [height, width, chunk_height, chunk_width];
        if !sides.iter().all(|side| (1..=MAX_SIDE).contains(side)) {
            let problem =
                format!("it is {height}x{width}, in parts of {chunk_height}x{chunk_width}");
            return Err(ImageError::damaged("TIFF", problem));
        }
        let samples_per_pixel = number(tag::SAMPLES_PER_PIXEL, 1)?;
        if !(1..=MAX_SAMPLES_PER_PIXEL).contains(&samples_per_pixel) {
            return Err(unsupported(format!("it has {samples_per_pixel} bands")));
        }
        if number(tag::IMAGE_DEPTH, 1)? != 1 {
            return Err(unsupported("it is a volume"));
        }
        let is_planar = number(tag::PLANAR_CONFIGURATION, 1)? == 2 && samples_per_pixel > 1;
        let photometric = number(tag::PHOTOMETRIC, WHITE_IS_ZERO)?;
        let is_lowest_bit_first = number(tag::FILL_ORDER, 1)? == 2;
        let predictor = number(tag::PREDICTOR, 1)?;

        let element = read_element(&directory, reader, samples_per_pixel)?;
        let compression = Compression::read(&directory, reader, photometric)?;
        let predictor = if compression.takes_predictor() { predictor } else { 1 };
        let (offsets, byte_counts) = if is_tiled {
            (tag::TILE_OFFSETS, tag::TILE_BYTE_COUNTS)
        } else {
            (tag::STRIP_OFFSETS, tag::STRIP_BYTE_COUNTS)
        };
        let tiff = Self {
            size: Size::new(height as usize, width as usize),
            orientation: read_orientation(&directory, reader),
            photometric,
            element,
            samples_per_pixel: samples_per_pixel as usize,
            extra_samples: directory.numbers(reader, tag::EXTRA_SAMPLES, MAX_SAMPLES_PER_PIXEL)?,
            palette: read_palette(&directory, reader, photometric, element.bits)?,
            is_planar,
            is_tiled,
            chunk: Size::new(chunk_height as usize, chunk_width as usize),
            offsets: directory
                .entry(offsets)
                .ok_or_else(|| unsupported("it does not say where its strips or tiles are"))?,
            byte_counts: directory.entry(byte_counts),
            is_lowest_bit_first,
            predictor: Predictor::new(predictor, element)?,
            compression,
        };
        tiff.check_combination().map(|()| tiff)
    }

    fn check_combination(&self) -> Result<(), ImageError> {
        let bits = self.element.bits;
        let fits_compression = match self.compression {
            Compression::Fax(_) => bits == 1,
            Compression::Jpeg { .. } => {
                bits == 8
                    && matches!(self.samples_per_pixel, 1 | 3 | 4)
                    && !self.is_planar
                    && !self.is_lowest_bit_first
            }
            Compression::None
            | Compression::PackBits
            | Compression::Lzw
            | Compression::Deflate
            | Compression::Zstd
            | Compression::Lzma => self.photometric != YCBCR,
        };
        let tiles_are_whole_bytes = !self.is_tiled || (self.chunk.width * bits).is_multiple_of(8);
        if !fits_compression || !tiles_are_whole_bytes || (bits < 8 && self.samples_per_pixel > 1) {
            return Err(self.unsupported());
        }
        if self.byte_counts.is_none() && self.compression != Compression::None {
            return Err(unsupported("it does not say how long its strips or tiles are"));
        }
        Ok(())
    }

    fn colour(&self) -> Option<Colour> {
        use Number::{Float, Unsigned};
        let Element { number, bits, .. } = self.element;
        let extra = &self.extra_samples[..];
        let colours = self.samples_per_pixel.checked_sub(extra.len())?;
        let (first_extra, others) = extra.split_first().unwrap_or((&UNSPECIFIED, &[]));
        if others.iter().any(|&meaning| meaning != UNSPECIFIED) {
            return None;
        }
        Some(match (self.photometric, colours, number, bits, extra) {
            (WHITE_IS_ZERO, 1, Unsigned, ..=8, []) => Colour::InvertedGray,
            // Pillow inverts no more than 8 bits.
            (WHITE_IS_ZERO, 1, Unsigned, 16, [])
            | (WHITE_IS_ZERO | BLACK_IS_ZERO, 1, Float, 32, [])
            | (BLACK_IS_ZERO, 1, Unsigned, ..=16, [] | [UNSPECIFIED | ALPHA]) => Colour::Gray,
            (PALETTE, 1, Unsigned, ..=8, [] | [UNSPECIFIED | ALPHA]) => {
                Colour::Palette(self.palette.clone())
            }
            (RGB, 3, Unsigned, 8 | 16, _) if *first_extra == PREMULTIPLIED_ALPHA => {
                Colour::PremultipliedRgb
            }
            (RGB, 3, Unsigned, 8 | 16, _) => Colour::Rgb,
            // Alpha that is not declared. In planes, libtiff takes it as premultiplied.
            (RGB, 4, Unsigned, 8 | 16, []) if !self.is_planar => Colour::Rgb,
            // libjpeg has converted it.
            (YCBCR, 3, Unsigned, 8, []) => Colour::Rgb,
            (CMYK, 4, Unsigned, 8 | 16, _) if *first_extra == UNSPECIFIED => Colour::Cmyk,
            _ => return None,
        })
    }

    fn unsupported(&self) -> ImageError {
        let Element { number, bits, .. } = self.element;
        let colours = match self.photometric {
            WHITE_IS_ZERO | BLACK_IS_ZERO => "grey",
            RGB => "RGB",
            PALETTE => "palette",
            CMYK => "CMYK",
            YCBCR => "YCbCr",
            8..=10 => "Lab",
            _ => "unknown",
        };
        unsupported(format!(
            "{colours} colours in {} bands of {bits}-bit {} numbers, with extra samples {:?} and {} compression",
            self.samples_per_pixel,
            number.name(),
            self.extra_samples,
            self.compression.name(),
        ))
    }
}

impl Page for Tiff {
    fn size(&self) -> Size {
        self.size
    }

    fn orientation(&self) -> u8 {
        self.orientation
    }

    fn memory(&self, file_len: u64) -> Memory {
        self.chunk_memory(file_len)
    }

    fn samples(&self) -> Result<Samples, ImageError> {
        let colour = self.colour().ok_or_else(|| self.unsupported())?;
        let depth = match self.element.bits {
            32 => Depth::Float,
            16 => Depth::NATIVE_WORD,
            8 => Depth::Byte,
            bits => Depth::Packed(bits),
        };
        let (per_pixel, plane_stride) =
            if self.is_planar { (1, self.plane_len()) } else { (self.samples_per_pixel, 0) };
        Ok(Samples { colour, depth, per_pixel, plane_stride })
    }

    fn cells(&self) -> Result<NumberLayout, ImageError> {
        if let Compression::Jpeg { .. } = self.compression {
            return Err(ImageError::Unfit(
                "it is compressed as JPEG, which blurs the numbers that it stores; save it as PNG"
                    .into(),
            ));
        }
        match (self.photometric, self.samples_per_pixel) {
            (WHITE_IS_ZERO | BLACK_IS_ZERO | PALETTE, 1 | 2) | (RGB, 3 | 4) => {}
            _ => return Err(self.unsupported()),
        }
        let element = Element::native(self.element.number, self.element.bits);
        let mut cells = NumberLayout::interleaved(element, self.samples_per_pixel);
        if self.is_planar {
            cells.pixel_step = cells.channel_step;
            cells.channel_step = self.plane_len();
        }
        Ok(cells)
    }

    fn read_rows(
        &self,
        file: &[u8],
        window: &Rect,
        scratch: &mut [u8],
        sink: RowSink<'_>,
    ) -> Result<(), ImageError> {
        self.read_chunks(file, window, scratch, sink)
    }
}

fn read_element(
    directory: &Directory,
    reader: &mut (impl Read + Seek),
    samples_per_pixel: u64,
) -> Result<Element, ImageError> {
    let mut bits = directory.numbers(reader, tag::BITS_PER_SAMPLE, samples_per_pixel)?;
    let mut formats = directory.numbers(reader, tag::SAMPLE_FORMAT, samples_per_pixel)?;
    for list in [&mut bits, &mut formats] {
        list.dedup();
        if list.is_empty() {
            list.push(1);
        }
    }
    let number = match (&formats[..], &bits[..]) {
        ([1], [1 | 2 | 4 | 8 | 16 | 32 | 64]) => Number::Unsigned,
        ([2], [8 | 16 | 32 | 64]) => Number::Signed,
        ([3], [16 | 32 | 64]) => Number::Float,
        _ => return Err(unsupported(format!("samples of {bits:?} bits in format {formats:?}"))),
    };
    Ok(Element { number, bits: bits[0] as usize, is_big_endian: directory.is_big_endian })
}

fn read_palette(
    directory: &Directory,
    reader: &mut (impl Read + Seek),
    photometric: u64,
    bits: usize,
) -> Result<Vec<[u8; 3]>, ImageError> {
    if photometric != PALETTE || bits > 8 {
        return Ok(Vec::new());
    }
    // All of the reds come first, then the greens and the blues.
    let map = directory.numbers(reader, tag::COLOUR_MAP, 3 * 256)?;
    let len = map.len() / 3;
    if len == 0 {
        return Err(ImageError::damaged("TIFF", "its palette is missing"));
    }
    Ok((0..len).map(|at| [0, 1, 2].map(|channel| (map[channel * len + at] >> 8) as u8)).collect())
}

fn read_orientation(directory: &Directory, reader: &mut (impl Read + Seek)) -> u8 {
    let tag = directory.number(reader, orientation::TAG).ok().flatten();
    orientation::choose(tag, || {
        // An eighth, since a file may declare the text as numbers of up to 8 bytes.
        let limit = orientation::MAX_METADATA_BYTES / 8;
        orientation::in_xmp(&directory.entry(tag::XMP)?.bytes(reader, limit).ok()?)
    })
}

fn unsupported(detail: impl ToString) -> ImageError {
    ImageError::unsupported("TIFF", detail)
}

//! Reads files whose pixels are numbers and not colours: masks, depth and flow. `dense` gets the
//! values from here as they are stored.

use std::io::{BufRead, Read, Seek};

use super::{
    Codec, Format,
    element::{Element, Number},
    npy::{self, ArrayHeader},
    png, webp,
};
use crate::{ImageError, Memory, Rect, Size};

/// The float 202021.25.
const FLO_MAGIC: &[u8] = b"PIEH";

/// How a file's numbers are laid out. Steps are in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct NumberLayout {
    pub element: Element,
    pub channels: usize,
    pub pixel_step: usize,
    pub channel_step: usize,
}

impl NumberLayout {
    pub(super) fn interleaved(element: Element, channels: usize) -> Self {
        let bytes = element.bits / 8;
        Self { element, channels, pixel_step: channels * bytes, channel_step: bytes }
    }
}

/// Takes a row's number, and the bytes from its start on.
pub(super) type RowSink<'a> = &'a mut dyn FnMut(usize, &[u8]);

/// What a file of numbers says about itself.
#[derive(Clone, Debug)]
pub struct Raster {
    /// The size as stored.
    pub size: Size,
    /// A TIFF's orientation, and otherwise 1.
    pub orientation: u8,
    pub(crate) cells: NumberLayout,
    encoding: Encoding,
    pub(crate) memory: Memory,
}

#[derive(Clone, Copy, Debug)]
enum Encoding {
    Coded(Codec),
    Plain { offset: usize, row_step: usize, is_bottom_up: bool },
}

impl Raster {
    /// Reads the header of a PNG, TIFF, BMP, GIF, PNM, WebP, PFM, `.flo` or `.npy` file.
    pub fn probe(
        reader: &mut (impl BufRead + Seek),
        file_len: u64,
        max_pixels: u64,
    ) -> Result<Self, ImageError> {
        let raster = match reader.fill_buf()? {
            start if start.starts_with(FLO_MAGIC) => Self::of_flo(reader, file_len),
            start if start.starts_with(npy::MAGIC) => {
                Self::of_array(&ArrayHeader::read(reader, file_len)?)
            }
            [b'P', b'f' | b'F', ..] => Self::of_pfm(reader, file_len),
            _ => Self::of_picture(reader, file_len, max_pixels),
        }?;
        super::check_size(raster.size, max_pixels).map(|()| raster)
    }

    /// What [`Dense::to_plane`](crate::Dense::to_plane) has written in `len` bytes.
    pub fn of_plane(size: Size, len: usize) -> Self {
        let element = if len == size.area() {
            Element::native(Number::Unsigned, 8)
        } else {
            Element::native(Number::Float, 32)
        };
        Self::plain(size, NumberLayout::interleaved(element, 1), 0, len / size.height, false)
    }

    fn plain(
        size: Size,
        cells: NumberLayout,
        offset: usize,
        row_step: usize,
        is_bottom_up: bool,
    ) -> Self {
        let encoding = Encoding::Plain { offset, row_step, is_bottom_up };
        Self { size, orientation: 1, cells, encoding, memory: Memory::default() }
    }

    fn of_floats(
        size: Size,
        cells: NumberLayout,
        offset: usize,
        is_bottom_up: bool,
        file_len: u64,
    ) -> Result<Self, ImageError> {
        let end = size.area().saturating_mul(cells.pixel_step).saturating_add(offset);
        if end as u64 > file_len {
            return Err(ImageError::Truncated);
        }
        let row_step = size.width.saturating_mul(cells.pixel_step);
        Ok(Self::plain(size, cells, offset, row_step, is_bottom_up))
    }

    fn of_flo(mut reader: impl Read, file_len: u64) -> Result<Self, ImageError> {
        let mut words = [[0; 4]; 3];
        reader.read_exact(words.as_flattened_mut())?;
        let [_, width, height] = words.map(|word| u32::from_le_bytes(word) as usize);
        let cells = NumberLayout::interleaved(
            Element { number: Number::Float, bits: 32, is_big_endian: false },
            2,
        );
        Self::of_floats(Size::new(height, width), cells, 12, false, file_len)
    }

    fn of_pfm(reader: impl Read, file_len: u64) -> Result<Self, ImageError> {
        let mut start = Vec::new();
        reader.take(256).read_to_end(&mut start)?;
        let mut offset = 0;
        let mut words = start.split_inclusive(u8::is_ascii_whitespace).filter_map(|word| {
            offset += word.len();
            str::from_utf8(word.trim_ascii())
                .map_or(Some("?"), |word| Some(word).filter(|word| !word.is_empty()))
        });
        let channels = if words.next() == Some("PF") { 3 } else { 1 };
        let mut side = || words.next()?.parse::<usize>().ok();
        let (Some(width), Some(height), Some(Ok(scale))) =
            (side(), side(), words.next().map(str::parse::<f64>))
        else {
            return Err(ImageError::damaged("PFM", "its header cannot be read"));
        };
        // A header written on Windows ends in two bytes.
        offset += usize::from(start[offset - 1..].starts_with(b"\r\n"));
        let element = Element { number: Number::Float, bits: 32, is_big_endian: scale >= 0.0 };
        Self::of_floats(
            Size::new(height, width),
            NumberLayout::interleaved(element, channels),
            offset,
            true,
            file_len,
        )
    }

    fn of_array(array: &ArrayHeader) -> Result<Self, ImageError> {
        let shape = &array.shape;
        let strides = &array.strides;
        let (y, x, channel) = match shape[..] {
            [_, _] => (0, 1, None),
            [_, _, 1..=3] => (0, 1, Some(2)),
            [1..=3, _, _] => (1, 2, Some(0)),
            _ => {
                let problem = format!(
                    "its shape is {shape:?}, but must be [H, W], [H, W, C] or [C, H, W] with at most 3 channels"
                );
                return Err(ImageError::Unfit(problem));
            }
        };
        let (channels, channel_step) = channel.map_or((1, 0), |axis| (shape[axis], strides[axis]));
        let cells =
            NumberLayout { element: array.element, channels, pixel_step: strides[x], channel_step };
        Ok(Self::plain(Size::new(shape[y], shape[x]), cells, array.offset, strides[y], false))
    }

    fn of_picture(
        reader: &mut (impl BufRead + Seek),
        file_len: u64,
        max_pixels: u64,
    ) -> Result<Self, ImageError> {
        let header =
            super::probe_any(reader, file_len, false, max_pixels, |page| page.cells().map(drop))
                .map_err(|error| match error {
                    ImageError::UnknownFormat(what) => ImageError::Unfit(format!(
                        "it is not a PNG, TIFF, BMP, GIF, PNM, WebP, PFM, .flo or .npy file{what}"
                    )),
                    error => error,
                })?;
        reader.rewind()?;
        let (Format::Whole(whole) | Format::StillWebP(_, whole)) = header.format else {
            return Err(ImageError::Unfit(
                "it is a JPEG, which blurs the numbers that it stores; save it as PNG".into(),
            ));
        };
        let super::Whole { codec, scratch, heap } = whole;
        let cells = match codec {
            Codec::Png => png::cells(reader)?,
            Codec::WebP => webp::cells(reader)?,
            Codec::Page(format) => format.open(reader)?.cells()?,
        };
        let encoding = Encoding::Coded(codec);
        let memory = Memory { scratch, heap };
        Ok(Self { size: header.size, orientation: header.orientation, cells, encoding, memory })
    }

    /// Fills `planes` with the first channels, one after another.
    pub(crate) fn decode(
        &self,
        bytes: &[u8],
        scratch: &mut [u8],
        planes: &mut [f32],
    ) -> Result<(), ImageError> {
        let Self { size, cells, .. } = self;
        let scratch = &mut scratch[..self.memory.scratch];
        let sink = &mut |y: usize, row: &[u8]| {
            for (channel, plane) in planes.chunks_exact_mut(size.area()).enumerate() {
                let values = &mut plane[y * size.width..][..size.width];
                cells.element.read_floats(
                    &row[channel * cells.channel_step..],
                    cells.pixel_step,
                    values,
                );
            }
        };
        match self.encoding {
            Encoding::Plain { offset, row_step, is_bottom_up } => {
                let stored = |y: usize| if is_bottom_up { size.height - 1 - y } else { y };
                (0..size.height).for_each(|y| sink(y, &bytes[offset + stored(y) * row_step..]));
                Ok(())
            }
            Encoding::Coded(Codec::Png) => png::decode_raw(bytes, self, scratch, sink),
            Encoding::Coded(Codec::WebP) => webp::decode_raw(bytes, self, scratch, sink),
            Encoding::Coded(Codec::Page(format)) => {
                let page = format.reopen(bytes, *size, scratch.len())?;
                if page.cells()? != *cells {
                    return Err(ImageError::Changed);
                }
                let whole = Rect { rows: 0..size.height, columns: 0..size.width };
                page.read_rows(bytes, &whole, scratch, sink)
            }
        }
    }
}

//! Reads BMP files, a row at a time unless they are run-length coded.
//!
//! It is done by hand because the `image` crate makes skipped pixels black where Pillow gives them
//! the palette's first colour, rounds 16-bit colours differently, and hides most palettes' indices.

use std::io::Read;

use super::{
    element::{Element, Number},
    page::{Page, part},
    raster::{NumberLayout, RowSink},
    samples::{Colour, Depth, Samples},
};
use crate::{ImageError, Memory, Rect, Size};

const FILE_HEADER_BYTES: usize = 14;
/// OS/2's header, which has 16-bit sides and no compression.
const CORE_HEADER_BYTES: usize = 12;
const PLAIN_HEADER_BYTES: usize = 40;

const PLAIN: u32 = 0;
const RUNS_OF_8_BITS: u32 = 1;
const RUNS_OF_4_BITS: u32 = 2;
const BIT_FIELDS: u32 = 3;

const BYTE_MASKS: [u32; 3] = [0xff_0000, 0xff00, 0xff];
const MASKS_555: [u32; 3] = [0x7c00, 0x3e0, 0x1f];
const MASKS_565: [u32; 3] = [0xf800, 0x7e0, 0x1f];

enum Coding {
    Indices(Colour),
    Runs(Colour),
    /// The bits of a pixel that hold red, green and blue.
    Masks([u32; 3]),
}

pub(super) struct Bmp {
    size: Size,
    is_bottom_up: bool,
    bits: usize,
    coding: Coding,
    pixels_at: u64,
}

impl Bmp {
    pub fn read(reader: &mut impl Read) -> Result<Self, ImageError> {
        let mut start = [0; FILE_HEADER_BYTES + 4];
        reader.read_exact(&mut start)?;
        let header_len = little_endian(&start[FILE_HEADER_BYTES..]) as usize;
        if ![CORE_HEADER_BYTES, PLAIN_HEADER_BYTES, 52, 56, 64, 108, 124].contains(&header_len) {
            return Err(unsupported(format!("its header has {header_len} bytes")));
        }
        let mut header = [0; 124];
        reader.read_exact(&mut header[4..header_len])?;
        let field = |at: usize, len: usize| little_endian(&header[at..at + len]);
        let is_core = header_len == CORE_HEADER_BYTES;
        let (width, height, bits) = if is_core {
            (field(4, 2), field(6, 2) as i32, field(10, 2) as usize)
        } else {
            (field(4, 4), field(8, 4) as i32, field(14, 2) as usize)
        };
        let (compression, colours) = (field(16, 4), field(32, 4) as usize);
        let mut header_end = FILE_HEADER_BYTES + header_len;

        let coding = match (compression, bits) {
            (PLAIN, 1 | 2 | 4 | 8) | (RUNS_OF_8_BITS, 8) | (RUNS_OF_4_BITS, 4) => {
                let count = if colours == 0 { 1 << bits } else { colours };
                let entry_len = if is_core { 3 } else { 4 };
                let mut entries = vec![0; count.min(256) * entry_len];
                reader.read_exact(&mut entries)?;
                header_end += count * entry_len;
                let palette = entries.chunks(entry_len).map(|bgr| [bgr[2], bgr[1], bgr[0]]);
                let colour = Colour::of_palette(palette.collect());
                if compression == PLAIN { Coding::Indices(colour) } else { Coding::Runs(colour) }
            }
            (PLAIN, 16) => Coding::Masks(MASKS_555),
            (PLAIN, 24 | 32) => Coding::Masks(BYTE_MASKS),
            (BIT_FIELDS, 16 | 24 | 32) => {
                if header_len == PLAIN_HEADER_BYTES {
                    reader.read_exact(&mut header[40..52])?;
                    header_end += 12;
                }
                let masks = [40, 44, 48].map(|at| little_endian(&header[at..at + 4]));
                Coding::Masks(checked_masks(masks, bits)?)
            }
            _ => {
                return Err(unsupported(format!("{bits} bits with compression {compression}")));
            }
        };
        // Some writers leave the offset out, or do not count the palette in it.
        let stated = little_endian(&start[10..14]) as usize;
        let is_unset = stated == 0 || stated == FILE_HEADER_BYTES + header_len;
        Ok(Self {
            size: Size::new(height.unsigned_abs() as usize, width as usize),
            is_bottom_up: height > 0,
            bits,
            coding,
            pixels_at: if is_unset { header_end } else { stated } as u64,
        })
    }

    /// Fills `indices` with a byte for each pixel. Pixels that the runs skip get index 0.
    fn expand_runs(&self, mut data: &[u8], indices: &mut [u8]) -> Result<(), ImageError> {
        let width = self.size.width;
        let mut take = |len: usize| data.split_off(..len).ok_or(ImageError::Truncated);
        let index = |byte: u8, at: usize| match (self.bits, at % 2) {
            (4, 0) => byte >> 4,
            (4, _) => byte & 15,
            _ => byte,
        };
        indices.fill(0);
        let mut at = 0;
        // It stays at the width after a row's last pixel, until the code that ends the row.
        let mut x = 0;
        while at < indices.len() {
            let code = take(2)?;
            match (usize::from(code[0]), code[1]) {
                (0, 0) => (at, x) = (at.next_multiple_of(width), 0),
                (0, 1) => break,
                (0, 2) => {
                    let step = take(2)?;
                    at += usize::from(step[0]) + usize::from(step[1]) * width;
                    x = at % width;
                }
                (0, count) => {
                    let count = usize::from(count);
                    let bytes = take((count * self.bits).div_ceil(8).next_multiple_of(2))?;
                    for (number, to) in indices[at..].iter_mut().take(count).enumerate() {
                        *to = index(bytes[number * self.bits / 8], number);
                    }
                    (at, x) = (at + count, x + count);
                }
                (count, byte) => {
                    let count = count.min(width.saturating_sub(x));
                    for (number, to) in indices[at..].iter_mut().take(count).enumerate() {
                        *to = index(byte, number);
                    }
                    (at, x) = (at + count, x + count);
                }
            }
        }
        Ok(())
    }

    fn to_rgb(&self, masks: [u32; 3], row: &[u8], rgb: &mut [u8]) {
        if (self.bits, masks) == (24, BYTE_MASKS) {
            let pixels = rgb.as_chunks_mut().0.iter_mut().zip(row.as_chunks().0);
            return pixels.for_each(|(to, &[blue, green, red])| *to = [red, green, blue]);
        }
        let pixels = rgb.as_chunks_mut().0.iter_mut().zip(row.chunks_exact(self.bits / 8));
        let shifts = masks.map(u32::trailing_zeros);
        if self.bits == 16 {
            for (to, from) in pixels {
                let pixel = little_endian(from);
                *to = masks.map(|mask| ((pixel & mask) * 255 / mask) as u8);
            }
        } else {
            pixels.for_each(|(to, from)| *to = shifts.map(|shift| from[shift as usize / 8]));
        }
    }
}

impl Page for Bmp {
    fn size(&self) -> Size {
        self.size
    }

    fn memory(&self, _: u64) -> Memory {
        let scratch = match self.coding {
            Coding::Indices(_) => 0,
            Coding::Runs(_) => self.size.area(),
            Coding::Masks(_) => 3 * self.size.width,
        };
        Memory { scratch, heap: 0 }
    }

    fn samples(&self) -> Result<Samples, ImageError> {
        let (colour, depth) = match &self.coding {
            Coding::Indices(colour) if self.bits < 8 => (colour, Depth::Packed(self.bits)),
            Coding::Indices(colour) | Coding::Runs(colour) => (colour, Depth::Byte),
            Coding::Masks(_) => return Ok(Samples::bytes(3)),
        };
        Ok(Samples { colour: colour.clone(), ..Samples::interleaved(1, depth) })
    }

    fn cells(&self) -> Result<NumberLayout, ImageError> {
        let (bits, channels) = match self.coding {
            Coding::Indices(_) => (self.bits, 1),
            Coding::Runs(_) => (8, 1),
            Coding::Masks(_) if self.bits == 16 => {
                return Err(ImageError::Unfit(
                    "it is a BMP with 16-bit colours, which holds no numbers; save it as PNG"
                        .into(),
                ));
            }
            Coding::Masks(_) => (8, 3),
        };
        Ok(NumberLayout::interleaved(Element::native(Number::Unsigned, bits), channels))
    }

    fn read_rows(
        &self,
        file: &[u8],
        window: &Rect,
        scratch: &mut [u8],
        sink: RowSink<'_>,
    ) -> Result<(), ImageError> {
        let Size { height, width } = self.size;
        let stored = |y: usize| if self.is_bottom_up { height - 1 - y } else { y };
        if let Coding::Runs(_) = self.coding {
            self.expand_runs(file.get(self.pixels_at as usize..).unwrap_or_default(), scratch)?;
            window.rows.clone().for_each(|y| sink(y, &scratch[stored(y) * width..]));
            return Ok(());
        }
        let row_len = (width * self.bits).div_ceil(8);
        let stride = row_len.next_multiple_of(4);
        // The last row's padding may be missing.
        let len = stride.saturating_mul(height - 1).saturating_add(row_len);
        let pixels = part(file, self.pixels_at, len as u64)?;
        for y in window.rows.clone() {
            let row = &pixels[stored(y) * stride..][..row_len];
            if let Coding::Masks(masks) = self.coding {
                self.to_rgb(masks, row, scratch);
                sink(y, scratch);
            } else {
                sink(y, row);
            }
        }
        Ok(())
    }
}

fn checked_masks(masks: [u32; 3], bits: usize) -> Result<[u32; 3], ImageError> {
    let is_a_byte = |mask: &u32| (0..bits).step_by(8).any(|shift| *mask == 0xff << shift);
    match (bits, masks) {
        (16, MASKS_555 | MASKS_565) => Ok(masks),
        (32, [0, 0, 0]) => Ok(BYTE_MASKS),
        (24 | 32, _) if masks.iter().all(is_a_byte) => Ok(masks),
        _ => Err(unsupported(format!("its colours have the bit masks {masks:x?}"))),
    }
}

fn little_endian(bytes: &[u8]) -> u32 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte))
}

fn unsupported(detail: String) -> ImageError {
    ImageError::unsupported("BMP", detail)
}

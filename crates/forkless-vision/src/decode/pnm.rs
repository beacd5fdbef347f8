//! Reads PBM, PGM, PPM and PAM files, in binary or as text.
//!
//! It is done by hand because the `image` crate rescales the numbers, which masks and depth need as
//! they are stored, and rounds them differently from Pillow.

use std::io::{BufRead, Seek};

use super::{
    element::{Element, Number},
    page::{Page, part},
    raster::{NumberLayout, RowSink},
    samples::{Depth, Samples},
};
use crate::{ImageError, Memory, Rect, Size};

const MAX_WORD_BYTES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Coding {
    /// A digit for each pixel, of which 1 is black.
    TextBits,
    Text,
    /// A bit for each pixel, of which 1 is black.
    Bits,
    Binary,
}

pub(super) struct Pnm {
    size: Size,
    channels: usize,
    maximum: u16,
    coding: Coding,
    pixels_at: u64,
}

impl Pnm {
    pub fn read(reader: &mut (impl BufRead + Seek)) -> Result<Self, ImageError> {
        let mut word = Vec::new();
        read_word(reader, &mut word, MAX_WORD_BYTES)?;
        let (coding, channels) = match &word[..] {
            b"P1" => (Coding::TextBits, 1),
            b"P2" => (Coding::Text, 1),
            b"P3" => (Coding::Text, 3),
            b"P4" => (Coding::Bits, 1),
            b"P5" => (Coding::Binary, 1),
            b"P6" => (Coding::Binary, 3),
            b"P7" => (Coding::Binary, 0),
            _ => return Err(ImageError::UnknownFormat("")),
        };
        let [width, height, channels, maximum] = if channels == 0 {
            read_pam_header(reader, &mut word)?
        } else {
            let mut number = || read_number(reader, &mut word, MAX_WORD_BYTES);
            let has_maximum = matches!(coding, Coding::Text | Coding::Binary);
            [number()?, number()?, channels, if has_maximum { number()? } else { 1 }]
        };
        let Ok(maximum @ 1..) = u16::try_from(maximum) else {
            return Err(ImageError::damaged("PNM", format!("its largest value is {maximum}")));
        };
        if !(1..=4).contains(&channels) {
            return Err(ImageError::unsupported("PNM", format!("it has {channels} channels")));
        }
        Ok(Self {
            size: Size::new(height as usize, width as usize),
            channels: channels as usize,
            maximum,
            coding,
            pixels_at: reader.stream_position()?,
        })
    }

    /// Of a sample in the rows that `read_rows` gives.
    fn bits(&self) -> usize {
        match (self.coding, self.maximum) {
            (Coding::Bits, _) => 1,
            (Coding::TextBits | Coding::Text | Coding::Binary, ..=255) => 8,
            (Coding::TextBits | Coding::Text | Coding::Binary, 256..) => 16,
        }
    }

    fn row_len(&self) -> usize {
        (self.size.width * self.channels * self.bits()).div_ceil(8)
    }

    fn read_text(
        &self,
        mut text: &[u8],
        row: &mut [u8],
        sink: RowSink<'_>,
    ) -> Result<(), ImageError> {
        let is_bits = self.coding == Coding::TextBits;
        let max_digits = if is_bits { 1 } else { MAX_WORD_BYTES };
        let sample_len = self.bits() / 8;
        let mut word = Vec::new();
        for y in 0..self.size.height {
            for sample in row.chunks_exact_mut(sample_len) {
                let value = read_number(&mut text, &mut word, max_digits)?;
                if value > self.maximum.into() {
                    let problem = format!("{value} is over its largest value, {}", self.maximum);
                    return Err(ImageError::damaged("PNM", problem));
                }
                let value = value ^ u32::from(is_bits);
                sample.copy_from_slice(&value.to_be_bytes()[4 - sample_len..]);
            }
            sink(y, row);
        }
        Ok(())
    }
}

impl Page for Pnm {
    fn size(&self) -> Size {
        self.size
    }

    fn memory(&self, _: u64) -> Memory {
        Memory { scratch: self.row_len(), heap: 0 }
    }

    fn samples(&self) -> Result<Samples, ImageError> {
        let depth = match (self.bits(), self.maximum, self.channels) {
            (1, _, _) => Depth::Packed(1),
            (_, 255, _) => Depth::Byte,
            (_, u16::MAX, 1 | 2) => Depth::Word(0),
            (_, maximum, _) => Depth::UpTo(maximum),
        };
        Ok(Samples::interleaved(self.channels, depth))
    }

    fn cells(&self) -> Result<NumberLayout, ImageError> {
        let element = Element { number: Number::Unsigned, bits: self.bits(), is_big_endian: true };
        Ok(NumberLayout::interleaved(element, self.channels))
    }

    fn read_rows(
        &self,
        file: &[u8],
        window: &Rect,
        scratch: &mut [u8],
        sink: RowSink<'_>,
    ) -> Result<(), ImageError> {
        if matches!(self.coding, Coding::Text | Coding::TextBits) {
            return self.read_text(&file[self.pixels_at as usize..], scratch, sink);
        }
        let row_len = self.row_len();
        let pixels = part(file, self.pixels_at, row_len.saturating_mul(self.size.height) as u64)?;
        for y in window.rows.clone() {
            let row = &pixels[y * row_len..][..row_len];
            if self.coding == Coding::Bits {
                scratch.iter_mut().zip(row).for_each(|(to, from)| *to = !from);
                sink(y, scratch);
            } else {
                sink(y, row);
            }
        }
        Ok(())
    }
}

/// The width, the height, the channels and the largest value.
fn read_pam_header(reader: &mut impl BufRead, word: &mut Vec<u8>) -> Result<[u32; 4], ImageError> {
    const KEYS: [&[u8]; 4] = [b"WIDTH", b"HEIGHT", b"DEPTH", b"MAXVAL"];
    let mut values = [0; 4];
    while word != b"ENDHDR" {
        read_word(reader, word, MAX_WORD_BYTES)?;
        if let Some(at) = KEYS.iter().position(|key| key == word) {
            values[at] = read_number(reader, word, MAX_WORD_BYTES)?;
        }
    }
    Ok(values)
}

fn read_number(
    reader: &mut impl BufRead,
    word: &mut Vec<u8>,
    max_digits: usize,
) -> Result<u32, ImageError> {
    read_word(reader, word, max_digits)?;
    let number = str::from_utf8(word).ok().and_then(|word| word.parse().ok());
    number.ok_or_else(|| {
        ImageError::damaged("PNM", format!("it has \"{}\" for a number", word.escape_ascii()))
    })
}

/// Reads a word and the one space after it, or stops after `max_len` bytes. Comments are skipped.
fn read_word(
    reader: &mut impl BufRead,
    word: &mut Vec<u8>,
    max_len: usize,
) -> Result<(), ImageError> {
    word.clear();
    let mut is_in_comment = false;
    while word.len() < max_len
        && let Some(&byte) = reader.fill_buf()?.first()
    {
        reader.consume(1);
        match byte {
            _ if is_in_comment => is_in_comment = !matches!(byte, b'\n' | b'\r'),
            b'#' => is_in_comment = true,
            b' ' | b'\t'..=b'\r' if word.is_empty() => {}
            b' ' | b'\t'..=b'\r' => break,
            _ => word.push(byte),
        }
    }
    if word.is_empty() { Err(ImageError::Truncated) } else { Ok(()) }
}

//! Converts rows as decoders give them into the wanted 8-bit channels, as Pillow's `convert` does.
//! Every decoder passes its rows to a [`WindowWriter`].

use super::Sink;
use crate::{
    Channels, Rect, Size,
    kernels::{
        colour::luma,
        rows::{Rows, buffer_len, stride},
    },
};

/// Few enough rows to stay in the nearest cache, and enough to make a call worth while.
pub(super) const STRIP_ROWS: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Colour {
    Gray,
    /// 0 is white.
    InvertedGray,
    Rgb,
    /// Multiplied by the alpha that follows it.
    PremultipliedRgb,
    Cmyk,
    /// As Adobe's programs write JPEG: 255 means no ink.
    InvertedCmyk,
    Palette(Vec<[u8; 3]>),
}

impl Colour {
    /// For a GIF or a BMP. Pillow takes a palette that counts up from black as plain grey, which
    /// shows for an index beyond its end.
    pub fn of_palette(mut colours: Vec<[u8; 3]>) -> Self {
        if colours.iter().zip(0..=u8::MAX).all(|(colour, level)| *colour == [level; 3]) {
            colours = (0..=u8::MAX).map(|level| [level; 3]).collect();
        }
        Self::Palette(colours)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Depth {
    /// 1, 2 or 4 bits, the first sample in a byte's highest.
    Packed(usize),
    Byte,
    /// Two bytes, of which the one at this offset is the high one. Pillow too keeps only that.
    Word(usize),
    /// From 0 to this maximum, in one byte or in two with the high one first.
    UpTo(u16),
    /// Single precision, of which 0 to 255 are the levels.
    Float,
}

impl Depth {
    pub const NATIVE_WORD: Self = Self::Word(cfg!(target_endian = "little") as usize);
}

/// How a decoder's rows are laid out.
#[derive(Clone, Debug)]
pub(super) struct Samples {
    pub colour: Colour,
    pub depth: Depth,
    /// Samples from one pixel to the next. Those after the colour's own, such as alpha, are ignored.
    pub per_pixel: usize,
    /// Bytes from one channel's plane to the next, or 0 if channels are interleaved.
    pub plane_stride: usize,
}

impl Samples {
    /// Grey or RGB, with alpha if `per_pixel` is even.
    pub fn interleaved(per_pixel: usize, depth: Depth) -> Self {
        let colour = if per_pixel < 3 { Colour::Gray } else { Colour::Rgb };
        Self { colour, depth, per_pixel, plane_stride: 0 }
    }

    pub fn bytes(per_pixel: usize) -> Self {
        Self::interleaved(per_pixel, Depth::Byte)
    }

    fn get(&self, row: &[u8], x: usize, channel: usize) -> u8 {
        let at = x * self.per_pixel + if self.plane_stride == 0 { channel } else { 0 };
        let row = &row[channel * self.plane_stride..];
        match self.depth {
            Depth::Byte => row[at],
            Depth::Word(high) => row[2 * at + high],
            Depth::UpTo(maximum) => self.rescale(row, at, maximum),
            Depth::Float => bytemuck::pod_read_unaligned::<f32>(&row[4 * at..][..4]) as u8,
            Depth::Packed(bits) => {
                let most = (1u8 << bits) - 1;
                let value = row[at * bits / 8] >> (8 - bits - at * bits % 8) & most;
                if matches!(self.colour, Colour::Palette(_)) { value } else { value * (255 / most) }
            }
        }
    }

    /// Pillow rounds deep grey to 16 bits, of which we keep the high 8, and all else to 8 bits.
    fn rescale(&self, row: &[u8], at: usize, maximum: u16) -> u8 {
        let is_deep = maximum > 255;
        let value = if is_deep {
            u16::from_be_bytes([row[2 * at], row[2 * at + 1]])
        } else {
            row[at].into()
        };
        let fraction = f64::from(value) / f64::from(maximum);
        if is_deep && self.colour == Colour::Gray {
            ((fraction * 65535.0).round_ties_even() as u16 >> 8) as u8
        } else {
            (fraction * 255.0).round_ties_even() as u8
        }
    }

    fn rgb(&self, row: &[u8], x: usize) -> [u8; 3] {
        let get = |channel| self.get(row, x, channel);
        let without_ink = |ink: [u8; 3], light: u8| ink.map(|ink| light - scale(ink, light));
        match &self.colour {
            Colour::Gray => [get(0); 3],
            Colour::InvertedGray => [!get(0); 3],
            Colour::Rgb => [0, 1, 2].map(get),
            Colour::PremultipliedRgb => [0, 1, 2].map(|channel| {
                let level = (u32::from(get(channel)) * 255).checked_div(get(3).into());
                level.unwrap_or(0).min(255) as u8
            }),
            Colour::Cmyk => without_ink([0, 1, 2].map(get), !get(3)),
            Colour::InvertedCmyk => without_ink([0, 1, 2].map(|channel| !get(channel)), get(3)),
            Colour::Palette(colours) => {
                colours.get(usize::from(get(0))).copied().unwrap_or_default()
            }
        }
    }

    /// Fills `output` from the pixel at `left` on.
    fn convert(&self, row: &[u8], left: usize, channels: Channels, output: &mut [u8]) {
        let is_plain = self.depth == Depth::Byte && self.plane_stride == 0;
        let from_left = || &row[left * self.per_pixel..];
        // Interleaved bytes have fast loops for the usual conversions.
        let plain = if is_plain { Some((&self.colour, self.per_pixel)) } else { None };
        match (plain, channels) {
            (Some((Colour::Rgb, 3)), Channels::Rgb) | (Some((Colour::Gray, 1)), Channels::Gray) => {
                output.copy_from_slice(&from_left()[..output.len()]);
            }
            (Some((Colour::Gray, 1)), Channels::Rgb) => {
                output
                    .as_chunks_mut()
                    .0
                    .iter_mut()
                    .zip(from_left())
                    .for_each(|(to, &gray)| *to = [gray; 3]);
            }
            (Some((Colour::Rgb, 4)), Channels::Rgb) => {
                let pixels = output.as_chunks_mut().0.iter_mut().zip(from_left().as_chunks().0);
                pixels.for_each(|(to, &[r, g, b, _])| *to = [r, g, b]);
            }
            (Some((Colour::Rgb, 3)), Channels::Gray) => {
                output
                    .iter_mut()
                    .zip(from_left().as_chunks().0)
                    .for_each(|(to, &rgb)| *to = luma(rgb));
            }
            (_, Channels::Rgb) => {
                output
                    .as_chunks_mut()
                    .0
                    .iter_mut()
                    .zip(left..)
                    .for_each(|(to, x)| *to = self.rgb(row, x));
            }
            (_, Channels::Gray) => {
                output.iter_mut().zip(left..).for_each(|(to, x)| *to = luma(self.rgb(row, x)))
            }
        }
    }
}

impl Samples {
    /// Gives `pixels` the levels that Pillow's `convert` does, if these samples are grey of 16 bits.
    fn clip_deep_grey(&self, row: &[u8], left: usize, pixels: std::slice::ChunksMut<'_, u8>) {
        let (high, max) = match (&self.colour, self.depth) {
            (Colour::Gray, Depth::Word(high)) => (high, u16::MAX),
            (Colour::Gray, Depth::UpTo(max @ 256..)) => (0, max),
            _ => return,
        };
        for (pixel, word) in pixels.zip(row.chunks(2 * self.per_pixel).skip(left)) {
            let stored = u16::from_be_bytes([word[high], word[1 - high]]);
            // Pillow first stretches the samples to 16 bits. The cast clips at 255.
            pixel.fill((f64::from(stored) / f64::from(max) * 65535.0).round_ties_even() as u8);
        }
    }
}

/// `a * b / 255`, rounded.
fn scale(a: u8, b: u8) -> u8 {
    ((u32::from(a) * u32::from(b) + 127) / 255) as u8
}

/// Cuts a window out of a decoder's rows, converts it and passes it on in strips.
pub(super) struct WindowWriter<'a> {
    pub window: &'a Rect,
    /// As in [`Plan`](crate::Plan).
    pub clips_deep_grey: bool,
    channels: Channels,
    strip: &'a mut [u8],
    filled: usize,
    sink: Sink<'a>,
}

impl<'a> WindowWriter<'a> {
    pub fn scratch_len(window: &Rect, channels: Channels) -> usize {
        buffer_len(
            Size::new(STRIP_ROWS.min(window.rows.len()), window.columns.len()),
            channels.count(),
        )
    }

    pub fn new(window: &'a Rect, channels: Channels, strip: &'a mut [u8], sink: Sink<'a>) -> Self {
        Self { window, clips_deep_grey: false, channels, strip, filled: 0, sink }
    }

    /// Takes row `y` of the image, whose first pixel is in column `left`. Rows come in order.
    pub fn row(&mut self, y: usize, left: usize, row: &[u8], samples: &Samples) {
        if !self.window.rows.contains(&y) {
            return;
        }
        let width = self.window.columns.len();
        let channels = self.channels.count();
        let output = &mut self.strip[self.filled * stride(width, channels)..][..width * channels];
        let first = self.window.columns.start - left;
        samples.convert(row, first, self.channels, output);
        if self.clips_deep_grey {
            samples.clip_deep_grey(row, first, output.chunks_mut(channels));
        }
        self.filled += 1;
        if self.filled == STRIP_ROWS || y + 1 == self.window.rows.end {
            let size = Size::new(std::mem::take(&mut self.filled), width);
            (self.sink)(Rows::new(self.strip, size, channels));
        }
    }

    /// Takes the next rows of the window, with no copy if they need no conversion.
    pub fn strip(&mut self, top: usize, left: usize, rows: Rows<'_>, samples: &Samples) {
        if rows.channels == self.channels.count() {
            (self.sink)(rows.columns(self.window.columns.start - left, self.window.columns.len()));
        } else {
            (0..rows.size.height).for_each(|y| self.row(top + y, left, rows.row(y), samples));
        }
    }

    pub fn image(&mut self, image: &[u8], stride: usize, samples: &Samples) {
        self.window.rows.clone().for_each(|y| self.row(y, 0, &image[y * stride..], samples));
    }
}

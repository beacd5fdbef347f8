//! From a file's bytes to rows of 8-bit pixels. The format comes from the bytes, not the name.

pub(crate) mod element;
mod exif;
mod jpeg;
pub(crate) mod npy;
mod other;
mod patched;
mod png;
pub(crate) mod raster;
mod samples;
mod tiff;

use std::io::{BufRead, Seek};

use serde::{Deserialize, Serialize};

use crate::{
    ImageError, Memory, Plan, Rect, Size,
    kernels::rows::{OVERRUN, Rows, buffer_len, stride},
};
use samples::{Emitter, Samples};

/// The default limit on an image's pixels. It admits the photos of 200-megapixel cameras.
pub const MAX_PIXELS: u64 = 1 << 28;

/// Takes the rows of a window from top to bottom, some at a time.
type Sink<'a> = &'a mut dyn FnMut(Rows<'_>);

/// What an image file says about itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// The size as stored, before any orientation is applied.
    pub size: Size,
    /// The EXIF orientation to apply, from 1 (none) to 8.
    pub orientation: u8,
    format: Format,
}

impl Header {
    /// Makes it the header of the same file decoded at `1 / divisor` of its size, if that can be.
    pub(crate) fn reduce(&mut self, divisor: usize) -> bool {
        let Format::Jpeg(frame) = &mut self.format else { return false };
        frame.reduce(divisor).map(|size| self.size = size).is_some()
    }

    /// The same file, to be decoded without any shortcut of ours.
    pub(crate) fn for_reference(&self) -> Self {
        let mut header = self.clone();
        if let Format::Jpeg(frame) = &mut header.format {
            frame.libjpeg_only = true;
        }
        header
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Format {
    Jpeg(jpeg::Frame),
    /// A decoder whose memory does not depend on the window.
    Whole {
        codec: Codec,
        scratch: usize,
        heap: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Codec {
    Png,
    Tiff,
    Other(other::Kind),
}

/// Reads an image's header, holding no more than a few kilobytes of the file at once.
///
/// Orientation is reported if `exif` is set, and for TIFF always, since Pillow always applies it.
pub fn probe(
    reader: &mut (impl BufRead + Seek),
    file_len: u64,
    exif: bool,
    max_pixels: u64,
) -> Result<Header, ImageError> {
    let header = probe_any(reader, file_len, exif, max_pixels)?;
    if let Format::Whole { codec: Codec::Tiff, .. } = header.format {
        reader.rewind()?;
        tiff::check_picture(reader)?;
    }
    Ok(header)
}

/// It also takes files whose numbers are no colours.
fn probe_any(
    reader: &mut (impl BufRead + Seek),
    file_len: u64,
    exif: bool,
    max_pixels: u64,
) -> Result<Header, ImageError> {
    let header = match reader.fill_buf()? {
        [] => Err(ImageError::Empty),
        [0xff, 0xd8, 0xff, ..] => jpeg::probe(reader, exif),
        [0x89, b'P', b'N', b'G', ..] => png::probe(reader, exif),
        [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => {
            tiff::probe(reader, file_len)
        }
        start => match other::Kind::of(start) {
            Some(kind) => other::probe(kind, reader, file_len, exif),
            None => Err(ImageError::UnknownFormat(what_else(start))),
        },
    }?;
    check_size(header.size, max_pixels).map(|()| header)
}

fn check_size(size: Size, max_pixels: u64) -> Result<(), ImageError> {
    match size.area() as u64 {
        0 => Err(ImageError::damaged("image", "its header gives a height or width of 0")),
        pixels if pixels > max_pixels => Err(ImageError::TooLarge { size, limit: max_pixels }),
        _ => Ok(()),
    }
}

fn what_else(start: &[u8]) -> &'static str {
    match (start.trim_ascii_start(), start.get(4..12).unwrap_or_default()) {
        ([b'<', ..] | [b'{', ..], _) => ", but text, such as the error page of a failed download",
        (text, _) if text.starts_with(b"version https://git-lfs") => {
            ", but a Git LFS pointer: run `git lfs pull`"
        }
        (_, b"ftypheic" | b"ftypheix" | b"ftypmif1" | b"ftypavif") => {
            ", but HEIC or AVIF: convert it to JPEG"
        }
        ([0x1a, 0x45, 0xdf, 0xa3, ..], _)
        | (_, [b'f', b't', b'y', b'p', ..] | [.., b'A', b'V', b'I', _]) => {
            ", but a video, which takes a dataset with `frames`, such as VideoList"
        }
        _ => "",
    }
}

/// What a plan is run on.
#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    /// A whole file, and the header that [`probe`] read from it.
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
            &Self::File(&Header { format: Format::Whole { scratch, heap, .. }, .. }, _) => {
                Memory { scratch, heap }
            }
            Self::Pixels(_) | Self::Part(..) => Memory::default(),
        };
        let strip = Emitter::scratch_len(window, plan.channels);
        Memory { scratch: decoder.scratch.saturating_add(strip), heap: decoder.heap }
    }

    pub(crate) fn decode(
        &self,
        plan: &Plan,
        window: &Rect,
        scratch: &mut [u8],
        sink: Sink<'_>,
    ) -> Result<(), ImageError> {
        let (strip, scratch) = scratch.split_at_mut(Emitter::scratch_len(window, plan.channels));
        let mut emitter = Emitter::new(window, plan.channels, strip, sink);
        match *self {
            Self::File(header, bytes) => match &header.format {
                Format::Jpeg(frame) => jpeg::decode(bytes, frame, scratch, &mut emitter),
                &Format::Whole { codec, scratch: len, .. } => {
                    let scratch = &mut scratch[..len];
                    match codec {
                        Codec::Png => png::decode(bytes, header.size, scratch, &mut emitter),
                        Codec::Tiff => tiff::decode(bytes, header.size, scratch, &mut emitter),
                        Codec::Other(kind) => {
                            other::decode(kind, bytes, header.size, scratch, &mut emitter)
                        }
                    }
                }
            },
            Self::Pixels(pixels) => {
                let channels = plan.channels.count();
                emitter.image(pixels, plan.source.width * channels, &Samples::bytes(channels));
                Ok(())
            }
            Self::Part(part, pixels) => {
                let above = (window.rows.start - part.rows.start) * stride(part.columns.len(), 3);
                let size = Size::new(window.rows.len(), part.columns.len());
                let rows = Rows::new(&pixels[above..], size, 3);
                emitter.strip(window.rows.start, part.columns.start, rows, &Samples::bytes(3));
                Ok(())
            }
        }
    }
}

//! Decodes image files into rows of 8-bit pixels. The format comes from the bytes, not the name.
//!
//! The `forkless` crate calls [`probe`] for a file's header. `execute` then gets the rows through
//! [`Source`]. Each format has a module here, and `raster` reads files of numbers.

pub(crate) mod element;
mod exif;
mod jpeg;
pub(crate) mod npy;
mod other;
mod patched;
mod png;
pub(crate) mod raster;
mod samples;
mod source;
mod tiff;

use std::io::{BufRead, Seek};

use serde::{Deserialize, Serialize};

use crate::{ImageError, Size, kernels::rows::Rows};
pub use source::Source;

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
    /// Changes the header so that the file is decoded at `1 / divisor` of its size. False if its
    /// format cannot do that.
    pub(crate) fn reduce(&mut self, divisor: usize) -> bool {
        let Format::Jpeg(frame) = &mut self.format else { return false };
        let Some(size) = frame.reduce(divisor) else { return false };
        self.size = size;
        true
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

/// As [`probe`], but it also accepts a TIFF whose numbers are not colours, such as a depth map.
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
            None => Err(ImageError::UnknownFormat(hint_for_unknown_format(start))),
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

fn hint_for_unknown_format(start: &[u8]) -> &'static str {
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
            ", but a video, which takes a dataset with `frames`, such as VideoList or VideoDataset"
        }
        _ => "",
    }
}

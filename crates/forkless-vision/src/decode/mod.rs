//! Decodes image files into rows of 8-bit pixels. The format comes from the bytes, not the name.
//!
//! The `forkless` crate calls [`probe`] for a file's header. `execute` then gets the rows through
//! [`Source`]. Each format has a module here, and `raster` reads files of numbers.

mod bmp;
pub(crate) mod element;
mod gif;
pub(crate) mod intact;
mod jpeg;
pub(crate) mod npy;
mod orientation;
mod page;
mod patched;
mod png;
mod png_metadata;
mod pnm;
pub(crate) mod raster;
mod samples;
mod source;
mod tiff;
mod webp;

use std::io::{BufRead, Seek};

use serde::{Deserialize, Serialize};

use crate::{ImageError, Memory, Size, kernels::rows::Rows};
use page::{Page, PageFormat};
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
    /// With the decoder that reads it as numbers.
    StillWebP(webp::Still, Whole),
    Whole(Whole),
}

/// A decoder whose memory does not depend on the window.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Whole {
    codec: Codec,
    scratch: usize,
    heap: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Codec {
    Png,
    WebP,
    Page(PageFormat),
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
    probe_any(reader, file_len, exif, max_pixels, |page| page.samples().map(drop))
}

/// As [`probe`], where `check` says whether the caller can use what a page holds. A depth map, for
/// example, may hold numbers that are not colours.
fn probe_any(
    reader: &mut (impl BufRead + Seek),
    file_len: u64,
    exif: bool,
    max_pixels: u64,
    check: fn(&dyn Page) -> Result<(), ImageError>,
) -> Result<Header, ImageError> {
    let header = match reader.fill_buf()? {
        [] => return Err(ImageError::Empty),
        [0xff, 0xd8, 0xff, ..] => jpeg::probe(reader, exif)?,
        [0x89, b'P', b'N', b'G', ..] => png::probe(reader, exif)?,
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => {
            webp::probe(reader, file_len, exif)?
        }
        start => {
            let format = PageFormat::of(start).ok_or_else(|| unknown_format(start))?;
            let page = format.open(reader)?;
            check(&*page)?;
            let Memory { scratch, heap } = page.memory(file_len);
            let format = Format::Whole(Whole { codec: Codec::Page(format), scratch, heap });
            Header { size: page.size(), orientation: page.orientation(), format }
        }
    };
    check_size(header.size, max_pixels).map(|()| header)
}

fn check_size(size: Size, max_pixels: u64) -> Result<(), ImageError> {
    match size.area() as u64 {
        0 => Err(ImageError::damaged("image", "its header gives a height or width of 0")),
        pixels if pixels > max_pixels => Err(ImageError::TooLarge { size, limit: max_pixels }),
        _ => Ok(()),
    }
}

fn unknown_format(start: &[u8]) -> ImageError {
    let is_avif = |brands: &[u8]| brands.chunks(4).any(|brand| matches!(brand, b"avif" | b"avis"));
    let format = match start {
        [_, _, _, len, b'f', b't', b'y', b'p', brands @ ..]
            if is_avif(&brands[..brands.len().min(usize::from(*len).saturating_sub(8))]) =>
        {
            "AVIF"
        }
        [0, 0, 0, 12, b'j', b'P', b' ', b' ', ..] | [0xff, 0x4f, 0xff, 0x51, ..] => "JPEG 2000",
        [b'8', b'B', b'P', b'S', ..] => "PSD",
        [b'q', b'o', b'i', b'f', ..] => "QOI",
        [0, 0, 1, 0, 1..=255, 0, ..] => "ICO",
        _ => return ImageError::UnknownFormat(hint_for_unknown_format(start)),
    };
    ImageError::unsupported(format, "only Pillow decodes the format")
}

fn hint_for_unknown_format(start: &[u8]) -> &'static str {
    match (start.trim_ascii_start(), start.get(4..12).unwrap_or_default()) {
        ([b'<', ..] | [b'{', ..], _) => ", but text, such as the error page of a failed download",
        (text, _) if text.starts_with(b"version https://git-lfs") => {
            ", but a Git LFS pointer: run `git lfs pull`"
        }
        (_, b"ftypheic" | b"ftypheix" | b"ftypmif1") => ", but HEIC: convert it to JPEG",
        ([0x1a, 0x45, 0xdf, 0xa3, ..], _)
        | (_, [b'f', b't', b'y', b'p', ..] | [.., b'A', b'V', b'I', _]) => {
            ", but a video, which takes a dataset with `frames`, such as VideoList or VideoDataset"
        }
        _ => "",
    }
}

//! Decodes WebP, BMP, GIF and PNM with the `image` crate, for `source` and `raster`. It reads the
//! whole of the first frame.

use std::io::{BufRead, BufReader, Cursor, Seek};

use image::{ImageDecoder, ImageFormat, ImageReader, Limits};
use serde::{Deserialize, Serialize};

use super::{
    Codec, Format, Header, exif,
    patched::Patched,
    samples::{Depth, Samples, WindowWriter},
};
use crate::{ImageError, Size};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Kind {
    WebP,
    Bmp,
    Gif,
    Pnm,
}

impl Kind {
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some(Self::WebP),
            [b'B', b'M', ..] => Some(Self::Bmp),
            [b'G', b'I', b'F', b'8', ..] => Some(Self::Gif),
            [b'P', b'1'..=b'7', ..] => Some(Self::Pnm),
            _ => None,
        }
    }

    pub fn open<'a>(
        self,
        reader: impl BufRead + Seek + 'a,
    ) -> Result<(impl ImageDecoder + 'a, Size), ImageError> {
        let mut reader = ImageReader::with_format(reader, self.format().0);
        reader.no_limits();
        let decoder = reader.into_decoder().map_err(|error| self.error(error))?;
        let (width, height) = decoder.dimensions();
        Ok((decoder, Size::new(height as usize, width as usize)))
    }

    fn format(self) -> (ImageFormat, &'static str) {
        match self {
            Self::WebP => (ImageFormat::WebP, "WebP"),
            Self::Bmp => (ImageFormat::Bmp, "BMP"),
            Self::Gif => (ImageFormat::Gif, "GIF"),
            Self::Pnm => (ImageFormat::Pnm, "PNM"),
        }
    }

    /// What the decoder allocates beside its output.
    fn heap(self, size: Size, file_len: u64) -> u64 {
        let pixels = (size.area() as u64).min(1 << 48);
        let frames = match self {
            // An animation's canvas, its frame, that frame's planes and alpha, and the coded data.
            Self::WebP => 14 * pixels + 2 * file_len,
            // A frame smaller than the canvas, as colours and as indices.
            Self::Gif => 5 * pixels,
            Self::Bmp | Self::Pnm => 8 * size.width as u64,
        };
        frames + (128 << 10)
    }

    pub fn error(self, error: image::ImageError) -> ImageError {
        match error {
            image::ImageError::IoError(error) => error.into(),
            image::ImageError::Unsupported(what) => ImageError::unsupported(self.format().1, what),
            other => ImageError::damaged(self.format().1, other),
        }
    }
}

pub(super) fn probe(
    kind: Kind,
    reader: impl BufRead + Seek,
    file_len: u64,
    exif: bool,
) -> Result<Header, ImageError> {
    let (mut decoder, size) = kind.open(reader)?;
    let mut limits = Limits::no_limits();
    limits.max_alloc = Some(1 << 20);
    let mut orientation = 1;
    if exif
        && decoder.set_limits(limits).is_ok()
        && let Ok(Some(metadata)) = decoder.exif_metadata()
    {
        orientation = exif::orientation(&metadata);
    }
    let scratch = decoder.total_bytes() as usize;
    let heap = kind.heap(size, file_len);
    Ok(Header {
        size,
        orientation,
        format: Format::Whole { codec: Codec::Other(kind), scratch, heap },
    })
}

pub(super) fn decode(
    kind: Kind,
    bytes: &[u8],
    size: Size,
    scratch: &mut [u8],
    writer: &mut WindowWriter<'_>,
) -> Result<(), ImageError> {
    let patch = if kind == Kind::WebP { unblended_first_frame(bytes) } else { None };
    let (mut decoder, found) =
        kind.open(BufReader::new(Patched { reader: Cursor::new(bytes), patch }))?;
    if (found, decoder.total_bytes()) != (size, scratch.len() as u64) {
        return Err(ImageError::Changed);
    }
    // A GIF's frame has a size of its own, which the header does not bound.
    let mut limits = Limits::no_limits();
    limits.max_alloc = Some(kind.heap(size, bytes.len() as u64));
    decoder.set_limits(limits).map_err(|error| kind.error(error))?;

    let colour = decoder.color_type();
    let depth = if colour.bytes_per_pixel() == colour.channel_count() {
        Depth::Byte
    } else {
        Depth::NATIVE_WORD
    };
    // A run-length BMP may skip pixels, which must not show an earlier sample.
    scratch.fill(0);
    decoder.read_image(scratch).map_err(|error| kind.error(error))?;
    writer.image(
        scratch,
        scratch.len() / size.height,
        &Samples::interleaved(colour.channel_count().into(), depth),
    );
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

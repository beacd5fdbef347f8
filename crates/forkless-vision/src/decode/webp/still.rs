//! Decodes a window of a still WebP with libwebp, for `source`. Rows below the window are not
//! decoded, and only the window is converted to RGB.
#![allow(unsafe_code)]

use libwebp_sys::{
    VP8StatusCode, WEBP_CSP_MODE, WebPDecode, WebPDecoderConfig, WebPGetFeatures, WebPRGBABuffer,
};
use serde::{Deserialize, Serialize};

use crate::{
    ImageError, Memory, Rect, Size,
    decode::samples::{STRIP_ROWS, Samples, WindowWriter},
    kernels::rows::{OVERRUN, Rows, buffer_len, stride},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::decode) struct Still {
    size: Size,
    /// What libwebp allocates.
    heap: u64,
}

impl Still {
    /// A plain lossy file has no alpha, and is decoded a row of blocks at a time.
    pub(super) fn new(size: Size, is_plain_lossy: bool, file_len: u64) -> Self {
        let rows = (96 << 10) + 160 * size.width as u64;
        // Every pixel as ARGB, alpha, the maps of three transforms, and the Huffman tables.
        let whole = (128 << 10) + 6 * size.area() as u64 + 2 * file_len;
        Self { size, heap: rows + if is_plain_lossy { 0 } else { whole } }
    }

    /// For any window, so that a budget that has loaded a file once does so in every epoch.
    pub fn memory(&self) -> Memory {
        Memory { scratch: buffer_len(self.size, 3) + OVERRUN, heap: self.heap }
    }

    /// What to decode so that the window is the same as in a full decode. Upsampling reads one
    /// chroma sample further, and takes a part to start at one.
    fn part(&self, window: &Rect) -> Rect {
        let widened = |range: &std::ops::Range<usize>, len: usize| {
            range.start.saturating_sub(2) / 2 * 2..len.min(range.end + 2)
        };
        Rect {
            rows: widened(&window.rows, self.size.height),
            columns: widened(&window.columns, self.size.width),
        }
    }

    pub fn decode(
        &self,
        bytes: &[u8],
        scratch: &mut [u8],
        writer: &mut WindowWriter<'_>,
    ) -> Result<(), ImageError> {
        let (window, part) = (writer.window.clone(), self.part(writer.window));
        self.decode_part(bytes, &part, scratch)?;
        let pixels = Rows::new(scratch, part.size(), 3);
        for top in window.rows.clone().step_by(STRIP_ROWS) {
            let size = Size::new(STRIP_ROWS.min(window.rows.end - top), part.columns.len());
            let strip = pixels.part(&Rect::new(top - part.rows.start, 0, size));
            writer.strip(top, part.columns.start, strip, &Samples::bytes(3));
        }
        Ok(())
    }

    fn decode_part(&self, bytes: &[u8], part: &Rect, rgb: &mut [u8]) -> Result<(), ImageError> {
        let mut config = WebPDecoderConfig::new().expect("libwebp is linked statically");
        // SAFETY: it reads only `bytes`, and writes only the features.
        check(unsafe { WebPGetFeatures(bytes.as_ptr(), bytes.len(), &mut config.input) })?;
        if Size::new(config.input.height as usize, config.input.width as usize) != self.size {
            return Err(ImageError::Changed);
        }
        // A side has at most 24 bits.
        let options = &mut config.options;
        options.use_cropping = 1;
        (options.crop_top, options.crop_height) = (part.rows.start as i32, part.rows.len() as i32);
        options.crop_left = part.columns.start as i32;
        options.crop_width = part.columns.len() as i32;
        config.output.colorspace = WEBP_CSP_MODE::MODE_RGB;
        config.output.is_external_memory = 1;
        let stride = stride(part.columns.len(), 3) as i32;
        config.output.u.RGBA = WebPRGBABuffer { rgba: rgb.as_mut_ptr(), stride, size: rgb.len() };
        // SAFETY: both slices outlive the call, and libwebp checks the part and the stride against
        // the length of `rgb`. With external memory, it leaves nothing to be freed.
        check(unsafe { WebPDecode(bytes.as_ptr(), bytes.len(), &mut config) })
    }
}

fn check(status: VP8StatusCode) -> Result<(), ImageError> {
    match status {
        VP8StatusCode::VP8_STATUS_OK => Ok(()),
        VP8StatusCode::VP8_STATUS_OUT_OF_MEMORY => {
            Err(ImageError::Io(std::io::ErrorKind::OutOfMemory.into()))
        }
        VP8StatusCode::VP8_STATUS_NOT_ENOUGH_DATA | VP8StatusCode::VP8_STATUS_SUSPENDED => {
            Err(ImageError::Truncated)
        }
        VP8StatusCode::VP8_STATUS_INVALID_PARAM
        | VP8StatusCode::VP8_STATUS_BITSTREAM_ERROR
        | VP8StatusCode::VP8_STATUS_UNSUPPORTED_FEATURE
        | VP8StatusCode::VP8_STATUS_USER_ABORT => {
            Err(ImageError::damaged("WebP", "libwebp finds its coded data invalid"))
        }
    }
}

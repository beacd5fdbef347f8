//! Converts a part of a frame to RGB, for `decoding`. The pixels are those that FFmpeg's own tool
//! gives for the whole frame.

use std::{ffi::c_int, ptr};

use ffmpeg_next::{
    color, ffi,
    format::Pixel,
    software::scaling::{Context, Flags},
};
use forkless_vision::{Rect, Size, Source};

use super::{Frame, Log};
use crate::{VideoError, memory::padded};

type Settings = (Size, Pixel, c_int, color::Range);

/// Keeps its tables for as long as frames are of one kind.
#[derive(Default)]
pub(crate) struct Converter(Option<(Settings, Context)>);

impl Converter {
    /// Fills `output` for a [`Source::Part`], whose rectangle is returned. `part` starts on a whole
    /// chroma sample.
    pub fn convert(
        &mut self,
        frame: &Frame,
        part: &Rect,
        output: &mut [u8],
    ) -> Result<Rect, VideoError> {
        let size = part.size();
        let format = frame.format();
        let (stride, len) = Source::part_layout(padded(size));
        assert!(
            part.rows.end <= frame.height() as usize && part.columns.end <= frame.width() as usize
        );
        assert!(output.len() >= len);
        // SAFETY: it is an int in C. A file may put a number there that the Rust enum lacks.
        let space = unsafe { *(&raw const (*frame.as_ptr()).colorspace).cast::<c_int>() };
        let context = self.context((size, format, space, frame.color_range()))?;
        // SAFETY: the part lies inside the frame, whose rows are padded, and `output` has room for
        // its rows and for what is written past their ends.
        let rows = unsafe {
            let frame = &*frame.as_ptr();
            let format = ffi::AVPixelFormat::from(format);
            let subsampling = (*ffi::av_pix_fmt_desc_get(format)).log2_chroma_h;
            let mut planes = frame.data.map(<*mut u8>::cast_const);
            for (at, plane) in
                planes.iter_mut().enumerate().take(ffi::av_pix_fmt_count_planes(format) as usize)
            {
                let top = part.rows.start >> if matches!(at, 1 | 2) { subsampling } else { 0 };
                let left =
                    ffi::av_image_get_linesize(format, part.columns.start as c_int, at as c_int);
                *plane = plane.offset(top as isize * frame.linesize[at] as isize + left as isize);
            }
            let targets = [output.as_mut_ptr(), ptr::null_mut(), ptr::null_mut(), ptr::null_mut()];
            let strides = [stride as c_int, 0, 0, 0];
            let height = size.height as c_int;
            let from = planes.as_ptr();
            let to = targets.as_ptr();
            ffi::sws_scale(
                context.as_mut_ptr(),
                from,
                frame.linesize.as_ptr(),
                0,
                height,
                to,
                strides.as_ptr(),
            )
        };
        if rows != size.height as c_int {
            return Err(Log::damage("a frame cannot be converted to RGB"));
        }
        Ok(Rect::new(part.rows.start, part.columns.start, padded(size)))
    }

    fn context(&mut self, settings: Settings) -> Result<&mut Context, VideoError> {
        if self.0.as_ref().is_none_or(|known| known.0 != settings) {
            let (size, format, space, range) = settings;
            let mut width = size.width as u32;
            let height = size.height as u32;
            // FFmpeg's portable loop for these leaves an odd last column unwritten. Rows are padded.
            let is_in_pairs = matches!(
                format,
                Pixel::YUV420P
                    | Pixel::YUVJ420P
                    | Pixel::YUV422P
                    | Pixel::YUVJ422P
                    | Pixel::YUVA420P
            );
            if !cfg!(target_arch = "x86_64") && is_in_pairs && height.is_multiple_of(2) {
                width = width.next_multiple_of(2);
            }
            let mut context =
                Context::get(format, width, height, Pixel::RGB24, width, height, Flags::BICUBIC)
                    .map_err(|_| {
                        VideoError::NoDecoder(format!("frames of the format {format:?}"))
                    })?;
            // SAFETY: the context is live, and the tables are FFmpeg's own.
            unsafe {
                let mut from = ptr::null_mut();
                let mut to = ptr::null_mut();
                let [mut is_full, mut to_full, mut brightness, mut contrast, mut saturation] =
                    [0; 5];
                let raw = context.as_mut_ptr();
                ffi::sws_getColorspaceDetails(
                    raw,
                    &mut from,
                    &mut is_full,
                    &mut to,
                    &mut to_full,
                    &mut brightness,
                    &mut contrast,
                    &mut saturation,
                );
                if range != color::Range::Unspecified {
                    is_full = c_int::from(range == color::Range::JPEG);
                }
                let matrix = ffi::sws_getCoefficients(space);
                ffi::sws_setColorspaceDetails(
                    raw, matrix, is_full, matrix, to_full, brightness, contrast, saturation,
                );
            }
            self.0 = Some((settings, context));
        }
        Ok(&mut self.0.as_mut().expect("it has just been made").1)
    }
}

//! FFmpeg's parsers, with which `scan` reads a packet's headers without decoding it.

use std::{
    ffi::c_int,
    ptr::{self, NonNull},
};

use ffmpeg_next::{Packet, Rational, codec::Context, ffi};
use forkless_vision::Size;

use super::context::context_for;
use crate::{VideoError, index::Stream};

// FFmpeg 9 declares the argument as an enum, and earlier ones as an int.
unsafe extern "C" {
    fn av_parser_init(codec: c_int) -> *mut ffi::AVCodecParserContext;
}

pub(crate) struct Parser {
    parser: NonNull<ffi::AVCodecParserContext>,
    context: Context,
}

#[derive(Default)]
pub(crate) struct Parsed {
    pub size: Option<Size>,
    pub bits_per_pixel: Option<u64>,
    /// Its place in the order of showing, in H.264 and HEVC.
    pub order: i32,
    pub is_intra_key: bool,
    pub is_field: bool,
    /// The frame rate that the stream's own headers state.
    pub fps: Option<f64>,
}

impl Parser {
    /// `None` if this FFmpeg has no parser for the codec.
    pub fn new(stream: &Stream) -> Result<Option<Self>, VideoError> {
        let (context, codec) = context_for(stream)?;
        // SAFETY: any codec may be asked for, and a parser that is returned is ours.
        let parser = unsafe {
            let parser = NonNull::new(av_parser_init(ffi::AVCodecID::from(codec.id()) as c_int));
            parser.inspect(|parser| (*parser.as_ptr()).flags |= ffi::PARSER_FLAG_COMPLETE_FRAMES)
        };
        Ok(parser.map(|parser| Self { parser, context }))
    }

    pub fn parse(&mut self, packet: &Packet) -> Parsed {
        let data = packet.data().unwrap_or_default();
        // SAFETY: both contexts are ours, and a packet's data is padded as parsers require.
        let (parser, context) = unsafe {
            let parser = self.parser.as_ptr();
            let context = self.context.as_mut_ptr();
            // MPEG-4's parser reports a size only here, and only if there is none.
            ((*context).height, (*context).width) = (0, 0);
            let mut output = ptr::null_mut();
            let mut output_len = 0;
            let none = ffi::AV_NOPTS_VALUE;
            let start = data.as_ptr();
            let len = data.len() as c_int;
            ffi::av_parser_parse2(
                parser,
                context,
                &mut output,
                &mut output_len,
                start,
                len,
                none,
                none,
                -1,
            );
            (&*parser, &*context)
        };
        let size = |height: c_int, width: c_int| {
            (height > 0 && width > 0).then(|| Size::new(height as usize, width as usize))
        };
        use ffi::AVPictureStructure::*;
        Parsed {
            size: size(parser.height, parser.width).or(size(context.height, context.width)),
            bits_per_pixel: bits_per_pixel(parser.format),
            fps: Some(f64::from(Rational::from(context.framerate)))
                .filter(|fps| fps.is_normal() && *fps > 0.0),
            order: parser.output_picture_number,
            is_intra_key: parser.key_frame == 1
                && parser.pict_type == ffi::AVPictureType::AV_PICTURE_TYPE_I as c_int,
            is_field: matches!(
                parser.picture_structure,
                AV_PICTURE_STRUCTURE_TOP_FIELD | AV_PICTURE_STRUCTURE_BOTTOM_FIELD
            ),
        }
    }
}

fn bits_per_pixel(format: c_int) -> Option<u64> {
    let mut descriptor = ptr::null();
    loop {
        // SAFETY: the descriptors are static, and each comes from the call before.
        unsafe {
            descriptor = ffi::av_pix_fmt_desc_next(descriptor).as_ref()?;
            if ffi::av_pix_fmt_desc_get_id(descriptor) as c_int == format {
                return Some(ffi::av_get_padded_bits_per_pixel(descriptor) as u64);
            }
        }
    }
}

impl Drop for Parser {
    fn drop(&mut self) {
        // SAFETY: the parser is ours and is not used again.
        unsafe { ffi::av_parser_close(self.parser.as_ptr()) };
    }
}

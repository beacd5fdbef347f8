//! Makes a codec context from what the container said of a stream, for `decoder` and `parser`.

use std::ffi::c_int;

use ffmpeg_next::{Codec, codec::Context, ffi};

use crate::{VideoError, index::Stream};

/// The context has none of the decoder's own state until it is opened, which a parser's never is.
pub(super) fn context_for(stream: &Stream) -> Result<(Context, Codec), VideoError> {
    let codec = ffmpeg_next::decoder::find_by_name(&stream.decoder)
        .ok_or_else(|| VideoError::NoDecoder(stream.decoder.clone()))?;
    let mut context = Context::new();
    let len = stream.extradata.len();
    let padding = ffi::AV_INPUT_BUFFER_PADDING_SIZE as usize;
    // SAFETY: the context is ours and not yet open. It takes over the extradata, which comes from
    // FFmpeg's allocator with the padding that it requires.
    unsafe {
        let raw = context.as_mut_ptr();
        let extradata = ffi::av_mallocz(len + padding).cast::<u8>();
        assert!(!raw.is_null() && !extradata.is_null(), "out of memory");
        extradata.copy_from_nonoverlapping(stream.extradata.as_ptr(), len);
        ((*raw).extradata, (*raw).extradata_size) = (extradata, len as c_int);
        ((*raw).height, (*raw).width) = (stream.size.height as c_int, stream.size.width as c_int);
        ((*raw).codec_type, (*raw).codec_id) = (codec.medium().into(), codec.id().into());
        (*raw).codec_tag = stream.codec_tag;
        (*raw).bits_per_coded_sample = stream.bits_per_coded_sample;
        ffi::av_opt_set_int(raw.cast(), c"colorspace".as_ptr(), stream.color_space, 0);
        ffi::av_opt_set_int(raw.cast(), c"color_range".as_ptr(), stream.color_range, 0);
        ffi::av_opt_set_int(raw.cast(), c"field_order".as_ptr(), stream.field_order, 0);
    }
    Ok((context, codec))
}

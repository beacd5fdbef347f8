//! Works out from a stream's headers how much memory decoding it takes. The `forkless` crate
//! reserves that much before it decodes.
//!
//! Frames are kept in scratch memory that we lend to the decoder, so their size is exact. What
//! FFmpeg allocates by itself is estimated from the sizes of its tables, and tests compare that
//! with the kernel's count.

use std::ops::Range;

use forkless_vision::{Memory, Rect, Size, Source};

use crate::{VideoIndex, index::Codec};

/// A decoder's own allocations.
struct DecoderMemory {
    fixed: u64,
    /// These two are in bytes for each 256 pixels.
    for_the_stream: u64,
    for_each_frame: u64,
}

impl VideoIndex {
    /// What [`decode`](crate::decode) needs for `window` of any frames.
    pub fn memory(&self, window: &Rect) -> Memory {
        let converted = Source::part_layout(padded(self.part_for(window).size())).1;
        let frames =
            if self.takes_lent_frames() { self.frames_held() * self.frame_bytes() } else { 0 };
        Memory { scratch: converted + frames as usize, heap: self.heap_bytes() }
    }

    /// What decoding the whole stream takes when it has no scratch for its frames.
    pub(crate) fn measuring_bytes(&self) -> u64 {
        let frames =
            if self.takes_lent_frames() { self.frames_held() * self.frame_bytes() } else { 0 };
        self.heap_bytes()
            + frames
            + self.frames_held() * self.table_bytes_for_a_frame()
            + self.demuxer_bytes.unwrap_or(0)
    }

    pub(crate) fn heap_bytes(&self) -> u64 {
        let DecoderMemory { fixed, for_the_stream, .. } = self.tables();
        let own_frame = if self.stream.codec == Codec::Av1 { self.frame_bytes() } else { 0 };
        let frames = self.frames_held() * (own_frame + self.table_bytes_for_a_frame());
        // A packet is read, copied without its escapes, and may be kept for the next.
        let packets = 4 * self.needs.packet_bytes + self.demuxer_bytes.unwrap_or(0);
        fixed + self.blocks() * for_the_stream + frames + packets
    }

    pub(crate) fn table_bytes_for_a_frame(&self) -> u64 {
        self.blocks() * self.tables().for_each_frame
    }

    /// The part of a frame that is converted to RGB for `window`. It starts on a whole chroma
    /// sample and has a margin for the chroma filter, so its pixels are those of the whole frame.
    pub(crate) fn part_for(&self, window: &Rect) -> Rect {
        const MARGIN: usize = 8;
        let widen = |wanted: &Range<usize>, len: usize, alignment: usize| {
            // The chroma of an odd length is stretched by a ratio that no part of it has.
            if len % 2 == 1 {
                return 0..len;
            }
            let start = wanted.start.saturating_sub(MARGIN) / alignment * alignment;
            start..(wanted.end + MARGIN).next_multiple_of(8).min(len)
        };
        let Size { height, width } = self.size();
        Rect { rows: widen(&window.rows, height, 8), columns: widen(&window.columns, width, 32) }
    }

    /// AV1's decoders allocate their own frames. libaom then copies them into lent ones.
    fn takes_lent_frames(&self) -> bool {
        self.stream.codec != Codec::Av1 || self.is_for_libaom()
    }

    /// It decodes AV1 where FFmpeg has no dav1d.
    fn is_for_libaom(&self) -> bool {
        self.stream.decoder == "libaom-av1"
    }

    /// The reference frames, the frames that wait to be shown, the one being decoded and the one
    /// being read.
    fn frames_held(&self) -> u64 {
        self.needs.reference_frames + self.needs.reordered_frames + 2
    }

    /// Blocks of 256 pixels in a frame, with the padding that decoders ask for.
    fn blocks(&self) -> u64 {
        let Size { height, width } = self.needs.largest;
        let rows = if self.stream.codec != Codec::Av1 {
            height.next_multiple_of(32) + 8
        } else {
            height.next_multiple_of(128)
        };
        (rows * width.next_multiple_of(128)).div_ceil(256) as u64
    }

    fn frame_bytes(&self) -> u64 {
        self.blocks() * 32 * self.needs.bits_per_pixel + 4096
    }

    fn tables(&self) -> DecoderMemory {
        let (kibibytes, for_the_stream, for_each_frame) = match self.stream.codec {
            Codec::H264 => (1536, 160, 160),
            Codec::Hevc => (1024, 400, 256),
            Codec::Vp8 => (512, 160, 8),
            Codec::Vp9 => (512, 128, 64),
            Codec::Av1 if self.is_for_libaom() => (6144, 512, 192),
            Codec::Av1 => (2048, 256, 48),
            Codec::Mpeg4 => (512, 320, 64),
            Codec::Mjpeg => (512, 32, 0),
            Codec::Other => (2048, 1024, 64),
        };
        DecoderMemory { fixed: kibibytes << 10, for_the_stream, for_each_frame }
    }
}

/// The converter writes whole groups of 16 pixels.
pub(crate) fn padded(size: Size) -> Size {
    Size::new(size.height, size.width.next_multiple_of(16))
}

//! FFmpeg's decoder for one stream. `decoding` runs it on the calling thread.

use std::{ffi::c_int, mem::ManuallyDrop};

use ffmpeg_next::{
    Discard, Error, Packet,
    codec::{Capabilities, decoder::Opened},
    ffi,
};

use super::{
    Frame, Log,
    context::context_for,
    frame_pool::{FramePool, get_buffer},
};
use crate::{VideoError, VideoIndex, accounting::MemoryAccount};

pub(crate) struct Decoder<'a> {
    /// They use the pool, and so are dropped first.
    ffmpeg: ManuallyDrop<(Opened, Frame)>,
    _pool: OwnedPool<'a>,
    account: &'a MemoryAccount<'a>,
}

/// Not a `Box`, since FFmpeg has the pointer too.
struct OwnedPool<'a>(*mut FramePool<'a>);

impl<'a> Decoder<'a> {
    /// Frames go in `scratch`, and those that do not fit are charged to `account`.
    pub fn open(
        index: &VideoIndex,
        scratch: &'a mut [u8],
        account: &'a MemoryAccount<'a>,
    ) -> Result<Self, VideoError> {
        let pool = FramePool::new(scratch, account.charge(0)?, index.table_bytes_for_a_frame());
        let pool = OwnedPool(Box::into_raw(Box::new(pool)));
        let (mut context, codec) = context_for(&index.stream)?;
        let largest = index.needs.largest;
        // SAFETY: the context is not open yet. It gets one thread, and is dropped before the pool.
        unsafe {
            let raw = &mut *context.as_mut_ptr();
            raw.thread_count = 1;
            // Decoders allocate tables before they ask for a frame. They count its padding too, and
            // hold a buffer of 280 rows to the same limit.
            raw.max_pixels = ((largest.height + 64).max(320) * (largest.width + 256))
                .min(i32::MAX as usize) as i64;
            // Otherwise H.264's decoder finds this out by dropping frames.
            raw.has_b_frames = index.needs.reordered_frames as c_int;
            // Otherwise it drops the good frames of an open group that a run ends in.
            raw.flags |= ffi::AV_CODEC_FLAG_OUTPUT_CORRUPT as c_int;
            // Otherwise it leaves part of a border that the stream crops from the left.
            raw.flags |= ffi::AV_CODEC_FLAG_UNALIGNED as c_int;
            if codec.capabilities().contains(Capabilities::DR1) {
                raw.opaque = pool.0.cast();
                raw.get_buffer2 = Some(get_buffer);
            }
        }
        let opened = context.decoder().open_as(codec).map_err(Log::damage)?;
        Ok(Self { ffmpeg: ManuallyDrop::new((opened, Frame::empty())), _pool: pool, account })
    }

    /// Whether the decoder fails at whatever it finds wrong, or only marks frames that it conceals.
    pub fn set_strict(&mut self, is_strict: bool) {
        let checks = if is_strict { ffi::AV_EF_EXPLODE } else { 0 };
        // SAFETY: the field may be changed between calls.
        unsafe { (*self.ffmpeg.0.as_mut_ptr()).err_recognition = checks };
    }

    /// `None` ends the run, so that the frames still waiting come out.
    pub fn send(&mut self, packet: Option<&Packet>) -> Result<(), VideoError> {
        let result = match packet {
            Some(packet) => self.ffmpeg.0.send_packet(packet),
            None => self.ffmpeg.0.send_eof(),
        };
        self.account.check()?;
        result.map_err(Log::damage)
    }

    /// Reads only a packet's headers, for what they say of the whole stream.
    pub fn read_headers(&mut self, packet: &Packet) -> Result<(), VideoError> {
        let decoder = self.with_skipping(Discard::All);
        let result = decoder.send_packet(packet);
        self.with_skipping(Discard::Default).flush();
        result.map_err(Log::damage)
    }

    fn with_skipping(&mut self, skipped: Discard) -> &mut Opened {
        self.ffmpeg.0.skip_frame(skipped);
        &mut self.ffmpeg.0
    }

    /// The next frame, if the packets so far give one.
    pub fn receive(&mut self) -> Result<Option<&Frame>, VideoError> {
        let (decoder, frame) = &mut *self.ffmpeg;
        let result = decoder.receive_frame(frame);
        self.account.check()?;
        match result {
            Ok(()) => Ok(Some(frame)),
            Err(Error::Eof | Error::Other { errno: ffmpeg_next::error::EAGAIN }) => Ok(None),
            Err(error) => Err(Log::damage(error)),
        }
    }

    /// Forgets all frames, for a run that starts elsewhere.
    pub fn flush(&mut self) {
        self.ffmpeg.0.flush();
    }
}

impl Drop for Decoder<'_> {
    fn drop(&mut self) {
        // SAFETY: they are not used again.
        unsafe { ManuallyDrop::drop(&mut self.ffmpeg) };
    }
}

impl Drop for OwnedPool<'_> {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and the decoder and its frames are gone.
        drop(unsafe { Box::from_raw(self.0) });
    }
}

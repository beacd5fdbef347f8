//! Sends packets to a decoder by their numbers, and takes its frames. `run` decides which packets.

use std::ops::ControlFlow;

use ffmpeg_next::packet::Flags;
use forkless_data::Blob;

use crate::{
    VideoError, VideoIndex,
    accounting::MemoryAccount,
    ffmpeg::{Decoder, Demuxer, Frame, Log, Packet},
    index::Codec,
};

const IN_PART: &str = "a frame could only be decoded in part";

/// Takes a frame, and the number of the packet that it came from.
pub(super) type OnFrame<'f> = &'f mut dyn FnMut(u32, &Frame) -> Result<ControlFlow<()>, VideoError>;

pub(super) struct PacketFeeder<'a> {
    file: &'a Blob,
    index: &'a VideoIndex,
    account: &'a MemoryAccount<'a>,
    decoder: Decoder<'a>,
    /// For packets that cannot be read straight from the file. It only goes forwards.
    demuxer: Option<Demuxer<'a>>,
    /// The number of the packet after the last that was read.
    next: u32,
    is_strict: bool,
    has_given_a_frame: bool,
}

impl<'a> PacketFeeder<'a> {
    pub fn open(
        file: &'a Blob,
        index: &'a VideoIndex,
        scratch: &'a mut [u8],
        account: &'a MemoryAccount<'a>,
    ) -> Result<Self, VideoError> {
        let demuxer = index.demuxer_bytes.map(|_| Demuxer::open(file, account, 0)).transpose()?;
        let decoder = Decoder::open(index, scratch, account)?;
        Ok(Self {
            file,
            index,
            account,
            decoder,
            demuxer,
            next: 0,
            is_strict: true,
            has_given_a_frame: false,
        })
    }

    pub fn next_packet(&self) -> u32 {
        self.next
    }

    /// Prepares for a run that starts at `packet`, which is a start point.
    pub fn start_run(&mut self, packet: u32) -> Result<(), VideoError> {
        let first = self.index.start_points[0].packet;
        let codec = self.index.stream.codec;
        // These decoders imitate the bugs of the encoder that the stream's first packet names, so
        // they must see that packet.
        if self.next == 0 && packet > first && matches!(codec, Codec::H264 | Codec::Mpeg4) {
            let first = self.read(first)?;
            self.decoder.read_headers(&first)?;
        } else if self.next > 0 {
            self.decoder.flush();
        }
        // In an open group of pictures, H.264's decoder reports errors for the frames that are
        // shown before the start point.
        self.is_strict = codec != Codec::H264;
        self.has_given_a_frame = false;
        Ok(())
    }

    pub fn send(
        &mut self,
        number: u32,
        on_frame: OnFrame<'_>,
    ) -> Result<ControlFlow<()>, VideoError> {
        let packet = self.read(number)?;
        self.is_strict |= self.index.packets[number as usize].is_clean_start;
        self.decoder.set_strict(self.is_strict);
        match self.decoder.send(Some(&packet)) {
            Err(VideoError::Damaged(_)) if !self.is_strict && !self.has_given_a_frame => {}
            result => result?,
        }
        if Log::take_concealment() && self.is_strict {
            return Err(Log::damage(IN_PART));
        }
        if !self.is_strict {
            Log::take_error();
        }
        self.receive(on_frame)
    }

    pub fn drain(&mut self, on_frame: OnFrame<'_>) -> Result<(), VideoError> {
        self.decoder.send(None)?;
        self.receive(on_frame).map(drop)
    }

    fn receive(&mut self, on_frame: OnFrame<'_>) -> Result<ControlFlow<()>, VideoError> {
        while let Some(frame) = self.decoder.receive()? {
            self.has_given_a_frame = true;
            let number = frame.pts().and_then(|number| u32::try_from(number).ok());
            let number = number.filter(|&number| number < self.next);
            let number = number.ok_or_else(|| Log::damage("a frame has no timestamp"))?;
            if on_frame(number, frame)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn read(&mut self, number: u32) -> Result<Packet, VideoError> {
        self.account.proceed()?;
        let known = &self.index.packets[number as usize];
        let mut packet = match &mut self.demuxer {
            Some(demuxer) => {
                let skipped = (number - self.next) as usize;
                let found = std::iter::from_fn(|| demuxer.read().transpose()).nth(skipped);
                found.transpose()?.ok_or(VideoError::Truncated)?
            }
            None => {
                let mut packet = Packet::new(known.len as usize);
                let data = packet.data_mut().ok_or_else(|| Log::damage("a packet is too large"))?;
                self.file.read_exact_at(data, known.position)?;
                packet
            }
        };
        self.next = number + 1;
        // This also clears the mark of a discarded packet, whose frame is checked like any other.
        packet.set_flags(if known.is_marked_key { Flags::KEY } else { Flags::empty() });
        packet.set_pts(Some(number.into()));
        packet.set_dts(None);
        Ok(packet)
    }
}

/// An error if the decoder has concealed damage in the frame.
pub(super) fn check_undamaged(frame: &Frame) -> Result<(), VideoError> {
    if frame.is_corrupt() || frame.has_decode_errors() { Err(Log::damage(IN_PART)) } else { Ok(()) }
}

//! Gives a decoder packets by their numbers, and takes its frames.

use std::ops::ControlFlow;

use ffmpeg_next::packet::Flags;
use forkless_data::Blob;

use crate::{
    VideoError, VideoIndex,
    ffmpeg::{Decoder, Demuxer, Frame, Log, Packet},
    index::Codec,
    meter::Meter,
};

/// Takes a frame, and the number of the packet that it came from.
pub(super) type OnFrame<'f> = &'f mut dyn FnMut(u32, &Frame) -> Result<ControlFlow<()>, VideoError>;

pub(super) struct Feed<'a> {
    file: &'a Blob,
    index: &'a VideoIndex,
    meter: &'a Meter<'a>,
    decoder: Decoder<'a>,
    /// For packets that do not lie in the file as they are. It only goes forwards.
    demuxer: Option<Demuxer<'a>>,
    /// The number of the packet after the last that was read.
    next: u32,
    is_strict: bool,
    has_given_a_frame: bool,
}

impl<'a> Feed<'a> {
    pub fn open(
        file: &'a Blob,
        index: &'a VideoIndex,
        scratch: &'a mut [u8],
        meter: &'a Meter<'a>,
    ) -> Result<Self, VideoError> {
        let demuxer = index.demuxer_bytes.map(|_| Demuxer::open(file, meter)).transpose()?;
        let decoder = Decoder::open(index, scratch, meter)?;
        Ok(Self {
            file,
            index,
            meter,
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

    /// Prepares for a run that starts at the entry `packet`.
    pub fn enter(&mut self, packet: u32) -> Result<(), VideoError> {
        let (first, codec) = (self.index.entries[0].packet, self.index.stream.codec);
        // These decoders copy the faults of whichever encoder the first packet names.
        if self.next == 0 && packet > first && matches!(codec, Codec::H264 | Codec::Mpeg4) {
            let first = self.read(first)?;
            self.decoder.skim(&first)?;
        } else if self.next > 0 {
            self.decoder.flush();
        }
        // In an open group, H.264's decoder complains of the frames that lie before it.
        (self.is_strict, self.has_given_a_frame) = (codec != Codec::H264, false);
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
            if on_frame(number.ok_or_else(|| Log::damage("a frame has no timestamp"))?, frame)?
                .is_break()
            {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn read(&mut self, number: u32) -> Result<Packet, VideoError> {
        self.meter.proceed()?;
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
pub(super) fn check_whole(frame: &Frame) -> Result<(), VideoError> {
    match frame.is_corrupt() || frame.has_decode_errors() {
        true => Err(Log::damage("a frame could only be decoded in part")),
        false => Ok(()),
    }
}

//! Where a video's packets are, and which frame each one gives. `scan` makes this index, the
//! `forkless` crate caches it, and `decoding` reads by it.

use forkless_vision::Size;
use serde::{Deserialize, Serialize};

use crate::Timeline;

/// What [`scan`](crate::scan) finds in a file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VideoIndex {
    pub(crate) stream: Stream,
    pub(crate) needs: DecoderNeeds,
    /// In the file's order. The decoder is told each one's number in place of its timestamp.
    pub(crate) packets: Vec<Packet>,
    /// The packet of each frame, in the order of showing.
    pub(crate) frames: Vec<u32>,
    /// If this is a part of an index: the frames that it leaves out at the start.
    pub(crate) frames_before: u32,
    /// When each frame is shown, in seconds after the first.
    pub(crate) times: Vec<f64>,
    /// Where decoding can start, in ascending order. The first is for frame 0.
    pub(crate) start_points: Vec<StartPoint>,
    /// The frames were found by decoding, so nothing is known of how they depend on packets.
    pub(crate) is_measured: bool,
    /// Set if the packets cannot be read straight from the file: the memory of the demuxer that
    /// must read them.
    pub(crate) demuxer_bytes: Option<u64>,
}

/// What the container says of the video stream.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Stream {
    pub number: usize,
    pub codec: Codec,
    pub decoder: String,
    pub extradata: Vec<u8>,
    pub codec_tag: u32,
    pub bits_per_coded_sample: i32,
    pub color_space: i64,
    pub color_range: i64,
    pub field_order: i64,
    pub size: Size,
    pub orientation: u8,
    pub seconds_per_tick: f64,
    pub fps: Option<f64>,
}

/// The codecs whose packets can be read without decoding them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Codec {
    H264,
    Hevc,
    Vp8,
    Vp9,
    Av1,
    Mpeg4,
    Mjpeg,
    Other,
}

/// The most that any part of the stream asks of a decoder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DecoderNeeds {
    /// The size of the first frame. Later frames of another size are scaled to it.
    pub first_size: Size,
    pub largest: Size,
    pub bits_per_pixel: u64,
    pub reference_frames: u64,
    /// How many frames wait to be shown while an earlier one is decoded.
    pub reordered_frames: u64,
    pub packet_bytes: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Packet {
    pub position: u64,
    pub len: u32,
    /// No other frame refers to it.
    pub is_droppable: bool,
    /// An edit list leaves its frame out.
    pub is_discarded: bool,
    /// Nothing from it on refers to anything before it.
    pub is_clean_start: bool,
    /// The container marks it as a key frame. Without that mark, PNG's decoder would add the frame
    /// to the one before.
    pub is_marked_key: bool,
}

/// Decoding that starts at `packet` gives every frame from `frame` on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct StartPoint {
    pub packet: u32,
    pub frame: u32,
}

impl VideoIndex {
    /// The size of a frame as it is stored.
    pub fn size(&self) -> Size {
        self.needs.first_size
    }

    /// The EXIF orientation that does what the file's rotation tag asks.
    pub fn orientation(&self) -> u8 {
        self.stream.orientation
    }

    /// The frames, to choose from.
    pub fn timeline(&self) -> Timeline<'_> {
        let count = self.times.len();
        let seconds = self.times.last().copied().unwrap_or(0.0);
        let measured = (seconds > 0.0).then(|| (count - 1) as f64 / seconds);
        // Timestamps are rounded, so the stated rate is better where it agrees with them.
        let agrees = |stated: &f64| measured.is_none_or(|fps| (fps / stated - 1.0).abs() < 0.005);
        let fps = self.stream.fps.filter(agrees).or(measured);
        Timeline { count: count as u64, fps, times: Some(&self.times) }
    }

    /// All that decides how its frames become RGB, if any decoder must find the same frames in it:
    /// one for each packet, upright, of one size, in 8-bit 4:2:0.
    pub fn plain_kind(&self) -> Option<String> {
        let Self { stream, needs, .. } = self;
        let size = needs.first_size;
        let is_plain = matches!(stream.codec, Codec::H264 | Codec::Vp9 | Codec::Mpeg4)
            && !self.is_measured
            && self.frames.len() == self.packets.len()
            && (stream.orientation, needs.bits_per_pixel) == (1, 12)
            && (needs.largest, stream.size) == (size, size);
        let colours = (stream.color_space, stream.color_range, stream.field_order);
        let shape = (size.height % 2, size.width % 16);
        is_plain.then(|| format!("{:?} {} {colours:?} {shape:?}", stream.codec, stream.codec_tag))
    }

    /// The memory that the index itself takes.
    pub fn bytes(&self) -> u64 {
        let Self { stream, packets, frames, times, start_points, .. } = self;
        let lists = size_of_val(&**packets) + size_of_val(&**frames) + size_of_val(&**times);
        (size_of::<Self>() + stream.extradata.len() + lists + size_of_val(&**start_points)) as u64
    }

    /// The frame from which a decoder must start, to reach `frame`.
    pub fn key_frame_for(&self, frame: u32) -> u32 {
        self.start_point_for(frame).frame
    }

    /// The last start point before `frame` from which on nothing earlier is referred to. A part of
    /// an index may lack it.
    pub(crate) fn clean_start_for(&self, frame: u32) -> Option<StartPoint> {
        let before = self.start_points.partition_point(|entry| entry.frame <= frame);
        let is_clean = |point: &&StartPoint| self.packets[point.packet as usize].is_clean_start;
        let clean =
            self.start_points[1..before].iter().rfind(is_clean).filter(|_| !self.is_measured);
        clean.or((self.frames_before == 0).then(|| &self.start_points[0])).copied()
    }

    /// The last start point from which `frame` can be reached.
    pub(crate) fn start_point_for(&self, frame: u32) -> StartPoint {
        self.start_points[self.start_points.partition_point(|entry| entry.frame <= frame) - 1]
    }
}

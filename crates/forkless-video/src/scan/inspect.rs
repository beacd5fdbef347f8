//! Works out from a packet's headers what decoding it will give. `packets` calls it for each one.

use std::io::Cursor;

use ffmpeg_next::codec::packet::side_data::Type;
use forkless_vision::Size;
use memchr::memmem;

use super::{nal::NalReader, vpx};
use crate::{
    VideoError,
    container::Container,
    ffmpeg::{Packet, Parser},
    index::{Codec, Stream},
};

#[derive(Clone, Copy, Default)]
pub(super) struct PacketInfo {
    /// Frames are shown in ascending order of this number.
    pub order: i64,
    /// It gives no frame.
    pub is_hidden: bool,
    /// Only decoding will tell which frames it gives.
    pub is_irregular: bool,
    /// The frames that are shown from it on need no earlier frame.
    pub is_key: bool,
    pub is_clean_start: bool,
    pub needs_earlier_headers: bool,
    /// No frame of its own temporal layer, or of a lower one, refers to it.
    pub is_droppable: bool,
    pub layer: u8,
    pub size: Option<Size>,
    pub bits_per_pixel: Option<u64>,
}

pub(super) struct Inspector {
    codec: Codec,
    parser: Option<Parser>,
    units: NalReader,
    packets: i64,
    /// The order of the last two frames of MPEG-4 that are not B-frames.
    anchors: [i64; 2],
    has_new_extradata: bool,
    /// The first frame rate that a packet has stated.
    pub fps: Option<f64>,
    /// A recording may start between key frames, if its container has no header.
    may_start_anywhere: bool,
}

impl Inspector {
    pub fn new(stream: &Stream, container: Container) -> Result<Self, VideoError> {
        let codec = stream.codec;
        let has_units = matches!(codec, Codec::H264 | Codec::Hevc);
        let is_parsed =
            has_units || matches!(codec, Codec::Av1 | Codec::Mpeg4) || !container.marks_frames();
        Ok(Self {
            codec,
            parser: if is_parsed { Parser::new(stream)? } else { None },
            units: NalReader::new(
                codec == Codec::Hevc,
                if has_units { &stream.extradata } else { &[] },
            ),
            packets: 0,
            anchors: [-1 << 24; 2],
            has_new_extradata: false,
            fps: None,
            may_start_anywhere: !container.marks_frames(),
        })
    }

    pub fn inspect(&mut self, packet: &Packet) -> PacketInfo {
        let data = packet.data().expect("it is not empty");
        let is_key = packet.is_key();
        let parsed = self.parser.as_mut().map(|parser| parser.parse(packet));
        self.packets += 1;
        let order = self.packets << 24;
        let mut info = match (self.codec, &parsed) {
            (Codec::H264 | Codec::Hevc, Some(parsed)) => self.units.inspect(data, parsed, is_key),
            (Codec::Vp8, _) => PacketInfo { order, ..vpx::inspect_vp8(data) },
            (Codec::Vp9, _) => PacketInfo { order, ..vpx::inspect_vp9(data) },
            (Codec::Av1, Some(parsed)) => {
                PacketInfo { order, is_key: is_key && parsed.is_intra_key, ..PacketInfo::default() }
            }
            (Codec::Mpeg4, _) => self.inspect_mpeg4(data, order, packet.pts().is_some()),
            (Codec::Mjpeg, _) => {
                let header = forkless_vision::probe(&mut Cursor::new(data), 0, false, u64::MAX);
                let size = header.ok().map(|header| header.size);
                PacketInfo {
                    order,
                    size,
                    is_key: true,
                    is_droppable: true,
                    is_irregular: size.is_none(),
                    ..PacketInfo::default()
                }
            }
            (Codec::H264 | Codec::Hevc | Codec::Av1, None) | (Codec::Other, _) => PacketInfo {
                order,
                is_key: is_key && self.may_start_anywhere,
                is_irregular: true,
                needs_earlier_headers: true,
                ..PacketInfo::default()
            },
        };
        if let Some(parsed) = parsed {
            self.fps = self.fps.or(parsed.fps);
            info.size = parsed.size;
            info.bits_per_pixel = parsed.bits_per_pixel;
        }
        // Parsers keep using the first extradata, so their results cannot be trusted from here on.
        self.has_new_extradata |= packet.side_data().any(|data| data.kind() == Type::NewExtraData);
        info.is_irregular |= self.has_new_extradata;
        info.needs_earlier_headers |= self.has_new_extradata;
        info
    }

    /// A packet may hold two frames, and a later one a frame that is marked as not coded.
    fn inspect_mpeg4(&mut self, data: &[u8], order: i64, has_timestamp: bool) -> PacketInfo {
        const LONGEST_UNCODED: usize = 12;
        let mut starts = memmem::find_iter(data, &[0, 0, 1, 0xb6]);
        let frame = starts.next().map_or(&[][..], |at| &data[at..]);
        let is_irregular = frame.len() <= LONGEST_UNCODED || starts.next().is_some();
        match frame.get(4).map(|byte| byte >> 6) {
            Some(2) => PacketInfo {
                order: self.anchors[0] + self.packets,
                is_droppable: true,
                is_irregular: is_irregular || !has_timestamp,
                ..PacketInfo::default()
            },
            kind => {
                self.anchors = [self.anchors[1], order];
                let is_key = kind == Some(0) && frame.len() > LONGEST_UNCODED;
                PacketInfo { order, is_key, is_irregular, ..PacketInfo::default() }
            }
        }
    }

    pub fn reference_frames(&self) -> u64 {
        match self.codec {
            Codec::H264 | Codec::Hevc => self.units.reference_frames,
            Codec::Vp9 | Codec::Av1 => 8,
            Codec::Vp8 => 3,
            Codec::Mpeg4 | Codec::Other => 2,
            Codec::Mjpeg => 0,
        }
    }

    /// For a stream whose headers do not say.
    pub fn usual_bits_per_pixel(&self) -> u64 {
        match self.codec {
            Codec::Mjpeg => 24,
            Codec::Other => 32,
            Codec::H264 | Codec::Hevc | Codec::Vp8 | Codec::Vp9 | Codec::Av1 | Codec::Mpeg4 => 12,
        }
    }
}

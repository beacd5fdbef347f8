//! Tells containers apart by their first bytes, so that the demuxer can name the format to FFmpeg.
//! FFmpeg is never left to guess, so a playlist that poses as a video cannot make it open anything.

use std::ffi::CStr;

use crate::VideoError;
use forkless_data::Blob;

/// How many of a file's first bytes [`is_video`] needs.
pub const START_BYTES: usize = 1 << 10;

/// What an older QuickTime file may start with.
const MP4_FIRST_BOXES: [&[u8; 4]; 6] = [b"moov", b"mdat", b"free", b"wide", b"skip", b"pnot"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Container {
    Mp4,
    Matroska,
    Avi,
    TransportStream,
    ProgramStream,
    /// MPEG-1 or MPEG-2 video with nothing around it.
    MpegVideo,
    Flv,
    Asf,
    Ogg,
    Gif,
}

/// Whether a file that begins with `start` is a video. A GIF counts as an image here, though it can be
/// loaded as either.
pub fn is_video(start: &[u8]) -> bool {
    Container::of(start).is_some_and(|container| container != Container::Gif)
}

impl Container {
    fn of(start: &[u8]) -> Option<Self> {
        match start.get(..12)?.as_chunks().0 {
            [[0x1a, 0x45, 0xdf, 0xa3], ..] => Some(Self::Matroska),
            [first, _, third] if first == b"RIFF" && third.starts_with(b"AVI") => Some(Self::Avi),
            [_, [b'f', b't', b'y', b'p'], brand] => {
                (!matches!(brand, b"heic" | b"heix" | b"mif1" | b"avif")).then_some(Self::Mp4)
            }
            [_, kind, _] if MP4_FIRST_BOXES.contains(&kind) => Some(Self::Mp4),
            [[0, 0, 1, 0xba], ..] => Some(Self::ProgramStream),
            [[0, 0, 1, 0xb3], ..] => Some(Self::MpegVideo),
            [[b'F', b'L', b'V', 1], ..] => Some(Self::Flv),
            [[0x30, 0x26, 0xb2, 0x75], ..] => Some(Self::Asf),
            [[b'O', b'g', b'g', b'S'], ..] => Some(Self::Ogg),
            [[b'G', b'I', b'F', b'8'], ..] => Some(Self::Gif),
            _ => is_transport_stream(start).then_some(Self::TransportStream),
        }
    }

    pub fn of_file(file: &Blob) -> Result<Self, VideoError> {
        let mut start = [0; START_BYTES];
        match file.read_at(&mut start, 0)? {
            0 => Err(VideoError::Empty),
            _ if start.starts_with(b"version https://git-lfs") => Err(VideoError::LfsPointer),
            len => Self::of(&start[..len]).ok_or(VideoError::UnknownFormat),
        }
    }

    /// The name of FFmpeg's demuxer.
    pub fn demuxer(self) -> &'static CStr {
        match self {
            Self::Mp4 => c"mov",
            Self::Matroska => c"matroska",
            Self::Avi => c"avi",
            Self::TransportStream => c"mpegts",
            Self::ProgramStream => c"mpeg",
            Self::MpegVideo => c"mpegvideo",
            Self::Flv => c"flv",
            Self::Asf => c"asf",
            Self::Ogg => c"ogg",
            Self::Gif => c"gif",
        }
    }

    /// Whether its header describes its streams. Otherwise they turn up among the packets.
    pub fn lists_streams(self) -> bool {
        match self {
            Self::Mp4 | Self::Matroska | Self::Avi | Self::Asf | Self::Ogg | Self::Gif => true,
            Self::TransportStream | Self::ProgramStream | Self::MpegVideo | Self::Flv => false,
        }
    }

    /// Whether it marks where each frame starts. Otherwise a parser has to find that.
    pub fn marks_frames(self) -> bool {
        match self {
            Self::Mp4
            | Self::Matroska
            | Self::Avi
            | Self::Flv
            | Self::Asf
            | Self::Ogg
            | Self::Gif => true,
            Self::TransportStream | Self::ProgramStream | Self::MpegVideo => false,
        }
    }

    /// Whether each packet lies in one piece at the place that the demuxer reports.
    pub fn has_whole_packets(self) -> bool {
        match self {
            Self::Mp4 | Self::Matroska | Self::Avi => true,
            Self::TransportStream
            | Self::ProgramStream
            | Self::MpegVideo
            | Self::Flv
            | Self::Asf
            | Self::Ogg
            | Self::Gif => false,
        }
    }
}

/// Its packets start with one fixed byte. Camcorders put a time of four bytes before each.
fn is_transport_stream(start: &[u8]) -> bool {
    const SYNC: u8 = 0x47;
    [(0, 188), (4, 192), (0, 204)].into_iter().any(|(offset, packet_len)| {
        start.len() > offset + 2 * packet_len
            && start[offset..].iter().step_by(packet_len).all(|&byte| byte == SYNC)
    })
}

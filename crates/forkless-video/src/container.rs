//! Tells containers apart by their first bytes, so that the demuxer can name the format to FFmpeg.
//! FFmpeg is never left to guess, so a playlist that poses as a video cannot make it open anything.

use std::io;

use crate::VideoError;
use forkless_data::Blob;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Container {
    Mp4,
    Matroska,
    Avi,
}

/// Whether a file that begins with `start`, of which 12 bytes are enough, is a video. That
/// includes the containers that have to be converted first.
pub fn is_video(start: &[u8]) -> bool {
    let is_flv_ogg_wmv_or_mpeg = matches!(
        start,
        [b'F', b'L', b'V', 1, ..]
            | [b'O', b'g', b'g', b'S', ..]
            | [0x30, 0x26, 0xb2, 0x75, ..]
            | [0, 0, 1, 0xba, ..]
            | [0x47, 0x40, ..]
    );
    is_flv_ogg_wmv_or_mpeg || Container::of(start).is_some()
}

impl Container {
    fn of(start: &[u8]) -> Option<Self> {
        match start.get(..12)?.as_chunks().0 {
            [[0x1a, 0x45, 0xdf, 0xa3], ..] => Some(Self::Matroska),
            [first, _, third] if first == b"RIFF" && third.starts_with(b"AVI") => Some(Self::Avi),
            [_, kind, brand] => match (kind, brand) {
                (b"ftyp", b"heic" | b"heix" | b"mif1" | b"avif") => None,
                (b"ftyp" | b"moov" | b"mdat" | b"free" | b"wide" | b"skip" | b"pnot", _) => {
                    Some(Self::Mp4)
                }
                _ => None,
            },
            _ => None,
        }
    }

    pub fn of_file(file: &Blob) -> Result<Self, VideoError> {
        let mut start = [0; 12];
        match file.read_at(&mut start, 0)? {
            0 => Err(VideoError::Empty),
            len => Self::of(&start[..len]).ok_or(VideoError::UnknownFormat),
        }
    }
}

/// What an MP4 file's outermost boxes say.
pub(crate) struct Mp4Boxes {
    /// The bytes of the boxes that list its samples.
    pub table_bytes: u64,
    /// The file ends before those boxes do, or has none.
    pub is_cut_short: bool,
}

impl Mp4Boxes {
    pub fn read(file: &Blob, file_len: u64) -> io::Result<Self> {
        let mut boxes = Self { table_bytes: 0, is_cut_short: true };
        let mut at = 0;
        while at + 8 <= file_len {
            let mut header = [0; 16];
            file.read_at(&mut header, at)?;
            let number = |bytes: &[u8]| bytes.iter().fold(0, |n, &byte| n << 8 | u64::from(byte));
            let len = match number(&header[..4]) {
                1 => number(&header[8..]),
                0 => file_len - at,
                len => len,
            };
            let present = len.min(file_len - at);
            if matches!(&header[4..8], b"moov" | b"moof") {
                boxes.table_bytes += present;
                boxes.is_cut_short = present < len;
            }
            at += present.max(8);
        }
        Ok(boxes)
    }
}

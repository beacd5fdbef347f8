//! Reads from an MP4 file's boxes how large its tables are, so that the demuxer can reserve the memory
//! before FFmpeg expands them. A few bytes may stand for millions of samples.

use std::{io, ops::Range};

use forkless_data::Blob;

/// `moov`, `trak`, `mdia`, `minf`, `stbl`, and the tables in that.
const MAX_DEPTH: usize = 6;

#[derive(Default)]
pub(crate) struct Mp4Boxes {
    /// The bytes of the boxes that list its samples.
    pub table_bytes: u64,
    /// How many entries FFmpeg makes of them, for all tracks.
    pub samples: u64,
    /// The most samples that one video track lists outside fragments.
    pub video_samples: u64,
    /// The file has all of those boxes, and at least one.
    pub is_whole: bool,
}

/// What the boxes so far have said of the track that is being read.
#[derive(Default)]
struct Track {
    handler: [u8; 4],
    /// Every sample lasts one tick, as in uncompressed sound. FFmpeg then lists chunks, not samples.
    has_one_tick_samples: bool,
    samples: u64,
}

impl Mp4Boxes {
    pub fn read(file: &Blob) -> io::Result<Self> {
        let mut boxes = Self::default();
        boxes.read_boxes(file, 0..file.len(), 0, &mut Track::default())?;
        Ok(boxes)
    }

    fn read_boxes(
        &mut self,
        file: &Blob,
        Range { start: mut at, end }: Range<u64>,
        depth: usize,
        track: &mut Track,
    ) -> io::Result<()> {
        while at + 8 <= end && depth < MAX_DEPTH {
            let mut bytes = [0; 32];
            file.read_at(&mut bytes, at)?;
            let (len, header_len) = match number(&bytes[..4]) {
                1 => (number(&bytes[8..16]), 16),
                0 => (end - at, 8),
                len => (len, 8),
            };
            let present = len.min(end - at);
            let inside = at + header_len as u64..at + present;
            let word = |index: usize| &bytes[header_len + 4 * index..][..4];
            match &bytes[4..8] {
                b"moov" | b"moof" if depth == 0 => {
                    self.table_bytes += present;
                    self.is_whole = present == len;
                    self.read_boxes(file, inside, depth + 1, track)?;
                }
                b"trak" => {
                    let mut track = Track::default();
                    self.read_boxes(file, inside, depth + 1, &mut track)?;
                    self.add(&track);
                }
                b"mdia" | b"minf" | b"stbl" | b"traf" => {
                    self.read_boxes(file, inside, depth + 1, track)?;
                }
                // QuickTime has a second one further in, for where the data is.
                b"hdlr" if track.handler == [0; 4] => track.handler.copy_from_slice(word(2)),
                b"stts" => {
                    track.has_one_tick_samples = number(word(1)) == 1 && number(word(3)) == 1
                }
                b"stsz" | b"stz2" => track.samples = number(word(2)),
                b"trun" => self.samples += number(word(1)),
                _ => {}
            }
            at += present.max(8);
        }
        Ok(())
    }

    fn add(&mut self, track: &Track) {
        if !(&track.handler == b"soun" && track.has_one_tick_samples) {
            self.samples += track.samples;
        }
        if &track.handler == b"vide" {
            self.video_samples = self.video_samples.max(track.samples);
        }
    }
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

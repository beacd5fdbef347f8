//! The part of a long video's index that some frames need. It is what a helper process is sent, and
//! what a `Section` holds.

use std::ops::RangeInclusive;

use crate::{VideoIndex, index::StartPoint};

/// A shorter index is always used whole.
const LEAST_FRAMES: usize = 2048;
/// Twice the most that a frame is shown from its packet's place, and a little more.
const FRAMES_AFTER: usize = 600;

impl VideoIndex {
    /// An index by which [`decode`](crate::decode) gives the same for the `wanted` frames, or else
    /// an error. `None` if there is no much smaller one.
    pub fn part(&self, wanted: RangeInclusive<u32>) -> Option<Self> {
        if self.frames.len() < LEAST_FRAMES || self.frames_before > 0 {
            return None;
        }
        self.part_from(self.start_point_for(*wanted.start()), *wanted.end())
    }

    /// The part of a whole index from `start` up to the frame `last`.
    pub(crate) fn part_from(&self, start: StartPoint, last: u32) -> Option<Self> {
        if self.is_measured || self.demuxer_bytes.is_some() {
            return None;
        }
        let end = (last as usize + FRAMES_AFTER).min(self.frames.len());
        let frames = &self.frames[start.frame as usize..end];
        let last_packet = *frames.iter().max()?;
        // The stream's first packet stays in front, since decoders read their headers from it.
        let first = self.start_points[0].packet;
        let in_front = u32::from(start.packet > first);
        let renumbered = |packet: u32| packet - start.packet + in_front;
        let own_points = self.start_points.iter().filter(|point| {
            point.packet >= start.packet
                && point.packet <= last_packet
                && (point.frame as usize) < end
        });
        let mut start_points = vec![StartPoint { packet: 0, frame: 0 }; in_front as usize];
        start_points.extend(own_points.map(|point| StartPoint {
            packet: renumbered(point.packet),
            frame: point.frame - start.frame,
        }));
        let mut packets = vec![self.packets[first as usize]; in_front as usize];
        packets.extend(&self.packets[start.packet as usize..=last_packet as usize]);
        Some(Self {
            stream: self.stream.clone(),
            needs: self.needs.clone(),
            packets,
            frames: frames.iter().copied().map(renumbered).collect(),
            frames_before: start.frame,
            times: Vec::new(),
            start_points,
            is_measured: false,
            demuxer_bytes: None,
        })
    }
}

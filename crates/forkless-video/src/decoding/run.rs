//! Groups the wanted frames into runs of packets, so that as little as possible is decoded. It
//! checks that the frames come out as the index says, and in its order.

use std::ops::ControlFlow;

use super::feeder::{PacketFeeder, check_undamaged};
use crate::{
    VideoError, VideoIndex,
    ffmpeg::{Frame, Log},
    index::StartPoint,
};

/// Takes a wanted frame and its number.
pub(super) type Deliver<'f> = &'f mut dyn FnMut(u32, &Frame) -> Result<(), VideoError>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Strategy {
    /// Starts at key frames, and leaves out what nothing refers to.
    Shortest,
    /// Decodes everything, from where nothing earlier can matter.
    Sequential,
}

/// Gives `deliver` each of the `wanted` frames, which are in ascending order.
pub(super) fn decode_frames(
    feeder: &mut PacketFeeder<'_>,
    index: &VideoIndex,
    mut wanted: &[u32],
    strategy: Strategy,
    deliver: Deliver<'_>,
) -> Result<(), VideoError> {
    while let Some(&first) = wanted.first() {
        let start = match strategy {
            Strategy::Shortest => index.start_point_for(first),
            Strategy::Sequential => index.clean_start_for(first).expect("the caller has checked"),
        };
        // A frame joins this run unless it has a start point beyond the packets needed so far. In a
        // measured stream we cannot tell where a run will stop, so only a distant one ends it.
        let mut last_packet = start.packet;
        let reach = if index.is_measured { 32 } else { 1 };
        let joined = wanted.iter().take_while(|&&frame| {
            let joins = strategy == Strategy::Sequential
                || index.start_point_for(frame).packet <= last_packet + reach;
            if joins {
                last_packet = last_packet.max(index.frames[frame as usize]);
            }
            joins
        });
        let frames = wanted.split_off(..joined.count()).expect("they were counted in it");
        let end = if index.is_measured { index.packets.len() as u32 } else { last_packet + 1 };
        let wanted_packets = if strategy == Strategy::Shortest && !index.is_measured {
            let mut packets: Vec<u32> =
                frames.iter().map(|&frame| index.frames[frame as usize]).collect();
            packets.sort_unstable();
            Some(packets)
        } else {
            None
        };
        let run = Run { index, start, end, wanted_packets };
        run.decode_frames(feeder, frames, deliver)?;
    }
    Ok(())
}

/// Packets that are decoded one after another.
struct Run<'a> {
    index: &'a VideoIndex,
    start: StartPoint,
    end: u32,
    /// Sorted. If present, other packets that nothing refers to are left out.
    wanted_packets: Option<Vec<u32>>,
}

impl Run<'_> {
    fn sends(&self, packet: u32) -> bool {
        let is_skipped = |wanted: &Vec<u32>| {
            self.index.packets[packet as usize].is_droppable
                && wanted.binary_search(&packet).is_err()
        };
        (self.start.packet..self.end).contains(&packet)
            && !self.wanted_packets.as_ref().is_some_and(is_skipped)
    }

    fn decode_frames(
        &self,
        feeder: &mut PacketFeeder<'_>,
        mut wanted: &[u32],
        deliver: Deliver<'_>,
    ) -> Result<(), VideoError> {
        let Self { index, start, end, .. } = *self;
        if start.packet < feeder.next_packet() {
            return Err(Log::damage("its frames are far out of order"));
        }
        // No frame is shown further from its packet's place than this.
        let candidates = (start.frame..)
            .zip(&index.frames[start.frame as usize..])
            .take((end - start.packet) as usize + 256);
        let mut expected = candidates.filter(|(_, packet)| self.sends(**packet)).peekable();
        let missing =
            |frame: u32| Log::damage(format!("frame {} is missing", index.frames_before + frame));
        let mut has_reached_start = false;

        let mut on_frame = |packet: u32, decoded: &Frame| {
            let frame = expected.next_if(|(_, from)| **from == packet).map(|(frame, _)| frame);
            // Frames that are shown before the start point refer to others that were not decoded.
            has_reached_start |= frame.is_some() || packet == start.packet;
            if !has_reached_start {
                return Ok(ControlFlow::Continue(()));
            }
            check_undamaged(decoded)?;
            match (frame, expected.peek()) {
                (Some(frame), _) if wanted.first() == Some(&frame) => {
                    wanted = &wanted[1..];
                    deliver(frame, decoded)?;
                }
                (None, Some(&(frame, _))) if !index.packets[packet as usize].is_discarded => {
                    return Err(missing(frame));
                }
                _ => {}
            }
            // The scan has checked all of a measured stream. In others, a frame that is shown later
            // may be the damaged reference of a wanted one.
            Ok(if index.is_measured && wanted.is_empty() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            })
        };

        feeder.start_run(start.packet)?;
        for packet in (start.packet..end).filter(|&packet| self.sends(packet)) {
            if feeder.send(packet, &mut on_frame)?.is_break() {
                return Ok(());
            }
        }
        feeder.drain(&mut on_frame)?;
        if let Some(&frame) = wanted.first() {
            return Err(missing(frame));
        }
        if !index.is_measured
            && let Some((frame, _)) = expected.next()
        {
            return Err(missing(frame));
        }
        Ok(())
    }
}

//! Decodes the least that gives the wanted frames, and checks that what comes out is what the index
//! says, in its order.

use std::ops::ControlFlow;

use super::feed::{Feed, check_whole};
use crate::{
    VideoError, VideoIndex,
    ffmpeg::{Frame, Log},
    index::Entry,
};

/// Takes a wanted frame and its number.
pub(super) type Deliver<'f> = &'f mut dyn FnMut(u32, &Frame) -> Result<(), VideoError>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Route {
    /// Starts at key frames, and leaves out what nothing refers to.
    Shortest,
    /// Decodes everything from the start.
    Sequential,
}

/// `wanted` ascends.
pub(super) fn play(
    feed: &mut Feed<'_>,
    index: &VideoIndex,
    mut wanted: &[u32],
    route: Route,
    deliver: Deliver<'_>,
) -> Result<(), VideoError> {
    while let Some(&first) = wanted.first() {
        let entry =
            if route == Route::Shortest { index.entry_for(first) } else { index.entries[0] };
        // A frame joins the run unless there is an entry for it past the packets needed so far.
        // A measured run does not know where it will stop, so it gives up only for a distant entry.
        let (mut last_packet, reach) = (entry.packet, if index.is_measured { 32 } else { 1 });
        let joined = wanted.iter().take_while(|&&frame| {
            let joins =
                route == Route::Sequential || index.entry_for(frame).packet <= last_packet + reach;
            if joins {
                last_packet = last_packet.max(index.frames[frame as usize]);
            }
            joins
        });
        let frames = wanted.split_off(..joined.count()).expect("they were counted in it");
        let end = if index.is_measured { index.packets.len() as u32 } else { last_packet + 1 };
        let mut wanted_packets: Vec<u32> =
            frames.iter().map(|&frame| index.frames[frame as usize]).collect();
        wanted_packets.sort_unstable();
        let skips = route == Route::Shortest && !index.is_measured;
        let run = Run { index, entry, end, wanted_packets: skips.then_some(wanted_packets) };
        run.play(feed, frames, deliver)?;
    }
    Ok(())
}

/// Packets that are decoded one after another.
struct Run<'a> {
    index: &'a VideoIndex,
    entry: Entry,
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
        (self.entry.packet..self.end).contains(&packet)
            && !self.wanted_packets.as_ref().is_some_and(is_skipped)
    }

    fn play(
        &self,
        feed: &mut Feed<'_>,
        mut wanted: &[u32],
        deliver: Deliver<'_>,
    ) -> Result<(), VideoError> {
        let Self { index, entry, end, .. } = *self;
        if entry.packet < feed.next_packet() {
            return Err(Log::damage("its frames are far out of order"));
        }
        // No frame is shown further from its packet's place than this.
        let candidates = (entry.frame..)
            .zip(&index.frames[entry.frame as usize..])
            .take((end - entry.packet) as usize + 256);
        let mut expected = candidates.filter(|(_, packet)| self.sends(**packet)).peekable();
        let missing = |frame: u32| Log::damage(format!("frame {frame} is missing"));
        let mut has_entered = false;

        let mut on_frame = |packet: u32, decoded: &Frame| {
            let frame = expected.next_if(|(_, from)| **from == packet).map(|(frame, _)| frame);
            // Frames that are shown before the entry refer to others that were not decoded.
            has_entered |= frame.is_some() || packet == entry.packet;
            if !has_entered {
                return Ok(ControlFlow::Continue(()));
            }
            check_whole(decoded)?;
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

        feed.enter(entry.packet)?;
        for packet in (entry.packet..end).filter(|&packet| self.sends(packet)) {
            if feed.send(packet, &mut on_frame)?.is_break() {
                return Ok(());
            }
        }
        feed.drain(&mut on_frame)?;
        let unseen = expected.next().map(|(frame, _)| frame).filter(|_| !index.is_measured);
        wanted.first().copied().or(unseen).map_or(Ok(()), |frame| Err(missing(frame)))
    }
}

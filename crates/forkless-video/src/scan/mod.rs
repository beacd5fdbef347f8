//! Makes a file's index, for [`scan`](crate::scan). Where the packets' headers tell which frames a
//! decode will show, it reads only those. Otherwise it decodes the whole stream.

mod bits;
mod inspect;
mod nal;
mod packets;
mod vpx;

use std::collections::VecDeque;

use packets::{PacketTiming, Refused, Scanned};

use crate::{
    Host, VideoError, VideoIndex,
    accounting::MemoryAccount,
    decoding,
    index::{Packet, StartPoint},
};
use forkless_data::Blob;
use forkless_vision::Size;

/// A scan may use this much without asking, out of the allowance that each thread has beside the
/// budget. So however small the budget is, a short video can be planned, and an error can state all
/// that it needs.
const UNCOUNTED_BYTES: u64 = 768 << 10;
/// No codec reorders more.
const MAX_REORDERED: usize = 16;

pub(crate) fn scan(
    file: &Blob,
    max_pixels: u64,
    host: &mut dyn Host,
) -> Result<VideoIndex, VideoError> {
    let account = &MemoryAccount::new(host, UNCOUNTED_BYTES);
    let Scanned {
        stream,
        mut needs,
        packets,
        timings,
        first,
        is_irregular,
        demuxer_bytes,
        memory: _memory,
        refused,
    } = packets::read(file, account)?;
    if needs.largest.area() as u64 > max_pixels {
        return Err(VideoError::TooLarge { size: needs.largest, limit: max_pixels });
    }
    if packets.is_empty() {
        return Err(VideoError::NoFrames);
    }
    needs.reordered_frames = reordered_frames(&timings[first..]);
    let predicted = if is_irregular { None } else { predict(&packets, &timings, first) };
    let mut index = VideoIndex {
        stream,
        needs,
        packets,
        is_measured: predicted.is_none(),
        frames: predicted.unwrap_or_default(),
        frames_before: 0,
        times: Vec::new(),
        start_points: vec![StartPoint { packet: first as u32, frame: 0 }],
        demuxer_bytes,
    };
    if let Some(Refused { packet_bytes, demuxer_bytes }) = refused {
        let for_measuring = if is_irregular { index.measuring_bytes() } else { 0 };
        return Err(account.state_need(packet_bytes + demuxer_bytes, packet_bytes + for_measuring));
    }
    if index.needs.largest.area() == 0 {
        index.needs.largest = find_size(file, &mut index, max_pixels, account)?;
    }
    if index.is_measured {
        (index.frames, index.needs.first_size) = decoding::measure(file, &index, account)?;
    }
    if index.frames.is_empty() || index.size().area() == 0 {
        return Err(VideoError::NoFrames);
    }
    let start_points = later_start_points(&index, &timings);
    index.start_points.extend(start_points);
    index.times = times(&index, &timings);
    index.packets.shrink_to_fit();
    index.frames.shrink_to_fit();
    Ok(index)
}

/// Runs our own readers of headers on `packets`, as those of each codec.
#[cfg(fuzzing)]
pub fn inspect_headers(extradata: &[u8], packets: &[&[u8]]) {
    let parsed = crate::ffmpeg::Parsed::default();
    for is_hevc in [false, true] {
        let mut units = nal::NalReader::new(is_hevc, extradata);
        for packet in packets {
            units.inspect(packet, &parsed, true);
            vpx::inspect_vp8(packet);
            vpx::inspect_vp9(packet);
        }
        assert!(units.reference_frames <= 1 << 10, "memory is reserved for each");
    }
}

/// The size of a stream whose headers we cannot read. A decoder allocates before it tells the size, so
/// it is allowed one size after another, with the memory for each.
fn find_size<'a>(
    file: &'a Blob,
    index: &mut VideoIndex,
    max_pixels: u64,
    account: &'a MemoryAccount<'a>,
) -> Result<Size, VideoError> {
    for (height, width) in [(480, 640), (1088, 1920), (4096, 4096)] {
        index.needs.largest = Size::new(height, width);
        match decoding::first_size(file, index, account)? {
            Some(size) if size.area() as u64 > max_pixels => {
                return Err(VideoError::TooLarge { size, limit: max_pixels });
            }
            Some(size) => return Ok(size),
            None => {}
        }
    }
    Err(VideoError::NoFrames)
}

/// The packet of each frame, unless the headers and the timestamps leave any doubt.
fn predict(packets: &[Packet], timings: &[PacketTiming], first: usize) -> Option<Vec<u32>> {
    let is_shown = |&at: &usize| !timings[at].is_hidden && !packets[at].is_discarded;
    let mut frames: Vec<u32> =
        (first..timings.len()).filter(is_shown).map(|at| at as u32).collect();
    let timing = |packet: u32| &timings[packet as usize];
    frames.sort_by_key(|&packet| timing(packet).order);
    // A frame that is shown before the first key frame may refer to one that the file lacks.
    let starts_whole = timing(*frames.first()?).order >= timings[first].order;
    let agree = |pair: &[u32]| {
        let (a, b) = (timing(pair[0]), timing(pair[1]));
        a.order < b.order && a.shown_at.zip(b.shown_at).is_none_or(|(a, b)| a <= b)
    };
    if starts_whole && frames.windows(2).all(agree) { Some(frames) } else { None }
}

/// The most frames that are decoded before any one and shown after it.
fn reordered_frames(timings: &[PacketTiming]) -> u64 {
    let mut latest = VecDeque::with_capacity(MAX_REORDERED + 1);
    let mut most = 0;
    for timing in timings {
        let at = latest.partition_point(|&order| order <= timing.order);
        most = most.max(latest.len() - at);
        latest.insert(at, timing.order);
        if latest.len() > MAX_REORDERED {
            latest.pop_front();
        }
    }
    most as u64
}

/// The key frames after the first at which decoding can start.
fn later_start_points(index: &VideoIndex, timings: &[PacketTiming]) -> Vec<StartPoint> {
    let frames = &index.frames;
    let first = index.start_points[0].packet;
    // Going backwards, a frame can begin a run if every later one comes from a later packet.
    let mut start_points = Vec::new();
    let mut earliest = u32::MAX;
    for (frame, &packet) in frames.iter().enumerate().rev() {
        if packet < earliest && packet > first && timings[packet as usize].is_start_point {
            start_points.push(StartPoint { packet, frame: frame as u32 });
        }
        earliest = earliest.min(packet);
    }
    // An edit list may leave out whole groups of frames before the first that is shown.
    let before_all = (first + 1..earliest).rev().find(|&packet| {
        let timing = &timings[packet as usize];
        timing.is_start_point
            && !index.is_measured
            && timing.order <= timings[frames[0] as usize].order
    });
    start_points.extend(before_all.map(|packet| StartPoint { packet, frame: 0 }));
    start_points.reverse();
    start_points
}

/// When each frame is shown, in seconds after the first. If a file has only decoding timestamps, as
/// AVI does, frame k gets the k-th of those.
fn times(index: &VideoIndex, timings: &[PacketTiming]) -> Vec<f64> {
    let timings = || index.frames.iter().map(|&packet| &timings[packet as usize]);
    let shown: Option<Vec<i64>> = timings().map(|timing| timing.shown_at).collect();
    let Some(mut ticks) = shown.or_else(|| timings().map(|timing| timing.decoded_at).collect())
    else {
        // MPEG's streams give only some frames a timestamp.
        let mut known =
            timings().enumerate().filter_map(|(at, timing)| Some((at, timing.shown_at?)));
        let measured = known.next().zip(known.next_back()).map(|(first, last)| {
            (last.0 - first.0) as f64
                / (last.1.abs_diff(first.1) as f64 * index.stream.seconds_per_tick)
        });
        let fps = index.stream.fps.or(measured.filter(|fps| fps.is_normal())).unwrap_or(25.0);
        return (0..index.frames.len()).map(|frame| frame as f64 / fps).collect();
    };
    ticks.sort_unstable();
    ticks
        .iter()
        .map(|tick| tick.abs_diff(ticks[0]) as f64 * index.stream.seconds_per_tick)
        .collect()
}

//! Makes a file's index: from its packets' headers where they tell which frames a decode will show,
//! and otherwise from a decode.

mod bits;
mod inspect;
mod nal;
mod packets;
mod vpx;

use std::collections::VecDeque;

use packets::{Note, Scanned};

use crate::{
    Host, VideoError, VideoIndex,
    ffmpeg::Log,
    index::{Entry, Packet},
    meter::Meter,
    play,
};
use forkless_data::Blob;

/// Part of the allowance that each thread has beside the budget. It lets a short video be planned,
/// and its whole need be stated, however small the budget is.
const UNCOUNTED_BYTES: u64 = 768 << 10;
/// No codec reorders more.
const MAX_REORDERED: usize = 16;

pub(crate) fn scan(
    file: &Blob,
    max_pixels: u64,
    host: &mut dyn Host,
) -> Result<VideoIndex, VideoError> {
    let (_log, meter) = (Log::listen(), &Meter::new(host, UNCOUNTED_BYTES));
    let Scanned {
        stream,
        mut demands,
        packets,
        notes,
        first,
        is_irregular,
        demuxer_bytes,
        memory: _memory,
    } = packets::read(file, meter)?;
    if demands.largest.area() as u64 > max_pixels {
        return Err(VideoError::TooLarge { size: demands.largest, limit: max_pixels });
    }
    if packets.is_empty() {
        return Err(VideoError::NoFrames);
    }
    demands.reordered_frames = reordered_frames(&notes[first..]);
    let predicted = if is_irregular { None } else { predict(&packets, &notes, first) };
    let mut index = VideoIndex {
        stream,
        demands,
        packets,
        is_measured: predicted.is_none(),
        frames: predicted.unwrap_or_default(),
        times: Vec::new(),
        entries: vec![Entry { packet: first as u32, frame: 0 }],
        demuxer_bytes,
    };
    if index.is_measured {
        (index.frames, index.demands.first_size) = play::measure(file, &index, meter)?;
    }
    if index.frames.is_empty() || index.size().area() == 0 {
        return Err(VideoError::NoFrames);
    }
    let entries = later_entries(&index, &notes);
    index.entries.extend(entries);
    index.times = times(&index, &notes);
    index.packets.shrink_to_fit();
    index.frames.shrink_to_fit();
    Ok(index)
}

/// The packet of each frame, unless the headers and the timestamps leave any doubt.
fn predict(packets: &[Packet], notes: &[Note], first: usize) -> Option<Vec<u32>> {
    let is_shown = |&at: &usize| !notes[at].is_hidden && !packets[at].is_discarded;
    let mut frames: Vec<u32> = (first..notes.len()).filter(is_shown).map(|at| at as u32).collect();
    let note = |packet: u32| &notes[packet as usize];
    frames.sort_by_key(|&packet| note(packet).order);
    // A frame that is shown before the first key frame may refer to one that the file lacks.
    let starts_whole = note(*frames.first()?).order >= notes[first].order;
    let agree = |pair: &[u32]| {
        let (a, b) = (note(pair[0]), note(pair[1]));
        a.order < b.order && a.shown_at.zip(b.shown_at).is_none_or(|(a, b)| a <= b)
    };
    (starts_whole && frames.windows(2).all(agree)).then_some(frames)
}

/// The most frames that are decoded before any one and shown after it.
fn reordered_frames(notes: &[Note]) -> u64 {
    let (mut latest, mut most) = (VecDeque::with_capacity(MAX_REORDERED + 1), 0);
    for note in notes {
        let at = latest.partition_point(|&order| order <= note.order);
        most = most.max(latest.len() - at);
        latest.insert(at, note.order);
        if latest.len() > MAX_REORDERED {
            latest.pop_front();
        }
    }
    most as u64
}

/// The key frames after the first at which decoding can start.
fn later_entries(index: &VideoIndex, notes: &[Note]) -> Vec<Entry> {
    let (frames, first) = (&index.frames, index.entries[0].packet);
    // Going backwards, a frame can begin a run if every later one comes from a later packet.
    let (mut entries, mut earliest) = (Vec::new(), u32::MAX);
    for (frame, &packet) in frames.iter().enumerate().rev() {
        if packet < earliest && packet > first && notes[packet as usize].is_entry {
            entries.push(Entry { packet, frame: frame as u32 });
        }
        earliest = earliest.min(packet);
    }
    // An edit list may leave out whole groups of frames before the first that is shown.
    let before_all = (first + 1..earliest).rev().find(|&packet| {
        let note = &notes[packet as usize];
        note.is_entry && !index.is_measured && note.order <= notes[frames[0] as usize].order
    });
    entries.extend(before_all.map(|packet| Entry { packet, frame: 0 }));
    entries.reverse();
    entries
}

/// Where timestamps are only those of decoding, as in AVI, the k-th of them is frame k's.
fn times(index: &VideoIndex, notes: &[Note]) -> Vec<f64> {
    let notes = || index.frames.iter().map(|&packet| &notes[packet as usize]);
    let shown: Option<Vec<i64>> = notes().map(|note| note.shown_at).collect();
    let Some(mut ticks) = shown.or_else(|| notes().map(|note| note.decoded_at).collect()) else {
        let fps = index.stream.fps.unwrap_or(25.0);
        return (0..index.frames.len()).map(|frame| frame as f64 / fps).collect();
    };
    ticks.sort_unstable();
    ticks
        .iter()
        .map(|tick| tick.abs_diff(ticks[0]) as f64 * index.stream.seconds_per_tick)
        .collect()
}

//! Decodes chosen frames of an indexed video into pixels, for [`decode`](crate::decode). `scan`
//! also calls it, to find the frames of a stream whose headers leave doubt.

mod feeder;
mod run;

use std::ops::ControlFlow;

use feeder::{PacketFeeder, check_undamaged};
use forkless_data::Blob;
use forkless_vision::{Channels, Interpolation, Op, Plan, Rect, Size, Source};
use run::Strategy;

use crate::{
    Host, VideoError, VideoIndex, Visit,
    accounting::{MemoryAccount, zeros},
    ffmpeg::{Converter, Frame},
    memory::padded,
};

pub(crate) fn decode(
    file: &Blob,
    index: &VideoIndex,
    frames: &[u32],
    window: &Rect,
    scratch: &mut [u8],
    host: &mut dyn Host,
    visit: Visit<'_>,
) -> Result<(), VideoError> {
    let account = &MemoryAccount::new(host, index.demuxer_bytes.unwrap_or(0));
    let part = index.part_for(window);
    let mut converter = Converter::default();
    let (rgb, scratch) = scratch.split_at_mut(Source::part_layout(padded(part.size())).1);
    let frames: &[u32] =
        &frames.iter().map(|frame| frame - index.frames_before).collect::<Vec<_>>();
    let mut deliver = |number: u32, frame: &Frame| {
        let number = index.frames_before + number;
        let visited = if size_of(frame) == index.size() {
            let part = converter.convert(frame, &part, rgb)?;
            visit(number, Source::Part(&part, rgb))
        } else {
            with_size(frame, index.size(), &mut converter, account, |source| visit(number, source))?
        };
        visited.map_err(VideoError::Visit)
    };

    let mut decode_frames = |strategy| {
        run::decode_frames(
            &mut PacketFeeder::open(file, index, scratch, account)?,
            index,
            frames,
            strategy,
            &mut deliver,
        )
    };
    match decode_frames(Strategy::Shortest) {
        // A frame may depend on more earlier frames than the headers say, so try again from further back.
        Err(VideoError::Damaged(_)) if index.clean_start_for(frames[0]).is_some() => {
            decode_frames(Strategy::Sequential)
        }
        result => result,
    }
}

/// The packet of each frame that a sequential decode shows, and the size of the first.
pub(crate) fn measure<'a>(
    file: &'a Blob,
    index: &'a VideoIndex,
    account: &'a MemoryAccount<'a>,
) -> Result<(Vec<u32>, Size), VideoError> {
    account.expect(index.measuring_bytes())?;
    let _tables = account.charge(index.heap_bytes())?;
    let mut feeder = PacketFeeder::open(file, index, &mut [], account)?;
    let first = index.start_points[0].packet;
    let mut frames = Vec::new();
    let mut first_size = None;
    let mut on_frame = |packet: u32, frame: &Frame| {
        // FFmpeg's own tool leaves out what comes before the first frame that is whole.
        if frames.is_empty() && frame.is_corrupt() {
            return Ok(ControlFlow::Continue(()));
        }
        check_undamaged(frame)?;
        if !index.packets[packet as usize].is_discarded {
            first_size.get_or_insert(size_of(frame));
            frames.push(packet);
        }
        Ok(ControlFlow::Continue(()))
    };
    feeder.start_run(first)?;
    for packet in first..index.packets.len() as u32 {
        feeder.send(packet, &mut on_frame).map(drop)?;
    }
    feeder.drain(&mut on_frame)?;
    Ok((frames, first_size.unwrap_or(index.size())))
}

/// The size of the first frame, or `None` if it cannot be decoded within `index.needs.largest`.
pub(crate) fn first_size<'a>(
    file: &'a Blob,
    index: &'a VideoIndex,
    account: &'a MemoryAccount<'a>,
) -> Result<Option<Size>, VideoError> {
    account.expect(index.measuring_bytes())?;
    let _tables = account.charge(index.heap_bytes())?;
    let mut feeder = PacketFeeder::open(file, index, &mut [], account)?;
    let mut size = None;
    let mut on_frame = |_, frame: &Frame| {
        size = Some(size_of(frame));
        Ok(ControlFlow::Break(()))
    };
    let first = index.start_points[0].packet;
    feeder.start_run(first)?;
    let mut packets = first..index.packets.len() as u32;
    let is_last =
        |sent: &Result<ControlFlow<()>, _>| !matches!(sent, Ok(ControlFlow::Continue(())));
    let result =
        match packets.by_ref().map(|packet| feeder.send(packet, &mut on_frame)).find(is_last) {
            Some(sent) => sent.map(drop),
            None => feeder.drain(&mut on_frame),
        };
    match result {
        Ok(()) | Err(VideoError::Damaged(_)) => Ok(size),
        Err(other) => Err(other),
    }
}

fn size_of(frame: &Frame) -> Size {
    Size::new(frame.height() as usize, frame.width() as usize)
}

/// Gives `then` the frame scaled to `size`, for a stream whose size changes on the way.
fn with_size<'a, T>(
    frame: &Frame,
    size: Size,
    converter: &mut Converter,
    account: &'a MemoryAccount<'a>,
    then: impl FnOnce(Source<'_>) -> T,
) -> Result<T, VideoError> {
    let whole = Rect::new(0, 0, size_of(frame));
    let mut plan = Plan::new(whole.size(), Channels::Rgb);
    plan.ops.push(Op::Resize(size, Interpolation::Bicubic));
    let memory = forkless_vision::memory(Source::Pixels(&[]), &plan);
    let (stride, scaled_len) = Source::part_layout(size);
    let lens = [Source::part_layout(padded(whole.size())).1, memory.scratch, scaled_len];
    let _charge = account.charge(lens.iter().sum::<usize>() as u64 + memory.heap)?;
    let [rgb, scratch, scaled] = lens.map(zeros);
    let (mut rgb, mut scratch, mut scaled) = (rgb?, scratch?, scaled?);

    let part = converter.convert(frame, &whole, &mut rgb)?;
    let packed = &mut scaled[..plan.output_bytes()];
    forkless_vision::execute(Source::Part(&part, &rgb), &plan, &mut scratch, packed)
        .map_err(|error| VideoError::Visit(error.into()))?;
    let row = 3 * size.width;
    (0..size.height).rev().for_each(|y| scaled.copy_within(y * row..(y + 1) * row, y * stride));
    Ok(then(Source::Part(&Rect::new(0, 0, size), &scaled)))
}

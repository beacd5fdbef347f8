//! The first step of `scan`: one pass over a file's packets, which records what each one holds.

use ffmpeg_next::codec::packet::side_data::Type;
use forkless_data::Blob;
use forkless_vision::Size;

use super::inspect::Inspector;
use crate::{
    VideoError,
    accounting::{Charge, MemoryAccount},
    container::Container,
    ffmpeg::{self, Demuxer, Log},
    index::{Codec, DecoderNeeds, Packet, Stream},
};

/// Over six days at 30 frames a second.
const MAX_PACKETS: usize = 1 << 24;
/// Covers our index, the lists that it is made from while they grow, and the demuxer's own index.
const BYTES_PER_PACKET: u64 = 160;

/// When and whether a packet's frame is shown. It is kept only until the index is made.
#[derive(Clone, Copy)]
pub(super) struct PacketTiming {
    pub order: i64,
    pub shown_at: Option<i64>,
    pub decoded_at: Option<i64>,
    pub is_hidden: bool,
    pub is_start_point: bool,
    layer: u8,
}

pub(super) struct Scanned<'a> {
    pub stream: Stream,
    pub needs: DecoderNeeds,
    pub packets: Vec<Packet>,
    pub timings: Vec<PacketTiming>,
    /// Decoding starts here, since what comes before the first key frame cannot be shown.
    pub first: usize,
    pub is_irregular: bool,
    pub demuxer_bytes: Option<u64>,
    pub memory: Charge<'a>,
    /// Present if the host has refused the memory for the packets, which are then left out.
    pub refused: Option<Refused>,
}

/// What reading all of the packets takes.
pub(super) struct Refused {
    pub packet_bytes: u64,
    pub demuxer_bytes: u64,
}

pub(super) fn read<'a>(
    file: &'a Blob,
    account: &'a MemoryAccount<'a>,
) -> Result<Scanned<'a>, VideoError> {
    let mut demuxer = Demuxer::open(file, account, BYTES_PER_PACKET)?;
    let mut stream = demuxer.stream.clone();
    let mut memory = account.charge(0)?;
    let mut inspector = Inspector::new(&stream, demuxer.container)?;
    let mut packets = Vec::new();
    let mut timings = Vec::new();
    let mut first = None;
    let mut first_size = None;
    let mut last_irregular = None;
    let mut largest = None::<Size>;
    let mut bits_per_pixel = None;
    let mut are_read_by_position = demuxer.container.has_whole_packets();
    let mut count = 0;
    let mut packet_bytes = 0;
    let mut is_refused = false;

    while let Some(packet) = next_packet(&mut demuxer, timings.last())? {
        if count == MAX_PACKETS {
            return Err(VideoError::TooLong(MAX_PACKETS));
        }
        count += 1;
        packet_bytes = packet_bytes.max(packet.size() as u64);
        // After a refusal the packets are only counted, so that an error can state what all of them take.
        if !is_refused && memory.raise_to(count as u64 * BYTES_PER_PACKET).is_err() {
            is_refused = true;
            (packets, timings) = (Vec::new(), Vec::new());
            memory.release();
            account.resume()?;
        }
        if is_refused {
            packets.clear();
            timings.clear();
        }
        let info = inspector.inspect(&packet);
        Log::take_error();
        if first.is_none() && info.is_key {
            first = Some(count - 1);
            first_size = info.size;
        }
        if info.is_irregular {
            last_irregular = Some(count - 1);
        }
        largest = largest
            .into_iter()
            .chain(info.size)
            .reduce(|a, b| Size::new(a.height.max(b.height), a.width.max(b.width)));
        bits_per_pixel = bits_per_pixel.max(info.bits_per_pixel);
        let position = if are_read_by_position { position_of(&packet, file) } else { None };
        are_read_by_position = position.is_some();
        packets.push(Packet {
            position: position.unwrap_or(0),
            len: packet.size() as u32,
            is_droppable: info.is_droppable,
            is_discarded: ffmpeg::is_discarded(&packet),
            is_clean_start: info.is_clean_start,
            is_marked_key: packet.is_key(),
        });
        timings.push(PacketTiming {
            order: info.order,
            shown_at: packet.pts(),
            decoded_at: packet.dts(),
            is_hidden: info.is_hidden,
            is_start_point: info.is_key && !info.needs_earlier_headers,
            layer: info.layer,
        });
    }
    if demuxer.container == Container::Mp4 && demuxer.lists_more() {
        return Err(VideoError::Truncated);
    }

    let top_layer = timings.iter().map(|timing| timing.layer).max();
    for (packet, timing) in packets.iter_mut().zip(&timings) {
        packet.is_droppable &= Some(timing.layer) == top_layer;
    }
    // If the container and the stream state different sizes, only a decode shows which one counts.
    let is_size_known =
        first_size.is_some_and(|size| stream.size.area() == 0 || size == stream.size);
    let largest = largest.filter(|size| size.area() >= stream.size.area()).unwrap_or(stream.size);
    let needs = DecoderNeeds {
        first_size: first_size.unwrap_or(stream.size),
        largest,
        bits_per_pixel: bits_per_pixel.unwrap_or(inspector.usual_bits_per_pixel()),
        reference_frames: inspector.reference_frames(),
        reordered_frames: 0,
        packet_bytes,
    };
    let is_irregular = !is_size_known || last_irregular >= first;
    let demuxer_bytes = (!are_read_by_position).then(|| demuxer.memory_bytes());
    let first = if is_refused { 0 } else { first.unwrap_or(0) };
    let refused = is_refused.then(|| Refused {
        packet_bytes: count as u64 * BYTES_PER_PACKET,
        demuxer_bytes: demuxer.memory_bytes(),
    });
    // The parsers of other codecs may count fields for frames.
    if !demuxer.container.marks_frames() && stream.codec == Codec::Other {
        stream.fps = inspector.fps;
    }
    Ok(Scanned {
        stream,
        needs,
        packets,
        timings,
        first,
        is_irregular,
        demuxer_bytes,
        memory,
        refused,
    })
}

/// The next packet. Matroska's demuxer skips damage and accepts a file that is cut short, and only
/// logs an error for either, so its log is checked here.
fn next_packet(
    demuxer: &mut Demuxer<'_>,
    last: Option<&PacketTiming>,
) -> Result<Option<ffmpeg::Packet>, VideoError> {
    const SOUND_MAY_GO_ON_FOR: f64 = 0.5;
    let packet = demuxer.read()?;
    let Some(logged_error) = Log::take_error() else { return Ok(packet) };
    if demuxer.container != Container::Matroska {
        return Ok(packet);
    }
    let seconds = last.and_then(|timing| timing.shown_at).unwrap_or(0) as f64
        * demuxer.stream.seconds_per_tick;
    match packet {
        Some(_) => Err(VideoError::Damaged(logged_error)),
        // A recording that was never closed states no length, and is whole as far as it goes.
        None if demuxer.stated_seconds().is_none_or(|stated| {
            stated < seconds + SOUND_MAY_GO_ON_FOR && !logged_error.contains("ended prematurely")
        }) =>
        {
            Ok(None)
        }
        None => Err(VideoError::Truncated),
    }
}

/// Where the packet can be read without a demuxer, if it can.
fn position_of(packet: &ffmpeg::Packet, file: &Blob) -> Option<u64> {
    /// Matroska reports the place of a block's own header.
    const OFFSETS: [usize; 2] = [0, 4];
    let is_needed = |kind| matches!(kind, Type::NewExtraData | Type::Palette | Type::ParamChange);
    if packet.side_data().any(|data| is_needed(data.kind())) {
        return None;
    }
    let position = u64::try_from(packet.position()).ok()?;
    let data = packet.data()?;
    let mut found = [0; 36];
    let len = file.read_at(&mut found, position).ok()?;
    let is_at = |offset: &usize| {
        found[..len]
            .get(*offset..)
            .is_some_and(|found| found.starts_with(&data[..data.len().min(32)]))
    };
    OFFSETS.into_iter().find(is_at).map(|offset| position + offset as u64)
}

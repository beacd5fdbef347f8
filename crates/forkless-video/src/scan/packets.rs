//! One pass over a file's packets.

use ffmpeg_next::codec::packet::side_data::Type;
use forkless_data::Blob;
use forkless_vision::Size;

use super::inspect::Inspector;
use crate::{
    VideoError,
    container::Container,
    ffmpeg::{self, Demuxer, Log},
    index::{Demands, Packet, Stream},
    meter::{Charge, Meter},
};

/// Over six days at 30 frames a second.
const MAX_PACKETS: usize = 1 << 24;
/// The index, the demuxer's own, and the lists that the first is made from, as they grow.
const BYTES_A_PACKET: u64 = 160;

/// What is known of a packet until the index is made.
#[derive(Clone, Copy)]
pub(super) struct Note {
    pub order: i64,
    pub shown_at: Option<i64>,
    pub decoded_at: Option<i64>,
    pub is_hidden: bool,
    pub is_entry: bool,
    layer: u8,
}

pub(super) struct Scanned<'a> {
    pub stream: Stream,
    pub demands: Demands,
    pub packets: Vec<Packet>,
    pub notes: Vec<Note>,
    /// Decoding starts here, since what comes before the first key frame cannot be shown.
    pub first: usize,
    pub is_irregular: bool,
    pub demuxer_bytes: Option<u64>,
    pub memory: Charge<'a>,
}

pub(super) fn read<'a>(file: &'a Blob, meter: &'a Meter<'a>) -> Result<Scanned<'a>, VideoError> {
    let mut demuxer = Demuxer::open(file, meter)?;
    let (stream, mut memory) = (demuxer.stream.clone(), meter.charge(0)?);
    let mut inspector = Inspector::new(&stream)?;
    let (mut packets, mut notes) = (Vec::new(), Vec::new());
    let (mut first, mut first_size, mut last_irregular) = (None, None, None);
    let (mut largest, mut bits_per_pixel, mut lie_in_the_file) = (None::<Size>, None, true);

    while let Some(packet) = next_packet(&mut demuxer, notes.last())? {
        if packets.len() == MAX_PACKETS {
            return Err(VideoError::TooLong(MAX_PACKETS));
        }
        memory.raise_to((packets.len() as u64 + 1) * BYTES_A_PACKET)?;
        let facts = inspector.inspect(&packet);
        Log::take_error();
        if first.is_none() && facts.is_key {
            (first, first_size) = (Some(packets.len()), facts.size);
        }
        last_irregular = facts.is_irregular.then_some(packets.len()).or(last_irregular);
        largest = largest
            .into_iter()
            .chain(facts.size)
            .reduce(|a, b| Size::new(a.height.max(b.height), a.width.max(b.width)));
        bits_per_pixel = bits_per_pixel.max(facts.bits_per_pixel);
        let position = lie_in_the_file.then(|| position_of(&packet, file)).flatten();
        lie_in_the_file = position.is_some();
        packets.push(Packet {
            position: position.unwrap_or(0),
            len: packet.size() as u32,
            is_droppable: facts.is_droppable,
            is_discarded: ffmpeg::is_discarded(&packet),
            is_clean_start: facts.is_clean_start,
            is_marked_key: packet.is_key(),
        });
        notes.push(Note {
            order: facts.order,
            shown_at: packet.pts(),
            decoded_at: packet.dts(),
            is_hidden: facts.is_hidden,
            is_entry: facts.is_key && !facts.needs_earlier_headers,
            layer: facts.layer,
        });
    }
    if demuxer.container == Container::Mp4 && demuxer.lists_more() {
        return Err(VideoError::Truncated);
    }

    let top_layer = notes.iter().map(|note| note.layer).max();
    for (packet, note) in packets.iter_mut().zip(&notes) {
        packet.is_droppable &= Some(note.layer) == top_layer;
    }
    // Decoders differ in which size they believe, so where two are stated, one has to be asked.
    let is_size_known =
        first_size.is_some_and(|size| stream.size.area() == 0 || size == stream.size);
    let largest = largest.filter(|size| size.area() >= stream.size.area()).unwrap_or(stream.size);
    let demands = Demands {
        first_size: first_size.unwrap_or(stream.size),
        largest,
        bits_per_pixel: bits_per_pixel.unwrap_or(inspector.usual_bits_per_pixel()),
        reference_frames: inspector.reference_frames(),
        reordered_frames: 0,
        packet_bytes: packets.iter().map(|packet| packet.len.into()).max().unwrap_or(0),
    };
    let is_irregular = !is_size_known || last_irregular >= first;
    let demuxer_bytes = (!lie_in_the_file).then(|| demuxer.memory_bytes());
    let first = first.unwrap_or(0);
    Ok(Scanned { stream, demands, packets, notes, first, is_irregular, demuxer_bytes, memory })
}

/// Matroska's demuxer skips what is damaged and stops where the file does, and only logs either.
fn next_packet(
    demuxer: &mut Demuxer<'_>,
    last: Option<&Note>,
) -> Result<Option<ffmpeg::Packet>, VideoError> {
    const SOUND_MAY_GO_ON_FOR: f64 = 0.5;
    let packet = demuxer.read()?;
    let Some(complaint) = Log::take_error().filter(|_| demuxer.container == Container::Matroska)
    else {
        return Ok(packet);
    };
    let seconds =
        last.and_then(|note| note.shown_at).unwrap_or(0) as f64 * demuxer.stream.seconds_per_tick;
    match packet {
        Some(_) => Err(VideoError::Damaged(complaint)),
        // A recording that was never closed states no length, and is whole as far as it goes.
        None if demuxer
            .stated_seconds()
            .is_none_or(|stated| stated < seconds + SOUND_MAY_GO_ON_FOR) =>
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
    let (position, data) = (u64::try_from(packet.position()).ok()?, packet.data()?);
    let mut found = [0; 36];
    let len = file.read_at(&mut found, position).ok()?;
    let is_at = |offset: &usize| {
        found[..len]
            .get(*offset..)
            .is_some_and(|found| found.starts_with(&data[..data.len().min(32)]))
    };
    OFFSETS.into_iter().find(is_at).map(|offset| position + offset as u64)
}

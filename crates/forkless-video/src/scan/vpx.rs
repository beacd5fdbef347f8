//! Reads the frame headers of VP8 and VP9, for `inspect`. Both codecs have frames that are decoded
//! but never shown.

use forkless_vision::Size;

use super::{bits::Bits, inspect::PacketInfo};

/// Section 9.1 of RFC 6386.
pub(super) fn inspect_vp8(packet: &[u8]) -> PacketInfo {
    let is_key = packet[0] & 1 == 0;
    let side = |at: usize| {
        Some(usize::from(*packet.get(at)?) | usize::from(packet.get(at + 1)? & 0x3f) << 8)
    };
    let size = match (side(8), side(6)) {
        (Some(height), Some(width)) if is_key => Some(Size::new(height, width)),
        _ => None,
    };
    PacketInfo {
        is_key,
        is_clean_start: is_key,
        is_hidden: packet[0] & 0x10 == 0,
        size,
        ..PacketInfo::default()
    }
}

/// Section 6.2 of VP9's specification.
pub(super) fn inspect_vp9(packet: &[u8]) -> PacketInfo {
    let mut info = PacketInfo::default();
    let mut shown = 0;
    for (at, frame) in frames_of(packet).into_iter().enumerate() {
        let bits = &mut Bits::new(frame);
        info.is_irregular |= bits.take(2) != 2;
        let profile = bits.take(1) + 2 * bits.take(1);
        bits.skip(u64::from(profile == 3));
        if bits.flag() {
            shown += 1;
            continue;
        }
        let is_key = !bits.flag();
        let is_shown = bits.flag();
        let is_resilient = bits.flag();
        shown += u32::from(is_shown);
        info.is_key |= is_key && at == 0;
        let is_intra = is_key || (!is_shown && bits.flag());
        bits.skip(if is_key || is_resilient { 0 } else { 2 });
        if is_intra {
            bits.skip(24);
            if is_key || profile > 0 {
                info.bits_per_pixel = Some(read_colours(bits, profile));
            }
            bits.skip(if is_key { 0 } else { 8 });
        } else {
            bits.skip(8 + 3 * 4);
        }
        if is_intra || !(0..3).any(|_| bits.flag()) {
            let (width, height) = (bits.take(16) as usize + 1, bits.take(16) as usize + 1);
            let sizes = info.size.into_iter().chain([Size::new(height, width)]);
            info.size = sizes.max_by_key(|size| size.area());
        }
    }
    PacketInfo {
        is_hidden: shown == 0,
        is_irregular: info.is_irregular || shown > 1,
        is_clean_start: info.is_key,
        ..info
    }
}

/// Returns the bits of a decoded pixel.
fn read_colours(bits: &mut Bits<'_>, profile: u64) -> u64 {
    bits.skip(profile / 2);
    let is_rgb = bits.take(3) == 7;
    bits.skip(u64::from(!is_rgb) + profile % 2 * if is_rgb { 1 } else { 3 });
    [12, 24, 24, 48][profile as usize]
}

/// A packet may be a superframe, which ends in a list of its frames' lengths.
fn frames_of(packet: &[u8]) -> Vec<&[u8]> {
    let marker = packet[packet.len() - 1];
    let count = usize::from(marker & 7) + 1;
    let bytes = usize::from(marker >> 3 & 3) + 1;
    let list_at = packet.len().checked_sub(2 + count * bytes);
    let Some(at) = list_at.filter(|&at| marker >> 5 == 6 && packet[at] == marker) else {
        return vec![packet];
    };
    let mut rest = &packet[..at];
    let lens = packet[at + 1..].chunks_exact(bytes).take(count);
    lens.map_while(|len| {
        rest.split_off(..len.iter().rfold(0, |n, &byte| n << 8 | usize::from(byte)))
    })
    .collect()
}

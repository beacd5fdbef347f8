//! Reads the NAL units that make up the packets of H.264 and HEVC, for `inspect`.

use memchr::memmem;

use super::{bits::Bits, inspect::PacketInfo};
use crate::ffmpeg::Parsed;

pub(super) struct NalReader {
    is_hevc: bool,
    /// The bytes of each unit's length, or `None` if start codes divide them.
    length_bytes: Option<usize>,
    extradata: Vec<u8>,
    /// A packet has brought parameters that the container's header lacks.
    has_own_parameters: bool,
    clean_starts: i64,
    pub reference_frames: u64,
}

#[derive(PartialEq)]
enum Kind {
    Slice {
        is_first: bool,
        is_reference: bool,
        is_clean_start: bool,
        layer: u8,
    },
    SequenceParameters,
    OtherParameters,
    /// It makes decoders leave frames out.
    Splice,
    Other,
}

impl NalReader {
    pub fn new(is_hevc: bool, extradata: &[u8]) -> Self {
        let mut units = Self {
            is_hevc,
            length_bytes: None,
            extradata: Vec::new(),
            has_own_parameters: false,
            clean_starts: 0,
            reference_frames: 0,
        };
        units.configure(extradata);
        units
    }

    fn configure(&mut self, extradata: &[u8]) {
        let has_start_code = matches!(extradata, [0, 0, 0 | 1, ..]);
        let length_byte =
            if has_start_code { None } else { extradata.get(if self.is_hevc { 21 } else { 4 }) };
        self.length_bytes = length_byte.map(|byte| usize::from(byte & 3) + 1);
        self.extradata = extradata.to_vec();
        let units = match self.length_bytes {
            None => split_at_start_codes(extradata),
            Some(_) => listed_units(extradata, self.is_hevc),
        };
        for unit in units {
            if self.kind(unit) == Kind::SequenceParameters {
                self.read_sequence_parameters(unit);
            }
        }
    }

    pub fn inspect(&mut self, packet: &[u8], parsed: &Parsed, is_key: bool) -> PacketInfo {
        let units = match self.length_bytes {
            None => split_at_start_codes(packet),
            Some(bytes) => split_by_lengths(&mut &*packet, bytes, usize::MAX),
        };
        let mut info = PacketInfo { is_droppable: true, ..PacketInfo::default() };
        let mut pictures = 0;
        let mut has_sequence_parameters = false;
        for unit in units {
            match self.kind(unit) {
                Kind::Slice { is_first, is_reference, is_clean_start, layer } => {
                    pictures += u32::from(is_first);
                    info.is_droppable &= !is_reference;
                    info.is_clean_start = is_clean_start;
                    info.layer = layer;
                }
                kind @ (Kind::SequenceParameters | Kind::OtherParameters) => {
                    info.is_droppable = false;
                    self.has_own_parameters |= memmem::find(&self.extradata, unit).is_none();
                    if kind == Kind::SequenceParameters {
                        has_sequence_parameters = true;
                        self.read_sequence_parameters(unit);
                    }
                }
                Kind::Splice => info.is_irregular = true,
                Kind::Other => {}
            }
        }
        self.clean_starts += i64::from(info.is_clean_start);
        info.order = (self.clean_starts << 32) + i64::from(parsed.order);
        info.is_irregular |= pictures != 1 || parsed.is_field;
        info.is_key = info.is_clean_start || (is_key && parsed.is_intra_key);
        info.needs_earlier_headers = self.has_own_parameters && !has_sequence_parameters;
        info
    }

    fn kind(&self, unit: &[u8]) -> Kind {
        match (self.is_hevc, unit) {
            (false, &[header, first, ..]) => match header & 0x1f {
                kind @ (1 | 5) => Kind::Slice {
                    is_first: first >= 0x80,
                    is_reference: header >> 5 != 0,
                    is_clean_start: kind == 5,
                    layer: 0,
                },
                7 => Kind::SequenceParameters,
                8 => Kind::OtherParameters,
                _ => Kind::Other,
            },
            // Other layers hold alpha or a second view.
            (true, &[high, low, ..]) if high & 1 != 0 || low >> 3 != 0 => Kind::Other,
            (true, &[high, low, ref rest @ ..]) => match high >> 1 {
                16..=18 | 36 | 37 => Kind::Splice,
                kind @ (0..=9 | 19..=21) => Kind::Slice {
                    is_first: rest.first().is_some_and(|&first| first >= 0x80),
                    is_reference: kind > 9 || kind % 2 == 1,
                    is_clean_start: matches!(kind, 19 | 20),
                    layer: low & 7,
                },
                33 => Kind::SequenceParameters,
                32 | 34 => Kind::OtherParameters,
                _ => Kind::Other,
            },
            _ => Kind::Other,
        }
    }

    fn read_sequence_parameters(&mut self, unit: &[u8]) {
        let is_escape = |at: usize| unit[..=at].ends_with(&[0, 0, 3]);
        let bytes: Vec<u8> =
            (0..unit.len().min(4096)).filter(|&at| !is_escape(at)).map(|at| unit[at]).collect();
        let bits = &mut Bits::new(&bytes);
        let frames =
            if self.is_hevc { hevc_buffered_frames(bits) } else { h264_reference_frames(bits) };
        self.reference_frames = self.reference_frames.max(frames.min(16));
    }
}

/// `max_num_ref_frames`, from section 7.3.2.1.1 of H.264.
fn h264_reference_frames(bits: &mut Bits<'_>) -> u64 {
    let profile = bits.take(32) >> 16 & 0xff;
    bits.golomb();
    if !matches!(profile, 66 | 77 | 88) {
        let is_444 = bits.golomb() == 3;
        bits.skip(u64::from(is_444));
        bits.skip_golombs(2);
        bits.skip(1);
        let scaling_lists = if !bits.flag() {
            0
        } else if is_444 {
            12
        } else {
            8
        };
        for list in 0..scaling_lists {
            let len = if !bits.flag() {
                0
            } else if list < 6 {
                16
            } else {
                64
            };
            let mut scale = 8u8;
            for _ in 0..len {
                let code = bits.golomb();
                let size = code.div_ceil(2) as u8;
                scale =
                    if code % 2 == 1 { scale.wrapping_add(size) } else { scale.wrapping_sub(size) };
                if scale == 0 {
                    break;
                }
            }
        }
    }
    bits.golomb();
    match bits.golomb() {
        0 => bits.skip_golombs(1),
        1 => {
            bits.skip(1);
            bits.skip_golombs(2);
            let cycle = bits.golomb();
            bits.skip_golombs(cycle.min(256));
        }
        _ => {}
    }
    bits.golomb()
}

/// The highest layer's `sps_max_dec_pic_buffering_minus1`, from section 7.3.2.2 of H.265.
fn hevc_buffered_frames(bits: &mut Bits<'_>) -> u64 {
    bits.skip(20);
    let higher_layers = bits.take(3);
    bits.skip(1 + 96);
    let described: u64 = (0..higher_layers).map(|_| 88 * bits.take(1) + 8 * bits.take(1)).sum();
    bits.skip(if higher_layers > 0 { 2 * (8 - higher_layers) + described } else { 0 });
    bits.golomb();
    let is_444 = bits.golomb() == 3;
    bits.skip(u64::from(is_444));
    bits.skip_golombs(2);
    let crop_sides = 4 * bits.take(1);
    bits.skip_golombs(crop_sides + 3);
    let layers_before = higher_layers * bits.take(1);
    bits.skip_golombs(3 * layers_before);
    bits.golomb()
}

fn split_at_start_codes(bytes: &[u8]) -> Vec<&[u8]> {
    let starts: Vec<usize> = memmem::find_iter(bytes, &[0, 0, 1]).chain([bytes.len()]).collect();
    let units = starts.windows(2).map(|pair| &bytes[pair[0] + 3..pair[1]]);
    units
        .map(|unit| &unit[..unit.iter().rposition(|&byte| byte != 0).map_or(0, |at| at + 1)])
        .collect()
}

/// Takes up to `count` units off the front of `bytes`.
fn split_by_lengths<'a>(bytes: &mut &'a [u8], length_bytes: usize, count: usize) -> Vec<&'a [u8]> {
    let next = || {
        let len =
            bytes.split_off(..length_bytes)?.iter().fold(0, |n, &byte| n << 8 | usize::from(byte));
        bytes.split_off(..len).filter(|unit| !unit.is_empty())
    };
    std::iter::from_fn(next).take(count).collect()
}

/// The first list of an `avcC` box, or all of an `hvcC` box.
fn listed_units(extradata: &[u8], is_hevc: bool) -> Vec<&[u8]> {
    let mut rest = extradata.get(if is_hevc { 22 } else { 5 }..).unwrap_or_default();
    let count = usize::from(rest.split_off_first().copied().unwrap_or(0));
    if !is_hevc {
        return split_by_lengths(&mut rest, 2, count & 0x1f);
    }
    let list = |_| match rest.split_off(..3) {
        Some(&[_, high, low]) => {
            split_by_lengths(&mut rest, 2, u16::from_be_bytes([high, low]).into())
        }
        _ => Vec::new(),
    };
    (0..count).flat_map(list).collect()
}

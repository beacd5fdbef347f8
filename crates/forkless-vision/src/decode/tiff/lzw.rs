//! Undoes LZW, for `compression`. Photos have strings of a few bytes, so a code's first eight are
//! kept in one word and written at once. A longer string is copied from where it was last written.

const CODES: usize = 1 << 12;
const CLEAR: usize = 256;
const FIRST_FREE: usize = 258;

/// The strings of the codes.
struct Table {
    /// A string's first bytes, with the first one lowest.
    heads: [u64; CODES],
    lens: [u16; CODES],
    /// Where a string of over eight bytes is in the output.
    places: [usize; CODES],
}

/// Fills all of `output`, or gives `None`.
pub(super) fn decode(data: &[u8], output: &mut [u8]) -> Option<()> {
    let mut table = Table { heads: [0; CODES], lens: [1; CODES], places: [0; CODES] };
    table.heads.iter_mut().zip(0..256).for_each(|(head, byte)| *head = byte);
    // libtiff knows the old form by this start.
    if matches!(data, [0, second, ..] if second & 1 == 1) {
        table.decode::<true>(data, output)
    } else {
        table.decode::<false>(data, output)
    }
}

impl Table {
    /// In the old form, codes have the lowest bit first, and grow wider one code later.
    fn decode<const IS_OLD: bool>(&mut self, data: &[u8], output: &mut [u8]) -> Option<()> {
        let (mut bit, mut at) = (0, 0);
        while at < output.len() {
            let mut width = 9;
            let first = take_code::<IS_OLD>(data, &mut bit, width)?;
            if first == CLEAR {
                continue;
            }
            output[at] = u8::try_from(first).ok()?;
            let (mut head, mut len, mut free) = (first as u64, 1, FIRST_FREE);
            at += 1;
            while at < output.len() {
                let code = take_code::<IS_OLD>(data, &mut bit, width)? % CODES;
                if code & !1 == CLEAR {
                    (code == CLEAR).then_some(())?;
                    break;
                }
                // The new code stands for the last string and the first byte of this one.
                let next_byte = match code.cmp(&free) {
                    std::cmp::Ordering::Less => self.heads[code] & 0xff,
                    std::cmp::Ordering::Equal => head & 0xff,
                    std::cmp::Ordering::Greater => return None,
                };
                if free < CODES {
                    if len < 8 {
                        self.heads[free] = head | next_byte << (8 * len);
                    } else {
                        (self.heads[free], self.places[free]) = (head, at - len);
                    }
                    self.lens[free] = len as u16 + 1;
                    free += 1;
                    if free + usize::from(!IS_OLD) == 1 << width && width < 12 {
                        width += 1;
                    }
                }
                (head, len) = (self.heads[code], self.lens[code].into());
                match output[at..].first_chunk_mut() {
                    Some(word) if len <= 8 => *word = head.to_le_bytes(),
                    Some(_) | None => self.write_slowly(code, output, at),
                }
                at += len;
            }
        }
        Some(())
    }

    /// Writes a string that is long, or near the end of the output.
    #[inline(never)]
    fn write_slowly(&self, code: usize, output: &mut [u8], at: usize) {
        let whole = usize::from(self.lens[code]);
        let len = whole.min(output.len() - at);
        if whole <= 8 {
            output[at..][..len].copy_from_slice(&self.heads[code].to_le_bytes()[..len]);
        } else {
            // The last byte may be the first one that this writes.
            let from = self.places[code];
            output.copy_within(from..from + len - 1, at);
            output[at + len - 1] = output[from + len - 1];
        }
    }
}

#[inline(always)]
fn take_code<const IS_OLD: bool>(data: &[u8], bit: &mut usize, width: usize) -> Option<usize> {
    let (byte, skipped) = (*bit / 8, *bit % 8);
    let bytes = match data.get(byte..byte + 4) {
        Some(bytes) => bytes.try_into().expect("there are four"),
        None => last_bytes(data, *bit, width)?,
    };
    *bit += width;
    Some(if IS_OLD {
        (u32::from_le_bytes(bytes) >> skipped) as usize & ((1 << width) - 1)
    } else {
        (u32::from_be_bytes(bytes) << skipped >> (32 - width)) as usize
    })
}

#[cold]
fn last_bytes(data: &[u8], bit: usize, width: usize) -> Option<[u8; 4]> {
    let byte_at = |offset: usize| data.get(bit / 8 + offset).copied().unwrap_or(0);
    (bit + width <= 8 * data.len()).then(|| [0, 1, 2, 3].map(byte_at))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use weezl::{BitOrder, encode::Encoder};

    use super::decode;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(0), ..Default::default() })]

        #[test]
        fn it_undoes_weezls_encoder_up_to_any_byte(
            runs in prop::collection::vec((any::<u8>(), 1..40usize), 1..6000),
            (levels, longest) in (1..=255u8, 1..40usize),
            is_old: bool,
            end: prop::sample::Index,
        ) {
            let run = |&(byte, len): &(u8, usize)| std::iter::repeat_n(byte % levels, len.min(longest));
            let plain: Vec<u8> = runs.iter().flat_map(run).collect();
            let mut encoder = if is_old {
                Encoder::new(BitOrder::Lsb, 8)
            } else {
                Encoder::with_tiff_size_switch(BitOrder::Msb, 8)
            };
            let coded = encoder.encode(&plain).unwrap();
            for len in [plain.len(), end.index(plain.len())] {
                let mut output = vec![7; len];
                prop_assert_eq!(decode(&coded, &mut output), Some(()));
                prop_assert!(output == plain[..len]);
            }
            prop_assert_eq!(decode(&coded, &mut vec![0; plain.len() + 1]), None);
            prop_assert_eq!(decode(&coded[..coded.len() / 3], &mut plain.clone()), None);
        }

        #[test]
        fn any_bytes_end_without_a_panic(data: Vec<u8>, len in 0..300usize) {
            let mut outputs = [vec![0; len], vec![255; len]];
            let results = outputs.each_mut().map(|output| decode(&data, output));
            prop_assert!(results == [None; 2] || outputs[0] == outputs[1]);
        }
    }
}

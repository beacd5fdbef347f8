//! Decodes a part of a Snappy stream, which libraries do only for the whole of one.
//!
//! Snappy's writers compress each 64 KiB by itself. So a cell of a Parquet page can be read from the
//! start of its block, whatever the page's size.

/// How many bytes one block stands for.
#[cfg(feature = "tables")]
pub(crate) const BLOCK: usize = 1 << 16;

/// Where one instruction of the stream ends.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "tables"), allow(dead_code))]
pub(crate) struct Tag {
    pub input_end: usize,
    pub output_end: usize,
    /// Whether its bytes are in the input as they are.
    pub is_literal: bool,
}

/// Fills `output` from `input`, which starts at a block. The last literal may be cut short. `None`
/// if the input ends first, or refers to something before its start.
pub(crate) fn decode(input: &[u8], output: &mut [u8], mut on_tag: impl FnMut(Tag)) -> Option<()> {
    let number = |at: usize, len: usize| {
        let bytes = input.get(at..at + len)?;
        Some(bytes.iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
    };
    let (mut read, mut written) = (0, 0);
    while written < output.len() {
        let tag = usize::from(*input.get(read)?);
        let (len, distance, extra) = match tag & 3 {
            0 if tag >> 2 < 60 => ((tag >> 2) + 1, None, 0),
            0 => (number(read + 1, (tag >> 2) - 59)? + 1, None, (tag >> 2) - 59),
            1 => ((tag >> 2 & 7) + 4, Some(tag >> 5 << 8 | number(read + 1, 1)?), 1),
            2 => ((tag >> 2) + 1, Some(number(read + 1, 2)?), 2),
            _ => ((tag >> 2) + 1, Some(number(read + 1, 4)?), 4),
        };
        read += 1 + extra;
        let wanted = len.min(output.len() - written);
        match distance {
            None => {
                output[written..][..wanted].copy_from_slice(input.get(read..read + wanted)?);
                read += len;
            }
            Some(distance) => {
                let from = written.checked_sub(distance).filter(|_| distance > 0)?;
                if distance >= wanted {
                    output.copy_within(from..from + wanted, written);
                } else {
                    // It repeats the bytes that it is writing.
                    (0..wanted).for_each(|at| output[written + at] = output[from + at]);
                }
            }
        }
        written += len;
        on_tag(Tag { input_end: read, output_end: written, is_literal: distance.is_none() });
    }
    Some(())
}

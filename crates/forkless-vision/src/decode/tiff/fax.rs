//! Decodes the fax codings of ITU-T T.4 and T.6, for `compression`. The `fax` crate has the code
//! tables. Its own decoders lack two of the four schemes, and rows of over 65,535 pixels.

use std::{convert::Infallible, iter};

use fax::{
    BitReader, ByteReader,
    maps::{Mode, black, mode, white},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scheme {
    /// Each row is runs, and starts on a whole byte.
    Runs,
    /// Each row is an end-of-line code, and runs.
    Group3,
    /// A bit after the end-of-line code says whether the row is runs, or changes to the row above.
    Group3Mixed,
    /// Each row is changes to the row above.
    Group4,
}

/// The columns at which a row changes colour. It starts white.
type Changes = Vec<usize>;

impl Scheme {
    /// Fills `rows`, with 1 for black. `None` if the data is damaged.
    pub fn decode(self, data: &[u8], width: usize, rows: &mut [u8]) -> Option<()> {
        // Codes are looked up by more bits than the last one may have.
        let bytes = data.iter().copied().chain(iter::repeat_n(0, 2)).map(Ok::<_, Infallible>);
        let bits = &mut ByteReader::new(bytes).ok()?;
        let mut above = Changes::new();
        let mut changes = Changes::new();
        for row in rows.chunks_exact_mut(width.div_ceil(8)) {
            let is_runs = match self {
                Self::Runs => bits.consume(bits.bits_to_byte_boundary()).map(|()| true).ok()?,
                Self::Group3 => skip_end_of_line(bits).map(|()| true)?,
                Self::Group3Mixed => skip_end_of_line(bits).and_then(|()| bit(bits))?,
                Self::Group4 => false,
            };
            changes.clear();
            if is_runs {
                read_runs(bits, width, &mut changes)?;
            } else {
                read_changes(bits, width, &above, &mut changes)?;
            }
            row.fill(0);
            for black in changes.chunks(2) {
                for x in black[0]..black.get(1).copied().unwrap_or(width) {
                    row[x / 8] |= 0x80 >> (x % 8);
                }
            }
            std::mem::swap(&mut above, &mut changes);
        }
        Some(())
    }
}

fn bit(bits: &mut impl BitReader) -> Option<bool> {
    let bit = bits.peek(1)?;
    bits.consume(1).ok()?;
    Some(bit == 1)
}

/// The code is eleven or more zeros, and a one.
fn skip_end_of_line(bits: &mut impl BitReader) -> Option<()> {
    let mut zeros = 0usize;
    while !bit(bits)? {
        zeros += 1;
    }
    (zeros >= 11).then_some(())
}

/// Reads a run of the colour that follows `changes`, from `start` on. Gives its end.
fn read_run(
    bits: &mut impl BitReader,
    start: usize,
    width: usize,
    changes: &mut Changes,
) -> Option<usize> {
    let is_white = changes.len().is_multiple_of(2);
    let mut end = start;
    loop {
        let len = if is_white { white::decode(bits)? } else { black::decode(bits)? };
        end += usize::from(len);
        if len < 64 {
            return push(changes, end, width).map(|()| end);
        }
    }
}

/// A run of no pixels undoes the change before it, so there are never more changes than pixels.
fn push(changes: &mut Changes, x: usize, width: usize) -> Option<()> {
    if changes.pop_if(|last| *last == x).is_none() {
        changes.push(x);
    }
    (x <= width).then_some(())
}

fn read_runs(bits: &mut impl BitReader, width: usize, changes: &mut Changes) -> Option<()> {
    let mut x = 0;
    while x < width {
        x = read_run(bits, x, width, changes)?;
    }
    Some(())
}

fn read_changes(
    bits: &mut impl BitReader,
    width: usize,
    above: &[usize],
    changes: &mut Changes,
) -> Option<()> {
    // The standard's a0, which starts before the first pixel.
    let mut position = None;
    while position < Some(width) {
        // The standard's b1 is the next change above that is to the other colour, and b2 follows it.
        let next = above.partition_point(|&x| Some(x) <= position);
        let next = next + (next + changes.len()) % 2;
        let [b1, b2] = [next, next + 1].map(|at| above.get(at).copied().unwrap_or(width));
        let start = position.unwrap_or(0);
        position = Some(match mode::decode(bits)? {
            Mode::Pass => b2,
            Mode::Vertical(offset) => {
                let x = b1.checked_add_signed(offset.into()).filter(|&x| x >= start)?;
                push(changes, x, width).map(|()| x)?
            }
            Mode::Horizontal => {
                let middle = read_run(bits, start, width, changes)?;
                read_run(bits, middle, width, changes)?
            }
            Mode::Extension | Mode::EOF => return None,
        });
    }
    Some(())
}

//! Decodes Parquet's runs of small numbers: which rows of a page are null, and which entries of a
//! dictionary the others have. The `parquet` crate keeps its decoder private.

use std::io;

use super::page_header::varint;
use crate::table::input::damaged;

/// The first `count` numbers of `width` bits.
pub(super) fn decode(bytes: &[u8], width: u32, count: usize) -> io::Result<Vec<u32>> {
    runs(bytes, width as usize, count).ok_or_else(|| damaged("a page has too few rows"))
}

fn runs(mut rest: &[u8], width: usize, count: usize) -> Option<Vec<u32>> {
    (width <= 32).then_some(())?;
    let little_endian =
        |bytes: &[u8]| bytes.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
    let mut numbers = Vec::new();
    while numbers.len() < count {
        let header = usize::try_from(varint(&mut rest)?).ok()?;
        let left = count - numbers.len();
        if header & 1 == 0 {
            let value = little_endian(rest.split_off(..width.div_ceil(8))?);
            numbers.extend(std::iter::repeat_n(value as u32, left.min(header / 2)));
            continue;
        }
        // The last group of eight may be cut short.
        let len = left.min((header / 2).saturating_mul(8));
        let packed = rest.split_off(..(len * width).div_ceil(8))?;
        numbers.extend((0..len).map(|at| {
            let bytes = &packed[at * width / 8..((at + 1) * width).div_ceil(8)];
            (little_endian(bytes) >> (at * width % 8) & ((1 << width) - 1)) as u32
        }));
    }
    Some(numbers)
}

//! Reads the header of a Parquet page, which is in Thrift's compact encoding. The `parquet` crate
//! does not say where a page is, or how large, before it has read all of it.

use std::io;

use crate::table::input::{OpenInput, Window, damaged};

const PLAIN: i64 = 0;
const USUAL_BYTES: u64 = 16 << 10;
/// A header may hold the least and the greatest value, which may be whole files.
const MOST_BYTES: u64 = 64 << 20;
const MOST_DEPTH: u32 = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum PageKind {
    Data,
    /// Its levels come first, and are not compressed.
    DataV2,
    Dictionary,
    #[default]
    Other,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PageHeader {
    pub kind: PageKind,
    /// Its own bytes.
    pub len: u64,
    /// Those of the body that follows it.
    pub stored_len: u64,
    pub unpacked_len: u64,
    /// With those that are null.
    pub values: u64,
    pub encoding: i64,
    /// For `DataV2`: the bytes of its levels, and whether the rest is left as it is.
    pub levels_len: u64,
    pub is_uncompressed: bool,
}

impl PageHeader {
    /// That of the page at `start`.
    pub fn read(input: &OpenInput, window: &mut Window, start: u64) -> io::Result<Self> {
        let most = input.len().saturating_sub(start).min(MOST_BYTES);
        let mut len = most.min(256);
        loop {
            window.move_to(input, start, len, start + USUAL_BYTES)?;
            if let Some(header) = Self::parse(window.after(start)) {
                return Ok(header);
            }
            if len == most {
                return Err(damaged("a page's header is not valid"));
            }
            len = most.min(16 * len);
        }
    }

    /// `None` if `bytes` do not start with a whole header.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut header = Self::default();
        let mut rest = bytes;
        read_struct(&mut rest, 0, 0, &mut |outer, field, number| {
            // Every size is a positive number of 32 bits.
            let size = u64::from(number as u32 & i32::MAX as u32);
            match (outer, field) {
                (0, 1) if number == 0 => header.kind = PageKind::Data,
                (0, 1) if number == 2 => header.kind = PageKind::Dictionary,
                (0, 1) if number == 3 => header.kind = PageKind::DataV2,
                (0, 2) => header.unpacked_len = size,
                (0, 3) => header.stored_len = size,
                (5 | 7 | 8, 1) => header.values = size,
                (5 | 7, 2) | (8, 4) => header.encoding = number,
                (8, 5 | 6) => header.levels_len += size,
                (8, 7) => header.is_uncompressed = number == 0,
                _ => {}
            }
        })?;
        Some(Self { len: (bytes.len() - rest.len()) as u64, ..header })
    }

    /// Whether each of its values is a length and then the bytes.
    pub fn is_plain(&self) -> bool {
        self.kind == PageKind::Dictionary || self.encoding == PLAIN
    }

    /// Whether its values are numbers of entries in the dictionary.
    pub fn has_indices(&self) -> bool {
        matches!(self.encoding, 2 | 8)
    }
}

pub(super) fn varint(rest: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *rest.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

fn signed(rest: &mut &[u8]) -> Option<i64> {
    varint(rest).map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
}

/// Tells `on_number` each number of the two outer levels: the struct's field, its own, and its value.
fn read_struct(
    rest: &mut &[u8],
    depth: u32,
    outer: i64,
    on_number: &mut dyn FnMut(i64, i64, i64),
) -> Option<()> {
    let mut field = 0_i64;
    loop {
        let byte = *rest.split_off_first()?;
        field = match byte >> 4 {
            _ if byte == 0 => return Some(()),
            0 => signed(rest)?,
            step => field.checked_add(step.into())?,
        };
        let number = match byte & 15 {
            1 => Some(1),
            2 => Some(0),
            3 => Some((*rest.split_off_first()?).into()),
            4..=6 => Some(signed(rest)?),
            7 => rest.split_off(..8).map(|_| None)?,
            8 => {
                let len = varint(rest)?;
                rest.split_off(..len as usize).map(|_| None)?
            }
            12 if depth < MOST_DEPTH => {
                read_struct(rest, depth + 1, field, on_number).map(|()| None)?
            }
            _ => return None,
        };
        if let Some(number) = number.filter(|_| depth < 2) {
            on_number(outer, field, number);
        }
    }
}

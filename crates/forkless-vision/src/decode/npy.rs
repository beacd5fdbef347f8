//! Reads NumPy's `.npy` files of numbers, for array fields and for `raster`.
//!
//! The header is read by hand, because that is done for every sample and the crates for it run a
//! full parser of Python literals.

use std::io::Read;

use forkless_core::DType;

use super::element::{Element, Number};
use crate::ImageError;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit is 10,000.
const MAX_HEADER_BYTES: usize = 1 << 14;

/// What an `.npy` file says about itself.
#[derive(Clone, Debug)]
pub struct ArrayHeader {
    /// The length of each axis.
    pub shape: Vec<usize>,
    pub(super) element: Element,
    /// For each axis, the bytes from one element to the next.
    pub(super) strides: Vec<usize>,
    pub(super) offset: usize,
}

impl ArrayHeader {
    /// Reads the header, and checks that the file holds all that it promises.
    pub fn read(mut reader: impl Read, file_len: u64) -> Result<Self, ImageError> {
        let mut start = [0; 8];
        let mut len = [0; 4];
        reader.read_exact(&mut start)?;
        if !start.starts_with(MAGIC) {
            return Err(ImageError::Unfit(
                "it is not an .npy file; save one array with numpy.save".into(),
            ));
        }
        let len_bytes = if start[6] == 1 { 2 } else { 4 };
        reader.read_exact(&mut len[..len_bytes])?;
        let len = u32::from_le_bytes(len) as usize;
        let damaged = || ImageError::damaged("NumPy", "its header cannot be read");
        if len > MAX_HEADER_BYTES {
            return Err(damaged());
        }
        let mut text = vec![0; len];
        reader.read_exact(&mut text)?;
        let text = String::from_utf8_lossy(&text).replace('"', "'").replace(' ', "");
        let after = |key: &str| {
            text.split_once(&format!("'{key}':")).map(|(_, rest)| rest).ok_or_else(damaged)
        };

        let element = element(after("descr")?).ok_or_else(|| {
            ImageError::Unfit("it holds objects, text or records; save an array of numbers".into())
        })?;
        let sides = after("shape")?
            .strip_prefix('(')
            .and_then(|rest| rest.split_once(')'))
            .ok_or_else(damaged)?
            .0;
        let shape = sides
            .split_terminator(',')
            .map(|side| side.trim_end_matches('L').parse().map_err(|_| damaged()));
        let shape: Vec<usize> = shape.collect::<Result<_, _>>()?;
        // As in NumPy, the other sides of an empty array must not overflow either.
        let mut sides = shape.iter().map(|&side| side.max(1));
        let extent = sides.try_fold(8_usize, usize::checked_mul);
        if shape.len() > 31 || extent.is_none_or(|bytes| bytes > isize::MAX as usize) {
            return Err(damaged());
        }

        let mut axes: Vec<usize> = (0..shape.len()).collect();
        if !after("fortran_order")?.starts_with("True") {
            axes.reverse();
        }
        let mut strides = vec![0; shape.len()];
        let mut bytes = element.bits / 8;
        let offset = 8 + len_bytes + len;
        for axis in axes {
            strides[axis] = bytes;
            bytes = bytes.saturating_mul(shape[axis]);
        }
        if bytes.saturating_add(offset) as u64 <= file_len {
            Ok(Self { shape, element, strides, offset })
        } else {
            Err(ImageError::Truncated)
        }
    }

    /// The type that it loads as.
    pub fn dtype(&self) -> DType {
        self.element.dtype()
    }

    /// Where the elements start, if they can be read into place as they are.
    pub fn plain_offset(&self) -> Option<u64> {
        let Element { bits, is_big_endian, .. } = self.element;
        let is_native =
            bits == 8 * self.dtype().size() && is_big_endian == cfg!(target_endian = "big");
        let is_c_order = self.strides.is_sorted_by(|a, b| a >= b);
        if is_native && is_c_order && !self.may_overflow() {
            Some(self.offset as u64)
        } else {
            None
        }
    }

    /// Whether an element may be too large for int64, so that each has to be looked at.
    fn may_overflow(&self) -> bool {
        self.element.number == Number::Unsigned && self.element.bits == 64
    }

    /// Writes the elements of the whole `file` in C order.
    pub fn convert(&self, file: &[u8], output: &mut [u8]) -> Result<(), ImageError> {
        let offset = |number: usize| {
            let step =
                |(left, offset), (side, stride)| (left / side, offset + left % side * stride);
            self.shape.iter().zip(&self.strides).rev().fold((number, self.offset), step).1
        };
        self.element.copy(file, (0..self.shape.iter().product()).map(offset), output);
        if self.may_overflow() {
            let mut values = output.as_chunks().0.iter().map(|bytes| u64::from_ne_bytes(*bytes));
            if let Some(value) = values.find(|&value| value > i64::MAX as u64) {
                return Err(ImageError::Unfit(format!(
                    "it holds {value}, which is too large for int64; save it with .view(\"int64\") to keep its bits"
                )));
            }
        }
        Ok(())
    }
}

/// From text that starts like `'<f4'`.
fn element(text: &str) -> Option<Element> {
    let &[b'\'', order, kind, size, b'\'', ..] = text.as_bytes() else { return None };
    let number = match (kind, size) {
        (b'b', b'1') => Number::Bool,
        (b'u', b'1' | b'2' | b'4' | b'8') => Number::Unsigned,
        (b'i', b'1' | b'2' | b'4' | b'8') => Number::Signed,
        (b'f', b'2' | b'4' | b'8') => Number::Float,
        _ => return None,
    };
    Some(Element { number, bits: 8 * usize::from(size - b'0'), is_big_endian: order == b'>' })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_array_with_vast_sides_is_refused() {
        let read = |shape: &str| {
            let text = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape})}}");
            let file = [MAGIC, &[1, 0, text.len() as u8, 0], text.as_bytes()].concat();
            ArrayHeader::read(&file[..], file.len() as u64).map(|header| header.shape).ok()
        };
        assert_eq!(read("4444, 4444, 0"), Some(vec![4444, 4444, 0]));
        assert_eq!(read("444444444444, 444444444444, 0"), None);
    }
}

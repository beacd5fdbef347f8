//! Numbers or text, some for each sample. Kinds such as boxes hold their data in these.

use std::borrow::Cow;

use forkless_core::DType;
use forkless_data::CocoImage;

/// An array whose rows are divided among samples. Each sample has one row, unless the array is
/// ragged, in which case each has its own number of them.
#[derive(Clone, Debug)]
pub struct Values {
    dtype: DType,
    row_shape: Vec<usize>,
    bytes: Vec<u8>,
    len: u64,
    /// The row at which each sample ends, if the array is ragged.
    ends: Option<Vec<u64>>,
    /// If present, `bytes` and `ends` are empty, and this makes a sample's bytes from its annotations.
    of_annotations: Option<fn(&CocoImage) -> Vec<u8>>,
}

impl Values {
    /// `bytes` hold an array of `shape`. `None` if they do not, or if `ends` do not fit it.
    pub fn new(
        dtype: DType,
        shape: &[usize],
        bytes: Vec<u8>,
        ends: Option<Vec<u64>>,
    ) -> Option<Self> {
        let (&rows, row_shape) = shape.split_first()?;
        let size = shape.iter().try_fold(dtype.size(), |size, &side| size.checked_mul(side))?;
        let ends_fit =
            |ends: &Vec<u64>| ends.is_sorted() && ends.last().is_none_or(|&end| end == rows as u64);
        if size != bytes.len() || !ends.iter().all(ends_fit) {
            return None;
        }
        let len = ends.as_ref().map_or(rows, Vec::len) as u64;
        Some(Self { dtype, row_shape: row_shape.into(), bytes, len, ends, of_annotations: None })
    }

    /// A ragged array, in which each `T` is one row.
    pub(crate) fn of_rows<T: bytemuck::Pod>(
        dtype: DType,
        row_shape: &[usize],
        samples: impl IntoIterator<Item: AsRef<[T]>>,
    ) -> Self {
        let mut bytes = Vec::new();
        let mut ends = Vec::new();
        for sample in samples {
            bytes.extend_from_slice(bytemuck::cast_slice(sample.as_ref()));
            ends.push((bytes.len() / size_of::<T>()) as u64);
        }
        let len = ends.len() as u64;
        Self {
            dtype,
            row_shape: row_shape.into(),
            bytes,
            len,
            ends: Some(ends),
            of_annotations: None,
        }
    }

    /// Values that are not in memory, but are made for each of `len` samples when it is planned.
    pub(crate) fn of_annotations(
        dtype: DType,
        row_shape: &[usize],
        len: u64,
        is_ragged: bool,
        bytes: fn(&CocoImage) -> Vec<u8>,
    ) -> Self {
        let ends = is_ragged.then(Vec::new);
        Self {
            dtype,
            row_shape: row_shape.into(),
            bytes: Vec::new(),
            len,
            ends,
            of_annotations: Some(bytes),
        }
    }

    /// The bytes of all samples, as far as they are in memory.
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    pub(crate) fn dtype(&self) -> DType {
        self.dtype
    }

    pub(crate) fn row_shape(&self) -> &[usize] {
        &self.row_shape
    }

    pub(crate) fn is_ragged(&self) -> bool {
        self.ends.is_some()
    }

    /// Whether each sample has as many rows as in `other`, and that is not the same number for all.
    pub(crate) fn varies_with(&self, other: &Self) -> bool {
        let Some(ends) = self.ends.as_ref().filter(|_| self.ends == other.ends) else {
            return false;
        };
        ends.windows(2).any(|pair| pair[1] - pair[0] != ends[0])
    }

    pub(crate) fn size_bytes(&self) -> u64 {
        (self.bytes.len() + 8 * self.ends.as_ref().map_or(0, Vec::len)) as u64
    }

    /// A sample's shape and bytes.
    pub(crate) fn get(
        &self,
        index: u64,
        annotations: Option<&CocoImage>,
    ) -> (Vec<usize>, Cow<'_, [u8]>) {
        let Some(make) = self.of_annotations else {
            let (shape, bytes) = self.in_memory(index);
            return (shape, bytes.into());
        };
        let bytes = make(annotations.expect("their source has given the record's first files"));
        let mut shape = self.row_shape.clone();
        if self.is_ragged() {
            shape.insert(0, bytes.len() / self.row_bytes().max(1));
        }
        (shape, bytes.into())
    }

    fn row_bytes(&self) -> usize {
        self.row_shape.iter().product::<usize>() * self.dtype.size()
    }

    fn in_memory(&self, index: u64) -> (Vec<usize>, &[u8]) {
        let at = index as usize;
        let row_bytes = self.row_bytes();
        let Some(ends) = &self.ends else {
            return (self.row_shape.clone(), &self.bytes[at * row_bytes..][..row_bytes]);
        };
        let start = if at == 0 { 0 } else { ends[at - 1] as usize };
        let end = ends[at] as usize;
        let shape = [&[end - start], &self.row_shape[..]].concat();
        (shape, &self.bytes[start * row_bytes..end * row_bytes])
    }
}

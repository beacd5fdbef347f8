//! Numbers or text in memory, some for each sample. Kinds such as boxes hold their data in these.

use forkless_core::DType;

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
        Some(Self { dtype, row_shape: row_shape.into(), bytes, len, ends })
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
        Self { dtype, row_shape: row_shape.into(), bytes, len: ends.len() as u64, ends: Some(ends) }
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
    pub(crate) fn get(&self, index: u64) -> (Vec<usize>, &[u8]) {
        let at = index as usize;
        let row_bytes = self.row_shape.iter().product::<usize>() * self.dtype.size();
        let Some(ends) = &self.ends else {
            return (self.row_shape.clone(), &self.bytes[at * row_bytes..][..row_bytes]);
        };
        let start = if at == 0 { 0 } else { ends[at - 1] as usize };
        let end = ends[at] as usize;
        let shape = [&[end - start], &self.row_shape[..]].concat();
        (shape, &self.bytes[start * row_bytes..end * row_bytes])
    }
}

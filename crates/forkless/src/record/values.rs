//! Numbers or text, some for each sample. Kinds such as boxes hold their data in these.

use std::borrow::Cow;

use bytemuck::{Pod, cast_slice, pod_read_unaligned};
use forkless_core::DType;
use forkless_data::{Annotation, CocoImage};
use half::{bf16, f16};

/// An array whose rows are divided among samples. Each sample has one row, unless the array is
/// ragged, in which case each has its own number of them.
#[derive(Clone, Debug)]
pub struct Values {
    dtype: DType,
    row_shape: Vec<usize>,
    bytes: Vec<u8>,
    /// The number of samples, unless it is that of the annotations.
    len: Option<u64>,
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
        let len = Some(ends.as_ref().map_or(rows, Vec::len) as u64);
        Some(Self { dtype, row_shape: row_shape.into(), bytes, len, ends, of_annotations: None })
    }

    /// A ragged array, in which each `T` is one row.
    pub(crate) fn of_rows<T: Pod>(
        dtype: DType,
        row_shape: &[usize],
        samples: impl IntoIterator<Item: AsRef<[T]>>,
    ) -> Self {
        let mut bytes = Vec::new();
        let mut ends = Vec::new();
        for sample in samples {
            bytes.extend_from_slice(cast_slice(sample.as_ref()));
            ends.push((bytes.len() / size_of::<T>()) as u64);
        }
        let len = Some(ends.len() as u64);
        Self {
            dtype,
            row_shape: row_shape.into(),
            bytes,
            len,
            ends: Some(ends),
            of_annotations: None,
        }
    }

    /// Values that are not in memory, but are made for each sample when it is planned.
    pub(crate) fn of_annotations(
        dtype: DType,
        row_shape: &[usize],
        is_ragged: bool,
        bytes: fn(&CocoImage) -> Vec<u8>,
    ) -> Self {
        let ends = is_ragged.then(Vec::new);
        Self {
            dtype,
            row_shape: row_shape.into(),
            bytes: Vec::new(),
            len: None,
            ends,
            of_annotations: Some(bytes),
        }
    }

    /// The left, top, right and bottom of each of a sample's annotations.
    pub(crate) fn boxes_of_annotations() -> Self {
        Self::of_annotations(DType::F32, &[4], true, |image| {
            of_each(image, |&Annotation { bbox: [x, y, w, h], .. }| [x, y, x + w, y + h])
        })
    }

    pub(crate) fn labels_of_annotations() -> Self {
        Self::of_annotations(DType::I64, &[], true, |image| of_each(image, |it| it.label))
    }

    /// The bytes of all samples, as far as they are in memory.
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn len(&self) -> Option<u64> {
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

/// `bytes` of `dtype`, as floats.
pub(crate) fn as_floats(dtype: DType, bytes: &[u8]) -> Vec<f32> {
    let float = |element: &[u8]| match dtype {
        DType::I64 => pod_read_unaligned::<i64>(element) as f32,
        DType::F16 => f16::from_bits(pod_read_unaligned(element)).to_f32(),
        DType::BF16 => bf16::from_bits(pod_read_unaligned(element)).to_f32(),
        DType::F32 => pod_read_unaligned(element),
        DType::F64 => pod_read_unaligned::<f64>(element) as f32,
        _ => element[0].into(),
    };
    bytes.chunks(dtype.size()).map(float).collect()
}

/// The bytes of a value for each of an image's annotations.
pub(crate) fn of_each<T: Pod>(image: &CocoImage, value: fn(&Annotation) -> T) -> Vec<u8> {
    cast_slice(&image.annotations.iter().map(value).collect::<Vec<T>>()).into()
}

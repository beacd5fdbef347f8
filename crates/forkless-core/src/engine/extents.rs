//! Sizes the buffers for a batch of unequal samples. Workers first only plan every sample, which
//! shows how large the buffers must be, and then load the samples straight into them.

use smallvec::SmallVec;

use crate::field::{FieldSpec, FieldSpecs, Fit};

/// The most that each field has needed.
#[derive(Clone, Default)]
pub(super) struct BatchExtents(Vec<Extent>);

#[derive(Clone, Default)]
struct Extent {
    /// The longest that each axis has been.
    sides: SmallVec<[usize; 4]>,
    /// By row. Each is a multiple of the size of an element.
    bytes: Vec<usize>,
}

impl BatchExtents {
    pub fn add(&mut self, row: usize, fields: &[FieldSpec]) {
        self.0.resize_with(self.0.len().max(fields.len()), Extent::default);
        for (Extent { sides, bytes }, field) in self.0.iter_mut().zip(fields) {
            sides.resize(sides.len().max(field.shape.len()), 0);
            sides.iter_mut().zip(&field.shape).for_each(|(most, &side)| *most = side.max(*most));
            bytes.resize(bytes.len().max(row + 1), 0);
            bytes[row] = bytes[row].max(field.bytes());
        }
    }

    /// The fields of a batch of `capacity` that holds the sample at `row`, if it has room for it.
    /// A listed field has the mean length.
    pub fn batch_fields(
        &self,
        row: usize,
        fields: &[FieldSpec],
        capacity: usize,
    ) -> Option<FieldSpecs> {
        let batch_field = |(at, field): (usize, &FieldSpec)| {
            let Extent { sides, bytes } = self.0.get(at)?;
            let shape = match field.fit {
                Fit::Exact => field.shape.clone(),
                Fit::Padded => {
                    let sides = sides.get(..field.shape.len())?;
                    if sides.iter().zip(&field.shape).any(|(most, side)| side > most) {
                        return None;
                    }
                    sides.into()
                }
                Fit::Listed => {
                    let total =
                        bytes.iter().fold(0, |total: usize, &bytes| total.saturating_add(bytes));
                    let mean = total.div_ceil(capacity * field.dtype.size());
                    if field.bytes() > *bytes.get(row)? {
                        return None;
                    }
                    SmallVec::from_slice(&[mean])
                }
            };
            Some(FieldSpec { shape, ..field.clone() })
        };
        fields.iter().enumerate().map(batch_field).collect()
    }

    /// Where each row of each listed field starts, and where the last one ends.
    pub fn bounds(&self, fields: &[FieldSpec]) -> Vec<Vec<usize>> {
        let bounds = |(extent, field): (&Extent, &FieldSpec)| {
            let mut end = 0;
            let ends = extent.bytes.iter().map(|bytes| {
                end += bytes / field.dtype.size() * field.dtype.size();
                end
            });
            if field.fit == Fit::Listed {
                [0].into_iter().chain(ends).collect()
            } else {
                Vec::new()
            }
        };
        self.0.iter().zip(fields).map(bounds).collect()
    }
}

/// Spreads an array of `shape`, which lies at the start of `bytes`, over all of `padded`.
pub(super) fn pad(bytes: &mut [u8], shape: &[usize], padded: &[usize], fill: &[u8]) {
    let fill_all = |bytes: &mut [u8]| {
        if fill.iter().all(|&byte| byte == 0) {
            bytes.fill(0);
        } else {
            bytes.chunks_exact_mut(fill.len()).for_each(|element| element.copy_from_slice(fill));
        }
    };
    // The axes after the last one that differs move as one run.
    let Some(axis) = shape.iter().zip(padded).rposition(|(own, most)| own != most) else { return };
    let length = |sides: &[usize]| sides[axis..].iter().product::<usize>() * fill.len();
    let run = length(shape);
    let padded_run = length(padded);
    let mut end = bytes.len();
    // From the back, so that nothing is overwritten before it has moved.
    for number in (0..shape[..axis].iter().product()).rev() {
        // Splits the run's number into an index for each axis, to find its place when padded.
        let mut left: usize = number;
        let mut start = 0;
        let mut stride = padded_run;
        for (own, most) in shape[..axis].iter().zip(&padded[..axis]).rev() {
            start += left % own * stride;
            left /= own;
            stride *= most;
        }
        bytes.copy_within(number * run..(number + 1) * run, start);
        fill_all(&mut bytes[start + run..end]);
        end = start;
    }
    fill_all(&mut bytes[..end]);
}

//! A batch's buffers while workers write into them at once, each into the row that it was lent.
#![allow(unsafe_code)]

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use smallvec::SmallVec;

use crate::{
    Buffer,
    budget::Buffers,
    field::{FieldSpecs, Fit},
};

pub(super) struct Rows {
    specs: FieldSpecs,
    buffers: Buffers,
    /// For a listed field, where each row starts and the last one ends. Others have none.
    bounds: Vec<Vec<usize>>,
    lent: Box<[AtomicBool]>,
}

impl Rows {
    pub fn new(
        specs: FieldSpecs,
        buffers: Buffers,
        capacity: usize,
        bounds: Vec<Vec<usize>>,
    ) -> Arc<Self> {
        assert_eq!(specs.len(), buffers.len());
        for (spec, buffer) in specs.iter().zip(&buffers) {
            assert_eq!(spec.bytes().checked_mul(capacity), Some(buffer.len()));
        }
        for (bounds, buffer) in bounds.iter().zip(&buffers) {
            assert!(bounds.is_sorted() && bounds.last().is_none_or(|&end| end <= buffer.len()));
        }
        Arc::new(Self {
            specs,
            buffers,
            bounds,
            lent: (0..capacity).map(|_| false.into()).collect(),
        })
    }

    pub fn specs(&self) -> &FieldSpecs {
        &self.specs
    }

    pub fn charged_bytes(&self) -> u64 {
        self.buffers.iter().map(Buffer::charged_bytes).sum()
    }

    pub fn lend(self: &Arc<Self>, row: usize) -> Row {
        assert!(!self.lent[row].swap(true, Ordering::Acquire), "a row is lent once at a time");
        Row { rows: self.clone(), row }
    }

    /// The bytes of one row in a field's buffer. No two rows overlap.
    fn place(&self, field: usize, row: usize) -> Range<usize> {
        match self.bounds.get(field).filter(|bounds| !bounds.is_empty()) {
            Some(bounds) => bounds[row]..bounds[row + 1],
            None => row * self.specs[field].bytes()..(row + 1) * self.specs[field].bytes(),
        }
    }

    /// Moves the rows in `kept`, which ascends, to the front. `own` has their fields if they differ.
    pub fn into_packed(mut self, kept: &[usize], own: &[FieldSpecs]) -> (FieldSpecs, Buffers) {
        for (field, spec) in self.specs.iter().enumerate() {
            let mut end = 0;
            for (at, &row) in kept.iter().enumerate() {
                let mut place = self.place(field, row);
                if spec.fit == Fit::Listed {
                    place.end = place.start + own[at][field].bytes();
                }
                if place.start != end {
                    self.buffers[field].copy_within(place.clone(), end);
                }
                end += place.len();
            }
        }
        (self.specs, self.buffers)
    }
}

/// The right to write one row. It keeps the buffers alive even if the batch is abandoned.
pub(super) struct Row {
    rows: Arc<Rows>,
    row: usize,
}

impl Row {
    pub fn fields(&mut self) -> SmallVec<[&mut [u8]; 4]> {
        let fields = self.rows.buffers.iter().enumerate().map(|(field, buffer)| {
            let place = self.rows.place(field, self.row);
            // SAFETY: the row lies inside the buffer, as `new` and `lend` checked. Only this `Row`
            // has it, and no slice of a whole buffer is made while `Rows` is shared.
            unsafe { std::slice::from_raw_parts_mut(buffer.as_raw().add(place.start), place.len()) }
        });
        fields.collect()
    }
}

impl Drop for Row {
    fn drop(&mut self) {
        self.rows.lent[self.row].store(false, Ordering::Release);
    }
}

//! A batch's buffers while many threads write into them, each into its own row.
#![allow(unsafe_code)]

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use smallvec::SmallVec;

use crate::{Buffer, budget::Buffers, field::FieldSpecs};

pub(super) struct Rows {
    specs: FieldSpecs,
    buffers: Buffers,
    lent: Box<[AtomicBool]>,
}

impl Rows {
    pub fn new(specs: FieldSpecs, buffers: Buffers, capacity: usize) -> Arc<Self> {
        assert_eq!(specs.len(), buffers.len());
        for (spec, buffer) in specs.iter().zip(&buffers) {
            assert_eq!(spec.bytes().checked_mul(capacity), Some(buffer.len()));
        }
        Arc::new(Self { specs, buffers, lent: (0..capacity).map(|_| false.into()).collect() })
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

    /// Moves the rows in `kept`, which ascends, to the front.
    pub fn into_packed(mut self, kept: &[usize]) -> (FieldSpecs, Buffers) {
        for (spec, buffer) in self.specs.iter().zip(&mut self.buffers) {
            let bytes = spec.bytes();
            for (to, &from) in kept.iter().enumerate().filter(|(to, from)| to != *from) {
                buffer.copy_within(from * bytes..(from + 1) * bytes, to * bytes);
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
        let fields = self.rows.specs.iter().zip(&self.rows.buffers).map(|(spec, buffer)| {
            let bytes = spec.bytes();
            // SAFETY: the row lies inside the buffer, as `new` and `lend` checked. Only this `Row`
            // has it, and no slice of a whole buffer is made while `Rows` is shared.
            unsafe { std::slice::from_raw_parts_mut(buffer.as_raw().add(self.row * bytes), bytes) }
        });
        fields.collect()
    }
}

impl Drop for Row {
    fn drop(&mut self) {
        self.rows.lent[self.row].store(false, Ordering::Release);
    }
}

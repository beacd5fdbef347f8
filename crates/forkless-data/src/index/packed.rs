//! The rows of an index in memory, as two flat buffers. A sample takes its path's bytes and 13
//! more. The builder collects rows here, and so do the scans of folders and shards.

use std::cmp::Ordering;

use forkless_core::{Budget, Buffer, Error};

use super::OWNER;

/// 5 bytes of offset into the paths, then 7 of label.
type Entry = [u8; 12];

fn pack(offset: usize, label: i64) -> Entry {
    let mut entry = [0; 12];
    entry[..5].copy_from_slice(&(offset as u64).to_le_bytes()[..5]);
    entry[5..].copy_from_slice(&label.to_le_bytes()[..7]);
    entry
}

fn offset_of(entry: &Entry) -> usize {
    (u64::from_le_bytes(*entry.first_chunk().expect("12 bytes")) & 0xff_ffff_ffff) as usize
}

fn label_of(entry: &Entry) -> i64 {
    i64::from_le_bytes(*entry.last_chunk().expect("12 bytes")) >> 8
}

fn path_of<'a>(paths: &'a [u8], entry: &Entry) -> &'a [u8] {
    let rest = &paths[offset_of(entry)..];
    &rest[..memchr::memchr(0, rest).expect("every path ends in NUL")]
}

/// Rows in memory. If the budget runs out, rows are no longer stored but still counted, so that the
/// error can state the size of the whole index.
#[derive(Debug)]
pub struct Packed {
    paths: Buffer,
    entries: Buffer,
    budget: Budget,
    len: usize,
    path_bytes: usize,
    refused: Option<Error>,
}

impl Packed {
    /// No rows yet.
    pub fn new(budget: &Budget) -> Self {
        Self {
            paths: Buffer::empty(budget, OWNER),
            entries: Buffer::empty(budget, OWNER),
            budget: budget.clone(),
            len: 0,
            path_bytes: 0,
            refused: None,
        }
    }

    /// Adds a sample. `path` holds no NUL, and `label` fits in 56 bits.
    pub fn push(&mut self, path: &[u8], label: i64) {
        let offset = self.path_bytes;
        let at = self.len * size_of::<Entry>();
        self.path_bytes += path.len() + 1;
        self.len += 1;
        if self.refused.is_none() {
            let grown = grow(&mut self.paths, &self.budget, self.path_bytes)
                .and_then(|()| grow(&mut self.entries, &self.budget, at + size_of::<Entry>()));
            self.refused = grown.err();
        }
        if self.refused.is_none() {
            self.paths[offset..][..path.len()].copy_from_slice(path);
            self.entries[at..][..size_of::<Entry>()].copy_from_slice(&pack(offset, label));
        }
    }

    pub(crate) fn len(&self) -> u64 {
        self.len as u64
    }

    pub(crate) fn size_bytes(&self) -> u64 {
        Buffer::cost(self.path_bytes) + Buffer::cost(self.len * size_of::<Entry>())
    }

    pub(crate) fn is_refused(&self) -> bool {
        self.refused.is_some()
    }

    /// Gives back its spare capacity. An error if the budget refused any row.
    pub(crate) fn finish(mut self) -> Result<Self, Error> {
        if self.is_refused() {
            return Err(self.refusal(0));
        }
        self.paths.resize(&self.budget, self.path_bytes)?;
        self.entries.resize(&self.budget, self.len * size_of::<Entry>())?;
        Ok(self)
    }

    /// The error that says how much memory all of its rows would take, with `more` bytes added.
    pub(crate) fn refusal(mut self, more: u64) -> Error {
        let bytes = self.size_bytes() + more;
        let budget = self.budget.clone();
        let cause = self.refused.take();
        drop(self);
        match cause {
            None | Some(Error::Budget(_)) => budget.refusal(OWNER, bytes).into(),
            Some(other) => other,
        }
    }

    pub(crate) fn get(&self, index: u64) -> (&[u8], i64) {
        let entry = &self.entries()[index as usize];
        (path_of(&self.paths, entry), label_of(entry))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&[u8], i64)> {
        (0..self.entries().len() as u64).map(|index| self.get(index))
    }

    pub(crate) fn sort_by(&mut self, order: impl Fn(&[u8], &[u8]) -> Ordering) {
        let len = self.entries().len();
        self.entries.as_chunks_mut().0[..len]
            .sort_unstable_by(|a, b| order(path_of(&self.paths, a), path_of(&self.paths, b)));
    }

    /// A binary search. The paths must be sorted in the order that `compare` uses.
    pub(crate) fn contains_by(&self, compare: impl Fn(&[u8]) -> Ordering) -> bool {
        self.entries().binary_search_by(|entry| compare(path_of(&self.paths, entry))).is_ok()
    }

    /// The paths that `compare` finds equal, on the same terms.
    pub(crate) fn equal_by(
        &self,
        compare: impl Fn(&[u8]) -> Ordering,
    ) -> impl Iterator<Item = &[u8]> {
        let entries = self.entries();
        let first = entries.partition_point(|entry| compare(path_of(&self.paths, entry)).is_lt());
        let rest = entries[first..].iter().map(|entry| path_of(&self.paths, entry));
        rest.take_while(move |path| compare(path).is_eq())
    }

    /// Replaces each label `n` by `labels[n]`. An empty list changes nothing.
    pub(super) fn relabel(&mut self, labels: &[i64]) {
        if labels.is_empty() {
            return;
        }
        let len = self.entries().len();
        for entry in &mut self.entries.as_chunks_mut().0[..len] {
            *entry = pack(offset_of(entry), labels[label_of(entry) as usize]);
        }
    }

    fn entries(&self) -> &[Entry] {
        if self.is_refused() { &[] } else { &self.entries.as_chunks().0[..self.len] }
    }
}

/// Makes `buffer` at least `len` long. In a small budget it grows a page at a time, so that spare
/// capacity is never the reason for a refusal.
pub(super) fn grow(buffer: &mut Buffer, budget: &Budget, len: usize) -> Result<(), Error> {
    if len <= buffer.len() {
        return Ok(());
    }
    let room = budget.limit_bytes().saturating_sub(budget.used_bytes());
    let spare = (len as u64 / 2).min(room / 16) as usize;
    buffer.resize(budget, Buffer::cost(len + spare) as usize)
}

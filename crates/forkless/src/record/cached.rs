//! Pixels in the cache: those that the transforms give before the first random one.

use forkless_core::{CacheContents, dataset_api::Bytes};
use forkless_data::Blob;
use forkless_vision::Size;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    column::{Column, Kind},
    pictures::Planner,
};
use crate::storage::{Storage, Vacancy};

/// Two sizes, and enough to keep what follows aligned.
const HEADER_BYTES: usize = 64;

impl Planner {
    /// The variant under which the cache has the pixels of `column`, or of a lone image, if it
    /// has pixels and not bytes.
    pub(super) fn variant(&self, storage: &Storage, column: Option<&Column>) -> Option<u64> {
        // How small a file is decoded depends on random draws, so its pixels cannot be kept.
        let holds_pixels = !self.reduced_decode
            && match storage.cache.as_ref()?.holds() {
                CacheContents::Auto => self.chain.prefix_changes_size(),
                holds => holds == CacheContents::Pixels,
            };
        let (kind, fill) =
            column.map_or((Kind::Images, 0), |column| (column.kind, column.fill.unwrap_or(0)));
        // Single precision must hold the fill.
        let has_pixels = matches!(kind, Kind::Images | Kind::Masks | Kind::Depths)
            && fill.unsigned_abs() < 1 << 24;
        (holds_pixels && has_pixels)
            .then(|| xxh3_64_with_seed(bytemuck::cast_slice(&[kind as i64, fill]), self.prefix_id))
    }
}

/// An entry.
pub(super) struct Cached {
    /// The file's own.
    pub upright: Size,
    pub size: Size,
    pub values: Blob,
}

impl Cached {
    pub fn new(entry: Bytes) -> Self {
        let [a, b, c, d]: [usize; 4] =
            bytemuck::pod_read_unaligned(&(*entry).as_ref()[..size_of::<[usize; 4]>()]);
        let entry = Blob::of_bytes(entry);
        Self {
            upright: Size::new(a, b),
            size: Size::new(c, d),
            values: entry.slice(HEADER_BYTES as u64..entry.len()),
        }
    }
}

/// An entry that is yet to be made.
#[derive(Debug)]
pub(super) struct Keep {
    pub vacancy: Vacancy,
    pub upright: Size,
    pub size: Size,
    /// The most that its values take.
    pub len: usize,
}

impl Keep {
    pub fn scratch_len(&self) -> usize {
        HEADER_BYTES + self.len.next_multiple_of(64)
    }

    /// `make` writes the values with the rest of the scratch, and says how many bytes they take.
    /// They are returned, with that rest.
    pub fn make<'a, E>(
        &self,
        scratch: &'a mut [u8],
        make: impl FnOnce(&mut [u8], &mut [u8]) -> Result<usize, E>,
    ) -> Result<(&'a [u8], &'a mut [u8]), E> {
        let (entry, rest) = scratch.split_at_mut(self.scratch_len());
        let end = HEADER_BYTES + make(&mut entry[HEADER_BYTES..][..self.len], rest)?;
        let sizes = [
            self.upright.height,
            self.upright.width,
            self.size.height,
            self.size.width,
            0,
            0,
            0,
            0,
        ];
        entry[..size_of_val(&sizes)].copy_from_slice(bytemuck::cast_slice(&sizes));
        self.vacancy.fill(&entry[..end]);
        Ok((&entry[HEADER_BYTES..end], rest))
    }
}

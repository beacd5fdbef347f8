//! The cache's entries of pixels, which the planning of images and rasters reads and writes.
//!
//! An entry holds what the transforms give before the first random one. It starts with a header of
//! two sizes: the file's, and that of the pixels.

use forkless_core::dataset_api::Bytes;
use forkless_data::Blob;
use forkless_vision::Size;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::storage::CacheSlot;

/// Two sizes, and enough zeros to keep what follows aligned.
const HEADER_BYTES: usize = 64;

/// What a file's cached pixels depend on, apart from the transforms. It keeps apart the entries of
/// two columns that read one file differently.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PixelVariant {
    /// A number that no other kind of field has.
    pub kind: i64,
    /// What the transforms pad it with.
    pub fill: i64,
}

impl PixelVariant {
    pub const IMAGE: Self = Self { kind: 0, fill: 0 };

    /// The number that goes into the cache's key. `prefix_id` stands for the transforms.
    pub fn hash(self, prefix_id: u64) -> u64 {
        xxh3_64_with_seed(bytemuck::cast_slice(&[self.kind, self.fill]), prefix_id)
    }
}

/// An entry that has been found in the cache.
pub(super) struct CachedPixels {
    /// The size of the file's own picture, after any EXIF orientation.
    pub upright: Size,
    /// The size of `values`.
    pub size: Size,
    pub values: Blob,
}

impl CachedPixels {
    pub fn new(entry: Bytes) -> Self {
        let [upright_height, upright_width, height, width]: [usize; 4] =
            bytemuck::pod_read_unaligned(&(*entry).as_ref()[..size_of::<[usize; 4]>()]);
        let entry = Blob::of_bytes(entry);
        Self {
            upright: Size::new(upright_height, upright_width),
            size: Size::new(height, width),
            values: entry.slice(HEADER_BYTES as u64..entry.len()),
        }
    }
}

/// An entry that a task is going to make.
#[derive(Debug)]
pub(super) struct NewCacheEntry {
    pub slot: CacheSlot,
    pub upright: Size,
    pub size: Size,
    /// The most bytes that its values take.
    pub len: usize,
}

impl NewCacheEntry {
    pub fn scratch_len(&self) -> usize {
        HEADER_BYTES + self.len.next_multiple_of(64)
    }

    /// Builds the entry at the start of `scratch`, and puts it in the cache. Returns its values, and
    /// the rest of the scratch.
    ///
    /// `write` gets room for the values and that rest, and says how many bytes it has written.
    pub fn make<'a, E>(
        &self,
        scratch: &'a mut [u8],
        write: impl FnOnce(&mut [u8], &mut [u8]) -> Result<usize, E>,
    ) -> Result<(&'a [u8], &'a mut [u8]), E> {
        let (entry, rest) = scratch.split_at_mut(self.scratch_len());
        let end = HEADER_BYTES + write(&mut entry[HEADER_BYTES..][..self.len], rest)?;
        let sizes = [self.upright.height, self.upright.width, self.size.height, self.size.width];
        entry[..HEADER_BYTES].fill(0);
        entry[..size_of_val(&sizes)].copy_from_slice(bytemuck::cast_slice(&sizes));
        self.slot.fill(&entry[..end]);
        Ok((&entry[HEADER_BYTES..end], rest))
    }
}

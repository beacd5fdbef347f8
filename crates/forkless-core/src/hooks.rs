//! What forkless's own datasets tell the engine beyond the [`Dataset`](crate::Dataset) trait.

use std::any::Any;

use crate::{Budget, DType, Error, Rng, order::ShardLayout};

/// Mixing, shards, read-ahead and the cache. The defaults suit a dataset that has none of them.
pub trait Hooks {
    /// Whether `combine` is to be called.
    fn combines(&self) -> bool {
        false
    }

    /// Changes a batch whose samples have all loaded. `rng` is the batch's own.
    fn combine(&self, _fields: Vec<FieldRows<'_>>, _rng: &mut Rng) {}

    /// A hash that tells this dataset from others of the same length.
    fn fingerprint(&self) -> u64 {
        0
    }

    /// Its shards, if it is to be shuffled by them.
    fn shards(&self) -> Option<ShardLayout<'_>> {
        None
    }

    /// How many of the coming samples are worth passing to `read_ahead` now.
    fn reading_depth(&self) -> usize {
        0
    }

    /// Batches within one block of so many positions are passed to `read_ahead` together, since
    /// their samples lie side by side.
    fn reading_block(&self) -> u64 {
        1
    }

    /// Starts reading these samples' files, for as long as the result is kept. It never waits.
    fn read_ahead(&self, _indices: &[u64]) -> ReadAheadGuard {
        Box::new(())
    }

    /// The height and width of every sample before any transform, or zeros where it is unreadable.
    fn picture_sizes(&self, _budget: &Budget) -> Result<Vec<[u32; 2]>, Error> {
        Err(Error::InvalidArgument("buckets are for forkless's datasets of pictures".into()))
    }

    /// Its cache's hits and misses.
    fn cache_counts(&self) -> [u64; 2] {
        [0, 0]
    }
}

impl Hooks for () {}

/// Keeps what [`Hooks::read_ahead`] has read. Dropping it frees that, and cancels the rest.
pub type ReadAheadGuard = Box<dyn Any + Send>;

/// One field of a batch's samples.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct FieldRows<'a> {
    pub dtype: DType,
    /// The shape of one sample.
    pub shape: Vec<usize>,
    pub rows: Vec<&'a mut [u8]>,
}

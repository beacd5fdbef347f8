//! What forkless's own datasets tell the engine beyond the [`Dataset`](crate::Dataset) trait.

use std::any::Any;

use crate::{DType, Rng, order::ShardLayout};

/// Everything is optional.
pub trait Hooks {
    /// Whether `combine` is to be called.
    fn combines(&self) -> bool {
        false
    }

    /// Changes a batch whose samples have all loaded. `rng` is the batch's own.
    fn combine(&self, _fields: Vec<Stack<'_>>, _rng: &mut Rng) {}

    /// A hash that tells it from other data of its length.
    fn fingerprint(&self) -> u64 {
        0
    }

    /// Its shards, if it is to be shuffled by them.
    fn shards(&self) -> Option<ShardLayout<'_>> {
        None
    }

    /// Of how many samples to come `read_ahead` should be told now.
    fn reading_depth(&self) -> usize {
        0
    }

    /// Starts reading these samples' files, for as long as the result is kept. It never waits.
    fn read_ahead(&self, _indices: &[u64]) -> Ticket {
        Box::new(())
    }

    /// Its cache's hits and misses.
    fn cache_counts(&self) -> [u64; 2] {
        [0, 0]
    }
}

impl Hooks for () {}

/// See [`Hooks::read_ahead`].
pub type Ticket = Box<dyn Any + Send>;

/// One field of a batch's samples.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Stack<'a> {
    pub dtype: DType,
    /// One sample's.
    pub shape: Vec<usize>,
    pub rows: Vec<&'a mut [u8]>,
}

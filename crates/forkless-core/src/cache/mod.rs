//! The cache of files or pixels between epochs, which a dataset's storage looks into. Each entry has
//! a key, and the stamp of the file that it came from, so that a changed file is a miss.

mod private;
mod settings;
mod shared;

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use private::PrivateCache;
pub use settings::{Cache, CacheContents, CachePolicy};
use shared::SharedCache;

use crate::{BoxError, Budget, ByteSize, Error, Sample};

/// Bytes in memory, and whatever accounts for them.
pub type Bytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// A cache that has been opened.
pub struct CacheStore {
    entries: Entries,
    holds: CacheContents,
    /// The hits and the misses.
    counts: [AtomicU64; 2],
}

enum Entries {
    Private(Arc<PrivateCache>),
    Shared(SharedCache),
}

impl CacheStore {
    /// `data` is the dataset's fingerprint. Ranks share a cache only if it and the settings agree.
    pub fn open(cache: Cache, budget: &Budget, data: u64) -> Result<Self, Error> {
        let own_part = cache.own_bytes();
        let limit = budget.limit_bytes();
        if own_part >= limit && !budget.is_soft() {
            return Err(Error::InvalidArgument(format!(
                "the cache takes {}, but is part of the memory_budget of {}. Raise that, with room for the batches too",
                ByteSize(own_part),
                ByteSize(limit)
            )));
        }
        if own_part >= limit && !cache.shared {
            tracing::warn!(
                "the cache will stay within the default budget of {}. Give a larger memory_budget",
                ByteSize(limit)
            );
        }
        let entries = if cache.shared {
            // It cannot be evicted. If it took all of a default budget, loading would slow to a crawl.
            let charged = if budget.is_soft() { own_part.min(limit / 2) } else { own_part };
            let memory = budget.reserve("the shared cache", charged)?;
            Entries::Shared(SharedCache::open(cache, data, memory)?)
        } else {
            Entries::Private(PrivateCache::new(cache, budget))
        };
        Ok(Self { entries, holds: cache.holds, counts: Default::default() })
    }

    /// What it is to hold.
    pub fn holds(&self) -> CacheContents {
        self.holds
    }

    /// What was put under `key`, if the stamp is still the same.
    pub fn get(
        &self,
        key: u128,
        stamp: u64,
        sample: &mut Sample<'_>,
    ) -> Result<Option<Bytes>, BoxError> {
        let found = match &self.entries {
            Entries::Private(entries) => entries.get(key, stamp),
            Entries::Shared(entries) => {
                entries.get(key, stamp, &mut |bytes| sample.reserve(bytes))?
            }
        };
        sample.lookups[usize::from(found.is_none())] += 1;
        Ok(found)
    }

    /// Whether `get` is likely to find it.
    pub fn contains(&self, key: u128, stamp: u64) -> bool {
        match &self.entries {
            Entries::Private(entries) => entries.get(key, stamp).is_some(),
            Entries::Shared(entries) => entries.contains(key, stamp),
        }
    }

    /// Whether `put` is likely to keep so many bytes.
    pub fn wants(&self, len: usize) -> bool {
        match &self.entries {
            Entries::Private(entries) => entries.wants(len),
            Entries::Shared(entries) => entries.wants(len),
        }
    }

    /// Keeps a copy if there is room. It never waits.
    pub fn put(&self, key: u128, stamp: u64, value: &[u8]) {
        match &self.entries {
            Entries::Private(entries) => entries.put(key, stamp, value),
            Entries::Shared(entries) => entries.put(key, stamp, value),
        }
    }

    /// Counts the lookups of a sample that has loaded, and so will not be planned again.
    pub fn count(&self, sample: &mut Sample<'_>) {
        for (total, count) in self.counts.iter().zip(std::mem::take(&mut sample.lookups)) {
            total.fetch_add(count, Relaxed);
        }
    }

    /// The hits and the misses.
    pub fn counts(&self) -> [u64; 2] {
        self.counts.each_ref().map(|count| count.load(Relaxed))
    }
}

impl fmt::Debug for CacheStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CacheStore").field(&self.counts).finish()
    }
}

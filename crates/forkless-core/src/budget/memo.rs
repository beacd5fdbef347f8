//! A small LRU cache inside each budget, for values that were costly to work out and may be wanted
//! again soon. The reader of videos keeps their frame indexes in it.

use std::{any::Any, sync::Arc};

use lru::LruCache;

use super::{
    Budget, Evictable, Reservation,
    sync::{Mutex, lock},
};

/// The memo may take one part in this many of a budget.
const SHARE: u64 = 16;
/// The most that it takes of any budget.
const MAX_BYTES: u64 = 256 << 20;
/// An entry's key, links and allocations.
const ENTRY_BYTES: u64 = 256;

type Key = [u64; 6];
type Entry = (Arc<dyn Any + Send + Sync>, Reservation);

pub(super) struct Memo(Mutex<Entries>);

struct Entries {
    by_use: LruCache<Key, Entry>,
    bytes: u64,
}

impl Default for Entries {
    fn default() -> Self {
        Self { by_use: LruCache::unbounded(), bytes: 0 }
    }
}

impl Memo {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn clear(&self) {
        let entries = std::mem::take(&mut *lock(&self.0));
        drop(entries);
    }
}

impl Evictable for Memo {
    fn evict_one(&self) -> bool {
        let mut entries = lock(&self.0);
        let oldest = entries.by_use.pop_lru();
        entries.bytes -= oldest.as_ref().map_or(0, |(_, entry)| entry.1.bytes());
        drop(entries);
        oldest.is_some()
    }
}

impl Budget {
    /// What `remember` was given for `key`, unless it has had to make room since.
    #[doc(hidden)]
    pub fn recall<T: Any + Send + Sync>(&self, key: &Key) -> Option<Arc<T>> {
        lock(&self.0.memo.0).by_use.get(key)?.0.clone().downcast().ok()
    }

    /// Drops what `remember` was given for `key`.
    #[doc(hidden)]
    pub fn forget(&self, key: &Key) {
        let mut entries = lock(&self.0.memo.0);
        let entry = entries.by_use.pop(key);
        entries.bytes -= entry.as_ref().map_or(0, |entry| entry.1.bytes());
        drop(entries);
    }

    /// Keeps a value of `bytes` while a loader uses the budget and there is room. It never waits.
    #[doc(hidden)]
    pub fn remember<T: Any + Send + Sync>(&self, key: Key, value: Arc<T>, bytes: u64) {
        let memo = &self.0.memo;
        let bytes = bytes + ENTRY_BYTES;
        let capacity = (self.limit_bytes() / SHARE).min(MAX_BYTES);
        if bytes > capacity {
            return;
        }
        let is_full = || lock(&memo.0).bytes + bytes > capacity;
        while is_full() && memo.evict_one() {}
        let Some(reservation) = self.try_spare("frame indexes", bytes) else { return };
        let mut entries = lock(&memo.0);
        let replaced = entries.by_use.put(key, (value, reservation));
        entries.bytes += bytes;
        entries.bytes -= replaced.as_ref().map_or(0, |entry| entry.1.bytes());
        drop(entries);
        drop(replaced);
        if !self.0.ledger.has_pool_users() {
            memo.clear();
        }
        self.announce_spare();
    }
}

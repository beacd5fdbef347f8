//! The cache of one rank, in its own memory. The budget evicts its entries when memory is short.

use std::sync::{Arc, Mutex, MutexGuard, Weak};

use lru::LruCache;

use super::{Bytes, Cache, CachePolicy};
use crate::{Budget, Reservation, budget::Evictable, locking::lock, sys::trim_heap};

/// An entry's key, links and allocations.
const ENTRY_BYTES: u64 = 256;
/// The allocator keeps freed memory, so the heap is trimmed each time this much has been freed.
const TRIM_EVERY: u64 = 4 << 20;

pub(super) struct PrivateCache {
    budget: Budget,
    cache: Cache,
    state: Mutex<State>,
}

struct State {
    by_use: LruCache<u128, Arc<Entry>>,
    bytes: u64,
    /// Its size after the budget last evicted from it.
    size_after_eviction: u64,
    /// The bytes freed since the heap was last trimmed.
    freed: u64,
}

struct Entry {
    stamp: u64,
    value: Box<[u8]>,
    reservation: Reservation,
}

impl AsRef<[u8]> for Entry {
    fn as_ref(&self) -> &[u8] {
        &self.value
    }
}

impl PrivateCache {
    pub fn new(cache: Cache, budget: &Budget) -> Arc<Self> {
        let state = State {
            by_use: LruCache::unbounded(),
            bytes: 0,
            size_after_eviction: u64::MAX,
            freed: 0,
        }
        .into();
        let entries = Arc::new(Self { budget: budget.clone(), cache, state });
        budget.register_evictable(Arc::downgrade(&entries) as Weak<dyn Evictable>);
        entries
    }

    pub fn get(&self, key: u128, stamp: u64) -> Option<Bytes> {
        let mut state = self.lock();
        let entry = state.by_use.get(&key)?.clone();
        if entry.stamp == stamp {
            return Some(entry);
        }
        state.by_use.pop(&key);
        Self::free(state, vec![entry]);
        None
    }

    /// The most that it may hold now. After an eviction it grows back only once the budget has
    /// plenty of room, or it would keep taking the batches' room.
    fn capacity(&self, state: &State) -> u64 {
        let has_plenty = || self.budget.used_bytes() < self.budget.limit_bytes() / 4 * 3;
        if state.size_after_eviction >= self.cache.size.0 || has_plenty() {
            self.cache.size.0
        } else {
            state.size_after_eviction
        }
    }

    pub fn wants(&self, len: usize) -> bool {
        let state = self.lock();
        let kept = if self.cache.policy == CachePolicy::Keep { state.bytes } else { 0 };
        kept + len as u64 + ENTRY_BYTES <= self.capacity(&state)
    }

    pub fn put(&self, key: u128, stamp: u64, value: &[u8]) {
        let cost = value.len() as u64 + ENTRY_BYTES;
        let mut state = self.lock();
        let capacity = self.capacity(&state);
        let mut kept = state.bytes;
        let mut evicted = Vec::new();
        while self.cache.policy == CachePolicy::Lru && cost <= capacity && kept + cost > capacity {
            let Some((_, oldest)) = state.by_use.pop_lru() else { break };
            kept -= oldest.reservation.bytes();
            evicted.push(oldest);
        }
        // Counted before it is copied, so that several threads cannot together exceed the size.
        let fits = kept + cost <= capacity;
        if fits {
            state.bytes += cost;
        }
        Self::free(state, evicted);
        if !fits {
            return;
        }
        let Some(reservation) = self.budget.try_spare("the cache", cost) else {
            self.lock().bytes -= cost;
            return;
        };
        let entry = Arc::new(Entry { stamp, value: value.into(), reservation });
        let mut state = self.lock();
        let replaced = state.by_use.put(key, entry);
        Self::free(state, replaced.into_iter().collect());
        self.budget.announce_spare();
    }

    /// Drops entries that have been taken out, outside the lock.
    fn free(mut state: MutexGuard<'_, State>, entries: Vec<Arc<Entry>>) {
        let bytes: u64 = entries.iter().map(|entry| entry.reservation.bytes()).sum();
        state.bytes -= bytes;
        state.freed += bytes;
        let is_due = state.freed >= TRIM_EVERY;
        if is_due {
            state.freed = 0;
        }
        drop(state);
        drop(entries);
        if is_due {
            trim_heap();
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl Evictable for PrivateCache {
    fn evict_one(&self) -> bool {
        let mut state = self.lock();
        let Some((_, oldest)) = state.by_use.pop_lru() else { return false };
        state.size_after_eviction = state.bytes - oldest.reservation.bytes();
        Self::free(state, vec![oldest]);
        true
    }
}

impl Drop for PrivateCache {
    fn drop(&mut self) {
        self.lock().by_use.clear();
        trim_heap();
    }
}

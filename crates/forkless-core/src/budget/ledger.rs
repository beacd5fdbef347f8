//! The record of who holds how many bytes of a budget. `Budget` and the engine take memory from it.
//! Nothing here blocks, and nothing is unmapped or called under the lock.

use std::{
    collections::VecDeque,
    io,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use smallvec::SmallVec;

use super::{
    Buffer, Reservation,
    pool::Pool,
    sync::{Mutex, MutexGuard, lock},
};
use crate::sys::{Pages, whole_pages};

/// Whether bytes can be expected back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// They stay as long as their owner likes, as an index does.
    Fixed,
    /// Samples and batches not yet delivered. Their bytes return by themselves, or can be evicted.
    Work,
    /// Batches that the consumer has not dropped.
    Held,
}

/// What some bytes are for, as stats and errors name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Account {
    pub name: &'static str,
    pub class: Class,
}

impl Account {
    pub const BATCHES: Self = Self { name: "batches being loaded", class: Class::Work };
    pub const SAMPLES: Self = Self { name: "samples being loaded", class: Class::Work };
    pub const HELD: Self = Self { name: "delivered batches", class: Class::Held };
    const UNMAPPING: Self = Self { name: "buffers being freed", class: Class::Work };
}

/// One part of a request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    account: Account,
    bytes: usize,
    backing: Backing,
}

/// The buffer that comes with the bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Backing {
    None,
    Exact,
    AtLeast,
}

impl Request {
    /// Bytes that someone else allocates.
    pub fn count(account: Account, bytes: u64) -> Self {
        Self { account, bytes: bytes.min(1 << 56) as usize, backing: Backing::None }
    }

    /// A buffer that may live long, and so must not be larger than asked.
    pub fn buffer(account: Account, bytes: usize) -> Self {
        Self { account, bytes, backing: Backing::Exact }
    }

    /// A short-lived buffer, for which a somewhat larger idle one will do.
    pub fn scratch(account: Account, bytes: usize) -> Self {
        Self { account, bytes, backing: Backing::AtLeast }
    }

    fn is_unmet_by(&self, pages: &Pages) -> bool {
        self.backing != Backing::None && pages.len() < self.bytes
    }

    pub fn cost(&self) -> u64 {
        (if self.backing == Backing::None { self.bytes } else { whole_pages(self.bytes) }) as u64
    }
}

/// Woken once, outside the ledger's lock, when a refused request is worth repeating. The thread
/// that wakes it may hold the waiter's own locks, so `wake` must not take them.
pub(crate) trait Waiter: Send + Sync {
    fn wake(self: Arc<Self>);
}

/// The terms on which a request is made.
#[derive(Clone, Copy, Default)]
pub(crate) struct Access<'a> {
    /// The number of the requester's [`ExclusiveUse`], if it has one.
    pub exclusive: Option<u64>,
    /// Room to leave for other loaders.
    pub keep_free: u64,
    /// Ignore the limit. Only the default budget does this, for one sample at a time.
    pub may_exceed_limit: bool,
    pub waiter: Option<&'a Weak<dyn Waiter>>,
}

#[derive(Debug)]
pub(crate) enum Refusal {
    NoRoom,
    Kernel(io::Error),
}

pub(crate) type Buffers = SmallVec<[Buffer; 4]>;

pub(crate) struct Ledger {
    pub limit: u64,
    state: Mutex<LedgerState>,
    /// What the fixed accounts add up to, which every sample asks and so reads without the lock.
    fixed: Arc<AtomicU64>,
}

#[derive(Default)]
struct LedgerState {
    /// The sum of all accounts. It leaves out the pool's idle buffers.
    live: u64,
    fixed: Arc<AtomicU64>,
    peak_live: u64,
    peak: u64,
    accounts: Vec<(Account, u64)>,
    pool: Pool,
    /// Idle buffers are kept only while a loader could use them.
    pool_users: usize,
    /// The number of each [`ExclusiveUse`], oldest first. Only the first one's requests are granted.
    exclusive_queue: VecDeque<u64>,
    last_exclusive: u64,
    waiters: Vec<Weak<dyn Waiter>>,
}

impl LedgerState {
    fn balance(&mut self, account: Account) -> &mut u64 {
        let at = self.accounts.iter().position(|entry| entry.0 == account).unwrap_or_else(|| {
            self.accounts.push((account, 0));
            self.accounts.len() - 1
        });
        &mut self.accounts[at].1
    }

    fn charge(&mut self, account: Account, bytes: u64) {
        *self.balance(account) += bytes;
        self.live += bytes;
        if account.class == Class::Fixed {
            self.fixed.fetch_add(bytes, Relaxed);
        }
    }

    fn refund(&mut self, account: Account, bytes: u64) {
        *self.balance(account) -= bytes;
        self.live -= bytes;
        if account.class == Class::Fixed {
            self.fixed.fetch_sub(bytes, Relaxed);
        }
    }

    /// Whether `bytes` may be granted now. If not, the requester's waiter is noted.
    fn admits(&mut self, limit: u64, bytes: u64, access: Access<'_>) -> bool {
        let may_ask =
            self.exclusive_queue.front().is_none_or(|&first| Some(first) == access.exclusive);
        let fits = access.may_exceed_limit || self.live + access.keep_free + bytes <= limit;
        if may_ask && fits {
            return true;
        }
        if let Some(waiter) = access.waiter
            && !self.waiters.iter().any(|known| known.ptr_eq(waiter))
        {
            self.waiters.push(waiter.clone());
        }
        false
    }
}

impl Ledger {
    pub fn new(limit: u64) -> Arc<Self> {
        let state = LedgerState::default();
        Arc::new(Self { limit, fixed: state.fixed.clone(), state: Mutex::new(state) })
    }

    /// Whether `acquire` would grant `bytes` now. If not, the waiter is told when to ask again.
    pub fn has_room(&self, bytes: u64, access: Access<'_>) -> bool {
        lock(&self.state).admits(self.limit, bytes, access)
    }

    /// Grants all of `requests` or none. Idle buffers are reused, or unmapped to make room.
    pub fn acquire(
        self: &Arc<Self>,
        requests: &[Request],
        access: Access<'_>,
    ) -> Result<Buffers, Refusal> {
        let cost: u64 = requests.iter().map(Request::cost).sum();
        let reused = loop {
            let mut state = lock(&self.state);
            if !state.admits(self.limit, cost, access) {
                return Err(Refusal::NoRoom);
            }
            let spare = self.limit.saturating_sub(state.live + access.keep_free + cost);
            let reused = take_idle(&mut state.pool, requests, spare);
            let charge = |request: &Request, pages: &Pages| request.cost().max(pages.len() as u64);
            let total: u64 = requests.iter().zip(&reused).map(|(w, pages)| charge(w, pages)).sum();
            let mut room = self.limit.saturating_sub(state.live + total);
            // The budget is a ceiling: the pool grows only as far as what has been in use at once.
            if requests.iter().zip(&reused).any(|(request, pages)| request.is_unmet_by(pages)) {
                room = room.min(state.peak_live);
            }
            if state.pool.bytes() > room || state.pool.has_stale() {
                let oldest = state.pool.take_oldest();
                reused.into_iter().filter(|p| p.len() > 0).for_each(|pages| state.pool.put(pages));
                self.unmap(state, oldest.unwrap_or_default());
                continue;
            }
            for (request, pages) in requests.iter().zip(&reused) {
                state.charge(request.account, charge(request, pages));
            }
            state.peak_live = state.peak_live.max(state.live);
            state.peak = state.peak.max(state.live + state.pool.bytes());
            break reused;
        };
        let granted = requests.iter().zip(reused).map(|(request, mut pages)| {
            pages.is_scratch = request.backing == Backing::AtLeast;
            let bytes = request.cost().max(pages.len() as u64);
            Buffer::new(pages, Reservation::new(self.clone(), request.account, bytes))
        });
        let mut buffers: Buffers = granted.collect();
        for (request, buffer) in requests.iter().zip(&mut buffers) {
            if request.backing != Backing::None {
                buffer.map(request.bytes).map_err(Refusal::Kernel)?;
            }
        }
        Ok(buffers)
    }

    pub(super) fn release(&self, account: Account, bytes: u64) {
        let mut state = lock(&self.state);
        state.refund(account, bytes);
        wake(state);
    }

    pub(super) fn transfer(&self, from: Account, to: Account, bytes: u64) {
        let mut state = lock(&self.state);
        state.refund(from, bytes);
        state.charge(to, bytes);
        // Whoever waits for these bytes must learn that they are no longer coming back.
        wake(state);
    }

    /// Takes back a buffer's pages together with the bytes reserved for them.
    pub(super) fn recycle(&self, account: Account, pages: Pages) {
        let mut state = lock(&self.state);
        let is_over_limit = state.live + state.pool.bytes() > self.limit;
        state.refund(account, pages.len() as u64);
        if state.pool_users == 0 || is_over_limit {
            self.unmap(state, pages);
        } else {
            state.pool.put(pages);
            wake(state);
        }
    }

    /// The pages stay charged until the kernel has them.
    fn unmap(&self, mut state: MutexGuard<'_, LedgerState>, pages: Pages) {
        let bytes = pages.len() as u64;
        state.charge(Account::UNMAPPING, bytes);
        drop(state);
        drop(pages);
        self.release(Account::UNMAPPING, bytes);
    }

    pub fn add_pool_user(&self) {
        lock(&self.state).pool_users += 1;
    }

    pub fn has_pool_users(&self) -> bool {
        lock(&self.state).pool_users > 0
    }

    pub fn wake_waiters(&self) {
        wake(lock(&self.state));
    }

    pub fn remove_pool_user(&self) {
        lock(&self.state).pool_users -= 1;
        loop {
            let mut state = lock(&self.state);
            if state.pool_users > 0 {
                return;
            }
            let Some(pages) = state.pool.take_oldest() else { return };
            self.unmap(state, pages);
        }
    }

    /// Queues for exclusive use of the budget, for a requester that needs others to be evicted.
    pub fn request_exclusive_use(self: &Arc<Self>) -> ExclusiveUse {
        let mut state = lock(&self.state);
        state.last_exclusive += 1;
        let number = state.last_exclusive;
        state.exclusive_queue.push_back(number);
        ExclusiveUse { ledger: self.clone(), number }
    }

    pub fn total(&self, class: Class) -> u64 {
        if class == Class::Fixed {
            return self.fixed.load(Relaxed);
        }
        let state = lock(&self.state);
        state.accounts.iter().filter(|entry| entry.0.class == class).map(|entry| entry.1).sum()
    }

    pub fn usage(&self) -> Usage {
        let state = lock(&self.state);
        let accounts = state.accounts.iter().copied().filter(|entry| entry.1 > 0).collect();
        let idle = state.pool.bytes();
        Usage { used: state.live + idle, peak: state.peak, idle, accounts }
    }
}

/// An idle buffer for each of `requests`, or empty pages where the pool has none that suits. Together
/// they may be up to `spare` bytes larger than was asked.
fn take_idle(pool: &mut Pool, requests: &[Request], mut spare: u64) -> SmallVec<[Pages; 4]> {
    const TOLERATED_EXCESS: u64 = 4 << 20;
    let take = |request: &Request| {
        let cost = request.cost();
        let excess = spare.min(TOLERATED_EXCESS.max(3 * cost));
        let pages = match request.backing {
            Backing::AtLeast if cost > 0 => {
                pool.take_scratch(cost as usize, (cost + excess) as usize)
            }
            // Padded batches differ in size, and locking new pages for each would stall the GPU.
            Backing::Exact if request.account == Account::BATCHES => {
                let most = cost + cost.min(spare / 4);
                pool.take(cost as usize).or_else(|| pool.take_locked(cost as usize, most as usize))
            }
            Backing::Exact => pool.take(cost as usize),
            Backing::AtLeast | Backing::None => None,
        };
        let pages = pages.unwrap_or_default();
        spare -= (pages.len() as u64).saturating_sub(cost);
        pages
    };
    requests.iter().map(take).collect()
}

fn wake(mut state: MutexGuard<'_, LedgerState>) {
    let waiters = std::mem::take(&mut state.waiters);
    drop(state);
    waiters.iter().filter_map(Weak::upgrade).for_each(Waiter::wake);
}

pub(crate) struct Usage {
    pub used: u64,
    pub peak: u64,
    pub idle: u64,
    pub accounts: Vec<(Account, u64)>,
}

/// Exclusive use of the budget: once this is first in the queue, no other request is granted until
/// it is dropped.
pub(crate) struct ExclusiveUse {
    ledger: Arc<Ledger>,
    pub number: u64,
}

impl ExclusiveUse {
    pub fn is_first(&self) -> bool {
        lock(&self.ledger.state).exclusive_queue.front() == Some(&self.number)
    }
}

impl Drop for ExclusiveUse {
    fn drop(&mut self) {
        let mut state = lock(&self.ledger.state);
        state.exclusive_queue.retain(|&number| number != self.number);
        wake(state);
    }
}

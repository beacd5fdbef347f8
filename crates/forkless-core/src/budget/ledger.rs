//! Who holds how many bytes. Nothing here blocks, and nothing is unmapped or called under the lock.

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
    /// Samples and batches not yet delivered: they return by themselves or give way on request.
    Work,
    /// Batches that the consumer has not dropped.
    Held,
}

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
pub(crate) struct Want {
    account: Account,
    bytes: usize,
    backing: Backing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Backing {
    None,
    Exact,
    AtLeast,
}

impl Want {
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

/// Told once, outside the lock, when a refused request is worth repeating. It may be told while
/// its own locks are held, so it must not take them.
pub(crate) trait Waiter: Send + Sync {
    fn wake(self: Arc<Self>);
}

/// On whose behalf a request is made.
#[derive(Clone, Copy, Default)]
pub(crate) struct Access<'a> {
    /// While any turn is taken, only the first one's requests are granted.
    pub turn: Option<u64>,
    /// Room to leave for other loaders.
    pub keep_free: u64,
    /// Ignore the limit. Only the default budget does this, for one sample at a time.
    pub overdraft: bool,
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
    books: Mutex<Books>,
    /// What the fixed accounts add up to, which every sample asks and so reads without the lock.
    fixed: Arc<AtomicU64>,
}

#[derive(Default)]
struct Books {
    /// Every account, but not the pool.
    live: u64,
    fixed: Arc<AtomicU64>,
    peak_live: u64,
    peak: u64,
    accounts: Vec<(Account, u64)>,
    pool: Pool,
    /// Idle buffers are kept only while a loader could use them.
    pool_users: usize,
    turns: VecDeque<u64>,
    last_turn: u64,
    waiters: Vec<Weak<dyn Waiter>>,
}

impl Books {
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

    fn admits(&mut self, limit: u64, bytes: u64, access: Access<'_>) -> bool {
        let in_turn = self.turns.front().is_none_or(|&first| Some(first) == access.turn);
        let fits = access.overdraft || self.live + access.keep_free + bytes <= limit;
        if let Some(waiter) = access.waiter.filter(|_| !(in_turn && fits))
            && !self.waiters.iter().any(|known| known.ptr_eq(waiter))
        {
            self.waiters.push(waiter.clone());
        }
        in_turn && fits
    }
}

impl Ledger {
    pub fn new(limit: u64) -> Arc<Self> {
        let books = Books::default();
        Arc::new(Self { limit, fixed: books.fixed.clone(), books: Mutex::new(books) })
    }

    /// Whether `acquire` would grant `bytes` now. If not, the waiter is told when to ask again.
    pub fn has_room(&self, bytes: u64, access: Access<'_>) -> bool {
        lock(&self.books).admits(self.limit, bytes, access)
    }

    /// Grants all of `wants` or none. Idle buffers are reused, or unmapped to make room.
    pub fn acquire(
        self: &Arc<Self>,
        wants: &[Want],
        access: Access<'_>,
    ) -> Result<Buffers, Refusal> {
        let cost: u64 = wants.iter().map(Want::cost).sum();
        let reused = loop {
            let mut books = lock(&self.books);
            if !books.admits(self.limit, cost, access) {
                return Err(Refusal::NoRoom);
            }
            let spare = self.limit.saturating_sub(books.live + access.keep_free + cost);
            let reused = take_idle(&mut books.pool, wants, spare);
            let charge = |want: &Want, pages: &Pages| want.cost().max(pages.len() as u64);
            let total: u64 = wants.iter().zip(&reused).map(|(w, pages)| charge(w, pages)).sum();
            let mut room = self.limit.saturating_sub(books.live + total);
            // The budget is a ceiling: the pool grows only as far as what has been in use at once.
            if wants.iter().zip(&reused).any(|(want, pages)| want.is_unmet_by(pages)) {
                room = room.min(books.peak_live);
            }
            if books.pool.bytes() > room || books.pool.has_stale() {
                let victim = books.pool.take_oldest();
                reused.into_iter().filter(|p| p.len() > 0).for_each(|pages| books.pool.put(pages));
                self.unmap(books, victim.unwrap_or_default());
                continue;
            }
            for (want, pages) in wants.iter().zip(&reused) {
                books.charge(want.account, charge(want, pages));
            }
            books.peak_live = books.peak_live.max(books.live);
            books.peak = books.peak.max(books.live + books.pool.bytes());
            break reused;
        };
        let granted = wants.iter().zip(reused).map(|(want, mut pages)| {
            pages.is_scratch = want.backing == Backing::AtLeast;
            let bytes = want.cost().max(pages.len() as u64);
            Buffer::new(pages, Reservation::new(self.clone(), want.account, bytes))
        });
        let mut buffers: Buffers = granted.collect();
        for (want, buffer) in wants.iter().zip(&mut buffers) {
            if want.backing != Backing::None {
                buffer.map(want.bytes).map_err(Refusal::Kernel)?;
            }
        }
        Ok(buffers)
    }

    pub(super) fn release(&self, account: Account, bytes: u64) {
        let mut books = lock(&self.books);
        books.refund(account, bytes);
        wake(books);
    }

    pub(super) fn transfer(&self, from: Account, to: Account, bytes: u64) {
        let mut books = lock(&self.books);
        books.refund(from, bytes);
        books.charge(to, bytes);
        // Whoever waits for these bytes must learn that they are no longer coming back.
        wake(books);
    }

    /// Takes back a buffer's pages together with the bytes reserved for them.
    pub(super) fn recycle(&self, account: Account, pages: Pages) {
        let mut books = lock(&self.books);
        let overdrawn = books.live + books.pool.bytes() > self.limit;
        books.refund(account, pages.len() as u64);
        if books.pool_users == 0 || overdrawn {
            self.unmap(books, pages);
        } else {
            books.pool.put(pages);
            wake(books);
        }
    }

    /// The pages stay charged until the kernel has them.
    fn unmap(&self, mut books: MutexGuard<'_, Books>, pages: Pages) {
        let bytes = pages.len() as u64;
        books.charge(Account::UNMAPPING, bytes);
        drop(books);
        drop(pages);
        self.release(Account::UNMAPPING, bytes);
    }

    pub fn add_pool_user(&self) {
        lock(&self.books).pool_users += 1;
    }

    pub fn has_pool_users(&self) -> bool {
        lock(&self.books).pool_users > 0
    }

    pub fn wake_waiters(&self) {
        wake(lock(&self.books));
    }

    pub fn remove_pool_user(&self) {
        lock(&self.books).pool_users -= 1;
        loop {
            let mut books = lock(&self.books);
            match (books.pool_users == 0).then(|| books.pool.take_oldest()).flatten() {
                Some(pages) => self.unmap(books, pages),
                None => return,
            }
        }
    }

    /// Joins the queue of those who cannot go on until others give way.
    pub fn take_turn(self: &Arc<Self>) -> Turn {
        let mut books = lock(&self.books);
        books.last_turn += 1;
        let number = books.last_turn;
        books.turns.push_back(number);
        Turn { ledger: self.clone(), number }
    }

    pub fn total(&self, class: Class) -> u64 {
        if class == Class::Fixed {
            return self.fixed.load(Relaxed);
        }
        let books = lock(&self.books);
        books.accounts.iter().filter(|entry| entry.0.class == class).map(|entry| entry.1).sum()
    }

    pub fn usage(&self) -> Usage {
        let books = lock(&self.books);
        let accounts = books.accounts.iter().copied().filter(|entry| entry.1 > 0).collect();
        let idle = books.pool.bytes();
        Usage { used: books.live + idle, peak: books.peak, idle, accounts }
    }
}

fn take_idle(pool: &mut Pool, wants: &[Want], mut spare: u64) -> SmallVec<[Pages; 4]> {
    const TOLERATED_EXCESS: u64 = 4 << 20;
    let take = |want: &Want| {
        let cost = want.cost();
        let excess = spare.min(TOLERATED_EXCESS.max(3 * cost));
        let pages = match want.backing {
            Backing::AtLeast if cost > 0 => {
                pool.take_scratch(cost as usize, (cost + excess) as usize)
            }
            Backing::Exact => pool.take(cost as usize),
            _ => None,
        };
        let pages = pages.unwrap_or_default();
        spare -= (pages.len() as u64).saturating_sub(cost);
        pages
    };
    wants.iter().map(take).collect()
}

fn wake(mut books: MutexGuard<'_, Books>) {
    let waiters = std::mem::take(&mut books.waiters);
    drop(books);
    waiters.iter().filter_map(Weak::upgrade).for_each(Waiter::wake);
}

pub(crate) struct Usage {
    pub used: u64,
    pub peak: u64,
    pub idle: u64,
    pub accounts: Vec<(Account, u64)>,
}

/// A place in the queue for the budget's undivided attention, given up on drop.
pub(crate) struct Turn {
    ledger: Arc<Ledger>,
    pub number: u64,
}

impl Turn {
    pub fn is_first(&self) -> bool {
        lock(&self.ledger.books).turns.front() == Some(&self.number)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut books = lock(&self.ledger.books);
        books.turns.retain(|&number| number != self.number);
        wake(books);
    }
}

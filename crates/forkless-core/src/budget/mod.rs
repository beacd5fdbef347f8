//! The memory budget, which loaders, datasets and caches all take their memory from. It has a
//! ledger of who holds what, and a list of the holders that can be evicted when it is full.

mod ledger;
mod memo;
#[cfg(test)]
mod model_tests;
mod pool;
mod registry;
mod reservation;
mod sync;

use std::{
    cell::Cell,
    fmt, io,
    str::FromStr,
    sync::{
        Arc, LazyLock, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

pub(crate) use ledger::{
    Access, Account, Buffers, Class, ExclusiveUse, Ledger, Refusal, Request, Waiter,
};
use memo::Memo;
pub(crate) use registry::total_charged;
pub use reservation::{Buffer, Reservation};
use sync::{Mutex, Signal, lock};

use crate::{BudgetError, ByteSize, Error, Stats, error::Shortfall, machine};

thread_local! {
    /// Set on the pool's threads, which must never wait for the budget.
    pub(crate) static ON_POOL_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// Holds memory that it can free on request and fill again later, such as read-ahead or a cache.
///
/// Only a loader's pass has a consumer, so others need only `evict_one`.
pub trait Evictable: Send + Sync {
    /// Frees the part that it needs least. False if it has nothing to free.
    fn evict_one(&self) -> bool;
    /// Drops all of its batches, and loads no more until its consumer asks for one.
    fn suspend(&self) {}
    /// When its consumer last asked for a batch, or `None` while it is asking.
    fn idle_since(&self) -> Option<Instant> {
        None
    }
    /// The bytes that it needs to load one batch a sample at a time.
    fn minimum_bytes(&self) -> u64 {
        0
    }
}

/// A limit on the memory of one or more loaders. Clones share it.
///
/// ```
/// # use forkless_core::Budget;
/// let budget: Budget = "512MiB".parse()?;
/// let table = budget.reserve("my lookup table", 1 << 20)?;
/// assert_eq!(budget.used_bytes(), 1 << 20);
/// drop(table);
/// assert_eq!(budget.used_bytes(), 0);
/// # Ok::<(), forkless_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Budget(Arc<BudgetInner>);

struct BudgetInner {
    ledger: Arc<Ledger>,
    /// Whether a sample that cannot fit is loaded all the same, while no other is.
    soft: bool,
    warned: AtomicBool,
    evictables: Mutex<Vec<Weak<dyn Evictable>>>,
    held_batches: AtomicU64,
    memo: Arc<Memo>,
}

impl Budget {
    /// A hard limit of `bytes`.
    pub fn new(bytes: u64) -> Self {
        Self::with(bytes, false)
    }

    /// A limit that behaves as the default one does: it slows loading down but refuses nothing.
    #[doc(hidden)]
    pub fn soft(bytes: u64) -> Self {
        Self::with(bytes, true)
    }

    fn with(bytes: u64, soft: bool) -> Self {
        let memo = Arc::new(Memo::new());
        let ledger = Ledger::new(bytes.min(1 << 55));
        registry::register(&ledger);
        Self(Arc::new(BudgetInner {
            ledger,
            soft,
            warned: AtomicBool::new(false),
            evictables: Mutex::new(vec![Arc::downgrade(&memo) as Weak<dyn Evictable>]),
            held_batches: AtomicU64::new(0),
            memo,
        }))
    }

    /// The limit.
    pub fn limit_bytes(&self) -> u64 {
        self.0.ledger.limit
    }

    /// The bytes charged now, idle pooled buffers included.
    pub fn used_bytes(&self) -> u64 {
        self.0.ledger.usage().used
    }

    /// The most that has been charged at once.
    pub fn peak_bytes(&self) -> u64 {
        self.0.ledger.usage().peak
    }

    /// Stats in which only the budget's own figures are filled in.
    #[doc(hidden)]
    pub fn stats(&self) -> Stats {
        let usage = self.0.ledger.usage();
        let owners = usage.accounts.iter().map(|(account, bytes)| (account.name, *bytes));
        let mut bytes_by_owner: Vec<_> = owners.collect();
        if usage.idle > 0 {
            bytes_by_owner.push(("idle buffers", usage.idle));
        }
        Stats {
            budget_bytes: self.limit_bytes(),
            used_bytes: usage.used,
            peak_bytes: usage.peak,
            bytes_by_owner,
            ..Stats::default()
        }
    }

    /// Sets `bytes` aside under `name`, for memory of your own that should count.
    ///
    /// Loaders' read-ahead is evicted for it, and it may wait for samples in flight. Inside a dataset
    /// use [`Sample::reserve`](crate::Sample::reserve): this call cannot wait there, and fails.
    pub fn reserve(&self, name: &'static str, bytes: u64) -> Result<Reservation, Error> {
        Ok(self.wait_for(name, &[Request::count(fixed(name), bytes)])?.remove(0).into_reservation())
    }

    /// As `reserve`, but only if that leaves `keep_free` bytes without evicting anything.
    #[doc(hidden)]
    pub fn try_reserve(
        &self,
        name: &'static str,
        bytes: u64,
        keep_free: u64,
    ) -> Option<Reservation> {
        let access = Access { keep_free, ..Access::default() };
        let granted = self.0.ledger.acquire(&[Request::count(fixed(name), bytes)], access);
        Some(granted.ok()?.remove(0).into_reservation())
    }

    /// A pooled buffer, on the terms of `try_reserve`. It is not zeroed.
    #[doc(hidden)]
    pub fn try_buffer(&self, name: &'static str, len: usize, keep_free: u64) -> Option<Buffer> {
        let access = Access { keep_free, ..Access::default() };
        Some(self.0.ledger.acquire(&[Request::buffer(fixed(name), len)], access).ok()?.remove(0))
    }

    /// Dropped buffers are kept for reuse for as long as any [`PoolUser`] is alive.
    #[doc(hidden)]
    pub fn use_pool(&self) -> PoolUser {
        self.0.ledger.add_pool_user();
        PoolUser(self.clone())
    }

    /// Bytes for an [`Evictable`], if there is room for them now.
    #[doc(hidden)]
    pub fn try_spare(&self, name: &'static str, bytes: u64) -> Option<Reservation> {
        let request = Request::count(Account { name, class: Class::Work }, bytes);
        Some(
            self.0.ledger.acquire(&[request], Access::default()).ok()?.remove(0).into_reservation(),
        )
    }

    /// A pooled buffer, on the terms of `try_spare`. It is not zeroed.
    #[doc(hidden)]
    pub fn try_spare_buffer(&self, name: &'static str, len: usize) -> Option<Buffer> {
        let request = Request::scratch(Account { name, class: Class::Work }, len);
        Some(self.0.ledger.acquire(&[request], Access::default()).ok()?.remove(0))
    }

    /// Tells whoever is waiting that there is something new to evict.
    #[doc(hidden)]
    pub fn announce_spare(&self) {
        self.0.ledger.wake_waiters();
    }

    /// Grants `requests`, after waiting for other work or evicting it if need be. Errors call them `name`.
    pub(crate) fn wait_for(&self, name: &str, requests: &[Request]) -> Result<Buffers, Error> {
        if ON_POOL_THREAD.get() {
            let remedy = "Budget::reserve may wait, so a sample must use Sample::reserve instead";
            return Err(Error::InvalidArgument(remedy.into()));
        }
        let cost = requests.iter().map(Request::cost).sum();
        let signal = Arc::new(Signal::default());
        let waiter = Arc::downgrade(&signal) as Weak<dyn Waiter>;
        let mut exclusive: Option<ExclusiveUse> = None;
        let mut may_exceed_limit = false;
        loop {
            let number = exclusive.as_ref().map(|exclusive| exclusive.number);
            let access =
                Access { exclusive: number, keep_free: 0, may_exceed_limit, waiter: Some(&waiter) };
            match self.0.ledger.acquire(requests, access) {
                Ok(granted) => return Ok(granted),
                Err(Refusal::Kernel(cause)) => return Err(kernel_refusal(&cause)),
                Err(Refusal::NoRoom) => {}
            }
            if !may_exceed_limit && !self.could_fit(cost) {
                self.allow_excess_or(self.refusal(name, cost))?;
                may_exceed_limit = true;
                continue;
            }
            match &exclusive {
                None => exclusive = Some(self.0.ledger.request_exclusive_use()),
                Some(exclusive) if exclusive.is_first() && self.evict_from_others(None) => {}
                Some(_) => signal.wait(),
            }
        }
    }

    /// The error for `bytes` more under `name`, which do not fit.
    #[doc(hidden)]
    pub fn refusal(&self, name: &str, bytes: u64) -> BudgetError {
        let mut shortfall = self.shortfall(0, 0);
        match shortfall.parts.iter_mut().find(|part| part.0 == name) {
            Some(part) => part.1 += bytes,
            None => shortfall.parts.push((name.to_owned(), bytes)),
        }
        shortfall.remedy = "Raise memory_budget, with room to spare for what is loaded after this";
        shortfall.into()
    }

    /// The memory that cannot be evicted, as the start of an error. At least `least_held` batches
    /// of `batch_bytes` count as held.
    pub(crate) fn shortfall(&self, least_held: u64, batch_bytes: u64) -> Shortfall {
        let accounts = self.0.ledger.usage().accounts;
        let of = |class| accounts.iter().filter(move |(account, _)| account.class == class);
        let mut parts: Vec<_> = of(Class::Fixed).map(|(a, n)| (a.name.to_owned(), *n)).collect();
        let mut held_batches = self.0.held_batches.load(Relaxed);
        let mut held_bytes = of(Class::Held).map(|(_, bytes)| bytes).sum();
        let holds_too_many = held_batches > least_held.max(1);
        if held_bytes < least_held * batch_bytes {
            held_batches = least_held;
            held_bytes = least_held * batch_bytes;
        }
        let noun = if held_batches == 1 { "batch" } else { "batches" };
        parts.push((format!("{held_batches} delivered {noun} that the program holds"), held_bytes));
        let remedy = if holds_too_many {
            "Drop batches that you no longer need, copy what you keep, or raise memory_budget"
        } else {
            "Raise memory_budget, with room to spare for larger samples, or lower batch_size"
        };
        let limit = self.limit_bytes();
        Shortfall { sample: None, limit, parts, is_partial: false, held_batches, remedy }
    }

    /// Whether `bytes` would fit once all work has finished or been evicted.
    pub(crate) fn could_fit(&self, bytes: u64) -> bool {
        let ledger = &self.0.ledger;
        ledger.total(Class::Fixed) + ledger.total(Class::Held) + bytes <= ledger.limit
    }

    /// Returns the error, unless this is the default budget, which warns once instead.
    pub(crate) fn allow_excess_or(&self, error: BudgetError) -> Result<(), BudgetError> {
        if !self.0.soft {
            return Err(error);
        }
        if !self.0.warned.swap(true, Relaxed) {
            tracing::warn!(
                "no memory_budget was given and the default is used up, so forkless goes on past \
                 it, one sample at a time: {error}"
            );
        }
        Ok(())
    }

    /// Whether this is a default budget.
    #[doc(hidden)]
    pub fn is_soft(&self) -> bool {
        self.0.soft
    }

    pub(crate) fn ledger(&self) -> &Arc<Ledger> {
        &self.0.ledger
    }

    /// Lets the budget evict from `evictable` when it is full.
    #[doc(hidden)]
    pub fn register_evictable(&self, evictable: Weak<dyn Evictable>) {
        let mut evictables = lock(&self.0.evictables);
        evictables.retain(|known| known.strong_count() > 0);
        evictables.push(evictable);
    }

    pub(crate) fn other_evictables(&self, me: Option<&dyn Evictable>) -> Vec<Arc<dyn Evictable>> {
        let is_me =
            |evictable: &Weak<_>| me.is_some_and(|me| std::ptr::addr_eq(evictable.as_ptr(), me));
        lock(&self.0.evictables).iter().filter(|t| !is_me(t)).filter_map(Weak::upgrade).collect()
    }

    /// Evicts one item from any holder but `me`, and tries first the one that has been idle longest.
    pub(crate) fn evict_from_others(&self, me: Option<&dyn Evictable>) -> bool {
        let mut evictables = self.other_evictables(me);
        let now = Instant::now();
        evictables.sort_by_cached_key(|evictable| evictable.idle_since().unwrap_or(now));
        evictables.iter().any(|evictable| evictable.evict_one())
    }

    pub(crate) fn count_held_batch(&self) -> HeldBatch {
        self.0.held_batches.fetch_add(1, Relaxed);
        HeldBatch(self.clone())
    }
}

/// See [`Budget::use_pool`].
pub struct PoolUser(Budget);

impl Drop for PoolUser {
    fn drop(&mut self) {
        let BudgetInner { ledger, memo, .. } = &*self.0.0;
        ledger.remove_pool_user();
        if !ledger.has_pool_users() {
            memo.clear();
        }
    }
}

/// Counts one delivered batch until it is dropped.
#[derive(Debug)]
pub(crate) struct HeldBatch(Budget);

impl Drop for HeldBatch {
    fn drop(&mut self) {
        self.0.0.held_batches.fetch_sub(1, Relaxed);
    }
}

impl Default for Budget {
    /// The one budget that a process's loaders share when they are given none: a quarter of the
    /// memory that the cgroup or machine has available at first use, divided among local ranks.
    /// It refuses nothing: past it, loading goes on one sample at a time, with one warning.
    fn default() -> Self {
        static DEFAULT: LazyLock<Budget> =
            LazyLock::new(|| Budget::soft(machine::default_budget()));
        DEFAULT.clone()
    }
}

impl FromStr for Budget {
    type Err = Error;

    /// A hard limit, written as for [`ByteSize`].
    fn from_str(text: &str) -> Result<Self, Error> {
        Ok(Self::new(text.parse::<ByteSize>()?.0))
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Budget({} of {})", ByteSize(self.used_bytes()), ByteSize(self.limit_bytes()))
    }
}

fn fixed(name: &'static str) -> Account {
    Account { name, class: Class::Fixed }
}

pub(crate) fn kernel_refusal(cause: &io::Error) -> Error {
    Error::System(format!(
        "the kernel refused memory that the budget allows ({cause}). Lower memory_budget or \
         batch_size, or raise the limit on address space (ulimit -v). Under that limit, \
         MALLOC_ARENA_MAX=1 saves 64 MiB for each thread"
    ))
}

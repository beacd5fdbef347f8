//! The scheduler. Samples are loaded in parallel, oldest first, and delivered in order.
//!
//! It cannot deadlock, because no sample ever waits while it holds bytes: one that is refused
//! returns everything and is queued again. If that leaves the batch that a consumer wants with
//! nothing running, the consumer's own thread takes the budget's turn, which stops all other grants
//! and makes read-ahead give way until the sample fits or is proved too large.

mod assembly;
mod consumer;
mod demand;
mod pass;
mod rows;
mod worker;

use std::{
    collections::BTreeMap,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

pub use consumer::Batches;
pub(crate) use worker::Loadable;

use crate::{
    Budget, Error, LoaderOptions, SampleError, Stats, budget::ON_POOL_THREAD, error::SampleName,
    machine, stats::StageTimes,
};

const MAX_LISTED_ERRORS: usize = 1000;

/// What the passes of one loader share.
pub(crate) struct Engine {
    pub dataset: Box<dyn Loadable>,
    pub budget: Budget,
    pub options: LoaderOptions,
    pool: rayon::ThreadPool,
    /// Workers of any pass that are waiting for a thread.
    queued_workers: AtomicUsize,
    next_epoch: AtomicU64,
    totals: Mutex<Totals>,
}

#[derive(Default)]
struct Totals {
    samples: u64,
    batches: u64,
    errors: u64,
    requeued: u64,
    waited: Duration,
    times: StageTimes,
    listed_errors: BTreeMap<u64, SampleError>,
}

impl Totals {
    fn tolerate(&mut self, error: SampleError) {
        self.errors += 1;
        if self.listed_errors.len() < MAX_LISTED_ERRORS {
            self.listed_errors.entry(error.index()).or_insert(error);
        }
    }
}

impl Engine {
    pub fn new(
        dataset: Box<dyn Loadable>,
        budget: Budget,
        options: LoaderOptions,
    ) -> Result<Self, Error> {
        let threads = if options.threads == 0 { machine::cores() } else { options.threads };
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|number| format!("forkless-{number}"))
            .start_handler(|_| ON_POOL_THREAD.set(true))
            .build()
            .map_err(|cause| {
                Error::System(format!("cannot start {threads} threads ({cause}). Ask for fewer"))
            })?;
        budget.ledger().add_pool_user();
        Ok(Self {
            dataset,
            budget,
            options,
            pool,
            queued_workers: AtomicUsize::new(0),
            next_epoch: AtomicU64::new(0),
            totals: Mutex::default(),
        })
    }

    pub fn set_epoch(&self, epoch: u64) {
        self.next_epoch.store(epoch, Relaxed);
    }

    pub fn errors(&self) -> Vec<SampleError> {
        lock(&self.totals).listed_errors.values().cloned().collect()
    }

    pub fn stats(&self) -> Stats {
        let usage = self.budget.ledger().usage();
        let owners = usage.accounts.iter().map(|(account, bytes)| (account.name, *bytes));
        let idle = Some(("idle buffers", usage.idle)).filter(|_| usage.idle > 0);
        let totals = lock(&self.totals);
        Stats {
            samples: totals.samples,
            batches: totals.batches,
            errors: totals.errors,
            requeued: totals.requeued,
            wait_seconds: totals.waited.as_secs_f64(),
            stage_seconds: totals.times.seconds(),
            threads: self.threads(),
            budget_bytes: self.budget.limit_bytes(),
            used_bytes: usage.used,
            peak_bytes: usage.peak,
            bytes_by_owner: owners.chain(idle).collect(),
        }
    }

    fn threads(&self) -> usize {
        self.pool.current_num_threads()
    }

    fn name(&self, index: u64) -> SampleName {
        SampleName { index, path: self.dataset.path(index) }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.budget.ledger().remove_pool_user();
    }
}

/// No code of a user's runs under the scheduler's locks, and clean-up must go on during a panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

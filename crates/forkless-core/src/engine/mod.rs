//! The scheduler, which each loader has one of. Samples are loaded in parallel, oldest first, and
//! delivered in order.
//!
//! It cannot deadlock, because no sample ever waits for the budget: one that is refused returns
//! everything and is queued again. That may leave the batch that a consumer wants with nothing
//! running. The consumer's own thread then takes exclusive use of the budget, which stops all other
//! grants, and evicts read-ahead until the sample fits or is proved too large.

mod admission;
mod consumer;
mod demand;
mod extents;
mod pass;
mod pending;
mod rows;
mod worker;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, atomic::AtomicUsize},
    time::Duration,
};

pub use consumer::{Consumer, WaitOutcome};
pub(crate) use demand::Demand;
pub use pending::MAX_REPLACEMENTS;
pub use worker::DynDataset;
pub(crate) use worker::panic_error;

use crate::{
    Budget, Error, LoaderOptions, OnError, SampleError, Stats, Unequal,
    budget::{ON_POOL_THREAD, PoolUser},
    locking::lock,
    machine,
    monitor::Monitor,
    order::EpochKey,
    stats::StageTimes,
};

/// How many skipped or replaced samples a loader remembers.
pub const MAX_LISTED_ERRORS: usize = 1000;

/// What is particular to one pass.
#[allow(missing_docs)]
pub struct PassSettings {
    pub dataset: Arc<dyn DynDataset>,
    pub key: EpochKey,
    pub on_error: OnError,
    pub max_errors: Option<u64>,
    /// Other ranks wait for this one at every step, so a batch that `skip` empties is refilled.
    pub keeps_step: bool,
    pub prefetch_batches: usize,
    pub held_batches: u64,
    pub unequal: Unequal,
    /// The consumer drops each batch at once, so others may wait for its bytes.
    pub short_lived: bool,
}

impl PassSettings {
    /// The settings that `options` give to an epoch.
    pub fn new(dataset: Arc<dyn DynDataset>, options: &LoaderOptions, epoch: u64) -> Self {
        Self {
            dataset,
            key: EpochKey::new(options.seed, epoch),
            on_error: options.on_error,
            max_errors: options.max_errors,
            keeps_step: options.world_size > 1 && !options.exact,
            prefetch_batches: options.prefetch_batches,
            held_batches: options.held_batches,
            unequal: options.unequal,
            short_lived: false,
        }
    }
}

/// What the passes of one loader share: its threads, its budget and its totals.
pub struct Engine {
    budget: Budget,
    pub(crate) monitor: Arc<Monitor>,
    _buffers: PoolUser,
    pool: rayon::ThreadPool,
    /// Workers of any pass that are waiting for a thread.
    queued_workers: AtomicUsize,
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
    /// Starts `threads` threads, or if that is 0, one for each core of this rank.
    pub fn new(budget: Budget, threads: usize, monitor: Arc<Monitor>) -> Result<Arc<Self>, Error> {
        let threads = if threads == 0 { machine::cores() } else { threads };
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|number| format!("forkless-{number}"))
            .start_handler(|_| ON_POOL_THREAD.set(true))
            .build()
            .map_err(|cause| {
                Error::System(format!("cannot start {threads} threads ({cause}). Ask for fewer"))
            })?;
        Ok(Arc::new(Self {
            _buffers: budget.use_pool(),
            budget,
            monitor,
            pool,
            queued_workers: AtomicUsize::new(0),
            totals: Mutex::default(),
        }))
    }

    /// As [`DataLoader::errors`](crate::DataLoader::errors).
    pub fn errors(&self) -> Vec<SampleError> {
        lock(&self.totals).listed_errors.values().cloned().collect()
    }

    /// The engine's figures, which [`Monitor::complete`] adds to. `wait_seconds` counts only the
    /// waits for the engine's own batches.
    pub fn stats(&self) -> Stats {
        let totals = lock(&self.totals);
        Stats {
            samples: totals.samples,
            batches: totals.batches,
            errors: totals.errors,
            requeued: totals.requeued,
            wait_seconds: totals.waited.as_secs_f64(),
            stage_seconds: totals.times.seconds(),
            threads: self.threads(),
            ..self.budget.stats()
        }
    }

    pub(crate) fn budget(&self) -> &Budget {
        &self.budget
    }

    pub(crate) fn threads(&self) -> usize {
        self.pool.current_num_threads()
    }
}

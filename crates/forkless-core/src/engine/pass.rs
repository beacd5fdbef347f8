//! The state of one pass over a dataset, which its consumer and its workers share.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex, MutexGuard, Weak,
        atomic::{
            AtomicBool, AtomicU64, AtomicUsize,
            Ordering::{Relaxed, SeqCst},
        },
    },
    time::Instant,
};

use crossbeam_channel::{Receiver, Sender, bounded};

use super::{
    Engine, PassSettings, lock,
    pending::{PendingBatch, SharedGuard},
    worker,
};
use crate::{
    OnError,
    budget::{Access, Evictable, Waiter},
    error::SampleName,
    order::BatchOrder,
};

pub(super) struct Pass {
    pub engine: Arc<Engine>,
    pub settings: PassSettings,
    pub cancelled: AtomicBool,
    /// This pass's part of the engine's count.
    pub queued_workers: AtomicUsize,
    /// What it needs to load one batch, a sample at a time. Other loaders leave that much free.
    pub minimum_bytes: AtomicU64,
    state: Mutex<State>,
    waiter: Weak<dyn Waiter>,
    wake_pending: AtomicBool,
    consumer_wakeups: Sender<()>,
}

#[derive(Default)]
pub(super) struct State {
    /// The batches being loaded or waiting to be taken. The first is the one wanted next.
    pub window: VecDeque<PendingBatch>,
    /// Those that come after them, whose files are only being read.
    pub later: VecDeque<PendingBatch>,
    last_id: u64,
    /// Workers that are running or waiting for a thread.
    pub workers: usize,
    /// Samples that workers are loading now.
    pub running: usize,
    /// A refused sample is being planned again. Nothing may overtake it.
    pub retrying: bool,
    /// Another loader has taken its read-ahead. Nothing starts until its consumer asks again.
    pub is_suspended: bool,
    /// The number of the consumer's exclusive use of the budget, while the first batch needs it.
    pub exclusive: Option<u64>,
    pub idle_since: Option<Instant>,
}

impl State {
    pub fn push(&mut self, order: BatchOrder, on_error: OnError) {
        self.last_id += 1;
        self.later.push_back(PendingBatch::new(self.last_id, order, on_error));
    }

    pub fn restart(&mut self, at: usize) -> PendingBatch {
        self.last_id += 1;
        self.window[at].restart(self.last_id)
    }

    /// Only the first batch of the window shares in the consumer's exclusive use of the budget.
    pub fn exclusive_for(&self, at: usize) -> Option<u64> {
        if at == 0 { self.exclusive } else { None }
    }

    /// The oldest batch with a sample to hand out.
    pub fn next_in_line(&self) -> Option<usize> {
        self.window.iter().position(|pending| pending.unclaimed() > 0)
    }

    /// Gives `guard` to the next batches that are not being read ahead and lie in one block of
    /// positions, and returns their samples. It waits for all of the block, unless one is wanted now.
    fn take_to_read_ahead(&mut self, block: u64, guard: &SharedGuard) -> Vec<u64> {
        let Self { window, later, .. } = self;
        let is_old = |batch: &PendingBatch| batch.read_ahead.is_some();
        let (in_window, in_later) = (window.partition_point(is_old), later.partition_point(is_old));
        let Some(first) = window.get(in_window).or(later.get(in_later)) else { return Vec::new() };
        let start = first.order.first_position / block * block;
        let positions = start..start.saturating_add(block);
        let ends_block = |last: &PendingBatch| {
            !positions.contains(&(last.order.first_position + last.order.indices.len() as u64))
        };
        if in_window == window.len() && !later.back().is_some_and(ends_block) {
            return Vec::new();
        }
        let mut indices = Vec::new();
        let new = window.range_mut(in_window..).chain(later.range_mut(in_later..));
        for batch in new.take_while(|batch| positions.contains(&batch.order.first_position)) {
            batch.read_ahead = Some(guard.clone());
            indices.extend(&batch.order.indices);
        }
        indices
    }

    /// Restarts the newest batch that has buffers, sparing the first `spared`.
    pub fn evict_newest(&mut self, spared: usize) -> Option<PendingBatch> {
        let at = self.window.iter().rposition(|pending| pending.rows.is_some())?;
        (at >= spared).then(|| self.restart(at))
    }
}

impl Pass {
    /// The receiver gets a message whenever the consumer should look at the state again.
    pub fn start(engine: Arc<Engine>, settings: PassSettings) -> (Arc<Self>, Receiver<()>) {
        let (consumer_wakeups, receiver) = bounded(1);
        let pass = Arc::new_cyclic(|me: &Weak<Self>| Self {
            engine,
            settings,
            cancelled: AtomicBool::new(false),
            queued_workers: AtomicUsize::new(0),
            minimum_bytes: AtomicU64::new(0),
            state: Mutex::default(),
            waiter: me.clone(),
            wake_pending: AtomicBool::new(false),
            consumer_wakeups,
        });
        pass.engine.budget.register_evictable(Arc::downgrade(&pass) as Weak<dyn Evictable>);
        (pass, receiver)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn name(&self, index: u64) -> SampleName {
        SampleName { index, path: self.settings.dataset.path(index) }
    }

    pub fn wake_consumer(&self) {
        // If the channel is full, the consumer will be woken anyway.
        let _ = self.consumer_wakeups.try_send(());
    }

    /// Whether the window lacks a few batches, or enough samples to occupy every thread.
    pub fn window_wants_more(&self, state: &State) -> bool {
        let threads = self.engine.threads();
        let behind_first =
            state.window.iter().skip(1).take(threads).map(|batch| batch.order.indices.len());
        state.window.len() < self.settings.prefetch_batches || behind_first.sum::<usize>() < threads
    }

    /// Moves batches into the window as far as it wants them, and starts on them.
    pub fn advance(self: &Arc<Self>, state: &mut State) {
        while !state.later.is_empty() && self.window_wants_more(state) {
            state.window.extend(state.later.pop_front());
        }
        self.start_worker(state);
    }

    /// Asks the dataset to read the files of each new batch ahead, if its storage is slow.
    pub fn read_ahead(&self) {
        let hooks = self.settings.dataset.hooks();
        while hooks.reading_depth() > 0 {
            // The batches share the guard, and it is dropped with the last of them.
            let guard = Arc::new(Mutex::new(None));
            let indices = self.state().take_to_read_ahead(hooks.reading_block(), &guard);
            if indices.is_empty() {
                return;
            }
            *lock(&guard) = Some(hooks.read_ahead(&indices));
        }
    }

    /// How the batch at `at` in the window may draw on the budget.
    pub fn access(&self, state: &State, at: usize, may_exceed_limit: bool) -> Access<'_> {
        let opens_read_ahead = at > 0 && state.window[at].rows.is_none();
        let others_minimum = || {
            let others = self.engine.budget.other_evictables(Some(self));
            others.iter().map(|other| other.minimum_bytes()).sum()
        };
        Access {
            exclusive: state.exclusive_for(at),
            keep_free: if opens_read_ahead { others_minimum() } else { 0 },
            may_exceed_limit,
            waiter: Some(&self.waiter),
        }
    }

    /// Whether the next sample of the batch at `at` is worth starting.
    pub fn may_start(&self, state: &mut State, at: usize) -> bool {
        let Some(job) = state.window[at].refused_job().cloned() else { return true };
        let cost = job.refused.as_ref().map_or(0, |demand| state.window[at].cost_of(demand));
        self.engine.budget.ledger().has_room(cost, self.access(state, at, job.may_exceed_limit))
    }

    /// Starts a worker if there is a sample and a thread for one, and that worker does the same.
    /// Waking all at once would cost more than a batch of small samples does.
    pub fn start_worker(self: &Arc<Self>, state: &mut State) {
        if state.workers >= self.engine.threads() || state.retrying || state.is_suspended {
            return;
        }
        let has_work = state.next_in_line().is_some_and(|at| self.may_start(state, at));
        if has_work && state.workers == state.running {
            state.workers += 1;
            self.queued_workers.fetch_add(1, Relaxed);
            self.engine.queued_workers.fetch_add(1, Relaxed);
            let pass = self.clone();
            self.engine.pool.spawn(move || {
                pass.engine.queued_workers.fetch_sub(1, Relaxed);
                pass.queued_workers.fetch_sub(1, Relaxed);
                worker::work(&pass);
            });
        }
    }

    /// Abandons every batch. Samples in flight end by themselves and return their bytes.
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
        self.minimum_bytes.store(0, Relaxed);
        let mut state = self.state();
        let abandoned = (std::mem::take(&mut state.window), std::mem::take(&mut state.later));
        drop(state);
        drop(abandoned);
    }
}

impl Waiter for Pass {
    fn wake(self: Arc<Self>) {
        self.wake_consumer();
        if !self.wake_pending.swap(true, SeqCst) {
            self.engine.clone().pool.spawn(move || {
                self.wake_pending.store(false, SeqCst);
                self.start_worker(&mut self.state());
            });
        }
    }
}

impl Evictable for Pass {
    fn evict_one(&self) -> bool {
        let evicted = self.state().evict_newest(0);
        // A waiting consumer has work to hand out again.
        self.wake_consumer();
        evicted.is_some()
    }

    fn suspend(&self) {
        let mut state = self.state();
        if state.idle_since.is_some() {
            state.is_suspended = true;
            self.minimum_bytes.store(0, Relaxed);
            let evicted: Vec<_> = std::iter::from_fn(|| state.evict_newest(0)).collect();
            drop(state);
            drop(evicted);
        }
    }

    fn idle_since(&self) -> Option<Instant> {
        self.state().idle_since
    }

    fn minimum_bytes(&self) -> u64 {
        self.minimum_bytes.load(Relaxed)
    }
}

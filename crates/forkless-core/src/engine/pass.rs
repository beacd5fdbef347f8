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

use super::{Engine, PassSettings, assembly::Assembly, lock, worker};
use crate::{
    OnError,
    budget::{Access, Tenant, Waiter},
    error::SampleName,
    order::BatchOrder,
};

pub(super) struct Pass {
    pub engine: Arc<Engine>,
    pub settings: PassSettings,
    pub cancelled: AtomicBool,
    /// This pass's part of the engine's count.
    pub queued_workers: AtomicUsize,
    pub floor: AtomicU64,
    state: Mutex<State>,
    waiter: Weak<dyn Waiter>,
    wake_pending: AtomicBool,
    doorbell: Sender<()>,
}

#[derive(Default)]
pub(super) struct State {
    /// The batches being loaded or waiting to be taken. The first is the one wanted next.
    pub window: VecDeque<Assembly>,
    /// Those that come after them, whose files are only being read.
    pub later: VecDeque<Assembly>,
    last_id: u64,
    /// Workers that are running or waiting for a thread.
    pub workers: usize,
    /// Samples that workers have in hand.
    pub running: usize,
    /// A refused sample is being planned again. Nothing may overtake it.
    pub retrying: bool,
    pub resting: bool,
    /// The budget's turn, while the consumer has taken it for the first batch.
    pub turn: Option<u64>,
    pub idle_since: Option<Instant>,
}

impl State {
    pub fn push(&mut self, order: BatchOrder, on_error: OnError) {
        self.last_id += 1;
        self.later.push_back(Assembly::new(self.last_id, order, on_error));
    }

    pub fn restart(&mut self, at: usize) -> Assembly {
        self.last_id += 1;
        self.window[at].restart(self.last_id)
    }

    /// The oldest batch with a sample to hand out.
    pub fn next_in_line(&self) -> Option<usize> {
        self.window.iter().position(|assembly| assembly.unclaimed() > 0)
    }

    /// Restarts the newest batch that has buffers, sparing the first `spared`.
    pub fn evict_newest(&mut self, spared: usize) -> Option<Assembly> {
        let at = self.window.iter().rposition(|assembly| assembly.rows.is_some())?;
        (at >= spared).then(|| self.restart(at))
    }
}

impl Pass {
    /// The receiver rings whenever the consumer should look at the state again.
    pub fn start(engine: Arc<Engine>, settings: PassSettings) -> (Arc<Self>, Receiver<()>) {
        let (doorbell, rings) = bounded(1);
        let pass = Arc::new_cyclic(|me: &Weak<Self>| Self {
            engine,
            settings,
            cancelled: AtomicBool::new(false),
            queued_workers: AtomicUsize::new(0),
            floor: AtomicU64::new(0),
            state: Mutex::default(),
            waiter: me.clone(),
            wake_pending: AtomicBool::new(false),
            doorbell,
        });
        pass.engine.budget.add_tenant(Arc::downgrade(&pass) as Weak<dyn Tenant>);
        (pass, rings)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn name(&self, index: u64) -> SampleName {
        SampleName { index, path: self.settings.dataset.path(index) }
    }

    pub fn ring(&self) {
        // A full channel has rung already.
        let _ = self.doorbell.try_send(());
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
        self.staff(state);
    }

    /// Tells the dataset of the batches that it has not heard of, if its storage is slow.
    pub fn read_ahead(&self) {
        let hooks = self.settings.dataset.hooks();
        while hooks.reading_depth() > 0 {
            let mut state = self.state();
            let State { window, later, .. } = &mut *state;
            let is_new = |batch: &&mut Assembly| batch.ticket.is_none();
            let Some(batch) = window.iter_mut().chain(later).find(is_new) else { return };
            // It stands in until the real one is there, so that no other thread does the same.
            batch.ticket = Some(Box::new(()));
            let (position, indices) = (batch.order.first_position, batch.order.indices.clone());
            drop(state);
            let mut ticket = Some(hooks.read_ahead(&indices));
            let mut state = self.state();
            let State { window, later, .. } = &mut *state;
            if let Some(batch) =
                window.iter_mut().chain(later).find(|batch| batch.order.first_position == position)
            {
                std::mem::swap(&mut batch.ticket, &mut ticket);
            }
            drop(state);
        }
    }

    /// How the batch at `at` in the window may draw on the budget.
    pub fn access(&self, state: &State, at: usize, overdraft: bool) -> Access<'_> {
        let opens_read_ahead = at > 0 && state.window[at].rows.is_none();
        let floors =
            || self.engine.budget.other_tenants(Some(self)).iter().map(|t| t.floor()).sum();
        Access {
            turn: state.turn.filter(|_| at == 0),
            keep_free: if opens_read_ahead { floors() } else { 0 },
            overdraft,
            waiter: Some(&self.waiter),
        }
    }

    /// Whether the next sample of the batch at `at` is worth starting.
    pub fn may_start(&self, state: &mut State, at: usize) -> bool {
        let Some(job) = state.window[at].refused_job().cloned() else { return true };
        let cost = job.refused.as_ref().map_or(0, |demand| state.window[at].cost_of(demand));
        self.engine.budget.ledger().has_room(cost, self.access(state, at, job.overdraft))
    }

    /// Starts a worker if there is a sample and a thread for one, and that worker does the same.
    /// Waking all at once would cost more than a batch of small samples does.
    pub fn staff(self: &Arc<Self>, state: &mut State) {
        if state.workers >= self.engine.threads() || state.retrying || state.resting {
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
        self.floor.store(0, Relaxed);
        let mut state = self.state();
        let abandoned = (std::mem::take(&mut state.window), std::mem::take(&mut state.later));
        drop(state);
        drop(abandoned);
    }
}

impl Waiter for Pass {
    fn wake(self: Arc<Self>) {
        self.ring();
        if !self.wake_pending.swap(true, SeqCst) {
            self.engine.clone().pool.spawn(move || {
                self.wake_pending.store(false, SeqCst);
                self.staff(&mut self.state());
            });
        }
    }
}

impl Tenant for Pass {
    fn give_way(&self) -> bool {
        let evicted = self.state().evict_newest(0);
        // A waiting consumer has work to hand out again.
        self.ring();
        evicted.is_some()
    }

    fn rest(&self) {
        let mut state = self.state();
        if state.idle_since.is_some() {
            state.resting = true;
            self.floor.store(0, Relaxed);
            let evicted: Vec<_> = std::iter::from_fn(|| state.evict_newest(0)).collect();
            drop(state);
            drop(evicted);
        }
    }

    fn idle_since(&self) -> Option<Instant> {
        self.state().idle_since
    }

    fn floor(&self) -> u64 {
        self.floor.load(Relaxed)
    }
}

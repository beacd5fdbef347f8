//! The side of a pass that takes its batches: it orders them, waits for the first, and makes room
//! for it in the budget. The loader's iterator and the Python binding each drive one.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crossbeam_channel::Receiver;

use super::{Engine, PassSettings, lock, pass::Pass, pending::PendingBatch};
use crate::{Batch, BudgetError, Error, budget::ExclusiveUse, order::BatchOrder};

/// What a wait for the next batch ends in.
#[derive(Debug)]
pub enum WaitOutcome {
    /// The batch, or its error.
    Batch(Result<Batch, Error>),
    /// All of the batch's samples were skipped. The one after it is next.
    Skipped,
    /// Memory that cannot be evicted leaves no room. The batch is still next.
    NoRoom(BudgetError),
    /// The time ran out. Wait again, or call `stop_waiting`.
    NotYet,
    /// Every batch that was ordered has been delivered.
    Empty,
}

/// Orders batches and takes them, in the same order. Dropping it cancels the work.
pub struct Consumer {
    pass: Arc<Pass>,
    consumer_wakeups: Receiver<()>,
    exclusive: Option<ExclusiveUse>,
    tolerated_errors: u64,
    waiting_since: Option<Instant>,
    previous_request: Instant,
    cannot_go_on: bool,
}

impl Consumer {
    /// A pass with nothing ordered yet.
    pub fn start(engine: Arc<Engine>, settings: PassSettings) -> Self {
        let (pass, consumer_wakeups) = Pass::start(engine, settings);
        Self {
            pass,
            consumer_wakeups,
            exclusive: None,
            tolerated_errors: 0,
            waiting_since: None,
            previous_request: Instant::now(),
            cannot_go_on: false,
        }
    }

    /// Whether the last batch's error ends the pass.
    pub fn cannot_go_on(&self) -> bool {
        self.cannot_go_on
    }

    /// Whether another batch could be started on, or its files read.
    pub fn wants_more(&self) -> bool {
        let depth = self.pass.settings.dataset.hooks().reading_depth();
        let state = self.pass.state();
        let later =
            state.later.back().map_or(0, |batch| batch.order.indices.len() * state.later.len());
        self.pass.window_wants_more(&state) || later < depth
    }

    /// Starts loading one more batch. It has at least one index, and all are within the dataset.
    pub fn order(&self, order: BatchOrder) {
        assert!((1..=order.capacity).contains(&order.indices.len()));
        let mut state = self.pass.state();
        state.push(order, self.pass.settings.on_error);
        drop(state);
        self.pass.read_ahead();
        self.pass.advance(&mut self.pass.state());
    }

    pub(crate) fn fill(&self, orders: &mut dyn Iterator<Item = BatchOrder>) {
        while self.wants_more()
            && let Some(order) = orders.next()
        {
            self.order(order);
        }
    }

    /// Whether `wait` would give a batch at once.
    pub fn is_ready(&self) -> bool {
        self.pass.state().window.front().is_some_and(PendingBatch::is_complete)
    }

    /// Waits for the next batch, for at most `timeout`.
    pub fn wait(&mut self, timeout: Option<Duration>) -> WaitOutcome {
        let now = Instant::now();
        if self.waiting_since.is_none() {
            self.waiting_since = Some(now);
            let mut state = self.pass.state();
            state.idle_since = None;
            state.is_suspended = false;
        }
        let waited = self
            .wait_until(timeout.map(|timeout| now + timeout))
            .unwrap_or_else(WaitOutcome::NoRoom);
        if !matches!(waited, WaitOutcome::NotYet) {
            self.stop_waiting();
        }
        waited
    }

    /// Lets others use the budget again, if this pass had exclusive use of it.
    pub fn stop_waiting(&mut self) {
        let Some(asked) = self.waiting_since.take() else { return };
        self.pass.state().exclusive = None;
        self.exclusive = None;
        let mut state = self.pass.state();
        state.idle_since = Some(Instant::now());
        self.pass.advance(&mut state);
        drop(state);
        self.previous_request = asked;
        lock(&self.pass.engine.totals).waited += asked.elapsed();
    }

    fn wait_until(&mut self, deadline: Option<Instant>) -> Result<WaitOutcome, BudgetError> {
        loop {
            let mut state = self.pass.state();
            if state.window.front().is_none_or(PendingBatch::is_complete) {
                state.exclusive = None;
                let first = state.window.pop_front();
                drop(state);
                return Ok(first.map_or(WaitOutcome::Empty, |pending| {
                    self.deliver(pending)
                        .transpose()
                        .map_or(WaitOutcome::Skipped, WaitOutcome::Batch)
                }));
            }
            self.pass.start_worker(&mut state);
            let stalled = state.next_in_line().filter(|&at| !self.pass.may_start(&mut state, at));
            // The wanted batch has been refused memory, and no running sample will free any.
            let is_stuck = stalled == Some(0) && state.running == 0;
            drop(state);
            if stalled.is_some() {
                self.suspend_idle_loaders();
            }
            if is_stuck && self.make_room()? {
                continue;
            }
            match deadline {
                Some(deadline) if self.consumer_wakeups.recv_deadline(deadline).is_err() => {
                    return Ok(WaitOutcome::NotYet);
                }
                Some(_) => {}
                None => self.consumer_wakeups.recv().expect("the pass holds the sender"),
            }
        }
    }

    /// Takes the read-ahead from other loaders that have been idle since our previous batch was
    /// asked for.
    fn suspend_idle_loaders(&self) {
        for evictable in self.pass.engine.budget.other_evictables(Some(&*self.pass)) {
            if evictable.idle_since().is_some_and(|since| since < self.previous_request) {
                evictable.suspend();
            }
        }
    }

    /// Takes one step towards room for the wanted batch's next sample. False if there is nothing to
    /// do but wait.
    fn make_room(&mut self) -> Result<bool, BudgetError> {
        let budget = &self.pass.engine.budget;
        let Some(taken) = &self.exclusive else {
            let taken = self.exclusive.insert(budget.ledger().request_exclusive_use());
            self.pass.state().exclusive = Some(taken.number);
            return Ok(true);
        };
        if !taken.is_first() {
            return Ok(false);
        }

        let mut state = self.pass.state();
        let first = &mut state.window[0];
        let Some(job) = first.refused_job().cloned() else { return Ok(true) };
        let demand = job.refused.as_deref().expect("a refused job has a demand");
        let bytes =
            first.cost_of(demand) + first.rows.as_ref().map_or(0, |rows| rows.charged_bytes());
        let capacity = first.order.capacity;
        drop(state);

        let possible = budget.could_fit(bytes);
        if !possible {
            let error =
                demand.error(&self.pass, job.index, capacity, bytes - demand.working_bytes());
            budget.allow_excess_or(error)?;
        }
        if budget.evict_from_others(Some(&*self.pass)) {
            return Ok(true);
        }
        let mut state = self.pass.state();
        let evicted = state.evict_newest(1);
        // Nothing is left to evict, so a default budget lets this one sample pass its limit.
        if !possible
            && evicted.is_none()
            && let Some(job) = state.window[0].refused_job()
        {
            job.may_exceed_limit = true;
        }
        drop(state);
        Ok(evicted.is_some() || !possible)
    }

    fn deliver(&mut self, pending: PendingBatch) -> Result<Option<Batch>, Error> {
        let engine = &self.pass.engine;
        let PendingBatch { times, requeues, .. } = pending;
        let (mut result, tolerated) = pending.finish(&self.pass);
        for error in &tolerated {
            self.tolerated_errors += 1;
            if result.is_ok()
                && self.pass.settings.max_errors.is_some_and(|n| self.tolerated_errors > n)
            {
                result = Err(Error::TooManyErrors {
                    count: self.tolerated_errors,
                    last: error.clone(),
                    remedy: "Repair the files, or raise max_errors",
                });
            }
        }
        self.cannot_go_on = matches!(
            result,
            Err(Error::TooManyErrors { .. } | Error::Budget(_) | Error::Unavailable(_))
        );

        let mut totals = lock(&engine.totals);
        totals.times.add_all(&times);
        totals.requeued += requeues;
        if let Ok(Some(batch)) = &result {
            totals.batches += 1;
            totals.samples += batch.indices().len() as u64;
        }
        let should_warn = totals.errors == 0 && result.is_ok();
        tolerated.iter().cloned().for_each(|error| totals.tolerate(error));
        drop(totals);
        if should_warn && let Some(error) = tolerated.first() {
            tracing::warn!(
                "{error}. Loading goes on; the loader's `errors` lists all such samples"
            );
        }
        result
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.pass.cancel();
    }
}

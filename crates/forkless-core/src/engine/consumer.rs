//! The consumer's side of a pass: feed the window, wait for the first batch, make room for it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crossbeam_channel::Receiver;

use super::{Engine, PassSettings, assembly::Assembly, lock, pass::Pass};
use crate::{Batch, BudgetError, Error, budget::Turn, order::BatchOrder};

/// What a wait for the next batch ends in.
#[derive(Debug)]
pub enum Waited {
    /// The batch, or its error.
    Batch(Result<Batch, Error>),
    /// What will not give way leaves no room. The batch is still next.
    NoRoom(BudgetError),
    /// The time ran out. Wait again, or call `stop_waiting`.
    NotYet,
    /// Every batch that was ordered has been delivered.
    Empty,
}

/// Orders batches and takes them, in the same order. Dropping it cancels the work.
pub struct Consumer {
    pass: Arc<Pass>,
    doorbell: Receiver<()>,
    turn: Option<Turn>,
    tolerated_errors: u64,
    waiting_since: Option<Instant>,
    previous_request: Instant,
    cannot_go_on: bool,
}

impl Consumer {
    /// A pass with nothing ordered yet.
    pub fn start(engine: Arc<Engine>, settings: PassSettings) -> Self {
        let (pass, doorbell) = Pass::start(engine, settings);
        let (turn, tolerated_errors, waiting_since, cannot_go_on) = Default::default();
        Self {
            pass,
            doorbell,
            turn,
            tolerated_errors,
            waiting_since,
            previous_request: Instant::now(),
            cannot_go_on,
        }
    }

    /// Whether the last batch's error ends the pass.
    pub fn cannot_go_on(&self) -> bool {
        self.cannot_go_on
    }

    /// Whether another batch could be started on, or its files read.
    pub fn wants_more(&self) -> bool {
        let (depth, state) =
            (self.pass.settings.dataset.hooks().reading_depth(), self.pass.state());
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
        std::iter::from_fn(|| self.wants_more().then(|| orders.next())?)
            .for_each(|order| self.order(order));
    }

    /// Whether `wait` would give a batch at once.
    pub fn is_ready(&self) -> bool {
        self.pass.state().window.front().is_some_and(Assembly::is_complete)
    }

    /// Waits for the next batch, for at most `patience`.
    pub fn wait(&mut self, patience: Option<Duration>) -> Waited {
        let now = Instant::now();
        if self.waiting_since.is_none() {
            self.waiting_since = Some(now);
            let mut state = self.pass.state();
            (state.idle_since, state.resting) = (None, false);
        }
        let waited =
            self.wait_until(patience.map(|patience| now + patience)).unwrap_or_else(Waited::NoRoom);
        if !matches!(waited, Waited::NotYet) {
            self.stop_waiting();
        }
        waited
    }

    /// Lets others use the budget again, if this pass was making them give way.
    pub fn stop_waiting(&mut self) {
        let Some(asked) = self.waiting_since.take() else { return };
        self.pass.state().turn = None;
        self.turn = None;
        let mut state = self.pass.state();
        state.idle_since = Some(Instant::now());
        self.pass.advance(&mut state);
        drop(state);
        self.previous_request = asked;
        lock(&self.pass.engine.totals).waited += asked.elapsed();
    }

    fn wait_until(&mut self, deadline: Option<Instant>) -> Result<Waited, BudgetError> {
        loop {
            let mut state = self.pass.state();
            if state.window.front().is_none_or(Assembly::is_complete) {
                state.turn = None;
                let first = state.window.pop_front();
                drop(state);
                return Ok(
                    first.map_or(Waited::Empty, |assembly| Waited::Batch(self.deliver(assembly)))
                );
            }
            self.pass.staff(&mut state);
            let stalled = state.next_in_line().filter(|&at| !self.pass.may_start(&mut state, at));
            let starving = stalled == Some(0) && state.running == 0;
            drop(state);
            if stalled.is_some() {
                self.rest_idle_loaders();
            }
            if starving && self.make_room()? {
                continue;
            }
            match deadline {
                Some(deadline) if self.doorbell.recv_deadline(deadline).is_err() => {
                    return Ok(Waited::NotYet);
                }
                Some(_) => {}
                None => self.doorbell.recv().expect("the pass holds the sender"),
            }
        }
    }

    /// A loader that has not been asked for a whole batch of ours has no claim to read-ahead.
    fn rest_idle_loaders(&self) {
        for tenant in self.pass.engine.budget.other_tenants(Some(&*self.pass)) {
            if tenant.idle_since().is_some_and(|since| since < self.previous_request) {
                tenant.rest();
            }
        }
    }

    /// Takes one step towards room for the wanted batch's next sample. False if there is nothing to
    /// do but wait.
    fn make_room(&mut self) -> Result<bool, BudgetError> {
        let budget = &self.pass.engine.budget;
        let Some(taken) = &self.turn else {
            let taken = self.turn.insert(budget.ledger().take_turn());
            self.pass.state().turn = Some(taken.number);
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
            budget.overdraw_or(error)?;
        }
        if budget.reclaim_from_others(Some(&*self.pass)) {
            return Ok(true);
        }
        let mut state = self.pass.state();
        let evicted = state.evict_newest(1);
        if let Some(job) = state.window[0].refused_job().filter(|_| !possible && evicted.is_none())
        {
            job.overdraft = true;
        }
        drop(state);
        Ok(evicted.is_some() || !possible)
    }

    fn deliver(&mut self, assembly: Assembly) -> Result<Batch, Error> {
        let engine = &self.pass.engine;
        let (times, requeues) = (assembly.times, assembly.requeues);
        let (mut result, tolerated) = assembly.finish(&self.pass);
        for error in &tolerated {
            self.tolerated_errors += 1;
            if result.is_ok()
                && self.pass.settings.max_errors.is_some_and(|n| self.tolerated_errors > n)
            {
                let (count, remedy) =
                    (self.tolerated_errors, "Repair the files, or raise max_errors");
                result = Err(Error::TooManyErrors { count, last: error.clone(), remedy });
            }
        }
        self.cannot_go_on = matches!(result, Err(Error::TooManyErrors { .. } | Error::Budget(_)));

        let mut totals = lock(&engine.totals);
        totals.times.add_all(&times);
        totals.requeued += requeues;
        if let Ok(batch) = &result {
            totals.batches += 1;
            totals.samples += batch.indices().len() as u64;
        }
        let first_ever =
            tolerated.first().filter(|_| totals.errors == 0 && result.is_ok()).cloned();
        tolerated.iter().cloned().for_each(|error| totals.tolerate(error));
        drop(totals);
        if let Some(error) = first_ever {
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

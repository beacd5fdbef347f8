//! The consumer's side of a pass: feed the window, wait for the first batch, make room for it.

use std::{fmt, iter::FusedIterator, sync::Arc, time::Instant};

use crossbeam_channel::Receiver;

use super::{Engine, assembly::Assembly, lock, pass::Pass};
use crate::{
    Batch, BudgetError, Error,
    budget::Turn,
    order::{self, BatchOrder},
};

/// One pass over a dataset, from [`DataLoader::iter`](crate::DataLoader::iter).
///
/// After a sample's error it goes on with the next batch. After too many errors, or a sample too
/// large for the budget, it ends. If held batches leave no room, drop some and ask again: the batch
/// is not lost. Asking again with still no room ends the pass.
pub struct Batches {
    engine: Arc<Engine>,
    progress: Progress,
}

enum Progress {
    NotStarted,
    Running(Consumer),
    Ended,
}

impl Batches {
    pub(crate) fn new(engine: Arc<Engine>) -> Self {
        Self { engine, progress: Progress::NotStarted }
    }
}

impl Iterator for Batches {
    type Item = Result<Batch, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Progress::NotStarted = self.progress {
            self.progress = Progress::Running(Consumer::start(self.engine.clone()));
        }
        let Progress::Running(consumer) = &mut self.progress else { return None };
        let item = consumer.next();
        if item.is_none() || consumer.cannot_go_on {
            self.progress = Progress::Ended;
        }
        item
    }
}

impl FusedIterator for Batches {}

impl fmt::Debug for Batches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batches").finish_non_exhaustive()
    }
}

struct Consumer {
    pass: Arc<Pass>,
    doorbell: Receiver<()>,
    orders: Box<dyn Iterator<Item = BatchOrder> + Send>,
    tolerated_errors: u64,
    previous_request: Instant,
    was_refused: bool,
    cannot_go_on: bool,
}

impl Consumer {
    fn start(engine: Arc<Engine>) -> Self {
        let (len, options) = (engine.dataset.len(), engine.options.clone());
        let (pass, doorbell) = Pass::start(engine);
        let shuffle = options.shuffle.then(|| pass.key.shuffle(len));
        Self {
            orders: Box::new(order::batches(len, options.batch_size, options.drop_last, shuffle)),
            pass,
            doorbell,
            tolerated_errors: 0,
            previous_request: Instant::now(),
            was_refused: false,
            cannot_go_on: false,
        }
    }

    fn next(&mut self) -> Option<Result<Batch, Error>> {
        let asked = Instant::now();
        {
            let mut state = self.pass.state();
            (state.idle_since, state.resting) = (None, false);
        }
        self.fill_window();
        let mut turn = None;
        let waited = self.wait_for_first(&mut turn);
        self.pass.state().turn = None;
        let item = match waited {
            Ok(assembly) => {
                self.was_refused = false;
                assembly.map(|assembly| self.deliver(assembly))
            }
            Err(_) if self.was_refused => None,
            Err(error) => {
                self.was_refused = true;
                Some(Err(error.into()))
            }
        };
        drop(turn);
        self.pass.state().idle_since = Some(Instant::now());
        self.fill_window();
        self.previous_request = asked;
        lock(&self.pass.engine.totals).waited += asked.elapsed();
        item
    }

    /// Tops the window up to a few batches, and to enough samples to occupy every thread.
    fn fill_window(&mut self) {
        let engine = &self.pass.engine;
        loop {
            let mut state = self.pass.state();
            let behind_first: usize =
                state.window.iter().skip(1).map(|a| a.order.indices.len()).sum();
            if state.window.len() >= engine.options.prefetch_batches
                && behind_first >= engine.threads()
            {
                return self.pass.staff(&mut state);
            }
            drop(state);
            match self.orders.next() {
                Some(order) => self.pass.state().push(order, engine),
                None => return self.pass.staff(&mut self.pass.state()),
            }
        }
    }

    fn wait_for_first(&self, turn: &mut Option<Turn>) -> Result<Option<Assembly>, BudgetError> {
        loop {
            let mut state = self.pass.state();
            if state.window.front().is_none_or(Assembly::is_complete) {
                state.turn = None;
                return Ok(state.window.pop_front());
            }
            self.pass.staff(&mut state);
            let stalled = state.next_in_line().filter(|&at| !self.pass.may_start(&mut state, at));
            let starving = stalled == Some(0) && state.running == 0;
            drop(state);
            if stalled.is_some() {
                self.rest_idle_loaders();
            }
            if !(starving && self.make_room(turn)?) {
                self.doorbell.recv().expect("the pass holds the sender");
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
    fn make_room(&self, turn: &mut Option<Turn>) -> Result<bool, BudgetError> {
        let (engine, budget) = (&*self.pass.engine, &self.pass.engine.budget);
        let Some(taken) = turn else {
            let taken = turn.insert(budget.ledger().take_turn());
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
            let error = demand.error(engine, job.index, capacity, bytes - demand.working_bytes());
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
        let (mut result, tolerated) = assembly.finish(engine);
        for error in &tolerated {
            self.tolerated_errors += 1;
            if result.is_ok()
                && engine.options.max_errors.is_some_and(|n| self.tolerated_errors > n)
            {
                let (count, remedy) =
                    (self.tolerated_errors, "Repair the files, or raise max_errors");
                result = Err(Error::TooManyErrors { count, last: error.clone(), remedy });
            }
        }
        self.cannot_go_on = matches!(result, Err(Error::TooManyErrors { .. } | Error::Budget(_)));
        if self.cannot_go_on {
            self.orders = Box::new(std::iter::empty());
        }

        let mut totals = lock(&engine.totals);
        totals.times.add_all(&times);
        totals.requeued += requeues;
        if let Ok(batch) = &result {
            totals.batches += 1;
            totals.samples += batch.indices().len() as u64;
        }
        let first_ever = tolerated.first().filter(|_| totals.errors == 0).cloned();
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

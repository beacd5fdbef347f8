//! What a pool thread does: claim a sample, plan it, get its memory, execute it, report.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
    sync::{Arc, MutexGuard, atomic::Ordering::Relaxed},
    time::Instant,
};

use super::{
    admission::{admit, unequal_fields},
    demand::Demand,
    pass::{Pass, State},
    pending::{Job, Outcome, PendingBatch},
};
use crate::{
    BoxError, Dataset, Needs, Sample, SampleError, Slot, Stage,
    budget::Access,
    error::ErrorInFile,
    extra_memory::ExtraMemory,
    hooks::{FieldRows, Hooks},
    order::BatchContext,
    stats::StageTimes,
    sys::release_freed_heap,
    trouble::{Retries, Trouble},
};

type Execute<'a> = &'a mut dyn FnMut(&mut Sample<'_>, Slot<'_>) -> Result<(), BoxError>;
type WithPlan<'a> = &'a mut dyn FnMut(&mut Sample<'_>, Needs, Execute<'_>) -> Result<(), BoxError>;

/// A [`Dataset`] without its plan's type, so that the engine can hold it as a trait object.
#[allow(missing_docs, clippy::len_without_is_empty)]
pub trait DynDataset: Send + Sync {
    fn len(&self) -> u64;
    fn path(&self, index: u64) -> Option<PathBuf>;
    fn hooks(&self) -> &dyn Hooks;
    /// Plans the sample, then lets `then` execute the plan once.
    fn plan(&self, sample: &mut Sample<'_>, then: WithPlan<'_>) -> Result<(), BoxError>;
}

impl<D: Dataset> DynDataset for D {
    fn len(&self) -> u64 {
        Dataset::len(self)
    }

    fn path(&self, index: u64) -> Option<PathBuf> {
        catch_unwind(AssertUnwindSafe(|| Dataset::path(self, index))).ok().flatten()
    }

    fn hooks(&self) -> &dyn Hooks {
        Dataset::hooks(self)
    }

    fn plan(&self, sample: &mut Sample<'_>, then: WithPlan<'_>) -> Result<(), BoxError> {
        let (plan, needs) = Dataset::plan(self, sample)?;
        let mut plan = Some(plan);
        then(sample, needs, &mut |sample, slot| {
            self.execute(plan.take().expect("a plan is executed once"), sample, slot)
        })
    }
}

/// A job that a worker has taken, and what it needs to know of the job's batch.
pub(super) struct Claim {
    pub job: Job,
    pub batch: u64,
    position: u64,
    context: BatchContext,
    pub capacity: usize,
    exclusive: Option<u64>,
    /// Whether this claim is the one that `State::retrying` stands for.
    pub retrying: bool,
}

/// Loads samples until there is none to start.
pub(super) fn work(pass: &Arc<Pass>) {
    let dataset_len = pass.settings.dataset.len();
    let mut state = pass.state();
    while let Some(mut claim) = claim(pass, &mut state) {
        pass.start_worker(&mut state);
        drop(state);
        pass.read_ahead();
        let (outcome, times) = load_with_retries(pass, &mut claim);
        state = pass.state();
        state.running -= 1;
        state.retrying &= !claim.retrying;
        let mut consumer_should_look = state.running == 0 && !matches!(outcome, Outcome::Loaded);
        // What is abandoned may hold a dataset's own errors, so it is dropped outside the lock.
        let mut abandoned: Option<Box<dyn Any>> = None;
        match state.window.iter().position(|pending| pending.id == claim.batch) {
            Some(at) => {
                consumer_should_look |= matches!(outcome, Outcome::Refused(_));
                let pending = &mut state.window[at];
                pending.times.add_all(&times);
                pending.record(claim.job, outcome, pass.settings.key, dataset_len);
                if pending.is_complete() && pending.needs_another_try() {
                    abandoned = Some(Box::new(state.restart(at)));
                } else if pending.is_complete() && pass.settings.dataset.hooks().combines() {
                    state = combine(pass, state, at);
                    consumer_should_look = true;
                }
                consumer_should_look |=
                    at == 0 && state.window.front().is_some_and(PendingBatch::is_complete);
            }
            None => abandoned = Some(Box::new(outcome)),
        }
        if abandoned.is_some() {
            drop(state);
            drop(abandoned);
            state = pass.state();
            pass.start_worker(&mut state);
        }
        if consumer_should_look {
            pass.wake_consumer();
        }
        // Another pass of this loader needs the thread. The waiting consumer queues us again.
        let others_wait =
            pass.engine.queued_workers.load(Relaxed) > pass.queued_workers.load(Relaxed);
        if others_wait && state.idle_since.is_none() {
            break;
        }
    }
    state.workers -= 1;
    let work_remains = state.next_in_line().is_some();
    drop(state);
    if work_remains {
        pass.wake_consumer();
    }
}

/// Lets the dataset change the complete batch at `at`, outside the lock.
fn combine<'a>(
    pass: &'a Arc<Pass>,
    mut state: MutexGuard<'a, State>,
    at: usize,
) -> MutexGuard<'a, State> {
    let pending = &mut state.window[at];
    let Some((specs, mut rows)) = pending.lend_loaded() else {
        return state;
    };
    let id = pending.id;
    let mut rng = pass.settings.key.stream(pending.order.first_position, u32::MAX);
    state.running += 1;
    pass.start_worker(&mut state);
    drop(state);
    let start = Instant::now();
    let empty = specs.iter().map(|spec| FieldRows {
        dtype: spec.dtype,
        shape: spec.shape.to_vec(),
        rows: Vec::new(),
    });
    let mut stacks: Vec<FieldRows<'_>> = empty.collect();
    for row in &mut rows {
        stacks.iter_mut().zip(row.fields()).for_each(|(stack, field)| stack.rows.push(field));
    }
    pass.settings.dataset.hooks().combine(stacks, &mut rng);
    drop(rows);
    let mut state = pass.state();
    state.running -= 1;
    if let Some(pending) = state.window.iter_mut().find(|pending| pending.id == id) {
        pending.times.add(Stage::Transform, start.elapsed());
        pending.take_back();
    }
    state
}

fn claim(pass: &Pass, state: &mut State) -> Option<Claim> {
    if state.retrying || state.is_suspended {
        return None;
    }
    let at = state.next_in_line().filter(|&at| pass.may_start(state, at))?;
    let pending = &mut state.window[at];
    let job = pending.claim()?;
    let claim = Claim {
        batch: pending.id,
        position: pending.order.first_position + job.row as u64,
        context: pending.order.context(job.row, job.index),
        capacity: pending.order.capacity,
        exclusive: state.exclusive_for(at),
        retrying: job.refused.is_some(),
        job,
    };
    state.retrying = claim.retrying;
    state.running += 1;
    Some(claim)
}

/// Loads a sample, and again for as long as the machine or the network may be to blame for a failure.
fn load_with_retries(pass: &Arc<Pass>, claim: &mut Claim) -> (Outcome, StageTimes) {
    let mut retries = Retries::new(1);
    let demand = claim.job.refused.clone();
    loop {
        let (outcome, times) = load(pass, claim);
        let Outcome::Failed(error) = &outcome else { return (outcome, times) };
        let Some(trouble) = Trouble::of(error.reason()) else { return (outcome, times) };
        if pass.cancelled.load(Relaxed) {
            return (outcome, times);
        }
        if let Err(lasting) = retries.pause_after(trouble) {
            return (Outcome::Fatal(lasting.into_error(&error.name)), times);
        }
        claim.job.refused = demand.clone();
    }
}

/// Runs one attempt. All of its working memory is back in the budget on return.
fn load(pass: &Arc<Pass>, claim: &mut Claim) -> (Outcome, StageTimes) {
    let engine = &*pass.engine;
    let start = Instant::now();
    let access = Access {
        exclusive: claim.exclusive,
        may_exceed_limit: claim.job.may_exceed_limit,
        ..Access::default()
    };
    let ledger = engine.budget.ledger();
    let mut sample = Sample {
        index: claim.job.index,
        batch: claim.context.clone(),
        rng: pass.settings.key.stream(claim.position, claim.job.attempt),
        times: StageTimes::default(),
        cancelled: &pass.cancelled,
        budget: &engine.budget,
        extra: ExtraMemory::new(ledger, access, None),
        lookups: [0; 2],
        has_bad_partner: false,
        was_refused: claim.job.refused.is_some(),
    };
    let mut demand = claim.job.refused.take().map_or_else(Demand::default, |demand| *demand);
    if !sample.extra.cover(demand.extra.max(demand.planning)) {
        return (Outcome::Refused(demand), sample.times);
    }

    let mut outcome = Outcome::Loaded;
    let mut admission = None;
    let mut is_planned = false;
    let mut with_plan = |sample: &mut Sample<'_>, mut needs: Needs, execute: Execute<'_>| {
        let own = unequal_fields(&mut needs, pass.settings.unequal);
        sample.times.fill_to(Stage::Plan, start.elapsed());
        let planning = demand.planning.max(sample.extra.end_planning(demand.extra));
        demand = Demand { needs, extra: demand.extra.max(sample.extra.asked), planning };
        is_planned = true;
        match admit(pass, claim, &mut demand, own.as_ref()) {
            Ok(admitted) => {
                let admitted = admission.insert(admitted);
                let fields = &demand.needs.fields;
                if !admitted.fits {
                    outcome = Outcome::OtherShape(fields.clone());
                }
                admitted.fill(own.as_ref(), fields, |slot| execute(sample, slot))
            }
            Err(not_admitted) => {
                outcome = *not_admitted;
                Ok(())
            }
        }
    };
    let result =
        catch_unwind(AssertUnwindSafe(|| pass.settings.dataset.plan(&mut sample, &mut with_plan)));
    let heap = if admission.is_some() { demand.needs.heap } else { 0 };
    release_freed_heap(heap.saturating_add(sample.extra.held_bytes()));
    drop(admission);

    if sample.extra.refused {
        let known = if is_planned { &mut demand.extra } else { &mut demand.planning };
        *known = sample.extra.peak.max(*known);
        outcome = refusal(pass, claim, demand);
    } else if let Err(cause) = result.unwrap_or_else(|panic| Err(panic_error(&*panic))) {
        let (path, cause) = ErrorInFile::split(cause);
        let mut name = pass.name(sample.index);
        name.path = path.or(name.path);
        claim.job.has_bad_partner = sample.has_bad_partner;
        outcome = Outcome::Failed(SampleError { name, cause: cause.into() });
    }
    sample.times.fill_to(Stage::Other, start.elapsed());
    if matches!(outcome, Outcome::Loaded | Outcome::Failed(_)) {
        engine
            .monitor
            .loaded(sample.index, &sample.times, || pass.settings.dataset.path(sample.index));
    }
    (outcome, sample.times)
}

fn refusal(pass: &Pass, claim: &Claim, demand: Demand) -> Outcome {
    if demand.is_possible(pass, claim.capacity) {
        Outcome::Refused(demand)
    } else {
        Outcome::TooLarge(demand)
    }
}

pub(crate) fn panic_error(panic: &(dyn Any + Send)) -> BoxError {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
    format!("the code that loads it panicked: {}", text.unwrap_or("no message")).into()
}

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
    assembly::{Assembly, Job, Outcome},
    demand::Demand,
    pass::{Pass, State},
};
use crate::{
    BoxError, Dataset, Needs, Sample, SampleError, Slot, Stage,
    budget::Access,
    error::InFile,
    growth::Growth,
    hooks::{Hooks, Stack},
    stats::StageTimes,
    sys::release_freed_heap,
};

type Execute<'a> = &'a mut dyn FnMut(&mut Sample<'_>, Slot<'_>) -> Result<(), BoxError>;
type WithPlan<'a> = &'a mut dyn FnMut(&mut Sample<'_>, Needs, Execute<'_>) -> Result<(), BoxError>;

/// A [`Dataset`] without its plan's type.
#[allow(missing_docs, clippy::len_without_is_empty)]
pub trait Loadable: Send + Sync {
    fn len(&self) -> u64;
    fn path(&self, index: u64) -> Option<PathBuf>;
    fn hooks(&self) -> &dyn Hooks;
    /// Plans the sample, then lets `then` execute the plan once.
    fn plan(&self, sample: &mut Sample<'_>, then: WithPlan<'_>) -> Result<(), BoxError>;
}

impl<D: Dataset> Loadable for D {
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

/// A job in a worker's hands.
pub(super) struct Claim {
    pub job: Job,
    pub batch: u64,
    position: u64,
    pub capacity: usize,
    turn: Option<u64>,
    /// Whether this claim is the one that `State::retrying` stands for.
    pub retrying: bool,
}

/// Loads samples until there is none to start.
pub(super) fn work(pass: &Arc<Pass>) {
    let dataset_len = pass.settings.dataset.len();
    let mut state = pass.state();
    while let Some(mut claim) = claim(pass, &mut state) {
        pass.staff(&mut state);
        drop(state);
        pass.read_ahead();
        let (outcome, times) = load(pass, &mut claim);
        state = pass.state();
        state.running -= 1;
        state.retrying &= !claim.retrying;
        let mut consumer_should_look = state.running == 0 && !matches!(outcome, Outcome::Loaded);
        // What is abandoned may hold a dataset's own errors, so it is dropped outside the lock.
        let mut abandoned: Option<Box<dyn Any>> = None;
        match state.window.iter().position(|assembly| assembly.id == claim.batch) {
            Some(at) => {
                consumer_should_look |= matches!(outcome, Outcome::Refused(_));
                let assembly = &mut state.window[at];
                assembly.times.add_all(&times);
                assembly.record(claim.job, outcome, pass.settings.key, dataset_len);
                if assembly.is_complete() && assembly.needs_another_try() {
                    abandoned = Some(Box::new(state.restart(at)));
                } else if assembly.is_complete() && pass.settings.dataset.hooks().combines() {
                    (state, consumer_should_look) = (combine(pass, state, at), true);
                }
                consumer_should_look |=
                    at == 0 && state.window.front().is_some_and(Assembly::is_complete);
            }
            None => abandoned = Some(Box::new(outcome)),
        }
        if abandoned.is_some() {
            drop(state);
            drop(abandoned);
            state = pass.state();
            pass.staff(&mut state);
        }
        if consumer_should_look {
            pass.ring();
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
        pass.ring();
    }
}

/// Lets the dataset change the complete batch at `at`, outside the lock.
fn combine<'a>(
    pass: &'a Arc<Pass>,
    mut state: MutexGuard<'a, State>,
    at: usize,
) -> MutexGuard<'a, State> {
    let assembly = &mut state.window[at];
    let Some((specs, mut rows)) = assembly.lend_loaded() else {
        return state;
    };
    let (id, mut rng) =
        (assembly.id, pass.settings.key.stream(assembly.order.first_position, u32::MAX));
    state.running += 1;
    pass.staff(&mut state);
    drop(state);
    let start = Instant::now();
    let empty = specs.iter().map(|spec| Stack {
        dtype: spec.dtype,
        shape: spec.shape.to_vec(),
        rows: Vec::new(),
    });
    let mut stacks: Vec<Stack<'_>> = empty.collect();
    for row in &mut rows {
        stacks.iter_mut().zip(row.fields()).for_each(|(stack, field)| stack.rows.push(field));
    }
    pass.settings.dataset.hooks().combine(stacks, &mut rng);
    drop(rows);
    let mut state = pass.state();
    state.running -= 1;
    if let Some(assembly) = state.window.iter_mut().find(|assembly| assembly.id == id) {
        assembly.times.add(Stage::Transform, start.elapsed());
        assembly.take_back();
    }
    state
}

fn claim(pass: &Pass, state: &mut State) -> Option<Claim> {
    if state.retrying || state.resting {
        return None;
    }
    let at = state.next_in_line().filter(|&at| pass.may_start(state, at))?;
    let assembly = &mut state.window[at];
    let job = assembly.claim()?;
    let claim = Claim {
        batch: assembly.id,
        position: assembly.order.first_position + job.row as u64,
        capacity: assembly.order.capacity,
        turn: state.turn.filter(|_| at == 0),
        retrying: job.refused.is_some(),
        job,
    };
    state.retrying = claim.retrying;
    state.running += 1;
    Some(claim)
}

/// Runs one attempt. All of its working memory is back in the budget on return.
fn load(pass: &Arc<Pass>, claim: &mut Claim) -> (Outcome, StageTimes) {
    let (engine, start) = (&*pass.engine, Instant::now());
    let access = Access { turn: claim.turn, overdraft: claim.job.overdraft, ..Access::default() };
    let ledger = engine.budget.ledger();
    let mut sample = Sample {
        index: claim.job.index,
        rng: pass.settings.key.stream(claim.position, claim.job.attempt),
        times: StageTimes::default(),
        cancelled: &pass.cancelled,
        budget: &engine.budget,
        growth: Growth::new(ledger, access, None),
        lookups: [0; 2],
    };
    let mut demand = claim.job.refused.take().map_or_else(Demand::default, |demand| *demand);
    if !sample.growth.cover(demand.growth.max(demand.planning)) {
        return (Outcome::Refused(demand), sample.times);
    }

    let mut outcome = Outcome::Loaded;
    let (mut admission, mut is_planned) = (None, false);
    let mut with_plan = |sample: &mut Sample<'_>, mut needs: Needs, execute: Execute<'_>| {
        let own = unequal_fields(&mut needs, pass.settings.unequal);
        sample.times.fill_to(Stage::Plan, start.elapsed());
        let planning = demand.planning.max(sample.growth.end_planning(demand.growth));
        demand = Demand { needs, growth: demand.growth.max(sample.growth.asked), planning };
        is_planned = true;
        match admit(pass, claim, &mut demand, own.as_ref()) {
            Ok(admitted) => {
                let (admitted, fields) = (admission.insert(admitted), &demand.needs.fields);
                if !admitted.fits {
                    outcome = Outcome::Misfit(fields.clone());
                }
                admitted.fill(own.as_ref(), fields, |slot| execute(sample, slot))
            }
            Err(turned_away) => {
                outcome = *turned_away;
                Ok(())
            }
        }
    };
    let result =
        catch_unwind(AssertUnwindSafe(|| pass.settings.dataset.plan(&mut sample, &mut with_plan)));
    let heap = if admission.is_some() { demand.needs.heap } else { 0 };
    release_freed_heap(heap.saturating_add(sample.growth.held_bytes()));
    drop(admission);

    if sample.growth.refused {
        let known = if is_planned { &mut demand.growth } else { &mut demand.planning };
        *known = sample.growth.peak.max(*known);
        outcome = refusal(pass, claim, demand);
    } else if let Err(cause) = result.unwrap_or_else(|panic| Err(panic_error(&*panic))) {
        let (mut name, (path, cause)) = (pass.name(sample.index), InFile::split(cause));
        name.path = path.or(name.path);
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

fn panic_error(panic: &(dyn Any + Send)) -> BoxError {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
    format!("the code that loads it panicked: {}", text.unwrap_or("no message")).into()
}

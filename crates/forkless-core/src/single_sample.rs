//! Loads one sample on the calling thread, within a budget but outside any loader. Python's
//! `dataset[i]`, `probe` and the memory forecast use it.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::atomic::AtomicBool,
};

use crate::{
    BoxError, Budget, Error, Needs, Rng, Sample,
    budget::{Access, Account, Request},
    engine::panic_error,
    extra_memory::ExtraMemory,
    stats::StageTimes,
    sys::release_freed_heap,
    trouble::{Retries, trouble_in},
};

/// Plans and executes a sample, and advances `rng` past the draws that it made.
///
/// The outer error is the budget's, and the inner one the sample's. As in a loader, a sample that
/// is refused memory gives back all that it holds, and starts again.
pub fn load_one_sample<P, T>(
    budget: &Budget,
    rng: &mut Rng,
    plan: impl FnMut(&mut Sample<'_>) -> Result<(P, Needs), BoxError>,
    execute: impl FnMut(P, &mut Sample<'_>, &mut [u8]) -> Result<T, BoxError>,
) -> Result<Result<T, BoxError>, Error> {
    load(budget, rng, true, plan, execute).expect("it has waited until it had room")
}

/// As [`load_one_sample`], for a caller that must not wait. `None` if it would have to.
pub fn try_load_one_sample<P, T>(
    budget: &Budget,
    rng: &mut Rng,
    plan: impl FnMut(&mut Sample<'_>) -> Result<(P, Needs), BoxError>,
    execute: impl FnMut(P, &mut Sample<'_>, &mut [u8]) -> Result<T, BoxError>,
) -> Option<Result<Result<T, BoxError>, Error>> {
    load(budget, rng, false, plan, execute)
}

fn load<P, T>(
    budget: &Budget,
    rng: &mut Rng,
    may_wait: bool,
    mut plan: impl FnMut(&mut Sample<'_>) -> Result<(P, Needs), BoxError>,
    mut execute: impl FnMut(P, &mut Sample<'_>, &mut [u8]) -> Result<T, BoxError>,
) -> Option<Result<Result<T, BoxError>, Error>> {
    let scratch_request = |len| Request::scratch(Account::SAMPLES, len);
    let cancelled = AtomicBool::new(false);
    // What earlier attempts have shown the sample to need.
    let mut scratch_len = 0;
    let mut heap = 0;
    let mut retries = Retries::new(1);
    loop {
        let mut scratch = None;
        let mut held = None;
        if scratch_len > 0 || heap > 0 {
            let requests = [scratch_request(scratch_len), Request::count(Account::SAMPLES, heap)];
            let mut granted = match budget.wait_for("loading this sample", &requests) {
                Ok(granted) => granted,
                Err(error) => return Some(Err(error)),
            };
            held = Some(granted.remove(1).into_reservation());
            scratch = granted.pop();
        }
        let extra = ExtraMemory::new(budget.ledger(), Access::default(), held);
        let mut sample = Sample {
            index: 0,
            batch: Default::default(),
            rng: rng.clone(),
            times: StageTimes::default(),
            cancelled: &cancelled,
            budget,
            extra,
            lookups: [0; 2],
            has_bad_partner: false,
            was_refused: heap > 0,
        };

        let attempt = || {
            let (planned, needs) = plan(&mut sample)?;
            scratch_len = scratch_len.max(needs.scratch);
            if scratch.as_ref().is_none_or(|buffer| buffer.len() < needs.scratch) {
                let granted =
                    budget.ledger().acquire(&[scratch_request(scratch_len)], Access::default());
                scratch = granted.ok().and_then(|mut granted| granted.pop());
                sample.extra.refused |= scratch.is_none();
            }
            sample.reserve(needs.heap)?;
            execute(planned, &mut sample, scratch.as_mut().expect("it was not refused"))
        };
        let result = catch_unwind(AssertUnwindSafe(attempt))
            .unwrap_or_else(|panic| Err(panic_error(&*panic)));
        release_freed_heap(sample.extra.held_bytes());
        if !may_wait && (sample.extra.refused || result.is_err()) {
            return None;
        }
        if !sample.extra.refused {
            if trouble_in(&result).is_some_and(|trouble| retries.pause_after(trouble).is_ok()) {
                continue;
            }
            *rng = sample.rng;
            return Some(Ok(result));
        }
        // At least one byte, so that even a sample that needs nothing waits before it tries again.
        heap = heap.max(sample.extra.peak).max(1);
    }
}

//! Loading one sample on the calling thread, outside any loader, within a budget.

use std::sync::atomic::AtomicBool;

use crate::{
    BoxError, Budget, Error, Needs, Rng, Sample,
    budget::{Access, Account, Want},
    growth::Growth,
    stats::StageTimes,
    sys::release_freed_heap,
};

/// Runs a sample's two steps, and leaves `rng` where they have left it. The outer error is the
/// budget's. As in a loader, a sample that is refused gives everything back and starts again.
pub fn load_alone<P, T>(
    budget: &Budget,
    rng: &mut Rng,
    mut plan: impl FnMut(&mut Sample<'_>) -> Result<(P, Needs), BoxError>,
    mut execute: impl FnMut(P, &mut Sample<'_>, &mut [u8]) -> Result<T, BoxError>,
) -> Result<Result<T, BoxError>, Error> {
    let scratch_want = |len| Want::scratch(Account::SAMPLES, len);
    let (mut scratch_len, mut heap, cancelled) = (0, 0, AtomicBool::new(false));
    loop {
        let (mut scratch, mut held) = (None, None);
        if scratch_len > 0 || heap > 0 {
            let wants = [scratch_want(scratch_len), Want::count(Account::SAMPLES, heap)];
            let mut granted = budget.wait_for("loading this sample", &wants)?;
            (held, scratch) = (Some(granted.remove(1).into_reservation()), granted.pop());
        }
        let growth = Growth::new(budget.ledger(), Access::default(), held);
        let (rng_before, times) = (rng.clone(), StageTimes::default());
        let mut sample = Sample {
            index: 0,
            rng: rng_before,
            times,
            cancelled: &cancelled,
            budget,
            growth,
            lookups: [0; 2],
        };

        let result = plan(&mut sample).and_then(|(planned, needs)| {
            scratch_len = scratch_len.max(needs.scratch);
            if scratch.as_ref().is_none_or(|buffer| buffer.len() < needs.scratch) {
                let granted =
                    budget.ledger().acquire(&[scratch_want(scratch_len)], Access::default());
                scratch = granted.ok().and_then(|mut granted| granted.pop());
                sample.growth.refused |= scratch.is_none();
            }
            sample.reserve(needs.heap)?;
            execute(planned, &mut sample, scratch.as_mut().expect("it was not refused"))
        });
        release_freed_heap(sample.growth.held_bytes());
        if !sample.growth.refused {
            *rng = sample.rng;
            return Ok(result);
        }
        // A byte more, so that even a sample that needs nothing waits its turn.
        heap = heap.max(sample.growth.peak).max(1);
    }
}

//! A saved state, and the batches that ranks would make of its position.

#![no_main]

use forkless_core::{LoaderOptions, LoaderState, python_api::EpochKey};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(state) = serde_json::from_slice::<LoaderState>(bytes) else { return };
    let own = serde_json::from_str(include_str!("../seeds/state/v1.json")).unwrap();
    let _ = state.check(&own);
    let mut options = LoaderOptions::default();
    (options.batch_size, options.rank, options.world_size) = (4, 2, 3);
    let (schedule, order) = (
        options.schedule(20, state.position),
        EpochKey::new(0, state.epoch).order(20, true, None, None),
    );
    for step in 0..schedule.steps() {
        assert!(order.batch(&schedule, step).indices.iter().all(|&index| index < 20));
    }
});

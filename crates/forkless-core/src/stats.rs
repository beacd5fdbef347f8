//! Where a loader's time and memory go, as `DataLoader::stats` reports it.

use std::{fmt, time::Duration};

use crate::{Limit, SlowSample};

/// A part of loading a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Reading the file's header and making the random choices.
    Plan,
    /// Waiting for the file and its bytes.
    Read,
    /// Decoding.
    Decode,
    /// Resizing, converting and writing into the batch.
    Transform,
    /// What the dataset did not assign to a stage.
    Other,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

const STAGES: [Stage; 5] =
    [Stage::Plan, Stage::Read, Stage::Decode, Stage::Transform, Stage::Other];

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StageTimes([Duration; STAGES.len()]);

impl StageTimes {
    pub fn add(&mut self, stage: Stage, time: Duration) {
        self.0[stage as usize] += time;
    }

    pub fn add_all(&mut self, other: &Self) {
        STAGES.into_iter().for_each(|stage| self.add(stage, other.0[stage as usize]));
    }

    pub fn total(&self) -> Duration {
        self.0.iter().sum()
    }

    /// Gives `stage` whatever part of `total` no stage has yet.
    pub fn fill_to(&mut self, stage: Stage, total: Duration) {
        self.add(stage, total.saturating_sub(self.total()));
    }

    pub fn seconds(&self) -> Vec<(Stage, f64)> {
        STAGES.into_iter().zip(self.0.map(|time| time.as_secs_f64())).collect()
    }
}

/// A loader's totals since it was built, and the state of its budget, which others may share.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Stats {
    /// Samples delivered.
    pub samples: u64,
    /// Batches delivered.
    pub batches: u64,
    /// Samples that were skipped or replaced.
    pub errors: u64,
    /// Files that the cache had, among the samples that have been loaded.
    pub cache_hits: u64,
    /// Files that it did not have.
    pub cache_misses: u64,
    /// Times that a sample of a delivered batch had to start again for lack of memory.
    pub requeued: u64,
    /// Seconds that the consumer has waited for batches.
    pub wait_seconds: f64,
    /// Seconds that the consumer has spent between the batches of a pass.
    pub consumer_seconds: f64,
    /// What limits the rate, once a pass has delivered two batches.
    pub limit: Option<Limit>,
    /// The ten samples that took longest, the slowest first.
    pub slowest: Vec<SlowSample>,
    /// Seconds spent on delivered batches in each stage, summed over threads.
    pub stage_seconds: Vec<(Stage, f64)>,
    /// The number of loading threads.
    pub threads: usize,
    /// The budget's limit.
    pub budget_bytes: u64,
    /// The bytes charged to the budget now.
    pub used_bytes: u64,
    /// The most that has been charged at once.
    pub peak_bytes: u64,
    /// `used_bytes` by owner.
    pub bytes_by_owner: Vec<(&'static str, u64)>,
}

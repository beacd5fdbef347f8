//! Names the bottleneck of a training loop, for the loader's stats.

use std::fmt;

use super::ConsumerTimes;
use crate::{Stage, Stats, machine};

/// What limits the rate of batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// The loop itself: it waits for less than a tenth of its time.
    Consumer,
    /// Waiting for files.
    Storage,
    /// Decoding and transforming, on the threads that there are.
    Decode,
    /// Python code in the dataset, its transforms or its sampler.
    Gil,
    /// Threads stand idle for lack of memory.
    Budget,
}

impl Limit {
    /// What it means, and what to change.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Consumer => {
                "the consumer. Batches are ready when they are asked for, so a faster loader would gain nothing"
            }
            Self::Storage => {
                "storage. Loading mostly waits for files. Give a cache, pack them in shards, or copy them to a local disk"
            }
            Self::Decode => {
                "decode. The threads are busy. Give more cores and threads, a cache of pixels, or smaller files; for large JPEGs, try reduced_decode"
            }
            Self::Gil => {
                "Python code. Look at the dataset, its transforms and its sampler; use native steps, or crop and resize first"
            }
            Self::Budget => {
                "the budget. Threads stand idle for lack of memory. Raise memory_budget, or lower batch_size"
            }
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The work that Python code has done for a loader.
#[derive(Clone, Copy, Debug, Default)]
pub struct PythonWork {
    /// How many threads run it. With none, the consumer's thread does it.
    pub threads: usize,
    /// Summed over threads, without their waits for the engine.
    pub seconds: f64,
    /// The part of `seconds` in which the threads were on a core.
    pub cpu_seconds: f64,
    /// The part of `seconds` that was in forkless's own calls.
    pub native_seconds: f64,
    /// Whether Python chooses each batch's samples.
    pub samples: bool,
    /// Whether they read the files too.
    pub reads: bool,
    /// How often the budget had no room for their next batch.
    pub refusals: u64,
}

pub(super) fn find(
    consumer_times: ConsumerTimes,
    stats: &Stats,
    python: &PythonWork,
) -> Option<Limit> {
    let [starting, waiting, working] =
        [consumer_times.starting, consumer_times.waiting, consumer_times.working]
            .map(|time| time.as_secs_f64());
    if working == 0.0 {
        return None;
    }
    if waiting < 0.1 * (waiting + working) {
        return Some(Limit::Consumer);
    }
    let elapsed = starting + waiting + working;
    let cores = machine::cores();
    let native: f64 = stats.stage_seconds.iter().map(|stage| stage.1).sum();
    let reading: f64 = stats
        .stage_seconds
        .iter()
        .filter(|stage| stage.0 == Stage::Read)
        .map(|stage| stage.1)
        .sum();
    // Each side's share of the time that its threads could have worked.
    let native_use = native / elapsed / stats.threads.clamp(1, cores) as f64;
    let python_use = python.seconds / elapsed / python.threads.clamp(1, cores) as f64;
    let is_refused = 2 * (stats.requeued + python.refusals) >= consumer_times.batches;
    Some(if is_refused && native_use + python_use < 0.75 {
        Limit::Budget
    } else if python.samples && python.seconds == 0.0 && stats.wait_seconds < waiting / 2.0 {
        Limit::Gil
    } else if python_use < native_use.min(0.5) {
        if reading > native / 2.0 { Limit::Storage } else { Limit::Decode }
    } else if python.reads && python.cpu_seconds < 0.4 * python.seconds.min(elapsed) {
        Limit::Storage
    } else if python.native_seconds > python.seconds / 2.0
        || (python.reads && python.cpu_seconds > 1.4 * elapsed)
    {
        Limit::Decode
    } else {
        Limit::Gil
    })
}

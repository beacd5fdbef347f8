//! A loader's settings, which the Rust builder, config files and Python all fill in.

use serde::{Deserialize, Serialize};

use crate::{Error, order::Schedule};

/// More threads than any machine has cores: a larger figure is a mistake.
const MAX_THREADS: usize = 4096;
const MAX_PREFETCH_BATCHES: usize = 4096;

/// What happens to a sample that cannot be loaded. A sample too large for the budget is always an
/// error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnError {
    /// Its batch is an error. Iteration can go on with the next batch.
    #[default]
    Raise,
    /// Its batch is one sample shorter. An empty one is left out, or refilled if ranks must keep step.
    Skip,
    /// Another sample, drawn from the seed, epoch and position, takes its place.
    Replace,
}

/// What a batch makes of samples whose shapes differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Unequal {
    /// The batch is an error.
    #[default]
    Raise,
    /// Each is padded at the end of every axis, to the batch's largest.
    Pad,
    /// They lie end to end; see [`Field::is_list`](crate::Field::is_list).
    List,
}

/// Each setting is described at the method of [`DataLoaderBuilder`](crate::DataLoaderBuilder) that
/// has its name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct LoaderOptions {
    pub batch_size: usize,
    pub shuffle: bool,
    pub drop_last: bool,
    pub seed: u64,
    pub threads: usize,
    pub prefetch_batches: usize,
    pub held_batches: u64,
    pub on_error: OnError,
    pub max_errors: Option<u64>,
    pub unequal: Unequal,
    pub buckets: Vec<[usize; 2]>,
    pub rank: u64,
    pub world_size: u64,
    pub exact: bool,
    pub watch_memory: bool,
}

impl Default for LoaderOptions {
    fn default() -> Self {
        Self {
            batch_size: 1,
            shuffle: false,
            drop_last: false,
            seed: 0,
            threads: 0,
            prefetch_batches: 2,
            held_batches: 0,
            on_error: OnError::Raise,
            max_errors: None,
            unequal: Unequal::Raise,
            buckets: Vec::new(),
            rank: 0,
            world_size: 1,
            exact: false,
            watch_memory: true,
        }
    }
}

impl LoaderOptions {
    /// Says which setting is out of range.
    pub fn validate(&self) -> Result<(), Error> {
        let check = |name: &str, value: usize, least: usize, most: usize| {
            if (least..=most).contains(&value) {
                return Ok(());
            }
            Err(Error::InvalidArgument(format!(
                "{name} is {value}, but must be from {least} to {most}"
            )))
        };
        check("batch_size", self.batch_size, 1, u32::MAX as usize)?;
        check("threads", self.threads, 0, MAX_THREADS)?;
        check("prefetch_batches", self.prefetch_batches, 1, MAX_PREFETCH_BATCHES)?;
        check("held_batches", self.held_batches as usize, 0, 64)?;
        check("world_size", self.world_size as usize, 1, 1 << 24)?;
        check("rank", self.rank as usize, 0, self.world_size.saturating_sub(1) as usize)
    }

    /// This rank's part of an epoch of `len` samples, from `start` on.
    #[doc(hidden)]
    pub fn schedule(&self, len: u64, start: u64) -> Schedule {
        let &Self { batch_size, drop_last, rank, world_size, exact, .. } = self;
        Schedule { len, start, batch_size: batch_size as u64, drop_last, rank, world_size, exact }
    }
}

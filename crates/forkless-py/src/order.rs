//! The engine's order and random streams, so that Python's samples get the same ones.

use forkless::{LoaderState, Rng, python_api::OpenColumn};
use forkless_core::{
    LoaderOptions,
    python_api::{self, EpochKey, ShardOrder},
};
use pyo3::prelude::*;

use crate::{
    errors::{convert, parse},
    sources::Columns,
};

#[pyclass(frozen, module = "forkless._native")]
pub struct Epoch(pub EpochKey);

#[pymethods]
impl Epoch {
    #[new]
    fn new(seed: u64, epoch: u64, rank: u64) -> Self {
        Self(EpochKey::new(seed, epoch).for_rank(rank))
    }

    /// With the `columns` of shards, it is shuffled by those: in the `resumed` order, if a loaded
    /// state has named one for this epoch.
    #[pyo3(signature = (length, shuffle, columns, resumed = None))]
    fn order(
        &self,
        length: u64,
        shuffle: bool,
        columns: Option<&Columns>,
        resumed: Option<&str>,
    ) -> Order {
        let shards =
            columns.and_then(|columns| columns.0.iter().find_map(OpenColumn::shard_layout));
        Order(self.0.order(length, shuffle, shards, resumed.and_then(ShardOrder::named)))
    }

    fn stream(&self, position: u64, attempt: u32) -> Stream {
        Stream(self.0.stream(position, attempt))
    }

    fn replacement(&self, position: u64, attempt: u32, length: u64) -> u64 {
        self.0.replacement(position, attempt, length)
    }
}

#[pyclass(frozen, module = "forkless._native")]
pub struct Order(python_api::Order);

#[pymethods]
impl Order {
    fn indices(&self, start: u64, end: u64) -> Vec<u64> {
        (start..end).map(|position| self.0.index_at(position)).collect()
    }
}

#[pyclass(frozen, module = "forkless._native")]
pub struct Schedule(python_api::Schedule);

#[pymethods]
impl Schedule {
    /// `options` is the `[loader]` table of a config, as JSON.
    #[new]
    fn new(options: &str, length: u64, start: u64) -> PyResult<Self> {
        let options: LoaderOptions = parse(options)?;
        options.validate().map_err(convert)?;
        Ok(Self(options.schedule(length, start)))
    }

    fn steps(&self) -> u64 {
        self.0.steps()
    }

    /// This rank's first position and its end, and the first that no rank has had by then.
    fn step(&self, step: u64) -> (u64, u64, u64) {
        let positions = self.0.positions(step);
        (positions.start, positions.end, self.0.reached(step + 1))
    }
}

/// Raises `ValueError` unless a loader whose state is `own` can go on from `saved`. Both are JSON.
#[pyfunction]
pub fn check_state(saved: &str, own: &str) -> PyResult<()> {
    parse::<LoaderState>(saved)?.check(&parse(own)?).map_err(convert)
}

#[pyclass(module = "forkless._native")]
pub struct Stream(pub Rng);

#[pymethods]
impl Stream {
    #[new]
    fn new(seed: u64) -> Self {
        Self(Rng::new(seed))
    }

    fn draw(&mut self) -> u64 {
        self.0.next_u64()
    }
}

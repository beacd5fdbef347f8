//! The engine's order and random streams, so that Python's samples get the same ones.

use forkless::Rng;
use forkless_core::bridge::{EpochKey, Permutation};
use pyo3::prelude::*;

#[pyclass(frozen, module = "forkless._native")]
pub struct Epoch(pub EpochKey);

#[pymethods]
impl Epoch {
    #[new]
    fn new(seed: u64, epoch: u64, rank: u64) -> Self {
        Self(EpochKey::new(seed, epoch).for_rank(rank))
    }

    fn shuffle(&self, length: u64) -> Shuffle {
        Shuffle { permutation: self.0.shuffle(length), positions: 0..length }
    }

    fn stream(&self, position: u64, attempt: u32) -> Stream {
        Stream(self.0.stream(position, attempt))
    }

    fn replacement(&self, position: u64, attempt: u32, length: u64) -> u64 {
        self.0.replacement(position, attempt, length)
    }
}

#[pyclass(module = "forkless._native")]
pub struct Shuffle {
    permutation: Permutation,
    positions: std::ops::Range<u64>,
}

#[pymethods]
impl Shuffle {
    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&mut self) -> Option<u64> {
        self.positions.next().map(|position| self.permutation.index_at(position))
    }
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

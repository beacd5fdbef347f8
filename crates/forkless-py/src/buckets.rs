//! The engine's sorting of samples into buckets, which Python passes its samplers' indices through.

use forkless::Dataset as _;
use forkless_core::python_api;
use pyo3::{exceptions::PyIndexError, prelude::*};

use crate::{budget::Budget, datasets::Samples, errors::convert, interruptible};

#[pyclass(frozen, module = "forkless._native")]
pub struct Buckets {
    buckets: python_api::Buckets,
    len: u64,
}

#[pymethods]
impl Buckets {
    /// Reads the size of every sample, unless those have been saved.
    #[new]
    fn new(
        py: Python<'_>,
        shapes: Vec<[usize; 2]>,
        samples: &Samples,
        budget: &Budget,
    ) -> PyResult<Self> {
        let (samples, budget) = (samples.0.clone(), budget.0.get()?.clone());
        let len = samples.len();
        let read = move || python_api::Buckets::new(&shapes, samples.hooks(), &budget);
        Ok(Self { buckets: interruptible::run(py, read)?.map_err(convert)?, len })
    }

    #[staticmethod]
    fn check(shapes: Vec<[usize; 2]>) -> PyResult<()> {
        python_api::Buckets::check(&shapes).map_err(convert)
    }

    fn shape_of(&self, index: u64) -> Option<(usize, usize)> {
        self.buckets.shape_of(index).map(Into::into)
    }

    /// How many batches any so many `samples` are made into, or with None, all of them once.
    fn batch_count(&self, samples: Option<u64>, batch_size: u64, drop_last: bool) -> u64 {
        match samples {
            Some(samples) => self.buckets.batches_of_any(samples, batch_size, drop_last),
            None => self.buckets.batches_of(0..self.len, batch_size, drop_last),
        }
    }
}

#[pyclass(module = "forkless._native")]
pub struct Grouping(Py<Buckets>, python_api::Grouping);

#[pymethods]
impl Grouping {
    #[new]
    fn new(buckets: Py<Buckets>, batch_size: usize, drop_last: bool, batches: u64) -> Self {
        let grouping =
            python_api::Grouping::new(&buckets.get().buckets, batch_size, drop_last, batches);
        Self(buckets, grouping)
    }

    fn push(&mut self, index: i64) -> PyResult<Option<Vec<u64>>> {
        let Buckets { buckets, len } = self.0.get();
        let place = if index < 0 { len.checked_add_signed(index) } else { Some(index as u64) };
        let place = place.filter(|place| place < len);
        let place = place.ok_or_else(|| {
            PyIndexError::new_err(format!("the sampler gave {index} for {len} samples"))
        })?;
        Ok(self.1.push(buckets, place))
    }

    fn finish(&mut self) -> Vec<Vec<u64>> {
        self.1.finish()
    }
}

//! The native engine of a Python loader, and its passes. Python chooses each batch's samples.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use forkless::{Batch, Dataset};
use forkless_core::{
    LoaderOptions,
    python_api::{self, BatchOrder, Consumer, PassSettings, WaitOutcome},
};
use pyo3::{exceptions::PyIndexError, prelude::*};

use crate::{
    array::Array,
    budget::Budget,
    cuda::{Fences, Pinning},
    datasets::Samples,
    errors::{self, convert},
    monitor::Monitor,
    order::Epoch,
    process::ProcessLocal,
    reader::{self, reader},
};

#[pyclass(frozen, module = "forkless._native")]
pub struct Engine(pub ProcessLocal<Arc<python_api::Engine>>);

#[pymethods]
impl Engine {
    #[new]
    fn new(budget: &Budget, threads: usize, monitor: &Monitor) -> PyResult<Self> {
        Ok(Self(ProcessLocal::new(
            python_api::Engine::new(budget.0.get()?.clone(), threads, monitor.0.get()?.clone())
                .map_err(convert)?,
        )))
    }

    /// `options` is the `[loader]` table of a config, as JSON. With a budget in `copied`,
    /// batches are copied for Python code to keep, and do not count as held.
    fn start(
        &self,
        samples: &Samples,
        epoch: &Epoch,
        options: &str,
        copied: Option<&Budget>,
        pinning: Option<&Pinning>,
        own_reader: Option<&reader::Reader>,
    ) -> PyResult<Pass> {
        let options: LoaderOptions = errors::parse(options)?;
        options.validate().map_err(convert)?;
        let settings = PassSettings {
            key: epoch.0,
            short_lived: copied.is_some(),
            ..PassSettings::new(
                Arc::new(samples.0.clone().read_by(&reader(own_reader)?)),
                &options,
                0,
            )
        };
        let consumer = Mutex::new(Some(Consumer::start(self.0.get()?.clone(), settings)));
        let copied = copied.map(|budget| budget.0.get().cloned()).transpose()?;
        let fences = pinning.map(|pinning| pinning.0.clone());
        Ok(Pass { consumer: ProcessLocal::new(consumer), len: samples.0.len(), copied, fences })
    }

    fn errors(&self) -> PyResult<Vec<PyErr>> {
        let errors = self.0.get()?.errors();
        Ok(errors
            .iter()
            .map(|error| errors::sample(error, error.path(), Some(error.index()), error.reason()))
            .collect())
    }
}

#[pyclass(frozen, module = "forkless._native")]
pub struct Pass {
    consumer: ProcessLocal<Mutex<Option<Consumer>>>,
    len: u64,
    copied: Option<forkless::Budget>,
    fences: Option<Arc<Fences>>,
}

#[pymethods]
impl Pass {
    fn wants_more(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.lock(py)?.as_ref().is_some_and(Consumer::wants_more))
    }

    fn is_ready(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.lock(py)?.as_ref().is_some_and(Consumer::is_ready))
    }

    fn order(
        &self,
        py: Python<'_>,
        first_position: u64,
        indices: Vec<u64>,
        capacity: usize,
        candidates: Vec<u64>,
        bucket: Option<[usize; 2]>,
    ) -> PyResult<()> {
        if indices.is_empty() || indices.iter().chain(&candidates).any(|&index| index >= self.len) {
            return Err(PyIndexError::new_err("dataset index out of range"));
        }
        let capacity = capacity.max(indices.len());
        let candidates = (!candidates.is_empty()).then(|| candidates.into());
        let order = BatchOrder { first_position, indices, capacity, candidates, bucket };
        if let Some(consumer) = &*self.lock(py)? {
            consumer.order(order);
        }
        Ok(())
    }

    /// The next batch's fields, or None if `seconds` pass first. A batch whose samples were all
    /// skipped has no fields. A `BudgetError` with
    /// `_can_retry` set leaves the batch next; any other error uses it up.
    fn wait(&self, py: Python<'_>, seconds: f64) -> PyResult<Option<Vec<Array>>> {
        let mut guard = self.lock(py)?;
        let consumer =
            guard.as_mut().ok_or_else(|| errors::general("the loader has been closed"))?;
        let waited = py.detach(|| self.wait_for(consumer, Duration::from_secs_f64(seconds)));
        if consumer.cannot_go_on() {
            *guard = None;
        }
        match waited.map_err(errors::general)? {
            Ok(fields) => Ok(fields),
            Err(WaitOutcome::Batch(Err(error))) => Err(convert(error)),
            Err(WaitOutcome::NoRoom(error)) => {
                let error = convert(error);
                error.value(py).setattr("_can_retry", true)?;
                Err(error)
            }
            Err(_) => Err(errors::general("no batch has been ordered")),
        }
    }

    /// Whether an error or `close` has ended the pass.
    fn is_over(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.lock(py)?.is_none())
    }

    fn stop_waiting(&self, py: Python<'_>) -> PyResult<()> {
        if let Some(consumer) = &mut *self.lock(py)? {
            consumer.stop_waiting();
        }
        Ok(())
    }

    fn close(&self, py: Python<'_>) {
        drop(self.lock(py).map(|mut consumer| consumer.take()));
    }
}

impl Pass {
    fn lock(&self, py: Python<'_>) -> PyResult<MutexGuard<'_, Option<Consumer>>> {
        use pyo3::sync::MutexExt;
        Ok(self.consumer.get()?.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner))
    }

    /// The outer error is the GPU driver's.
    fn wait_for(
        &self,
        consumer: &mut Consumer,
        patience: Duration,
    ) -> Result<Result<Option<Vec<Array>>, WaitOutcome>, String> {
        let pending = Fences::of_process();
        if let Some(fences) = &pending {
            fences.reclaim(false)?;
        }
        loop {
            match consumer.wait(Some(patience)) {
                WaitOutcome::NotYet => return Ok(Ok(None)),
                WaitOutcome::Skipped => return Ok(Ok(Some(Vec::new()))),
                WaitOutcome::Batch(Ok(batch)) => {
                    return self.arrays(batch).map(|arrays| Ok(Some(arrays)));
                }
                // If copies to the GPU still hold buffers, wait for those and try again.
                WaitOutcome::NoRoom(_)
                    if pending.as_ref().map_or(Ok(false), |fences| fences.reclaim(true))? => {}
                other => return Ok(Err(other)),
            }
        }
    }

    fn arrays(&self, batch: Batch) -> Result<Vec<Array>, String> {
        if let Some(budget) = &self.copied {
            return Ok(batch.fields().iter().map(|field| Array::copy_of(field, budget)).collect());
        }
        let array = |mut field: forkless::Field| match (&self.fences, field.buffer_mut()) {
            (Some(fences), Some(buffer)) => {
                fences.pin(buffer).map(|()| Array::of_field(field, Some(fences.clone())))
            }
            _ => Ok(Array::of_field(field, None)),
        };
        batch.into_fields().into_iter().map(array).collect()
    }
}

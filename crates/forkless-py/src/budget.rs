//! The native side of Python's `Budget`, and reservations for memory that Python allocates.

use forkless::ByteSize;
use pyo3::prelude::*;

use crate::{errors::convert, process::ProcessLocal, warnings};

const PYTHON_BATCHES: &str = "batches made by Python code";
const PYTHON_WORKERS: &str = "Python workers";

#[pyclass(frozen, module = "forkless._native")]
pub struct Budget(pub ProcessLocal<forkless::Budget>);

#[pymethods]
impl Budget {
    /// A `limit` of None makes a default budget, and `soft` one that behaves like it.
    #[new]
    fn new(limit: Option<u64>, soft: bool) -> Self {
        warnings::collect();
        Self(ProcessLocal::new(match limit {
            Some(bytes) if !soft => forkless::Budget::new(bytes),
            _ => {
                forkless::Budget::soft(limit.unwrap_or_else(forkless_core::machine::default_budget))
            }
        }))
    }

    /// The limit, the bytes used and their peak.
    fn usage(&self) -> PyResult<(u64, u64, u64)> {
        self.0.get().map(|budget| (budget.limit_bytes(), budget.used_bytes(), budget.peak_bytes()))
    }

    fn use_pool(&self) -> PyResult<PoolUser> {
        Ok(PoolUser { _user: ProcessLocal::new(self.0.get()?.use_pool()) })
    }

    fn reserve_index(&self, py: Python<'_>, bytes: u64) -> PyResult<Reservation> {
        self.reserve(py, "the index", bytes)
    }

    /// What native code has been charged, which is all but Python's workers and their batches.
    fn native_bytes(&self) -> PyResult<u64> {
        let owners = self.0.get()?.stats().bytes_by_owner;
        let is_native = |name: &str| name != PYTHON_BATCHES && name != PYTHON_WORKERS;
        Ok(owners.iter().filter(|(name, _)| is_native(name)).map(|(_, bytes)| bytes).sum())
    }

    /// For a worker that a pass cannot do without. Native read-ahead is evicted for it.
    fn reserve_workers(&self, py: Python<'_>, bytes: u64) -> PyResult<Reservation> {
        self.reserve(py, PYTHON_WORKERS, bytes)
    }

    fn try_reserve_workers(&self, bytes: u64, keep_free: u64) -> PyResult<Option<Reservation>> {
        let granted = self.0.get()?.try_reserve(PYTHON_WORKERS, bytes, keep_free);
        Ok(granted.map(|reservation| Reservation { _held: ProcessLocal::new(reservation) }))
    }

    /// For read-ahead. It cannot be evicted, so it leaves `keep_free` bytes to what can.
    fn try_reserve_batch(&self, bytes: u64, keep_free: u64) -> PyResult<Option<Reservation>> {
        let granted = self.0.get()?.try_reserve(PYTHON_BATCHES, bytes, keep_free);
        Ok(granted.map(|reservation| Reservation { _held: ProcessLocal::new(reservation) }))
    }
}

impl Budget {
    fn reserve(&self, py: Python<'_>, name: &'static str, bytes: u64) -> PyResult<Reservation> {
        let budget = self.0.get()?;
        let reservation = py.detach(|| budget.reserve(name, bytes)).map_err(convert)?;
        Ok(Reservation { _held: ProcessLocal::new(reservation) })
    }
}

#[pyclass(frozen, module = "forkless._native")]
pub struct PoolUser {
    _user: ProcessLocal<forkless_core::python_api::PoolUser>,
}

#[pyclass(frozen, weakref, module = "forkless._native")]
pub struct Reservation {
    _held: ProcessLocal<forkless::Reservation>,
}

#[pyfunction]
pub fn parse_size(text: &str) -> PyResult<u64> {
    text.parse::<ByteSize>().map(|size| size.0).map_err(convert)
}

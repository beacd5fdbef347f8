//! How a loader reads its files: its helper processes, its cache, and reading ahead.

use std::{
    ffi::OsString,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use forkless::python_api::{self, Storage};
use forkless_core::dataset_api::CacheStore;
use pyo3::prelude::*;

use crate::{
    budget::Budget,
    errors::{convert, parse},
    process::ProcessLocal,
};

#[pyclass(frozen, module = "forkless._native")]
pub struct Helpers(ProcessLocal<Arc<python_api::Helpers>>);

#[pymethods]
impl Helpers {
    /// `command` starts a program that calls `serve`.
    #[new]
    fn new(
        py: Python<'_>,
        command: Vec<OsString>,
        budget: &Budget,
        timeout: f64,
    ) -> PyResult<Self> {
        python_api::set_helper_command(command);
        let budget = budget.0.get()?;
        let helpers = py.detach(|| python_api::Helpers::start(budget, timeout, false));
        Ok(Self(ProcessLocal::new(helpers.map_err(convert)?)))
    }

    /// The default ones, or None if the budget has no room for them. Nothing starts yet.
    #[staticmethod]
    fn for_videos(
        command: Vec<OsString>,
        budget: &Budget,
        timeout: f64,
        threads: usize,
    ) -> PyResult<Option<Self>> {
        python_api::set_helper_command(command);
        let helpers = python_api::Helpers::for_videos(budget.0.get()?, timeout, threads);
        Ok(helpers.map_err(convert)?.map(|helpers| Self(ProcessLocal::new(helpers))))
    }
}

#[pyclass(frozen, weakref, module = "forkless._native")]
pub struct Cache(ProcessLocal<Arc<CacheStore>>);

#[pymethods]
impl Cache {
    /// `options` is the `cache` of a config, as JSON. Ranks share it if `data` is the same too.
    #[new]
    fn new(py: Python<'_>, options: &str, budget: &Budget, data: u64) -> PyResult<Self> {
        let cache = parse(options)?;
        let budget = budget.0.get()?;
        Ok(Self(ProcessLocal::new(
            py.detach(|| CacheStore::open(cache, budget, data)).map_err(convert)?.into(),
        )))
    }

    /// The hits and the misses.
    fn counts(&self) -> PyResult<(u64, u64)> {
        Ok(self.0.get()?.counts().into())
    }
}

#[pyclass(frozen, module = "forkless._native")]
pub struct Reader {
    inner: ProcessLocal<python_api::Reader>,
    native_nanoseconds: AtomicU64,
}

impl Reader {
    /// Adds to the time that Python code has spent in native calls.
    pub fn add_time(&self, time: Duration) {
        self.native_nanoseconds.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    pub fn seconds(&self) -> f64 {
        self.native_nanoseconds.load(Relaxed) as f64 / 1e9
    }
}

#[pymethods]
impl Reader {
    /// The time of native calls since this was last asked.
    fn take_seconds(&self) -> f64 {
        self.native_nanoseconds.swap(0, Relaxed) as f64 / 1e9
    }

    #[new]
    fn new(budget: &Budget, helpers: Option<&Helpers>, cache: Option<&Cache>) -> PyResult<Self> {
        let helpers = helpers.map(|helpers| helpers.0.get().cloned()).transpose()?;
        let storage =
            Storage::new(budget.0.get()?, cache.map(|cache| cache.0.get().cloned()).transpose()?);
        let inner = ProcessLocal::new(python_api::Reader { helpers, storage });
        Ok(Self { inner, native_nanoseconds: AtomicU64::new(0) })
    }

    /// From now on, `command` decodes the kinds of image that the native decoders refuse.
    #[staticmethod]
    fn use_pillow(command: Vec<OsString>) {
        python_api::set_pillow_command(command);
    }
}

pub fn reader(reader: Option<&Reader>) -> PyResult<python_api::Reader> {
    reader.map_or_else(|| Ok(python_api::Reader::default()), |reader| reader.inner.get().cloned())
}

#[pyfunction]
pub fn serve(py: Python<'_>) -> PyResult<()> {
    Ok(py.detach(python_api::serve)?)
}

//! Helper processes, for a loader with `isolate`.

use std::{ffi::OsString, sync::Arc};

use forkless::bridge::{self, Reader};
use pyo3::prelude::*;

use crate::{budget::Budget, errors::convert, process::ProcessLocal};

#[pyclass(frozen, module = "forkless._native")]
pub struct Helpers(ProcessLocal<Arc<bridge::Helpers>>);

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
        bridge::set_helper_command(command);
        let budget = budget.0.get()?;
        let helpers = py.detach(|| bridge::Helpers::start(budget, timeout, false));
        Ok(Self(ProcessLocal::new(helpers.map_err(convert)?)))
    }
}

pub fn reader(helpers: Option<&Helpers>) -> PyResult<Reader> {
    Ok(Reader(helpers.map(|helpers| helpers.0.get().cloned()).transpose()?))
}

#[pyfunction]
pub fn serve(py: Python<'_>) -> PyResult<()> {
    Ok(py.detach(bridge::serve)?)
}

//! The monitor of a Python loader, which it reports its waits to and takes its stats from.

use std::{path::PathBuf, sync::Arc, time::Duration};

use forkless_core::python_api::{self, PythonWork};
use pyo3::{prelude::*, types::PyDict};

use crate::{
    budget::Budget, engine::Engine, errors::convert, process::ProcessLocal, reader::Reader,
};

#[pyclass(frozen, module = "forkless._native")]
pub struct Monitor(pub ProcessLocal<Arc<python_api::Monitor>>);

#[pymethods]
impl Monitor {
    #[new]
    fn new() -> Self {
        Self(ProcessLocal::new(Arc::default()))
    }

    fn watch_memory(&self, is_on: bool) -> PyResult<()> {
        self.0.get().map(|monitor| monitor.watch_memory(is_on))
    }

    /// In seconds. It may give a warning about memory, as may `pass_ended`.
    fn delivered(&self, waited: f64, worked: Option<f64>) -> PyResult<Option<String>> {
        Ok(self.0.get()?.delivered(duration(waited), worked.map(duration)))
    }

    fn pass_ended(&self) -> PyResult<Option<String>> {
        Ok(self.0.get()?.pass_ended())
    }

    fn span(&self, name: &str, seconds: f64) -> PyResult<()> {
        self.0.get().map(|monitor| monitor.span(name, duration(seconds)))
    }

    fn trace_to(&self, path: Option<PathBuf>) -> PyResult<()> {
        self.0.get()?.trace_to(path.as_deref()).map_err(convert)
    }

    /// `python` has the fields of `PythonWork`, with the waits for the engine still in its seconds.
    fn stats<'py>(
        &self,
        py: Python<'py>,
        budget: &Budget,
        engine: Option<&Engine>,
        reader: Option<&Reader>,
        python: (usize, f64, f64, f64, bool, u64),
    ) -> PyResult<Bound<'py, PyDict>> {
        let own = match engine {
            Some(engine) => engine.0.get()?.stats(),
            None => budget.0.get()?.stats(),
        };
        let (threads, seconds, cpu_seconds, in_processes, reads, refusals) = python;
        let python = PythonWork {
            threads,
            seconds: (seconds - own.wait_seconds).max(0.0),
            cpu_seconds,
            native_seconds: in_processes + reader.map_or(0.0, Reader::seconds),
            samples: true,
            reads,
            refusals,
        };
        let stats = self.0.get()?.complete(own, &python);
        let dict = PyDict::new(py);
        let stages =
            stats.stage_seconds.iter().map(|(stage, seconds)| (stage.to_string(), *seconds));
        let in_python = [
            ("python", python.seconds - python.native_seconds),
            ("native calls", python.native_seconds),
        ];
        let in_python = in_python
            .into_iter()
            .filter(|stage| stage.1 > 0.0)
            .map(|(name, seconds)| (name.into(), seconds));
        let slowest = stats
            .slowest
            .into_iter()
            .map(|slow| (slow.index, slow.path.map(PathBuf::into_os_string), slow.seconds));
        dict.set_item("errors", stats.errors)?;
        dict.set_item("wait_seconds", stats.wait_seconds)?;
        dict.set_item("consumer_seconds", stats.consumer_seconds)?;
        dict.set_item("stage_seconds", stages.chain(in_python).collect::<Vec<_>>())?;
        dict.set_item("limit", stats.limit.map(|limit| (limit.to_string(), limit.advice())))?;
        dict.set_item("slowest", slowest.collect::<Vec<_>>())?;
        dict.set_item("bytes_by_owner", stats.bytes_by_owner)?;
        Ok(dict)
    }
}

fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

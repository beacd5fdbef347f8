//! What Python's workers need of the kernel, the allocator and the interpreter.

use std::{
    os::fd::{IntoRawFd, RawFd},
    thread,
    time::{Duration, Instant},
};

use forkless_core::{machine, python_api};
use pyo3::prelude::*;
use rustix::{
    fs::{MemfdFlags, memfd_create},
    process::{Signal, set_parent_process_death_signal},
};

/// The resident memory that no file backs, of a process or of this one.
#[pyfunction]
pub fn anonymous_bytes(process: Option<u32>) -> Option<u64> {
    match process {
        Some(id) => machine::anonymous_bytes(id),
        None => machine::anonymous_bytes("self"),
    }
}

/// Gives the kernel the heap's free pages, with up to `bytes` that this thread's arena keeps.
#[pyfunction]
pub fn give_back_heap(py: Python<'_>, bytes: u64) {
    py.detach(|| {
        python_api::trim_heap();
        python_api::release_freed_heap(bytes);
    });
}

/// This process gets SIGKILL when the thread that started it ends, even if it is stuck or stopped.
#[pyfunction]
pub fn end_with_parent_thread() -> PyResult<()> {
    Ok(set_parent_process_death_signal(Some(Signal::KILL)).map_err(std::io::Error::from)?)
}

/// The descriptor of a new file in memory. Pythons that are built for an old glibc, as many of
/// conda's are, have no `os.memfd_create`.
#[pyfunction]
pub fn memory_file(name: &str) -> PyResult<RawFd> {
    Ok(memfd_create(name, MemfdFlags::CLOEXEC).map_err(std::io::Error::from)?.into_raw_fd())
}

/// Lets go of the GIL for a moment, and gives the seconds that taking it back took.
#[pyfunction]
pub fn time_taking_the_gil(py: Python<'_>) -> f64 {
    let asked_at = py.detach(|| {
        thread::sleep(Duration::from_micros(300));
        Instant::now()
    });
    asked_at.elapsed().as_secs_f64()
}

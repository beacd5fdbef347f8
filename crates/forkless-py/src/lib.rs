//! `forkless._native`: the engine and the decoders, for the Python package around it.
//! It never links libtorch, and none of its threads takes the GIL.

mod array;
mod budget;
mod chain;
mod cuda;
mod datasets;
mod engine;
mod errors;
mod interruptible;
mod mix;
mod monitor;
mod order;
mod process;
mod reader;
mod sources;
mod sys;
mod warnings;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        array::Array,
        budget::{Budget, PoolUser, Reservation, parse_size},
        chain::{Chain, probe},
        cuda::Pinning,
        datasets::{Dataset, Samples},
        engine::{Engine, Pass},
        errors::is_trouble,
        mix::mix,
        monitor::Monitor,
        order::{Epoch, Order, Schedule, Stream, check_state},
        reader::{Cache, Helpers, Reader, serve},
        sources::{Columns, Index, is_address, without_secrets},
        sys::{anonymous_bytes, end_with_parent_thread, give_back_heap, time_taking_the_gil},
        warnings::take_warnings,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const MAX_REPLACEMENTS: u32 = forkless_core::python_api::MAX_REPLACEMENTS;
    #[pymodule_export]
    const MAX_LISTED_ERRORS: usize = forkless_core::python_api::MAX_LISTED_ERRORS;

    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: Vec<OsString>, helper_command: Vec<OsString>) -> u8 {
        forkless::python_api::set_helper_command(helper_command);
        py.detach(|| forkless_cli::run(arguments))
    }

    #[pyfunction]
    fn cores() -> usize {
        forkless_core::machine::cores()
    }
}

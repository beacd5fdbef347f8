//! `forkless._native`: the engine and the decoders, for the Python package around it.
//! It never links libtorch, and none of its threads takes the GIL.

mod array;
mod buckets;
mod budget;
mod chain;
mod cuda;
mod datasets;
mod encoded;
mod engine;
mod errors;
mod interruptible;
mod mix;
mod monitor;
mod numpy_memory;
mod order;
mod process;
mod reader;
mod sources;
mod sys;
mod table;
mod warnings;

use pyo3::prelude::*;

// What the classes share is behind locks. The two that are not frozen each belong to one thread's work.
#[pymodule(gil_used = false)]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        array::Array,
        buckets::{Buckets, Grouping},
        budget::{Budget, PoolUser, Reservation, parse_size},
        chain::{Chain, plain_video, probe},
        cuda::Pinning,
        datasets::{Dataset, Samples},
        encoded::Encoded,
        engine::{Engine, Pass},
        errors::is_trouble,
        mix::mix,
        monitor::Monitor,
        numpy_memory::NumpyMemory,
        order::{Epoch, Order, Schedule, Stream, check_state},
        reader::{Cache, Helpers, Reader, serve},
        sources::{Columns, Index, is_address, without_secrets},
        sys::{
            anonymous_bytes, end_with_parent_thread, give_back_heap, memory_file,
            time_taking_the_gil,
        },
        table::Cells,
        warnings::take_warnings,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const MAX_REPLACEMENTS: u32 = forkless_core::python_api::MAX_REPLACEMENTS;
    #[pymodule_export]
    const MAX_LISTED_ERRORS: usize = forkless_core::python_api::MAX_LISTED_ERRORS;

    #[pymodule_export]
    const MAX_ENCODED_BYTES: u64 = crate::encoded::MAX_ENCODED_BYTES;

    /// Draws each sample's pictures into a PNG file, as `forkless preview` does.
    #[pyfunction]
    fn save_sheet(
        samples: Vec<Vec<forkless_cli::GivenPicture>>,
        path: std::path::PathBuf,
    ) -> PyResult<Vec<Vec<[usize; 4]>>> {
        let saved = forkless_cli::save_sheet(samples, &path);
        saved.map_err(|error| crate::errors::general(format!("{error:#}")))
    }

    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: Vec<OsString>, helper_command: Vec<OsString>) -> u8 {
        forkless::python_api::set_helper_command(helper_command);
        py.detach(|| forkless_cli::run(arguments))
    }

    #[pyfunction]
    fn set_world_size(ranks: u64) {
        forkless_core::machine::set_world_size(ranks);
    }

    #[pyfunction]
    fn cores() -> usize {
        forkless_core::machine::cores()
    }
}

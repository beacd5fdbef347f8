//! `forkless._native`: the engine and the image loader, for the Python package around it.
//! It never links libtorch, and none of its threads takes the GIL.

mod array;
mod budget;
mod cuda;
mod engine;
mod errors;
mod images;
mod order;
mod process;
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
        cuda::Pinning,
        engine::{Engine, Pass},
        images::{Chain, Images, Index, probe},
        order::{Epoch, Shuffle, Stream},
        warnings::take_warnings,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const MAX_REPLACEMENTS: u32 = forkless_core::bridge::MAX_REPLACEMENTS;
    #[pymodule_export]
    const MAX_LISTED_ERRORS: usize = forkless_core::bridge::MAX_LISTED_ERRORS;

    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| forkless_cli::run(arguments))
    }

    #[pyfunction]
    fn cores() -> usize {
        forkless_core::machine::cores()
    }
}

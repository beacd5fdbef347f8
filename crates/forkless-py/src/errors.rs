//! Rust's errors as the exceptions of `forkless`.

use std::{fmt::Display, path::Path};

use forkless::{Error, python_api::HelperLost};
use pyo3::{PyErr, call::PyCallArgs, exceptions::PyValueError, prelude::*};

fn raise(class: &str, arguments: impl for<'py> PyCallArgs<'py>) -> PyErr {
    Python::attach(|py| {
        let exception =
            py.import("forkless").and_then(|module| module.call_method1(class, arguments));
        exception.map_or_else(|error| error, PyErr::from_value)
    })
}

pub fn general(message: impl Display) -> PyErr {
    raise("Error", (message.to_string(),))
}

pub fn sample(
    message: impl Display,
    path: Option<&Path>,
    index: Option<u64>,
    cause: &(dyn std::error::Error + 'static),
) -> PyErr {
    let path = path.map(|path| path.as_os_str().to_owned());
    let error = raise("SampleError", (message.to_string(), path, index));
    let mark =
        |py: Python<'_>| error.value(py).setattr("_ended_a_helper", cause.is::<HelperLost>());
    Python::attach(mark).err().unwrap_or(error)
}

pub fn convert(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    match &error {
        Error::Sample(last) | Error::TooManyErrors { last, .. } => {
            sample(&error, last.path(), Some(last.index()), last.reason())
        }
        Error::Budget(budget) => raise("BudgetError", (error.to_string(), budget.required_bytes())),
        Error::Source(source) => raise(
            "ManifestError",
            (error.to_string(), source.path.clone().into_os_string(), source.line),
        ),
        Error::InvalidArgument(message) => PyValueError::new_err(message.clone()),
        Error::Unavailable(_) => {
            let error = general(error);
            Python::attach(|py| error.value(py).setattr("_stops_the_run", true))
                .err()
                .unwrap_or(error)
        }
        _ => general(error),
    }
}

/// Whether an `errno` tells of trouble with the machine or the network, and not of a bad file.
#[pyfunction]
pub fn is_trouble(code: i32) -> bool {
    forkless_core::dataset_api::Trouble::of_code(code).is_some()
}

/// Reads part of a config from JSON. Its message has no line and column, which users never see.
pub fn parse<T: serde::de::DeserializeOwned>(json: &str) -> PyResult<T> {
    let parsed = serde_json::from_str(json).and_then(serde_json::from_value);
    parsed.map_err(|error| pyo3::exceptions::PyValueError::new_err(error.to_string()))
}

//! A wrapper for values that a forked child must neither use nor drop, because their locks may be held
//! by threads that it does not have. Every class here that has such a value uses it.

use pyo3::PyResult;

use crate::errors;

pub struct ProcessLocal<T> {
    value: Option<T>,
    process: u32,
}

impl<T> ProcessLocal<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(value), process: std::process::id() }
    }

    pub fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    pub fn get(&self) -> PyResult<&T> {
        if self.is_inherited() {
            return Err(inherited());
        }
        self.value.as_ref().ok_or_else(inherited)
    }

    /// The value, unless it is inherited or already taken.
    pub fn take(&mut self) -> Option<T> {
        if self.is_inherited() { None } else { self.value.take() }
    }

    /// For reading what takes no lock.
    pub fn even_if_inherited(&self) -> &T {
        self.value.as_ref().expect("it is taken only on drop")
    }
}

impl<T> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.value.take());
        }
    }
}

fn inherited() -> pyo3::PyErr {
    errors::general(
        "this iterator was started before the process forked. Call iter() on the loader again",
    )
}

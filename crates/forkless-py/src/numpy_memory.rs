//! Uses the memory of a NumPy array in place, without the GIL.
#![allow(unsafe_code)]

use pyo3::{exceptions::PyValueError, prelude::*};

/// The bytes from an array's first element to its last. It keeps the array alive, and NumPy does
/// not move the memory of an array that is referred to.
#[pyclass(frozen, module = "forkless._native")]
pub struct NumpyMemory {
    address: usize,
    len: usize,
    is_writable: bool,
    _array: Py<PyAny>,
}

#[pymethods]
impl NumpyMemory {
    #[new]
    pub fn new(array: &Bound<'_, PyAny>) -> PyResult<Self> {
        if !array.is_instance(&array.py().import("numpy")?.getattr("ndarray")?)? {
            return Err(PyValueError::new_err("it is no NumPy array"));
        }
        let data = array.getattr("__array_interface__")?.get_item("data")?;
        let (address, is_read_only): (usize, bool) = data.extract()?;
        let shape: Vec<usize> = array.getattr("shape")?.extract()?;
        // A negative stride is an error here.
        let strides: Vec<usize> = array.getattr("strides")?.extract()?;
        if shape.contains(&0) {
            return Err(PyValueError::new_err("the array is empty"));
        }
        let last: usize = shape.iter().zip(strides).map(|(len, stride)| (len - 1) * stride).sum();
        let len = last + array.getattr("itemsize")?.extract::<usize>()?;
        Ok(Self { address, len, is_writable: !is_read_only, _array: array.clone().unbind() })
    }
}

impl NumpyMemory {
    /// Lends part number `at` of those of `len` bytes. The caller has given that part to nobody else.
    pub fn with_part<T>(&self, at: usize, len: usize, write: impl FnOnce(&mut [u8]) -> T) -> T {
        let end = (at + 1).checked_mul(len);
        assert!(self.is_writable && end.is_some_and(|end| end <= self.len));
        let start = std::ptr::with_exposed_provenance_mut(self.address + at * len);
        // SAFETY: the part lies within the array, which is alive and writable. `BatchRows` in Python
        // has each part written once, by one thread, before it makes any view of it.
        write(unsafe { std::slice::from_raw_parts_mut(start, len) })
    }
}

impl AsRef<[u8]> for NumpyMemory {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: these bytes lie within the array's allocation, which is alive. As with NumPy's own
        // loops, Python must not write to them meanwhile. Readers only copy or decode them.
        unsafe {
            std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.address), self.len)
        }
    }
}

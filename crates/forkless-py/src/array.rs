//! Memory that NumPy, and through it torch, can use in place. Their views keep the `Array` alive.

use std::sync::Arc;

use forkless::{DType, Field};
use pyo3::{prelude::*, types::PyDict};

use crate::{cuda::Fences, process::ProcessLocal};

enum Owner {
    Field(Field),
    /// A GPU may still be reading it when Python lets go.
    Pinned(Field, Arc<Fences>),
    Words {
        _words: Vec<u64>,
    },
}

#[pyclass(frozen, module = "forkless._native")]
pub struct Array {
    address: usize,
    shape: Vec<usize>,
    dtype: DType,
    owner: ProcessLocal<Owner>,
}

impl Array {
    pub fn of_field(mut field: Field, fences: Option<Arc<Fences>>) -> Self {
        let address = field.bytes_mut().as_mut_ptr().expose_provenance();
        let (shape, dtype) = (field.shape().to_vec(), field.dtype());
        let owner = match fences {
            Some(fences) => Owner::Pinned(field, fences),
            None => Owner::Field(field),
        };
        Self { address, shape, dtype, owner: ProcessLocal::new(owner) }
    }

    /// An array in ordinary memory, which `fill` writes.
    pub fn filled<E>(
        shape: &[usize],
        dtype: DType,
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<Self, E> {
        let len = shape.iter().product::<usize>() * dtype.size();
        let mut words = vec![0u64; len.div_ceil(8)];
        fill(&mut bytemuck::cast_slice_mut(&mut words)[..len])?;
        let address = words.as_mut_ptr().expose_provenance();
        Ok(Self {
            address,
            shape: shape.to_vec(),
            dtype,
            owner: ProcessLocal::new(Owner::Words { _words: words }),
        })
    }

    pub fn copy_of(field: &Field) -> Self {
        let copy = |bytes: &mut [u8]| {
            bytes.copy_from_slice(field.bytes());
            Ok::<(), std::convert::Infallible>(())
        };
        let Ok(array) = Self::filled(field.shape(), field.dtype(), copy);
        array
    }
}

#[pymethods]
impl Array {
    /// NumPy has no bfloat16, so those elements are shown to it as int16.
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let kind = match self.dtype {
            DType::U8 => 'u',
            DType::F16 | DType::F32 => 'f',
            _ => 'i',
        };
        let interface = PyDict::new(py);
        interface.set_item("version", 3)?;
        interface.set_item("shape", pyo3::types::PyTuple::new(py, &self.shape)?)?;
        interface.set_item("typestr", format!("={kind}{}", self.dtype.size()))?;
        interface.set_item("data", (self.address, false))?;
        Ok(interface)
    }

    #[getter]
    fn dtype(&self) -> String {
        self.dtype.to_string()
    }
}

impl Drop for Array {
    fn drop(&mut self) {
        match self.owner.take() {
            Some(Owner::Pinned(field, fences)) => fences.release(field),
            Some(Owner::Field(field)) => drop(field),
            _ => {}
        }
    }
}

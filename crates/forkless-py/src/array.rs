//! Memory that NumPy, and through it torch, can use in place. Their views keep the `Array` alive.

use std::sync::Arc;

use forkless::{Budget, DType, Field};
use forkless_core::Buffer;
use pyo3::{prelude::*, types::PyDict};

use crate::{cuda::Fences, process::ProcessLocal};

enum Owner {
    Field(Field),
    /// A GPU may still be reading it when Python lets go.
    Pinned(Field, Arc<Fences>),
    Own {
        _memory: Memory,
    },
}

enum Memory {
    Pooled(Buffer),
    Words(Vec<u64>),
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

    /// An array for Python code to keep, all of which `fill` writes.
    ///
    /// Fresh pages cost as much as decoding into them, so it is pooled while the budget is mostly
    /// free. Past that it is ordinary memory, so that code which keeps images starves no loader.
    pub fn filled<E>(
        shape: &[usize],
        dtype: DType,
        budget: &Budget,
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<Self, E> {
        const WORTH_POOLING: usize = 64 << 10;
        let len = shape.iter().product::<usize>() * dtype.size();
        let pooled =
            || budget.try_buffer("images held by Python code", len, budget.limit_bytes() / 4 * 3);
        let mut memory = match (len >= WORTH_POOLING).then(pooled).flatten() {
            Some(buffer) => Memory::Pooled(buffer),
            None => Memory::Words(vec![0; len.div_ceil(8)]),
        };
        let bytes = match &mut memory {
            Memory::Pooled(buffer) => buffer,
            Memory::Words(words) => &mut bytemuck::cast_slice_mut(words)[..len],
        };
        fill(bytes)?;
        let address = bytes.as_mut_ptr().expose_provenance();
        Ok(Self {
            address,
            shape: shape.to_vec(),
            dtype,
            owner: ProcessLocal::new(Owner::Own { _memory: memory }),
        })
    }

    pub fn copy_of(field: &Field, budget: &Budget) -> Self {
        let copy = |bytes: &mut [u8]| {
            bytes.copy_from_slice(field.bytes());
            Ok::<(), std::convert::Infallible>(())
        };
        let Ok(array) = Self::filled(field.shape(), field.dtype(), budget, copy);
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

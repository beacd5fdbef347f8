//! The arrays that Python gets. NumPy, and through it torch, uses their memory in place, and each of
//! their views keeps the `Array` alive.

use std::sync::Arc;

use forkless::{Budget, DType, Field};
use forkless_core::Buffer;
use pyo3::{prelude::*, types::PyDict};

use crate::{cuda::Fences, process::ProcessLocal};

/// What keeps an array's memory alive.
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
    /// With its length in bytes.
    Words(Vec<u64>, usize),
}

#[pyclass(frozen, module = "forkless._native")]
pub struct Array {
    address: usize,
    shape: Vec<usize>,
    dtype: DType,
    /// The shape of each sample, if they lie end to end.
    #[pyo3(get)]
    list_shapes: Option<Vec<Vec<usize>>>,
    /// Whether a GPU can copy from it directly.
    #[pyo3(get)]
    is_pinned: bool,
    owner: ProcessLocal<Owner>,
}

impl Array {
    pub fn of_field(mut field: Field, fences: Option<Arc<Fences>>) -> Self {
        let address = field.bytes_mut().as_mut_ptr().expose_provenance();
        let shape = field.shape().to_vec();
        let dtype = field.dtype();
        let list_shapes = list_shapes(&field);
        let is_pinned = fences.is_some();
        let owner = match fences {
            Some(fences) => Owner::Pinned(field, fences),
            None => Owner::Field(field),
        };
        Self { address, shape, dtype, list_shapes, is_pinned, owner: ProcessLocal::new(owner) }
    }

    /// Arrays for Python code to keep, all of which `fill` writes.
    pub fn filled<'a, E>(
        fields: impl Iterator<Item = (DType, &'a [usize])>,
        budget: &Budget,
        fill: impl FnOnce(&mut [&mut [u8]]) -> Result<(), E>,
    ) -> Result<Vec<Self>, E> {
        let allocate = |(dtype, shape): (DType, &'a [usize])| {
            (dtype, shape, Memory::new(shape.iter().product::<usize>() * dtype.size(), budget))
        };
        let mut fields: Vec<_> = fields.map(allocate).collect();
        fill(&mut fields.iter_mut().map(|field| field.2.bytes()).collect::<Vec<_>>())?;
        let finish = |(dtype, shape, memory)| Self::of_memory(memory, dtype, shape);
        Ok(fields.into_iter().map(finish).collect())
    }

    fn of_memory(mut memory: Memory, dtype: DType, shape: &[usize]) -> Self {
        let address = memory.bytes().as_mut_ptr().expose_provenance();
        let owner = ProcessLocal::new(Owner::Own { _memory: memory });
        Self { address, shape: shape.to_vec(), dtype, list_shapes: None, is_pinned: false, owner }
    }

    pub fn copy_of(field: &Field, budget: &Budget) -> Self {
        let copy = |fields: &mut [&mut [u8]]| {
            fields[0].copy_from_slice(field.bytes());
            Ok::<(), std::convert::Infallible>(())
        };
        let Ok(mut arrays) =
            Self::filled([(field.dtype(), field.shape())].into_iter(), budget, copy);
        arrays[0].list_shapes = list_shapes(field);
        arrays.remove(0)
    }
}

fn list_shapes(field: &Field) -> Option<Vec<Vec<usize>>> {
    field.is_list().then(|| field.sample_shapes().into())
}

impl Memory {
    /// Fresh pages cost as much as decoding into them, so it is pooled while the budget is mostly
    /// free. Past that it is ordinary memory, so that code which keeps images starves no loader.
    fn new(len: usize, budget: &Budget) -> Self {
        Self::pooled(len, budget).unwrap_or_else(|| Self::Words(vec![0; len.div_ceil(8)], len))
    }

    fn pooled(len: usize, budget: &Budget) -> Option<Self> {
        const WORTH_POOLING: usize = 64 << 10;
        let keep_free = budget.limit_bytes() / 4 * 3;
        (len >= WORTH_POOLING).then_some(())?;
        budget.try_buffer("images held by Python code", len, keep_free).map(Self::Pooled)
    }

    fn bytes(&mut self) -> &mut [u8] {
        match self {
            Self::Pooled(buffer) => buffer,
            Self::Words(words, len) => &mut bytemuck::cast_slice_mut(words)[..*len],
        }
    }
}

#[pymethods]
impl Array {
    /// Bytes from the budget's pool, which hold anything, or None if it has no room to spare.
    #[staticmethod]
    fn pooled(len: usize, budget: &crate::budget::Budget) -> PyResult<Option<Self>> {
        let memory = Memory::pooled(len, budget.0.get()?);
        Ok(memory.map(|memory| Self::of_memory(memory, DType::U8, &[len])))
    }

    /// NumPy has no bfloat16, so those elements are shown to it as int16.
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let kind = match self.dtype {
            DType::U8 => 'u',
            DType::Bool => 'b',
            DType::F16 | DType::F32 | DType::F64 => 'f',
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
            Some(Owner::Own { .. }) | None => {}
        }
    }
}

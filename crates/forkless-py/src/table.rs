//! The tables that Python has open, and their cells as Python's own values.

use std::{io, path::PathBuf, sync::Arc};

use forkless_core::dataset_api::{Retries, Trouble};
use forkless_data::{BufferSource, Cell, Data, GivenTable, Location, Number, Table, TableColumn};
use pyo3::{
    IntoPyObjectExt,
    exceptions::PyIndexError,
    prelude::*,
    types::{PyBytes, PyDict, PyList},
};

use crate::{
    errors::{self, convert},
    interruptible,
    numpy_memory::NumpyMemory,
    sources::unlimited,
};

/// The JSON of a `GivenTable`, and its sources: paths, or NumPy's arrays.
pub type Arrays<'py> = (String, Vec<Bound<'py, PyAny>>);

pub fn given_table((json, sources): Arrays<'_>) -> PyResult<GivenTable> {
    let source = |source: &Bound<'_, PyAny>| match source.extract::<PathBuf>() {
        Ok(path) => Ok(BufferSource::File(path)),
        Err(_) => Ok(BufferSource::Memory(Arc::new(NumpyMemory::new(source)?))),
    };
    Ok(GivenTable::new(&json, sources.iter().map(source).collect::<PyResult<_>>()?))
}

/// Some columns of such a table.
#[pyclass(frozen, weakref, module = "forkless._native")]
pub struct Cells {
    table: Table,
    columns: Vec<TableColumn>,
}

#[pymethods]
impl Cells {
    #[new]
    fn new(py: Python<'_>, arrays: Arrays<'_>) -> PyResult<Self> {
        let given = given_table(arrays)?;
        let open = move || {
            let table = Table::of_given(&given, None, &unlimited())?;
            let columns =
                table.names().iter().map(|name| table.column(name)).collect::<Result<_, _>>()?;
            Ok::<_, forkless::Error>(Self { table, columns })
        };
        interruptible::run(py, open)?.map_err(convert)
    }

    /// As for an `Index`, like `classes`, so that a copy can be checked against it.
    fn fingerprints(&self) -> Vec<(u64, u64)> {
        vec![(self.table.len(), self.table.fingerprint())]
    }

    fn classes(&self) -> Vec<String> {
        Vec::new()
    }

    fn has_nulls(&self) -> bool {
        self.columns.iter().any(|column| column.contents.has_nulls)
    }

    /// Each column's values in `rows`. A file is its bytes or its path, and a block of numbers is
    /// NumPy's name for their type, their shape and their bytes.
    fn read<'py>(&self, py: Python<'py>, rows: Vec<u64>) -> PyResult<Vec<Vec<Bound<'py, PyAny>>>> {
        if rows.iter().any(|&row| row >= self.table.len()) {
            return Err(PyIndexError::new_err("dataset index out of range"));
        }
        let read = |column| {
            rows.iter()
                .map(move |&row| self.value(row, column).map_err(|cause| (row, cause)))
                .collect()
        };
        let values: Result<Vec<Vec<Value>>, _> =
            py.detach(|| self.columns.iter().map(read).collect());
        let values = values.map_err(|(row, cause): (u64, io::Error)| {
            let path = self.table.file_of(row);
            match Trouble::of(&cause) {
                Some(trouble) => convert(trouble.into_error(format!("{path:?}"))),
                None => errors::sample(
                    format!("cannot load row {row} of {path:?}: {cause}"),
                    Some(&path),
                    None,
                    &cause,
                ),
            }
        })?;
        values
            .into_iter()
            .map(|column| column.into_iter().map(|value| value.into_python(py)).collect())
            .collect()
    }
}

/// A cell with all of its bytes.
enum Value {
    Null,
    Number(Number),
    Block(String, Vec<u32>, Vec<u8>),
    Text(String),
    Bytes(Vec<u8>),
    List(Vec<Value>),
    Struct(Vec<(String, Value)>),
}

impl Cells {
    fn value(&self, row: u64, column: &TableColumn) -> io::Result<Value> {
        let read = |location: &Location| {
            let (bytes, _) =
                self.table.place(location, row, column).read(&mut |len| Some(vec![0; len]))?;
            Ok(bytes.unwrap_or_default())
        };
        let mut retries = Retries::new(1);
        loop {
            let result = self.table.cell(row, column).and_then(|cell| Value::of(cell, &read));
            let Some(trouble) = result.as_ref().err().and_then(|cause| Trouble::of(cause)) else {
                return result;
            };
            if trouble.is_a_change() {
                self.table.check_again(row)?;
            }
            retries.pause_after(trouble)?;
        }
    }
}

impl Value {
    fn of(cell: Cell, read: &dyn Fn(&Location) -> io::Result<Vec<u8>>) -> io::Result<Self> {
        Ok(match cell {
            Cell::Null => Self::Null,
            Cell::Numbers { element, shape, data } => {
                let bytes = match data {
                    Data::Here(bytes) => bytes,
                    Data::At(location) => read(&location)?,
                };
                if shape.is_empty() {
                    Self::Number(element.read(&bytes))
                } else {
                    Self::Block(format!("{element:?}").to_lowercase(), shape, bytes)
                }
            }
            Cell::Text(text) | Cell::Written { text, .. } | Cell::Path(text) => Self::Text(text),
            Cell::Bytes(location) => Self::Bytes(read(&location)?),
            Cell::List(items) => Self::List(
                items.into_iter().map(|item| Self::of(item, read)).collect::<Result<_, _>>()?,
            ),
            Cell::Struct(fields) => {
                let field = |(name, cell)| Ok((name, Self::of(cell, read)?));
                Self::Struct(fields.into_iter().map(field).collect::<io::Result<_>>()?)
            }
            Cell::Unsupported => return Err(io::Error::other("a list has over 4,194,304 items")),
        })
    }

    fn into_python(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        match self {
            Self::Null => Ok(py.None().into_bound(py)),
            Self::Number(Number::Bool(value)) => value.into_bound_py_any(py),
            Self::Number(Number::Integer(value)) => value.into_bound_py_any(py),
            Self::Number(Number::Float(value)) => value.into_bound_py_any(py),
            Self::Block(element, shape, bytes) => {
                (element, shape, PyBytes::new(py, &bytes)).into_bound_py_any(py)
            }
            Self::Text(text) => text.into_bound_py_any(py),
            Self::Bytes(bytes) => Ok(PyBytes::new(py, &bytes).into_any()),
            Self::List(items) => {
                let items = items
                    .into_iter()
                    .map(|item| item.into_python(py))
                    .collect::<PyResult<Vec<_>>>()?;
                Ok(PyList::new(py, items)?.into_any())
            }
            Self::Struct(fields) => {
                let dict = PyDict::new(py);
                fields
                    .into_iter()
                    .try_for_each(|(name, value)| dict.set_item(name, value.into_python(py)?))?;
                Ok(dict.into_any())
            }
        }
    }
}

//! Indexes of files, and the datasets that they make with chains of transforms.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use forkless::{
    Dataset,
    bridge::{Description, Labelled, Mixed, Reader},
};
use forkless_data::IndexBuilder;
use pyo3::{
    exceptions::{PyIndexError, PyValueError},
    prelude::*,
};

use crate::{chain::Chain, errors::convert, warnings};

/// The `[dataset]` table of a config, as JSON.
pub fn description(json: &str) -> PyResult<Description> {
    let value: serde_json::Value =
        serde_json::from_str(json).map_err(|error| PyValueError::new_err(error.to_string()))?;
    serde_json::from_value(value).map_err(|error| PyValueError::new_err(error.to_string()))
}

/// A dataset exists before its loaders, so each of them charges the index to its own budget.
fn unlimited() -> forkless::Budget {
    warnings::collect();
    forkless::Budget::new(u64::MAX)
}

#[pyclass(frozen, weakref, module = "forkless._native")]
pub struct Index(Arc<forkless_data::Index>);

#[pymethods]
impl Index {
    #[staticmethod]
    fn read(
        py: Python<'_>,
        path: PathBuf,
        is_manifest: bool,
        root: Option<PathBuf>,
        options: &str,
    ) -> PyResult<Self> {
        let mut source = description(options)?.source(path, is_manifest);
        source.root = root;
        Ok(Self(py.detach(|| source.read_index(&unlimited())).map_err(convert)?.into()))
    }

    #[staticmethod]
    fn of_samples(samples: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut index = IndexBuilder::new(Path::new(""), &unlimited());
        for sample in samples.try_iter()? {
            let (path, label): (PathBuf, i64) = sample?.extract()?;
            let path = path.as_os_str().as_bytes();
            if path.contains(&0) || label.unsigned_abs() >= forkless_data::LABEL_BOUND as u64 {
                return Err(PyValueError::new_err("a path holds NUL, or a label is too large"));
            }
            index.push(path, label);
        }
        Ok(Self(index.finish().map_err(convert)?.into()))
    }

    fn __len__(&self) -> usize {
        self.0.len() as usize
    }

    fn __getitem__(&self, index: u64) -> PyResult<(std::ffi::OsString, i64)> {
        if index >= self.0.len() {
            return Err(PyIndexError::new_err("dataset index out of range"));
        }
        Ok((self.0.path(index).into(), self.0.label(index)))
    }

    fn classes(&self) -> Vec<String> {
        self.0.classes().to_vec()
    }

    fn labels(&self) -> Vec<i64> {
        (0..self.0.len()).map(|index| self.0.label(index)).collect()
    }

    fn size_bytes(&self) -> u64 {
        self.0.charged_bytes()
    }
}

#[pyclass(frozen, module = "forkless._native")]
pub struct Samples(pub Mixed);

#[pymethods]
impl Samples {
    /// `selection` holds 64-bit indices into all the parts in turn.
    #[new]
    fn new(
        parts: Vec<(PyRef<'_, Index>, PyRef<'_, Chain>)>,
        selection: Option<&[u8]>,
    ) -> PyResult<Self> {
        let parts = parts.iter().map(|(index, chain)| Labelled {
            index: index.0.clone(),
            loader: chain.loader.clone(),
            frame_indices: chain.frame_indices,
            reader: Reader::default(),
        });
        let selection = selection
            .map(|bytes| bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect());
        let samples = Mixed::new(parts.collect(), selection);
        Ok(Self(samples.ok_or_else(|| PyIndexError::new_err("dataset index out of range"))?))
    }

    fn __len__(&self) -> usize {
        self.0.len() as usize
    }

    /// The number of a sample's part, and its index there.
    fn locate(&self, index: u64) -> PyResult<(usize, u64)> {
        (index < self.0.len())
            .then(|| self.0.locate(index))
            .ok_or_else(|| PyIndexError::new_err("dataset index out of range"))
    }
}

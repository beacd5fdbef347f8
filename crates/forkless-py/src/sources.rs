//! What Python's datasets open: an index of labelled files, or the columns of any source.

use std::{
    ffi::OsString,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use forkless::python_api::{ColumnData, Description, OpenColumn, Values};
use forkless_core::{dataset_api::Address, python_api::ShardOrder};
use forkless_data::{IndexContents, Packed};
use pyo3::{
    exceptions::{PyIndexError, PyValueError},
    prelude::*,
    types::PyBytes,
};

use crate::{
    errors::{convert, parse},
    interruptible,
    table::{Arrays, given_table},
    warnings,
};

/// A dataset exists before its loaders, so each of them charges the index to its own budget.
pub fn unlimited() -> forkless::Budget {
    warnings::collect();
    forkless::Budget::new(u64::MAX)
}

/// The fields of `IndexContents`.
type Contents = (OsString, Vec<u8>, bool, Vec<String>, Vec<i64>);

#[pyclass(frozen, weakref, module = "forkless._native")]
pub struct Index(pub Arc<forkless_data::Index>);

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
        let mut description: Description = parse(options)?;
        description.root = root;
        let read = move || description.read_index(&path, is_manifest, &unlimited());
        let index = interruptible::run(py, read)?;
        Ok(Self(index.map_err(convert)?.into()))
    }

    #[staticmethod]
    fn of_samples(samples: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut index = Packed::new(&unlimited());
        for sample in samples.try_iter()? {
            let (path, label): (PathBuf, i64) = sample?.extract()?;
            Address::parse(&path).map_err(PyValueError::new_err)?;
            let path = path.as_os_str().as_bytes();
            if path.contains(&0) || label.unsigned_abs() >= forkless_data::LABEL_BOUND as u64 {
                return Err(PyValueError::new_err("a path holds NUL, or a label is too large"));
            }
            index.push(path, label);
        }
        Ok(Self(forkless_data::Index::new(Path::new(""), index).map_err(convert)?.into()))
    }

    #[staticmethod]
    fn of_contents(
        root: PathBuf,
        rows: &[u8],
        has_segments: bool,
        classes: Vec<String>,
        new_labels: Vec<i64>,
    ) -> PyResult<Self> {
        let contents = IndexContents { root, rows: rows.into(), has_segments, classes, new_labels };
        Ok(Self(forkless_data::Index::of_contents(contents, &unlimited()).map_err(convert)?.into()))
    }

    /// The arguments of `of_contents`, unless the index is in a file.
    fn contents(&self) -> Option<Contents> {
        let IndexContents { root, rows, has_segments, classes, new_labels } = self.0.contents()?;
        Some((root.into(), rows, has_segments, classes, new_labels))
    }

    /// The length and the fingerprint, as one of `Columns.fingerprints`.
    fn fingerprints(&self) -> Vec<(u64, u64)> {
        vec![(self.0.len(), self.0.fingerprint())]
    }

    fn __len__(&self) -> usize {
        self.0.len() as usize
    }

    fn __getitem__(&self, index: u64) -> PyResult<(OsString, i64)> {
        if index >= self.0.len() {
            return Err(PyIndexError::new_err("dataset index out of range"));
        }
        Ok(self.0.get(index).map(|(path, label)| (path.into(), label))?)
    }

    fn classes(&self) -> Vec<String> {
        self.0.classes().to_vec()
    }

    fn labels(&self) -> PyResult<Vec<i64>> {
        (0..self.0.len()).map(|index| Ok(self.0.get(index)?.1)).collect()
    }

    fn size_bytes(&self) -> u64 {
        self.0.charged_bytes()
    }
}

#[pyfunction]
pub fn is_address(path: PathBuf) -> bool {
    forkless_core::dataset_api::is_address(&path)
}

#[pyfunction]
pub fn without_secrets(path: PathBuf) -> OsString {
    forkless_core::dataset_api::without_secrets(&path).into()
}

/// What Python gives one field to hold.
#[derive(FromPyObject)]
enum FieldData<'py> {
    Index(PyRef<'py, Index>),
    /// The type as JSON, the shape, the bytes, and the row at which each sample ends.
    Table(String, Vec<usize>, Bound<'py, PyBytes>, Option<Vec<u64>>),
    Source(PathBuf),
}

impl FieldData<'_> {
    fn into_column_data(self) -> PyResult<ColumnData> {
        Ok(match self {
            Self::Index(index) => ColumnData::Opened(index.0.clone()),
            Self::Source(path) => ColumnData::Path(path),
            Self::Table(dtype, shape, bytes, ends) => {
                let Some(values) =
                    Values::new(parse(&dtype)?, &shape, bytes.as_bytes().into(), ends)
                else {
                    return Err(PyValueError::new_err("a table does not have its shape"));
                };
                ColumnData::Values(values.into())
            }
        })
    }
}

#[derive(FromPyObject)]
enum TableSource<'py> {
    Arrays(Arrays<'py>),
    Files(Vec<PathBuf>),
}

#[pyclass(frozen, weakref, module = "forkless._native")]
pub struct Columns(pub Arc<[OpenColumn]>);

impl Columns {
    fn open(
        py: Python<'_>,
        mut description: Description,
        values: Vec<Option<FieldData<'_>>>,
    ) -> PyResult<Self> {
        let data = values.into_iter().map(|data| data.map(FieldData::into_column_data).transpose());
        description.set_field_data(data.collect::<PyResult<_>>()?);
        let columns = interruptible::run(py, move || description.open_columns(&unlimited()))?;
        Ok(Self(columns.map_err(convert)?.into()))
    }
}

#[pymethods]
impl Columns {
    /// Labelled images that are read where they are, in a uint8 array of `[N, H, W, C]`.
    #[staticmethod]
    fn of_pixels(array: &Bound<'_, PyAny>, labels: Vec<i64>) -> PyResult<Self> {
        let memory = Arc::new(crate::numpy_memory::NumpyMemory::new(array)?);
        let [_, shape @ ..]: [usize; 4] = array.getattr("shape")?.extract()?;
        let strides = array.getattr("strides")?.extract()?;
        let columns = forkless::python_api::Pixels::with_labels(memory, shape, strides, &labels);
        Ok(Self(columns.ok_or_else(|| PyValueError::new_err("a label has no image"))?.into()))
    }

    /// `options` is a config's `[dataset]` table as JSON, which may name any source. If it has
    /// `fields`, then `values` has what each one holds.
    #[new]
    fn new(
        py: Python<'_>,
        options: &str,
        values: Vec<Option<FieldData<'_>>>,
        shards: Vec<PathBuf>,
    ) -> PyResult<Self> {
        let mut description: Description = parse(options)?;
        description.shards = shards;
        Self::open(py, description, values)
    }

    /// As `new`, for a table: its files, or else its arrays. `folders` are the root of its relative
    /// paths, if one is given, and the working folder.
    #[staticmethod]
    fn of_table(
        py: Python<'_>,
        options: &str,
        values: Vec<Option<FieldData<'_>>>,
        table: TableSource<'_>,
        folders: (Option<PathBuf>, PathBuf),
    ) -> PyResult<Self> {
        let mut description: Description = parse(options)?;
        (description.root, description.working_folder) = (folders.0, Some(folders.1));
        match table {
            TableSource::Arrays(arrays) => description.given_table = Some(given_table(arrays)?),
            TableSource::Files(files) => description.table = files,
        }
        Self::open(py, description, values)
    }

    /// As `new`, for the LeRobot dataset at `root`.
    #[staticmethod]
    fn of_lerobot(py: Python<'_>, options: &str, root: PathBuf) -> PyResult<Self> {
        let mut description: Description = parse(options)?;
        description.lerobot = Some(root);
        Self::open(py, description, Vec::new())
    }

    /// Each one's name and its `type`.
    fn types(&self) -> Vec<(String, String)> {
        self.0.iter().map(OpenColumn::name_and_type).collect()
    }

    fn episode_ends(&self) -> Vec<u64> {
        self.0.first().map(OpenColumn::episode_ends).unwrap_or_default().into()
    }

    /// The patterns of shards that one pattern joins with `::`.
    #[staticmethod]
    fn split_pattern(pattern: PathBuf) -> PyResult<Vec<OsString>> {
        let parts = forkless_data::Shards::split_pattern(&pattern).map_err(convert)?;
        Ok(parts.into_iter().map(PathBuf::into_os_string).collect())
    }

    fn classes(&self) -> Vec<String> {
        let mut lists = self.0.iter().map(OpenColumn::classes);
        lists.find(|classes| !classes.is_empty()).unwrap_or_default().into()
    }

    /// The length and the fingerprint of each list of files.
    fn fingerprints(&self) -> Vec<(u64, u64)> {
        self.0.iter().filter_map(OpenColumn::fingerprint).collect()
    }

    /// What a saved state calls the shuffle of a new epoch, if these are shards.
    fn shard_order(&self) -> Option<&'static str> {
        Some(ShardOrder::of(self.0.iter().find_map(OpenColumn::shard_layout)?).name())
    }

    fn size_bytes(&self) -> u64 {
        self.0.iter().map(OpenColumn::size_bytes).sum()
    }
}

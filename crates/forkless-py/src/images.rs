//! Indexes of image files, chains of transforms, and datasets made of the two.

use std::{
    fmt::Display,
    io::BufReader,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use forkless::{
    Dataset, ImageDataset, ImageDatasetBuilder, Rng,
    bridge::{ImageLoader, MixedImages, PlannedImage},
};
use forkless_data::IndexBuilder;
use forkless_vision::{ImageError, Size};
use pyo3::{
    exceptions::{PyIndexError, PyValueError},
    prelude::*,
};

use crate::{
    array::Array,
    budget::Budget,
    errors::{self, convert},
    order::Stream,
    warnings,
};

/// The `[dataset]` table of a config, as JSON.
fn description(json: &str) -> PyResult<ImageDatasetBuilder> {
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
        let source = description(options)?.source(path, is_manifest);
        let source = root.into_iter().fold(source, ImageDatasetBuilder::root);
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
pub struct Chain(ImageLoader);

#[pymethods]
impl Chain {
    #[new]
    fn new(options: &str) -> PyResult<Self> {
        description(options)?.loader().map(Self).map_err(convert)
    }

    fn on_file(
        &self,
        py: Python<'_>,
        path: PathBuf,
        stream: &mut Stream,
        budget: &Budget,
    ) -> PyResult<Array> {
        run(py, Some(&path), stream, budget, |rng| self.0.plan(&path, rng))
    }

    fn on_encoded(
        &self,
        py: Python<'_>,
        data: &[u8],
        stream: &mut Stream,
        budget: &Budget,
    ) -> PyResult<Array> {
        run(py, None, stream, budget, |rng| self.0.plan_encoded(data.to_vec(), rng))
    }

    /// `pixels` are interleaved, and have as many channels as the chain.
    fn on_pixels(
        &self,
        py: Python<'_>,
        pixels: &[u8],
        size: (usize, usize),
        stream: &mut Stream,
        budget: &Budget,
    ) -> PyResult<Array> {
        run(py, None, stream, budget, |rng| {
            self.0.plan_pixels(Size::new(size.0, size.1), pixels.to_vec(), rng)
        })
    }
}

fn run(
    py: Python<'_>,
    path: Option<&Path>,
    stream: &mut Stream,
    budget: &Budget,
    plan: impl FnOnce(&mut Rng) -> Result<PlannedImage, ImageError> + Send,
) -> PyResult<Array> {
    let (budget, rng) = (budget.0.get()?, &mut stream.0);
    let result = py.detach(|| match plan(rng) {
        Ok(image) => {
            let (result, memory) = (image.result(), image.memory());
            budget.with_scratch(memory.scratch, memory.heap, |scratch| {
                Array::filled(&result.shape(), result.output.dtype, budget, |output| {
                    image.execute(scratch, output, &mut |_, _| ())
                })
            })
        }
        Err(error) => Ok(Err(error.into())),
    });
    result.map_err(convert)?.map_err(|cause| unloadable(path, &cause))
}

fn unloadable(path: Option<&Path>, cause: &dyn Display) -> PyErr {
    let name = path.map_or("the image".to_owned(), |path| format!("{path:?}"));
    errors::sample(format!("cannot load {name}: {cause}"), path, None)
}

/// The height and the width that loading gives, which for a turned TIFF are not the stored ones.
#[pyfunction]
pub fn probe(py: Python<'_>, path: PathBuf) -> PyResult<(usize, usize)> {
    let header = py.detach(|| {
        let (file, len) = forkless_data::open_regular(&path)?;
        forkless_vision::probe(&mut BufReader::new(file), len, false, u64::MAX)
    });
    let header = header.map_err(|cause| unloadable(Some(&path), &cause))?;
    let Size { height, width } = header.size;
    Ok(if header.orientation > 4 { (width, height) } else { (height, width) })
}

#[pyclass(frozen, module = "forkless._native")]
pub struct Images(pub Arc<MixedImages>);

#[pymethods]
impl Images {
    /// `selection` holds 64-bit indices into all the parts in turn.
    #[new]
    fn new(
        parts: Vec<(PyRef<'_, Index>, PyRef<'_, Chain>)>,
        selection: Option<&[u8]>,
    ) -> PyResult<Self> {
        let parts = parts.iter().map(|(index, chain)| {
            Arc::new(ImageDataset::from_parts(index.0.clone(), chain.0.clone()))
        });
        let selection = selection
            .map(|bytes| bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect());
        let images = MixedImages::new(parts.collect(), selection);
        Ok(Self(images.ok_or_else(|| PyIndexError::new_err("dataset index out of range"))?.into()))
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

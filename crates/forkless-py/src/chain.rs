//! A chain of transforms, which Python's datasets and functions call. It runs on the calling thread,
//! without the GIL.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use forkless::{
    BoxError, Sample,
    python_api::{Description, Planned, Planner, Reader, Recordset, probe_with},
};
use forkless_core::dataset_api::{ErrorInFile, Trouble, load_one_sample, without_secrets};
use forkless_vision::Size;
use pyo3::prelude::*;

use crate::{
    array::Array,
    budget::Budget,
    datasets::Dataset,
    errors::{self, convert, parse},
    order::Stream,
    reader::{self, reader},
    sources::{Columns, Index},
};

/// The random stream, the budget and the reader of the sample that makes a call.
pub type Context<'py> =
    (PyRefMut<'py, Stream>, PyRef<'py, Budget>, Option<PyRef<'py, reader::Reader>>);

#[pyclass(frozen, module = "forkless._native")]
pub struct Chain {
    description: Description,
    planner: Planner,
}

#[pymethods]
impl Chain {
    /// `options` is the `[dataset]` table of a config, as JSON.
    #[new]
    fn new(options: &str) -> PyResult<Self> {
        let description: Description = parse(options)?;
        Ok(Self { planner: description.planner().map_err(convert)?, description })
    }

    #[getter]
    fn has_views(&self) -> bool {
        self.planner.chain.views().is_some()
    }

    #[getter]
    fn moves_pixels(&self) -> bool {
        self.planner.chain.moves_pixels()
    }

    fn with_index(&self, index: &Index) -> PyResult<Dataset> {
        let columns = self.description.labelled_columns(index.0.clone()).map_err(convert)?;
        Recordset::new(columns.into(), self.planner.clone()).map(Dataset).map_err(convert)
    }

    /// `mask_fill` is what its steps pad a mask with, unless that has a fill of its own.
    fn with_columns(&self, columns: &Columns, mask_fill: i64) -> PyResult<Dataset> {
        let records = Recordset::new(columns.0.clone(), self.planner.clone()).map_err(convert)?;
        Ok(Dataset(records.with_mask_fill(mask_fill)))
    }

    fn on_file(&self, py: Python<'_>, path: PathBuf, context: Context<'_>) -> PyResult<Vec<Array>> {
        load(py, Some(&path), context, |reader, sample| {
            self.planner.plan_file(reader, &path, sample)
        })
    }

    fn on_encoded(
        &self,
        py: Python<'_>,
        data: &[u8],
        context: Context<'_>,
    ) -> PyResult<Vec<Array>> {
        load(py, None, context, |reader, sample| {
            self.planner.plan_encoded(reader, Arc::new(data.to_vec()), sample)
        })
    }

    /// `pixels` are interleaved, and have as many channels as the chain.
    fn on_pixels(
        &self,
        py: Python<'_>,
        pixels: &[u8],
        size: (usize, usize),
        position: usize,
        context: Context<'_>,
    ) -> PyResult<Vec<Array>> {
        let size = Size::new(size.0, size.1);
        load(py, None, context, |_, sample| {
            self.planner.plan_pixels(size, Arc::new(pixels.to_vec()), position, sample)
        })
    }
}

/// Loads one sample, and gives its fields.
pub fn load(
    py: Python<'_>,
    path: Option<&Path>,
    context: Context<'_>,
    plan: impl Fn(&Reader, &mut Sample<'_>) -> Result<Planned, BoxError> + Sync,
) -> PyResult<Vec<Array>> {
    let (mut stream, budget, own_reader) = context;
    let budget = budget.0.get()?;
    let rng = &mut stream.0;
    let reader = reader(own_reader.as_deref())?;
    let plan = |sample: &mut Sample<'_>| {
        let mut planned = plan(&reader, sample)?;
        planned.count_results_as_heap();
        let needs = planned.take_needs();
        Ok(((planned, needs.clone()), needs))
    };
    let execute = |(planned, needs): (Planned, forkless::Needs),
                   sample: &mut Sample<'_>,
                   scratch: &mut [u8]| {
        Array::filled(needs.shapes(), budget, |fields| planned.execute(sample, scratch, fields))
    };
    let start = Instant::now();
    let (result, time) =
        py.detach(|| (load_one_sample(budget, rng, plan, execute), start.elapsed()));
    if let Some(reader) = own_reader {
        reader.add_time(time);
    }
    result.map_err(convert)?.map_err(|cause| unloadable(path, cause))
}

fn unloadable(path: Option<&Path>, cause: BoxError) -> PyErr {
    let (other, cause) = ErrorInFile::split(cause);
    let path = other.or(path.map(without_secrets));
    let path = path.as_deref();
    let name = path.map_or("the image".to_owned(), |path| format!("{path:?}"));
    if let Some(trouble) = Trouble::of(&*cause) {
        return convert(trouble.into_error(name));
    }
    errors::sample(format!("cannot load {name}: {cause}"), path, None, &*cause)
}

/// The width, the height, the frames and their rate.
#[pyfunction]
pub fn probe(
    py: Python<'_>,
    path: PathBuf,
    budget: &Budget,
    own_reader: Option<&reader::Reader>,
) -> PyResult<(usize, usize, Option<u64>, Option<f64>)> {
    let budget = budget.0.get()?;
    let reader = reader(own_reader)?;
    let header = py.detach(|| probe_with(&reader, &path, budget)).map_err(convert)?;
    let header = header.map_err(|cause| unloadable(Some(&path), cause))?;
    Ok((header.width, header.height, header.frames, header.fps))
}

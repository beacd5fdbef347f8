//! A chain of transforms, which Python's datasets and functions call. It runs on the calling thread,
//! without the GIL.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use forkless::{
    BoxError, Sample,
    python_api::{self, Description, Input, Planned, Planner, Reader, Recordset, probe_with},
};
use forkless_core::dataset_api::{
    Bytes, ErrorInFile, Trouble, load_one_sample, try_load_one_sample, without_secrets,
};
use forkless_vision::Size;
use pyo3::{prelude::*, pybacked::PyBackedBytes};

use crate::{
    array::Array,
    budget::Budget,
    datasets::Dataset,
    encoded::Encoded,
    errors::{self, convert, parse},
    numpy_memory::NumpyMemory,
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

    /// An image, or a video if the chain has `frames`.
    #[pyo3(signature = (source, context, row = None))]
    fn on_source(
        &self,
        py: Python<'_>,
        source: Source<'_>,
        context: Context<'_>,
        row: Option<Row<'_>>,
    ) -> PyResult<Vec<Array>> {
        let bytes: Bytes;
        let (input, path) = match source {
            Source::Encoded(ref encoded) => (Input::Bytes(&encoded.get().bytes), None),
            Source::Bytes(given) => {
                bytes = Arc::new(given);
                (Input::Bytes(&bytes), None)
            }
            Source::Path(ref path) => (Input::Path(path), Some(path.as_path())),
        };
        load(py, path, context, Output { row, is_brief: false }, |reader, sample| {
            self.planner.plan_single(reader, input, self.description.frames.as_ref(), sample)
        })
    }

    /// `pixels` are interleaved, and have as many channels as the chain.
    #[pyo3(signature = (pixels, size, position, context, row = None))]
    fn on_pixels(
        &self,
        py: Python<'_>,
        pixels: PyBackedBytes,
        size: (usize, usize),
        position: usize,
        context: Context<'_>,
        row: Option<Row<'_>>,
    ) -> PyResult<Vec<Array>> {
        let size = Size::new(size.0, size.1);
        let is_small = |values: usize| values <= MOST_VALUES_WITH_THE_GIL;
        let is_brief = is_small(pixels.len())
            && row.as_ref().is_some_and(|(_, _, shape)| is_small(shape.iter().product()));
        let pixels: Bytes = Arc::new(pixels);
        load(py, None, context, Output { row, is_brief }, |_, sample| {
            self.planner.plan_pixels(size, pixels.clone(), position, sample)
        })
    }
}

#[derive(FromPyObject)]
enum Source<'py> {
    Encoded(Bound<'py, Encoded>),
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

/// A batch, the number of a row in it that is still unwritten, and the shape of a row.
pub type Row<'py> = (Bound<'py, NumpyMemory>, usize, Vec<usize>);

/// Passing the GIL to another thread and back takes longer than transforming so many.
const MOST_VALUES_WITH_THE_GIL: usize = 3 * 64 * 64;

/// Where a sample goes.
#[derive(Default)]
pub struct Output<'py> {
    /// It is written if the sample's one field has its shape. No field is then given.
    row: Option<Row<'py>>,
    /// Whether the work is so little that the GIL is kept.
    is_brief: bool,
}

/// Loads one sample, and gives its fields.
pub fn load(
    py: Python<'_>,
    path: Option<&Path>,
    context: Context<'_>,
    Output { row, is_brief }: Output<'_>,
    plan: impl Fn(&Reader, &mut Sample<'_>) -> Result<Planned, BoxError> + Sync,
) -> PyResult<Vec<Array>> {
    let (mut stream, budget, own_reader) = context;
    let budget = budget.0.get()?;
    let rng = &mut stream.0;
    let reader = reader(own_reader.as_deref())?;
    let row = row.as_ref().map(|(batch, at, shape)| (batch.get(), *at, &shape[..]));
    let plan = |sample: &mut Sample<'_>| {
        let mut planned = plan(&reader, sample)?;
        planned.count_results_as_heap();
        let needs = planned.take_needs();
        Ok(((planned, needs.clone()), needs))
    };
    let execute = |(planned, needs): (Planned, forkless::Needs),
                   sample: &mut Sample<'_>,
                   scratch: &mut [u8]| {
        let mut fill = |fields: &mut [&mut [u8]]| planned.execute(sample, scratch, fields);
        let mut fields = needs.shapes();
        match (row, fields.next(), fields.next()) {
            (Some((batch, at, wanted)), Some((dtype, shape)), None) if shape == wanted => {
                let len = shape.iter().product::<usize>() * dtype.size();
                batch.with_part(at, len, |row| fill(&mut [row])).map(|()| Vec::new())
            }
            _ => Array::filled(needs.shapes(), budget, fill),
        }
    };
    let start = Instant::now();
    let at_once = is_brief.then(|| try_load_one_sample(budget, rng, plan, execute)).flatten();
    let (result, time) = match at_once {
        Some(result) => (result, start.elapsed()),
        None => py.detach(|| (load_one_sample(budget, rng, plan, execute), start.elapsed())),
    };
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

/// The frames and the kind of a video in which any decoder finds the same frames, or None.
#[pyfunction]
pub fn plain_video(
    py: Python<'_>,
    path: PathBuf,
    budget: &Budget,
    own_reader: Option<&reader::Reader>,
) -> PyResult<Option<(u64, String)>> {
    let (budget, reader) = (budget.0.get()?, reader(own_reader)?);
    Ok(py.detach(|| python_api::plain_video(&reader, &path, budget)))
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

//! A chain of transforms, run on the calling thread without the GIL.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use forkless::{
    BoxError, Frames, Sample,
    bridge::{Loader, Planned, Reader, probe_with},
};
use forkless_core::bridge::load_alone;
use forkless_vision::Size;
use pyo3::prelude::*;

use crate::{
    array::Array,
    budget::Budget,
    datasets::description,
    errors::{self, convert},
    helpers::{Helpers, reader},
    order::Stream,
};

/// The random stream, the budget and the helpers of the sample that makes a call.
type Context<'py> = (PyRefMut<'py, Stream>, PyRef<'py, Budget>, Option<PyRef<'py, Helpers>>);

#[pyclass(frozen, module = "forkless._native")]
pub struct Chain {
    pub loader: Loader,
    pub frame_indices: bool,
}

#[pymethods]
impl Chain {
    #[new]
    fn new(options: &str) -> PyResult<Self> {
        let description = description(options)?;
        Ok(Self {
            loader: description.loader().map_err(convert)?,
            frame_indices: description.frame_indices,
        })
    }

    fn on_file(&self, py: Python<'_>, path: PathBuf, context: Context<'_>) -> PyResult<Array> {
        Ok(run(py, Some(&path), context, |reader, sample| self.loader.plan(reader, &path, sample))?
            .0)
    }

    /// The clip and its frames, which `choose` gives for a frame count and a rate, if it is given.
    fn on_video(
        &self,
        py: Python<'_>,
        path: PathBuf,
        choose: Option<Py<PyAny>>,
        context: Context<'_>,
    ) -> PyResult<(Array, Vec<u32>)> {
        // A sample may be planned again, but the user's function is called once.
        let (mut loader, chosen) =
            (self.loader.clone(), Arc::new(OnceLock::<PyResult<Vec<i64>>>::new()));
        if let Some(choose) = choose {
            let chosen = chosen.clone();
            loader.frames = Some(Frames::custom(move |count, fps, _| {
                let call = || Python::attach(|py| choose.call1(py, (count, fps))?.extract(py));
                chosen
                    .get_or_init(call)
                    .as_ref()
                    .cloned()
                    .map_err(|_| "its frames were not chosen".into())
            }));
        }
        let result =
            run(py, Some(&path), context, |reader, sample| loader.plan(reader, &path, sample));
        if let Some(Err(error)) = chosen.get() { Err(error.clone_ref(py)) } else { result }
    }

    fn on_encoded(&self, py: Python<'_>, data: &[u8], context: Context<'_>) -> PyResult<Array> {
        Ok(run(py, None, context, |reader, sample| {
            self.loader.plan_encoded(reader, data.into(), sample)
        })?
        .0)
    }

    /// `pixels` are interleaved, and have as many channels as the chain.
    fn on_pixels(
        &self,
        py: Python<'_>,
        pixels: &[u8],
        size: (usize, usize),
        context: Context<'_>,
    ) -> PyResult<Array> {
        let size = Size::new(size.0, size.1);
        Ok(run(py, None, context, |_, sample| {
            self.loader.plan_pixels(size, pixels.into(), sample)
        })?
        .0)
    }
}

fn run(
    py: Python<'_>,
    path: Option<&Path>,
    (mut stream, budget, helpers): Context<'_>,
    plan: impl Fn(&Reader, &mut Sample<'_>) -> Result<Planned, BoxError> + Sync,
) -> PyResult<(Array, Vec<u32>)> {
    let (budget, rng, reader) = (budget.0.get()?, &mut stream.0, reader(helpers.as_deref())?);
    let plan = |sample: &mut Sample<'_>| {
        let planned = plan(&reader, sample)?;
        let needs = planned.needs();
        Ok((planned, needs))
    };
    let execute = |planned: Planned, sample: &mut Sample<'_>, scratch: &mut [u8]| {
        let fill = |output: &mut [u8]| planned.execute(sample, scratch, output);
        Ok((Array::filled(&planned.shape, planned.dtype, budget, fill)?, planned.frames))
    };
    let result = py.detach(|| load_alone(budget, rng, plan, execute));
    result.map_err(convert)?.map_err(|cause| unloadable(path, &cause))
}

fn unloadable(path: Option<&Path>, cause: &BoxError) -> PyErr {
    let name = path.map_or("the image".to_owned(), |path| format!("{path:?}"));
    errors::sample(format!("cannot load {name}: {cause}"), path, None, &**cause)
}

/// The width, the height, the frames and their rate.
#[pyfunction]
pub fn probe(
    py: Python<'_>,
    path: PathBuf,
    budget: &Budget,
    helpers: Option<&Helpers>,
) -> PyResult<(usize, usize, Option<u64>, Option<f64>)> {
    let (budget, reader) = (budget.0.get()?, reader(helpers)?);
    let header = py.detach(|| probe_with(&reader, &path, budget)).map_err(convert)?;
    let header = header.map_err(|cause| unloadable(Some(&path), &cause))?;
    Ok((header.width, header.height, header.frames, header.fps))
}

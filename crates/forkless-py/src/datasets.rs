//! Columns together with their chain of transforms, alone or joined. Python loads single samples of
//! them, or gives them to the engine.

use std::sync::{Arc, OnceLock};

use forkless::{
    Dataset as _, Frames,
    python_api::{Joined, Recordset},
};
use forkless_core::dataset_api::BatchContext;
use pyo3::{exceptions::PyIndexError, prelude::*};

use crate::{
    array::Array,
    chain::{Context, load},
    errors::{convert, parse},
};

#[pyclass(frozen, module = "forkless._native")]
pub struct Dataset(pub Recordset);

#[pymethods]
impl Dataset {
    fn __len__(&self) -> usize {
        self.0.len() as usize
    }

    /// Each field's name, its numbers of clips and views, and whether it is text, and a list.
    fn groups(&self) -> Vec<(String, Vec<usize>, bool, bool)> {
        self.0
            .groups()
            .iter()
            .map(|group| (group.name.clone(), group.nesting.clone(), group.is_text, group.is_list))
            .collect()
    }

    #[getter]
    fn is_a_mosaic(&self) -> bool {
        self.0.is_a_mosaic()
    }

    /// `options` is the `mix` of a config, as JSON.
    fn mixed(&self, options: &str) -> PyResult<Self> {
        self.0.clone().mixed(parse(options)?).map(Self).map_err(convert)
    }

    /// A sample's fields. Each column of videos may have a function that gives its frames for a
    /// frame count and a rate. `batch` has the candidates and the bucket of a `BatchOrder`.
    fn load(
        &self,
        py: Python<'_>,
        index: u64,
        choosers: Vec<Option<Py<PyAny>>>,
        batch: (Vec<u64>, Option<[usize; 2]>),
        context: Context<'_>,
    ) -> PyResult<Vec<Array>> {
        let (candidates, bucket) = batch;
        if candidates.iter().chain([&index]).any(|&index| index >= self.0.len()) {
            return Err(PyIndexError::new_err("dataset index out of range"));
        }
        let candidates = (!candidates.is_empty()).then(|| candidates.into());
        let batch = BatchContext { candidates, bucket, is_in_order: false };
        let choices: Vec<Arc<Choice>> = choosers.iter().map(|_| Arc::default()).collect();
        let rules = choosers
            .into_iter()
            .zip(&choices)
            .map(|(choose, choice)| Some(rule(choose?, choice.clone())));
        let dataset = if choices.is_empty() { self.0.clone() } else { self.0.with_frames(rules) };
        let path = dataset.path(index);
        let result = load(py, path.as_deref(), context, Default::default(), |reader, sample| {
            *sample.batch() = batch.clone();
            dataset.clone().read_by(reader).plan_at(index, sample)
        });
        // An exception from the user's function is raised as it is, in place of the sample's error.
        match choices.iter().find_map(|choice| choice.get()?.as_ref().err()) {
            Some(error) => Err(error.clone_ref(py)),
            None => result,
        }
    }
}

/// What a user's function has returned or raised for one video.
type Choice = OnceLock<PyResult<Vec<i64>>>;

/// A sample may be planned again, but the user's function is called once.
fn rule(choose: Py<PyAny>, choice: Arc<Choice>) -> Frames {
    Frames::custom(move |count, fps, _| {
        let call = || Python::attach(|py| choose.call1(py, (count, fps))?.extract(py));
        choice.get_or_init(call).as_ref().cloned().map_err(|_| "its frames were not chosen".into())
    })
}

#[pyclass(frozen, module = "forkless._native")]
pub struct Samples(pub Joined);

#[pymethods]
impl Samples {
    /// `selection` holds 64-bit indices into all the parts in turn.
    #[new]
    fn new(parts: Vec<PyRef<'_, Dataset>>, selection: Option<&[u8]>) -> PyResult<Self> {
        let parts = parts.iter().map(|part| part.0.clone());
        let selection = selection
            .map(|bytes| bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect());
        let samples = Joined::new(parts.collect(), selection);
        Ok(Self(samples.ok_or_else(|| PyIndexError::new_err("dataset index out of range"))?))
    }

    fn __len__(&self) -> usize {
        self.0.len() as usize
    }

    fn fingerprint(&self) -> u64 {
        self.0.hooks().fingerprint()
    }

    /// The number of a sample's part, and its index there.
    fn locate(&self, index: u64) -> PyResult<(usize, u64)> {
        if index >= self.0.len() {
            return Err(PyIndexError::new_err("dataset index out of range"));
        }
        Ok(self.0.locate(index))
    }
}

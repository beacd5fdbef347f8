//! MixUp and CutMix on a batch that Python has made.

use forkless::{DType, Mix};
use forkless_core::dataset_api::FieldRows;
use pyo3::{exceptions::PyValueError, prelude::*};

use crate::{array::Array, budget::Budget, errors::parse, order::Stream};

/// A batch's type, as JSON, its shape and its bytes.
type Batch<'py> = (String, Vec<usize>, Bound<'py, pyo3::types::PyBytes>);

/// Joined copies of the pictures, and then the labels' shares.
#[pyfunction]
pub fn mix(
    py: Python<'_>,
    options: &str,
    pictures: Vec<Batch<'_>>,
    labels: Vec<i64>,
    is_channels_last: bool,
    mut stream: PyRefMut<'_, Stream>,
    budget: &Budget,
) -> PyResult<Vec<Array>> {
    let mix: Mix = parse(options)?;
    mix.validate().map_err(PyValueError::new_err)?;
    let shares = labels.iter().map(|&label| mix.one_hot(label)).collect::<Result<Vec<_>, _>>();
    let shares = shares.map_err(PyValueError::new_err)?.concat();
    let label_shape = [labels.len(), shares.len() / labels.len().max(1)];
    let channels = |shape: &[usize]| shape[shape.len() - if is_channels_last { 1 } else { 3 }];
    let mut fields = Vec::new();
    for (dtype, shape, bytes) in &pictures {
        if shape.len() < 4
            || shape[0] != labels.len()
            || shape.contains(&0)
            || channels(shape) != channels(&pictures[0].1)
        {
            let problem = format!(
                "mixing takes a batch of images or clips and a label for each, not {shape:?} and {} labels",
                labels.len()
            );
            return Err(PyValueError::new_err(problem));
        }
        fields.push((parse::<DType>(dtype)?, &shape[..], bytes.as_bytes()));
    }
    fields.push((DType::F32, &label_shape, bytemuck::cast_slice(&shares)));

    let budget = budget.0.get()?;
    let rng = &mut stream.0;
    let fill = |outputs: &mut [&mut [u8]]| {
        let mut stacks = Vec::new();
        for (output, &(dtype, shape, bytes)) in outputs.iter_mut().zip(&fields) {
            output.copy_from_slice(bytes);
            let rows = output.chunks_mut((bytes.len() / labels.len().max(1)).max(1)).collect();
            stacks.push(FieldRows { dtype, shape: shape[1..].into(), rows });
        }
        let labels = stacks.pop().expect("they have been added");
        mix.apply(stacks, labels, is_channels_last, rng);
        Ok(())
    };
    py.detach(|| Array::filled(fields.iter().map(|field| (field.0, field.1)), budget, fill))
}

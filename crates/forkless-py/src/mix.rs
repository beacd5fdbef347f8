//! MixUp and CutMix on a batch that Python has made.

use forkless::{DType, Mix};
use forkless_core::dataset_api::FieldRows;
use pyo3::{exceptions::PyValueError, prelude::*};

use crate::{array::Array, budget::Budget, errors::parse, order::Stream};

/// A batch's type, as JSON, its shape and its bytes.
type Batch<'py> = (String, Vec<usize>, Bound<'py, pyo3::types::PyBytes>);

#[derive(FromPyObject)]
pub enum Labels<'py> {
    /// Their shape, and their bytes as float32.
    Numbers(Vec<usize>, Bound<'py, pyo3::types::PyBytes>),
    Classes(Vec<i64>),
}

impl Labels<'_> {
    /// The shape and the bytes of the floats that are to be blended.
    fn as_floats(&self, mix: &Mix) -> Result<(Vec<usize>, Vec<u8>), String> {
        match self {
            Self::Numbers(shape, bytes) => {
                mix.check_labels(Some(
                    shape.get(1..).ok_or("the labels are one number, and no batch")?,
                ))?;
                Ok((shape.clone(), bytes.as_bytes().into()))
            }
            Self::Classes(classes) => {
                if !classes.is_empty() {
                    mix.check_labels(None)?;
                }
                let shares = classes.iter().map(|&class| mix.one_hot(class));
                let shares = shares.collect::<Result<Vec<_>, _>>()?.concat();
                let shape = vec![classes.len(), shares.len() / classes.len().max(1)];
                Ok((shape, bytemuck::cast_slice(&shares).into()))
            }
        }
    }
}

/// Joined copies of the pictures, and then the labels' shares.
#[pyfunction]
pub fn mix(
    py: Python<'_>,
    options: &str,
    pictures: Vec<Batch<'_>>,
    labels: Labels<'_>,
    is_channels_last: bool,
    mut stream: PyRefMut<'_, Stream>,
    budget: &Budget,
) -> PyResult<Vec<Array>> {
    let mix: Mix = parse(options)?;
    mix.validate().map_err(PyValueError::new_err)?;
    let (label_shape, shares) = labels.as_floats(&mix).map_err(PyValueError::new_err)?;
    let count = label_shape[0];
    let channels = |shape: &[usize]| shape[shape.len() - if is_channels_last { 1 } else { 3 }];
    let mut fields = Vec::new();
    for (dtype, shape, bytes) in &pictures {
        if shape.len() < 4
            || shape[0] != count
            || shape.contains(&0)
            || channels(shape) != channels(&pictures[0].1)
        {
            let problem = format!(
                "mixing takes a batch of images or clips and a label for each, not {shape:?} and {count} labels"
            );
            return Err(PyValueError::new_err(problem));
        }
        fields.push((parse::<DType>(dtype)?, &shape[..], bytes.as_bytes()));
    }
    fields.push((DType::F32, &label_shape, &shares));

    let budget = budget.0.get()?;
    let rng = &mut stream.0;
    let fill = |outputs: &mut [&mut [u8]]| {
        let mut stacks = Vec::new();
        for (output, &(dtype, shape, bytes)) in outputs.iter_mut().zip(&fields) {
            output.copy_from_slice(bytes);
            let rows = output.chunks_mut((bytes.len() / count.max(1)).max(1)).collect();
            stacks.push(FieldRows { dtype, shape: shape[1..].into(), rows });
        }
        let labels = stacks.pop().expect("they have been added");
        mix.apply(stacks, labels, is_channels_last, rng);
        Ok(())
    };
    py.detach(|| Array::filled(fields.iter().map(|field| (field.0, field.1)), budget, fill))
}

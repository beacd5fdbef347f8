//! Batches of [`forkless`] as [`tch`] tensors, without a copy.
//!
//! ```no_run
//! use forkless::{Budget, DataLoader, ImageDataset, transforms::*};
//! use forkless_tch::IntoTensors;
//!
//! let budget: Budget = "512MiB".parse()?;
//! let dataset = ImageDataset::folder("train").transform(RandomResizedCrop::new(224)).open(&budget)?;
//! for batch in &DataLoader::builder(dataset, &budget).batch_size(64).build()? {
//!     let [images, labels] = batch?.into_tensors();
//! }
//! # Ok::<(), forkless::Error>(())
//! ```
//!
//! A tensor owns its buffer. The buffer stays charged to the budget, and is not reused, until the
//! tensor and every view of it are gone. That includes what autograd saves for a backward pass.

mod hand_over;

use forkless::{Batch, Field};
use tch::Tensor;

/// Turns a [`Field`] into a tensor.
pub trait IntoTensor {
    /// A contiguous CPU tensor with the field's shape and type.
    fn into_tensor(self) -> Tensor;

    /// One tensor for each sample, as for boxes, whose number differs. They are views of one buffer.
    /// Those of a padded field keep their padding.
    fn into_sample_tensors(self) -> Vec<Tensor>;
}

impl IntoTensor for Field {
    fn into_tensor(self) -> Tensor {
        hand_over::tensor(self)
    }

    fn into_sample_tensors(self) -> Vec<Tensor> {
        if !self.is_list() {
            return self.into_tensor().unbind(0);
        }
        let sides = |shape: &Vec<usize>| shape.iter().map(|&side| side as i64).collect();
        let shapes: Vec<Vec<i64>> = self.sample_shapes().iter().map(sides).collect();
        let lens: Vec<i64> = shapes.iter().map(|shape| shape.iter().product()).collect();
        let parts = self.into_tensor().split_with_sizes(lens, 0);
        parts.iter().zip(shapes).map(|(part, shape)| part.view(&shape[..])).collect()
    }
}

/// Turns a [`Batch`] into tensors.
pub trait IntoTensors {
    /// One tensor for each field, in the dataset's order.
    ///
    /// # Panics
    /// If the batch does not have `N` fields.
    fn into_tensors<const N: usize>(self) -> [Tensor; N];
}

impl IntoTensors for Batch {
    fn into_tensors<const N: usize>(self) -> [Tensor; N] {
        let fields = <[Field; N]>::try_from(self.into_fields());
        fields
            .unwrap_or_else(|fields| panic!("{N} tensors were asked of {fields:?}"))
            .map(Field::into_tensor)
    }
}

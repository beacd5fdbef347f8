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
}

impl IntoTensor for Field {
    fn into_tensor(self) -> Tensor {
        hand_over::tensor(self)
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

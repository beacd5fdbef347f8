//! A dataset of image files with labels.

mod builder;
pub(crate) mod load;
pub(crate) mod mixed;

use std::{path::PathBuf, sync::Arc};

pub use builder::ImageDatasetBuilder;
use forkless_core::{BoxError, DType, Dataset, Needs, Sample, Slot};
use forkless_data::Index;
use load::{ImageLoader, PlannedImage};

/// Image files with labels. A batch has the fields `image` and `label` (int64).
#[derive(Debug)]
pub struct ImageDataset {
    index: Arc<Index>,
    loader: ImageLoader,
}

impl ImageDataset {
    /// A folder with a subfolder for each class, in the order of torchvision's `ImageFolder`.
    pub fn folder(root: impl Into<PathBuf>) -> ImageDatasetBuilder {
        ImageDatasetBuilder { folder: Some(root.into()), ..ImageDatasetBuilder::default() }
    }

    /// A text file with a path and a label on each line. Without labels, every label is -1.
    pub fn manifest(manifest: impl Into<PathBuf>) -> ImageDatasetBuilder {
        ImageDatasetBuilder { manifest: Some(manifest.into()), ..ImageDatasetBuilder::default() }
    }

    /// The samples of `index`, loaded by `loader`.
    #[doc(hidden)]
    pub fn from_parts(index: Arc<Index>, loader: ImageLoader) -> Self {
        Self { index, loader }
    }

    /// The name of each label. Empty for a manifest whose labels are numbers.
    pub fn classes(&self) -> &[String] {
        self.index.classes()
    }

    fn plan_at(
        &self,
        index: u64,
        sample: &mut Sample<'_>,
    ) -> Result<(PlannedImage, Needs), BoxError> {
        let image = self.loader.plan(&self.index.path(index), sample.rng())?;
        let (result, memory) = (image.result(), image.memory());
        let needs = Needs::new()
            .field("image", result.output.dtype, &result.shape())
            .field("label", DType::I64, &[])
            .scratch(memory.scratch)
            .heap(memory.heap);
        Ok((image, needs))
    }

    fn execute_at(
        &self,
        index: u64,
        image: &PlannedImage,
        sample: &mut Sample<'_>,
        mut slot: Slot<'_>,
    ) -> Result<(), BoxError> {
        slot.field(1)[0] = self.index.label(index);
        let output = slot.field(0);
        image.execute(slot.scratch, output, &mut |stage, time| sample.add_time(stage, time))
    }
}

impl Dataset for ImageDataset {
    type Plan = PlannedImage;

    fn len(&self) -> u64 {
        self.index.len()
    }

    fn plan(&self, sample: &mut Sample<'_>) -> Result<(PlannedImage, Needs), BoxError> {
        self.plan_at(sample.index(), sample)
    }

    fn execute(
        &self,
        image: PlannedImage,
        sample: &mut Sample<'_>,
        slot: Slot<'_>,
    ) -> Result<(), BoxError> {
        self.execute_at(sample.index(), &image, sample, slot)
    }

    fn path(&self, index: u64) -> Option<PathBuf> {
        Some(self.index.path(index))
    }
}

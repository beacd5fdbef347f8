//! A dataset of image files with labels.

mod builder;
mod load;

use std::path::PathBuf;

pub use builder::ImageDatasetBuilder;
use forkless_core::{BoxError, DType, Dataset, Needs, Sample, Slot};
use forkless_data::Index;
use load::{ImageLoader, PlannedImage};

/// Image files with labels. A batch has the fields `image` and `label` (int64).
#[derive(Debug)]
pub struct ImageDataset {
    index: Index,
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

    /// The name of each label. Empty for a manifest whose labels are numbers.
    pub fn classes(&self) -> &[String] {
        self.index.classes()
    }
}

impl Dataset for ImageDataset {
    type Plan = PlannedImage;

    fn len(&self) -> u64 {
        self.index.len()
    }

    fn plan(&self, sample: &mut Sample<'_>) -> Result<(PlannedImage, Needs), BoxError> {
        let image = self.loader.plan(&self.index.path(sample.index()), sample.rng())?;
        let (result, memory) = (image.result(), image.memory());
        let needs = Needs::new()
            .field("image", result.output.dtype, &result.shape())
            .field("label", DType::I64, &[])
            .scratch(memory.scratch)
            .heap(memory.heap);
        Ok((image, needs))
    }

    fn execute(
        &self,
        image: PlannedImage,
        sample: &mut Sample<'_>,
        mut slot: Slot<'_>,
    ) -> Result<(), BoxError> {
        slot.field(1)[0] = self.index.label(sample.index());
        let output = slot.field(0);
        image.execute(slot.scratch, output, &mut |stage, time| sample.add_time(stage, time))
    }

    fn path(&self, index: u64) -> Option<PathBuf> {
        Some(self.index.path(index))
    }
}

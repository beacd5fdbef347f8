//! Datasets of images or videos with labels.

mod builder;
pub(crate) mod description;
pub(crate) mod load;
pub(crate) mod mixed;

use std::{path::PathBuf, sync::Arc};

pub use builder::{ImageDatasetBuilder, VideoDatasetBuilder};
use description::Description;
use forkless_core::{BoxError, DType, Dataset, Needs, Sample, Slot};
use forkless_data::Index;
use forkless_video::Frames;
use load::{Loader, Planned};

use crate::job::Reader;

/// The files of an index, loaded in one way.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Labelled {
    pub index: Arc<Index>,
    pub loader: Loader,
    pub frame_indices: bool,
    pub reader: Reader,
}

impl Labelled {
    fn plan_at(&self, index: u64, sample: &mut Sample<'_>) -> Result<(Planned, Needs), BoxError> {
        let planned = self.loader.plan(&self.reader, &self.index.path(index), sample)?;
        let name = if self.loader.frames.is_some() { "clip" } else { "image" };
        let mut needs = planned.needs().field(name, planned.dtype, &planned.shape).field(
            "label",
            DType::I64,
            &[],
        );
        if self.frame_indices {
            needs = needs.annotation("frame_indices", DType::I64, &[planned.frames.len()]);
        }
        Ok((planned, needs))
    }

    fn execute_at(
        &self,
        index: u64,
        planned: &Planned,
        sample: &mut Sample<'_>,
        mut slot: Slot<'_>,
    ) -> Result<(), BoxError> {
        slot.field(1)[0] = self.index.label(index);
        if self.frame_indices {
            slot.field::<i64>(2)
                .iter_mut()
                .zip(&planned.frames)
                .for_each(|(to, &frame)| *to = frame.into());
        }
        let output = slot.field(0);
        planned.execute(sample, slot.scratch, output)
    }
}

/// Image files with labels. A batch has the fields `image` and `label` (int64).
#[derive(Debug)]
pub struct ImageDataset(Labelled);

/// Videos, or folders of numbered frames, with labels. A batch has the fields `clip` and `label`.
///
/// Reading video files takes the cargo feature `video`.
#[derive(Debug)]
pub struct VideoDataset(Labelled);

impl ImageDataset {
    /// A folder with a subfolder for each class, in the order of torchvision's `ImageFolder`.
    pub fn folder(root: impl Into<PathBuf>) -> ImageDatasetBuilder {
        ImageDatasetBuilder(Description::default().source(root.into(), false))
    }

    /// A text file with a path and a label on each line. Without labels, every label is -1.
    pub fn manifest(manifest: impl Into<PathBuf>) -> ImageDatasetBuilder {
        ImageDatasetBuilder(Description::default().source(manifest.into(), true))
    }
}

impl VideoDataset {
    /// A folder with a subfolder for each class, in the order of their names.
    pub fn folder(root: impl Into<PathBuf>) -> VideoDatasetBuilder {
        VideoDatasetBuilder(Description::default().source(root.into(), false))
            .frames(Frames::default())
    }

    /// A text file with a path and a label on each line. Without labels, every label is -1.
    pub fn manifest(manifest: impl Into<PathBuf>) -> VideoDatasetBuilder {
        VideoDatasetBuilder(Description::default().source(manifest.into(), true))
            .frames(Frames::default())
    }
}

macro_rules! labelled_dataset {
    ($dataset:ident) => {
        impl $dataset {
            /// The name of each label. Empty for a manifest whose labels are numbers.
            pub fn classes(&self) -> &[String] {
                self.0.index.classes()
            }
        }

        impl Dataset for $dataset {
            type Plan = Planned;

            fn len(&self) -> u64 {
                self.0.index.len()
            }

            fn plan(&self, sample: &mut Sample<'_>) -> Result<(Planned, Needs), BoxError> {
                self.0.plan_at(sample.index(), sample)
            }

            fn execute(
                &self,
                planned: Planned,
                sample: &mut Sample<'_>,
                slot: Slot<'_>,
            ) -> Result<(), BoxError> {
                self.0.execute_at(sample.index(), &planned, sample, slot)
            }

            fn path(&self, index: u64) -> Option<PathBuf> {
                Some(self.0.index.path(index))
            }
        }
    };
}

labelled_dataset!(ImageDataset);
labelled_dataset!(VideoDataset);

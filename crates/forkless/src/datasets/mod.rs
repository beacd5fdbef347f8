//! The datasets that Rust programs open.

mod builder;
mod open;

use std::path::PathBuf;

pub use builder::{ImageDatasetBuilder, RecordsBuilder, VideoDatasetBuilder};
use forkless_core::{BoxError, Dataset, Needs, Sample, Slot, dataset_api::Hooks};
use forkless_video::Frames;

use crate::{
    record::{Column, Planned, Recordset},
    source::Description,
};

/// Image files with labels. A batch has the fields `image` and `label` (int64).
///
/// ```
/// # use forkless::{transforms::*, *};
/// # let folder = tempfile::tempdir()?;
/// # let list = folder.path().join("list.txt");
/// # std::fs::write(folder.path().join("dot.ppm"), b"P6 1 1 255 abc")?;
/// # std::fs::write(&list, "dot.ppm 7\ndot.ppm 8\n")?;
/// let budget = Budget::new(64 << 20);
/// let dataset = ImageDataset::manifest(list).cache(Cache::new(1 << 20)).open(&budget)?;
/// let loader = DataLoader::builder(dataset, &budget).build()?;
/// let first = loader.iter().next().unwrap()?;
/// assert_eq!(first["image"].values::<u8>(), b"abc");
///
/// let state: LoaderState = loader.state_dict();
/// loader.load_state_dict(&state)?;
/// assert_eq!(loader.iter().next().unwrap()?["label"].values::<i64>(), [8]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct ImageDataset(Recordset);

/// Videos, or folders of numbered frames, with labels. A batch has the fields `clip` and `label`.
///
/// Reading video files takes the cargo feature `video`.
///
/// ```
/// # use forkless::{transforms::*, *};
/// # let folder = tempfile::tempdir()?;
/// # let root = folder.path();
/// # std::fs::create_dir_all(root.join("run/first"))?;
/// # for name in ["1.ppm", "2.ppm"] { std::fs::write(root.join("run/first").join(name), b"P6 1 1 255 abc")? }
/// let budget = Budget::new(64 << 20);
/// let dataset = VideoDataset::folder(root).frames(Frames::window(4)).transform(Resize::new(8)).open(&budget)?;
/// let batch = DataLoader::builder(dataset, &budget).build()?.iter().next().unwrap()?;
/// assert_eq!(batch["clip"].shape(), [1, 4, 3, 8, 8]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct VideoDataset(Recordset);

/// Samples of named fields, which one draw of the transforms moves together.
///
/// ```no_run
/// use forkless::{Budget, Column, Records, transforms::*};
///
/// let columns = [Column::images("image", "voc/images"), Column::masks("mask", "voc/masks").fill(255)];
/// let dataset = Records::builder(columns).transform(RandomResizedCrop::new(480)).open(&Budget::default())?;
/// # Ok::<(), forkless::Error>(())
/// ```
#[derive(Debug)]
pub struct Records(Recordset);

impl Records {
    /// The images of a file of COCO's annotations, with the fields `image`, `boxes`, `labels`,
    /// `iscrowd`, `image_id`, `original_size` and `size`. Its file names start from `root`.
    pub fn coco(file: impl Into<PathBuf>) -> RecordsBuilder {
        RecordsBuilder(Description { coco: Some(file.into()), ..Description::default() })
    }

    /// The rows of Parquet, Arrow, CSV or JSON Lines files, with a field for each column. For other
    /// fields, give [`builder`](Self::builder) those, and then the [`table`](RecordsBuilder::table).
    ///
    /// Parquet and Arrow take the cargo feature `tables`.
    pub fn table(files: impl Into<PathBuf>) -> RecordsBuilder {
        RecordsBuilder(Description::default()).table(files)
    }

    /// The frames of a dataset in LeRobot's format, with lerobot's keys. Pictures are float32 unless
    /// `dtype` says otherwise. It takes the cargo features `tables` and `video`.
    pub fn lerobot(root: impl Into<PathBuf>) -> RecordsBuilder {
        RecordsBuilder(Description { lerobot: Some(root.into()), ..Description::default() })
    }

    /// A batch has the columns' fields, in their order.
    pub fn builder(columns: impl IntoIterator<Item = Column>) -> RecordsBuilder {
        RecordsBuilder(Description {
            fields: Some(columns.into_iter().collect()),
            ..Description::default()
        })
    }
}

impl ImageDataset {
    /// A folder with a subfolder for each class, in the order of torchvision's `ImageFolder`.
    pub fn folder(root: impl Into<PathBuf>) -> ImageDatasetBuilder {
        ImageDatasetBuilder(Description { folder: Some(root.into()), ..Description::default() })
    }

    /// A text file with a path and a label on each line. Without labels, every label is -1.
    pub fn manifest(manifest: impl Into<PathBuf>) -> ImageDatasetBuilder {
        ImageDatasetBuilder(Description {
            manifest: Some(manifest.into()),
            ..Description::default()
        })
    }
}

impl VideoDataset {
    /// A folder with a subfolder for each class, in the order of their names.
    pub fn folder(root: impl Into<PathBuf>) -> VideoDatasetBuilder {
        VideoDatasetBuilder(Description { folder: Some(root.into()), ..Description::default() })
            .frames(Frames::default())
    }

    /// A text file with a path and a label on each line. Without labels, every label is -1.
    pub fn manifest(manifest: impl Into<PathBuf>) -> VideoDatasetBuilder {
        VideoDatasetBuilder(Description {
            manifest: Some(manifest.into()),
            ..Description::default()
        })
        .frames(Frames::default())
    }
}

macro_rules! dataset {
    ($dataset:ident) => {
        impl $dataset {
            /// The name of each label. Empty for a manifest whose labels are numbers.
            pub fn classes(&self) -> &[String] {
                self.0.classes()
            }

            /// The label that its folder or manifest gives a sample, or -1. `None` if the dataset has
            /// neither, or no such sample.
            pub fn label(&self, index: u64) -> Option<i64> {
                let files = self.0.first_index().filter(|files| index < files.len())?;
                Some(files.get(index).ok()?.1)
            }
        }

        impl Dataset for $dataset {
            type Plan = Planned;

            fn len(&self) -> u64 {
                self.0.len()
            }

            fn plan(&self, sample: &mut Sample<'_>) -> Result<(Planned, Needs), BoxError> {
                self.0.plan(sample)
            }

            fn execute(
                &self,
                planned: Planned,
                sample: &mut Sample<'_>,
                slot: Slot<'_>,
            ) -> Result<(), BoxError> {
                self.0.execute(planned, sample, slot)
            }

            fn path(&self, index: u64) -> Option<PathBuf> {
                self.0.path(index)
            }

            fn hooks(&self) -> &dyn Hooks {
                &self.0
            }
        }
    };
}

dataset!(ImageDataset);
dataset!(VideoDataset);
dataset!(Records);

//! The builders with which Rust programs describe a dataset. Each method sets one key of a config's
//! `[dataset]` table.

use std::{path::PathBuf, time::Duration};

use forkless_core::{Budget, Cache, DType, Error};
use forkless_data::{Classes, Names};
use forkless_video::Frames;
use forkless_vision::{Channels, Layout, Mix, Transform};
use serde::Deserialize;

use super::{ImageDataset, Records, VideoDataset};
use crate::source::{Description, ManifestColumn};

/// An [`ImageDataset`] that is yet to be opened.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
#[must_use]
pub struct ImageDatasetBuilder(pub(super) Description);

/// A [`VideoDataset`] that is yet to be opened.
#[derive(Clone, Debug)]
#[must_use]
pub struct VideoDatasetBuilder(pub(super) Description);

/// [`Records`] that are yet to be opened.
#[derive(Clone, Debug)]
#[must_use]
pub struct RecordsBuilder(pub(super) Description);

macro_rules! shared_settings {
    ($dataset:ident) => {
        /// Adds a transform to the end of the chain. One draw of it serves a whole clip.
        pub fn transform(mut self, transform: impl Into<Transform>) -> Self {
            self.0.transforms.push(transform.into());
            self
        }

        /// Applies MixUp or CutMix to each batch, whose `label` is then float32 `[B, classes]`.
        pub fn mix(self, mix: Mix) -> Self {
            Self(Description { mix: Some(mix), ..self.0 })
        }

        /// The channels that every picture is converted to. The default is RGB.
        pub fn channels(self, channels: Channels) -> Self {
            Self(Description { channels, ..self.0 })
        }

        /// The type of the result. The default is float32 after `ToTensor`, and otherwise uint8.
        pub fn dtype(self, dtype: DType) -> Self {
            Self(Description { dtype: Some(dtype), ..self.0 })
        }

        /// The order of the result's axes. The default is `CHW` for images and `TCHW` for clips.
        pub fn layout(self, layout: Layout) -> Self {
            Self(Description { layout, ..self.0 })
        }

        /// Whether to turn image files upright by their EXIF orientation before any transform. By
        /// default it is ignored, as torchvision ignores it, except in a table. A video's rotation is
        /// always applied.
        pub fn exif(self, exif: bool) -> Self {
            Self(Description { exif: Some(exif), ..self.0 })
        }

        /// Whether a JPEG that is resized to half its size or less is decoded at a half, a quarter
        /// or an eighth of it. That is faster and changes the pixels a little, so it is off by default.
        /// With it, a cache holds the files' bytes and never pixels.
        pub fn reduced_decode(self, reduced_decode: bool) -> Self {
            Self(Description { reduced_decode, ..self.0 })
        }

        /// A picture whose header claims more pixels is a sample error. The default is 2^28 for
        /// image files and 2^26 for videos.
        pub fn max_pixels(self, pixels: u64) -> Self {
            Self(Description { max_pixels: Some(pixels), ..self.0 })
        }

        /// The folder that a manifest's relative paths start from. The default is the manifest's.
        /// For records it is where their columns' relative paths start.
        pub fn root(self, root: impl Into<PathBuf>) -> Self {
            Self(Description { root: Some(root.into()), ..self.0 })
        }

        /// A manifest's column of paths, by heading or by number from 1. By default it is detected.
        pub fn path_column(self, column: impl ToString) -> Self {
            Self(Description {
                path_column: Some(ManifestColumn::Heading(column.to_string())),
                ..self.0
            })
        }

        /// A manifest's column of labels, likewise, or `""` for none.
        pub fn label_column(self, column: impl ToString) -> Self {
            Self(Description {
                label_column: Some(ManifestColumn::Heading(column.to_string())),
                ..self.0
            })
        }

        /// Whether a manifest's labels are class names even where they look like numbers.
        pub fn class_names(self, class_names: bool) -> Self {
            Self(Description { class_names, ..self.0 })
        }

        /// The class names in the order of their labels, such as `train.classes()`, or [`Classes::Own`].
        /// By default names are sorted, and it is an error if another dataset of this process has
        /// much the same names with other labels.
        pub fn classes(self, classes: impl Into<Classes>) -> Self {
            Self(Description { classes: Some(classes.into()), ..self.0 })
        }

        /// Keeps files or their pixels between epochs, within the budget. By default nothing is kept.
        pub fn cache(self, cache: Cache) -> Self {
            Self(Description { cache: Some(cache), ..self.0 })
        }

        /// Whether to decode in helper processes, so that a file which crashes or hangs a decoder
        /// is only a sample error. They run the `forkless` command, which must be beside this
        /// program or on the `PATH`. The default is to decode in this process.
        pub fn isolate(self, isolate: bool) -> Self {
            Self(Description { isolate: Some(isolate), ..self.0 })
        }

        /// How long a helper may make no progress before it is replaced. The default is 30 seconds.
        pub fn isolate_timeout(self, limit: Duration) -> Self {
            Self(Description { isolate_timeout: Some(limit.as_secs_f64()), ..self.0 })
        }

        /// Checks the settings and reads the list of samples, which stays charged to `budget`.
        pub fn open(self, budget: &Budget) -> Result<$dataset, Error> {
            self.0.open(budget).map($dataset)
        }
    };
}

impl ImageDatasetBuilder {
    shared_settings!(ImageDataset);
}

impl RecordsBuilder {
    /// Adds tar shards in WebDataset's layout, such as `train-{000..146}.tar`. Each column's files
    /// are then the extension of its members.
    pub fn shards(mut self, pattern: impl Into<PathBuf>) -> Self {
        self.0.shards.push(pattern.into());
        self
    }

    /// Whether a file that lacks a partner in another folder is left out. By default it is an error.
    pub fn skip_unpaired(self, skip_unpaired: bool) -> Self {
        Self(Description { skip_unpaired, ..self.0 })
    }

    /// Takes from the columns' folders only the files of these stems, in this order. It is a list, or
    /// the path of a file with one on each line.
    pub fn names(self, names: impl Into<Names>) -> Self {
        Self(Description { names: Some(names.into()), ..self.0 })
    }

    /// For COCO's JSON: whether there is a field `masks`, with a mask for each box. By default there is not.
    pub fn masks(self, masks: bool) -> Self {
        Self(Description { masks, ..self.0 })
    }

    /// For COCO's JSON: whether there is a field `keypoints`, with points for each box. By default there is not.
    pub fn keypoints(self, keypoints: bool) -> Self {
        Self(Description { keypoints, ..self.0 })
    }

    /// For COCO's keypoints: which point takes each one's place in a mirror image. By default, points
    /// whose names differ in "left" and "right" change places.
    pub fn flip_order(self, order: impl Into<Vec<usize>>) -> Self {
        Self(Description { flip_order: Some(order.into()), ..self.0 })
    }

    /// Takes the samples from the rows of a table: a file, a pattern, an address, or a folder that
    /// `datasets` has saved. Each call adds files. A column's files are then the name of a column of
    /// the table, or a template such as `train/{id}.jpg`.
    pub fn table(mut self, files: impl Into<PathBuf>) -> Self {
        self.0.table.push(files.into());
        self
    }

    /// For a table without other fields, or for LeRobot: the columns to load. The default is all.
    pub fn columns(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self(Description { columns: Some(names.into_iter().map(Into::into).collect()), ..self.0 })
    }

    /// For a table: which frames make a clip, in a column of videos that does not say.
    pub fn frames(self, frames: Frames) -> Self {
        Self(Description { frames: Some(frames), ..self.0 })
    }

    /// For LeRobot: gives `key` the values at these seconds from the sample's own, on a new first
    /// axis. The field `KEY_is_pad` says which of them lie outside the episode.
    pub fn delta_timestamps(mut self, key: &str, seconds: impl Into<Vec<f64>>) -> Self {
        self.0.delta_timestamps.insert(key.into(), seconds.into());
        self
    }

    /// For LeRobot: the episodes to load. The default is all.
    pub fn episodes(self, episodes: impl Into<Vec<u64>>) -> Self {
        Self(Description { episodes: Some(episodes.into()), ..self.0 })
    }

    /// For LeRobot: how many seconds a frame may be from its timestamp. The default is 0.0001.
    pub fn tolerance_s(self, seconds: f64) -> Self {
        Self(Description { tolerance_s: Some(seconds), ..self.0 })
    }

    /// For LeRobot: how many frames at the start of each episode are no samples. Deltas still reach them.
    pub fn drop_n_first_frames(self, frames: u64) -> Self {
        Self(Description { drop_n_first_frames: frames, ..self.0 })
    }

    /// Likewise at its end.
    pub fn drop_n_last_frames(self, frames: u64) -> Self {
        Self(Description { drop_n_last_frames: frames, ..self.0 })
    }

    shared_settings!(Records);
}

impl VideoDatasetBuilder {
    /// Which frames make a clip. The default is the middle ones of 8 segments.
    pub fn frames(self, frames: Frames) -> Self {
        Self(Description { frames: Some(frames), ..self.0 })
    }

    /// Whether batches have a third field, `frame_indices`. By default they do not.
    pub fn frame_indices(self, frame_indices: bool) -> Self {
        Self(Description { frame_indices, ..self.0 })
    }

    /// A manifest's column of the second at which each sample starts in its video, by heading or by
    /// number from 1. `""` says that the files are already cut.
    pub fn start_column(self, column: impl ToString) -> Self {
        Self(self.0.with_segment_columns(Some(column.to_string()), None))
    }

    /// Likewise for the second at which it ends.
    pub fn end_column(self, column: impl ToString) -> Self {
        Self(self.0.with_segment_columns(None, Some(column.to_string())))
    }

    shared_settings!(VideoDataset);
}

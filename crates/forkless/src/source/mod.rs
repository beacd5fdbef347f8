//! The `[dataset]` table, and the sources of samples that it can name. The Rust builders, config
//! files and Python all fill in a [`Description`], and opening it asks the source for its columns.
//!
//! To add a source, implement [`DatasetSource`] in a module of its own. Then add it to `SOURCES`,
//! and its keys to `Description`. That is all that configs, the command and the Python binding need.

mod coco;
mod fields;
mod folder;
mod labelled;
mod lerobot;
mod manifest;
mod partners;
mod segments;
mod shards;
mod table;
mod unused;
mod windows;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use forkless_core::{Budget, ByteSize, Cache, DType, Error, dataset_api::join};
use forkless_data::{Classes, GivenTable, Index, ManifestOptions, Names};
use forkless_video::Frames;
use forkless_vision::{Channels, Layout, Mix, Nearest, Transform};
pub(crate) use lerobot::with_floats;
use serde::{Deserialize, Deserializer, de::Error as _};

use crate::record::{Column, ColumnData, Files, OpenColumn};

/// The command tries them in this order on a path, so a manifest, which any file may be, comes last.
const SOURCES: &[&dyn DatasetSource] = &[
    &lerobot::LeRobot,
    &table::TableSource,
    &coco::Coco,
    &shards::Shards,
    &fields::Fields,
    &folder::Folder,
    &manifest::Manifest,
];

/// A place that a dataset's samples come from. Its settings are keys of the [`Description`].
trait DatasetSource {
    /// Whether the description has the key that chooses this source.
    fn is_chosen(&self, description: &Description) -> bool;

    /// Refuses other keys that do not go with it, where it can say more than that two sources were
    /// chosen.
    fn check(&self, _description: &Description) -> Result<(), Error> {
        Ok(())
    }

    /// Lists the samples, as columns of any kinds. A column may have files, or values in memory.
    ///
    /// Make each one with a constructor of [`Column`], and pass them to `fields::open_columns`.
    fn open(&self, description: &Description, budget: &Budget) -> Result<Vec<OpenColumn>, Error>;

    /// Makes its own relative paths start from `folder`, which holds the config. `root` is left alone.
    fn resolve_paths(&self, description: &mut Description, folder: &Path);

    /// Points it at other data, as the command's `--data` does.
    fn set_data(&self, description: &mut Description, data: PathBuf);

    /// The file that lists its samples, if one does. `forkless check` will not overwrite it.
    fn list_file<'a>(&self, _description: &'a Description) -> Option<&'a Path> {
        None
    }

    /// If `path` is data of this source, the TOML that the command loads it with when it is given no
    /// config. The path is then put in with `set_data`.
    fn default_config(&self, _path: &Path) -> Option<String> {
        None
    }
}

/// The `[dataset]` table of a config.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Description {
    pub(crate) folder: Option<PathBuf>,
    pub(crate) manifest: Option<PathBuf>,
    pub(crate) coco: Option<PathBuf>,
    /// Whether COCO's boxes come with their masks.
    pub(crate) masks: bool,
    /// Whether they come with their keypoints.
    pub(crate) keypoints: bool,
    pub(crate) flip_order: Option<Vec<usize>>,
    /// The columns of a dataset of records.
    pub(crate) fields: Option<Vec<Column>>,
    pub(crate) skip_unpaired: bool,
    pub(crate) names: Option<Names>,
    /// Patterns of the tar files whose members the fields are.
    #[serde(deserialize_with = "one_or_more")]
    pub shards: Vec<PathBuf>,
    /// The files of a table, or patterns of them.
    #[serde(deserialize_with = "one_or_more")]
    pub table: Vec<PathBuf>,
    /// A table that Python has open.
    #[serde(skip)]
    pub given_table: Option<GivenTable>,
    /// Python's when the dataset was made, for a table's relative paths.
    #[serde(skip)]
    pub working_folder: Option<PathBuf>,
    /// Those of a table or of LeRobot that are loaded.
    pub(crate) columns: Option<Vec<String>>,
    /// The folder of a LeRobot dataset.
    pub lerobot: Option<PathBuf>,
    pub(crate) delta_timestamps: BTreeMap<String, Vec<f64>>,
    pub(crate) episodes: Option<Vec<u64>>,
    pub(crate) tolerance_s: Option<f64>,
    pub(crate) drop_n_first_frames: u64,
    pub(crate) drop_n_last_frames: u64,
    #[serde(deserialize_with = "size_or_table")]
    pub(crate) cache: Option<Cache>,
    /// Where a manifest's or the fields' relative paths start.
    pub root: Option<PathBuf>,
    pub(crate) path_column: Option<ManifestColumn>,
    pub(crate) label_column: Option<ManifestColumn>,
    pub(crate) class_names: bool,
    pub(crate) classes: Option<Classes>,
    pub(crate) start_column: Option<ManifestColumn>,
    pub(crate) end_column: Option<ManifestColumn>,
    /// With this, a folder or a manifest is one of videos.
    pub frames: Option<Frames>,
    /// Whether a clip comes with the numbers of its frames.
    pub(crate) frame_indices: bool,
    pub(crate) transforms: Vec<Transform>,
    pub(crate) mix: Option<Mix>,
    pub(crate) channels: Channels,
    pub(crate) dtype: Option<DType>,
    pub(crate) layout: Layout,
    pub(crate) exif: Option<bool>,
    /// Python sets it for the datasets of libraries that read with Pillow.
    pub(crate) clip_deep_grey: bool,
    /// Python sets it for a library that gives an image the channels of its file. Any other is then
    /// an error, and that library is asked.
    pub(crate) only_stored_channels: bool,
    /// Python sets it for the resizes of torchvision v2.
    pub(crate) nearest_for_masks: Nearest,
    pub(crate) reduced_decode: bool,
    pub(crate) max_pixels: Option<u64>,
    pub(crate) isolate: Option<bool>,
    /// The command's number of threads. With it, videos are isolated unless `isolate` says no.
    #[serde(skip)]
    pub(crate) threads_of_command: Option<usize>,
    pub(crate) isolate_timeout: Option<f64>,
}

impl Description {
    fn chosen_sources(&self) -> Vec<&'static dyn DatasetSource> {
        SOURCES.iter().copied().filter(|source| source.is_chosen(self)).collect()
    }

    /// Lists the samples of the one source that it names.
    pub fn open_columns(&self, budget: &Budget) -> Result<Vec<OpenColumn>, Error> {
        coco::check_keys(self)?;
        lerobot::check_keys(self)?;
        let sources = self.chosen_sources();
        for source in &sources {
            source.check(self)?;
        }
        let [source] = sources[..] else {
            return Err(Error::InvalidArgument(
                "give the dataset either a folder or a manifest, or fields, a table or lerobot"
                    .into(),
            ));
        };
        source.open(self, budget)
    }

    /// Makes its relative paths start from `folder`.
    pub(crate) fn resolve_paths(&mut self, folder: &Path) {
        for source in self.chosen_sources() {
            source.resolve_paths(self, folder);
        }
        resolve(&mut self.root, folder);
    }

    /// Points its source at `data`. If it names no source, `data` is a folder or a manifest.
    pub(crate) fn set_data(&mut self, data: PathBuf) {
        match self.chosen_sources().first() {
            Some(source) => source.set_data(self, data),
            None => labelled::set_data(self, data),
        }
    }

    /// The file that lists its samples, if one does.
    pub fn list_file(&self) -> Option<&Path> {
        self.chosen_sources().into_iter().find_map(|source| source.list_file(self))
    }

    /// Settles what a manifest leaves open, as far as these are given.
    pub fn with_columns(
        self,
        path: Option<String>,
        label: Option<String>,
        class_names: bool,
    ) -> Self {
        Self {
            path_column: path.map(ManifestColumn::Heading).or(self.path_column),
            label_column: label.map(ManifestColumn::Heading).or(self.label_column),
            class_names: self.class_names || class_names,
            ..self
        }
    }

    /// Names a manifest's columns of segments, as far as these are given.
    pub fn with_segment_columns(self, start: Option<String>, end: Option<String>) -> Self {
        Self {
            start_column: start.map(ManifestColumn::Heading).or(self.start_column),
            end_column: end.map(ManifestColumn::Heading).or(self.end_column),
            ..self
        }
    }

    /// Gives each of its `fields` what JSON cannot carry, such as arrays and paths that are not
    /// UTF-8. `None` leaves a field as it is.
    pub fn set_field_data(&mut self, data: Vec<Option<ColumnData>>) {
        for (column, data) in self.fields.iter_mut().flatten().zip(data) {
            if let Some(data) = data {
                column.files = Files(data);
            }
        }
    }

    /// Lists the files of a manifest, or else of a folder, at `path`. Python keeps such an index
    /// apart from its transforms, and makes columns of it with `labelled_columns`.
    pub fn read_index(
        &self,
        path: &Path,
        is_manifest: bool,
        budget: &Budget,
    ) -> Result<Index, Error> {
        if is_manifest {
            manifest::read_index(path, self, budget)
        } else {
            folder::read_index(path, self, budget)
        }
    }

    /// The columns of the images or videos in `index`, and of their labels.
    pub fn labelled_columns(&self, index: Arc<Index>) -> Result<Vec<OpenColumn>, Error> {
        labelled::columns(index, self)
    }

    fn manifest_options(&self, kind: forkless_data::Kind) -> ManifestOptions {
        ManifestOptions {
            kind,
            path_column: self.path_column.as_ref().map(ManifestColumn::to_text),
            label_column: self.label_column.as_ref().map(ManifestColumn::to_text),
            class_names: self.class_names,
            classes: self.classes.clone(),
            labels_are_unused: false,
            start_column: self.start_column.as_ref().map(ManifestColumn::to_text),
            end_column: self.end_column.as_ref().map(ManifestColumn::to_text),
        }
    }
}

/// The TOML that the command loads `path` with when it is given no config.
pub(crate) fn default_config(path: &Path) -> String {
    let config = SOURCES.iter().find_map(|source| source.default_config(path));
    config.expect("a path is at least a folder or a manifest")
}

/// Makes a relative path start from `folder`.
fn resolve(path: &mut Option<PathBuf>, folder: &Path) {
    if let Some(path) = path {
        *path = join(folder, path);
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a column's heading or its number")]
pub(crate) enum ManifestColumn {
    Number(u32),
    Heading(String),
}

impl ManifestColumn {
    fn to_text(&self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Heading(heading) => heading.clone(),
        }
    }
}

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a path or a pattern, or a list of them")]
    enum Patterns {
        One(PathBuf),
        More(Vec<PathBuf>),
    }
    Ok(match Patterns::deserialize(deserializer)? {
        Patterns::One(pattern) => vec![pattern],
        Patterns::More(patterns) => patterns,
    })
}

fn size_or_table<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Cache>, D::Error> {
    let cache = match toml::Value::deserialize(deserializer)? {
        table @ toml::Value::Table(_) => Cache::deserialize(table),
        size => ByteSize::deserialize(size).map(|size| Cache::new(size.0)),
    };
    cache.map(Some).map_err(|error| D::Error::custom(error.message()))
}

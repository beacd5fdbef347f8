//! A dataset, as the Rust builders, config files and Python all state it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use forkless_core::{
    Budget, ByteSize, Cache, DType, Dataset, Error, SourceError,
    dataset_api::{CacheStore, folder_of},
};
use forkless_data::{Index, Kind, ManifestOptions, read_manifest, scan_folder};
use forkless_video::Frames;
use forkless_vision::{Chain, Channels, Layout, Mix, Transform};
use serde::{Deserialize, Deserializer, de::Error as _};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    isolate::{DEFAULT_TIMEOUT, Helpers},
    record::{
        Recordset, check_can_play, coco,
        column::{self, Column, Files, Info},
        open::open_columns,
        pictures::Planner,
    },
    storage::Storage,
};

/// The `[dataset]` table of a config.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Description {
    pub(crate) folder: Option<PathBuf>,
    pub(crate) manifest: Option<PathBuf>,
    pub(crate) coco: Option<PathBuf>,
    /// They make this a dataset of records.
    pub fields: Option<Vec<Column>>,
    pub(crate) skip_unpaired: bool,
    /// Patterns of the tar files whose members the fields are.
    #[serde(deserialize_with = "one_or_more")]
    pub shards: Vec<PathBuf>,
    #[serde(deserialize_with = "size_or_table")]
    pub(crate) cache: Option<Cache>,
    /// Where a manifest's or the fields' relative paths start.
    pub root: Option<PathBuf>,
    pub(crate) path_column: Option<ManifestColumn>,
    pub(crate) label_column: Option<ManifestColumn>,
    pub(crate) class_names: bool,
    /// It makes this a dataset of videos.
    pub(crate) frames: Option<Frames>,
    /// Whether a clip comes with the numbers of its frames.
    pub(crate) frame_indices: bool,
    pub(crate) transforms: Vec<Transform>,
    pub(crate) mix: Option<Mix>,
    pub(crate) channels: Channels,
    pub(crate) dtype: Option<DType>,
    pub(crate) layout: Layout,
    pub(crate) exif: bool,
    pub(crate) reduced_decode: bool,
    pub(crate) max_pixels: Option<u64>,
    pub(crate) isolate: bool,
    pub(crate) isolate_timeout: Option<f64>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a column's heading or its number")]
pub(crate) enum ManifestColumn {
    Number(u32),
    Heading(String),
}

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a pattern of shards, or a list of them")]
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

impl ManifestColumn {
    fn to_text(&self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Heading(heading) => heading.clone(),
        }
    }
}

impl Description {
    /// Reads a manifest, or else a folder, at `path`, which need not be UTF-8.
    pub fn source(self, path: PathBuf, is_manifest: bool) -> Self {
        let (folder, manifest) = if is_manifest { (None, Some(path)) } else { (Some(path), None) };
        Self { folder, manifest, ..self }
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

    /// The file that lists its samples, if one does.
    pub fn list(&self) -> Option<&Path> {
        self.manifest.as_deref().or(self.coco.as_deref())
    }

    /// With `isolate` on.
    pub fn isolated(self) -> Self {
        Self { isolate: true, ..self }
    }

    /// This rank's part of its cache, or 0.
    pub fn cache_bytes(&self) -> u64 {
        self.cache.as_ref().map_or(0, Cache::own_bytes)
    }

    /// Without a cache.
    pub fn uncached(self) -> Self {
        Self { cache: None, ..self }
    }

    /// With single samples of float32, whose channels come before their rows.
    pub fn for_viewing(self) -> Self {
        Self { mix: None, dtype: Some(DType::F32), layout: Layout::Chw, ..self }
    }

    /// Finds the files, and starts any helpers and cache.
    pub fn open(&self, budget: &Budget) -> Result<Recordset, Error> {
        let planner = self.planner()?;
        let columns = match self.fields {
            _ if self.fields.is_some() || self.coco.is_some() => self.open_fields(budget)?,
            _ if !self.shards.is_empty() => {
                return Err(Error::InvalidArgument(
                    "shards need fields, which name their members".into(),
                ));
            }
            _ => self.labelled(self.read_index(budget)?.into()),
        };
        let tables =
            columns.iter().filter(|column| !column.has_files()).map(Column::size_bytes).sum();
        let mut records = Recordset::new(columns.into(), planner)?;
        records.tables = Some(budget.reserve("the index", tables)?.into());
        if self.isolate {
            let timeout = self.isolate_timeout.unwrap_or(DEFAULT_TIMEOUT);
            records.reader.helpers = Some(Helpers::start(budget, timeout, self.has_videos())?);
        }
        let cache = self.cache.map(|cache| {
            CacheStore::open(cache, budget, records.hooks().fingerprint()).map(Arc::new)
        });
        records.reader.storage = Storage::new(budget, cache.transpose()?);
        self.mix.iter().try_fold(records, |records, mix| records.mixed(mix.clone()))
    }

    fn has_videos(&self) -> bool {
        self.frames.is_some()
            || self.fields.iter().flatten().any(|column| column.kind == column::Kind::Videos)
    }

    /// The columns of the images or videos in `index`, and their labels.
    pub fn labelled(&self, index: Arc<Index>) -> Vec<Column> {
        let pictures = match &self.frames {
            Some(frames) => Column::videos("clip", Files::default(), frames.clone()),
            None => Column::images("image", Files::default()),
        };
        let indices = self.frame_indices.then(|| Column::info("frame_indices", Info::FrameIndices));
        [pictures.with_index(index), Column::info("label", Info::Label)]
            .into_iter()
            .chain(indices)
            .collect()
    }

    /// The part of opening that checks the frames and the transforms.
    pub fn planner(&self) -> Result<Planner, Error> {
        let has_time = matches!(self.layout, Layout::Tchw | Layout::Cthw | Layout::Thwc);
        match &self.frames {
            Some(frames) => frames.validate().map_err(|problem| format!("frames: {problem}")),
            None if (has_time && !self.has_videos()) || self.frame_indices => Err(
                "frame_indices and layouts with a T are for videos. Give `frames`, or use CHW or HWC".into(),
            ),
            None => Ok(()),
        }
        .map_err(Error::InvalidArgument)?;
        let chain = Chain::new(self.transforms.clone(), self.channels, self.dtype, self.layout)?;
        let Self { exif, reduced_decode, max_pixels, .. } = *self;
        let prefix = format!(
            "{} {exif} {max_pixels:?} {}",
            chain.describe_prefix(),
            env!("CARGO_PKG_VERSION")
        );
        Ok(Planner {
            chain,
            exif,
            reduced_decode,
            max_pixels,
            prefix_id: xxh3_64(prefix.as_bytes()),
        })
    }

    /// The part of opening that finds the files of records.
    pub fn open_fields(&self, budget: &Budget) -> Result<Vec<Column>, Error> {
        if self.folder.is_some() || self.manifest.is_some() || self.frames.is_some() {
            return Err(Error::InvalidArgument(
                "with fields, each one names its own files and frames".into(),
            ));
        }
        let columns = match (&self.coco, &self.fields) {
            (Some(_), Some(_)) => {
                return Err(Error::InvalidArgument("give either coco or fields".into()));
            }
            (Some(file), _) => {
                coco::columns(file, self.root.as_deref().unwrap_or(folder_of(file)), budget)?
            }
            (None, fields) => fields.clone().unwrap_or_default(),
        };
        let root = self.root.as_deref().unwrap_or(Path::new(""));
        let columns = open_columns(
            columns,
            (root, &self.shards),
            (&self.manifest_options(Kind::Images), self.skip_unpaired),
            budget,
        )?;
        let videos =
            columns.iter().filter(|column| column.frames.is_some()).filter_map(Column::index);
        videos.map(|index| &**index).try_for_each(check_can_play)?;
        Ok(columns)
    }

    fn manifest_options(&self, kind: Kind) -> ManifestOptions {
        ManifestOptions {
            kind,
            path_column: self.path_column.as_ref().map(ManifestColumn::to_text),
            label_column: self.label_column.as_ref().map(ManifestColumn::to_text),
            class_names: self.class_names,
        }
    }

    /// The part of opening that reads the list of samples.
    pub fn read_index(&self, budget: &Budget) -> Result<Index, Error> {
        let kind = if self.frames.is_some() { Kind::Videos } else { Kind::Images };
        let options = self.manifest_options(kind);
        let index = match (&self.folder, &self.manifest) {
            (None, Some(manifest)) => {
                let root = self.root.as_deref().unwrap_or(folder_of(manifest));
                read_manifest(manifest, root, &options, budget)
            }
            (Some(folder), None)
                if self.root.is_some()
                    || options != ManifestOptions { kind, ..Default::default() } =>
            {
                let problem = "root, path_column, label_column and class_names are for manifests, not folders";
                Err(SourceError::new(folder, None, problem).into())
            }
            (Some(folder), None) => scan_folder(folder, kind, budget),
            _ => Err(Error::InvalidArgument(
                "give the dataset either a folder or a manifest, or fields".into(),
            )),
        }?;
        if kind == Kind::Videos {
            check_can_play(&index)?;
        }
        Ok(index)
    }
}

//! A dataset of images or videos, as the Rust builders, config files and Python all state it.

use std::path::{Path, PathBuf};

use forkless_core::{Budget, DType, Error, SourceError};
use forkless_data::{Index, Kind, ManifestOptions, read_manifest, scan_folder};
use forkless_video::{Frames, HAS_FFMPEG, VideoError};
use forkless_vision::{Chain, Channels, Layout, Transform};
use serde::Deserialize;

use super::{Labelled, load::Loader};
use crate::{
    isolate::{DEFAULT_TIMEOUT, Helpers},
    job::Reader,
};

/// The `[dataset]` table of a config.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Description {
    pub(crate) folder: Option<PathBuf>,
    pub(crate) manifest: Option<PathBuf>,
    /// Where a manifest's relative paths start.
    pub root: Option<PathBuf>,
    pub(crate) path_column: Option<Column>,
    pub(crate) label_column: Option<Column>,
    pub(crate) class_names: bool,
    /// It makes this a dataset of videos.
    pub(crate) frames: Option<Frames>,
    /// Whether a clip comes with the numbers of its frames.
    pub frame_indices: bool,
    pub(crate) transforms: Vec<Transform>,
    pub(crate) channels: Channels,
    pub(crate) dtype: Option<DType>,
    pub(crate) layout: Layout,
    pub(crate) exif: bool,
    pub(crate) max_pixels: Option<u64>,
    pub(crate) isolate: bool,
    pub(crate) isolate_timeout: Option<f64>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a column's heading or its number")]
pub(crate) enum Column {
    Number(u32),
    Heading(String),
}

impl Column {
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

    pub(crate) fn open(&self, budget: &Budget) -> Result<Labelled, Error> {
        let (loader, index) = (self.loader()?, self.read_index(budget)?.into());
        let timeout = self.isolate_timeout.unwrap_or(DEFAULT_TIMEOUT);
        let helpers = self.isolate.then(|| Helpers::start(budget, timeout, self.frames.is_some()));
        let reader = Reader(helpers.transpose()?);
        Ok(Labelled { index, loader, frame_indices: self.frame_indices, reader })
    }

    /// The half of opening that checks the frames and the transforms.
    pub fn loader(&self) -> Result<Loader, Error> {
        let has_time = matches!(self.layout, Layout::Tchw | Layout::Cthw | Layout::Thwc);
        match &self.frames {
            Some(frames) => frames.validate().map_err(|problem| format!("frames: {problem}")),
            None if has_time || self.frame_indices => Err(
                "frame_indices and layouts with a T are for videos. Give `frames`, or use CHW or HWC".into(),
            ),
            None => Ok(()),
        }
        .map_err(Error::InvalidArgument)?;
        let chain = Chain::new(self.transforms.clone(), self.channels, self.dtype, self.layout)?;
        Ok(Loader {
            chain,
            exif: self.exif,
            max_pixels: self.max_pixels,
            frames: self.frames.clone(),
        })
    }

    /// The half of opening that reads the list of samples.
    pub fn read_index(&self, budget: &Budget) -> Result<Index, Error> {
        let kind = if self.frames.is_some() { Kind::Videos } else { Kind::Images };
        let options = ManifestOptions {
            kind,
            path_column: self.path_column.as_ref().map(Column::to_text),
            label_column: self.label_column.as_ref().map(Column::to_text),
            class_names: self.class_names,
        };
        let index = match (&self.folder, &self.manifest) {
            (None, Some(manifest)) => {
                let root = self.root.as_deref().or(manifest.parent()).unwrap_or(Path::new(""));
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
            _ => {
                Err(Error::InvalidArgument("give the dataset either a folder or a manifest".into()))
            }
        }?;
        // Said now, since on_error would otherwise skip every sample. Folders of frames need no FFmpeg.
        if kind == Kind::Videos && !HAS_FFMPEG && index.len() > 0 && !index.path(0).is_dir() {
            return Err(Error::System(VideoError::NotBuilt.to_string()));
        }
        Ok(index)
    }
}

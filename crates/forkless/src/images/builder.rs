//! The description of an image dataset, as the Rust builder and config files both state it.

use std::path::{Path, PathBuf};

use forkless_core::{Budget, DType, Error, SourceError};
use forkless_data::{IMAGE_EXTENSIONS, Index, ManifestOptions, read_manifest, scan_folder};
use forkless_vision::{Chain, Channels, Layout, MAX_PIXELS, Transform};
use serde::Deserialize;

use super::{ImageDataset, load::ImageLoader};

/// An [`ImageDataset`] that is yet to be opened.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct ImageDatasetBuilder {
    pub(crate) folder: Option<PathBuf>,
    pub(crate) manifest: Option<PathBuf>,
    pub(crate) root: Option<PathBuf>,
    pub(crate) path_column: Option<Column>,
    pub(crate) label_column: Option<Column>,
    pub(crate) class_names: bool,
    pub(crate) transforms: Vec<Transform>,
    pub(crate) channels: Channels,
    pub(crate) dtype: Option<DType>,
    pub(crate) layout: Layout,
    pub(crate) exif: bool,
    pub(crate) max_pixels: Option<u64>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a column's heading or its number")]
pub(crate) enum Column {
    Number(u32),
    Heading(String),
}

impl Column {
    fn into_text(self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Heading(heading) => heading,
        }
    }
}

impl ImageDatasetBuilder {
    /// Reads a manifest, or else a folder, at `path`, which need not be UTF-8.
    #[doc(hidden)]
    pub fn source(self, path: PathBuf, is_manifest: bool) -> Self {
        let (folder, manifest) = if is_manifest { (None, Some(path)) } else { (Some(path), None) };
        Self { folder, manifest, ..self }
    }

    /// Adds a transform to the end of the chain.
    pub fn transform(mut self, transform: impl Into<Transform>) -> Self {
        self.transforms.push(transform.into());
        self
    }

    /// The channels that every image is converted to. The default is RGB.
    pub fn channels(self, channels: Channels) -> Self {
        Self { channels, ..self }
    }

    /// The type of the result. The default is float32 after `ToTensor`, and otherwise uint8.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// The order of the result's axes. The default is channels first.
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    /// Whether to turn images upright by their EXIF orientation before any transform. By default it
    /// is ignored, as torchvision ignores it.
    pub fn exif(self, exif: bool) -> Self {
        Self { exif, ..self }
    }

    /// An image whose header claims more pixels is a sample error. The default is 2^28.
    pub fn max_pixels(self, pixels: u64) -> Self {
        Self { max_pixels: Some(pixels), ..self }
    }

    /// The folder that a manifest's relative paths start from. The default is the manifest's.
    pub fn root(self, root: impl Into<PathBuf>) -> Self {
        Self { root: Some(root.into()), ..self }
    }

    /// A manifest's column of paths, by heading or by number from 1. By default it is detected.
    pub fn path_column(self, column: impl ToString) -> Self {
        Self { path_column: Some(Column::Heading(column.to_string())), ..self }
    }

    /// A manifest's column of labels, likewise, or `""` for none.
    pub fn label_column(self, column: impl ToString) -> Self {
        Self { label_column: Some(Column::Heading(column.to_string())), ..self }
    }

    /// Whether a manifest's labels are class names even where they look like numbers.
    pub fn class_names(self, class_names: bool) -> Self {
        Self { class_names, ..self }
    }

    /// Checks the transforms and reads the list of samples, which stays charged to `budget`.
    pub fn open(self, budget: &Budget) -> Result<ImageDataset, Error> {
        Ok(ImageDataset { loader: self.loader()?, index: self.read_index(budget)?.into() })
    }

    /// The half of `open` that checks the transforms.
    #[doc(hidden)]
    pub fn loader(&self) -> Result<ImageLoader, Error> {
        let chain = Chain::new(self.transforms.clone(), self.channels, self.dtype, self.layout)?;
        Ok(ImageLoader {
            chain,
            exif: self.exif,
            max_pixels: self.max_pixels.unwrap_or(MAX_PIXELS),
        })
    }

    /// The half of `open` that reads the list of samples.
    #[doc(hidden)]
    pub fn read_index(self, budget: &Budget) -> Result<Index, Error> {
        let options = ManifestOptions {
            path_column: self.path_column.map(Column::into_text),
            label_column: self.label_column.map(Column::into_text),
            class_names: self.class_names,
        };
        match (self.folder, self.manifest) {
            (None, Some(manifest)) => {
                let root = self.root.as_deref().or(manifest.parent()).unwrap_or(Path::new(""));
                read_manifest(&manifest, root, &options, budget)
            }
            (Some(folder), None)
                if self.root.is_some() || options != ManifestOptions::default() =>
            {
                let problem = "root, path_column, label_column and class_names are for manifests, not folders";
                Err(SourceError::new(&folder, None, problem).into())
            }
            (Some(folder), None) => scan_folder(&folder, IMAGE_EXTENSIONS, budget),
            _ => {
                Err(Error::InvalidArgument("give the dataset either a folder or a manifest".into()))
            }
        }
    }
}

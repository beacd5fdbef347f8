//! Where a column's samples are: first as the user gives them, then as a list of files that a
//! source has opened.

use std::{
    fmt::Debug,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use forkless_core::{BoxError, DType, Sample, dataset_api::ShardLayout};
use forkless_data::{CocoImage, Index, Place, Segment};
use serde::Deserialize;

use super::values::Values;
use crate::storage::Storage;

/// Where a column's files are: a list of paths, or one path.
///
/// One path is a manifest, a folder, or a pattern with a `*` in the file's name. Folders and
/// patterns are paired: by the files' stems, or by what the `*` stands for. With shards, it is the
/// members' extension, or several such as `jpg;png`. With a table, it is a column's name, or a
/// template such as `train/{id}.jpg`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "PathBuf")]
pub struct Files(pub(crate) ColumnData);

/// What a column has been given to take its samples from.
#[derive(Clone, Debug, Default)]
pub enum ColumnData {
    /// For a column that follows from the others.
    #[default]
    Nothing,
    /// A manifest, a folder, a pattern, or an extension in shards.
    Path(PathBuf),
    /// One file for each sample.
    Paths(Vec<PathBuf>),
    /// Files that have been listed already.
    Opened(Arc<dyn FileList>),
    /// Numbers or text in memory.
    Values(Arc<Values>),
    /// Numbers or text in a table.
    Cells(Arc<dyn CellList>),
    /// The frames of a robot's camera.
    Camera(Arc<dyn CameraList>),
}

impl Files {
    pub(crate) fn opened(files: Arc<dyn FileList>) -> Self {
        Self(ColumnData::Opened(files))
    }

    pub(crate) fn of_values(values: Values) -> Self {
        Self(ColumnData::Values(values.into()))
    }
}

impl From<PathBuf> for Files {
    fn from(source: PathBuf) -> Self {
        Self(ColumnData::Path(source))
    }
}

impl From<&Path> for Files {
    fn from(source: &Path) -> Self {
        source.to_owned().into()
    }
}

impl From<&str> for Files {
    fn from(source: &str) -> Self {
        PathBuf::from(source).into()
    }
}

impl From<Vec<PathBuf>> for Files {
    fn from(paths: Vec<PathBuf>) -> Self {
        Self(ColumnData::Paths(paths))
    }
}

/// One sample's file in one column.
pub struct File {
    pub place: Place,
    /// The label that the list gives it, or -1.
    pub label: i64,
    /// The part of a video that the sample is, unless it is all of it.
    pub segment: Option<Segment>,
    /// The frames that it is, if it is one of a video's windows.
    pub window: Option<WindowPlace>,
}

impl File {
    pub fn whole(place: Place, label: i64) -> Self {
        Self { place, label, segment: None, window: None }
    }
}

/// Where a window is in its video, and where the others are. All are counts of frames.
#[derive(Clone, Copy, Debug)]
pub struct WindowPlace {
    pub start: u32,
    pub span: u32,
    pub last_start: u32,
    pub stride: u32,
    /// A number that no other list of windows in this process has.
    pub list: u64,
}

/// A file for each sample. A source whose files are not in a plain [`Index`] implements this.
pub trait FileList: Debug + Send + Sync {
    fn len(&self) -> u64;

    fn file(&self, index: u64) -> io::Result<File>;

    /// What errors call a sample's file.
    fn name(&self, index: u64) -> Option<PathBuf> {
        Some(self.file(index).ok()?.place.name())
    }

    /// The manifest that lists a sample, and the line. It is slow, and only for errors.
    fn line_of(&self, index: u64) -> Option<(PathBuf, u64)> {
        self.index()?.line_of(index)
    }

    /// A hash that tells this list from others, for saved states and the shared cache.
    fn fingerprint(&self) -> u64;

    /// The memory that the list takes.
    fn size_bytes(&self) -> u64;

    /// The list as paths with labels, if that is what it is.
    fn index(&self) -> Option<&Index> {
        None
    }

    /// The name of each label, where the list gives names.
    fn classes(&self) -> &[String] {
        self.index().map_or(&[], Index::classes)
    }

    /// What the list says about a sample's image, if it is COCO's. The memory is charged to `sample`.
    fn annotations(
        &self,
        _index: u64,
        _sample: &mut Sample<'_>,
    ) -> Result<Option<CocoImage>, BoxError> {
        Ok(None)
    }

    /// Whether its files are members of tar shards. This is asked for every sample, so it must be quick.
    fn is_in_shards(&self) -> bool {
        false
    }

    /// How its samples lie in shards, if they do. This is asked for every sample, so it must be quick.
    fn shard_layout(&self) -> Option<ShardLayout<'_>> {
        None
    }

    /// The name that a sample's members share, if they are in shards.
    fn key(&self, _index: u64) -> Option<io::Result<Vec<u8>>> {
        None
    }

    /// The number of samples up to each episode's end, if it has episodes.
    fn episode_ends(&self) -> &[u64] {
        &[]
    }

    /// Called when a sample's file has another stamp than the list has noted. It notes the new one,
    /// or says why the list no longer fits the file.
    fn check_again(&self, _index: u64) -> io::Result<()> {
        Ok(())
    }
}

/// What all values of a [`CellList`] have in common.
#[derive(Clone, Debug)]
pub struct CellForm {
    pub dtype: DType,
    /// `None` if it differs from sample to sample.
    pub shape: Option<Vec<usize>>,
    pub is_text: bool,
}

impl CellForm {
    pub const TEXT: Self = Self { dtype: DType::U8, shape: None, is_text: true };

    pub fn of_numbers(dtype: DType, shape: Option<Vec<usize>>) -> Self {
        Self { dtype, shape, is_text: false }
    }
}

/// A value for each sample, which is read from a table. Its file is the table's.
pub trait CellList: FileList {
    fn form(&self) -> &CellForm;

    /// A sample's shape and bytes. The memory is charged to `sample`.
    fn value(
        &self,
        index: u64,
        storage: &Storage,
        sample: &mut Sample<'_>,
    ) -> Result<(Vec<usize>, Vec<u8>), BoxError>;
}

/// The pictures that a sample has of one camera.
pub enum Shots {
    /// The frames of its file that are shown within `tolerance` of these. Only several make a clip.
    Times { seconds: Vec<f64>, tolerance: f64 },
    /// Its file.
    Image,
    /// A clip of these files.
    Images(Vec<Place>),
}

/// A camera's pictures for each sample.
pub trait CameraList: FileList {
    fn is_video(&self) -> bool;

    fn shots(&self, index: u64) -> io::Result<Shots>;
}

impl FileList for Index {
    fn len(&self) -> u64 {
        Index::len(self)
    }

    fn file(&self, index: u64) -> io::Result<File> {
        let (path, label, segment) = self.get_with_segment(index)?;
        Ok(File { segment, ..File::whole(Place::new(path), label) })
    }

    fn fingerprint(&self) -> u64 {
        Index::fingerprint(self)
    }

    fn size_bytes(&self) -> u64 {
        self.charged_bytes()
    }

    fn index(&self) -> Option<&Index> {
        Some(self)
    }
}

//! One field of a record, as the Rust builder, config files and Python all state it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use forkless_core::DType;
use forkless_data::{Index, Shards};
use forkless_video::Frames;
use serde::Deserialize;

use super::table::Table;

/// Where a column's files are: a list of paths, or one path.
///
/// One path is a manifest, a folder, or a pattern with a `*` in the file's name. Folders and
/// patterns are paired: by the files' stems, or by what the `*` stands for. With shards, it is the
/// members' extension, or several such as `jpg;png`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "PathBuf")]
pub struct Files(pub(crate) Values);

#[derive(Clone, Debug, Default)]
pub(crate) enum Values {
    #[default]
    Nothing,
    Source(PathBuf),
    Paths(Vec<PathBuf>),
    Index(Arc<Index>),
    /// With the number of its extension.
    Member(Arc<Shards>, usize),
    Table(Arc<Table>),
}

impl From<PathBuf> for Files {
    fn from(source: PathBuf) -> Self {
        Self(Values::Source(source))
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
        Self(Values::Paths(paths))
    }
}

/// What a column says about the sample itself, going by its first column of files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Info {
    /// Its number in the dataset.
    Index,
    /// Its path, as text.
    Path,
    /// The name of its members in a shard, without their extensions.
    Key,
    /// The label that its manifest gives it, or -1.
    Label,
    /// Its height and width before any transform.
    OriginalSize,
    /// Its height and width after the transforms, and before a batch pads it.
    Size,
    /// The numbers of the frames in each clip of its first column of videos.
    FrameIndices,
}

/// What the four numbers of a box are, in pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BoxFormat {
    /// Left, top, right and bottom.
    #[default]
    Xyxy,
    /// Left, top, width and height.
    Xywh,
    /// The centre's x and y, width and height.
    Cxcywh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(crate) enum Kind {
    Images,
    Videos,
    Masks,
    Depths,
    Flows,
    Arrays,
    IntegerFiles,
    TextFiles,
    Key,
    Boxes,
    Keypoints,
    PerBox,
    Numbers,
    Text,
    Index,
    Path,
    Label,
    OriginalSize,
    Size,
    FrameIndices,
}

/// One named field of [`Records`](crate::Records).
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Column {
    pub(crate) name: String,
    #[serde(rename = "type")]
    pub(crate) kind: Kind,
    #[serde(default)]
    pub(crate) files: Files,
    pub(crate) frames: Option<Frames>,
    pub(crate) fill: Option<i64>,
    pub(crate) scale: Option<f32>,
    pub(crate) valid: Option<String>,
    pub(crate) format: Option<BoxFormat>,
    pub(crate) flip_order: Option<Vec<usize>>,
    #[serde(default)]
    pub(crate) per_box: bool,
    /// For original sizes: what annotations take each to be, or 0.
    #[serde(skip)]
    pub(crate) annotated_sizes: Option<Arc<[[i64; 2]]>>,
}

impl Column {
    pub(crate) fn new(name: &str, kind: Kind, files: impl Into<Files>) -> Self {
        let (frames, fill, scale, valid, format, flip_order, per_box) = Default::default();
        let (name, files) = (name.to_owned(), files.into());
        Self {
            name,
            kind,
            files,
            frames,
            fill,
            scale,
            valid,
            format,
            flip_order,
            per_box,
            annotated_sizes: None,
        }
    }

    fn of_table(name: &str, kind: Kind, table: Table) -> Self {
        Self::new(name, kind, Files::default()).with_table(table)
    }

    /// Images, in the dataset's channels, type and layout.
    pub fn images(name: &str, files: impl Into<Files>) -> Self {
        Self::new(name, Kind::Images, files)
    }

    /// Clips of videos, or of folders of numbered frames.
    pub fn videos(name: &str, files: impl Into<Files>, frames: Frames) -> Self {
        Self { frames: Some(frames), ..Self::new(name, Kind::Videos, files) }
    }

    /// Each pixel's class, as int64 `[H, W]`.
    pub fn masks(name: &str, files: impl Into<Files>) -> Self {
        Self::new(name, Kind::Masks, files)
    }

    /// Each pixel's depth, as float32 `[H, W]`.
    pub fn depths(name: &str, files: impl Into<Files>) -> Self {
        Self::new(name, Kind::Depths, files)
    }

    /// The optical flow from the record's first image to its second, as float32 `[2, H, W]`.
    pub fn flows(name: &str, files: impl Into<Files>) -> Self {
        Self::new(name, Kind::Flows, files)
    }

    /// `.npy` files, which transforms leave alone.
    pub fn arrays(name: &str, files: impl Into<Files>) -> Self {
        Self::new(name, Kind::Arrays, files)
    }

    /// Files that each hold a whole number, as a shard's `cls` members do.
    pub fn integer_files(name: &str, files: impl Into<Files>) -> Self {
        Self::new(name, Kind::IntegerFiles, files)
    }

    /// Files of text. A batch has a list of their bytes.
    pub fn text_files(name: &str, files: impl Into<Files>) -> Self {
        Self::new(name, Kind::TextFiles, files)
    }

    /// Each sample's boxes. A box that the transforms push out of the image is dropped.
    pub fn boxes(name: &str, samples: impl IntoIterator<Item: AsRef<[[f32; 4]]>>) -> Self {
        Self::of_table(name, Kind::Boxes, Table::of_rows(DType::F32, &[4], samples))
    }

    /// A number for each box, such as its label, which is dropped with the box.
    pub fn per_box(name: &str, samples: impl IntoIterator<Item: AsRef<[i64]>>) -> Self {
        Self::of_table(name, Kind::PerBox, Table::of_rows(DType::I64, &[], samples))
    }

    /// Each sample's points: x, y and a visibility, which becomes 0 outside the image.
    pub fn keypoints(name: &str, samples: impl IntoIterator<Item: AsRef<[[f32; 3]]>>) -> Self {
        Self::of_table(name, Kind::Keypoints, Table::of_rows(DType::F32, &[3], samples))
    }

    /// A whole number for each sample.
    pub fn integers(name: &str, values: &[i64]) -> Self {
        Self::of_numbers(name, DType::I64, bytemuck::cast_slice(values))
    }

    /// A float32 for each sample.
    pub fn floats(name: &str, values: &[f32]) -> Self {
        Self::of_numbers(name, DType::F32, bytemuck::cast_slice(values))
    }

    fn of_numbers(name: &str, dtype: DType, bytes: &[u8]) -> Self {
        let table = Table::new(dtype, &[bytes.len() / dtype.size()], bytes.into(), None);
        Self::of_table(name, Kind::Numbers, table.expect("the shape is the bytes' own"))
    }

    /// A text for each sample. A batch has a list of their bytes.
    pub fn text(name: &str, texts: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        Self::of_table(name, Kind::Text, Table::of_rows(DType::U8, &[], texts))
    }

    /// Something about the sample itself.
    pub fn info(name: &str, info: Info) -> Self {
        let kind = match info {
            Info::Index => Kind::Index,
            Info::Path => Kind::Path,
            Info::Key => Kind::Key,
            Info::Label => Kind::Label,
            Info::OriginalSize => Kind::OriginalSize,
            Info::Size => Kind::Size,
            Info::FrameIndices => Kind::FrameIndices,
        };
        Self::new(name, kind, Files::default())
    }

    /// For masks: the class wherever a transform or a batch pads them. The default is 0.
    pub fn fill(self, class: i64) -> Self {
        Self { fill: Some(class), ..self }
    }

    /// For depths and flows: what every value is multiplied by. The default is 1.
    pub fn scale(self, factor: f32) -> Self {
        Self { scale: Some(factor), ..self }
    }

    /// For flows: adds a field of this name, which says where there is a vector.
    pub fn valid(self, name: &str) -> Self {
        Self { valid: Some(name.into()), ..self }
    }

    /// For boxes: their format, as given and as delivered. The default is `Xyxy`.
    pub fn format(self, format: BoxFormat) -> Self {
        Self { format: Some(format), ..self }
    }

    /// For keypoints: which point takes each one's place in a mirror image.
    pub fn flip_order(self, order: impl Into<Vec<usize>>) -> Self {
        Self { flip_order: Some(order.into()), ..self }
    }

    /// Takes its files from `index`.
    #[doc(hidden)]
    pub fn with_index(self, index: Arc<Index>) -> Self {
        Self { files: Files(Values::Index(index)), ..self }
    }

    /// Takes its files from a manifest, a folder or a pattern, whose path need not be UTF-8.
    #[doc(hidden)]
    pub fn with_source(self, source: PathBuf) -> Self {
        Self { files: source.into(), ..self }
    }

    /// Takes its numbers from `table`.
    #[doc(hidden)]
    pub fn with_table(self, table: Table) -> Self {
        Self { files: Files(Values::Table(table.into())), ..self }
    }

    pub(crate) fn table(&self) -> Option<&Table> {
        if let Values::Table(table) = &self.files.0 { Some(table) } else { None }
    }
}

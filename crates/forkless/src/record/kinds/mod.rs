//! The kinds of field that a record can have. Sources make columns of these kinds, and a
//! `Recordset` asks each column's kind to plan its part of a sample.
//!
//! All that is particular to a kind is in its own module. To add one, write that module with the
//! traits of `interface.rs`, and add it to the lists here. If it has an option that no other kind
//! has, add that to [`Column`] too.

mod arrays;
mod boxes;
mod camera;
mod cells;
mod crop;
mod depths;
mod flows;
mod frame_indices;
mod images;
mod index;
mod instance_masks;
mod integer_files;
mod interface;
mod key;
mod keypoints;
mod label;
mod masks;
mod numbers;
mod original_size;
mod path;
mod per_box;
mod pixels;
mod size;
mod text;
mod text_files;
mod texts;
mod timestamps;
mod videos;
mod yolo_boxes;

use std::collections::BTreeMap;

pub use boxes::BoxFormat;
pub(crate) use cells::ColumnNames;
use forkless_video::Frames;
pub use interface::OpenColumn;
use interface::{FieldKind, FromFile, WithoutFile};
pub(crate) use interface::{
    Header, HeaderContext, LABEL, Loading, PlanContext, Requirement, Role, Sizing,
};
pub use pixels::Pixels;
use serde::Deserialize;
pub(crate) use videos::Seconds;
pub use videos::Windows;

use super::files::Files;

/// Makes the two enums, and the matches on them, from one list of kinds.
macro_rules! kinds {
    (from_file: [$($file:ident($file_type:ty),)*], without_file: [$($other:ident($other_type:ty),)*],) => {
        /// A field's `type`, as configs and errors write it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
        pub(crate) enum KindName {
            $($file,)*
            $($other,)*
        }

        /// A field's kind, with its checked options and any values that it holds in memory.
        #[derive(Clone, Debug)]
        pub(crate) enum Kind {
            $($file($file_type),)*
            $($other($other_type),)*
        }

        impl KindName {
            const ALL: &[Self] = &[$(Self::$file,)* $(Self::$other,)*];

            fn options(self) -> &'static [&'static str] {
                match self {
                    $(Self::$file => <$file_type>::options(),)*
                    $(Self::$other => <$other_type>::options(),)*
                }
            }
        }

        impl Kind {
            fn new(column: &mut Column) -> Result<Self, String> {
                match column.kind {
                    $(KindName::$file => <$file_type>::new(column).map(Self::$file),)*
                    $(KindName::$other => <$other_type>::new(column).map(Self::$other),)*
                }
            }

            fn as_trait(&self) -> &dyn FieldKind {
                match self {
                    $(Self::$file(kind) => kind,)*
                    $(Self::$other(kind) => kind,)*
                }
            }

            pub fn name(&self) -> KindName {
                match self {
                    $(Self::$file(_) => KindName::$file,)*
                    $(Self::$other(_) => KindName::$other,)*
                }
            }

            pub fn loading(&self) -> Loading<'_> {
                match self {
                    $(Self::$file(kind) => Loading::FromFile(kind as &dyn FromFile),)*
                    $(Self::$other(kind) => Loading::WithoutFile(kind as &dyn WithoutFile),)*
                }
            }
        }
    };
}

kinds! {
    from_file: [
        Images(images::Images),
        Videos(videos::Videos),
        Masks(masks::Masks),
        Depths(depths::Depths),
        Flows(flows::Flows),
        Arrays(arrays::Arrays),
        IntegerFiles(integer_files::IntegerFiles),
        TextFiles(text_files::TextFiles),
        Texts(texts::Texts),
        YoloBoxes(yolo_boxes::YoloBoxes),
        Columns(cells::Cells),
        Camera(camera::Camera),
    ],
    without_file: [
        Key(key::Key),
        Boxes(boxes::Boxes),
        Keypoints(keypoints::Keypoints),
        PerBox(per_box::PerBox),
        Numbers(numbers::Numbers),
        Pixels(pixels::Pixels),
        Text(text::Text),
        Index(index::Index),
        Path(path::Path),
        Label(label::Label),
        OriginalSize(original_size::OriginalSize),
        Size(size::Size),
        FrameIndices(frame_indices::FrameIndices),
        Timestamps(timestamps::Timestamps),
        Crop(crop::Crop),
        InstanceMasks(instance_masks::InstanceMasks),
    ],
}

impl Kind {
    /// Its boxes, if it is one of the kinds that have some.
    pub fn boxes(&self) -> Option<&boxes::Boxes> {
        if let Self::Boxes(boxes) | Self::YoloBoxes(yolo_boxes::YoloBoxes(boxes)) = self {
            Some(boxes)
        } else {
            None
        }
    }
}

/// One named field of [`Records`](crate::Records).
// This is the field as the user wrote it, with any options at all. Opening it checks them, and
// gives an `OpenColumn`, whose kind has only its own.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Column {
    pub(crate) name: String,
    #[serde(rename = "type")]
    pub(crate) kind: KindName,
    #[serde(default)]
    pub(crate) files: Files,
    pub(crate) columns: Option<ColumnNames>,
    pub(crate) frames: Option<Frames>,
    pub(crate) start: Option<Seconds>,
    pub(crate) end: Option<Seconds>,
    pub(crate) windows: Option<Windows>,
    fill: Option<i64>,
    /// Its keys are text, as TOML's and JSON's are.
    remap: Option<BTreeMap<String, i64>>,
    resize: Option<bool>,
    /// The column of a file that its values are from.
    values: Option<String>,
    scale: Option<f32>,
    valid: Option<String>,
    format: Option<BoxFormat>,
    flip_order: Option<Vec<usize>>,
    #[serde(default)]
    per_box: bool,
    /// Whether the source `coco` has made it.
    #[serde(skip)]
    has_annotations: bool,
}

impl Column {
    pub(crate) fn new(name: &str, kind: KindName, files: impl Into<Files>) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            files: files.into(),
            columns: None,
            frames: None,
            start: None,
            end: None,
            windows: None,
            fill: None,
            remap: None,
            resize: None,
            values: None,
            scale: None,
            valid: None,
            format: None,
            flip_order: None,
            per_box: false,
            has_annotations: false,
        }
    }

    /// Refuses an option that is for other kinds.
    fn check_options(&self) -> Result<(), String> {
        // With no `..`, a new option does not compile until it is listed here.
        let Self {
            name: _,
            kind,
            files: _,
            columns,
            frames,
            start,
            end,
            windows,
            fill,
            remap,
            resize,
            values,
            scale,
            valid,
            format,
            flip_order,
            per_box,
            has_annotations: _,
        } = self;
        let given = [
            ("columns", columns.is_some()),
            ("frames", frames.is_some()),
            ("start", start.is_some()),
            ("end", end.is_some()),
            ("windows", windows.is_some()),
            ("fill", fill.is_some()),
            ("remap", remap.is_some()),
            ("resize", resize.is_some()),
            ("values", values.is_some()),
            ("scale", scale.is_some()),
            ("valid", valid.is_some()),
            ("format", format.is_some()),
            ("flip_order", flip_order.is_some()),
            ("per_box", *per_box),
        ];
        for (option, _) in given.into_iter().filter(|(_, is_given)| *is_given) {
            let takes_it = |kind: &KindName| kind.options().contains(&option);
            if !takes_it(kind) {
                let kinds: Vec<KindName> = KindName::ALL.iter().copied().filter(takes_it).collect();
                return Err(format!("{option} is for {kinds:?}, not for {kind:?}"));
            }
        }
        Ok(())
    }

    /// For depths and flows: what every value is multiplied by. For images: how many times as large
    /// as the record's other pictures they are, as for super-resolution. The default is 1.
    pub fn scale(self, factor: f32) -> Self {
        Self { scale: Some(factor), ..self }
    }

    fn checked_scale(&self) -> Result<f32, String> {
        let scale = self.scale.unwrap_or(1.0);
        if scale.is_finite() { Ok(scale) } else { Err("scale must be a finite number".into()) }
    }

    /// Something about the sample itself.
    pub fn info(name: &str, info: Info) -> Self {
        let kind = match info {
            Info::Index => KindName::Index,
            Info::Path => KindName::Path,
            Info::Key => KindName::Key,
            Info::Label => KindName::Label,
            Info::OriginalSize => KindName::OriginalSize,
            Info::Size => KindName::Size,
            Info::FrameIndices => KindName::FrameIndices,
            Info::Timestamps => KindName::Timestamps,
            Info::Crop => KindName::Crop,
        };
        Self::new(name, kind, Files::default())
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
    /// The seconds at which those frames are shown, as float64.
    Timestamps,
    /// The top and left of the first crop that the transforms or a bucket make, or zeros.
    Crop,
}

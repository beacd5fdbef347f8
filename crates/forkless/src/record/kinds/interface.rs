//! What a kind of field implements, and what it is given. The rest of `record` knows a column only
//! through these.
//!
//! Every kind implements [`FieldKind`]. One that has a file for each sample also implements
//! [`FromFile`], and any other implements [`WithoutFile`].

use std::{borrow::Cow, io::Read, mem, path::PathBuf, sync::Arc};

use forkless_core::{BoxError, DType, Rng, Sample, dataset_api::ShardLayout};
use forkless_data::{Blob, CocoImage, Index, Place, as_utf8, text, with_line_feeds};
use forkless_video::VideoIndex;
use forkless_vision::{Geometry, Mix, Size};

use super::{BoxFormat, Column, Kind, KindName};
use crate::{
    job::Reader,
    record::{
        caching::PixelVariant,
        files::{ColumnData, File, FileList},
        filling::Planned,
        planning::{Draws, Planner},
        preview::DrawAs,
        values::Values,
    },
};

/// The name of the column that [`Mix`] turns into shares of classes.
pub(crate) const LABEL: &str = "label";

/// What every kind says about itself.
pub(crate) trait FieldKind {
    /// The options of [`Column`] that it takes. Any other is refused before `new` is called.
    fn options() -> &'static [&'static str]
    where
        Self: Sized,
    {
        &[]
    }

    /// Takes its options and any values out of `column`, or says what is wrong with them.
    fn new(column: &mut Column) -> Result<Self, String>
    where
        Self: Sized;

    fn properties(&self) -> Properties<'_>;

    /// How many clips it has fields for, if a sample has several. `columns` are all of the record's.
    fn clip_count(&self, _columns: &[OpenColumn]) -> Option<usize> {
        None
    }
}

/// A kind that has one file for each sample.
pub(crate) trait FromFile {
    /// Which of a folder's files it takes.
    fn file_type(&self) -> forkless_data::Kind;

    /// How a cache of pixels keeps it. With `None`, a cache keeps the file's bytes.
    fn pixel_variant(&self) -> Option<PixelVariant> {
        None
    }

    /// Whether all of its file is wanted, so that reading that ahead may help.
    fn reads_ahead(&self) -> bool {
        true
    }

    /// Reads as little of the file as planning needs. No transform has been drawn yet.
    fn read_header(
        &self,
        place: &Place,
        context: &HeaderContext<'_>,
        sample: &mut Sample<'_>,
    ) -> Result<Box<dyn Header + '_>, BoxError>;
}

/// What [`FromFile::read_header`] has found in one file.
pub(crate) trait Header {
    /// Its size after any EXIF orientation, if it has pixels. All such files of a sample must agree.
    fn upright_size(&self) -> Option<Size> {
        None
    }

    /// The frames that have been chosen for each clip, if it is a video.
    fn clips(&self) -> &[Vec<u32>] {
        &[]
    }

    /// Its index, if it is a video's file.
    fn video(&self) -> Option<Arc<VideoIndex>> {
        None
    }

    /// What it says about the sample's image, which is of `size`, if it is a file of boxes.
    fn annotations(&self, _size: Size) -> Option<CocoImage> {
        None
    }

    /// Adds the column's fields to `planned`, and the tasks that will fill them.
    fn plan(
        self: Box<Self>,
        context: &PlanContext<'_>,
        planned: &mut Planned,
        sample: &mut Sample<'_>,
    ) -> Result<(), BoxError>;
}

/// A kind whose values are in memory, or follow from the sample's other fields.
pub(crate) trait WithoutFile {
    /// Adds the column's fields to `planned`.
    fn plan(&self, context: &PlanContext<'_>, planned: &mut Planned) -> Result<(), BoxError>;
}

/// Which of the two traits a kind implements.
pub(crate) enum Loading<'a> {
    FromFile(&'a dyn FromFile),
    WithoutFile(&'a dyn WithoutFile),
}

/// The facts about a column that are the same for every sample. The default is that of plain numbers.
#[derive(Default)]
pub(crate) struct Properties<'a> {
    pub role: Role,
    /// What it holds in memory, which gives the number of samples and is charged to the budget.
    pub values: Option<&'a Values>,
    /// That of its pictures, if it has some and no file to tell their size.
    pub size: Option<Size>,
    pub sizing: Sizing,
    pub is_text: bool,
    /// Whether its samples differ in length by their nature, so that a batch lists them.
    pub is_list: bool,
    /// Whether it is one whole number for each sample, and so can be the label of mixed records.
    pub can_be_class: bool,
    /// The shape of its numbers, if it can be the label of mixed records without being a class.
    pub target_shape: Option<&'a [usize]>,
    /// What else the record must have.
    pub requires: &'a [Requirement],
    pub draw_as: DrawAs,
    /// A second field that follows its own: its name, and how `preview` draws it.
    pub extra_field: Option<(&'a str, DrawAs)>,
}

/// How the size of a column's pixels stands to the record's, for which the transforms are drawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sizing {
    #[default]
    Common,
    /// So many times as large, or by less than that number of pixels larger still.
    Times(usize),
    /// Any, since it is not resized.
    Own,
}

impl Sizing {
    pub fn allows(self, found: Size, common: Size) -> bool {
        match self {
            Self::Common => found == common,
            Self::Times(factor) => Size::new(found.height / factor, found.width / factor) == common,
            Self::Own => true,
        }
    }

    /// For a size that it does not allow.
    pub fn remedy(self, found: Size, common: Size) -> String {
        let (smaller, larger) =
            if found.area() < common.area() { (found, common) } else { (common, found) };
        let factor = larger.height / smaller.height;
        match self {
            Self::Times(factor) => format!("with its scale it must be {factor} times as large"),
            Self::Common | Self::Own if found == Size::new(common.width, common.height) => {
                "one of them is turned; try the other setting of exif".into()
            }
            Self::Common | Self::Own if smaller.times(factor) == larger => format!(
                "check that they belong together, and save them at one size, or give the larger images scale={factor}"
            ),
            Self::Common | Self::Own => {
                "check that they belong together, and save them at one size".into()
            }
        }
    }
}

/// What the transforms do to a column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    /// All transforms apply to it, as to an image.
    Picture,
    /// It has pixels of its own, which move as the pictures' do. A mask is one.
    Raster,
    /// It has no pixels, but follows what is done to the pictures, as boxes do.
    Annotation,
    /// The transforms leave it alone.
    #[default]
    Unchanged,
}

impl Role {
    pub fn has_pixels(self) -> bool {
        match self {
            Self::Picture | Self::Raster => true,
            Self::Annotation | Self::Unchanged => false,
        }
    }

    pub fn follows_pictures(self) -> bool {
        match self {
            Self::Raster | Self::Annotation => true,
            Self::Picture | Self::Unchanged => false,
        }
    }

    /// Whether it has a field for each view of the transforms.
    pub fn has_views(self) -> bool {
        self != Self::Unchanged
    }
}

/// Another column that a column needs in its record. Of several that are missing, an error names
/// the first in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Requirement {
    Shards,
    Pixels,
    Files,
    /// Exactly one column of them.
    Boxes,
    YoloBoxes,
    Videos,
    /// Pixels of the record's own size.
    CommonSize,
}

/// What a kind is given to read a header with.
pub(crate) struct HeaderContext<'a> {
    pub planner: &'a Planner,
    pub reader: &'a Reader,
    /// The sample's index.
    pub index: u64,
    /// The sample's random stream as it was before any column drew from it.
    pub initial_rng: &'a Rng,
    /// The file, with the part of it that the sample is.
    pub file: &'a File,
}

impl HeaderContext<'_> {
    /// Opens a file in this process, through the cache. It is for formats that safe Rust reads.
    pub fn open(&self, place: &Place, sample: &mut Sample<'_>) -> Result<Blob, BoxError> {
        Ok(self.reader.storage.open_cached(place, true, sample)?.blob()?)
    }

    /// All of a small file of text, charged to the sample.
    pub fn read_text(&self, place: &Place, sample: &mut Sample<'_>) -> Result<Vec<u8>, BoxError> {
        const MAX_BYTES: u64 = 16 << 20;
        let blob = self.open(place, sample)?;
        if blob.len() > MAX_BYTES {
            return Err(
                "it is over 16 MiB, too long for a text or a number; check the field's type".into(),
            );
        }
        sample.reserve(blob.len())?;
        let mut bytes = vec![0; blob.len() as usize];
        blob.read_exact_at(&mut bytes, 0)?;
        Ok(bytes)
    }

    /// As `read_text`, in any encoding that manifests may have, and with line feeds for line ends.
    pub fn read_decoded_text(
        &self,
        place: &Place,
        sample: &mut Sample<'_>,
    ) -> Result<String, BoxError> {
        let stored = self.read_text(place, sample)?;
        // It is copied twice, and may grow.
        sample.reserve(6 * stored.len() as u64)?;
        let mut bytes = Vec::new();
        as_utf8(&stored[..])?.read_to_end(&mut bytes)?;
        Ok(with_line_feeds(&text(&bytes)?))
    }
}

/// What a kind is given to plan one sample with, once all headers are read and the transforms drawn.
pub(crate) struct PlanContext<'a> {
    pub planner: &'a Planner,
    pub reader: &'a Reader,
    /// All of the record's columns.
    pub columns: &'a [OpenColumn],
    /// The sample's index.
    pub index: u64,
    /// The size of the sample's pictures before any transform, or 0 by 0 if it has none.
    pub size: Size,
    pub draws: &'a Draws,
    /// How each view moves pixels. It is empty unless a column follows the pictures.
    pub views: &'a [Geometry],
    /// Whether a raster leaves the pixels outside its picture as they are, for a mosaic.
    pub overlays: bool,
    /// The frames in each clip of the sample's first video.
    pub clips: &'a [Vec<u32>],
    /// When each of that video's frames is shown.
    pub times: Option<&'a [f64]>,
    /// The file of the record's first column of files.
    pub first_file: Option<&'a File>,
    /// What COCO's JSON or a file of YOLO's says about the sample.
    pub annotations: Option<&'a Arc<CocoImage>>,
    /// The name of the column that is being planned.
    pub name: &'a str,
    /// How many columns of pictures come before it.
    pub pictures_before: usize,
    /// How batches are mixed, if they are.
    pub mix: Option<&'a Mix>,
}

impl PlanContext<'_> {
    /// The shape and the bytes that `values` have for this sample.
    pub fn values<'v>(&self, values: &'v Values) -> (Vec<usize>, Cow<'v, [u8]>) {
        values.get(self.index, self.annotations.map(Arc::as_ref))
    }

    /// The mixing that applies to this column, which it does only to the label.
    pub fn label_mix(&self) -> Option<&Mix> {
        if self.name == LABEL { self.mix } else { None }
    }

    /// Adds a field of one whole number. The label of mixed records becomes a row of shares instead.
    pub fn plan_class(&self, class: i64, planned: &mut Planned) -> Result<(), BoxError> {
        if let Some(mix) = self.label_mix() {
            let shares = mix.one_hot(class)?;
            planned.add_known(DType::F32, &[shares.len()], bytemuck::cast_slice(&shares).into());
        } else {
            planned.add_integers(&[], [class]);
        }
        Ok(())
    }
}

impl Column {
    /// Takes out the values of a kind that holds them in memory.
    pub(super) fn take_values(&mut self) -> Result<Arc<Values>, String> {
        let ColumnData::Values(values) = mem::take(&mut self.files.0) else {
            return Err(format!(
                "{:?} are given from Rust or Python. A config can have them only from YOLO's files",
                self.kind
            ));
        };
        Ok(values)
    }

    /// Checks all that does not depend on other columns, and gives the column's kind.
    pub(crate) fn take_kind(&mut self) -> Result<Kind, String> {
        self.check_options()?;
        if self.format == Some(BoxFormat::Yolo) {
            self.kind = KindName::YoloBoxes;
            self.format = None;
        }
        let kind = Kind::new(self)?;
        let has_files = match self.files.0 {
            ColumnData::Path(_) | ColumnData::Paths(_) | ColumnData::Opened(_) => true,
            ColumnData::Nothing
            | ColumnData::Values(_)
            | ColumnData::Cells(_)
            | ColumnData::Camera(_) => false,
        };
        let has_nothing = matches!(self.files.0, ColumnData::Nothing);
        match kind.loading() {
            Loading::FromFile(_) if !has_files => Err(format!("{:?} need `files`", self.kind)),
            Loading::WithoutFile(_) if !has_nothing => {
                Err(format!("{:?} takes no files", self.kind))
            }
            Loading::FromFile(_) | Loading::WithoutFile(_) => Ok(kind),
        }
    }
}

/// The error for values whose shape does not suit their kind.
pub(super) fn wrong_shape(values: &Values) -> String {
    let mut axes: Vec<String> = values.row_shape().iter().map(usize::to_string).collect();
    if values.is_ragged() {
        axes.insert(0, "N".into());
    }
    format!(
        "a sample has the shape [{}], but boxes are [N, 4], and keypoints [K, 2], [K, 3], or \
         [N, K, 2 or 3] for N things",
        axes.join(", ")
    )
}

/// A column whose options have been checked, and whose files have been found.
#[derive(Clone, Debug)]
pub struct OpenColumn {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    /// Present if its kind is read from files.
    pub(crate) files: Option<Arc<dyn FileList>>,
}

impl OpenColumn {
    /// The length and the fingerprint of its files, if it has any.
    pub fn fingerprint(&self) -> Option<(u64, u64)> {
        self.files.as_ref().map(|files| (files.len(), files.fingerprint()))
    }

    /// Its name, and its `type` as a config writes that.
    pub fn name_and_type(&self) -> (String, String) {
        (self.name.clone(), format!("{:?}", self.kind.name()))
    }

    /// The number of samples up to each episode's end, if its source has episodes.
    pub fn episode_ends(&self) -> &[u64] {
        self.files.as_ref().map_or(&[], |files| files.episode_ends())
    }

    pub(crate) fn is_video(&self) -> bool {
        matches!(self.kind.loading(), Loading::FromFile(kind) if kind.file_type() == forkless_data::Kind::Videos)
    }

    pub(crate) fn properties(&self) -> Properties<'_> {
        self.kind.as_trait().properties()
    }

    pub(crate) fn role(&self) -> Role {
        self.properties().role
    }

    pub(crate) fn clip_count(&self, columns: &[Self]) -> Option<usize> {
        self.kind.as_trait().clip_count(columns)
    }

    /// The number of samples, unless the column has whatever number the others have.
    pub(crate) fn len(&self) -> Option<u64> {
        match &self.files {
            Some(files) => Some(files.len()),
            None => self.properties().values.and_then(Values::len),
        }
    }

    pub(crate) fn index(&self) -> Option<&Index> {
        self.files.as_ref()?.index()
    }

    pub(crate) fn is_in_shards(&self) -> bool {
        self.files.as_ref().is_some_and(|files| files.is_in_shards())
    }

    /// What errors call a sample's file.
    pub(crate) fn file_name(&self, index: u64) -> Option<PathBuf> {
        self.files.as_ref()?.name(index)
    }

    /// The name of each label, where its source gives names.
    pub fn classes(&self) -> &[String] {
        self.files.as_ref().map_or(&[], |files| files.classes())
    }

    /// How its samples lie in shards, if they do.
    pub fn shard_layout(&self) -> Option<ShardLayout<'_>> {
        self.files.as_ref()?.shard_layout()
    }

    /// The memory that its list of files or its values take.
    pub fn size_bytes(&self) -> u64 {
        match &self.files {
            Some(files) => files.size_bytes(),
            None => self.properties().values.map_or(0, Values::size_bytes),
        }
    }
}

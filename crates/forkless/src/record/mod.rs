//! Records: samples of named fields. Every dataset of this crate is a [`Recordset`], which the
//! engine loads through the `Dataset` trait. Each module here uses only those above it:
//!
//! | module | its job |
//! |---|---|
//! | `values`, `files` | what a column holds: numbers in memory, or a list of files |
//! | `preview` | the ways in which `forkless preview` can draw a field |
//! | `filling` | a planned sample, and running the tasks that fill its fields |
//! | `caching` | the cache's entries of pixels |
//! | `planning` | drawing the transforms, and planning pictures and rasters by them |
//! | `kinds` | one module for each kind of field |
//! | `schema` | checking that columns fit together, and naming their fields |
//! | `plan_sample`, `mosaic`, `sizes`, `hooks` | a `Recordset`'s methods: planning a whole sample or several in one, sizes for buckets, mixing, reading ahead |
//! | `joined`, `full_decode` | datasets that are made of `Recordset`s |

mod caching;
mod files;
mod filling;
mod full_decode;
mod hooks;
mod joined;
mod kinds;
mod mosaic;
mod plan_sample;
mod planning;
mod preview;
mod schema;
mod sizes;
mod values;

use std::{borrow::Cow, path::PathBuf, sync::Arc};

pub(crate) use files::{CameraList, CellForm, CellList, File, FileList, Shots, WindowPlace};
pub use files::{ColumnData, Files};
pub use filling::Planned;
use forkless_core::{
    BoxError, Dataset, Error, Needs, Reservation, Sample, Slot, dataset_api::Hooks,
};
use forkless_data::Index;
use forkless_video::Frames;
use forkless_vision::Mix;
pub use joined::Joined;
pub use kinds::{BoxFormat, Column, Info, OpenColumn, Pixels, Windows};
pub(crate) use kinds::{ColumnNames, Kind, KindName, Loading, Seconds};
pub use planning::{Input, Planner};
pub(crate) use planning::{Tiling, segment_of};
pub use preview::DrawAs;
use schema::Group;
pub use values::Values;
pub(crate) use values::of_each;

use crate::{
    isolate::{HELPER_BYTES, Helpers},
    job::Reader,
};

/// Opened columns, together with their transforms and the reader of their files.
#[derive(Clone, Debug)]
pub struct Recordset {
    columns: Arc<[OpenColumn]>,
    len: u64,
    planner: Planner,
    groups: Arc<[Group]>,
    /// The name of each field.
    names: Arc<[Cow<'static, str>]>,
    mix: Option<Mix>,
    pub(crate) reader: Reader,
    /// The budget's charge for the values that the columns hold in memory.
    pub(crate) values_memory: Option<Arc<Reservation>>,
}

impl Recordset {
    /// Checks that the columns fit each other and the transforms.
    pub fn new(columns: Arc<[OpenColumn]>, mut planner: Planner) -> Result<Self, Error> {
        let len = schema::common_len(&columns).map_err(Error::InvalidArgument)?;
        let groups = schema::groups(&columns, &planner).map_err(Error::InvalidArgument)?;
        if planner.tiling.is_some() {
            mosaic::check(&columns, &planner).map_err(Error::InvalidArgument)?;
        }
        if columns.iter().any(|column| matches!(column.kind, Kind::YoloBoxes(_))) {
            planner = planner.upright();
        }
        let names = schema::field_names(&groups).into();
        Ok(Self {
            columns,
            len,
            planner,
            groups: groups.into(),
            names,
            mix: None,
            reader: Reader::default(),
            values_memory: None,
        })
    }

    /// The same, with its batches mixed.
    pub fn mixed(self, mix: Mix) -> Result<Self, Error> {
        schema::check_mix(&mix, &self.columns, &self.groups)
            .map_err(|problem| Error::InvalidArgument(format!("mix: {problem}")))?;
        Ok(Self { mix: Some(mix), ..self })
    }

    /// The same, with other rules for the columns of videos, in their order. `None` keeps a rule.
    #[must_use]
    pub fn with_frames(&self, rules: impl IntoIterator<Item = Option<Frames>>) -> Self {
        let mut columns = self.columns.to_vec();
        let mut rules = rules.into_iter();
        for column in &mut columns {
            if let Kind::Videos(videos) = &mut column.kind
                && let Some(rule) = rules.next().flatten()
            {
                videos.frames = rule;
            }
        }
        Self { columns: columns.into(), ..self.clone() }
    }

    /// The same, with transforms that pad masks with `class`, unless a mask has its own `fill`.
    #[must_use]
    pub fn with_mask_fill(self, class: i64) -> Self {
        let mut columns = self.columns.to_vec();
        for column in &mut columns {
            if let Kind::Masks(masks) = &mut column.kind {
                masks.transforms_fill = class;
            }
        }
        Self { columns: columns.into(), ..self }
    }

    /// The same, decoded by `reader`.
    #[must_use]
    pub fn read_by(self, reader: &Reader) -> Self {
        Self { reader: reader.clone(), ..self }
    }

    /// The memory that the helper processes of so many threads take, apart from one that is there
    /// for good.
    pub fn spare_helper_bytes(&self, threads: u64) -> u64 {
        let spare = |helpers: &Helpers| threads.saturating_sub(helpers.take_images().into());
        self.reader.helpers.as_deref().map_or(0, spare) * HELPER_BYTES
    }

    /// The name of each label, where the source gives names.
    pub fn classes(&self) -> &[String] {
        self.columns.iter().find(|column| column.files.is_some()).map_or(&[], OpenColumn::classes)
    }

    /// The groups of fields that a sample has, in order.
    pub fn groups(&self) -> &[Group] {
        &self.groups
    }

    /// The values that each channel's black and white have in a batch.
    pub fn black_and_white(&self) -> [[f32; 2]; 3] {
        preview::black_and_white(&self.planner.chain)
    }

    /// Whether any of its pictures are frames of videos.
    pub(crate) fn has_videos(&self) -> bool {
        self.columns.iter().any(OpenColumn::is_video)
    }

    /// Whether each sample is joined with others.
    pub fn is_a_mosaic(&self) -> bool {
        self.planner.tiling.is_some()
    }

    /// Its list of samples, if the dataset is one folder or manifest.
    pub fn only_index(&self) -> Option<&Index> {
        let mut lists = self.columns.iter().filter(|column| column.len().is_some());
        let (first, second) = (lists.next()?, lists.next());
        let index = first.index().filter(|index| second.is_none() && index.len() > 0)?;
        // The segments that a field gives are not in the index.
        let segment = first.files.as_ref()?.file(0).ok()?.segment;
        (segment == index.get_with_segment(0).ok()?.2).then_some(index)
    }

    pub(crate) fn first_index(&self) -> Option<&Index> {
        self.columns.iter().find_map(OpenColumn::index)
    }
}

impl Dataset for Recordset {
    type Plan = Planned;

    fn len(&self) -> u64 {
        self.len
    }

    fn plan(&self, sample: &mut Sample<'_>) -> Result<(Planned, Needs), BoxError> {
        self.plan_at(sample.index(), sample).map(Planned::with_needs)
    }

    fn execute(
        &self,
        planned: Planned,
        sample: &mut Sample<'_>,
        mut slot: Slot<'_>,
    ) -> Result<(), BoxError> {
        let mut fields = slot.take_fields();
        planned.execute(sample, slot.scratch, &mut fields)
    }

    fn path(&self, index: u64) -> Option<PathBuf> {
        self.columns.iter().find(|column| column.files.is_some())?.file_name(index)
    }

    fn hooks(&self) -> &dyn Hooks {
        self
    }
}

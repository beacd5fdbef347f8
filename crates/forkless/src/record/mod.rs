//! Samples of named fields. Every dataset of this crate is one of these.

mod cached;
pub(crate) mod coco;
pub(crate) mod column;
mod dense;
mod draws;
mod files;
mod hooks;
pub(crate) mod in_full;
pub(crate) mod joined;
pub(crate) mod look;
pub(crate) mod open;
pub(crate) mod pictures;
mod plan;
pub(crate) mod planned;
mod points;
pub(crate) mod schema;
pub(crate) mod table;

use std::{borrow::Cow, path::PathBuf, sync::Arc};

use column::{Column, Kind};
use forkless_core::{
    BoxError, Dataset, Error, Needs, Reservation, Sample, Slot, dataset_api::Hooks,
};
use forkless_data::Index;
use forkless_video::{Frames, HAS_FFMPEG, VideoError};
use forkless_vision::Mix;
use pictures::Planner;
use planned::Planned;
use schema::Group;

use crate::{isolate::HELPER_BYTES, job::Reader};

/// Opened columns, loaded in one way.
#[derive(Clone, Debug)]
pub struct Recordset {
    columns: Arc<[Column]>,
    len: u64,
    planner: Planner,
    groups: Arc<[Group]>,
    names: Arc<[Cow<'static, str>]>,
    mix: Option<Mix>,
    pub(crate) reader: Reader,
    pub(crate) tables: Option<Arc<Reservation>>,
}

impl Recordset {
    /// Checks that the columns fit each other and the transforms.
    pub fn new(columns: Arc<[Column]>, planner: Planner) -> Result<Self, Error> {
        let len = open::common_len(&columns).map_err(Error::InvalidArgument)?;
        let groups = schema::groups(&columns, &planner.chain).map_err(Error::InvalidArgument)?;
        let names = schema::field_names(&groups).into();
        Ok(Self {
            columns,
            len,
            planner,
            groups: groups.into(),
            names,
            mix: None,
            reader: Reader::default(),
            tables: None,
        })
    }

    /// The same, with its batches mixed.
    pub fn mixed(self, mix: Mix) -> Result<Self, Error> {
        schema::check_mix(&mix, &self.columns, &self.groups)
            .map_err(|problem| Error::InvalidArgument(format!("mix: {problem}")))?;
        Ok(Self { mix: Some(mix), ..self })
    }

    /// The same, with other rules for the columns of videos, in their order.
    #[must_use]
    pub fn with_frames(&self, rules: impl IntoIterator<Item = Option<Frames>>) -> Self {
        let mut columns = self.columns.to_vec();
        for (column, rule) in
            columns.iter_mut().filter(|column| column.kind == Kind::Videos).zip(rules)
        {
            column.frames = rule.or(column.frames.take());
        }
        Self { columns: columns.into(), ..self.clone() }
    }

    /// The same, decoded by `reader`.
    #[must_use]
    pub fn read_by(self, reader: &Reader) -> Self {
        Self { reader: reader.clone(), ..self }
    }

    /// What the helpers of so many threads take, beyond the first.
    pub fn spare_helper_bytes(&self, threads: u64) -> u64 {
        u64::from(self.reader.is_isolated()) * threads.saturating_sub(1) * HELPER_BYTES
    }

    /// The name of each label, where the source gives names.
    pub fn classes(&self) -> &[String] {
        self.files().map_or(&[], |files| files.classes())
    }

    /// Its fields.
    pub fn groups(&self) -> &[Group] {
        &self.groups
    }

    /// The index of the first column that has one.
    pub(crate) fn files(&self) -> Option<&Index> {
        self.columns.iter().find_map(Column::index).map(|index| &**index)
    }
}

/// Said when a dataset is opened, since on_error would otherwise skip every sample.
pub(crate) fn check_can_play(videos: &Index) -> Result<(), Error> {
    // Folders of frames need no FFmpeg.
    match HAS_FFMPEG || videos.len() == 0 || videos.get(0).is_ok_and(|(path, _)| path.is_dir()) {
        true => Ok(()),
        false => Err(Error::System(VideoError::NotBuilt.to_string())),
    }
}

pub(crate) fn with_needs(mut planned: Planned) -> (Planned, Needs) {
    let needs = planned.take_needs();
    (planned, needs)
}

impl Dataset for Recordset {
    type Plan = Planned;

    fn len(&self) -> u64 {
        self.len
    }

    fn plan(&self, sample: &mut Sample<'_>) -> Result<(Planned, Needs), BoxError> {
        self.plan_at(sample.index(), sample).map(with_needs)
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
        self.columns.iter().find(|column| column.has_files())?.file_name(index)
    }

    fn hooks(&self) -> &dyn Hooks {
        self
    }
}

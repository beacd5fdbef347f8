//! Plans one sample of a record, when the engine or Python asks for it. It reads every column's
//! header, draws the transforms once, and then lets each column add its fields.

use std::{path::PathBuf, sync::Arc};

use forkless_core::{BoxError, Sample, dataset_api::Trouble};
use forkless_data::CocoImage;
use forkless_video::VideoIndex;
use forkless_vision::{Geometry, Size, Subject};

use super::{
    Recordset,
    files::File,
    filling::{Planned, in_file},
    kinds::{Header, HeaderContext, Loading, OpenColumn, PlanContext, Role},
    planning::{Draws, OutsideVideo, Planner},
};

/// Draws one of the samples that may join another in a mosaic.
pub type DrawPartner<'a> = &'a dyn Fn(&mut Sample<'_>) -> u64;

/// What has been read of one sample's files.
pub(super) struct OpenSample<'a> {
    pub index: u64,
    /// `None` for a column that has no files, or has been planned.
    headers: Vec<Option<Box<dyn Header + 'a>>>,
    first_file: Option<File>,
    /// The keys of its files, which may have been read ahead.
    pub file_keys: Vec<u128>,
    annotations: Option<Arc<CocoImage>>,
    /// That of its pictures before any transform, if it has some.
    pub size: Option<Size>,
    /// The frames in each clip of its first video, and that video's index.
    clips: Vec<Vec<u32>>,
    video: Option<Arc<VideoIndex>>,
}

/// The random choices that a sample's columns are planned by.
#[derive(Clone, Copy)]
pub(super) struct Drawn<'a> {
    pub planner: &'a Planner,
    pub draws: &'a Draws,
    pub views: &'a [Geometry],
    /// As in `PlanContext`.
    pub overlays: bool,
}

impl Recordset {
    /// Makes every random choice for the sample at `index`, whose batch has this dataset's indices.
    pub fn plan_at(&self, index: u64, sample: &mut Sample<'_>) -> Result<Planned, BoxError> {
        self.plan_among(index, &|sample| draw_candidate(self.len, sample), sample)
    }

    pub(super) fn plan_among(
        &self,
        index: u64,
        draw_partner: DrawPartner<'_>,
        sample: &mut Sample<'_>,
    ) -> Result<Planned, BoxError> {
        if let Some(tiling) = &self.planner.tiling {
            return self.plan_mosaic(index, tiling, draw_partner, sample);
        }
        let planner = &self.planner;
        let mut opened = self.open_sample(index, planner, |_| true, sample)?;
        let bucket = sample.batch().bucket.map(|[height, width]| Size::new(height, width));
        let draws = self.draw_transforms(&opened, planner, bucket, sample)?;
        let needs_views = self.columns.iter().any(|column| column.role().follows_pictures());
        let views = if needs_views { draws.geometries()? } else { Vec::new() };
        let drawn = Drawn { planner, draws: &draws, views: &views, overlays: false };
        let mut planned = Planned::new(self.names.clone(), &self.reader);
        planned.file_keys = std::mem::take(&mut opened.file_keys);
        for (at, column) in self.columns.iter().enumerate() {
            planned.current_file = self.file_to_name(column, index);
            self.plan_column(at, &mut opened, drawn, &mut planned, sample)?;
        }
        Ok(planned)
    }

    /// Lets the column `at` add its fields.
    pub(super) fn plan_column(
        &self,
        at: usize,
        opened: &mut OpenSample<'_>,
        Drawn { planner, draws, views, overlays }: Drawn<'_>,
        planned: &mut Planned,
        sample: &mut Sample<'_>,
    ) -> Result<(), BoxError> {
        let (column, header) = (&self.columns[at], opened.headers[at].take());
        let is_a_picture = |column: &&OpenColumn| column.role() == Role::Picture;
        let context = PlanContext {
            planner,
            reader: &self.reader,
            columns: &self.columns,
            index: opened.index,
            size: opened.size.unwrap_or(Size::new(0, 0)),
            draws,
            views,
            overlays,
            clips: &opened.clips,
            times: opened.video.as_ref().and_then(|video| video.timeline().times),
            first_file: opened.first_file.as_ref(),
            annotations: opened.annotations.as_ref(),
            name: &column.name,
            pictures_before: self.columns[..at].iter().filter(is_a_picture).count(),
            mix: self.mix.as_ref(),
        };
        let result = match column.kind.loading() {
            Loading::FromFile(_) => {
                header.expect("it has been read").plan(&context, planned, sample)
            }
            Loading::WithoutFile(kind) => kind.plan(&context, planned),
        };
        result.map_err(|cause| in_file(planned.current_file.take(), cause))
    }

    /// The file that a column's errors name. It is `None` for the sample's first file, which the
    /// engine names anyway.
    pub(super) fn file_to_name(&self, column: &OpenColumn, index: u64) -> Option<PathBuf> {
        let first = self.columns.iter().find(|column| column.files.is_some())?;
        if std::ptr::eq(first, column) { None } else { column.file_name(index) }
    }

    /// Reads the headers of the columns that are wanted.
    pub(super) fn open_sample(
        &self,
        index: u64,
        planner: &Planner,
        is_wanted: impl Fn(&OpenColumn) -> bool,
        sample: &mut Sample<'_>,
    ) -> Result<OpenSample<'_>, BoxError> {
        let initial_rng = sample.rng().clone();
        let mut opened = OpenSample {
            index,
            headers: Vec::with_capacity(self.columns.len()),
            first_file: None,
            file_keys: Vec::new(),
            annotations: None,
            size: None,
            clips: Vec::new(),
            video: None,
        };
        for column in self.columns.iter() {
            let (Loading::FromFile(kind), Some(files), true) =
                (column.kind.loading(), &column.files, is_wanted(column))
            else {
                opened.headers.push(None);
                continue;
            };
            let name_file = |cause| in_file(self.file_to_name(column, index), cause);
            let file = files.file(index).map_err(|cause| name_file(cause.into()))?;
            opened.file_keys.push(file.place.key(0));
            let reader = &self.reader;
            let context =
                HeaderContext { planner, reader, index, initial_rng: &initial_rng, file: &file };
            let header = match kind.read_header(&file.place, &context, sample) {
                Ok(header) => header,
                Err(mut cause) => {
                    if Trouble::of(&*cause).is_some_and(|trouble| trouble.is_a_change()) {
                        files.check_again(index).map_err(|cause| name_file(cause.into()))?;
                    }
                    if let Some(outside) = cause.downcast_mut::<OutsideVideo>() {
                        outside.listed_at = files.line_of(index);
                    }
                    return Err(name_file(cause));
                }
            };
            if opened.clips.is_empty() {
                (opened.clips, opened.video) = (header.clips().into(), header.video());
            }
            opened.headers.push(Some(header));
            opened.first_file.get_or_insert(file);
        }
        let in_memory = || self.columns.iter().find_map(|column| column.properties().size);
        opened.size = self.common_size(&opened)?.or_else(in_memory);
        let listed = match self.columns.iter().find_map(|column| column.files.as_ref()) {
            Some(files) => files.annotations(index, sample)?,
            None => None,
        };
        let read =
            || opened.headers.iter().flatten().find_map(|header| header.annotations(opened.size?));
        opened.annotations = listed.or_else(read).map(Arc::new);
        Ok(opened)
    }

    /// The size that all of the sample's files with pixels must have, if it has any.
    fn common_size(&self, opened: &OpenSample<'_>) -> Result<Option<Size>, BoxError> {
        let sizes = || {
            let columns = self.columns.iter().zip(&opened.headers);
            columns.filter_map(|(column, header)| {
                Some((column, header.as_ref()?.upright_size()?, column.properties().sizing))
            })
        };
        let Some((first, size, _)) = sizes().min_by_key(|&(_, _, sizing)| sizing) else {
            return Ok(None);
        };
        let Some((other, found, sizing)) =
            sizes().find(|&(_, found, sizing)| !sizing.allows(found, size))
        else {
            return Ok(Some(size));
        };
        let path = first.file_name(opened.index).unwrap_or_default();
        let remedy = sizing.remedy(found, size);
        let problem =
            format!("it is {found}, but {path:?}, which goes with it, is {size}; {remedy}");
        Err(in_file(self.file_to_name(other, opened.index), problem.into()))
    }

    /// The left, top, right and bottom of a sample's boxes, before any transform.
    pub(super) fn boxes_of(&self, opened: &OpenSample<'_>) -> Result<Vec<[f64; 4]>, String> {
        match self.columns.iter().find_map(|column| column.kind.boxes()) {
            Some(boxes) => boxes.corners(opened.index, opened.annotations.as_deref()),
            None => Ok(Vec::new()),
        }
    }

    /// Draws the chain for as many clips and positions as any column needs.
    pub(super) fn draw_transforms(
        &self,
        opened: &OpenSample<'_>,
        planner: &Planner,
        bucket: Option<Size>,
        sample: &mut Sample<'_>,
    ) -> Result<Draws, BoxError> {
        let Some(size) = opened.size else { return Ok(Draws::default()) };
        let mut positions = self.least_positions();
        let mut clips = 1;
        for header in opened.headers.iter().flatten() {
            clips = clips.max(header.clips().len());
            positions = header.clips().iter().map(Vec::len).fold(positions, usize::max);
        }
        let boxes = if planner.chain.needs_boxes() { self.boxes_of(opened)? } else { Vec::new() };
        let subject = Subject { size, boxes: &boxes, bucket };
        Draws::new(&planner.chain, subject, clips, positions, sample.rng())
    }

    /// A position is a frame of a clip, or one of the record's images. Flow needs two of them.
    pub(super) fn least_positions(&self) -> usize {
        self.columns.iter().filter(|column| column.role() == Role::Picture).count().max(2)
    }
}

/// One of the samples that the batch's order may give, of a dataset of `len`.
pub(super) fn draw_candidate(len: u64, sample: &mut Sample<'_>) -> u64 {
    match sample.batch().candidates.clone() {
        Some(candidates) => candidates[sample.rng().below(candidates.len() as u64) as usize],
        None => sample.rng().below(len),
    }
}

//! Plans one sample of a record, when the engine or Python asks for it. It reads every column's
//! header, draws the transforms once, and then lets each column add its fields.

use std::{path::PathBuf, sync::Arc};

use forkless_core::{BoxError, Sample, dataset_api::Trouble};
use forkless_vision::Size;

use super::{
    Recordset,
    files::File,
    filling::{Planned, in_file},
    kinds::{Header, HeaderContext, Loading, OpenColumn, PlanContext, Role},
    planning::Draws,
};

/// What has been read of one sample's files.
struct Headers<'a> {
    /// `None` for a column that has no files.
    by_column: Vec<Option<Box<dyn Header + 'a>>>,
    first_file: Option<File>,
}

impl Recordset {
    /// Makes every random choice for the sample at `index`.
    pub fn plan_at(&self, index: u64, sample: &mut Sample<'_>) -> Result<Planned, BoxError> {
        let mut planned = Planned::new(self.names.clone(), &self.reader);
        let headers = self.read_headers(index, &mut planned, sample)?;
        let annotations = match self.columns.iter().find_map(|column| column.files.as_ref()) {
            Some(files) => files.annotations(index, sample)?.map(Arc::new),
            None => None,
        };
        let in_memory = || self.columns.iter().find_map(|column| column.properties().size);
        let size = self.common_size(index, &headers)?.or_else(in_memory);
        let draws = self.draw_transforms(size, &headers, sample)?;
        let needs_views = self.columns.iter().any(|column| column.role().follows_pictures());
        let views = if needs_views { draws.geometries()? } else { Vec::new() };
        let mut clips = headers.by_column.iter().flatten().map(|header| header.clips());
        let first_clips = clips.find(|clips| !clips.is_empty()).unwrap_or_default().to_vec();

        let mut context = PlanContext {
            planner: &self.planner,
            reader: &self.reader,
            columns: &self.columns,
            index,
            size: size.unwrap_or(Size::new(0, 0)),
            draws: &draws,
            views: &views,
            clips: &first_clips,
            first_file: headers.first_file.as_ref(),
            annotations: annotations.as_ref(),
            name: "",
            pictures_before: 0,
            mix: self.mix.as_ref(),
        };
        for (column, header) in self.columns.iter().zip(headers.by_column) {
            context.name = &column.name;
            planned.current_file = self.file_to_name(column, index);
            let result = match column.kind.loading() {
                Loading::FromFile(_) => {
                    header.expect("it has been read").plan(&context, &mut planned, sample)
                }
                Loading::WithoutFile(kind) => kind.plan(&context, &mut planned),
            };
            result.map_err(|cause| in_file(planned.current_file.take(), cause))?;
            if column.role() == Role::Picture {
                context.pictures_before += 1;
            }
        }
        Ok(planned)
    }

    /// The file that a column's errors name. It is `None` for the sample's first file, which the
    /// engine names anyway.
    fn file_to_name(&self, column: &OpenColumn, index: u64) -> Option<PathBuf> {
        let first = self.columns.iter().find(|column| column.files.is_some())?;
        if std::ptr::eq(first, column) { None } else { column.file_name(index) }
    }

    /// Also notes each file in `planned`, which frees what was read ahead once the sample has loaded.
    fn read_headers(
        &self,
        index: u64,
        planned: &mut Planned,
        sample: &mut Sample<'_>,
    ) -> Result<Headers<'_>, BoxError> {
        let mut context = HeaderContext {
            segment: None,
            planner: &self.planner,
            reader: &self.reader,
            initial_rng: sample.rng().clone(),
        };
        let mut headers =
            Headers { by_column: Vec::with_capacity(self.columns.len()), first_file: None };
        for column in self.columns.iter() {
            let (Loading::FromFile(kind), Some(files)) = (column.kind.loading(), &column.files)
            else {
                headers.by_column.push(None);
                continue;
            };
            let name_file = |cause| in_file(self.file_to_name(column, index), cause);
            let file = files.file(index).map_err(|cause| name_file(cause.into()))?;
            planned.file_keys.push(file.place.key(0));
            context.segment = file.segment;
            let header = kind.read_header(&file.place, &context, sample);
            if header.as_ref().is_err_and(|cause| {
                Trouble::of(&**cause).is_some_and(|trouble| trouble.is_a_change())
            }) {
                files.check_again(index).map_err(|cause| name_file(cause.into()))?;
            }
            let header = header.map_err(name_file)?;
            headers.by_column.push(Some(header));
            headers.first_file.get_or_insert(file);
        }
        Ok(headers)
    }

    /// The size that all of the sample's files with pixels must have, if it has any.
    fn common_size(&self, index: u64, headers: &Headers<'_>) -> Result<Option<Size>, BoxError> {
        let columns = self.columns.iter().zip(&headers.by_column);
        let mut sizes =
            columns.filter_map(|(column, header)| Some((column, header.as_ref()?.upright_size()?)));
        let Some((first, size)) = sizes.next() else { return Ok(None) };
        let Some((other, found)) = sizes.find(|(_, found)| *found != size) else {
            return Ok(Some(size));
        };
        let remedy = if found == Size::new(size.width, size.height) {
            "one of them is turned; try the other setting of exif"
        } else {
            "check that they belong together, and save them at one size"
        };
        let path = first.file_name(index).unwrap_or_default();
        let problem =
            format!("it is {found}, but {path:?}, which goes with it, is {size}; {remedy}");
        Err(in_file(self.file_to_name(other, index), problem.into()))
    }

    /// Draws the chain for as many clips and positions as any column needs.
    fn draw_transforms(
        &self,
        size: Option<Size>,
        headers: &Headers<'_>,
        sample: &mut Sample<'_>,
    ) -> Result<Draws, BoxError> {
        let Some(size) = size else { return Ok(Draws::default()) };
        // A position is a frame of a clip, or one of the record's images. Flow needs two of them.
        let pictures = self.columns.iter().filter(|column| column.role() == Role::Picture).count();
        let mut positions = pictures.max(2);
        let mut clips = 1;
        for header in headers.by_column.iter().flatten() {
            clips = clips.max(header.clips().len());
            positions = header.clips().iter().map(Vec::len).fold(positions, usize::max);
        }
        Draws::new(&self.planner.chain, size, clips, positions, sample.rng())
    }
}

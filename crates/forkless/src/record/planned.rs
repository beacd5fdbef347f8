//! A sample whose every random choice has been made: its fields, and the tasks that fill them.

use std::{borrow::Cow, ops::Range, path::PathBuf, sync::Arc, time::Instant};

use forkless_core::{BoxError, DType, Needs, Sample, Stage, dataset_api::ErrorInFile};
use forkless_data::Blob;
use forkless_vision::{ArrayHeader, Dense, Geometry, ImageError, Memory, Raster, Source};

use super::cached::Keep;
use crate::{
    job::{Job, Reader, Render},
    storage::Storage,
};

/// Views go to the fields from `first` on.
#[derive(Debug)]
pub(super) enum Task {
    Decode(Job),
    /// The job gives pixels for the cache, of which the views are then made.
    DecodeAndKeep {
        job: Job,
        keep: Keep,
        views: Vec<Render>,
        first: usize,
    },
    Render {
        views: Vec<Render>,
        pixels: Blob,
        first: usize,
    },
    /// With `keep`, the views are made of what its geometry gives.
    Dense {
        blob: Blob,
        raster: Raster,
        kind: Dense,
        keep: Option<(Keep, Geometry)>,
        views: Vec<Geometry>,
        fields: Range<usize>,
    },
    Array {
        blob: Blob,
        header: ArrayHeader,
        field: usize,
    },
    Copy {
        bytes: Vec<u8>,
        field: usize,
    },
}

/// A sample that is ready to be loaded.
#[derive(Debug)]
pub struct Planned {
    names: Arc<[Cow<'static, str>]>,
    needs: Needs,
    fields: usize,
    memory: Memory,
    /// Each with the file that its errors name, if that is not the sample's first.
    tasks: Vec<(Task, Option<PathBuf>)>,
    pub(super) current_file: Option<PathBuf>,
    storage: Storage,
    /// The keys of its files, which may have been read ahead.
    pub(super) places: Vec<u128>,
}

impl Planned {
    pub(super) fn new(names: Arc<[Cow<'static, str>]>, reader: &Reader) -> Self {
        let (needs, fields, memory, tasks, current_file, places) = Default::default();
        Self {
            names,
            needs,
            fields,
            memory,
            tasks,
            current_file,
            storage: reader.storage.clone(),
            places,
        }
    }

    /// Adds the next field, and returns its position.
    pub(super) fn field(
        &mut self,
        dtype: DType,
        shape: &[usize],
        adjust: impl FnOnce(Needs) -> Needs,
    ) -> usize {
        let name = self.names.get(self.fields).cloned().unwrap_or_default();
        self.needs = adjust(std::mem::take(&mut self.needs).field(name, dtype, shape));
        self.fields += 1;
        self.fields - 1
    }

    pub(super) fn next_field(&self) -> usize {
        self.fields
    }

    /// Adds a small field whose contents are known already.
    pub(super) fn known(&mut self, dtype: DType, shape: &[usize], bytes: Vec<u8>, is_list: bool) {
        let field = self.field(dtype, shape, |needs| {
            if is_list { needs.listed() } else { needs }.free_to_keep()
        });
        self.tasks.push((Task::Copy { bytes, field }, None));
    }

    pub(super) fn integers(&mut self, shape: &[usize], values: impl IntoIterator<Item = i64>) {
        self.known(
            DType::I64,
            shape,
            values.into_iter().flat_map(i64::to_ne_bytes).collect(),
            false,
        );
    }

    pub(super) fn task(&mut self, task: Task, memory: Memory) {
        self.memory = self.memory.max(memory);
        self.tasks.push((task, self.current_file.clone()));
    }

    pub(super) fn decode(&mut self, job: Job) {
        let memory = job.memory();
        self.task(Task::Decode(job), memory);
    }

    /// Takes its fields and its working memory.
    pub fn take_needs(&mut self) -> Needs {
        std::mem::take(&mut self.needs).scratch(self.memory.scratch).heap(self.memory.heap)
    }

    /// Fills `fields`, each of which is aligned for its elements.
    pub fn execute(
        &self,
        sample: &mut Sample<'_>,
        scratch: &mut [u8],
        fields: &mut [&mut [u8]],
    ) -> Result<(), BoxError> {
        self.tasks.iter().try_for_each(|(task, file)| {
            task.run(sample, scratch, fields).map_err(|cause| blame(file.clone(), cause))
        })?;
        self.storage.finish(&self.places, sample);
        Ok(())
    }
}

pub(super) fn blame(file: Option<PathBuf>, cause: BoxError) -> BoxError {
    match file {
        Some(path) => ErrorInFile { path, cause }.into(),
        None => cause,
    }
}

/// The whole file, and the rest of the scratch.
fn read<'a>(
    blob: &'a Blob,
    sample: &mut Sample<'_>,
    scratch: &'a mut [u8],
) -> Result<(&'a [u8], &'a mut [u8]), ImageError> {
    let (bytes, rest) = scratch.split_at_mut(blob.scratch_len());
    Ok((sample.timed(Stage::Read, || blob.whole(bytes))?, rest))
}

fn render(
    views: &[Render],
    pixels: &[u8],
    sample: &mut Sample<'_>,
    scratch: &mut [u8],
    outputs: &mut [&mut [u8]],
) -> Result<(), BoxError> {
    let run = |(view, output): (&Render, &mut &mut [u8])| {
        view.run(Source::Pixels(pixels), scratch, output).map(drop)
    };
    sample.timed(Stage::Transform, || views.iter().zip(outputs).try_for_each(run))
}

impl Task {
    fn run(
        &self,
        sample: &mut Sample<'_>,
        scratch: &mut [u8],
        outputs: &mut [&mut [u8]],
    ) -> Result<(), BoxError> {
        match self {
            Self::Decode(job) => job.run(sample, scratch, outputs)?,
            Self::DecodeAndKeep { job, keep, views, first } => {
                let (pixels, scratch) = keep.make(scratch, |pixels, scratch| {
                    job.run(sample, scratch, &mut [pixels]).map(|()| keep.len)
                })?;
                render(views, pixels, sample, scratch, &mut outputs[*first..])?;
            }
            Self::Render { views, pixels, first } => {
                render(views, pixels.whole(&mut [])?, sample, scratch, &mut outputs[*first..])?
            }
            Self::Dense { blob, raster, kind, keep, views, fields } => {
                let ((bytes, scratch), start, outputs) =
                    (read(blob, sample, scratch)?, Instant::now(), &mut outputs[fields.clone()]);
                match keep {
                    None => kind.execute((raster, bytes), views, scratch, outputs)?,
                    Some((keep, prefix)) => {
                        let (plane, scratch) = keep.make(scratch, |plane, scratch| {
                            kind.to_plane((raster, bytes), prefix, scratch, plane)
                        })?;
                        kind.execute(
                            (&Raster::of_plane(keep.size, plane.len()), plane),
                            views,
                            scratch,
                            outputs,
                        )?;
                    }
                }
                sample.add_time(Stage::Decode, start.elapsed());
            }
            Self::Array { blob, header, field } => match header.plain_offset() {
                Some(offset) => sample
                    .timed(Stage::Read, || blob.read_exact_at(outputs[*field], offset))
                    .map_err(ImageError::from)?,
                None => header.convert(read(blob, sample, scratch)?.0, outputs[*field]),
            },
            Self::Copy { bytes, field } => outputs[*field].copy_from_slice(bytes),
        }
        Ok(())
    }
}

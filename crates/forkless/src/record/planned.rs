//! A sample whose every random choice has been made: its fields, and the tasks that fill them.

use std::{
    borrow::Cow, fs::File, ops::Range, os::unix::fs::FileExt, path::PathBuf, sync::Arc,
    time::Instant,
};

use forkless_core::{BoxError, DType, Needs, Sample, Stage, bridge::InFile};
use forkless_vision::{ArrayHeader, Dense, Geometry, ImageError, Memory, Raster, Source};

use crate::job::{Job, Render};

/// An open file, and its length.
#[derive(Debug)]
pub(super) struct Stored(pub File, pub usize);

#[derive(Debug)]
pub(super) enum Task {
    Decode(Job),
    /// Each view of pixels that are in memory, into the first fields.
    Render(Vec<Render>, Arc<[u8]>),
    Dense {
        file: Stored,
        raster: Raster,
        kind: Dense,
        views: Vec<Geometry>,
        fields: Range<usize>,
    },
    Array {
        file: Stored,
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
}

impl Planned {
    pub(super) fn new(names: Arc<[Cow<'static, str>]>) -> Self {
        let (needs, fields, memory, tasks, current_file) = Default::default();
        Self { names, needs, fields, memory, tasks, current_file }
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
        })
    }
}

pub(super) fn blame(file: Option<PathBuf>, cause: BoxError) -> BoxError {
    match file {
        Some(path) => InFile { path, cause }.into(),
        None => cause,
    }
}

impl Stored {
    pub fn memory(&self) -> Memory {
        Memory { scratch: self.1.next_multiple_of(64), heap: 0 }
    }

    /// The whole file, and the rest of the scratch.
    fn read<'a>(
        &self,
        sample: &mut Sample<'_>,
        scratch: &'a mut [u8],
    ) -> Result<(&'a [u8], &'a mut [u8]), ImageError> {
        let (bytes, rest) = scratch.split_at_mut(self.memory().scratch);
        sample.timed(Stage::Read, || self.0.read_exact_at(&mut bytes[..self.1], 0))?;
        Ok((&bytes[..self.1], rest))
    }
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
            Self::Render(views, pixels) => {
                for (view, output) in views.iter().zip(outputs) {
                    view.run(Source::Pixels(pixels), scratch, output)?;
                }
            }
            Self::Dense { file, raster, kind, views, fields } => {
                let ((bytes, scratch), start) = (file.read(sample, scratch)?, Instant::now());
                kind.execute((raster, bytes), views, scratch, &mut outputs[fields.clone()])?;
                sample.add_time(Stage::Decode, start.elapsed());
            }
            Self::Array { file, header, field } => match header.plain_offset() {
                Some(offset) => {
                    let read = || file.0.read_exact_at(outputs[*field], offset);
                    sample.timed(Stage::Read, read).map_err(ImageError::from)?;
                }
                None => header.convert(file.read(sample, scratch)?.0, outputs[*field]),
            },
            Self::Copy { bytes, field } => outputs[*field].copy_from_slice(bytes),
        }
        Ok(())
    }
}

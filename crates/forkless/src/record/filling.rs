//! A sample that has been planned: its fields, and the tasks that will fill them. Each column's
//! kind adds to it, and the engine runs it once the sample has its memory.

use std::{borrow::Cow, fmt::Debug, mem, ops::Range, path::PathBuf, sync::Arc};

use forkless_core::{BoxError, DType, Needs, Sample, Stage, dataset_api::ErrorInFile};
use forkless_data::Blob;
use forkless_vision::{ImageError, Memory};

use crate::{job::Reader, storage::Storage};

/// Work that fills some of a sample's fields.
pub(crate) trait Task: Debug + Send + Sync + 'static {
    /// `fields` are all of the sample's. `scratch` is at least as long as the task asked for.
    fn run(
        &self,
        sample: &mut Sample<'_>,
        scratch: &mut [u8],
        fields: &mut [&mut [u8]],
    ) -> Result<(), BoxError>;
}

/// Copies bytes that planning has worked out into one field.
#[derive(Debug)]
pub(crate) struct CopyBytes {
    pub bytes: Vec<u8>,
    pub field: usize,
}

impl Task for CopyBytes {
    fn run(
        &self,
        _: &mut Sample<'_>,
        _: &mut [u8],
        fields: &mut [&mut [u8]],
    ) -> Result<(), BoxError> {
        fields[self.field].copy_from_slice(&self.bytes);
        Ok(())
    }
}

/// A sample whose every random choice has been made, and which is ready to be loaded.
#[derive(Debug)]
pub struct Planned {
    names: Arc<[Cow<'static, str>]>,
    needs: Needs,
    fields: usize,
    /// The most that any task needs, since they run one after another.
    memory: Memory,
    /// Each with the file that its errors name, if that is not the sample's first.
    tasks: Vec<(Box<dyn Task>, Option<PathBuf>)>,
    /// The file that the errors of the tasks being added now will name.
    pub(super) current_file: Option<PathBuf>,
    storage: Storage,
    /// The keys of its files, which may have been read ahead.
    pub(super) file_keys: Vec<u128>,
}

impl Planned {
    /// `names` are those of the fields that will be added, in order.
    pub(super) fn new(names: Arc<[Cow<'static, str>]>, reader: &Reader) -> Self {
        Self {
            names,
            needs: Needs::new(),
            fields: 0,
            memory: Memory::default(),
            tasks: Vec::new(),
            current_file: None,
            storage: reader.storage.clone(),
            file_keys: Vec::new(),
        }
    }

    /// The position that the next field will have.
    pub(super) fn next_field(&self) -> usize {
        self.fields
    }

    /// Adds a field for a task to fill, and returns its position.
    pub(super) fn add_field(&mut self, dtype: DType, shape: &[usize]) -> usize {
        let name = self.names.get(self.fields).cloned().unwrap_or_default();
        self.needs = mem::take(&mut self.needs).field(name, dtype, shape);
        self.fields += 1;
        self.fields - 1
    }

    /// Sets what a batch pads the last field with, if that field is of int64.
    pub(super) fn set_fill(&mut self, fill: i64) {
        self.needs = mem::take(&mut self.needs).fill(fill);
    }

    /// Adds a small field whose contents are known already. It is not charged once it is delivered.
    pub(super) fn add_known(&mut self, dtype: DType, shape: &[usize], bytes: Vec<u8>) {
        let field = self.add_field(dtype, shape);
        self.needs = mem::take(&mut self.needs).free_to_keep();
        self.tasks.push((Box::new(CopyBytes { bytes, field }), None));
    }

    /// As `add_known`, for a field whose length differs from sample to sample.
    pub(super) fn add_known_list(&mut self, dtype: DType, shape: &[usize], bytes: Vec<u8>) {
        self.add_known(dtype, shape, bytes);
        self.set_listed();
    }

    /// Makes a batch list the last field, whose shape differs from sample to sample.
    pub(super) fn set_listed(&mut self) {
        self.needs = mem::take(&mut self.needs).listed();
    }

    pub(super) fn add_integers(&mut self, shape: &[usize], values: impl IntoIterator<Item = i64>) {
        self.add_known(DType::I64, shape, values.into_iter().flat_map(i64::to_ne_bytes).collect());
    }

    pub(super) fn add_text(&mut self, text: Vec<u8>) {
        self.add_known_list(DType::U8, &[text.len()], text);
    }

    /// Adds a task, with the working memory that it needs.
    pub(super) fn add_task(&mut self, task: impl Task, memory: Memory) {
        self.memory = self.memory.max(memory);
        self.tasks.push((Box::new(task), self.current_file.clone()));
    }

    /// Adds one field that all of the `parts` write in turn. Each has one field, of the same shape.
    pub(super) fn add_overlaid(&mut self, parts: Vec<Self>) {
        let shape = parts[0].only_field().0.to_vec();
        self.add_parts(&shape, parts, false);
    }

    /// Adds one field that has the rows of all the `parts`. Each has one field.
    pub(super) fn add_concatenated(&mut self, parts: Vec<Self>) {
        let mut shape = parts[0].only_field().0.to_vec();
        shape[0] = parts.iter().map(|part| part.only_field().0[0]).sum();
        self.add_parts(&shape, parts, true);
    }

    fn add_parts(&mut self, shape: &[usize], parts: Vec<Self>, follow_one_another: bool) {
        let field = self.fields;
        let name = self.names.get(field).cloned().unwrap_or_default();
        self.needs = mem::take(&mut self.needs).field_like(&parts[0].needs, name, shape);
        self.fields += 1;
        let mut start = 0;
        for planned in parts {
            let (bytes, memory) = (start..start + planned.only_field().1, planned.memory);
            if follow_one_another {
                start = bytes.end;
            }
            self.add_task(Part { planned, field, bytes }, memory);
        }
    }

    /// Its shape and its bytes.
    fn only_field(&self) -> (&[usize], usize) {
        let (dtype, shape) = self.needs.shapes().next().expect("a part has a field");
        (shape, shape.iter().fold(dtype.size(), |bytes, &side| bytes.saturating_mul(side)))
    }

    pub(super) fn memory(&self) -> Memory {
        self.memory
    }

    /// For a sample whose fields go into memory of its caller's, and not into a batch.
    pub fn count_results_as_heap(&mut self) {
        let sizes = self.needs.shapes().map(|(dtype, shape)| {
            shape.iter().fold(dtype.size() as u64, |size, &n| size.saturating_mul(n as u64))
        });
        let bytes = sizes.fold(0, u64::saturating_add);
        // A smaller result is within each thread's allowance.
        if bytes > 1 << 20 {
            self.memory.heap = self.memory.heap.saturating_add(bytes);
        }
    }

    /// Takes out the fields and the working memory that the sample asks the engine for.
    pub fn take_needs(&mut self) -> Needs {
        mem::take(&mut self.needs).scratch(self.memory.scratch).heap(self.memory.heap)
    }

    /// The pair that `Dataset::plan` returns.
    pub(super) fn with_needs(mut self) -> (Self, Needs) {
        let needs = self.take_needs();
        (self, needs)
    }

    /// Fills `fields`, each of which is aligned for its elements.
    pub fn execute(
        &self,
        sample: &mut Sample<'_>,
        scratch: &mut [u8],
        fields: &mut [&mut [u8]],
    ) -> Result<(), BoxError> {
        self.run_tasks(sample, scratch, fields)?;
        self.storage.finish(&self.file_keys, sample);
        Ok(())
    }

    pub(super) fn run_tasks(
        &self,
        sample: &mut Sample<'_>,
        scratch: &mut [u8],
        fields: &mut [&mut [u8]],
    ) -> Result<(), BoxError> {
        for (task, file) in &self.tasks {
            task.run(sample, scratch, fields).map_err(|cause| in_file(file.clone(), cause))?;
        }
        Ok(())
    }
}

/// Fills some bytes of a field by the plan of another sample.
#[derive(Debug)]
struct Part {
    planned: Planned,
    field: usize,
    bytes: Range<usize>,
}

impl Task for Part {
    fn run(
        &self,
        sample: &mut Sample<'_>,
        scratch: &mut [u8],
        fields: &mut [&mut [u8]],
    ) -> Result<(), BoxError> {
        self.planned.run_tasks(sample, scratch, &mut [&mut fields[self.field][self.bytes.clone()]])
    }
}

/// Makes a sample's error name `file`, if one is given, in place of the sample's first file.
pub(super) fn in_file(file: Option<PathBuf>, cause: BoxError) -> BoxError {
    match file {
        Some(path) => ErrorInFile { path, cause }.into(),
        None => cause,
    }
}

/// Reads a file into the start of `scratch`, unless it is in memory already. Gives its bytes, and
/// the rest of the scratch.
pub(super) fn read_whole<'a>(
    blob: &'a Blob,
    sample: &mut Sample<'_>,
    scratch: &'a mut [u8],
) -> Result<(&'a [u8], &'a mut [u8]), ImageError> {
    let (bytes, rest) = scratch.split_at_mut(blob.scratch_len());
    Ok((sample.timed(Stage::Read, || blob.whole(bytes))?, rest))
}

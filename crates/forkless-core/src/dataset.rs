//! The trait that a dataset implements, and the arguments that the engine calls it with.

use std::{
    borrow::Cow,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use smallvec::SmallVec;

use crate::{
    BoxError, Budget, DType, Rng, Stage,
    extra_memory::ExtraMemory,
    field::{FieldSpec, FieldSpecs, Fit},
    hooks::Hooks,
    order::BatchContext,
    stats::StageTimes,
    sys::release_freed_heap,
};

/// A numbered collection of samples, each loaded in two steps so that its memory is known first.
///
/// Both steps run on the loader's threads, and either may be repeated for one sample when memory is
/// short. So they must depend on nothing but the sample's index and random stream. A panic in
/// either becomes that sample's error.
///
/// ```
/// # use forkless_core::*;
/// struct Squares;
///
/// impl Dataset for Squares {
///     type Plan = f32;
///
///     fn len(&self) -> u64 {
///         4
///     }
///
///     fn plan(&self, sample: &mut Sample<'_>) -> Result<(f32, Needs), BoxError> {
///         Ok((sample.index() as f32, Needs::new().field("pair", DType::F32, &[2])))
///     }
///
///     fn execute(&self, x: f32, _: &mut Sample<'_>, mut slot: Slot<'_>) -> Result<(), BoxError> {
///         slot.field::<f32>(0).copy_from_slice(&[x, x * x]);
///         Ok(())
///     }
/// }
///
/// let loader = DataLoader::builder(Squares, &Budget::default()).batch_size(4).build()?;
/// let batch = loader.iter().next().unwrap()?;
/// assert_eq!(batch["pair"].values::<f32>(), [0., 0., 1., 1., 2., 4., 3., 9.]);
/// # Ok::<(), Error>(())
/// ```
#[allow(clippy::len_without_is_empty)]
pub trait Dataset: Send + Sync + 'static {
    /// What `plan` passes to `execute`. It is not charged to the budget, so keep it small.
    type Plan;

    /// The number of samples.
    fn len(&self) -> u64;

    /// Reads as little as a header, makes the random choices, and says what the sample needs.
    fn plan(&self, sample: &mut Sample<'_>) -> Result<(Self::Plan, Needs), BoxError>;

    /// Writes every byte of every field. The slot still holds the bytes of an earlier sample.
    fn execute(
        &self,
        plan: Self::Plan,
        sample: &mut Sample<'_>,
        slot: Slot<'_>,
    ) -> Result<(), BoxError>;

    /// The file that errors should name for a sample.
    fn path(&self, index: u64) -> Option<PathBuf> {
        let _ = index;
        None
    }

    /// What else the engine may ask of it.
    #[doc(hidden)]
    fn hooks(&self) -> &dyn Hooks {
        &()
    }
}

impl<D: Dataset> Dataset for Arc<D> {
    type Plan = D::Plan;

    fn len(&self) -> u64 {
        D::len(self)
    }

    fn plan(&self, sample: &mut Sample<'_>) -> Result<(D::Plan, Needs), BoxError> {
        D::plan(self, sample)
    }

    fn execute(
        &self,
        plan: D::Plan,
        sample: &mut Sample<'_>,
        slot: Slot<'_>,
    ) -> Result<(), BoxError> {
        D::execute(self, plan, sample, slot)
    }

    fn path(&self, index: u64) -> Option<PathBuf> {
        D::path(self, index)
    }

    fn hooks(&self) -> &dyn Hooks {
        D::hooks(self)
    }
}

/// The fields that a sample produces and the memory that producing them takes.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    pub(crate) fields: FieldSpecs,
    pub(crate) scratch: usize,
    pub(crate) heap: u64,
}

impl Needs {
    /// No fields and no memory.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a field. `shape` is one sample's; a label has the empty shape.
    pub fn field(
        mut self,
        name: impl Into<Cow<'static, str>>,
        dtype: DType,
        shape: &[usize],
    ) -> Self {
        let is_free_to_keep = shape.is_empty();
        self.fields.push(FieldSpec {
            name: name.into(),
            dtype,
            shape: shape.into(),
            is_free_to_keep,
            fit: Fit::Exact,
            fill: 0,
        });
        self
    }

    /// Makes the last field one whose shape differs from sample to sample, such as boxes. A batch
    /// holds its samples end to end; see [`Field::is_list`](crate::Field::is_list).
    pub fn listed(self) -> Self {
        self.change_last(|field| field.fit = Fit::Listed)
    }

    /// Makes the last field a small one that, like a label, is not charged once it is delivered.
    #[doc(hidden)]
    pub fn free_to_keep(self) -> Self {
        self.change_last(|field| field.is_free_to_keep = true)
    }

    /// Sets what the last field, of int64, is padded with.
    #[doc(hidden)]
    pub fn fill(self, fill: i64) -> Self {
        self.change_last(|field| field.fill = fill)
    }

    /// Adds a field that is like the first of `other`, but for its name and its shape.
    #[doc(hidden)]
    pub fn field_like(mut self, other: &Self, name: Cow<'static, str>, shape: &[usize]) -> Self {
        self.fields.push(FieldSpec { name, shape: shape.into(), ..other.fields[0].clone() });
        self
    }

    fn change_last(mut self, change: impl FnOnce(&mut FieldSpec)) -> Self {
        if let Some(last) = self.fields.last_mut() {
            change(last);
        }
        self
    }

    /// The type and shape of each field.
    #[doc(hidden)]
    pub fn shapes(&self) -> impl Iterator<Item = (DType, &[usize])> {
        self.fields.iter().map(|field| (field.dtype, &field.shape[..]))
    }

    /// Asks for `bytes` of working memory from the loader's pool, as [`Slot::scratch`].
    pub fn scratch(mut self, bytes: usize) -> Self {
        self.scratch = bytes;
        self
    }

    /// Declares the most that `execute` allocates by itself, for example inside a decoder.
    pub fn heap(mut self, bytes: u64) -> Self {
        self.heap = bytes;
        self
    }
}

/// Where a sample is written: its rows of the batch's buffers.
#[derive(Debug)]
#[non_exhaustive]
pub struct Slot<'a> {
    pub(crate) fields: SmallVec<[&'a mut [u8]; 4]>,
    /// The page-aligned working memory that [`Needs::scratch`] asked for. It is not zeroed.
    pub scratch: &'a mut [u8],
}

impl<'a> Slot<'a> {
    /// Takes all of the fields, as bytes.
    #[doc(hidden)]
    pub fn take_fields(&mut self) -> SmallVec<[&'a mut [u8]; 4]> {
        std::mem::take(&mut self.fields)
    }

    /// Takes the field at `position` in the sample's [`Needs`], as elements or as bytes.
    ///
    /// # Panics
    /// If there is no such field, or `T` is wider than its elements. A field taken twice is empty.
    pub fn field<T: bytemuck::Pod>(&mut self, position: usize) -> &'a mut [T] {
        match std::mem::take(&mut self.fields[position]) {
            [] => &mut [],
            bytes => bytemuck::cast_slice_mut(bytes),
        }
    }
}

/// The sample being loaded.
pub struct Sample<'a> {
    pub(crate) index: u64,
    pub(crate) batch: BatchContext,
    pub(crate) rng: Rng,
    pub(crate) times: StageTimes,
    pub(crate) cancelled: &'a AtomicBool,
    pub(crate) budget: &'a Budget,
    pub(crate) extra: ExtraMemory<'a>,
    /// A cache's hits and misses.
    pub(crate) lookups: [u64; 2],
    /// Whether its error is that of another sample, which it has drawn to join with itself.
    pub(crate) has_bad_partner: bool,
    /// Whether an earlier attempt was refused memory.
    pub(crate) was_refused: bool,
}

impl<'a> Sample<'a> {
    /// The sample's index in the dataset.
    pub fn index(&self) -> u64 {
        self.index
    }

    /// What it knows of its batch.
    #[doc(hidden)]
    pub fn batch(&mut self) -> &mut BatchContext {
        &mut self.batch
    }

    /// The sample's own random stream, which depends on the seed, the epoch and its position.
    pub fn rng(&mut self) -> &mut Rng {
        &mut self.rng
    }

    /// Whether the iterator has been dropped, so that long work may stop with any error.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed)
    }

    /// Reserves `bytes` more until the sample ends, for memory that a header could not foretell.
    ///
    /// It never waits. Return its error with `?`: the sample then starts again once there is room.
    pub fn reserve(&mut self, bytes: u64) -> Result<(), BoxError> {
        if self.extra.ask(bytes) { Ok(()) } else { Err("the budget has no room yet".into()) }
    }

    /// Gives back `bytes` of what `reserve` has granted, once they have been freed.
    #[doc(hidden)]
    pub fn release(&mut self, bytes: u64) {
        release_freed_heap(bytes);
        self.extra.asked = self.extra.asked.saturating_sub(bytes);
    }

    /// The budget that the sample draws on.
    #[doc(hidden)]
    pub fn budget(&self) -> &'a Budget {
        self.budget
    }

    /// A buffer that the sample can do without, if there is room for it now.
    ///
    /// A sample that has been refused memory gets none, since the buffer may be what leaves no room.
    #[doc(hidden)]
    pub fn try_spare_buffer(&self, name: &'static str, len: usize) -> Option<crate::Buffer> {
        if self.was_refused { None } else { self.budget.try_spare_buffer(name, len) }
    }

    /// Says that the error to come is that of another sample, drawn at random. Unless errors are
    /// raised, this one is then loaded again with other draws.
    #[doc(hidden)]
    pub fn blame_partner(&mut self) {
        self.has_bad_partner = true;
    }

    /// Whether an earlier attempt was refused memory, so that this one must take none that is spare.
    #[doc(hidden)]
    pub fn was_refused(&self) -> bool {
        self.was_refused
    }

    /// Runs `work` and counts its time under `stage` in the loader's stats.
    pub fn timed<T>(&mut self, stage: Stage, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.add_time(stage, start.elapsed());
        result
    }

    /// Counts `time` under `stage` in the loader's stats.
    pub fn add_time(&mut self, stage: Stage, time: Duration) {
        self.times.add(stage, time);
    }
}

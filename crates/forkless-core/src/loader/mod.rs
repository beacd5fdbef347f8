//! The loader that Rust programs build: a dataset, a budget and a pool of threads of its own, from
//! which passes are started.

mod batches;
mod epochs;

use std::{
    fmt,
    path::Path,
    sync::{Arc, Mutex, MutexGuard},
};

pub use batches::Batches;
use epochs::Epochs;

use crate::{
    Batch, Budget, Dataset, Error, LoaderOptions, LoaderState, OnError, SampleError, Stats,
    Unequal,
    engine::{DynDataset, Engine},
    forecast::{Forecast, forecast},
    locking::lock,
    monitor::{Monitor, PythonWork},
    state::Cursor,
};

/// Turns a [`Dataset`] into batches, on its own threads and within a [`Budget`].
///
/// The batches depend on the data, the seed and the epoch, and never on threads or budget.
pub struct DataLoader(Arc<LoaderInner>);

pub(crate) struct LoaderInner {
    pub engine: Arc<Engine>,
    pub dataset: Arc<dyn DynDataset>,
    pub options: LoaderOptions,
    epochs: Arc<Epochs>,
    cursor: Mutex<Cursor>,
}

impl LoaderInner {
    pub fn cursor(&self) -> MutexGuard<'_, Cursor> {
        lock(&self.cursor)
    }
}

impl DataLoader {
    /// Starts describing a loader. Pass `&Budget::default()` to have the limit chosen for you.
    pub fn builder(dataset: impl Dataset, budget: &Budget) -> DataLoaderBuilder {
        DataLoaderBuilder {
            dataset: Arc::new(dataset),
            budget: budget.clone(),
            options: LoaderOptions::default(),
            subset: None,
            weights: None,
        }
    }

    /// One pass over the dataset. Its first `next` starts the work and uses up one epoch number,
    /// whether or not the pass is finished. Dropping it cancels the work.
    pub fn iter(&self) -> Batches {
        Batches::new(self.0.clone())
    }

    /// Sets the epoch of the next pass. Epochs otherwise count up from 0.
    pub fn set_epoch(&self, epoch: u64) {
        self.0.cursor().set_epoch(epoch);
    }

    /// Where the latest pass is, by the batches that it has delivered. Once it has given `None`,
    /// that is the start of the next epoch.
    pub fn state_dict(&self) -> LoaderState {
        let LoaderInner { dataset, options, epochs, .. } = &*self.0;
        let position = self.0.cursor().get();
        LoaderState::new(
            position,
            options,
            epochs.len(),
            epochs.fingerprint(),
            dataset.hooks().shards(),
        )
    }

    /// Makes the next pass go on from `state`, on any number of ranks and with any batch size. A
    /// state from other data, another seed or another order is refused.
    pub fn load_state_dict(&self, state: &LoaderState) -> Result<(), Error> {
        state.check(&self.state_dict())?;
        self.0.cursor().set(state.start());
        Ok(())
    }

    /// The number of batches that this rank gets in a whole pass.
    pub fn len(&self) -> u64 {
        self.0.epochs.schedule(0).steps()
    }

    /// Whether a pass has no batches.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Where time and memory have gone.
    pub fn stats(&self) -> Stats {
        let [cache_hits, cache_misses] = self.0.dataset.hooks().cache_counts();
        let stats = Stats { cache_hits, cache_misses, ..self.0.engine.stats() };
        self.0.engine.monitor.complete(stats, &PythonWork::default())
    }

    /// Runs `work`, and writes a trace of the loading meanwhile, for Perfetto or `chrome://tracing`.
    pub fn trace<T>(&self, path: impl AsRef<Path>, work: impl FnOnce() -> T) -> Result<T, Error> {
        let monitor = &self.0.engine.monitor;
        monitor.trace_to(Some(path.as_ref()))?;
        let result = work();
        monitor.trace_to(None).map(|()| result)
    }

    /// The memory that it will take, going by the headers of `count` samples.
    #[doc(hidden)]
    pub fn forecast(&self, count: u64, on_sample: &(dyn Fn() + Sync)) -> Result<Forecast, Error> {
        let LoaderInner { engine, dataset, options, epochs, .. } = &*self.0;
        forecast(&**dataset, options, epochs.buckets(), engine, count, on_sample)
    }

    /// The samples that were skipped or replaced: each once, by index, and at most 1,000.
    pub fn errors(&self) -> Vec<SampleError> {
        self.0.engine.errors()
    }
}

impl IntoIterator for &DataLoader {
    type Item = Result<Batch, Error>;
    type IntoIter = Batches;

    fn into_iter(self) -> Batches {
        self.iter()
    }
}

impl fmt::Debug for DataLoader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DataLoader").field(&self.0.options).finish()
    }
}

/// The settings of a [`DataLoader`] that is yet to be built.
#[must_use]
pub struct DataLoaderBuilder {
    dataset: Arc<dyn DynDataset>,
    budget: Budget,
    options: LoaderOptions,
    subset: Option<Vec<u64>>,
    weights: Option<Vec<f64>>,
}

impl DataLoaderBuilder {
    /// Samples in a batch. The default is 1.
    pub fn batch_size(mut self, samples: usize) -> Self {
        self.options.batch_size = samples;
        self
    }

    /// Whether each epoch has an order of its own. The default is the dataset's order.
    pub fn shuffle(mut self, shuffle: bool) -> Self {
        self.options.shuffle = shuffle;
        self
    }

    /// Loads only these samples, in this order unless it is shuffled. No other replaces a bad one.
    pub fn subset(mut self, indices: impl IntoIterator<Item = u64>) -> Self {
        self.subset = Some(indices.into_iter().collect());
        self
    }

    /// Draws each epoch's samples with replacement, each as often as its weight says. There is a
    /// weight for each sample of the subset, or else of the dataset, and an epoch has as many draws.
    pub fn weights(mut self, weights: impl IntoIterator<Item = f64>) -> Self {
        self.weights = Some(weights.into_iter().collect());
        self
    }

    /// Gives each batch pictures whose proportions are nearest to one of these heights and widths.
    /// They are resized to cover it and cropped to it, before their transforms. By default there are none.
    pub fn buckets(mut self, shapes: impl IntoIterator<Item = [usize; 2]>) -> Self {
        self.options.buckets = shapes.into_iter().collect();
        self
    }

    /// Whether a short last batch is left out. By default it is delivered.
    pub fn drop_last(mut self, drop_last: bool) -> Self {
        self.options.drop_last = drop_last;
        self
    }

    /// Fixes the order and the augmentation. The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.seed = seed;
        self
    }

    /// Loading threads. The default, 0, is one for each core available to this rank.
    pub fn threads(mut self, threads: usize) -> Self {
        self.options.threads = threads;
        self
    }

    /// Batches to load ahead where the budget has room. The default is 2. More are loaded if that
    /// is too few samples to occupy every thread.
    pub fn prefetch_batches(mut self, batches: usize) -> Self {
        self.options.prefetch_batches = batches;
        self
    }

    /// How many batches the program keeps while it asks for the next. A budget with no room for
    /// them is then refused at the first batch. The default is 0, which is right for a `for` loop.
    pub fn held_batches(mut self, batches: u64) -> Self {
        self.options.held_batches = batches;
        self
    }

    /// What happens to a sample that cannot be loaded. The default is [`OnError::Raise`].
    pub fn on_error(mut self, on_error: OnError) -> Self {
        self.options.on_error = on_error;
        self
    }

    /// How many samples one pass may skip or replace before it fails. The default is no limit.
    pub fn max_errors(mut self, samples: u64) -> Self {
        self.options.max_errors = Some(samples);
        self
    }

    /// What a batch makes of samples whose shapes differ. The default is [`Unequal::Raise`].
    pub fn unequal(mut self, unequal: Unequal) -> Self {
        self.options.unequal = unequal;
        self
    }

    /// This process's number among the ranks, from 0. The default is 0.
    pub fn rank(mut self, rank: u64) -> Self {
        self.options.rank = rank;
        self
    }

    /// How many ranks divide each epoch. All need the same seed, and get as many batches. The default is 1.
    pub fn world_size(mut self, ranks: u64) -> Self {
        self.options.world_size = ranks;
        self
    }

    /// Whether each sample comes exactly once, so that a rank may get one batch fewer. By default
    /// the last batches are padded to one size, with samples from the epoch's start.
    pub fn exact(mut self, exact: bool) -> Self {
        self.options.exact = exact;
        self
    }

    /// Whether steady growth of the process's memory outside the loader gets a warning, through
    /// `tracing`. By default it does.
    pub fn watch_memory(mut self, watch_memory: bool) -> Self {
        self.options.watch_memory = watch_memory;
        self
    }

    /// Replaces every setting.
    #[doc(hidden)]
    pub fn options(mut self, options: LoaderOptions) -> Self {
        self.options = options;
        self
    }

    /// Checks the settings and starts the threads.
    pub fn build(self) -> Result<DataLoader, Error> {
        self.options.validate()?;
        let Self { dataset, budget, options, subset, weights } = self;
        if options.unequal == Unequal::List && dataset.hooks().combines() {
            return Err(Error::InvalidArgument(
                "samples in a list cannot be mixed; pad them, or give them one size".into(),
            ));
        }
        let epochs =
            Epochs::new(dataset.clone(), options.clone(), subset, weights, &budget)?.into();
        let engine = Engine::new(budget, options.threads, Arc::<Monitor>::default())?;
        engine.monitor.watch_memory(options.watch_memory);
        Ok(DataLoader(Arc::new(LoaderInner {
            engine,
            dataset,
            options,
            epochs,
            cursor: Mutex::default(),
        })))
    }
}

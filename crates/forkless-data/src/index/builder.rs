//! Opens or makes the index of a folder, a manifest or some shards, each of which calls [`load`].
//!
//! Rows are collected in memory, and move to a file once the index has grown large or slow to make.

use std::{
    fs::File,
    io,
    path::Path,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use forkless_core::{Budget, Error, Reservation, dataset_api::Trouble};
use xxhash_rust::xxh3::xxh3_128;

use super::{
    Index, OWNER, Rows,
    locations::{FOLDER_VARIABLE, Locations, PendingFile},
    packed::Packed,
    saved::{Summary, Writer},
};
use crate::{is_address, progress::Progress};

/// An index is saved if it takes more memory than this, or longer to make than `SLOW_TIME`.
pub(crate) const LARGE_BYTES: u64 = 16 << 20;
const SLOW_TIME: Duration = Duration::from_secs(5);
/// Memory for class names is reserved in steps of this many bytes.
const CLASS_CHUNK: u64 = 16 << 10;

/// Ends the `source_state` of manifests and shards. forkless 0.1 wrote none, and accepted input that
/// is now refused, so the source of an index without it is looked at again.
pub(crate) const CHECKED_STRICTLY: u8 = 1;

/// Where an index comes from.
pub(crate) trait IndexSource: Send + Sync + 'static {
    /// The manifest, the folder or the first shard.
    fn path(&self) -> &Path;

    /// What its relative paths start from.
    fn root(&self) -> &Path;

    /// The options that decide which rows it has. The name of the saved index is a hash of this
    /// text, so a change to it makes every user index their data again.
    fn identity(&self) -> String;

    /// Whether the files are still as they were when `fill` returned `source_state`.
    fn is_unchanged(&self, source_state: &[u8]) -> bool;

    /// Adds the rows, and may stop early once `index.is_done()`. Returns the state of the files,
    /// such as their times, in any form that `is_unchanged` can read.
    fn fill(&self, index: &mut IndexBuilder<'_>) -> Result<Vec<u8>, Error>;
}

/// Where the rows go.
enum Target {
    Memory(Packed),
    File(Writer, PendingFile),
    /// Another rank has saved the index meanwhile.
    Found(File, Summary),
    Failed(Error),
    /// They are only counted, up to this one.
    Search(u64),
}

pub(crate) struct IndexBuilder<'a> {
    source: &'a dyn IndexSource,
    pub budget: &'a Budget,
    target: Target,
    /// Absent once saving has been tried.
    locations: Option<Locations>,
    /// The saved index is known to be damaged, so it must not be used.
    is_repair: bool,
    summary: Summary,
    class_memory: Vec<Reservation>,
    class_bytes: u64,
    len: u64,
    /// The line that the latest row is from, if the source has lines.
    pub line: u64,
    /// How many rows progress counts as one sample.
    pub entries_per_sample: u64,
    progress: Progress,
    start: Instant,
}

/// A finished index.
#[allow(clippy::large_enum_variant, reason = "a dataset has one")]
enum Built {
    InMemory { rows: Packed, summary: Summary, class_memory: Vec<Reservation> },
    Saved(File, Summary),
}

/// Opens the saved index of `source` if it is up to date, and otherwise makes one.
pub(crate) fn load(source: impl IndexSource, budget: &Budget) -> Result<Index, Error> {
    let root = absolute(source.root());
    let built = match find_saved(&source, &locations(&source)) {
        Some((file, summary)) => Built::Saved(file, summary),
        None => build_where_there_is_room(&source, budget)?,
    };
    match built {
        Built::InMemory { rows, summary, class_memory } => {
            Ok(Index::of_parts(root, Rows::Packed(rows), summary, class_memory))
        }
        Built::Saved(file, summary) => {
            let memory = vec![budget.reserve(OWNER, summary.size_bytes())?];
            Ok(Index::of_parts(root, Rows::Saved(file.into(), Arc::new(source)), summary, memory))
        }
    }
}

/// If a folder fills up, it starts again with the next one, and at last in memory.
fn build_where_there_is_room(source: &dyn IndexSource, budget: &Budget) -> Result<Built, Error> {
    let mut places = locations(source);
    loop {
        let mut builder = IndexBuilder::new(source, budget);
        builder.locations = Some(places.clone());
        match builder.build() {
            Err(Error::System(problem)) if places.drop_first() => tracing::warn!("{problem}"),
            built => return built,
        }
    }
}

/// Writes a damaged index anew. The rows are the same, unless the source has changed.
pub(super) fn repair(source: &dyn IndexSource, source_state: &[u8]) -> io::Result<File> {
    // A thread that loads samples may not wait for a budget, so this gets a thread of its own,
    // and a budget without a limit.
    let rebuild = || {
        let budget = Budget::new(u64::MAX);
        let mut builder = IndexBuilder::new(source, &budget);
        builder.is_repair = true;
        builder.save();
        builder.build()
    };
    let rebuilt = thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, rebuild).map(|thread| thread.join())
    })?;
    if let Ok(Ok(Built::Saved(file, summary))) = rebuilt
        && summary.source_state.starts_with(source_state)
    {
        return Ok(file);
    }
    Err(Trouble::lasting(
        "the dataset's saved index is damaged, and cannot be made again as it was; open the dataset again",
    ).into())
}

/// The line of `source` that a row is from. An index keeps none, as only errors need them.
pub(super) fn line_of(source: &dyn IndexSource, row: u64) -> Option<u64> {
    let budget = Budget::new(u64::MAX);
    let mut builder =
        IndexBuilder { target: Target::Search(row), ..IndexBuilder::new(source, &budget) };
    source.fill(&mut builder).ok()?;
    builder.is_done().then_some(builder.line)
}

pub(crate) fn absolute(path: &Path) -> std::path::PathBuf {
    if is_address(path) {
        return path.into();
    }
    std::path::absolute(path)
        .unwrap_or_else(|_| std::env::current_dir().unwrap_or_default().join(path))
}

fn locations(source: &dyn IndexSource) -> Locations {
    let path = crate::without_secrets(&absolute(source.path()));
    let root = absolute(source.root());
    let identity = format!("{path:?} {root:?} {}", source.identity());
    Locations::new(xxh3_128(identity.as_bytes()))
}

fn find_saved(source: &dyn IndexSource, locations: &Locations) -> Option<(File, Summary)> {
    for file in locations.open_files() {
        if let Some(summary) = Summary::read(&file)
            && source.is_unchanged(&summary.source_state)
        {
            return Some((file, summary));
        }
    }
    None
}

impl<'a> IndexBuilder<'a> {
    fn new(source: &'a dyn IndexSource, budget: &'a Budget) -> Self {
        Self {
            source,
            budget,
            target: Target::Memory(Packed::new(budget)),
            locations: Some(locations(source)),
            is_repair: false,
            summary: Summary::default(),
            class_memory: Vec::new(),
            class_bytes: 0,
            len: 0,
            line: 0,
            entries_per_sample: 1,
            progress: Progress::new(source.path()),
            start: Instant::now(),
        }
    }

    fn build(mut self) -> Result<Built, Error> {
        self.summary.source_state = self.source.fill(&mut self)?;
        self.report_and_save_if_due();
        let Self { target, budget, mut summary, mut class_memory, class_bytes, .. } = self;
        match target {
            Target::Memory(mut rows) => {
                rows.relabel(&std::mem::take(&mut summary.labels));
                summary.len = rows.len();
                let has_all_classes = class_memory.len() as u64 * CLASS_CHUNK >= class_bytes;
                if !has_all_classes || rows.is_refused() {
                    class_memory.clear();
                    return Err(rows.refusal(class_bytes.next_multiple_of(CLASS_CHUNK)));
                }
                Ok(Built::InMemory { rows: rows.finish()?, summary, class_memory })
            }
            Target::File(writer, pending) => {
                let cannot_save = |cause| unwritable(&pending, &cause);
                let (file, summary) = writer.finish(summary, budget)?.map_err(cannot_save)?;
                pending.publish().map_err(cannot_save)?;
                Ok(Built::Saved(file, summary))
            }
            Target::Found(file, summary) => Ok(Built::Saved(file, summary)),
            Target::Failed(error) => Err(error),
            Target::Search(_) => unreachable!("a search builds nothing"),
        }
    }

    /// Whether more rows would make no difference.
    pub fn is_done(&self) -> bool {
        match self.target {
            Target::Memory(_) | Target::File(..) => false,
            Target::Found(..) | Target::Failed(_) => true,
            Target::Search(row) => self.len > row,
        }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Adds a sample. `path` holds no NUL, and `label` fits in 56 bits.
    pub fn push(&mut self, path: &[u8], label: i64) {
        self.len += 1;
        match &mut self.target {
            Target::Memory(packed) => packed.push(path, label),
            Target::File(writer, pending) => match writer.push(path, label, self.budget) {
                Ok(Ok(())) => {}
                Ok(Err(cause)) => self.target = Target::Failed(unwritable(pending, &cause)),
                Err(refusal) => self.target = Target::Failed(refusal),
            },
            Target::Found(..) | Target::Failed(_) | Target::Search(_) => {}
        }
        if self.len.is_multiple_of(1 << 12) {
            self.report_and_save_if_due();
        }
    }

    /// Reports progress, and starts saving if the index has become large or slow to make.
    pub fn report_and_save_if_due(&mut self) {
        self.progress.report(self.len / self.entries_per_sample);
        if let Target::Memory(rows) = &self.target
            && (rows.size_bytes() > LARGE_BYTES || self.start.elapsed() > SLOW_TIME)
        {
            self.save();
        }
    }

    /// Moves the rows to a file, if one can be written. It waits for a rank that is doing the same.
    pub fn save(&mut self) {
        let Some(locations) = self.locations.take() else { return };
        let Target::Memory(rows) = &self.target else { return };
        let Some(pending) = locations.lock_for_writing() else {
            return tracing::warn!(
                "a large index stays in memory, as it cannot be saved. Set {FOLDER_VARIABLE} to a folder that can be written to"
            );
        };
        if rows.is_refused() {
            return;
        }
        if !self.is_repair
            && let Some((file, summary)) = find_saved(self.source, &locations)
        {
            self.target = Target::Found(file, summary);
            return;
        }
        let Ok(writer) = pending.create().and_then(|file| Writer::new(file, self.budget)) else {
            return;
        };
        if let Target::Memory(rows) =
            std::mem::replace(&mut self.target, Target::File(writer, pending))
        {
            self.len = 0;
            rows.iter().for_each(|(path, label)| self.push(path, label));
        }
    }

    /// Adds a class and returns its label.
    pub fn push_class(&mut self, name: &str) -> i64 {
        // The name is kept in the list of classes, and in two tables while a manifest is read.
        self.class_bytes += 4 * (name.len() as u64 + 64);
        while (self.class_memory.len() as u64) * CLASS_CHUNK < self.class_bytes {
            let Ok(more) = self.budget.reserve(OWNER, CLASS_CHUNK) else { break };
            self.class_memory.push(more);
        }
        self.summary.classes.push(name.to_owned());
        self.summary.classes.len() as i64 - 1
    }

    /// Renumbers the classes in the order of their names.
    pub fn sort_classes(&mut self) {
        let mut sorted = self.summary.classes.clone();
        sorted.sort_unstable();
        let label = |name| sorted.binary_search(name).expect("the same names") as i64;
        self.summary.labels = self.summary.classes.iter().map(label).collect();
        self.summary.classes = sorted;
    }
}

fn unwritable(pending: &PendingFile, cause: &io::Error) -> Error {
    Error::System(format!(
        "cannot save the index in {:?} ({cause}). Make room there, or set {FOLDER_VARIABLE} to another folder",
        pending.folder()
    ))
}

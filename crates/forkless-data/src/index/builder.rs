//! Fills an index: in memory, and in a file once it has grown large or slow to make.

use std::{
    fs::File,
    io,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use forkless_core::{Budget, Error, Reservation};
use xxhash_rust::xxh3::xxh3_128;

use super::{
    Index, OWNER, Rows,
    home::{Draft, Home, VARIABLE},
    packed::Packed,
    saved::{Summary, Writer},
};
use crate::{is_url, progress::Progress};

/// An index that takes more memory, or more time, is saved.
pub(crate) const LARGE_BYTES: u64 = 16 << 20;
const SLOW: Duration = Duration::from_secs(5);
const CLASS_CHUNK: u64 = 16 << 10;

/// Where an index comes from.
pub(crate) trait Source: Send + Sync + 'static {
    /// The manifest, the folder or the first shard.
    fn path(&self) -> &Path;

    /// What its relative paths start from.
    fn root(&self) -> &Path;

    /// Everything but the files that decides the rows.
    fn identity(&self) -> String;

    /// Whether the files are still as they were when `fill` gave these notes.
    fn is_unchanged(&self, notes: &[u8]) -> bool;

    /// Adds the rows, and may stop early once `index.is_done()`.
    fn fill(&self, index: &mut IndexBuilder<'_>) -> Result<Vec<u8>, Error>;
}

enum Target {
    Memory(Packed),
    File(Writer, Draft),
    /// Another rank has saved it meanwhile.
    Found(File, Summary),
    Failed(Error),
}

pub(crate) struct IndexBuilder<'a> {
    source: &'a dyn Source,
    pub budget: &'a Budget,
    target: Target,
    /// Absent once saving has been tried.
    home: Option<Home>,
    /// The saved index is known to be damaged.
    ignores_saved: bool,
    summary: Summary,
    class_memory: Vec<Reservation>,
    class_bytes: u64,
    len: u64,
    progress: Progress,
    start: Instant,
}

/// Opens the saved index of `source` if it is still right, and otherwise makes one.
pub(crate) fn load(source: impl Source, budget: &Budget) -> Result<Index, Error> {
    let (root, source) = (absolute(source.root()), Arc::new(source));
    let (rows, summary) = match find(&*source, &home(&*source)) {
        Some((file, summary)) => (Rows::Saved(file.into(), source), summary),
        None => match IndexBuilder::run(&*source, budget, false)? {
            (Target::Found(file, summary), ..) => (Rows::Saved(file.into(), source), summary),
            (Target::Memory(packed), summary, classes) => {
                return Ok(Index { root, rows: Rows::Packed(packed), summary, memory: classes });
            }
            _ => unreachable!("a finished index is in memory or in a file"),
        },
    };
    Ok(Index { root, rows, memory: vec![budget.reserve(OWNER, summary.size_bytes())?], summary })
}

/// Writes a damaged index anew. The rows are the same, unless the source has changed.
pub(super) fn repair(source: &dyn Source, notes: &[u8]) -> io::Result<File> {
    // A loading thread may not wait for its budget.
    let rebuilt = std::thread::scope(|scope| {
        scope.spawn(|| IndexBuilder::run(source, &Budget::new(u64::MAX), true)).join()
    });
    match rebuilt {
        Ok(Ok((Target::Found(file, summary), ..))) if summary.notes == notes => Ok(file),
        _ => Err(io::Error::other(
            "the dataset's saved index is damaged, and cannot be made again as it was; open the dataset again",
        )),
    }
}

pub(crate) fn absolute(path: &Path) -> std::path::PathBuf {
    let local = || {
        std::path::absolute(path)
            .unwrap_or_else(|_| std::env::current_dir().unwrap_or_default().join(path))
    };
    if is_url(path) { path.into() } else { local() }
}

fn home(source: &dyn Source) -> Home {
    Home::new(xxh3_128(
        format!(
            "{:?} {:?} {}",
            crate::without_secrets(&absolute(source.path())),
            absolute(source.root()),
            source.identity()
        )
        .as_bytes(),
    ))
}

fn find(source: &dyn Source, home: &Home) -> Option<(File, Summary)> {
    home.files().find_map(|file| {
        Summary::read(&file)
            .filter(|summary| source.is_unchanged(&summary.notes))
            .map(|summary| (file, summary))
    })
}

impl<'a> IndexBuilder<'a> {
    fn run(
        source: &'a dyn Source,
        budget: &'a Budget,
        ignores_saved: bool,
    ) -> Result<(Target, Summary, Vec<Reservation>), Error> {
        let (summary, class_memory, class_bytes, len) = Default::default();
        let (target, home, progress) =
            (Target::Memory(Packed::new(budget)), Some(home(source)), Progress::new(source.path()));
        let mut builder = Self {
            source,
            budget,
            target,
            home,
            ignores_saved,
            summary,
            class_memory,
            class_bytes,
            len,
            progress,
            start: Instant::now(),
        };
        if ignores_saved {
            builder.save();
        }
        builder.summary.notes = source.fill(&mut builder)?;
        builder.look_up();
        let Self { target, mut summary, mut class_memory, class_bytes, .. } = builder;
        let target = match target {
            Target::Memory(mut packed) => {
                packed.relabel(&std::mem::take(&mut summary.labels));
                summary.len = packed.len();
                let has_all_classes = class_memory.len() as u64 * CLASS_CHUNK >= class_bytes;
                if !has_all_classes || packed.is_refused() {
                    class_memory.clear();
                    return Err(packed.refusal(class_bytes.next_multiple_of(CLASS_CHUNK)));
                }
                Target::Memory(packed.finish()?)
            }
            Target::File(writer, draft) => {
                let written = writer.finish(std::mem::take(&mut summary), budget)?;
                let (file, summary) = written
                    .and_then(|saved| draft.publish().map(|()| saved))
                    .map_err(|cause| unwritable(&draft, &cause))?;
                Target::Found(file, summary)
            }
            Target::Failed(error) => return Err(error),
            found => found,
        };
        Ok((target, summary, class_memory))
    }

    /// Whether more rows would make no difference.
    pub fn is_done(&self) -> bool {
        matches!(self.target, Target::Found(..) | Target::Failed(_))
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Adds a sample. `path` holds no NUL, and `label` fits in 56 bits.
    pub fn push(&mut self, path: &[u8], label: i64) {
        self.len += 1;
        match &mut self.target {
            Target::Memory(packed) => packed.push(path, label),
            Target::File(writer, draft) => {
                let written = writer.push(path, label, self.budget);
                if let Err(error) =
                    written.and_then(|result| result.map_err(|cause| unwritable(draft, &cause)))
                {
                    self.target = Target::Failed(error);
                }
            }
            _ => {}
        }
        if self.len.is_multiple_of(1 << 12) {
            self.look_up();
        }
    }

    /// Reports progress, and starts saving if it is time to.
    pub fn look_up(&mut self) {
        self.progress.report(self.len);
        if matches!(&self.target, Target::Memory(rows) if rows.size_bytes() > LARGE_BYTES || self.start.elapsed() > SLOW)
        {
            self.save();
        }
    }

    /// Moves the rows to a file, if one can be written. It waits for a rank that is doing the same.
    pub fn save(&mut self) {
        let (Some(home), Target::Memory(rows)) = (self.home.take(), &self.target) else { return };
        let Some(draft) = home.draft() else {
            return tracing::warn!(
                "a large index stays in memory, as it cannot be saved. Set {VARIABLE} to a folder that can be written to"
            );
        };
        if rows.is_refused() {
            return;
        }
        if let Some((file, summary)) = find(self.source, &home).filter(|_| !self.ignores_saved) {
            self.target = Target::Found(file, summary);
            return;
        }
        let Ok(writer) = draft.create().and_then(|file| Writer::new(file, self.budget)) else {
            return;
        };
        if let Target::Memory(rows) =
            std::mem::replace(&mut self.target, Target::File(writer, draft))
        {
            self.len = 0;
            rows.iter().for_each(|(path, label)| self.push(path, label));
        }
    }

    /// Adds a class and returns its label.
    pub fn push_class(&mut self, name: &str) -> i64 {
        // The list's entry, and the tables' while a manifest is read.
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

fn unwritable(draft: &Draft, cause: &io::Error) -> Error {
    Error::System(format!(
        "cannot save the index in {:?} ({cause}). Make room there, or set {VARIABLE} to another folder",
        draft.folder()
    ))
}

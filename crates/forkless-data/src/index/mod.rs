//! The index of a dataset: each sample's path and label. Folders, manifests and shards make one
//! through `builder`, and the `forkless` crate looks samples up in it.
//!
//! A small index is in memory (`packed`). A large one is in a file (`saved`).

mod builder;
mod contents;
mod locations;
mod packed;
mod saved;
mod saved_bytes;

use std::{
    borrow::Cow,
    ffi::OsStr,
    fmt,
    fs::File,
    io,
    ops::Range,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, PoisonError, RwLock},
};

pub(crate) use builder::{
    CHECKED_STRICTLY, IndexBuilder, IndexSource, LARGE_BYTES, absolute, load,
};
pub use contents::IndexContents;
use forkless_core::{Error, Reservation};
pub use packed::Packed;
use saved::Summary;
pub use saved_bytes::SavedBytes;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Segment, join, manifest::Manifest, without_secrets};

const OWNER: &str = "the index";

/// The label of a sample that has none.
pub const NO_LABEL: i64 = -1;

/// Labels have 56 bits, so they lie strictly within plus and minus this.
pub const LABEL_BOUND: i64 = 1 << 55;

/// The samples of a dataset. Its memory is charged to a budget. A large index is read from a file,
/// and takes almost no memory.
pub struct Index {
    root: PathBuf,
    rows: Rows,
    summary: Summary,
    memory: Vec<Reservation>,
    /// The label that each of the source's own stands for. It is empty if they are the same.
    new_labels: Vec<i64>,
    /// Whether a row has a segment after its path.
    pub(crate) has_segments: bool,
    /// The manifest that it was read from.
    pub(crate) manifest: Option<Arc<Manifest>>,
    /// Lets `classes` see when it has been dropped.
    pub(crate) alive: Arc<()>,
}

#[allow(clippy::large_enum_variant, reason = "a dataset has one")]
enum Rows {
    Packed(Packed),
    Saved(RwLock<File>, Arc<dyn IndexSource>),
}

#[allow(clippy::len_without_is_empty)]
impl Index {
    /// Relative paths will be taken from `root`, whatever the working directory becomes.
    pub fn new(root: &Path, rows: Packed) -> Result<Self, Error> {
        let mut summary = Summary::default();
        summary.len = rows.len();
        Ok(Self::of_parts(absolute(root), Rows::Packed(rows.finish()?), summary, Vec::new()))
    }

    fn of_parts(root: PathBuf, rows: Rows, summary: Summary, memory: Vec<Reservation>) -> Self {
        Self {
            root,
            rows,
            summary,
            memory,
            new_labels: Vec::new(),
            has_segments: false,
            manifest: None,
            alive: Arc::default(),
        }
    }

    /// Gives it other `classes`, and its own classes the labels `new_labels`. The rows and the
    /// fingerprint stay as they are, so saved indexes and states suit any numbering.
    pub(crate) fn renumbered(self, new_labels: Vec<i64>, classes: Vec<String>) -> Self {
        Self { new_labels, ..self.with_classes(classes) }
    }

    pub(crate) fn with_classes(mut self, classes: Vec<String>) -> Self {
        self.summary.classes = classes;
        self
    }

    /// The number of samples.
    pub fn len(&self) -> u64 {
        self.summary.len
    }

    /// The file and the label of a sample.
    pub fn get(&self, index: u64) -> io::Result<(PathBuf, i64)> {
        self.get_with_segment(index).map(|(path, label, _)| (path, label))
    }

    /// As `get`, with the part of the video that the sample is, if its manifest gives one.
    pub fn get_with_segment(&self, index: u64) -> io::Result<(PathBuf, i64, Option<Segment>)> {
        let (row, label) = self.row(index)?;
        let (path, segment) = self.split(&row);
        let label = self.new_labels.get(label as usize).copied().unwrap_or(label);
        Ok((join(&self.root, path), label, segment))
    }

    /// The manifest that lists a sample, and the line. The file is read again for it.
    pub fn line_of(&self, index: u64) -> Option<(PathBuf, u64)> {
        let manifest = self.manifest.as_deref()?;
        Some((without_secrets(manifest.path()), builder::line_of(manifest, index)?))
    }

    /// A sample's path in a form that may be written to a file. If only a signed `root` makes it
    /// readable, it stays relative, so that it can be given that root again.
    pub fn path_without_secrets(&self, index: u64) -> io::Result<PathBuf> {
        let (row, _) = self.row(index)?;
        let (listed, _) = self.split(&row);
        let whole = join(&self.root, listed);
        Ok(if without_secrets(&whole) == whole { whole } else { without_secrets(listed) })
    }

    fn split<'r>(&self, row: &'r [u8]) -> (&'r Path, Option<Segment>) {
        let parts = if self.has_segments { Segment::split_from(row) } else { None };
        let (path, segment) = parts.unzip();
        (OsStr::from_bytes(path.unwrap_or(row)).as_ref(), segment)
    }

    pub(crate) fn row(&self, index: u64) -> io::Result<(Cow<'_, [u8]>, i64)> {
        match &self.rows {
            Rows::Packed(rows) => {
                let (path, label) = rows.get(index);
                Ok((path.into(), label))
            }
            Rows::Saved(file, source) => {
                let (path, label) =
                    self.read_saved(file, &**source, |file| self.summary.row(file, index))?;
                Ok((path.into(), label))
            }
        }
    }

    /// The bytes of some rows, end to end.
    pub(crate) fn joined_rows(&self, wanted: Range<u64>) -> io::Result<Vec<u8>> {
        match &self.rows {
            Rows::Packed(rows) => {
                Ok(wanted.map(|index| rows.get(index).0).collect::<Vec<_>>().concat())
            }
            Rows::Saved(file, source) => self
                .read_saved(file, &**source, |file| self.summary.joined_rows(file, wanted.clone())),
        }
    }

    /// Reads from the saved file. If the file is damaged, it is first written again.
    fn read_saved<T>(
        &self,
        file: &RwLock<File>,
        source: &dyn IndexSource,
        read: impl Fn(&File) -> io::Result<T>,
    ) -> io::Result<T> {
        let first_try = read(&file.read().unwrap_or_else(PoisonError::into_inner));
        if first_try.is_ok() {
            return first_try;
        }
        let mut file = file.write().unwrap_or_else(PoisonError::into_inner);
        // Another thread may have repaired it while this one waited for the lock.
        if let Ok(row) = read(&file) {
            return Ok(row);
        }
        *file = builder::repair(source, &self.summary.source_state)?;
        read(&file)
    }

    /// The name of each label, where the source gives names.
    pub fn classes(&self) -> &[String] {
        &self.summary.classes
    }

    /// A hash of the file names and labels of samples spread over the whole index. It leaves out
    /// their folders, since data may be moved between runs.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint_by(file_name)
    }

    pub(crate) fn fingerprint_by(&self, name: impl Fn(&[u8]) -> &[u8]) -> u64 {
        fingerprint_of(self.len(), |index| self.row(index), name)
    }

    /// What [`IndexSource::fill`] returned when the index was made.
    pub(crate) fn source_state(&self) -> &[u8] {
        &self.summary.source_state
    }

    /// What the index takes from its budget.
    pub fn charged_bytes(&self) -> u64 {
        let rows = match &self.rows {
            Rows::Packed(rows) => rows.size_bytes(),
            Rows::Saved(..) => 0,
        };
        rows + self.memory.iter().map(Reservation::bytes).sum::<u64>()
    }
}

/// A hash of the `name` and the label of some of `len` rows, spread over all of them.
pub(crate) fn fingerprint_of<'a>(
    len: u64,
    row: impl Fn(u64) -> io::Result<(Cow<'a, [u8]>, i64)>,
    name: impl Fn(&[u8]) -> &[u8],
) -> u64 {
    const SAMPLES: u64 = 256;
    let spread = (0..len).step_by(len.div_ceil(SAMPLES).max(1) as usize);
    let rows = spread.chain(len.checked_sub(1)).flat_map(row);
    // The query of a signed address differs every time, so it is left out.
    let unsigned = |path: &[u8]| memchr::memchr(b'?', path).unwrap_or(path.len());
    rows.fold(0, |hash, (path, label)| {
        xxh3_64_with_seed(name(&path[..unsigned(&path)]), hash ^ label as u64)
    })
}

pub(crate) fn file_name(path: &[u8]) -> &[u8] {
    &path[memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)..]
}

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Index({} samples)", self.len())
    }
}

/// Reads the rows of a saved index, as far as it has any.
#[cfg(fuzzing)]
pub fn read_saved(file: &File) {
    if let Some(summary) = Summary::read(file) {
        (0..summary.len.min(200))
            .chain(summary.len.checked_sub(1))
            .for_each(|at| drop(summary.row(file, at)));
    }
}

//! The samples of a dataset: each one's path and label.

mod builder;
mod home;
mod packed;
mod saved;

use std::{
    borrow::Cow,
    ffi::OsStr,
    fmt,
    fs::File,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, PoisonError, RwLock},
};

pub(crate) use builder::{IndexBuilder, LARGE_BYTES, Source, absolute, load};
use forkless_core::{Error, Reservation};
pub use packed::Packed;
use saved::Summary;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const OWNER: &str = "the index";

/// The label of a sample that has none.
pub const NO_LABEL: i64 = -1;

/// Labels have 56 bits, so they lie strictly within plus and minus this.
pub const LABEL_BOUND: i64 = 1 << 55;

/// The samples of a dataset, charged to a budget. A large one is in a file, and takes next to none.
pub struct Index {
    root: PathBuf,
    rows: Rows,
    summary: Summary,
    memory: Vec<Reservation>,
}

#[allow(clippy::large_enum_variant, reason = "a dataset has one")]
enum Rows {
    Packed(Packed),
    Saved(RwLock<File>, Arc<dyn Source>),
}

#[allow(clippy::len_without_is_empty)]
impl Index {
    /// Relative paths will be taken from `root`, whatever the working directory becomes.
    pub fn new(root: &Path, rows: Packed) -> Result<Self, Error> {
        let mut summary = Summary::default();
        summary.len = rows.len();
        Ok(Self {
            root: absolute(root),
            rows: Rows::Packed(rows.finish()?),
            summary,
            memory: Vec::new(),
        })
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
        let (path, label) = self.row(index)?;
        Ok((crate::join(&self.root, OsStr::from_bytes(&path).as_ref()), label))
    }

    pub(crate) fn row(&self, index: u64) -> io::Result<(Cow<'_, [u8]>, i64)> {
        let (file, source) = match &self.rows {
            Rows::Packed(rows) => return Ok((rows.get(index).0.into(), rows.get(index).1)),
            Rows::Saved(file, source) => (file, source),
        };
        let first_try =
            self.summary.row(&file.read().unwrap_or_else(PoisonError::into_inner), index);
        let (path, label) = first_try.or_else(|_| {
            // Another thread may have repaired it meanwhile.
            let mut file = file.write().unwrap_or_else(PoisonError::into_inner);
            self.summary.row(&file, index).or_else(|_| {
                *file = builder::repair(&**source, &self.summary.notes)?;
                self.summary.row(&file, index)
            })
        })?;
        Ok((path.into(), label))
    }

    /// The name of each label, where the source gives names.
    pub fn classes(&self) -> &[String] {
        &self.summary.classes
    }

    /// A hash of the names and labels of samples from all over it. It leaves out their folders,
    /// since data moves between runs.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint_by(|path| {
            &path[memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)..]
        })
    }

    pub(crate) fn fingerprint_by(&self, name: impl Fn(&[u8]) -> &[u8]) -> u64 {
        const SAMPLES: u64 = 256;
        let spread = (0..self.len()).step_by(self.len().div_ceil(SAMPLES).max(1) as usize);
        let rows = spread.chain(self.len().checked_sub(1)).flat_map(|index| self.row(index));
        // A signed address has another query every time.
        let unsigned = |path: &[u8]| memchr::memchr(b'?', path).unwrap_or(path.len());
        rows.fold(0, |hash, (path, label)| {
            xxh3_64_with_seed(name(&path[..unsigned(&path)]), hash ^ label as u64)
        })
    }

    pub(crate) fn notes(&self) -> &[u8] {
        &self.summary.notes
    }

    /// What the index takes from its budget.
    pub fn charged_bytes(&self) -> u64 {
        let rows = if let Rows::Packed(rows) = &self.rows { rows.size_bytes() } else { 0 };
        rows + self.memory.iter().map(Reservation::bytes).sum::<u64>()
    }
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

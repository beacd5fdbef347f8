//! Every sample's path and label in two flat buffers: the path's bytes and 13 more a sample.

use std::{
    cmp::Ordering,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use forkless_core::{Budget, Buffer, Error, Reservation};

const OWNER: &str = "the index";

/// The label of a sample that has none.
pub const NO_LABEL: i64 = -1;

/// 5 bytes of offset into the paths, then 7 of label.
type Entry = [u8; 12];

/// Labels have 56 bits, so they lie strictly within plus and minus this.
pub const LABEL_BOUND: i64 = 1 << 55;

fn pack(offset: usize, label: i64) -> Entry {
    let mut entry = [0; 12];
    entry[..5].copy_from_slice(&(offset as u64).to_le_bytes()[..5]);
    entry[5..].copy_from_slice(&label.to_le_bytes()[..7]);
    entry
}

fn offset_of(entry: &Entry) -> usize {
    (u64::from_le_bytes(*entry.first_chunk().expect("12 bytes")) & 0xff_ffff_ffff) as usize
}

fn label_of(entry: &Entry) -> i64 {
    i64::from_le_bytes(*entry.last_chunk().expect("12 bytes")) >> 8
}

fn path_of<'a>(paths: &'a [u8], entry: &Entry) -> &'a [u8] {
    let rest = &paths[offset_of(entry)..];
    &rest[..memchr::memchr(0, rest).expect("every path ends in NUL")]
}

/// The samples of a dataset, charged to a budget.
#[derive(Debug)]
pub struct Index {
    root: PathBuf,
    paths: Buffer,
    entries: Buffer,
    classes: Vec<String>,
    class_memory: Vec<Reservation>,
}

#[allow(clippy::len_without_is_empty)]
impl Index {
    /// The number of samples.
    pub fn len(&self) -> u64 {
        self.entries().len() as u64
    }

    /// The file of a sample.
    pub fn path(&self, index: u64) -> PathBuf {
        self.root.join(OsStr::from_bytes(self.relative(index)))
    }

    pub(crate) fn relative(&self, index: u64) -> &[u8] {
        path_of(&self.paths, &self.entries()[index as usize])
    }

    /// Searches paths that are sorted as `compare` has it.
    pub(crate) fn contains_by(&self, compare: impl Fn(&[u8]) -> Ordering) -> bool {
        self.entries().binary_search_by(|entry| compare(path_of(&self.paths, entry))).is_ok()
    }

    /// The label of a sample.
    pub fn label(&self, index: u64) -> i64 {
        label_of(&self.entries()[index as usize])
    }

    /// The name of each label, where the source gives names.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// What the index takes from its budget.
    pub fn charged_bytes(&self) -> u64 {
        let classes: u64 = self.class_memory.iter().map(Reservation::bytes).sum();
        Buffer::cost(self.paths.len()) + Buffer::cost(self.entries.len()) + classes
    }

    fn entries(&self) -> &[Entry] {
        self.entries.as_chunks().0
    }
}

/// Fills an [`Index`]. If the budget runs out it goes on counting, to report the whole size.
#[derive(Debug)]
pub struct IndexBuilder {
    index: Index,
    budget: Budget,
    len: usize,
    path_bytes: usize,
    class_bytes: u64,
    refused: Option<Error>,
}

impl IndexBuilder {
    const CLASS_CHUNK: u64 = 16 << 10;

    /// Relative paths will be taken from `root`, whatever the working directory becomes.
    pub fn new(root: &Path, budget: &Budget) -> Self {
        let index = Index {
            root: std::path::absolute(root.join(""))
                .unwrap_or_else(|_| std::env::current_dir().unwrap_or_default().join(root)),
            paths: Buffer::empty(budget, OWNER),
            entries: Buffer::empty(budget, OWNER),
            classes: Vec::new(),
            class_memory: Vec::new(),
        };
        Self { index, budget: budget.clone(), len: 0, path_bytes: 0, class_bytes: 0, refused: None }
    }

    /// Adds a sample. `path` holds no NUL, and `label` fits in 56 bits.
    pub fn push(&mut self, path: &[u8], label: i64) {
        let (offset, at) = (self.path_bytes, self.len * size_of::<Entry>());
        self.path_bytes += path.len() + 1;
        self.len += 1;
        if self.refused.is_none() {
            let Index { paths, entries, .. } = &mut self.index;
            let grown = grow(paths, &self.budget, self.path_bytes)
                .and_then(|()| grow(entries, &self.budget, at + size_of::<Entry>()));
            self.refused = grown.err();
        }
        if self.refused.is_none() {
            self.index.paths[offset..][..path.len()].copy_from_slice(path);
            self.index.entries[at..][..size_of::<Entry>()].copy_from_slice(&pack(offset, label));
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Adds a class and returns its label.
    pub(crate) fn push_class(&mut self, name: &str) -> i64 {
        // The list's entry, and the tables' while a manifest is read.
        self.class_bytes += 4 * (name.len() as u64 + 64);
        let memory = &mut self.index.class_memory;
        while self.refused.is_none() && (memory.len() as u64) * Self::CLASS_CHUNK < self.class_bytes
        {
            self.refused =
                self.budget.reserve(OWNER, Self::CLASS_CHUNK).map(|r| memory.push(r)).err();
        }
        self.index.classes.push(name.to_owned());
        self.index.classes.len() as i64 - 1
    }

    /// Sorts the samples from `start` on by their paths.
    pub(crate) fn sort_from(&mut self, start: usize, order: impl Fn(&[u8], &[u8]) -> Ordering) {
        if self.refused.is_none() {
            let Index { paths, entries, .. } = &mut self.index;
            entries.as_chunks_mut().0[start..self.len]
                .sort_unstable_by(|a, b| order(path_of(paths, a), path_of(paths, b)));
        }
    }

    /// Renumbers the classes in the order of their names.
    pub(crate) fn sort_classes(&mut self) {
        let mut sorted = self.index.classes.clone();
        sorted.sort_unstable();
        let label = |name| sorted.binary_search(name).expect("the same names") as i64;
        let labels: Vec<i64> = self.index.classes.iter().map(label).collect();
        if self.refused.is_none() {
            for entry in &mut self.index.entries.as_chunks_mut().0[..self.len] {
                *entry = pack(offset_of(entry), labels[label_of(entry) as usize]);
            }
        }
        self.index.classes = sorted;
    }

    /// The index, trimmed to its size.
    pub fn finish(mut self) -> Result<Index, Error> {
        let entry_bytes = self.len * size_of::<Entry>();
        match self.refused {
            None => {
                self.index.paths.resize(&self.budget, self.path_bytes)?;
                self.index.entries.resize(&self.budget, entry_bytes)?;
                Ok(self.index)
            }
            Some(Error::Budget(_)) => {
                drop(self.index);
                let classes = self.class_bytes.next_multiple_of(Self::CLASS_CHUNK);
                let bytes = Buffer::cost(self.path_bytes) + Buffer::cost(entry_bytes) + classes;
                Err(self.budget.refusal(OWNER, bytes).into())
            }
            Some(error) => Err(error),
        }
    }
}

/// Grows a page at a time in a small budget, so that spare capacity is never why it overflows.
fn grow(buffer: &mut Buffer, budget: &Budget, len: usize) -> Result<(), Error> {
    if len <= buffer.len() {
        return Ok(());
    }
    let room = budget.limit_bytes().saturating_sub(budget.used_bytes());
    let spare = (len as u64 / 2).min(room / 16) as usize;
    buffer.resize(budget, Buffer::cost(len + spare) as usize)
}

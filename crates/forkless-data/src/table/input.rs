//! Reads ranges of a table's file, for indexing. Nothing is mapped, since that would count as
//! resident memory.

use std::{
    io,
    ops::Range,
    path::{Path, PathBuf},
};

use forkless_core::dataset_api::is_address;

use crate::{
    Blob, Member, Place,
    store::{Version, version_of},
};

/// A file or an object, or a buffer of a table that is in memory.
#[derive(Clone)]
pub(super) struct Input {
    pub path: PathBuf,
    pub version: Version,
    pub in_memory: Option<Blob>,
}

/// An input that is being read.
#[derive(Clone)]
pub(super) struct OpenInput {
    input: Input,
    /// An object has none.
    blob: Option<Blob>,
}

/// The latest part of an input that has been read, for reads that follow one another.
#[derive(Clone, Debug, Default)]
pub(super) struct Window {
    start: u64,
    bytes: Vec<u8>,
}

pub(super) fn damaged(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

impl Input {
    pub fn of_file(path: &Path) -> io::Result<Self> {
        Ok(Self { path: crate::index::absolute(path), version: version_of(path)?, in_memory: None })
    }

    /// The bytes in `range`, in a file that must still have `stamp`.
    pub fn place(&self, range: Range<u64>, stamp: u64) -> Place {
        let mut place = Place::new(&self.path);
        let in_memory = self.in_memory.clone();
        place.member = Some(Member { range, stamp, in_memory, ..Member::default() });
        place
    }

    pub fn open(&self) -> io::Result<OpenInput> {
        let whole = self.place(0..self.version.len, self.version.stamp);
        let blob = if is_address(&self.path) { None } else { Some(whole.open()?.0) };
        Ok(OpenInput { input: self.clone(), blob })
    }
}

impl OpenInput {
    pub fn len(&self) -> u64 {
        self.input.version.len
    }

    pub fn is_remote(&self) -> bool {
        self.blob.is_none()
    }

    pub fn read(&self, start: u64, len: u64) -> io::Result<Vec<u8>> {
        let end = start.checked_add(len).filter(|&end| end <= self.len());
        let end = end.ok_or_else(|| damaged("it ends too early"))?;
        let Some(blob) = &self.blob else {
            let place = self.input.place(start..end, self.input.version.stamp);
            return Ok(place.read(&mut |len| Some(vec![0; len]))?.0.unwrap_or_default());
        };
        let mut bytes = vec![0; len as usize];
        blob.read_exact_at(&mut bytes, start).map(|()| bytes)
    }
}

impl Window {
    /// One that has all there is to read.
    #[cfg(feature = "tables")]
    pub fn of_bytes(bytes: Vec<u8>) -> Self {
        Self { start: 0, bytes }
    }

    pub fn holds(&self, start: u64, len: u64) -> bool {
        start >= self.start && start + len <= self.start + self.bytes.len() as u64
    }

    /// Makes it hold `len` bytes at `start`. If it must read, it reads on up to `ahead_to`.
    pub fn move_to(
        &mut self,
        input: &OpenInput,
        start: u64,
        len: u64,
        ahead_to: u64,
    ) -> io::Result<()> {
        if !self.holds(start, len) {
            let end = ahead_to.min(input.len()).max(start + len);
            // What it has already is not read again.
            let kept = if self.holds(start, 0) { self.after(start) } else { &[] };
            let more = input.read(start + kept.len() as u64, end - start - kept.len() as u64)?;
            let bytes = if kept.is_empty() { more } else { [kept, &more].concat() };
            *self = Self { start, bytes };
        }
        Ok(())
    }

    /// What it holds from `start` on.
    pub fn after(&self, start: u64) -> &[u8] {
        &self.bytes[(start - self.start) as usize..]
    }
}

//! Reading a manifest or a shard from end to end, to index it.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{blob::seek, is_url, remote};

/// One request's worth of an object.
const PIECE: u64 = 4 << 20;

/// What a file or an object is at one time. A change of owner or of machine leaves it the same.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub len: u64,
    pub stamp: u64,
}

impl Version {
    pub fn of(file: &Metadata) -> Self {
        let parts = [file.len() as i64, file.mtime(), file.mtime_nsec()].map(i64::to_le_bytes);
        Self { len: file.len(), stamp: xxh3_64(parts.as_flattened()) }
    }
}

pub(crate) fn version_of(path: &Path) -> io::Result<Version> {
    if is_url(path) { remote::head(path) } else { Ok(Version::of(&fs::metadata(path)?)) }
}

pub(crate) trait Stream: Read + Seek {}

impl<T: Read + Seek> Stream for T {}

/// An object that is no longer of `version` gives an error.
pub(crate) fn open_stream(path: &Path, version: Version) -> io::Result<Box<dyn Stream>> {
    if !is_url(path) {
        return Ok(Box::new(File::open(path)?));
    }
    Ok(Box::new(Object { url: path.into(), version, position: 0, piece: Vec::new(), piece_at: 0 }))
}

struct Object {
    url: PathBuf,
    version: Version,
    position: u64,
    piece: Vec<u8>,
    piece_at: u64,
}

impl Read for Object {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (start, len) = (self.position, self.version.len);
        if start >= len {
            return Ok(0);
        }
        if !(self.piece_at..self.piece_at + self.piece.len() as u64).contains(&start) {
            self.piece = Vec::new();
            // Not every server can send a part.
            let range = Some(start..len.min(start + PIECE)).filter(|range| *range != (0..len));
            let (piece, found) = remote::get(&self.url, range, &mut |len| {
                (len as u64 <= PIECE).then(|| vec![0; len])
            })?;
            let changed = || io::Error::other("it changed while it was being read");
            (self.piece, self.piece_at) =
                (piece.filter(|_| found == self.version).ok_or_else(changed)?, start);
        }
        (&self.piece[(start - self.piece_at) as usize..])
            .read(buffer)
            .inspect(|len| self.position += *len as u64)
    }
}

impl Seek for Object {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        seek(&mut self.position, self.version.len, to)
    }
}

//! Opens a file or an object to be read from start to end. Manifests and shards are indexed this
//! way.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use forkless_core::dataset_api::Trouble;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{address, blob::seek, is_address, remote};

/// How many bytes of an object one request asks for.
const PIECE: u64 = 4 << 20;

/// Identifies the contents of a file or an object by their size and time. It stays the same when
/// the file gets another owner, or is seen from another machine.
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
    if is_address(path) {
        remote::head(&address(path)?)
    } else {
        Ok(Version::of(&fs::metadata(path)?))
    }
}

pub(crate) trait Stream: Read + Seek {}

impl<T: Read + Seek> Stream for T {}

/// Reading an object fails if it has changed since `version` was taken.
pub(crate) fn open_stream(path: &Path, version: Version) -> io::Result<Box<dyn Stream>> {
    if !is_address(path) {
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

impl Object {
    /// Downloads the piece that starts at the current position.
    fn fetch_piece(&mut self) -> io::Result<()> {
        self.piece = Vec::new();
        let wanted = self.position..self.version.len.min(self.position + PIECE);
        // Not every server can send a part, so none is asked for when the piece is all there is.
        let range = if wanted == (0..self.version.len) { None } else { Some(wanted) };
        let allocate = &mut |len| (len as u64 <= PIECE).then(|| vec![0; len]);
        match remote::get(&address(&self.url)?, range, allocate)? {
            (Some(piece), found) if found == self.version => {
                self.piece = piece;
                self.piece_at = self.position;
                Ok(())
            }
            _ => Err(Trouble::change().into()),
        }
    }
}

impl Read for Object {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.version.len {
            return Ok(0);
        }
        if !(self.piece_at..self.piece_at + self.piece.len() as u64).contains(&self.position) {
            self.fetch_piece()?;
        }
        let mut rest = &self.piece[(self.position - self.piece_at) as usize..];
        let len = rest.read(buffer)?;
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for Object {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        seek(&mut self.position, self.version.len, to)
    }
}

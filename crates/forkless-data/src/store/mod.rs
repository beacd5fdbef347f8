//! Where a file's bytes are, and getting at them: on disk, inside a shard, or in an object store.

mod blob;
mod file;
#[cfg(feature = "s3")]
mod remote;
#[cfg(not(feature = "s3"))]
#[path = "no_remote.rs"]
mod remote;
mod stream;

use std::{
    ffi::OsStr,
    fs, io,
    ops::Range,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

pub use blob::Blob;
pub use file::open_regular;
use forkless_core::dataset_api::{is_url, without_secrets};
use serde::{Deserialize, Serialize};
pub(crate) use stream::{Version, open_stream, version_of};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

/// A file, an object, or a member of a shard that is either.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Place {
    /// A path or an address, which need not be UTF-8.
    path: std::ffi::OsString,
    /// The part that is meant, if not all.
    pub member: Option<Member>,
}

/// A file inside a shard.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Member {
    pub name: Vec<u8>,
    pub range: Range<u64>,
    /// The shard's, when it was indexed.
    pub stamp: u64,
}

/// Changes whenever a file does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Stamp {
    pub hash: u64,
    /// The file has only just been written, so another write might not change its times.
    pub is_young: bool,
}

/// Gives a buffer of a length, if there is room for one.
pub type Allocate<'a, B> = &'a mut dyn FnMut(usize) -> Option<B>;

impl Place {
    /// A whole file or object.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into().into(), member: None }
    }

    /// The file, the object or the shard.
    pub fn path(&self) -> &Path {
        self.path.as_ref()
    }

    /// What users know it as.
    pub fn name(&self) -> PathBuf {
        let mut name = without_secrets(self.path()).into_os_string();
        if let Some(member) = &self.member {
            name.extend(["/".as_ref(), OsStr::from_bytes(&member.name)]);
        }
        name.into()
    }

    /// Whether it is in an object store.
    pub fn is_remote(&self) -> bool {
        is_url(self.path())
    }

    /// Tells it from every other place, and one `variant` of its contents from another.
    pub fn key(&self, variant: u64) -> u128 {
        let start = self.member.as_ref().map_or(0, |member| member.range.start);
        xxh3_128_with_seed(self.path.as_bytes(), xxh3_64(bytemuck::cast_slice(&[start, variant])))
    }

    /// The same from any working directory.
    pub fn absolute(&self) -> io::Result<Self> {
        let path = if self.is_remote() {
            self.path.clone()
        } else {
            std::path::absolute(&self.path)?.into()
        };
        Ok(Self { path, member: self.member.clone() })
    }

    /// Its stamp now. That of a shard in an object store is checked only when it is read.
    pub fn stamp(&self) -> io::Result<Stamp> {
        match (self.is_remote(), &self.member) {
            (true, Some(member)) => Ok(Stamp { hash: member.stamp, is_young: false }),
            (true, None) => Ok(Stamp { hash: remote::head(self.path())?.stamp, is_young: false }),
            (false, _) => self.stamp_of(&fs::metadata(self.path())?),
        }
    }

    /// Opens one that is not remote.
    pub fn open(&self) -> io::Result<(Blob, Stamp)> {
        let (file, metadata) = open_regular(self.path())?;
        let range = self.member.as_ref().map_or(0..metadata.len(), |member| member.range.clone());
        Ok((Blob::of_file(file, range), self.stamp_of(&metadata)?))
    }

    /// Reads all of it into memory, unless `allocate` refuses.
    pub fn read<B: AsMut<[u8]>>(
        &self,
        allocate: Allocate<'_, B>,
    ) -> io::Result<(Option<B>, Stamp)> {
        if self.is_remote() {
            let (bytes, version) = remote::get(
                self.path(),
                self.member.as_ref().map(|member| member.range.clone()),
                allocate,
            )?;
            return Ok((bytes, self.checked(version.stamp)?));
        }
        let (blob, stamp) = self.open()?;
        let mut bytes = allocate(blob.len() as usize);
        bytes.iter_mut().try_for_each(|bytes| blob.read_exact_at(bytes.as_mut(), 0))?;
        Ok((bytes, stamp))
    }

    fn stamp_of(&self, metadata: &fs::Metadata) -> io::Result<Stamp> {
        if self.member.is_some() {
            self.checked(Version::of(metadata).stamp)
        } else {
            Ok(file::stamp(metadata))
        }
    }

    fn checked(&self, hash: u64) -> io::Result<Stamp> {
        match &self.member {
            Some(member) if member.stamp != hash => Err(io::Error::other(
                "its shard has changed since it was indexed; open the dataset again",
            )),
            _ => Ok(Stamp { hash, is_young: false }),
        }
    }
}

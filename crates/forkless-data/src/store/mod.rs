//! Says where a file's bytes are, and reads them: on disk, inside a shard, or in an object store.
//! The `forkless` crate reads every sample through a [`Place`].

mod blob;
mod file;
mod packing;
#[cfg(feature = "s3")]
mod remote;
#[cfg(not(feature = "s3"))]
#[path = "no_remote.rs"]
mod remote;
pub(crate) mod snappy;
mod stream;

use std::{
    ffi::OsStr,
    fmt, fs, io,
    ops::Range,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

pub use blob::Blob;
pub use file::open_regular;
use forkless_core::dataset_api::{Address, Trouble, is_address, without_secrets};
pub use packing::{Packing, PageCell, SnappyPart};
use serde::{Deserialize, Serialize};
pub(crate) use stream::{Version, open_stream, version_of};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

/// A file on disk, an object in a store, or a member of a shard. The shard may be in either place.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    /// A path or an address, which need not be UTF-8.
    path: std::ffi::OsString,
    /// The member that is meant, if `path` is a shard.
    pub member: Option<Member>,
}

/// A file inside a shard, or a cell of a table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Member {
    pub name: Vec<u8>,
    pub range: Range<u64>,
    /// The runs of zeros that a sparse member leaves out of `range`, as places in the unpacked file.
    pub holes: Vec<Range<u64>>,
    /// The stamp that the shard had when it was last seen to match its index.
    pub stamp: u64,
    pub packing: Packing,
    /// What `range` is a part of, if that is not the file but a buffer.
    #[serde(skip)]
    pub(crate) in_memory: Option<Blob>,
}

/// Changes whenever a file does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Stamp {
    pub hash: u64,
    /// The file has only just been written, so another write might not change its times.
    pub is_young: bool,
}

/// Gives a buffer of the given length, or `None` if there is no room for one.
pub type Allocate<'a, B> = &'a mut dyn FnMut(usize) -> Option<B>;

/// The address of an object, or why it cannot be read.
fn address(path: &Path) -> io::Result<Address<'_>> {
    let parsed = Address::parse(path).and_then(|address| address.ok_or("it is no address"));
    parsed.map_err(|problem| Trouble::lasting(problem).into())
}

/// The address of every file in a folder of the Hugging Face hub, and below it.
pub(crate) fn list_hub(folder: &Path) -> io::Result<Vec<PathBuf>> {
    remote::list_hub(&address(folder)?)
}

impl Place {
    /// A whole file or object.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into().into(), member: None }
    }

    /// The file, the object or the shard.
    pub fn path(&self) -> &Path {
        self.path.as_ref()
    }

    /// Its name in messages, without the secrets of an address.
    pub fn name(&self) -> PathBuf {
        let mut name = without_secrets(self.path()).into_os_string();
        if let Some(member) = &self.member {
            name.extend(["/".as_ref(), OsStr::from_bytes(&member.name)]);
        }
        name.into()
    }

    /// Whether it is in an object store.
    pub fn is_remote(&self) -> bool {
        is_address(self.path())
    }

    /// A cache key. It differs for every place, and for every `variant` of the contents.
    pub fn key(&self, variant: u64) -> u128 {
        let Range { start, end } = self.member.as_ref().map_or(0..0, |member| member.range.clone());
        let parts = [start, end, self.packing().number(), variant];
        xxh3_128_with_seed(self.path.as_bytes(), xxh3_64(bytemuck::cast_slice(&parts)))
    }

    /// How its contents are held in the bytes that `open` and `read` give.
    pub fn packing(&self) -> Packing {
        self.member.as_ref().map_or(Packing::Plain, |member| member.packing)
    }

    fn in_memory(&self) -> Option<(Blob, Stamp)> {
        let member = self.member.as_ref()?;
        let blob = member.in_memory.as_ref()?.slice(member.range.clone());
        Some((blob, Stamp { hash: member.stamp, is_young: false }))
    }

    /// The same place, with a path that does not depend on the working directory.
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
        if let Some((_, stamp)) = self.in_memory() {
            return Ok(stamp);
        }
        if !self.is_remote() {
            return self.stamp_of(&fs::metadata(self.path())?);
        }
        let hash = match &self.member {
            Some(member) => member.stamp,
            None => remote::head(&address(self.path())?)?.stamp,
        };
        Ok(Stamp { hash, is_young: false })
    }

    /// Opens it. It must not be remote.
    pub fn open(&self) -> io::Result<(Blob, Stamp)> {
        if let Some(opened) = self.in_memory() {
            return Ok(opened);
        }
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
            let range = self.member.as_ref().map(|member| member.range.clone());
            let (bytes, version) = remote::get(&address(self.path())?, range, allocate)?;
            return Ok((bytes, self.checked(version.stamp)?));
        }
        let (blob, stamp) = self.open()?;
        let mut bytes = allocate(blob.len() as usize);
        if let Some(bytes) = &mut bytes {
            blob.read_exact_at(bytes.as_mut(), 0)?;
        }
        Ok((bytes, stamp))
    }

    fn stamp_of(&self, metadata: &fs::Metadata) -> io::Result<Stamp> {
        if self.member.is_some() {
            self.checked(Version::of(metadata).stamp)
        } else {
            Ok(file::stamp(metadata))
        }
    }

    /// `hash` as a stamp. An error if this is a member, and its shard had another.
    fn checked(&self, hash: u64) -> io::Result<Stamp> {
        if self.member.as_ref().is_some_and(|member| member.stamp != hash) {
            return Err(Trouble::change().into());
        }
        Ok(Stamp { hash, is_young: false })
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(f)
    }
}

//! Indexes tar shards in WebDataset's layout, and tells the `forkless` crate where each sample's
//! members are.
//!
//! The files of a sample follow one another, and share their name up to its first dot.

mod members;
mod pattern;
mod sparse;

use std::{
    io,
    path::{Path, PathBuf},
};

use forkless_core::{Budget, Error, SourceError, dataset_api::ShardLayout};
use members::SEPARATOR;

use crate::{
    Index, Member, Packed, Place,
    index::{IndexBuilder, IndexSource, absolute, load},
    is_url, parallel,
    store::{Version, version_of},
};

const THREADS: usize = 8;
/// The memory of one download: a piece of the object, and its connection.
const BYTES_PER_DOWNLOAD: u64 = 5 << 20;
/// The index is saved if the shards add up to more than this.
const LARGE_BYTES: u64 = 256 << 20;
/// Shuffling keeps neighbouring samples together, in runs of about this size that are read at once.
const RUN_BYTES: u64 = 2 << 20;

/// The samples of some shards.
#[derive(Debug)]
pub struct Shards {
    index: Index,
    shards: Vec<(PathBuf, Version)>,
    /// For each shard, the number of samples in it and in all shards before it.
    ends: Vec<u64>,
    extensions: Vec<String>,
}

struct ShardFiles {
    shards: Vec<(PathBuf, Version)>,
    extensions: Vec<String>,
}

/// Each shard's version and where its samples end.
type ShardStates = Vec<(Version, u64)>;

impl Shards {
    /// The patterns that one pattern joins with `::`, with their variables filled in. Give them to
    /// [`open`](Self::open) once their relative paths are resolved.
    pub fn split_pattern(pattern: &Path) -> Result<Vec<PathBuf>, Error> {
        Ok(pattern::split(pattern).map_err(|problem| SourceError::new(pattern, None, problem))?)
    }

    /// Indexes the members that end in `extensions`, each of which may be several, as `jpg;png`.
    pub fn open(
        patterns: &[PathBuf],
        extensions: Vec<String>,
        budget: &Budget,
    ) -> Result<Self, Error> {
        let expand = |pattern: &PathBuf| {
            pattern::expand(pattern).map_err(|problem| SourceError::new(pattern, None, problem))
        };
        let paths = patterns.iter().map(expand).collect::<Result<Vec<_>, _>>()?.concat();
        let with_version = |path: &PathBuf| match version_of(path) {
            Ok(version) => Ok((absolute(path), version)),
            Err(cause) => Err(SourceError::new(path, None, members::unreadable(cause))),
        };
        let shards = parallel::try_map(&paths, 4 * THREADS, with_version)?;
        if shards.is_empty() || extensions.is_empty() {
            return Err(Error::InvalidArgument(
                "give at least one shard, and one field that is read from its members".into(),
            ));
        }
        let index =
            load(ShardFiles { shards: shards.clone(), extensions: extensions.clone() }, budget)?;
        let states: ShardStates =
            postcard::from_bytes(index.source_state()).expect("they have been checked");
        Ok(Self { index, shards, ends: states.iter().map(|shard| shard.1).collect(), extensions })
    }

    /// The number of samples.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> u64 {
        self.index.len()
    }

    /// What shuffling needs to know of the shards: where they end, and how long a run is.
    pub fn layout(&self) -> ShardLayout<'_> {
        let sample_bytes =
            self.shards.iter().map(|shard| shard.1.len).sum::<u64>() / self.len().max(1);
        ShardLayout {
            ends: &self.ends,
            run: 1 << (RUN_BYTES / sample_bytes.max(1)).clamp(1, 16).ilog2(),
        }
    }

    /// The name that a sample's members share, without their extensions.
    pub fn key(&self, index: u64) -> io::Result<Vec<u8>> {
        let (row, _) = self.index.row(index)?;
        Ok(key_of(&row).into())
    }

    /// A sample's member with the extension at `slot`, and whether it has one.
    pub fn member(&self, index: u64, slot: usize) -> io::Result<(Place, bool)> {
        let (row, _) = self.index.row(index)?;
        let (path, version) = &self.shards[self.ends.partition_point(|&end| end <= index)];
        let mut parts = row.split(|&byte| byte == SEPARATOR);
        let key = parts.next().unwrap_or_default();
        let mut cells = parts.nth(slot).unwrap_or_default().splitn(3, |&byte| byte == b',');
        let mut number = || str::from_utf8(cells.next()?).ok();
        let (range, holes) = number().zip(number()).and_then(members::parse_place).unzip();
        let name = [key, b".", cells.next().unwrap_or(self.extensions[slot].as_bytes())].concat();
        let mut place = Place::new(path);
        place.member = Some(Member {
            name,
            range: range.clone().unwrap_or_default(),
            holes: holes.unwrap_or_default(),
            stamp: version.stamp,
        });
        Ok((place, range.is_some()))
    }

    /// A hash of the layout, and of the keys of samples spread over all the shards.
    pub fn fingerprint(&self) -> u64 {
        let keys = self.index.fingerprint_by(key_of);
        self.ends
            .iter()
            .chain([&self.layout().run])
            .fold(keys, |hash, end| xxhash_rust::xxh3::xxh3_64_with_seed(&end.to_le_bytes(), hash))
    }

    /// What the index takes from its budget.
    pub fn charged_bytes(&self) -> u64 {
        self.index.charged_bytes()
    }
}

fn key_of(row: &[u8]) -> &[u8] {
    &row[..memchr::memchr(SEPARATOR, row).unwrap_or(row.len())]
}

impl IndexSource for ShardFiles {
    fn path(&self) -> &Path {
        &self.shards[0].0
    }

    fn root(&self) -> &Path {
        Path::new("/")
    }

    fn identity(&self) -> String {
        let names: Vec<_> =
            self.shards.iter().map(|shard| crate::without_secrets(&shard.0)).collect();
        format!("shards {names:?} {:?}", self.extensions)
    }

    fn is_unchanged(&self, states: &[u8]) -> bool {
        postcard::from_bytes::<ShardStates>(states).is_ok_and(|states| {
            states.iter().map(|shard| shard.0).eq(self.shards.iter().map(|shard| shard.1))
        })
    }

    fn fill(&self, index: &mut IndexBuilder<'_>) -> Result<Vec<u8>, Error> {
        let budget = index.budget;
        let is_remote = self.shards.iter().any(|shard| is_url(&shard.0));
        if is_remote || self.shards.iter().map(|shard| shard.1.len).sum::<u64>() > LARGE_BYTES {
            index.save();
        }
        let threads = (budget.limit_bytes() / 4 / BYTES_PER_DOWNLOAD).clamp(1, THREADS as u64);
        let _downloads = budget
            .reserve("the index", if is_remote { threads * BYTES_PER_DOWNLOAD } else { 0 })?;
        let read = |(path, version): &(PathBuf, Version)| {
            let mut rows = Packed::new(budget);
            members::read(path, *version, &self.extensions, &mut rows)
                .map_err(|problem| SourceError::new(path, None, problem))?;
            rows.finish()
        };
        let mut states = ShardStates::new();
        for group in self.shards.chunks(2 * threads as usize) {
            if index.is_done() {
                break;
            }
            let rows_of_each = parallel::try_map(group, threads as usize, read)?;
            for ((_, version), rows) in group.iter().zip(rows_of_each) {
                rows.iter().for_each(|(row, label)| index.push(row, label));
                states.push((*version, index.len()));
            }
            index.report_and_save_if_due();
        }
        Ok(postcard::to_allocvec(&states).expect("it is plain data"))
    }
}

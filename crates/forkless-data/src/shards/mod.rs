//! Indexes tar shards in WebDataset's layout, and tells the `forkless` crate where each sample's
//! members are.
//!
//! The files of a sample follow one another, and share their name up to its first dot.

mod members;
mod pattern;
mod sparse;

use std::{
    fmt, io,
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
};

use forkless_core::{
    Budget, Error, SourceError,
    dataset_api::{ShardLayout, Trouble, lock},
};
use members::SEPARATOR;
pub(crate) use pattern::expand as expand_braces;

use crate::{
    Index, Member, Packed, Place,
    index::{CHECKED_STRICTLY, IndexBuilder, IndexSource, absolute, load},
    is_address, parallel,
    store::{Version, version_of},
};

const THREADS: usize = 8;
/// The memory of one download: a piece of the object, and its connection.
const BYTES_PER_DOWNLOAD: u64 = 5 << 20;
/// The index is saved if the shards add up to more than this.
const LARGE_BYTES: u64 = 256 << 20;
/// From an address, neighbouring samples are read in runs of about this size.
const RUN_BYTES: u64 = 2 << 20;

/// The samples of some shards.
pub struct Shards {
    index: Index,
    /// Each with the stamp that it had when it last matched the index.
    shards: Vec<(PathBuf, AtomicU64)>,
    /// For each shard, the number of samples in it and in all shards before it.
    ends: Vec<u64>,
    extensions: Vec<String>,
    sample_bytes: u64,
    is_remote: bool,
    /// Held while a shard is read again, so that its samples do not all do that.
    checking: Mutex<()>,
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
        Ok(Self {
            sample_bytes: shards.iter().map(|shard| shard.1.len).sum::<u64>() / index.len().max(1),
            is_remote: shards.iter().any(|shard| is_address(&shard.0)),
            index,
            shards: shards
                .into_iter()
                .map(|(path, version)| (path, version.stamp.into()))
                .collect(),
            ends: states.iter().map(|shard| shard.1).collect(),
            extensions,
            checking: Mutex::default(),
        })
    }

    /// The number of samples.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> u64 {
        self.index.len()
    }

    /// What shuffling needs to know of the shards: where they end, and how long a run is.
    pub fn layout(&self) -> ShardLayout<'_> {
        let &Self { sample_bytes, is_remote, .. } = self;
        ShardLayout {
            ends: &self.ends,
            run: run_for(sample_bytes),
            sample_bytes,
            is_remote,
            is_paged: false,
        }
    }

    fn shard_of(&self, index: u64) -> usize {
        self.ends.partition_point(|&end| end <= index)
    }

    /// Reads the headers of a sample's shard again if its stamp has changed, as it does when the
    /// shard is only touched or copied. If every member is where it was, the new stamp is noted.
    pub fn check_again(&self, index: u64) -> io::Result<()> {
        let shard = self.shard_of(index);
        let (path, stamp) = &self.shards[shard];
        let _only_this_thread = lock(&self.checking);
        let version = version_of(path)?;
        if version.stamp == stamp.load(Relaxed) {
            return Ok(());
        }
        // A thread that loads samples may not wait for a budget, so this gets a thread of its own,
        // and a budget without a limit.
        let compare = || {
            let mut rows = Packed::new(&Budget::new(u64::MAX));
            members::read(path, version, &self.extensions, &mut rows).map_err(|problem| {
                Trouble::passing(format!(
                    "its shard has changed since it was indexed, and {problem}"
                ))
            })?;
            let first = if shard == 0 { 0 } else { self.ends[shard - 1] };
            let is_indexed = |(at, (row, _)): (u64, (&[u8], i64))| {
                self.index.row(at).is_ok_and(|(own, _)| *own == *row)
            };
            Ok::<_, Trouble>(
                first + rows.len() == self.ends[shard]
                    && (first..).zip(rows.iter()).all(is_indexed),
            )
        };
        let compared = thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, compare).map(|thread| thread.join())
        })?;
        if !compared.unwrap_or_else(|panic| std::panic::resume_unwind(panic))? {
            return Err(Trouble::lasting(
                "its shard has changed since it was indexed; open the dataset again",
            )
            .into());
        }
        stamp.store(version.stamp, Relaxed);
        Ok(())
    }

    /// The name that a sample's members share, without their extensions.
    pub fn key(&self, index: u64) -> io::Result<Vec<u8>> {
        let (row, _) = self.index.row(index)?;
        Ok(key_of(&row).into())
    }

    /// A sample's member with the extension at `slot`, and whether it has one.
    pub fn member(&self, index: u64, slot: usize) -> io::Result<(Place, bool)> {
        let (row, _) = self.index.row(index)?;
        let (path, stamp) = &self.shards[self.shard_of(index)];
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
            stamp: stamp.load(Relaxed),
            ..Member::default()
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

/// Without the addresses, which may be signed.
impl fmt::Debug for Shards {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Shards({} samples)", self.len())
    }
}

/// How many neighbours of this size are worth reading from an address at once.
pub(crate) fn run_for(sample_bytes: u64) -> u64 {
    1 << (RUN_BYTES / sample_bytes.max(1)).clamp(1, 16).ilog2()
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
        let check = |(path, version): &(PathBuf, Version)| {
            if members::may_be_incomplete(path, *version) { Err(()) } else { Ok(()) }
        };
        postcard::take_from_bytes::<ShardStates>(states).is_ok_and(|(states, mark)| {
            states.iter().map(|shard| shard.0).eq(self.shards.iter().map(|shard| shard.1))
                && (mark == [CHECKED_STRICTLY]
                    || parallel::try_map(&self.shards, THREADS, check).is_ok())
        })
    }

    fn fill(&self, index: &mut IndexBuilder<'_>) -> Result<Vec<u8>, Error> {
        let budget = index.budget;
        let is_remote = self.shards.iter().any(|shard| is_address(&shard.0));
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
        Ok(postcard::to_allocvec(&(states, CHECKED_STRICTLY)).expect("it is plain data"))
    }
}

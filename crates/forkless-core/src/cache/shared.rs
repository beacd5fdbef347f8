//! A cache that the ranks of a machine share: a file in memory with no name, which the kernel frees
//! with the last rank. It is read and written by system calls, so it is in no rank's resident set.
//!
//! The file has the number of bytes ever appended, a hash table, and a ring of entries. Every entry
//! has a checksum, so one that is torn or overwritten is a miss, whatever happened to its writer.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use bytemuck::{cast_slice, cast_slice_mut};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Bytes, Cache, CachePolicy};
use crate::{BoxError, Error, Reservation, locking::lock, rng, sys::SharedFile};

/// The version of the file's layout. Ranks with different versions do not share a file.
const FORMAT: u32 = 1;
const TABLE_AT: u64 = 64;
const SLOTS: usize = 16;
const BUCKET_BYTES: u64 = size_of::<Bucket>() as u64;
/// The table has a slot for every so many bytes of the cache.
const BYTES_A_SLOT: u64 = 2 << 10;
const CHECKSUM_BYTES: u64 = 8;

/// Each slot is a tag, an entry's place and its length.
type Bucket = [[u64; 3]; SLOTS];

pub(super) struct SharedCache {
    shared: SharedFile,
    policy: CachePolicy,
    buckets: u64,
    ring_bytes: u64,
    _memory: Reservation,
}

/// A key and a stamp, as the table has them.
#[derive(Clone, Copy)]
struct EntryId {
    bucket: u64,
    /// The key in its upper bits, and the stamp in its lowest 16.
    tag: u64,
    seed: u64,
}

impl SharedCache {
    pub fn open(cache: Cache, data: u64, memory: Reservation) -> Result<Self, Error> {
        let job = ["MASTER_PORT", "SLURM_JOB_ID"].map(std::env::var_os);
        let name = xxh3_64(format!("{FORMAT} {cache:?} {data} {job:?}").as_bytes());
        let shared = SharedFile::open(name, cache.size.0).map_err(|cause| {
            Error::System(format!(
                "cannot open the shared cache ({cause}). Give each rank a cache of its own"
            ))
        })?;
        let buckets = (cache.size.0 / BYTES_A_SLOT).div_ceil(SLOTS as u64).max(1);
        let ring_bytes = cache.size.0.saturating_sub(TABLE_AT + buckets * BUCKET_BYTES);
        Ok(Self { shared, policy: cache.policy, buckets, ring_bytes, _memory: memory })
    }

    pub fn contains(&self, key: u128, stamp: u64) -> bool {
        matches!(self.find(self.name(key, stamp)), Ok(Some(_)))
    }

    pub fn get(
        &self,
        key: u128,
        stamp: u64,
        reserve: &mut dyn FnMut(u64) -> Result<(), BoxError>,
    ) -> Result<Option<Bytes>, BoxError> {
        let name = self.name(key, stamp);
        let Ok(Some((place, len, age))) = self.find(name) else { return Ok(None) };
        reserve(len + CHECKSUM_BYTES)?;
        let mut value = vec![0; (len + CHECKSUM_BYTES) as usize];
        let is_read = self.file().read_exact_at(&mut value, self.offset(place)).is_ok();
        let checksum = value.split_off(len as usize);
        if !is_read || checksum != xxh3_64_with_seed(&value, name.seed).to_le_bytes() {
            return Ok(None);
        }
        // The ring overwrites its oldest entries. Appending a used one again keeps it alive.
        if self.policy == CachePolicy::Lru
            && age > self.ring_bytes / 4 * 3
            && place + age > self.ring_bytes
        {
            self.put(key, stamp, &value);
        }
        Ok(Some(Arc::new(value)))
    }

    pub fn wants(&self, len: usize) -> bool {
        self.appended().is_ok_and(|appended| self.next_place(appended, len as u64).is_some())
    }

    pub fn put(&self, key: u128, stamp: u64, value: &[u8]) {
        // An entry that cannot be written is a later miss.
        let _ = self.try_put(self.name(key, stamp), value);
    }

    fn try_put(&self, name: EntryId, value: &[u8]) -> io::Result<()> {
        let file = self.file();
        let len = value.len() as u64;
        let place = self.locked(|| {
            let Some(place) = self.next_place(self.appended()?, len) else { return Ok(None) };
            file.write_all_at(&(place + len + CHECKSUM_BYTES).to_ne_bytes(), 0)
                .map(|()| Some(place))
        })?;
        let Some(place) = place else { return Ok(()) };
        file.write_all_at(value, self.offset(place))?;
        file.write_all_at(
            &xxh3_64_with_seed(value, name.seed).to_le_bytes(),
            self.offset(place) + len,
        )?;
        self.locked(|| {
            let mut bucket = self.bucket(name)?;
            // The key's own slot, else an empty one, else the oldest.
            let rank = |&&mut [tag, place, _]: &&mut [u64; 3]| {
                (tag >> 16 != name.tag >> 16, tag != 0, place)
            };
            *bucket.iter_mut().min_by_key(rank).expect("a bucket has slots") =
                [name.tag, place, len];
            file.write_all_at(cast_slice(&bucket), name.bucket)
        })
    }

    /// Where an entry of `len` bytes would go. It never wraps round the ring's end.
    /// `None` if there is no room for it.
    fn next_place(&self, appended: u64, len: u64) -> Option<u64> {
        let len = len + CHECKSUM_BYTES;
        let room = self.ring_bytes - appended.checked_rem(self.ring_bytes)?;
        let place = if len <= room { appended } else { appended + room };
        let kept = if self.policy == CachePolicy::Keep { place } else { 0 };
        (kept + len <= self.ring_bytes).then_some(place)
    }

    /// An entry's place, its length, and how much has been appended from its start on.
    fn find(&self, name: EntryId) -> io::Result<Option<(u64, u64, u64)>> {
        let Some([_, place, len]) = self.bucket(name)?.into_iter().find(|slot| slot[0] == name.tag)
        else {
            return Ok(None);
        };
        let age = self.appended()?.wrapping_sub(place);
        Ok((len < age && age <= self.ring_bytes).then_some((place, len, age)))
    }

    /// Runs `work` under the file's lock. The kernel releases the lock of a rank that has died. If a
    /// stopped rank has it, this gives up after a few tries.
    fn locked<T>(&self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        /// The file's lock belongs to the whole process, so its threads need one of their own.
        static THREADS: Mutex<()> = Mutex::new(());
        let _guard = lock(&THREADS);
        for pause in (0..8).map(|attempt| Duration::from_micros(50 << attempt)) {
            if self.shared.try_lock() {
                let result = work();
                self.shared.unlock()?;
                return result;
            }
            thread::sleep(pause);
        }
        Err(io::ErrorKind::WouldBlock.into())
    }

    fn name(&self, key: u128, stamp: u64) -> EntryId {
        let (high, low) = ((key >> 64) as u64, key as u64);
        EntryId {
            bucket: TABLE_AT + high % self.buckets * BUCKET_BYTES,
            tag: (low | 1) << 16 | rng::mix(stamp) >> 48,
            seed: rng::key(&[high, low, stamp]),
        }
    }

    fn bucket(&self, name: EntryId) -> io::Result<Bucket> {
        let mut bucket = Bucket::default();
        self.file().read_exact_at(cast_slice_mut(&mut bucket), name.bucket).map(|()| bucket)
    }

    fn appended(&self) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.file().read_exact_at(&mut bytes, 0).map(|()| u64::from_ne_bytes(bytes))
    }

    fn offset(&self, place: u64) -> u64 {
        TABLE_AT + self.buckets * BUCKET_BYTES + place % self.ring_bytes
    }

    fn file(&self) -> &File {
        &self.shared.file
    }
}

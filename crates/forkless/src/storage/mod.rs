//! Gets a sample its files: from what has been read ahead, from the cache, or by opening them. Each
//! dataset's `Reader` has one `Storage`.

mod fetch;
mod open_file;
mod pages;
mod read_ahead;

use std::{sync::Arc, time::Instant};

use fetch::Fetched;
pub(crate) use fetch::Request;
use forkless_core::{
    BoxError, Budget, ByteSize, Sample, Stage,
    dataset_api::{Bytes, CacheStore, ReadAheadGuard},
};
use forkless_data::{Blob, Packing, Place, Stamp};
use forkless_vision::ImageError;
pub(crate) use open_file::OpenFile;
use pages::Pages;
use read_ahead::ReadAhead;

/// The variant of a place's key under which a cache has its bytes.
pub(crate) const AS_BYTES: u64 = 0;

/// A dataset's cache, read-ahead and decoded pages. The default has none, and only opens files.
#[derive(Clone, Debug, Default)]
pub struct Storage {
    pub(crate) cache: Option<Arc<CacheStore>>,
    ahead: Option<Arc<ReadAhead>>,
    pages: Option<Arc<Pages>>,
}

/// The place in a cache for something that it does not have yet.
#[derive(Debug)]
pub(crate) struct CacheSlot {
    cache: Arc<CacheStore>,
    key: u128,
    stamp: Stamp,
}

pub(crate) enum Lookup {
    Hit(Bytes, Stamp),
    /// It has no slot if there is no cache.
    Miss(Option<CacheSlot>),
}

impl CacheSlot {
    /// Whether to offer the cache `len` bytes that are made of `file`. It must have room, and the
    /// file must be the one that was looked up, and too old to change unnoticed.
    pub fn takes(&self, len: usize, file: &OpenFile) -> bool {
        file.stamp.hash == self.stamp.hash && !self.stamp.is_young && self.cache.wants(len)
    }

    pub fn fill(&self, value: &[u8]) {
        self.cache.put(self.key, self.stamp.hash, value);
    }
}

impl Storage {
    /// It reads ahead within `budget` whenever that helps.
    pub fn new(budget: &Budget, cache: Option<Arc<CacheStore>>) -> Self {
        let ahead = Some(ReadAhead::new(budget, cache.clone()));
        Self { ahead, pages: Some(Pages::new(budget)), cache }
    }

    /// How many samples are worth reading ahead.
    pub(crate) fn depth(&self, has_shards: bool) -> usize {
        self.ahead.as_ref().map_or(0, |ahead| ahead.depth(has_shards))
    }

    /// The most that may have been read ahead at one time.
    pub(crate) fn read_ahead_bytes(&self) -> u64 {
        self.ahead.as_ref().map_or(0, |ahead| ahead.most_bytes())
    }

    pub(crate) fn read_ahead(&self, mut requests: Vec<Request>) -> ReadAheadGuard {
        // A page is read for its first cell, and then kept for the others.
        requests
            .retain(|one| !matches!(one.place.packing(), Packing::Page(cell) if cell.ordinal > 0));
        Box::new(self.ahead.as_ref().map(|ahead| ahead.start(requests)))
    }

    /// Notes that a sample has loaded, and needs the files with these keys no more.
    pub(crate) fn finish(&self, keys: &[u128], sample: &mut Sample<'_>) {
        if let Some(ahead) = &self.ahead {
            ahead.release(keys);
        }
        if let Some(cache) = &self.cache {
            cache.count(sample);
        }
    }

    pub(crate) fn look_up(
        &self,
        place: &Place,
        variant: u64,
        sample: &mut Sample<'_>,
    ) -> Result<Lookup, BoxError> {
        let Some(cache) = &self.cache else { return Ok(Lookup::Miss(None)) };
        let stamp = match self.fetched(place, sample)? {
            Some(fetched) => fetched.stamp,
            None => self.timed(place, sample, |_| place.stamp())?,
        };
        let key = place.key(variant);
        Ok(match cache.get(key, stamp.hash, sample)? {
            Some(bytes) => Lookup::Hit(bytes, stamp),
            None => Lookup::Miss(Some(CacheSlot { cache: cache.clone(), key, stamp })),
        })
    }

    /// As `open`, but the file's bytes may come from the cache, or be put in it.
    pub(crate) fn open_cached(
        &self,
        place: &Place,
        reads_here: bool,
        sample: &mut Sample<'_>,
    ) -> Result<OpenFile, BoxError> {
        let slot = match self.look_up(place, AS_BYTES, sample)? {
            Lookup::Hit(bytes, stamp) => {
                return Ok(OpenFile::new(place, Blob::of_bytes(bytes), stamp));
            }
            Lookup::Miss(slot) => slot,
        };
        let mut file = self.open(place, reads_here, sample)?;
        let Some(slot) = slot.filter(|slot| slot.takes(file.len as usize, &file)) else {
            return Ok(file);
        };
        let blob = file.stored()?;
        if let Some(bytes) = blob.in_memory() {
            slot.fill(bytes);
        // Caching is not worth evicting anything for, so it takes only spare room.
        } else if let Some(mut bytes) = sample.try_spare_buffer("the cache", file.len as usize) {
            blob.read_exact_at(&mut bytes, 0).map_err(ImageError::from)?;
            slot.fill(&bytes);
            file.blob = Some(Blob::of_bytes(Arc::new(bytes)));
        }
        Ok(file)
    }

    /// Opens a file, or takes what has been read ahead. With `reads_here` it reads one byte, to time
    /// the storage. That is off when a helper process is to do the reading.
    pub(crate) fn open(
        &self,
        place: &Place,
        reads_here: bool,
        sample: &mut Sample<'_>,
    ) -> Result<OpenFile, BoxError> {
        let (blob, stamp) = match place.packing() {
            Packing::Plain => self.open_stored(place, reads_here, sample)?,
            Packing::Snappy(part) => {
                let (stored, stamp) = self.open_stored(place, false, sample)?;
                let scratch_len = stored.scratch_len();
                sample.reserve(part.unpacked_len() + scratch_len as u64)?;
                let unpack = || part.unpack(stored.whole(&mut vec![0; scratch_len])?);
                let bytes = sample.timed(Stage::Read, unpack).map_err(ImageError::from)?;
                sample.release(scratch_len as u64);
                (
                    Blob::of_bytes(Arc::new(bytes)).slice(part.skip.into()..part.unpacked_len()),
                    stamp,
                )
            }
            Packing::Page(cell) => {
                let read = |sample: &mut Sample<'_>| Ok(self.open_stored(place, false, sample)?.0);
                let bytes = match &self.pages {
                    Some(pages) => pages.cell(place, cell, &read, sample)?,
                    None => pages::decode(cell, &read, sample, |_| ())?,
                };
                (Blob::of_bytes(Arc::new(bytes)), place.stamp().map_err(ImageError::from)?)
            }
        };
        if blob.len() == 0 && blob.in_memory().is_some() && !reads_here {
            return Err(ImageError::Empty.into());
        }
        Ok(OpenFile::new(place, blob, stamp))
    }

    /// Its bytes as they are stored, which a table's cell may have to be unpacked from.
    fn open_stored(
        &self,
        place: &Place,
        reads_here: bool,
        sample: &mut Sample<'_>,
    ) -> Result<(Blob, Stamp), BoxError> {
        Ok(match self.fetched(place, sample)? {
            Some(Fetched { blob: Some(blob), stamp }) => (blob, stamp),
            _ if place.is_remote() => {
                let mut announced = 0;
                let (bytes, stamp) = self.timed(place, sample, |sample| {
                    place.read(&mut |len| {
                        announced = len;
                        sample.reserve(len as u64).ok()?;
                        // The default budget grants any one request, but the machine may not.
                        bytemuck::try_zeroed_vec::<u8>(len).ok()
                    })
                })?;
                let too_large = || {
                    format!(
                        "its server announces {}, which memory cannot hold",
                        ByteSize(announced as u64)
                    )
                };
                (Blob::of_bytes(Arc::new(bytes.ok_or_else(too_large)?)), stamp)
            }
            _ => self.timed(place, sample, |_| {
                let (blob, stamp) = place.open()?;
                // Some storage is slow only to read.
                blob.read_at(&mut [0][..usize::from(reads_here)], 0).map(|_| (blob, stamp))
            })?,
        })
    }

    fn fetched(&self, place: &Place, sample: &mut Sample<'_>) -> Result<Option<Fetched>, BoxError> {
        let start = Instant::now();
        let fetched = self.ahead.as_ref().map(|ahead| ahead.wait_for(place, sample));
        sample.add_time(Stage::Read, start.elapsed());
        fetched.unwrap_or(Ok(None))
    }

    fn timed<T>(
        &self,
        place: &Place,
        sample: &mut Sample<'_>,
        work: impl FnOnce(&mut Sample<'_>) -> std::io::Result<T>,
    ) -> Result<T, ImageError> {
        let start = Instant::now();
        let result = work(sample);
        let wait = start.elapsed();
        sample.add_time(Stage::Read, wait);
        if let Some(ahead) = &self.ahead {
            ahead.note_wait(place, wait);
        }
        Ok(result?)
    }
}

//! Gets a sample its files: from what has been read ahead, from the cache, or by opening them.

mod ahead;
mod fetch;
mod origin;

use std::{sync::Arc, time::Instant};

use ahead::Ahead;
use fetch::Fetched;
pub(crate) use fetch::Request;
use forkless_core::{
    BoxError, Budget, Sample, Stage,
    dataset_api::{Bytes, CacheStore, ReadAheadGuard},
};
use forkless_data::{Blob, Place, Stamp};
use forkless_vision::ImageError;
pub(crate) use origin::Origin;

/// The variant of a place's key under which a cache has its bytes.
pub(crate) const AS_BYTES: u64 = 0;

/// By default it only opens files.
#[derive(Clone, Debug, Default)]
pub struct Storage {
    pub(crate) cache: Option<Arc<CacheStore>>,
    ahead: Option<Arc<Ahead>>,
}

/// Where a cache would keep something.
#[derive(Debug)]
pub(crate) struct Vacancy {
    cache: Arc<CacheStore>,
    key: u128,
    stamp: Stamp,
}

pub(crate) enum Lookup {
    Hit(Bytes, Stamp),
    /// Without a cache there is no vacancy.
    Miss(Option<Vacancy>),
}

impl Vacancy {
    /// Whether so many bytes, made of what `origin` holds, are worth offering.
    pub fn takes(&self, len: usize, origin: &Origin) -> bool {
        origin.stamp.hash == self.stamp.hash && !self.stamp.is_young && self.cache.wants(len)
    }

    pub fn fill(&self, value: &[u8]) {
        self.cache.put(self.key, self.stamp.hash, value);
    }
}

impl Storage {
    /// It reads ahead within `budget` whenever that helps.
    pub fn new(budget: &Budget, cache: Option<Arc<CacheStore>>) -> Self {
        Self { ahead: Some(Ahead::new(budget, cache.clone())), cache }
    }

    /// How many samples are worth reading ahead.
    pub(crate) fn depth(&self, has_shards: bool) -> usize {
        self.ahead.as_ref().map_or(0, |ahead| ahead.depth(has_shards))
    }

    pub(crate) fn read_ahead(&self, requests: Vec<Request>) -> ReadAheadGuard {
        Box::new(self.ahead.as_ref().map(|ahead| ahead.start(requests)))
    }

    /// A sample has loaded, and needs these places no more.
    pub(crate) fn finish(&self, keys: &[u128], sample: &mut Sample<'_>) {
        self.ahead.iter().for_each(|ahead| ahead.release(keys));
        self.cache.iter().for_each(|cache| cache.count(sample));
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
            None => Lookup::Miss(Some(Vacancy { cache: cache.clone(), key, stamp })),
        })
    }

    /// Opens a file whose bytes a cache may hold. Unless `may_touch`, they are left to a helper.
    pub(crate) fn open_cached(
        &self,
        place: &Place,
        may_touch: bool,
        sample: &mut Sample<'_>,
    ) -> Result<Origin, BoxError> {
        let vacancy = match self.look_up(place, AS_BYTES, sample)? {
            Lookup::Hit(bytes, stamp) => {
                return Ok(Origin::new(place, Blob::of_bytes(bytes), stamp));
            }
            Lookup::Miss(vacancy) => vacancy,
        };
        let mut origin = self.open(place, may_touch, sample)?;
        let Some(vacancy) = vacancy.filter(|vacancy| vacancy.takes(origin.len as usize, &origin))
        else {
            return Ok(origin);
        };
        let blob = origin.blob()?;
        if let Some(bytes) = blob.in_memory() {
            vacancy.fill(bytes);
        // Caching is not worth a sample's turn in the budget, so it takes only spare room.
        } else if let Some(mut bytes) =
            sample.budget().try_spare_buffer("the cache", origin.len as usize)
        {
            blob.read_exact_at(&mut bytes, 0).map_err(ImageError::from)?;
            vacancy.fill(&bytes);
            origin.blob = Some(Blob::of_bytes(Arc::new(bytes)));
        }
        Ok(origin)
    }

    pub(crate) fn open(
        &self,
        place: &Place,
        may_touch: bool,
        sample: &mut Sample<'_>,
    ) -> Result<Origin, BoxError> {
        let (blob, stamp) = match self.fetched(place, sample)? {
            Some(Fetched { blob: Some(blob), stamp }) => (blob, stamp),
            _ if place.is_remote() => {
                let (bytes, stamp) = self.timed(place, sample, |sample| {
                    place.read(&mut |len| sample.reserve(len as u64).ok().map(|()| vec![0; len]))
                })?;
                (Blob::of_bytes(Arc::new(bytes.ok_or("the budget has no room for it yet")?)), stamp)
            }
            _ => self.timed(place, sample, |_| {
                let (blob, stamp) = place.open()?;
                // Some storage is slow only to read.
                blob.read_at(&mut [0][..usize::from(may_touch)], 0).map(|_| (blob, stamp))
            })?,
        };
        if blob.len() == 0 && blob.in_memory().is_some() && !may_touch {
            return Err(ImageError::Empty.into());
        }
        Ok(Origin::new(place, blob, stamp))
    }

    fn fetched(&self, place: &Place, sample: &mut Sample<'_>) -> Result<Option<Fetched>, BoxError> {
        let (start, fetched) =
            (Instant::now(), self.ahead.as_ref().map(|ahead| ahead.wait_for(place, sample)));
        sample.add_time(Stage::Read, start.elapsed());
        fetched.unwrap_or(Ok(None))
    }

    fn timed<T>(
        &self,
        place: &Place,
        sample: &mut Sample<'_>,
        work: impl FnOnce(&mut Sample<'_>) -> std::io::Result<T>,
    ) -> Result<T, ImageError> {
        let (start, result) = (Instant::now(), work(sample));
        let wait = start.elapsed();
        sample.add_time(Stage::Read, wait);
        self.ahead.iter().for_each(|ahead| ahead.note_wait(place, wait));
        Ok(result?)
    }
}

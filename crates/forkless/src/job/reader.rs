//! Reads headers and pixels for a sample: in this process, or in a helper.

use std::{sync::Arc, time::Duration};

use forkless_core::{BoxError, Sample};
use forkless_data::Place;
use forkless_video::{Host, VideoIndex};
use forkless_vision::Memory;

use crate::{
    isolate::Helpers,
    media::{Contents, Each, Media, Order, Reading},
    storage::{Origin, Storage},
    sys::InFlight,
};

/// How a dataset's files are read and decoded. By default, by the sample's own thread.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Reader {
    pub helpers: Option<Arc<Helpers>>,
    pub storage: Storage,
}

/// A sample, as the decoders see it.
pub(crate) struct SampleHost<'s, 'a> {
    pub sample: &'s mut Sample<'a>,
    pub reserved: u64,
}

impl Host for SampleHost<'_, '_> {
    fn reserve(&mut self, bytes: u64) -> bool {
        self.reserved += bytes;
        self.sample.reserve(bytes).is_ok()
    }

    fn proceed(&mut self) -> bool {
        !self.sample.is_cancelled()
    }
}

impl Reader {
    /// Opens a file for `probe`, through a cache of bytes if `as_bytes`.
    pub(crate) fn open(
        &self,
        place: &Place,
        as_bytes: bool,
        sample: &mut Sample<'_>,
    ) -> Result<Origin, BoxError> {
        let (_in_flight, may_touch) = (in_flight(Some(place)), !self.is_isolated());
        if as_bytes {
            self.storage.open_cached(place, may_touch, sample)
        } else {
            self.storage.open(place, may_touch, sample)
        }
    }

    pub(crate) fn probe(
        &self,
        mut origin: Origin,
        reading: Reading,
        sample: &mut Sample<'_>,
    ) -> Result<Media, BoxError> {
        let mut host = SampleHost { sample, reserved: 0 };
        let contents = match &self.helpers {
            Some(helpers) => {
                origin.place = origin.place.as_ref().map(Place::absolute).transpose()?;
                helpers.probe(&origin, reading, &mut host)
            }
            None => {
                let _in_flight = in_flight(origin.place.as_ref());
                Contents::probe(&origin, reading, &mut host)
            }
        };
        host.sample.release(host.reserved);
        Ok(Media { origin, contents: contents? })
    }

    /// As `open` and `probe`, unless the budget still has the video's index.
    pub(crate) fn probe_video(
        &self,
        place: &Place,
        max_pixels: u64,
        sample: &mut Sample<'_>,
    ) -> Result<(Media, Arc<VideoIndex>), BoxError> {
        let mut origin = self.open(place, true, sample)?;
        // A file's stamp tells it from others, under whatever name.
        let name = if place.is_remote() || place.member.is_some() { place.key(0) } else { 0 };
        let key = [origin.stamp.hash, origin.len, name as u64, (name >> 64) as u64, max_pixels, 0];
        if let Some(index) = sample.budget().recall::<VideoIndex>(&key) {
            origin.place = Some(place.absolute()?);
            return Ok((Media { origin, contents: Contents::Video(index.clone()) }, index));
        }
        let media = self.probe(origin, Reading::Video { max_pixels }, sample)?;
        let Contents::Video(index) = media.contents.clone() else {
            return Err("it is no video".into());
        };
        sample.budget().remember(key, index.clone(), index.bytes());
        Ok((media, index))
    }

    pub(crate) fn is_isolated(&self) -> bool {
        self.helpers.is_some()
    }

    /// What `decode` needs.
    pub(crate) fn memory(&self, media: &Media, order: &Order) -> Memory {
        if self.is_isolated() { Helpers::memory(media, order) } else { media.memory(order) }
    }

    /// As [`Media::decode`]. From a helper, `each` gets the results of the plans.
    pub(crate) fn decode(
        &self,
        media: &Media,
        order: &Order,
        scratch: &mut [u8],
        sample: &mut Sample<'_>,
        each: Each<'_>,
    ) -> Result<Duration, BoxError> {
        let mut host = SampleHost { sample, reserved: 0 };
        let reading = match &self.helpers {
            Some(helpers) => helpers.decode(media, order, scratch, &mut host, each),
            None => {
                let _in_flight = in_flight(media.origin.place.as_ref());
                media.decode(order, scratch, &mut host, each)
            }
        };
        host.sample.release(host.reserved);
        reading
    }
}

fn in_flight(place: Option<&Place>) -> InFlight {
    match place {
        Some(place) if place.is_remote() || place.member.is_some() => {
            InFlight::enter(Some(&place.name()))
        }
        _ => InFlight::enter(place.map(Place::path)),
    }
}

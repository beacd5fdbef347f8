//! Reads headers and pixels for a sample: in this process, or in a helper.

use std::{fs, path::Path, sync::Arc, time::Duration};

use forkless_core::{BoxError, Sample};
use forkless_video::{Host, VideoIndex};
use forkless_vision::Memory;

use super::media::{Contents, Each, Identity, Media, Order, Origin, Reading};
use crate::{crash::InFlight, isolate::Helpers};

/// Where a dataset's files are decoded. By default, in this process.
#[derive(Clone, Debug, Default)]
pub struct Reader(pub Option<Arc<Helpers>>);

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
    pub(crate) fn probe(
        &self,
        origin: Origin,
        reading: Reading,
        sample: &mut Sample<'_>,
    ) -> Result<Media, BoxError> {
        let mut host = SampleHost { sample, reserved: 0 };
        let media = match &self.0 {
            Some(helpers) => helpers.probe(origin, reading, &mut host),
            None => {
                let _in_flight = InFlight::enter(origin.path());
                Media::probe(origin, reading, &mut host)
            }
        };
        host.sample.release(host.reserved);
        media
    }

    /// As `probe`, unless the budget still has the video's index.
    pub(crate) fn probe_video(
        &self,
        path: &Path,
        max_pixels: u64,
        sample: &mut Sample<'_>,
    ) -> Result<(Media, Arc<VideoIndex>), BoxError> {
        let key = |Identity([a, b, c, d, e])| [a, b, c, d, e, max_pixels];
        let (origin, identity) = (Origin::Path(path.into()), Identity::of(&fs::metadata(path)?));
        if let Some(index) = sample.budget().recall::<VideoIndex>(&key(identity)) {
            let contents = Contents::Video(index.clone());
            return Ok((Media { origin, identity, contents, file: None }, index));
        }
        let media = self.probe(origin, Reading::Video { max_pixels }, sample)?;
        let Contents::Video(index) = media.contents.clone() else {
            return Err("it is no video".into());
        };
        sample.budget().remember(key(media.identity), index.clone(), index.bytes());
        Ok((media, index))
    }

    pub(crate) fn is_isolated(&self) -> bool {
        self.0.is_some()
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
        let reading = match &self.0 {
            Some(helpers) => helpers.decode(media, order, scratch, &mut host, each),
            None => {
                let _in_flight = InFlight::enter(media.origin.path());
                media.decode(order, scratch, &mut host, each)
            }
        };
        host.sample.release(host.reserved);
        reading
    }
}

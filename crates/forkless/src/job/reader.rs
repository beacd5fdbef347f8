//! Reads headers and pixels for planning and for jobs: in this process, or in a helper.

use std::{sync::Arc, time::Duration};

use forkless_core::{BoxError, Sample};
use forkless_data::Place;
use forkless_video::{Host, Section, VideoIndex};
use forkless_vision::Memory;

use super::saved_index::{SavedIndex, SavedSections};
use crate::{
    isolate::Helpers,
    media::{EachPicture, Media, MediaHeader, PictureRequest, ReadAs},
    pillow::{Conversion, is_unsupported},
    storage::{OpenFile, Storage},
    sys::InFlight,
};

/// How a dataset's files are read and decoded. By default, by the sample's own thread.
#[derive(Clone, Debug, Default)]
pub struct Reader {
    /// The processes that decode, if any do.
    pub helpers: Option<Arc<Helpers>>,
    /// The cache, and the threads that read ahead.
    pub storage: Storage,
}

/// A sample, as the decoders see it. What they have reserved is given back when it is dropped.
pub(super) struct SampleHost<'s, 'a> {
    sample: &'s mut Sample<'a>,
    reserved: u64,
}

impl<'s, 'a> SampleHost<'s, 'a> {
    pub fn new(sample: &'s mut Sample<'a>) -> Self {
        Self { sample, reserved: 0 }
    }
}

impl Drop for SampleHost<'_, '_> {
    fn drop(&mut self) {
        self.sample.release(self.reserved);
    }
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
    /// Opens a file for `probe`.
    pub(crate) fn open(
        &self,
        place: &Place,
        sample: &mut Sample<'_>,
    ) -> Result<OpenFile, BoxError> {
        let _in_flight = in_flight(Some(place));
        self.storage.open(place, !self.isolates_images(), sample)
    }

    /// As `open`, but the file's bytes may come from the cache, or be put in it.
    pub(crate) fn open_cached(
        &self,
        place: &Place,
        sample: &mut Sample<'_>,
    ) -> Result<OpenFile, BoxError> {
        let _in_flight = in_flight(Some(place));
        self.storage.open_cached(place, !self.isolates_images(), sample)
    }

    /// Reads an image's header. If our decoders refuse its kind, Pillow decodes it where it can.
    pub(crate) fn probe_image(
        &self,
        file: OpenFile,
        conversion: &Conversion,
        sample: &mut Sample<'_>,
    ) -> Result<Media, BoxError> {
        let read_as = ReadAs::Image { exif: conversion.exif, max_pixels: conversion.max_pixels };
        match self.probe(file.clone(), read_as, sample) {
            Err(refusal) if is_unsupported(&refusal) => {
                let converted = conversion.run(&file, refusal, sample)?;
                self.probe(converted, read_as, sample)
            }
            result => result,
        }
    }

    fn probe(
        &self,
        mut file: OpenFile,
        read_as: ReadAs,
        sample: &mut Sample<'_>,
    ) -> Result<Media, BoxError> {
        let mut host = SampleHost::new(sample);
        let header = match self.helpers_for(&file, matches!(read_as, ReadAs::Video { .. })) {
            Some(helpers) => {
                file.place = file.place.as_ref().map(Place::absolute).transpose()?;
                helpers.probe(&file, read_as, &mut host)
            }
            None => {
                let _in_flight = in_flight(file.place.as_ref());
                MediaHeader::probe(&file, read_as, &mut host)
            }
        };
        Ok(Media { file, header: header? })
    }

    /// As `open` and `probe`, unless the video's index is still in the budget, or has been saved.
    pub(crate) fn probe_video(
        &self,
        place: &Place,
        max_pixels: u64,
        sample: &mut Sample<'_>,
    ) -> Result<(Media, Arc<VideoIndex>), BoxError> {
        let (file, key) = self.open_video(place, max_pixels, sample)?;
        self.whole_index(file, place, key, max_pixels, sample)
    }

    /// The frames that are shown at `seconds`. Of a long video that the budget has no index of, only
    /// a saved section is read: a robot's dataset has hours in each file, and more files than fit.
    pub(crate) fn probe_frames_at(
        &self,
        place: &Place,
        seconds: &[f64],
        tolerance: f64,
        max_pixels: u64,
        sample: &mut Sample<'_>,
    ) -> Result<(Media, Vec<u32>), BoxError> {
        let (file, key) = self.open_video(place, max_pixels, sample)?;
        let mut unsaved = None;
        if sample.budget().recall::<VideoIndex>(&key).is_none()
            && let Some(saved) = SavedSections::of(&file, &key)
            && let Some(number) = Section::number_for(seconds, tolerance)
        {
            match saved.read(number, sample)? {
                Some(Some(section)) => {
                    let frames = seconds.iter().map(|&second| section.frame_at(second, tolerance));
                    if let Some(frames) = frames.collect() {
                        return Ok((indexed(file, place, section.index.into())?, frames));
                    }
                }
                Some(None) => {}
                None => unsaved = Some(saved),
            }
        }
        let (media, index) = self.whole_index(file, place, key, max_pixels, sample)?;
        unsaved.map(|saved| saved.write(&index, sample)).transpose()?;
        let frames = seconds.iter().map(|&second| index.timeline().frame_at(second, tolerance));
        Ok((media, frames.collect::<Result<_, _>>()?))
    }

    /// The file, and what tells its index from any other.
    fn open_video(
        &self,
        place: &Place,
        max_pixels: u64,
        sample: &mut Sample<'_>,
    ) -> Result<(OpenFile, IndexKey), BoxError> {
        let file = {
            let _in_flight = in_flight(Some(place));
            self.storage.open_cached(place, self.helpers.is_none(), sample)?
        };
        // A file on disk is known by its stamp alone, under any name. Objects and members are not.
        let name = if place.is_remote() || place.member.is_some() { place.key(0) } else { 0 };
        let key = [file.stamp.hash, file.len, name as u64, (name >> 64) as u64, max_pixels, 0];
        Ok((file, key))
    }

    fn whole_index(
        &self,
        file: OpenFile,
        place: &Place,
        key: IndexKey,
        max_pixels: u64,
        sample: &mut Sample<'_>,
    ) -> Result<(Media, Arc<VideoIndex>), BoxError> {
        if let Some(index) = sample.budget().recall::<VideoIndex>(&key) {
            return Ok((indexed(file, place, index.clone())?, index));
        }
        let saved = SavedIndex::of(&file, &key);
        let (media, index) =
            match saved.as_ref().map(|saved| saved.read(sample)).transpose()?.flatten() {
                Some(index) => {
                    let index = Arc::new(index);
                    (indexed(file, place, index.clone())?, index)
                }
                None => {
                    let (media, index) = self.scan_video(file, max_pixels, sample)?;
                    saved.map(|saved| saved.write(&index, sample)).transpose()?;
                    (media, index)
                }
            };
        sample.budget().remember(key, index.clone(), index.bytes());
        Ok((media, index))
    }

    /// Reads a video's packets, to make its index.
    pub(crate) fn scan_video(
        &self,
        file: OpenFile,
        max_pixels: u64,
        sample: &mut Sample<'_>,
    ) -> Result<(Media, Arc<VideoIndex>), BoxError> {
        let media = self.probe(file, ReadAs::Video { max_pixels }, sample)?;
        let MediaHeader::Video(index) = media.header.clone() else {
            return Err("it is no video".into());
        };
        Ok((media, index))
    }

    fn isolates_images(&self) -> bool {
        self.helpers.as_ref().is_some_and(|helpers| helpers.take_images())
    }

    fn helpers_for(&self, file: &OpenFile, is_video: bool) -> Option<&Helpers> {
        let helpers = self.helpers.as_deref();
        helpers.filter(
            |helpers| if is_video { helpers.take_video(file) } else { helpers.take_images() },
        )
    }

    fn helpers_to_decode(&self, media: &Media) -> Option<&Helpers> {
        self.helpers_for(&media.file, matches!(media.header, MediaHeader::Video(_)))
    }

    pub(crate) fn isolates(&self, media: &Media) -> bool {
        self.helpers_to_decode(media).is_some()
    }

    /// What `decode` needs.
    pub(crate) fn memory(&self, media: &Media, wanted: &PictureRequest) -> Memory {
        if self.isolates(media) { Helpers::memory(media, wanted) } else { media.memory(wanted) }
    }

    /// As [`Media::decode`]. From a helper, `each` gets the results of the plans.
    pub(crate) fn decode(
        &self,
        media: &Media,
        wanted: &PictureRequest,
        scratch: &mut [u8],
        host: &mut dyn Host,
        each: EachPicture<'_>,
    ) -> Result<Duration, BoxError> {
        match self.helpers_to_decode(media) {
            Some(helpers) => helpers.decode(media, wanted, scratch, host, each),
            None => {
                let _in_flight = in_flight(media.file.place.as_ref());
                media.decode(wanted, scratch, host, each)
            }
        }
    }
}

/// Lists the file for the crash report, until the result is dropped.
fn in_flight(place: Option<&Place>) -> InFlight {
    match place {
        Some(place) if place.is_remote() || place.member.is_some() => {
            InFlight::enter(Some(&place.name()))
        }
        _ => InFlight::enter(place.map(Place::path)),
    }
}

type IndexKey = [u64; 6];

/// A video whose index is known without reading it.
fn indexed(mut file: OpenFile, place: &Place, index: Arc<VideoIndex>) -> Result<Media, BoxError> {
    file.place = Some(place.absolute()?);
    Ok(Media { file, header: MediaHeader::Video(index) })
}

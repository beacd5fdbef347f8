//! What a file holds, without loading it.

use std::path::Path;

use forkless_core::{
    BoxError, Budget, Error, Needs, Rng, Sample, SourceError, dataset_api::load_one_sample,
};
use forkless_data::{Place, list_frames};

use crate::{job::Reader, media::Reading};

/// What [`probe`] finds.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Header {
    /// The width that loading gives, which for a turned video or TIFF is not the stored one.
    pub width: usize,
    /// The height, likewise.
    pub height: usize,
    /// How many frames a video or a folder of frames gives.
    pub frames: Option<u64>,
    /// A video's average frames a second.
    pub fps: Option<f64>,
}

/// Reads the header of an image, a video or a folder of frames, within the default budget.
pub fn probe(path: impl AsRef<Path>) -> Result<Header, Error> {
    let path = path.as_ref();
    let header = probe_with(&Reader::default(), path, &Budget::default())?;
    header.map_err(|cause| SourceError::new(path, None, cause).into())
}

/// The outer error is the budget's.
pub fn probe_with(
    reader: &Reader,
    path: &Path,
    budget: &Budget,
) -> Result<Result<Header, BoxError>, Error> {
    let plan = |sample: &mut Sample<'_>| Ok((read_header(reader, path, sample)?, Needs::new()));
    load_one_sample(budget, &mut Rng::new(0), plan, |header, _, _| Ok(header))
}

fn read_header(reader: &Reader, path: &Path, sample: &mut Sample<'_>) -> Result<Header, BoxError> {
    let as_image = Reading::Image { exif: false, max_pixels: u64::MAX };
    let names =
        path.is_dir().then(|| list_frames(path, &mut |bytes| sample.reserve(bytes))).transpose()?;
    let place = Place::new(names.as_ref().map_or(path.into(), |names| path.join(&names[0])));
    let (origin, mut start) = (reader.open(&place, false, sample)?, [0; 12]);
    let len = origin.blob()?.read_at(&mut start, 0)?;
    let (media, frames, fps) = if names.is_none() && forkless_video::is_video(&start[..len]) {
        let (media, index) = reader.probe_video(&place, forkless_video::MAX_PIXELS, sample)?;
        (media, Some(index.timeline().count), index.timeline().fps)
    } else {
        (reader.probe(origin, as_image, sample)?, names.map(|names| names.len() as u64), None)
    };
    let (size, orientation) = media.geometry();
    let forkless_vision::Size { height, width } = size.oriented(orientation);
    Ok(Header { width, height, frames, fps })
}

//! `forkless::probe`, which tells users the size and length of a file without loading it.

use std::{ops::Range, path::Path};

use forkless_core::{
    BoxError, Budget, Error, Needs, Rng, Sample, SourceError, dataset_api::load_one_sample,
};
use forkless_data::{Place, list_frames};
use forkless_vision::Channels;

use crate::{
    job::Reader,
    pillow::Conversion,
    record::{File, segment_of},
};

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

/// As [`probe`], with a given reader and budget. The outer error is the budget's.
pub fn probe_with(
    reader: &Reader,
    path: &Path,
    budget: &Budget,
) -> Result<Result<Header, BoxError>, Error> {
    let plan = |sample: &mut Sample<'_>| Ok((read_header(reader, path, sample)?, Needs::new()));
    load_one_sample(budget, &mut Rng::new(0), plan, |header, _, _| Ok(header))
}

/// A video's number of frames and its kind, if it is of a [plain kind](forkless_video::VideoIndex::plain_kind).
pub fn plain_video(reader: &Reader, path: &Path, budget: &Budget) -> Option<(u64, String)> {
    let plan = |sample: &mut Sample<'_>| {
        let place = Place::new(path);
        Ok((reader.probe_video(&place, forkless_video::MAX_PIXELS, sample)?.1, Needs::new()))
    };
    let index = load_one_sample(budget, &mut Rng::new(0), plan, |index, _, _| Ok(index));
    let index = index.ok()?.ok()?;
    Some((index.timeline().count, index.plain_kind()?))
}

/// The frames of a video's file, or of its segment.
pub(crate) fn frames_of(
    reader: &Reader,
    file: &File,
    sample: &mut Sample<'_>,
) -> Result<Range<u32>, BoxError> {
    let index = reader.probe_video(&file.place, forkless_video::MAX_PIXELS, sample)?.1;
    let (first, timeline) = segment_of(&index, file.segment)?;
    Ok(first..first + timeline.count as u32)
}

fn read_header(reader: &Reader, path: &Path, sample: &mut Sample<'_>) -> Result<Header, BoxError> {
    let as_image = Conversion { exif: false, channels: Channels::Gray, max_pixels: u64::MAX };
    let mut place = Place::new(path);
    let mut frames = None;
    if path.is_dir() {
        let names = list_frames(path, &mut |bytes| sample.reserve(bytes))?;
        place = Place::new(path.join(&names[0]));
        frames = Some(names.len() as u64);
    }
    let file = reader.open(&place, sample)?;
    let mut start = [0; forkless_video::START_BYTES];
    let len = file.blob()?.read_at(&mut start, 0)?;
    let mut fps = None;
    let media = if frames.is_none() && forkless_video::is_video(&start[..len]) {
        let (media, index) = reader.probe_video(&place, forkless_video::MAX_PIXELS, sample)?;
        frames = Some(index.timeline().count);
        fps = index.timeline().fps;
        media
    } else {
        reader.probe_image(file, &as_image, sample)?
    };
    let forkless_vision::Size { height, width } = media.upright_size();
    Ok(Header { width, height, frames, fps })
}

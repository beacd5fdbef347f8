//! What a file holds, without loading it.

use std::{io::Read, path::Path};

use forkless_core::{BoxError, Budget, Error, Needs, Rng, Sample, SourceError, bridge::load_alone};
use forkless_data::{list_frames, open_regular};

use crate::job::{
    Reader,
    media::{Origin, Reading},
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

/// The outer error is the budget's.
pub fn probe_with(
    reader: &Reader,
    path: &Path,
    budget: &Budget,
) -> Result<Result<Header, BoxError>, Error> {
    let plan = |sample: &mut Sample<'_>| Ok((read_header(reader, path, sample)?, Needs::new()));
    load_alone(budget, &mut Rng::new(0), plan, |header, _, _| Ok(header))
}

fn read_header(reader: &Reader, path: &Path, sample: &mut Sample<'_>) -> Result<Header, BoxError> {
    let as_image = Reading::Image { exif: false, max_pixels: u64::MAX };
    let (media, frames, fps) = if path.is_dir() {
        let names = list_frames(path, &mut |bytes| sample.reserve(bytes))?;
        let first = reader.probe(Origin::Path(path.join(&names[0]).into()), as_image, sample)?;
        (first, Some(names.len() as u64), None)
    } else if is_video(path)? {
        let (media, index) = reader.probe_video(path, forkless_video::MAX_PIXELS, sample)?;
        (media, Some(index.timeline().count), index.timeline().fps)
    } else {
        (reader.probe(Origin::Path(path.into()), as_image, sample)?, None, None)
    };
    let (size, orientation) = media.geometry();
    let forkless_vision::Size { height, width } = size.oriented(orientation);
    Ok(Header { width, height, frames, fps })
}

fn is_video(path: &Path) -> std::io::Result<bool> {
    let mut start = Vec::new();
    open_regular(path)?.0.take(12).read_to_end(&mut start)?;
    Ok(forkless_video::is_video(&start))
}

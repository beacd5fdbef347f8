//! Plans one image or video outside any record, for the functions and transforms that Python calls.

use std::{path::Path, sync::Arc};

use forkless_core::{BoxError, Sample, dataset_api::Bytes};
use forkless_data::{NO_LABEL, Place};
use forkless_video::Frames;
use forkless_vision::{ImageError, Memory, Size};

use super::{Planner, draws::Draws, pictures::OpenPictures};
use crate::{
    job::{Reader, Render},
    record::{caching::PixelVariant, files::File, filling::Planned},
    storage::OpenFile,
};

/// Where an image's or a video's file is.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    /// At this path or address.
    Path(&'a Path),
    /// In memory.
    Bytes(&'a Bytes),
}

impl Planner {
    /// Plans each view of an image, or with `frames` each view of each clip of a video.
    pub fn plan_single(
        &self,
        reader: &Reader,
        input: Input<'_>,
        frames: Option<&Frames>,
        sample: &mut Sample<'_>,
    ) -> Result<Planned, BoxError> {
        let opened = match (input, frames) {
            (Input::Path(path), None) => {
                self.open_image(reader, &Place::new(path), Some(PixelVariant::IMAGE), sample)?
            }
            (Input::Path(path), Some(frames)) => {
                self.open_video(reader, &File::whole(Place::new(path), NO_LABEL), frames, sample)?
            }
            (Input::Bytes(bytes), _) if (**bytes).as_ref().is_empty() => {
                return Err(ImageError::Empty.into());
            }
            (Input::Bytes(bytes), None) => {
                let file = OpenFile::of_bytes(bytes.clone());
                OpenPictures::of_file(self.probe_image(reader, file, sample)?, Vec::new())
            }
            (Input::Bytes(bytes), Some(frames)) => {
                let file = OpenFile::of_bytes(bytes.clone());
                let (media, index) = reader.scan_video(file, self.max_video_pixels(), sample)?;
                OpenPictures::of_file(media, frames.choose_clips(index.timeline(), sample.rng())?)
            }
        };
        let positions = opened.clips.iter().map(Vec::len).fold(1, usize::max);
        let clips = opened.clips.len().max(1);
        let draws = Draws::new(&self.chain, opened.size().into(), clips, positions, sample.rng())?;
        let mut planned = Planned::new(Arc::default(), reader);
        self.plan_pictures(reader, opened, &draws, 0, &mut planned, sample)?;
        Ok(planned)
    }

    /// Plans each view of interleaved 8-bit pixels, which have the chain's channels and are the
    /// frame at `position` in their clip.
    pub fn plan_pixels(
        &self,
        size: Size,
        pixels: Bytes,
        position: usize,
        sample: &mut Sample<'_>,
    ) -> Result<Planned, BoxError> {
        let views = self.chain.draw(size, position, sample.rng())?.into_iter().map(Render);
        let mut planned = Planned::new(Arc::default(), &Reader::default());
        self.plan_views_of_pixels(pixels, Memory::default(), views.collect(), &mut planned);
        Ok(planned)
    }
}

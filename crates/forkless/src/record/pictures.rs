//! Plans images and clips, from their paths to their places in a sample.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use forkless_core::{BoxError, Sample, dataset_api::Bytes};
use forkless_data::{Blob, Place, list_frames};
use forkless_video::{Frames, Timeline};
use forkless_vision::{Chain, Layout, Memory, Plan, Segment, Size};

use super::{
    cached::{Cached, Keep},
    draws::Draws,
    planned::{Planned, Task},
};
use crate::{
    job::{Job, Picture, Reader, Render},
    media::{Contents, Media, Reading},
    storage::{Lookup, Origin, Vacancy},
};

/// Plans images and clips by one chain of transforms.
#[derive(Clone, Debug)]
pub struct Planner {
    /// The transforms.
    pub chain: Chain,
    pub(crate) exif: bool,
    pub(crate) reduced_decode: bool,
    pub(crate) max_pixels: Option<u64>,
    /// A hash of all that decides the pixels before the first random transform.
    pub(crate) prefix_id: u64,
}

/// An image, a video or a folder of frames whose header has been read.
pub(super) struct Opened {
    pixels: Pixels,
    /// The frames of each clip. An image has none.
    pub clips: Vec<Vec<u32>>,
}

enum Pixels {
    /// With where the cache would keep them.
    File(Media, Option<Vacancy>),
    /// Its first frame, its path and its frames' names.
    Folder(Media, PathBuf, Vec<OsString>),
    Cached(Cached),
}

impl Opened {
    fn image(pixels: Pixels) -> Self {
        Self { pixels, clips: Vec::new() }
    }

    pub fn upright_size(&self) -> Size {
        match &self.pixels {
            Pixels::File(media, _) | Pixels::Folder(media, ..) => {
                media.geometry().0.oriented(media.geometry().1)
            }
            Pixels::Cached(cached) => cached.upright,
        }
    }
}

impl Planner {
    /// Plans each view of the image at `path`.
    pub fn plan_file(
        &self,
        reader: &Reader,
        path: &Path,
        sample: &mut Sample<'_>,
    ) -> Result<Planned, BoxError> {
        self.plan_image(reader, self.open(reader, &Place::new(path), None, sample)?, sample)
    }

    /// Plans each view of an image file that is in memory.
    pub fn plan_encoded(
        &self,
        reader: &Reader,
        bytes: Bytes,
        sample: &mut Sample<'_>,
    ) -> Result<Planned, BoxError> {
        if (*bytes).as_ref().is_empty() {
            return Err(forkless_vision::ImageError::Empty.into());
        }
        let media = self.probe_image(reader, Origin::of_bytes(bytes), sample)?;
        self.plan_image(reader, Opened::image(Pixels::File(media, None)), sample)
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
        let views: Vec<Render> =
            self.chain.draw(size, position, sample.rng())?.into_iter().map(Render).collect();
        let mut planned = Planned::new(Arc::default(), &Reader::default());
        for view in &views {
            planned.field(self.chain.dtype(), &view.last().shape(), |needs| needs);
        }
        let memory = Render::memory_on_pixels(&views);
        planned.task(Task::Render { views, pixels: Blob::of_bytes(pixels), first: 0 }, memory);
        Ok(planned)
    }

    fn plan_image(
        &self,
        reader: &Reader,
        opened: Opened,
        sample: &mut Sample<'_>,
    ) -> Result<Planned, BoxError> {
        let draws = Draws::new(&self.chain, opened.upright_size(), [1, 1], sample.rng())?;
        let mut planned = Planned::new(Arc::default(), reader);
        self.place(reader, opened, (&draws, 0), &mut planned, sample).map(|()| planned)
    }

    pub(super) fn max_image_pixels(&self) -> u64 {
        self.max_pixels.unwrap_or(forkless_vision::MAX_PIXELS)
    }

    fn probe_image(
        &self,
        reader: &Reader,
        origin: Origin,
        sample: &mut Sample<'_>,
    ) -> Result<Media, BoxError> {
        reader.probe(
            origin,
            Reading::Image { exif: self.exif, max_pixels: self.max_image_pixels() },
            sample,
        )
    }

    fn probe_frame(
        &self,
        reader: &Reader,
        folder: &Path,
        name: &OsString,
        sample: &mut Sample<'_>,
    ) -> Result<Media, BoxError> {
        let origin = reader.open(&Place::new(folder.join(name)), true, sample);
        let mut media = origin
            .and_then(|origin| self.probe_image(reader, origin, sample))
            .map_err(|cause| format!("in {name:?}, {cause}"))?;
        // A long clip would otherwise use up the process's descriptors.
        media.origin.close();
        Ok(media)
    }

    /// Reads the header, and with `frames` chooses the clips.
    pub(super) fn open(
        &self,
        reader: &Reader,
        place: &Place,
        frames: Option<&Frames>,
        sample: &mut Sample<'_>,
    ) -> Result<Opened, BoxError> {
        let Some(frames) = frames else {
            let variant = self.variant(&reader.storage, None);
            let vacancy = match variant
                .map(|variant| reader.storage.look_up(place, variant, sample))
                .transpose()?
            {
                Some(Lookup::Hit(entry, _)) => {
                    return Ok(Opened::image(Pixels::Cached(Cached::new(entry))));
                }
                Some(Lookup::Miss(vacancy)) => vacancy,
                None => None,
            };
            let origin = reader.open(place, variant.is_none(), sample)?;
            return Ok(Opened::image(Pixels::File(
                self.probe_image(reader, origin, sample)?,
                vacancy,
            )));
        };
        let path = place.path();
        if place.member.is_some() || !path.is_dir() {
            let max_pixels = self.max_pixels.unwrap_or(forkless_video::MAX_PIXELS);
            let (media, index) = reader.probe_video(place, max_pixels, sample)?;
            return Ok(Opened {
                pixels: Pixels::File(media, None),
                clips: frames.choose_clips(index.timeline(), sample.rng())?,
            });
        }
        let names = list_frames(path, &mut |bytes| sample.reserve(bytes))?;
        let clips = frames.choose_clips(
            Timeline { count: names.len() as u64, fps: None, times: None },
            sample.rng(),
        )?;
        let first = self.probe_frame(reader, path, &names[0], sample)?;
        Ok(Opened { pixels: Pixels::Folder(first, path.into(), names), clips })
    }

    /// Adds a field for each clip and view, and the tasks that fill them. An image takes the draw
    /// at `position`.
    pub(super) fn place(
        &self,
        reader: &Reader,
        opened: Opened,
        (draws, position): (&Draws, usize),
        planned: &mut Planned,
        sample: &mut Sample<'_>,
    ) -> Result<(), BoxError> {
        let (mut renders, mut pictures, first, upright) =
            (Vec::new(), Vec::new(), planned.next_field(), opened.upright_size());
        if opened.clips.is_empty() {
            for view in draws.views(0, position) {
                let field = planned.field(self.chain.dtype(), &view.last().shape(), |needs| needs);
                pictures.push(Picture { frame: 0, render: renders.len(), field, offset: 0 });
                renders.push(view.clone());
            }
        }
        for (clip, frames) in opened.clips.iter().enumerate() {
            for view in 0..draws.views(clip, 0).len() {
                let own = (0..draws.positions(frames.len()))
                    .map(|position| draws.views(clip, position)[view].clone());
                self.place_clip(frames, own.collect(), planned, (&mut renders, &mut pictures))?;
            }
        }

        match opened.pixels {
            Pixels::Cached(cached) => {
                let (views, _) = self.after_prefix(upright, renders)?;
                let memory = Render::memory_on_pixels(&views);
                planned.task(Task::Render { views, pixels: cached.values, first }, memory);
            }
            Pixels::File(media, Some(vacancy))
                if vacancy.takes(self.chain.prefix(upright)?.output_bytes(), &media.origin) =>
            {
                let (views, mut prefix) = self.after_prefix(upright, renders)?;
                let keep =
                    Keep { vacancy, upright, size: prefix.size(), len: prefix.output_bytes() };
                prefix.orient(media.geometry().1);
                let (render, picture) = (
                    Render(vec![Segment { plan: prefix, then: None }]),
                    Picture { frame: 0, render: 0, field: 0, offset: 0 },
                );
                let job = Job::new(reader, media, vec![render], vec![picture]);
                let memory = job
                    .memory()
                    .max(Render::memory_on_pixels(&views))
                    .plus(Memory { scratch: keep.scratch_len(), heap: 0 });
                planned.task(Task::DecodeAndKeep { job, keep, views, first }, memory);
            }
            Pixels::File(media, _) => {
                renders.iter_mut().for_each(|render| render.orient(media.geometry().1));
                planned.decode(self.job(reader, media, renders, pictures));
            }
            Pixels::Folder(first_frame, folder, names) => {
                renders.iter_mut().for_each(|render| render.orient(first_frame.geometry().1));
                pictures.sort_by_key(|picture| picture.frame);
                for pictures in pictures.chunk_by(|a, b| a.frame == b.frame) {
                    let name = &names[pictures[0].frame as usize];
                    let media = self.probe_frame(reader, &folder, name, sample)?;
                    let own = pictures
                        .iter()
                        .map(|picture| renders[picture.render].clone().for_size(media.geometry().0))
                        .collect();
                    let pictures = pictures
                        .iter()
                        .enumerate()
                        .map(|(render, &picture)| Picture { render, ..picture })
                        .collect();
                    planned.decode(self.job(reader, media, own, pictures).named(name));
                }
            }
        }
        Ok(())
    }

    fn job(
        &self,
        reader: &Reader,
        mut media: Media,
        mut renders: Vec<Render>,
        pictures: Vec<Picture>,
    ) -> Job {
        if self.reduced_decode
            && let Contents::Image(header) = &mut media.contents
        {
            let mut plans: Vec<_> = renders.iter_mut().map(Render::first_mut).collect();
            forkless_vision::reduce(header, &mut plans);
        }
        Job::new(reader, media, renders, pictures)
    }

    /// What is left of `views` after the transforms that are not random, and the plan of those.
    fn after_prefix(
        &self,
        upright: Size,
        mut views: Vec<Render>,
    ) -> Result<(Vec<Render>, Plan), BoxError> {
        let prefix = self.chain.prefix(upright)?;
        views.iter_mut().for_each(|view| view.skip(prefix.ops.len(), prefix.size()));
        Ok((views, prefix))
    }

    /// `own` has one render for all of the frames, or one for each.
    fn place_clip(
        &self,
        frames: &[u32],
        mut own: Vec<Render>,
        planned: &mut Planned,
        (renders, pictures): (&mut Vec<Render>, &mut Vec<Picture>),
    ) -> Result<(), BoxError> {
        let (plan, is_planar) = (own[0].last(), self.chain.layout() == Layout::Cthw);
        if let Some(other) = own.iter().find(|other| other.last().size() != plan.size()) {
            let (first, other) = (plan.size(), other.last().size());
            return Err(format!(
                "its frames come out as {first} and {other}; resize or crop after EachFrame"
            )
            .into());
        }
        let step = if is_planar {
            plan.size().area() * self.chain.dtype().size()
        } else {
            plan.output_bytes()
        };
        let mut shape = plan.shape().to_vec();
        shape.insert(usize::from(is_planar), frames.len());
        let field = planned.field(self.chain.dtype(), &shape, |needs| needs);
        pictures.extend(frames.iter().enumerate().map(|(at, &frame)| Picture {
            frame,
            render: renders.len() + at.min(own.len() - 1),
            field,
            offset: at.saturating_mul(step),
        }));
        own.iter_mut()
            .filter(|_| is_planar)
            .for_each(|render| render.output_mut().plane_step = frames.len());
        renders.append(&mut own);
        Ok(())
    }
}

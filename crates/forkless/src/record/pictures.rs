//! Plans images and clips, from their paths to their places in a sample.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use forkless_core::{BoxError, Sample};
use forkless_data::list_frames;
use forkless_video::{Frames, Timeline};
use forkless_vision::{Chain, Layout, Memory, Size, Source};

use super::{
    draws::Draws,
    planned::{Planned, Task},
};
use crate::job::{
    Job, Picture, Reader, Render,
    media::{Media, Origin, Reading},
};

/// Plans images and clips by one chain of transforms.
#[derive(Clone, Debug)]
pub struct Loader {
    /// The transforms.
    pub chain: Chain,
    pub(crate) exif: bool,
    pub(crate) max_pixels: Option<u64>,
}

/// An image, a video or a folder of frames whose header has been read.
pub(super) struct Opened {
    /// For a folder, its first frame.
    media: Media,
    folder: Option<(PathBuf, Vec<OsString>)>,
    /// The frames of each clip. An image has none.
    pub clips: Vec<Vec<u32>>,
}

impl Opened {
    pub fn upright_size(&self) -> Size {
        let (size, orientation) = self.media.geometry();
        size.oriented(orientation)
    }
}

impl Loader {
    /// Plans each view of the image at `path`.
    pub fn plan_file(
        &self,
        reader: &Reader,
        path: &Path,
        sample: &mut Sample<'_>,
    ) -> Result<Planned, BoxError> {
        self.plan_image(reader, Origin::Path(path.into()), sample)
    }

    /// Plans each view of an image file that is in memory.
    pub fn plan_encoded(
        &self,
        reader: &Reader,
        bytes: Arc<[u8]>,
        sample: &mut Sample<'_>,
    ) -> Result<Planned, BoxError> {
        self.plan_image(reader, Origin::Bytes(bytes), sample)
    }

    /// Plans each view of interleaved 8-bit pixels, which have the chain's channels and are the
    /// frame at `position` in their clip.
    pub fn plan_pixels(
        &self,
        size: Size,
        pixels: Arc<[u8]>,
        position: usize,
        sample: &mut Sample<'_>,
    ) -> Result<Planned, BoxError> {
        let views: Vec<Render> =
            self.chain.draw(size, position, sample.rng())?.into_iter().map(Render).collect();
        let (mut planned, mut memory) = (Planned::new(Arc::default()), Memory::default());
        for view in &views {
            planned.field(self.chain.dtype(), &view.last().shape(), |needs| needs);
            memory = memory.max(view.memory(Source::Pixels(&[])));
        }
        planned.task(Task::Render(views, pixels), memory);
        Ok(planned)
    }

    fn plan_image(
        &self,
        reader: &Reader,
        origin: Origin,
        sample: &mut Sample<'_>,
    ) -> Result<Planned, BoxError> {
        let opened = Opened {
            media: self.probe_image(reader, origin, sample)?,
            folder: None,
            clips: Vec::new(),
        };
        let draws = Draws::new(&self.chain, opened.upright_size(), [1, 1], sample.rng())?;
        let mut planned = Planned::new(Arc::default());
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
        let media = self.probe_image(reader, Origin::Path(folder.join(name).into()), sample);
        // A long clip would otherwise use up the process's descriptors.
        media
            .map(|media| Media { file: None, ..media })
            .map_err(|cause| format!("in {name:?}, {cause}").into())
    }

    /// Reads the header, and with `frames` chooses the clips.
    pub(super) fn open(
        &self,
        reader: &Reader,
        path: PathBuf,
        frames: Option<&Frames>,
        sample: &mut Sample<'_>,
    ) -> Result<Opened, BoxError> {
        let Some(frames) = frames else {
            let media = self.probe_image(reader, Origin::Path(path.into()), sample)?;
            return Ok(Opened { media, folder: None, clips: Vec::new() });
        };
        if !path.is_dir() {
            let max_pixels = self.max_pixels.unwrap_or(forkless_video::MAX_PIXELS);
            let (media, index) = reader.probe_video(&path, max_pixels, sample)?;
            return Ok(Opened {
                media,
                folder: None,
                clips: frames.choose_clips(index.timeline(), sample.rng())?,
            });
        }
        let names = list_frames(&path, &mut |bytes| sample.reserve(bytes))?;
        let clips = frames.choose_clips(
            Timeline { count: names.len() as u64, fps: None, times: None },
            sample.rng(),
        )?;
        Ok(Opened {
            media: self.probe_frame(reader, &path, &names[0], sample)?,
            folder: Some((path, names)),
            clips,
        })
    }

    /// Adds a field for each clip and view, and the tasks that fill them. An image takes the draw
    /// at `position`.
    pub(super) fn place(
        &self,
        reader: &Reader,
        Opened { media, folder, clips }: Opened,
        (draws, position): (&Draws, usize),
        planned: &mut Planned,
        sample: &mut Sample<'_>,
    ) -> Result<(), BoxError> {
        let (mut renders, mut pictures, orientation) = (Vec::new(), Vec::new(), media.geometry().1);
        if clips.is_empty() {
            for view in draws.views(0, position) {
                let field = planned.field(self.chain.dtype(), &view.last().shape(), |needs| needs);
                pictures.push(Picture { frame: 0, render: renders.len(), field, offset: 0 });
                renders.push(view.clone());
            }
        }
        for (clip, frames) in clips.iter().enumerate() {
            for view in 0..draws.views(clip, 0).len() {
                let own = (0..draws.positions(frames.len()))
                    .map(|position| draws.views(clip, position)[view].clone());
                self.place_clip(frames, own.collect(), planned, (&mut renders, &mut pictures))?;
            }
        }
        renders.iter_mut().for_each(|render| render.orient(orientation));

        let mut add = |job: Job| {
            let memory = job.memory();
            planned.task(Task::Decode(job), memory);
        };
        let Some((folder, names)) = folder else {
            add(Job::new(reader, media, renders, pictures));
            return Ok(());
        };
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
            add(Job::new(reader, media, own, pictures).named(name));
        }
        Ok(())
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

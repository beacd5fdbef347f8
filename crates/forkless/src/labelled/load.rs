//! Plans one image or clip, from its path to its place in a batch.

use std::{path::Path, sync::Arc};

use forkless_core::{BoxError, DType, Needs, Sample};
use forkless_data::list_frames;
use forkless_video::{Frames, Timeline};
use forkless_vision::{Chain, Layout, Memory, Size, Source};

use crate::job::{
    Job, Picture, Reader, Render,
    media::{Media, Origin, Reading},
};

/// Plans images or clips by one chain of transforms.
#[derive(Clone, Debug)]
pub struct Loader {
    pub(crate) chain: Chain,
    pub(crate) exif: bool,
    pub(crate) max_pixels: Option<u64>,
    /// Present for clips.
    pub frames: Option<Frames>,
}

/// An image or a clip whose every random choice has been made.
#[derive(Debug)]
pub struct Planned {
    work: Work,
    /// The type of the result.
    pub dtype: DType,
    /// Its shape.
    pub shape: Vec<usize>,
    /// A clip's frames.
    pub frames: Vec<u32>,
}

#[derive(Debug)]
enum Work {
    Files(Vec<Job>),
    Pixels(Render, Arc<[u8]>),
}

impl Loader {
    /// Plans the image, the video or the folder of frames at `path`.
    pub fn plan(
        &self,
        reader: &Reader,
        path: &Path,
        sample: &mut Sample<'_>,
    ) -> Result<Planned, BoxError> {
        match &self.frames {
            None => self.plan_image(reader, Origin::Path(path.into()), sample),
            Some(frames) if path.is_dir() => self.plan_folder(reader, path, frames, sample),
            Some(frames) => self.plan_video(reader, path, frames, sample),
        }
    }

    /// Plans an image file that is in memory.
    pub fn plan_encoded(
        &self,
        reader: &Reader,
        bytes: Arc<[u8]>,
        sample: &mut Sample<'_>,
    ) -> Result<Planned, BoxError> {
        self.plan_image(reader, Origin::Bytes(bytes), sample)
    }

    /// Plans interleaved 8-bit pixels, which have the chain's channels.
    pub fn plan_pixels(
        &self,
        size: Size,
        pixels: Arc<[u8]>,
        sample: &mut Sample<'_>,
    ) -> Result<Planned, BoxError> {
        let render = self.draw((size, 1), sample)?;
        let (dtype, shape) = (render.last().output.dtype, render.last().shape().into());
        Ok(Planned { work: Work::Pixels(render, pixels), dtype, shape, frames: Vec::new() })
    }

    fn draw(
        &self,
        (size, orientation): (Size, u8),
        sample: &mut Sample<'_>,
    ) -> Result<Render, BoxError> {
        Ok(Render(self.chain.draw(size, orientation, sample.rng())?))
    }

    fn probe_image(
        &self,
        reader: &Reader,
        origin: Origin,
        sample: &mut Sample<'_>,
    ) -> Result<Media, BoxError> {
        let max_pixels = self.max_pixels.unwrap_or(forkless_vision::MAX_PIXELS);
        reader.probe(origin, Reading::Image { exif: self.exif, max_pixels }, sample)
    }

    fn plan_image(
        &self,
        reader: &Reader,
        origin: Origin,
        sample: &mut Sample<'_>,
    ) -> Result<Planned, BoxError> {
        let media = self.probe_image(reader, origin, sample)?;
        let render = self.draw(media.geometry(), sample)?;
        let (dtype, shape) = (render.last().output.dtype, render.last().shape().into());
        let picture = Picture { frame: 0, render: 0, field: 0, offset: 0 };
        let job = Job::new(reader, media, vec![render], vec![picture]);
        Ok(Planned { work: Work::Files(vec![job]), dtype, shape, frames: Vec::new() })
    }

    fn plan_video(
        &self,
        reader: &Reader,
        path: &Path,
        frames: &Frames,
        sample: &mut Sample<'_>,
    ) -> Result<Planned, BoxError> {
        let max_pixels = self.max_pixels.unwrap_or(forkless_video::MAX_PIXELS);
        let (media, index) = reader.probe_video(path, max_pixels, sample)?;
        let frames = frames.choose(index.timeline(), sample.rng())?;
        let clip = Clip::new(self.draw(media.geometry(), sample)?, frames);
        let job = Job::new(reader, media, vec![clip.render.clone()], clip.pictures().collect());
        Ok(clip.done_by(vec![job]))
    }

    fn plan_folder(
        &self,
        reader: &Reader,
        folder: &Path,
        frames: &Frames,
        sample: &mut Sample<'_>,
    ) -> Result<Planned, BoxError> {
        let names = list_frames(folder, &mut |bytes| sample.reserve(bytes))?;
        let timeline = Timeline { count: names.len() as u64, fps: None, times: None };
        let frames = frames.choose(timeline, sample.rng())?;
        let probe = |frame: u32, sample: &mut Sample<'_>| {
            let name = &names[frame as usize];
            let media = self.probe_image(reader, Origin::Path(folder.join(name).into()), sample);
            // A long clip would otherwise use up the process's descriptors.
            media
                .map(|media| Media { file: None, ..media })
                .map_err(|cause| format!("in {name:?}, {cause}"))
        };
        let clip = Clip::new(self.draw(probe(0, sample)?.geometry(), sample)?, frames);
        let mut pictures: Vec<Picture> = clip.pictures().collect();
        pictures.sort_by_key(|picture| picture.frame);
        let jobs = pictures.chunk_by(|a, b| a.frame == b.frame).map(|pictures| {
            let media = probe(pictures[0].frame, sample)?;
            let render = clip.render.clone().for_size(media.geometry().0);
            Ok(Job::new(reader, media, vec![render], pictures.to_vec())
                .named(&names[pictures[0].frame as usize]))
        });
        let jobs = jobs.collect::<Result<_, BoxError>>()?;
        Ok(clip.done_by(jobs))
    }
}

/// Frames that share one draw of the transforms.
struct Clip {
    render: Render,
    frames: Vec<u32>,
}

impl Clip {
    fn new(mut render: Render, frames: Vec<u32>) -> Self {
        let output = render.output_mut();
        if output.layout == Layout::Cthw {
            output.plane_step = frames.len();
        }
        Self { render, frames }
    }

    fn pictures(&self) -> impl Iterator<Item = Picture> {
        let plan = self.render.last();
        let step = match plan.output.layout {
            Layout::Cthw => plan.size().area() * plan.output.dtype.size(),
            _ => plan.output_bytes(),
        };
        let picture = move |(at, &frame): (usize, _)| Picture {
            frame,
            render: 0,
            field: 0,
            offset: at.saturating_mul(step),
        };
        self.frames.iter().enumerate().map(picture)
    }

    fn done_by(self, jobs: Vec<Job>) -> Planned {
        let (plan, frames) = (self.render.last(), self.frames);
        let mut shape = plan.shape().to_vec();
        shape.insert(usize::from(plan.output.layout == Layout::Cthw), frames.len());
        Planned { work: Work::Files(jobs), dtype: plan.output.dtype, shape, frames }
    }
}

impl Planned {
    /// Its working memory, with no fields yet.
    pub fn needs(&self) -> Needs {
        let Memory { scratch, heap } = match &self.work {
            Work::Files(jobs) => jobs.iter().map(Job::memory).fold(Memory::default(), Memory::max),
            Work::Pixels(render, _) => render.memory(Source::Pixels(&[])),
        };
        Needs::new().scratch(scratch).heap(heap)
    }

    /// Writes the result to `output`, which is aligned for its elements.
    pub fn execute(
        &self,
        sample: &mut Sample<'_>,
        scratch: &mut [u8],
        output: &mut [u8],
    ) -> Result<(), BoxError> {
        match &self.work {
            Work::Files(jobs) => {
                jobs.iter().try_for_each(|job| job.run(sample, scratch, &mut [output]))
            }
            Work::Pixels(render, pixels) => {
                render.run(Source::Pixels(pixels), scratch, output).map(drop)
            }
        }
    }
}

//! Plans and fills images and clips, for the kinds of field that have them and for `single`.

use std::{
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use forkless_core::{BoxError, Sample, Stage, dataset_api::Bytes};
use forkless_data::{Blob, Place, list_frames};
use forkless_video::{Frames, Timeline, VideoIndex};
use forkless_vision::{Channels, Intact, Layout, Memory, Plan, Segment, Size, Source};

use super::{Planner, draws::Draws, windows::FromStream};
use crate::{
    job::{Job, Picture, Reader, Render, in_frame},
    media::{Media, MediaHeader},
    pillow::Conversion,
    record::{
        caching::{CachedPixels, NewCacheEntry, PixelVariant},
        files::{File, WindowPlace},
        filling::{Planned, Task},
    },
    storage::{CacheSlot, Lookup, OpenFile},
};

/// An image, a video or a folder of frames whose header has been read.
pub(in crate::record) struct OpenPictures {
    pixels: Pixels,
    /// The frames of each clip. An image has none.
    pub clips: Vec<Vec<u32>>,
    /// The frame that it is, if it is one frame of a video and no clip.
    frame: u32,
    window: Option<WindowPlace>,
}

/// Where the pixels will come from.
enum Pixels {
    /// With the place where the cache would keep them.
    File(Media, Option<CacheSlot>),
    Folder {
        first_frame: Media,
        path: PathBuf,
        names: Vec<OsString>,
    },
    /// An image for each frame.
    Images(Vec<Media>),
    Cached(CachedPixels),
}

impl OpenPictures {
    fn image(pixels: Pixels) -> Self {
        Self { pixels, clips: Vec::new(), frame: 0, window: None }
    }

    pub(super) fn of_file(media: Media, clips: Vec<Vec<u32>>) -> Self {
        Self { pixels: Pixels::File(media, None), clips, frame: 0, window: None }
    }

    /// Its index, if it is a video's file.
    pub fn video(&self) -> Option<Arc<VideoIndex>> {
        let Pixels::File(Media { header: MediaHeader::Video(index), .. }, _) = &self.pixels else {
            return None;
        };
        Some(index.clone())
    }

    /// The size of its pictures, after any orientation.
    pub fn size(&self) -> Size {
        match &self.pixels {
            Pixels::File(media, _) | Pixels::Folder { first_frame: media, .. } => {
                media.upright_size()
            }
            Pixels::Images(frames) => frames[0].upright_size(),
            Pixels::Cached(cached) => cached.upright,
        }
    }
}

/// A segment that has no frame of its video.
#[derive(Debug)]
pub(crate) struct OutsideVideo {
    segment: forkless_data::Segment,
    /// When the video's last frame is shown.
    last: f64,
    /// The manifest and the line that give the segment.
    pub listed_at: Option<(PathBuf, u64)>,
}

impl fmt::Display for OutsideVideo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "it has no frame {}", self.segment)?;
        if let Some((manifest, line)) = &self.listed_at {
            write!(f, ", as line {line} of {manifest:?} asks")?;
        }
        write!(
            f,
            ", and its last is at {:.3} s; check that start and end are seconds, or if the files are \
             already cut, give start_column=\"\"",
            self.last
        )
    }
}

impl std::error::Error for OutsideVideo {}

/// The number of a segment's first frame, and its frames. Without a segment, it is all of the video.
pub(crate) fn segment_of(
    index: &VideoIndex,
    segment: Option<forkless_data::Segment>,
) -> Result<(u32, Timeline<'_>), OutsideVideo> {
    let Some(segment) = segment else { return Ok((0, index.timeline())) };
    let frames = index.timeline().between(segment.start, segment.end);
    frames.map_err(|last| OutsideVideo { segment, last, listed_at: None })
}

/// The pictures that are to be made of one file or folder, and the renders that they refer to.
#[derive(Clone, Default)]
struct Wanted {
    renders: Vec<Render>,
    pictures: Vec<Picture>,
}

/// Reading headers.
impl Planner {
    /// Finds an image's pixels in the cache, or else reads its header.
    pub(in crate::record) fn open_image(
        &self,
        reader: &Reader,
        place: &Place,
        pixels: Option<PixelVariant>,
        sample: &mut Sample<'_>,
    ) -> Result<OpenPictures, BoxError> {
        let (file, slot) = match self.cache_variant_for(sample, &reader.storage, pixels) {
            None => (reader.open_cached(place, sample)?, None),
            Some(variant) => match reader.storage.look_up(place, variant, sample)? {
                Lookup::Miss(slot) => (reader.open(place, sample)?, slot),
                Lookup::Hit(entry, _) => {
                    return Ok(OpenPictures::image(Pixels::Cached(CachedPixels::new(entry))));
                }
            },
        };
        let media = self.probe_image(reader, file, sample)?;
        Ok(OpenPictures::image(Pixels::File(media, slot)))
    }

    /// Reads a video's index, or lists a folder of frames, and chooses the clips.
    pub(in crate::record) fn open_video(
        &self,
        reader: &Reader,
        &File { ref place, segment, window, .. }: &File,
        frames: &Frames,
        sample: &mut Sample<'_>,
    ) -> Result<OpenPictures, BoxError> {
        let path = place.path();
        if place.member.is_some() || !path.is_dir() {
            let (media, index) = reader.probe_video(place, self.max_video_pixels(), sample)?;
            let (mut first, mut timeline) = segment_of(&index, segment)?;
            if let Some(WindowPlace { start, span, .. }) = window {
                if u64::from(start + span) > index.timeline().count {
                    return Err(
                        "it has fewer frames than when the dataset was opened; open that again"
                            .into(),
                    );
                }
                (first, timeline) =
                    (start, Timeline { count: span.into(), times: None, ..timeline });
            }
            let mut clips = frames.choose_clips(timeline, sample.rng())?;
            clips.iter_mut().flatten().for_each(|frame| *frame += first);
            return Ok(OpenPictures { window, ..OpenPictures::of_file(media, clips) });
        }
        if segment.is_some() || window.is_some() {
            return Err("a folder of frames has no times, so it has no segments or windows".into());
        }
        let names = list_frames(path, &mut |bytes| sample.reserve(bytes))?;
        let timeline = Timeline { count: names.len() as u64, fps: None, times: None };
        let clips = frames.choose_clips(timeline, sample.rng())?;
        let first_frame = self.probe_frame(reader, path, &names[0], sample)?;
        Ok(OpenPictures {
            pixels: Pixels::Folder { first_frame, path: path.into(), names },
            clips,
            frame: 0,
            window: None,
        })
    }

    /// Reads a video's index, and finds the frames that are shown at `seconds`. Only several make a clip.
    pub(in crate::record) fn open_frames_at(
        &self,
        reader: &Reader,
        place: &Place,
        seconds: &[f64],
        tolerance: f64,
        sample: &mut Sample<'_>,
    ) -> Result<OpenPictures, BoxError> {
        let max_pixels = self.max_video_pixels();
        let (media, frames) =
            reader.probe_frames_at(place, seconds, tolerance, max_pixels, sample)?;
        Ok(match frames[..] {
            [frame] => OpenPictures { frame, ..OpenPictures::of_file(media, Vec::new()) },
            ref clip => OpenPictures::of_file(media, vec![clip.into()]),
        })
    }

    /// Reads the headers of the images that make one clip.
    pub(in crate::record) fn open_images(
        &self,
        reader: &Reader,
        places: &[Place],
        sample: &mut Sample<'_>,
    ) -> Result<OpenPictures, BoxError> {
        let frames = places.iter().map(|place| self.probe_one_of_many(reader, place, sample));
        let pixels = Pixels::Images(frames.collect::<Result<_, _>>()?);
        Ok(OpenPictures {
            clips: vec![(0..places.len() as u32).collect()],
            ..OpenPictures::image(pixels)
        })
    }

    pub(super) fn probe_image(
        &self,
        reader: &Reader,
        mut file: OpenFile,
        sample: &mut Sample<'_>,
    ) -> Result<Media, BoxError> {
        if self.only_stored_channels {
            file = with_stored_channels(file, self.chain.channels(), sample)?;
        }
        let conversion = Conversion {
            exif: self.exif,
            channels: self.chain.channels(),
            max_pixels: self.max_image_pixels(),
        };
        reader.probe_image(file, &conversion, sample)
    }

    fn probe_frame(
        &self,
        reader: &Reader,
        folder: &Path,
        name: &OsString,
        sample: &mut Sample<'_>,
    ) -> Result<Media, BoxError> {
        let media = self.probe_one_of_many(reader, &Place::new(folder.join(name)), sample);
        media.map_err(|cause| in_frame(name, cause))
    }

    fn probe_one_of_many(
        &self,
        reader: &Reader,
        place: &Place,
        sample: &mut Sample<'_>,
    ) -> Result<Media, BoxError> {
        let mut media = self.probe_image(reader, reader.open_cached(place, sample)?, sample)?;
        // A long clip would otherwise use up the process's descriptors.
        media.file.close();
        Ok(media)
    }
}

/// Adding fields and tasks.
impl Planner {
    /// Adds a field for each clip and view, and the tasks that fill them. An image takes the draw
    /// at `position`.
    pub(in crate::record) fn plan_pictures(
        &self,
        reader: &Reader,
        opened: OpenPictures,
        draws: &Draws,
        position: usize,
        planned: &mut Planned,
        sample: &mut Sample<'_>,
    ) -> Result<(), BoxError> {
        let upright = opened.size();
        let first_field = planned.next_field();
        let mut wanted = self.add_fields(&opened.clips, draws, position, planned)?;
        wanted.pictures.iter_mut().for_each(|picture| picture.frame += opened.frame);
        match opened.pixels {
            Pixels::Cached(cached) => {
                let mut views = wanted.renders;
                self.remove_prefix(upright, &mut views)?;
                let memory = Render::memory_on_pixels(&views);
                planned.add_task(
                    TransformPixels { pixels: cached.values, views, first_field },
                    memory,
                );
            }
            Pixels::File(media, Some(slot))
                if slot.takes(self.chain.prefix(upright)?.output_bytes(), &media.file) =>
            {
                let mut views = wanted.renders;
                let prefix = self.remove_prefix(upright, &mut views)?;
                let entry = NewCacheEntry {
                    slot,
                    upright,
                    size: prefix.size(),
                    len: prefix.output_bytes(),
                };
                let prefix = Plan { clips_deep_grey: self.clips_deep_grey, ..prefix };
                let job = prefix_job(reader, media, prefix);
                let for_entry = Memory { scratch: entry.scratch_len(), heap: 0 };
                let memory = job.memory().max(Render::memory_on_pixels(&views)).plus(for_entry);
                planned.add_task(DecodeAndCache { job, entry, views, first_field }, memory);
            }
            Pixels::File(media, _) => {
                let batch = sample.batch();
                let shares_frames = batch.is_in_order && batch.bucket.is_none();
                match (opened.window, &opened.clips[..]) {
                    (Some(place), [frames]) if shares_frames => {
                        self.plan_window(reader, media, (place, frames.clone()), wanted, planned)?;
                    }
                    _ => {
                        wanted.orient(media.orientation());
                        add_job(self.job(reader, media, wanted), planned);
                    }
                }
            }
            Pixels::Folder { first_frame, path, names } => {
                wanted.orient(first_frame.orientation());
                for (frame, of_frame) in wanted.by_frame() {
                    let media = self.probe_frame(reader, &path, &names[frame], sample)?;
                    let of_frame = of_frame.for_size(media.stored_size());
                    add_job(self.job(reader, media, of_frame).named(&names[frame]), planned);
                }
            }
            Pixels::Images(frames) => {
                wanted.orient(frames[0].orientation());
                for ((_, of_frame), media) in wanted.by_frame().into_iter().zip(frames) {
                    let of_frame = of_frame.for_size(media.stored_size());
                    add_job(self.job(reader, media, of_frame), planned);
                }
            }
        }
        Ok(())
    }

    fn plan_window(
        &self,
        reader: &Reader,
        media: Media,
        (place, frames): (WindowPlace, Vec<u32>),
        mut wanted: Wanted,
        planned: &mut Planned,
    ) -> Result<(), BoxError> {
        let Wanted { mut renders, pictures } = wanted.clone();
        let mut prefix = self.remove_prefix(media.upright_size(), &mut renders)?;
        prefix.orient(media.orientation());
        wanted.orient(media.orientation());
        let alone = self.job(reader, media.clone(), wanted);
        let memory = alone.memory().max(Render::memory_on_pixels(&renders));
        let (reader, prefix_id) = (reader.clone(), self.prefix_id);
        let task = FromStream {
            alone,
            reader,
            media,
            place,
            frames,
            prefix,
            prefix_id,
            renders,
            pictures,
        };
        planned.add_task(task, memory);
        Ok(())
    }

    /// Adds a field for each view of decoded pixels. `own` is the memory that they take themselves.
    pub(in crate::record) fn plan_views_of_pixels(
        &self,
        pixels: Bytes,
        own: Memory,
        views: Vec<Render>,
        planned: &mut Planned,
    ) {
        let first_field = planned.next_field();
        for view in &views {
            planned.add_field(self.chain.dtype(), &view.last().shape());
        }
        let memory = Render::memory_on_pixels(&views).plus(own);
        let pixels = Blob::of_bytes(pixels);
        planned.add_task(TransformPixels { pixels, views, first_field }, memory);
    }

    /// Adds a field for each view of an image, or for each view of each clip.
    fn add_fields(
        &self,
        clips: &[Vec<u32>],
        draws: &Draws,
        position: usize,
        planned: &mut Planned,
    ) -> Result<Wanted, BoxError> {
        let mut wanted = Wanted::default();
        if clips.is_empty() {
            for view in draws.views(0, position) {
                let field = planned.add_field(self.chain.dtype(), &view.last().shape());
                wanted.pictures.push(Picture {
                    frame: 0,
                    render: wanted.renders.len(),
                    field,
                    offset: 0,
                });
                wanted.renders.push(view.clone());
            }
        }
        for (clip, frames) in clips.iter().enumerate() {
            for view in 0..draws.views(clip, 0).len() {
                let positions = 0..draws.positions(frames.len());
                let renders = positions.map(|position| draws.views(clip, position)[view].clone());
                self.add_clip_field(frames, renders.collect(), planned, &mut wanted)?;
            }
        }
        Ok(wanted)
    }

    /// `renders` has one render for all of the frames, or one for each.
    fn add_clip_field(
        &self,
        frames: &[u32],
        mut renders: Vec<Render>,
        planned: &mut Planned,
        wanted: &mut Wanted,
    ) -> Result<(), BoxError> {
        let plan = renders[0].last();
        let first = plan.size();
        if let Some(other) =
            renders.iter().map(|render| render.last().size()).find(|size| *size != first)
        {
            let problem = format!(
                "its frames come out as {first} and {other}; resize or crop after EachFrame"
            );
            return Err(problem.into());
        }
        // In CTHW a frame is not contiguous: each of its channels lies among those of other frames.
        let is_planar = self.chain.layout() == Layout::Cthw;
        let frame_step =
            if is_planar { first.area() * self.chain.dtype().size() } else { plan.output_bytes() };
        let mut shape = plan.shape().to_vec();
        shape.insert(usize::from(is_planar), frames.len());
        let field = planned.add_field(self.chain.dtype(), &shape);
        for (at, &frame) in frames.iter().enumerate() {
            let render = wanted.renders.len() + at.min(renders.len() - 1);
            wanted.pictures.push(Picture {
                frame,
                render,
                field,
                offset: at.saturating_mul(frame_step),
            });
        }
        if is_planar {
            for render in &mut renders {
                render.output_mut().plane_step = frames.len();
            }
        }
        wanted.renders.append(&mut renders);
        Ok(())
    }

    fn job(&self, reader: &Reader, mut media: Media, mut wanted: Wanted) -> Job {
        if self.reduced_decode
            && let MediaHeader::Image(header) = &mut media.header
        {
            let mut plans: Vec<_> = wanted.renders.iter_mut().map(Render::first_mut).collect();
            forkless_vision::reduce(header, &mut plans);
        }
        for render in &mut wanted.renders {
            render.first_mut().clips_deep_grey = self.clips_deep_grey;
        }
        Job::new(reader, media, wanted.renders, wanted.pictures)
    }

    /// Takes the ops before the first random one out of `views`, and gives the plan of those ops.
    fn remove_prefix(&self, upright: Size, views: &mut [Render]) -> Result<Plan, BoxError> {
        let prefix = self.chain.prefix(upright)?;
        for view in views {
            view.skip(prefix.ops.len(), prefix.size());
        }
        Ok(prefix)
    }
}

impl Wanted {
    /// What is wanted of each frame, for frames that are files, and so jobs, of their own.
    fn by_frame(mut self) -> Vec<(usize, Self)> {
        self.pictures.sort_by_key(|picture| picture.frame);
        let of_frame = |pictures: &[Picture]| {
            let renumbered = |(render, picture): (usize, &Picture)| Picture { render, ..*picture };
            let wanted = Self {
                renders: pictures
                    .iter()
                    .map(|picture| self.renders[picture.render].clone())
                    .collect(),
                pictures: pictures.iter().enumerate().map(renumbered).collect(),
            };
            (pictures[0].frame as usize, wanted)
        };
        self.pictures.chunk_by(|a, b| a.frame == b.frame).map(of_frame).collect()
    }

    fn for_size(self, size: Size) -> Self {
        Self {
            renders: self.renders.into_iter().map(|render| render.for_size(size)).collect(),
            ..self
        }
    }

    fn orient(&mut self, orientation: u8) {
        for render in &mut self.renders {
            render.orient(orientation);
        }
    }
}

/// The file in memory, if Pillow would open it with just these channels.
fn with_stored_channels(
    file: OpenFile,
    channels: Channels,
    sample: &mut Sample<'_>,
) -> Result<OpenFile, BoxError> {
    sample.reserve(file.len)?;
    let mut bytes = vec![0; file.len as usize];
    file.blob()?.read_exact_at(&mut bytes, 0)?;
    let mode = if channels.count() == 1 { "L" } else { "RGB" };
    if Intact::of(&bytes).is_none_or(|intact| intact.mode != mode) {
        return Err(format!("it is no ordinary JPEG or PNG in mode {mode}").into());
    }
    Ok(file.with_contents(Arc::new(bytes)))
}

/// The job that decodes an image and runs only `prefix` on it, which gives the pixels to cache.
fn prefix_job(reader: &Reader, media: Media, mut prefix: Plan) -> Job {
    prefix.orient(media.orientation());
    let render = Render(vec![Segment { plan: prefix, then: None }]);
    let picture = Picture { frame: 0, render: 0, field: 0, offset: 0 };
    Job::new(reader, media, vec![render], vec![picture])
}

fn add_job(job: Job, planned: &mut Planned) {
    let memory = job.memory();
    planned.add_task(job, memory);
}

impl Task for Job {
    fn run(
        &self,
        sample: &mut Sample<'_>,
        scratch: &mut [u8],
        fields: &mut [&mut [u8]],
    ) -> Result<(), BoxError> {
        Job::run(self, sample, scratch, fields)
    }
}

/// Makes the views of pixels that are in memory already.
#[derive(Debug)]
struct TransformPixels {
    pixels: Blob,
    views: Vec<Render>,
    /// The field of the first view. Those of the others follow it.
    first_field: usize,
}

impl Task for TransformPixels {
    fn run(
        &self,
        sample: &mut Sample<'_>,
        scratch: &mut [u8],
        fields: &mut [&mut [u8]],
    ) -> Result<(), BoxError> {
        let pixels = self.pixels.whole(&mut [])?;
        run_views(&self.views, pixels, sample, scratch, &mut fields[self.first_field..])
    }
}

/// Decodes an image into a new entry of the cache, and makes the views of that entry.
#[derive(Debug)]
struct DecodeAndCache {
    job: Job,
    entry: NewCacheEntry,
    views: Vec<Render>,
    first_field: usize,
}

impl Task for DecodeAndCache {
    fn run(
        &self,
        sample: &mut Sample<'_>,
        scratch: &mut [u8],
        fields: &mut [&mut [u8]],
    ) -> Result<(), BoxError> {
        let (pixels, scratch) = self.entry.make(scratch, |pixels, scratch| {
            self.job.run(sample, scratch, &mut [pixels]).map(|()| self.entry.len)
        })?;
        run_views(&self.views, pixels, sample, scratch, &mut fields[self.first_field..])
    }
}

fn run_views(
    views: &[Render],
    pixels: &[u8],
    sample: &mut Sample<'_>,
    scratch: &mut [u8],
    outputs: &mut [&mut [u8]],
) -> Result<(), BoxError> {
    sample.timed(Stage::Transform, || {
        for (view, output) in views.iter().zip(outputs) {
            view.run(Source::Pixels(pixels), scratch, output)?;
        }
        Ok(())
    })
}

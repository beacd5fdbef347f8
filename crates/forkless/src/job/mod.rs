//! The work on one image or video: which pictures are made of it, and where in the sample each one
//! goes. A record's planning makes a `Job` for each file, and its filling runs them.

mod reader;
mod render;
mod saved_index;
mod stream;

use std::{
    ffi::{OsStr, OsString},
    time::{Duration, Instant},
};

use forkless_core::{BoxError, Sample, Stage, dataset_api::Trouble};
use forkless_video::Host;
use forkless_vision::{Memory, Source};
pub use reader::Reader;
use reader::SampleHost;
pub(crate) use render::Render;
pub(crate) use stream::{FrameStream, Window};

use crate::{
    isolate::HelperLost,
    media::{Media, PictureRequest},
};

/// The memory of one render and the copies of its plan. It matters when each frame has its own.
const RENDER_BYTES: u64 = 4 << 10;

/// One picture of a sample.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Picture {
    /// The number of its frame, which is 0 in an image.
    pub frame: u32,
    /// The number of its render in the job.
    pub render: usize,
    /// The field that it goes in, and the byte there at which it starts.
    pub field: usize,
    pub offset: usize,
}

/// Takes a picture's number, its source, and the scratch for its render.
type EachWithScratch<'a> = &'a mut dyn FnMut(usize, Source<'_>, &mut [u8]) -> Result<(), BoxError>;

#[derive(Debug)]
pub(crate) struct Job {
    reader: Reader,
    media: Media,
    /// The same with all of its index, if a helper is to be sent only a part of that.
    whole: Option<Media>,
    wanted: PictureRequest,
    renders: Vec<Render>,
    pictures: Vec<Picture>,
    /// What the reader needs. The renders' scratch follows its own.
    reader_memory: Memory,
    /// Which of the sample's files it is, if there are several.
    name: Option<OsString>,
}

impl Job {
    pub fn new(
        reader: &Reader,
        mut media: Media,
        mut renders: Vec<Render>,
        mut pictures: Vec<Picture>,
    ) -> Self {
        pictures.sort_by_key(|picture| picture.frame);
        // A helper sends 8-bit pixels, which are a quarter of the bytes of floats.
        let plan_of = |render: &mut Render| {
            if reader.isolates(&media) { render.take_first_ops() } else { render.first().clone() }
        };
        let wanted = PictureRequest {
            plans: renders.iter_mut().map(plan_of).collect(),
            pictures: pictures.iter().map(|picture| (picture.frame, picture.render)).collect(),
        };
        let narrowed = if reader.isolates(&media) { media.narrowed(&wanted) } else { None };
        let whole = narrowed.map(|narrowed| std::mem::replace(&mut media, narrowed));
        let reader_memory = reader.memory(&media, &wanted);
        Self {
            reader: reader.clone(),
            media,
            whole,
            wanted,
            renders,
            pictures,
            reader_memory,
            name: None,
        }
    }

    pub fn named(self, name: impl Into<OsString>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    pub fn memory(&self) -> Memory {
        let source = if self.reader.isolates(&self.media) {
            Source::Pixels(&[])
        } else {
            self.media.source(&self.wanted)
        };
        let renders = self.renders.iter().map(|render| render.memory(source));
        let index = self.whole.as_ref().map_or(0, Media::header_bytes);
        let plans =
            Memory { scratch: 0, heap: index + (self.renders.len() as u64 - 1) * RENDER_BYTES };
        renders.fold(Memory::default(), Memory::max).plus(self.reader_memory).plus(plans)
    }

    pub fn run(
        &self,
        sample: &mut Sample<'_>,
        scratch: &mut [u8],
        fields: &mut [&mut [u8]],
    ) -> Result<(), BoxError> {
        let start = Instant::now();
        let mut transforming = Duration::ZERO;
        let mut each = |at: usize, source: Source<'_>, scratch: &mut [u8]| {
            let Picture { render, field, offset, .. } = self.pictures[at];
            let start = Instant::now();
            let decoding =
                self.renders[render].run(source, scratch, &mut fields[field][offset..])?;
            transforming += start.elapsed() - decoding;
            Ok(())
        };
        let reading = self.decode(&mut SampleHost::new(sample), scratch, &mut each);
        let reading = reading.map_err(|cause| match &self.name {
            Some(name) => in_frame(name, cause),
            None => cause,
        })?;
        sample.add_time(Stage::Read, reading);
        sample.add_time(Stage::Decode, start.elapsed().saturating_sub(reading + transforming));
        sample.add_time(Stage::Transform, transforming);
        Ok(())
    }

    /// Returns how long reading took, if that is known.
    fn decode(
        &self,
        host: &mut dyn Host,
        scratch: &mut [u8],
        each: EachWithScratch<'_>,
    ) -> Result<Duration, BoxError> {
        let (for_reading, scratch) = scratch.split_at_mut(self.reader_memory.scratch);
        let mut each = |at, source: Source<'_>| each(at, source, scratch);
        let result = self.reader.decode(&self.media, &self.wanted, for_reading, host, &mut each);
        match (result, &self.whole) {
            // A frame may depend on packets that are further back than the part reaches.
            (Err(cause), Some(whole))
                if !cause.is::<HelperLost>()
                    && host.proceed()
                    && host.reserve(4 * whole.header_bytes()) =>
            {
                self.reader.decode(whole, &self.wanted, for_reading, host, &mut each)
            }
            (result, _) => result,
        }
    }
}

/// Says which file of a folder of frames has failed, unless the file is not to blame.
pub(crate) fn in_frame(name: &OsStr, cause: BoxError) -> BoxError {
    if Trouble::of(&*cause).is_some() { cause } else { format!("in {name:?}, {cause}").into() }
}

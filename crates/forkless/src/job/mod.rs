//! The work on one file: which pictures are made of it, and where in the sample each one goes.

mod reader;
mod render;

use std::{
    ffi::OsString,
    time::{Duration, Instant},
};

use forkless_core::{BoxError, Sample, Stage};
use forkless_vision::{Memory, Source};
pub use reader::Reader;
pub(crate) use render::Render;

use crate::media::{Media, Order};

/// What the copies of a plan take. It adds up when each frame of a clip has its own.
const RENDER_BYTES: u64 = 4 << 10;

/// One picture of a sample.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Picture {
    /// 0 in an image.
    pub frame: u32,
    /// The number of its render in the job.
    pub render: usize,
    /// The field that it goes in, and the byte there at which it starts.
    pub field: usize,
    pub offset: usize,
}

#[derive(Debug)]
pub(crate) struct Job {
    reader: Reader,
    media: Media,
    order: Order,
    renders: Vec<Render>,
    pictures: Vec<Picture>,
    /// What the reader needs. The renders' scratch follows its own.
    reading: Memory,
    /// Which of the sample's files it is, if there are several.
    name: Option<OsString>,
}

impl Job {
    pub fn new(
        reader: &Reader,
        media: Media,
        mut renders: Vec<Render>,
        mut pictures: Vec<Picture>,
    ) -> Self {
        pictures.sort_by_key(|picture| picture.frame);
        // A helper sends 8-bit pixels, which are a quarter of the bytes of floats.
        let plan_of = |render: &mut Render| match reader.is_isolated() {
            true => render.take_first_ops(),
            false => render.first().clone(),
        };
        let order = Order {
            plans: renders.iter_mut().map(plan_of).collect(),
            pictures: pictures.iter().map(|picture| (picture.frame, picture.render)).collect(),
        };
        let reading = reader.memory(&media, &order);
        Self { reader: reader.clone(), media, order, renders, pictures, reading, name: None }
    }

    pub fn named(self, name: impl Into<OsString>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    pub fn memory(&self) -> Memory {
        let source = if self.reader.is_isolated() {
            Source::Pixels(&[])
        } else {
            self.media.source(&self.order)
        };
        let renders = self.renders.iter().map(|render| render.memory(source));
        let plans = Memory { scratch: 0, heap: (self.renders.len() as u64 - 1) * RENDER_BYTES };
        renders.fold(Memory::default(), Memory::max).plus(self.reading).plus(plans)
    }

    pub fn run(
        &self,
        sample: &mut Sample<'_>,
        scratch: &mut [u8],
        fields: &mut [&mut [u8]],
    ) -> Result<(), BoxError> {
        let (for_reading, scratch) = scratch.split_at_mut(self.reading.scratch);
        let (start, mut transforming) = (Instant::now(), Duration::ZERO);
        let mut each = |at: usize, source: Source<'_>| {
            let (Picture { render, field, offset, .. }, start) =
                (self.pictures[at], Instant::now());
            let decoding =
                self.renders[render].run(source, scratch, &mut fields[field][offset..])?;
            transforming += start.elapsed() - decoding;
            Ok(())
        };
        let reading = self
            .reader
            .decode(&self.media, &self.order, for_reading, sample, &mut each)
            .map_err(|cause| match &self.name {
                Some(name) => format!("in {name:?}, {cause}").into(),
                None => cause,
            })?;
        sample.add_time(Stage::Read, reading);
        sample.add_time(Stage::Decode, start.elapsed().saturating_sub(reading + transforming));
        sample.add_time(Stage::Transform, transforming);
        Ok(())
    }
}

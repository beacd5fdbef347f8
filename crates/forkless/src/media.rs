//! Everything that touches an image's or a video's contents, and so may crash: its header, and its pixels. Both
//! calls take plain data, so they run the same here and in a helper process.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use forkless_core::BoxError;
use forkless_video::{Host, VideoIndex};
use forkless_vision::{
    Header, ImageError, Memory, Plan, Rect, Size, Source, decode_part, part_memory,
};
use serde::{Deserialize, Serialize};

use crate::storage::Origin;

/// What a file is to be read as.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Reading {
    Image { exif: bool, max_pixels: u64 },
    Video { max_pixels: u64 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Contents {
    Image(Header),
    Video(Arc<VideoIndex>),
}

/// A file whose header has been read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Media {
    pub origin: Origin,
    pub contents: Contents,
}

/// Pictures to be made of one file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Order {
    pub plans: Vec<Plan>,
    /// Each one's frame, and the number of its plan. Frames ascend.
    pub pictures: Vec<(u32, usize)>,
}

/// Takes the number of a picture, and what its plan is to be run on.
pub(crate) type Each<'a> = &'a mut dyn FnMut(usize, Source<'_>) -> Result<(), BoxError>;

impl Contents {
    pub fn probe(origin: &Origin, reading: Reading, host: &mut dyn Host) -> Result<Self, BoxError> {
        let blob = origin.blob()?;
        Ok(match reading {
            Reading::Image { exif, max_pixels } => Self::Image(forkless_vision::probe(
                &mut blob.reader(),
                blob.len(),
                exif,
                max_pixels,
            )?),
            Reading::Video { max_pixels } => {
                Self::Video(forkless_video::scan(&blob, max_pixels, host)?.into())
            }
        })
    }
}

impl Media {
    /// The size as stored, and the orientation to apply.
    pub fn geometry(&self) -> (Size, u8) {
        match &self.contents {
            Contents::Image(header) => (header.size, header.orientation),
            Contents::Video(index) => (index.size(), index.orientation()),
        }
    }

    pub fn header_bytes(&self) -> u64 {
        if let Contents::Video(index) = &self.contents { index.bytes() } else { 0 }
    }

    /// The kind of source that `decode` gives, for working out what running a plan on it needs.
    pub fn source(&self, order: &Order) -> Source<'_> {
        match &self.contents {
            Contents::Image(header) if order.pictures.len() == 1 => Source::File(header, &[]),
            _ => Source::Pixels(&[]),
        }
    }

    /// What `decode` needs, apart from running the plans.
    pub fn memory(&self, order: &Order) -> Memory {
        match &self.contents {
            Contents::Image(header) => {
                let shared =
                    (order.pictures.len() > 1).then(|| part_memory(header, &order.window()));
                let Memory { scratch, heap } = shared.unwrap_or_default();
                Memory { scratch: self.file_scratch() + scratch.next_multiple_of(64), heap }
            }
            Contents::Video(index) => {
                let Memory { scratch, heap } = index.memory(&order.window());
                Memory { scratch: scratch.next_multiple_of(64), heap: heap + index.bytes() }
            }
        }
    }

    /// Calls `each` for every picture, and returns how long reading took if that is known.
    pub fn decode(
        &self,
        order: &Order,
        scratch: &mut [u8],
        host: &mut dyn Host,
        each: Each<'_>,
    ) -> Result<Duration, BoxError> {
        let start = Instant::now();
        let file = self.origin.blob()?;
        match &self.contents {
            Contents::Image(header) => {
                let (read, scratch) = scratch.split_at_mut(self.file_scratch());
                let bytes = file.whole(read).map_err(ImageError::from)?;
                let reading = start.elapsed();
                if order.pictures.len() == 1 {
                    return each(0, Source::File(header, bytes)).map(|()| reading);
                }
                let window = order.window();
                decode_part(header, bytes, &window, scratch)?;
                (0..order.pictures.len())
                    .try_for_each(|at| each(at, Source::Part(&window, scratch)))?;
                Ok(reading)
            }
            Contents::Video(index) => {
                let mut frames: Vec<u32> = order.pictures.iter().map(|picture| picture.0).collect();
                frames.dedup();
                let mut visit = |frame: u32, source: Source<'_>| {
                    let first = order.pictures.partition_point(|picture| picture.0 < frame);
                    let count =
                        order.pictures[first..].partition_point(|picture| picture.0 == frame);
                    (first..first + count).try_for_each(|at| each(at, source))
                };
                forkless_video::decode(
                    &file,
                    index,
                    &frames,
                    &order.window(),
                    scratch,
                    host,
                    &mut visit,
                )?;
                Ok(Duration::ZERO)
            }
        }
    }

    fn file_scratch(&self) -> usize {
        self.origin.bytes_in_memory().map_or((self.origin.len as usize).next_multiple_of(64), |_| 0)
    }
}

impl Order {
    fn window(&self) -> Rect {
        self.plans.iter().map(Plan::window).reduce(|a, b| a.union(&b)).expect("an order has a plan")
    }
}

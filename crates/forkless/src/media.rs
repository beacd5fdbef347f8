//! The two calls that touch an image's or a video's contents, and so may crash: reading its header,
//! and decoding its pixels. Both take plain data, so `job` can run them in this process and `isolate`
//! in a helper.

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

use crate::storage::OpenFile;

/// What a file is to be read as.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum ReadAs {
    Image { exif: bool, max_pixels: u64 },
    Video { max_pixels: u64 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum MediaHeader {
    Image(Header),
    Video(Arc<VideoIndex>),
}

/// A file whose header has been read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Media {
    pub file: OpenFile,
    pub header: MediaHeader,
}

/// Pictures to be made of one file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct PictureRequest {
    pub plans: Vec<Plan>,
    /// Each picture's frame, and the number of its plan. The frames are in ascending order.
    pub pictures: Vec<(u32, usize)>,
}

/// Called for each picture, with its number and the source that its plan is to be run on.
pub(crate) type EachPicture<'a> = &'a mut dyn FnMut(usize, Source<'_>) -> Result<(), BoxError>;

impl MediaHeader {
    pub fn probe(file: &OpenFile, read_as: ReadAs, host: &mut dyn Host) -> Result<Self, BoxError> {
        let blob = file.blob()?;
        Ok(match read_as {
            ReadAs::Image { exif, max_pixels } => Self::Image(forkless_vision::probe(
                &mut blob.reader(),
                blob.len(),
                exif,
                max_pixels,
            )?),
            ReadAs::Video { max_pixels } => {
                Self::Video(forkless_video::scan(&blob, max_pixels, host)?.into())
            }
        })
    }
}

impl Media {
    pub fn stored_size(&self) -> Size {
        match &self.header {
            MediaHeader::Image(header) => header.size,
            MediaHeader::Video(index) => index.size(),
        }
    }

    /// The EXIF orientation that turns it upright.
    pub fn orientation(&self) -> u8 {
        match &self.header {
            MediaHeader::Image(header) => header.orientation,
            MediaHeader::Video(index) => index.orientation(),
        }
    }

    pub fn upright_size(&self) -> Size {
        self.stored_size().oriented(self.orientation())
    }

    /// The same file with only the part of a long video's index that `wanted` needs, if there is one.
    pub fn narrowed(&self, wanted: &PictureRequest) -> Option<Self> {
        let MediaHeader::Video(index) = &self.header else { return None };
        let part = index.part(wanted.pictures.first()?.0..=wanted.pictures.last()?.0)?;
        Some(Self { file: self.file.clone(), header: MediaHeader::Video(part.into()) })
    }

    pub fn header_bytes(&self) -> u64 {
        if let MediaHeader::Video(index) = &self.header { index.bytes() } else { 0 }
    }

    /// The kind of source that `decode` gives, for working out what running a plan on it needs.
    pub fn source(&self, wanted: &PictureRequest) -> Source<'_> {
        match &self.header {
            MediaHeader::Image(header) if wanted.pictures.len() == 1 => Source::File(header, &[]),
            MediaHeader::Image(_) | MediaHeader::Video(_) => Source::Pixels(&[]),
        }
    }

    /// What `decode` needs, apart from running the plans.
    pub fn memory(&self, wanted: &PictureRequest) -> Memory {
        match &self.header {
            MediaHeader::Image(header) => {
                let shared =
                    (wanted.pictures.len() > 1).then(|| part_memory(header, &wanted.window()));
                let Memory { scratch, heap } = shared.unwrap_or_default();
                Memory { scratch: self.file.scratch_len() + scratch.next_multiple_of(64), heap }
            }
            MediaHeader::Video(index) => {
                let Memory { scratch, heap } = index.memory(&wanted.window());
                Memory { scratch: scratch.next_multiple_of(64), heap: heap + index.bytes() }
            }
        }
    }

    /// Calls `each` for every picture, and returns how long reading took if that is known.
    pub fn decode(
        &self,
        wanted: &PictureRequest,
        scratch: &mut [u8],
        host: &mut dyn Host,
        each: EachPicture<'_>,
    ) -> Result<Duration, BoxError> {
        let start = Instant::now();
        let blob = self.file.blob()?;
        match &self.header {
            MediaHeader::Image(header) => {
                let (read, scratch) = scratch.split_at_mut(self.file.scratch_len());
                let bytes = blob.whole(read).map_err(ImageError::from)?;
                let read_time = start.elapsed();
                if wanted.pictures.len() == 1 {
                    return each(0, Source::File(header, bytes)).map(|()| read_time);
                }
                let window = wanted.window();
                decode_part(header, bytes, &window, wanted.plans[0].clips_deep_grey, scratch)?;
                (0..wanted.pictures.len())
                    .try_for_each(|at| each(at, Source::Part(&window, scratch)))?;
                Ok(read_time)
            }
            MediaHeader::Video(index) => {
                let mut frames: Vec<u32> =
                    wanted.pictures.iter().map(|picture| picture.0).collect();
                frames.dedup();
                let mut visit = |frame: u32, source: Source<'_>| {
                    let first = wanted.pictures.partition_point(|picture| picture.0 < frame);
                    let count =
                        wanted.pictures[first..].partition_point(|picture| picture.0 == frame);
                    (first..first + count).try_for_each(|at| each(at, source))
                };
                forkless_video::decode(
                    &blob,
                    index,
                    &frames,
                    &wanted.window(),
                    scratch,
                    host,
                    &mut visit,
                )?;
                Ok(Duration::ZERO)
            }
        }
    }
}

impl PictureRequest {
    /// The part of the picture that any of the plans reads.
    fn window(&self) -> Rect {
        self.plans
            .iter()
            .map(Plan::window)
            .reduce(|a, b| a.union(&b))
            .expect("a request has a plan")
    }
}

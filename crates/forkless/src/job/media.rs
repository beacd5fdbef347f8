//! Everything that touches a file's contents, and so may crash: its header, and its pixels. Both
//! calls take plain data, so they run the same here and in a helper process.

use std::{
    ffi::OsString,
    fs::{File, Metadata},
    io::{BufReader, Cursor},
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use forkless_core::BoxError;
use forkless_data::open_regular;
use forkless_video::{Host, VideoIndex};
use forkless_vision::{
    Header, ImageError, Memory, Plan, Rect, Size, Source, decode_part, part_memory,
};
use serde::{Deserialize, Serialize};

/// Most headers fit, and a larger read would only be repeated by the read of the whole file.
const HEADER_READ: usize = 4 << 10;

/// Where a file's bytes are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Origin {
    Path(OsString),
    Bytes(Arc<[u8]>),
}

/// What a file is to be read as.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Reading {
    Image { exif: bool, max_pixels: u64 },
    Video { max_pixels: u64 },
}

/// Tells a file from any other, and from itself after a change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity(pub [u64; 5]);

impl Identity {
    pub fn of(file: &Metadata) -> Self {
        Self([file.dev(), file.ino(), file.len(), file.mtime() as u64, file.mtime_nsec() as u64])
    }

    fn len(self) -> usize {
        self.0[2] as usize
    }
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
    /// All zero for bytes in memory.
    pub identity: Identity,
    pub contents: Contents,
    /// It saves opening the file again, which is slow on a network.
    #[serde(skip)]
    pub file: Option<Arc<File>>,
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

impl Origin {
    pub fn path(&self) -> Option<&Path> {
        if let Self::Path(path) = self { Some(path.as_ref()) } else { None }
    }
}

impl Media {
    pub fn probe(origin: Origin, reading: Reading, host: &mut dyn Host) -> Result<Self, BoxError> {
        let (file, identity) = match origin.path().map(open).transpose()? {
            Some((file, identity)) => (Some(file), identity),
            None => (None, Identity::default()),
        };
        let contents = match (reading, &origin, file.as_deref()) {
            (Reading::Image { exif, max_pixels }, Origin::Bytes(bytes), _) => {
                let len = bytes.len() as u64;
                Contents::Image(forkless_vision::probe(
                    &mut Cursor::new(bytes),
                    len,
                    exif,
                    max_pixels,
                )?)
            }
            (Reading::Image { exif, max_pixels }, _, Some(file)) => {
                let reader = &mut BufReader::with_capacity(HEADER_READ, file);
                Contents::Image(forkless_vision::probe(
                    reader,
                    identity.len() as u64,
                    exif,
                    max_pixels,
                )?)
            }
            (Reading::Video { max_pixels }, _, Some(file)) => {
                Contents::Video(forkless_video::scan(file, max_pixels, host)?.into())
            }
            _ => return Err("a video must be in a file".into()),
        };
        Ok(Self { origin, identity, contents, file })
    }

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
                Memory {
                    scratch: self.identity.len().next_multiple_of(64)
                        + scratch.next_multiple_of(64),
                    heap,
                }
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
        let file = self.open()?;
        match (&self.contents, &self.origin, file) {
            (Contents::Image(header), origin, file) => {
                let (read, scratch) =
                    scratch.split_at_mut(self.identity.len().next_multiple_of(64));
                let read = &mut read[..self.identity.len()];
                file.map_or(Ok(()), |file| file.read_exact_at(read, 0))
                    .map_err(ImageError::from)?;
                let bytes = if let Origin::Bytes(bytes) = origin { &**bytes } else { read };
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
            (Contents::Video(index), _, file) => {
                let mut frames: Vec<u32> = order.pictures.iter().map(|picture| picture.0).collect();
                frames.dedup();
                let mut visit = |frame: u32, source: Source<'_>| {
                    let first = order.pictures.partition_point(|picture| picture.0 < frame);
                    let count =
                        order.pictures[first..].partition_point(|picture| picture.0 == frame);
                    (first..first + count).try_for_each(|at| each(at, source))
                };
                let file = file.expect("a video is in a file");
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

    fn open(&self) -> Result<Option<Arc<File>>, ImageError> {
        let (None, Some(path)) = (&self.file, self.origin.path()) else {
            return Ok(self.file.clone());
        };
        let (file, identity) = open(path)?;
        if identity == self.identity { Ok(Some(file)) } else { Err(ImageError::Changed) }
    }
}

impl Order {
    fn window(&self) -> Rect {
        self.plans.iter().map(Plan::window).reduce(|a, b| a.union(&b)).expect("an order has a plan")
    }
}

fn open(path: &Path) -> Result<(Arc<File>, Identity), ImageError> {
    let (file, metadata) = open_regular(path)?;
    Ok((file.into(), Identity::of(&metadata)))
}

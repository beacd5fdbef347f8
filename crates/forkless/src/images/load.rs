//! One image file, from its path to its place in a batch.

use std::{
    fs::File,
    io::{BufRead, BufReader, Cursor, Seek},
    os::unix::fs::FileExt,
    path::Path,
    time::{Duration, Instant},
};

use forkless_core::{BoxError, Rng, Stage};
use forkless_data::open_regular;
use forkless_vision::{
    Chain, Header, Image, ImageError, ImageMut, Memory, Plan, Segment, Size, Source,
};

/// Most headers fit, and a larger read would only be repeated by the read of the whole file.
const HEADER_READ: usize = 4 << 10;

/// Plans images by one chain of transforms.
#[derive(Clone, Debug)]
pub struct ImageLoader {
    pub(crate) chain: Chain,
    pub(crate) exif: bool,
    pub(crate) max_pixels: u64,
}

impl ImageLoader {
    /// Plans the file at `path`.
    pub fn plan(&self, path: &Path, rng: &mut Rng) -> Result<PlannedImage, ImageError> {
        let (file, len) = open_regular(path)?;
        let header = self.probe(&mut BufReader::with_capacity(HEADER_READ, &file), len)?;
        self.draw(header.size, Input::File(header, file, len as usize), rng)
    }

    /// Plans a file that is in memory.
    pub fn plan_encoded(&self, bytes: Vec<u8>, rng: &mut Rng) -> Result<PlannedImage, ImageError> {
        let header = self.probe(&mut Cursor::new(&bytes), bytes.len() as u64)?;
        self.draw(header.size, Input::Encoded(header, bytes), rng)
    }

    /// Plans interleaved 8-bit pixels, which have the chain's channels.
    pub fn plan_pixels(
        &self,
        size: Size,
        pixels: Vec<u8>,
        rng: &mut Rng,
    ) -> Result<PlannedImage, ImageError> {
        self.draw(size, Input::Pixels(pixels), rng)
    }

    fn probe(&self, reader: &mut (impl BufRead + Seek), len: u64) -> Result<Header, ImageError> {
        forkless_vision::probe(reader, len, self.exif, self.max_pixels)
    }

    fn draw(&self, size: Size, input: Input, rng: &mut Rng) -> Result<PlannedImage, ImageError> {
        let orientation = match input.source(&[]) {
            Source::File(header, _) => header.orientation,
            Source::Pixels(_) => 1,
        };
        Ok(PlannedImage { input, segments: self.chain.draw(size, orientation, rng)? })
    }
}

#[derive(Debug)]
enum Input {
    File(Header, File, usize),
    Encoded(Header, Vec<u8>),
    Pixels(Vec<u8>),
}

impl Input {
    /// How many bytes are yet to be read.
    fn unread(&self) -> usize {
        if let Self::File(_, _, len) = self { *len } else { 0 }
    }

    fn source<'a>(&'a self, read: &'a [u8]) -> Source<'a> {
        match self {
            Self::File(header, ..) => Source::File(header, read),
            Self::Encoded(header, bytes) => Source::File(header, bytes),
            Self::Pixels(pixels) => Source::Pixels(pixels),
        }
    }
}

/// An open image, and what is to be done with it.
#[derive(Debug)]
pub struct PlannedImage {
    input: Input,
    segments: Vec<Segment>,
}

impl PlannedImage {
    /// The plan whose output is the sample's.
    pub fn result(&self) -> &Plan {
        &self.segments.last().expect("a chain has a last segment").plan
    }

    /// The scratch holds the file, a custom transform's input and output, and the rest in turn.
    pub fn memory(&self) -> Memory {
        let mut most = Memory::default();
        for (at, segment) in self.segments.iter().enumerate() {
            let source = if at == 0 { self.input.source(&[]) } else { Source::Pixels(&[]) };
            let Memory { scratch, heap } = forkless_vision::memory(source, &segment.plan);
            most = Memory { scratch: most.scratch.max(scratch), heap: most.heap.max(heap) };
        }
        let buffers = self.input.unread().next_multiple_of(64) + 2 * self.custom_len();
        Memory { scratch: most.scratch.saturating_add(buffers), heap: most.heap }
    }

    fn custom_len(&self) -> usize {
        let pixels = self
            .segments
            .windows(2)
            .map(|pair| pair[0].plan.size().area().max(pair[1].plan.source.area()));
        (pixels.max().unwrap_or(0) * self.result().channels.count()).next_multiple_of(64)
    }

    /// Writes the result to `output`, which is aligned for its elements.
    pub fn execute(
        &self,
        scratch: &mut [u8],
        output: &mut [u8],
        report: &mut dyn FnMut(Stage, Duration),
    ) -> Result<(), BoxError> {
        let (file, scratch) = scratch.split_at_mut(self.input.unread().next_multiple_of(64));
        let (before, scratch) = scratch.split_at_mut(self.custom_len());
        let (after, scratch) = scratch.split_at_mut(self.custom_len());
        let start = Instant::now();
        let read = &mut file[..self.input.unread()];
        if let Input::File(_, file, _) = &self.input {
            file.read_exact_at(read, 0).map_err(ImageError::from)?;
        }
        report(Stage::Read, start.elapsed());

        let (start, mut decoding) = (Instant::now(), None);
        for (at, Segment { plan, then }) in self.segments.iter().enumerate() {
            let source = if at == 0 { self.input.source(read) } else { Source::Pixels(after) };
            let target =
                if then.is_some() { &mut before[..plan.output_bytes()] } else { &mut *output };
            decoding = decoding.or(Some(forkless_vision::execute(source, plan, scratch, target)?));
            if let Some((custom, rng)) = then {
                let (size, channels) = (self.segments[at + 1].plan.source, plan.channels.count());
                let result =
                    ImageMut { size, channels, pixels: &mut after[..size.area() * channels] };
                custom.apply(
                    Image { size: plan.size(), channels, pixels: target },
                    result,
                    &mut rng.clone(),
                )?;
            }
        }
        report(Stage::Decode, decoding.unwrap_or_default());
        report(Stage::Transform, start.elapsed() - decoding.unwrap_or_default());
        Ok(())
    }
}

//! One image file, from its path to its place in a batch.

use std::{
    fs::File,
    io::BufReader,
    os::unix::fs::FileExt,
    path::Path,
    time::{Duration, Instant},
};

use forkless_core::{BoxError, Rng, Stage};
use forkless_data::open_regular;
use forkless_vision::{Chain, Header, Image, ImageError, ImageMut, Memory, Plan, Segment, Source};

/// Most headers fit, and a larger read would only be repeated by the read of the whole file.
const HEADER_READ: usize = 4 << 10;

#[derive(Debug)]
pub(crate) struct ImageLoader {
    pub chain: Chain,
    pub exif: bool,
    pub max_pixels: u64,
}

impl ImageLoader {
    pub fn plan(&self, path: &Path, rng: &mut Rng) -> Result<PlannedImage, ImageError> {
        let (file, len) = open_regular(path)?;
        let mut reader = BufReader::with_capacity(HEADER_READ, &file);
        let header = forkless_vision::probe(&mut reader, len, self.exif, self.max_pixels)?;
        let segments = self.chain.draw(header.size, header.orientation, rng)?;
        Ok(PlannedImage { file, len: len as usize, header, segments })
    }
}

/// An open image file, and what is to be done with it.
#[derive(Debug)]
pub struct PlannedImage {
    file: File,
    len: usize,
    header: Header,
    segments: Vec<Segment>,
}

impl PlannedImage {
    /// The plan whose output is the sample's.
    pub(crate) fn result(&self) -> &Plan {
        &self.segments.last().expect("a chain has a last segment").plan
    }

    /// The scratch holds the file, a custom transform's input and output, and the rest in turn.
    pub(crate) fn memory(&self) -> Memory {
        let mut most = Memory::default();
        for (at, segment) in self.segments.iter().enumerate() {
            let source =
                if at == 0 { Source::File(&self.header, &[]) } else { Source::Pixels(&[]) };
            let Memory { scratch, heap } = forkless_vision::memory(source, &segment.plan);
            most = Memory { scratch: most.scratch.max(scratch), heap: most.heap.max(heap) };
        }
        let buffers = self.len.next_multiple_of(64) + 2 * self.custom_len();
        Memory { scratch: most.scratch.saturating_add(buffers), heap: most.heap }
    }

    fn custom_len(&self) -> usize {
        let pixels = self
            .segments
            .windows(2)
            .map(|pair| pair[0].plan.size().area().max(pair[1].plan.source.area()));
        (pixels.max().unwrap_or(0) * self.result().channels.count()).next_multiple_of(64)
    }

    pub(crate) fn execute(
        &self,
        scratch: &mut [u8],
        output: &mut [u8],
        report: &mut dyn FnMut(Stage, Duration),
    ) -> Result<(), BoxError> {
        let (file, scratch) = scratch.split_at_mut(self.len.next_multiple_of(64));
        let (before, scratch) = scratch.split_at_mut(self.custom_len());
        let (after, scratch) = scratch.split_at_mut(self.custom_len());
        let start = Instant::now();
        self.file.read_exact_at(&mut file[..self.len], 0).map_err(ImageError::from)?;
        report(Stage::Read, start.elapsed());

        let (start, mut decoding) = (Instant::now(), None);
        for (at, Segment { plan, then }) in self.segments.iter().enumerate() {
            let source = if at == 0 {
                Source::File(&self.header, &file[..self.len])
            } else {
                Source::Pixels(after)
            };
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

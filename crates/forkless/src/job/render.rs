//! Runs one draw of a chain on a picture: its plans, and the user's transforms between them. Jobs
//! use it on what they decode, and planning on cached pixels.

use std::time::Duration;

use forkless_core::BoxError;
use forkless_vision::{
    Image, ImageMut, Interpolation, Memory, Op, Output, Plan, Rect, Segment, Size, Source,
};

/// The steps that make one view of a picture. There is one segment unless the chain has custom transforms.
#[derive(Clone, Debug)]
pub(crate) struct Render(pub Vec<Segment>);

impl Render {
    /// The plan that is run on the source.
    pub fn first(&self) -> &Plan {
        &self.0[0].plan
    }

    pub fn first_mut(&mut self) -> &mut Plan {
        &mut self.0[0].plan
    }

    /// The plan whose output is the result.
    pub fn last(&self) -> &Plan {
        &self.0.last().expect("a chain has a last segment").plan
    }

    pub fn output_mut(&mut self) -> &mut Output {
        &mut self.0.last_mut().expect("a chain has a last segment").plan.output
    }

    /// Adds ops to its end.
    pub fn append(&mut self, ops: &[Op]) {
        self.0.last_mut().expect("a chain has a last segment").plan.ops.extend_from_slice(ops);
    }

    /// Makes it do the same to a picture of `size`, which is `factor` times as large. A few more rows
    /// and columns than that are cut off first.
    pub fn enlarge(&mut self, factor: usize, size: Size) {
        self.0.iter_mut().for_each(|segment| segment.plan.enlarge(factor));
        let plan = &mut self.0[0].plan;
        if size != plan.source {
            plan.ops.insert(0, Op::Crop(Rect::new(0, 0, plan.source)));
            plan.source = size;
        }
    }

    /// Makes it fit a picture that is stored turned.
    pub fn orient(&mut self, orientation: u8) {
        self.0[0].plan.orient(orientation);
    }

    /// Leaves out its first ops, for pixels of `size` that have been through them.
    pub fn skip(&mut self, ops: usize, size: Size) {
        self.0[0].plan.ops.drain(..ops);
        self.0[0].plan.source = size;
    }

    /// All of its ops. The user's transforms are taken to leave pixels in their places.
    pub fn ops(&self) -> Result<Vec<Op>, BoxError> {
        if self.0.windows(2).any(|pair| pair[0].plan.size() != pair[1].plan.source) {
            return Err(
                "a custom transform changes its size, which masks, flow and boxes cannot follow"
                    .into(),
            );
        }
        Ok(self.0.iter().flat_map(|segment| segment.plan.ops.iter().cloned()).collect())
    }

    /// The same for a picture of `size`, which is first scaled to the size that was drawn for.
    pub fn for_size(mut self, size: Size) -> Self {
        let plan = &mut self.0[0].plan;
        if size != plan.source {
            plan.ops.insert(0, Op::Resize(plan.source, Interpolation::Bicubic));
            plan.source = size;
        }
        self
    }

    /// Takes out the ops of the first plan, for a helper to run. What is left starts from the 8-bit
    /// pixels that they give.
    pub fn take_first_ops(&mut self) -> Plan {
        let plan = &mut self.0[0].plan;
        let size = plan.size();
        let source = std::mem::replace(&mut plan.source, size);
        Plan {
            ops: std::mem::take(&mut plan.ops),
            clips_deep_grey: plan.clips_deep_grey,
            ..Plan::new(source, plan.channels)
        }
    }

    /// The scratch holds a custom transform's input and output. After those comes room that the
    /// plans use one after another.
    pub fn memory(&self, source: Source<'_>) -> Memory {
        let sources = [source].into_iter().chain(std::iter::repeat(Source::Pixels(&[])));
        let each = self
            .0
            .iter()
            .zip(sources)
            .map(|(segment, source)| forkless_vision::memory(source, &segment.plan));
        each.fold(Memory::default(), Memory::max)
            .plus(Memory { scratch: 2 * self.custom_len(), heap: 0 })
    }

    /// What it takes to run each of `views` in turn.
    pub fn memory_on_pixels(views: &[Self]) -> Memory {
        views
            .iter()
            .map(|view| view.memory(Source::Pixels(&[])))
            .fold(Memory::default(), Memory::max)
    }

    fn custom_len(&self) -> usize {
        let pixels = self
            .0
            .windows(2)
            .map(|pair| pair[0].plan.size().area().max(pair[1].plan.source.area()));
        (pixels.max().unwrap_or(0) * self.first().channels.count()).next_multiple_of(64)
    }

    /// Writes the result to the start of `output`, and returns how much of the time was decoding.
    pub fn run(
        &self,
        source: Source<'_>,
        scratch: &mut [u8],
        output: &mut [u8],
    ) -> Result<Duration, BoxError> {
        let (before, scratch) = scratch.split_at_mut(self.custom_len());
        let (after, scratch) = scratch.split_at_mut(self.custom_len());
        let mut decoding = None;
        for (at, Segment { plan, then }) in self.0.iter().enumerate() {
            let source = if at == 0 { source } else { Source::Pixels(after) };
            let target = if then.is_some() { &mut *before } else { &mut *output };
            let target = &mut target[..plan.output_bytes()];
            decoding = decoding.or(Some(forkless_vision::execute(source, plan, scratch, target)?));
            if let Some((custom, rng)) = then {
                let size = self.0[at + 1].plan.source;
                let channels = plan.output_channels().count();
                let input = Image { size: plan.size(), channels, pixels: target };
                let result =
                    ImageMut { size, channels, pixels: &mut after[..size.area() * channels] };
                custom.apply(input, result, &mut rng.clone())?;
            }
        }
        Ok(decoding.unwrap_or_default())
    }
}

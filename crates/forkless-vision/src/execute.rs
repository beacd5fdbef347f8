//! Runs a plan on a file or on pixels, and says beforehand how much memory that takes. The
//! `forkless` crate calls it for every image and frame.
//!
//! The first resize takes rows as they leave the decoder, so a photo is never whole in memory at
//! its full size.

use std::time::{Duration, Instant};

use crate::{
    Channels, Header, ImageError, Plan, Rect, Size, Source,
    kernels::{
        colour,
        erase::erase,
        remap, resize,
        rows::{Rows, RowsMut, buffer_len},
        store::Store,
    },
    program::{Kernel, Program, Step},
};

/// The working memory of one plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    /// The bytes to pass to [`execute`].
    pub scratch: usize,
    /// The most that it allocates besides.
    pub heap: u64,
}

impl Memory {
    /// What is needed to do either piece of work.
    pub fn max(self, other: Self) -> Self {
        Self { scratch: self.scratch.max(other.scratch), heap: self.heap.max(other.heap) }
    }

    /// What is needed to do both at once.
    pub fn plus(self, other: Self) -> Self {
        let scratch = self.scratch.saturating_add(other.scratch);
        Self { scratch, heap: self.heap.saturating_add(other.heap) }
    }
}

/// What [`execute`] needs for `plan` on `source`, whose bytes are not looked at.
pub fn memory(source: Source<'_>, plan: &Plan) -> Memory {
    let program = Program::compile(plan);
    let decoder = source.memory(plan, &program.window);
    let [even, odd] = buffer_lens(&program, plan.channels.count());
    let tables = program.steps.iter().map(|step| match &step.kernel {
        Kernel::ResizeRows(resampling) | Kernel::ResizeColumns(resampling) => {
            resampling.table_bytes()
        }
        Kernel::Filter(filtering) => filtering.heap_bytes(),
        Kernel::Remap { .. } | Kernel::Transpose | Kernel::Warp(_) | Kernel::Colour(..) => {
            40 * step.output.width as u64
        }
    });
    Memory {
        scratch: decoder.scratch.saturating_add(even).saturating_add(odd),
        heap: decoder.heap + tables.max().unwrap_or(0),
    }
}

/// Writes the result of `plan` to `output`, and returns how much of the time was decoding.
///
/// `output` has [`Plan::output_bytes`] bytes and is aligned for its elements.
pub fn execute(
    source: Source<'_>,
    plan: &Plan,
    scratch: &mut [u8],
    output: &mut [u8],
) -> Result<Duration, ImageError> {
    let program = Program::compile(plan);
    let channels = plan.channels.count();
    let mut store = Store::new(plan, &program, output);
    let [even, odd] = buffer_lens(&program, channels);
    let (mut current, scratch) = scratch.split_at_mut(even);
    let (mut next, scratch) = scratch.split_at_mut(odd);

    let (streamed, mut size, steps) = first_stage(&program);
    let taps = streamed.map(resize::Resampling::taps);
    let start = Instant::now();
    let mut transforming = Duration::ZERO;
    let mut done = 0;
    source.decode(plan, &program.window, scratch, &mut |strip: Rows<'_>| {
        let start = Instant::now();
        if program.steps.is_empty() {
            store.write(strip, done);
        } else {
            let target = RowsMut::new(current, size, channels).part(done, strip.size.height);
            match &taps {
                Some(taps) => resize::rows(strip, taps, target),
                None => remap::copy(strip, target),
            }
        }
        done += strip.size.height;
        transforming += start.elapsed();
    })?;
    assert_eq!(done, size.height, "a decoder gives every row of the window, or an error");
    let decoding = start.elapsed() - transforming;
    drop(taps);

    for step in steps {
        let from = Rows::new(current, size, channels);
        let to = RowsMut::new(next, step.output, channels);
        match &step.kernel {
            Kernel::ResizeRows(resampling) => resize::rows(from, &resampling.taps(), to),
            Kernel::ResizeColumns(resampling) => resize::columns(from, &resampling.taps(), to),
            Kernel::Remap { rows, columns, fill } => remap::gather(from, rows, columns, *fill, to),
            Kernel::Transpose => remap::transpose(from, to),
            Kernel::Warp(warp) => warp.run(from, to),
            Kernel::Colour(change, part) => colour::change(*change, from, part, to),
            Kernel::Filter(filtering) => filtering.run(from, to),
        }
        std::mem::swap(&mut current, &mut next);
        size = step.output;
    }
    if !program.steps.is_empty() {
        store.write(Rows::new(current, size, channels), 0);
    }
    erase(plan, output);
    Ok(decoding)
}

/// Decodes `window` of a file once, for several plans to run on as a [`Source::Part`].
///
/// `scratch` has the length that [`part_memory`] gives. The pixels are left at its start.
pub fn decode_part(
    header: &Header,
    bytes: &[u8],
    window: &Rect,
    clips_deep_grey: bool,
    scratch: &mut [u8],
) -> Result<(), ImageError> {
    let (pixels, scratch) = scratch.split_at_mut(part_len(window));
    let plan = Plan { clips_deep_grey, ..Plan::new(header.size, Channels::Rgb) };
    let mut done = 0;
    Source::File(header, bytes).decode(&plan, window, scratch, &mut |strip: Rows<'_>| {
        remap::copy(strip, RowsMut::new(pixels, window.size(), 3).part(done, strip.size.height));
        done += strip.size.height;
    })
}

/// What [`decode_part`] needs.
pub fn part_memory(header: &Header, window: &Rect) -> Memory {
    let decoder = Source::File(header, &[]).memory(&Plan::new(header.size, Channels::Rgb), window);
    decoder.plus(Memory { scratch: part_len(window), heap: 0 })
}

fn part_len(window: &Rect) -> usize {
    Source::part_layout(window.size()).1.next_multiple_of(64)
}

/// Splits off the first step if it can run on strips of rows as they leave the decoder. Gives that
/// resize, the size of what the strips add up to, and the remaining steps.
fn first_stage(program: &Program) -> (Option<&resize::Resampling>, Size, &[Step]) {
    if let [Step { kernel: Kernel::ResizeRows(resampling), output, .. }, rest @ ..] =
        &program.steps[..]
    {
        return (Some(resampling), *output, rest);
    }
    (None, program.window.size(), &program.steps)
}

/// The lengths of the two buffers that the steps write to in turn.
fn buffer_lens(program: &Program, channels: usize) -> [usize; 2] {
    let (_, first, steps) = first_stage(program);
    let mut lens = [0; 2];
    if !program.steps.is_empty() {
        for (at, size) in
            [first].into_iter().chain(steps.iter().map(|step| step.output)).enumerate()
        {
            lens[at % 2] = lens[at % 2].max(buffer_len(size, channels));
        }
    }
    lens
}

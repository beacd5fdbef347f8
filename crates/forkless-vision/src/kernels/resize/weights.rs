//! The weights of a resize along one axis. `program` asks which inputs they read, and the resize
//! loops apply them.

use std::{f64::consts::PI, ops::Range};

use crate::{Interpolation, Rect, Rescaling, Size};

/// Weights are fixed-point numbers with this many bits after the point.
pub(crate) const PRECISION_BITS: u32 = 22;

/// A resize of one axis, of which only some output positions are wanted.
pub(crate) struct Resampling {
    from: usize,
    filter: Interpolation,
    wanted: Range<usize>,
    /// Where the first output's span begins.
    origin: f64,
    scale: f64,
    /// How much the filter is widened: by the scale when shrinking, which antialiases.
    stretch: f64,
}

impl Resampling {
    pub fn new(from: usize, to: usize, filter: Interpolation, wanted: Range<usize>) -> Self {
        Self::of_span(from, [0.0, from as f64], to, filter, wanted)
    }

    /// The resamplings of the height and of the width. Each is `None` if that axis does not change.
    pub fn both(rescaling: &Rescaling, input: Size, wanted: Rect) -> [Option<Self>; 2] {
        let &Rescaling { rows, columns, size, filter } = rescaling;
        let axis = |from: usize, span: [f64; 2], to: usize, wanted| {
            (from != to || span != [0.0, from as f64])
                .then(|| Self::of_span(from, span, to, filter, wanted))
        };
        [
            axis(input.height, rows, size.height, wanted.rows),
            axis(input.width, columns, size.width, wanted.columns),
        ]
    }

    fn of_span(
        from: usize,
        [origin, end]: [f64; 2],
        to: usize,
        filter: Interpolation,
        wanted: Range<usize>,
    ) -> Self {
        let scale = (end - origin) / to as f64;
        let (filter, stretch) = match filter {
            Interpolation::OpencvLinear => (Interpolation::Bilinear, 1.0),
            _ => (filter, scale.max(1.0)),
        };
        Self { from, filter, wanted, origin, scale, stretch }
    }

    /// The input positions that the wanted outputs read.
    pub fn source(&self) -> Range<usize> {
        if self.filter == Interpolation::Nearest {
            let (first, last) = (self.nearest().next(), self.nearest().last());
            return first.unwrap_or(0)..last.unwrap_or(0) + 1;
        }
        self.reach(self.wanted.start).start..self.reach(self.wanted.end - 1).end
    }

    pub fn table_bytes(&self) -> u64 {
        (self.wanted.len() as u64 + 8) * (4 * self.most_taps() as u64 + 8)
    }

    /// Gives each wanted output's first input position and its weights.
    pub fn for_each_kernel(&self, mut visit: impl FnMut(usize, &[i32])) {
        if self.filter == Interpolation::Nearest {
            return self.nearest().for_each(|start| visit(start, &[1 << PRECISION_BITS]));
        }
        let (most, squeeze) = (self.most_taps(), 1.0 / self.stretch);
        let (mut real, mut fixed) = (vec![0.0; most], vec![0; most]);
        for position in self.wanted.clone() {
            let (reach, centre) = (self.reach(position), self.centre(position));
            let (real, fixed) = (&mut real[..reach.len()], &mut fixed[..reach.len()]);
            let (mut at, mut sum) = (to_float(reach.start), 0.0);
            for weight in &mut *real {
                *weight = shape(self.filter, (at - centre + 0.5) * squeeze);
                sum += *weight;
                at += 1.0;
            }
            for (fixed, weight) in fixed.iter_mut().zip(real) {
                let scaled = *weight / sum * f64::from(1 << PRECISION_BITS);
                *fixed = (scaled + 0.5f64.copysign(scaled)) as i32;
            }
            visit(reach.start, fixed);
        }
    }

    fn most_taps(&self) -> usize {
        (2.0 * self.support()) as usize + 3
    }

    pub fn taps(&self) -> Taps {
        let source = self.source();
        let longest = match self.filter {
            Interpolation::Nearest => 1,
            _ => self.wanted.clone().map(|position| self.reach(position).len()).max().unwrap_or(1),
        };
        let (len, pairs_each) = (self.wanted.len(), longest.div_ceil(2));
        let padded = len.next_multiple_of(4);
        let mut pairs = vec![Pair::default(); padded * pairs_each];
        let mut starts = Vec::with_capacity(padded);
        self.for_each_kernel(|start, weights| {
            // Near the end, start earlier with zero weights rather than read past the input.
            let moved = start.min(source.end - longest);
            let kernel = &mut pairs[starts.len() * pairs_each..][..pairs_each];
            for (at, weight) in (start - moved..).zip(weights) {
                kernel[at / 2].high[at % 2] = (weight >> 8) as i16;
                kernel[at / 2].low[at % 2] = (weight & 0xff) as i16;
            }
            starts.push(moved - source.start);
        });
        starts.resize(padded, 0);
        Taps { starts, pairs, pairs_each, source_len: source.len() }
    }

    fn support(&self) -> f64 {
        self.stretch
            * match self.filter {
                Interpolation::Nearest => 0.0,
                Interpolation::Bilinear | Interpolation::OpencvLinear => 1.0,
                Interpolation::Bicubic => 2.0,
                Interpolation::Lanczos => 3.0,
            }
    }

    fn centre(&self, position: usize) -> f64 {
        self.origin + (to_float(position) + 0.5) * self.scale
    }

    #[inline(always)]
    fn reach(&self, position: usize) -> Range<usize> {
        let (centre, support) = (self.centre(position), self.support());
        to_whole(centre - support + 0.5)..to_whole(centre + support + 0.5).min(self.from)
    }

    /// The nearest input of each wanted output. Pillow finds it by adding the step again and again,
    /// and the rounding errors of that sum decide ties, so we do the same.
    pub fn nearest(&self) -> impl Iterator<Item = usize> {
        let centres =
            std::iter::successors(Some(self.scale * 0.5), |centre| Some(centre + self.scale));
        centres
            .take(self.wanted.end)
            .skip(self.wanted.start)
            .map(|at| (at as usize).min(self.from - 1))
    }
}

// These two go through signed numbers, which x86 converts in one instruction.
fn to_float(position: usize) -> f64 {
    position as i64 as f64
}

fn to_whole(position: f64) -> usize {
    (position as i64).max(0) as usize
}

#[inline(always)]
fn shape(filter: Interpolation, offset: f64) -> f64 {
    let x = offset.abs();
    let sinc = |x: f64| if x == 0.0 { 1.0 } else { (x * PI).sin() / (x * PI) };
    match filter {
        Interpolation::Bilinear if x < 1.0 => 1.0 - x,
        // Keys's cubic with a = -0.5.
        Interpolation::Bicubic if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        Interpolation::Bicubic if x < 2.0 => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5,
        Interpolation::Lanczos if x < 3.0 => sinc(x) * sinc(x / 3.0),
        _ => 0.0,
    }
}

/// Two neighbouring weights, each split as `high * 256 + low` to fit 16-bit multipliers.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Pair {
    pub high: [i16; 2],
    pub low: [i16; 2],
}

impl Pair {
    pub fn weights(&self) -> [i32; 2] {
        [0, 1].map(|at| i32::from(self.high[at]) << 8 | i32::from(self.low[at]))
    }
}

/// Kernels of one length, padded with zero weights, and with zero kernels to a multiple of four.
/// A kernel ends at most one position past `source_len`.
pub(crate) struct Taps {
    starts: Vec<usize>,
    pairs: Vec<Pair>,
    pairs_each: usize,
    #[cfg_attr(
        not(target_arch = "x86_64"),
        expect(dead_code, reason = "only AVX2 skips bounds checks")
    )]
    source_len: usize,
}

impl Taps {
    pub fn kernels(&self) -> impl Iterator<Item = (usize, &[Pair])> {
        self.starts.iter().copied().zip(self.pairs.chunks_exact(self.pairs_each))
    }

    #[cfg(target_arch = "x86_64")]
    pub fn pairs_each(&self) -> usize {
        self.pairs_each
    }

    /// The starts, the pairs of all kernels, and how many each has, checked against an input of `len`.
    #[cfg(target_arch = "x86_64")]
    pub fn tables_for(&self, len: usize) -> (&[usize], &[Pair], usize) {
        assert_eq!(len, self.source_len);
        (&self.starts, &self.pairs, self.pairs_each)
    }
}

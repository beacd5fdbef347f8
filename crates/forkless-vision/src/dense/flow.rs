//! Moves optical flow along with the two images that it connects. `Dense::execute` calls it.

use super::{
    Geometry,
    pixel_map::{PixelMap, forward, with_inputs},
};
use crate::{Matrix, Op, Size, kernels::simd::vectorised};

/// Middlebury's files mark an unknown vector with a value above this.
const UNKNOWN: f32 = 1e9;
/// The pixels that are blended side by side.
const STRIP: usize = 32;

/// Leaves u and v in the first two planes, with a u of NaN where there is no vector.
pub(super) fn standardise(planes: &mut [f32], area: usize) {
    let (us, rest) = planes.split_at_mut(area);
    let (vs, known) = rest.split_at_mut(area);
    // Only KITTI's files have a third plane.
    for ((u, v), known) in us.iter_mut().zip(&mut *vs).zip(&*known) {
        (*u, *v) =
            (if *known == 0.0 { f32::NAN } else { (*u - 32768.0) / 64.0 }, (*v - 32768.0) / 64.0);
    }
    for (u, v) in us.iter_mut().zip(vs) {
        *u = if (u.abs() <= UNKNOWN) & (v.abs() <= UNKNOWN) { *u } else { f32::NAN };
    }
}

fn combined_map(ops: &[Op], source: Size) -> Matrix {
    with_inputs(ops, source).fold(Matrix::IDENTITY, |map, (op, size)| map.then(forward(op, size)))
}

pub(super) struct Flow<'a> {
    pub planes: &'a [f32],
    pub size: Size,
    pub is_sparse: bool,
    pub scale: f32,
}

impl Flow<'_> {
    /// Writes the flow of one view. A vector's tail moves as the first image does, and its head as
    /// the second does.
    pub fn render(&self, geometry: &Geometry, vectors: &mut [f32], mut valid: Option<&mut [u8]>) {
        let result = geometry.size(self.size);
        let first = combined_map(&geometry.ops, self.size);
        let second = combined_map(geometry.second(), self.size);
        let to_source = first.inverse().then(Matrix::shift(-0.5, -0.5));
        let first_to_second =
            if first == second { Matrix::IDENTITY } else { first.inverse().then(second) };
        let pixel_map = PixelMap::new(&geometry.ops, self.size, false, super::Nearest::Pillow);
        let mut places = vec![0; result.width];
        let (us, vs) = vectors.split_at_mut(result.area());

        for (y, (us, vs)) in
            us.chunks_mut(result.width).zip(vs.chunks_mut(result.width)).enumerate()
        {
            pixel_map.row(y, &mut places);
            self.pick(&places, us, vs);
            if let Some(valid) = &mut valid {
                let row = valid[y * result.width..].iter_mut();
                row.zip(&*us).for_each(|(valid, u)| *valid = (!u.is_nan()).into());
            }
            let start = [0.5, y as f64 + 0.5];
            let from = to_source.apply(start);
            let moved = first_to_second.apply(start);
            let positions = [0, 1].map(|axis| Ramp::new(from[axis], to_source.0[3 * axis]));
            let offsets = [
                Ramp::new(moved[0] - start[0], first_to_second.0[0] - 1.0),
                Ramp::new(moved[1] - start[1], first_to_second.0[3]),
            ];
            vectorised(
                #[inline(always)]
                || {
                    if !self.is_sparse {
                        self.blend(positions, us, vs);
                    }
                    self.transform_vectors(second, offsets, us, vs);
                },
            );
        }
    }

    /// The nearest vectors, with a u of NaN where there is none.
    fn pick(&self, places: &[usize], new_us: &mut [f32], new_vs: &mut [f32]) {
        let (us, vs) = self.us_and_vs();
        for ((&place, u), v) in places.iter().zip(new_us).zip(new_vs) {
            (*u, *v) = if place < us.len() { (us[place], vs[place]) } else { (f32::NAN, 0.0) };
        }
    }

    /// Replaces a row's nearest vectors by bilinear ones, where all four neighbours are known.
    #[inline(always)]
    fn blend(&self, [xs, ys]: [Ramp; 2], us: &mut [f32], vs: &mut [f32]) {
        let strips = us.chunks_mut(STRIP).zip(vs.chunks_mut(STRIP));
        for (first, (us, vs)) in (0..).step_by(STRIP).zip(strips) {
            let (lefts, across) = between(xs, first, self.size.width);
            let (tops, down) = between(ys, first, self.size.height);
            let pairs = self.neighbours(&tops, &lefts);
            let mut blended = [[0.0; STRIP]; 2];
            for (blended, [upper, lower]) in blended.iter_mut().zip(pairs.as_chunks().0) {
                for at in 0..STRIP {
                    let along = |[left, right]: [f32; 2]| lerp(left, right, across[at]);
                    blended[at] = lerp(along(upper[at]), along(lower[at]), down[at]);
                }
            }
            let blended = blended[0].iter().zip(&blended[1]);
            for ((u, v), (&new_u, &new_v)) in us.iter_mut().zip(vs).zip(blended) {
                let is_known = !(u.is_nan() | new_u.is_nan());
                (*u, *v) = (select(is_known, new_u, *u), select(is_known, new_v, *v));
            }
        }
    }

    /// The values at each place and to its right: of u, of u a row below, and the same of v. The
    /// edges are repeated. Only this is done one pixel at a time.
    #[inline(always)]
    fn neighbours(&self, tops: &[u32; STRIP], lefts: &[u32; STRIP]) -> [[[f32; 2]; STRIP]; 4] {
        let (us, vs) = self.us_and_vs();
        let Size { height, width } = self.size;
        // With one length, the checks below are all that their bounds need.
        let len = us.len() - width;
        let planes = [&us[..len], &us[width..][..len], &vs[..len], &vs[width..][..len]];
        let mut pairs = [[[0.0; 2]; STRIP]; 4];
        for at in 0..STRIP {
            let (top, left) = (tops[at] as usize, lefts[at] as usize);
            let place = top * width + left;
            if left + 1 < width && place < len && place + 1 < len {
                for (pairs, plane) in pairs.iter_mut().zip(planes) {
                    pairs[at] = *plane[place..=place + 1].first_chunk().expect("there are two");
                }
                continue;
            }
            let (bottom, right) = ((top + 1).min(height - 1), (left + 1).min(width - 1));
            let rows = [(us, top), (us, bottom), (vs, top), (vs, bottom)];
            for (pairs, (plane, y)) in pairs.iter_mut().zip(rows) {
                pairs[at] = [plane[y * width + left], plane[y * width + right]];
            }
        }
        pairs
    }

    /// Applies the second image's map to a row of vectors, and adds the offset between the two
    /// images' maps. Unknown vectors become zero.
    #[inline(always)]
    fn transform_vectors(
        &self,
        second: Matrix,
        [offset_u, offset_v]: [Ramp; 2],
        us: &mut [f32],
        vs: &mut [f32],
    ) {
        let [a, b, _, d, e, _] = second.0.map(|entry| entry as f32);
        for (x, (u, v)) in us.iter_mut().zip(vs).enumerate() {
            let new_u = (a * *u + b * *v + offset_u.at(x)) * self.scale;
            let new_v = (d * *u + e * *v + offset_v.at(x)) * self.scale;
            (*u, *v) = if u.is_nan() { (0.0, 0.0) } else { (new_u, new_v) };
        }
    }

    #[inline(always)]
    fn us_and_vs(&self) -> (&[f32], &[f32]) {
        let (us, rest) = self.planes.split_at(self.size.area());
        (us, &rest[..us.len()])
    }
}

/// Maps are affine, so along a row each coordinate is a start and a step.
#[derive(Clone, Copy)]
struct Ramp {
    start: f32,
    step: f32,
}

impl Ramp {
    fn new(start: f64, step: f64) -> Self {
        Self { start: start as f32, step: step as f32 }
    }

    #[inline(always)]
    fn at(self, x: usize) -> f32 {
        self.start + x as i32 as f32 * self.step
    }
}

/// For positions from the `first` on: the pixel before each, and how far it is from that.
#[inline(always)]
fn between(positions: Ramp, first: usize, len: usize) -> ([u32; STRIP], [f32; STRIP]) {
    let mut pixels = [0; STRIP];
    let mut shares = [0.0; STRIP];
    let last = (len - 1) as f64;
    for at in 0..STRIP {
        let position = positions.at(first + at);
        let position = if position > 0.0 { position } else { 0.0 };
        let before = position.floor();
        let pixel = if f64::from(before) < last { f64::from(before) } else { last };
        // The sum's low bits are the whole number. Unlike `as`, this vectorises.
        (pixels[at], shares[at]) =
            ((pixel + (1u64 << 52) as f64).to_bits() as u32, position - before);
    }
    (pixels, shares)
}

/// Chooses without a branch, so that its loop vectorises.
#[inline(always)]
fn select(is_first: bool, first: f32, second: f32) -> f32 {
    let mask = u32::from(is_first).wrapping_neg();
    f32::from_bits(first.to_bits() & mask | second.to_bits() & !mask)
}

#[inline(always)]
fn lerp(from: f32, to: f32, share: f32) -> f32 {
    from + (to - from) * share
}

//! Moves optical flow with the two images that it joins.

use super::{
    Geometry,
    trace::{OUTSIDE, Trace, forward, with_inputs},
};
use crate::{Matrix, Op, Size};

/// Middlebury's files mark an unknown vector with more than this.
const UNKNOWN: f32 = 1e9;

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

fn whole_map(ops: &[Op], source: Size) -> Matrix {
    with_inputs(ops, source).fold(Matrix::IDENTITY, |map, (op, size)| map.then(forward(op, size)))
}

pub(super) struct Flow<'a> {
    pub planes: &'a [f32],
    pub size: Size,
    pub is_sparse: bool,
    pub scale: f32,
}

impl Flow<'_> {
    /// A vector goes from where the first image's ops take its tail to where the second's take its head.
    pub fn render(&self, geometry: &Geometry, vectors: &mut [f32], mut valid: Option<&mut [u8]>) {
        let (result, Size { height, width }) = (geometry.size(self.size), self.size);
        let (first, second) =
            (whole_map(&geometry.ops, self.size), whole_map(geometry.second(), self.size));
        let to_source = first.inverse().then(Matrix::shift(-0.5, -0.5));
        let apart = if first == second { Matrix::IDENTITY } else { first.inverse().then(second) };
        let [a, b, _, d, e, _] = second.0.map(|entry| entry as f32);
        let (trace, mut places) =
            (Trace::new(&geometry.ops, self.size, false), vec![0; result.width]);
        let (us, vs) = self.planes.split_at(self.size.area());
        let (new_us, new_vs) = vectors.split_at_mut(result.area());

        for (y, (new_us, new_vs)) in
            new_us.chunks_mut(result.width).zip(new_vs.chunks_mut(result.width)).enumerate()
        {
            trace.row(y, &mut places);
            // Both maps are affine, so along a row each is a start and a step.
            let start = [0.5, y as f64 + 0.5];
            let ([from_x, from_y], moved) =
                (to_source.apply(start).map(|at| at as f32), apart.apply(start));
            let [step_x, step_y] = [to_source.0[0] as f32, to_source.0[3] as f32];
            let [more_u, more_v] = [0, 1].map(|axis| (moved[axis] - start[axis]) as f32);
            let [more_u_step, more_v_step] = [(apart.0[0] - 1.0) as f32, apart.0[3] as f32];
            for (x, ((new_u, new_v), place)) in
                new_us.iter_mut().zip(new_vs).zip(&mut places).enumerate()
            {
                let Some(&nearest) = us.get(*place).filter(|u| !u.is_nan()) else {
                    (*new_u, *new_v, *place) = (0.0, 0.0, OUTSIDE);
                    continue;
                };
                let (x, mut u, mut v) = (x as i32 as f32, nearest, vs[*place]);
                if !self.is_sparse {
                    let (left, right, across) = between(from_x + x * step_x, width);
                    let (top, bottom, down) = between(from_y + x * step_y, height);
                    let blend = |plane: &[f32]| {
                        let along = |row: usize| {
                            lerp(plane[row * width + left], plane[row * width + right], across)
                        };
                        lerp(along(top), along(bottom), down)
                    };
                    let blended = blend(us);
                    if !blended.is_nan() {
                        (u, v) = (blended, blend(vs));
                    }
                }
                *new_u = (a * u + b * v + (more_u + x * more_u_step)) * self.scale;
                *new_v = (d * u + e * v + (more_v + x * more_v_step)) * self.scale;
            }
            if let Some(valid) = &mut valid {
                let row = valid[y * result.width..].iter_mut();
                row.zip(&places).for_each(|(valid, &place)| *valid = (place != OUTSIDE).into());
            }
        }
    }
}

/// The pixels on either side of a position, and how far it is from the first.
#[inline(always)]
fn between(position: f32, len: usize) -> (usize, usize, f32) {
    let position = if position > 0.0 { position } else { 0.0 };
    let before = position as i32;
    ((before as usize).min(len - 1), (before as usize + 1).min(len - 1), position - before as f32)
}

#[inline(always)]
fn lerp(from: f32, to: f32, share: f32) -> f32 {
    from + (to - from) * share
}
